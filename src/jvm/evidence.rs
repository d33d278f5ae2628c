//! Tells bad events from a broken class, when it throws on every event of a batch.

use std::time::Duration;

use tokio::time::Instant;

use crate::event::{Batch, Event};

/// Until an event has passed, nothing tells a bad event from a broken class. A few bad ones at the head of a file
/// must not block it for ever, so they are rejected once they have thrown for this long.
const DOUBT_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REJECTED_IN_DOUBT: usize = 10;

#[derive(Default)]
pub struct Evidence {
    good_event: Option<Batch>,
    in_doubt_since: Option<Instant>,
    rejected_in_doubt: usize,
}

impl Evidence {
    /// Notes an event on which the class did not throw.
    pub fn remember(&mut self, event: Event) {
        self.good_event = Some(Batch::from_iter([event]));
    }

    /// The latest of those. If the class now throws on it too, the class is broken.
    pub fn good_event(&self) -> Option<Batch> {
        self.good_event.clone()
    }

    /// While there is no good event: whether these events are to be rejected all the same.
    pub fn gives_up_on(&mut self, batch: &Batch) -> bool {
        let waited = self.in_doubt_since.get_or_insert_with(Instant::now).elapsed();
        if waited < DOUBT_TIMEOUT || self.rejected_in_doubt + batch.len() > MAX_REJECTED_IN_DOUBT {
            return false;
        }
        self.rejected_in_doubt += batch.len();
        true
    }
}
