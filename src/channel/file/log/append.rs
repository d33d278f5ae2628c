//! Adding records to the log, and choosing the segment and the disk for them.

use std::io;
use std::path::PathBuf;

use jiff::Timestamp;

use super::checkpoint::LogOffset;
use super::record::{MAX_RECORD, OriginPolicy, RecordWriter};
use super::{ActiveSegment, Log, Segment, segment};
use crate::event::{Batch, StreamId};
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

/// Where the events of an append are.
#[derive(Clone, Copy, Debug)]
pub struct Appended {
    pub stream: StreamId,
    /// Of the first.
    pub position: u64,
}

impl Log {
    /// Writes the batches with one sync. After a failure none of them is in the log, and the call can be repeated.
    pub fn append<'a>(
        &self,
        batches: impl Iterator<Item = &'a Batch>,
        time: Timestamp,
        limits: SegmentLimits,
        policy: OriginPolicy,
    ) -> Result<Appended, Fault> {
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
        // It is put back only after a success, since a retry may give these positions to other events.
        let stream = appender.stream.take().unwrap_or_else(StreamId::random);
        let writer = RecordWriter { log_id, stream, time, policy };
        let mut added_by_record = Vec::new();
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
                    let events = rest.split_within(MAX_RECORD);
                    added_by_record.push(writer.put(buffer, position, &events));
                    position += events.len() as u64;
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
        let end = LogOffset { position, segment: segment.number, offset };
        let mut ledger = self.ledger.lock();
        for added in &added_by_record {
            ledger.add(added, end);
        }
        ledger.count_unsaved(added_by_record.len() as u64, offset - length);
        let mut state = self.state.lock();
        if length == 0 {
            state.segments.push(segment.clone());
        }
        state.checkpoint.synced = end;
        appender.stream = Some(stream);
        appender.active = Some(ActiveSegment { segment, file, length: offset });
        Ok(Appended { stream, position: first })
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
}
