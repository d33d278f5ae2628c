//! A sink that is a Java class. It is given no batches: it pulls events, in transactions of its own choosing.

mod calls;

use std::sync::Arc;
use std::time::Duration;

pub use self::calls::{Caller, Commit, ParcelPart, SinkCall, Take, TurnEnd};
use super::{Sink, SinkContext, SinkPlan, Sinks};
use crate::channel::{BatchLimits, Channel};
use crate::fault::Fault;
use crate::jvm::{Encoder, Instance, JavaClass, Malformed};
use crate::status::Probe;

/// Of a replay from the dirty log.
const REPLAY_BATCH_EVENTS: usize = 100;
/// A sink may write what it has committed only as it stops: Hive's closes its files then, and S3A uploads them.
/// With the drain and the JVM's exit, this stays under the 90 seconds that systemd gives a stop.
const FINISHING_TIMEOUT: Duration = Duration::from_mins(1);

struct Plan(JavaClass);

pub fn plan(class: JavaClass) -> Arc<Sinks> {
    Arc::new(Sinks::Single(Arc::new(Plan(class))))
}

impl SinkPlan for Plan {
    fn target(&self) -> String {
        self.0.name().to_owned()
    }

    fn batch_limits(&self) -> BatchLimits {
        BatchLimits::up_to(REPLAY_BATCH_EVENTS)
    }

    fn left_to_target(&self) -> Option<&'static str> {
        Some("what its Java class makes of an event")
    }

    fn java_class(&self) -> Option<&JavaClass> {
        Some(&self.0)
    }

    fn build(&self, _: SinkContext) -> Box<dyn Sink> {
        unreachable!("the runner makes a `JavaSink` of the class")
    }
}

/// One object of the class.
pub struct JavaSink {
    instance: Instance,
    probe: Arc<Probe>,
}

impl JavaSink {
    /// Makes and configures it.
    pub async fn create(class: &JavaClass, probe: &Arc<Probe>, channel: &Channel) -> Result<Self, Fault> {
        let instance = Instance::create(class, probe, Encoder::default()).await?;
        let attached = instance.call("attach", Encoder::default().text(channel.name())).await;
        let batch_size = attached.and_then(|mut reply| Ok(reply.number()?));
        let batch_size =
            batch_size.map_err(|error| Fault::new("configure", class.name(), error.with_messages()))?;
        let capacity = channel.take_rules().transaction_capacity;
        if batch_size > capacity {
            let cause = format!(
                "its batch size is {batch_size}, but the transactionCapacity of {} is {capacity}; raise that, or \
                 lower the batch size",
                channel.name()
            );
            return Err(Fault::new("configure", class.name(), cause));
        }
        Ok(Self { instance, probe: probe.clone() })
    }

    /// Starts it, and resolves when it can run no longer. [`Self::next_call`] must be served meanwhile.
    pub async fn run(&self) -> Fault {
        if let Err(fault) = self.instance.start().await {
            return fault;
        }
        match self.instance.call("run", Encoder::default()).await {
            Err(error) => self.instance.fault("deliver to", error),
            Ok(_) => self.instance.fault("deliver to", Malformed),
        }
    }

    /// Fails once the JVM has ended. Cancelling it takes nothing.
    pub async fn next_call(&self) -> Result<SinkCall, Fault> {
        let request = self.instance.next_request().await?;
        SinkCall::decode(request).map_err(|error| self.instance.fault("deliver to", error))
    }

    /// Has it give back its spares, even if its own threads are busy.
    pub fn release_spares(&self) {
        drop(self.instance.call("release", Encoder::default()));
    }

    /// Has a deadline. The sink may still commit meanwhile.
    pub async fn stop(&self, has_committed: bool) {
        if !has_committed || self.instance.is_gone() {
            return self.instance.stop().await;
        }
        if let Err(error) = self.instance.stop_within(FINISHING_TIMEOUT).await {
            let doubt = |cause: &str| format!("{cause}; it may not have written all that it had committed");
            self.probe.incident(self.instance.fault("stop", error).map_cause(|cause| cause.map(doubt)));
        }
    }
}
