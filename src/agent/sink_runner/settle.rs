//! What the runner does with a batch's outcome: each event gets its fate, or goes back to the channel.

use std::ops::Range;

use jiff::Timestamp;

use super::screen::Screened;
use super::unsynced::SyncOutcome;
use super::{Session, SinkRunner, no_reply};
use crate::agent::group::MemberState;
use crate::agent::handle::{InFlightBatch, Replay};
use crate::channel::{Fate, Lease};
use crate::checkpoint::Rejections;
use crate::dirty::DirtyEvent;
use crate::event::{Batch, Stamp};
use crate::fault::Fault;
use crate::sink::{OnRejection, Outcome, Rejection};

#[derive(Clone, Copy, PartialEq, Eq)]
enum EventFate {
    Delivered,
    Dirty,
    LeftOut,
    Repeat,
    Retried,
}

impl SinkRunner {
    pub(super) fn delivered(&self, lease: Lease) {
        let now = Timestamp::now();
        self.probe.succeeded(|counters| {
            counters.delivered += lease.events();
            for Stamp { events, taken_at } in lease.stamps() {
                let age = now.duration_since(taken_at).try_into().unwrap_or_default();
                counters.event_ages.record(events as u64, age);
            }
        });
        lease.settle(Fate::Delivered);
    }

    /// A batch has gone all the way, which ends any trouble.
    fn recovered(&self, session: &mut Session) {
        if session.backoff.failures() > 0 {
            session.backoff.reset();
            session.failed_in_delivery = false;
            session.stall = None;
            self.probe.run_fault().clear();
            self.group_member.set_state(MemberState::Up);
        }
    }

    pub(super) fn settle_unsynced(
        &self,
        session: &mut Session,
        sync_outcome: SyncOutcome,
    ) -> Result<(), Fault> {
        match sync_outcome {
            SyncOutcome::Durable(lease) => {
                self.delivered(lease);
                self.recovered(session);
            }
            SyncOutcome::Overdue => {
                return Err(no_reply("sync", &self.plan.target(), self.plan.deadlines().deliver));
            }
            SyncOutcome::Failed(fault) => return Err(fault),
            SyncOutcome::Forgotten => return Err(self.never_synced()),
        }
        Ok(())
    }

    fn never_synced(&self) -> Fault {
        Fault::new("sync", self.plan.target(), "the sink gave up on events that it had written")
    }

    /// Unless all events are durable or rejected again, all stay where they are in the dirty log.
    pub(super) async fn settle_replay(
        &self,
        session: &mut Session,
        replay: Replay,
        outcome: Outcome,
    ) -> Result<(), Fault> {
        let settling = async {
            if let Some((_, fault)) = outcome.retry {
                return Err(fault);
            }
            if let Some(durable) = outcome.durable {
                session.sink.flush();
                let deadline = self.plan.deadlines().deliver;
                let synced = tokio::time::timeout(deadline, durable).await;
                let synced = synced.map_err(|_| no_reply("sync", &self.plan.target(), deadline))?;
                synced.map_err(|_| self.never_synced())??;
            }
            let rejected = self.dirty_events(&replay.batch, &outcome.rejected);
            self.dirty.keep_replayed(&self.probe, rejected, replay.origin).await
        };
        let settled = settling.await;
        let rejected = outcome.rejected.len() as u64;
        if settled.is_ok() {
            self.probe.tap().offer(&replay.batch);
            self.probe.succeeded(|counters| counters.replayed += replay.batch.len() as u64 - rejected);
            self.recovered(session);
        }
        let first_reason = outcome.rejected.first().map(|one| one.reason.in_detail().to_owned());
        let rejections = Rejections { count: outcome.rejected.len(), first_reason };
        let _ = replay.rejected.send(settled.clone().map(|()| rejections));
        settled
    }

    fn dirty_events(&self, batch: &Batch, rejected: &[Rejection]) -> Vec<DirtyEvent> {
        let events: Vec<_> = batch.iter().collect();
        let dirty = rejected.iter().map(|one| {
            DirtyEvent::new(&self.probe, events[one.index], one.reason.clone())
                .at(one.field.clone(), one.value.clone())
        });
        dirty.collect()
    }

