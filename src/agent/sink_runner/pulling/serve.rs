//! The loop that serves one instance of a pulling sink.

use std::pin::pin;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::session::{Replaying, Session};
use crate::agent::handle::Replay;
use crate::agent::sink_runner::{RunnerCommand, SinkRunner};
use crate::channel::Lease;
use crate::fault::Fault;
use crate::sink::java::SinkCall;
use crate::text;

/// How long a sink may keep events that it has not taken from other sinks.
const SPARE_TIME: Duration = Duration::from_millis(250);
/// How long a sink that has rolled back gets to throw.
const THROW_TIME: Duration = Duration::from_secs(1);
/// How often to look whether events wait for a sink that is busy with something else.
const LOOK_INTERVAL: Duration = Duration::from_millis(500);
/// How long a pause or a stop waits for a sink that will not commit before its batch is full.
const FINISH_TIME: Duration = Duration::from_secs(5);

enum Wake {
    Call(SinkCall),
    Command(RunnerCommand),
    Replay(Replay),
    Lease(Lease),
    /// A put or a drain waits for room.
    Pressure,
    Deadline,
}

impl Session<'_> {
    /// Returns once the instance is to be stopped, at a command or for a fault.
    pub async fn serve(&mut self) -> Result<(), Fault> {
        let sink = self.sink;
        let mut running = pin!(sink.run());
        while self.command != RunnerCommand::Stop || !self.handed.is_empty() {
            // With a sink and a channel that are always ready, nothing below would ever yield.
            tokio::task::coop::consume_budget().await;
            let now = Instant::now();
            self.replay.take_if(|replaying| replaying.replay.rejected.is_closed());
            self.hand_over();
            self.wake(now);
            self.show(now);
            let wake = tokio::select! {
                biased;
                fault = &mut running => return Err(fault),
                wake = self.next_wake(now) => wake?,
            };
            match wake {
                Wake::Call(SinkCall::Take(_) | SinkCall::Turn(..)) if self.will_not_finish() => {
                    let waited = text::duration(FINISH_TIME);
                    self.runner.probe.announce(format_args!(
                        "has not committed within {waited}, so it is stopped and its events go back"
                    ));
                    break;
                }
                Wake::Call(call) => self.answer(call)?,
                Wake::Command(command) => self.obey(command),
                Wake::Replay(replay) => {
                    let unsent = replay.batch.clone();
                    self.replay = Some(Replaying { uncommitted: unsent.len(), unsent, replay });
                }
                Wake::Lease(lease) => {
                    self.offer = Some(lease);
                    self.spares_since.get_or_insert_with(Instant::now);
                }
                Wake::Pressure => {
                    for waiting in &mut self.takes {
                        waiting.is_pressed = true;
                    }
                }
                Wake::Deadline => self.meet_deadlines(now)?,
            }
        }
        Ok(())
    }

    /// Stops the instance. It gets no more events, and what it does not commit meanwhile goes back.
    pub async fn close(mut self) {
        self.offer = None;
        self.takes.clear();
        self.next_turn = None;
        let (sink, has_committed) = (self.sink, self.has_committed);
        let serving = async {
            while let Ok(call) = sink.next_call().await {
                match call {
                    SinkCall::Commit(commit, caller) => {
                        if self.commit(commit).is_ok() {
                            caller.go_on();
                        }
                    }
                    SinkCall::GiveBack { taken, spares, .. } => drop(self.give_back(&taken, &spares)),
                    SinkCall::Take(_) | SinkCall::Turn(..) => {}
                }
            }
        };
        tokio::select! {
            () = sink.stop(has_committed) => {}
            () = serving => {}
        }
    }

    fn will_not_finish(&self) -> bool {
        self.command != RunnerCommand::Run
            && !self.handed.is_empty()
            && self.commanded_at.elapsed() >= FINISH_TIME
    }

    fn answer(&mut self, call: SinkCall) -> Result<(), Fault> {
        match call {
            SinkCall::Take(take) => self.on_take(take),
            SinkCall::Commit(commit, caller) => {
                self.commit(commit)?;
                caller.go_on();
                self.trouble.committed(self.runner);
            }
            SinkCall::GiveBack { taken, spares, caller } => {
                self.give_back(&taken, &spares)?;
                caller.go_on();
            }
            SinkCall::Turn(end, caller) => self.end_turn(end, caller)?,
        }
        Ok(())
    }

    fn obey(&mut self, command: RunnerCommand) {
        self.command = command;
        self.commanded_at = Instant::now();
        self.trouble.retry_at = None;
        self.ignoring_since = None;
        if command != RunnerCommand::Run {
            self.is_needed = false;
            self.release_spares();
        }
    }

    async fn next_wake(&mut self, now: Instant) -> Result<Wake, Fault> {
        let next_take = self.next_take().map(|take| take.taken);
        let wants_events = next_take.is_some() || self.awaits_events(now);
        let taken = next_take.unwrap_or(0);
        let limits = self.parcel_limits(taken);
        let takes_replay = wants_events && self.replay.is_none() && !self.handed.has_replayed();
        let holds_room = self.takes.iter().any(|waiting| waiting.take.taken > 0 && !waiting.is_pressed);
        let deadline = self.next_deadline(now);

        let SinkRunner { channel, group_member, commands, replays, .. } = &mut *self.runner;
        // The group's turn is for a whole transaction.
        let lease = async {
            if taken > 0 { channel.take(&limits).await } else { group_member.take(channel, &limits).await }
        };
        // A timer would round an instant that has passed up to its next tick.
        let due = async {
            match deadline {
                Some(deadline) if deadline <= now => {}
                Some(deadline) => sleep_until(deadline).await,
                None => std::future::pending().await,
            }
        };
        Ok(tokio::select! {
            biased;
            Ok(()) = commands.changed() => Wake::Command(*commands.borrow_and_update()),
            Some(replay) = replays.recv(), if takes_replay => Wake::Replay(replay),
            lease = lease, if wants_events && self.offer.is_none() => Wake::Lease(lease),
            () = due => Wake::Deadline,
            call = self.sink.next_call() => Wake::Call(call?),
            () = channel.pressed(), if holds_room => Wake::Pressure,
        })
    }

    fn next_deadline(&self, now: Instant) -> Option<Instant> {
        let deadlines = [
            self.trouble.retry_at,
            self.spares_since.map(|since| since + SPARE_TIME),
            self.rollback.as_ref().map(|rollback| rollback.at + THROW_TIME),
            self.turn_deadline(now),
            self.stuck_at.filter(|stuck_at| *stuck_at > now),
            self.is_busy_without_events().then(|| now + LOOK_INTERVAL),
        ];
        let of_takes = self.takes.iter().map(|waiting| self.deadline_of(waiting));
        deadlines.into_iter().flatten().chain(of_takes).min()
    }

    fn is_busy_without_events(&self) -> bool {
        let is_in_turn = self.is_started && self.next_turn.is_none();
        is_in_turn && self.is_serving() && !self.is_needed && self.takes.is_empty() && self.handed.is_empty()
    }

    /// `looked_at` is when the channel was last asked for events.
    fn meet_deadlines(&mut self, looked_at: Instant) -> Result<(), Fault> {
        let now = Instant::now();
        if self.is_busy_without_events() && self.runner.channel.has_ready_events() {
            self.is_needed = self.runner.group_member.membership().is_none_or(|member| member.active);
        }
        self.answer_overdue_takes();
        self.begin_overdue_turn(looked_at);
        self.trouble.retry_at.take_if(|retry_at| *retry_at <= now);
        if self.spares_since.is_some_and(|since| since + SPARE_TIME <= now) {
            self.release_spares();
        }
        if self.rollback.as_ref().is_some_and(|rollback| rollback.at + THROW_TIME <= now) {
            self.fail_for_rollback()?;
        }
        Ok(())
    }
}
