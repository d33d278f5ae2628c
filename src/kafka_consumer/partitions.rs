//! The partitions that this member holds, or held while events of theirs are still on their way.

use std::collections::BTreeMap;

use super::client::{Key, Offsets};
use super::label::Numbering;
use crate::checkpoint::{InputKind, Inputs, Progress, StartFrom};
use crate::event::StreamId;
use crate::status::Lag;

pub struct Partition {
    pub is_held: bool,
    /// The group's last assignment gave it to another member.
    pub is_elsewhere: bool,
    pub numbering: Numbering,
    /// An end that is known to be this topic's, and not that of a later one of its name.
    pub confirmed_end: u64,
    /// It was taken up at its beginning, which could not be asked for. Its position is 0 until it is read.
    is_unplaced: bool,
}

/// Where the group stands in a partition, or else where the partition begins.
#[derive(Default)]
pub struct Start {
    /// Unknown if there is no leader to ask.
    pub offset: Option<i64>,
    pub topic_id: Option<String>,
    /// From the label.
    pub reading: Option<StreamId>,
    pub is_committed: bool,
    /// It is committed with the label that this member would give it in that reading.
    pub is_labelled: bool,
}

impl Partition {
    fn at(start: &Start) -> Self {
        // Without an id, nothing proves that the topic is still the one of that reading.
        let reading = start.reading.filter(|_| start.topic_id.is_some()).unwrap_or_else(StreamId::random);
        Self {
            is_held: false,
            is_elsewhere: false,
            numbering: Numbering { topic_id: start.topic_id.clone(), reading },
            confirmed_end: 0,
            is_unplaced: start.offset.is_none(),
        }
    }
}

pub type Starts = BTreeMap<Key, Start>;

/// Whether the group lacks the safe offset.
fn is_uncommitted(progress: &Progress<Partition>) -> bool {
    progress.committed != Some(progress.safe()) && !(progress.detail.is_unplaced && progress.safe() == 0)
}

impl InputKind for Partition {
    type Key = Key;
    type Position = i64;

    const LAG: fn(u64) -> Lag = Lag::Records;

    fn offset(offset: i64) -> u64 {
        offset as u64
    }

    fn content_id(&self) -> Option<String> {
        Some(self.numbering.reading.to_string())
    }

    fn saved_form(_: i64) -> Option<i64> {
        None
    }
}

impl Inputs<Partition> {
    /// Takes up partitions, and returns the offsets to read from. Unless someone else has moved a
    /// partition that was held before, what was taken of it then is not read again.
    pub fn hold(&self, starts: Starts) -> BTreeMap<Key, Option<i64>> {
        self.retain(|input| {
            let Some(start) = starts.get(&input.key) else { return true };
            let progress = input.lock();
            let known = progress.committed.unwrap_or_default()..=progress.safe();
            let is_unmoved = match start.offset.filter(|_| start.is_committed) {
                Some(offset) => known.contains(&offset),
                None => progress.committed.is_none(),
            };
            let ours = &progress.detail.numbering;
            let is_same_reading = progress.committed.is_none() || start.reading == Some(ours.reading);
            is_unmoved && is_same_reading && ours.topic_id == start.topic_id
        });
        let mut offsets = BTreeMap::new();
        for (key, start) in starts {
            let start_from = if start.is_committed { StartFrom::Saved } else { StartFrom::New };
            let input = self.add(key.clone(), start.offset.unwrap_or(0), start_from, Partition::at(&start));
            input.reserve_without_end();
            let mut progress = input.lock();
            progress.detail.is_held = true;
            let is_labelled = start.is_labelled && start.reading == Some(progress.detail.numbering.reading);
            progress.committed = start.offset.filter(|_| is_labelled);
            let read = progress.resume();
            offsets.insert(key, (read > 0 || !progress.detail.is_unplaced).then_some(read));
        }
        self.retain(|input| {
            let mut progress = input.lock();
            progress.detail.is_elsewhere = !progress.detail.is_held;
            progress.detail.is_held || !progress.is_settled()
        });
        self.request_save();
        offsets
    }

    pub fn topic_id(&self, key: &Key) -> Option<String> {
        self.get(key)?.lock().detail.numbering.topic_id.clone()
    }

    pub fn release(&self, is_released: impl Fn(&Key) -> bool) {
        for input in self.all().iter().filter(|input| is_released(&input.key)) {
            input.lock().detail.is_held = false;
        }
    }

    pub fn held(&self) -> Vec<Key> {
        self.keys(|progress| progress.detail.is_held)
    }

