//! The partitions that this member holds, or held while events of theirs are still on their way.

use super::client::{Key, Offsets};
use crate::checkpoint::{InputKind, Inputs, StartFrom};

#[derive(Default)]
pub struct Partition {
    pub is_held: bool,
    /// The group's last assignment gave it to another member.
    is_elsewhere: bool,
}

impl InputKind for Partition {
    type Key = Key;
    type Position = i64;

    fn offset(offset: i64) -> u64 {
        offset as u64
    }
}

impl Inputs<Partition> {
    /// Takes up partitions at the group's offsets, and returns those to read from. Unless someone else
    /// has moved a partition that was held before, what was taken of it then is not read again.
    pub fn hold(&self, committed: &Offsets) -> Offsets {
        self.retain(|input| {
            let progress = input.lock();
            let known = progress.committed.unwrap_or_default()..=progress.safe();
            committed.get(&input.key).is_none_or(|offset| known.contains(offset))
        });
        let mut starts = Offsets::new();
        for (key, &offset) in committed {
            let input = self.add(key.clone(), offset, StartFrom::Saved, Partition::default());
            let mut progress = input.lock();
            progress.detail.is_held = true;
            progress.committed = Some(offset);
            starts.insert(key.clone(), progress.resume());
        }
        self.retain(|input| {
            let mut progress = input.lock();
            progress.detail.is_elsewhere = !progress.detail.is_held;
            progress.detail.is_held || !progress.is_settled()
        });
        self.request_save();
        starts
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
        let due =
            self.keys(|progress| progress.detail.is_held && progress.committed != Some(progress.safe()));
        due.into_iter().filter_map(|key| Some((key.clone(), self.get(&key)?.lock().safe()))).collect()
    }

    /// Whether the group lacks a safe offset that this member could give it, if need be by joining again.
    pub fn is_ahead_of_group(&self) -> bool {
        self.any(|progress| !progress.detail.is_elsewhere && progress.committed != Some(progress.safe()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(offset: i64) -> Offsets {
        [(Key::new("logs", 0), offset)].into()
    }

    fn take(partitions: &Inputs<Partition>, end: i64) -> crate::checkpoint::Receipt {
        partitions.get(&Key::new("logs", 0)).unwrap().receipt(end).unwrap()
    }

    #[test]
    fn only_what_is_safe_is_committed_and_only_while_the_partition_is_held() {
        let partitions = Inputs::<Partition>::new(Default::default());
        partitions.hold(&at(10));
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
            partitions.hold(&at(10));
            let on_its_way = take(&partitions, 20);
            partitions.release(|_| true);
            if has_moved {
                partitions.hold(&Offsets::new());
            }
            assert!(!partitions.is_ahead_of_group());
            on_its_way.resolve();
            assert_eq!(partitions.is_ahead_of_group(), !has_moved);
        }
    }

    #[test]
    fn a_partition_that_comes_back_goes_on_unless_another_member_moved_it() {
        for (committed, start, due) in [(10, 20, at(20)), (15, 15, Offsets::new()), (5, 5, Offsets::new())] {
            let partitions = Inputs::<Partition>::new(Default::default());
            partitions.hold(&at(10));
            let on_its_way = take(&partitions, 20);
            partitions.release(|_| true);
            assert_eq!(partitions.hold(&at(committed)), at(start));
            on_its_way.resolve();
            assert_eq!(partitions.to_commit(), due);
        }
    }
}
