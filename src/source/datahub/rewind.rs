//! Resets a subscription, for an operator or for `startTime`, and keeps a journal of it in the
//! agent's state directory.

use std::io;

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Plan;
use super::subscription::Subscription;
use crate::fault::{Fault, FaultContext};
use crate::files;
use crate::status::{InputReset, Reset, ResetPreview, ResetTarget};
use crate::wire::datahub::{Error, Offset, Offsets, Seek, ShardId, code};

const VERSION: u32 = 1;
const PARALLEL_LOOKS: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Journal {
    version: u32,
    /// The last `startTime` that was honoured.
    start_time: Option<Timestamp>,
    /// The offsets before the last reset.
    undo: Option<Offsets>,
}

struct Move {
    shard: ShardId,
    /// What an undo goes back to. Events beyond it are only in memory, and may yet be lost.
    safe: Offset,
    from: Offset,
    to: Offset,
}

impl Journal {
    fn parse(bytes: &[u8]) -> io::Result<Self> {
        Ok(files::parse_versioned(bytes, VERSION)??)
    }

    fn to_bytes(&self) -> Vec<u8> {
        format!("{}\n", serde_json::json!(Self { version: VERSION, ..self.clone() })).into()
    }
}

impl Subscription {
    /// Resets the subscription to `startTime`, unless that was done for this value before.
    pub async fn honour_start_time(&self) -> Result<(), Fault> {
        let Some(time) = self.plan().start_time else { return Ok(()) };
        if self.read_journal().await?.start_time != Some(time) {
            let done = self.apply(ResetTarget::Time(time)).await?;
            self.probe.announce(format_args!("reset {done}, for datahub.startTime"));
            self.write_journal(&Journal { start_time: Some(time), ..self.read_journal().await? }).await?;
        }
        Ok(())
    }

    async fn moves(&self, target: ResetTarget, journal: &Journal) -> Result<Vec<Move>, Fault> {
        let plan = &*self.plan();
        let refusal = match target {
            ResetTarget::Undo if journal.undo.is_none() => {
                Some("this agent has made no reset of it".to_owned())
            }
            ResetTarget::Time(time) if time > Timestamp::now() => Some(format!("{time} is in the future")),
            ResetTarget::Place { .. } => Some(format!("{target} is a place in a trail")),
            _ => None,
        };
        if let Some(cause) = refusal {
            return Err(Fault::new("reset", plan.subject(), cause));
        }
        let moves = async {
            let shards: Vec<_> = plan.client.shards().await?.shards.iter().map(|shard| shard.id).collect();
            let offsets = plan.client.offsets(&plan.settings.subscription, &shards).await?;
            let looks = offsets.into_iter().map(|(shard, stored)| {
                let earlier = journal.undo.as_ref().and_then(|offsets| offsets.get(&shard)).copied();
                shard_move(plan, shard, self.safe_and_read(shard, stored), target, earlier)
            });
            futures_util::stream::iter(Vec::from_iter(looks)).buffered(PARALLEL_LOOKS).try_collect().await
        };
        moves.await.map_err(|error: Error| error.fault("reset", plan.subject()))
    }

    /// For a shard that is held here, both may be ahead of what is committed.
    fn safe_and_read(&self, shard: ShardId, stored: Offset) -> [Offset; 2] {
        let held = self.held.lock();
        let progress = held.get(&shard).map(|held| held.lock());
        progress
            .filter(|progress| progress.committed.version == stored.version)
            .map_or([stored; 2], |progress| [*progress.frontier.safe(), progress.read])
    }

    fn describe(&self, target: ResetTarget, moves: &[Move]) -> ResetPreview {
        let input = |Move { shard, from, to, .. }: &Move| InputReset {
            input: format!("shard {shard}"),
            from: from.next(),
            to: to.next(),
        };
        ResetPreview { target, subject: self.plan().subject(), inputs: moves.iter().map(input).collect() }
    }

