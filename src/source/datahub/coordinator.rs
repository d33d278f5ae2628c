//! Decides which shards are read: it keeps up the membership of the group, opens a session on each
//! shard that it gains, and hands one back only when what was read from it is committed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::plan::Plan;
use super::reader::{Reader, Shared};
use super::subscription::{Membership, PARALLEL_REQUESTS, ShardSession, Subscription};
use crate::checkpoint::{Checkpoint, Input, InputKind, Progress};
use crate::fault::Fault;
use crate::source::Context;
use crate::task::blocking;
use crate::wire::datahub::{Error, Shard, ShardId, ShardIds, code};

/// A round is a sixth of the session, within these bounds.
const SHORTEST_ROUND: Duration = Duration::from_millis(100);
const LONGEST_ROUND: Duration = Duration::from_secs(2);
/// The end of a shard is asked for if no read has told it for this long, as behind a full channel.
const END_LIFETIME: Duration = Duration::from_secs(6);

pub struct Coordinator {
    plan: Arc<Plan>,
    context: Context,
    subscription: Arc<Checkpoint<Subscription>>,
    readers: BTreeMap<ShardId, RunningReader>,
    session: Duration,
}

struct RunningReader {
    input: Arc<Input<ShardSession>>,
    task: AbortOnDropHandle<()>,
}

impl RunningReader {
    async fn stop(self) {
        self.task.abort();
        let _ = self.task.await;
    }
}

impl Coordinator {
    /// Blocks.
    pub fn new(plan: Arc<Plan>, context: Context) -> Result<Self, Fault> {
        let Context { probe, checkpoints, .. } = &context;
        let identity = format!("{} {}", plan.target(), plan.settings.subscription);
        let start_time_path =
            checkpoints.state_dir().join(format!("datahub-{:08x}.json", crc32c::crc32c(identity.as_bytes())));
        // Several sources may read under one subscription, each as a member of its own.
        let subscription = checkpoints.open(probe, format!("{identity} {probe}"), |shards| {
            Ok(Subscription {
                plan: plan.clone().into(),
                probe: probe.clone(),
                start_time_path,
                membership: Default::default(),
                shards,
            })
        })?;
        *subscription.plan.lock() = plan.clone();
        let session = Duration::from_secs(plan.settings.session_timeout.0 as u64);
        Ok(Self { plan, context, subscription, readers: BTreeMap::new(), session })
    }

    pub async fn run(mut self) -> Result<(), Fault> {
        let stop = self.context.stop.clone();
        let ran = stop.run_until_cancelled(self.coordinate()).await;
        for reader in self.readers.into_values() {
            reader.stop().await;
        }
        ran.unwrap_or(Ok(()))
    }

    /// Fails only at the start. Later faults are shown and retried here, so that readers go on.
    async fn coordinate(&mut self) -> Result<(), Fault> {
        let plan = self.plan.clone();
        let subscription = self.subscription.clone();
        let schema = plan.client.schema().await.map_err(|error| plan.fault(&error))?;
        let fixed = self.fixed_shards().await?;
        let checkpoint = subscription.clone();
        blocking(move || checkpoint.honour_start_time()).await?;
        let shared =
            Arc::new(Shared::new(plan.clone(), self.context.clone(), subscription.shards.clone(), schema));
        let fault = self.context.probe.fault_handle();
        let mut wakeups = subscription.shards.wakeups();
        let mut failures = 0;
        let mut has_started = false;
        loop {
            let synced =
                self.sync_with_service(&mut *subscription.membership.lock().await, fixed.as_deref()).await;
            self.assign_readers(&shared).await;
            match synced {
                Ok(()) => {
                    failures = 0;
                    fault.clear();
                    if !std::mem::replace(&mut has_started, true) {
                        self.context.started(format_args!("reading {}", plan.subject()));
                    }
                }
                Err(error) if error.is_lasting() || failures >= plan.settings.retries => {
                    fault.raise(plan.fault(&error))
                }
                Err(_) => failures += 1,
            }
            tokio::time::sleep(SHORTEST_ROUND).await;
            let round = (self.session / 6).clamp(SHORTEST_ROUND, LONGEST_ROUND);
            let _ = tokio::time::timeout(round, self.refresh_ends()).await;
            let _ = tokio::time::timeout(round - SHORTEST_ROUND, wakeups.changed()).await;
        }
    }

