//! One file's turn to be read.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::{ROTATION_GRACE, Reader, SETTLE_TIME, retire};
use crate::fault::Fault;
use crate::file_metadata::FileId;
use crate::source::taildir::cursor::{Found, Piece};
use crate::source::taildir::file::{Identity, TailedFile};
use crate::source::taildir::plan::Plan;
use crate::sys;

/// How long one file is read while others wait.
const TURN: Duration = Duration::from_millis(250);

impl Reader<'_> {
    pub(super) fn take_turn(&mut self, id: FileId) {
        if self.open.len() >= self.max_open && !self.open.contains(&id) {
            self.close_waiting_files();
        }
        // It counts as queued during its turn, which keeps its handle open.
        self.current = Some(id);
        let read = self.read_turn();
        let Some(id) = self.current.take() else { return };
        let Some(file) = self.files.get_mut(&id) else { return };
        file.is_queued = read.as_ref().is_ok_and(|has_more| *has_more);
        match (file.is_queued, file.is_draining()) {
            (true, true) => self.ready.push_front(id),
            (true, false) => self.ready.push_back(id),
            (false, _) => {}
        }
        if self.open.len() < self.max_open {
            self.open.insert(id);
        } else if !self.open.contains(&id) && file.location.is_some() {
            file.handle = None;
        }
        match read {
            // The fault of a file that cannot be examined stands until it can.
            Ok(_) if file.identity == Identity::Known || file.size() == 0 => file.fault.clear(),
            Ok(_) => {}
            Err(error) => self.fail(id, &error),
        }
    }

    pub(super) fn fail(&mut self, id: FileId, error: &io::Error) {
        let Some(file) = self.files.get_mut(&id) else { return };
        // The server no longer has the file. A listing tells whether its name leads anywhere.
        if error.kind() == io::ErrorKind::StaleNetworkFileHandle && file.handle.take().is_some() {
            file.stamp = None;
            return self.list_soon();
        }
        let path = file.location.clone().unwrap_or_else(|| file.name());
        file.fault.raise(Fault::io("read", path.display(), error));
    }

    fn current_file(&mut self) -> Option<&mut TailedFile> {
        self.files.get_mut(&self.current?)
    }

    /// Tells whether the file may have more to read.
    fn read_turn(&mut self) -> io::Result<bool> {
        let plan = self.plan;
        let started = Instant::now();
        for _ in 0..plan.settings.max_batch_count.0 {
            let Some(file) = self.current.and_then(|id| self.files.get_mut(&id)) else { return Ok(false) };
            file.follow_move();
            if file.is_unpacked_to_its_end() {
                self.end_turn(true);
                return Ok(false);
            }
            file.open()?;
            if file.identity != Identity::Known {
                return Ok(false);
            }
            let is_finished = (file.departed || file.is_rotated)
                && file.last_activity + ROTATION_GRACE <= started
                && !may_come_back(file, &self.by_path)
                && !may_have_writer(plan, file);
            let has_waited = std::mem::take(&mut file.awaits_sync);
            let found = match file.cursor.held.take_if(|_| has_waited) {
                Some(piece) => Found::Piece(piece),
                None => file.read(plan, is_finished)?,
            };
            let Found::Piece(piece) = found else {
                self.end_turn(is_finished);
                return Ok(false);
            };
            let piece = if piece.cut.batch.is_empty() {
                Some(piece)
            } else if file.reserve(piece.end)? {
                self.with_origins(piece, has_waited)
            } else {
                file.cursor.held = Some(piece);
                file.set_identity(Identity::Overwritten);
                self.list_soon();
                return Ok(false);
            };
            if !piece.is_some_and(|piece| self.put(piece)) || started.elapsed() >= TURN {
                break;
            }
        }
        Ok(true)
    }

    /// False if told to stop.
    fn put(&mut self, piece: Piece) -> bool {
        let context = self.context;
        let batch = piece.cut.batch.clone();
        let Some(file) = self.current_file() else { return true };
        file.cursor.held = Some(piece);
        let mut admitted = None;
        if !batch.is_empty() {
            admitted = self.admit(batch);
            if admitted.is_none() {
                return false;
            }
        }
        // Meanwhile the file may have been reset, or its content lost and the piece detached.
        let Some(file) = self.current_file() else { return true };
        let Some(piece) = file.cursor.held.take() else { return true };
        let has_remarks = !piece.cut.bad.is_empty() || piece.cut.left_out > 0;
        if has_remarks && !context.account_for(&file.name(), &piece.cut) {
            return false;
        }
        if !piece.is_in_overlong_line {
            let Some(receipt) = file.input.receipt(piece.end, piece.cut.batch.len()) else { return true };
            match admitted {
                Some(admitted) => admitted.commit(Some(receipt)),
                None => receipt.resolve(),
            }
        }
        file.cursor.advance(&piece);
        file.last_activity = Instant::now();
        true
    }

    /// The current file has nothing to read now.
    fn end_turn(&mut self, is_finished: bool) {
        let Some(file) = self.current.and_then(|id| self.files.get_mut(&id)) else { return };
        if file.identity == Identity::Overwritten {
            return self.list_soon();
        }
        let end = file.input.lock().end;
        if file.handle.is_some() && end.is_some_and(|end| end < file.expected_end) {
            retire::count_loss(&self.context.probe, file, "it was rotated");
        }
        if is_finished || file.is_unpacked_to_its_end() {
            // Bytes that are left now are a hole, and nothing to report as unread.
            if file.handle.take().is_some() {
                file.input.lock().end = Some(file.cursor.mark.offset);
            }
            return;
        }
        // Without a handle a time that has passed would be due again and again.
        let mut wake_at = file.cursor.wake_at.filter(|_| file.handle.is_some());
        if file.is_rotated {
            wake_at = wake_at.map(|at| at.min(Instant::now() + SETTLE_TIME));
        }
        self.wake_times.extend(wake_at.map(|at| (file.input.key, at)));
    }
}

/// Whether a file that has been moved out of sight may go on with its last line under its old name.
fn may_come_back(file: &TailedFile, by_path: &HashMap<PathBuf, FileId>) -> bool {
    let has_rest = file.input.lock().end.is_some_and(|end| end > file.cursor.mark.offset);
    has_rest && file.location.is_none() && !file.is_deleted && !by_path.contains_key(&file.name())
}

pub(super) fn may_have_writer(plan: &Plan, file: &TailedFile) -> bool {
    let Some(handle) = &file.handle else { return false };
    // A file that still has a name in our directories is opened again if it grows.
    let is_worth_waiting =
        || file.location.is_none() && file.last_activity.elapsed() < plan.settings.idle_timeout.0;
    sys::has_writer(&handle.file).unwrap_or_else(is_worth_waiting)
}
