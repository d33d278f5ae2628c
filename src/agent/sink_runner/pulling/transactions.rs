//! Serves the takes, commits and rollbacks of a pulling sink.

use std::time::Duration;

use tokio::time::Instant;

use super::handed::Events;
use super::session::{Replaying, Rollback, Session, WaitingTake};
use crate::channel::{BatchLimits, Lease};
use crate::checkpoint::Rejections;
use crate::event::{Batch, Extent};
use crate::fault::Fault;
use crate::jvm::Malformed;
use crate::sink::java::{Commit, ParcelPart, Take};

const PARCEL_EVENTS: usize = 1000;
/// For a sink that shares its channel.
const SHARED_PARCEL_EVENTS: usize = 100;
const PARCEL_BYTES: usize = 256 << 10;
/// With so much in the JVM's heap, a transaction is told that there is no more.
const FULL_BYTES: usize = 16 << 20;

/// A sink that waits with no events is not flushing by the clock, so a long `keep-alive` is cut to this.
const LONGEST_EMPTY_WAIT: Duration = Duration::from_secs(3);
/// Some sinks try once for each place in their batch. One that gets nothing more often than this is spinning.
const MISSES_OF_A_BATCH: usize = 10_000;
const SPINNING_WAIT: Duration = Duration::from_millis(100);

