//! What a source supplies, and the saving, reset and undo that it gets in return.

use std::any::Any;
use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::inputs::Inputs;
use super::kind::InputKind;
use super::record::{LastReset, Record};
use crate::fault::Fault;
use crate::status::{self, InputReset, Probe, ResetPreview, ResetTarget};

/// The safe positions before the last reset, by id. An input that it lacks had not been read at all.
pub type Undo<I> = BTreeMap<String, <I as InputKind>::Position>;

/// Where a source's positions are saved. Every method may block, but for those that only describe.
pub trait CheckpointStore: Send + Sync + Sized + 'static {
    type Input: InputKind;

    /// Whether the store passes to any component that opens the same identity, such as a source that was
    /// renamed. One that raises faults itself is tied to its first probe.
    const IS_TRANSFERABLE: bool = true;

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

    /// As [`Self::seek`], for the one input that an operator names.
    fn seek_file(
        &self,
        _file: &Path,
        _: ResetTarget,
        _: &Undo<Self::Input>,
    ) -> Result<Move<Self::Input>, Fault> {
        Err(Fault::new("reset", self.subject(), "only TAILDIR can be reset one file at a time"))
    }

    /// Moves the inputs, and saves that.
    fn apply(&self, moves: &[Move<Self::Input>]) -> Result<(), ApplyError> {
        self.restart_inputs(moves);
        Ok(self.save()?)
    }

    /// The part of [`Self::apply`] that is the same for every store.
    fn restart_inputs(&self, moves: &[Move<Self::Input>]) {
        for Move { key, to, .. } in moves {
            if let Some(input) = self.inputs().get(key) {
                input.restart(*to);
            }
        }
    }

    /// The undo from a file in which the first release kept it. Asked only while there is no other.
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

    fn total_lag(&self) -> Option<status::Lag> {
        self.inputs().total_lag().map(Self::Input::LAG)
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

/// A store, with its journal and its undo.
pub struct Checkpoint<S: CheckpointStore> {
    store: S,
    record: Record,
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
        record: Record,
        probe: &Probe,
        load: impl FnOnce(Arc<Inputs<S::Input>>) -> Result<S, Fault>,
    ) -> Result<Self, Fault> {
        let store = load(Inputs::new(record.histories()?))?;
        // An undo that cannot be taken over must not keep the source from reading.
        if !record.has_undo_file()
            && let Some(undo) = store.migrate_undo().transpose()
            && let Err(fault) =
                undo.and_then(|positions| record.save_undo(Some(LastReset { positions, only: None })))
        {
            probe.incident(fault);
        }
        Ok(Self {
            store,
            record,
            resetting: Mutex::default(),
            is_retired: watch::Sender::new(false),
            is_closed: Mutex::default(),
        })
    }

    pub fn save(&self) -> Result<(), Fault> {
        self.save_with(S::save)
    }

    /// The journal goes first, so that a position is not resumed in the epoch before its own. One that cannot
    /// be written holds up no position.
    fn save_with(&self, save: fn(&S) -> Result<(), Fault>) -> Result<(), Fault> {
        let inputs = self.inputs();
        let histories = &inputs.shared.histories;
        let pending = inputs.begin_save();
        let synced = histories.sync();
        let saved = save(&self.store).inspect(|()| inputs.note_saved(pending));
        let written = synced.and_then(|()| histories.write()).and_then(|()| histories.sync());
        saved.and(written)
    }

    /// Saves, and closes a retired checkpoint whose last receipt is in. Tells whether it is closed.
    pub(super) fn save_or_close(&self) -> Result<bool, Fault> {
        let mut is_closed = self.is_closed.lock();
        if *self.is_retired.borrow() {
            self.release();
            if !self.inputs().has_open_receipts() {
                self.close_once(&mut is_closed)?;
            }
        }
        if *is_closed {
            return Ok(true);
        }
        drop(is_closed);
        self.save().map(|()| false)
    }

    fn close_once(&self, is_closed: &mut bool) -> Result<(), Fault> {
        if !*is_closed {
            self.save_with(S::close)?;
            self.inputs().shared.histories.sync_all()?;
            *is_closed = true;
        }
        Ok(())
    }
}

/// A [`Checkpoint`] whose store may be of any type.
pub trait AnyCheckpoint: Any + Send + Sync {
    /// The inputs that are furthest behind.
    fn positions(&self) -> Vec<status::Position>;

