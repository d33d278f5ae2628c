//! Channels: bounded queues between sources and sinks.
//!
//! Every channel is a [`Queue`], which admits puts, hands out leases and keeps the accounts, in front
//! of a [`Store`], which decides where events wait. `contract.rs` holds all types to the same
//! promises.

mod balance;
mod delivery_handle;
mod entry;
mod fence;
pub mod file;
mod kafka;
mod lease;
mod limits;
mod memory;
mod put;
mod queue;
mod types;

#[cfg(test)]
mod contract;
#[cfg(test)]
pub mod fake;

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

pub use balance::BalanceOrder;
pub use fence::Fence;
pub use file::SavedChannels;
use file::saved::SavedEvents;
pub use lease::Lease;
pub use limits::{BatchLimits, Limits, TakeRules};
pub use memory::in_memory;
pub use put::{Reservation, reserve_all};
use queue::Queue;
pub use queue::{Backlog, BacklogEnd, Contents, Fate};
pub use types::TYPES;

use crate::checkpoint::Checkpoints;
pub use crate::checkpoint::{Receipt, Stage};
use crate::dirty::DirtyLog;
use crate::event::Batch;
use crate::status::{ChannelStatus, Probe};

/// A channel's checked settings.
pub trait ChannelPlan: Any + Send + Sync {
    fn limits(&self) -> Limits;

    /// What the batch sizes of its sources and sinks are cut to.
    fn transaction_capacity(&self) -> usize;

    /// Whether every put is synced to disk before it is acknowledged.
    fn is_durable(&self) -> bool {
        false
    }

    /// Whether it holds back the repeats of events that it has stored.
    fn keeps_origins(&self) -> bool {
        false
    }

    /// Whether it keeps some events in memory alone and others on disk.
    fn may_spill(&self) -> bool {
        false
    }

    fn take_rules(&self) -> TakeRules {
        let wait = if self.is_durable() { Duration::ZERO } else { self.limits().keep_alive };
        TakeRules { transaction_capacity: self.transaction_capacity(), wait }
    }

    /// Whether other agents may feed and drain it.
    fn is_shared(&self) -> bool {
        false
    }

    /// Must return at once. A store that takes time to open calls [`Queue::set_accepting`] later.
    fn open(&self, queue: Arc<Queue>, probe: Arc<Probe>, channel_context: &ChannelContext) -> Box<dyn Store>;
}

/// What an agent has for all of its channels.
pub struct ChannelContext {
    pub dirty: Arc<DirtyLog>,
    pub checkpoints: Arc<Checkpoints>,
    /// Absent where whoever sends keeps a copy, and nothing is saved at a stop.
    pub saved: Option<Arc<SavedChannels>>,
}

/// Where a channel's events wait. Only the methods that say so may block.
pub trait Store: Send + Sync {
    /// Takes over a batch whose room is reserved, and in time reports it to the queue as stored.
    fn append(&self, batch: Batch, receipt: Option<Receipt>);

    /// Events were leased, so the queue may want more from the store.
    fn taken(&self) {}

    /// Events have given up their room. Those that came from a log have left it for good, and are
    /// given by their positions in it.
    fn settled(&self, _positions: &[Range<u64>]) {}

    /// Whether sinks are to be given more, for a store that shares its events with other agents.
    fn serve(&self, _has_sinks: bool) {}

    /// Applies a plan of the store's own type, with the same directories.
    fn reconfigure(&self, _plan: &dyn ChannelPlan) {}

    fn describe(&self, _status: &mut ChannelStatus) {}

    /// The mean size of an event in its log. Blocks.
    fn stored_event_bytes(&self) -> Option<u64> {
        None
    }

    /// Saves what is left to save, and lets go of the directories. Blocks. Returns the puts that it could not
    /// store and that have no receipt, since nobody would send those again.
    fn close(&self) -> Vec<Batch> {
        Vec::new()
    }
}

pub struct Channel {
    probe: Arc<Probe>,
    queue: Arc<Queue>,
    store: Box<dyn Store>,
    saved: Option<SavedEvents>,
    take_rules: parking_lot::Mutex<TakeRules>,
    /// Puts that wait for room hold this in turn.
    line: tokio::sync::Mutex<()>,
}

impl Channel {
    pub fn open(plan: &dyn ChannelPlan, probe: Arc<Probe>, channel_context: &ChannelContext) -> Arc<Self> {
        let queue = Arc::new(Queue::new(plan.limits()));
        // Before the store, which may accept puts at once.
        let saved = channel_context.saved.clone();
        let saved = saved.map(|channels| SavedEvents::open(channels, queue.clone(), probe.clone()));
        let store = plan.open(queue.clone(), probe.clone(), channel_context);
        let take_rules = plan.take_rules().into();
        Arc::new(Self { probe, queue, store, saved, take_rules, line: Default::default() })
    }

    pub fn name(&self) -> &str {
        self.probe.name()
    }

    pub fn probe(&self) -> &Arc<Probe> {
        &self.probe
    }

    pub fn keep_alive(&self) -> Duration {
        self.queue.limits().keep_alive
    }

    pub fn take_rules(&self) -> TakeRules {
        *self.take_rules.lock()
    }

    /// Limits below the present backlog lose nothing: puts wait until it has drained.
    pub fn reconfigure(&self, plan: &dyn ChannelPlan) {
        self.queue.set_limits(plan.limits());
        *self.take_rules.lock() = plan.take_rules();
        self.store.reconfigure(plan);
    }

    pub fn serve(&self, has_sinks: bool) {
        self.store.serve(has_sinks);
    }

    pub fn status(&self) -> ChannelStatus {
        let mut status = ChannelStatus { reading: self.probe.read(), ..self.queue.status() };
        self.store.describe(&mut status);
        status
    }

    pub fn contents(&self) -> Contents {
        self.queue.contents()
    }

    /// Resolves once the channel holds nothing.
    pub async fn emptied(&self) {
        self.queue.drain_until(Queue::is_empty).await;
    }

    /// As [`Self::emptied`], once the channel has also opened and no put waits for it.
    pub async fn quiet(&self) {
        self.queue.drain_until(Queue::is_quiet).await;
    }

    /// Resolves once the channel is empty. A backlog that is safe on disk is waited for only while
    /// it shrinks.
    pub async fn drained(&self) {
        self.queue.drain_until(Queue::is_secured).await;
        loop {
            let before = self.queue.status().accounts.held();
            let emptied = tokio::time::timeout(Duration::from_secs(1), self.emptied()).await;
            if emptied.is_ok() || self.queue.status().accounts.held() == before {
                return;
            }
        }
    }

    /// Blocks until the store has saved its state.
    pub fn close(&self) {
        for batch in self.store.close() {
            self.queue.keep_unstored(batch);
        }
        if let Some(saved) = &self.saved {
            saved.close();
        }
    }

    /// For a drain that takes long, which someone may end with a kill. Blocks.
    pub fn save_at_risk(&self) {
        if let Some(saved) = &self.saved {
            saved.save_at_risk();
        }
    }

    /// Saves what a closed channel has in memory alone, for the next start. Blocks.
    pub fn save(&self) {
        if let Some(saved) = &self.saved {
            saved.save();
        }
    }
}
