//! A place in a file, with enough of a check to tell whether the file still has the same content.

use std::fs::File;
use std::io;

use serde::{Deserialize, Serialize};

use crate::files::read_at;

pub const HEAD_BYTES: u64 = 1024;
const TAIL_BYTES: u64 = 256;

pub trait ReadAt {
    /// Gives fewer bytes only at the end.
    fn read_at(&self, offset: u64, length: usize) -> io::Result<Vec<u8>>;
}

impl ReadAt for File {
    fn read_at(&self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        read_at(self, offset, length)
    }
}

/// The head catches a file that was replaced. The tail catches one that was emptied and has grown
/// back under the same heading.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub offset: u64,
    head: Sample,
    tail: Sample,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Sample {
    start: u64,
    length: u16,
    crc32c: u32,
}

impl Sample {
    fn of(start: u64, bytes: &[u8]) -> Self {
        Self { start, length: bytes.len() as u16, crc32c: crc32c::crc32c(bytes) }
    }

    fn read(file: &impl ReadAt, start: u64, length: u64) -> io::Result<Self> {
        Ok(Self::of(start, &file.read_at(start, length as usize)?))
    }

    fn holds(self, file: &impl ReadAt) -> io::Result<bool> {
        Ok(self.length == 0 || Self::read(file, self.start, self.length.into())? == self)
    }
}

impl Mark {
    /// Where the content begins, with nothing read yet.
    pub const fn start(offset: u64) -> Self {
        let empty = Sample { start: 0, length: 0, crc32c: 0 };
        Self { offset, head: Sample { start: offset, ..empty }, tail: empty }
    }

    /// For a position that was not reached by reading, such as one taken over from Flume.
    pub fn at(file: &impl ReadAt, offset: u64) -> io::Result<Self> {
        let tail = offset.min(TAIL_BYTES);
        Ok(Self {
            offset,
            head: Sample::read(file, 0, offset.min(HEAD_BYTES))?,
            tail: Sample::read(file, offset - tail, tail)?,
        })
    }

    /// As [`Self::at`], but nothing if the file ends before `offset`.
    pub fn within(file: &impl ReadAt, offset: u64) -> io::Result<Option<Self>> {
        let mark = Self::at(file, offset)?;
        Ok((mark.tail.start + u64::from(mark.tail.length) == offset).then_some(mark))
    }

    /// The mark after `bytes`, which were read at this one.
    pub fn after(mut self, bytes: &[u8]) -> Self {
        let head = &mut self.head;
        let length = bytes.len() as u64;
        if head.start + u64::from(head.length) == self.offset {
            let more = &bytes[..HEAD_BYTES.saturating_sub(head.length.into()).min(length) as usize];
            head.crc32c = crc32c::crc32c_append(head.crc32c, more);
            head.length += more.len() as u16;
        }
        let skipped = length.saturating_sub(TAIL_BYTES);
        self.tail = Sample::of(self.offset + skipped, &bytes[skipped as usize..]);
        self.offset += length;
        self
    }

    /// The mark after bytes that are no content, such as a hole.
    pub fn skipping_to(self, offset: u64) -> Self {
        if self.is_blank() { Self::start(offset) } else { Self { offset, ..self } }
    }

    /// Whether any content has been seen to check against.
    pub fn is_blank(&self) -> bool {
        self.head.length == 0
    }

    pub fn holds(&self, file: &impl ReadAt) -> io::Result<bool> {
        Ok(self.head.holds(file)? && self.tail.holds(file)?)
    }

    /// A file that ends before this cannot be checked.
    pub fn head_end(&self) -> u64 {
        self.head.start + u64::from(self.head.length)
    }

    pub fn head_holds(&self, file: &impl ReadAt) -> io::Result<bool> {
        self.head.holds(file)
    }
}
