//! Finds the offset to which a reset moves a shard.

use super::plan::Plan;
use crate::status::ResetTarget;
use crate::wire::datahub::{Error, Offset, Seek, ShardId, code};

pub struct Located {
    oldest: Offset,
    pub to: Offset,
}

impl Located {
    /// Records that have expired can be neither skipped nor replayed, so no offset lies before the oldest.
    pub fn kept(&self, offset: Offset) -> Offset {
        if offset.sequence < self.oldest.sequence {
            self.oldest
        } else {
            Offset::before(offset.next(), offset.timestamp.max(0))
        }
    }
}

pub async fn locate(
    plan: &Plan,
    shard: ShardId,
    target: ResetTarget,
    undo: Option<Offset>,
) -> Result<Located, Error> {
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
        ResetTarget::Undo | ResetTarget::Place { .. } => undo.unwrap_or(oldest),
        ResetTarget::Time(time) => match plan.client.cursor(shard, Seek::Time(time.as_millisecond())).await {
            Err(error) if error.code() == code::SEEK_OUT_OF_RANGE => plan.client.end(shard).await?,
            cursor => before(cursor?.sequence, time.as_millisecond()),
        },
    };
    Ok(Located { oldest, to })
}