impl Session<'_> {
    pub fn on_take(&mut self, take: Take) {
        self.heard_at = Instant::now();
        self.is_needed = false;
        self.ignoring_since = None;
        let waiting = WaitingTake { take, since: self.heard_at, is_pressed: false };
        // A transaction that has begun is filled first.
        if waiting.take.taken > 0 {
            self.takes.push_front(waiting);
        } else {
            self.takes.push_back(waiting);
        }
    }

    /// How much the next parcel may hold, for a transaction that has so many events.
    pub fn parcel_limits(&self, taken: usize) -> BatchLimits {
        let usual = if self.runner.is_only_sink { PARCEL_EVENTS } else { SHARED_PARCEL_EVENTS };
        let narrowed = self.trouble.narrowed_to.map_or(usual, |most| most.saturating_sub(taken).max(1));
        BatchLimits { events: usual.min(narrowed), bytes: PARCEL_BYTES, linger: Duration::ZERO }
    }

    /// The take that gets the next events.
    pub fn next_take(&self) -> Option<&Take> {
        let take = &self.takes.front()?.take;
        (self.is_serving() && !self.is_full(take)).then_some(take)
    }

    /// A sink that insists gets more, since it may never commit otherwise.
    fn is_full(&self, take: &Take) -> bool {
        let is_narrowed = self.trouble.narrowed_to.is_some_and(|most| take.taken >= most);
        take.taken > 0 && !take.insists && (is_narrowed || self.handed.weight() >= FULL_BYTES)
    }

    /// Gives what there is of a replay, and then the offer, to the takes that wait.
    pub fn hand_over(&mut self) {
        while let Some(take) = self.next_take() {
            let BatchLimits { events, bytes, .. } = self.parcel_limits(take.taken);
            let events = match self.replay.as_mut().filter(|replay| !replay.unsent.is_empty()) {
                Some(replay) => Events::Replayed(replay.unsent.split_within(Extent { events, bytes })),
                None => match self.offer.take() {
                    Some(lease) => Events::Leased(lease),
                    None => return,
                },
            };
            let batch = events.batch();
            let parcel = self.handed.add(events);
            self.heard_at = Instant::now();
            self.spares_since = Some(self.heard_at);
            self.misses = 0;
            if let Some(WaitingTake { take, .. }) = self.takes.pop_front() {
                take.answer(parcel, &batch, self.runner.channel.take_rules().transaction_capacity);
            }
        }
    }

    /// When the take is told that there is nothing.
    pub fn deadline_of(&self, WaitingTake { take, since, is_pressed }: &WaitingTake) -> Instant {
        let rules = self.runner.channel.take_rules();
        let is_hurried = || {
            let is_awaited = *is_pressed || self.replay.is_some() || self.handed.is_awaited();
            is_awaited || !self.is_serving() || self.trouble.is_on_trial() || self.is_full(take)
        };
        let wait = match take.taken {
            0 => rules.wait.min(LONGEST_EMPTY_WAIT),
            _ if is_hurried() => Duration::ZERO,
            _ => rules.wait,
        };
        let is_spinning = self.misses > rules.transaction_capacity.min(MISSES_OF_A_BATCH);
        *since + if is_spinning { wait.max(SPINNING_WAIT) } else { wait }
    }

    pub fn answer_overdue_takes(&mut self) {
        let now = Instant::now();
        while let Some(index) = self.takes.iter().position(|waiting| self.deadline_of(waiting) <= now) {
            let Some(WaitingTake { take, .. }) = self.takes.remove(index) else { return };
            if take.taken == 0 {
                self.runner.probe.count(|counters| counters.batches_empty += 1);
            } else {
                self.heard_at = now;
            }
            self.misses += 1;
            take.answer(0, &Batch::default(), self.runner.channel.take_rules().transaction_capacity);
        }
    }

    pub fn commit(&mut self, Commit { taken, is_short, lasted }: Commit) -> Result<(), Fault> {
        self.heard_at = Instant::now();
        self.has_committed = true;
        let probe = self.runner.probe.clone();
        probe.count(|counters| {
            counters.batches_underflow += u64::from(is_short);
            counters.batches_complete += u64::from(!is_short);
            counters.latency.record(lasted);
        });
        for events in self.remove(&taken)? {
            probe.tap().offer(&events.batch());
            match events {
                Events::Leased(lease) => {
                    probe.count(|counters| counters.attempted += lease.events());
                    self.runner.delivered(lease);
                }
                Events::Replayed(batch) => {
                    probe.succeeded(|counters| counters.replayed += batch.len() as u64);
                    if let Some(replay) = &mut self.replay {
                        replay.uncommitted -= batch.len();
                    }
                }
            }
        }
        if let Some(Replaying { replay, .. }) = self.replay.take_if(|replay| replay.uncommitted == 0) {
            let _ = replay.rejected.send(Ok(Rejections { count: 0, first_reason: None }));
        }
        Ok(())
    }

    pub fn give_back(&mut self, taken: &[ParcelPart], spares: &[ParcelPart]) -> Result<(), Fault> {
        let taken = self.remove(taken)?;
        let rolled_back: usize = taken.iter().map(Events::len).sum();
        if rolled_back > 0 {
            self.heard_at = Instant::now();
            self.rollback.get_or_insert(Rollback { at: self.heard_at, events: rolled_back });
            self.runner.probe.count(|counters| {
                counters.attempted += rolled_back as u64;
                counters.retried += rolled_back as u64;
                counters.batches_retried += 1;
            });
        }
        // Given back together, so that another sink cannot be served a later part first.
        let mut leased: Option<Lease> = None;
        let mut replayed = Batch::default();
        for events in
            taken.into_iter().chain(self.remove(spares)?).chain(self.offer.take().map(Events::Leased))
        {
            match (events, &mut leased) {
                (Events::Leased(lease), Some(earlier)) => earlier.append(lease),
                (Events::Leased(lease), None) => leased = Some(lease),
                (Events::Replayed(batch), _) => replayed.append(&batch),
            }
        }
        if let Some(Replaying { unsent, .. }) = &mut self.replay {
            replayed.append(unsent);
            *unsent = replayed;
        }
        Ok(())
    }

    fn remove(&mut self, parts: &[ParcelPart]) -> Result<Vec<Events>, Fault> {
        let removed: Option<_> = parts.iter().map(|part| self.handed.remove(part)).collect();
        removed.ok_or_else(|| self.fault(Malformed.to_string()))
    }
}
