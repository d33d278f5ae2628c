//! Which of the events that a Java interceptor returns keep their origins.
//!
//! An origin lets a store hold an event back. That loses data if the event now holds more than when it was stored, as
//! when a class joins lines and a batch is cut elsewhere. So in doubt an event gets none, and can only repeat.

use crate::event::{Batch, OriginList};

#[derive(Default)]
pub struct OriginKeeper {
    /// The class has left out or emptied an event, so one that it changes may have that event's content.
    may_merge: bool,
}

impl OriginKeeper {
    /// `indexes` has, for each event that passed, its index in `given`. Any other number means that it is not from there.
    /// The events at the indexes in `rejected` go to the dirty log.
    pub fn carry(
        &mut self,
        given: &Batch,
        passed: &mut Batch,
        indexes: &[usize],
        rejected: impl Iterator<Item = usize>,
    ) {
        if !given.has_origins() && self.may_merge {
            return;
        }
        let originals = Vec::from_iter(given.iter().zip(given.origins()));
        let mut copies = vec![0_usize; originals.len()];
        for (event, &index) in passed.iter().zip(indexes) {
            if let Some((original, _)) = originals.get(index) {
                copies[index] += 1;
                self.may_merge |= event.body.is_empty() && !original.body.is_empty();
            }
        }
        for index in rejected.filter(|index| *index < originals.len()) {
            copies[index] += 1;
        }
        self.may_merge |= copies.contains(&0);

        let mut origins = OriginList::default();
        for (event, &index) in passed.iter().zip(indexes) {
            origins.push(match originals.get(index) {
                Some((original, origin)) if copies[index] == 1 && (!self.may_merge || event == *original) => {
                    *origin
                }
                _ => None,
            });
        }
        passed.set_origin_list(origins);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::{Places, StreamId};

    const NEW: usize = usize::MAX;

    /// Gives the class `a`, `b` and `c`, and tells the position that each of its results has.
    fn positions(
        keeper: &mut OriginKeeper,
        results: &[(&str, usize)],
        rejected: &[usize],
    ) -> Vec<Option<u64>> {
        let mut given = Batch::of_bodies(["a", "b", "c"]);
        given.set_origin(StreamId::random(), 0, Places::Counted(0));
        let mut passed = Batch::of_bodies(results.iter().map(|(body, _)| *body));
        let indexes = Vec::from_iter(results.iter().map(|(_, index)| *index));
        keeper.carry(&given, &mut passed, &indexes, rejected.iter().copied());
        passed.origins().map(|origin| Some(origin?.place.range().start)).collect()
    }

    #[test]
    fn a_changed_event_keeps_its_origin_and_a_new_or_doubled_one_has_none() {
        let keeper = &mut OriginKeeper::default();
        let results = [("B", 1), ("b2", NEW), ("a", 0), ("a", 0)];
        assert_eq!(positions(keeper, &results, &[2]), [Some(1), None, None, None]);
    }

    #[test]
    fn once_an_event_may_have_gone_into_another_only_unchanged_ones_keep_their_origins() {
        for merged in [&[("c", 2), ("ab", 0)][..], &[("c", 2), ("ab", 0), ("", 1)]] {
            let keeper = &mut OriginKeeper::default();
            assert_eq!(positions(keeper, merged, &[])[..2], [Some(2), None]);
            assert_eq!(positions(keeper, &[("za", 0), ("b", 1), ("c", 2)], &[]), [None, Some(1), Some(2)]);
        }
    }
}
