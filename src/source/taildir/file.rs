//! Reading the next lines of one file.

use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Instant, SystemTime, UNIX_EPOCH};
use std::{fmt, io};

use super::joining::{self, Held};
use super::plan::{Plan, Taildir};
use crate::checkpoint::{Input, InputKind};
use crate::event::{Batch, BatchView, Headers};
use crate::files::{if_present, read_at};
use crate::source::mark::Mark;
use crate::status::FaultHandle;

const MIN_READ: usize = 4 << 10;
const MAX_READ: usize = 1 << 20;
/// This many NUL bytes at the start are taken for a hole even if we saw no truncation.
const CERTAIN_HOLE: u64 = 64;

/// What a file is known by. The time of birth, where the file system keeps it, tells apart two
/// files that had the same inode in turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FileId {
    pub device: u64,
    pub inode: u64,
    pub born: Option<u64>,
}

impl FileId {
    pub fn of(metadata: &Metadata) -> Self {
        let born = metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Self {
            device: metadata.dev(),
            inode: metadata.ino(),
            born: born.map(|since| since.as_nanos() as u64),
        }
    }

    /// Returns `None` if the name has gone, or has passed to another file.
    pub fn open(self, path: &Path) -> io::Result<Option<File>> {
        let Some(handle) = if_present(File::open(path))? else { return Ok(None) };
        Ok((Self::of(&handle.metadata()?) == self).then_some(handle))
    }
}

/// Without the device, whose number can change when the host restarts.
impl fmt::Display for FileId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.inode, self.born.unwrap_or(0))
    }
}

/// The last path under which a file matched a pattern.
pub struct FileName(pub PathBuf);

impl InputKind for FileName {
    type Key = FileId;
    type Position = Mark;
    const MAY_VANISH: bool = true;

    fn offset(mark: Mark) -> u64 {
        mark.offset
    }

    fn name(&self, _: &FileId) -> String {
        self.0.display().to_string()
    }
}

pub struct TailedFile {
    pub input: Arc<Input<FileName>>,
    /// Absent once it is deleted, or moved out of the watched directories.
    pub location: Option<PathBuf>,
    /// Whether it has lost its place in the patterns, and is only being read to its end.
    pub departed: bool,
    pub headers: Headers,
    pub handle: Option<File>,
    /// Where reading goes on.
    pub mark: Mark,
    /// Size and time of the last change, as last seen.
    pub stamp: (u64, Option<SystemTime>),
    pub last_activity: Instant,
    /// What it held when it was rotated, which comes before anything in the file that replaced it.
    pub drain_until: u64,
    pub is_queued: bool,
    pub fault: FaultHandle,
    pub held: Option<Held>,
    /// No line ends between the mark and here.
    searched_until: u64,
    in_overlong_line: bool,
    /// The line at the mark is set aside as an overlong one is, since a reader could not wait for its end.
    pub is_in_cut_line: bool,
    pub was_truncated: bool,
    usual_line_bytes: usize,
}

/// What a read found. Nothing counts as read until [`TailedFile::advance`].
pub enum Found {
    Lines {
        batch: Batch,
        end: Mark,
    },
    /// A piece of a line that is past the limit.
    Overlong {
        piece: Vec<u8>,
        end: Mark,
        is_last: bool,
    },
    /// What was read before is no longer there.
    OtherContent,
    Nothing,
}

impl TailedFile {
    pub fn new(input: Arc<Input<FileName>>, fault: FaultHandle) -> Self {
        let mark = input.lock().read();
        Self {
            input,
            location: None,
            departed: false,
            headers: Headers::default(),
            handle: None,
            mark,
            stamp: (mark.offset, None),
            last_activity: Instant::now(),
            drain_until: 0,
            is_queued: false,
            fault,
            held: None,
            searched_until: 0,
            in_overlong_line: false,
            is_in_cut_line: false,
            was_truncated: false,
            usual_line_bytes: 128,
        }
    }

