//! How much a channel holds, and how much a sink takes at once.

use std::time::Duration;

#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    pub events: u64,
    /// Of everything held in memory.
    pub bytes: usize,
    /// Of the puts that are admitted and not yet stored.
    pub incoming_bytes: usize,
    /// How long an RPC put waits for room.
    pub keep_alive: Duration,
}

/// What a sink that takes events one by one can expect of the channel, as it could in Flume.
#[derive(Clone, Copy, Debug)]
pub struct TakeRules {
    pub transaction_capacity: usize,
    /// How long a take waits for an event.
    pub wait: Duration,
}

/// How much a sink wants in one batch.
#[derive(Clone, Copy, Debug)]
pub struct BatchLimits {
    pub events: usize,
    /// Of the events as they are encoded, each with its headers. A single larger event still makes a batch.
    pub bytes: usize,
    /// How long to wait for a full batch once there is one event.
    pub linger: Duration,
}

impl BatchLimits {
    /// Up to so many events, as soon as there are any.
    pub const fn up_to(events: usize) -> Self {
        Self { events, bytes: 8 << 20, linger: Duration::ZERO }
    }
}
