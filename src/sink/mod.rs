//! Sinks deliver batches and say how that went. Leases, deadlines, retries, back-off, pausing,
//! counters and the dirty log belong to the agent's runner, and no sink repeats them.

mod datahub;
mod file_roll;
mod files;
mod hdfs;
mod http;
pub mod java;
mod kafka;
mod logger;
mod null;
mod oceanbase;
mod policy;
mod prediction;
mod rejection;
mod rpc;
mod types;

#[cfg(test)]
mod contract;

use std::any::Any;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
pub use kafka::Plan as KafkaSinkPlan;
pub use logger::{EventLog, set_event_log};
pub use policy::{OnRejection, Policy};
pub use prediction::Prediction;
pub use rejection::Rejection;
pub use rpc::check_client;
use tokio::sync::oneshot;
pub use types::TYPES;

use crate::channel::BatchLimits;
use crate::event::{Batch, Event, SharedLedger};
use crate::fault::Fault;
use crate::format::fields::FieldParser;
use crate::jvm::JavaClass;
use crate::status::Probe;

/// What checking a sink's settings yields.
pub enum Sinks {
    Single(Arc<dyn SinkPlan>),
    /// A client of several hosts runs as a group. They are by name, in order of preference.
    Group {
        policy: Policy,
        hosts: Vec<(String, Arc<dyn SinkPlan>)>,
    },
}

/// A sink's checked settings.
pub trait SinkPlan: Any + Send + Sync {
    /// What it writes to, for the screen and for faults.
    fn target(&self) -> String;

    fn batch_limits(&self) -> BatchLimits;

    fn deadlines(&self) -> Deadlines {
        Deadlines { prepare: Duration::from_secs(60), deliver: Duration::from_secs(60) }
    }

    /// Whether the sink holds on to its batches while the target is away, and shows that fault itself, because only
    /// it can send them again without a repeat. After a fault the runner then awaits the outcomes of all in flight.
    fn holds_batches(&self) -> bool {
        false
    }

    /// A sink that stores origins itself has a [`Sink::ledger`], or names [`Outcome::repeats`].
    fn origin_store(&self) -> OriginStore {
        OriginStore::None
    }

    /// How long the runner waits for [`Sink::close`].
    fn close_deadline(&self) -> Duration {
        Duration::from_secs(5)
    }

    /// How it cuts a body into fields, if it does. The runner then keeps from it the lines that are not rows.
    fn field_parser(&self) -> Option<&FieldParser> {
        None
    }

    /// What it would make of an event, for `flumen try` and a reload's preview. Must not touch the host. The probe
    /// takes its warnings.
    fn predict(&self, _event: Event, _probe: &Probe) -> Prediction {
        Prediction::Unchanged
    }

    /// What [`Self::predict`] cannot tell. It completes the sentence "only the server can judge ...".
    fn left_to_target(&self) -> Option<&'static str> {
        None
    }

    /// Present if the sink is a Java class. That pulls its events, and [`Self::build`] is not called.
    fn java_class(&self) -> Option<&JavaClass> {
        None
    }

    /// Must not touch the host; that is for [`Sink::prepare`].
    fn build(&self, context: SinkContext) -> Box<dyn Sink>;
}

/// Where the origins of a sink's events are stored together with them. Sinks with equal stores know of each other's events.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OriginStore {
    None,
    /// None, until the setting with this key is given.
    NeedsSetting(&'static str),
    StateDirectory,
    /// In the target, at this place.
    Target(String),
    /// The next tier at this address is sent the origins, and may or may not keep them.
    Peer(String),
}

/// What the agent gives a sink to be built with.
pub struct SinkContext {
    pub probe: Arc<Probe>,
    pub state_dir: PathBuf,
}

/// How long the runner waits for a call before it gives the call up as a fault.
#[derive(Clone, Copy, Debug)]
pub struct Deadlines {
    pub prepare: Duration,
    pub deliver: Duration,
}

#[async_trait]
pub trait Sink: Send {
    /// Makes the sink ready for batches: connects, or rolls a file. It is called with nothing in
    /// flight: first of all, after `close`, and after `expired`.
    async fn prepare(&mut self) -> Result<(), Fault> {
        Ok(())
    }

    /// Starts on a batch. Batches must reach the target in the order of these calls.
    fn deliver(&mut self, batch: Batch) -> BoxFuture<'static, Outcome>;

    /// What the target has durably, if the sink stores origins. The runner holds those events back. It must be
    /// complete after each `prepare`, which therefore settles any write whose outcome is not known.
    fn ledger(&self) -> Option<SharedLedger> {
        None
    }

    /// Says, before the first `prepare`, that all events behind a rejected one will be served again. A sink with a ledger
    /// must not store them, or they would be held back then, and stay ahead of it.
    fn stop_at_rejections(&mut self) {}

    /// How many batches may be in flight.
    fn window(&self) -> usize {
        1
    }

    /// Hurries every [`Outcome::durable`] that is still pending, for all batches given so far. The runner
    /// calls it before a roll, a pause, a stop and a `close`; when a sender, a put or a drain waits for
    /// such batches; when they take much memory; and when one has waited for five seconds.
    fn flush(&mut self) {}

    /// Until the next `prepare`, a sink that [holds batches](SinkPlan::holds_batches) gives them back when its target is
    /// away. The runner calls it when another sink could take them, and at a pause or a stop.
    fn stop_holding(&mut self) {}

    /// Resolves when the sink needs `prepare` again, as at a roll. Must be safe to cancel.
    async fn expired(&mut self) {
        std::future::pending().await
    }

    /// Lets go of everything. It follows every fault and missed deadline, so that the sink starts
    /// afresh, and it may find an abandoned call still running. What is not durable when it ends is served again.
    async fn close(&mut self) {}
}

/// What became of a batch. Events that are not named here were delivered.
#[derive(Debug, Default)]
pub struct Outcome {
    /// Events that are themselves at fault, and go to the dirty log. In ascending order.
    pub rejected: Vec<Rejection>,
    /// Events to be served again, and why.
    pub retry: Option<(Vec<Range<usize>>, Fault)>,
    /// The indexes of events that the target turned out to have, though the runner did not hold them back.
    pub repeats: Vec<usize>,
    /// Present if the delivered events are only written, and a power cut could still lose them. It
    /// resolves once they are durable, in the order of the batches. After an error, or if its
    /// sender is dropped, they are served again.
    pub durable: Option<oneshot::Receiver<Result<(), Fault>>>,
}

impl Outcome {
    /// The events at the indexes in `unsent` are retried because of `fault`. Rejections may be in any order.
    fn partial(
        mut rejected: Vec<Rejection>,
        unsent: impl Iterator<Item = usize>,
        fault: Option<Fault>,
    ) -> Self {
        rejected.sort_by_key(|rejection| rejection.index);
        let ranges = Vec::from_iter(unsent.map(|index| index..index + 1));
        let retry = fault.filter(|_| !ranges.is_empty()).map(|fault| (ranges, fault));
        Self { rejected, retry, ..Self::default() }
    }
}

/// Counts a try at a connection, or at a new file, as opened or as failed.
fn count_connection<T, E>(probe: &Probe, result: &Result<T, E>) {
    probe.count(|counters| match result {
        Ok(_) => counters.connections_opened += 1,
        Err(_) => counters.connections_failed += 1,
    });
}

/// The whole batch was delivered, or none of it.
impl From<Result<(), Fault>> for Outcome {
    fn from(result: Result<(), Fault>) -> Self {
        let everything = 0..usize::MAX;
        Self { retry: result.err().map(|fault| (vec![everything], fault)), ..Self::default() }
    }
}
