//! One record: its header, its data and its tokens.

use std::borrow::Cow;

use jiff::Timestamp;

use super::bytes::{ByteOrder, Cursor};
use crate::cdc::{Kind, Position};

/// The Unix epoch, in microseconds on the Julian-day scale.
pub const EPOCH: i64 = 210_866_760_000_000_000;
/// Of a header without the table's name or index.
pub const FIXED_HEADER: usize = 34;
pub const INSERT: u8 = 5;
pub const DEFINITION: u8 = 170;
/// Flags in a record's header.
pub const HAS_COLUMN_INDEXES: u8 = 0x04;
pub const HAS_TABLE_INDEX: u8 = 0x08;
pub const NOT_COLUMNS: &str = "the data is not a run of columns; the trail is encrypted or damaged";
const ROW_ID_LENGTH: usize = 18;

#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    pub position: Position,
    pub length: usize,
    pub(super) order: ByteOrder,
    pub(super) header: Cursor<'a>,
    pub(super) data: Cursor<'a>,
    system_tokens: Cursor<'a>,
    user_tokens: &'a [u8],
}

/// Not decoded yet, so that an operation which is not wanted costs nothing and stops nothing.
#[derive(Clone, Copy, Debug)]
pub struct Images<'a> {
    pub kind: Kind,
    pub changes_key: bool,
    pub before: Option<&'a [u8]>,
    pub after: Option<&'a [u8]>,
}

pub enum Content<'a> {
    Change(Images<'a>),
    /// Of the update that follows.
    BeforeImage(&'a [u8]),
    Definition,
    Ddl(&'a [u8]),
    /// After a crash, the writer begins its unfinished transaction anew.
    Restart {
        after_crash: bool,
    },
}

pub fn from_julian(micros: u64) -> Option<Timestamp> {
    Timestamp::from_microsecond(i64::try_from(micros).ok()? - EPOCH).ok()
}

impl<'a> Record<'a> {
    /// `inner` is what lies between the record's two marks.
    pub(super) fn parse(position: Position, order: ByteOrder, inner: &'a [u8]) -> Result<Self, &'static str> {
        let mut rest = order.read(inner);
        let none = order.read(&[]);
        let length = inner.len() + 8;
        let mut record =
            Self { position, length, order, header: none, data: none, system_tokens: none, user_tokens: &[] };
        while !rest.rest.is_empty() {
            match rest.token().ok_or("a token runs past the end of its record")? {
                (b'H', value) => record.header = value,
                (b'D', value) => record.data = value,
                (b'T', value) => record.system_tokens = value,
                (b'U', value) => record.user_tokens = value.rest,
                _ => {}
            }
        }
        if record.header.rest.len() <= FIXED_HEADER || record.header.rest[0] != b'E' {
            return Err("the record has no header");
        }
        if record.header.at(4).u16().map(usize::from) != Some(record.data.rest.len()) {
            return Err(
                "the record's data is not as long as its header says; the trail is encrypted or damaged",
            );
        }
        Ok(record)
    }

    pub fn type_code(&self) -> u8 {
        self.header.rest[6]
    }

    pub fn time(&self) -> Result<Timestamp, &'static str> {
        self.header.at(8).u64().and_then(from_julian).ok_or("the record's time is out of range")
    }

    /// Only a change has a place in its transaction.
    pub fn begins_transaction(&self) -> bool {
        matches!(self.header.rest[28], 0 | 3)
    }

    pub fn ends_transaction(&self) -> bool {
        matches!(self.header.rest[28], 2 | 3)
    }

    pub(super) fn table_index(&self) -> Option<u16> {
        self.header.at(FIXED_HEADER).u16().filter(|_| self.header.rest[1] & HAS_TABLE_INDEX != 0)
    }

    pub(super) fn table_name(&self) -> Cow<'a, str> {
        String::from_utf8_lossy(
            self.header.rest[FIXED_HEADER..].split(|&byte| byte == 0).next().unwrap_or_default(),
        )
    }

    /// Fails for whatever is not known for certain, since a guess could deliver wrong data.
    pub fn content(&self) -> Result<Content<'a>, String> {
        let (header, mut data) = (self.header.rest, self.data);
        let whole = Some(data.rest);
        let mut both = |length: fn(&mut Cursor<'a>) -> Option<usize>| {
            let before = length(&mut data).and_then(|length| data.take(length));
            before.map(|before| (Some(before.rest), Some(data.rest))).ok_or(NOT_COLUMNS)
        };
        if header[30..33] != [0; 3] {
            return Err(
                "the record is part of a split row or has a NonStop system key, and neither is supported"
                    .into(),
            );
        }
        let (kind, (before, after)) = match self.type_code() {
            DEFINITION => return Ok(Content::Definition),
            160 => return Ok(Content::Ddl(self.data.rest)),
            code @ 150..=152 => return Ok(Content::Restart { after_crash: code == 150 }),
            100 => (Kind::Truncate, (None, None)),
            3 | INSERT | 10 | 15 if header[1] & HAS_COLUMN_INDEXES == 0 => {
                return Err(
                    "the row has a fixed layout, as from a NonStop source, which is not supported".into()
                );
            }
            INSERT => (Kind::Insert, (None, whole)),
            3 => (Kind::Delete, (whole, None)),
            10 | 15 if header[3] == b'B' => return Ok(Content::BeforeImage(self.data.rest)),
            10 | 15 => (Kind::Update, (None, whole)),
            115 => (Kind::Update, both(|data| data.u16().map(usize::from))?),
            134 | 135 => (Kind::Update, both(|data| data.u32().map(|length| length as usize))?),
            code @ (116 | 117 | 161) => {
                return Err(format!(
                    "the record is of type {code}, a piece of a large object or a split row, which is not supported"
                ));
            }
            code => return Err(format!("the record is of type {code}, which is not known")),
        };
        if header[28] > 3 || header[2] != 0 {
            return Err(format!(
                "the record has the undo flag {} and the transaction mark {}, which are not known",
                header[2], header[28]
            ));
        }
        let changes_key = matches!(self.type_code(), 115 | 135);
        Ok(Content::Change(Images { kind, changes_key, before, after }))
    }

    pub(super) fn system_token(&self, id: u8) -> Cow<'a, str> {
        String::from_utf8_lossy(self.system_tokens.find(id).map_or(&[], |value| value.rest))
    }

    /// The row id, commit number and transaction id, under the names that formatters give them; then the user's.
    pub fn tokens(&self) -> Vec<(Cow<'a, str>, Cow<'a, str>)> {
        let system = self.system_tokens.tokens().filter_map(|(id, Cursor { rest: value, .. })| match id {
            b'R' => Some((&b"R"[..], &value[..value.len().min(ROW_ID_LENGTH)])),
            b'L' => Some((b"L", value)),
            b'6' => Some((b"6", value)),
            _ => None,
        });
        let mut pieces = self.user_tokens.split(|&byte| byte == 0);
        let user = std::iter::from_fn(|| pieces.next().zip(pieces.next()));
        system
            .chain(user)
            .map(|(name, value)| (String::from_utf8_lossy(name), String::from_utf8_lossy(value)))
            .collect()
    }
}
