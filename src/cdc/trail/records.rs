//! The records of a trail in order, from file to file, while it is being written.

use std::fs::{File, TryLockError};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;

use super::bytes::ByteOrder;
use super::record::{FIXED_HEADER, from_julian};
use super::{Content, Record, Trail};
use crate::cdc::{Position, TrailOffset};
use crate::fault::{Fault, FaultContext};
use crate::files::read_at;

pub const SIGNATURE: &[u8] = b"GG\r\nTL\n\r";
/// Several times the largest record, whose length has 16 bits.
const BUFFER_BYTES: usize = 256 << 10;
const MARK: usize = 4;
/// How much of each end of a file's content goes into its checksum.
const SAMPLE_BYTES: u64 = 4096;

/// What a file says of itself.
#[derive(Clone, Debug)]
pub struct FileHeader {
    pub length: usize,
    /// The format's version: 5 is that of release 12.2.
    pub compatibility: Option<u16>,
    pub created: Option<Timestamp>,
    pub producer: Option<String>,
}

#[derive(Clone)]
pub struct Records {
    /// Of the present file, once it is whole.
    pub header: Option<FileHeader>,
    trail: Trail,
    path: PathBuf,
    file: Arc<File>,
    /// Of the next record. The offset is 0 until the file's header has been read.
    position: Position,
    /// Known from the first record.
    order: Option<ByteOrder>,
    buffer: Vec<u8>,
    consumed: usize,
    /// An earlier file ended within a record, which only a crash of the writer excuses.
    torn: Option<TrailOffset>,
}

impl Records {
    pub fn open(trail: &Trail, number: u32) -> Result<Self, Fault> {
        let position = Position::start_of(number);
        let path = trail.path(number).ok_or_else(|| trail.fault(position.place, "the file is not there"))?;
        let file = Arc::new(File::open(&path).context("read", path.display())?);
        let mut records = Self {
            header: None,
            trail: trail.clone(),
            path,
            file,
            position,
            order: None,
            buffer: Vec::new(),
            consumed: 0,
            torn: None,
        };
        records.read_header()?;
        Ok(records)
    }

    pub fn position(&self) -> Position {
        self.position
    }

    /// Where the present file ends for now, which may be within a record, with a checksum.
    pub fn end_of_file(&self) -> Result<Position, Fault> {
        let size = self.file.metadata().context("read", self.path.display())?.len();
        self.position_at(size)
    }

    /// Whether the present file still has what it had when [`Self::end_of_file`] gave this.
    pub fn still_has(&self, end: Position) -> bool {
        self.position_at(end.place.offset).is_ok_and(|found| found == end)
    }

    fn position_at(&self, offset: u64) -> Result<Position, Fault> {
        let length = offset.min(SAMPLE_BYTES);
        let mut checksum = 0;
        for start in [0, offset - length] {
            let bytes = read_at(&self.file, start, length as usize).context("read", self.path.display())?;
            checksum = crc32c::crc32c_append(checksum, &bytes);
        }
        let place = TrailOffset { offset, ..self.position.place };
        Ok(Position { place, checksum: Some(checksum), ..self.position })
    }

    /// After `next` has returned `None`: the bytes of a record that is not yet whole.
    pub fn unread(&self) -> usize {
        self.buffer.len() - self.consumed
    }

    /// `flumen extract` locks the file that it writes.
    pub fn is_being_written(&self) -> bool {
        let attempt = self.file.try_lock_shared();
        let _ = self.file.unlock();
        matches!(attempt, Err(TryLockError::WouldBlock))
    }