    /// As [`Self::settle`], and saves what the batch's lines mean for later ones. A failure in that holds nothing up, because
    /// it matters only after a restart, and a retry would repeat rows.
    pub(super) async fn settle_screened(
        &self,
        session: &mut Session,
        lease: Lease,
        mut screened: Option<Screened>,
        sent_batch: &InFlightBatch,
        outcome: Outcome,
    ) -> Result<(), Fault> {
        let Some(screened) = &mut screened else {
            return self.settle(session, lease, None, sent_batch, outcome).await;
        };
        let saved = self.line_context.save_open_quote().await;
        let settled = self.settle(session, lease, Some(screened), sent_batch, outcome).await;
        screened.give_back(|_| false);
        if let Err(fault) = saved.and(self.line_context.save_settled().await) {
            self.probe.incident(fault);
        }
        settled
    }

    /// Gives each event its fate, or leaves it to wait until it is durable. Fails if any is to be retried.
    async fn settle(
        &self,
        session: &mut Session,
        mut lease: Lease,
        screened: Option<&mut Screened>,
        InFlightBatch { batch, sent_at }: &InFlightBatch,
        outcome: Outcome,
    ) -> Result<(), Fault> {
        let Outcome { rejected, retry, repeats, durable } = match self.on_rejection {
            OnRejection::SetAside => outcome,
            OnRejection::Stall => self.stall_at_rejection(session, &lease, *sent_at, outcome),
        };
        self.probe.tap().offer_except(batch, retry.as_ref().map_or(&[], |(places, _)| places));
        self.probe.count(|counters| match retry {
            // It had only repeats, and went nowhere.
            None if batch.is_empty() => {}
            None => counters.latency.record(sent_at.elapsed()),
            Some(_) => counters.batches_retried += 1,
        });
        let mut settled = Ok(());
        let leaves_out = screened.as_ref().is_some_and(|screened| screened.left_out().next().is_some());
        if !rejected.is_empty() || !repeats.is_empty() || retry.is_some() || leaves_out {
            settled = self.remove_undelivered(&mut lease, screened, batch, &rejected, &repeats, retry).await;
        }
        match durable {
            _ if lease.events() == 0 => {}
            Some(durable) => {
                // After a failure, the fault and the group's trial last until a batch is durable.
                let is_urgent = lease.is_awaited() || session.backoff.failures() > 0;
                session.unsynced.push(lease, durable);
                if is_urgent {
                    // A write has just ended, so the clock starts again.
                    self.flush(session, true);
                }
                return settled;
            }
            None => self.delivered(lease),
        }
        settled.inspect(|()| self.recovered(session))
    }

    /// Leaves only the delivered events in the lease. The others are dirty, left out or repeats, or go back to the channel.
    async fn remove_undelivered(
        &self,
        lease: &mut Lease,
        screened: Option<&mut Screened>,
        batch: &Batch,
        rejected: &[Rejection],
        repeats: &[usize],
        retry: Option<(Vec<Range<usize>>, Fault)>,
    ) -> Result<(), Fault> {
        let (to_retry, fault) = retry.unzip();
        let mut fates = vec![EventFate::Delivered; batch.len()];
        for &index in repeats {
            fates[index] = EventFate::Repeat;
        }
        for range in to_retry.into_iter().flatten() {
            for fate in fates.iter_mut().take(range.end).skip(range.start) {
                *fate = EventFate::Retried;
            }
        }
        let kept = self.dirty.keep(&self.probe, self.dirty_events(batch, rejected)).await;
        for one in rejected {
            fates[one.index] = if kept.is_ok() { EventFate::Dirty } else { EventFate::Retried };
            lease.note_rejection(one.index, one.reason.as_str());
        }
        if let Some(screened) = screened {
            for index in screened.left_out() {
                fates[index] = EventFate::LeftOut;
            }
            screened.give_back(|index| fates[index] == EventFate::Retried);
        }

        // Given back together at the end, so that another sink cannot be served a later part first.
        let mut unsettled = lease.split_front(0);
        let mut delivered = lease.split_front(0);
        for run in fates.chunk_by(PartialEq::eq) {
            let part = lease.split_front(run.len());
            match run[0] {
                EventFate::Delivered => delivered.append(part),
                EventFate::Dirty => {
                    self.probe.succeeded(|_| {});
                    part.settle(Fate::Dirty);
                }
                // The channel has done its part, so its accounts call that delivered.
                EventFate::LeftOut => {
                    self.probe.succeeded(|counters| counters.filtered += part.events());
                    part.settle(Fate::Delivered);
                }
                EventFate::Repeat => self.settle_as_repeats(part),
                EventFate::Retried => unsettled.append(part),
            }
        }
        self.probe.count(|counters| counters.retried += unsettled.events());
        *lease = delivered;
        fault.map_or(kept, Err)
    }
}
