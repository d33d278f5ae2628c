//! What sources, channels and sinks have in common in a snapshot.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{FilterTally, Hang, JavaReading};
use crate::fault::{Fault, FaultKind};
use crate::status::{EventAges, Latency, Moment};

/// What every component's probe tells.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reading {
    pub name: String,
    #[serde(rename = "type")]
    pub type_name: String,
    /// What it reads or writes: an address, a directory, a command.
    pub target: String,
    /// As written, with secrets masked.
    pub settings: Arc<BTreeMap<String, String>>,
    pub started_at: Timestamp,
    pub phase: Phase,
    pub phase_since: Timestamp,
    /// When an operator paused it. A sink enters the phase only once its batches have their outcomes.
    pub paused_at: Option<Timestamp>,
    pub last_success: Option<Timestamp>,
    /// Those that stand now, oldest first.
    pub faults: Vec<FaultRecord>,
    /// The latest, whether or not it still stands.
    pub last_fault: Option<FaultRecord>,
    /// The latest of those that were over as soon as they happened.
    pub last_incident: Option<FaultRecord>,
    /// The latest of those in which input was lost.
    #[serde(default)]
    pub last_loss: Option<FaultRecord>,
    /// The latest reason for which an event went to the dirty log.
    pub last_dirty: Option<Moment>,
    pub counters: Counters,
    /// Events a second over the last few seconds: accepted by a source or channel, delivered by a sink.
    pub rate: f64,
    /// The rate in each of the last seconds, oldest first.
    pub trend: Vec<f32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub java: Option<JavaReading>,
}

impl Reading {
    pub fn hang(&self) -> Option<&Hang> {
        self.java.as_ref()?.hang.as_ref()
    }

    /// The fault of a sink that stalls on an event.
    pub fn rejection(&self) -> Option<&Fault> {
        self.faults.iter().map(|record| &record.fault).find(|fault| fault.kind == FaultKind::Rejected)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "name")]
pub enum Phase {
    #[default]
    Starting,
    /// Up, and waiting for work or doing it.
    Running,
    Connecting,
    /// A sink awaits the outcome of a batch.
    Writing,
    WaitingForRoom {
        channel: String,
    },
    Syncing,
    /// A channel takes over Flume's backlog.
    Importing,
    BackingOff {
        until: Timestamp,
    },
    Paused,
    Finished,
    /// Ended by a fault, and configured not to try again.
    Failed,
    Stopped,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FaultRecord {
    #[serde(flatten)]
    pub fault: Fault,
    pub since: Timestamp,
    pub last_seen: Timestamp,
    pub count: u64,
}

/// Totals since the component started. Each kind of component moves those that apply to it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Counters {
    /// Events that a source read or was sent, those it had to refuse included.
    pub received: u64,
    pub accepted: u64,
    pub batches_received: u64,
    pub batches_accepted: u64,
    /// RPC calls that carry a single event.
    pub appends_received: u64,
    pub appends_accepted: u64,
    pub puts_refused: u64,
    /// Not a total: the events that a source holds now, and that nobody would send again.
    #[serde(default)]
    pub in_hand: u64,
    /// Events that went into a channel, and the copies of them that went into further ones.
    #[serde(default)]
    pub routed: u64,
    #[serde(default)]
    pub copies: u64,
    /// Events that matched no mapping of the selector.
    pub unrouted: u64,
    /// Events that were left out on purpose, as by an interceptor.
    pub filtered: u64,
    /// The same for each interceptor that filters, and for a multiplexing selector.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub filters: Vec<FilterTally>,
    /// Events that an optional channel had no room for.
    pub dropped: u64,
    /// Datagrams that a socket had no room for.
    pub lost: u64,

    pub attempted: u64,
    pub delivered: u64,
    pub retried: u64,
    pub batches_complete: u64,
    pub batches_underflow: u64,
    /// Times that a sink found its channel empty and began to wait.
    pub batches_empty: u64,
    pub batches_retried: u64,
    /// Events that were delivered from the dirty log.
    pub replayed: u64,
    pub latency: Latency,
    /// From when the first flumen took each event until its delivery.
    #[serde(default, skip_serializing_if = "EventAges::is_empty")]
    pub event_ages: EventAges,
    /// Time that a Kafka consumer has spent on getting records, and on committing offsets.
    pub fetch_micros: u64,
    pub commit_micros: u64,
    /// By the reason, which is mostly the name of a setting.
    pub files_closed: BTreeMap<String, u64>,
    /// Events that were filed by the agent's clock, because they had no `timestamp` header.
    pub unstamped: u64,
    /// Those of Flume's metrics to which a plug-in gave a meaning of its own, by their keys.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub plugin_metrics: BTreeMap<String, u64>,

    /// A file channel's failed writes, reads and checkpoints.
    pub put_errors: u64,
    pub take_errors: u64,
    pub checkpoint_errors: u64,

    pub dirty: u64,
    pub faults: u64,
    pub connections_opened: u64,
    pub connections_closed: u64,
    pub connections_failed: u64,
}
