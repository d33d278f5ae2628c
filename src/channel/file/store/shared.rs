//! What the store and its threads share.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::channel::file::log::{Log, LogDirectories, OriginPolicy, Reader, SegmentLimits};
use crate::channel::{Queue, Receipt};
use crate::event::Batch;
use crate::status::Probe;

/// How much of the backlog is kept ready in memory.
pub const WINDOW_BYTES: usize = 4 << 20;

/// What a reload can change while the channel runs.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    pub checkpoint_interval: Duration,
    pub segments: SegmentLimits,
    pub spill: Option<Spill>,
}

impl Tuning {
    pub fn origin_policy(&self) -> OriginPolicy {
        if self.spill.is_some() { OriginPolicy::Keep } else { OriginPolicy::Replace }
    }
}

/// The memory that a spillable channel fills before it writes.
#[derive(Clone, Copy, Debug)]
pub struct Spill {
    pub events: u64,
    pub bytes: usize,
    pub wait: Duration,
    pub resume_percent: u16,
}

pub struct Shared {
    pub layout: LogDirectories,
    pub queue: Arc<Queue>,
    pub probe: Arc<Probe>,
    pub log: OnceLock<Log>,
    /// False from when a directory is found deleted or replaced until it is locked again. Nothing is written meanwhile.
    pub holds_directories: AtomicBool,
    /// Whoever holds it may publish, which keeps the queue in the log's order.
    pub reader: Mutex<Reader>,
    pub inbox: Mutex<Inbox>,
    pub wake_writer: Condvar,
    pub wake_maintenance: Condvar,
    pub wake_progress: Condvar,
}

pub struct Inbox {
    pub tuning: Tuning,
    /// Bounded by the queue, which reserved their room.
    pub puts: VecDeque<Put>,
    pub wants_refill: bool,
    pub has_new_progress: bool,
    /// At most so many events are settled and not in the progress file.
    pub unsaved_events: u64,
    pub is_closing: bool,
}

pub struct Put {
    pub batch: Batch,
    pub receipt: Option<Receipt>,
}

impl Shared {
    /// Tells whether the channel is still wanted, and returns early if it is not.
    pub fn sleep(&self, delay: Duration) -> bool {
        let mut inbox = self.inbox.lock();
        self.wake_writer.wait_while_for(&mut inbox, |inbox| !inbox.is_closing, delay);
        !inbox.is_closing
    }

    pub fn holds_directories(&self) -> bool {
        self.holds_directories.load(Ordering::Relaxed)
    }

    pub fn ask_for_save(&self) {
        self.inbox.lock().has_new_progress = true;
        self.wake_maintenance.notify_one();
    }

    pub fn ask_for_refill(&self) {
        let (ready_bytes, unpublished) = self.queue.supply();
        if unpublished > 0
            && ready_bytes <= WINDOW_BYTES / 2
            && !std::mem::replace(&mut self.inbox.lock().wants_refill, true)
        {
            self.wake_maintenance.notify_one();
        }
    }
}
