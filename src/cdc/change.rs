//! What a change is made of: its kind, its cells, and where it lies in the trail.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::digits::push_padded;
use crate::config::Value;
use crate::status::ResetTarget;

/// A file's sequence number, and the offset of a record in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TrailOffset {
    pub file: u32,
    pub offset: u64,
}

impl TrailOffset {
    /// Leaves 30 bits for the nine digits of a file's number.
    const OFFSET_BITS: u32 = 34;

    /// One number that grows along the whole trail. There is none past the first 16 GiB of a file.
    pub fn linear(self) -> Option<u64> {
        let start = u64::from(self.file).checked_mul(1 << Self::OFFSET_BITS)?;
        (self.offset < 1 << Self::OFFSET_BITS).then(|| start + self.offset)
    }

    /// As messages have it.
    pub fn digits(self) -> String {
        let mut text = String::with_capacity(20);
        push_padded(&mut text, self.file.into(), 10);
        push_padded(&mut text, self.offset, 10);
        text
    }
}

impl Value for TrailOffset {
    fn parse(text: &str) -> Result<Self, String> {
        match ResetTarget::place(text) {
            Some(ResetTarget::Place { file, offset }) => Ok(Self { file, offset }),
            _ => Err("is not a file's number and an offset, such as 3/2210".into()),
        }
    }
}

impl fmt::Display for TrailOffset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.file, self.offset)
    }
}

/// Where reading goes on: the start of a transaction, and how many of its operations are done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    #[serde(flatten)]
    pub place: TrailOffset,
    pub operations_done: u64,
    /// From the file's header. It tells the file from a later one of the same name.
    pub file_created: Option<u64>,
    /// Of the file's bytes at its start and before the offset. Only the end of a stretch has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checksum: Option<u32>,
}

impl Position {
    pub fn start_of(file: u32) -> Self {
        Self { place: TrailOffset { file, offset: 0 }, ..Self::default() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Insert,
    Update,
    Delete,
    Truncate,
}

impl Kind {
    pub fn word(self) -> &'static str {
        ["INSERT", "UPDATE", "DELETE", "TRUNCATE"][self as usize]
    }
}

/// A column in one image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cell<'a> {
    /// The source did not capture it.
    Missing,
    Null,
    Text(Cow<'a, str>),
    /// Decimal, with all its digits.
    Number(Cow<'a, str>),
    /// As the trail has it, with a colon between the date and the time.
    DateTime(&'a str),
    Bytes(&'a [u8]),
}
