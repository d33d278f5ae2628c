//! The thread that finishes the files that a fault or a kill left open, and tries again until it can.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::entry::Entry;
use super::leftover::finish;
use super::plan::Shared;
use crate::fault::Fault;
use crate::retry::Backoff;

/// Asking again too soon makes an older NameNode begin the recovery anew, so the delay doubles.
const FIRST_DELAY: Duration = Duration::from_millis(500);
/// Between those requests, the longest wait before a look at whether the file is closed.
const POLL_INTERVAL: Duration = Duration::from_secs(5);

/// The thread ends once every clone is dropped. A message wakes it, and may bring
/// a sender that it drops once it has tried every leftover.
#[derive(Clone)]
pub struct Recovery(SyncSender<Option<oneshot::Sender<()>>>);

impl Recovery {
    pub fn start(shared: Arc<Shared>) -> io::Result<Self> {
        let (calls, inbox) = mpsc::sync_channel(8);
        let worker = RecoveryWorker { shared, unfinished: HashMap::new() };
        std::thread::Builder::new().name("file-recovery".into()).spawn(|| worker.run(inbox))?;
        Ok(Self(calls))
    }

    /// Has it look for leftovers. If the queue is full, it is about to.
    pub fn wake(&self) {
        let _ = self.0.try_send(None);
    }

    /// Resolves once it has tried every leftover, and waits for no lease.
    pub async fn done(&self) {
        let (tell, told) = oneshot::channel();
        let _ = self.0.try_send(Some(tell));
        let _ = told.await;
    }
}

struct RecoveryWorker {
    shared: Arc<Shared>,
    /// By the path of the journal's entry.
    unfinished: HashMap<PathBuf, RetryState>,
}

struct RetryState {
    backoff: Backoff,
    /// `None` once it is given up.
    next: Option<Instant>,
    /// `None` while the NameNode recovers the lease.
    failing_since: Option<Instant>,
    /// Until then a try only looks whether the lease is recovered.
    next_request: Option<Instant>,
}

impl RetryState {
    fn new(longest_delay: Duration) -> Self {
        Self {
            backoff: Backoff::new(FIRST_DELAY, longest_delay),
            next: None,
            failing_since: None,
            next_request: None,
        }
    }

    /// Tells for how long it has been failing.
    fn fail(&mut self, now: Instant) -> Duration {
        self.next = Some(now + self.backoff.next_delay());
        self.next_request = None;
        now - *self.failing_since.get_or_insert(now)
    }

    fn is_request_due(&self, now: Instant) -> bool {
        self.next_request.is_none_or(|at| at <= now)
    }

    fn wait_for_lease(&mut self, now: Instant) {
        // A lease takes seconds, however long the outage before it was.
        if self.failing_since.take().is_some() {
            self.backoff.reset();
        }
        if self.is_request_due(now) {
            self.next_request = Some(now + self.backoff.next_delay());
        }
        self.next = self.next_request.min(Some(now + POLL_INTERVAL));
    }

    /// For when the cause of the failures may be gone, or about to go, as a NameNode's safe mode is.
    fn retry_now(&mut self, now: Instant) {
        if self.failing_since.is_some() && self.next.is_some() {
            self.backoff.reset();
            self.next = Some(now);
        }
    }
}

impl RecoveryWorker {
    fn run(mut self, inbox: Receiver<Option<oneshot::Sender<()>>>) {
        let mut waiting = None;
        loop {
            let next = self.unfinished.values().filter_map(|tries| tries.next).min();
            let wait = next.map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now()));
            match inbox.recv_timeout(wait) {
                Ok(call) => {
                    waiting = call.or(waiting);
                    // Whoever calls has reached the file system, or has something new.
                    for tries in self.unfinished.values_mut() {
                        tries.retry_now(Instant::now());
                    }
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            self.finish_leftovers();
            if self.unfinished.values().all(|tries| tries.failing_since.is_some()) {
                waiting = None;
            }
        }
    }

