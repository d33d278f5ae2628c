//! Faults that an operator can bring about on purpose. Only the lab offers any.

use async_trait::async_trait;

use super::{Drill, Link, Snapshot};

#[async_trait]
pub trait Drills: Send + Sync {
    fn list(&self, snapshot: &Snapshot) -> Vec<Drill>;

    /// Injects or heals, and says what it did.
    async fn set(&self, name: &str, inject: bool, agent: &Link) -> Result<String, String>;
}
