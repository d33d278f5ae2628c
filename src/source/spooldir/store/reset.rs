//! A reset, which marks whole files as waiting or as done.

use std::{fs, io};

use super::SpoolStore;
use super::marking::Ending;
use crate::checkpoint::{CheckpointStore, Move, Undo};
use crate::fault::{Fault, FaultContext};
use crate::files::{self, Stamp};
use crate::source::mark::Mark;
use crate::source::spooldir::file::{Name, SpoolFile};
use crate::source::spooldir::marker::Done;
use crate::source::spooldir::seek::{Candidate, DONE};
use crate::source::spooldir::settings::{DeletePolicy, Spooldir, TrackingPolicy};
use crate::status::ResetTarget;

impl SpoolStore {
    pub(super) fn find_moves(
        &self,
        target: ResetTarget,
        undo: &Undo<SpoolFile>,
    ) -> Result<Vec<Move<SpoolFile>>, Fault> {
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

    pub(super) fn make_moves(&self, moves: &[Move<SpoolFile>]) -> Result<(), Fault> {
        let settings = self.settings.lock().clone();
        // Keeps a save from marking a file meanwhile.
        let _saving = self.saved.lock();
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
        Ok(())
    }
}