    async fn fixed_shards(&self) -> Result<Option<Vec<Shard>>, Fault> {
        let Some(ShardIds(chosen)) = &self.plan.settings.shards else { return Ok(None) };
        let mut shards = self.plan.client.shards().await.map_err(|error| self.plan.fault(&error))?.shards;
        shards.retain(|shard| chosen.contains(&shard.id));
        match chosen.iter().find(|id| shards.iter().all(|shard| shard.id != **id)) {
            Some(id) => Err(Fault::new(
                "read",
                self.plan.target(),
                format!("it has no shard {id}, which datahub.shard.ids names"),
            )),
            None => Ok(Some(shards)),
        }
    }

    /// One round of talking to the service.
    async fn sync_with_service(
        &mut self,
        membership: &mut Membership,
        fixed: Option<&[Shard]>,
    ) -> Result<(), Error> {
        let wanted = match fixed {
            Some(shards) => self.ready_of(membership, shards).await,
            None => self.assigned(membership).await?,
        };
        self.notice_resets().await?;
        for input in self.subscription.shards.all() {
            let recalled_at = &mut input.lock().detail.recalled_at;
            *recalled_at = (!wanted.contains(&input.key)).then(|| recalled_at.unwrap_or_else(Instant::now));
        }
        self.hand_back(membership).await?;
        self.adopt(&wanted).await
    }

    /// Those of the fixed shards that have no parent among them which is still being read.
    async fn ready_of(&self, membership: &mut Membership, shards: &[Shard]) -> Vec<ShardId> {
        if membership.member.is_some() {
            self.subscription.withdraw(membership).await;
        }
        // Opening a shard again at once would only take it back from the other reader, and so on.
        membership.taken.retain(|_, since| since.elapsed() < self.session);
        let held = self.subscription.shards.keys(|_| true);
        let ended = self.subscription.shards.keys(|progress| progress.detail.has_ended);
        let is_awaited =
            |parent: &ShardId| shards.iter().any(|shard| shard.id == *parent) && !ended.contains(parent);
        let is_ready = |shard: &&Shard| held.contains(&shard.id) || !shard.parents.iter().any(is_awaited);
        shards
            .iter()
            .filter(is_ready)
            .map(|shard| shard.id)
            .filter(|id| !membership.taken.contains_key(id))
            .collect()
    }

    /// Sends a heartbeat, after joining if need be.
    async fn assigned(&mut self, membership: &mut Membership) -> Result<Vec<ShardId>, Error> {
        let (client, name) = (&self.plan.client, &self.plan.settings.subscription);
        let member = match &membership.member {
            Some(member) => member,
            None => {
                let asked = Duration::from_secs(self.plan.settings.session_timeout.0 as u64);
                membership.member.insert(client.join(name, asked).await?)
            }
        };
        self.session = Duration::from_millis(member.session_timeout);
        let held = self.subscription.shards.keys(|_| true);
        match client.heartbeat(name, member, &held, &self.finished()).await {
            Ok(assignment) => Ok(assignment.shards),
            Err(error) => self.rejoin_after(error, membership).await.map(|()| Vec::new()),
        }
    }

    /// Starts over if `error` says that the membership is void, and otherwise fails with it.
    async fn rejoin_after(&self, error: Error, membership: &mut Membership) -> Result<(), Error> {
        match error.code() {
            code::OFFSET_RESET => self.subscription.follow_reset(&self.subscription.shards.keys(|_| true)),
            code::NO_SUCH_CONSUMER => {
                self.context
                    .probe
                    .warn("was silent for too long and lost its shards; it joins the group again");
                // Where no other reader has opened a shard yet, this spares it some repeats.
                self.subscription.commit(membership).await?;
            }
            _ => return Err(error),
        }
        self.subscription.withdraw(membership).await;
        self.subscription.shards.wake_reader();
        Ok(())
    }

