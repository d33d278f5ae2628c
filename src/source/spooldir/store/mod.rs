//! The files that are under way, and their saved positions.

mod finishing;
mod marking;
mod reset;

use std::collections::HashSet;
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::backlog::Backlog;
use super::file::{Name, SpoolFile};
use super::followed::{Followed, FollowedFile};
use super::record::{self, Marks};
use super::settings::Spooldir;
use crate::checkpoint::{ApplyError, CheckpointStore, Claim, Input, Inputs, Move, Revision, StartFrom, Undo};
use crate::fault::{Fault, FaultContext};
use crate::file_clocks::FileClocks;
use crate::files::Stamp;
use crate::source::directories::ListErrors;
use crate::source::mark::Mark;
use crate::status::{Lag, Probe, ResetTarget};

pub struct SpoolStore {
    claim: Claim,
    inputs: Arc<Inputs<SpoolFile>>,
    pub settings: Mutex<Arc<Spooldir>>,
    /// Held by the one reader.
    pub reading: Mutex<()>,
    /// What was written last, so that an idle source writes nothing.
    saved: Mutex<Option<Marks>>,
    followed: Mutex<Followed>,
    /// Held while a marker is written or read.
    marking: Mutex<()>,
    pub backlog: Backlog,
    pub clocks: Mutex<FileClocks>,
}

impl SpoolStore {
    pub fn load(
        claim: Claim,
        inputs: Arc<Inputs<SpoolFile>>,
        settings: Arc<Spooldir>,
        probe: &Probe,
    ) -> Result<Self, Fault> {
        for (name, mark) in record::load(&claim.path, settings.directory(), probe)? {
            let detail = fs::metadata(settings.directory().join(&name))
                .map(|it| SpoolFile::of(&it))
                .unwrap_or_default();
            let name = Name(name.into());
            // A kill may have come after a file was finished, and before its position was dropped.
            if !inputs.is_replaced(&name, &detail) {
                inputs.add(name, mark, StartFrom::Saved, detail);
            }
        }
        let followed = Followed::load(&claim.path).context("read positions in", claim.path.display())?;
        let mut clocks = FileClocks::default();
        // Failing that, the first change in the spool directory tells.
        let _ = clocks.ask(&claim.path);
        let store = Self {
            clocks: clocks.into(),
            followed: followed.into(),
            marking: Mutex::default(),
            backlog: Backlog::default(),
            claim,
            inputs,
            settings: settings.into(),
            reading: Mutex::default(),
            saved: Mutex::default(),
        };
        store.sync_endings()?;
        Ok(store)
    }

    /// For how long a file has been unchanged.
    pub fn age_of(&self, stamp: Stamp) -> Duration {
        self.clocks.lock().age(stamp.device, stamp.modified)
    }

    /// The input of a file that is about to be read.
    pub fn take_up(&self, name: Name, metadata: &fs::Metadata) -> Arc<Input<SpoolFile>> {
        let (SpoolFile { id, .. }, revision) = (SpoolFile::of(metadata), Revision::of(metadata));
        if self.inputs.get(&name).is_none() {
            self.backlog.begin(metadata.len());
        }
        let input = self.inputs.add(name, Mark::default(), StartFrom::New, SpoolFile::of(metadata));
        let mut progress = input.lock();
        let earlier = std::mem::replace(&mut progress.detail.id, id);
        let is_rewritten =
            progress.detail.revision.replace(revision).is_some_and(|it| revision.is_rewrite_of(it));
        let has_no_more = progress.detail.read_whole.is_some_and(|stamp| stamp.size == metadata.len());
        drop(progress);
        // Before the journal has the new revision, which would vouch for the old stretches.
        if is_rewritten {
            match input.take_fallback() {
                Some(saved) => input.restart(saved),
                None => self.inputs.begin_epoch(&input.key),
            }
        }
        input.update_content_id();
        input.update_revision();
        // It has taken the place of one that was all read, so it is new whatever it holds.
        if has_no_more && earlier.is_some_and(|earlier| earlier.inode != metadata.ino()) {
            input.restart(Mark::default());
        }
        input
    }

