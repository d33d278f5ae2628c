//! Writes an initial load: big-endian, with definitions, and each row an insert that commits by itself.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use jiff::Timestamp;

use super::bytes::LONG_TOKEN;
use super::definitions::{DATABASE, TABLE};
use super::image::NULL;
use super::record::{DEFINITION, EPOCH, FIXED_HEADER, HAS_COLUMN_INDEXES, HAS_TABLE_INDEX, INSERT};
use super::records::SIGNATURE;
use super::{DIGITS, Trail, number_types};
use crate::cdc::Table;
use crate::fault::{Fault, FaultContext};
use crate::files;

const MAX_RECORD: usize = u16::MAX as usize;
/// The format of release 12.2, the first with definitions.
const COMPATIBILITY: u16 = 5;
/// One table is written after the other, so each definition replaces the last.
const TABLE_INDEX: [u8; 2] = [0, 1];
const ONLY_IN_TRANSACTION: u8 = 3;

/// An image that is being built, column by column.
#[derive(Default)]
pub struct Row {
    image: Vec<u8>,
    columns: u16,
}

impl Row {
    /// The most that a column takes besides its text or bytes.
    pub const COLUMN_OVERHEAD: usize = 8;
    /// What a record has room for after its marks, its header and the heads of two tokens.
    pub const MAX_BYTES: usize = MAX_RECORD - 16 - FIXED_HEADER - TABLE_INDEX.len();

    pub fn null(&mut self) {
        self.push(&[&NULL.to_be_bytes()]);
    }

    /// An integer or a date.
    pub fn fixed(&mut self, value: &[u8]) {
        self.push(&[&[0, 0], value]);
    }

    pub fn varying(&mut self, value: &[u8]) {
        self.push(&[&[0, 0], &(value.len() as u16).to_be_bytes(), value]);
    }

    /// A length that overflows makes the row too large, which `insert` refuses.
    fn push(&mut self, parts: &[&[u8]]) {
        self.image.extend(self.columns.to_be_bytes());
        self.image.extend((parts.iter().map(|part| part.len()).sum::<usize>() as u16).to_be_bytes());
        for part in parts {
            self.image.extend_from_slice(part);
        }
        self.columns += 1;
    }
}

pub struct Writer {
    trail: Trail,
    max_file_bytes: u64,
    number: u32,
    path: PathBuf,
    file: BufWriter<File>,
    size: u64,
    /// Of the table that is being written.
    definition: Vec<u8>,
    /// Every record has the time of the snapshot.
    time: Timestamp,
}

impl Writer {
    pub fn create(trail: &Trail, number: u32, max_file_bytes: u64, time: Timestamp) -> Result<Self, Fault> {
        let path = trail.name(number, DIGITS[0]);
        let begin = || {
            // A reader must never find the file unlocked, and take the load for complete.
            let temporary = files::with_suffix(&path, ".tmp");
            crate::files::make_directory(trail.directory())?;
            let mut file = File::create(&temporary)?;
            // Without locks the load is still good.
            let _ = file.try_lock();
            let start = [file_header(number), database(time)].concat();
            file.write_all(&start)?;
            fs::rename(&temporary, &path)?;
            io::Result::Ok((BufWriter::with_capacity(256 << 10, file), start.len() as u64))
        };
        let (file, size) = begin().context("write", path.display())?;
        let trail = trail.clone();
        Ok(Self { trail, max_file_bytes, number, path, file, size, definition: Vec::new(), time })
    }

    /// Whether a record has room for the table's definition.
    pub fn can_define(table: &Table) -> bool {
        definition(table, Timestamp::UNIX_EPOCH).len() <= MAX_RECORD
    }

    pub fn begin_table(&mut self, table: &Table) -> Result<(), Fault> {
        self.definition = definition(table, self.time);
        self.append(&self.definition.clone())
    }

    /// Leaves the row empty.
    pub fn insert(&mut self, row: &mut Row) -> Result<(), Fault> {
        if self.size >= self.max_file_bytes {
            self.sync()?;
            let next = Self::create(&self.trail, self.number + 1, self.max_file_bytes, self.time)?;
            *self = Self { definition: std::mem::take(&mut self.definition), ..next };
            self.append(&self.definition.clone())?;
        }
        let flags = HAS_COLUMN_INDEXES | HAS_TABLE_INDEX;
        self.append(&record(flags, [INSERT, 0xff], self.time, [0; 2], &TABLE_INDEX, &row.image))?;
        row.image.clear();
        row.columns = 0;
        Ok(())
    }

