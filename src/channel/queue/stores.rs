//! What a store tells its queue: which puts it has stored, and which events are ready or lost.

use std::ops::Range;

use jiff::Timestamp;

use super::Queue;
use crate::channel::entry::{Backing, Entry, Load};
use crate::checkpoint::{Receipt, Stage};
use crate::event::Batch;

impl Queue {
    pub fn set_accepting(&self, accepting: bool) {
        self.free_room(|state| state.accepting = accepting);
    }

    /// While it is set, sinks get no events.
    pub fn set_awaiting_progress(&self, is_awaiting: bool) {
        let was_awaiting = std::mem::replace(&mut self.state.lock().is_awaiting_progress, is_awaiting);
        if was_awaiting && !is_awaiting {
            self.arrivals.notify_waiters();
        }
    }

    /// A reserved batch is stored in memory alone, less the events that the last stop has saved.
    pub fn store_in_memory(&self, mut batch: Batch, receipt: Option<Receipt>) {
        let mut state = self.state.lock();
        let repeats = state.restored_origins.repeats(&batch);
        if !repeats.is_empty() {
            drop(state);
            let mut left_out = Load::of(&batch);
            batch = batch.without(&repeats);
            left_out -= Load::of(&batch);
            self.hold_back(left_out);
            if batch.is_empty() {
                return receipt.map_or((), Receipt::resolve);
            }
            state = self.state.lock();
        }
        let (stored, kept) = match receipt {
            Some(receipt) if receipt.stage() == Stage::Stored => (Some(receipt), None),
            later => (None, later),
        };
        state.store(Load::of(&batch));
        state.publish(Backing::None, batch, kept, Timestamp::now());
        let is_closed = state.is_closed;
        drop(state);
        self.arrivals.notify_waiters();
        if let Some(receipt) = stored.filter(|_| !is_closed) {
            receipt.resolve();
        }
    }

    /// A reserved batch is synced to a log, from which it is still to be published.
    pub fn store_on_disk(&self, load: Load) {
        self.free_room(|state| state.store(load));
    }

    /// So much of a reserved batch is not stored, because the store has had those events before.
    pub fn hold_back(&self, load: Load) {
        self.free_room(|state| {
            state.incoming -= load;
            state.accounts.accepted += load.events;
            state.accounts.repeats += load.events;
        });
    }

    /// Makes events that are in a log ready to be taken.
    pub fn publish(&self, position: u64, batch: Batch, since: Timestamp) {
        self.state.lock().publish(Backing::Log(position), batch, None, since);
        self.arrivals.notify_waiters();
    }

    /// A reserved batch is in a log that other agents read too, but for so many events in the dirty log.
    pub fn store_elsewhere(&self, load: Load, dirty: u64) {
        self.free_room(|state| {
            state.incoming -= load;
            state.accounts.accepted += load.events;
            state.accounts.sent += load.events - dirty;
            state.accounts.dirty += dirty;
        });
    }

    /// Makes events from such a log ready to be taken. It keeps them until the receipt is resolved.
    pub fn publish_borrowed(&self, batch: Batch, receipt: Receipt) {
        let mut state = self.state.lock();
        state.accounts.recovered += batch.len() as u64;
        state.accounts.queued += batch.len() as u64;
        state.publish(Backing::Shared, batch, Some(receipt), Timestamp::now());
        drop(state);
        self.arrivals.notify_waiters();
    }

    /// So many events were found in a log.
    pub fn recover(&self, events: u64) {
        let accounts = &mut self.state.lock().accounts;
        accounts.recovered += events;
        accounts.queued += events;
    }

    /// So many events that were in a log cannot be read.
    pub fn lose(&self, events: u64) {
        self.free_room(|state| {
            state.accounts.queued -= events;
            state.accounts.lost += events;
        });
    }

    /// Leases the ready events that have these positions in the store's log.
    pub fn lease_logged(&self, positions: &[Range<u64>]) -> Vec<Entry> {
        let state = &mut *self.state.lock();
        let is_wanted = |entry: &Entry| {
            entry.positions().is_some_and(|own| positions.iter().any(|wanted| wanted.contains(&own.start)))
        };
        let (wanted, others): (Vec<_>, Vec<_>) = state.ready.drain(..).partition(is_wanted);
        state.ready = others.into();
        for entry in &wanted {
            state.ready_load -= entry.load();
            state.accounts.queued -= entry.events();
            state.accounts.in_flight += entry.events();
        }
        wanted
    }

    /// Lets go of leased events, which the store is to publish again.
    pub fn unpublish(&self, entries: Vec<Entry>) {
        self.free_room(|state| {
            for entry in entries {
                state.resident.remove(&entry);
                state.accounts.in_flight -= entry.events();
                state.accounts.queued += entry.events();
            }
        });
    }

    /// The bytes of the ready events, and how many events are still to be published.
    pub fn supply(&self) -> (usize, u64) {
        let state = self.state.lock();
        (state.ready_load.bytes, state.accounts.queued - state.ready_load.events)
    }

    /// Whether events of the store's log wait to be taken, be they published or not.
    pub fn has_logged_backlog(&self) -> bool {
        let state = self.state.lock();
        state.accounts.queued > state.ready_load.events
            || state.ready.back().is_some_and(|entry| entry.positions().is_some())
    }

    /// What is in memory and not in the store's log.
    pub fn unlogged(&self) -> Load {
        let resident = &self.state.lock().resident;
        resident.volatile() + Load { events: resident.saved, bytes: 0 }
    }
}
