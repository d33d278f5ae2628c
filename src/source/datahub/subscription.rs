//! The shards that this source holds, how far each is safe, and its place in the consumer group.
//! It outlives the readers, so a reload reads nothing twice.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::time::Instant;

use super::plan::Plan;
use super::seek::locate;
use crate::checkpoint::{
    AnyCheckpoint, ApplyError, Checkpoint, CheckpointStore, InputKind, Inputs, Move, Progress, StartFrom,
    Undo,
};
use crate::event::StreamId;
use crate::fault::{Fault, FaultContext};
use crate::files;
use crate::status::{InputReset, Lag, Probe, ResetTarget};
use crate::wire::datahub::{Error, Member, Offset, Offsets, ShardId, code};

const VERSION: u32 = 1;
pub const PARALLEL_REQUESTS: usize = 8;
const PROMPT_COMMIT: Duration = Duration::from_secs(1);
/// A service that is down must not hold up the agent's exit for long.
const SAVE_DEADLINE: Duration = Duration::from_secs(10);

/// One session on one shard. A new session is a new input, so older receipts cannot touch it. What is
/// `committed` has the version and the session that a commit must repeat.
#[derive(Default)]
pub struct ShardSession {
    /// Changes when the topic is made again, or the shard's offset is reset.
    reading: String,
    /// When the end of the shard was last learnt.
    pub end_seen_at: Option<Instant>,
    /// The shard is closed, and all of it has been read.
    pub has_ended: bool,
    /// Since when the group has wanted the shard back.
    pub recalled_at: Option<Instant>,
}

impl ShardSession {
    fn new(topic_created: Option<i64>, opened: Offset) -> Self {
        let reading = match topic_created.zip(opened.version) {
            Some((created, version)) => format!("created {created}, version {version}"),
            None => StreamId::random().to_string(),
        };
        Self { reading, ..Self::default() }
    }
}

impl InputKind for ShardSession {
    type Key = ShardId;
    type Position = Offset;

    const LAG: fn(u64) -> Lag = Lag::Records;

    fn offset(offset: Offset) -> u64 {
        offset.next()
    }

    fn content_id(&self) -> Option<String> {
        Some(self.reading.clone())
    }

    fn saved_form(_: Offset) -> Option<Offset> {
        None
    }

    fn name(&self, shard: &ShardId) -> String {
        format!("shard {shard}")
    }

    fn is_awaited(&self) -> bool {
        self.has_ended || self.recalled_at.is_some()
    }
}

impl Progress<ShardSession> {
    /// All that was read is safe and committed.
    pub fn is_committed(&self) -> bool {
        self.is_settled() && self.uncommitted().is_none()
    }

    pub fn note_end(&mut self, next: u64) {
        self.end = Some(next);
        self.detail.end_seen_at = Some(Instant::now());
    }

    fn uncommitted(&self) -> Option<Offset> {
        let Offset { sequence, timestamp, .. } = self.safe();
        self.committed.filter(|old| old.sequence != sequence).map(|old| Offset { sequence, timestamp, ..old })
    }
}

/// Kept for the subscription and not for the source, which may be renamed.
#[derive(Default, Serialize, Deserialize)]
struct StartTimeRecord {
    version: u32,
    /// The last `startTime` that was honoured.
    start_time: Option<Timestamp>,
    /// Only the first release wrote it.
    #[serde(skip_serializing)]
    undo: Option<Undo<ShardSession>>,
}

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
    pub start_time_path: PathBuf,
    pub membership: tokio::sync::Mutex<Membership>,
    /// The shards that are held.
    pub shards: Arc<Inputs<ShardSession>>,
}

impl Checkpoint<Subscription> {
    /// Resets the subscription to `startTime`, unless that was done for this value before. Blocks.
    pub fn honour_start_time(&self) -> Result<(), Fault> {
        let Some(time) = self.plan().start_time else { return Ok(()) };
        if self.read_start_time_record()?.start_time != Some(time) {
            let done = self.reset(ResetTarget::Time(time), true)?;
            self.probe.announce(format_args!("reset {done}, for datahub.startTime"));
            let record = StartTimeRecord { version: VERSION, start_time: Some(time), undo: None };
            files::replace_json(&self.start_time_path, &record)
                .context("write", self.start_time_path.display())?;
        }
        Ok(())
    }
}

impl Subscription {
    pub fn plan(&self) -> Arc<Plan> {
        self.plan.lock().clone()
    }

    fn read_start_time_record(&self) -> Result<StartTimeRecord, Fault> {
        let read =
            files::read_versioned(&self.start_time_path, VERSION).and_then(|stored| Ok(stored.transpose()?));
        read.map(Option::unwrap_or_default).context("read", self.start_time_path.display())
    }

    /// Opens a session on each of these shards, none of which is held.
    pub async fn open(&self, shards: &[ShardId]) -> Result<(), Error> {
        let plan = self.plan();
        let topic_created = plan.client.creation_time().await?;
        for (shard, offset) in plan.client.open_offsets(&plan.settings.subscription, shards).await? {
            // Nobody has read it under this subscription, so what is remembered is of an earlier one.
            if offset.session_id.is_none_or(|session| session <= 1) {
                self.shards.forget(&shard);
            }
            let input =
                self.shards.add(shard, offset, StartFrom::Saved, ShardSession::new(topic_created, offset));
            input.lock().committed = Some(offset);
            input.reserve_without_end();
        }
        Ok(())
    }