    pub fn sync(&mut self) -> Result<(), Fault> {
        let synced = self.file.flush().and_then(|()| self.file.get_ref().sync_data());
        synced
            .and_then(|()| files::sync_directory(self.trail.directory()))
            .context("write", self.path.display())
    }

    fn append(&mut self, record: &[u8]) -> Result<(), Fault> {
        if record.len() > MAX_RECORD {
            let cause = format!("a record cannot have {} bytes", record.len());
            return Err(Fault::new("write", self.path.display(), cause));
        }
        self.size += record.len() as u64;
        self.file.write_all(record).context("write", self.path.display())
    }
}

fn sized(value: &[u8]) -> Vec<u8> {
    [&(value.len() as u16).to_be_bytes(), value].concat()
}

fn token(id: u8, value: &[u8]) -> Vec<u8> {
    [&[id, 0], &(value.len() as u16).to_be_bytes(), value].concat()
}

fn long_token(id: u8, value: &[u8]) -> Vec<u8> {
    [&[id, LONG_TOKEN][..], &(value.len() as u32).to_be_bytes(), value].concat()
}

fn marked(opening: u8, info: u8, tokens: [Vec<u8>; 2]) -> Vec<u8> {
    let length = ((tokens[0].len() + tokens[1].len() + 8) as u16).to_be_bytes();
    [&[opening, info][..], &length, &tokens[0], &tokens[1], &[b'Z', info], &length].concat()
}

fn julian(time: Timestamp) -> [u8; 8] {
    (time.as_microsecond() + EPOCH).to_be_bytes()
}

fn file_header(number: u32) -> Vec<u8> {
    let trail = [
        token(0x30, SIGNATURE),
        token(0x31, &COMPATIBILITY.to_be_bytes()),
        token(0x33, &julian(Timestamp::now())),
        token(0x38, &number.to_be_bytes()),
    ];
    let producer = token(0x37, &sized(concat!("flumen ", env!("CARGO_PKG_VERSION")).as_bytes()));
    marked(b'F', 0, [token(0x30, &trail.concat()), token(0x33, &producer)])
}

/// `table` is its index or its name, and `defined` the index that a definition gives it.
fn record(flags: u8, kind: [u8; 2], time: Timestamp, defined: [u8; 2], table: &[u8], data: &[u8]) -> Vec<u8> {
    let header: [&[u8]; 8] = [
        &[b'E', flags, 0, b'A'],
        &(data.len() as u16).to_be_bytes(),
        &kind,
        &julian(time),
        &[0, 0, 0, 0, 0, 0, 0, 0, 0, 1],
        &defined,
        &[ONLY_IN_TRANSACTION, b'R', 0, 0, 0, 1],
        table,
    ];
    marked(b'G', 1, [token(b'H', &header.concat()), token(b'D', data)])
}

fn database(time: Timestamp) -> Vec<u8> {
    let fields = [token(1, &[0, 1]), token(2, &token(1, &[0; 4])), token(3, &sized(b""))];
    record(0, [DEFINITION, DATABASE], time, [0; 2], &[0], &token(0x30, &fields.concat()))
}

fn definition(table: &Table, time: Timestamp) -> Vec<u8> {
    let mut list = (table.columns.len() as u16).to_be_bytes().to_vec();
    for column in &table.columns {
        let (code, sub_type, scale) = column.kind.codes();
        let length = column.length.to_be_bytes();
        let attributes: [&[u8]; 10] = [
            &sized(column.name.as_bytes()),
            &code.to_be_bytes(),
            &length.repeat(3),
            &[0; 12],
            // The default character set, and no native type.
            &[0xff, 0xff, 0xff, 0xff, 0, 0],
            &sub_type.to_be_bytes(),
            &[0; 4],
            &scale.to_be_bytes(),
            &[0; 2],
            &[0, 0x22 | u8::from(column.is_key)],
        ];
        list.extend(sized(&[sized(&attributes.concat()), sized(&[0; 14])].concat()));
    }
    let keys = token(1, &token(1, &(table.keys().count() as u16).to_be_bytes()));
    let numbers = token(number_types::TOKEN, &number_types::write(&table.columns));
    let data =
        long_token(0x30, &[token(1, &[0, 1]), token(2, &keys), long_token(3, &list), numbers].concat());
    record(0, [DEFINITION, TABLE], time, TABLE_INDEX, format!("{}\0", table.name.quoted()).as_bytes(), &data)
}
