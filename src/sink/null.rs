use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::{Outcome, Sink, SinkContext, SinkPlan};
use crate::channel::BatchLimits;
use crate::config::{BatchSize, Count, Settings, Type, key, settings};
use crate::event::Batch;
use crate::status::Probe;

pub const TYPE: Type<dyn SinkPlan> = Type {
    name: "null",
    classes: &["org.apache.flume.sink.NullSink"],
    about: "Discards events.",
    settings: Null::SPECS,
    check: |section| Ok(Arc::new(section.read::<Null>()?)),
};

settings! {
    struct Null {
        /// Most events in one batch.
        batch_size: BatchSize = key("batchSize").default("100"),
        /// Logs a line at level DEBUG after this many events.
        log_every: Count = key("logEveryNEvents").default("10000"),
    }
}

impl SinkPlan for Null {
    fn target(&self) -> String {
        String::new()
    }

    fn batch_limits(&self) -> BatchLimits {
        BatchLimits::up_to(self.batch_size.0)
    }

    fn build(&self, SinkContext { probe, .. }: SinkContext) -> Box<dyn Sink> {
        Box::new(NullSink { probe, log_every: self.log_every.0, discarded: 0 })
    }
}

struct NullSink {
    probe: Arc<Probe>,
    log_every: usize,
    discarded: usize,
}

impl Sink for NullSink {
    fn deliver(&mut self, batch: Batch) -> BoxFuture<'static, Outcome> {
        let before = self.discarded;
        self.discarded += batch.len();
        if self.discarded / self.log_every > before / self.log_every {
            tracing::debug!("{} has discarded {} events", self.probe, self.discarded);
        }
        Box::pin(std::future::ready(Outcome::default()))
    }
}