    /// Commits what is safe. A shard whose session is over is let go, which is no failure.
    pub async fn commit(&self, membership: &mut Membership) -> Result<(), Error> {
        let is_over = |error: &Error| {
            [code::OFFSET_RESET, code::SESSION_CHANGED, code::SESSION_CLOSED].contains(&error.code())
        };
        let due: Offsets = self
            .shards
            .all()
            .iter()
            .filter_map(|input| Some((input.key, input.lock().uncommitted()?)))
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
        self.shards.retain(|input| !shards.contains(&input.key));
        self.shards.wake_reader();
    }

    /// Lets go of every shard and leaves the group. If that fails, the membership times out.
    pub async fn withdraw(&self, membership: &mut Membership) {
        self.shards.retain(|_| false);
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
        for (shard, offset) in offsets {
            if let Some(input) = self.shards.get(&shard) {
                input.lock().committed = Some(offset);
            }
        }
        Ok(())
    }

    async fn shard_move(
        &self,
        shard: ShardId,
        stored: Offset,
        target: ResetTarget,
        undo: &Undo<ShardSession>,
    ) -> Result<Move<ShardSession>, Error> {
        let (mut safe, mut read) = (stored, stored);
        // For a shard that is held here, both may be ahead of what is committed.
        if let Some(input) = self.shards.get(&shard)
            && let progress = input.lock()
            && progress.committed.is_some_and(|committed| committed.version == stored.version)
        {
            safe = progress.safe();
            read = progress.read();
        }
        let located = locate(&self.plan(), shard, target, undo.get(&shard.to_string()).copied()).await?;
        let to = located.kept(located.to);
        let shown =
            InputReset { input: format!("shard {shard}"), from: located.kept(read).next(), to: to.next() };
        Ok(Move { key: shard, safe: located.kept(safe), to, shown })
    }
}

impl CheckpointStore for Subscription {
    type Input = ShardSession;

    fn inputs(&self) -> &Inputs<ShardSession> {
        &self.shards
    }

    fn subject(&self) -> String {
        self.plan().subject()
    }

    fn save_interval(&self) -> Duration {
        let settings = &self.plan().settings;
        if settings.auto_commit { settings.commit_interval.0.max(PROMPT_COMMIT) } else { PROMPT_COMMIT }
    }

    fn save(&self) -> Result<(), Fault> {
        let saving = async { self.commit(&mut *self.membership.lock().await).await };
        let saved = Handle::current().block_on(tokio::time::timeout(SAVE_DEADLINE, saving));
        (saved.unwrap_or_else(|late| Err(Error::Io(late.into()))))
            .map_err(|error| error.fault("commit the offsets of", self.subject()))
    }

    fn seek(&self, target: ResetTarget, undo: &Undo<ShardSession>) -> Result<Vec<Move<ShardSession>>, Fault> {
        let plan = self.plan();
        target.check_for_server().map_err(|cause| Fault::new("reset", plan.subject(), cause))?;
        let moves = Handle::current().block_on(async {
            let shards: Vec<_> = plan.client.shards().await?.shards.iter().map(|shard| shard.id).collect();
            let offsets = plan.client.offsets(&plan.settings.subscription, &shards).await?;
            let looks =
                offsets.into_iter().map(|(shard, stored)| self.shard_move(shard, stored, target, undo));
            futures_util::stream::iter(looks).buffered(PARALLEL_REQUESTS).try_collect().await
        });
        moves.map_err(|error: Error| error.fault("reset", plan.subject()))
    }

    fn apply(&self, moves: &[Move<ShardSession>]) -> Result<(), ApplyError> {
        let plan = self.plan();
        let offsets = moves.iter().map(|one| (one.key, one.to)).collect();
        let applied = Handle::current().block_on(async {
            let membership = &mut *self.membership.lock().await;
            plan.client.reset_offsets(&plan.settings.subscription, &offsets).await?;
            self.restart_inputs(moves);
            self.withdraw(membership).await;
            Ok(())
        });
        self.shards.wake_reader();
        applied.map_err(|error| match error {
            Error::Refused(_) => ApplyError::Refused(error.fault("reset", plan.subject())),
            _ => ApplyError::Failed(error.fault("reset", plan.subject())),
        })
    }

    fn migrate_undo(&self) -> Result<Option<Undo<ShardSession>>, Fault> {
        Ok(self.read_start_time_record()?.undo)
    }

    fn close(&self) -> Result<(), Fault> {
        let saved = self.save();
        let leaving = async { self.withdraw(&mut *self.membership.lock().await).await };
        let _ = Handle::current().block_on(tokio::time::timeout(SAVE_DEADLINE / 2, leaving));
        saved
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_frozen_record_opens_with_its_undo() {
        let frozen = include_bytes!("../../../tests/frozen/datahub-resets-v1.json");
        let record: StartTimeRecord = files::parse_versioned(frozen, VERSION).unwrap().unwrap();
        assert_eq!(record.start_time, "2026-01-15T08:30:00Z".parse().ok());
        assert_eq!(record.undo.unwrap()[&ShardId(0).to_string()], Offset::before(42, 1_768_465_800_123));
    }
}
