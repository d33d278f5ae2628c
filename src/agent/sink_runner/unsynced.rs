//! The batches that a sink has written, and that are not durable yet.

use std::collections::VecDeque;
use std::pin::Pin;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, Sleep};

use crate::channel::Lease;
use crate::fault::Fault;
use crate::sink::Sink;

/// The sink is given nothing more while this much waits. It is flushed at half, so that it rarely must stop.
pub const MAX_BYTES: usize = 32 << 20;
/// How long a batch waits before the sink is flushed. From then on a sync that hangs shows as a call that does.
pub const FLUSH_AFTER: Duration = Duration::from_secs(5);
/// A longer deadline could overflow the clock.
const A_YEAR: Duration = Duration::from_secs(365 * 86_400);
/// Charged for each batch besides its events, so that tiny batches are bounded too.
const BOOKKEEPING_BYTES: usize = 512;

pub struct Unsynced {
    batches: VecDeque<WrittenBatch>,
    bytes: usize,
    /// How many batches at the front the sink has been told to flush.
    flushed: usize,
    /// How long the first batch may wait after a flush.
    deadline: Duration,
    /// Kept and reset, which costs less than a timer for each batch.
    timer: Pin<Box<Sleep>>,
}

struct WrittenBatch {
    lease: Lease,
    bytes: usize,
    durable: oneshot::Receiver<Result<(), Fault>>,
}

/// What became of the first batch. Unless it is durable, it stays here.
pub enum SyncOutcome {
    Durable(Lease),
    Failed(Fault),
    /// The sink dropped its sender.
    Forgotten,
    Overdue,
}

impl Unsynced {
    pub fn new(deadline: Duration) -> Self {
        let timer = Box::pin(tokio::time::sleep(deadline));
        Self { batches: VecDeque::new(), bytes: 0, flushed: 0, deadline, timer }
    }

    pub fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    pub fn is_half_full(&self) -> bool {
        self.bytes >= MAX_BYTES / 2
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= MAX_BYTES
    }

    pub fn is_flushing(&self) -> bool {
        self.flushed > 0
    }

    pub fn push(&mut self, mut lease: Lease, durable: oneshot::Receiver<Result<(), Fault>>) {
        if self.is_empty() {
            self.restart_timer();
        }
        lease.mark_written();
        let bytes = lease.weight() + BOOKKEEPING_BYTES;
        self.bytes += bytes;
        self.batches.push_back(WrittenBatch { lease, bytes, durable });
    }

    /// Does nothing, and says so, if an earlier flush covers every batch.
    pub fn flush(&mut self, sink: &mut dyn Sink) -> bool {
        if self.flushed == self.batches.len() {
            return false;
        }
        let was_flushing = self.is_flushing();
        self.flushed = self.batches.len();
        if !was_flushing {
            self.restart_timer();
        }
        sink.flush();
        true
    }

    /// Waits for the first batch. Cancelling it loses nothing.
    pub async fn next(&mut self) -> SyncOutcome {
        let Some(first) = self.batches.front_mut() else { return std::future::pending().await };
        tokio::select! {
            biased;
            synced = &mut first.durable => match synced {
                Ok(Ok(())) => {}
                Ok(Err(fault)) => return SyncOutcome::Failed(fault),
                Err(_) => return SyncOutcome::Forgotten,
            },
            () = &mut self.timer => return SyncOutcome::Overdue,
        }
        let first = self.batches.pop_front().expect("seen above");
        self.bytes -= first.bytes;
        self.flushed = self.flushed.saturating_sub(1);
        self.restart_timer();
        SyncOutcome::Durable(first.lease)
    }

    /// Returns the batches that are durable by now, and gives the others back to their channel.
    pub fn finish(&mut self) -> Vec<Lease> {
        self.bytes = 0;
        self.flushed = 0;
        // Nothing after a failure counts: the sink may not know what the failure took with it.
        let durable = |mut batch: WrittenBatch| batch.durable.try_recv().ok()?.ok().map(|()| batch.lease);
        self.batches.drain(..).map_while(durable).collect()
    }

    fn restart_timer(&mut self) {
        let wait = if self.is_flushing() { self.deadline } else { FLUSH_AFTER };
        self.timer.as_mut().reset(Instant::now() + wait.min(A_YEAR));
    }
}