    pub fn name(&self) -> PathBuf {
        self.input.lock().detail.0.clone()
    }

    /// Leaves the handle absent if the name has passed to another file since it was listed.
    pub fn open(&mut self) -> io::Result<()> {
        if let (None, Some(location)) = (&self.handle, &self.location) {
            self.handle = self.input.key.open(location)?;
        }
        Ok(())
    }

    pub fn advance(&mut self, end: Mark, in_overlong_line: bool) {
        self.mark = end;
        self.in_overlong_line = in_overlong_line;
        self.is_in_cut_line &= in_overlong_line;
        self.last_activity = Instant::now();
        self.held = None;
    }

    pub fn cut_line(&mut self) {
        self.in_overlong_line = true;
        self.is_in_cut_line = true;
    }

    /// Goes to where a truncation, a reset or a dropped receipt has moved the input, if one has.
    pub fn follow_move(&mut self) {
        let mut progress = self.input.lock();
        if progress.has_moved() {
            let mark = progress.resume();
            drop(progress);
            self.advance(mark, false);
            self.searched_until = 0;
        }
    }

    /// With `is_finished`, bytes after the last line feed count as a line.
    pub fn read(&mut self, plan: &Plan, is_finished: bool) -> io::Result<Found> {
        let Some(handle) = self.handle.take() else { return Ok(Found::Nothing) };
        let found = self.read_from(&handle, plan, is_finished).and_then(|found| {
            // Checked after the read, so that a truncation during the read is caught too.
            Ok(if self.mark.holds(&handle)? { found } else { Found::OtherContent })
        });
        self.handle = Some(handle);
        found
    }

    fn read_from(&mut self, file: &File, plan: &Plan, is_finished: bool) -> io::Result<Found> {
        let settings = &plan.settings;
        let size = file.metadata()?.len();
        self.input.lock().end = Some(size);
        let has_held = self.held.as_ref().map_or(Ok(true), |held| held.end.holds(file))?;
        if size < self.mark.offset || !has_held {
            return Ok(Found::OtherContent);
        }
        let mark = if self.mark.is_blank() { self.past_hole(file, size)? } else { self.mark };
        let unread = usize::try_from(size.saturating_sub(mark.offset)).unwrap_or(usize::MAX);
        if unread == 0 {
            return Ok(Found::Nothing);
        }
        // One read is one batch with its own buffer, so the channel's count of bytes is exact.
        let (batch_size, max_line) = (settings.batch_size.0, settings.max_line_bytes.0);
        let estimate = self.usual_line_bytes.saturating_mul(batch_size);
        let wanted = if self.in_overlong_line { MAX_READ } else { estimate.saturating_add(estimate / 16) };
        let mut bytes = read_at(file, mark.offset, wanted.clamp(MIN_READ, MAX_READ).min(unread))?;

        let mut first_line = memchr::memchr(b'\n', &bytes);
        if first_line.is_none() && !self.in_overlong_line {
            let until = size.min(mark.offset + max_line as u64 + 1);
            let end = self.find_line_end(file, mark.offset + bytes.len() as u64, until)?;
            match end.map(|end| (end - mark.offset) as usize) {
                Some(length) => {
                    bytes = read_at(file, mark.offset, length + 1)?;
                    first_line = memchr::memchr(b'\n', &bytes);
                }
                None if unread > max_line => {}
                None if is_finished => {
                    let bytes = read_at(file, mark.offset, unread)?;
                    let mut view = BatchView::default();
                    view.push(&self.headers_at(mark.offset, settings), 0..bytes.len());
                    return Ok(Found::Lines { end: mark.after(&bytes), batch: view.finish(bytes) });
                }
                None => return Ok(Found::Nothing),
            }
        }
        if self.in_overlong_line || first_line.is_none_or(|length| length > max_line) {
            bytes.truncate(first_line.map_or(bytes.len(), |length| length + 1));
            let end = mark.after(&bytes);
            bytes.truncate(first_line.unwrap_or(bytes.len()));
            return Ok(Found::Overlong { piece: bytes, end, is_last: first_line.is_some() });
        }
        let Some(rule) = &plan.multiline else { return Ok(self.split_lines(bytes, mark, settings)) };
        let quiet_at = self.held.take().filter(|held| held.file_size == size).map(|held| held.until);
        loop {
            let is_all = mark.offset + bytes.len() as u64 >= size;
            let headers_at = |index: usize| self.headers_at(mark.offset + index as u64, settings);
            let (mut events, last) = joining::join(&bytes, is_all && is_finished, rule, settings, headers_at);
            if events.batch.is_empty() && !is_all {
                let more = read_at(file, mark.offset + bytes.len() as u64, bytes.len())?;
                if more.is_empty() {
                    return Ok(Found::OtherContent);
                }
                bytes.extend(more);
                continue;
            }
            if events.batch.is_empty() {
                let until = quiet_at.unwrap_or_else(|| Instant::now() + settings.multiline_timeout.0);
                if !is_finished && Instant::now() < until {
                    let end = mark.after(&bytes[..last.end]);
                    self.held = Some(Held { event: last.batch, end, until, file_size: size });
                    return Ok(Found::Nothing);
                }
                events = last;
            }
            self.usual_line_bytes = events.end.div_ceil(events.batch.len().max(1));
            return Ok(Found::Lines { batch: events.batch, end: mark.after(&bytes[..events.end]) });
        }
    }

