//! Finds the rotated files that were both begun and rotated away unseen, as while the agent was down.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::{ROTATION_GRACE, Reader};
use crate::checkpoint::{CheckpointStore, StartFrom};
use crate::source::mark::Mark;
use crate::source::taildir::directory::Listing;
use crate::source::taildir::file::{
    CLOCK_TICK, FileDetail, FileId, Identity, TailedFile, changed_at, modified,
};
use crate::source::taildir::names::{self, NameChange};
use crate::source::taildir::saved::Resumed;

/// A time after a name was seen to rotate. One listing is not enough, since files are renamed under it.
pub struct Rotation {
    /// A missed file was made after this time, and last changed no later than `before`.
    after: u64,
    before: u64,
    until: Instant,
}

/// The names in the listed directories, by the names that they may have been rotated from.
pub struct RotatedNames(HashMap<PathBuf, Vec<RotatedName>>);

pub struct RotatedName {
    pub path: PathBuf,
    pub change: NameChange,
}

impl RotatedNames {
    pub fn new<'a>(paths: impl Iterator<Item = &'a PathBuf>) -> Self {
        let mut by_origin = HashMap::<_, Vec<_>>::new();
        for path in paths.collect::<HashSet<_>>() {
            for names::Origin { path: origin, change } in names::origins(path) {
                by_origin.entry(origin).or_default().push(RotatedName { path: path.clone(), change });
            }
        }
        Self(by_origin)
    }

    pub fn of(&self, origin: &Path) -> &[RotatedName] {
        self.0.get(origin).map_or(&[], Vec::as_slice)
    }
}

impl Reader<'_> {
    pub(super) fn note_rotation(&mut self, home: PathBuf, before: u64) {
        let until = Instant::now() + ROTATION_GRACE;
        let rotation =
            self.rotations.entry(home).or_insert(Rotation { after: self.listed_at, before, until });
        rotation.before = rotation.before.max(before);
        rotation.until = until;
    }

    /// The paths that files have left. Others may have come and gone there since.
    pub(super) fn vacated_homes(&self) -> HashSet<PathBuf> {
        let departed = self.files.values().filter(|file| file.departed).filter_map(|file| file.home());
        departed.chain(self.positions.absent.lock().iter().map(|it| it.check.home().to_owned())).collect()
    }

    /// For the end of a listing that began at this time.
    pub(super) fn close_rotations(&mut self, started: Instant, listed_at: u64) {
        self.rotations.retain(|_, rotation| rotation.until > started);
        self.listed_at = listed_at.saturating_sub(CLOCK_TICK).max(self.listed_at.min(listed_at));
        *self.positions.listed_at.lock() =
            self.rotations.values().map(|rotation| rotation.after).fold(self.listed_at, u64::min);
    }

    /// Tracks each as a file that has left the patterns, under the name that it must have had.
    pub(super) fn adopt_missed_files(&mut self, rotated: &RotatedNames) {
        let mut missed = Vec::new();
        for (home, Rotation { after, before, .. }) in &self.rotations {
            for RotatedName { path, change } in rotated.of(home) {
                if *change == NameChange::Doubtful || self.by_path.contains_key(path) {
                    continue;
                }
                let Some(metadata) = fs::metadata(path).ok().filter(fs::Metadata::is_file) else { continue };
                let id = FileId::of(&metadata);
                // A compressed copy of an older file is born later too, but keeps its time of change.
                let is_new = id.born.is_none_or(|born| born > *after)
                    && (after + 1..=*before).contains(&modified(&metadata));
                if is_new && self.plan.group_of(path).is_none() && !self.files.contains_key(&id) {
                    missed.push((id, home.clone(), path.clone(), metadata));
                }
            }
        }
        for (id, home, path, metadata) in missed {
            let name = self.name_at(&home);
            let file =
                self.track(id, Resumed::at(Mark::default(), FileDetail::new(name, home)), StartFrom::New);
            file.location = Some(path.clone());
            file.departed = true;
            file.stamp = Some((metadata.len(), modified(&metadata)));
            file.changed_at = changed_at(&metadata);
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

    /// Settles which content each file holds. Tells whether a short wait will settle more.
    pub(super) fn identify(&mut self, listing: &Listing) -> bool {
        let overwritten = self.files.values().filter(|file| file.identity == Identity::Overwritten);
        for home in Vec::from_iter(overwritten.filter_map(|file| file.home())) {
            self.note_rotation(home, u64::MAX);
        }
        let mut awaited = HashSet::new();
        if !self.rotations.is_empty() || self.files.values().any(|file| file.needs_copy()) {
            let rotated = RotatedNames::new(listing.other_names.iter().chain(self.by_path.keys()));
            if self.plan.settings.follows_copies {
                self.adopt_missed_files(&rotated);
            }
            self.find_copies(&rotated, &mut awaited);
            // A file that came and went since the last listing may have a copy too.
            let has_passed =
                |file: &TailedFile| file.location.is_none() && file.identity == Identity::Unknown;
            if self.files.values().any(has_passed) {
                self.examine_files(has_passed);
                self.find_copies(&rotated, &mut awaited);
            }
        }
        let is_waiting = self.examine_files(|file| !awaited.contains(&file.input.key));
        is_waiting
            || !awaited.is_empty()
            || self.files.values().any(|file| file.identity == Identity::Overwritten)
    }
}