    async fn read_journal(&self) -> Result<Journal, Fault> {
        let bytes = files::if_present(tokio::fs::read(&self.journal).await);
        (bytes.and_then(|bytes| bytes.map_or_else(|| Ok(Journal::default()), |bytes| Journal::parse(&bytes))))
            .context("read", self.journal.display())
    }

    async fn write_journal(&self, journal: &Journal) -> Result<(), Fault> {
        let (path, bytes) = (self.journal.clone(), journal.to_bytes());
        let written = tokio::task::spawn_blocking(move || files::replace(&path, &bytes)).await;
        written.unwrap_or_else(|error| Err(error.into())).context("write", self.journal.display())
    }
}

#[async_trait]
impl Reset for Subscription {
    async fn preview(&self, target: ResetTarget) -> Result<ResetPreview, Fault> {
        Ok(self.describe(target, &self.moves(target, &self.read_journal().await?).await?))
    }

    async fn apply(&self, target: ResetTarget) -> Result<ResetPreview, Fault> {
        let plan = self.plan();
        let membership = &mut *self.membership.lock().await;
        let journal = self.read_journal().await?;
        let moves = self.moves(target, &journal).await?;
        let undo = Some(moves.iter().map(|one| (one.shard, one.safe)).collect());
        // Written first, so that no kill can leave a reset that cannot be undone.
        self.write_journal(&Journal { undo, ..journal.clone() }).await?;
        let offsets = moves.iter().map(|one| (one.shard, one.to)).collect();
        if let Err(error) = plan.client.reset_offsets(&plan.settings.subscription, &offsets).await {
            if matches!(error, Error::Refused(_)) {
                self.write_journal(&journal).await?;
            }
            return Err(error.fault("reset", plan.subject()));
        }
        self.withdraw(membership).await;
        self.attention.notify_one();
        Ok(self.describe(target, &moves))
    }
}

/// Records that have expired can be neither skipped nor replayed, so both ends start at the oldest.
async fn shard_move(
    plan: &Plan,
    shard: ShardId,
    [safe, read]: [Offset; 2],
    target: ResetTarget,
    earlier: Option<Offset>,
) -> Result<Move, Error> {
    let before = |sequence: i64, time: i64| Offset::before(sequence.max(0) as u64, time.max(0));
    let oldest = plan
        .client
        .cursor(shard, Seek::Oldest)
        .await
        .map(|cursor| before(cursor.sequence, cursor.record_time))?;
    let to = match target {
        ResetTarget::Oldest => oldest,
        ResetTarget::Latest => plan.client.end(shard).await?,
        // A shard that is younger than the reset had not been read at all.
        ResetTarget::Undo | ResetTarget::Place { .. } => earlier.unwrap_or(oldest),
        ResetTarget::Time(time) => match plan.client.cursor(shard, Seek::Time(time.as_millisecond())).await {
            Err(error) if error.code() == code::SEEK_OUT_OF_RANGE => plan.client.end(shard).await?,
            cursor => before(cursor?.sequence, time.as_millisecond()),
        },
    };
    let kept = |offset: Offset| {
        if offset.sequence < oldest.sequence {
            oldest
        } else {
            Offset::before(offset.next(), offset.timestamp.max(0))
        }
    };
    Ok(Move { shard, safe: kept(safe), from: kept(read), to: kept(to) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_journal_is_the_frozen_sample_and_a_newer_one_is_refused() {
        let frozen = include_bytes!("../../../tests/frozen/datahub-resets-v1.json");
        let undo = [(ShardId(0), Offset::before(42, 1_768_465_800_123)), (ShardId(1), Offset::before(0, 0))];
        let journal =
            Journal { version: 1, start_time: "2026-01-15T08:30:00Z".parse().ok(), undo: Some(undo.into()) };
        assert_eq!(Journal::parse(frozen).unwrap(), journal);
        assert_eq!(journal.to_bytes(), frozen);
        assert!(Journal::parse(br#"{"version":2}"#).unwrap_err().to_string().contains("newer"));
    }
}
