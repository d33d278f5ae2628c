//! A record's bytes: some events with consecutive positions, and what is known of their origins.

use std::io;
use std::ops::Range;

use bytes::{Buf, BufMut};
use jiff::Timestamp;

use super::disk::DiskFile;
use crate::event::{Batch, Extent, Ledger, StreamId, encode_origins};
use crate::wire::avro::{encode_ages, put_events, read_own_events};

/// The byte before it tells a record's version, so that a damaged segment header costs nothing.
const MARKER: &[u8; 3] = b"REC";
const VERSION_1: u8 = 0xf1;
const VERSION_2: u8 = 0xf2;
const VERSION_1_HEADER_BYTES: usize = 36;
const HEADER_BYTES: usize = 60;
/// A larger put becomes several records, which also limits what one damaged byte can cost.
pub const MAX_RECORD: Extent = Extent { events: 10_000, bytes: 4 << 20 };
const SEARCH_BYTES: usize = 256 << 10;

/// What becomes of the origins that events come with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OriginPolicy {
    /// They go into the log's ledger, and the log is the events' origin from then on.
    Replace,
    /// The events keep them, since a repeat may stay in memory and must have the same origin. The log is the origin
    /// only of events that have none.
    Keep,
}

/// What the records of one append have in common.
pub struct RecordWriter {
    pub log_id: u32,
    pub stream: StreamId,
    pub time: Timestamp,
    pub policy: OriginPolicy,
}

impl RecordWriter {
    /// Adds one record to `out`, and gives what that adds to the log's ledger.
    pub fn put(&self, out: &mut Vec<u8>, position: u64, events: &Batch) -> Ledger {
        let mut added = Ledger::default();
        let mut origins = Vec::new();
        match self.policy {
            OriginPolicy::Replace => added.record(events),
            OriginPolicy::Keep => origins = encode_origins(events),
        }
        let ledger = if added.is_empty() { Vec::new() } else { added.to_bytes() };

        let start = out.len();
        out.put_bytes(0, HEADER_BYTES);
        put_events(out, events);
        out.extend(encode_ages(events, self.time));
        out.put_slice(&origins);
        out.put_slice(&ledger);
        let (header, payload) = out[start..].split_at_mut(HEADER_BYTES);
        let (mut lead, fields) = header.split_at_mut(8);
        let mut cursor = &mut *fields;
        cursor.put_u64_le(position);
        cursor.put_u32_le(events.len() as u32);
        cursor.put_i64_le(self.time.as_millisecond());
        cursor.put_u32_le(payload.len() as u32);
        cursor.put_u32_le(crc32c::crc32c(payload));
        cursor.put_slice(&self.stream.to_bytes());
        cursor.put_u32_le(origins.len() as u32);
        cursor.put_u32_le(ledger.len() as u32);
        lead.put_u8(VERSION_2);
        lead.put_slice(MARKER);
        // Seeded with the log's id, so that an event holding another log's bytes is never taken for a record.
        lead.put_u32_le(crc32c::crc32c_append(self.log_id, fields));
        added
    }
}

/// A record whose header is intact.
#[derive(Clone, Debug)]
pub struct Record {
    pub positions: Range<u64>,
    pub time: Timestamp,
    /// Of the whole record, in its segment.
    pub bytes: Range<u64>,
    /// In which its positions count. Version 1 has none.
    pub stream: Option<StreamId>,
    payload_bytes: usize,
    /// The payload ends with the origins, and then the ledger.
    origin_bytes: usize,
    ledger_bytes: usize,
    checksum: u32,
}

impl Record {
    /// The first record that begins at or after `offset` and ends by `limit`.
    pub fn find(file: &dyn DiskFile, log_id: u32, mut offset: u64, limit: u64) -> io::Result<Option<Self>> {
        // Nearly always it is right here, so the first read is of one header alone.
        let mut length = HEADER_BYTES;
        while offset < limit {
            let bytes = file.read_at(offset, length)?;
            let starts = memchr::memmem::find_iter(&bytes, MARKER).filter_map(|at| at.checked_sub(1));
            let mut records = starts.filter_map(|at| Self::parse(&bytes[at..], log_id, offset + at as u64));
            if let Some(record) = records.find(|record| record.bytes.end <= limit) {
                return Ok(Some(record));
            }
            offset += (length - HEADER_BYTES + 1) as u64;
            length = SEARCH_BYTES;
        }
        Ok(None)
    }

