//! The one runner of sinks. It owns leases, deadlines, retry, back-off, pausing, counters and the
//! dirty log, so that a sink only delivers and classifies.

use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesOrdered;
use futures_util::{FutureExt, StreamExt};
use jiff::Timestamp;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use super::group::{GroupMember, MemberState};
use super::handle::{InFlightBatch, Replay, SinkHandle};
use crate::channel::{Channel, Fate, Lease};
use crate::dirty::{DirtyEvent, DirtyLog};
use crate::event::Batch;
use crate::fault::{Fault, FaultKind};
use crate::files::append_lines;
use crate::sink::{Outcome, Rejection, Sink, SinkContext, SinkPlan};
use crate::status::{Phase, Probe};
use crate::text;

/// A sink that failed, is connected again and is given nothing to prove itself with, as a standby is,
/// loses its fault after this long.
const FAULT_EXPIRY: Duration = Duration::from_secs(10);

/// What the runner is told to do. Any order that is sent, even the same again, ends a back-off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunnerCommand {
    Run,
    Pause,
    /// Ends once the batches in flight have their outcomes.
    Stop,
}

pub struct SinkRunner {
    pub plan: Arc<dyn SinkPlan>,
    pub probe: Arc<Probe>,
    pub channel: Arc<Channel>,
    pub group_member: GroupMember,
    pub dirty: Arc<DirtyLog>,
    pub state_dir: PathBuf,
    pub commands: watch::Receiver<RunnerCommand>,
    pub handle: SinkHandle,
    pub replays: mpsc::Receiver<Replay>,
}

#[derive(Default)]
struct Failures {
    in_a_row: u32,
    /// The last one was in delivering, so connecting again does not show that it is over.
    in_delivery: bool,
}

/// Where a batch in flight came from, and so who must hear how it went.
enum BatchOwner {
    Channel(Lease),
    DirtyLog(Replay),
}

type DeliveryFuture = BoxFuture<'static, (BatchOwner, Arc<InFlightBatch>, Outcome)>;

impl SinkRunner {
    /// Cancelling `abandon` gives back the batches in flight without waiting for their outcomes.
    pub async fn run(mut self, abandon: CancellationToken) {
        let mut sink =
            self.plan.build(SinkContext { probe: self.probe.clone(), state_dir: self.state_dir.clone() });
        self.channel.drained_by(&self.probe);
        self.probe.announce(format_args!("started, draining {}", self.channel.name()));
        abandon.run_until_cancelled(self.run_loop(&mut *sink)).await;
        close(&mut *sink, &*self.plan).await;
        self.probe.enter(Phase::Stopped);
    }

    async fn run_loop(&mut self, sink: &mut dyn Sink) {
        let mut failures = Failures::default();
        loop {
            let command = *self.commands.borrow_and_update();
            let delay = match command {
                RunnerCommand::Stop => return,
                RunnerCommand::Pause => {
                    self.group_member.set_state(MemberState::Out);
                    self.probe.enter(Phase::Paused);
                    Duration::MAX
                }
                RunnerCommand::Run => {
                    let worked = AssertUnwindSafe(self.work(sink, &mut failures)).catch_unwind().await;
                    let panicked = |_| {
                        Err(Fault::new(
                            "deliver to",
                            self.plan.target(),
                            "the sink has a bug; see standard error",
                        ))
                    };
                    let Err(fault) = worked.unwrap_or_else(panicked) else { continue };
                    failures.in_a_row = failures.in_a_row.saturating_add(1);
                    let delay = self.group_member.penalty(failures.in_a_row);
                    self.probe.run_fault().raise(fault);
                    self.group_member.set_state(MemberState::Out);
                    close(sink, &*self.plan).await;
                    self.probe.enter(Phase::BackingOff { until: Timestamp::now() + delay });
                    // `work` may have seen an order and not yet acted on it.
                    if *self.commands.borrow() == RunnerCommand::Run { delay } else { Duration::ZERO }
                }
            };
            if let Ok(Err(_agent_gone)) = tokio::time::timeout(delay, self.commands.changed()).await {
                return;
            }
        }
    }

