//! The state of a whole agent at one moment, as plain data.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};
use serde::{Deserialize, Serialize};

use super::UnreadableLines;
use super::{Kind, Latency, Moment, Subject, Verdict};
use crate::config::Finding;
use crate::fault::{Fault, FaultKind};
use crate::text;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Snapshot {
    pub agent: String,
    pub started_at: Timestamp,
    pub taken_at: Timestamp,
    /// Of the zone that the agent logs in, so that every watcher shows the same clock.
    pub utc_offset_seconds: i32,
    pub verdict: Verdict,
    pub sources: Vec<SourceStatus>,
    pub channels: Vec<ChannelStatus>,
    pub sinks: Vec<SinkStatus>,
    pub plan: PlanStatus,
    pub process: ProcessStatus,
    /// Why the state directory or its control socket is not in place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state_dir_fault: Option<Fault>,
    /// Oldest first.
    pub timeline: Vec<Arc<Moment>>,
    pub dirty: DirtyStatus,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub drills: Vec<Drill>,
    /// Set by an attached watcher that has lost the agent: for how long, and why.
    #[serde(skip)]
    pub stale: Option<(Duration, String)>,
}

/// Over all components.
pub struct Totals {
    pub rate_in: f64,
    pub rate_out: f64,
    pub lost: u64,
}

impl Snapshot {
    /// How long before this snapshot `time` was.
    pub fn age(&self, time: Timestamp) -> Duration {
        self.taken_at.duration_since(time).try_into().unwrap_or_default()
    }

    /// How long after this snapshot `time` is, rounded up, so that a countdown does not rest on 0.
    pub fn until(&self, time: Timestamp) -> Duration {
        Duration::from_secs(time.duration_since(self.taken_at).as_secs_f64().ceil() as u64)
    }

    pub fn zone(&self) -> TimeZone {
        TimeZone::fixed(Offset::from_seconds(self.utc_offset_seconds).unwrap_or(Offset::UTC))
    }

    pub fn local(&self, time: Timestamp, pattern: &str) -> String {
        time.to_zoned_datetime(self.zone()).strftime(pattern).to_string()
    }

    /// The time of day, with the date once that could mislead.
    pub fn clock(&self, time: Timestamp) -> String {
        self.local(time, if self.age(time).as_secs() < 20 * 3600 { "%H:%M:%S" } else { "%b %d %H:%M" })
    }

    pub fn components(&self) -> impl Iterator<Item = (Kind, &Reading)> {
        let sources = self.sources.iter().map(|source| (Kind::Source, &source.reading));
        let channels = self.channels.iter().map(|channel| (Kind::Channel, &channel.reading));
        sources.chain(channels).chain(self.sinks.iter().map(|sink| (Kind::Sink, &sink.reading)))
    }

    pub fn readings(&self) -> impl Iterator<Item = &Reading> {
        self.components().map(|(_, reading)| reading)
    }

    pub fn find(&self, subject: &Subject) -> Option<(Kind, &Reading)> {
        self.components().find(|(kind, reading)| subject.is(*kind, &reading.name))
    }

    pub fn totals(&self) -> Totals {
        Totals {
            rate_in: self.sources.iter().map(|source| source.reading.rate).sum(),
            rate_out: self.sinks.iter().map(|sink| sink.reading.rate).sum(),
            lost: (self.channels.iter().map(|channel| channel.accounts.lost))
                .chain(self.sources.iter().map(|source| source.reading.counters.lost))
                .sum(),
        }
    }

    /// Each with the name of what uses it.
    pub fn disks(&self) -> impl Iterator<Item = (&str, &DiskStatus)> {
        let of_channels = (self.channels.iter())
            .flat_map(|channel| channel.disks.iter().map(|disk| (channel.reading.name.as_str(), disk)));
        of_channels.chain([("dirty log", &self.dirty.disk)])
    }

    pub fn sinks_of<'a>(&'a self, channel: &'a str) -> impl Iterator<Item = &'a SinkStatus> {
        self.sinks.iter().filter(move |sink| sink.channel == channel)
    }
}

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
}

