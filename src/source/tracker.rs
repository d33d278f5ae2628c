//! The keepers of positions. A tracker outlives its reader across a reload and closes after the
//! drain, so that receipts which resolve late still count.

use std::any::Any;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use crate::fault::Fault;
use crate::status::{Position, Probe, Reset, TableCounts};

const RETRY_PAUSE: Duration = Duration::from_secs(1);

pub trait Tracker: Any + Send + Sync {
    /// Notified with `notify_one` when there is something to save.
    fn changed(&self) -> &Notify;

    /// The least time between two saves.
    fn save_interval(&self) -> Duration;

    /// Blocks. It may be called from two threads at once.
    fn save(&self) -> Result<(), Fault>;

    /// Follows the last save, and blocks.
    fn close(&self) {}

    fn positions(&self) -> Vec<Position>;

    /// For a source of change data: what it has read of each table.
    fn tables(&self) -> Vec<(String, TableCounts)> {
        Vec::new()
    }

    /// How an operator moves the positions, if that is possible.
    fn reset(self: Arc<Self>) -> Option<Arc<dyn Reset>> {
        None
    }
}

struct Kept {
    tracker: Arc<dyn Tracker>,
    probe: Arc<Probe>,
    _saver: AbortOnDropHandle<()>,
}

/// An agent's trackers, by what they keep their positions in.
#[derive(Default)]
pub struct Trackers {
    kept: Mutex<HashMap<String, Kept>>,
    state_dir: PathBuf,
}

impl Trackers {
    pub fn new(state_dir: PathBuf) -> Self {
        Self { kept: Mutex::default(), state_dir }
    }

    pub fn state_dir(&self) -> &Path {
        &self.state_dir
    }

    /// Where a source keeps what its settings name no file for.
    pub(super) fn state_file(&self, name: &str) -> PathBuf {
        self.state_dir.join(name)
    }

    /// The tracker that an earlier reader left under `key`, or else the one that `load` makes.
    pub(super) fn resume<T: Tracker>(
        &self,
        key: String,
        probe: &Arc<Probe>,
        load: impl FnOnce() -> Result<T, Fault>,
    ) -> Result<Arc<T>, Fault> {
        let earlier =
            self.kept.lock().get(&key).map(|kept| kept.tracker.clone() as Arc<dyn Any + Send + Sync>);
        let tracker = match earlier.and_then(|tracker| tracker.downcast::<T>().ok()) {
            Some(tracker) => tracker,
            None => Arc::new(load()?),
        };
        let saver = AbortOnDropHandle::new(tokio::spawn(keep_saving(tracker.clone(), probe.clone())));
        let mut trackers = self.kept.lock();
        trackers.insert(key, Kept { tracker: tracker.clone(), probe: probe.clone(), _saver: saver });
        tracker.changed().notify_one();
        Ok(tracker)
    }

    /// The inputs of this source that are furthest behind.
    pub fn positions(&self, source: &Arc<Probe>) -> Vec<Position> {
        let trackers = self.kept.lock();
        let owned = trackers.values().filter(|kept| Arc::ptr_eq(&kept.probe, source));
        owned.flat_map(|kept| kept.tracker.positions()).collect()
    }

    pub fn tables(&self, source: &Arc<Probe>) -> Vec<(String, TableCounts)> {
        let trackers = self.kept.lock();
        let owned = trackers.values().filter(|kept| Arc::ptr_eq(&kept.probe, source));
        owned.flat_map(|kept| kept.tracker.tables()).collect()
    }

    /// How to move this source's positions, if it has any that can be moved.
    pub fn reset(&self, source: &Arc<Probe>) -> Option<Arc<dyn Reset>> {
        let trackers = self.kept.lock();
        let mut owned = trackers.values().filter(|kept| Arc::ptr_eq(&kept.probe, source));
        owned.find_map(|kept| kept.tracker.clone().reset())
    }

    /// Saves every position for the last time.
    pub async fn close(&self) {
        let trackers = std::mem::take(&mut *self.kept.lock());
        for kept in trackers.into_values() {
            if let Err(fault) = save(kept.tracker.clone()).await {
                kept.probe.raise(fault);
            }
            let _ = tokio::task::spawn_blocking(move || kept.tracker.close()).await;
        }
    }
}

/// Picks the inputs for a snapshot from `(lag, input)` pairs, without describing the others.
pub fn furthest_behind<T>(
    inputs: impl Iterator<Item = (u64, T)>,
    describe: impl Fn(T) -> Position,
) -> Vec<Position> {
    let mut inputs: Vec<_> = inputs.collect();
    inputs.sort_by_key(|(lag, _)| std::cmp::Reverse(*lag));
    inputs.into_iter().take(Position::MOST_SHOWN).map(|(_, input)| describe(input)).collect()
}

async fn keep_saving(tracker: Arc<dyn Tracker>, probe: Arc<Probe>) {
    let mut failure: Option<Fault> = None;
    loop {
        if failure.is_none() {
            tracker.changed().notified().await;
        }
        let result = save(tracker.clone()).await.err();
        if let Some(earlier) =
            failure.take_if(|earlier| result.as_ref().is_none_or(|now| now.target != earlier.target))
        {
            probe.clear(|fault| *fault == earlier);
        }
        failure = result;
        if let Some(fault) = &failure {
            probe.raise(fault.clone());
        }
        tokio::time::sleep(if failure.is_some() { RETRY_PAUSE } else { tracker.save_interval() }).await;
    }
}

async fn save(tracker: Arc<dyn Tracker>) -> Result<(), Fault> {
    let saved = tokio::task::spawn_blocking(move || tracker.save()).await;
    saved.unwrap_or_else(|error| Err(Fault::new("save", "positions", error)))
}
