//! What takes ask of a queue: leasing events, and settling them or giving them back.

use jiff::Timestamp;

use super::{Fate, Queue, State};
use crate::channel::BatchLimits;
use crate::channel::entry::{Entry, Load};
use crate::event::{Batch, Extent};

impl State {
    /// As [`Queue::lease`], of the events whose order is below `end`.
    pub(super) fn lease_before(&mut self, end: u64, batch_limits: &BatchLimits) -> Vec<Entry> {
        let mut entries = Vec::new();
        if self.saves > 0 {
            return entries;
        }
        let mut room = Extent { events: batch_limits.events, bytes: batch_limits.bytes };
        while let Some(front) = self.ready.front_mut().filter(|front| room.events > 0 && front.order < end) {
            room.events = room.events.min((end - front.order).try_into().unwrap_or(usize::MAX));
            let fitting = front.batch.measure_front(room);
            let count = fitting.events.max(usize::from(entries.is_empty()));
            let entry = match count {
                0 => None,
                _ if count < front.batch.len() => Some(front.split_front(count)),
                _ => self.ready.pop_front(),
            };
            let Some(entry) = entry else { break };
            // An event that is too large goes alone.
            room.events = if fitting.events == 0 { 0 } else { room.events - count };
            room.bytes -= fitting.bytes;
            self.ready_load -= entry.load();
            self.accounts.queued -= entry.events();
            self.accounts.in_flight += entry.events();
            self.take_attempts += entry.events();
            self.leased.insert(entry.order, entry.since);
            entries.push(entry);
        }
        entries
    }
}

impl Queue {
    /// Whether any event is ready, and whether waiting for more would be pointless.
    pub fn readiness(&self, batch_limits: &BatchLimits) -> (bool, bool) {
        let state = self.state.lock();
        let Load { events, bytes } = state.ready_load;
        let on_disk = state.accounts.queued > events;
        let is_awaited =
            state.waiting_puts + state.drains > 0 || state.ready.back().is_some_and(Entry::is_awaited);
        (
            events > 0
                && !state.is_restoring
                && state.saves == 0
                && !state.is_fenced
                && !state.is_awaiting_progress,
            events >= batch_limits.events as u64 || bytes >= batch_limits.bytes || is_awaited || on_disk,
        )
    }

    /// Removes the lowest ready events: at least one if there is any, and no more than is asked for.
    pub fn lease(&self, batch_limits: &BatchLimits) -> Vec<Entry> {
        let state = &mut *self.state.lock();
        if state.is_fenced { Vec::new() } else { state.lease_before(u64::MAX, batch_limits) }
    }

    pub fn first_ready(&self) -> Option<(Batch, Timestamp)> {
        self.state.lock().ready.front().map(|entry| (entry.batch.clone().split_front(1), entry.since))
    }

    /// Notes that a leased entry was split, and that this is its back part.
    pub fn note_split(&self, back: &Entry) {
        self.state.lock().leased.insert(back.order, back.since);
    }

    pub fn mark_written(&self, entries: &mut [Entry]) {
        self.free_room(|state| {
            for entry in entries {
                state.leased.remove(&entry.order);
                state.resident.set_written(entry, true);
            }
        });
    }

    pub async fn flush_wanted(&self) {
        self.wait_for_pressure(State::wants_flush).await;
    }

    pub async fn pressed(&self) {
        self.wait_for_pressure(|state| state.waiting_puts + state.drains > 0).await;
    }

    async fn wait_for_pressure(&self, condition: impl Fn(&State) -> bool) {
        loop {
            let pressure = self.pressure.notified();
            if condition(&self.state.lock()) {
                return;
            }
            pressure.await;
        }
    }

    pub fn settle(&self, entries: &[Entry], fate: Fate) {
        self.free_room(|state| {
            for entry in entries {
                state.leased.remove(&entry.order);
                state.resident.remove(entry);
                state.accounts.in_flight -= entry.events();
                match fate {
                    Fate::Delivered => state.accounts.delivered += entry.events(),
                    Fate::Dirty => state.accounts.dirty += entry.events(),
                    Fate::Repeat => state.accounts.repeats += entry.events(),
                }
            }
        });
    }

    pub fn give_back(&self, entries: Vec<Entry>) {
        let mut state = self.state.lock();
        let any_withdrawn = entries.iter().any(Entry::is_withdrawn);
        for mut entry in entries.into_iter().rev() {
            state.resident.set_written(&mut entry, false);
            state.leased.remove(&entry.order);
            state.accounts.in_flight -= entry.events();
            state.accounts.queued += entry.events();
            state.insert(entry);
        }
        if any_withdrawn {
            state.drop_withdrawn();
            self.room.notify_waiters();
        }
        drop(state);
        self.arrivals.notify_waiters();
    }
}
