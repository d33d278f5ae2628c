//! Makes local files durable on a thread of its own, so that writing does not wait for the disk.
//!
//! What was written since the last sync is synced together: a set delay after the first of it, or at
//! once when a file is closed or the runner asks for a flush.

use std::collections::HashMap;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use tokio::sync::oneshot;

use super::open_entry::{Closing, OpenEntry};
use super::shared_file::SharedFile;
use super::sync_steps::{ClosedFile, UnsyncedFile, sync_all};
use crate::fault::{Fault, FaultContext};

/// Each holds descriptors until it is synced, so the writer waits if the disk is further behind.
const MAX_CLOSED_FILES: usize = 64;

/// What the next sync covers.
#[derive(Default)]
struct Pending {
    due: Option<Instant>,
    open: HashMap<RawFd, UnsyncedFile>,
    /// In the order in which they get their final names.
    closed: Vec<ClosedFile>,
    /// Bounded by the runner, which holds the batch of each.
    waiters: Vec<oneshot::Sender<Result<(), Fault>>>,
}

#[derive(Default)]
struct State {
    pending: Pending,
    /// Fails every later sync until `finish`, since later batches rest on what was lost.
    failure: Option<Fault>,
    is_stopped: bool,
}

pub struct Syncer {
    delay: Duration,
    state: Mutex<State>,
    changed: Condvar,
}

impl Syncer {
    pub fn new(delay: Duration) -> Self {
        Self { delay, state: Mutex::default(), changed: Condvar::new() }
    }

    pub fn wrote(&self, file: &Arc<SharedFile>, entry: &Arc<OpenEntry>) {
        let unsynced = || UnsyncedFile { file: file.clone(), entry: entry.clone() };
        self.schedule(self.delay).open.entry(file.file.as_raw_fd()).or_insert_with(unsynced);
    }

    /// Has the file synced and finished.
    pub fn closed(&self, file: &Arc<SharedFile>, entry: Arc<OpenEntry>, closing: Option<Closing>) {
        self.changed
            .wait_while(&mut self.state.lock(), |state| state.pending.closed.len() >= MAX_CLOSED_FILES);
        let mut pending = self.schedule(Duration::ZERO);
        pending.open.remove(&file.file.as_raw_fd());
        pending.closed.push(ClosedFile { unsynced: UnsyncedFile { file: file.clone(), entry }, closing });
    }

    /// Resolves once all that has been reported so far is durable.
    pub fn durable(&self) -> oneshot::Receiver<Result<(), Fault>> {
        let (waiter, durable) = oneshot::channel();
        self.tell_when_durable(waiter);
        durable
    }

    pub fn tell_when_durable(&self, waiter: oneshot::Sender<Result<(), Fault>>) {
        let mut state = self.state.lock();
        state.pending.waiters.push(waiter);
        // With nothing else due, as after a roll, it waits only for the sync that is under way.
        if state.pending.due.is_none() {
            state.pending.due = Some(Instant::now());
            self.changed.notify_all();
        }
    }

    pub fn flush(&self) {
        drop(self.schedule(Duration::ZERO));
    }

    pub fn failure(&self) -> Option<Fault> {
        self.state.lock().failure.clone()
    }

    /// Waits for all that is pending. Returns the failure that stands.
    pub fn wait(&self) -> Option<Fault> {
        let durable = self.durable();
        self.flush();
        let _ = durable.blocking_recv();
        self.failure()
    }

    /// Waits for all that is pending, and starts afresh. Returns the failure that stood until now.
    pub fn finish(&self) -> Option<Fault> {
        self.wait();
        self.state.lock().failure.take()
    }

    /// Has the next sync begin within this time.
    fn schedule(&self, delay: Duration) -> parking_lot::MappedMutexGuard<'_, Pending> {
        let mut state = self.state.lock();
        let due = Instant::now() + delay;
        if state.pending.due.is_none_or(|earlier| due < earlier) {
            state.pending.due = Some(due);
            self.changed.notify_all();
        }
        parking_lot::MutexGuard::map(state, |state| &mut state.pending)
    }

    pub fn stop(&self) {
        self.state.lock().is_stopped = true;
        self.changed.notify_all();
    }

    /// Syncs until `stop`. Faults name the `target`.
    pub fn run(&self, target: &str) {
        while let Some(Pending { open, closed, waiters, .. }) = self.next_due() {
            let synced = sync_all(open.into_values().collect(), closed);
            let mut state = self.state.lock();
            let result = state.failure.clone().map_or(synced.context("sync", target), Err);
            state.failure = result.clone().err();
            drop(state);
            for waiter in waiters {
                let _ = waiter.send(result.clone());
            }
        }
    }

    fn next_due(&self) -> Option<Pending> {
        let mut state = self.state.lock();
        loop {
            match state.pending.due {
                _ if state.is_stopped => return None,
                Some(due) if due <= Instant::now() => break,
                Some(due) => _ = self.changed.wait_until(&mut state, due),
                None => self.changed.wait(&mut state),
            }
        }
        self.changed.notify_all();
        Some(std::mem::take(&mut state.pending))
    }
}
