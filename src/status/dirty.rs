//! How much the dirty log holds.

use serde::{Deserialize, Serialize};

use crate::text::{counted, grouped};

#[derive(Clone, Copy, Debug, Default)]
pub struct DirtySize {
    pub events: u64,
    pub bytes: u64,
    pub unreadable: UnreadableLines,
}

/// Lines of the dirty log that give no event. No command removes them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnreadableLines {
    pub damaged: u64,
    /// Written by a later version.
    pub newer: u64,
    /// Counted from 1.
    pub first_line: Option<u64>,
}

impl UnreadableLines {
    /// Continues "the dirty log", if there are any.
    pub fn describe(&self) -> Option<String> {
        let first = grouped(self.first_line?);
        let kinds = [(self.damaged, "damaged"), (self.newer, "from a newer flumen")];
        let kinds = kinds
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, kind)| format!("{} {kind}", grouped(*count)));
        let lines = counted(self.damaged + self.newer, "unreadable line");
        Some(format!("keeps {lines} ({}), the first at line {first}", Vec::from_iter(kinds).join(", ")))
    }
}
