//! An agent's checkpoints, from their loading to their last save.
//!
//! A checkpoint outlives its reader, so that receipts which resolve late still count. A reader that a
//! reload restarts takes it over. One whose source is gone is retired: it closes once its last receipt is in.

use std::any::Any;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::inputs::Inputs;
use super::owner::Owners;
use super::record::Record;
use super::store::{AnyCheckpoint, Checkpoint, CheckpointStore};
use crate::fault::Fault;
use crate::retry::Backoff;
use crate::status::{Position, Probe};
use crate::task::blocking;

const RETIRED_SAVE_INTERVAL: Duration = Duration::from_millis(500);

pub struct Checkpoints {
    pub owners: Owners,
    state_dir: PathBuf,
    entries: Mutex<Vec<Entry>>,
    is_stopping: AtomicBool,
}

struct Entry {
    identity: String,
    probe: Arc<Probe>,
    /// False while a restarted component has not opened this checkpoint again: its input may have changed.
    is_current: bool,
    /// The saver keeps it alive, so it is freed when that ends.
    checkpoint: Weak<dyn AnyCheckpoint>,
    _saver: AbortOnDropHandle<()>,
}

impl Checkpoints {
    pub fn new(agent: &str, state_dir: &Path) -> Arc<Self> {
        let owners = Owners::new(agent, state_dir);
        Arc::new(Self {
            owners,
            state_dir: state_dir.to_owned(),
            entries: Mutex::default(),
            is_stopping: false.into(),
        })
    }

    pub fn state_dir(&self) -> &Path {
        &self.state_dir
    }

    /// From now on, no reader that stops has a successor to hand its checkpoint to.
    pub fn begin_stop(&self) {
        self.is_stopping.store(true, Ordering::Release);
    }

    pub fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::Acquire)
    }

    /// The checkpoint that an earlier reader of the same positions left, or else one with the store that
    /// `load` makes. `identity` says where the positions are saved. Blocks.
    pub fn open<S: CheckpointStore>(
        &self,
        probe: &Arc<Probe>,
        identity: String,
        load: impl FnOnce(Arc<Inputs<S::Input>>) -> Result<S, Fault>,
    ) -> Result<Arc<Checkpoint<S>>, Fault> {
        let is_earlier = |entry: &Entry| {
            entry.identity == identity && (S::IS_TRANSFERABLE || Arc::ptr_eq(&entry.probe, probe))
        };
        let checkpoint = match self.take_over(is_earlier) {
            Some(checkpoint) => checkpoint,
            None => {
                let record = Record::new(&self.state_dir, probe, &identity, S::IS_TRANSFERABLE);
                Arc::new(Checkpoint::load(record, probe, load)?)
            }
        };
        self.retire(|other| Arc::ptr_eq(other, probe));
        let mut entries = self.entries.lock();
        entries.retain(|entry| entry.checkpoint.strong_count() > 0);
        entries.push(Entry {
            identity,
            probe: probe.clone(),
            is_current: true,
            checkpoint: Arc::<Checkpoint<S>>::downgrade(&checkpoint),
            _saver: AbortOnDropHandle::new(tokio::spawn(keep_saving_and_journaling(
                checkpoint.clone(),
                probe.clone(),
            ))),
        });
        Ok(checkpoint)
    }

    /// Takes a checkpoint out of the list, so that nothing retires it for its former owner. Returns
    /// `None` if it has closed already.
    fn take_over<S: CheckpointStore>(
        &self,
        is_wanted: impl Fn(&Entry) -> bool,
    ) -> Option<Arc<Checkpoint<S>>> {
        let entry = self.entries.lock().extract_if(.., |entry| is_wanted(entry)).last()?;
        let checkpoint: Arc<dyn Any + Send + Sync> = entry.checkpoint.upgrade()?;
        let checkpoint = checkpoint.downcast::<Checkpoint<S>>().ok()?;
        checkpoint.is_retired.send_replace(false);
        // This waits for a closing that has begun, and none can begin after it.
        let is_closed = *checkpoint.is_closed.lock();
        (!is_closed).then_some(checkpoint)
    }

    /// The checkpoint that a component uses at present.
    pub fn of(&self, probe: &Arc<Probe>) -> Option<Arc<dyn AnyCheckpoint>> {
        let entries = self.entries.lock();
        let own = entries.iter().rfind(|entry| entry.is_current && Arc::ptr_eq(&entry.probe, probe))?;
        own.checkpoint.upgrade().filter(|checkpoint| !*checkpoint.retired().borrow())
    }

    /// The component is restarting. Its checkpoint is still saved, but is neither shown nor reset meanwhile.
    pub fn suspend(&self, probe: &Arc<Probe>) {
        for entry in self.entries.lock().iter_mut().filter(|entry| Arc::ptr_eq(&entry.probe, probe)) {
            entry.is_current = false;
        }
    }

    pub fn positions(&self, probe: &Arc<Probe>) -> Vec<Position> {
        self.of(probe).map(|checkpoint| checkpoint.positions()).unwrap_or_default()
    }

    /// Whether the component has a checkpoint that has not closed yet, retired or not.
    pub fn is_open_for(&self, probe: &Arc<Probe>) -> bool {
        self.entries
            .lock()
            .iter()
            .any(|entry| Arc::ptr_eq(&entry.probe, probe) && entry.checkpoint.strong_count() > 0)
    }

    /// Retires the checkpoints of the components that `is_gone` picks.
    pub fn retire(&self, is_gone: impl Fn(&Arc<Probe>) -> bool) {
        for entry in self.entries.lock().iter().filter(|entry| is_gone(&entry.probe)) {
            if let Some(checkpoint) = entry.checkpoint.upgrade() {
                checkpoint.retired().send_replace(true);
            }
        }
    }

    /// Saves every position for the last time.
    pub async fn close(&self) -> ClosedCheckpoints {
        let entries = std::mem::take(&mut *self.entries.lock());
        let open = entries.into_iter().filter_map(|entry| Some((entry.checkpoint.upgrade()?, entry.probe)));
        let closed = ClosedCheckpoints(open.collect());
        closed.for_all(|checkpoint| checkpoint.close()).await;
        closed
    }
}

