//! Keeps a file's stretches true to its content, so that its lines can have origins.

use std::io;

use super::content::Content;
use super::cursor::Piece;
use super::file::TailedFile;
use crate::checkpoint::Coverage;
use crate::event::Places;
use crate::source::mark::{Mark, ReadAt};

/// Small, so that the scan of a damaged file gets as far as its reader will.
const SCAN_BYTES: usize = 4 << 10;

enum Halt {
    Overwritten,
    Failed(io::Error),
}

impl TailedFile {
    /// Reading begins at the journal's safe position only if the file matches that position and all stretches.
    pub fn verify_start(&mut self, content: &Content) -> io::Result<()> {
        let Some(saved) = self.input.take_fallback().filter(|_| !content.is_packed()) else { return Ok(()) };
        let mut verify = || {
            if self.cursor.mark.holds(content)? {
                return self.input.do_stretches_hold(|to| to.holds(content));
            }
            // It counts as overwritten, and a copy may hold the safe position.
            self.fallback = (!saved.is_blank() && saved.holds(content)?).then_some(saved);
            Ok(true)
        };
        let may_stay = verify();
        if !matches!(may_stay, Ok(true)) {
            self.input.restart(saved);
            self.follow_move();
        }
        may_stay.map(drop)
    }

    /// Has the stretches reach the file's present end, unless they cover what was just read up to `end`.
    /// False if the file no longer holds that.
    pub fn reserve(&mut self, end: Mark) -> io::Result<bool> {
        if !self.check_stretches(end)? {
            return Ok(false);
        }
        let Some(content) = &self.handle else { return Ok(true) };
        if self.input.coverage(end) != Coverage::Unreserved {
            return Ok(true);
        }
        let data_end = self.input.lock().end;
        let to = match data_end {
            _ if content.is_packed() => Some(unpacked_end(content)),
            Some(offset) => Mark::within(content, offset)?,
            None => None,
        };
        // Afterwards, or the stretch could be of what has replaced these lines.
        if !content.is_packed() && !end.holds(content)? {
            return Ok(false);
        }
        self.input.reserve(to.filter(|to| to.offset >= end.offset).or(Some(end)));
        Ok(true)
    }

    /// The piece's events get none unless it is reserved, and that is synced.
    pub fn set_origins(&self, piece: &mut Piece) {
        let places = Places::Listed(piece.cut.places.as_slice().into());
        self.input.set_origins(&mut piece.cut.batch, places, piece.end);
    }

    /// Lines past those that were read may have been sent before, so each change of the file is checked. False if
    /// it no longer holds what was read up to `end`. The stretches are then left for its copy.
    pub fn check_stretches(&mut self, end: Mark) -> io::Result<bool> {
        let Some(content) = self.handle.as_ref().filter(|_| !self.are_stretches_checked) else {
            return Ok(true);
        };
        content.keep_from(u64::MAX);
        let checked = self.input.check_stretches(self.cursor.mark, |to| {
            if content.is_packed() {
                return Ok(to.holds(content).unwrap_or(false));
            }
            let holds = to.holds(content).map_err(Halt::Failed)?;
            if holds || end.holds(content).map_err(Halt::Failed)? {
                Ok(holds)
            } else {
                Err(Halt::Overwritten)
            }
        });
        match checked {
            Ok(()) => self.are_stretches_checked = true,
            Err(Halt::Overwritten) => {}
            Err(Halt::Failed(error)) => return Err(error),
        }
        Ok(self.are_stretches_checked)
    }
}

/// As far as it can be unpacked.
fn unpacked_end(content: &Content) -> Mark {
    content.keep_from(u64::MAX);
    let mut end = Mark::default();
    while let Ok(bytes) = content.read_at(end.offset, SCAN_BYTES)
        && !bytes.is_empty()
    {
        end = end.after(&bytes);
    }
    end
}
