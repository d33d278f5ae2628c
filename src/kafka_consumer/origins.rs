//! The origins of the events of a batch.
//!
//! A new leader may cut a partition's log, and give the same offsets to other records. Those have a later leader
//! epoch, so each epoch is a stream of its own.

use std::ops::Range;
use std::sync::Arc;

use super::partitions::Partition;
use crate::checkpoint::{Coverage, Input, Inputs};
use crate::event::{Origin, OriginList, Place, StreamId};

/// Neighbouring events of one partition and one leader epoch, with no gap in their offsets.
struct OffsetRun {
    /// Which of the batch's partitions.
    partition: usize,
    leader_epoch: Option<u32>,
    offsets: Range<u64>,
}

/// Where each event of a batch came from.
#[derive(Default)]
pub struct RecordOffsets {
    runs: Vec<OffsetRun>,
}

impl RecordOffsets {
    pub fn push(&mut self, partition: usize, leader_epoch: Option<u32>, offset: u64) {
        match self.runs.last_mut() {
            Some(run)
                if run.partition == partition
                    && run.leader_epoch == leader_epoch
                    && run.offsets.end == offset =>
            {
                run.offsets.end += 1;
            }
            _ => self.runs.push(OffsetRun { partition, leader_epoch, offsets: offset..offset + 1 }),
        }
    }

    /// `partitions` lacks those whose events get no origin. Blocks.
    pub fn origins(
        self,
        inputs: &Inputs<Partition>,
        partitions: &[Option<Arc<Input<Partition>>>],
        session: StreamId,
    ) -> OriginList {
        let mut origins = OriginList::default();
        for OffsetRun { partition, leader_epoch, offsets } in self.runs {
            let coverage = partitions[partition]
                .as_ref()
                .map(|input| inputs.cover_without_end(input, offsets.end as i64));
            let Some(Coverage::Covered { stream, floor }) = coverage else {
                for _ in offsets {
                    origins.push(None);
                }
                continue;
            };
            let stream = match leader_epoch {
                Some(epoch) => stream.branch(&epoch.to_le_bytes()),
                // Nothing would show a cut, so a later session must repeat them.
                None => stream.branch(&session.to_bytes()),
            };
            for offset in offsets {
                origins.push(Some(Origin { stream, floor, place: Place::of(offset..offset + 1) }));
            }
        }
        origins
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::{Batch, Ledger};
    use crate::kafka_consumer::client::Key;
    use crate::kafka_consumer::partitions::Start;
    use crate::testing::{numbered, numbers};

    #[test]
    fn an_offset_is_a_repeat_only_under_the_same_leader_epoch() {
        let inputs = Inputs::<Partition>::new(Default::default());
        inputs.hold([(Key::new("logs", 0), Start::default())].into());
        let read = |records: &[(u64, Option<u32>)]| -> Batch {
            let mut gathered = RecordOffsets::default();
            for (offset, epoch) in records {
                gathered.push(0, *epoch, *offset);
            }
            let mut batch = numbered(records.iter().map(|(offset, _)| *offset));
            batch.set_origin_list(gathered.origins(&inputs, &[inputs.all().pop()], StreamId::random()));
            batch
        };
        let mut ledger = Ledger::default();
        ledger.record(&read(&[(0, None), (1, Some(4)), (5, Some(4)), (6, Some(4))]));
        let again = read(&[(0, None), (1, Some(4)), (3, Some(4)), (5, Some(4)), (6, Some(5))]);
        assert_eq!(numbers(&again.without(&ledger.repeats(&again))), [0, 3, 6]);
    }
}
