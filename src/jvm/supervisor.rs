//! Starts the JVM when an instance needs it, and again after it has ended.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::installation::Installation;
use super::link::Link;
use super::process;
use crate::fault::Fault;

/// The plans of a reload share the JVM of those that run.
static SHARED: Mutex<Weak<Supervisor>> = Mutex::new(Weak::new());

/// Dropping it ends the JVM.
#[derive(Default)]
pub struct Supervisor {
    running: tokio::sync::Mutex<Option<Arc<Link>>>,
}

impl Supervisor {
    /// The one of this process. Getting it starts nothing.
    pub fn shared() -> Arc<Self> {
        let mut shared = SHARED.lock();
        let supervisor = shared.upgrade().unwrap_or_default();
        *shared = Arc::downgrade(&supervisor);
        supervisor
    }

    /// The link to the JVM, which is started if it does not run.
    pub async fn link(&self, installation: &Installation) -> Result<Arc<Link>, Fault> {
        let mut running = self.running.lock().await;
        if let Some(link) = running.as_ref().filter(|link| !link.has_ended()) {
            return Ok(link.clone());
        }
        Ok(running.insert(process::start(installation).await?).clone())
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        if let Some(link) = self.running.get_mut() {
            link.end("no component needs the JVM".to_owned());
        }
    }
}
