//! The memory channel: the queue alone.

use std::sync::Arc;
use std::time::Duration;

use super::{ChannelContext, ChannelPlan, Limits, Queue, Receipt, Store};
use crate::config::{Checked, Count, Seconds, Section, Settings, Type, key, nested, settings};
use crate::event::Batch;
use crate::status::{Phase, Probe};

pub const TYPE: Type<dyn ChannelPlan> = Type {
    name: "memory",
    classes: &["org.apache.flume.channel.MemoryChannel"],
    about: "Keeps events in memory. A stop saves them for the next start, and a kill loses those that their source cannot read again.",
    settings: Memory::SPECS,
    check,
};

settings! {
    struct Memory {
        /// Most events held, those out with a sink included.
        capacity: Count = key("capacity").default("100").lenient(),
        /// What the batch sizes of its sources and sinks are cut to. A peer's larger batch is accepted.
        transaction_capacity: Count = key("transactionCapacity").default("100").lenient(),
        /// Seconds that an RPC call waits for room before it is refused.
        keep_alive: Seconds = key("keep-alive").default("3").lenient(),
        bytes: ByteCapacity = nested(),
    }
}

settings! {
    pub struct ByteCapacity {
        /// Most bytes of memory that events may keep alive, headers and bookkeeping included. 0 is no limit.
        limit: i64 = key("byteCapacity").default("1073741824").lenient(),
        /// The share of `byteCapacity` that is held back.
        buffer_percentage: u16 = key("byteCapacityBufferPercentage").default("20").lenient(),
    }
}

impl ByteCapacity {
    pub fn usable(&self) -> usize {
        let share = 100_u16.saturating_sub(self.buffer_percentage);
        match usize::try_from(self.limit).unwrap_or(0) / 100 * usize::from(share) {
            0 => usize::MAX / 2,
            bytes => bytes,
        }
    }
}

/// A transaction cannot be larger than the channel. Flume drops such a channel; we cut the number.
pub fn fit_transaction(section: &mut Section, transaction: Count, capacity: Count) -> Count {
    if transaction.0 > capacity.0 && section.text("transactionCapacity").is_some() {
        section.warn("transactionCapacity", format!("is above `capacity`, and is cut to {}", capacity.0));
    }
    Count(transaction.0.min(capacity.0))
}

/// A memory channel that no configuration file describes.
pub fn in_memory(capacity: usize) -> Arc<dyn ChannelPlan> {
    let capacity = Count(capacity);
    let bytes = ByteCapacity { limit: 64 << 20, buffer_percentage: 0 };
    Arc::new(Memory { capacity, transaction_capacity: capacity, keep_alive: Seconds(Duration::ZERO), bytes })
}

fn check(section: &mut Section) -> Checked<Arc<dyn ChannelPlan>> {
    let mut memory: Memory = section.read()?;
    memory.transaction_capacity = fit_transaction(section, memory.transaction_capacity, memory.capacity);
    Ok(Arc::new(memory))
}

impl ChannelPlan for Memory {
    fn limits(&self) -> Limits {
        let bytes = self.bytes.usable();
        Limits { events: self.capacity.0 as u64, bytes, incoming_bytes: bytes, keep_alive: self.keep_alive.0 }
    }

    fn transaction_capacity(&self) -> usize {
        self.transaction_capacity.0
    }

    fn open(&self, queue: Arc<Queue>, probe: Arc<Probe>, _: &ChannelContext) -> Box<dyn Store> {
        Box::new(MemoryStore::open(queue, &probe))
    }
}

pub struct MemoryStore(Arc<Queue>);

impl MemoryStore {
    pub fn open(queue: Arc<Queue>, probe: &Probe) -> Self {
        queue.set_accepting(true);
        probe.enter(Phase::Running);
        probe.announce("started");
        Self(queue)
    }
}

impl Store for MemoryStore {
    fn append(&self, batch: Batch, receipt: Option<Receipt>) {
        self.0.store_in_memory(batch, receipt);
    }
}