    /// A reader with nothing to commit would otherwise never hear of a reset.
    async fn notice_resets(&self) -> Result<(), Error> {
        let shards = self.subscription.shards.keys(|_| true);
        if !shards.is_empty() {
            let offsets = self.plan.client.offsets(&self.plan.settings.subscription, &shards).await?;
            let version = |shard| self.subscription.shards.get(&shard)?.lock().committed?.version;
            let was_reset = |shard: &&ShardId| {
                offsets.get(shard).is_some_and(|stored| stored.version != version(**shard))
            };
            let shards: Vec<_> = shards.iter().filter(was_reset).copied().collect();
            self.subscription.follow_reset(&shards);
        }
        Ok(())
    }

    /// Commits and reports the shards that have ended or were recalled.
    async fn hand_back(&self, membership: &mut Membership) -> Result<(), Error> {
        let subscription = &self.subscription;
        // Behind a sink that is down, the next reader had better repeat some events than wait for ever.
        let is_overdue = |progress: &Progress<ShardSession>| {
            progress.detail.recalled_at.is_some_and(|at| at.elapsed() > self.session / 2)
        };
        let is_due = |progress: &Progress<ShardSession>| {
            is_overdue(progress) || (progress.is_settled() && progress.detail.is_awaited())
        };
        if !subscription.shards.any(is_due) {
            return Ok(());
        }
        if subscription.shards.any(|progress| is_due(progress) && !progress.is_committed()) {
            subscription.commit(membership).await?;
        }
        let released = subscription.shards.keys(|progress| {
            is_overdue(progress) || (progress.detail.recalled_at.is_some() && progress.is_committed())
        });
        let finished = self.finished();
        if !released.is_empty() {
            subscription.release(&released);
            self.context.probe.announce(format_args!("gave up {}", listed(&released)));
        }
        let Some(member) = membership.member.clone() else { return Ok(()) };
        match self.plan.client.sync(&self.plan.settings.subscription, &member, &released, &finished).await {
            Err(error) => self.rejoin_after(error, membership).await,
            synced => synced,
        }
    }

    fn finished(&self) -> Vec<ShardId> {
        self.subscription.shards.keys(|progress| progress.detail.has_ended && progress.is_committed())
    }

    async fn adopt(&self, wanted: &[ShardId]) -> Result<(), Error> {
        let held = self.subscription.shards.keys(|_| true);
        let gained: Vec<_> = wanted.iter().copied().filter(|shard| !held.contains(shard)).collect();
        if !gained.is_empty() {
            self.subscription.open(&gained).await?;
            self.context.probe.announce(format_args!("took {}", listed(&gained)));
        }
        Ok(())
    }

    /// Leaves one reader on each shard that is to be read, and none on any other.
    async fn assign_readers(&mut self, shared: &Arc<Shared>) {
        let mut readable = self.subscription.shards.all();
        readable.retain(|input| input.lock().detail.recalled_at.is_none());
        let is_stale = |_: &ShardId, reader: &mut RunningReader| {
            reader.input.lock().has_moved() || !readable.iter().any(|input| Arc::ptr_eq(input, &reader.input))
        };
        for (_, reader) in self.readers.extract_if(.., is_stale).collect::<Vec<_>>() {
            reader.stop().await;
        }
        for input in readable {
            self.readers.entry(input.key).or_insert_with(|| {
                let task =
                    AbortOnDropHandle::new(tokio::spawn(Reader::new(shared.clone(), input.clone()).run()));
                RunningReader { input, task }
            });
        }
    }

    /// Keeps the lag true. If a request fails, the next round has the fault.
    async fn refresh_ends(&self) {
        let is_unknown = |progress: &Progress<ShardSession>| {
            !progress.detail.has_ended
                && progress.detail.end_seen_at.is_none_or(|at| at.elapsed() > END_LIFETIME)
        };
        let look = |shard| async move {
            if let Ok(end) = self.plan.client.end(shard).await
                && let Some(input) = self.subscription.shards.get(&shard)
            {
                input.lock().note_end(end.next());
            }
        };
        futures_util::stream::iter(self.subscription.shards.keys(is_unknown))
            .for_each_concurrent(PARALLEL_REQUESTS, look)
            .await;
    }
}

fn listed(shards: &[ShardId]) -> String {
    let ids: Vec<_> = shards.iter().map(ShardId::to_string).collect();
    format!("shard{} {}", if ids.len() == 1 { "" } else { "s" }, ids.join(","))
}