    /// Waits until nothing is left of a file that had this name and is being finished.
    pub fn await_finishing(&self, name: &Name) {
        if self.inputs.is_ended(name) {
            drop(self.saved.lock());
        }
    }

    /// Forgets what the journal has of files that are not there. A save may still need that, so this gives way to one.
    pub fn forget_absent(&self, present: &[(PathBuf, Stamp)]) {
        if let Some(_saving) = self.saved.try_lock() {
            let ids: HashSet<_> = present.iter().map(|(name, _)| name.to_string_lossy()).collect();
            self.inputs.forget_absent(|id| ids.contains(id));
        }
    }

    /// For a file that has grown since its marker was written.
    pub fn read_on(&self, settings: &Spooldir, name: &Name, mark: Mark) -> io::Result<()> {
        let _saving = self.saved.lock();
        self.mark_as_waiting(settings, name, mark)
    }

    /// Gives each followed file that has grown its name back, and tells what stood in the way.
    pub fn bring_back_grown(&self, settings: &Spooldir, probe: &Probe) -> ListErrors {
        // A file that is being finished is followed already, and is about to be forgotten.
        let _saving = self.saved.lock();
        let bring_back = |file: &FollowedFile, kept_as: &Path| {
            let path = settings.directory().join(&file.name);
            if path.symlink_metadata().is_ok() {
                let cause =
                    format!("it has grown since it was done, and waits for the name {}", path.display());
                return Err(io::Error::other(cause));
            }
            fs::rename(kept_as, &path)?;
            let name = Name(file.name.clone());
            self.inputs.forget(&name);
            self.inputs.add(name, file.end, StartFrom::New, SpoolFile::default());
            probe.warn(&grew_when_done(&path));
            Ok(())
        };
        self.followed
            .lock()
            .look(settings.directory(), settings.follow_time.0, bring_back)
            .into_iter()
            .collect()
    }

    /// Measures the listed files that have not been begun.
    pub fn count_backlog(&self, settings: &Spooldir, files: &[(PathBuf, Stamp)]) {
        let is_waiting = |name: &PathBuf| {
            let is_marked = || self.done_marker(settings, name).is_some_and(|marker| marker.exists());
            self.inputs.get(&Name(name.clone())).is_none() && !is_marked()
        };
        self.backlog
            .set(files.iter().filter(|(name, _)| is_waiting(name)).map(|(_, stamp)| stamp.size).sum());
    }
}

pub fn grew_when_done(path: &Path) -> String {
    format!("reads on in {}, which has grown since it was done; see closeTimeout", path.display())
}

impl CheckpointStore for SpoolStore {
    type Input = SpoolFile;
    const UNIT: &str = "byte";

    fn inputs(&self) -> &Inputs<SpoolFile> {
        &self.inputs
    }

    fn total_lag(&self) -> Option<Lag> {
        Some(Lag::Bytes(self.inputs.total_lag().unwrap_or(0).saturating_add(self.backlog.bytes())))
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
        let mut done = Vec::new();
        let finished = self.finish_files(&settings, &mut done);
        let mut marks = Marks::new();
        for input in self.inputs.all() {
            let safe = input.lock().safe();
            if safe.offset > 0 {
                marks.insert(input.key.to_string(), safe);
            }
        }
        let mut recorded = Ok(());
        if saved.as_ref() != Some(&marks) {
            recorded = record::save(&self.claim.path, settings.directory(), &marks);
            *saved = recorded.is_ok().then_some(marks);
        }
        for name in done {
            self.inputs.forget(&name);
        }
        recorded.context("save positions in", self.claim.path.display()).and(finished)
    }

    fn seek(&self, target: ResetTarget, undo: &Undo<SpoolFile>) -> Result<Vec<Move<SpoolFile>>, Fault> {
        self.find_moves(target, undo)
    }

    fn apply(&self, moves: &[Move<SpoolFile>]) -> Result<(), ApplyError> {
        self.make_moves(moves)?;
        Ok(self.save()?)
    }
}
