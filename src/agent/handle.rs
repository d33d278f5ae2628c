//! An operator's way into a sink's runner: to see the batches that are out, and to pass one in.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use crate::channel::BatchLimits;
use crate::event::Batch;
use crate::fault::Fault;
use crate::status::Probe;
use crate::text;

/// How long one batch of a replay may take, the wait for its turn included.
const REPLAY_DEADLINE: Duration = Duration::from_secs(60);

/// A batch that is out with a sink.
pub struct InFlightBatch {
    pub batch: Batch,
    pub sent_at: Instant,
}

impl InFlightBatch {
    pub fn new(batch: Batch) -> Arc<Self> {
        Arc::new(Self { batch, sent_at: Instant::now() })
    }
}

/// A batch from the dirty log. It belongs to no channel, so that no other sink can get it.
pub struct Replay {
    pub batch: Batch,
    /// Whether it begins the replay, and so does not go on from the batch before.
    pub is_first: bool,
    /// Told how many of the events were rejected again.
    pub rejected: oneshot::Sender<Result<u64, Fault>>,
}

#[derive(Clone)]
pub struct SinkHandle {
    pub batch_limits: BatchLimits,
    /// Weak, so that a batch is gone from here however it ends.
    in_flight: Arc<Mutex<VecDeque<Weak<InFlightBatch>>>>,
    replays: mpsc::Sender<Replay>,
}

impl SinkHandle {
    pub fn new(batch_limits: BatchLimits) -> (Self, mpsc::Receiver<Replay>) {
        let (replays, inbox) = mpsc::channel(1);
        (Self { batch_limits, in_flight: Arc::default(), replays }, inbox)
    }

    pub fn show(&self, sent_batch: &Arc<InFlightBatch>) {
        let mut in_flight = self.in_flight.lock();
        in_flight.retain(|earlier| earlier.strong_count() > 0);
        in_flight.push_back(Arc::downgrade(sent_batch));
    }

    pub fn oldest_in_flight(&self) -> Option<Arc<InFlightBatch>> {
        self.in_flight.lock().iter().find_map(Weak::upgrade)
    }

    /// Has the sink deliver `batch`, and tells how many events it rejected.
    pub async fn replay(&self, sink: &Probe, batch: Batch, is_first: bool) -> Result<u64, String> {
        let name = sink.name();
        if sink.is_paused() {
            return Err(format!("{name} is paused"));
        }
        if let Some(record) = sink.read().faults.last() {
            return Err(format!("{name} {}", record.fault));
        }
        let (rejected, outcome) = oneshot::channel();
        let delivery = async {
            // If the runner is gone, the replay is dropped with its sender, which the next line reports.
            let _ = self.replays.send(Replay { batch, is_first, rejected }).await;
            outcome.await
        };
        match tokio::time::timeout(REPLAY_DEADLINE, delivery).await {
            Ok(Ok(outcome)) => outcome.map_err(|fault| format!("{name} {fault}")),
            Ok(Err(_)) => Err(format!("{name} stopped or failed meanwhile")),
            Err(_) => Err(format!("{name} did not deliver within {}", text::duration(REPLAY_DEADLINE))),
        }
    }
}
