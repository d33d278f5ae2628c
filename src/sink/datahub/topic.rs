//! What the sink knows of its topic: the columns, and the shards that take writes.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::mapping::RecordMapping;
use super::plan::Plan;
use crate::fault::{Fault, Reason};
use crate::sink::count_connection;
use crate::status::Probe;
use crate::wire::datahub::{Client, Error, ShardId, ShardIds};

/// Added shards and columns cause no error, so they are found only by looking again.
const METADATA_LIFETIME: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(60);

pub struct Topic {
    pub plan: Arc<Plan>,
    pub probe: Arc<Probe>,
    pub client: Client,
    /// The sink has stalled on a record that only the service found dirty, and which comes first next time.
    pub is_stalled: bool,
    metadata: Option<Metadata>,
    turn: usize,
    is_open: bool,
}

struct Metadata {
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
            metadata: None,
            turn: fastrand::usize(..1 << 16),
            is_open: false,
        }
    }

    pub async fn open(&mut self) -> Result<(), Fault> {
        self.close();
        let routed = self.route().await;
        self.is_open = routed.is_ok();
        count_connection(&self.probe, &routed);
        routed.map(drop).map_err(|failed_attempt| failed_attempt.fault)
    }

    pub fn close(&mut self) {
        self.client = Client::new(self.plan.settings.access.clone());
        self.metadata = None;
        if std::mem::take(&mut self.is_open) {
            self.probe.count(|counters| counters.connections_closed += 1);
        }
    }

    /// Makes the next request look the topic up first.
    pub fn invalidate(&mut self) {
        if let Some(metadata) = &mut self.metadata {
            metadata.stale_at = Instant::now();
        }
    }

    /// The mapping, and the shard whose turn it is.
    pub async fn route(&mut self) -> Result<(Arc<RecordMapping>, ShardId), FailedAttempt> {
        let metadata = match self.metadata.take() {
            Some(metadata) if Instant::now() < metadata.stale_at => metadata,
            earlier => self.fetch_metadata(earlier).await?,
        };
        self.turn = self.turn.wrapping_add(1);
        let Metadata { mapping, shards, .. } = self.metadata.insert(metadata);
        Ok((mapping.clone(), shards[self.turn % shards.len()]))
    }

    pub fn fault(&self, cause: impl Into<Reason>) -> Fault {
        Fault::because("write to", self.plan.settings.access.target(), cause.into())
    }

    pub fn failed_attempt(&self, error: &Error) -> FailedAttempt {
        FailedAttempt {
            fault: error.fault("write to", self.plan.settings.access.target()),
            is_lasting: error.is_lasting(),
        }
    }

    async fn fetch_metadata(&self, earlier: Option<Metadata>) -> Result<Metadata, FailedAttempt> {
        let schema = self.client.schema().await.map_err(|error| self.failed_attempt(&error))?;
        let mapping = RecordMapping::new(&self.plan, schema)
            .map_err(|cause| FailedAttempt { fault: self.fault(cause), is_lasting: true })?;
        let list = self.client.shards().await.map_err(|error| self.failed_attempt(&error))?;
        let mut shards: Vec<_> =
            list.shards.iter().filter(|shard| shard.takes_writes()).map(|shard| shard.id).collect();
        let mut cause = "it has no active shard".to_owned();
        if let Some(ShardIds(chosen)) = &self.plan.settings.shards {
            let unusable = listed(chosen.iter().filter(|id| !shards.contains(id)));
            let active = listed(shards.iter());
            cause = format!(
                "datahub.shard.ids names the sealed or missing {unusable}; the active shards are {active}"
            );
            shards.retain(|id| chosen.contains(id));
            if !shards.is_empty() && !unusable.is_empty() {
                self.probe.warn(&format!("writes to fewer shards: {cause}"));
            }
        }
        if shards.is_empty() {
            return Err(FailedAttempt { fault: self.fault(cause), is_lasting: false });
        }
        if earlier.is_none_or(|metadata| metadata.shards != shards) {
            let target = self.plan.settings.access.target();
            self.probe.inform(&format!("writes to {target}, shards {}", listed(shards.iter())));
        }
        let lifetime = list.interval.map_or(Duration::MAX, Duration::from_millis);
        let stale_at = Instant::now() + lifetime.clamp(*METADATA_LIFETIME.start(), *METADATA_LIFETIME.end());
        Ok(Metadata { mapping: Arc::new(mapping), shards, stale_at })
    }
}

fn listed<'a>(shards: impl Iterator<Item = &'a ShardId>) -> String {
    shards.map(ShardId::to_string).collect::<Vec<_>>().join(",")
}
