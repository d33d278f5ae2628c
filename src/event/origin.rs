//! Where an event came from. Two events with one origin are the same event, whatever they hold.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// Names a sequence of positions whose content never changes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct StreamId([u8; 16]);

impl StreamId {
    /// From the kernel's generator, so that clones of one host draw different ids.
    pub fn random() -> Self {
        Self(Uuid::new_v4().into_bytes())
    }

    /// Another stream, which is the same for the same name in every run and every release.
    pub fn branch(self, name: &[u8]) -> Self {
        let mut hash = openssl::sha::Sha256::new();
        hash.update(&self.0);
        hash.update(name);
        let digest = hash.finish();
        Self(std::array::from_fn(|index| digest[index]))
    }

    pub const fn from_bytes(bytes: [u8; 16]) -> Self {
        Self(bytes)
    }

    pub fn to_bytes(self) -> [u8; 16] {
        self.0
    }
}

impl fmt::Display for StreamId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Uuid::from_bytes(self.0).simple().fmt(f)
    }
}

impl fmt::Debug for StreamId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for StreamId {
    type Err = uuid::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self(Uuid::try_parse(text)?.into_bytes()))
    }
}

impl From<StreamId> for String {
    fn from(stream: StreamId) -> Self {
        stream.to_string()
    }
}

impl TryFrom<String> for StreamId {
    type Error = uuid::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

/// The positions of a stream that one event came from. They are the same in every reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    start: u64,
    length: u32,
    /// So many positions just before it held events that a filter left out.
    filtered: u32,
}

impl Place {
    /// An empty range gives a place that never counts as a repeat. So does one past 4 GiB.
    pub fn of(range: Range<u64>) -> Self {
        let length = range.end.saturating_sub(range.start).try_into().unwrap_or(0);
        Self { start: range.start, length, filtered: 0 }
    }

    pub fn range(self) -> Range<u64> {
        self.start..self.start + u64::from(self.length)
    }

    /// What a store records for the event. With the filtered ones, its ledger has fewer gaps.
    pub(super) fn covered(self) -> Range<u64> {
        self.start - u64::from(self.filtered)..self.range().end
    }

    /// The same place, covering all from `start` on, if that is within reach.
    pub(super) fn covering_from(self, start: u64) -> Self {
        let filtered = self.start.checked_sub(start).and_then(|distance| distance.try_into().ok());
        Self { filtered: filtered.unwrap_or(self.filtered), ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    pub stream: StreamId,
    /// The sender will never send what lies below this again, even after a power cut.
    pub floor: u64,
    pub place: Place,
}

impl Origin {
    /// An id that a repeat shares. It does not give the stream away, which would let others pose as its sender.
    pub fn event_id(self) -> StreamId {
        let Range { start, end } = self.place.range();
        self.stream.branch(&[start.to_le_bytes(), end.to_le_bytes()].concat())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_branch_is_the_same_in_every_release() {
        let stream: StreamId = "000102030405060708090a0b0c0d0e0f".parse().unwrap();
        assert_eq!(stream.branch(b"c1").to_string(), "b3ccafea08de6cae1dd2c93ed4533d67");
        assert_eq!(serde_json::from_value::<StreamId>(serde_json::json!(stream)).unwrap(), stream);
    }
}
