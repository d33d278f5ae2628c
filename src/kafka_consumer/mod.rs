//! A member of a Kafka consumer group, for the Kafka source and the Kafka channel. It commits only what is safe.
//!
//! A thread runs one `session` after another, and leaves batches here to be taken. The checkpoint's inputs
//! outlive sessions, so a partition that comes back after a rebalance or a reload goes on behind the
//! events that are still on their way.

mod client;
mod connection;
mod gather;
mod history;
mod label;
mod migration;
mod monitor;
mod origins;
mod partitions;
mod seek;
mod session;
mod shared;
mod starts;
mod topics;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use serde::Deserialize;
use tokio::sync::Notify;

use self::connection::Connection;
use self::history::History;
use self::label::Numbering;
use self::partitions::Partition;
pub use self::shared::Subscription;
use self::shared::{Fetched, Shared};
pub use self::topics::{Pattern, Topics};
use crate::checkpoint::{
    ApplyError, Checkpoint, CheckpointStore, Checkpoints, InputKind, Inputs, Move, Receipt, Undo,
};
use crate::dirty::DirtyLog;
use crate::fault::{Fault, FaultContext};
use crate::files;
use crate::status::{Lag, Position, Probe, ResetTarget};
use crate::task::blocking;
use crate::text::counted;
use crate::wire::kafka::broker_health::describe;

/// How long closing waits for the last commit, and for the group to hear that this member has left.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(8);

/// It leaves its group when it is dropped.
pub struct Consumer {
    shared: Arc<Shared>,
    brokers: String,
    group_id: String,
    first_release_undo: PathBuf,
}

/// Where the first release kept the undo.
#[derive(Deserialize)]
struct UndoFile {
    brokers: String,
    group: String,
    undo: Undo<Partition>,
}

impl Consumer {
    /// The component's consumer in the group that `subscription` names. A new one joins only at [`Self::start`].
    pub async fn open(
        checkpoints: Arc<Checkpoints>,
        probe: Arc<Probe>,
        subscription: &Subscription,
    ) -> Result<Arc<Checkpoint<Self>>, Fault> {
        let brokers = subscription.client.brokers().to_owned();
        let group_id = subscription.client.get("group.id").to_owned();
        let component = format!("{}-{}", probe.kind().word(), files::safe_name(probe.name()));
        let first_release_undo = checkpoints.state_dir().join(format!("kafka-reset-{component}.json"));
        let history_path = checkpoints.state_dir().join(format!("checkpoints/{component}.topics.json"));
        blocking(move || {
            checkpoints.open(&probe, format!("kafka {brokers} {group_id}"), |partitions| {
                let shared = Arc::new(Shared {
                    group: format!("group {group_id}"),
                    state: Mutex::default(),
                    changed: Condvar::new(),
                    arrival: Notify::new(),
                    partitions,
                    history: History::load(history_path)?.into(),
                    offsets_lock: Mutex::default(),
                    probe: probe.clone(),
                    connection_fault: probe.fault_handle(),
                    group_fault: probe.fault_handle(),
                });
                let own = shared.clone();
                let thread = std::thread::Builder::new().name("kafka-consumer".into());
                thread.spawn(move || session::run_all(&own)).context("start", "a thread")?;
                Ok(Self { shared, brokers, group_id, first_release_undo })
            })
        })
        .await
    }

    /// Joins the group afresh.
    pub fn start(&self, subscription: Arc<Subscription>) {
        self.shared.end_session(|state| {
            state.subscription = Some(subscription);
            state.is_wanted = true;
        });
    }

    /// Reads no more, and leaves the group once what was taken is safe.
    pub fn stop(&self) {
        self.shared.end_session(|state| state.is_wanted = false);
    }

    /// Waits for the next batch, which stays the next until it is taken. Cancelling it loses nothing.
    pub async fn peek(&self, dirty: &Arc<DirtyLog>) -> Arc<Fetched> {
        let Shared { state, arrival, probe, .. } = &*self.shared;
        let fetched = loop {
            let arrived = arrival.notified();
            if let Some(fetched) = state.lock().fetched.front() {
                break fetched.clone();
            }
            arrived.await;
        };
        let unreadable = fetched.unreadable.lock().clone();
        dirty.keep_until_stored(probe, unreadable).await;
        fetched.unreadable.lock().clear();
        fetched
    }

