//! How long what a source has read has waited for its saved position to pass it.
//!
//! Time is the measure, because positions count bytes in one source and records in another.

use std::collections::HashMap;

use jiff::Timestamp;

use super::{ReadProgress, Unsaved};
use crate::status::{Position, Snapshot};

impl Unsaved {
    /// Each input keeps its place until the saved position passes it, or reading goes back before it.
    pub(super) fn after(&self, snapshot: &Snapshot) -> Self {
        let mut places = HashMap::new();
        for source in &snapshot.sources {
            for &Position { ref input, saved, read, .. } in &source.positions {
                let key = (source.reading.name.clone(), input.clone());
                let place = match self.0.get(&key) {
                    Some(&place) if place.read_at.is_some() && saved < place.read && place.read <= read => {
                        place
                    }
                    earlier => {
                        let has_moved = earlier.is_some_and(|place| place.read < read);
                        let read_at = (has_moved && saved < read).then_some(snapshot.taken_at);
                        ReadProgress { read, read_at }
                    }
                };
                places.insert(key, place);
            }
        }
        Self(places)
    }

    /// The input of a source that has waited longest, and since when.
    pub(super) fn oldest(&self, source: &str) -> Option<(Timestamp, &str)> {
        let own = self.0.iter().filter(|((owner, _), _)| owner == source);
        own.filter_map(|((_, input), place)| Some((place.read_at?, input.as_str()))).min()
    }
}