    /// Over all inputs.
    fn total_lag(&self) -> Option<status::Lag>;

    /// Events get no origins meanwhile.
    fn is_journal_failing(&self) -> bool;

    /// Tells what a reset to `target` does, and with `applies` makes it. Reading goes on from the new
    /// positions, and events that are already in a channel stay there. Blocks.
    fn reset(&self, target: ResetTarget, applies: bool) -> Result<ResetPreview, Fault> {
        self.reset_some(None, target, applies)
    }

    /// As [`Self::reset`], for one file or for all inputs.
    fn reset_some(
        &self,
        file: Option<&Path>,
        target: ResetTarget,
        applies: bool,
    ) -> Result<ResetPreview, Fault>;

    /// Saves the safe positions, without waiting for their turn. Blocks.
    fn save_now(&self) -> Result<(), Fault>;

    fn retired(&self) -> &watch::Sender<bool>;

    /// Saves for the last time. Blocks.
    fn close(&self) -> Result<(), Fault>;

    /// Notes what has become safe since the close, which is what the channels have saved. Blocks.
    fn note_saved_events(&self) -> Result<(), Fault>;
}

impl<S: CheckpointStore> AnyCheckpoint for Checkpoint<S> {
    fn positions(&self) -> Vec<status::Position> {
        self.store.positions()
    }

    fn total_lag(&self) -> Option<status::Lag> {
        self.store.total_lag()
    }

    fn is_journal_failing(&self) -> bool {
        self.inputs().shared.histories.table.lock().is_failing
    }

    fn save_now(&self) -> Result<(), Fault> {
        self.save_or_close().map(drop)
    }

    fn reset_some(
        &self,
        file: Option<&Path>,
        target: ResetTarget,
        applies: bool,
    ) -> Result<ResetPreview, Fault> {
        let refuse = |cause: &str| Err(Fault::new("reset", self.subject(), cause));
        let _resetting = self.resetting.lock();
        let earlier: Option<LastReset<Undo<S::Input>>> = self.record.undo()?;
        if target == ResetTarget::Undo && earlier.is_none() {
            return refuse("this agent has made no reset of it");
        }
        let LastReset { positions: mut undo, only } =
            earlier.clone().unwrap_or(LastReset { positions: BTreeMap::new(), only: None });
        let mut moves = match file {
            Some(file) => vec![self.seek_file(file, target, &undo)?],
            None => self.seek(target, &undo)?,
        };
        let only = match file {
            Some(_) => Some(moves[0].key.to_string()),
            None => only.filter(|_| target == ResetTarget::Undo),
        };
        if let Some(id) = &only {
            moves.retain(|one| one.key.to_string() == *id);
            if moves.is_empty() {
                return refuse("the file of the last reset is no longer read");
            }
            if target == ResetTarget::Undo && !undo.contains_key(id) {
                return refuse("this agent has made no reset of that file");
            }
        }
        let subject = if only.is_some() { moves[0].shown.input.clone() } else { self.subject() };
        // Seeking can take long, and the positions may have another owner by now.
        if *self.is_retired.borrow() || *self.is_closed.lock() {
            return refuse("its source has stopped meanwhile");
        }
        if applies {
            if only.is_none() {
                undo.clear();
            }
            for one in &moves {
                self.inputs().begin_epoch(&one.key);
                undo.insert(one.key.to_string(), one.safe);
            }
            self.inputs().shared.histories.sync()?;
            // Written first, so that no kill can leave a reset that cannot be undone.
            self.record.save_undo(Some(LastReset { positions: undo, only }))?;
            match self.apply(&moves) {
                // The store has the new positions. This tells the journal, and the saver shows a failure.
                Ok(()) => drop(self.save()),
                Err(ApplyError::Refused(fault)) => return self.record.save_undo(earlier).and(Err(fault)),
                Err(ApplyError::Failed(fault)) => return Err(fault),
            }
        }
        let inputs = moves.into_iter().map(|one| one.shown).collect();
        Ok(ResetPreview { target, subject, unit: S::UNIT.to_owned(), inputs })
    }

    fn retired(&self) -> &watch::Sender<bool> {
        &self.is_retired
    }

    fn close(&self) -> Result<(), Fault> {
        self.close_once(&mut self.is_closed.lock())
    }

    fn note_saved_events(&self) -> Result<(), Fault> {
        self.inputs().shared.histories.sync_all()
    }
}
