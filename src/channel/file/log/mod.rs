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
//!
//! Opening lists the segments and reads the last one from where the checkpoint says it was synced, so
//! it takes no longer for a larger backlog. Damage further back is found when a `Reader` gets there.

mod checkpoint;
mod directories;
mod disk;
mod missing;
mod reader;
mod recovery;
mod segment;

#[cfg(test)]
mod simulation;

use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;

use self::checkpoint::{Checkpoint, LogOffset};
pub use self::directories::LogDirectories;
use self::disk::DiskFile;
pub use self::disk::{Disk, RealDisk};
pub use self::reader::{Damage, Read, Reader};
pub use self::segment::Segment;
use crate::event::Batch;
use crate::fault::{Fault, FaultContext};

/// Events that share their headers can take far more room on disk than in memory, so a put is written in pieces.
const WRITE_BYTES: usize = 4 << 20;

/// When a segment ends, and where the next may begin.
#[derive(Clone, Copy, Debug)]
pub struct SegmentLimits {
    pub segment_bytes: u64,
    /// A directory with less than this free is passed over while another has more.
    pub reserved_bytes: u64,
}

/// One thread may append while another reads, settles and reclaims.
pub struct Log {
    disk: Arc<dyn Disk>,
    layout: LogDirectories,
    state: Mutex<State>,
    /// Taken before `state`, as is `progress`.
    appender: Mutex<Appender>,
    progress: Mutex<Option<Box<dyn DiskFile>>>,
}

struct State {
    /// By number.
    segments: Vec<Segment>,
    checkpoint: Checkpoint,
}

#[derive(Default)]
struct Appender {
    active: Option<ActiveSegment>,
    next_number: u64,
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

    /// Writes the batches with one sync, and gives the position of the first event. After a failure
    /// none of them is in the log, and the call can be repeated.
    pub fn append<'a>(
        &self,
        batches: impl Iterator<Item = &'a Batch>,
        time: Timestamp,
        limits: SegmentLimits,
    ) -> Result<u64, Fault> {
        let appender = &mut *self.appender.lock();
        let (log_id, first) = {
            let checkpoint = &self.state.lock().checkpoint;
            (checkpoint.log_id, checkpoint.synced.position)
        };
        appender.buffer.clear();
        appender.buffer.shrink_to(2 * WRITE_BYTES);
        let has_room = |active: &ActiveSegment| {
            active.length < limits.segment_bytes && !self.has_a_better_disk(&active.segment, limits)
        };
        let ActiveSegment { segment, file, length } = match appender.active.take().filter(has_room) {
            Some(active) => active,
            None => {
                let directory = self.next_directory(appender.next_number, limits);
                let segment = Segment::new(directory, log_id, appender.next_number, first);
                appender.next_number += 1;
                segment::put_header(&mut appender.buffer);
                let file = self.disk.create(&segment.path).context("write to", directory.display())?;
                ActiveSegment { segment, file, length: 0 }
            }
        };
        let (mut position, mut offset) = (first, length);
        let buffer = &mut appender.buffer;
        let write = || {
            for mut rest in batches.cloned() {
                while !rest.is_empty() {
                    if buffer.len() >= WRITE_BYTES {
                        file.write_at(buffer, offset)?;
                        offset += buffer.len() as u64;
                        buffer.clear();
                    }
                    position += segment::put_record(buffer, log_id, position, time, &mut rest);
                }
            }
            file.write_at(buffer, offset)?;
            offset += buffer.len() as u64;
            file.sync()?;
            if !file.is_at(&segment.path)? {
                return Err(io::Error::other("a segment was deleted or moved while it was being written"));
            }
            if length == 0 { self.disk.sync_directory(segment.directory()) } else { Ok(()) }
        };
        if let Err(fault) = write().context("write to", segment.directory().display()) {
            // This only tidies up. If it fails, the next segment's name disowns what was written.
            let _ = if length == 0 { self.disk.remove(&segment.path) } else { file.set_len(length) };
            return Err(fault);
        }
        let mut state = self.state.lock();
        if length == 0 {
            state.segments.push(segment.clone());
        }
        state.checkpoint.synced = LogOffset { position, segment: segment.number, offset };
        appender.active = Some(ActiveSegment { segment, file, length: offset });
        Ok(first)
    }

    /// The data directory with the most free bytes, and those.
    pub fn most_free(&self) -> Option<(&PathBuf, u64)> {
        let known = self
            .layout
            .data
            .iter()
            .filter_map(|directory| Some((directory, self.disk.free_bytes(directory).ok()?)));
        known.max_by_key(|(_, free)| *free)
    }

    fn has_room(&self, directory: &std::path::Path, limits: SegmentLimits) -> bool {
        self.disk.free_bytes(directory).is_ok_and(|free| free >= limits.reserved_bytes)
    }

    fn has_a_better_disk(&self, segment: &Segment, limits: SegmentLimits) -> bool {
        let data = &self.layout.data;
        data.len() > 1
            && !self.has_room(segment.directory(), limits)
            && data.iter().any(|other| self.has_room(other, limits))
    }

    /// Directories take turns. A failure uses up a number, so the retry goes to the next one.
    fn next_directory(&self, number: u64, limits: SegmentLimits) -> &PathBuf {
        let data = &self.layout.data;
        let first = (number % data.len() as u64) as usize;
        let mut in_turn = data[first..].iter().chain(&data[..first]);
        in_turn.find(|directory| self.has_room(directory, limits)).unwrap_or(&data[first])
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
        let bytes = self.state.lock().checkpoint.to_bytes();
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
        let bytes = self.state.lock().checkpoint.to_bytes();
        let save =
            |path: PathBuf| self.disk.replace(&path, &bytes).context("write the checkpoint", path.display());
        checkpoint::paths(&self.layout).try_for_each(save).and(progress)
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
            let State { segments, checkpoint } = &*self.state.lock();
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
        if spent.is_empty() {
            return Ok(());
        }
        // On a full disk the checkpoint may fail, and deleting is the only way out of that.
        let saved = self.save_checkpoint();
        for segment in spent {
            crate::files::if_present(self.disk.remove(&segment.path))
                .context("delete", segment.path.display())?;
            self.state.lock().segments.retain(|other| other.number != segment.number);
        }
        saved
    }
}
