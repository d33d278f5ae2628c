//! The log behind a queue, on three threads: the writer syncs puts, the maintenance thread feeds the queue
//! from the backlog, saves progress and deletes what is spent, and the third saves progress when sinks are fast.
//! None waits for another, so sinks go on draining while the disk is full.

mod maintenance;
mod opening;
mod progress;
mod repair;
mod shared;
mod writer;

use std::any::Any;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;

use parking_lot::{Condvar, Mutex};

pub use self::progress::SAVE_AFTER_EVENTS;
use self::repair::Repair;
use self::shared::{Inbox, Put, Shared};
pub use self::shared::{Spill, Tuning};
use super::log::LogDirectories;
use crate::channel::{ChannelPlan, Limits, Queue, Receipt, Store};
use crate::event::Batch;
use crate::fault::Fault;
use crate::status::{ChannelStatus, DiskStatus, Probe};

pub struct Plan {
    pub limits: Limits,
    pub transaction_capacity: usize,
    /// Absent for a spillable channel that never spills.
    pub layout: Option<LogDirectories>,
    pub tuning: Tuning,
}

pub struct FileStore {
    shared: Arc<Shared>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl FileStore {
    pub fn open(layout: LogDirectories, tuning: Tuning, queue: Arc<Queue>, probe: Arc<Probe>) -> Self {
        let inbox = Inbox {
            tuning,
            puts: VecDeque::new(),
            wants_refill: true,
            has_new_progress: false,
            unsaved_events: 0,
            is_closing: false,
        };
        let shared = Arc::new(Shared {
            layout,
            queue,
            probe,
            log: OnceLock::new(),
            holds_directories: true.into(),
            reader: Mutex::default(),
            inbox: Mutex::new(inbox),
            wake_writer: Condvar::new(),
            wake_maintenance: Condvar::new(),
            wake_progress: Condvar::new(),
        });
        let running = shared.clone();
        Self { shared, thread: Mutex::new(Some(std::thread::spawn(move || run(&running)))) }
    }
}

fn run(shared: &Shared) {
    let Some((log, mut locks)) = opening::open(shared) else { return };
    let log = shared.log.get_or_init(|| log);
    let mut repair = Repair::new(shared, log, &mut locks);
    std::thread::scope(|scope| {
        scope.spawn(|| maintenance::run(shared, log));
        scope.spawn(|| progress::run(shared, log));
        writer::run(shared, log, &mut repair);
    });
    repair.finish();
    if !shared.holds_directories() {
        return;
    }
    // The probe may pass to another store, so the fault is logged and does not stand.
    shared.probe.fault_handle().set(log.save_checkpoint().and_then(|()| log.reclaim(Some(0))));
}

impl Store for FileStore {
    fn append(&self, batch: Batch, receipt: Option<Receipt>) {
        self.shared.inbox.lock().puts.push_back(Put { batch, receipt });
        self.shared.wake_writer.notify_one();
    }

    fn taken(&self) {
        self.shared.ask_for_refill();
    }

    fn settled(&self, positions: &[Range<u64>]) {
        let Shared { log, inbox, wake_maintenance, wake_writer, .. } = &*self.shared;
        if let Some(log) = log.get() {
            log.settle(positions);
        }
        let mut inbox = inbox.lock();
        progress::count(
            &self.shared,
            &mut inbox,
            positions.iter().map(|range| range.end - range.start).sum(),
        );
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
        let Tuning { segments, spill, .. } = self.shared.inbox.lock().tuning;
        let reserved_bytes = segments.reserved_bytes;
        status.synced = spill.is_none();
        let disk =
            |path: &std::path::PathBuf| DiskStatus { path: path.clone(), free_bytes: None, reserved_bytes };
        status.disks = self.shared.layout.data.iter().map(disk).collect();
    }

    fn stored_event_bytes(&self) -> Option<u64> {
        let log = self.shared.log.get()?;
        let segments = log.segments();
        let files = segments.iter().filter_map(|segment| segment.path.metadata().ok());
        let events = log.end().position.saturating_sub(segments.first()?.first);
        files.map(|file| file.len()).sum::<u64>().checked_div(events)
    }

    fn close(&self) -> Vec<Batch> {
        self.shared.inbox.lock().is_closing = true;
        self.shared.wake_writer.notify_one();
        self.shared.wake_maintenance.notify_one();
        self.shared.wake_progress.notify_one();
        if self.thread.lock().take().is_some_and(|thread| thread.join().is_err()) {
            let directory = self.shared.layout.data[0].display();
            let fault = Fault::new("close", directory, "the channel has a bug; see the log");
            self.shared.probe.fault_handle().raise(fault);
        }
        let unstored = std::mem::take(&mut self.shared.inbox.lock().puts);
        unstored.into_iter().filter(|put| put.receipt.is_none()).map(|put| put.batch).collect()
    }
}