    /// Prepares the sink and feeds it until an order comes or it must be prepared again. After a
    /// fault, all that was in flight goes back to the channel.
    async fn work(&mut self, sink: &mut dyn Sink, failures: &mut Failures) -> Result<(), Fault> {
        let (deadline, batch_limits) = (self.plan.deadlines().prepare, self.plan.batch_limits());
        self.probe.enter(Phase::Connecting);
        tokio::select! {
            prepared = tokio::time::timeout(deadline, sink.prepare()) => {
                prepared.map_err(|_| no_reply("connect to", &self.plan.target(), deadline))??;
            }
            _ = self.commands.wait_for(|command| *command != RunnerCommand::Run) => return Ok(()),
        }
        if !failures.in_delivery {
            self.probe.run_fault().clear();
        }
        self.group_member.set_state(if failures.in_a_row > 0 {
            MemberState::OnTrial
        } else {
            MemberState::Up
        });
        self.probe.enter(Phase::Running);

        let mut in_flight = FuturesOrdered::<DeliveryFuture>::new();
        let mut winding_down = false;
        while !(winding_down && in_flight.is_empty()) {
            // With a sink and a channel that are always ready, nothing below would ever yield.
            tokio::task::coop::consume_budget().await;
            let has_room = in_flight.len() < sink.window();
            tokio::select! {
                biased;
                Some((owner, sent_batch, outcome)) = in_flight.next() => {
                    let settled = match owner {
                        BatchOwner::Channel(lease) => self.settle(lease, &sent_batch, outcome).await,
                        BatchOwner::DirtyLog(replay) => self.settle_replay(replay, outcome).await,
                    };
                    failures.in_delivery = settled.is_err();
                    settled?;
                    if std::mem::take(&mut failures.in_a_row) > 0 {
                        self.probe.run_fault().clear();
                        self.group_member.set_state(MemberState::Up);
                    }
                    self.probe.enter(if in_flight.is_empty() { Phase::Running } else { Phase::Writing });
                    if in_flight.is_empty() && !self.channel.has_ready_events() && !self.plan.counts_batches() {
                        self.probe.count(|counters| counters.batches_empty += 1);
                    }
                }
                _ = self.commands.changed(), if !winding_down => winding_down = true,
                () = tokio::time::sleep(FAULT_EXPIRY), if failures.in_delivery && in_flight.is_empty() && self.has_nothing_to_do() => {
                    failures.in_delivery = false;
                    self.probe.run_fault().clear();
                }
                () = sink.expired(), if !winding_down => winding_down = true,
                owner = next_batch(&mut self.replays, self.group_member.take(&self.channel, &batch_limits)), if has_room && !winding_down => {
                    if in_flight.is_empty() {
                        self.probe.enter(Phase::Writing);
                    }
                    in_flight.push_back(self.send(sink, owner, batch_limits.events));
                }
            }
        }
        Ok(())
    }

    fn has_nothing_to_do(&self) -> bool {
        self.group_member.membership().is_some() || !self.channel.has_ready_events()
    }

    fn send(&self, sink: &mut dyn Sink, owner: BatchOwner, full_size: usize) -> DeliveryFuture {
        let sent_batch = match &owner {
            BatchOwner::DirtyLog(replay) => InFlightBatch::new(replay.batch.clone()),
            BatchOwner::Channel(lease) => {
                let sent_batch = InFlightBatch::new(lease.batch());
                self.handle.show(&sent_batch);
                if !self.plan.counts_batches() {
                    self.probe.count(|counters| {
                        counters.attempted += sent_batch.batch.len() as u64;
                        counters.batches_underflow += u64::from(sent_batch.batch.len() < full_size);
                        counters.batches_complete += u64::from(sent_batch.batch.len() >= full_size);
                    });
                }
                sent_batch
            }
        };
        let (plan, deadline) = (self.plan.clone(), self.plan.deadlines().deliver);
        let delivery = tokio::time::timeout(deadline, sink.deliver(sent_batch.batch.clone()));
        Box::pin(async move {
            let timed_out = |_| Err(no_reply("deliver to", &plan.target(), deadline)).into();
            (owner, sent_batch, delivery.await.unwrap_or_else(timed_out))
        })
    }

