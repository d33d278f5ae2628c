//! Picks the events that a Replicat sends on trial: alone, with nothing before or behind them on the way.
//!
//! Many batches are in flight, and a peer goes on storing them after it has refused one event. So an event
//! that may be refused gets no follower until it is delivered.

use std::collections::HashMap;

use crate::event::Event;

/// Past this, what is known of topics is learnt anew.
const MAX_TOPICS: usize = 100_000;

/// Which events a sink may refuse.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Doubt {
    /// None that must hold others up.
    Never,
    /// Those whose encoded size is above this.
    Over(usize),
    /// Those that are unlike all that their Kafka topic has taken: it is new, they are the first with or
    /// without a key, or they are larger.
    UnlikeTheirTopic,
}

pub struct Trials {
    doubt: Doubt,
    topics: HashMap<String, Largest>,
}

/// The sizes of the largest events that a topic has taken.
#[derive(Default)]
struct Largest {
    with_key: Option<usize>,
    without_key: Option<usize>,
}

impl Trials {
    pub fn new(doubt: Doubt) -> Self {
        Self { doubt, topics: HashMap::new() }
    }

    pub fn is_due(&self, event: Event) -> bool {
        match self.doubt {
            Doubt::Never => false,
            Doubt::Over(bytes) => event.encoded_size() > bytes,
            Doubt::UnlikeTheirTopic => self.topics.get(topic(event)).is_none_or(|largest| {
                let known = if has_key(event) { largest.with_key } else { largest.without_key };
                known < Some(event.size())
            }),
        }
    }

    /// An event that was due for a trial has been delivered.
    pub fn note_passed(&mut self, event: Event) {
        if self.topics.len() >= MAX_TOPICS {
            self.topics.clear();
        }
        let largest = self.topics.entry(topic(event).to_owned()).or_default();
        let known = if has_key(event) { &mut largest.with_key } else { &mut largest.without_key };
        *known = Some(event.size());
    }
}

fn topic(event: Event<'_>) -> &str {
    event.headers.get("topic").unwrap_or_default()
}

fn has_key(event: Event) -> bool {
    event.headers.get("key").is_some()
}
