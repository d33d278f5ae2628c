//! A shard: a log of records, and cursors into it.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::Bytes;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::wire::datahub::records::{Attributes, Page};
use crate::wire::datahub::{MAX_READ_RECORDS, Record, Refusal, Seek, ShardId, code};

/// A page ends with the record that takes it past this.
const PAGE_BYTES: usize = 4 << 20;

struct Stored {
    time: i64,
    row: Box<[u8]>,
    attributes: Option<Attributes>,
}

impl Stored {
    /// With an allowance for the allocator, and for the spare half of the log.
    fn weight(&self) -> usize {
        let pairs = self.attributes.iter().flat_map(|all| &all.pairs);
        2 * size_of::<Self>()
            + self.row.len()
            + pairs.map(|pair| pair.key.len() + pair.value.len() + 96).sum::<usize>()
    }
}

pub struct Shard {
    pub id: ShardId,
    pub keys: Range<u128>,
    pub parents: Vec<ShardId>,
    pub closed_at: Option<Timestamp>,
    /// The sequence of the oldest record that is kept.
    first: u64,
    records: VecDeque<Stored>,
    bytes: usize,
}

impl Shard {
    pub fn new(id: ShardId, keys: Range<u128>, parents: Vec<ShardId>) -> Self {
        Self { id, keys, parents, closed_at: None, first: 0, records: VecDeque::new(), bytes: 0 }
    }

    pub fn describe(&self) -> Value {
        let [begin, end] = [self.keys.start, self.keys.end].map(|key| format!("{key:032X}"));
        json!({"ShardId": self.id, "BeginHashKey": begin, "EndHashKey": end})
    }

    pub fn require_active(&self) -> Result<(), Refusal> {
        self.closed_at.map_or(Ok(()), |_| Err(Refusal::new(code::SHARD_CLOSED, "The shard is sealed.")))
    }

    /// Copies the record, so that it does not keep its whole request alive.
    pub fn append(&mut self, record: &Record) {
        let time = Timestamp::now().as_millisecond().max(self.records.back().map_or(0, |last| last.time));
        let stored = Stored { time, row: record.row[..].into(), attributes: record.attributes.clone() };
        self.bytes += stored.weight();
        self.records.push_back(stored);
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn oldest_time(&self) -> Option<i64> {
        self.records.front().map(|record| record.time)
    }

    /// Tells how many bytes that freed.
    pub fn drop_oldest(&mut self) -> usize {
        let Some(freed) = self.records.pop_front().map(|record| record.weight()) else { return 0 };
        self.first += 1;
        self.bytes -= freed;
        if self.records.len() < self.records.capacity() / 4 {
            self.records.shrink_to_fit();
        }
        freed
    }

    pub fn cursor(&self, seek: Seek) -> Result<Value, Refusal> {
        let place = match seek {
            Seek::Oldest => Some(0),
            Seek::Latest => Some(self.records.len().saturating_sub(1)),
            Seek::Sequence(sequence) => self.place_of(sequence),
            Seek::Time(time) if time > Timestamp::now().as_millisecond() => None,
            Seek::Time(time) => Some(self.records.partition_point(|record| record.time < time)),
        };
        let place = place
            .ok_or_else(|| Refusal::new(code::SEEK_OUT_OF_RANGE, "There is no such place in the shard."))?;
        let sequence = self.first + place as u64;
        let record = self.records.get(place).or(self.records.back());
        let time = record.map_or(0, |record| record.time);
        Ok(json!({"Cursor": cursor_at(sequence), "Sequence": sequence, "RecordTime": time}))
    }

    pub fn read(&self, cursor: &str, limit: i32) -> Result<Page, Refusal> {
        let place = (sequence_at(cursor).and_then(|sequence| self.place_of(sequence))).ok_or_else(|| {
            Refusal::new(code::INVALID_CURSOR, "The cursor is malformed, or its record has expired.")
        })?;
        if place == self.records.len() {
            self.require_active()?;
        }
        let limit = usize::try_from(limit).ok().filter(|limit| *limit > 0).unwrap_or(1).min(MAX_READ_RECORDS);
        let (start, mut bytes) = (self.first + place as u64, 0);
        let fitting = self.records.range(place..).take(limit).take_while(|stored| {
            let before = bytes;
            bytes += stored.weight();
            before < PAGE_BYTES
        });
        let record = |(sequence, stored): (u64, &Stored)| Record {
            cursor: Some(cursor_at(sequence)),
            next_cursor: Some(cursor_at(sequence + 1)),
            sequence: Some(sequence as i64),
            system_time: Some(stored.time),
            attributes: stored.attributes.clone(),
            row: Bytes::copy_from_slice(&stored.row),
            ..Record::default()
        };
        let records: Vec<_> = (start..).zip(fitting).map(record).collect();
        Ok(Page {
            next_cursor: cursor_at(start + records.len() as u64),
            record_count: records.len() as i32,
            start_sequence: Some(start as i64),
            latest_sequence: Some(self.first as i64 + self.records.len() as i64 - 1),
            latest_time: Some(self.records.back().map_or(0, |record| record.time)),
            records,
        })
    }

    /// The end of the log is a place too.
    fn place_of(&self, sequence: u64) -> Option<usize> {
        usize::try_from(sequence.checked_sub(self.first)?).ok().filter(|place| *place <= self.records.len())
    }
}

/// In the shape of the service's own: a version, a time that is left at 0, the sequence and a suffix.
fn cursor_at(sequence: u64) -> String {
    format!("300000000000{sequence:016x}0000")
}

fn sequence_at(cursor: &str) -> Option<u64> {
    u64::from_str_radix(cursor.get(12..28).filter(|_| cursor.len() == 32)?, 16).ok()
}