    /// `bytes` begins with a whole line that is within the limit.
    fn split_lines(&mut self, bytes: Vec<u8>, mark: Mark, settings: &Taildir) -> Found {
        let mut view = BatchView::default();
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &bytes).take(settings.batch_size.0) {
            if end - start > settings.max_line_bytes.0 {
                break;
            }
            let body = start..end - usize::from(end > start && bytes[end - 1] == b'\r');
            if settings.byte_offset_header {
                view.push(&self.headers_at(mark.offset + start as u64, settings), body);
            } else {
                view.push(&self.headers, body);
            }
            start = end + 1;
        }
        self.usual_line_bytes = start.div_ceil(view.len());
        Found::Lines { end: mark.after(&bytes[..start]), batch: view.finish(bytes) }
    }

    fn headers_at(&self, offset: u64, settings: &Taildir) -> Headers {
        if settings.byte_offset_header {
            self.headers.with("byteoffset", &offset.to_string())
        } else {
            self.headers.clone()
        }
    }

    /// Remembers how far it got, so that a long line that grows slowly is searched only once.
    fn find_line_end(&mut self, file: &File, from: u64, until: u64) -> io::Result<Option<u64>> {
        // A file that has shrunk below what was searched has other bytes there.
        let mut at = if self.searched_until <= until { from.max(self.searched_until) } else { from };
        while at < until {
            let bytes = read_at(file, at, MAX_READ.min((until - at) as usize))?;
            if let Some(found) = memchr::memchr(b'\n', &bytes) {
                return Ok(Some(at + found as u64));
            }
            at = if bytes.is_empty() { until } else { at + bytes.len() as u64 };
        }
        self.searched_until = at;
        Ok(None)
    }

    /// A writer that keeps its offset through a truncation leaves NUL bytes before its next line.
    fn past_hole(&self, file: &File, size: u64) -> io::Result<Mark> {
        let start = self.mark.offset;
        // Where the file system knows of the hole, it need not be read.
        let mut at = rustix::fs::seek(file, rustix::fs::SeekFrom::Data(start)).unwrap_or(start);
        while at < size {
            let bytes = read_at(file, at, MIN_READ)?;
            let zeros = bytes.iter().take_while(|&&byte| byte == 0).count();
            at += zeros as u64;
            if zeros < MIN_READ {
                break;
            }
        }
        Ok(if self.was_truncated || at - start >= CERTAIN_HOLE { Mark::start(at) } else { self.mark })
    }
}