impl Reading {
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
    /// Events that matched no mapping of the selector.
    pub unrouted: u64,
    /// Events that were left out on purpose, as by an interceptor.
    pub filtered: u64,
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

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SourceStatus {
    #[serde(flatten)]
    pub reading: Reading,
    pub channels: Vec<String>,
    /// The files, partitions or shards that are furthest behind.
    pub positions: Vec<Position>,
    /// Whether an operator can move those positions.
    pub resettable: bool,
    /// For a source of change data: its busiest tables, by name.
    pub tables: Vec<(String, TableCounts)>,
}

/// The operations on one table that have become safe since the agent started.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TableCounts {
    pub inserts: u64,
    pub updates: u64,
    pub deletes: u64,
    pub truncates: u64,
    /// Those that no `MAP` matched, or that a filter left out.
    pub skipped: u64,
    /// Those of a Replicat that went to the dirty log.
    #[serde(default)]
    pub dirty: u64,
    /// The time that the trail gives the latest.
    pub last_at: Option<Timestamp>,
    /// How old that one was when it became safe.
    pub lag_millis: Option<u64>,
}

impl TableCounts {
    pub fn by_kind(&self) -> [(&'static str, u64); 6] {
        let Self { inserts, updates, deletes, truncates, skipped, dirty, .. } = *self;
        [
            ("insert", inserts),
            ("update", updates),
            ("delete", deletes),
            ("truncate", truncates),
            ("skipped", skipped),
            ("dirty", dirty),
        ]
    }

    /// The same operations, if their event is not delivered.
    pub fn as_dirty(&self) -> Self {
        let Self { skipped, last_at, lag_millis, .. } = *self;
        Self { skipped, dirty: self.total() - skipped, last_at, lag_millis, ..Self::default() }
    }

    pub fn total(&self) -> u64 {
        self.by_kind().iter().map(|(_, count)| count).sum()
    }

    pub fn add(&mut self, later: &Self) {
        self.inserts += later.inserts;
        self.updates += later.updates;
        self.deletes += later.deletes;
        self.truncates += later.truncates;
        self.skipped += later.skipped;
        self.dirty += later.dirty;
        self.last_at = self.last_at.max(later.last_at);
        self.lag_millis = later.lag_millis;
    }
}

/// How far a source that can re-read has come in one of its inputs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Position {
    pub input: String,
    /// The same in every run, whatever the input is called.
    pub id: String,
    /// Changes at a reset, and when a file is truncated.
    pub epoch: u64,
    /// Where a restart would go on from.
    pub saved: u64,
    pub read: u64,
    pub end: Option<u64>,
}

impl Position {
    /// A snapshot shows this many inputs of a component.
    pub const MOST_SHOWN: usize = 32;

    pub fn lag(&self) -> Option<u64> {
        self.end.map(|end| end.saturating_sub(self.saved))
    }
}

/// The topic behind a Kafka channel. Other agents write and read it too, so its depth is lag.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SharedLog {
    /// Over the partitions that this agent holds. Unknown if it holds none.
    pub lag: Option<u64>,
    /// Those that are furthest behind.
    pub positions: Vec<Position>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ChannelStatus {
    #[serde(flatten)]
    pub reading: Reading,
    #[serde(rename = "books")]
    pub accounts: EventAccounts,
    pub capacity: u64,
    /// The share of the room that is taken, by events or by bytes, whichever is larger.
    pub fill: f64,
    pub memory_bytes: u64,
    /// Whether a put is synced to disk before it is acknowledged.
    pub synced: bool,
    /// Acknowledged events that a kill would lose now.
    pub at_risk: u64,
    /// Events that a stop has saved in the state directory, and that are not delivered yet.
    #[serde(default)]
    pub saved: u64,
    /// Events in flight that a sink has written and not yet synced, and whose room is free again.
    pub written: u64,
    pub oldest_event_at: Option<Timestamp>,
    /// Since when, without a break, some put has had to wait for room.
    pub full_since: Option<Timestamp>,
    /// Whether it takes puts at all, which a file channel does not until it has opened.
    pub accepting: bool,
    pub put_attempts: u64,
    pub take_attempts: u64,
    /// Events a second that leave, delivered or dirty.
    pub out_rate: f64,
    pub disks: Vec<DiskStatus>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shared: Option<SharedLog>,
}

