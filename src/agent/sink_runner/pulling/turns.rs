//! Decides when a pulling sink's `process` is called again, and whether its last turn was a failure.

use std::time::Duration;

use tokio::time::Instant;

use super::session::{NextTurn, Rollback, Session};
use crate::agent::sink_runner::RunnerCommand;
use crate::fault::Fault;
use crate::sink::java::{Caller, TurnEnd};
use crate::text::{self, counted};

/// Between two turns without events. It is also the rest of a sink that asks for one though it got its events: some
/// drop what they cannot write, and rely on that rest to lose little.
const IDLE_INTERVAL: Duration = Duration::from_secs(1);
/// A sink that leaves events waiting is called ever less often, from this interval on.
const SHORTEST_REMINDER: Duration = Duration::from_millis(10);
const IGNORING_TIMEOUT: Duration = Duration::from_secs(10);
/// For a transaction that is left open, while `process` goes on returning.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(600);

impl Session<'_> {
    /// Fails if the instance must be replaced.
    pub fn end_turn(&mut self, end: TurnEnd, caller: Caller) -> Result<(), Fault> {
        let now = Instant::now();
        let was_needed = std::mem::take(&mut self.is_needed);
        self.offer = None;
        let mut turn = NextTurn { caller, earliest: now, latest: now };
        match end {
            TurnEnd::Started => {
                self.is_started = true;
                self.trouble.started(self.runner);
            }
            TurnEnd::Threw(exception) => self.fail_or_end(self.fault(exception))?,
            TurnEnd::LeftOpen(exception) => {
                let cause = exception.map(|text| format!("{text}, and it did not close its transaction"));
                return Err(self.fault(cause));
            }
            _ if self.rollback.is_some() => self.fail_for_rollback()?,
            TurnEnd::Rests => {
                turn.earliest += IDLE_INTERVAL;
                turn.latest += IDLE_INTERVAL;
            }
            TurnEnd::Idle if was_needed => {
                turn.earliest += self.note_ignoring().clamp(SHORTEST_REMINDER, IDLE_INTERVAL);
                turn.latest += IDLE_INTERVAL;
            }
            TurnEnd::Idle => {
                turn.latest += IDLE_INTERVAL;
                if self.handed.is_empty() {
                    self.trouble.idled(self.runner);
                }
            }
        }
        if !self.handed.is_empty() && self.heard_at.elapsed() >= SILENCE_TIMEOUT {
            let lasted = text::duration(SILENCE_TIMEOUT);
            return Err(self.fault(format!("it has left a transaction open for {lasted}")));
        }
        self.next_turn = Some(turn);
        Ok(())
    }

    pub fn fail_for_rollback(&mut self) -> Result<(), Fault> {
        let Some(Rollback { events, .. }) = self.rollback else { return Ok(()) };
        let events = counted(events as u64, "event");
        self.fail_or_end(
            self.fault(format!("it rolled back {events} and threw nothing; the log may say why")),
        )
    }

    /// Returns for how long the sink has asked for no event.
    fn note_ignoring(&mut self) -> Duration {
        let lasted = self.ignoring_since.get_or_insert_with(Instant::now).elapsed();
        // With events of its own, a thread of the sink is busy, and the phase shows for how long.
        if lasted >= IGNORING_TIMEOUT && self.handed.is_empty() {
            self.fail(self.fault("it takes none of the events that wait; the log may say why"));
        }
        lasted
    }

    /// The turn that waits, if one may begin. At a pause or a stop, turns go on until the sink has committed.
    fn allowed_turn(&self) -> Option<&NextTurn> {
        let must_finish = self.command != RunnerCommand::Run && !self.handed.is_empty();
        self.next_turn.as_ref().filter(|_| self.is_serving() || must_finish)
    }

    /// Whether events would begin a turn now.
    pub fn awaits_events(&self, now: Instant) -> bool {
        self.is_serving() && self.allowed_turn().is_some_and(|turn| turn.earliest <= now)
    }

    /// When there is next something to do for the turn that waits.
    pub fn turn_deadline(&self, now: Instant) -> Option<Instant> {
        self.allowed_turn().map(|turn| if turn.earliest > now { turn.earliest } else { turn.latest })
    }

    /// Begins the next turn, if events wait for it.
    pub fn wake(&mut self, now: Instant) {
        let has_events =
            self.offer.is_some() || self.replay.as_ref().is_some_and(|replay| !replay.unsent.is_empty());
        if has_events && self.awaits_events(now) {
            self.is_needed = true;
            self.begin_turn();
        }
    }

    pub fn begin_overdue_turn(&mut self, now: Instant) {
        if self.allowed_turn().is_some_and(|turn| turn.latest <= now) {
            self.begin_turn();
        }
    }

    fn begin_turn(&mut self) {
        if let Some(turn) = self.next_turn.take() {
            self.misses = 0;
            turn.caller.go_on();
        }
    }
}
