//! Moving saved positions, such as the offsets of a subscription.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::text::counted;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ResetTarget {
    /// The oldest record that is still kept.
    Oldest,
    /// Past every record that is there now.
    Latest,
    /// The first record at or after a time.
    Time(Timestamp),
    /// A record in a trail.
    Place { file: u32, offset: u64 },
    /// Where the positions stood before the last reset.
    Undo,
}

impl ResetTarget {
    /// Refuses what means nothing for records that a server keeps by their time.
    pub fn check_for_server(self) -> Result<(), String> {
        match self {
            Self::Time(time) if time > Timestamp::now() => Err(format!("{time} is in the future")),
            Self::Place { .. } => Err(format!("{self} is a place in a trail")),
            _ => Ok(()),
        }
    }

    /// From `3/2210`, or from the twenty digits of a message's `pos`.
    pub fn place(text: &str) -> Option<Self> {
        let (file, offset) =
            text.split_once('/').or(text.split_at_checked(10).filter(|_| text.len() == 20))?;
        Some(Self::Place { file: file.parse().ok()?, offset: offset.parse().ok()? })
    }
}

/// What a reset would do, or has done.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ResetPreview {
    pub target: ResetTarget,
    /// Whose positions move, such as `subscription 17 of shop/orders`. Its other readers move too.
    pub subject: String,
    /// What the positions count: `record` or `byte`.
    pub unit: String,
    pub inputs: Vec<InputReset>,
}

/// One file, shard or partition. A position is the number of the next byte or record to be read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InputReset {
    pub input: String,
    pub from: u64,
    pub to: u64,
}

impl InputReset {
    /// Records that will never be read.
    pub fn skipped(&self) -> u64 {
        self.to.saturating_sub(self.from)
    }

    /// Records that will be read again.
    pub fn replayed(&self) -> u64 {
        self.from.saturating_sub(self.to)
    }
}

impl ResetPreview {
    pub fn skipped(&self) -> u64 {
        self.inputs.iter().map(InputReset::skipped).fold(0, u64::saturating_add)
    }

    pub fn replayed(&self) -> u64 {
        self.inputs.iter().map(InputReset::replayed).fold(0, u64::saturating_add)
    }
}

impl fmt::Display for ResetTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Oldest => f.write_str("the oldest record"),
            Self::Latest => f.write_str("the latest record"),
            Self::Time(time) => write!(f, "{time}"),
            Self::Place { file, offset } => write!(f, "{file}/{offset}"),
            Self::Undo => f.write_str("where it was before the last reset"),
        }
    }
}

/// Reads as "`subject` to `target`, which skips ... and replays ...".
impl fmt::Display for ResetPreview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let skipped = counted(self.skipped(), &self.unit);
        let replayed = self.replayed();
        write!(f, "{} to {}, which skips {skipped} and replays {replayed}", self.subject, self.target)
    }
}
