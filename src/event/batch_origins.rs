//! The origins of a batch's events. They are kept with its runs, and not as headers.
//!
//! A batch that is given more or fewer origins than it has events gets none, since that can only cause repeats.

use std::ops::Range;

use super::batch::Batch;
use super::origin::{Origin, StreamId};
use super::run_origin::{OriginGroup, OriginList, Places, RunOrigin};

impl Batch {
    /// One for each event, in order.
    pub fn origins(&self) -> impl Iterator<Item = Option<Origin>> {
        self.runs.iter().flat_map(|run| {
            (0..run.range.len()).map(|index| run.origin.as_ref().map(|origin| origin.origin(index)))
        })
    }

    /// Whether any event has an origin.
    pub fn has_origins(&self) -> bool {
        self.runs.iter().any(|run| run.origin.is_some())
    }

    /// Whether any event has none.
    pub fn lacks_origins(&self) -> bool {
        self.runs.iter().any(|run| run.origin.is_none())
    }

    /// For a batch whose events all come from one stream.
    pub fn set_origin(&mut self, stream: StreamId, floor: u64, places: Places) {
        let events = match &places {
            Places::Counted(_) => self.len(),
            Places::Listed(places) => places.len(),
        };
        self.set_groups(vec![OriginGroup { events, origin: Some(RunOrigin::new(stream, floor, places)) }]);
    }

    pub fn set_origins(&mut self, origins: impl IntoIterator<Item = Option<Origin>>) {
        self.set_origin_list(origins.into_iter().collect());
    }

    pub fn set_origin_list(&mut self, origins: OriginList) {
        self.set_groups(origins.finish());
    }

    /// For a batch that was built anew from all the events of `original`.
    pub fn copy_origins(&mut self, original: &Self) {
        self.set_groups(original.groups().collect());
    }

    /// For what a filter has left of `original`, in order. Each event also covers those left out just before it.
    pub fn set_filtered_origins(&mut self, original: &Self, kept: impl Iterator<Item = Option<Origin>>) {
        let mut list = OriginList::default();
        let mut all = original.origins();
        for origin in kept {
            let mut left_out = None;
            for other in all.by_ref().take_while(|other| *other != origin) {
                left_out = other.map(|other| cover(left_out, other));
            }
            list.push(origin.map(|origin| cover(left_out, origin)));
        }
        self.set_origin_list(list);
    }

    /// Moves each event to a stream derived from its own and `name`. Copies that get different names are then no repeats
    /// of each other.
    pub fn branch_origins(&mut self, name: &str) {
        for origin in self.runs.iter_mut().filter_map(|run| run.origin.as_mut()) {
            origin.stream = origin.stream.branch(name.as_bytes());
        }
    }

    /// For a store that counts its events from `first`, and is the origin of those that have none.
    pub fn fill_origins(&mut self, stream: StreamId, floor: u64, first: u64) {
        let mut position = first;
        for run in &mut self.runs {
            if run.origin.is_none() {
                run.set_origin(Some(RunOrigin::new(stream, floor, Places::Counted(position))));
            }
            position += run.range.len() as u64;
        }
    }

    /// For a store that may send earlier events again, after their sender's floor has moved past them.
    pub fn clear_floors(&mut self) {
        for origin in self.runs.iter_mut().filter_map(|run| run.origin.as_mut()) {
            origin.floor = 0;
        }
    }

    /// The other events, with their origins and times. The ranges are of indexes, and in ascending order.
    pub fn without(&self, ranges: &[Range<usize>]) -> Self {
        let mut rest = self.clone();
        let mut kept = Self::default();
        let mut index = 0;
        for range in ranges {
            kept.append(&rest.split_front(range.start - index));
            rest.split_front(range.len());
            index = range.end;
        }
        kept.append(&rest);
        kept
    }

    /// As [`Self::without`], for single events.
    pub fn without_indexes(&self, indexes: impl IntoIterator<Item = usize>) -> Self {
        self.without(&Vec::from_iter(indexes.into_iter().map(|index| index..index + 1)))
    }

    pub(super) fn groups(&self) -> impl Iterator<Item = OriginGroup> {
        self.runs.iter().map(|run| OriginGroup { events: run.range.len(), origin: run.origin.clone() })
    }

    pub(super) fn set_groups(&mut self, mut groups: Vec<OriginGroup>) {
        if groups.iter().fold(0, |sum, group| group.events.saturating_add(sum)) != self.len() {
            groups = vec![OriginGroup { events: self.len(), origin: None }];
        }
        let mut rest = std::mem::take(&mut self.runs).into_iter();
        let mut next = rest.next();
        for OriginGroup { mut events, mut origin } in groups {
            while let Some(mut run) = next.take_if(|_| events > 0) {
                if run.range.len() > events {
                    let front = run.split_front(events);
                    next = Some(std::mem::replace(&mut run, front));
                } else {
                    next = rest.next();
                }
                run.set_origin(origin.clone());
                events -= run.range.len();
                if let Some(origin) = &mut origin {
                    origin.skip(run.range.len());
                }
                self.runs.push(run);
            }
        }
    }
}

/// `origin`, extended back over `before` if no gap lies between them. A gap may hold events that go elsewhere.
fn cover(before: Option<Origin>, origin: Origin) -> Origin {
    let is_neighbour = |before: &Origin| {
        before.stream == origin.stream && before.place.range().end == origin.place.covered().start
    };
    match before.filter(is_neighbour) {
        Some(before) => Origin { place: origin.place.covering_from(before.place.covered().start), ..origin },
        None => origin,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Place;
    use crate::testing::{numbered, numbers};

    const STREAM: StreamId = StreamId::from_bytes([1; 16]);

    fn placed(ranges: &[Range<u64>]) -> Batch {
        let mut batch = numbered(0..1);
        batch.append(&numbered(1..ranges.len() as u64));
        batch.set_origin(STREAM, 0, Places::Listed(ranges.iter().cloned().map(Place::of).collect()));
        batch
    }

    fn covered(batch: &Batch) -> Vec<Range<u64>> {
        batch.origins().flatten().map(|origin| origin.place.covered()).collect()
    }

    #[test]
    fn events_keep_their_origins_through_a_split_a_removal_and_a_copy() {
        let mut batch = placed(&[0..5, 5..7, 7..20, 20..21, 30..40]);
        let weight = batch.weight();
        let front = batch.split_front(2);
        assert_eq!((covered(&front), front.weight() + batch.weight()), (vec![0..5, 5..7], weight));
        let rest = batch.without_indexes([1]).compacted();
        assert_eq!((numbers(&rest), covered(&rest)), (vec![2, 4], vec![7..20, 30..40]));
    }

    #[test]
    fn an_event_covers_its_filtered_neighbours_and_no_gap() {
        let original = placed(&[0..5, 5..7, 7..20, 20..21, 30..40, 40..41, 41..50]);
        let origins = Vec::from_iter(original.origins());
        let mut kept = numbered([2, 5]);
        kept.set_filtered_origins(&original, [origins[2], origins[5]].into_iter());
        assert_eq!(covered(&kept), [0..20, 30..41]);
    }

    #[test]
    fn origins_for_another_number_of_events_leave_none() {
        let mut batch = placed(&[0..5, 5..7]);
        batch.copy_origins(&placed(&[0..5, 5..7, 7..9]));
        assert!(!batch.has_origins() && batch == numbered(0..2));
    }
}
