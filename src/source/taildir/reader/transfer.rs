//! Moves an input to the copy that now has its content, or starts its file over if there is none.

use std::path::PathBuf;
use std::time::Instant;

use super::{Reader, retire};
use crate::checkpoint::{CheckpointStore, StartFrom};
use crate::file_metadata::FileId;
use crate::source::mark::{Mark, ReadAt};
use crate::source::taildir::content::Content;
use crate::source::taildir::file::{FileDetail, Identity, TailedFile};
use crate::source::taildir::saved::Resumed;

pub struct FoundCopy {
    pub id: FileId,
    /// Absent if it has gone, and only its handle is left.
    pub path: Option<PathBuf>,
    pub content: Content,
    pub size: u64,
    pub modified: u64,
    /// Otherwise it has the original's name, and goes on growing.
    pub is_rotated: bool,
    /// Where it ends, if it was made before the last lines were read.
    pub short_end: Option<Mark>,
}

/// The file that a copy has taken over from.
struct Original {
    id: FileId,
    detail: FileDetail,
    location: Option<PathBuf>,
    handle: Option<Content>,
    departed: bool,
    is_deleted: bool,
    is_overwritten: bool,
}

impl Reader<'_> {
    /// The input keeps its position and its open receipts. `known` is as far as its content has been seen.
    pub(super) fn pass_to_copy(&mut self, id: FileId, known: Mark, copy: FoundCopy) {
        let _no_save_meanwhile = self.positions.saved.lock();
        let Some(mut file) = self.files.remove(&id) else { return };
        let original = Original {
            id,
            detail: file.input.lock().detail.clone(),
            location: file.location.take(),
            handle: file.handle.take(),
            departed: file.departed,
            is_deleted: file.is_deleted,
            is_overwritten: file.identity == Identity::Overwritten,
        };
        let copy_id = copy.id;
        if copy.is_rotated {
            file.expected_end = file.cursor.taken().offset + file.unread_bytes();
            file.is_rotated = true;
            file.drain_until = if copy.content.is_packed() { u64::MAX } else { copy.size };
        }
        if let Some(end) = copy.short_end {
            self.shorten(&mut file, end);
        }
        if copy_id != id {
            let name = &original.detail.name;
            let path = copy.path.as_ref().unwrap_or(name);
            self.context.probe.inform(&format!(
                "goes on with {} in its copy {}",
                name.display(),
                path.display()
            ));
            file.input = self.positions.inputs().transfer(&file.input, copy_id);
            file.departed = true;
            if let Some(matching) = self.files.remove(&copy_id).filter(|tracked| !tracked.departed) {
                file.departed = false;
                file.rename(matching.name(), matching.home(), self.plan);
            }
        }
        self.by_path.extend(copy.path.clone().map(|path| (path, copy_id)));
        read_from_copy(&mut file, copy, self.plan.unit());
        self.needs_save = true;
        self.files.insert(copy_id, file);
        self.requeue_as(id, copy_id);
        if copy_id != id {
            self.keep_original(original, known);
        }
    }

    /// For a copy that ends before what was read. Those lines are put all the same, and are not expected in it.
    fn shorten(&mut self, file: &mut TailedFile, end: Mark) {
        file.expected_end -= file.cursor.taken().offset.saturating_sub(end.offset);
        self.detached.extend(file.cursor.held.take().map(|piece| (file.name(), piece)));
        if file.cursor.mark.offset > end.offset && file.input.skip_to(end) {
            file.cursor.move_to(end);
        }
    }

    /// Tracks it afresh, for what is written to it from now on.
    fn keep_original(&mut self, original: Original, known: Mark) {
        let Original { id, detail, location, handle, departed, is_deleted, is_overwritten } = original;
        if location.is_none() && handle.as_ref().is_none_or(Content::is_packed) {
            return;
        }
        let (mark, name, home) = if is_overwritten {
            (Mark::default(), detail.name, detail.home)
        } else {
            // Its old name is the copy's now.
            (known, location.clone().unwrap_or(detail.name), location.clone())
        };
        let is_matching = location.is_some() && self.plan.group_of(&name).is_some();
        let start = Resumed::at(mark, FileDetail { name, home, ..FileDetail::default() });
        let file = self.track(id, start, StartFrom::New);
        // The position file still has this file's id with the position that has passed to the copy.
        file.input.restart(mark);
        file.follow_move();
        file.handle = handle;
        file.location = location;
        file.departed = if is_overwritten { departed } else { !is_matching };
        file.is_deleted = is_deleted;
        if is_overwritten {
            file.begin_content();
        }
    }

    /// No copy was found, so what was unread is lost.
    pub(super) fn start_over(&mut self, id: FileId) {
        let Some(file) = self.files.get_mut(&id) else { return };
        let name = file.name();
        retire::count_loss(&self.context.probe, file, "it was truncated or rewritten");
        if let Some(saved) = file.fallback.take() {
            let news = format!(
                "found the end of {} cut or changed, and goes on at its saved position",
                name.display()
            );
            self.context.probe.inform(&news);
            file.input.restart(saved);
            file.input.lock().detail.opening = Some(saved);
            file.cursor.forget_file();
            file.set_identity(Identity::Known);
            // The read that follows meets the same error, and reports it.
            let _ = file.look(self.plan);
            self.needs_save = true;
            self.enqueue(id);
            return;
        }
        let news = format!("found {} truncated or rewritten, and reads it from the start", name.display());
        self.context.probe.inform(&news);
        self.detached.extend(file.cursor.held.take().map(|piece| (name, piece)));
        file.input.restart(Mark::default());
        file.follow_move();
        file.begin_content();
        self.needs_save = true;
    }
}

fn read_from_copy(file: &mut TailedFile, copy: FoundCopy, unit: usize) {
    let is_packed = copy.content.is_packed();
    let offset = file.cursor.mark.offset;
    // The comparison has just unpacked it up to here, unless more is in hand.
    let is_read =
        || file.cursor.held.is_none() && copy.content.read_at(offset, 1).is_ok_and(|it| it.is_empty());
    let end = if is_packed {
        is_read().then_some(offset)
    } else {
        copy.content.end(unit).ok().map(|end| end.offset)
    };
    let mut progress = file.input.lock();
    progress.end = end;
    progress.detail.is_packed = is_packed;
    progress.detail.modified = Some(copy.modified);
    progress.set_gone(copy.path.is_none());
    drop(progress);
    file.cursor.forget_file();
    file.set_identity(Identity::Known);
    file.fault.clear();
    file.stamp = Some((copy.size, copy.modified));
    file.last_activity = Instant::now();
    file.is_deleted = copy.path.is_none();
    file.location = copy.path;
    file.handle = Some(copy.content);
    file.fallback = None;
    file.are_stretches_checked = false;
    // A copy may end before the last stretch does. The next read meets the same error, and reports it.
    if !is_packed {
        let _ = file.check_stretches(file.cursor.mark);
    }
}