    pub fn are_held_settled(&self) -> bool {
        !self.any(|progress| progress.detail.is_held && !progress.is_settled())
    }

    /// The safe offsets that the group does not have yet.
    pub fn to_commit(&self) -> Offsets {
        let due = self.keys(|progress| progress.detail.is_held && is_uncommitted(progress));
        due.into_iter().filter_map(|key| Some((key.clone(), self.get(&key)?.lock().safe()))).collect()
    }

    /// Whether the group lacks a safe offset that this member could give it, if need be by joining again.
    pub fn is_ahead_of_group(&self) -> bool {
        self.any(|progress| !progress.detail.is_elsewhere && is_uncommitted(progress))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(offset: i64) -> Offsets {
        [(Key::new("logs", 0), offset)].into()
    }

    fn committed_at(offset: i64) -> Starts {
        let start = Start {
            offset: Some(offset),
            topic_id: Some("id".into()),
            reading: Some(StreamId::from_bytes([1; 16])),
            is_committed: true,
            is_labelled: true,
        };
        [(Key::new("logs", 0), start)].into()
    }

    fn take(partitions: &Inputs<Partition>, end: i64) -> crate::checkpoint::Receipt {
        partitions.get(&Key::new("logs", 0)).unwrap().receipt(end, 1).unwrap()
    }

    #[test]
    fn only_what_is_safe_is_committed_and_only_while_the_partition_is_held() {
        let partitions = Inputs::<Partition>::new(Default::default());
        partitions.hold(committed_at(10));
        let [first, second, third] = [20, 30, 40].map(|end| take(&partitions, end));
        second.resolve();
        assert_eq!(partitions.to_commit(), Offsets::new());
        first.resolve();
        assert_eq!(partitions.to_commit(), at(30));
        partitions.release(|_| true);
        third.resolve();
        assert_eq!(partitions.to_commit(), Offsets::new());
    }

    #[test]
    fn what_becomes_safe_after_leaving_is_owed_unless_another_member_has_the_partition() {
        for has_moved in [false, true] {
            let partitions = Inputs::<Partition>::new(Default::default());
            partitions.hold(committed_at(10));
            let on_its_way = take(&partitions, 20);
            partitions.release(|_| true);
            if has_moved {
                partitions.hold(Starts::new());
            }
            assert!(!partitions.is_ahead_of_group());
            on_its_way.resolve();
            assert_eq!(partitions.is_ahead_of_group(), !has_moved);
        }
    }

    #[test]
    fn a_beginning_that_could_not_be_asked_for_is_not_committed() {
        let partitions = Inputs::<Partition>::new(Default::default());
        let key = Key::new("logs", 0);
        assert_eq!(partitions.hold([(key.clone(), Start::default())].into())[&key], None);
        assert!(partitions.to_commit().is_empty() && !partitions.is_ahead_of_group());
        take(&partitions, 20).resolve();
        assert_eq!(partitions.to_commit(), at(20));
    }

    #[test]
    fn only_the_same_reading_of_a_topic_with_an_id_goes_on_past_the_groups_offset() {
        let key = Key::new("logs", 0);
        type Change = fn(&mut Start);
        let cases: [(Change, i64); 4] = [
            (|_| {}, 20),
            (|start| start.reading = None, 10),
            (|start| start.reading = Some(StreamId::random()), 10),
            (|start| start.topic_id = None, 10),
        ];
        for (change, expected) in cases {
            for is_let_go in [false, true] {
                let partitions = Inputs::<Partition>::new(Default::default());
                partitions.hold(committed_at(10));
                take(&partitions, 20).resolve();
                partitions.retain(|_| !is_let_go);
                let mut starts = committed_at(10);
                change(starts.get_mut(&key).unwrap());
                assert_eq!(partitions.hold(starts)[&key], Some(expected));
            }
        }
    }

    #[test]
    fn a_partition_that_comes_back_goes_on_unless_another_member_moved_it() {
        for (committed, start, due) in [(10, 20, at(20)), (15, 15, Offsets::new()), (5, 5, Offsets::new())] {
            let partitions = Inputs::<Partition>::new(Default::default());
            partitions.hold(committed_at(10));
            let on_its_way = take(&partitions, 20);
            partitions.release(|_| true);
            assert_eq!(partitions.hold(committed_at(committed))[&Key::new("logs", 0)], Some(start));
            on_its_way.resolve();
            assert_eq!(partitions.to_commit(), due);
        }
    }
}
