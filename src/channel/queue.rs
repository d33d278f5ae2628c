//! The part of a channel that is the same for every type: room, the events that are ready to be
//! taken, and the accounts. All of it is under one lock, which is taken once per batch and step.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::entry::{Backing, Entry, Load, Resident};
use super::{BatchLimits, Limits, Receipt, Stage};
use crate::event::{Batch, Extent};
use crate::status::{ChannelStatus, EventAccounts};

/// Puts that wait with shorter breaks than this between them show as one spell of being full.
const FULL_SPELL_BREAK: Duration = Duration::from_secs(1);

/// The order of the first event of this run. Saved events have their positions as their order, and come before.
const FIRST_ORDER: u64 = 1 << 62;

/// How events left their channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Delivered,
    /// They are synced to the dirty log.
    Dirty,
}

/// How many events a channel is answerable for, at one moment.
#[derive(Clone, Copy)]
pub struct Contents {
    /// False until the store has opened, and counted what it holds.
    pub is_known: bool,
    /// Admitted, and not yet stored.
    pub incoming: u64,
    /// Queued, or out with a sink.
    pub unwritten: u64,
    /// Written by a sink, and not yet durable.
    pub written: u64,
}

#[derive(Default)]
pub struct Queue {
    state: Mutex<State>,
    /// Room was freed, or the limits changed.
    room: Notify,
    /// Events became ready, or a put or a drain began to wait.
    pub arrivals: Notify,
    /// A put or a drain began to wait.
    pressure: Notify,
}

#[derive(Default)]
struct State {
    limits: Limits,
    accepting: bool,
    /// The events of the last stop are still being read, and nothing may overtake them.
    is_restoring: bool,
    /// Entries are out being saved, and nothing may overtake them either.
    is_saving: bool,
    /// What it holds has been saved, so it must acknowledge nothing more.
    is_closed: bool,
    /// Reserved, and not yet stored.
    incoming: Load,
    /// In order. Leased entries are with their leases.
    ready: VecDeque<Entry>,
    ready_load: Load,
    /// When each leased entry arrived, by its order. Written entries are left out.
    leased: BTreeMap<u64, Timestamp>,
    resident: Resident,
    /// How many wait for the channel to empty.
    drains: usize,
    next_order: u64,
    accounts: EventAccounts,
    waiting_puts: usize,
    /// When the present spell of being full began, and when a put last stopped waiting.
    full_spell: Option<(Timestamp, Timestamp)>,
    put_attempts: u64,
    take_attempts: u64,
}

impl State {
    /// The events that count against the capacity.
    fn occupancy(&self) -> u64 {
        self.accounts.held() - self.resident.written_volatile.events
    }

    fn is_open(&self) -> bool {
        self.accepting && !self.is_restoring && !self.is_closed
    }

    fn has_room(&self, load: Load) -> bool {
        let events = self.occupancy() + self.incoming.events;
        let incoming_bytes = self.incoming.bytes + load.bytes;
        // An empty channel admits any one batch, or a large one could never pass.
        self.is_open()
            && (events == 0
                || events + load.events <= self.limits.events
                    && self.resident.unwritten().bytes + incoming_bytes <= self.limits.bytes
                    && (self.incoming.events == 0 || incoming_bytes <= self.limits.incoming_bytes))
    }

    fn wants_flush(&self) -> bool {
        let taking_room = self.resident.written_logged.events;
        // A put into an optional channel never waits, so the flush must come before the channel is full.
        self.drains > 0 || taking_room > 0 && (self.waiting_puts > 0 || taking_room >= self.limits.events / 2)
    }

    fn store(&mut self, load: Load) {
        self.incoming -= load;
        self.accounts.accepted += load.events;
        self.accounts.queued += load.events;
    }

    fn publish(&mut self, backing: Backing, batch: Batch, receipt: Option<Receipt>, since: Timestamp) {
        let entry = Entry::new(self.next_order, backing, batch, receipt, since);
        self.next_order += entry.events();
        self.resident.add(&entry);
        self.ready_load += entry.load();
        self.ready.push_back(entry);
    }

    /// Puts an entry among the ready ones, at the place that its order gives it.
    fn insert(&mut self, entry: Entry) {
        let index = self.ready.partition_point(|ready| ready.order < entry.order);
        self.ready_load += entry.load();
        self.ready.insert(index, entry);
    }

