//! What a source says of its inputs.

use std::fmt::Display;
use std::fs::Metadata;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::file_metadata::{changed, modified};
use crate::status;

/// What a source keeps for each input besides its positions.
pub trait InputKind: Send + Sized + 'static {
    /// Displays as the input's id, which must be the same in every run.
    type Key: Clone + Ord + Display + Send + Sync;
    type Position: Copy + PartialEq + Serialize + DeserializeOwned + Send + Sync;

    /// Whether others may take the input away at any time, as they may a log file. A stop then saves the
    /// events that are queued. Those of any other input are left to be read again.
    const MAY_VANISH: bool = false;

    /// Says whether offsets count bytes or records.
    const LAG: fn(u64) -> status::Lag = status::Lag::Bytes;

    /// The number of the next byte or record.
    fn offset(position: Self::Position) -> u64;

    /// Grows as the input is read, which an offset need not.
    fn order(position: Self::Position) -> u128 {
        Self::offset(position).into()
    }

    /// The position as the places of events count it. No event after it has a place that starts below this.
    fn place(position: Self::Position) -> u64 {
        Self::offset(position)
    }

    /// What tells the input from an earlier one with the same key, such as a topic's id. Reading goes on from the
    /// journal's safe position if this is the same. Without one, the journal keeps neither that nor any stretch,
    /// and events have no origin.
    fn content_id(&self) -> Option<String> {
        None
    }

    /// For an input that can be rewritten, or removed and brought back, under one content id.
    fn revision(&self) -> Option<Revision> {
        None
    }

    /// What the store surely has once a save, begun at this safe position, has succeeded. It is overruled by
    /// what a server has committed.
    fn saved_form(safe: Self::Position) -> Option<Self::Position> {
        Some(safe)
    }

    /// For the screen.
    fn name(&self, key: &Self::Key) -> String {
        key.to_string()
    }

    /// Whether the reader is to be woken once all that it has read is safe.
    fn is_awaited(&self) -> bool {
        false
    }
}

/// The state of a file. Its times are in nanoseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revision {
    pub size: u64,
    pub modified: u64,
    /// A rename moves this too.
    pub changed: u64,
}

impl Revision {
    pub fn of(metadata: &Metadata) -> Self {
        Self { size: metadata.len(), modified: modified(metadata), changed: changed(metadata) }
    }

    /// It has been written to since, and has not grown.
    pub fn is_rewrite_of(self, earlier: Self) -> bool {
        self.size < earlier.size || (self.size == earlier.size && self.modified != earlier.modified)
    }
}

/// Where the first position of an input comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StartFrom {
    Saved,
    /// The store has none.
    New,
}
