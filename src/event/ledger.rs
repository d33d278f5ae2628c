//! Which ranges of which streams a store has.
//!
//! A ledger may forget, which causes repeats. It never has more than it was told.

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, BufMut};
use parking_lot::Mutex;
use prost::encoding::{decode_varint, encode_varint};
use rangemap::RangeSet;

use super::batch::Batch;
use super::origin::{Origin, StreamId};
use super::origin_bytes::read_stream;

const VERSION: u8 = 1;

pub type SharedLedger = Arc<Mutex<Ledger>>;

#[derive(Clone, Debug, Default)]
pub struct Ledger {
    streams: HashMap<StreamId, StreamRanges>,
    /// Over all streams.
    ranges: usize,
    /// Counts the changes, to tell which stream was used longest ago.
    clock: u64,
}

#[derive(Clone, Debug, Default)]
struct StreamRanges {
    floor: u64,
    /// None lies below the floor.
    ranges: RangeSet<u64>,
    used_at: u64,
}

impl StreamRanges {
    fn raise_floor(&mut self, floor: u64) {
        if floor > self.floor {
            self.ranges.remove(0..floor);
            self.floor = floor;
        }
    }

    fn insert(&mut self, range: Range<u64>) {
        let range = range.start.max(self.floor)..range.end;
        if !range.is_empty() {
            self.ranges.insert(range);
        }
    }

    fn has(&self, range: &Range<u64>) -> bool {
        !range.is_empty() && self.ranges.get(&range.start).is_some_and(|stored| stored.end >= range.end)
    }

    fn end(&self) -> u64 {
        self.ranges.last().map_or(self.floor, |last| last.end)
    }
}

impl Ledger {
    pub const MAX_STREAMS: usize = 100_000;
    pub const MAX_RANGES: usize = 1_000_000;

    pub fn is_empty(&self) -> bool {
        self.streams.is_empty()
    }

    /// The store has these events.
    pub fn record(&mut self, batch: &Batch) {
        for run in &batch.runs {
            if let Some(origin) = &run.origin {
                self.change(origin.stream, origin.floor, |stored| {
                    origin.for_each_covered(run.range.len(), |range| stored.insert(range));
                });
            }
        }
    }

    /// The store has this event. [`Self::record`] is much quicker for many.
    pub fn add(&mut self, Origin { stream, floor, place }: Origin) {
        self.change(stream, floor, |stored| stored.insert(place.covered()));
    }

    /// Adds the event, unless it is a repeat as [`Self::repeats`] judges that. Tells whether it was added.
    pub(super) fn add_if_new(&mut self, origin: Origin) -> bool {
        let range = origin.place.range();
        match self.streams.get(&origin.stream) {
            Some(stored) if range.start < stored.floor => self.forget(origin.stream),
            Some(stored) if stored.has(&range) => return false,
            _ => {}
        }
        self.add(origin);
        true
    }

    /// The store also has all that `other` says.
    pub fn merge(&mut self, other: &Self) {
        for (stream, added) in other.in_order_of_use() {
            self.change(stream, added.floor, |stored| {
                for range in added.ranges.iter() {
                    stored.insert(range.clone());
                }
            });
        }
    }

    /// Whether the store has this event. Unlike [`Self::repeats`] it does not judge the floor.
    pub fn has(&self, origin: Origin) -> bool {
        self.streams.get(&origin.stream).is_some_and(|stored| stored.has(&origin.place.range()))
    }

    /// Whether the store has all of `other`'s ranges, except for what lies below its own floors.
    pub fn covers(&self, other: &Self) -> bool {
        other.streams.iter().all(|(stream, wanted)| {
            let Some(stored) = self.streams.get(stream) else { return wanted.ranges.is_empty() };
            let mut ranges = wanted.ranges.iter().map(|range| range.start.max(stored.floor)..range.end);
            ranges.all(|range| range.is_empty() || stored.has(&range))
        })
    }

    /// The indexes of the events that the store has, in ascending order.
    ///
    /// An event below its stream's floor shows that the sender has gone back in time, as a restored snapshot does.
    /// Its positions may mean other events from then on, so that stream is forgotten.
    pub fn repeats(&mut self, batch: &Batch) -> Vec<Range<usize>> {
        let mut repeats: Vec<Range<usize>> = Vec::new();
        let mut end = 0;
        for run in &batch.runs {
            let (start, events) = (end, run.range.len());
            end += events;
            let Some(origin) = &run.origin else { continue };
            let Some(stored) = self.streams.get(&origin.stream) else { continue };
            let mut lowest = u64::MAX;
            origin.for_each_covered(events, |range| lowest = lowest.min(range.start));
            if lowest >= stored.end() {
                continue;
            }
            if (0..events).any(|index| origin.place(index).range().start < stored.floor) {
                self.forget(origin.stream);
                continue;
            }
            for index in (0..events).filter(|index| stored.has(&origin.place(*index).range())) {
                match repeats.last_mut() {
                    Some(last) if last.end == start + index => last.end += 1,
                    _ => repeats.push(start + index..start + index + 1),
                }
            }
        }
        repeats
    }

