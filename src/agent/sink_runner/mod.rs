//! The one runner of sinks. It owns leases, deadlines, retry, back-off, pausing, counters and the
//! dirty log, so that a sink only delivers and classifies.

mod line_context;
mod pulling;
mod repeats;
mod screen;
mod settle;
mod stall;
mod unsynced;

#[cfg(test)]
mod tests;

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

use self::line_context::LineContext;
pub use self::line_context::LineContexts;
use self::screen::{Screen, Screened};
use self::unsynced::{SyncOutcome, Unsynced};
use super::group::{GroupMember, MemberState};
use super::handle::{InFlightBatch, Replay, SinkHandle};
use crate::channel::{BatchLimits, Channel, Lease};
use crate::dirty::DirtyLog;
use crate::fault::{Fault, FaultKind};
use crate::retry::Backoff;
use crate::sink::{OnRejection, Outcome, Sink, SinkContext, SinkPlan};
use crate::status::{Phase, Probe};
use crate::text;

/// A sink that failed, is connected again and is given nothing to prove itself with, as a standby is,
/// loses its fault after this long.
const FAULT_EXPIRY: Duration = Duration::from_secs(10);

/// What the runner is told to do. Any command that is sent, even the same again, ends a back-off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunnerCommand {
    Run,
    Pause,
    /// Ends once the batches in flight have their outcomes, and are durable.
    Stop,
}

pub struct SinkRunner {
    pub plan: Arc<dyn SinkPlan>,
    pub probe: Arc<Probe>,
    pub channel: Arc<Channel>,
    pub group_member: GroupMember,
    /// No other sink drains the channel.
    pub is_only_sink: bool,
    pub on_rejection: OnRejection,
    pub dirty: Arc<DirtyLog>,
    pub state_dir: PathBuf,
    pub line_context: Arc<LineContext>,
    pub commands: watch::Receiver<RunnerCommand>,
    pub handle: SinkHandle,
    pub replays: mpsc::Receiver<Replay>,
}

/// What outlasts a fault and a pause.
struct Session {
    sink: Box<dyn Sink>,
    screen: Option<Screen>,
    unsynced: Unsynced,
    backoff: Backoff,
    /// The last failure was in delivering, so connecting again does not show that it is over.
    failed_in_delivery: bool,
    stall: Option<Stall>,
}

/// A rejected event has gone back to the channel. Events go one by one, until one is delivered.
struct Stall {
    since: std::time::Instant,
    fault: Fault,
}

/// Where a batch in flight came from, and so who must hear how it went.
enum BatchOwner {
    Channel(Lease),
    DirtyLog(Replay),
}

/// A batch in flight.
struct Sent {
    /// Before `owner`, so that it is dropped before a lease gives its events back.
    screened: Option<Screened>,
    owner: BatchOwner,
    shown: Arc<InFlightBatch>,
}

type DeliveryFuture = BoxFuture<'static, (Sent, Outcome)>;

impl SinkRunner {
    /// Cancelling `abandon` gives back the batches in flight without waiting for their outcomes.
    pub async fn run(mut self, abandon: CancellationToken) {
        self.probe.announce(format_args!("started, draining {}", self.channel.name()));
        match self.plan.java_class().cloned() {
            Some(class) => self.run_pulling(&class, &abandon).await,
            None => self.run_pushing(&abandon).await,
        }
        self.probe.enter(Phase::Stopped);
    }

    async fn run_pushing(&mut self, abandon: &CancellationToken) {
        let mut is_recalled = true;
        while is_recalled {
            let mut session = self.new_session();
            let recalled = self.handle.recalled();
            is_recalled = tokio::select! {
                biased;
                () = recalled => true,
                _ = abandon.run_until_cancelled(self.run_loop(&mut session)) => false,
            };
            self.close(&mut session).await;
        }
    }

    fn new_session(&self) -> Session {
        let context = SinkContext { probe: self.probe.clone(), state_dir: self.state_dir.clone() };
        let mut sink = self.plan.build(context);
        if self.on_rejection == OnRejection::Stall {
            sink.stop_at_rejections();
        }
        Session {
            sink,
            screen: Screen::of(&*self.plan, &self.line_context),
            unsynced: Unsynced::new(self.plan.deadlines().deliver),
            backoff: self.group_member.backoff(),
            failed_in_delivery: false,
            stall: None,
        }
    }