    fn drop_withdrawn(&mut self) {
        for entry in std::mem::take(&mut self.ready) {
            if !entry.is_withdrawn() {
                self.ready.push_back(entry);
                continue;
            }
            self.ready_load -= entry.load();
            self.accounts.queued -= entry.events();
            self.accounts.withdrawn += entry.events();
            self.resident.remove(&entry);
        }
    }

    fn full_since(&self, now: Timestamp) -> Option<Timestamp> {
        let (since, last_wait) = self.full_spell?;
        (self.waiting_puts > 0 || now < last_wait + FULL_SPELL_BREAK).then_some(since)
    }
}

impl Queue {
    pub fn new(limits: Limits) -> Self {
        Self {
            state: Mutex::new(State { limits, next_order: FIRST_ORDER, ..State::default() }),
            ..Self::default()
        }
    }

    pub fn limits(&self) -> Limits {
        self.state.lock().limits
    }

    pub fn set_limits(&self, limits: Limits) {
        self.free_room(|state| state.limits = limits);
    }

    /// Resolves once `condition` holds. It is tried again whenever room is freed.
    pub async fn wait_until(&self, condition: impl Fn(&Self) -> bool) {
        loop {
            let freed = self.room.notified();
            if condition(self) {
                return;
            }
            freed.await;
        }
    }

    /// As [`Self::wait_until`], and meanwhile sinks are flushed and do not linger.
    pub async fn drain_until(&self, condition: impl Fn(&Self) -> bool) {
        struct Drain<'a>(&'a Queue);
        impl Drop for Drain<'_> {
            fn drop(&mut self) {
                self.0.state.lock().drains -= 1;
            }
        }
        self.state.lock().drains += 1;
        let _drain = Drain(self);
        self.pressure.notify_waiters();
        self.arrivals.notify_waiters();
        self.wait_until(condition).await;
    }

    pub fn is_empty(&self) -> bool {
        let Contents { incoming, unwritten, written, .. } = self.contents();
        incoming + unwritten + written == 0
    }

    pub fn contents(&self) -> Contents {
        let state = self.state.lock();
        let written = state.resident.written().events;
        let unwritten = state.accounts.held() - written;
        Contents { is_known: state.is_open(), incoming: state.incoming.events, unwritten, written }
    }

    /// Whether every event is in the store's log, where a stop can leave it.
    pub fn is_secured(&self) -> bool {
        let State { resident, incoming, is_saving, .. } = &*self.state.lock();
        (resident.volatile() + resident.written_volatile + *incoming).events + resident.saved == 0
            && !is_saving
    }

    pub fn status(&self) -> ChannelStatus {
        let state = self.state.lock();
        let State { accounts, limits, ref resident, .. } = *state;
        let fills = [
            state.occupancy() as f64 / limits.events as f64,
            resident.unwritten().bytes as f64 / limits.bytes as f64,
        ];
        let arrivals = [state.leased.values().next(), state.ready.front().map(|entry| &entry.since)];
        ChannelStatus {
            accounts,
            capacity: limits.events,
            fill: fills[0].max(fills[1]),
            memory_bytes: (resident.unwritten() + resident.written() + state.incoming).bytes as u64,
            at_risk: resident.at_risk(),
            saved: resident.saved,
            written: resident.written_volatile.events,
            oldest_event_at: arrivals.into_iter().flatten().min().copied(),
            full_since: state.full_since(Timestamp::now()),
            accepting: state.accepting && !state.is_restoring,
            put_attempts: state.put_attempts,
            take_attempts: state.take_attempts,
            ..ChannelStatus::default()
        }
    }

    fn free_room(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock());
        self.room.notify_waiters();
    }
}

/// For puts.
impl Queue {
    pub fn has_room(&self, load: Load) -> bool {
        self.state.lock().has_room(load)
    }

    /// A put that does not have the turn is refused while others wait, so that none is overtaken.
    pub fn try_reserve(&self, load: Load, has_turn: bool) -> bool {
        let mut state = self.state.lock();
        let admitted = (has_turn || state.waiting_puts == 0) && state.has_room(load);
        if admitted {
            state.incoming += load;
        }
        admitted
    }

    /// Reserves past the limits.
    pub fn overdraw(&self, load: Load) {
        self.state.lock().incoming += load;
    }

    pub fn release(&self, load: Load) {
        self.free_room(|state| state.incoming -= load);
    }

