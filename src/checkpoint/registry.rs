//! An agent's checkpoints, from their loading to their last save.
//!
//! A checkpoint outlives its reader, so that receipts which resolve late still count. A reader that a
//! reload restarts takes it over. One whose source is gone is retired: it closes once its last receipt is in.

use std::any::Any;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::input::Inputs;
use super::owner::Owners;
use super::store::{Checkpoint, CheckpointStore};
use crate::fault::Fault;
use crate::files;
use crate::retry::Backoff;
use crate::status::{Position, Probe, ResetPreview, ResetTarget};
use crate::task::blocking;

const RETIRED_SAVE_INTERVAL: Duration = Duration::from_millis(500);

pub struct Checkpoints {
    pub owners: Owners,
    state_dir: PathBuf,
    entries: Mutex<Vec<Entry>>,
}

struct Entry {
    identity: String,
    probe: Arc<Probe>,
    /// The saver keeps it alive, so it is freed when that ends.
    checkpoint: Weak<dyn AnyCheckpoint>,
    _saver: AbortOnDropHandle<()>,
}

/// A [`Checkpoint`] whose store may be of any type.
pub trait AnyCheckpoint: Any + Send + Sync {
    /// The inputs that are furthest behind.
    fn positions(&self) -> Vec<Position>;

    /// As [`Checkpoint::reset`]. Blocks.
    fn reset(&self, target: ResetTarget, applies: bool) -> Result<ResetPreview, Fault>;

    fn retired(&self) -> &watch::Sender<bool>;

    /// Blocks.
    fn close(&self) -> Result<(), Fault>;
}

impl<S: CheckpointStore> AnyCheckpoint for Checkpoint<S> {
    fn positions(&self) -> Vec<Position> {
        S::positions(self)
    }

    fn reset(&self, target: ResetTarget, applies: bool) -> Result<ResetPreview, Fault> {
        Checkpoint::reset(self, target, applies)
    }

    fn retired(&self) -> &watch::Sender<bool> {
        &self.is_retired
    }

    fn close(&self) -> Result<(), Fault> {
        if *self.is_closed.lock() { Ok(()) } else { Checkpoint::close(self) }
    }
}

impl Checkpoints {
    pub fn new(agent: &str, state_dir: &Path) -> Arc<Self> {
        let owners = Owners::new(agent, state_dir);
        Arc::new(Self { owners, state_dir: state_dir.to_owned(), entries: Mutex::default() })
    }

    pub fn state_dir(&self) -> &Path {
        &self.state_dir
    }

    /// The checkpoint that an earlier reader of the same positions left, or else one with the store that
    /// `load` makes. `identity` says where the positions are saved. Blocks.
    pub fn open<S: CheckpointStore>(
        &self,
        probe: &Arc<Probe>,
        identity: String,
        load: impl FnOnce(Arc<Inputs<S::Input>>) -> Result<S, Fault>,
    ) -> Result<Arc<Checkpoint<S>>, Fault> {
        let is_earlier =
            |entry: &Entry| entry.identity == identity && (S::IS_LOCAL || Arc::ptr_eq(&entry.probe, probe));
        let earlier = self
            .entries
            .lock()
            .iter()
            .find(|entry| is_earlier(entry))
            .and_then(|entry| entry.checkpoint.upgrade());
        let earlier = earlier
            .and_then(|earlier| (earlier as Arc<dyn Any + Send + Sync>).downcast::<Checkpoint<S>>().ok());
        let earlier = earlier.filter(|earlier| {
            let is_closed = earlier.is_closed.lock();
            // Out of the list before it is revived, so that nothing retires it for its former owner.
            self.entries.lock().retain(|entry| !is_earlier(entry));
            earlier.is_retired.send_replace(false);
            !*is_closed
        });
        let checkpoint = match earlier {
            Some(checkpoint) => checkpoint,
            None => Arc::new(Checkpoint::load(self.record_path(probe, &identity), probe, load)?),
        };
        self.retire(|other| Arc::ptr_eq(other, probe));
        let mut entries = self.entries.lock();
        entries.retain(|entry| entry.checkpoint.strong_count() > 0);
        entries.push(Entry {
            identity,
            probe: probe.clone(),
            checkpoint: Arc::<Checkpoint<S>>::downgrade(&checkpoint),
            _saver: AbortOnDropHandle::new(tokio::spawn(keep_saving(checkpoint.clone(), probe.clone()))),
        });
        Ok(checkpoint)
    }

    /// The checkpoint that a component uses at present.
    pub fn of(&self, probe: &Arc<Probe>) -> Option<Arc<dyn AnyCheckpoint>> {
        let entries = self.entries.lock();
        let own = entries.iter().rfind(|entry| Arc::ptr_eq(&entry.probe, probe))?;
        own.checkpoint.upgrade().filter(|checkpoint| !*checkpoint.retired().borrow())
    }

    pub fn positions(&self, probe: &Arc<Probe>) -> Vec<Position> {
        self.of(probe).map(|checkpoint| checkpoint.positions()).unwrap_or_default()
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
    pub async fn close(&self) {
        let entries = std::mem::take(&mut *self.entries.lock());
        let closing = entries.into_iter().filter_map(|entry| {
            let checkpoint = entry.checkpoint.upgrade()?;
            let probe = entry.probe;
            Some(blocking(move || checkpoint.close().map_err(|fault| probe.run_fault().raise(fault))))
        });
        join_all(closing).await;
    }

    fn record_path(&self, probe: &Probe, identity: &str) -> PathBuf {
        let checksum = crc32c::crc32c(format!("{probe} {identity}").as_bytes());
        let name = format!("{}-{}-{checksum:08x}.json", probe.kind().word(), files::safe_name(probe.name()));
        self.state_dir.join("checkpoints").join(name)
    }
}

async fn keep_saving<S: CheckpointStore>(checkpoint: Arc<Checkpoint<S>>, probe: Arc<Probe>) {
    let fault = probe.fault_handle();
    let mut backoff = Backoff::default();
    let mut retirement = checkpoint.is_retired.subscribe();
    loop {
        let own = checkpoint.clone();
        let delay = match fault.set(blocking(move || save_or_close(&own)).await) {
            Some(Saved::AndClosed) => return tracing::info!("{probe} has saved its last positions"),
            Some(Saved::StillOpen) => {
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

enum Saved {
    StillOpen,
    AndClosed,
}

fn save_or_close<S: CheckpointStore>(checkpoint: &Checkpoint<S>) -> Result<Saved, Fault> {
    let mut is_closed = checkpoint.is_closed.lock();
    if *checkpoint.is_retired.borrow() {
        checkpoint.release();
        if !checkpoint.inputs().has_open_receipts() {
            Checkpoint::close(checkpoint)?;
            *is_closed = true;
            return Ok(Saved::AndClosed);
        }
    }
    drop(is_closed);
    checkpoint.save().map(|()| Saved::StillOpen)
}
