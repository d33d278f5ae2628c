//! When the first flumen took a batch's events. The time belongs to a run of events, and is no header.

use jiff::Timestamp;

use super::Batch;

/// So many neighbouring events were taken at this time, by this host's clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub events: usize,
    pub taken_at: Timestamp,
}

impl Batch {
    /// In order. A batch has a time for all of its events or for none.
    pub fn stamps(&self) -> impl Iterator<Item = Stamp> {
        self.runs.iter().filter_map(|run| Some(Stamp { events: run.range.len(), taken_at: run.taken_at? }))
    }

    /// Events that have a time keep it.
    pub fn stamp_if_new(&mut self, now: Timestamp) {
        for run in &mut self.runs {
            run.taken_at.get_or_insert(now);
        }
    }

    /// If the stamps are for more or fewer events, as after a filter, all events get the oldest time.
    pub fn set_stamps(&mut self, stamps: &[Stamp]) {
        let Some(oldest) = stamps.iter().map(|stamp| stamp.taken_at).min() else { return };
        let events = stamps.iter().fold(0, |sum, stamp| stamp.events.saturating_add(sum));
        if stamps.len() == 1 || events != self.len() {
            return self.stamp_all(oldest);
        }
        let mut rest = std::mem::take(self);
        for stamp in stamps {
            let mut part = rest.split_front(stamp.events);
            part.stamp_all(stamp.taken_at);
            self.append(&part);
        }
    }

    /// A copy that shares no buffer, so that a few events cannot pin a large block.
    pub fn compacted(&self) -> Self {
        let mut copy: Self = self.iter().collect();
        copy.set_stamps(&Vec::from_iter(self.stamps()));
        if self.has_origins() {
            copy.set_origins(self.origins());
        }
        copy
    }

    fn stamp_all(&mut self, taken_at: Timestamp) {
        for run in &mut self.runs {
            run.taken_at = Some(taken_at);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{ago, numbered};

    fn stamp(events: usize, age: i64) -> Stamp {
        Stamp { events, taken_at: ago(age) }
    }

    #[test]
    fn events_keep_their_times_through_a_split_and_a_copy() {
        let mut batch = numbered(0..5);
        let weight = batch.weight();
        batch.set_stamps(&[stamp(2, 90), stamp(3, 10)]);
        batch.stamp_if_new(ago(0));
        assert_eq!((&batch, batch.weight()), (&numbered(0..5), weight));
        let front = batch.split_front(3).compacted();
        assert_eq!(Vec::from_iter(front.stamps()), [stamp(2, 90), stamp(1, 10)]);
        assert_eq!(Vec::from_iter(batch.stamps()), [stamp(2, 10)]);
    }

    #[test]
    fn what_a_filter_leaves_gets_the_oldest_time() {
        let mut batch = numbered(0..2);
        batch.set_stamps(&[stamp(2, 10), stamp(3, 90)]);
        assert_eq!(Vec::from_iter(batch.stamps()), [stamp(2, 90)]);
    }
}
