//! The stores of a pipeline. A cut can treat each in its own way.

use std::path::Path;

use crate::topology::{SENDER, WRITER};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Store {
    /// Its positions, its journal, and the spool directory.
    Source,
    SenderChannel,
    WriterChannel,
    SinkJournal,
    Output,
}

impl Store {
    pub const ALL: [Self; 5] =
        [Self::Source, Self::SenderChannel, Self::WriterChannel, Self::SinkJournal, Self::Output];

    /// A directory that several share goes with the last of them.
    pub fn of(path: &Path) -> Self {
        let is_in = |directory: &str| {
            [SENDER, WRITER].iter().any(|tier| path.starts_with(format!("{tier}/{directory}")))
        };
        if path.starts_with("in") || is_in("state") || is_in("a.state/checkpoints") {
            Self::Source
        } else if path.starts_with(SENDER) {
            Self::SenderChannel
        } else if is_in("channels") {
            Self::WriterChannel
        } else if is_in("a.state") {
            Self::SinkJournal
        } else {
            Self::Output
        }
    }

    /// Every choice of them, from none to all.
    pub fn choices() -> impl Iterator<Item = Vec<Self>> {
        let chosen =
            |bits: usize| Self::ALL.into_iter().filter(|&store| (bits >> store as usize) & 1 == 1).collect();
        (0..1 << Self::ALL.len()).map(chosen)
    }
}
