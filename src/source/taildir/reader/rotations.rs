//! Finds the rotated files that were both begun and rotated away unseen, as while the agent was down.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::{ROTATION_GRACE, Reader, Rotation, SETTLE_TIME};
use crate::checkpoint::{CheckpointStore, StartFrom};
use crate::file_metadata::{FileId, changed, modified};
use crate::source::mark::Mark;
use crate::source::taildir::directory::Listing;
use crate::source::taildir::file::{CLOCK_TICK, FileDetail, Identity, changed_at};
use crate::source::taildir::names::{NameChange, RotatedName, RotatedNames};
use crate::source::taildir::saved::Resumed;
use crate::source::taildir::seen::{RotatedTimes, Seen};

/// The rotated files of one log, as they are now.
struct Survey {
    seen: Seen,
    /// Otherwise a rotation may have overtaken the listing, and one of them may not have been read.
    is_sure: bool,
}

impl Reader<'_> {
    pub(super) fn note_rotation(&mut self, home: PathBuf, before: u64) {
        let until = Instant::now() + ROTATION_GRACE;
        let rotation = self.rotations.entry(home).or_insert(Rotation { before, until });
        rotation.before = rotation.before.max(before);
        rotation.until = until;
    }

    /// The paths that files have left. Others may have come and gone there since.
    pub(super) fn vacated_homes(&self) -> HashSet<PathBuf> {
        let departed = self.files.values().filter(|file| file.departed).filter_map(|file| file.home());
        departed.chain(self.positions.absent.lock().iter().map(|it| it.check.home().to_owned())).collect()
    }

    /// What is to count as seen after this listing, for each path that files may be rotated from. A path that is new
    /// gets that at once, since its older files are not wanted.
    pub(super) fn survey_rotated_files(
        &self,
        listing: &Listing,
        rotated: &RotatedNames,
    ) -> HashMap<PathBuf, Seen> {
        let mut seen = HashMap::new();
        if !self.plan.settings.follows_copies {
            return seen;
        }
        let mut homes = self.vacated_homes();
        homes.extend(self.files.values().filter_map(|file| file.home()));
        homes.extend(self.rotations.keys().cloned());
        for home in homes {
            let earlier = || self.positions.seen.lock().get(&home).cloned();
            let kept = match self.survey(&home, listing, rotated) {
                Some(Survey { seen, is_sure }) => {
                    self.positions.seen.lock().entry(home.clone()).or_insert_with(|| seen.clone());
                    if is_sure { Some(seen) } else { earlier() }
                }
                None => earlier(),
            };
            seen.extend(kept.map(|kept| (home, kept)));
        }
        seen
    }

    /// Nothing if the directory is out of sight.
    fn survey(&self, home: &Path, listing: &Listing, rotated: &RotatedNames) -> Option<Survey> {
        if listing.could_not_see(home) || listing.lies_in_empty_directory(home) {
            return None;
        }
        let since = listing.changed_around(home)?;
        let mut files = RotatedTimes::default();
        let mut may_have_rotated = false;
        for name in rotated.of(home).iter().filter(|name| name.change != NameChange::Doubtful) {
            let Ok(metadata) = fs::metadata(&name.path) else {
                may_have_rotated = true;
                continue;
            };
            may_have_rotated |= changed(&metadata) + CLOCK_TICK >= since;
            files.add(FileId::of(&metadata).born, modified(&metadata));
        }
        // A copy of the log itself may keep its time. While that is fresh, the next log could get the same.
        let log = self.by_path.get(home).and_then(|id| self.files.get(id));
        if let Some(log) =
            log.filter(|log| log.identity == Identity::Known && log.changed_at.elapsed() > SETTLE_TIME)
            && let Some((_, modified)) = log.stamp
        {
            files.add(None, modified);
        }
        let is_sure = !(may_have_rotated && listing.is_outdated_around(home));
        Some(Survey { seen: Seen { since, files: Some(files) }, is_sure })
    }

    /// For the end of a listing that began at this time. Paths that are rotating or not read keep what they had.
    pub(super) fn close_rotations(&mut self, started: Instant, surveyed: HashMap<PathBuf, Seen>) {
        self.rotations.retain(|_, rotation| rotation.until > started);
        let mut kept: HashSet<_> = self.rotations.keys().cloned().collect();
        kept.extend(self.positions.saved.lock().values().flatten().map(|saved| saved.home().to_owned()));
        let mut seen = self.positions.seen.lock();
        let earlier = std::mem::replace(&mut *seen, surveyed);
        seen.extend(earlier.into_iter().filter(|(home, _)| kept.contains(home)));
    }

    /// Tracks each as a file that has left the patterns, under the name that it must have had.
    pub(super) fn adopt_missed_files(&mut self, listing: &Listing, rotated: &RotatedNames) {
        let mut missed = Vec::new();
        for (home, Rotation { before, .. }) in &self.rotations {
            let Some(seen) = self.positions.seen.lock().get(home).cloned() else { continue };
            let Some(directory_changed) = listing.changed_around(home) else { continue };
            for RotatedName { path, change } in rotated.of(home) {
                if *change == NameChange::Doubtful || self.by_path.contains_key(path) {
                    continue;
                }
                let Some(metadata) = fs::metadata(path).ok().filter(fs::Metadata::is_file) else { continue };
                let (id, modified) = (FileId::of(&metadata), modified(&metadata));
                let is_new = modified <= *before && seen.is_new(id.born, modified, directory_changed);
                if is_new && !self.is_tracked(id) && self.plan.group_of(path).is_none() {
                    missed.push((id, home.clone(), path.clone(), metadata));
                }
            }
        }
        for (id, home, path, metadata) in missed {
            let name = self.name_at(&home);
            let changed_at = changed_at(&metadata, &self.clocks);
            let file =
                self.track(id, Resumed::at(Mark::default(), FileDetail::new(name, home)), StartFrom::New);
            file.location = Some(path.clone());
            file.departed = true;
            file.stamp = Some((metadata.len(), modified(&metadata)));
            file.changed_at = changed_at;
            self.by_path.insert(path, id);
            self.keep_within_reach(id);
            self.positions.inputs().request_save();
        }
    }

    /// The matching name of the files that have been at `home`.
    fn name_at(&self, home: &Path) -> PathBuf {
        if self.plan.group_of(home).is_some() {
            return home.to_owned();
        }
        let linked = self.files.values().find(|file| file.home().as_deref() == Some(home));
        linked.map_or_else(|| home.to_owned(), |file| file.name())
    }
}
