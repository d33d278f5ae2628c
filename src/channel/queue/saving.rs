//! The queue's part in saving events at a stop, and in restoring them at the next start.

use jiff::Timestamp;

use super::Queue;
use crate::channel::entry::{Backing, Entry};
use crate::event::{Batch, Ledger};

impl Queue {
    pub fn begin_restoring(&self) {
        self.state.lock().is_restoring = true;
    }

    /// The last stop saved these entries, and so many more events that cannot be read.
    pub fn restore(&self, entries: Vec<Entry>, lost: u64) {
        self.free_room(|state| {
            for entry in entries.into_iter().rev() {
                state.accounts.recovered += entry.events();
                state.accounts.queued += entry.events();
                state.resident.add(&entry);
                state.restored_origins.record(&entry.batch);
                state.insert(entry);
            }
            state.accounts.recovered += lost;
            state.accounts.lost += lost;
            state.is_restoring = false;
        });
        self.arrivals.notify_waiters();
    }

    /// Takes over a batch that a store has closed without storing, and that its source cannot read again.
    pub fn keep_unstored(&self, batch: Batch) {
        let mut state = self.state.lock();
        state.accounts.accepted += batch.len() as u64;
        state.accounts.queued += batch.len() as u64;
        state.publish(Backing::None, batch, None, Timestamp::now());
    }

    /// Gives back leased events that the store's log has lost, so that they are saved like any in memory.
    pub fn keep_unlogged(&self, mut entries: Vec<Entry>) {
        let mut state = self.state.lock();
        for entry in &mut entries {
            state.resident.remove(entry);
            entry.mark_at_risk();
            state.resident.add(entry);
        }
        drop(state);
        self.give_back(entries);
    }

    /// From now on, a kill can have saved events served again.
    pub fn begin_saved_events(&self) {
        self.state.lock().is_withholding_floors = true;
    }

    /// No saved event will be served again, and the targets know their origins.
    pub fn end_saved_events(&self) {
        let mut state = self.state.lock();
        state.is_withholding_floors = false;
        state.restored_origins = Ledger::default();
    }

    pub fn close(&self) {
        self.state.lock().is_closed = true;
    }

    /// Lends the ready entries that `is_wanted` picks to `save`, if there are any. No sink is served meanwhile.
    pub fn save_ready(&self, is_wanted: impl Fn(&Entry) -> bool, save: impl FnOnce(&mut [Entry])) {
        let mut state = self.state.lock();
        let (mut lent, others): (Vec<_>, _) = state.ready.drain(..).partition(is_wanted);
        state.ready = others.into();
        if lent.is_empty() {
            return;
        }
        for entry in &lent {
            state.resident.remove(entry);
        }
        state.saves += 1;
        drop(state);
        save(&mut lent);
        self.free_room(|state| {
            for entry in lent {
                state.resident.add(&entry);
                state.ready.push_back(entry);
            }
            state.ready.make_contiguous().sort_by_key(|entry| entry.order);
            state.saves -= 1;
        });
        self.arrivals.notify_waiters();
    }

    pub fn is_restoring(&self) -> bool {
        self.state.lock().is_restoring
    }
}
