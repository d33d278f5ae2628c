//! What a source supplies, and the saving, reset and undo that it gets in return.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::input::{InputKind, Inputs};
use super::record::Record;
use crate::fault::Fault;
use crate::status::{self, InputReset, Probe, ResetPreview, ResetTarget};

/// The safe positions before the last reset, by id. An input that it lacks had not been read at all.
pub type Undo<I> = BTreeMap<String, <I as InputKind>::Position>;

/// Where a source's positions are saved. Every method may block, but for those that only describe.
pub trait CheckpointStore: Send + Sync + Sized + 'static {
    type Input: InputKind;

    /// Whether the positions are in a file, which passes to whichever source names it next. A server's
    /// positions are shared by all sources that name them, and each has a store of its own.
    const IS_LOCAL: bool;

    /// What the offsets count.
    const UNIT: &str = "record";

    fn inputs(&self) -> &Inputs<Self::Input>;

    /// Whose positions these are, for people.
    fn subject(&self) -> String;

    /// The least time between two saves.
    fn save_interval(&self) -> Duration;

    /// Saves the safe positions. It may be called from two threads at once.
    fn save(&self) -> Result<(), Fault>;

    /// Finds where each input would go, and moves nothing.
    fn seek(&self, target: ResetTarget, undo: &Undo<Self::Input>) -> Result<Vec<Move<Self::Input>>, Fault>;

    /// Moves the inputs, and saves that.
    fn apply(&self, moves: &[Move<Self::Input>]) -> Result<(), ApplyError> {
        self.restart_inputs(moves);
        Ok(self.save()?)
    }

    /// The part of [`Self::apply`] that is the same for every store.
    fn restart_inputs(&self, moves: &[Move<Self::Input>]) {
        for Move { key, to, .. } in moves {
            if let Some(input) = self.inputs().get(key) {
                self.inputs().restart(&input, *to);
            }
        }
    }

    /// The undo from a file in which the first release kept it. Asked only while there is no record.
    fn migrate_undo(&self) -> Result<Option<Undo<Self::Input>>, Fault> {
        Ok(None)
    }

    /// The source is gone, while some of its events are still queued. Frees what only reading needs.
    fn release(&self) {}

    /// Saves for the last time.
    fn close(&self) -> Result<(), Fault> {
        self.save()
    }

    fn positions(&self) -> Vec<status::Position> {
        self.inputs().positions(|_| true)
    }
}

/// One input's part in a reset.
pub struct Move<I: InputKind> {
    pub key: I::Key,
    /// What an undo goes back to. Events beyond it are only in memory, and may yet be lost.
    pub safe: I::Position,
    pub to: I::Position,
    pub shown: InputReset,
}

pub enum ApplyError {
    /// Nothing has moved, so the undo of the reset before still holds.
    Refused(Fault),
    Failed(Fault),
}

impl From<Fault> for ApplyError {
    fn from(fault: Fault) -> Self {
        Self::Failed(fault)
    }
}

/// A store, with the record of its epochs and its undo.
pub struct Checkpoint<S: CheckpointStore> {
    store: S,
    record_path: PathBuf,
    /// What the file holds, or is about to.
    record: Mutex<Record<<S::Input as InputKind>::Position>>,
    resetting: Mutex<()>,
    /// Set while no source of the plan uses it.
    pub(super) is_retired: watch::Sender<bool>,
    /// Locked while it is closed or handed over, so that the two cannot cross.
    pub(super) is_closed: Mutex<bool>,
}

impl<S: CheckpointStore> Deref for Checkpoint<S> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.store
    }
}

impl<S: CheckpointStore> Checkpoint<S> {
    pub(super) fn load(
        record_path: PathBuf,
        probe: &Probe,
        load: impl FnOnce(Arc<Inputs<S::Input>>) -> Result<S, Fault>,
    ) -> Result<Self, Fault> {
        let stored = Record::load(&record_path, probe)?;
        let has_record = stored.is_some();
        let mut record = stored.unwrap_or_else(Record::empty);
        let store = load(Inputs::new(record.epochs.clone()))?;
        if !has_record && let Some(undo) = store.migrate_undo()? {
            record.undo = Some(undo);
            record.save(&record_path)?;
        }
        Ok(Self {
            store,
            record_path,
            record: record.into(),
            resetting: Mutex::default(),
            is_retired: watch::Sender::new(false),
            is_closed: Mutex::default(),
        })
    }

    /// Epochs go first, so that a position is not resumed in the epoch before its own.
    pub fn save(&self) -> Result<(), Fault> {
        let recorded = self.update_record(|_| {});
        self.store.save().and(recorded)
    }

    pub(super) fn close(&self) -> Result<(), Fault> {
        let recorded = self.update_record(|_| {});
        self.store.close().and(recorded)
    }

    /// Tells what a reset to `target` does, and with `applies` makes it. Reading goes on from the new
    /// positions, and events that are already in a channel stay there.
    pub fn reset(&self, target: ResetTarget, applies: bool) -> Result<ResetPreview, Fault> {
        let _resetting = self.resetting.lock();
        let earlier = self.record.lock().undo.clone();
        if target == ResetTarget::Undo && earlier.is_none() {
            return Err(Fault::new("reset", self.subject(), "this agent has made no reset of it"));
        }
        let moves = self.seek(target, earlier.as_ref().unwrap_or(&BTreeMap::new()))?;
        if applies {
            for one in &moves {
                self.inputs().begin_epoch(&one.key);
            }
            // Written first, so that no kill can leave a reset that cannot be undone.
            self.update_record(|undo| {
                *undo = Some(moves.iter().map(|one| (one.key.to_string(), one.safe)).collect())
            })?;
            match self.apply(&moves) {
                Ok(()) => {}
                Err(ApplyError::Refused(fault)) => {
                    return self.update_record(|undo| *undo = earlier).and(Err(fault));
                }
                Err(ApplyError::Failed(fault)) => return Err(fault),
            }
        }
        let inputs = moves.into_iter().map(|one| one.shown).collect();
        Ok(ResetPreview { target, subject: self.subject(), unit: S::UNIT.to_owned(), inputs })
    }

    /// Writes the present epochs and the changed undo, unless the file has them.
    fn update_record(&self, change: impl FnOnce(&mut Option<Undo<S::Input>>)) -> Result<(), Fault> {
        let mut stored = self.record.lock();
        let mut record = stored.clone();
        record.epochs.clone_from(&self.inputs().epochs.lock());
        change(&mut record.undo);
        if record != *stored {
            record.save(&self.record_path)?;
            *stored = record;
        }
        Ok(())
    }
}
