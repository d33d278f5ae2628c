use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::Instant;

use super::{Context, Source};
use crate::config::{BatchSize, Count, NoEffect, Settings, Type, key, settings};
use crate::event::Batch;
use crate::fault::Fault;
use crate::intercept::Arrival;

pub const TYPE: Type<dyn Source> = Type {
    name: "stress",
    classes: &["org.apache.flume.source.StressSource"],
    about: "Makes events of one size, whose bytes are all 0x7F.",
    settings: Stress::SPECS,
    check: |section| Ok(Arc::new(section.read::<Stress>()?)),
};

/// A batch is cut to this, so that two large settings cannot multiply into all of memory.
const MAX_BATCH_BYTES: usize = 64 << 20;
/// How much of a stall is made up for afterwards.
const MAX_BURST: Duration = Duration::from_secs(1);

settings! {
    struct Stress {
        /// Bytes in each body.
        size: Count<MAX_BATCH_BYTES> = key("size").default("500"),
        /// Events in one put.
        batch_size: BatchSize = key("batchSize").default("1"),
        /// How many events to make. A negative number is no limit.
        most_total: i64 = key("maxTotalEvents").default("-1"),
        /// The same, since no put fails.
        most_successful: i64 = key("maxSuccessfulEvents").default("-1"),
        /// The highest rate. 0 is no limit.
        rate: i64 = key("maxEventsPerSecond").default("0"),
        /// The source is woken when there is room.
        _backoff: NoEffect = key("backoffSleepIncrement").also(&["maxBackoffSleep"]),
    }
}

#[async_trait]
impl Source for Stress {
    fn target(&self) -> String {
        String::new()
    }

    fn arrival(&self) -> Arrival {
        if self.batch_size.0 == 1 { Arrival::OneByOne } else { Arrival::AsList }
    }

    async fn run(self: Arc<Self>, context: Context) -> Result<(), Fault> {
        context.started(format_args!("making events of {} bytes", self.size.0));
        let body = vec![0x7f; self.size.0];
        let step = self.batch_size.0.min(MAX_BATCH_BYTES / self.size.0);
        // A negative limit becomes one that is never reached.
        let mut left = self.most_total.cast_unsigned().min(self.most_successful.cast_unsigned());
        let mut due = Instant::now();
        while left > 0 {
            let count = left.min(step as u64);
            let put = async {
                if self.rate > 0 {
                    tokio::time::sleep_until(due).await;
                    due = (due + MAX_BURST).max(Instant::now()) - MAX_BURST
                        + Duration::from_secs_f64(count as f64 / self.rate as f64);
                }
                context.outlet.admit(Batch::of_bodies((0..count).map(|_| &body))).await.commit(None);
            };
            if context.stop.run_until_cancelled(put).await.is_none() {
                break;
            }
            left -= count;
            tokio::task::coop::consume_budget().await;
        }
        Ok(())
    }
}
