//! A channel in a snapshot, with its accounts and its disks.

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Guarantee, Position, Reading};
use crate::text;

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
    /// Of its flow.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub guarantee: Option<Guarantee>,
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

/// `accepted + recovered = delivered + queued + in_flight + dirty + lost + sent + withdrawn + repeats`, at every snapshot.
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
    /// Held back, because the channel or a sink's target had them already.
    #[serde(default)]
    pub repeats: u64,
}

impl EventAccounts {
    pub fn held(&self) -> u64 {
        self.queued + self.in_flight
    }

    /// Those that have left in good order.
    pub fn taken(&self) -> u64 {
        self.delivered + self.dirty + self.repeats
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
