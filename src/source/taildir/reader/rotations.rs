//! Finds the rotated files that were both begun and rotated away unseen, as while the agent was down.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::{ROTATION_GRACE, Reader, Rotation};
use crate::checkpoint::{CheckpointStore, StartFrom};
use crate::source::mark::Mark;
use crate::source::taildir::file::{CLOCK_TICK, FileDetail, FileId, changed_at, modified};
use crate::source::taildir::names::{NameChange, RotatedName, RotatedNames};
use crate::source::taildir::saved::Resumed;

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
                if is_new && !self.is_tracked(id) && self.plan.group_of(path).is_none() {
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
}
