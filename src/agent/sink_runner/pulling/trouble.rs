//! The failures of a pulling sink, which outlast its instances.

use jiff::Timestamp;
use tokio::time::Instant;

use crate::agent::group::MemberState;
use crate::agent::sink_runner::{FAULT_EXPIRY, SinkRunner};
use crate::fault::Fault;
use crate::retry::Backoff;
use crate::status::Phase;

pub struct Trouble {
    backoff: Backoff,
    /// Present during a back-off.
    pub retry_at: Option<Instant>,
    /// Present if the last failure was in delivering, so that starting again does not show that it is over.
    /// The fault then stands at least until this time.
    expires_at: Option<Instant>,
    /// Most events in a transaction. It lets good events pass until the one that the sink fails on is at the head
    /// of the channel, where an operator can skip it.
    pub narrowed_to: Option<usize>,
}

impl Trouble {
    pub fn new(backoff: Backoff) -> Self {
        Self { backoff, retry_at: None, expires_at: None, narrowed_to: None }
    }

    /// Whether the sink has failed, and has committed nothing since.
    pub fn is_on_trial(&self) -> bool {
        self.backoff.failures() > 0
    }

    pub fn fail_to_start(&mut self, runner: &SinkRunner, fault: Fault) {
        let delay = self.backoff.next_delay();
        self.retry_at = Some(Instant::now() + delay);
        runner.probe.run_fault().raise(fault);
        runner.group_member.set_state(MemberState::Out);
        runner.probe.enter(Phase::BackingOff { until: Timestamp::now() + delay });
    }

    pub fn fail_to_deliver(&mut self, runner: &SinkRunner, fault: Fault) {
        self.fail_to_start(runner, fault);
        self.expires_at = self.retry_at.map(|retry_at| retry_at + FAULT_EXPIRY);
        // Only every other try, since some sinks fail on any transaction that is not full.
        self.narrowed_to = self.backoff.failures().is_multiple_of(2).then_some(1);
    }

    pub fn started(&self, runner: &SinkRunner) {
        if self.expires_at.is_none() {
            runner.probe.run_fault().clear();
        }
    }

    /// The sink has had a turn without a failure, and without events.
    pub fn idled(&mut self, runner: &SinkRunner) {
        if self.expires_at.take_if(|at| *at <= Instant::now() && runner.has_nothing_to_do()).is_some() {
            runner.probe.run_fault().clear();
        }
    }

    pub fn committed(&mut self, runner: &SinkRunner) {
        self.backoff.reset();
        self.retry_at = None;
        self.expires_at = None;
        self.narrowed_to = self.narrowed_to.and_then(|most| most.checked_mul(2));
        runner.probe.run_fault().clear();
    }
}
