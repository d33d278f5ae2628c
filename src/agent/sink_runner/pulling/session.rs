//! The state of one instance of a pulling sink, and what it shows of itself.

use std::collections::VecDeque;

use tokio::time::Instant;

use super::handed::Handed;
use super::trouble::Trouble;
use crate::agent::group::MemberState;
use crate::agent::handle::Replay;
use crate::agent::sink_runner::{RunnerCommand, SinkRunner};
use crate::channel::Lease;
use crate::event::Batch;
use crate::fault::{Fault, Reason};
use crate::sink::java::{Caller, JavaSink, Take};
use crate::status::Phase;

/// An instance that has never committed is replaced after so many failures. Any other is kept, as Flume keeps it,
/// because it may hold committed events that it has not written yet.
const FAILURES_OF_A_NEW_INSTANCE: u32 = 3;
/// The same where a new instance has not helped. That is about a minute, since each start and stop fills the log.
const FAILURES_OF_A_SUCCESSOR: u32 = 12;

pub struct Session<'a> {
    pub runner: &'a mut SinkRunner,
    pub sink: &'a JavaSink,
    pub trouble: &'a mut Trouble,
    pub command: RunnerCommand,
    pub commanded_at: Instant,
    pub is_started: bool,
    pub has_committed: bool,
    failures_left: u32,

    pub handed: Handed,
    /// Leased to wake the sink, and kept for its next take.
    pub offer: Option<Lease>,
    pub replay: Option<Replaying>,
    /// When the offer or the latest parcel was made, unless the spares have been asked back since.
    pub spares_since: Option<Instant>,

    pub takes: VecDeque<WaitingTake>,
    /// Takes in a row that got nothing.
    pub misses: usize,
    /// When the sink last took, committed or rolled back.
    pub heard_at: Instant,
    /// A rollback that becomes a fault of its own, unless the sink throws soon and so tells the cause.
    pub rollback: Option<Rollback>,

    /// Absent while the sink is in `process`.
    pub next_turn: Option<NextTurn>,
    /// Events wait for this turn, and it has not asked for them.
    pub is_needed: bool,
    /// When the first turn in a row ended like that.
    pub ignoring_since: Option<Instant>,

    /// When a write will have lasted so long that the rest of the group goes on without this sink.
    pub stuck_at: Option<Instant>,
    shown: Option<Shown>,
}

pub struct Replaying {
    pub replay: Replay,
    pub unsent: Batch,
    pub uncommitted: usize,
}

pub struct WaitingTake {
    pub take: Take,
    pub since: Instant,
    /// A put or a drain waits for the events that it has.
    pub is_pressed: bool,
}

pub struct Rollback {
    pub at: Instant,
    pub events: usize,
}

pub struct NextTurn {
    pub caller: Caller,
    /// From when events begin it.
    pub earliest: Instant,
    /// When it begins without any, since sinks also flush by the clock.
    pub latest: Instant,
}

#[derive(PartialEq)]
struct Shown {
    phase: Phase,
    heard_at: Option<Instant>,
}

impl<'a> Session<'a> {
    pub fn new(runner: &'a mut SinkRunner, sink: &'a JavaSink, trouble: &'a mut Trouble) -> Self {
        let now = Instant::now();
        let command = *runner.commands.borrow_and_update();
        let failures_left =
            if trouble.is_on_trial() { FAILURES_OF_A_SUCCESSOR } else { FAILURES_OF_A_NEW_INSTANCE };
        Self {
            runner,
            sink,
            trouble,
            command,
            commanded_at: now,
            is_started: false,
            has_committed: false,
            failures_left,
            handed: Handed::default(),
            offer: None,
            replay: None,
            spares_since: None,
            takes: VecDeque::new(),
            misses: 0,
            heard_at: now,
            rollback: None,
            next_turn: None,
            is_needed: false,
            ignoring_since: None,
            stuck_at: None,
            shown: None,
        }
    }

    /// Whether the sink may be given events.
    pub fn is_serving(&self) -> bool {
        self.command == RunnerCommand::Run && self.trouble.retry_at.is_none() && self.rollback.is_none()
    }

    pub fn fault(&self, cause: impl Into<Reason>) -> Fault {
        Fault::because("deliver to", self.runner.plan.target(), cause.into())
    }

    /// Begins a back-off.
    pub fn fail(&mut self, fault: Fault) {
        self.rollback = None;
        self.shown = None;
        self.release_spares();
        if let Some(Replaying { replay, .. }) = self.replay.take() {
            let _ = replay.rejected.send(Err(fault.clone()));
        }
        if self.is_started {
            self.trouble.fail_to_deliver(self.runner, fault);
        } else {
            self.trouble.fail_to_start(self.runner, fault);
        }
    }

    /// As [`Self::fail`], but returns the fault if it is time for a new instance.
    pub fn fail_or_end(&mut self, fault: Fault) -> Result<(), Fault> {
        self.failures_left = self.failures_left.saturating_sub(1);
        if !self.has_committed && self.failures_left == 0 {
            return Err(fault);
        }
        self.fail(fault);
        Ok(())
    }

    pub fn release_spares(&mut self) {
        self.offer = None;
        if self.spares_since.take().is_some() && !self.handed.is_empty() {
            self.sink.release_spares();
        }
    }

    /// Tells the operator's handle, the probe and the group how things stand.
    pub fn show(&mut self, now: Instant) {
        self.handed.show(&self.runner.handle);
        self.show_phase(now);
        let has_events = self.offer.is_some() || !self.handed.is_empty();
        let is_stuck = self.stuck_at.is_some_and(|stuck_at| stuck_at <= now);
        if !self.is_serving() || is_stuck || (self.trouble.is_on_trial() && has_events) {
            self.runner.group_member.set_state(MemberState::Out);
        } else if self.is_started {
            let state = if self.trouble.is_on_trial() { MemberState::OnTrial } else { MemberState::Up };
            self.runner.group_member.set_state(state);
        }
    }

    fn show_phase(&mut self, now: Instant) {
        let waits_for_more = self.takes.iter().any(|waiting| waiting.take.taken > 0);
        let phase = match self.command {
            RunnerCommand::Pause if self.handed.is_empty() => Phase::Paused,
            _ if self.trouble.retry_at.is_some() => return,
            _ if !self.is_started => Phase::Starting,
            _ if self.is_needed || (!self.handed.is_empty() && !waits_for_more) => Phase::Writing,
            _ => Phase::Running,
        };
        // Each call of the sink restarts the clock by which a write is seen to hang.
        let is_writing = phase == Phase::Writing;
        let shown = Shown { phase, heard_at: is_writing.then_some(self.heard_at) };
        if self.shown.as_ref() != Some(&shown) {
            self.runner.probe.enter(shown.phase.clone());
            self.stuck_at = is_writing.then(|| now + self.runner.plan.deadlines().deliver);
            self.shown = Some(shown);
        }
    }
}
