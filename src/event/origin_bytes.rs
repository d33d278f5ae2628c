//! A batch's origins as bytes, event by event. `docs/formats.md` has the layout.

use bytes::{Buf, BufMut};
use prost::encoding::{decode_varint, encode_varint};

use super::batch::Batch;
use super::origin::{Place, StreamId};
use super::run_origin::{OriginGroup, Places, RunOrigin};

const NONE: u8 = 0;
const COUNTED: u8 = 1;
const LISTED: u8 = 2;

/// Empty if no event has an origin.
pub fn encode_origins(batch: &Batch) -> Vec<u8> {
    let mut out = Vec::new();
    if !batch.has_origins() {
        return out;
    }
    let mut groups = batch.groups().peekable();
    while let Some(mut group) = groups.next() {
        while let Some(next) = groups.next_if(|next| continues(&group, next)) {
            group.events += next.events;
        }
        put_group(&mut out, &group);
    }
    out
}

/// Whether the first group's origin holds for the events of the next too.
fn continues(group: &OriginGroup, next: &OriginGroup) -> bool {
    let is_counted = |origin: &RunOrigin| matches!(origin.places, Places::Counted(_));
    match (&group.origin, &next.origin) {
        (Some(own), Some(next)) => {
            is_counted(own) && is_counted(next) && own.origin(group.events) == next.origin(0)
        }
        (own, next) => own.is_none() && next.is_none(),
    }
}

fn put_group(out: &mut Vec<u8>, OriginGroup { events, origin }: &OriginGroup) {
    encode_varint(*events as u64, out);
    let Some(origin) = origin else { return out.put_u8(NONE) };
    let is_listed = matches!(origin.places, Places::Listed(_));
    out.put_u8(if is_listed { LISTED } else { COUNTED });
    out.put_slice(&origin.stream.to_bytes());
    encode_varint(origin.floor, out);
    if !is_listed {
        return encode_varint(origin.place(0).range().start, out);
    }
    out.reserve(2 * events);
    let mut end = 0;
    for index in 0..*events {
        let place = origin.place(index);
        let range = place.range();
        let filtered = range.start - place.covered().start;
        let has_gap = range.start != end || filtered > 0;
        put_short_varint((range.end - range.start) << 1 | u64::from(has_gap), out);
        if has_gap {
            encode_varint(range.start.wrapping_sub(end), out);
            encode_varint(filtered, out);
        }
        end = range.end;
    }
}

/// The same bytes as `encode_varint`, whose call for each event took 3% of a hop's time.
fn put_short_varint(value: u64, out: &mut Vec<u8>) {
    match value {
        ..0x80 => out.push(value as u8),
        0x80..0x4000 => out.extend_from_slice(&[value as u8 | 0x80, (value >> 7) as u8]),
        _ => encode_varint(value, out),
    }
}

fn read_short_varint(bytes: &mut &[u8]) -> Option<u64> {
    if let [low @ 0x80..=0xff, high @ 0..=0x7f, ref rest @ ..] = **bytes {
        *bytes = rest;
        return Some(u64::from(low & 0x7f) | u64::from(high) << 7);
    }
    decode_varint(bytes).ok()
}

impl Batch {
    /// Bytes that make no sense leave the events without origins, since they are good without them.
    pub fn decode_origins(&mut self, mut bytes: &[u8]) {
        let mut groups = Vec::new();
        let mut left = self.len();
        while let Some(group) = read_group(&mut bytes, left) {
            left -= group.events;
            groups.push(group);
        }
        self.set_groups(if bytes.is_empty() { groups } else { Vec::new() });
    }
}

fn read_group(bytes: &mut &[u8], most_events: usize) -> Option<OriginGroup> {
    let events =
        decode_varint(bytes).ok().filter(|events| (1..=most_events as u64).contains(events))? as usize;
    let kind = bytes.try_get_u8().ok()?;
    if kind == NONE {
        return Some(OriginGroup { events, origin: None });
    }
    let stream = read_stream(bytes)?;
    let floor = decode_varint(bytes).ok()?;
    let places = match kind {
        COUNTED => Places::Counted(decode_varint(bytes).ok()?),
        LISTED => Places::Listed(read_places(bytes, events)?.into()),
        _ => return None,
    };
    Some(OriginGroup { events, origin: Some(RunOrigin::new(stream, floor, places)) })
}

