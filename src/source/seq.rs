use std::sync::Arc;

use async_trait::async_trait;

use super::{Context, Source};
use crate::config::{BatchSize, NoEffect, Settings, Type, key, settings};
use crate::event::Batch;
use crate::fault::Fault;
use crate::intercept::Arrival;

pub const TYPE: Type<dyn Source> = Type {
    name: "seq",
    classes: &["org.apache.flume.source.SequenceGeneratorSource"],
    about: "Counts from 0, as fast as its channels take the numbers.",
    settings: Seq::SPECS,
    check: |section| Ok(Arc::new(section.read::<Seq>()?)),
};

settings! {
    struct Seq {
        /// Events in one put.
        batch_size: BatchSize = key("batchSize").default("1"),
        /// How many events to make before it is finished.
        total: u64 = key("totalEvents").default("9223372036854775807"),
        /// The source is woken when there is room.
        _backoff: NoEffect = key("backoffSleepIncrement").also(&["maxBackoffSleep"]),
    }
}

#[async_trait]
impl Source for Seq {
    fn target(&self) -> String {
        String::new()
    }

    fn arrival(&self) -> Arrival {
        if self.batch_size.0 == 1 { Arrival::OneByOne } else { Arrival::AsList }
    }

    async fn run(self: Arc<Self>, context: Context) -> Result<(), Fault> {
        context.started("counting from 0");
        let step = self.batch_size.0;
        for first in (0..self.total).step_by(step) {
            let batch = Batch::of_bodies((first..self.total).take(step).map(|number| number.to_string()));
            let Some(admitted) = context.stop.run_until_cancelled(context.outlet.admit(batch)).await else {
                break;
            };
            admitted.commit(None);
            // With room to spare nothing above ever waits, and other tasks must still get to run.
            tokio::task::coop::consume_budget().await;
        }
        Ok(())
    }
}
