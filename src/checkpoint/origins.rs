//! How a reader gives its events their origins.
//!
//! It checks an input's stretches when it takes the input up, and whenever the content may have changed. Before a
//! put it asks for the [`Coverage`], and reserves and syncs as that says. One sync serves all inputs.

use std::convert::Infallible;

use super::history::{History, MAX_STRETCHES, SavedPosition, Stretch};
use super::input::Input;
use super::inputs::Inputs;
use super::kind::{InputKind, Revision};
use crate::event::{Batch, Origin, Place, Places, StreamId};

/// Whether events that end at some position can be put with an origin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coverage {
    /// They need [`Input::reserve`], and then a sync.
    Unreserved,
    /// They need [`Inputs::sync_journal`].
    Unsynced,
    Covered {
        stream: StreamId,
        floor: u64,
    },
    /// They go without one, as while the journal cannot be written.
    Impossible,
}

impl<I: InputKind> Input<I> {
    /// The store's own position, if the journal has moved the start past it and nothing is put yet. It is given
    /// once. The reader goes back there unless the read position holds, and [`Self::do_stretches_hold`].
    pub fn take_fallback(&self) -> Option<I::Position> {
        self.lock().fallback.take()
    }

    pub fn do_stretches_hold<E>(
        &self,
        mut holds: impl FnMut(I::Position) -> Result<bool, E>,
    ) -> Result<bool, E> {
        let stretches = self.with_history(|history| history.stretches.clone()).unwrap_or_default();
        for to in stretches.iter().filter_map(|stretch| stretch.to) {
            if !holds(to)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Drops the stretches if the input has changed under one. `holds` says whether it still has the content that a
    /// stretch ended with, and is not asked about one without an end.
    ///
    /// Stretches that have passed an earlier check are only cut back to `known`, up to which the caller has found the
    /// content unchanged.
    pub fn check_stretches<E>(
        &self,
        known: I::Position,
        holds: impl FnMut(I::Position) -> Result<bool, E>,
    ) -> Result<(), E> {
        let Some(epoch) = self.with_history(|history| history.epoch) else { return Ok(()) };
        let do_all_hold = self.do_stretches_hold(holds)?;
        self.change_history(|history| {
            if history.epoch != epoch {
                return false;
            }
            if !do_all_hold {
                history.cut_stretches(history.is_checked.then_some(known));
            }
            history.is_checked = true;
            !do_all_hold
        });
        Ok(())
    }

    /// Makes the stretches reach `to`, which should be where the input ends at present. Only an input whose
    /// content a server makes immutable may be reserved without an end.
    pub fn reserve(&self, to: Option<I::Position>) {
        self.change_history(|history| history.content.is_some() && history.reserve(to));
    }

    /// As [`Self::reserve`], for a reader that must find the earlier ends again with [`Self::end_of_stretch`].
    pub fn reserve_apart(&self, to: I::Position) {
        self.change_history(|history| history.content.is_some() && history.reserve_apart(to));
    }

    /// For an input whose content a server makes immutable, so that the content's id is all there is to check.
    pub fn reserve_without_end(&self) {
        let read = self.lock().read();
        let Ok(()) = self.check_stretches(read, |_| Ok::<_, Infallible>(false));
        self.reserve(None);
    }

    /// Of the stretch of an event that ends at `end`, if that is reserved and has an end.
    pub fn end_of_stretch(&self, end: I::Position) -> Option<I::Position> {
        self.with_history(|history| history.stretch_of(end)?.to)?
    }

    /// Whether it has half as many stretches as the journal keeps, or more.
    pub fn has_many_stretches(&self) -> bool {
        self.with_history(|history| history.stretches.len() >= MAX_STRETCHES / 2) == Some(true)
    }

    pub fn coverage(&self, end: I::Position) -> Coverage {
        let progress = self.lock();
        let table = self.shared.histories.table.lock();
        let entry = progress.entry(&table).filter(|it| it.history.content.is_some() && !table.is_failing);
        let Some(entry) = entry else { return Coverage::Impossible };
        let Some(&Stretch { stream, .. }) = entry.history.stretch_of(end) else {
            return Coverage::Unreserved;
        };
        if !table.is_synced(entry) {
            return Coverage::Unsynced;
        }
        let floor = match entry.history.saved {
            SavedPosition::At(saved) => I::place(saved).min(I::place(progress.safe())),
            SavedPosition::Nothing | SavedPosition::Outdated => 0,
        };
        Coverage::Covered { stream, floor }
    }

    /// For events with these places, in a put that ends at `end`. They get no origin unless that is covered.
    pub fn set_origins(&self, batch: &mut Batch, places: Places, end: I::Position) {
        let Coverage::Covered { stream, floor } = self.coverage(end) else { return };
        let place = |index: usize| match &places {
            Places::Counted(first) => Some(Place::of(first + index as u64..first + index as u64 + 1)),
            Places::Listed(places) => places.get(index).copied(),
        };
        let Some(first) = place(0) else { return };
        let is_reached =
            |place: Place, it: &Stretch<_>| it.to.is_none_or(|to| I::place(to) >= place.range().end);
        let stretches = self.with_history(|history| {
            let reached = history.stretches.iter().skip_while(|stretch| !is_reached(first, stretch));
            Vec::from_iter(reached.copied())
        });
        let Some(stretches) = stretches else { return };
        // Nearly always the first event has the stream of the last, and so have all between.
        if stretches.first().is_some_and(|stretch| stretch.stream == stream) {
            return batch.set_origin(stream, floor, places);
        }
        batch.set_origins((0..batch.len()).map(|index| {
            let place = place(index)?;
            let stream = stretches.iter().find(|stretch| is_reached(place, stretch))?.stream;
            Some(Origin { stream, floor, place })
        }));
    }

    /// All of it is safe, and its source is about to remove it. If the journal is synced before that,
    /// [`Inputs::is_replaced`] can tell after a kill that a saved position has outlived its input.
    pub fn mark_ended(&self, revision: Revision) {
        self.change_history(|history| {
            let is_news = !history.is_ended || history.revision != Some(revision);
            (history.is_ended, history.revision) = (true, Some(revision));
            is_news
        });
    }

    /// For an input that is about to be read on, and may have changed.
    pub fn update_revision(&self) {
        let revision = self.lock().detail.revision();
        self.change_history(|history| {
            let is_news = std::mem::replace(&mut history.revision, revision) != revision;
            history.is_ended &= !is_news;
            is_news
        });
    }

    /// For an input whose id has changed while its content is known to be the same.
    pub fn update_content_id(&self) {
        let content = self.lock().detail.content_id();
        self.change_history(|history| {
            if content.is_none() {
                history.safe = None;
                history.cut_stretches(None);
            }
            std::mem::replace(&mut history.content, content.clone()) != content
        });
    }
}

impl<I: InputKind> Inputs<I> {
    pub fn has_history(&self, key: &I::Key) -> bool {
        self.shared.histories.table.lock().get(&key.to_string()).is_some()
    }

    pub fn ended_ids(&self) -> Vec<String> {
        self.shared.histories.table.lock().ended_ids()
    }

    pub fn is_ended(&self, key: &I::Key) -> bool {
        self.shared.histories.table.lock().get(&key.to_string()).is_some_and(|entry| entry.history.is_ended)
    }

    /// Whether the last input with this key has ended, and was another than the one with this detail.
    pub fn is_replaced(&self, key: &I::Key, detail: &I) -> bool {
        let table = self.shared.histories.table.lock();
        let history = table.get(&key.to_string()).map(|entry| &entry.history);
        history.is_some_and(|history| history.is_ended && !history.is_of(detail))
    }

    /// As [`Input::reserve`], for a new input that will be added later.
    pub fn reserve_ahead(&self, key: &I::Key, detail: &I, to: I::Position) {
        let id = key.to_string();
        let mut table = self.shared.histories.table.lock();
        if table.get(&id).is_none() {
            let mut history = History::in_new_epoch(detail.content_id(), SavedPosition::Nothing);
            history.revision = detail.revision();
            history.reserve(Some(to));
            table.insert(&id, history);
        }
    }

    /// The coverage, after [`Input::reserve_without_end`] and a sync where they are needed. Blocks.
    pub fn cover_without_end(&self, input: &Input<I>, end: I::Position) -> Coverage {
        match input.coverage(end) {
            Coverage::Unreserved | Coverage::Unsynced => {
                input.reserve_without_end();
                self.sync_journal();
                input.coverage(end)
            }
            known => known,
        }
    }

    /// Syncs what has been reserved. If that fails, events go without origins, and the saver shows the fault and
    /// tries again. Blocks.
    pub fn sync_journal(&self) {
        if self.shared.histories.sync().is_err() {
            self.request_save();
        }
    }
}