pub(super) fn read_stream(bytes: &mut &[u8]) -> Option<StreamId> {
    Some(StreamId::from_bytes(bytes.try_get_u128().ok()?.to_be_bytes()))
}

fn read_places(bytes: &mut &[u8], events: usize) -> Option<Vec<Place>> {
    let mut places = Vec::with_capacity(events);
    let mut end = 0_u64;
    for _ in 0..events {
        let head = read_short_varint(bytes)?;
        let (mut start, mut filtered) = (end, 0);
        if head & 1 == 1 {
            start = end.wrapping_add(decode_varint(bytes).ok()?);
            filtered = decode_varint(bytes).ok()?;
        }
        end = start.checked_add(head >> 1)?;
        places.push(Place::of(start..end).covering_from(start.checked_sub(filtered)?));
    }
    Some(places)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::event::{Ledger, Origin};
    use crate::testing::{numbered, seeded};

    fn origin(stream: u8, start: u64, length: u64, filtered: u64) -> Origin {
        let place = Place::of(start..start + length).covering_from(start.saturating_sub(filtered));
        Origin { stream: StreamId::from_bytes([stream; 16]), floor: 3, place }
    }

    #[test]
    fn the_frozen_sample_gives_its_origins() {
        let listed = [origin(2, 300, 20, 0), origin(2, 320, 5, 0), origin(2, 400, 9, 30)];
        let origins = [Some(origin(1, 7, 1, 0)), Some(origin(1, 8, 1, 0)), None];
        let origins = Vec::from_iter(origins.into_iter().chain(listed.map(Some)));
        let frozen = include_bytes!("../../tests/frozen/origins-v1.bin");
        let mut batch = numbered(0..6);
        batch.decode_origins(frozen);
        assert_eq!(Vec::from_iter(batch.origins()), origins);
        assert_eq!(encode_origins(&batch), frozen);
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn origins_come_back_however_the_batch_was_cut(
            origins in prop::collection::vec(prop::option::weighted(0.9, (0..2_u8, 0..4_u64, 0..3_u64, 0..2_u64)), 0..30),
            cut in 0..30_usize,
        ) {
            let origins = Vec::from_iter(origins.into_iter().map(|one| one.map(|(a, b, c, d)| origin(a, b, c, d))));
            let mut batch = numbered(0..origins.len() as u64);
            batch.set_origins(origins.iter().copied());
            let mut joined = batch.split_front(cut);
            joined.append(&batch);
            let mut copy = numbered(0..origins.len() as u64);
            copy.decode_origins(&encode_origins(&joined));
            prop_assert_eq!(Vec::from_iter(copy.origins()), origins);
        }

        #[test]
        fn no_bytes_can_change_the_events(
            kind in 0..4_u8,
            rest in prop::collection::vec(prop_oneof![0..4_u8, Just(0xff), any::<u8>()], 16..50),
        ) {
            let bytes = [&[3, kind], &rest[..]].concat();
            for length in 0..bytes.len() {
                let mut batch = numbered(0..3);
                batch.decode_origins(&bytes[..length]);
                let mut ledger = Ledger::default();
                ledger.record(&batch);
                ledger.repeats(&batch);
                prop_assert_eq!(batch, numbered(0..3));
            }
        }
    }

    #[test]
    fn short_varints_are_ordinary_ones() {
        for value in (0..0x4100).chain([u64::MAX]) {
            let (mut short, mut ordinary) = (Vec::new(), Vec::new());
            put_short_varint(value, &mut short);
            encode_varint(value, &mut ordinary);
            assert_eq!(short, ordinary);
            let mut rest = &short[..];
            assert_eq!((read_short_varint(&mut rest), rest.len()), (Some(value), 0));
        }
    }
}
