//! The files that are under way, and the marking of those that are done.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};
use std::{fmt, io};

use parking_lot::Mutex;

use super::listing::Stamp;
use super::record::{self, Marks};
use super::settings::{DeletePolicy, Spooldir, TrackingPolicy};
use crate::checkpoint::{ApplyError, CheckpointStore, Claim, InputKind, Inputs, Move, Origin, Undo};
use crate::fault::{Fault, FaultContext};
use crate::source::mark::Mark;
use crate::status::{InputReset, Probe, ResetTarget};
use crate::{files, sys};

/// In a reset, the position of a file that is marked as done.
const DONE: Mark = Mark::start(u64::MAX);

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
            inputs.add(Name(name.into()), mark, Origin::Saved, SpoolFile::default());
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
        self.inputs.restart(&self.inputs.add(name.clone(), mark, Origin::New, SpoolFile::default()), mark);
        Ok(())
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
    const IS_LOCAL: bool = true;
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
        let mut marks: Marks =
            self.inputs.all().iter().map(|input| (input.key.to_string(), input.lock().safe())).collect();
        marks.retain(|_, mark| mark.offset > 0);
        if saved.as_ref() != Some(&marks) {
            record::save(&self.claim.path, settings.directory(), &marks)
                .context("save positions in", self.claim.path.display())?;
            *saved = Some(marks);
        }
        finished
    }

    /// Goes by whole files, those that are done included, and by the time of their last change. It leaves
    /// alone a file that may still be written, or whose name was used before.
    fn seek(&self, target: ResetTarget, undo: &Undo<SpoolFile>) -> Result<Vec<Move<SpoolFile>>, Fault> {
        let settings = self.settings.lock().clone();
        let refuse = |cause: &str| Err(Fault::new("reset", self.subject(), cause));
        let listing = settings
            .list(settings.delete == DeletePolicy::Never && settings.tracking == TrackingPolicy::Rename)?;
        let mut moves = Vec::new();
        for (name, stamp) in listing.files.into_iter().chain(listing.renamed.unwrap_or_default()) {
            let Ok(is_done) = self.is_done(&settings, &name, stamp) else { continue };
            let is_recent = stamp.modified.elapsed().is_ok_and(|age| age < settings.settle_time.0);
            let is_open = || {
                File::open(settings.directory().join(&name)).is_ok_and(|file| sys::is_open_for_writing(&file))
            };
            let key = Name(name.clone());
            let (safe, read) = match self.inputs.get(&key) {
                Some(input) => {
                    let progress = input.lock();
                    (progress.safe(), progress.read())
                }
                None if is_done => (DONE, DONE),
                None if is_recent || is_open() => continue,
                None => Default::default(),
            };
            let to = match target {
                ResetTarget::Oldest => Mark::default(),
                ResetTarget::Latest => DONE,
                ResetTarget::Time(time)
                    if stamp.modified
                        < UNIX_EPOCH + Duration::from_millis(time.as_millisecond().max(0) as u64) =>
                {
                    DONE
                }
                ResetTarget::Time(_) => Mark::default(),
                ResetTarget::Undo => undo.get(&key.to_string()).copied().unwrap_or_default(),
                ResetTarget::Place { .. } => return refuse("that is a place in a trail"),
            };
            if to == DONE && settings.delete == DeletePolicy::Immediate {
                return refuse(
                    "with deletePolicy = immediate, skipping a file would delete it; move it away instead",
                );
            }
            let shown = InputReset {
                input: key.to_string(),
                from: read.offset.min(stamp.size),
                to: to.offset.min(stamp.size),
            };
            moves.push(Move { key, safe, to, shown });
        }
        Ok(moves)
    }

    fn apply(&self, moves: &[Move<SpoolFile>]) -> Result<(), ApplyError> {
        let settings = self.settings.lock().clone();
        // Keeps a save from marking a file meanwhile.
        let saving = self.saved.lock();
        for Move { key, safe, to, .. } in moves {
            let path = settings.directory().join(&key.0);
            if *to != DONE {
                self.mark_as_waiting(&settings, key, *to).context("reset", path.display())?;
            } else if *safe != DONE && path.exists() {
                // This ends its reading. If the marking fails, it goes on from the safe position.
                if let Some(input) = self.inputs.get(key) {
                    self.inputs.restart(&input, *safe);
                }
                self.mark_as_done(&settings, key).context("mark as done", path.display())?;
            }
        }
        drop(saving);
        Ok(self.save()?)
    }
}
