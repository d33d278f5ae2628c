//! The origins of neighbouring events of one stream, held together.

use std::ops::Range;
use std::sync::Arc;

use super::origin::{Origin, Place, StreamId};

/// The places of some events, in their order.
#[derive(Clone, Debug)]
pub enum Places {
    /// One position each, from this one on.
    Counted(u64),
    Listed(Arc<[Place]>),
}

#[derive(Clone, Debug)]
pub(super) struct RunOrigin {
    pub stream: StreamId,
    pub floor: u64,
    pub places: Places,
    /// So many of the places belong to events that were split off.
    skipped: usize,
    /// Each event begins where the one before ends. That is usual, and a store then need not look at each place.
    is_gapless: bool,
}

impl RunOrigin {
    pub fn new(stream: StreamId, floor: u64, places: Places) -> Self {
        let is_gapless = match &places {
            Places::Counted(_) => true,
            Places::Listed(places) => {
                places.windows(2).all(|pair| pair[0].range().end == pair[1].covered().start)
            }
        };
        Self { stream, floor, places, skipped: 0, is_gapless }
    }

    /// For the events after the first `count`.
    pub fn skip(&mut self, count: usize) {
        self.skipped += count;
    }

    #[inline]
    pub fn place(&self, index: usize) -> Place {
        let index = self.skipped + index;
        match &self.places {
            Places::Counted(first) => {
                let start = first.saturating_add(index as u64);
                Place::of(start..start.saturating_add(1))
            }
            Places::Listed(places) => places[index],
        }
    }

    pub fn origin(&self, index: usize) -> Origin {
        Origin { stream: self.stream, floor: self.floor, place: self.place(index) }
    }

    /// Gives `take` what so many events cover, with neighbours joined.
    pub fn for_each_covered(&self, events: usize, mut take: impl FnMut(Range<u64>)) {
        let mut joined = self.place(0).covered();
        if self.is_gapless {
            return take(joined.start..self.place(events - 1).range().end);
        }
        for index in 1..events {
            let covered = self.place(index).covered();
            if covered.start == joined.end {
                joined.end = covered.end;
            } else {
                take(std::mem::replace(&mut joined, covered));
            }
        }
        take(joined);
    }
}

/// So many neighbouring events, and their origin if they have one.
#[derive(Clone, Debug)]
pub(super) struct OriginGroup {
    pub events: usize,
    pub origin: Option<RunOrigin>,
}

/// Gathers the origins of a batch that is built event by event.
#[derive(Debug, Default)]
pub struct OriginList {
    groups: Vec<OriginGroup>,
    /// Of the group that is being gathered. Absent for events without an origin.
    first: Option<Origin>,
    events: usize,
    places: Vec<Place>,
}

impl OriginList {
    pub fn push(&mut self, origin: Option<Origin>) {
        let key = |origin: Origin| (origin.stream, origin.floor);
        if origin.map(key) != self.first.map(key) {
            self.end_group();
            self.first = origin;
        }
        self.events += 1;
        self.places.extend(origin.map(|origin| origin.place));
    }

    fn end_group(&mut self) {
        let events = std::mem::take(&mut self.events);
        if events == 0 {
            return;
        }
        let origin = self.first.map(|Origin { stream, floor, place }| {
            let counted = RunOrigin::new(stream, floor, Places::Counted(place.range().start));
            if self.places.iter().enumerate().all(|(index, place)| *place == counted.place(index)) {
                return counted;
            }
            RunOrigin::new(stream, floor, Places::Listed(self.places[..].into()))
        });
        self.places.clear();
        self.groups.push(OriginGroup { events, origin });
    }

    pub(super) fn finish(mut self) -> Vec<OriginGroup> {
        self.end_group();
        self.groups
    }
}

impl FromIterator<Option<Origin>> for OriginList {
    fn from_iter<I: IntoIterator<Item = Option<Origin>>>(origins: I) -> Self {
        let mut list = Self::default();
        for origin in origins {
            list.push(origin);
        }
        list
    }
}
