//! Finds where a reset moves each file. It goes by whole files, those that are done included.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use super::settings::Spooldir;
use crate::files::Stamp;
use crate::source::mark::Mark;
use crate::status::{InputReset, ResetTarget};
use crate::sys;

/// The offset of a file that is marked as done.
pub const DONE: u64 = u64::MAX;

/// A file as a reset finds it.
pub struct Candidate<'a> {
    settings: &'a Spooldir,
    file: File,
    stamp: Stamp,
}

impl<'a> Candidate<'a> {
    pub fn open(settings: &'a Spooldir, path: &Path, stamp: Stamp) -> io::Result<Self> {
        Ok(Self { settings, file: File::open(path)?, stamp })
    }

    pub fn may_still_grow(&self, age: Duration) -> bool {
        age < self.settings.settle_time.0
            || sys::has_writer(&self.file).unwrap_or(age < self.settings.close_timeout.0)
    }

    /// Its position once it is done. The checks tell it from a later file of the same name.
    pub fn done(&self) -> io::Result<Mark> {
        let mut mark = Mark::at(&self.file, self.stamp.size)?;
        mark.offset = DONE;
        Ok(mark)
    }

    pub fn destination(&self, target: ResetTarget, undo: Option<Mark>) -> io::Result<Mark> {
        let system_time =
            |time: jiff::Timestamp| UNIX_EPOCH + Duration::from_millis(time.as_millisecond().max(0) as u64);
        Ok(match (target, undo) {
            (ResetTarget::Latest, _) => self.done()?,
            (ResetTarget::Time(time), _) if self.stamp.modified < system_time(time) => self.done()?,
            (ResetTarget::Undo, Some(earlier)) if self.has(earlier)? => earlier,
            _ => Mark::default(),
        })
    }

    /// Whether a position is of this very file. One that has grown since it was done is another.
    fn has(&self, mark: Mark) -> io::Result<bool> {
        if mark.offset == DONE { Ok(mark == self.done()?) } else { mark.holds(&self.file) }
    }

    /// Counts the file's own bytes. A place inside a gzip file is not known in those, so such a file is
    /// shown as skipped or replayed whole.
    pub fn preview(&self, input: String, from: u64, to: u64) -> io::Result<InputReset> {
        let size = self.stamp.size;
        Ok(match self.settings.unpacks(&self.file)? {
            true if from < to => InputReset { input, from: 0, to: size },
            true if from > to => InputReset { input, from: size, to: 0 },
            _ => InputReset { input, from: from.min(size), to: to.min(size) },
        })
    }
}
