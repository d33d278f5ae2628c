use std::collections::HashSet;
use std::io::ErrorKind;
use std::ops::Range;

use proptest::prelude::*;

use super::{Batch, Ledger, Origin, Place, Places, StreamId};
use crate::testing::{numbered, numbered_from, numbers, seeded};

fn stream(number: u32) -> StreamId {
    StreamId::from_bytes(u128::from(number).to_be_bytes())
}

/// Each event's number is its position.
fn counted(number: u32, floor: u64, positions: Range<u64>) -> Batch {
    numbered_from(stream(number), floor, positions)
}

fn new_in(ledger: &mut Ledger, batch: &Batch) -> Vec<u64> {
    numbers(&batch.without(&ledger.repeats(batch)))
}

#[test]
fn an_event_that_is_only_partly_stored_is_no_repeat() {
    let mut ledger = Ledger::default();
    ledger.record(&counted(1, 0, 10..20));
    let mut batch = numbered(0..4);
    batch.set_origin(stream(1), 0, Places::Listed([5..12, 12..15, 15..15, 15..21].map(Place::of).into()));
    assert_eq!(new_in(&mut ledger, &batch), [0, 2, 3]);
}

#[test]
fn a_sender_that_goes_back_below_its_floor_is_forgotten() {
    let mut ledger = Ledger::default();
    ledger.record(&counted(1, 8, 10..13));
    ledger.record(&counted(2, 8, 10..13));
    assert_eq!(new_in(&mut ledger, &counted(1, 8, 9..14)), [9, 13]);
    assert_eq!(new_in(&mut ledger, &counted(1, 2, 7..8)), [7]);
    assert_eq!(new_in(&mut ledger, &counted(1, 2, 10..12)), [10, 11]);
    assert_eq!(new_in(&mut ledger, &counted(2, 8, 12..14)), [13]);
}

#[test]
fn past_its_bound_it_forgets_the_streams_that_were_used_longest_ago() {
    let mut ledger = Ledger::default();
    let last = Ledger::MAX_STREAMS as u32;
    for number in (0..last).chain([0, last]) {
        ledger.add(Origin { stream: stream(number), floor: 0, place: Place::of(0..1) });
    }
    assert!(ledger.by_stream().count() <= Ledger::MAX_STREAMS);
    assert_eq!([0, 1, last].map(|number| new_in(&mut ledger, &counted(number, 0, 0..1)).len()), [0, 1, 0]);
}

#[test]
fn a_stream_with_many_gaps_loses_its_lowest_ranges_and_pushes_no_other_out() {
    let mut ledger = Ledger::default();
    ledger.record(&counted(1, 0, 0..3));
    for start in [0, 2, 4, 6] {
        ledger.record(&counted(2, 0, start..start + 1));
    }
    ledger.shrink_to(10, 3);
    assert_eq!(new_in(&mut ledger, &counted(1, 0, 0..4)), [3]);
    assert_eq!(new_in(&mut ledger, &counted(2, 0, 0..7)), [0, 1, 2, 3, 5]);
}

#[test]
fn the_frozen_sample_opens_and_a_newer_version_is_refused() {
    let frozen = include_bytes!("../../tests/frozen/ledger-v1.bin");
    let mut ledger = Ledger::from_bytes(frozen).unwrap();
    assert_eq!(new_in(&mut ledger, &counted(1, 200, 200..208)), [200, 204, 207]);
    assert_eq!(new_in(&mut ledger, &counted(2, 0, 0..3)), [2]);
    assert_eq!(ledger.to_bytes(), frozen);
    assert_eq!(Ledger::from_bytes(&[2]).unwrap_err().kind(), ErrorKind::Unsupported);
    assert_eq!(Ledger::from_bytes(&frozen[..20]).unwrap_err().kind(), ErrorKind::InvalidData);
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn it_has_just_what_was_recorded(writes in prop::collection::vec((0..3_u32, 0..40_u64, 1..6_u64), 0..20)) {
        let mut ledger = Ledger::default();
        let mut stored = HashSet::new();
        for (number, start, length) in writes {
            let mut delta = Ledger::default();
            delta.record(&counted(number, 0, start..start + length));
            ledger.merge(&Ledger::from_bytes(&delta.to_bytes()).unwrap());
            stored.extend((start..start + length).map(|position| (number, position)));
        }
        let mut ledger = Ledger::from_bytes(&ledger.to_bytes()).unwrap();
        for number in 0..3 {
            let new = Vec::from_iter((0..50).filter(|position| !stored.contains(&(number, *position))));
            prop_assert_eq!(new_in(&mut ledger, &counted(number, 0, 0..50)), new);
        }
    }

    #[test]
    fn any_bytes_are_refused_or_come_back(rest in prop::collection::vec(prop_oneof![0..4_u8, any::<u8>()], 16..30)) {
        if let Ok(ledger) = Ledger::from_bytes(&[&[1], &rest[..]].concat()) {
            prop_assert_eq!(Ledger::from_bytes(&ledger.to_bytes()).unwrap().to_bytes(), ledger.to_bytes());
        }
    }
}
