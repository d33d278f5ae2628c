//! The files that are under way, and the marking of those that are done.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use parking_lot::Mutex;

use super::listing::Stamp;
use super::record::{self, Marks};
use super::seek::{Candidate, DONE};
use super::settings::{DeletePolicy, Spooldir, TrackingPolicy};
use crate::checkpoint::{ApplyError, CheckpointStore, Claim, InputKind, Inputs, Move, StartFrom, Undo};
use crate::fault::{Fault, FaultContext};
use crate::files;
use crate::source::mark::Mark;
use crate::status::{Probe, ResetTarget};

/// A file's path below the spool directory.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name(pub PathBuf);

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.display().fmt(f)
    }
}

#[derive(Default)]
pub struct SpoolFile {
    /// Set once all of the file, as it was with this stamp, has been put.
    pub read_whole: Option<Stamp>,
}

impl InputKind for SpoolFile {
    type Key = Name;
    type Position = Mark;
    const MAY_VANISH: bool = true;

    fn offset(mark: Mark) -> u64 {
        mark.offset
    }
}

pub struct SpoolStore {
    claim: Claim,
    inputs: Arc<Inputs<SpoolFile>>,
    pub settings: Mutex<Arc<Spooldir>>,
    /// Held by the one reader.
    pub reading: Mutex<()>,
    /// What was written last, so that an idle source writes nothing.
    saved: Mutex<Option<Marks>>,
}

impl SpoolStore {
    pub fn load(
        claim: Claim,
        inputs: Arc<Inputs<SpoolFile>>,
        settings: Arc<Spooldir>,
        probe: &Probe,
    ) -> Result<Self, Fault> {
        for (name, mark) in record::load(&claim.path, settings.directory(), probe)? {
            inputs.add(Name(name.into()), mark, StartFrom::Saved, SpoolFile::default());
        }
        inputs.forget_absent();
        Ok(Self {
            claim,
            inputs,
            settings: settings.into(),
            reading: Mutex::default(),
            saved: Mutex::default(),
        })
    }

    /// Fails for a name that is used a second time, since reading it could not be told from a repeat.
    pub fn is_done(&self, settings: &Spooldir, name: &Path, stamp: Stamp) -> io::Result<bool> {
        let Some(marker) = self.done_marker(settings, name) else { return Ok(false) };
        let Some(marked) = files::if_present(fs::metadata(&marker))? else { return Ok(false) };
        let is_same_file = match settings.tracking {
            TrackingPolicy::TrackerDir => {
                marked.modified()? >= stamp.modified || stamp.modified.elapsed().is_err()
            }
            // It was renamed after the listing.
            TrackingPolicy::Rename => !settings.directory().join(name).exists(),
        };
        let cause = format!(
            "its name was used before, so it waits at offset 0; rename it, or remove {}",
            marker.display()
        );
        if is_same_file { Ok(true) } else { Err(io::Error::other(cause)) }
    }

    /// The file whose presence says that `name` is done, unless files that are done are deleted.
    fn done_marker(&self, settings: &Spooldir, name: &Path) -> Option<PathBuf> {
        let directory = match (settings.delete, settings.tracking) {
            (DeletePolicy::Immediate, _) => return None,
            (_, TrackingPolicy::Rename) => settings.directory(),
            // Agents that share a tracker directory share its markers, as they do in Flume.
            _ if self.claim.is_beside_other_agent => &settings.tracker_directory,
            (_, TrackingPolicy::TrackerDir) => &self.claim.path,
        };
        Some(files::with_suffix(&directory.join(name), &settings.suffix))
    }

    fn mark_as_done(&self, settings: &Spooldir, name: &Name) -> io::Result<()> {
        let path = settings.directory().join(&name.0);
        match self.done_marker(settings, &name.0) {
            None => fs::remove_file(path)?,
            Some(marker) if settings.tracking == TrackingPolicy::TrackerDir => {
                fs::create_dir_all(files::parent(&marker))?;
                File::create(marker)?;
            }
            Some(marker) if marker.exists() => {
                return Err(io::Error::other(format!("{} exists already", marker.display())));
            }
            Some(marker) => fs::rename(path, marker)?,
        }
        self.inputs.forget(name);
        Ok(())
    }

    fn mark_as_waiting(&self, settings: &Spooldir, name: &Name, mark: Mark) -> io::Result<()> {
        let path = settings.directory().join(&name.0);
        match self.done_marker(settings, &name.0).filter(|marker| marker.exists()) {
            Some(marker) if settings.tracking == TrackingPolicy::TrackerDir => fs::remove_file(marker)?,
            Some(marker) if !path.exists() => fs::rename(marker, path)?,
            _ => {}
        }
        self.inputs.restart(&self.inputs.add(name.clone(), mark, StartFrom::New, SpoolFile::default()), mark);
        Ok(())
    }

