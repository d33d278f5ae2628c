//! What the consumer's threads and its owner share.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Condvar, Mutex};
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use tokio::sync::Notify;

use super::client::{Client, Topics, list_of};
use super::partitions::Partition;
use crate::checkpoint::{Input, Inputs};
use crate::dirty::DirtyEvent;
use crate::event::Batch;
use crate::fault::Fault;
use crate::status::{FaultHandle, Probe};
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
    pub client: Option<Arc<Client>>,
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

    /// Gives the group the safe offsets, and waits for the answer. The caller holds `offsets_lock`.
    pub fn commit(&self, client: &Client) -> Result<(), Fault> {
        let due = self.partitions.to_commit();
        if due.is_empty() {
            return Ok(());
        }
        let began = Instant::now();
        let outcome = client.commit(&list_of(&due), CommitMode::Sync);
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
            // The group has moved on, and a rebalance follows.
            Err(KafkaError::ConsumerCommit(
                Code::RebalanceInProgress
                | Code::IllegalGeneration
                | Code::UnknownMemberId
                | Code::AssignmentLost,
            )) => self.partitions.request_save(),
            Err(error) => return Err(Fault::new("commit for", &self.group, describe(&error))),
        }
        Ok(())
    }
}
