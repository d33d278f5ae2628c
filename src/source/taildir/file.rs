//! One file that is being followed: where it is, and whether it still holds what was read from it.

use std::fs::{File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use super::content::Content;
use super::cursor::{Cursor, Found, Piece};
use super::plan::Plan;
use crate::checkpoint::{Input, InputKind};
use crate::file_clocks::FileClocks;
use crate::file_metadata::{FileId, changed, modified};
use crate::files::{self, if_present};
use crate::source::mark::Mark;
use crate::status::FaultHandle;

/// Files get their times from a clock that lags by up to a tick of the kernel, in nanoseconds.
pub const CLOCK_TICK: u64 = 10_000_000;

/// For a file that has not been seen before.
pub fn changed_at(metadata: &Metadata, clocks: &FileClocks) -> Instant {
    Instant::now().checked_sub(clocks.since_change(metadata)).unwrap_or_else(Instant::now)
}

impl FileId {
    /// Returns `None` if the name has gone, or has passed to another file.
    pub fn open(self, path: &Path) -> io::Result<Option<Content>> {
        let Some(handle) = if_present(File::open(path))? else { return Ok(None) };
        (Self::of(&handle.metadata()?) == self).then(|| Content::new(handle)).transpose()
    }
}

/// What is saved with a file's position.
#[derive(Clone, Default)]
pub struct FileDetail {
    /// The last path under which it matched a pattern.
    pub name: PathBuf,
    /// Where it was then, with links followed. Its copies are looked for there, unless one has been found.
    pub home: Option<PathBuf>,
    /// The end of what it held when it was first seen, or where reading went on at a start. It is known by
    /// that until more of it is read.
    pub opening: Option<Mark>,
    /// Its time of change when it was last seen with this content.
    pub modified: Option<u64>,
    pub is_packed: bool,
    /// The usual length of its lines, from which a loss is counted.
    pub line_bytes: Option<usize>,
}

impl FileDetail {
    pub fn new(name: PathBuf, home: PathBuf) -> Self {
        Self { name, home: Some(home), ..Self::default() }
    }
}

impl InputKind for FileDetail {
    type Key = FileId;
    type Position = Mark;
    const MAY_VANISH: bool = true;

    fn offset(mark: Mark) -> u64 {
        mark.offset
    }

    /// The key and the marks tell files apart.
    fn content_id(&self) -> Option<String> {
        Some(String::new())
    }

    fn name(&self, _: &FileId) -> String {
        self.name.display().to_string()
    }
}

/// How a file's content relates to its position. Only a known one is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Identity {
    /// It is empty, or may be a copy of something that was read before.
    Unknown,
    Known,
    /// It no longer holds what was read. That may have gone to a copy.
    Overwritten,
}

pub struct TailedFile {
    pub input: Arc<Input<FileDetail>>,
    /// Absent once it is deleted, or moved out of the watched directories.
    pub location: Option<PathBuf>,
    /// Whether it has lost its place in the patterns, and is only being read to its end.
    pub departed: bool,
    /// Whether its name says that it has been rotated, be it within the patterns.
    pub is_rotated: bool,
    pub is_deleted: bool,
    pub handle: Option<Content>,
    pub cursor: Cursor,
    pub identity: Identity,
    /// When the wait to know it began.
    pub in_doubt_since: Option<Instant>,
    /// No copy of its content can be older, by the file system's clock.
    pub began: u64,
    /// Size and time of the last change, as last listed.
    pub stamp: Option<(u64, u64)>,
    pub changed_at: Instant,
    pub last_activity: Instant,
    /// What it held when it was rotated, which comes before anything in the file that replaced it.
    pub drain_until: u64,
    /// How far the file that this is a copy of was seen to go.
    pub expected_end: u64,
    pub is_queued: bool,
    /// Its last turn ended early, for a sync of the journal. What the cursor holds is then ready to be put.
    pub awaits_sync: bool,
    /// Since the file was last seen to change.
    pub are_stretches_checked: bool,
    /// Its saved position, if it holds that and not the journal's. Reading goes on there unless a copy is found.
    pub fallback: Option<Mark>,
    /// Size and time of the last change, as last read.
    read_stamp: Option<(u64, u64)>,
    pub fault: FaultHandle,
}

