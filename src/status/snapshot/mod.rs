//! The state of a whole agent at one moment, as plain data.

mod channel;
mod credential;
mod filter;
mod guarantee;
mod jvm;
mod reading;
mod sink;
mod source;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};
use serde::{Deserialize, Serialize};

pub use self::channel::*;
pub use self::credential::*;
pub use self::filter::*;
pub use self::guarantee::*;
pub use self::jvm::*;
pub use self::reading::*;
pub use self::sink::*;
pub use self::source::*;
use super::{Identity, Kind, Moment, Subject, UnreadableLines, Verdict};
use crate::config::Finding;
use crate::fault::Fault;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Snapshot {
    pub agent: String,
    /// With `agent`, these are its [`Identity`].
    #[serde(default)]
    pub host: String,
    #[serde(default)]
    pub id: String,
    /// Those of its host, without loopback. They tell whose sinks send to it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub addresses: Vec<IpAddr>,
    /// It was made from the metrics of real Flume, and has little more than rates.
    #[serde(skip)]
    pub is_flume: bool,
    /// Its reader may take no action.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub read_only: bool,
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
    /// Present if a component has a Java class.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub jvm: Option<JvmStatus>,
    /// Why the state directory or its control socket is not in place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state_dir_fault: Option<Fault>,
    /// Why alerts are not getting through.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub alert_faults: Vec<Fault>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub credentials: Vec<CredentialStatus>,
    /// Set if the agent is down. The rest is then what its last run saved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended: Option<Ending>,
    /// When the run before this one crashed, if it did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_crash: Option<Timestamp>,
    /// The end of it, oldest first.
    pub timeline: Vec<Arc<Moment>>,
    pub dirty: DirtyStatus,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub drills: Vec<Drill>,
    /// Set by an attached watcher that has lost the agent: for how long, and why.
    #[serde(skip)]
    pub stale: Option<(Duration, String)>,
}

/// How a run ended. The time of a crash is that of the last sign of life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ending {
    pub at: Timestamp,
    pub crashed: bool,
}

impl Snapshot {
    pub fn identity(&self) -> Identity {
        Identity { agent: self.agent.clone(), host: self.host.clone(), id: self.id.clone() }
    }

    /// How long before this snapshot `time` was.
    pub fn age(&self, time: Timestamp) -> Duration {
        self.taken_at.duration_since(time).try_into().unwrap_or_default()
    }

    /// How long after this snapshot `time` is, rounded up, so that a countdown does not rest on 0.
    pub fn until(&self, time: Timestamp) -> Duration {
        Duration::from_secs(time.duration_since(self.taken_at).as_secs_f64().ceil() as u64)
    }

    /// Whether queries are answered, by the agent or from what it saved.
    pub fn can_be_asked(&self) -> bool {
        self.stale.is_none() || self.ended.is_some()
    }

    pub fn uptime(&self) -> Duration {
        let down_for = self.ended.map(|ended| self.age(ended.at)).unwrap_or_default();
        self.age(self.started_at).saturating_sub(down_for)
    }

    pub fn zone(&self) -> TimeZone {
        TimeZone::fixed(Offset::from_seconds(self.utc_offset_seconds).unwrap_or(Offset::UTC))
    }

    pub fn local(&self, time: Timestamp, pattern: &str) -> String {
        time.to_zoned_datetime(self.zone()).strftime(pattern).to_string()
    }

    /// The time of day, with the date unless that is today's.
    pub fn clock(&self, time: Timestamp) -> String {
        let [day, today] = [time, self.taken_at].map(|time| self.zone().to_datetime(time).date());
        self.local(time, if day == today { "%H:%M:%S" } else { "%b %d %H:%M" })
    }

    pub fn dated(&self, time: Timestamp) -> String {
        self.local(time, "%Y-%m-%d %H:%M:%S")
    }

    /// If the agent is down: a sentence that says how and since when.
    pub fn down_notice(&self) -> Option<String> {
        let Ending { at, crashed } = self.ended?;
        let how = if crashed { "crashed at about" } else { "stopped at" };
        Some(format!("{} is not running: it {how} {}", self.agent, self.dated(at)))
    }

    /// For the first hour of a run that follows a crash.
    pub fn crash_notice(&self) -> Option<String> {
        let at = self.last_crash.filter(|_| self.age(self.started_at) < Duration::from_hours(1))?;
        Some(format!("The last run crashed at about {}.", self.dated(at)))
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

    pub fn reading_mut(&mut self, kind: Kind, name: &str) -> Option<&mut Reading> {
        self.components_mut()
            .find(|(other, reading)| *other == kind && reading.name == name)
            .map(|(_, reading)| reading)
    }

    pub fn components_mut(&mut self) -> impl Iterator<Item = (Kind, &mut Reading)> {
        let sources = self.sources.iter_mut().map(|source| (Kind::Source, &mut source.reading));
        let channels = self.channels.iter_mut().map(|channel| (Kind::Channel, &mut channel.reading));
        sources.chain(channels).chain(self.sinks.iter_mut().map(|sink| (Kind::Sink, &mut sink.reading)))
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

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DirtyStatus {
    /// All that the log holds, from earlier runs too. Absent until it has been read, or if it cannot be.
    pub events: Option<u64>,
    /// The same events, by the name of the component that rejected them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub by_component: BTreeMap<String, u64>,
    pub bytes: Option<u64>,
    #[serde(default)]
    pub unreadable: UnreadableLines,
    pub max_bytes: u64,
    pub disk: DiskStatus,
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
    /// This is the last snapshot, from after the channels have saved what they hold.
    #[serde(default)]
    pub has_stopped: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drain: Option<DrainStatus>,
}

/// An operator has paused every source, so that the channels run empty.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct DrainStatus {
    pub since: Timestamp,
    /// The channels have run empty, and the positions are saved.
    pub is_done: bool,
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
