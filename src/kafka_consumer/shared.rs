//! What the consumer's threads and its owner share.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Condvar, Mutex};
use tokio::sync::Notify;

use super::client::Key;
use super::connection::{Connection, Layout, is_overtaken};
use super::history::History;
use super::label::Numbering;
use super::partitions::Partition;
use super::topics::Topics;
use crate::checkpoint::{Input, Inputs};
use crate::dirty::DirtyEvent;
use crate::event::Batch;
use crate::fault::Fault;
use crate::status::{FaultHandle, Probe};
use crate::text::counted;
use crate::wire::kafka::broker_health::describe;
use crate::wire::kafka::{ClientSettings, Decoder};

pub struct Subscription {
    pub client: ClientSettings,
    pub topics: Topics,
    pub decoder: Decoder,
    pub batch_size: usize,
}

/// Records that wait to be taken.
pub struct Fetched {
    pub batch: Batch,
    /// Records that make no event, until they are in the dirty log.
    pub(super) unreadable: Mutex<Vec<DirtyEvent>>,
    /// How far they go in each of their partitions.
    pub(super) ends: Vec<(Arc<Input<Partition>>, i64)>,
    /// How many records before them the brokers no longer had.
    pub(super) expired: Vec<(Key, u64)>,
}

pub struct Shared {
    /// Whose offsets these are, for people.
    pub group: String,
    pub state: Mutex<State>,
    /// For the threads: the state has changed.
    pub changed: Condvar,
    /// For the owner: something was fetched.
    pub arrival: Notify,
    pub partitions: Arc<Inputs<Partition>>,
    pub history: Mutex<History>,
    /// Held while offsets are looked up or sent, so that a reset is neither missed nor overwritten.
    pub offsets_lock: Mutex<()>,
    pub probe: Arc<Probe>,
    /// The brokers cannot be reached.
    pub connection_fault: FaultHandle,
    /// The group cannot be joined or read for.
    pub group_fault: FaultHandle,
}

#[derive(Default)]
pub struct State {
    /// The latest, which is read from while `is_wanted`.
    pub subscription: Option<Arc<Subscription>>,
    pub is_wanted: bool,
    /// Counts the requests for a new session. A session hands over records only in its own generation.
    pub generation: u64,
    pub fetched: VecDeque<Arc<Fetched>>,
    /// That of the present session.
    pub connection: Option<Arc<Connection>>,
    /// The group has told the present session which partitions are its own.
    pub is_assigned: bool,
    pub is_closing: bool,
    pub is_closed: bool,
}

impl Shared {
    /// Ends the present session. What was fetched and not taken will be fetched again.
    pub fn end_session(&self, change: impl FnOnce(&mut State)) {
        let state = &mut *self.state.lock();
        change(state);
        state.generation += 1;
        state.fetched.clear();
        self.changed.notify_all();
    }

    /// Saves at once. If that fails, the checkpoint's saver tries again and shows the fault.
    pub fn update_history(&self, change: impl FnOnce(&mut History)) {
        let mut history = self.history.lock();
        change(&mut history);
        if history.save().is_err() {
            self.partitions.request_save();
        }
    }

    /// Lets go of the inputs whose topic has been deleted, and counts what they were known to have left.
    /// `layout` must be newer than the inputs. librdkafka would read on at the same offsets in a topic
    /// that was made again, so that ends the session.
    pub fn forget_deleted(&self, inputs: &[Arc<Input<Partition>>], layout: &Layout) {
        for input in inputs {
            let key = &input.key;
            let mut progress = input.lock();
            let (ours, present) = (progress.detail.numbering.topic_id.as_ref(), layout.topic_id(&key.topic));
            let is_replaced = present.is_some() && present != ours;
            let is_held = progress.detail.is_held;
            // One broker may be behind the others, so librdkafka must have given the partition up too.
            let is_missing = layout.missing.contains(&key.topic) && !is_held;
            if !is_replaced && !is_missing {
                if layout.topics.contains_key(&key.topic) {
                    progress.detail.confirmed_end = progress.end.unwrap_or(0);
                }
                continue;
            }
            drop(progress);
            if is_held {
                self.end_session(|_| {});
            }
            let mut progress = input.lock();
            let unread =
                std::mem::take(&mut progress.detail.confirmed_end).saturating_sub(progress.read() as u64);
            let is_ours =
                !progress.detail.is_elsewhere && (is_missing || progress.detail.numbering.topic_id.is_some());
            drop(progress);
            if self.partitions.get(key).is_some_and(|present| Arc::ptr_eq(&present, input)) {
                self.partitions.forget(key);
            }
            if is_ours && unread > 0 {
                let cause = format!("its topic was deleted with {} unread", counted(unread, "record"));
                self.probe.lost(unread, Fault::new("finish", key, cause));
            }
        }
    }

    /// Gives the group the safe offsets, and waits for the answer. The caller holds `offsets_lock`.
    pub fn commit(&self, connection: &Connection) -> Result<(), Fault> {
        // The ids are read first: the monitor may let go of an input, and its offset must keep its label.
        let inputs = self.partitions.all();
        let numberings: BTreeMap<_, Numbering> =
            inputs.iter().map(|input| (&input.key, input.lock().detail.numbering.clone())).collect();
        let mut due = self.partitions.to_commit();
        due.retain(|key, _| numberings.contains_key(key));
        if due.is_empty() {
            return Ok(());
        }
        let began = Instant::now();
        let outcome = connection.commit(&due, |key| numberings[key].clone());
        self.probe.count(|counters| counters.commit_micros += began.elapsed().as_micros() as u64);
        match outcome {
            Ok(()) => {
                for (key, offset) in due {
                    if let Some(input) = self.partitions.get(&key) {
                        input.lock().committed = Some(offset);
                    }
                }
                self.group_fault.clear();
            }
            Err(error) if is_overtaken(&error) => self.partitions.request_save(),
            Err(error) => return Err(Fault::new("commit for", &self.group, describe(&error))),
        }
        Ok(())
    }
}
