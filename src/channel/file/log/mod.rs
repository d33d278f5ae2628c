//! A segmented, checksummed, append-only log. `docs/formats.md` has the bytes.
//!
//! # Invariants
//!
//! - Every event has a position, counted from 0. A position that was acknowledged is never used again.
//! - `append` returns only after its records, and the name of their segment, are synced, and only if
//!   the segment still has that name.
//! - A segment holds the positions from the one in its name up to the one in the next segment's name.
//!   Anything else in it was never acknowledged. So damage shows as a gap, whose size is the loss.
//! - No segment is appended to after a failure or a restart, so nothing is built on doubtful bytes.
//! - The checkpoint only ever understates: how far the log was synced, and what has been settled.
//!   An old or missing one can cause repeats, and never a loss.
//! - A segment is deleted only when all of it is settled, and the checkpoint says so.
//! - A position in a stream never stands for two events. Each opening writes in a random stream, so a log that is
//!   cloned or restored can only repeat.
//! - The ledger has only events that are synced here, or were delivered.
//!
//! Opening lists the segments and reads what was written since the last checkpoint and snapshot, so
//! it takes hardly longer for a larger backlog. Damage further back is found when a `Reader` gets there.

mod append;
mod checkpoint;
mod directories;
mod disk;
mod ledger;
mod missing;
mod reader;
mod record;
mod recovery;
mod repeats;
mod segment;
mod snapshot;

#[cfg(test)]
mod simulation;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

pub use self::append::{Appended, SegmentLimits};
use self::checkpoint::{Checkpoint, LogOffset};
pub use self::directories::LogDirectories;
use self::disk::DiskFile;
pub use self::disk::{Disk, RealDisk};
use self::ledger::LogLedger;
pub use self::reader::{Damage, Read, Reader};
pub use self::record::OriginPolicy;
pub use self::segment::Segment;
use crate::event::StreamId;
use crate::fault::{Fault, FaultContext};

/// One thread may append while another reads, settles and reclaims.
pub struct Log {
    disk: Arc<dyn Disk>,
    layout: LogDirectories,
    state: Mutex<State>,
    /// Taken before `state`, as are `ledger` and `progress`.
    appender: Mutex<Appender>,
    ledger: Mutex<LogLedger>,
    progress: Mutex<Option<Box<dyn DiskFile>>>,
}

struct State {
    /// By number.
    segments: Vec<Segment>,
    checkpoint: Checkpoint,
    /// The front of the last checkpoint that was synced.
    floor: u64,
}

#[derive(Default)]
struct Appender {
    active: Option<ActiveSegment>,
    next_number: u64,
    stream: Option<StreamId>,
    buffer: Vec<u8>,
}

/// The segment that is being written.
struct ActiveSegment {
    segment: Segment,
    file: Box<dyn DiskFile>,
    length: u64,
}

impl Log {
    /// Where the synced records end.
    pub fn end(&self) -> LogOffset {
        self.state.lock().checkpoint.synced
    }

    /// How many events are not settled.
    pub fn backlog(&self) -> u64 {
        self.unsettled(&(0..self.end().position))
    }

    /// How many of these positions are not settled.
    pub fn unsettled(&self, positions: &Range<u64>) -> u64 {
        self.state.lock().checkpoint.settled.gaps(positions).map(|gap| gap.end - gap.start).sum()
    }

    pub fn segments(&self) -> Vec<Segment> {
        self.state.lock().segments.clone()
    }

    /// The number that the next segment will have.
    pub fn next_segment(&self) -> u64 {
        self.appender.lock().next_number
    }

    /// Nothing below this position is served again, even after a power cut.
    pub fn floor(&self) -> u64 {
        self.state.lock().floor
    }

    /// How far a checkpoint would raise the floor.
    pub fn floor_lag(&self) -> u64 {
        let state = self.state.lock();
        state.checkpoint.front() - state.floor
    }

    /// These events are delivered or dirty. It counts after a restart once it has been saved.
    pub fn settle(&self, positions: &[Range<u64>]) {
        let positions = positions.iter().filter(|range| !range.is_empty()).cloned();
        self.state.lock().checkpoint.settled.extend(positions);
    }

    /// Saves the checkpoint cheaply, in place and without a sync. That outlasts a kill, and makes a
    /// restart repeat next to nothing and tell a torn write from a damaged one.
    pub fn save_progress(&self) -> Result<(), Fault> {
        let mut progress = self.progress.lock();
        let path = checkpoint::progress_path(&self.layout);
        let bytes = checkpoint::to_line(&self.state.lock().checkpoint);
        let file = match progress.take() {
            Some(file) => Ok(file),
            None => self.disk.open(&path, true).or_else(|_| self.disk.create(&path)),
        };
        file.and_then(|file| progress.insert(file).write_at(&bytes, 0))
            .context("save progress in", path.display())
    }

    /// Saves the checkpoint so that it outlasts a power cut.
    pub fn save_checkpoint(&self) -> Result<(), Fault> {
        let progress = self.save_progress();
        let checkpoint = self.state.lock().checkpoint.clone();
        let bytes = checkpoint::to_line(&checkpoint);
        let save =
            |path: PathBuf| self.disk.replace(&path, &bytes).context("write the checkpoint", path.display());
        checkpoint::paths(&self.layout).try_for_each(save)?;
        self.state.lock().floor = checkpoint.front();
        progress
    }

    /// Deletes the segments that are wholly settled. The one being written goes too if it has
    /// reached `spent_bytes`.
    pub fn reclaim(&self, spent_bytes: Option<u64>) -> Result<(), Fault> {
        // An appender that is busy has a use for its segment, and is not waited for.
        let mut closed_before = None;
        if let Some(mut appender) = self.appender.try_lock() {
            let is_spent = |active: &ActiveSegment| {
                spent_bytes.is_some_and(|spent| active.length >= spent) && self.backlog() == 0
            };
            if appender.active.as_ref().is_none_or(is_spent) {
                appender.active = None;
                closed_before = Some(appender.next_number);
            }
        }
        let spent: Vec<Segment> = {
            let State { segments, checkpoint, .. } = &*self.state.lock();
            let last_end = segments
                .last()
                .filter(|last| Some(last.number) < closed_before)
                .map(|_| checkpoint.synced.position);
            let ends = segments.iter().skip(1).map(|next| next.first).chain(last_end);
            let is_spent = |(segment, end): &(&Segment, u64)| {
                checkpoint.settled.gaps(&(segment.first..*end)).next().is_none()
            };
            // From the front only, because a segment's end is the next one's beginning.
            segments.iter().zip(ends).take_while(is_spent).map(|(segment, _)| segment.clone()).collect()
        };
        let Some(last) = spent.last() else { return Ok(()) };
        let needs_snapshot = self.ledger.lock().relies_on(last.number);
        // On a full disk either may fail, and deleting is the only way out of that.
        let saved = if needs_snapshot { self.save_snapshot() } else { self.save_checkpoint() };
        for segment in spent {
            crate::files::if_present(self.disk.remove(&segment.path))
                .context("delete", segment.path.display())?;
            self.state.lock().segments.retain(|other| other.number != segment.number);
        }
        saved
    }
}
