//! The channels of one event, and the shares of a batch that follow from those.

use std::sync::Arc;

use crate::channel::Channel;
use crate::event::{Batch, BatchBuilder, Event};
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

/// Builds shares, event by event.
pub struct Sorter<'a> {
    channels: &'a [Arc<Channel>],
    required: Vec<BatchBuilder>,
    optional: Vec<BatchBuilder>,
    unrouted: Option<(u64, String)>,
}

impl<'a> Sorter<'a> {
    pub fn new(channels: &'a [Arc<Channel>]) -> Self {
        let builders = || channels.iter().map(|_| BatchBuilder::default()).collect();
        Self { channels, required: builders(), optional: builders(), unrouted: None }
    }

    pub fn send(&mut self, event: Event, targets: &Targets) {
        for &place in &targets.required {
            self.require(event, place);
        }
        for &place in &targets.optional {
            self.optional[place].push(event.headers, event.body);
        }
    }

    pub fn require(&mut self, event: Event, place: usize) {
        self.required[place].push(event.headers, event.body);
    }

    /// Counts an event that goes nowhere.
    pub fn leave_out(&mut self, why: impl FnOnce() -> String) {
        self.unrouted.get_or_insert_with(|| (0, why())).0 += 1;
    }

    pub fn finish(self) -> Shares {
        let finish = |builders: Vec<BatchBuilder>| -> Vec<(Arc<Channel>, Batch)> {
            let shares = self.channels.iter().zip(builders).filter(|(_, builder)| builder.len() > 0);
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
