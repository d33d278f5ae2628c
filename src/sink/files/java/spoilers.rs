//! The events that have lately spoiled a write. The events before them are served again, and would else spoil the
//! next file too, and the next.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use crate::event::Event;
use crate::fault::Reason;

/// After it the class is asked again, as when an event is replayed.
const FORGET_AFTER: Duration = Duration::from_secs(60);
const MAX_EVENTS: usize = 10_000;

#[derive(Default)]
pub struct Spoilers {
    hasher: RandomState,
    reasons: HashMap<u64, Reason>,
    last_added: Option<Instant>,
}

impl Spoilers {
    pub fn add(&mut self, event: Event, reason: Reason) {
        if self.reasons.len() >= MAX_EVENTS {
            self.reasons.clear();
        }
        self.reasons.insert(self.hash(event), reason);
        self.last_added = Some(Instant::now());
    }

    /// Follows a file that has ended well, so that they are never forgotten while they hold the sink up.
    pub fn forget_if_old(&mut self) {
        if self.last_added.take_if(|at| at.elapsed() >= FORGET_AFTER).is_some() {
            self.reasons.clear();
        }
    }

    pub fn reason_of(&self, event: Event) -> Option<&Reason> {
        if self.reasons.is_empty() { None } else { self.reasons.get(&self.hash(event)) }
    }

    fn hash(&self, event: Event) -> u64 {
        self.hasher.hash_one((event.body, Vec::from_iter(event.headers.iter())))
    }
}