    async fn run_loop(&mut self, session: &mut Session) {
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
                    let fault = match AssertUnwindSafe(self.work(session)).catch_unwind().await {
                        Ok(Ok(())) => continue,
                        Ok(Err(fault)) => fault,
                        Err(_panic) => {
                            session.failed_in_delivery = true;
                            Fault::new("deliver to", self.plan.target(), "the sink has a bug; see the log")
                        }
                    };
                    let delay = session.backoff.next_delay();
                    self.probe.run_fault().raise(fault);
                    self.group_member.set_state(MemberState::Out);
                    self.close(session).await;
                    self.probe.enter(Phase::BackingOff { until: Timestamp::now() + delay });
                    // `work` may have seen a command and not yet acted on it.
                    if *self.commands.borrow() == RunnerCommand::Run { delay } else { Duration::ZERO }
                }
            };
            if let Ok(Err(_agent_gone)) = tokio::time::timeout(delay, self.commands.changed()).await {
                return;
            }
        }
    }

    /// Prepares the sink and feeds it until a command comes or it must be prepared again. After a
    /// fault, all that has no outcome goes back to the channel.
    async fn work(&mut self, session: &mut Session) -> Result<(), Fault> {
        let deadline = self.plan.deadlines().prepare;
        self.probe.enter(Phase::Connecting);
        if session.screen.is_some() {
            self.line_context.load().await?;
        }
        tokio::select! {
            prepared = tokio::time::timeout(deadline, session.sink.prepare()) => {
                prepared.map_err(|_| no_reply("connect to", &self.plan.target(), deadline))??;
            }
            _ = self.commands.wait_for(|command| *command != RunnerCommand::Run) => return Ok(()),
        }
        if !self.is_only_sink {
            session.sink.stop_holding();
        }
        if !session.failed_in_delivery {
            self.probe.run_fault().clear();
        }
        let has_failed = session.backoff.failures() > 0;
        self.group_member.set_state(if has_failed { MemberState::OnTrial } else { MemberState::Up });
        self.probe.enter(Phase::Running);
        let fed = self.feed(session).await;
        session.failed_in_delivery |= fed.is_err();
        fed
    }

    async fn feed(&mut self, session: &mut Session) -> Result<(), Fault> {
        let usual_limits = self.plan.batch_limits();
        let mut in_flight = FuturesOrdered::<DeliveryFuture>::new();
        let mut winding_down = false;
        let mut fed = Ok(());
        let mut commands = self.commands.clone();
        let mut is_holding = self.plan.holds_batches();
        while !(winding_down && in_flight.is_empty() && session.unsynced.is_empty()) {
            // With a sink and a channel that are always ready, nothing below would ever yield.
            tokio::task::coop::consume_budget().await;
            let is_flushing = session.unsynced.is_flushing();
            if (winding_down && in_flight.is_empty()) || (session.unsynced.is_half_full() && !is_flushing) {
                self.flush(session, in_flight.is_empty());
            }
            let window = if session.stall.is_some() { 1 } else { session.sink.window() };
            let batch_limits = if session.stall.is_some() { BatchLimits::up_to(1) } else { usual_limits };
            let has_room = in_flight.len() < window && !session.unsynced.is_full();
            let may_flush = !session.unsynced.is_empty() && !session.unsynced.is_flushing();
            tokio::select! {
                biased;
                sync_outcome = session.unsynced.next(), if !session.unsynced.is_empty() => {
                    if may_flush && matches!(sync_outcome, SyncOutcome::Overdue) {
                        self.flush(session, in_flight.is_empty());
                    } else {
                        self.settle_unsynced(session, sync_outcome)?;
                        self.show_phase(session, in_flight.is_empty());
                    }
                }
                Some((Sent { screened, owner, shown }, outcome)) = in_flight.next() => {
                    let settled = match owner {
                        BatchOwner::Channel(lease) => self.settle_screened(session, lease, screened, &shown, outcome).await,
                        BatchOwner::DirtyLog(replay) => self.settle_replay(session, replay, outcome).await,
                    };
                    fed = fed.and(settled);
                    if fed.is_err() && !self.plan.holds_batches() {
                        break;
                    }
                    winding_down |= fed.is_err();
                    if !session.unsynced.is_flushing() {
                        self.show_phase(session, in_flight.is_empty());
                    }
                    if in_flight.is_empty() && !self.channel.has_ready_events() {
                        self.probe.count(|counters| counters.batches_empty += 1);
                    }
                }
                _ = self.commands.changed(), if !winding_down => winding_down = true,
                () = commands.wait_for(|command| *command != RunnerCommand::Run).map(drop), if winding_down && is_holding => {
                    is_holding = false;
                    session.sink.stop_holding();
                }
                () = async { tokio::time::sleep(FAULT_EXPIRY).await },
                    if session.failed_in_delivery && in_flight.is_empty() && session.unsynced.is_empty() && self.has_nothing_to_do() =>
                {
                    session.failed_in_delivery = false;
                    self.probe.run_fault().clear();
                }
                () = session.sink.expired(), if !winding_down => winding_down = true,
                owner = next_batch(&mut self.replays, self.group_member.take(&self.channel, &batch_limits)), if has_room && !winding_down => {
                    if in_flight.is_empty() && !session.unsynced.is_flushing() {
                        self.probe.enter(Phase::Writing);
                    }
                    in_flight.push_back(self.send(session, owner, batch_limits.events));
                }
                () = self.channel.flush_wanted(), if may_flush => self.flush(session, in_flight.is_empty()),
            }
        }
        fed
    }

    /// Restarts the phase's clock. During a flush only a sync may do that, or further writes would hide one that hangs.
    fn show_phase(&self, session: &Session, is_idle: bool) {
        self.probe.enter(if is_idle && !session.unsynced.is_flushing() {
            Phase::Running
        } else {
            Phase::Writing
        });
    }

    /// The phase's clock must run on while a write is awaited, or the flush would hide one that hangs.
    fn flush(&self, session: &mut Session, restarts_clock: bool) {
        let was_flushing = session.unsynced.is_flushing();
        if session.unsynced.flush(&mut *session.sink) && !was_flushing && restarts_clock {
            self.probe.enter(Phase::Writing);
        }
    }

    /// Closes the sink, which may still make its last batches durable.
    async fn close(&self, Session { sink, unsynced, .. }: &mut Session) {
        let closing = async {
            unsynced.flush(&mut **sink);
            sink.close().await;
        };
        // A close that hangs or panics is abandoned like any other call.
        let _ =
            tokio::time::timeout(self.plan.close_deadline(), AssertUnwindSafe(closing).catch_unwind()).await;
        for lease in unsynced.finish() {
            self.delivered(lease);
        }
    }

    fn has_nothing_to_do(&self) -> bool {
        self.group_member.membership().is_some() || !self.channel.has_ready_events()
    }

    fn send(&self, session: &mut Session, mut owner: BatchOwner, full_size: usize) -> DeliveryFuture {
        let sent_batch = match &mut owner {
            BatchOwner::DirtyLog(replay) => InFlightBatch::new(replay.batch.clone()),
            BatchOwner::Channel(lease) => {
                // An underflow means that the channel ran short, so the repeats count toward the size.
                let is_complete = lease.events() >= full_size as u64;
                self.hold_back_repeats(&*session.sink, lease);
                let sent_batch = InFlightBatch::new(lease.batch());
                self.handle.show(&sent_batch);
                if !sent_batch.batch.is_empty() {
                    self.probe.count(|counters| {
                        counters.attempted += sent_batch.batch.len() as u64;
                        counters.batches_underflow += u64::from(!is_complete);
                        counters.batches_complete += u64::from(is_complete);
                    });
                }
                sent_batch
            }
        };
        let plan = self.plan.clone();
        let deadline = self.plan.deadlines().deliver;
        let screened = session.screen.as_mut().map(|screen| match &owner {
            BatchOwner::DirtyLog(replay) => screen.replayed(&replay.batch, replay.is_first),
            BatchOwner::Channel(_) => screen.leased(&sent_batch.batch),
        });
        let batch = screened.as_ref().map_or_else(|| sent_batch.batch.clone(), Screened::for_sink);
        let sent = Sent { screened, owner, shown: sent_batch };
        let delivery = match batch.is_empty() {
            true => std::future::ready(Outcome::default()).boxed(),
            false => session.sink.deliver(batch),
        };
        let delivery = tokio::time::timeout(deadline, delivery);
        Box::pin(async move {
            let timed_out = |_| Err(no_reply("deliver to", &plan.target(), deadline)).into();
            let mut outcome = delivery.await.unwrap_or_else(timed_out);
            if let Some(screened) = &sent.screened {
                outcome = screened.widen(outcome);
            }
            (sent, outcome)
        })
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