    /// One ledger for each stream, the one that was used longest ago first.
    pub fn by_stream(&self) -> impl Iterator<Item = (StreamId, Self)> {
        self.in_order_of_use().into_iter().map(|(stream, stored)| {
            let streams = HashMap::from([(stream, stored.clone())]);
            (stream, Self { streams, ranges: stored.ranges.len(), clock: stored.used_at })
        })
    }

    /// Forgets the streams that were used longest ago, and then their lowest ranges. A stream keeps its highest,
    /// so one with many gaps cannot push the others out.
    pub fn shrink_to(&mut self, streams: usize, ranges: usize) {
        let in_order = Vec::from_iter(self.in_order_of_use().into_iter().map(|(stream, _)| stream));
        let (forgotten, kept) = in_order.split_at(in_order.len().saturating_sub(streams.min(ranges)));
        for stream in forgotten {
            self.forget(*stream);
        }
        for stream in kept {
            let Some(stored) = self.streams.get_mut(stream) else { continue };
            let excess = self.ranges.saturating_sub(ranges).min(stored.ranges.len().saturating_sub(1));
            if excess > 0 {
                stored.ranges = stored.ranges.iter().skip(excess).cloned().collect();
                self.ranges -= excess;
            }
        }
    }

    /// `docs/formats.md` has the layout. Whoever stores the bytes adds a checksum.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = vec![VERSION];
        for (stream, stored) in self.in_order_of_use() {
            out.put_slice(&stream.to_bytes());
            encode_varint(stored.floor, &mut out);
            encode_varint(stored.ranges.len() as u64, &mut out);
            let mut end = stored.floor;
            for range in stored.ranges.iter() {
                encode_varint(range.start - end, &mut out);
                encode_varint(range.end - range.start, &mut out);
                end = range.end;
            }
        }
        out
    }

    /// The error is `Unsupported` for a newer version, and `InvalidData` for damage.
    pub fn from_bytes(mut bytes: &[u8]) -> io::Result<Self> {
        let damaged = || io::Error::new(io::ErrorKind::InvalidData, "its list of origins is damaged");
        match bytes.try_get_u8() {
            Ok(VERSION) => {}
            Ok(0) | Err(_) => return Err(damaged()),
            Ok(version) => {
                let cause =
                    format!("its list of origins has format version {version}, which needs a newer flumen");
                return Err(io::Error::new(io::ErrorKind::Unsupported, cause));
            }
        }
        let mut ledger = Self::default();
        while !bytes.is_empty() {
            ledger.read_one_stream(&mut bytes).ok_or_else(damaged)?;
        }
        Ok(ledger)
    }

    fn read_one_stream(&mut self, bytes: &mut &[u8]) -> Option<()> {
        let stream = read_stream(bytes)?;
        let floor = decode_varint(bytes).ok()?;
        let mut ranges = Vec::new();
        let mut end = floor;
        for _ in 0..decode_varint(bytes).ok()? {
            let start = end.checked_add(decode_varint(bytes).ok()?)?;
            end = start.checked_add(decode_varint(bytes).ok()?)?;
            ranges.push(start..end);
        }
        self.change(stream, floor, |stored| {
            for range in ranges {
                stored.insert(range);
            }
        });
        Some(())
    }

    fn change(&mut self, stream: StreamId, floor: u64, change: impl FnOnce(&mut StreamRanges)) {
        let stored = self.streams.entry(stream).or_default();
        self.ranges -= stored.ranges.len();
        stored.raise_floor(floor);
        change(stored);
        self.ranges += stored.ranges.len();
        self.clock += 1;
        stored.used_at = self.clock;
        // A tenth goes at once, so that shrinking is rare.
        if self.streams.len() > Self::MAX_STREAMS {
            self.shrink_to(Self::MAX_STREAMS / 10 * 9, Self::MAX_RANGES);
        }
        if self.ranges > Self::MAX_RANGES {
            self.shrink_to(Self::MAX_STREAMS, Self::MAX_RANGES / 10 * 9);
        }
    }

    fn forget(&mut self, stream: StreamId) {
        self.ranges -= self.streams.remove(&stream).map_or(0, |stored| stored.ranges.len());
    }

    fn in_order_of_use(&self) -> Vec<(StreamId, &StreamRanges)> {
        let mut streams = Vec::from_iter(self.streams.iter().map(|(stream, stored)| (*stream, stored)));
        streams.sort_unstable_by_key(|(_, stored)| stored.used_at);
        streams
    }
}
