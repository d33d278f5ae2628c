//! The take side: it lends the queue a few batches of the topic at a time.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use crate::channel::Queue;
use crate::checkpoint::{Checkpoint, Checkpoints};
use crate::dirty::DirtyLog;
use crate::kafka_consumer::{Consumer, Subscription};
use crate::retry::Backoff;
use crate::status::Probe;

/// How much is kept ready for the sinks.
const READY_BYTES: usize = 4 << 20;

pub struct Reader {
    pub queue: Arc<Queue>,
    pub probe: Arc<Probe>,
    pub dirty: Arc<DirtyLog>,
    pub checkpoints: Arc<Checkpoints>,
    /// Notified when sinks have taken from the queue.
    pub taken: Notify,
    /// Absent while the channel has no sink.
    pub subscription: watch::Sender<Option<Arc<Subscription>>>,
    pub consumer: Mutex<Option<Arc<Checkpoint<Consumer>>>>,
}

impl Reader {
    pub async fn run(self: Arc<Self>) {
        let mut subscriptions = self.subscription.subscribe();
        loop {
            let wanted = subscriptions.borrow_and_update().clone();
            let Some(subscription) = wanted else {
                let _ = subscriptions.changed().await;
                continue;
            };
            let consumer = self.open(&subscription).await;
            *self.consumer.lock() = Some(consumer.clone());
            consumer.start(subscription);
            tokio::select! {
                biased;
                _ = subscriptions.changed() => consumer.stop(),
                () = self.feed_queue(&consumer) => {}
            }
        }
    }

    async fn open(&self, subscription: &Subscription) -> Arc<Checkpoint<Consumer>> {
        let fault = self.probe.fault_handle();
        let mut backoff = Backoff::default();
        loop {
            match fault.set(Consumer::open(self.checkpoints.clone(), self.probe.clone(), subscription).await)
            {
                Some(consumer) => return consumer,
                None => tokio::time::sleep(backoff.next_delay()).await,
            }
        }
    }

    async fn feed_queue(&self, consumer: &Consumer) {
        loop {
            tokio::task::coop::consume_budget().await;
            while self.queue.supply().0 >= READY_BYTES {
                self.taken.notified().await;
            }
            let fetched = consumer.peek(&self.dirty).await;
            match consumer.take(&fetched) {
                Some(receipt) if fetched.batch.is_empty() => receipt.resolve(),
                Some(receipt) => self.queue.publish_borrowed(fetched.batch.clone(), receipt),
                None => {}
            }
        }
    }
}
