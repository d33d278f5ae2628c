//! Brings the tracked files up to date with a listing: which are new, renamed, gone or done with.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::{ROTATION_GRACE, Reader};
use crate::fault::{Fault, FaultContext};
use crate::source::mark::Mark;
use crate::source::taildir::Taildir;
use crate::source::taildir::directory::Listed;
use crate::source::taildir::file::TailedFile;
use crate::source::taildir::positions::FileId;
use crate::source::tracker::Tracker;
use crate::text;

const MIN_POLL_INTERVAL: Duration = Duration::from_millis(10);

/// The directories that could not be listed.
struct Unlisted(HashSet<PathBuf>);

impl Unlisted {
    fn may_hold(&self, file: &Path) -> bool {
        file.ancestors().any(|directory| self.0.contains(directory))
    }
}

impl Reader<'_> {
    pub(super) fn list(&mut self) {
        let (started, probe) = (Instant::now(), &self.context.probe);
        let mut known_inodes: HashSet<u64> = self.files.keys().map(|id| id.inode).collect();
        known_inodes.extend(self.positions.saved.lock().keys());
        let (mut listed, mut faults) = (HashMap::new(), Vec::new());
        let directories = self.plan.directories(&mut faults);
        self.watched.retain(|directory, _| directories.contains(directory));
        for directory in directories {
            if let Ok(id) = fs::metadata(&directory).map(|metadata| FileId::of(&metadata))
                && self.watched.insert(directory.clone(), id) != Some(id)
            {
                self.watch.add(&directory);
            }
            faults.extend(
                self.plan
                    .list(&directory, &known_inodes, &mut listed)
                    .context("list", directory.display())
                    .err(),
            );
        }
        let unlisted = Unlisted(faults.iter().map(|fault| PathBuf::from(&fault.target)).collect());
        probe.clear(|fault| fault.operation == "list" && !unlisted.0.contains(Path::new(&fault.target)));
        for fault in faults {
            probe.raise(fault);
        }
        let mut listed: Vec<_> =
            listed.into_iter().filter(|(_, file)| !self.positions.is_own_file(&file.path)).collect();
        listed.sort_by_cached_key(|(_, file)| (file.metadata.modified().ok(), file.path.clone()));

        let (queued_before, tracked_before) = (self.ready.len(), self.files.len());
        let mut missing: HashSet<FileId> = self.files.keys().copied().collect();
        let mut unexamined = HashSet::new();
        self.by_path.clear();
        for (id, file) in listed {
            if !missing.remove(&id)
                && let Err(fault) = self.adopt(id, &file).context("read", file.path.display())
            {
                probe.raise(fault);
                unexamined.insert(id.inode);
            }
            self.follow(id, file);
        }
        // A file that is rotated out of the patterns after a kill can only be found again by its position.
        if self.files.len() > tracked_before
            && let Err(fault) = self.positions.save()
        {
            probe.incident(fault);
        }
        for id in missing {
            self.lose(id);
        }
        // A position is only stale once its directory has been seen without its file.
        self.positions.saved.lock().retain(|inode, saved| {
            saved.retain(|saved| unexamined.contains(inode) || unlisted.may_hold(saved.entry.file.as_ref()));
            !saved.is_empty()
        });
        self.skip_to_end = false;
        let any_departing = self.retire(&unlisted);

        let Taildir { poll_increment, max_poll_interval, .. } = self.plan.settings;
        let is_lively = self.ready.len() > queued_before || any_departing || !unlisted.0.is_empty();
        self.poll_interval = if is_lively { poll_increment.0 } else { self.poll_interval + poll_increment.0 };
        self.poll_interval = self.poll_interval.min(max_poll_interval.0).max(MIN_POLL_INTERVAL);
        self.earliest_listing = Instant::now() + started.elapsed() * 9;
        self.next_listing = self.earliest_listing.max(Instant::now() + self.poll_interval);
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
        let mut file = TailedFile::new(id, mark, self.positions.track(id, name.clone(), mark));
        file.headers = self.plan.headers_of(&name);
        file.location = Some(name);
        self.files.insert(id, file);
        self.context.probe.clear(|fault| Path::new(&fault.target) == listed.path);
        Ok(())
    }

    /// Brings a tracked file up to date with the listing.
    fn follow(&mut self, id: FileId, listed: Listed) {
        let Some(file) = self.files.get_mut(&id) else { return };
        let stamp = (listed.metadata.len(), listed.metadata.modified().ok());
        let has_moved = file.location.as_ref() != Some(&listed.path);
        if has_moved {
            file.owed_until = stamp.0;
            file.last_activity = Instant::now();
            if listed.group.is_some() {
                file.headers = self.plan.headers_of(&listed.path);
                file.progress.lock().name.clone_from(&listed.path);
                self.positions.changed().notify_one();
            }
        }
        let has_changed = std::mem::replace(&mut file.stamp, stamp) != stamp;
        file.progress.lock().size = stamp.0;
        file.departed = listed.group.is_none();
        self.by_path.insert(listed.path.clone(), id);
        file.location = Some(listed.path);
        if has_moved || has_changed || file.has_fault {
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
            file.departed = true;
            file.owed_until = size;
            file.last_activity = Instant::now();
        }
        if file.handle.is_some() {
            self.enqueue(id);
        }
    }

    /// Closes quiet files, and forgets departed ones that are done with. Tells whether any file is
    /// still on its way out.
    fn retire(&mut self, unlisted: &Unlisted) -> bool {
        let (idle_timeout, probe) = (self.plan.settings.idle_timeout.0, &self.context.probe);
        let mut any_departing = false;
        let mut finished = Vec::new();
        self.files.retain(|&id, file| {
            let quiet = file.last_activity.elapsed();
            let progress = file.progress.lock();
            if !file.departed {
                if quiet >= idle_timeout && !file.is_queued {
                    file.handle = None;
                }
                return true;
            }
            let unread = progress.size.saturating_sub(file.mark.offset);
            let is_within_reach = file.handle.is_some() || (file.location.is_some() && unread > 0);
            any_departing |= is_within_reach;
            if quiet < ROTATION_GRACE || is_within_reach {
                if quiet >= ROTATION_GRACE {
                    finished.push(id);
                }
                return true;
            }
            let may_return =
                unlisted.may_hold(&progress.name) || (file.location.is_some() && quiet < idle_timeout);
            if may_return || !progress.frontier.is_settled() {
                return true;
            }
            if unread > 0 {
                let cause = format!("it went away with {} unread", text::bytes(unread));
                probe.incident(Fault::new("finish", progress.name.display(), cause));
            }
            probe.clear(|fault| Path::new(&fault.target) == progress.name);
            drop(progress);
            self.positions.forget(id);
            false
        });
        for id in finished {
            self.enqueue(id);
        }
        any_departing
    }
}
