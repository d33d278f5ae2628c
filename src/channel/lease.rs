//! Taking events from a channel.

use std::sync::Arc;

use tokio::time::Instant;

use super::entry::Entry;
use super::{BatchLimits, Channel, Fate, Receipt};
use crate::event::{Batch, Stamp};

/// Events that are out with a sink. Dropping a lease gives them back, to be served again first.
pub struct Lease {
    channel: Arc<Channel>,
    entries: Vec<Entry>,
    was_split: bool,
}

impl Channel {
    pub fn has_ready_events(&self) -> bool {
        self.queue.readiness(&BatchLimits::up_to(1)).0
    }

    /// The first event that no sink has out, as a batch, and when it arrived.
    pub fn first_ready(&self) -> Option<(Batch, jiff::Timestamp)> {
        self.queue.first_ready()
    }

    /// Resolves when a put or a drain is held up by events that are written and not yet durable.
    pub async fn flush_wanted(&self) {
        self.queue.flush_wanted().await;
    }

    /// Resolves when a put or a drain waits for events to leave.
    pub async fn pressed(&self) {
        self.queue.pressed().await;
    }

    /// Waits for events and leases the lowest that are free. Cancelling it takes nothing.
    pub async fn take(self: &Arc<Self>, batch_limits: &BatchLimits) -> Lease {
        let mut deadline = None;
        loop {
            let arrival = self.queue.arrivals.notified();
            let (any, enough) = self.queue.readiness(batch_limits);
            if !any {
                deadline = None;
                arrival.await;
                continue;
            }
            if !enough && !batch_limits.linger.is_zero() {
                let deadline = *deadline.get_or_insert_with(|| Instant::now() + batch_limits.linger);
                if tokio::time::timeout_at(deadline, arrival).await.is_ok() {
                    continue;
                }
            }
            let entries = self.queue.lease(batch_limits);
            if !entries.is_empty() {
                self.store.taken();
                return Lease::new(self.clone(), entries);
            }
        }
    }
}

impl Lease {
    pub(super) fn new(channel: Arc<Channel>, entries: Vec<Entry>) -> Self {
        Self { channel, entries, was_split: false }
    }

    pub fn batch(&self) -> Batch {
        let mut batch = Batch::default();
        for entry in self.entries.iter() {
            batch.append(&entry.batch);
        }
        batch
    }

    pub fn events(&self) -> u64 {
        self.entries.iter().map(Entry::events).sum()
    }

    pub fn stamps(&self) -> impl Iterator<Item = Stamp> {
        self.entries.iter().flat_map(|entry| entry.batch.stamps())
    }

    /// The memory that it keeps alive.
    pub fn weight(&self) -> usize {
        self.entries.iter().map(|entry| entry.weight).sum()
    }

    /// Whether a sender waits for the delivery of any of its events.
    pub fn is_awaited(&self) -> bool {
        self.entries.iter().any(Entry::is_awaited)
    }

    /// Takes over the events of a later part of the same lease.
    pub fn append(&mut self, mut later: Self) {
        self.was_split |= later.was_split;
        self.entries.append(&mut later.entries);
    }

    /// Gives back the room of events that are in memory alone. Receipts and log positions wait for `settle`.
    pub fn mark_written(&mut self) {
        self.channel.queue.mark_written(&mut self.entries);
        self.channel.store.settled(&[]);
    }

    /// Makes the first `count` events a lease of their own, so that they can have another fate.
    pub fn split_front(&mut self, mut count: usize) -> Self {
        let mut entries = Vec::new();
        while count > 0 && !self.entries.is_empty() {
            let entry = if count < self.entries[0].batch.len() {
                let front = self.entries[0].split_front(count);
                self.channel.queue.note_split(&self.entries[0]);
                front
            } else {
                self.entries.remove(0)
            };
            count -= entry.batch.len();
            entries.push(entry);
        }
        self.was_split |= !self.entries.is_empty();
        Self { channel: self.channel.clone(), entries, was_split: self.was_split }
    }

    /// Tells a sender that waits for delivery why the event at this index is to be dirty.
    pub fn note_rejection(&self, index: usize, reason: &str) {
        if let Some((receipt, _)) = self.receipt_at(index) {
            receipt.reject(0, reason);
        }
    }

    /// What the event at this index stands for, if its source can tell.
    pub fn describe(&self, index: usize) -> Option<String> {
        let (receipt, index) = self.receipt_at(index)?;
        receipt.describe(index)
    }

    /// With the event's index among those that the receipt is held for.
    fn receipt_at(&self, mut index: usize) -> Option<(&Receipt, usize)> {
        for entry in &self.entries {
            match index.checked_sub(entry.batch.len()) {
                Some(rest) => index = rest,
                None => return Some((entry.receipt.as_ref()?, index)),
            }
        }
        None
    }

    pub fn settle(mut self, fate: Fate) {
        let mut entries = std::mem::take(&mut self.entries);
        let positions: Vec<_> = entries.iter().filter_map(Entry::positions).collect();
        for entry in entries.iter().filter(|_| fate == Fate::Dirty) {
            if let Some(receipt) = &entry.receipt {
                receipt.reject(entry.batch.len(), "an operator skipped it");
            }
        }
        // Receipts first: whoever then sees the channel empty can rely on the positions being final.
        for receipt in entries.iter_mut().filter_map(|entry| entry.receipt.take()) {
            receipt.resolve();
        }
        self.channel.queue.settle(&entries, fate);
        self.channel.store.settled(&positions);
        if let Some(saved) = &self.channel.saved {
            saved.settled(entries.iter().filter_map(Entry::saved_positions).collect());
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.entries.is_empty() {
            return;
        }
        if self.was_split {
            // The rest of their blocks may be gone from the accounts, and must not stay in memory.
            for entry in self.entries.iter_mut() {
                entry.batch = entry.batch.compacted();
            }
        }
        self.channel.queue.give_back(std::mem::take(&mut self.entries));
    }
}
