//! The channels of one event, and the shares of a batch that follow from those.

use std::sync::Arc;

use crate::channel::Channel;
use crate::event::{Batch, BatchBuilder, Event, Origin, OriginList};
use crate::source::Shares;

/// Channels by their places in the source's list.
#[derive(Clone, Debug, Default)]
pub struct Targets {
    pub required: Vec<usize>,
    pub optional: Vec<usize>,
}

impl Targets {
    pub fn is_empty(&self) -> bool {
        self.required.is_empty() && self.optional.is_empty()
    }
}

/// One channel's events.
#[derive(Default)]
struct Share {
    events: BatchBuilder,
    origins: OriginList,
}

impl Share {
    fn push(&mut self, event: Event, origin: Option<Origin>) {
        self.events.push(event.headers, event.body);
        self.origins.push(origin);
    }

    fn finish(self) -> Batch {
        let mut batch = self.events.finish();
        batch.set_origin_list(self.origins);
        batch
    }
}

/// Builds shares, event by event.
pub struct Sorter<'a> {
    channels: &'a [Arc<Channel>],
    required: Vec<Share>,
    optional: Vec<Share>,
    unrouted: Option<(u64, String)>,
}

impl<'a> Sorter<'a> {
    pub fn new(channels: &'a [Arc<Channel>]) -> Self {
        let builders = || channels.iter().map(|_| Share::default()).collect();
        Self { channels, required: builders(), optional: builders(), unrouted: None }
    }

    pub fn send(&mut self, event: Event, origin: Option<Origin>, targets: &Targets) {
        for &place in &targets.required {
            self.require(event, origin, place);
        }
        for &place in &targets.optional {
            self.optional[place].push(event, origin);
        }
    }

    pub fn require(&mut self, event: Event, origin: Option<Origin>, place: usize) {
        self.required[place].push(event, origin);
    }

    /// Counts an event that goes nowhere.
    pub fn leave_out(&mut self, why: impl FnOnce() -> String) {
        self.unrouted.get_or_insert_with(|| (0, why())).0 += 1;
    }

    pub fn finish(self) -> Shares {
        let finish = |builders: Vec<Share>| -> Vec<(Arc<Channel>, Batch)> {
            let shares = self.channels.iter().zip(builders).filter(|(_, builder)| builder.events.len() > 0);
            shares.map(|(channel, builder)| (channel.clone(), builder.finish())).collect()
        };
        Shares {
            required: finish(self.required),
            optional: finish(self.optional),
            unrouted: self.unrouted,
            rejected: Vec::new(),
        }
    }
}
