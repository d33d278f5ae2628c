//! One of Flume's `log-N` files: records, each an operation byte, a length and three messages.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use prost::Message;

use super::proto::{self, Pointer};
use crate::event::Headers;
use crate::files;

const RECORD: u8 = 0x7f;
/// A record that Flume's integrity tool struck out.
const BLANKED: u8 = 0xff;
const LEAD_BYTES: u64 = 5;
const WINDOW_BYTES: usize = 128 << 10;

pub struct LogFile {
    pub path: PathBuf,
    pub length: u64,
    /// The bytes last read, and their offset. No handle is kept, since there may be thousands of logs.
    window: (Vec<u8>, u64),
}

pub struct Record {
    pub offset: u64,
    pub transaction: i64,
    pub write_order: i64,
    pub operation: Operation,
}

pub enum Operation {
    Put,
    Take(Pointer),
    Rollback,
    CommitPuts,
    CommitTakes,
}

pub struct Put {
    pub write_order: i64,
    pub headers: Headers,
    pub body: Vec<u8>,
}

impl LogFile {
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut log =
            Self { path: path.to_owned(), length: fs::metadata(path)?.len(), window: (Vec::new(), 0) };
        let meta = [".meta", ".meta.tmp", ".meta.old"]
            .iter()
            .find_map(|suffix| fs::read(files::with_suffix(path, suffix)).ok());
        if meta.is_none() && log.bytes(0, 4)? == 2_i32.to_be_bytes() {
            return Err(io::Error::other(
                "it has format V2, from before Flume 1.3; let Flume drain it first",
            ));
        }
        if meta.is_some_and(|meta| {
            proto::LogMeta::decode_length_delimited(&*meta).is_ok_and(|meta| meta.encryption.is_some())
        }) {
            return Err(io::Error::other(
                "it is encrypted, which is not supported; let Flume drain it first",
            ));
        }
        Ok(log)
    }

    /// The next record from `offset` on. Where Flume would stop at damage, this looks for the next
    /// record after it, and adds a sentence to `damage`.
    pub fn next_record(&mut self, offset: &mut u64, damage: &mut Vec<String>) -> io::Result<Option<Record>> {
        let mut unreadable_from = None;
        while *offset < self.length {
            let start = *offset;
            let framed = self
                .payload_at(start)?
                .map(|(mark, payload)| (mark, payload.len() as u64, parse(start, payload)));
            if let Some((mark, length, Some(record))) = framed {
                if let Some(from) = unreadable_from.take() {
                    damage.push(format!(
                        "found {} bytes at offset {from} of {} damaged, and passed over them",
                        start - from,
                        self.path.display()
                    ));
                }
                *offset += LEAD_BYTES + length;
                if mark == RECORD {
                    return Ok(Some(record));
                }
            } else {
                // Unreadable bytes that nothing follows are filler, or a write that was never committed.
                unreadable_from.get_or_insert(start);
                let ahead = self.bytes(start + 1, 4096)?;
                *offset += 1 + memchr::memchr(RECORD, ahead).unwrap_or(ahead.len()) as u64;
            }
        }
        self.window = (Vec::new(), 0);
        Ok(None)
    }

    pub fn put_at(&mut self, offset: u64) -> Result<Put, String> {
        let damaged = || "the record is damaged".to_owned();
        let (mark, mut payload) =
            self.payload_at(offset).map_err(|error| error.to_string())?.ok_or_else(damaged)?;
        if mark == BLANKED {
            return Err("Flume's integrity tool struck the record out".into());
        }
        let header = proto::RecordHeader::decode_length_delimited(&mut payload)
            .ok()
            .filter(|header| header.kind == 1)
            .ok_or_else(damaged)?;
        let length = prost::decode_length_delimiter(payload).map_err(|_| damaged())?;
        // Damage can turn a field into one that is unknown and skipped, the checksum included.
        let put = proto::Put::decode_length_delimited(payload).ok().filter(|put| put.encoded_len() == length);
        let is_intact = |put: &proto::Put| {
            put.checksum.is_none_or(|sum| sum == i64::from(crc32fast::hash(&put.event.body)))
        };
        let event = put.filter(is_intact).ok_or_else(damaged)?.event;
        let headers =
            event.headers.into_iter().map(|header| (header.name, header.value.unwrap_or_default())).collect();
        Ok(Put { write_order: header.write_order, headers, body: event.body })
    }

    /// The operation byte and the payload, if they look like a record's.
    fn payload_at(&mut self, offset: u64) -> io::Result<Option<(u8, &[u8])>> {
        // Every payload begins with the length of its header and that header's first tag.
        let [mark @ (RECORD | BLANKED), a, b, c, d, 0x17, 0x0d] = *self.bytes(offset, 7)? else {
            return Ok(None);
        };
        let length = u32::from_be_bytes([a, b, c, d]);
        if offset + LEAD_BYTES + u64::from(length) > self.length {
            return Ok(None);
        }
        let payload = self.bytes(offset + LEAD_BYTES, length as usize)?;
        // It ends with an empty footer. A torn one runs into the filler that Flume writes ahead.
        Ok(payload.ends_with(&[0]).then_some((mark, payload)))
    }

    /// Fewer only at the end of the file.
    fn bytes(&mut self, offset: u64, length: usize) -> io::Result<&[u8]> {
        let end = (offset + length as u64).min(self.length).max(offset);
        if offset < self.window.1 || end > self.window.1 + self.window.0.len() as u64 {
            self.window =
                (files::read_at(&File::open(&self.path)?, offset, length.max(WINDOW_BYTES))?, offset);
        }
        let (bytes, start) = &self.window;
        Ok(bytes.get((offset - start) as usize..(end - start) as usize).unwrap_or_default())
    }
}

fn parse(offset: u64, mut payload: &[u8]) -> Option<Record> {
    let proto::RecordHeader { kind, transaction, write_order } =
        Message::decode_length_delimited(&mut payload).ok()?;
    let operation = match kind {
        1 => (prost::decode_length_delimiter(&mut payload).ok()?.checked_add(1) == Some(payload.len()))
            .then_some(Operation::Put)?,
        2 => proto::Take::decode_length_delimited(payload)
            .ok()
            .map(|take| Operation::Take(u64::from(take.log as u32) << 32 | u64::from(take.offset as u32)))?,
        3 => Operation::Rollback,
        4 => match proto::Commit::decode_length_delimited(payload).ok()?.kind {
            1 => Operation::CommitPuts,
            2 => Operation::CommitTakes,
            _ => return None,
        },
        _ => return None,
    };
    Some(Record { offset, transaction, write_order, operation })
}
