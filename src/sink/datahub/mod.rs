//! Writes events to a topic of Alibaba Cloud DataHub, in place of Alibaba's plug-in.
//!
//! `plan` has the settings, `mapping` turns an event into a record, `topic` knows the columns and
//! the shards, and `delivery` sees one batch through its requests and retries.

mod delivery;
mod mapping;
mod plan;
mod topic;

#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
pub use plan::TYPE;
use tokio::sync::Mutex;

use self::delivery::Delivery;
use self::topic::Topic;
use super::{Outcome, Sink};
use crate::event::Batch;
use crate::fault::Fault;

struct DatahubSink {
    /// Locked for as long as a batch is in flight.
    topic: Arc<Mutex<Topic>>,
}

#[async_trait]
impl Sink for DatahubSink {
    async fn prepare(&mut self) -> Result<(), Fault> {
        self.topic.lock().await.open().await
    }

    fn deliver(&mut self, batch: Batch) -> BoxFuture<'static, Outcome> {
        let topic = self.topic.clone();
        Box::pin(async move { Delivery::run(&mut *topic.lock().await, &batch).await })
    }

    /// Never resolves. It runs while the sink waits for a batch, which is where the plug-in counts
    /// each timeout as an empty one.
    async fn expired(&mut self) {
        let (probe, timeout) = {
            let topic = self.topic.lock().await;
            (topic.probe.clone(), topic.plan.settings.batch_timeout.0.max(Duration::from_secs(1)))
        };
        loop {
            tokio::time::sleep(timeout).await;
            probe.count(|counters| counters.batches_empty += 1);
        }
    }

    async fn close(&mut self) {
        self.topic.lock().await.close();
    }
}
