//! The part of a channel that is the same for every type: room, the events that are ready to be
//! taken, and the accounts. All of it is under one lock, which is taken once per batch and step.

mod backlog;
mod puts;
mod saving;
mod stores;
mod takes;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;

pub use self::backlog::{Backlog, BacklogEnd};
use super::entry::{Backing, Entry, Load, Resident};
use super::{Limits, Receipt};
use crate::event::{Batch, Ledger};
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
    /// Their target had them already.
    Repeat,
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
    /// How many saves have entries out, which nothing may overtake either.
    saves: usize,
    /// An operator is moving the backlog, and no sink is served.
    is_fenced: bool,
    /// The store has yet to record what was delivered, and no sink is served.
    is_awaiting_progress: bool,
    /// Saved events may be served again, and the floors of later events would deny that.
    is_withholding_floors: bool,
    /// Of the events from the last stop, until all are delivered. After a kill during that stop they are read again.
    restored_origins: Ledger,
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

    fn publish(&mut self, backing: Backing, mut batch: Batch, receipt: Option<Receipt>, since: Timestamp) {
        if self.is_withholding_floors {
            batch.clear_floors();
        }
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

    /// Whether it is open and empty, with no put on its way in.
    pub fn is_quiet(&self) -> bool {
        let state = self.state.lock();
        state.is_open() && state.accounts.held() + state.incoming.events == 0 && state.waiting_puts == 0
    }

    pub fn contents(&self) -> Contents {
        let state = self.state.lock();
        let written = state.resident.written().events;
        let unwritten = state.accounts.held() - written;
        Contents { is_known: state.is_open(), incoming: state.incoming.events, unwritten, written }
    }

    /// Whether every event is in the store's log, where a stop can leave it.
    pub fn is_secured(&self) -> bool {
        let State { resident, incoming, saves, .. } = &*self.state.lock();
        (resident.volatile() + resident.written_volatile + *incoming).events + resident.saved == 0
            && *saves == 0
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
