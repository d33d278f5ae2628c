//! The shards that this source holds, how far each is safe, and its place in the consumer group.
//! As a tracker it outlives the readers, so a reload reads nothing twice.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::Plan;
use crate::channel::Receipt;
use crate::fault::Fault;
use crate::source::frontier::Frontier;
use crate::source::tracker::{Tracker, furthest_behind};
use crate::status::{Position, Probe, Reset};
use crate::wire::datahub::{Error, Member, Offset, Offsets, ShardId, code};

const PROMPT_COMMIT: Duration = Duration::from_secs(1);
/// A service that is down must not hold up the agent's exit for long.
const SAVE_DEADLINE: Duration = Duration::from_secs(10);

/// One session on one shard. A new session has a new `Progress`, so older receipts cannot touch it.
pub struct Progress {
    /// As the service has it, with the version and the session that a commit must repeat.
    pub committed: Offset,
    pub frontier: Frontier<Offset>,
    pub read: Offset,
    /// The number of the next record to be written, and when that was learnt.
    pub end: Option<(u64, Instant)>,
    /// The shard is closed, and all of it has been read.
    pub has_ended: bool,
    /// Since when the group has wanted the shard back.
    pub recalled_at: Option<Instant>,
}

impl Progress {
    pub fn new(opened: Offset) -> Self {
        Self {
            committed: opened,
            frontier: Frontier::new(opened),
            read: opened,
            end: None,
            has_ended: false,
            recalled_at: None,
        }
    }

    /// All that was read is safe and committed.
    pub fn is_committed(&self) -> bool {
        self.frontier.is_settled() && self.uncommitted().is_none()
    }

    fn uncommitted(&self) -> Option<Offset> {
        let Offset { sequence, timestamp, .. } = *self.frontier.safe();
        (sequence != self.committed.sequence).then_some(Offset { sequence, timestamp, ..self.committed })
    }
}

pub type Held = Arc<Mutex<Progress>>;

/// Whoever changes sessions, offsets or the membership holds this, so that no two cross.
#[derive(Default)]
pub struct Membership {
    pub member: Option<Member>,
    /// Shards that another reader has opened, and when that was noticed.
    pub taken: BTreeMap<ShardId, Instant>,
}

pub struct Subscription {
    pub plan: Mutex<Arc<Plan>>,
    pub probe: Arc<Probe>,
    /// Where resets are recorded.
    pub journal: PathBuf,
    pub membership: tokio::sync::Mutex<Membership>,
    pub held: Mutex<BTreeMap<ShardId, Held>>,
    /// No coordinator runs, and none may ever again.
    pub is_retired: AtomicBool,
    /// The coordinator has something to do.
    pub attention: Notify,
    pub changed: Notify,
}

impl Subscription {
    pub fn new(plan: Arc<Plan>, probe: Arc<Probe>, journal: PathBuf) -> Self {
        Self {
            plan: plan.into(),
            probe,
            journal,
            membership: Default::default(),
            held: Mutex::default(),
            is_retired: false.into(),
            attention: Notify::new(),
            changed: Notify::new(),
        }
    }

    pub fn plan(&self) -> Arc<Plan> {
        self.plan.lock().clone()
    }

    /// The held shards that `is_wanted` picks.
    pub fn shards(&self, is_wanted: impl Fn(&Progress) -> bool) -> Vec<ShardId> {
        self.held.lock().iter().filter(|(_, held)| is_wanted(&held.lock())).map(|(shard, _)| *shard).collect()
    }

    /// Whether `held` is still the session on its shard.
    pub fn holds(&self, shard: ShardId, held: &Held) -> bool {
        self.held.lock().get(&shard).is_some_and(|now| Arc::ptr_eq(now, held))
    }

    /// Notes a put that ends with the record `last`. Its receipt moves the safe position.
    pub fn receipt(self: &Arc<Self>, held: &Held, last: Offset) -> Receipt {
        let ticket = {
            let mut progress = held.lock();
            progress.read = last;
            progress.frontier.issue()
        };
        let (subscription, held) = (self.clone(), held.clone());
        Receipt::until_safe(move |is_safe| {
            if !is_safe {
                return;
            }
            let mut progress = held.lock();
            progress.frontier.resolve(ticket, last);
            if progress.frontier.is_settled() && (progress.has_ended || progress.recalled_at.is_some()) {
                subscription.attention.notify_one();
            }
            subscription.changed.notify_one();
        })
    }