    fn parse(bytes: &[u8], log_id: u32, offset: u64) -> Option<Self> {
        let header_bytes = match bytes[0] {
            VERSION_1 => VERSION_1_HEADER_BYTES,
            VERSION_2 => HEADER_BYTES,
            _ => return None,
        };
        let mut header = bytes.get(1 + MARKER.len()..header_bytes)?;
        if header.get_u32_le() != crc32c::crc32c_append(log_id, header) {
            return None;
        }
        let position = header.get_u64_le();
        let count = header.get_u32_le();
        let time = Timestamp::from_millisecond(header.get_i64_le()).ok()?;
        let payload_bytes = header.get_u32_le() as usize;
        let record = Self {
            positions: position..position.checked_add(count.into())?,
            time,
            bytes: offset..offset + (header_bytes + payload_bytes) as u64,
            payload_bytes,
            checksum: header.get_u32_le(),
            // A header of version 1 ends here.
            stream: header.try_get_u128().ok().map(|id| StreamId::from_bytes(id.to_be_bytes())),
            origin_bytes: header.try_get_u32_le().unwrap_or(0) as usize,
            ledger_bytes: header.try_get_u32_le().unwrap_or(0) as usize,
        };
        (record.origin_bytes + record.ledger_bytes <= payload_bytes).then_some(record)
    }

    /// With the origins that they have kept. `None` if the record is damaged.
    pub fn events(&self, file: &dyn DiskFile) -> io::Result<Option<Batch>> {
        let Some(mut payload) = self.payload(file)? else { return Ok(None) };
        payload.truncate(self.payload_bytes - self.ledger_bytes);
        let origins = payload.split_off(payload.len() - self.origin_bytes);
        let Ok(mut batch) = read_own_events(payload, self.time) else { return Ok(None) };
        batch.decode_origins(&origins);
        Ok((batch.len() as u64 == self.positions.end - self.positions.start).then_some(batch))
    }

    /// What it adds to the log's ledger. `None` if that is nothing, or if the record is damaged.
    pub fn ledger(&self, file: &dyn DiskFile) -> io::Result<Option<Ledger>> {
        if self.ledger_bytes == 0 {
            return Ok(None);
        }
        let Some(payload) = self.payload(file)? else { return Ok(None) };
        Ok(Ledger::from_bytes(&payload[self.payload_bytes - self.ledger_bytes..]).ok())
    }

    fn payload(&self, file: &dyn DiskFile) -> io::Result<Option<Vec<u8>>> {
        let payload = file.read_at(self.bytes.end - self.payload_bytes as u64, self.payload_bytes)?;
        let is_intact = payload.len() == self.payload_bytes && crc32c::crc32c(&payload) == self.checksum;
        Ok(is_intact.then_some(payload))
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::channel::file::log::{Disk, RealDisk, Segment, segment};

    #[test]
    fn the_frozen_record_with_ages_gives_its_events_and_their_times() {
        let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/frozen/file-channel-v1-ages");
        let segment = Segment::new(&directory, 0x7ee0_012e, 1, 0);
        let file = RealDisk.open(&segment.path, false).unwrap();
        let record = Record::find(&*file, segment.log_id, segment::HEADER_BYTES, u64::MAX).unwrap().unwrap();
        let batch = record.events(&*file).unwrap().unwrap();
        assert_eq!(batch, Batch::of_bodies(["first", "second", "third"]));
        let age = |taken_at| record.time.duration_since(taken_at).as_millis();
        let ages = Vec::from_iter(batch.stamps().map(|stamp| (stamp.events, age(stamp.taken_at))));
        assert_eq!(ages, [(2, 6939), (1, 4101)]);
    }
}
