//! Interceptors change, leave out or reject events between a source and its selector.

mod chain;
mod hang_timeout;
mod held_events;
mod java;
mod java_origins;
mod json;
mod origin_id;
mod pattern;
mod remove_header;
mod replacer;
mod stamp;
mod time;
mod transform;

#[cfg(test)]
mod tests;

use std::sync::Arc;

use async_trait::async_trait;
pub use chain::{Chain, RunningChain, TYPES};
pub use hang_timeout::HangTimeout;

use crate::dirty::DirtyEvent;
use crate::event::Batch;
use crate::fault::Fault;
use crate::status::Probe;

/// An interceptor's checked settings. One that neither waits nor fails is a `Transform` instead.
#[async_trait]
pub trait InterceptorPlan: Send + Sync {
    /// Makes the instance for one source. After a fault it is called again.
    async fn start(&self, source: &Arc<Probe>) -> Result<Box<dyn Interceptor>, Fault>;

    /// Of the configuration's interceptors that it runs, in order.
    fn names(&self) -> Vec<String>;

    /// Whether it may leave events out on purpose.
    fn has_filter(&self) -> bool {
        true
    }

    fn is_java(&self) -> bool {
        false
    }

    /// What takes its place for events to which these interceptors have been applied, if anything must.
    fn after(&self, _passed: &[String]) -> Option<Arc<dyn InterceptorPlan>> {
        None
    }
}

/// All connections of a source call it side by side. It sets its own deadlines, and any call may be cancelled.
#[async_trait]
pub trait Interceptor: Send + Sync {
    /// After a fault it is called again with the same batch.
    async fn intercept(
        &self,
        batch: &Batch,
        arrival: Arrival,
        source: &Arc<Probe>,
    ) -> Result<Intercepted, Fault>;

    /// The events that it keeps for a later batch, for the dirty log when no batch will follow.
    fn take_held(&self, _source: &Probe) -> Vec<DirtyEvent> {
        Vec::new()
    }

    /// Follows the source's last put. A source that misses its deadline to stop only drops the instance.
    async fn close(&self) {}
}

/// How Flume's source would hand a batch's events to its interceptors. A Java interceptor has a method for each
/// way, and they need not agree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival {
    AsList,
    OneByOne,
}

/// What became of a batch. Events that are in neither part were left out on purpose.
pub struct Intercepted {
    pub passed: Batch,
    /// For the dirty log.
    pub rejected: Vec<DirtyEvent>,
    /// For each interceptor that filters, in order.
    pub filtered: Vec<Filtered>,
}

/// What one filter made of the events that reached it. Those that it rejected are in neither count.
pub struct Filtered {
    pub interceptor: Arc<str>,
    pub passed: u64,
    pub left_out: u64,
}
