//! Brings the tracked files up to date with a listing: which are new, renamed or gone.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::{RECHECK_INTERVAL, Reader};
use crate::checkpoint::{CheckpointStore, StartFrom};
use crate::file_metadata::{FileId, modified};
use crate::files;
use crate::source::mark::Mark;
use crate::source::taildir::directory::{Listed, Lister, Listing};
use crate::source::taildir::file::{FileDetail, Identity, TailedFile, changed_at};
use crate::source::taildir::names::{self, RotatedNames};
use crate::source::taildir::plan::Taildir;
use crate::source::taildir::saved::{Resumed, Saved};

const MIN_POLL_INTERVAL: Duration = Duration::from_millis(10);
/// That of a saved file which was not found.
const UNKNOWN_DEVICE: u64 = 0;

impl Reader<'_> {
    pub(super) fn list(&mut self) {
        let started = Instant::now();
        let probe = &self.context.probe;
        let mut listing = self.read_directories();
        self.list_faults.set(probe, "list", &listing.errors);
        let mut listed: Vec<_> =
            listing.files.drain().filter(|(_, file)| !self.positions.is_own_file(&file.path)).collect();
        listed.sort_by_cached_key(|(_, file)| (modified(&file.metadata), file.path.clone()));

        let queued_before = self.ready.len();
        let tracked_before = self.files.len();
        let mut missing: HashSet<FileId> = self.files.keys().copied().collect();
        let mut unexamined = Vec::new();
        let mut unopened = HashMap::new();
        let vacated = self.vacated_homes();
        self.by_path.clear();
        self.link_targets = std::mem::take(&mut listing.link_targets);
        for (id, file) in listed {
            let is_new = !missing.remove(&id) && !self.find_again(id, &mut missing);
            if is_new && vacated.contains(&file.target) {
                self.note_rotation(file.target.clone(), u64::MAX);
            }
            if is_new && let Err(error) = self.adopt(id, &file) {
                unexamined.push(id);
                // It has been renamed since it was listed, which brings another listing.
                if error.kind() != io::ErrorKind::NotFound {
                    unopened.insert(file.path.clone(), error);
                }
            }
            self.follow(id, file);
        }
        self.open_faults.set(probe, "read", &unopened);
        for id in missing {
            self.lose(id, &listing);
        }
        self.adopt_gone_files(&unexamined, &listing);
        if std::mem::take(&mut self.skip_to_end) {
            self.rotations.clear();
        }
        let rotated = RotatedNames::new(listing.other_names.iter().chain(self.by_path.keys()));
        let seen = self.survey_rotated_files(&listing, &rotated);
        let is_in_doubt = self.identify(&listing, &rotated);
        self.close_rotations(started, seen);
        self.clocks.forget_before(started);
        self.forget_absent_histories();
        // A file that is rotated out of the patterns after a kill can only be found again by its position.
        if (std::mem::take(&mut self.needs_save) || self.files.len() > tracked_before)
            && let Err(fault) = self.positions.save()
        {
            probe.incident(fault);
        }
        self.report_unmatched(&listing, unopened.into_keys());
        let any_departing = self.retire();

        let Taildir { poll_increment, max_poll_interval, .. } = self.plan.settings;
        let is_active = self.ready.len() > queued_before
            || any_departing
            || !listing.errors.is_empty()
            || self.files.values().any(|file| file.identity != Identity::Known && file.size() > 0);
        self.poll_interval = if is_active { poll_increment.0 } else { self.poll_interval + poll_increment.0 };
        self.poll_interval = self.poll_interval.min(max_poll_interval.0).max(MIN_POLL_INTERVAL);
        let wait = if is_in_doubt { self.poll_interval.min(RECHECK_INTERVAL) } else { self.poll_interval };
        self.earliest_listing = Instant::now() + started.elapsed() * 9;
        self.next_listing = self.earliest_listing.max(Instant::now() + wait);
    }

    fn read_directories(&mut self) -> Listing {
        let mut known_inodes = HashSet::new();
        let mut link_directories = HashSet::new();
        let mut note = |inode: u64, name: &Path, home: Option<&Path>| {
            known_inodes.insert(inode);
            if let Some(home) = home.filter(|&home| home != name && self.plan.group_of(name).is_some()) {
                link_directories.insert(files::parent(home).to_owned());
            }
        };
        for (id, file) in self.files.iter() {
            let detail = &file.input.lock().detail;
            note(id.inode, &detail.name, detail.home.as_deref());
        }
        for saved in self.positions.saved.lock().values().flatten() {
            note(saved.entry.inode, Path::new(&saved.entry.file), saved.check.as_ref().map(|it| it.home()));
        }
        let mut watched = HashMap::new();
        let on_directory = &mut |directory: &Path, id| {
            if self.watched.get(directory) != Some(&id) {
                self.watch.add(directory);
            }
            watched.insert(directory.to_owned(), id);
        };
        let listing = Lister { plan: self.plan, clocks: &mut self.clocks, known_inodes, on_directory }
            .list(link_directories);
        self.watched = watched;
        listing
    }

    fn report_unmatched(&mut self, listing: &Listing, unopened: impl Iterator<Item = PathBuf>) {
        if !self.unmatched.is_empty() {
            let tailed: Vec<_> = self.files.values().map(TailedFile::name).chain(unopened).collect();
            let others: Vec<_> =
                listing.other_names.iter().filter(|name| !self.positions.is_own_file(name)).collect();
            self.unmatched.update(self.plan, &self.context.probe, &tailed, &others);
        }
    }

    pub(super) fn track(&mut self, id: FileId, start: Resumed, start_from: StartFrom) -> &mut TailedFile {
        let input = self.positions.inputs().add(id, start.mark, start_from, start.detail);
        input.lock().end = start.end;
        let file = TailedFile::new(input, self.plan, self.context.probe.fault_handle());
        self.files.entry(id).insert_entry(file).into_mut()
    }

    /// It may also be one that this listing missed, because it was being renamed.
    pub(super) fn is_tracked(&self, id: FileId) -> bool {
        let is_saved = |saved: &Saved| saved.check.as_ref().is_none_or(|check| check.fits_inode(id));
        self.files.contains_key(&id)
            || (id.born.is_some() && self.files.contains_key(&FileId { device: UNKNOWN_DEVICE, ..id }))
            || self.positions.saved.lock().get(&id.inode).is_some_and(|saved| saved.iter().any(is_saved))
    }

    /// Whether this is a saved file that the first listing missed, as when it was being renamed.
    fn find_again(&mut self, id: FileId, missing: &mut HashSet<FileId>) -> bool {
        let saved_id = FileId { device: UNKNOWN_DEVICE, ..id };
        let Some(mut file) = id.born.and_then(|_| self.files.remove(&saved_id)) else { return false };
        missing.remove(&saved_id);
        file.input = self.positions.inputs().transfer(&file.input, id);
        file.is_queued = false;
        self.files.insert(id, file);
        true
    }

    /// Begins to track a file that is new to this run, unless it turns out to be none of ours.
    fn adopt(&mut self, id: FileId, listed: &Listed) -> io::Result<()> {
        let mut saved = self.positions.saved.lock();
        let mut no_candidates = Vec::new();
        let candidates = saved.get_mut(&id.inode).unwrap_or(&mut no_candidates);
        for (index, candidate) in candidates.iter().enumerate() {
            if (listed.group.is_some() || self.plan.group_of(Path::new(&candidate.entry.file)).is_some())
                && let Some(start) = candidate.resume(id, listed)?
            {
                // It is followed as it is, whatever the journal knows.
                if candidates.remove(index).is_moved_on() {
                    self.positions.inputs().forget(&id);
                }
                let name = start.detail.name.clone();
                self.track(id, start, StartFrom::Saved).location = Some(name);
                return Ok(());
            }
        }
        if listed.group.is_none() {
            return Ok(());
        }
        let detail = FileDetail::new(listed.path.clone(), listed.target.clone());
        let start = if self.skip_to_end && candidates.is_empty() {
            self.at_end(id, listed, detail)?
        } else {
            Resumed::at(Mark::default(), detail)
        };
        let changed_at = changed_at(&listed.metadata, &self.clocks);
        let file = self.track(id, start, StartFrom::New);
        file.location = Some(listed.path.clone());
        if file.identity == Identity::Unknown {
            file.stamp = Some((listed.metadata.len(), modified(&listed.metadata)));
            file.changed_at = changed_at;
            file.input.lock().end = Some(listed.metadata.len());
            self.enqueue(id);
        }
        Ok(())
    }

    fn at_end(&self, id: FileId, listed: &Listed, detail: FileDetail) -> io::Result<Resumed> {
        let content = id.open(&listed.path)?.ok_or(io::ErrorKind::NotFound)?;
        if content.is_packed() {
            return Ok(Resumed::passed_over(detail, modified(&listed.metadata)));
        }
        Ok(Resumed::at(content.end(self.plan.unit())?, detail))
    }

    /// Deals with the positions whose files were not found. Ours may have gone to a copy, so they are
    /// tracked as files that have just gone. One for a file outside the patterns stays for as long as that
    /// file does, since another source may come for it.
    fn adopt_gone_files(&mut self, unexamined: &[FileId], listing: &Listing) {
        let mut by_inode = self.positions.saved.lock();
        by_inode.retain(|&inode, positions| {
            positions.retain_mut(|saved| {
                let path = Path::new(&saved.entry.file);
                let is_foreign = self.plan.group_of(path).is_none();
                if let Some(check) = saved.check.as_mut().filter(|check| check.owned == is_foreign) {
                    check.owned = !is_foreign;
                    self.positions.inputs().request_save();
                }
                let home = saved.check.as_ref().map_or(path, |check| check.home());
                if !is_foreign && saved.usable_check().is_some() {
                    self.note_rotation(home.to_owned(), u64::MAX);
                }
                let may_be =
                    |id: &FileId| saved.check.as_ref().map_or(id.inode == inode, |it| it.fits_inode(*id));
                if unexamined.iter().any(may_be) || listing.could_not_see(path) || listing.could_not_see(home)
                {
                    return true;
                }
                if is_foreign {
                    return fs::metadata(path).is_ok_and(|metadata| metadata.ino() == inode);
                }
                let Some(check) = saved.usable_check() else { return false };
                if listing.lies_in_empty_directory(path) {
                    return true;
                }
                let id = FileId { device: UNKNOWN_DEVICE, inode, born: check.born };
                let file = self.track(id, check.resumed(), StartFrom::Saved);
                file.departed = true;
                file.input.lock().set_gone(true);
                false
            });
            !positions.is_empty()
        });
    }

    /// Not while a file may yet turn out to be the copy that one of them is for.
    fn forget_absent_histories(&mut self) {
        if self.has_absent_histories
            && self.positions.saved.lock().is_empty()
            && !self.files.values().any(TailedFile::needs_copy)
        {
            self.has_absent_histories = false;
            self.positions.inputs().forget_absent(|_| false);
        }
    }

    /// Brings a tracked file up to date with the listing.
    fn follow(&mut self, id: FileId, listed: Listed) {
        let Some(file) = self.files.get_mut(&id) else { return };
        let stamp = (listed.metadata.len(), modified(&listed.metadata));
        let has_moved = file.location.as_ref() != Some(&listed.path);
        let old_stamp = file.stamp.replace(stamp);
        let has_changed = old_stamp != Some(stamp);
        let home = file.home();
        if has_moved {
            file.input.lock().set_gone(false);
            file.drain_until = stamp.0;
            file.last_activity = Instant::now();
            // An editor's backup is on its way out, even if its name matches.
            file.departed = listed.group.is_none() || listed.path == files::with_suffix(&file.name(), "~");
            let was_home = |origin: &names::Origin| Some(&origin.path) == home.as_ref();
            file.is_rotated |= names::origins(&listed.target).iter().any(was_home);
            file.is_rotated &= home.as_ref() != Some(&listed.target);
        }
        file.location = Some(listed.path.clone());
        if has_changed {
            file.changed_at =
                if old_stamp.is_some() { Instant::now() } else { changed_at(&listed.metadata, &self.clocks) };
        }
        if has_changed && file.identity == Identity::Known {
            // The read that follows meets the same error, and reports it.
            let _ = file.look(self.plan);
        }
        // The copy of what it held is found by its old name.
        if !file.departed && file.identity != Identity::Overwritten {
            file.rename(listed.path.clone(), Some(listed.target.clone()), self.plan);
        }
        let is_unread = file.identity == Identity::Unknown;
        // A compressed file would be unpacked from its start at each try.
        let is_retried = file.fault.is_raised() && !file.input.lock().detail.is_packed;
        if has_moved || has_changed {
            self.positions.inputs().request_save();
        }
        match home {
            Some(home) if has_moved => self.note_rotation(home, u64::MAX),
            // It may have been filled, copied and emptied since it was last seen empty.
            Some(home) if has_changed && is_unread => self.note_rotation(home, stamp.1),
            _ => {}
        }
        if listed.target != listed.path {
            self.by_path.insert(listed.target, id);
        }
        self.by_path.insert(listed.path, id);
        if has_moved || has_changed || is_retried {
            self.enqueue(id);
        }
    }

    /// The file has no name in our directories any more, so a handle is the only way to it.
    fn lose(&mut self, id: FileId, listing: &Listing) {
        let Some(file) = self.files.get_mut(&id) else { return };
        let metadata = file.handle.as_ref().and_then(|handle| handle.file.metadata().ok());
        file.is_deleted |= metadata.as_ref().is_some_and(|metadata| metadata.nlink() == 0);
        let home = file.home();
        let is_out_of_sight = |path: &PathBuf| {
            listing.could_not_see(path) || (metadata.is_none() && listing.lies_in_empty_directory(path))
        };
        let is_gone = file.is_deleted || !file.location.iter().chain(&home).any(is_out_of_sight);
        let has_handle = file.handle.is_some();
        // It may have been truncated before it went. The read that follows reports an error.
        if has_handle && file.identity == Identity::Known {
            let _ = file.look(self.plan);
        }
        let had_location = file.location.is_some();
        if is_gone && file.location.take().is_some() {
            file.input.lock().set_gone(true);
            file.departed = true;
            file.drain_until = metadata.map_or(0, |metadata| metadata.len());
            file.last_activity = Instant::now();
        }
        if let Some(home) = home.filter(|_| had_location) {
            self.note_rotation(home, u64::MAX);
        }
        if has_handle {
            self.enqueue(id);
        }
    }
}