    /// Returns `None` while the trail has no further whole record.
    pub fn next(&mut self) -> Result<Option<Record<'_>>, Fault> {
        let inner = loop {
            if let Some(inner) = self.frame()? {
                break inner;
            }
            let following = self.position.place.file.saturating_add(1);
            if self.trail.path(following).is_none() {
                return Ok(None);
            }
            // The writer may have added to this file just before it made the next.
            if let Some(inner) = self.frame()? {
                break inner;
            }
            let torn = self.torn.or((self.unread() > 0).then_some(self.position.place));
            *self = Self { torn, ..Self::open(&self.trail, following)? };
        };
        let position = self.position;
        self.advance(inner.len() + 2 * MARK);
        let record = Record::parse(position, self.order.unwrap_or(ByteOrder::Big), &self.buffer[inner])
            .map_err(|cause| self.trail.fault(position.place, cause))?;
        match self.torn.map(|torn| (torn, record.content())) {
            None | Some((_, Ok(Content::Definition))) => {}
            Some((_, Ok(Content::Restart { after_crash: true }))) => self.torn = None,
            Some((torn, _)) => {
                return Err(self
                    .trail
                    .fault(torn, "the file ends within a record, though another file follows"));
            }
        }
        Ok(Some(record))
    }

    /// After `next` has returned `None`: fails if waiting cannot bring more.
    pub fn check_end(&self) -> Result<(), Fault> {
        let TrailOffset { file, offset } = self.position.place;
        let open = self.file.metadata().context("read", self.path.display())?;
        if open.len() < offset || self.path.metadata().is_ok_and(|named| named.ino() != open.ino()) {
            return Err(self.fault("the file was cut short or replaced while it was being read"));
        }
        let has_later = self.trail.files()?.last().is_some_and(|last| last.number > file);
        if has_later && self.trail.path(file + 1).is_none() {
            let cause =
                "the file is missing, though later ones are there; put it back, or reset the source past it";
            return Err(self.trail.fault(TrailOffset { file: file + 1, offset: 0 }, cause));
        }
        Ok(())
    }

    fn fault(&self, cause: &str) -> Fault {
        self.trail.fault(self.position.place, cause)
    }

    fn advance(&mut self, length: usize) {
        self.consumed += length;
        self.position.place.offset += length as u64;
    }

    /// Whether the file has so many more bytes.
    fn has(&mut self, length: usize) -> Result<bool, Fault> {
        if self.unread() < length {
            let read = read_at(&self.file, self.position.place.offset, BUFFER_BYTES);
            self.buffer = read.context("read", self.path.display())?;
            self.consumed = 0;
        }
        Ok(self.unread() >= length)
    }

    fn read_header(&mut self) -> Result<(), Fault> {
        if !self.has(12 + SIGNATURE.len())? {
            return Ok(());
        }
        let start = &self.buffer[self.consumed..];
        if start[0] != b'F' || !start[12..].starts_with(SIGNATURE) {
            return Err(
                self.fault("there is no trail header; this is not a trail file of release 10 or later")
            );
        }
        // These two bytes are the signature's length.
        let order = if start[10] == 0 { ByteOrder::Big } else { ByteOrder::Little };
        if let Some(inner) = self.marked(order)? {
            let length = inner.len() + 2 * MARK;
            let groups = order.read(&self.buffer[inner]);
            let field = |group, id| groups.find(group)?.find(id);
            self.position.file_created = field(0x30, 0x33).and_then(|mut time| time.u64());
            self.header = Some(FileHeader {
                length,
                compatibility: field(0x30, 0x31).and_then(|mut number| number.u16()),
                created: self.position.file_created.and_then(from_julian),
                producer: field(0x33, 0x37)
                    .and_then(|mut text| Some(String::from_utf8_lossy(text.sized()?.rest).into())),
            });
            self.advance(length);
        }
        Ok(())
    }

    /// Where the next record's tokens lie in the buffer.
    fn frame(&mut self) -> Result<Option<Range<usize>>, Fault> {
        if self.position.place.offset == 0 {
            self.read_header()?;
        }
        if self.position.place.offset == 0 || !self.has(2 * MARK)? {
            return Ok(None);
        }
        let start = &self.buffer[self.consumed..];
        if start[0] != b'G' {
            return Err(
                self.fault(&format!("no record begins with the byte {:#04x}; the file is damaged", start[0]))
            );
        }
        // Read the wrong way round, the length of a record's header is too small or in the thousands.
        let order = *self.order.get_or_insert_with(|| {
            let length = |order: ByteOrder| {
                order.read(start).at(6).u16().filter(|&length| usize::from(length) > FIXED_HEADER)
            };
            if length(ByteOrder::Big).unwrap_or(u16::MAX) <= length(ByteOrder::Little).unwrap_or(u16::MAX) {
                ByteOrder::Big
            } else {
                ByteOrder::Little
            }
        });
        self.marked(order)
    }

    /// What lies between the opening mark, which is in the buffer, and the closing one that repeats its length.
    fn marked(&mut self, order: ByteOrder) -> Result<Option<Range<usize>>, Fault> {
        const UNCLOSED: &str = "the record does not end where its length says; the file is damaged";
        let length = usize::from(order.read(&self.buffer).at(self.consumed + 2).u16().unwrap_or(0));
        if length < 2 * MARK {
            return Err(self.fault(UNCLOSED));
        }
        if !self.has(length)? {
            // A length that is too large must not pass for a record that is still being written.
            let mut rest = order.read(&self.buffer).at(self.consumed + MARK);
            while rest.rest.first() != Some(&b'Z') {
                if rest.token().is_none() {
                    return Ok(None);
                }
            }
            return if rest.rest.len() < MARK { Ok(None) } else { Err(self.fault(UNCLOSED)) };
        }
        let inner = self.consumed + MARK..self.consumed + length - MARK;
        let closing = order.read(&self.buffer).at(inner.end);
        if closing.rest[0] != b'Z' || closing.at(2).u16().map(usize::from) != Some(length) {
            return Err(self.fault(UNCLOSED));
        }
        Ok(Some(inner))
    }
}
