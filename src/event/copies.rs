//! Finds the events that occur twice among batches, before a store has either.

use std::collections::HashMap;

use super::batch::Batch;
use super::ledger::Ledger;

/// Leaves only the first of the events that have the same origin.
pub fn remove_copies(batches: &mut [Batch]) {
    if do_streams_only_advance(batches) {
        return;
    }
    let mut earlier = Ledger::default();
    for batch in batches {
        let mut copies = Vec::new();
        for (index, origin) in batch.origins().enumerate() {
            if origin.is_some_and(|origin| !earlier.add_if_new(origin)) {
                copies.push(index);
            }
        }
        *batch = batch.without_indexes(copies);
    }
}

/// They nearly always do, and this is much quicker than a look at each event's origin.
fn do_streams_only_advance(batches: &[Batch]) -> bool {
    let mut ends = HashMap::new();
    let mut advances = true;
    for run in batches.iter().flat_map(|batch| &batch.runs) {
        let Some(origin) = &run.origin else { continue };
        let end = ends.entry(origin.stream).or_insert(0);
        origin.for_each_covered(run.range.len(), |range| {
            advances &= range.start >= *end;
            *end = range.end;
        });
    }
    advances
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::StreamId;
    use crate::testing::{numbered_from, numbers};

    #[test]
    fn a_sender_that_has_gone_back_below_its_floor_has_no_copies() {
        let stream = StreamId::random();
        let sent = [(5, 5..8), (5, 6..9), (0, 4..7)];
        let mut batches = sent.map(|(floor, positions)| numbered_from(stream, floor, positions));
        remove_copies(&mut batches);
        assert_eq!(batches.each_ref().map(numbers), [vec![5, 6, 7], vec![8], vec![4, 5, 6]]);
    }
}