    /// Returns `None` if the batch was withdrawn since it was seen, by a rebalance, a reset or a dropped receipt.
    pub fn take(&self, fetched: &Arc<Fetched>) -> Option<Receipt> {
        let mut state = self.shared.state.lock();
        state.fetched.pop_front_if(|next| Arc::ptr_eq(next, fetched))?;
        self.shared.changed.notify_all();
        // Every partition is asked, so that if one has moved, the others go back to this batch too.
        let events = fetched.batch.len().div_ceil(fetched.ends.len().max(1));
        let receipts: Vec<_> = fetched.ends.iter().map(|(input, end)| input.receipt(*end, events)).collect();
        let receipts: Vec<_> = receipts.into_iter().collect::<Option<_>>()?;
        drop(state);
        for (key, count) in &fetched.expired {
            let cause = format!("{} expired unread", counted(*count, "record"));
            self.shared.probe.lost(*count, Fault::new("keep up with", key, cause));
        }
        Some(Receipt::until_safe(|is_safe| {
            for receipt in receipts.into_iter().filter(|_| is_safe) {
                receipt.resolve();
            }
        }))
    }

    /// Over the partitions that this member holds, and whose end it knows. Unknown if there is none.
    pub fn lag(&self) -> Option<u64> {
        let held = self.inputs().held();
        held.iter().filter_map(|key| self.inputs().get(key)?.lock().lag()).reduce(u64::saturating_add)
    }

    fn joined(&self) -> Result<Arc<Connection>, Fault> {
        let connection = self.shared.state.lock().connection.clone();
        connection.ok_or_else(|| Fault::new("reset", self.shared.probe.name(), "it is not in its group"))
    }

    fn begin_closing(&self) {
        self.shared.end_session(|state| {
            state.is_wanted = false;
            state.is_closing = true;
        });
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        self.begin_closing();
    }
}

impl CheckpointStore for Consumer {
    type Input = Partition;
    const IS_TRANSFERABLE: bool = false;

    fn inputs(&self) -> &Inputs<Partition> {
        &self.shared.partitions
    }

    fn subject(&self) -> String {
        self.shared.group.clone()
    }

    fn save_interval(&self) -> Duration {
        Duration::from_millis(200)
    }

    /// Between two sessions nothing can be committed. The next asks for a save when it has its partitions.
    fn save(&self) -> Result<(), Fault> {
        let _offsets = self.shared.offsets_lock.lock();
        let committed = self.joined().map_or(Ok(()), |connection| self.shared.commit(&connection));
        committed.and(self.shared.history.lock().save())
    }

    fn seek(&self, target: ResetTarget, undo: &Undo<Partition>) -> Result<Vec<Move<Partition>>, Fault> {
        seek::seek(&*self.joined()?, self.inputs(), target, undo)
            .map_err(|cause| Fault::new("reset", self.subject(), cause))
    }

    fn apply(&self, moves: &[Move<Partition>]) -> Result<(), ApplyError> {
        let _offsets = self.shared.offsets_lock.lock();
        let connection = self.joined().map_err(ApplyError::Refused)?;
        if moves.len() > self.inputs().held().len() {
            let cause = "its partitions have just been assigned anew";
            return Err(ApplyError::Refused(Fault::new("reset", self.subject(), cause)));
        }
        let offsets = moves.iter().map(|one| (one.key.clone(), one.to)).collect();
        connection
            .commit(&offsets, |key| Numbering::with_new_reading(self.inputs().topic_id(key)))
            .map_err(|error| Fault::new("reset", self.subject(), describe(&error)))?;
        self.restart_inputs(moves);
        self.shared.end_session(|_| self.inputs().retain(|_| false));
        Ok(())
    }

    fn migrate_undo(&self) -> Result<Option<Undo<Partition>>, Fault> {
        let path = &self.first_release_undo;
        let file =
            files::read_versioned::<UndoFile>(path, 1).context("read", path.display())?.and_then(Result::ok);
        Ok(file
            .filter(|file| file.brokers == self.brokers && file.group == self.group_id)
            .map(|file| file.undo))
    }

    /// The thread makes the last commit, so that a broker which is down cannot hold up the caller.
    fn close(&self) -> Result<(), Fault> {
        let Shared { state, changed, probe, .. } = &*self.shared;
        self.begin_closing();
        changed.wait_while_for(&mut state.lock(), |state| !state.is_closed, CLOSE_TIMEOUT);
        if self.inputs().is_ahead_of_group() {
            probe.warn("closes with offsets that it could not commit; the group repeats those events");
        }
        Ok(())
    }

    fn positions(&self) -> Vec<Position> {
        self.inputs().positions(|partition| partition.is_held)
    }

    fn total_lag(&self) -> Option<Lag> {
        self.lag().map(Partition::LAG)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_releases_undo_file_opens() {
        let frozen = include_bytes!("../../tests/frozen/kafka-reset-v1.json");
        let file: UndoFile = files::parse_versioned(frozen, 1).unwrap().unwrap();
        assert_eq!((&*file.brokers, &*file.group), ("kafka1:9092", "flume"));
        assert_eq!(file.undo[&client::Key::new("logs", 0).to_string()], 42);
    }
}
