//! The events that a pulling sink has been handed, and has neither committed nor given back.

use std::sync::Arc;
use std::time::Instant;

use crate::agent::handle::{InFlightBatch, SinkHandle};
use crate::channel::Lease;
use crate::event::Batch;
use crate::sink::java::ParcelPart;

/// The numbers of parcels start over here, to fit Java's `int`.
const PARCEL_NUMBERS: usize = 1 << 30;

pub enum Events {
    Leased(Lease),
    Replayed(Batch),
}

/// Dropping it gives the leased events back to their channel.
#[derive(Default)]
pub struct Handed {
    /// In the order in which they were handed over.
    pieces: Vec<Piece>,
    last_parcel: usize,
}

/// What is left of a parcel, or of a stretch of it.
struct Piece {
    parcel: usize,
    start: usize,
    events: Events,
    handed_at: Instant,
    /// Present once an operator can see it.
    shown: Option<Arc<InFlightBatch>>,
}

impl Events {
    pub fn batch(&self) -> Batch {
        match self {
            Self::Leased(lease) => lease.batch(),
            Self::Replayed(batch) => batch.clone(),
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Leased(lease) => lease.events() as usize,
            Self::Replayed(batch) => batch.len(),
        }
    }

    fn split_front(&mut self, count: usize) -> Self {
        match self {
            Self::Leased(lease) => Self::Leased(lease.split_front(count)),
            Self::Replayed(batch) => Self::Replayed(batch.split_front(count)),
        }
    }
}

impl Handed {
    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    pub fn has_replayed(&self) -> bool {
        self.pieces.iter().any(|piece| matches!(piece.events, Events::Replayed(_)))
    }

    /// Whether a sender waits for the delivery of any.
    pub fn is_awaited(&self) -> bool {
        self.leases().any(Lease::is_awaited)
    }

    pub fn weight(&self) -> usize {
        self.leases().map(Lease::weight).sum()
    }

    /// Returns the number of the new parcel.
    pub fn add(&mut self, events: Events) -> usize {
        let parcel = (self.last_parcel + 1) % PARCEL_NUMBERS;
        self.last_parcel = parcel;
        self.pieces.push(Piece { parcel, start: 0, events, handed_at: Instant::now(), shown: None });
        parcel
    }

    /// Returns `None` unless all of those events are here.
    pub fn remove(&mut self, ParcelPart { parcel, places }: &ParcelPart) -> Option<Events> {
        let has_part = |piece: &Piece| {
            piece.parcel == *parcel
                && piece.start <= places.start
                && places.end <= piece.start + piece.events.len()
        };
        let index = self.pieces.iter().position(has_part).filter(|_| !places.is_empty())?;
        let Piece { start, mut events, handed_at, .. } = self.pieces.remove(index);
        let before = events.split_front(places.start - start);
        let part = events.split_front(places.len());
        for (start, events) in [(places.end, events), (start, before)] {
            if events.len() > 0 {
                self.pieces.insert(index, Piece { parcel: *parcel, start, events, handed_at, shown: None });
            }
        }
        Some(part)
    }

    /// Lets an operator see the oldest of the channel's events.
    pub fn show(&mut self, handle: &SinkHandle) {
        let mut leased = self.pieces.iter_mut().filter(|piece| matches!(piece.events, Events::Leased(_)));
        if let Some(piece) = leased.next().filter(|piece| piece.shown.is_none()) {
            let shown = Arc::new(InFlightBatch { batch: piece.events.batch(), sent_at: piece.handed_at });
            handle.show(&shown);
            piece.shown = Some(shown);
        }
    }

    fn leases(&self) -> impl Iterator<Item = &Lease> {
        self.pieces.iter().filter_map(|piece| match &piece.events {
            Events::Leased(lease) => Some(lease),
            Events::Replayed(_) => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{numbered, numbers};

    #[test]
    fn each_part_of_a_parcel_comes_out_once_in_whatever_order_it_is_asked_for() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut handed = Handed::default();
            let mut parts = Vec::new();
            for first in [0, 100, 200] {
                let parcel = handed.add(Events::Replayed(numbered(first..first + 20)));
                let mut start = 0;
                while start < 20 {
                    let end = random.usize(start + 1..=20);
                    let expected = Vec::from_iter(first + start as u64..first + end as u64);
                    parts.push((ParcelPart { parcel, places: start..end }, expected));
                    start = end;
                }
            }
            random.shuffle(&mut parts);
            for (part, expected) in parts {
                assert_eq!(numbers(&handed.remove(&part).unwrap().batch()), expected);
                assert!(handed.remove(&part).is_none());
            }
            assert!(handed.is_empty());
        }
    }
}
