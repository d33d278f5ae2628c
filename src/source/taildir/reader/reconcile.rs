//! Brings the tracked files up to date with a listing: which are new, renamed, gone or done with.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::{ROTATION_GRACE, Reader};
use crate::checkpoint::{CheckpointStore, StartFrom};
use crate::fault::Fault;
use crate::source::directories::ListErrors;
use crate::source::mark::Mark;
use crate::source::taildir::directory::Listed;
use crate::source::taildir::file::{FileId, FileName, TailedFile};
use crate::source::taildir::plan::Taildir;
use crate::text;

const MIN_POLL_INTERVAL: Duration = Duration::from_millis(10);

fn lies_in_unlisted(file: &Path, unlisted: &ListErrors) -> bool {
    file.ancestors().any(|directory| unlisted.contains_key(directory))
}

impl Reader<'_> {
    pub(super) fn list(&mut self) {
        let started = Instant::now();
        let probe = &self.context.probe;
        let mut known_inodes: HashSet<u64> = self.files.keys().map(|id| id.inode).collect();
        known_inodes.extend(self.positions.saved.lock().keys());
        let mut listed = HashMap::new();
        let mut unlisted = ListErrors::new();
        let directories = self.plan.directories(&mut unlisted);
        self.watched.retain(|directory, _| directories.contains(directory));
        for directory in directories {
            if let Ok(id) = fs::metadata(&directory).map(|metadata| FileId::of(&metadata))
                && self.watched.insert(directory.clone(), id) != Some(id)
            {
                self.watch.add(&directory);
            }
            if let Err(error) = self.plan.list(&directory, &known_inodes, &mut listed) {
                unlisted.insert(directory, error);
            }
        }
        self.list_faults.set(probe, "list", &unlisted);
        let mut listed: Vec<_> =
            listed.into_iter().filter(|(_, file)| !self.positions.is_own_file(&file.path)).collect();
        listed.sort_by_cached_key(|(_, file)| (file.metadata.modified().ok(), file.path.clone()));

        let queued_before = self.ready.len();
        let tracked_before = self.files.len();
        let mut missing: HashSet<FileId> = self.files.keys().copied().collect();
        let mut unexamined = HashSet::new();
        let mut unopened = HashMap::new();
        self.by_path.clear();
        for (id, file) in listed {
            if !missing.remove(&id)
                && let Err(error) = self.adopt(id, &file)
            {
                unopened.insert(file.path.clone(), error);
                unexamined.insert(id.inode);
            }
            self.follow(id, file);
        }
        self.open_faults.set(probe, "read", &unopened);
        // A file that is rotated out of the patterns after a kill can only be found again by its position.
        if self.files.len() > tracked_before
            && let Err(fault) = self.positions.save()
        {
            probe.incident(fault);
        }
        for id in missing {
            self.lose(id);
        }
        self.drop_stale_positions(&unexamined, &unlisted);
        self.skip_to_end = false;
        let any_departing = self.retire(&unlisted);

        let Taildir { poll_increment, max_poll_interval, .. } = self.plan.settings;
        let is_active = self.ready.len() > queued_before || any_departing || !unlisted.is_empty();
        self.poll_interval = if is_active { poll_increment.0 } else { self.poll_interval + poll_increment.0 };
        self.poll_interval = self.poll_interval.min(max_poll_interval.0).max(MIN_POLL_INTERVAL);
        self.earliest_listing = Instant::now() + started.elapsed() * 9;
        self.next_listing = self.earliest_listing.max(Instant::now() + self.poll_interval);
    }

    /// A position is only stale once its directory has been seen without its file. One for a file outside
    /// the patterns stays for as long as that file does, since another source may come for it.
    fn drop_stale_positions(&self, unexamined: &HashSet<u64>, unlisted: &ListErrors) {
        let mut by_inode = self.positions.saved.lock();
        let count_before = by_inode.len();
        by_inode.retain(|&inode, positions| {
            positions.retain_mut(|saved| {
                let path = Path::new(&saved.entry.file);
                let is_foreign = self.plan.group_of(path).is_none();
                if let Some(check) = saved.check.as_mut().filter(|check| check.owned == is_foreign) {
                    check.owned = !is_foreign;
                    self.positions.inputs().request_save();
                }
                unexamined.contains(&inode)
                    || lies_in_unlisted(path, unlisted)
                    || (is_foreign && fs::metadata(path).is_ok_and(|metadata| metadata.ino() == inode))
            });
            !positions.is_empty()
        });
        if by_inode.len() < count_before && unexamined.is_empty() && unlisted.is_empty() {
            self.positions.inputs().forget_absent();
        }
    }

    /// Begins to track a file that is new to this run, unless it turns out to be none of ours.
    fn adopt(&mut self, id: FileId, listed: &Listed) -> io::Result<()> {
        let mut saved = self.positions.saved.lock();
        let candidates = saved.get(&id.inode).map(Vec::as_slice).unwrap_or_default();
        let mut resumed = None;
        for candidate in candidates {
            if let Some(mark) = candidate.resume(id, listed)? {
                resumed = Some((PathBuf::from(&candidate.entry.file), mark));
                break;
            }
        }
        let start_from = if resumed.is_some() { StartFrom::Saved } else { StartFrom::New };
        let (name, mark) = match resumed {
            Some((name, mark)) if listed.group.is_some() || self.plan.group_of(&name).is_some() => {
                (name, mark)
            }
            _ if listed.group.is_none() => return Ok(()),
            _ if self.skip_to_end && candidates.is_empty() => {
                (listed.path.clone(), Mark::at(&File::open(&listed.path)?, listed.metadata.len())?)
            }
            _ => (listed.path.clone(), Mark::default()),
        };
        if let Some(candidates) = saved.get_mut(&id.inode) {
            candidates.retain(|candidate| Path::new(&candidate.entry.file) != name);
        }
        let input = self.positions.inputs().add(id, mark, start_from, FileName(name.clone()));
        let mut file = TailedFile::new(input, self.context.probe.fault_handle());
        file.headers = self.plan.headers_of(&name);
        file.location = Some(name);
        self.files.insert(id, file);
        Ok(())
    }

    /// Brings a tracked file up to date with the listing.
    fn follow(&mut self, id: FileId, listed: Listed) {
        let Some(file) = self.files.get_mut(&id) else { return };
        let stamp = (listed.metadata.len(), listed.metadata.modified().ok());
        let has_moved = file.location.as_ref() != Some(&listed.path);
        if has_moved {
            file.input.lock().set_gone(false);
            file.drain_until = stamp.0;
            file.last_activity = Instant::now();
            if listed.group.is_some() {
                file.headers = self.plan.headers_of(&listed.path);
                file.input.lock().detail.0.clone_from(&listed.path);
                self.positions.inputs().request_save();
            }
        }
        let has_changed = std::mem::replace(&mut file.stamp, stamp) != stamp;
        file.input.lock().end = Some(stamp.0);
        file.departed = listed.group.is_none();
        self.by_path.insert(listed.path.clone(), id);
        file.location = Some(listed.path);
        if has_moved || has_changed || file.fault.is_raised() {
            self.enqueue(id);
        }
    }

    /// The file has no name in our directories any more, so a handle is the only way to it.
    fn lose(&mut self, id: FileId) {
        let Some(file) = self.files.get_mut(&id) else { return };
        if file.location.take().is_some() {
            let size = file
                .handle
                .as_ref()
                .and_then(|handle| handle.metadata().ok())
                .map_or(0, |metadata| metadata.len());
            file.input.lock().set_gone(true);
            file.departed = true;
            file.drain_until = size;
            file.last_activity = Instant::now();
        }
        if file.handle.is_some() {
            self.enqueue(id);
        }
    }

    /// Closes quiet files, and forgets departed ones that are done with. Tells whether any file is
    /// still on its way out.
    fn retire(&mut self, unlisted: &ListErrors) -> bool {
        let (idle_timeout, probe) = (self.plan.settings.idle_timeout.0, &self.context.probe);
        let mut any_departing = false;
        let mut finished = Vec::new();
        self.files.retain(|&id, file| {
            let quiet = file.last_activity.elapsed();
            let progress = file.input.lock();
            if !file.departed {
                if quiet >= idle_timeout && !file.is_queued {
                    file.handle = None;
                }
                return true;
            }
            let unread = progress.end.unwrap_or(0).saturating_sub(file.mark.offset);
            let is_within_reach = file.handle.is_some() || (file.location.is_some() && unread > 0);
            any_departing |= is_within_reach;
            if quiet < ROTATION_GRACE || is_within_reach {
                if quiet >= ROTATION_GRACE {
                    finished.push(id);
                }
                return true;
            }
            let may_return = lies_in_unlisted(&progress.detail.0, unlisted)
                || (file.location.is_some() && quiet < idle_timeout);
            if may_return || !progress.is_settled() {
                return true;
            }
            if unread > 0 {
                let cause = format!("it went away with {} unread", text::bytes(unread));
                probe.incident(Fault::new("finish", progress.detail.0.display(), cause));
            }
            drop(progress);
            self.positions.inputs().forget(&id);
            false
        });
        for id in finished {
            self.enqueue(id);
        }
        any_departing
    }
}
