//! Host policy: which sink of a group takes the next batch, and how long a failed one rests.
//!
//! Every sink has its own runner, which asks its [`GroupMember`] before each take. So a member that hangs
//! holds up only the batches that it has.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use super::plan::GroupPlan;
use crate::channel::{BalanceOrder, BatchLimits, Channel, Lease};
use crate::retry::Backoff;
use crate::sink::Policy;
use crate::status::{Membership, Timeline};

const FIRST_PENALTY: Duration = Duration::from_secs(2);
/// A lower `maxpenalty` would have a dead host tried without a break.
const MIN_PENALTY: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemberState {
    Up,
    /// It failed, and has connected again. It gets one batch, while the others carry on.
    OnTrial,
    /// Failed or paused, or on trial with its batch still out.
    Out,
}

#[derive(Debug)]
struct MemberEntry {
    name: String,
    channel: String,
    priority: Option<i64>,
    state: MemberState,
    /// It is waiting for a batch.
    is_waiting: bool,
    has_turn: bool,
}

#[derive(Debug)]
struct GroupState {
    name: String,
    policy: Option<Policy>,
    entries: Vec<MemberEntry>,
    /// Under failover, the last member that was the best one up.
    leader: Option<usize>,
    timeline: Arc<Timeline>,
}

impl GroupState {
    /// Of equal priorities, the one listed first wins.
    fn best(&self, is_eligible: impl Fn(MemberState) -> bool) -> Option<usize> {
        let eligible = self.entries.iter().enumerate().filter(|(_, entry)| is_eligible(entry.state));
        eligible.rev().max_by_key(|(_, entry)| entry.priority).map(|(index, _)| index)
    }

    /// Gives out the turns again after the member at `changed` has changed.
    fn assign_turns(&mut self, changed: usize) {
        match self.policy {
            None => self.entries[changed].has_turn = true,
            Some(Policy::Failover { .. }) => {
                let best = self.best(|state| state != MemberState::Out);
                for (index, entry) in self.entries.iter_mut().enumerate() {
                    entry.has_turn = Some(index) == best;
                }
                self.note_leader();
            }
            Some(Policy::Balance { order, .. }) => {
                // Members may drain different channels, and an empty one must not hold up the rest.
                let count = self.entries.len();
                let mut takers: Vec<usize> = (1..=count).map(|step| (changed + step) % count).collect();
                takers.retain(|&index| self.entries[index].channel == self.entries[changed].channel);
                takers.retain(|&index| {
                    let entry = &mut self.entries[index];
                    let can_take = entry.is_waiting && entry.state != MemberState::Out;
                    entry.has_turn &= can_take;
                    can_take
                });
                if !takers.is_empty() && takers.iter().all(|&index| !self.entries[index].has_turn) {
                    self.entries[takers[order.pick(0, takers.len())]].has_turn = true;
                }
            }
        }
    }

    fn note_leader(&mut self) {
        let Some(leader) = self.best(|state| state == MemberState::Up) else { return };
        let Some(former) = self.leader.replace(leader).filter(|&former| former != leader) else { return };
        let from = &self.entries[former];
        let to = &self.entries[leader];
        let verb = if from.state == MemberState::Up { "returned" } else { "failed over" };
        let text = format!("{verb} from {} to {}", from.name, to.name);
        tracing::warn!("group {} {text}", self.name);
        self.timeline.record(&self.name, &text);
    }
}

/// One sink's place in its group.
#[derive(Clone)]
pub struct GroupMember {
    table: watch::Sender<GroupState>,
    index: usize,
}

impl GroupMember {
    /// One for each sink, in order.
    pub fn all(group: &GroupPlan, timeline: Arc<Timeline>) -> Vec<Self> {
        let entries = group.members.iter().map(|member| MemberEntry {
            name: member.component.name.clone(),
            channel: member.channel.clone(),
            priority: member.priority,
            // Trusted from the start, so that a standby takes nothing while the preferred one connects.
            state: MemberState::Up,
            is_waiting: false,
            has_turn: false,
        });
        let mut table = GroupState {
            name: group.name.clone(),
            policy: group.policy,
            entries: entries.collect(),
            leader: None,
            timeline,
        };
        table.assign_turns(0);
        let table = watch::Sender::new(table);
        (0..group.members.len()).map(|index| Self { table: table.clone(), index }).collect()
    }

    pub fn set_state(&self, state: MemberState) {
        self.change(|entry| std::mem::replace(&mut entry.state, state) != state);
    }

    /// Waits for this member's turn and for events. Cancelling it takes nothing.
    pub async fn take(&self, channel: &Arc<Channel>, batch_limits: &BatchLimits) -> Lease {
        if self.table.borrow().policy.is_none() {
            return channel.take(batch_limits).await;
        }
        let _waiting = WaitingGuard::begin(self);
        let mut table = self.table.subscribe();
        loop {
            let has_turn = table.borrow_and_update().entries[self.index].has_turn;
            tokio::select! {
                biased;
                _ = table.changed() => {}
                lease = channel.take(batch_limits), if has_turn => {
                    self.change(|entry| {
                        let was_on_trial = entry.state == MemberState::OnTrial;
                        if was_on_trial {
                            entry.state = MemberState::Out;
                        }
                        was_on_trial
                    });
                    return lease;
                }
            }
        }
    }

    /// How long this member stays out after each failure.
    pub fn backoff(&self) -> Backoff {
        match self.table.borrow().policy {
            Some(
                Policy::Failover { max_penalty } | Policy::Balance { max_penalty: Some(max_penalty), .. },
            ) => Backoff::new(FIRST_PENALTY, max_penalty.max(MIN_PENALTY)),
            _ => Backoff::default(),
        }
    }

    pub fn membership(&self) -> Option<Membership> {
        let table = self.table.borrow();
        let entry = &table.entries[self.index];
        let (policy, is_chosen) = match table.policy? {
            Policy::Failover { .. } => ("failover", table.leader == Some(self.index)),
            Policy::Balance { order: BalanceOrder::RoundRobin, .. } => ("round robin", true),
            Policy::Balance { order: BalanceOrder::Random, .. } => ("random", true),
        };
        let active = is_chosen && entry.state == MemberState::Up;
        Some(Membership {
            group: table.name.clone(),
            policy: policy.into(),
            priority: entry.priority,
            active,
        })
    }

    /// `change` tells whether it changed anything. The others are woken only if the turns moved.
    fn change(&self, change: impl FnOnce(&mut MemberEntry) -> bool) {
        let turns = |table: &GroupState| Vec::from_iter(table.entries.iter().map(|entry| entry.has_turn));
        self.table.send_if_modified(|table| {
            if !change(&mut table.entries[self.index]) {
                return false;
            }
            let before = turns(table);
            table.assign_turns(self.index);
            turns(table) != before
        });
    }
}

struct WaitingGuard<'a>(&'a GroupMember);

impl<'a> WaitingGuard<'a> {
    fn begin(group_member: &'a GroupMember) -> Self {
        group_member.change(|entry| !std::mem::replace(&mut entry.is_waiting, true));
        Self(group_member)
    }
}

impl Drop for WaitingGuard<'_> {
    fn drop(&mut self) {
        self.0.change(|entry| std::mem::take(&mut entry.is_waiting));
    }
}
