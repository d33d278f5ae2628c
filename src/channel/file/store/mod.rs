//! The log behind a queue, on two threads: the writer syncs puts, and the maintenance thread feeds the queue
//! from the backlog, saves progress and deletes what is spent. Neither waits for the other, so sinks
//! go on draining while the disk is full.

mod maintenance;
mod opening;
mod writer;

use std::any::Any;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::log::{Log, Reader, SegmentLimits};
use super::{LogDirectories, Plan};
use crate::channel::{ChannelPlan, Queue, Receipt, Store};
use crate::event::Batch;
use crate::fault::Fault;
use crate::status::{ChannelStatus, DiskStatus, Probe};

/// How much of the backlog is kept ready in memory.
const WINDOW_BYTES: usize = 4 << 20;
/// Between tries of something that failed, and between looks at a disk's free space.
const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// What a reload can change while the channel runs.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    pub checkpoint_interval: Duration,
    pub segment_bytes: u64,
    pub reserved_bytes: u64,
    pub spill: Option<Spill>,
}

/// The memory that a spillable channel fills before it writes.
#[derive(Clone, Copy, Debug)]
pub struct Spill {
    pub events: u64,
    pub bytes: usize,
    pub wait: Duration,
    pub resume_percent: u16,
}

impl Tuning {
    fn room(&self) -> SegmentLimits {
        SegmentLimits { segment_bytes: self.segment_bytes, reserved_bytes: self.reserved_bytes }
    }
}

pub struct FileStore {
    shared: Arc<Shared>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

struct Shared {
    layout: LogDirectories,
    queue: Arc<Queue>,
    probe: Arc<Probe>,
    log: OnceLock<Log>,
    /// Whoever holds it may publish, which keeps the queue in the log's order.
    reader: Mutex<Reader>,
    inbox: Mutex<Inbox>,
    wake_writer: Condvar,
    wake_maintenance: Condvar,
}

struct Inbox {
    tuning: Tuning,
    /// Bounded by the queue, which reserved their room.
    puts: VecDeque<(Batch, Option<Receipt>)>,
    wants_refill: bool,
    has_new_progress: bool,
    is_closing: bool,
}

impl FileStore {
    pub fn open(layout: LogDirectories, tuning: Tuning, queue: Arc<Queue>, probe: Arc<Probe>) -> Self {
        let inbox = Inbox {
            tuning,
            puts: VecDeque::new(),
            wants_refill: true,
            has_new_progress: false,
            is_closing: false,
        };
        let shared = Arc::new(Shared {
            layout,
            queue,
            probe,
            log: OnceLock::new(),
            reader: Mutex::default(),
            inbox: Mutex::new(inbox),
            wake_writer: Condvar::new(),
            wake_maintenance: Condvar::new(),
        });
        let running = shared.clone();
        Self { shared, thread: Mutex::new(Some(std::thread::spawn(move || running.run()))) }
    }
}

impl Shared {
    fn run(&self) {
        let Some((log, _locks)) = opening::open(self) else { return };
        let log = self.log.get_or_init(|| log);
        std::thread::scope(|scope| {
            scope.spawn(|| maintenance::run(self, log));
            writer::run(self, log);
        });
        if let Err(fault) = log.save_checkpoint().and_then(|()| log.reclaim(Some(0))) {
            self.probe.raise(fault);
        }
    }

    /// Raises a chore's fault, or clears the one that it had before.
    fn report(&self, standing: &mut Option<Fault>, result: Result<(), Fault>) {
        let fault = result.err();
        if let Some(earlier) =
            standing.take_if(|earlier| fault.as_ref().is_none_or(|now| now.target != earlier.target))
        {
            self.probe.clear(|fault| fault.target == earlier.target);
        }
        if let Some(fault) = &fault {
            self.probe.raise(fault.clone());
        }
        *standing = fault;
    }

    /// Waits a moment, and tells whether the channel is still wanted.
    fn pause(&self) -> bool {
        let mut inbox = self.inbox.lock();
        self.wake_writer.wait_while_for(&mut inbox, |inbox| !inbox.is_closing, RETRY_PAUSE);
        !inbox.is_closing
    }

    fn ask_for_refill(&self) {
        let (ready_bytes, unpublished) = self.queue.supply();
        if unpublished > 0
            && ready_bytes <= WINDOW_BYTES / 2
            && !std::mem::replace(&mut self.inbox.lock().wants_refill, true)
        {
            self.wake_maintenance.notify_one();
        }
    }
}

impl Store for FileStore {
    fn append(&self, batch: Batch, receipt: Option<Receipt>) {
        self.shared.inbox.lock().puts.push_back((batch, receipt));
        self.shared.wake_writer.notify_one();
    }

    fn taken(&self) {
        self.shared.ask_for_refill();
    }

    fn settled(&self, positions: &[Range<u64>]) {
        let Shared { log, inbox, wake_maintenance, wake_writer, .. } = &*self.shared;
        log.get().inspect(|log| log.settle(positions));
        let mut inbox = inbox.lock();
        if !positions.is_empty() && !std::mem::replace(&mut inbox.has_new_progress, true) {
            wake_maintenance.notify_one();
        }
        if inbox.tuning.spill.is_some() && !inbox.puts.is_empty() {
            wake_writer.notify_one();
        }
    }

    fn reconfigure(&self, plan: &dyn ChannelPlan) {
        if let Some(plan) = (plan as &dyn Any).downcast_ref::<Plan>() {
            self.shared.inbox.lock().tuning = plan.tuning;
        }
    }

    fn describe(&self, status: &mut ChannelStatus) {
        let Tuning { reserved_bytes, spill, .. } = self.shared.inbox.lock().tuning;
        status.synced = spill.is_none();
        let disk =
            |path: &std::path::PathBuf| DiskStatus { path: path.clone(), free_bytes: None, reserved_bytes };
        status.disks = self.shared.layout.data.iter().map(disk).collect();
    }

    fn close(&self) {
        self.shared.inbox.lock().is_closing = true;
        self.shared.wake_writer.notify_one();
        self.shared.wake_maintenance.notify_one();
        if self.thread.lock().take().is_some_and(|thread| thread.join().is_err()) {
            self.shared.probe.raise(Fault::new(
                "close",
                self.shared.layout.data[0].display(),
                "the channel has a bug; see standard error",
            ));
        }
    }
}