    /// If any event is to be retried, all stay where they are in the dirty log.
    async fn settle_replay(
        &self,
        replay: Replay,
        Outcome { rejected, retry, .. }: Outcome,
    ) -> Result<(), Fault> {
        let settled = match retry {
            Some((_, fault)) => Err(fault),
            None => self.keep_dirty(&replay.batch, &rejected).await,
        };
        if settled.is_ok() {
            self.probe
                .succeeded(|counters| counters.replayed += (replay.batch.len() - rejected.len()) as u64);
        }
        let _ = replay.rejected.send(settled.clone().map(|()| rejected.len() as u64));
        settled
    }

    async fn keep_dirty(&self, batch: &Batch, rejected: &[Rejection]) -> Result<(), Fault> {
        let events: Vec<_> = batch.iter().collect();
        let dirty = rejected.iter().map(|one| {
            DirtyEvent::new(&self.probe, events[one.index], one.reason.clone())
                .at(one.field.clone(), one.value.clone())
        });
        self.dirty.keep(&self.probe, dirty.collect()).await
    }

    /// Gives each event its fate. Fails if any is to be retried.
    async fn settle(
        &self,
        mut lease: Lease,
        InFlightBatch { batch, sent_at }: &InFlightBatch,
        Outcome { rejected, retry, .. }: Outcome,
    ) -> Result<(), Fault> {
        if retry.is_none() {
            self.probe.tap().offer(batch);
        }
        self.probe.count(|counters| match retry {
            None => counters.latency.record(sent_at.elapsed()),
            Some(_) => counters.batches_retried += 1,
        });
        if rejected.is_empty() && retry.is_none() {
            self.probe.succeeded(|counters| counters.delivered += batch.len() as u64);
            lease.settle(Fate::Delivered);
            return Ok(());
        }
        let (to_retry, fault) = retry.unzip();
        let mut fates = vec![Some(Fate::Delivered); batch.len()];
        for range in to_retry.into_iter().flatten() {
            for fate in fates.iter_mut().take(range.end).skip(range.start) {
                *fate = None;
            }
        }
        let kept = self.keep_dirty(batch, &rejected).await;
        for one in rejected.iter() {
            fates[one.index] = kept.is_ok().then_some(Fate::Dirty);
        }
        for one in rejected.iter() {
            lease.note_rejection(one.index, &one.reason);
        }
        let events: Vec<_> = batch.iter().collect();
        // The events are safe in the dirty log by now, so a failure here holds nothing up.
        if let Some(path) = self.plan.dirty_file().filter(|_| kept.is_ok() && !rejected.is_empty())
            && let Err(error) =
                append_lines(path, rejected.iter().map(|one| events[one.index].body).collect()).await
        {
            self.probe.incident(Fault::io("append to", path.display(), &error));
        }

        // Given back together at the end, so that another sink cannot be served a later part first.
        let mut unsettled = Vec::new();
        for run in fates.chunk_by(PartialEq::eq) {
            let (part, count) = (lease.split_front(run.len()), run.len() as u64);
            match run[0] {
                Some(fate) => {
                    self.probe.succeeded(|counters| {
                        counters.delivered += if fate == Fate::Delivered { count } else { 0 }
                    });
                    part.settle(fate);
                }
                None => {
                    self.probe.count(|counters| counters.retried += count);
                    unsettled.push(part);
                }
            }
        }
        fault.map_or(kept, Err)
    }
}

/// A replay goes first, unless whoever asked for it has stopped waiting. Cancelling it takes nothing.
async fn next_batch(replays: &mut mpsc::Receiver<Replay>, lease: impl Future<Output = Lease>) -> BatchOwner {
    let mut lease = std::pin::pin!(lease);
    loop {
        tokio::select! {
            biased;
            Some(replay) = replays.recv() => if !replay.rejected.is_closed() {
                return BatchOwner::DirtyLog(replay);
            },
            lease = &mut lease => return BatchOwner::Channel(lease),
        }
    }
}

fn no_reply(operation: &str, target: &str, waited: Duration) -> Fault {
    Fault::new(operation, target, format!("no reply within {}", text::duration(waited)))
        .of_kind(FaultKind::NoReply)
}

async fn close(sink: &mut dyn Sink, plan: &dyn SinkPlan) {
    // A close that hangs is abandoned like any other call.
    let _ = tokio::time::timeout(plan.close_deadline(), sink.close()).await;
}