    /// Commits what is safe. A shard whose session is over is let go, which is no failure.
    pub async fn commit(&self, membership: &mut Membership) -> Result<(), Error> {
        let is_over = |error: &Error| {
            [code::OFFSET_RESET, code::SESSION_CHANGED, code::SESSION_CLOSED].contains(&error.code())
        };
        let due: Offsets = (self.held.lock().iter())
            .filter_map(|(shard, held)| Some((*shard, held.lock().uncommitted()?)))
            .collect();
        match self.send_commit(due.clone()).await {
            Err(error) if is_over(&error) => {}
            result => return result,
        }
        // The refusal does not say which shard it is about.
        for (shard, offset) in due {
            match self.send_commit([(shard, offset)].into()).await {
                Err(error) if error.code() == code::OFFSET_RESET => self.follow_reset(&[shard]),
                Err(error) if is_over(&error) => {
                    self.probe.warn(&format!(
                        "lost shard {shard} to another reader, which may repeat its last events"
                    ));
                    membership.taken.insert(shard, Instant::now());
                    self.release(&[shard]);
                }
                result => result?,
            }
        }
        Ok(())
    }

    pub fn follow_reset(&self, shards: &[ShardId]) {
        if !shards.is_empty() {
            self.probe.announce(format_args!(
                "follows a reset of {} that was made elsewhere",
                self.plan().subject()
            ));
            self.release(shards);
        }
    }

    /// Forgets the sessions. The coordinator opens new ones where it still should.
    pub fn release(&self, shards: &[ShardId]) {
        self.held.lock().retain(|shard, _| !shards.contains(shard));
        self.attention.notify_one();
    }

    /// Lets go of every shard and leaves the group. If that fails, the membership times out.
    pub async fn withdraw(&self, membership: &mut Membership) {
        self.held.lock().clear();
        let plan = self.plan();
        if let Some(member) = membership.member.take()
            && let Err(error) = plan.client.leave(&plan.settings.subscription, &member).await
        {
            tracing::debug!("{} could not leave its group: {error}", self.probe);
        }
    }

    async fn send_commit(&self, offsets: Offsets) -> Result<(), Error> {
        let plan = self.plan();
        if !offsets.is_empty() {
            plan.client.commit_offsets(&plan.settings.subscription, &offsets).await?;
        }
        let held = self.held.lock();
        for (progress, offset) in
            offsets.iter().filter_map(|(shard, offset)| Some((held.get(shard)?, offset)))
        {
            progress.lock().committed = *offset;
        }
        Ok(())
    }
}

impl Tracker for Subscription {
    fn changed(&self) -> &Notify {
        &self.changed
    }

    fn save_interval(&self) -> Duration {
        let settings = &self.plan().settings;
        if settings.auto_commit { settings.commit_interval.0.max(PROMPT_COMMIT) } else { PROMPT_COMMIT }
    }

    fn save(&self) -> Result<(), Fault> {
        let saving = async {
            let membership = &mut *self.membership.lock().await;
            self.commit(membership).await?;
            // A reload has removed the source, so its shards are better off with the others.
            if self.is_retired.load(Ordering::Acquire)
                && self.shards(|progress| !progress.is_committed()).is_empty()
            {
                self.withdraw(membership).await;
            }
            Ok(())
        };
        let saved = Handle::current().block_on(tokio::time::timeout(SAVE_DEADLINE, saving));
        (saved.unwrap_or_else(|late| Err(Error::Io(late.into()))))
            .map_err(|error| error.fault("commit the offsets of", self.plan().subject()))
    }

    fn close(&self) {
        let leaving = async { self.withdraw(&mut *self.membership.lock().await).await };
        let _ = Handle::current().block_on(tokio::time::timeout(SAVE_DEADLINE / 2, leaving));
    }

    fn positions(&self) -> Vec<Position> {
        let held = self.held.lock();
        let positions = held.iter().map(|(shard, held)| {
            let progress = held.lock();
            let (saved, read) = (progress.committed.next(), progress.read.next());
            let end = progress.end.map(|(end, _)| end.max(read));
            (
                end.unwrap_or(read).saturating_sub(saved),
                (shard, Position { saved, read, end, ..Position::default() }),
            )
        });
        furthest_behind(positions, |(shard, position)| Position {
            input: format!("shard {shard}"),
            ..position
        })
    }

    fn reset(self: Arc<Self>) -> Option<Arc<dyn Reset>> {
        (!self.is_retired.load(Ordering::Acquire)).then_some(self)
    }
}
