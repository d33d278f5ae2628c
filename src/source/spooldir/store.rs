//! The files that are under way, and the marking of those that are done.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::backlog::Backlog;
use super::file::{Identity, Name, SpoolFile, revision_of};
use super::followed::{Followed, FollowedFile};
use super::marker::{self, Done};
use super::record::{self, Marks};
use super::seek::{Candidate, DONE};
use super::settings::{DeletePolicy, Spooldir, TrackingPolicy};
use crate::checkpoint::{ApplyError, CheckpointStore, Claim, Input, Inputs, Move, StartFrom, Undo};
use crate::fault::{Fault, FaultContext};
use crate::file_clocks::FileClocks;
use crate::files::{self, Stamp};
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

    /// A kill may have come between a file's rename or deletion and its sync. A power cut must not bring the file back
    /// once it is forgotten.
    fn sync_endings(&self) -> Result<(), Fault> {
        let settings = self.settings.lock().clone();
        let mut directories = BTreeSet::new();
        for id in self.inputs.ended_ids() {
            directories.insert(self.directory_of_ending(&settings, Path::new(&id)));
        }
        for directory in directories {
            files::sync_directory_if_possible(&directory).context("sync", directory.display())?;
        }
        Ok(())
    }

    /// The directory that changes when the file is marked as done.
    fn directory_of_ending(&self, settings: &Spooldir, name: &Path) -> PathBuf {
        let changed = self.done_marker(settings, name).unwrap_or_else(|| settings.directory().join(name));
        files::parent(&changed).to_owned()
    }

    /// For how long a file has been unchanged.
    pub fn age_of(&self, stamp: Stamp) -> Duration {
        self.clocks.lock().age(stamp.device, stamp.modified)
    }

    /// Fails for a name that is used a second time, since reading it could not be told from a repeat.
    pub fn how_far_done(&self, settings: &Spooldir, name: &Path) -> io::Result<Done> {
        let Some(marker) = self.done_marker(settings, name) else { return Ok(Done::No) };
        let path = settings.directory().join(name);
        match settings.tracking {
            TrackingPolicy::TrackerDir => {
                // Or a marker that is just being written would be taken for one of Flume's.
                let _marking = self.marking.lock();
                marker::judge(&marker, &path)
            }
            TrackingPolicy::Rename if files::if_present(fs::metadata(&marker))?.is_none() => Ok(Done::No),
            TrackingPolicy::Rename if path.exists() => Err(marker::used_name(&marker)),
            // It was renamed after the listing.
            TrackingPolicy::Rename => Ok(Done::Wholly),
        }
    }

    /// The input of a file that is about to be read.
    pub fn take_up(&self, name: Name, metadata: &fs::Metadata) -> Arc<Input<SpoolFile>> {
        let (identity, revision) = (Identity::of(metadata), revision_of(metadata));
        if self.inputs.get(&name).is_none() {
            self.backlog.begin(metadata.len());
        }
        let input = self.inputs.add(name, Mark::default(), StartFrom::New, SpoolFile::of(metadata));
        let mut progress = input.lock();
        let earlier = progress.detail.identity.replace(identity);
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
        if has_no_more && earlier.is_some_and(|earlier| earlier.inode != identity.inode) {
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

    fn mark_as_done(&self, settings: &Spooldir, name: &Name, ending: &Ending) -> io::Result<()> {
        let path = settings.directory().join(&name.0);
        match self.done_marker(settings, &name.0) {
            None => match &ending.hiding_place {
                Some(place) => fs::rename(path, place)?,
                None => fs::remove_file(path)?,
            },
            Some(marker) if settings.tracking == TrackingPolicy::TrackerDir => {
                let _marking = self.marking.lock();
                marker::write(&marker, &ending.metadata, ending.end)?;
            }
            Some(marker) if marker.exists() => {
                return Err(io::Error::other(format!("{} exists already", marker.display())));
            }
            Some(marker) => fs::rename(path, marker)?,
        }
        self.inputs.remove(name);
        Ok(())
    }

    fn mark_as_waiting(&self, settings: &Spooldir, name: &Name, mark: Mark) -> io::Result<()> {
        let path = settings.directory().join(&name.0);
        match self.done_marker(settings, &name.0).filter(|marker| marker.exists()) {
            Some(marker) if settings.tracking == TrackingPolicy::TrackerDir => fs::remove_file(marker)?,
            Some(marker) if !path.exists() => fs::rename(marker, path)?,
            _ => {}
        }
        self.inputs.add(name.clone(), mark, StartFrom::New, SpoolFile::default()).restart(mark);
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
        let is_done = match self.how_far_done(settings, &key.0)? {
            Done::No => false,
            Done::Wholly => true,
            Done::UpTo(_) => return Ok(None),
        };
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
            None if file.may_still_grow(self.age_of(stamp)) => return Ok(None),
            None => (Mark::default(), 0),
        };
        let to = file.destination(target, undo.get(&key.to_string()).copied())?;
        let shown = file.preview(key.to_string(), read, to.offset)?;
        Ok(Some(Move { key, safe, to, shown }))
    }

    /// Marks the files that are wholly safe, and adds them to `done`. One that cannot be marked holds up no other.
    fn finish_files(&self, settings: &Spooldir, done: &mut Vec<Name>) -> Result<(), Fault> {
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
            input.end(revision_of(&ending.metadata));
        }
        self.inputs.sync_stretches();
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
        for directory in directories {
            result = result
                .and(files::sync_directory_if_possible(&directory).context("sync", directory.display()));
        }
        result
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

/// A file as it was when all of it had been read.
struct Ending {
    metadata: fs::Metadata,
    end: Mark,
    /// Where it goes in place of being deleted.
    hiding_place: Option<PathBuf>,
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
                    input.restart(*safe);
                }
                fs::metadata(&path)
                    .and_then(|metadata| {
                        self.mark_as_done(&settings, key, &Ending { metadata, end: *to, hiding_place: None })
                    })
                    .context("mark as done", path.display())?;
                self.inputs.forget(key);
            } else {
                self.inputs.forget(key);
            }
        }
        drop(saving);
        Ok(self.save()?)
    }
}
