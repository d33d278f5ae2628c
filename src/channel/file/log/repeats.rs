//! Telling repeats from new events.
//!
//! When the log loses any event its whole ledger is forgotten, so that the event is stored if it is sent again.

use std::ops::Range;

use super::checkpoint::LogOffset;
use super::{Log, State};
use crate::event::{Batch, Ledger, remove_copies};

impl Log {
    /// Each batch without the events that the log has, or that occur earlier in these batches. The latter may be
    /// acknowledged only once the result is appended.
    pub fn without_repeats(&self, batches: &[Batch]) -> Vec<Batch> {
        let mut ledger = self.ledger.lock();
        let mut stored: Vec<Vec<Range<usize>>> =
            batches.iter().map(|batch| ledger.origins.repeats(batch)).collect();
        // Segments may have been deleted a moment ago. Repeats are rare, so checking for that costs little.
        let is_wrong = stored.iter().any(|repeats| !repeats.is_empty()) && !self.still_has(&ledger.ends);
        drop(ledger);
        if is_wrong {
            self.forget_ledger();
            stored.fill(Vec::new());
        }
        let mut new =
            Vec::from_iter(batches.iter().zip(&stored).map(|(batch, repeats)| batch.without(repeats)));
        remove_copies(&mut new);
        new
    }

    /// Must come before lost events are settled, so that no checkpoint has the loss and keeps the ledger.
    pub(super) fn forget_ledger(&self) {
        let mut ledger = self.ledger.lock();
        ledger.origins = Ledger::default();
        ledger.ends.clear();
        let checkpoint = &mut self.state.lock().checkpoint;
        checkpoint.ledger_from = checkpoint.synced.position;
    }

    /// Whether each of these segments is settled that far, or is there and that long.
    pub(super) fn still_has(&self, ends: &[LogOffset]) -> bool {
        let (front, segments) = {
            let State { segments, checkpoint, .. } = &*self.state.lock();
            (checkpoint.front(), segments.clone())
        };
        ends.iter().filter(|end| end.position > front).all(|end| {
            let Ok(index) = segments.binary_search_by_key(&end.segment, |segment| segment.number) else {
                return false;
            };
            self.disk.len(&segments[index].path).is_ok_and(|length| length >= end.offset)
        })
    }
}