impl ChannelStatus {
    /// The events that count against its capacity.
    pub fn size(&self) -> u64 {
        self.accounts.held() - self.written
    }

    /// How much waits in it, with each number as `show` gives it.
    pub fn depth(&self, show: impl Fn(u64) -> String) -> String {
        match &self.shared {
            Some(SharedLog { lag: Some(lag), .. }) => format!("lag {}", show(*lag)),
            Some(SharedLog { positions, .. }) if positions.is_empty() => "holds no partition".into(),
            Some(_) => "lag ?".into(),
            None => format!("holds {} of {}", show(self.size()), show(self.capacity)),
        }
    }

    /// What a kill would do to its events.
    pub fn kill_outcome(&self) -> String {
        if self.synced {
            "synced".into()
        } else if self.shared.is_some() {
            "kept in Kafka".into()
        } else {
            format!("kill loses {}", text::amount(self.at_risk as f64))
        }
    }

    /// At the present rates, and only while the backlog grows.
    pub fn time_to_full(&self) -> Option<Duration> {
        let growth = self.reading.rate - self.out_rate;
        let room = self.size() as f64 * (1.0 - self.fill).max(0.0) / self.fill;
        Duration::try_from_secs_f64((room / growth).round()).ok().filter(|_| growth > 0.0)
    }
}

/// `accepted + recovered = delivered + queued + in_flight + dirty + lost + sent + withdrawn`, at every snapshot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct EventAccounts {
    pub accepted: u64,
    /// Found on disk at the start, or read from a shared topic.
    pub recovered: u64,
    pub delivered: u64,
    pub queued: u64,
    pub in_flight: u64,
    pub dirty: u64,
    /// To damage on disk, or gone from a shared topic unread.
    pub lost: u64,
    /// Written to a shared topic.
    pub sent: u64,
    /// Taken back by a sender that had stopped waiting for delivery, and still has them.
    pub withdrawn: u64,
}

impl EventAccounts {
    pub fn held(&self) -> u64 {
        self.queued + self.in_flight
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DiskStatus {
    pub path: PathBuf,
    /// Absent when the system does not list the disk.
    pub free_bytes: Option<u64>,
    /// Puts stop when free space falls below this.
    pub reserved_bytes: u64,
}

impl DiskStatus {
    pub fn headroom(&self) -> Option<u64> {
        self.free_bytes.map(|free| free.saturating_sub(self.reserved_bytes))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DirtyStatus {
    /// All that the log holds, from earlier runs too. Absent until it has been read, or if it cannot be.
    pub events: Option<u64>,
    pub bytes: Option<u64>,
    #[serde(default)]
    pub unreadable: UnreadableLines,
    pub max_bytes: u64,
    pub disk: DiskStatus,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SinkStatus {
    #[serde(flatten)]
    pub reading: Reading,
    pub channel: String,
    pub group: Option<Membership>,
    /// How long it waits on purpose for a fuller batch.
    pub linger_millis: u64,
}

/// A sink's place in a sink group, or a host's in an RPC client.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Membership {
    pub group: String,
    pub policy: String,
    /// Only failover has priorities.
    pub priority: Option<i64>,
    /// Whether it is being given batches. Otherwise it is on standby, resting or paused.
    pub active: bool,
}

/// How the running plan stands to the configuration files.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PlanStatus {
    /// Why some listed components are not running.
    pub errors: Vec<Finding>,
    /// The files have changed, and the change waits for the operator.
    pub change_pending: bool,
    pub reload_refused: Option<String>,
    /// Directories with events that a stop saved, and that no channel of this plan will deliver.
    #[serde(default)]
    pub stranded: Vec<PathBuf>,
    pub stopping: bool,
    /// How many events have been lost since the stop began.
    #[serde(default)]
    pub lost_in_stop: u64,
}

/// A fault that the lab can bring about.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Drill {
    pub name: String,
    pub title: String,
    /// What is done to bring it about, and what to try then.
    pub guide: String,
    pub injected: bool,
}

/// A figure is absent while it is unknown.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ProcessStatus {
    pub pid: u32,
    /// Of one core.
    pub cpu_percent: Option<f32>,
    pub resident_bytes: Option<u64>,
    /// Open files and sockets.
    pub handles: Option<u64>,
    pub handle_limit: Option<u64>,
}
