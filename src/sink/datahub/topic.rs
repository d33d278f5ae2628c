//! What the sink knows of its topic: the columns, and the shards that take writes.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::mapping::RecordMapping;
use super::plan::Plan;
use crate::fault::Fault;
use crate::status::Probe;
use crate::wire::datahub::{Client, Error, ShardId, ShardIds};

/// Added shards and columns cause no error, so they are found only by looking again.
const LOOK_AGAIN: std::ops::RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(60);

pub struct Topic {
    pub plan: Arc<Plan>,
    pub probe: Arc<Probe>,
    pub client: Client,
    /// The sink has stalled on a record that only the service found dirty, and which comes first next time.
    pub is_stalled: bool,
    view: Option<View>,
    turn: usize,
    is_open: bool,
}

struct View {
    mapping: Arc<RecordMapping>,
    /// Never empty.
    shards: Vec<ShardId>,
    stale_at: Instant,
}

/// Why an attempt failed.
pub struct FailedAttempt {
    pub fault: Fault,
    /// Only a person can fix it.
    pub is_lasting: bool,
}

impl Topic {
    pub fn new(plan: Arc<Plan>, probe: Arc<Probe>) -> Self {
        let client = Client::new(plan.settings.access.clone());
        // Agents that start together should not all write to the same shard.
        Self {
            plan,
            probe,
            client,
            is_stalled: false,
            view: None,
            turn: fastrand::usize(..1 << 16),
            is_open: false,
        }
    }

    pub async fn open(&mut self) -> Result<(), Fault> {
        self.close();
        let looked = self.route().await;
        self.is_open = looked.is_ok();
        self.probe.count(|counters| match looked {
            Ok(_) => counters.connections_opened += 1,
            Err(_) => counters.connections_failed += 1,
        });
        looked.map(drop).map_err(|failed_attempt| failed_attempt.fault)
    }

    pub fn close(&mut self) {
        self.client = Client::new(self.plan.settings.access.clone());
        self.view = None;
        if std::mem::take(&mut self.is_open) {
            self.probe.count(|counters| counters.connections_closed += 1);
        }
    }

    /// Makes the next request look the topic up first.
    pub fn invalidate(&mut self) {
        if let Some(view) = &mut self.view {
            view.stale_at = Instant::now();
        }
    }

    /// The layout, and the shard whose turn it is.
    pub async fn route(&mut self) -> Result<(Arc<RecordMapping>, ShardId), FailedAttempt> {
        let view = match self.view.take() {
            Some(view) if Instant::now() < view.stale_at => view,
            earlier => self.look(earlier).await?,
        };
        self.turn = self.turn.wrapping_add(1);
        let View { mapping, shards, .. } = self.view.insert(view);
        Ok((mapping.clone(), shards[self.turn % shards.len()]))
    }

    pub fn fault(&self, cause: impl std::fmt::Display) -> Fault {
        Fault::new("write to", self.plan.settings.access.target(), cause)
    }

    pub fn failed_attempt(&self, error: &Error) -> FailedAttempt {
        FailedAttempt {
            fault: error.fault("write to", self.plan.settings.access.target()),
            is_lasting: error.is_lasting(),
        }
    }

    async fn look(&self, earlier: Option<View>) -> Result<View, FailedAttempt> {
        let schema = self.client.schema().await.map_err(|error| self.failed_attempt(&error))?;
        let mapping = RecordMapping::new(&self.plan, schema)
            .map_err(|cause| FailedAttempt { fault: self.fault(cause), is_lasting: true })?;
        let list = self.client.shards().await.map_err(|error| self.failed_attempt(&error))?;
        let mut shards: Vec<_> =
            list.shards.iter().filter(|shard| shard.takes_writes()).map(|shard| shard.id).collect();
        let mut lack = "it has no active shard".to_owned();
        if let Some(ShardIds(chosen)) = &self.plan.settings.shards {
            let unusable = listed(chosen.iter().filter(|id| !shards.contains(id)));
            let active = listed(shards.iter());
            lack = format!(
                "datahub.shard.ids names the sealed or missing {unusable}; the active shards are {active}"
            );
            shards.retain(|id| chosen.contains(id));
            if !shards.is_empty() && !unusable.is_empty() {
                self.probe.warn(&format!("writes to fewer shards: {lack}"));
            }
        }
        if shards.is_empty() {
            return Err(FailedAttempt { fault: self.fault(lack), is_lasting: false });
        }
        if earlier.is_none_or(|view| view.shards != shards) {
            let target = self.plan.settings.access.target();
            self.probe.inform(&format!("writes to {target}, shards {}", listed(shards.iter())));
        }
        let lifetime = list.interval.map_or(Duration::MAX, Duration::from_millis);
        let stale_at = Instant::now() + lifetime.clamp(*LOOK_AGAIN.start(), *LOOK_AGAIN.end());
        Ok(View { mapping: Arc::new(mapping), shards, stale_at })
    }
}

fn listed<'a>(shards: impl Iterator<Item = &'a ShardId>) -> String {
    shards.map(ShardId::to_string).collect::<Vec<_>>().join(",")
}
