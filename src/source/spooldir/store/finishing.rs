//! Finds the files that are wholly safe, and has them marked as done so that no kill or power cut undoes that.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::SpoolStore;
use super::marking::Ending;
use crate::checkpoint::{Input, Revision};
use crate::fault::{Fault, FaultContext};
use crate::files::{self, Stamp};
use crate::source::spooldir::file::{Name, SpoolFile};
use crate::source::spooldir::followed::{Followed, FollowedFile};
use crate::source::spooldir::settings::{DeletePolicy, Spooldir, TrackingPolicy};

impl SpoolStore {
    /// A kill may have come between a file's rename or deletion and its sync. A power cut must not bring the file back
    /// once it is forgotten.
    pub(super) fn sync_endings(&self) -> Result<(), Fault> {
        let settings = self.settings.lock().clone();
        let mut directories = BTreeSet::new();
        for id in self.inputs.ended_ids() {
            directories.insert(self.directory_of_ending(&settings, Path::new(&id)));
        }
        sync_directories(directories)
    }

    /// The directory that changes when the file is marked as done.
    fn directory_of_ending(&self, settings: &Spooldir, name: &Path) -> PathBuf {
        let changed = self.done_marker(settings, name).unwrap_or_else(|| settings.directory().join(name));
        files::parent(&changed).to_owned()
    }

    /// Marks the files that are wholly safe, and adds them to `done`. One that cannot be marked holds up no other.
    pub(super) fn finish_files(&self, settings: &Spooldir, done: &mut Vec<Name>) -> Result<(), Fault> {
        let mut result = Ok(());
        let mut followed = self.followed.lock();
        let mut finished = Vec::new();
        for input in self.inputs.all() {
            let path = settings.directory().join(&input.key.0);
            let ending =
                self.ending_of(settings, &input, &mut followed).context("mark as done", path.display());
            match ending {
                Ok(ending) => finished.extend(ending.map(|ending| (input, ending))),
                Err(fault) => result = result.and(Err(fault)),
            }
        }
        followed.save().context("save positions in", self.claim.path.display())?;
        if finished.is_empty() {
            return result;
        }
        for (input, ending) in &finished {
            input.mark_ended(Revision::of(&ending.metadata));
        }
        self.inputs.sync_journal();
        let mut directories = BTreeSet::new();
        for (input, ending) in finished {
            let path = settings.directory().join(&input.key.0);
            let marked = self.mark_as_done(settings, &input.key, &ending);
            if marked.is_ok() {
                directories.insert(self.directory_of_ending(settings, &input.key.0));
                done.push(input.key.clone());
            }
            result = result.and(marked.context("mark as done", path.display()));
        }
        // Or a power cut could bring a file back after its position is gone.
        result.and(sync_directories(directories))
    }

    /// Nothing unless the file is wholly safe. One that may still have a writer is added to `followed`.
    fn ending_of(
        &self,
        settings: &Spooldir,
        input: &Input<SpoolFile>,
        followed: &mut Followed,
    ) -> io::Result<Option<Ending>> {
        let progress = input.lock();
        let Some(stamp) = progress.detail.read_whole.filter(|_| progress.is_settled()) else {
            return Ok(None);
        };
        let (end, may_have_writer) = (progress.safe(), progress.detail.may_have_writer);
        drop(progress);
        let name = &input.key.0;
        let path = settings.directory().join(name);
        // If it has changed or gone since, the reader will notice.
        let Some(metadata) = files::if_present(fs::metadata(&path))?.filter(|now| Stamp::of(now) == stamp)
        else {
            return Ok(None);
        };
        let mut ending = Ending { metadata, end, hiding_place: None };
        let is_to_be_deleted = settings.delete == DeletePolicy::Immediate;
        // A file that is left alone needs no following, and a link's target is not deleted.
        let loses_name = is_to_be_deleted || settings.tracking == TrackingPolicy::Rename;
        if may_have_writer
            && loses_name
            && !settings.follow_time.0.is_zero()
            && !(is_to_be_deleted && path.is_symlink())
        {
            if is_to_be_deleted {
                ending.hiding_place = Some(followed.hiding_place(&path, &ending.metadata)?);
            }
            let kept_as =
                ending.hiding_place.clone().unwrap_or_else(|| files::with_suffix(name, &settings.suffix));
            let since = jiff::Timestamp::now();
            followed.add(FollowedFile {
                name: name.clone(),
                kept_as,
                is_to_be_deleted,
                size: stamp.size,
                end,
                since,
            });
        }
        Ok(Some(ending))
    }
}

/// A failure holds up no other directory.
fn sync_directories(directories: BTreeSet<PathBuf>) -> Result<(), Fault> {
    let mut result = Ok(());
    for directory in directories {
        result =
            result.and(files::sync_directory_if_possible(&directory).context("sync", directory.display()));
    }
    result
}