impl TailedFile {
    pub fn new(input: Arc<Input<FileDetail>>, plan: &Plan, fault: FaultHandle) -> Self {
        let mut progress = input.lock();
        if !progress.read().is_blank() {
            progress.detail.opening = Some(progress.read());
        }
        let is_known = progress.detail.opening.is_some();
        let mut cursor = Cursor::new(progress.read(), plan.headers_of(&progress.detail.name));
        cursor.usual_line_bytes = progress.detail.line_bytes.unwrap_or(cursor.usual_line_bytes).max(1);
        drop(progress);
        Self {
            location: None,
            departed: false,
            is_rotated: false,
            is_deleted: false,
            handle: None,
            cursor,
            identity: if is_known { Identity::Known } else { Identity::Unknown },
            in_doubt_since: None,
            began: input.key.born.unwrap_or(0),
            stamp: None,
            changed_at: Instant::now(),
            last_activity: Instant::now(),
            drain_until: 0,
            expected_end: 0,
            is_queued: false,
            awaits_sync: false,
            are_stretches_checked: false,
            fallback: None,
            read_stamp: None,
            fault,
            input,
        }
    }

    pub fn name(&self) -> PathBuf {
        self.input.lock().detail.name.clone()
    }

    pub fn home(&self) -> Option<PathBuf> {
        self.input.lock().detail.home.clone()
    }

    pub fn rename(&mut self, name: PathBuf, home: Option<PathBuf>, plan: &Plan) {
        let detail = &mut self.input.lock().detail;
        if detail.name != name {
            self.cursor.set_headers(plan.headers_of(&name));
        }
        detail.name = name;
        detail.home = home;
    }

    pub fn size(&self) -> u64 {
        self.stamp.map_or(0, |(size, _)| size)
    }

    pub fn is_draining(&self) -> bool {
        self.cursor.mark.offset < self.drain_until
    }

    /// The end of a compressed file is not known until it is reached.
    pub fn unread_bytes(&self) -> u64 {
        let progress = self.input.lock();
        let unknown = u64::from(progress.detail.is_packed && progress.end.is_none());
        let taken = self.cursor.taken().offset;
        progress.end.unwrap_or(0).max(self.expected_end).saturating_sub(taken).max(unknown)
    }

    pub fn is_unpacked_to_its_end(&self) -> bool {
        let progress = self.input.lock();
        progress.detail.is_packed && progress.end == Some(self.cursor.mark.offset)
    }

    /// The furthest place up to which its content has been seen.
    pub fn known_mark(&self) -> Mark {
        let taken = self.cursor.taken();
        if taken.is_blank() { self.input.lock().detail.opening.unwrap_or(taken) } else { taken }
    }

    pub fn set_identity(&mut self, identity: Identity) {
        self.identity = identity;
        self.in_doubt_since = None;
    }

    /// Whether it has gone before its content was known.
    pub fn is_gone_unknown(&self) -> bool {
        self.location.is_none() && self.identity == Identity::Unknown
    }

    /// Whether its content has lost its file, and is looked for in others.
    pub fn needs_copy(&self) -> bool {
        let Some(home) = self.home() else { return false };
        let has_left =
            self.location.as_ref().is_none_or(|location| *location == files::with_suffix(&home, "~"));
        self.identity == Identity::Overwritten || (self.identity == Identity::Known && has_left)
    }

    /// For when the file has been emptied, and what it holds from now on is other content.
    pub fn begin_content(&mut self) {
        let mut progress = self.input.lock();
        progress.detail.opening = None;
        progress.detail.is_packed = false;
        progress.end = None;
        drop(progress);
        self.handle = self.handle.take().and_then(|handle| handle.reopen().ok());
        self.cursor.start_over();
        self.set_identity(Identity::Unknown);
        self.drain_until = 0;
        let metadata = self.view().ok().flatten().and_then(|content| content.file.metadata().ok());
        self.began = metadata.as_ref().map_or(self.began, |metadata| changed(metadata) + 1);
        self.stamp = metadata.map(|metadata| (metadata.len(), modified(&metadata)));
    }