    /// Removes the ready events whose delivery handles are gone.
    pub fn drop_withdrawn(&self) {
        self.free_room(State::drop_withdrawn);
    }

    pub fn count_put_attempt(&self, load: Load) {
        self.state.lock().put_attempts += load.events;
    }

    pub fn join_line(&self) {
        let mut state = self.state.lock();
        let now = Timestamp::now();
        state.full_spell = Some((state.full_since(now).unwrap_or(now), now));
        state.waiting_puts += 1;
        drop(state);
        self.pressure.notify_waiters();
        self.arrivals.notify_waiters();
    }

    pub fn leave_line(&self) {
        let mut state = self.state.lock();
        state.waiting_puts -= 1;
        state.full_spell = state.full_spell.map(|(since, _)| (since, Timestamp::now()));
    }
}

/// For stores.
impl Queue {
    pub fn set_accepting(&self, accepting: bool) {
        self.free_room(|state| state.accepting = accepting);
    }

    /// A reserved batch is stored in memory alone.
    pub fn store_in_memory(&self, batch: Batch, receipt: Option<Receipt>) {
        let (stored, kept) = match receipt {
            Some(receipt) if receipt.stage() == Stage::Stored => (Some(receipt), None),
            later => (None, later),
        };
        let mut state = self.state.lock();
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

    /// What is in memory alone.
    pub fn volatile(&self) -> Load {
        self.state.lock().resident.volatile()
    }
}

/// For the events that a stop saves.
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

    pub fn close(&self) {
        self.state.lock().is_closed = true;
    }

    /// Lends the ready entries that `is_wanted` picks to `save`, if there are any. No sink is served meanwhile.
    pub fn save_ready(&self, is_wanted: fn(&Entry) -> bool, save: impl FnOnce(&mut [Entry])) {
        let mut state = self.state.lock();
        let (mut lent, others): (Vec<_>, _) = state.ready.drain(..).partition(is_wanted);
        state.ready = others.into();
        if lent.is_empty() {
            return;
        }
        for entry in &lent {
            state.resident.remove(entry);
        }
        state.is_saving = true;
        drop(state);
        save(&mut lent);
        self.free_room(|state| {
            for entry in lent {
                state.resident.add(&entry);
                state.ready.push_back(entry);
            }
            state.ready.make_contiguous().sort_by_key(|entry| entry.order);
            state.is_saving = false;
        });
        self.arrivals.notify_waiters();
    }

    pub fn is_restoring(&self) -> bool {
        self.state.lock().is_restoring
    }
}

/// For takes.
impl Queue {
    /// Whether any event is ready, and whether waiting for more would be pointless.
    pub fn readiness(&self, batch_limits: &BatchLimits) -> (bool, bool) {
        let state = self.state.lock();
        let Load { events, bytes } = state.ready_load;
        let on_disk = state.accounts.queued > events;
        let is_awaited =
            state.waiting_puts + state.drains > 0 || state.ready.back().is_some_and(Entry::is_awaited);
        (
            events > 0 && !state.is_restoring && !state.is_saving,
            events >= batch_limits.events as u64 || bytes >= batch_limits.bytes || is_awaited || on_disk,
        )
    }

    /// Removes the lowest ready events: at least one if there is any, and no more than is asked for.
    pub fn lease(&self, batch_limits: &BatchLimits) -> Vec<Entry> {
        let state = &mut *self.state.lock();
        let mut entries = Vec::new();
        if state.is_saving {
            return entries;
        }
        let mut room = Extent { events: batch_limits.events, bytes: batch_limits.bytes };
        while let Some(front) = state.ready.front_mut().filter(|_| room.events > 0) {
            let fitting = front.batch.measure_front(room);
            let count = fitting.events.max(usize::from(entries.is_empty()));
            let entry = match count {
                0 => None,
                _ if count < front.batch.len() => Some(front.split_front(count)),
                _ => state.ready.pop_front(),
            };
            let Some(entry) = entry else { break };
            // An event that is too large goes alone.
            room.events = if fitting.events == 0 { 0 } else { room.events - count };
            room.bytes -= fitting.bytes;
            state.ready_load -= entry.load();
            state.accounts.queued -= entry.events();
            state.accounts.in_flight += entry.events();
            state.take_attempts += entry.events();
            state.leased.insert(entry.order, entry.since);
            entries.push(entry);
        }
        entries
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
        loop {
            let pressure = self.pressure.notified();
            if self.state.lock().wants_flush() {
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
