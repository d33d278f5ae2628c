//! The events that a queue has in memory, and the room that they take.

use std::ops::{Add, AddAssign, Range, SubAssign};

use jiff::Timestamp;

use crate::checkpoint::{Receipt, Stage};
use crate::event::Batch;

/// The room that a batch takes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    pub events: u64,
    pub bytes: usize,
}

impl Load {
    pub fn of(batch: &Batch) -> Self {
        Self { events: batch.len() as u64, bytes: batch.weight() }
    }
}

impl Add for Load {
    type Output = Self;

    fn add(self, load: Self) -> Self {
        Self { events: self.events + load.events, bytes: self.bytes + load.bytes }
    }
}

impl AddAssign for Load {
    fn add_assign(&mut self, load: Self) {
        *self = *self + load;
    }
}

impl SubAssign for Load {
    fn sub_assign(&mut self, load: Self) {
        self.events -= load.events;
        self.bytes -= load.bytes;
    }
}

impl std::iter::Sum for Load {
    fn sum<I: Iterator<Item = Self>>(loads: I) -> Self {
        loads.fold(Self::default(), Add::add)
    }
}

/// Where an entry's events are besides memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Backing {
    None,
    /// In the store's log, from this position on.
    Log(u64),
    /// In a log that other agents read too, until the entry's receipt is resolved.
    Shared,
}

/// Events in memory that came from one put or one record.
pub struct Entry {
    /// The place of the first event among all that the queue has held.
    pub order: u64,
    backing: Backing,
    pub batch: Batch,
    /// What is charged for it, which stays the same when the batch is compacted.
    pub weight: usize,
    pub receipt: Option<Receipt>,
    /// It is not on disk, and no source can read it again.
    at_risk: bool,
    /// A sink has written it, and it is kept only in case it never becomes durable.
    pub is_written: bool,
    pub since: Timestamp,
}

impl Entry {
    pub fn new(
        order: u64,
        backing: Backing,
        batch: Batch,
        receipt: Option<Receipt>,
        since: Timestamp,
    ) -> Self {
        let at_risk = backing == Backing::None && receipt.is_none();
        Self { order, backing, weight: batch.weight(), batch, receipt, at_risk, is_written: false, since }
    }

    pub fn split_front(&mut self, count: usize) -> Self {
        let weight = self.weight / self.batch.len() * count;
        let front =
            Self { batch: self.batch.split_front(count), weight, receipt: self.receipt.clone(), ..*self };
        self.weight -= weight;
        self.order += count as u64;
        if let Backing::Log(position) = &mut self.backing {
            *position += count as u64;
        }
        front
    }

    /// Where its events are in the store's log.
    pub fn positions(&self) -> Option<Range<u64>> {
        let Backing::Log(first) = self.backing else { return None };
        Some(first..first + self.events())
    }

    pub fn is_awaited(&self) -> bool {
        self.receipt.as_ref().is_some_and(|receipt| receipt.stage() == Stage::Delivered)
    }

    pub fn is_withdrawn(&self) -> bool {
        self.receipt.as_ref().is_some_and(Receipt::is_cancelled)
    }

    pub fn events(&self) -> u64 {
        self.batch.len() as u64
    }

    pub fn load(&self) -> Load {
        Load { events: self.events(), bytes: self.weight }
    }
}

/// The load of the ready and the leased entries. Each entry counts in one field.
#[derive(Default)]
pub struct Resident {
    /// In a log too.
    logged: Load,
    /// In memory alone, from a source that can read them again.
    rereadable: Load,
    pub at_risk: Load,
    /// Written and in a log, where they keep their room until they are durable.
    pub written_logged: Load,
    /// Written and in memory alone. Their room is free again.
    pub written_volatile: Load,
}

impl Resident {
    fn share_of(&mut self, entry: &Entry) -> &mut Load {
        match entry.backing {
            Backing::None if entry.is_written => &mut self.written_volatile,
            Backing::None if entry.at_risk => &mut self.at_risk,
            Backing::None => &mut self.rereadable,
            _ if entry.is_written => &mut self.written_logged,
            _ => &mut self.logged,
        }
    }

    pub fn add(&mut self, entry: &Entry) {
        *self.share_of(entry) += entry.load();
    }

    pub fn remove(&mut self, entry: &Entry) {
        *self.share_of(entry) -= entry.load();
    }

    pub fn set_written(&mut self, entry: &mut Entry, is_written: bool) {
        self.remove(entry);
        entry.is_written = is_written;
        self.add(entry);
    }

    /// In memory alone, and not written.
    pub fn volatile(&self) -> Load {
        self.rereadable + self.at_risk
    }

    pub fn unwritten(&self) -> Load {
        self.logged + self.volatile()
    }

    pub fn written(&self) -> Load {
        self.written_logged + self.written_volatile
    }
}
