//! Follows a put to its end, so that an operation is counted by what became of it.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::cdc::handler::{Content, Counts, Label};
use crate::checkpoint::Manifest;
use crate::status::{Probe, TableCounts};

/// Of one batch of the handler, which may be put in several parts.
pub struct Labels {
    pub all: Vec<Label>,
    /// By index.
    dirty: Mutex<HashSet<usize>>,
}

impl Labels {
    pub fn new(all: Vec<Label>) -> Arc<Self> {
        Arc::new(Self { all, dirty: Mutex::default() })
    }

    pub fn is_dirty(&self, index: usize) -> bool {
        self.dirty.lock().contains(&index)
    }

    /// An operation of several events is counted with the last, and as dirty if any is.
    fn count(&self, events: Range<usize>, counts: &mut Counts) {
        let dirty = self.dirty.lock();
        for last in events.filter(|&index| self.all[index].end.is_some()) {
            let is_sibling = |&index: &usize| {
                let label = &self.all[index];
                label.place == self.all[last].place && !matches!(label.content, Content::Schema)
            };
            let is_dirty = (0..=last).rev().take_while(is_sibling).any(|index| dirty.contains(&index));
            self.all[last].count(counts, is_dirty);
        }
    }
}

pub struct PutManifest {
    pub labels: Arc<Labels>,
    /// Those of the labels that this put has.
    pub events: Range<usize>,
    /// The operations that made no event.
    pub skipped: Counts,
    /// The sink gets the put as it is. Otherwise an event's index there says nothing.
    pub is_direct: bool,
    pub probe: Arc<Probe>,
}

impl Manifest for PutManifest {
    fn describe(&self, index: usize) -> Option<String> {
        self.labels.all.get(self.events.start + index).filter(|_| self.is_direct).map(Label::to_string)
    }

    fn note_dirty(&self, indexes: Range<usize>) {
        if self.is_direct {
            self.labels.dirty.lock().extend(indexes.map(|index| self.events.start + index));
        }
    }

    fn note_safe(self: Box<Self>) {
        let mut counts = self.skipped;
        self.labels.count(self.events, &mut counts);
        let now = Timestamp::now().as_millisecond();
        for (table, counts) in counts {
            let lag_millis = counts.last_at.and_then(|at| u64::try_from(now - at.as_millisecond()).ok());
            self.probe.count_table(table, &TableCounts { lag_millis, ..counts });
        }
    }
}