    fn finish_leftovers(&mut self) {
        let paths = self.shared.journal.list().unwrap_or_else(|error| {
            self.shared.probe.incident(Fault::io("look for", "open files", &error));
            Vec::new()
        });
        let mut earlier = std::mem::take(&mut self.unfinished);
        for path in paths {
            let tries = match earlier.remove(&path) {
                Some(tries) if tries.next.is_none_or(|at| at > Instant::now()) => Some(tries),
                tries => self.try_once(&path, tries),
            };
            if let Some(tries) = tries {
                self.unfinished.insert(path, tries);
            }
        }
    }

    /// Returns `None` if there is no more to do.
    fn try_once(&self, path: &Path, earlier: Option<RetryState>) -> Option<RetryState> {
        let Shared { probe, plan, origins, .. } = &*self.shared;
        let mut tries = earlier.unwrap_or_else(|| RetryState::new(plan.limits.retry_interval));
        let mut entry = match Entry::adopt(path) {
            Ok(Some(entry)) => entry,
            // The sink waits for it, and whoever has it now may only be looking.
            Ok(None) if origins.doubts.contains(path) => {
                return Some(RetryState { next: Some(Instant::now() + FIRST_DELAY), ..tries });
            }
            Ok(None) => return None,
            Err(error) => {
                origins.doubts.settle(path);
                probe.incident(Fault::io("read", path.display(), &error));
                return Some(RetryState { next: None, failing_since: Some(Instant::now()), ..tries });
            }
        };
        let url = format!("{}{}", entry.record.file_system, entry.record.in_use);
        let now = Instant::now();
        let error = match finish(&self.shared, &mut entry, tries.is_request_due(now)) {
            Ok(false) => {
                tries.wait_for_lease(now);
                return Some(tries);
            }
            Ok(true) => return None,
            Err(error) => error,
        };
        probe.incident(plan.file_fault("finish", &url, &error));
        origins.doubts.note_failure(path);
        if tries.fail(Instant::now()) >= plan.limits.retry_for {
            let file = plan.public_name(&url);
            probe.warn(&format!("leaves {file} to its next start (hdfs.closeTries, hdfs.retryInterval)"));
            origins.doubts.settle(path);
            tries.next = None;
        }
        Some(tries)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after_a_long_outage(now: Instant) -> RetryState {
        let mut tries = RetryState::new(Duration::from_secs(180));
        for _ in 0..10 {
            tries.fail(now);
        }
        assert!(tries.next > Some(now + Duration::from_secs(120)));
        tries
    }

    #[test]
    fn a_lease_is_asked_for_soon_after_an_outage_and_then_at_doubling_delays() {
        let now = Instant::now();
        let mut tries = after_a_long_outage(now);
        tries.wait_for_lease(now);
        assert!(tries.next <= Some(now + FIRST_DELAY));
        let now = tries.next.unwrap();
        tries.wait_for_lease(now);
        tries.retry_now(now);
        assert!(tries.next > Some(now + FIRST_DELAY));
    }

    #[test]
    fn a_slow_recovery_is_looked_at_often_and_asked_for_seldom() {
        let (mut now, mut tries) = (Instant::now(), RetryState::new(Duration::from_secs(180)));
        let mut requests = 0;
        for _ in 0..40 {
            requests += usize::from(tries.is_request_due(now));
            tries.wait_for_lease(now);
            assert!(tries.next <= Some(now + POLL_INTERVAL));
            now = tries.next.unwrap();
        }
        assert!((8..=10).contains(&requests), "{requests}");
    }

    #[test]
    fn delays_start_over_once_the_file_system_is_reached() {
        let now = Instant::now();
        let mut tries = after_a_long_outage(now);
        tries.retry_now(now);
        assert_eq!(tries.next, Some(now));
        assert_eq!(tries.fail(now + FIRST_DELAY), FIRST_DELAY);
        assert!(tries.next <= Some(now + FIRST_DELAY * 2));
    }
}