    /// Returns `None` for a file that is still being written.
    fn move_of(
        &self,
        settings: &Spooldir,
        key: Name,
        stamp: Stamp,
        target: ResetTarget,
        undo: &Undo<SpoolFile>,
    ) -> io::Result<Option<Move<SpoolFile>>> {
        // So that the file is not marked as done between these looks at it.
        let _saving = self.saved.lock();
        let is_done = self.is_done(settings, &key.0, stamp)?;
        let mut path = settings.directory().join(&key.0);
        if is_done && settings.tracking == TrackingPolicy::Rename {
            path = files::with_suffix(&path, &settings.suffix);
        }
        let file = Candidate::open(settings, &path, stamp)?;
        let (safe, read) = match self.inputs.get(&key) {
            _ if is_done => (file.done()?, DONE),
            Some(input) => {
                let progress = input.lock();
                (progress.safe(), progress.read().offset)
            }
            None if file.may_still_grow() => return Ok(None),
            None => (Mark::default(), 0),
        };
        let to = file.destination(target, undo.get(&key.to_string()).copied())?;
        let shown = file.preview(key.to_string(), read, to.offset)?;
        Ok(Some(Move { key, safe, to, shown }))
    }

    /// Marks the files that are wholly safe. One that cannot be marked holds up no other.
    fn finish_files(&self, settings: &Spooldir) -> Result<(), Fault> {
        let mut result = Ok(());
        for input in self.inputs.all() {
            let progress = input.lock();
            let Some(stamp) = progress.detail.read_whole.filter(|_| progress.is_settled()) else { continue };
            drop(progress);
            let path = settings.directory().join(&input.key.0);
            let finished = files::if_present(fs::metadata(&path)).and_then(|metadata| match metadata {
                Some(metadata) if Stamp::of(&metadata) == stamp => self.mark_as_done(settings, &input.key),
                // It has changed or gone since, which the reader will notice.
                _ => Ok(()),
            });
            result = result.and(finished.context("mark as done", path.display()));
        }
        result
    }
}

impl CheckpointStore for SpoolStore {
    type Input = SpoolFile;
    const UNIT: &str = "byte";

    fn inputs(&self) -> &Inputs<SpoolFile> {
        &self.inputs
    }

    fn subject(&self) -> String {
        format!("the files in {}", self.settings.lock().directories)
    }

    fn save_interval(&self) -> Duration {
        Duration::from_millis(100)
    }

    fn save(&self) -> Result<(), Fault> {
        let mut saved = self.saved.lock();
        let settings = self.settings.lock().clone();
        let finished = self.finish_files(&settings);
        let mut marks = Marks::new();
        for input in self.inputs.all() {
            let safe = input.lock().safe();
            if safe.offset > 0 {
                marks.insert(input.key.to_string(), safe);
            }
        }
        if saved.as_ref() != Some(&marks) {
            record::save(&self.claim.path, settings.directory(), &marks)
                .context("save positions in", self.claim.path.display())?;
            *saved = Some(marks);
        }
        finished
    }

    fn seek(&self, target: ResetTarget, undo: &Undo<SpoolFile>) -> Result<Vec<Move<SpoolFile>>, Fault> {
        let settings = self.settings.lock().clone();
        let refuse = |cause: &str| Err(Fault::new("reset", self.subject(), cause));
        if let ResetTarget::Place { .. } = target {
            return refuse("that is a place in a trail");
        }
        let deletes = settings.delete == DeletePolicy::Immediate;
        let listing = settings.list(!deletes && settings.tracking == TrackingPolicy::Rename)?;
        let mut moves = Vec::new();
        for (name, stamp) in listing.files.into_iter().chain(listing.renamed.unwrap_or_default()) {
            // One that cannot be read, or whose name was used before, is left alone. The reader reports it.
            moves.extend(self.move_of(&settings, Name(name), stamp, target, undo).ok().flatten());
        }
        if deletes && moves.iter().any(|one| one.to.offset == DONE) {
            return refuse(
                "with deletePolicy = immediate, skipping a file would delete it; move it away instead",
            );
        }
        Ok(moves)
    }

    fn apply(&self, moves: &[Move<SpoolFile>]) -> Result<(), ApplyError> {
        let settings = self.settings.lock().clone();
        // Keeps a save from marking a file meanwhile.
        let saving = self.saved.lock();
        for Move { key, safe, to, .. } in moves {
            let path = settings.directory().join(&key.0);
            if to.offset != DONE {
                self.mark_as_waiting(&settings, key, *to).context("reset", path.display())?;
            } else if safe.offset != DONE && path.exists() {
                // This ends its reading. If the marking fails, it goes on from the safe position.
                if let Some(input) = self.inputs.get(key) {
                    self.inputs.restart(&input, *safe);
                }
                self.mark_as_done(&settings, key).context("mark as done", path.display())?;
            } else {
                self.inputs.forget(key);
            }
        }
        drop(saving);
        Ok(self.save()?)
    }
}