    /// Takes what is held, with the file's name, and moves the position past it.
    pub fn give_up_held(&mut self) -> Option<(PathBuf, Piece)> {
        let piece = self.cursor.held.take()?;
        if self.input.skip_to(piece.end) {
            self.cursor.move_to(piece.end);
        }
        Some((self.name(), piece))
    }

    /// Leaves the handle absent if the name has passed to another file since it was listed.
    pub fn open(&mut self) -> io::Result<()> {
        if let (None, Some(location)) = (&self.handle, &self.location) {
            self.handle = self.input.key.open(location)?;
        }
        Ok(())
    }

    /// A view of its own, for a short look.
    pub fn view(&self) -> io::Result<Option<Content>> {
        match (&self.handle, &self.location) {
            (Some(handle), _) => handle.reopen().map(Some),
            (None, Some(location)) => self.input.key.open(location),
            (None, None) => Ok(None),
        }
    }

    /// Goes to where a truncation, a reset or a dropped receipt has moved the input, if one has.
    pub fn follow_move(&mut self) {
        let mut progress = self.input.lock();
        if progress.has_moved() {
            self.cursor.move_to(progress.resume());
            self.last_activity = Instant::now();
        }
    }

    /// Checks its content and notes its end, for a file that has changed and may not be read for a while.
    pub fn look(&mut self, plan: &Plan) -> io::Result<()> {
        self.follow_move();
        let FileDetail { is_packed, modified: last_modified, .. } = self.input.lock().detail;
        let Some(content) = self.view()? else {
            // It was renamed after it was listed, so the next listing must have it checked.
            self.stamp = None;
            return Ok(());
        };
        let metadata = content.file.metadata()?;
        let modified = Some(modified(&metadata));
        if is_packed && modified == last_modified {
            return Ok(());
        }
        self.verify_start(&content)?;
        let known = self.known_mark();
        let end = if is_packed {
            None
        } else {
            Some(self.cursor.padding.data_end(&content.file, &metadata, known.offset, plan.unit())?)
        };
        let holds = content.is_packed() == is_packed
            && match end {
                Some(end) => known.offset <= end && known.holds(&content)?,
                None => known.head_holds(&content).unwrap_or(false),
            };
        if !holds {
            self.set_identity(Identity::Overwritten);
            return Ok(());
        }
        self.are_stretches_checked &= !is_packed;
        if is_packed && self.handle.is_some() {
            self.handle = Some(content);
        }
        let mut progress = self.input.lock();
        progress.end = end;
        progress.detail.modified = modified;
        Ok(())
    }

    /// With `is_finished`, bytes after the last line feed count as a line.
    pub fn read(&mut self, plan: &Plan, is_finished: bool) -> io::Result<Found> {
        let known = self.known_mark();
        let Some(content) = &self.handle else { return Ok(Found::Nothing) };
        if content.is_packed() {
            let found = self.cursor.read(content, u64::MAX, plan, true)?;
            if matches!(found, Found::Nothing) {
                self.input.lock().end = Some(self.cursor.mark.offset);
            }
            return Ok(found);
        }
        let metadata = content.file.metadata()?;
        let end = self.cursor.padding.data_end(&content.file, &metadata, known.offset, plan.unit())?;
        let stamp = Some((metadata.len(), modified(&metadata)));
        self.are_stretches_checked &= std::mem::replace(&mut self.read_stamp, stamp) == stamp;
        self.awaits_sync = false;
        let held = self.cursor.held.take();
        let found = self.cursor.read(content, end, plan, is_finished);
        // Checked after the read, so that a truncation during the read is caught too.
        let holds = known.holds(content).map(|holds| holds && known.offset <= end);
        if matches!(holds, Ok(true)) {
            let mut progress = self.input.lock();
            progress.end = Some(end);
            progress.detail.modified = Some(modified(&metadata));
            progress.detail.line_bytes = Some(self.cursor.usual_line_bytes);
            return found;
        }
        self.cursor.held = held;
        holds?;
        self.set_identity(Identity::Overwritten);
        Ok(Found::Nothing)
    }
}
