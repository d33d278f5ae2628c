//! How far a batch has got.

use std::ops::Range;

use super::checkpoint::Pages;
use super::script::Rows;
use crate::event::Origin;
use crate::fault::Fault;
use crate::sink::Outcome;

pub struct Progress {
    pub rows: Rows,
    /// Places among the rows.
    pub unsent: Range<usize>,
    /// By the events' indexes. Empty without a checkpoint table.
    origins: Vec<Option<Origin>>,
    /// The indexes of the events that the table had already.
    repeats: Vec<usize>,
}

impl Progress {
    pub fn new(rows: Rows, origins: Vec<Option<Origin>>) -> Self {
        Self { unsent: 0..rows.list.len(), rows, origins, repeats: Vec::new() }
    }

    pub fn origin_of(&self, index: usize) -> Option<Origin> {
        *self.origins.get(index)?
    }

    /// Of the first `count` unsent rows.
    pub fn next_origins(&self, count: usize) -> Vec<Origin> {
        let rows = self.rows.list[self.unsent.clone()].iter().take(count);
        rows.filter_map(|row| self.origin_of(row.index)).collect()
    }

    /// Removes the unsent rows that the pages have, and tells whether there were any.
    pub fn remove_repeats(&mut self, pages: &Pages) -> bool {
        let known = self.repeats.len();
        for row in self.rows.list.split_off(self.unsent.start) {
            match self.origin_of(row.index) {
                Some(origin) if pages.has(origin) => self.repeats.push(row.index),
                _ => self.rows.list.push(row),
            }
        }
        self.unsent.end = self.rows.list.len();
        self.repeats.len() > known
    }

    pub fn into_outcome(self, fault: Option<Fault>) -> Outcome {
        let unsent = self.rows.list[self.unsent].iter().map(|row| row.index);
        Outcome { repeats: self.repeats, ..Outcome::partial(self.rows.rejected, unsent, fault) }
    }
}
