//! The ledger of the events that were put into the log, by which it knows their repeats.
//!
//! Each record has what it adds, so the two are synced together. A snapshot stands in for the records before it.

use super::checkpoint::LogOffset;
use crate::event::Ledger;

/// A snapshot is due after so much, which bounds what opening has to read.
const SNAPSHOT_BYTES: u64 = 64 << 20;
/// Reading a record takes about as long as reading so many more bytes.
const BYTES_PER_RECORD: u64 = 1024;

/// The ledger, and how much of it the last snapshot has.
#[derive(Default)]
pub struct LogLedger {
    pub origins: Ledger,
    /// For each segment that has events of the ledger, where the last of them ends. In order.
    pub ends: Vec<LogOffset>,
    /// Of the last snapshot.
    pub saved_at: LogOffset,
    /// What opening would have to read past that snapshot, in bytes.
    pub unsaved_bytes: u64,
}

impl LogLedger {
    /// For a record that is synced, and ends at `end`.
    pub fn add(&mut self, added: &Ledger, end: LogOffset) {
        if added.is_empty() {
            return;
        }
        self.origins.merge(added);
        self.ends.pop_if(|last| last.segment == end.segment);
        self.ends.push(end);
    }

    pub fn count_unsaved(&mut self, records: u64, bytes: u64) {
        self.unsaved_bytes += records * BYTES_PER_RECORD + bytes;
    }

    pub fn is_snapshot_due(&self) -> bool {
        self.unsaved_bytes >= SNAPSHOT_BYTES
    }

    /// Whether deleting the segments up to this one would lose a part of the ledger.
    pub fn relies_on(&self, segment: u64) -> bool {
        self.ends.iter().any(|end| end.segment <= segment && end.position > self.saved_at.position)
    }
}