pub struct ClosedCheckpoints(Vec<(Arc<dyn AnyCheckpoint>, Arc<Probe>)>);

impl ClosedCheckpoints {
    /// For after the channels have saved what they hold, so that the next start does not read it again.
    pub async fn note_saved_events(self) {
        self.for_all(|checkpoint| checkpoint.note_saved_events()).await;
    }

    async fn for_all(&self, step: fn(&dyn AnyCheckpoint) -> Result<(), Fault>) {
        let steps = self.0.iter().cloned().map(|(checkpoint, probe)| {
            blocking(move || step(&*checkpoint).map_err(|fault| probe.run_fault().raise(fault)))
        });
        join_all(steps).await;
    }
}

/// Ends when the checkpoint has closed.
async fn keep_saving_and_journaling<S: CheckpointStore>(checkpoint: Arc<Checkpoint<S>>, probe: Arc<Probe>) {
    let shared = checkpoint.inputs().shared.clone();
    let keep_writing = async {
        loop {
            shared.journal_writer.notified().await;
            let own = shared.clone();
            // The saver shows the fault, and tries again.
            if !shared.histories.table.lock().is_failing
                && blocking(move || own.histories.write()).await.is_err()
            {
                shared.saver.notify_one();
            }
        }
    };
    tokio::select! {
        () = keep_saving(checkpoint, probe) => {}
        () = keep_writing => {}
    }
}

async fn keep_saving<S: CheckpointStore>(checkpoint: Arc<Checkpoint<S>>, probe: Arc<Probe>) {
    let fault = probe.fault_handle();
    let mut backoff = Backoff::default();
    let mut retirement = checkpoint.is_retired.subscribe();
    loop {
        let own = checkpoint.clone();
        let is_closed = fault.set(blocking(move || own.save_or_close()).await);
        let delay = match is_closed {
            Some(true) => return tracing::info!("{probe} has saved its last positions"),
            Some(false) => {
                backoff.reset();
                checkpoint.save_interval()
            }
            None => {
                checkpoint.inputs().request_save();
                backoff.next_delay()
            }
        };
        let next_save = async {
            // A retired checkpoint holds on to shards or a lock, so it does not wait out a long interval.
            let is_retired = *checkpoint.is_retired.borrow();
            tokio::time::sleep(if is_retired && !fault.is_raised() { RETIRED_SAVE_INTERVAL } else { delay })
                .await;
            checkpoint.inputs().save_requested().await;
        };
        tokio::select! {
            () = next_save => {}
            _ = retirement.changed() => {}
        }
    }
}
