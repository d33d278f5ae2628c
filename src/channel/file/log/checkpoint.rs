//! What is known about the log besides its records.
//!
//! Every fact here only grows truer with time. So of several copies, old or new, all are believed
//! together, and one that is damaged is simply left out.

use std::io;
use std::ops::Range;
use std::path::PathBuf;

use rangemap::RangeSet;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::directories::LogDirectories;
use crate::event::StreamId;
use crate::files;

const VERSION: u32 = 1;

/// A point between two records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LogOffset {
    /// Of the next event.
    pub position: u64,
    pub segment: u64,
    pub offset: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub log_id: u32,
    /// Everything before this was synced, and may have been acknowledged.
    pub synced: LogOffset,
    /// Positions that are delivered, dirty or lost.
    pub settled: RangeSet<u64>,
    /// Lost positions of which no byte was found. If their segment comes back, as with a disk that
    /// was not mounted, they are delivered after all.
    pub missing: Vec<Range<u64>>,
    /// Where the log ended when it last lost events. The ledger has nothing from before.
    #[serde(default)]
    pub ledger_from: u64,
    /// The stream of records of version 1, which have none of their own. It is random, and not derived from the log's
    /// id, since clones of such a log may hold different events.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version_1_stream: Option<StreamId>,
    /// Tells the first data directory from a copy of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub directory_id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay: Option<Replay>,
}

/// Whoever copies a backlog or deletes its checkpoint wants it delivered again, so its events get other origins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replay {
    pub id: StreamId,
    /// Where the log ended then.
    pub until: u64,
}

pub fn paths(layout: &LogDirectories) -> impl Iterator<Item = PathBuf> {
    layout.checkpoints.iter().map(|directory| directory.join("flumen.checkpoint"))
}

/// With the data, so that losing the checkpoint's directory costs nothing.
pub fn progress_path(layout: &LogDirectories) -> PathBuf {
    layout.data[0].join("flumen.progress")
}

/// One line: the version, a checksum, and JSON.
pub fn to_line(value: &impl Serialize) -> Vec<u8> {
    let json = serde_json::json!(value).to_string();
    let checksum = crc32c::crc32c_append(VERSION, json.as_bytes());
    format!("{VERSION} {checksum:08x} {json}\n").into_bytes()
}

/// `None` if it is damaged. Whatever follows the line is ignored.
pub fn from_line<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<Option<T>> {
    let intact = || {
        let line = str::from_utf8(bytes.split(|&byte| byte == b'\n').next()?).ok()?;
        let [version, checksum, json] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else { return None };
        let version: u32 = version.parse().ok()?;
        (u32::from_str_radix(checksum, 16).ok()? == crc32c::crc32c_append(version, json.as_bytes()))
            .then_some((version, json))
    };
    match intact() {
        Some((VERSION, json)) => Ok(serde_json::from_str(json).ok()),
        Some((version, _)) => Err(files::newer_version(version)),
        None => Ok(None),
    }
}

impl Checkpoint {
    /// The first position that is not settled.
    pub fn front(&self) -> u64 {
        self.settled.get(&0).map_or(0, |settled| settled.end)
    }

    /// The stream in which a record's events are served, given the one that it has.
    pub fn served_stream(&self, own: Option<StreamId>, position: u64) -> Option<StreamId> {
        let stream = own.or(self.version_1_stream)?;
        match self.replay {
            Some(Replay { id, until }) if position < until => Some(stream.branch(&id.to_bytes())),
            _ => Some(stream),
        }
    }

    pub fn absorb(&mut self, other: Self) {
        self.synced = self.synced.max(other.synced);
        self.settled.extend(other.settled);
        self.ledger_from = self.ledger_from.max(other.ledger_from);
        self.version_1_stream = self.version_1_stream.or(other.version_1_stream);
        if self.directory_id.is_none() {
            self.directory_id = other.directory_id;
            self.replay = other.replay;
        }
        let new: Vec<_> = other.missing.into_iter().filter(|range| !self.missing.contains(range)).collect();
        self.missing.extend(new);
    }
}
