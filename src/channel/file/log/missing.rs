//! Finding out what was deleted, moved, emptied or replaced while the log is open.

use std::io;
use std::ops::Range;
use std::path::PathBuf;

use super::{ActiveSegment, Damage, Log, Reader, Segment, checkpoint, segment};
use crate::fault::Fault;

/// A segment that the log has given up.
pub struct GivenUp {
    pub path: PathBuf,
    /// The positions that the reader had given out. Those that are not settled are in memory alone.
    pub given_out: Range<u64>,
    /// Of the positions that the reader had not reached, if any was still wanted.
    pub loss: Option<Damage>,
}

impl ActiveSegment {
    fn is_whole(&self) -> bool {
        self.file.is_at(&self.segment.path).unwrap_or(false)
            && self.file.len().is_ok_and(|length| length >= self.length)
    }
}

impl Log {
    /// False if the segment that is being written was taken away or cut short.
    pub fn can_go_on_appending(&self) -> bool {
        self.appender.lock().active.as_ref().is_none_or(ActiveSegment::is_whole)
    }

    /// Ends the segment that is being written unless it is whole. Gives it if its name no longer leads to all of it.
    pub fn end_broken_segment(&self) -> Option<Segment> {
        let broken = self.appender.lock().active.take_if(|active| !active.is_whole())?;
        let is_copied = self.disk.len(&broken.segment.path).is_ok_and(|length| length >= broken.length);
        (!is_copied).then_some(broken.segment)
    }

    /// The segments that are absent or empty.
    pub fn missing_segments(&self) -> Vec<Segment> {
        let mut segments = self.segments();
        segments.retain(|segment| self.is_missing(segment));
        segments
    }

    /// Any other error says nothing about the file, and is the reader's to report.
    fn is_missing(&self, segment: &Segment) -> bool {
        match self.disk.len(&segment.path) {
            Ok(length) => length <= segment::HEADER_BYTES,
            Err(error) => error.kind() == io::ErrorKind::NotFound,
        }
    }

    /// Forgets a segment that is missing, so that it is not deleted as spent if it comes back. One that is only cut
    /// short stays for the reader. Nothing may be appended meanwhile.
    pub fn give_up(&self, segment: &Segment, reader: &mut Reader) -> Option<GivenUp> {
        let is_missing = self.is_missing(segment);
        let mut state = self.state.lock();
        let index = state.segments.binary_search_by_key(&segment.number, |other| other.number).ok()?;
        let end = state.segments.get(index + 1).map_or(state.checkpoint.synced.position, |next| next.first);
        if is_missing {
            state.segments.remove(index);
        }
        let unread = reader.position().max(segment.first).min(end)..end;
        let given_out = segment.first..unread.start;
        let first_wanted = state.checkpoint.settled.gaps(&unread).next().map_or(end, |gap| gap.start);
        drop(state);
        reader.close_file();
        if self.unsettled(&(segment.first..end)) > 0 {
            self.forget_ledger();
        }
        let lost = if is_missing { self.unsettled(&unread) } else { 0 };
        let loss = (lost > 0).then(|| Damage::missing(segment.path.clone(), first_wanted..end, lost));
        if let Some(loss) = &loss {
            self.settle_as_missing(loss);
        }
        Some(GivenUp { path: segment.path.clone(), given_out, loss })
    }

    /// Lets go of the progress file if it has lost its name, so that the next save makes another. Tells whether it had.
    pub fn drop_stale_progress(&self) -> bool {
        let path = checkpoint::progress_path(&self.layout);
        self.progress.lock().take_if(|file| matches!(file.is_at(&path), Ok(false))).is_some()
    }

    /// Fails if the directories hold another log's segments, among which ours could not be opened again.
    pub fn check_directories(&self) -> Result<(), Fault> {
        let log_id = self.state.lock().checkpoint.log_id;
        match Self::list(&*self.disk, &self.layout)?.iter().find(|segment| segment.log_id != log_id) {
            Some(other) => {
                let cause = format!("{} belongs to another channel", other.path.display());
                Err(Fault::new("write to", other.directory().display(), cause))
            }
            None => Ok(()),
        }
    }
}
