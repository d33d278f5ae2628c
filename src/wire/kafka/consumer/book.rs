//! How far each partition is read, safe and committed. An offset is that of the next record.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rdkafka::{Offset, TopicPartitionList};

use crate::frontier::{Frontier, PutId};
use crate::status::Position;

/// A topic and a partition of it.
pub type Key = (String, i32);
pub type Offsets = BTreeMap<Key, i64>;

pub fn name((topic, partition): &Key) -> String {
    format!("{topic}-{partition}")
}

pub fn list<'a>(offsets: impl IntoIterator<Item = (&'a Key, Offset)>) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for ((topic, partition), offset) in offsets {
        // It refuses only a negative offset, which neither a broker nor a record gives.
        let _ = list.add_partition_offset(topic, *partition, offset);
    }
    list
}

pub fn list_of(offsets: &Offsets) -> TopicPartitionList {
    list(offsets.iter().map(|(key, offset)| (key, Offset::Offset(*offset))))
}

/// Leaves out the partitions that have an error or no offset.
pub fn offsets_in(list: &TopicPartitionList) -> Offsets {
    let known = list.elements().into_iter().filter_map(|one| match (one.error(), one.offset()) {
        (Ok(()), Offset::Offset(offset)) => Some(((one.topic().to_owned(), one.partition()), offset)),
        _ => None,
    });
    known.collect()
}

pub struct Partition {
    is_held: bool,
    /// The group's last assignment gave it to another member.
    has_moved: bool,
    /// Up to here the records were taken.
    read: i64,
    frontier: Frontier<i64>,
    committed: i64,
    end: Option<i64>,
}

/// How far a batch goes in one partition.
pub struct Reach {
    pub partition: Arc<Mutex<Partition>>,
    pub end: i64,
}

/// Stands for a batch that was taken. Its offsets are never committed unless it is resolved.
pub struct Claim(Vec<(Reach, PutId)>);

impl Claim {
    pub(super) fn new(reaches: &[Reach]) -> Self {
        let claim = |Reach { partition, end }: &Reach| {
            let mut locked = partition.lock();
            locked.read = *end;
            (Reach { partition: partition.clone(), end: *end }, locked.frontier.issue())
        };
        Self(reaches.iter().map(claim).collect())
    }

    /// A kill can no longer lose the batch.
    pub fn resolve(self) {
        for (reach, ticket) in self.0 {
            reach.partition.lock().frontier.resolve(ticket, reach.end);
        }
    }
}

#[derive(Default)]
pub struct Book(Mutex<BTreeMap<Key, Arc<Mutex<Partition>>>>);

impl Book {
    pub fn clear(&self) {
        self.0.lock().clear();
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Mutex<Partition>>> {
        self.0.lock().get(key).cloned()
    }

    /// Takes up partitions at the group's offsets, and gives those to read from. Unless someone else
    /// has moved a partition that was held before, what was taken of it then is not read again.
    pub fn hold(&self, committed: &Offsets) -> Offsets {
        let mut partitions = self.0.lock();
        let start = |(key, &committed): (&Key, &i64)| {
            if let Some(mut earlier) = partitions.get(key).map(|earlier| earlier.lock())
                && (earlier.committed..=*earlier.frontier.safe()).contains(&committed)
            {
                earlier.is_held = true;
                earlier.committed = committed;
                return (key.clone(), earlier.read);
            }
            let fresh = Partition {
                is_held: true,
                has_moved: false,
                read: committed,
                frontier: Frontier::new(committed),
                committed,
                end: None,
            };
            partitions.insert(key.clone(), Arc::new(fresh.into()));
            (key.clone(), committed)
        };
        let starts = committed.iter().map(start).collect();
        partitions.retain(|_, partition| {
            let mut partition = partition.lock();
            partition.has_moved = !partition.is_held;
            partition.is_held || !partition.frontier.is_settled()
        });
        starts
    }

    pub fn release(&self, is_released: impl Fn(&Key) -> bool) {
        self.each_held(|key, partition| partition.is_held = !is_released(key));
    }

    pub fn held(&self) -> Vec<Key> {
        self.each_held(|key, _| key.clone())
    }

    pub fn is_settled(&self) -> bool {
        self.each_held(|_, partition| partition.frontier.is_settled())
            .into_iter()
            .all(|is_settled| is_settled)
    }

    /// The safe offsets that the group does not have yet.
    pub fn to_commit(&self) -> Offsets {
        let due = self.each_held(|key, partition| {
            Some(*partition.frontier.safe())
                .filter(|safe| *safe != partition.committed)
                .map(|safe| (key.clone(), safe))
        });
        due.into_iter().flatten().collect()
    }

    /// Whether the group lacks a safe offset that this member could give it, if need be by joining again.
    pub fn is_ahead_of_group(&self) -> bool {
        let partitions = self.0.lock();
        let mut locked = partitions.values().map(|partition| partition.lock());
        locked.any(|partition| !partition.has_moved && *partition.frontier.safe() != partition.committed)
    }

    pub fn note_committed(&self, offsets: &Offsets) {
        self.each_held(|key, partition| {
            partition.committed = offsets.get(key).copied().unwrap_or(partition.committed)
        });
    }

    pub fn note_ends(&self, ends: &Offsets) {
        self.each_held(|key, partition| partition.end = ends.get(key).copied());
    }

    pub fn safe_and_read(&self) -> BTreeMap<Key, [i64; 2]> {
        self.each_held(|key, partition| (key.clone(), [*partition.frontier.safe(), partition.read]))
            .into_iter()
            .collect()
    }

    pub fn positions(&self) -> Vec<Position> {
        self.each_held(|key, partition| Position {
            input: name(key),
            saved: partition.committed as u64,
            read: partition.read as u64,
            end: partition.end.map(|end| end.max(partition.read) as u64),
        })
    }

    fn each_held<T>(&self, mut visit: impl FnMut(&Key, &mut Partition) -> T) -> Vec<T> {
        let partitions = self.0.lock();
        let locked = partitions.iter().map(|(key, partition)| (key, partition.lock()));
        locked
            .filter(|(_, partition)| partition.is_held)
            .map(|(key, mut partition)| visit(key, &mut partition))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(offset: i64) -> Offsets {
        [(("logs".to_owned(), 0), offset)].into()
    }

    fn take(book: &Book, end: i64) -> Claim {
        Claim::new(&[Reach { partition: book.get(&("logs".into(), 0)).unwrap(), end }])
    }

    #[test]
    fn only_what_is_safe_is_committed_and_only_while_the_partition_is_held() {
        let book = Book::default();
        book.hold(&at(10));
        let [first, second, third] = [20, 30, 40].map(|end| take(&book, end));
        second.resolve();
        assert_eq!(book.to_commit(), Offsets::new());
        first.resolve();
        assert_eq!(book.to_commit(), at(30));
        book.release(|_| true);
        third.resolve();
        assert_eq!(book.to_commit(), Offsets::new());
    }

    #[test]
    fn what_becomes_safe_after_leaving_is_owed_unless_another_member_has_the_partition() {
        for has_moved in [false, true] {
            let book = Book::default();
            book.hold(&at(10));
            let on_its_way = take(&book, 20);
            book.release(|_| true);
            if has_moved {
                book.hold(&Offsets::new());
            }
            assert!(!book.is_ahead_of_group());
            on_its_way.resolve();
            assert_eq!(book.is_ahead_of_group(), !has_moved);
        }
    }

    #[test]
    fn a_partition_that_comes_back_goes_on_unless_another_member_moved_it() {
        for (committed, start, due) in [(10, 20, at(20)), (15, 15, Offsets::new()), (5, 5, Offsets::new())] {
            let book = Book::default();
            book.hold(&at(10));
            let on_its_way = take(&book, 20);
            book.release(|_| true);
            assert_eq!(book.hold(&at(committed)), at(start));
            on_its_way.resolve();
            assert_eq!(book.to_commit(), due);
        }
    }
}
