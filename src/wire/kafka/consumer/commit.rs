//! Gives the group the safe offsets. It has a thread of its own, because librdkafka tells the result only
//! of a commit that is waited for, and that wait is long while a broker is down.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

use super::book::list_of;
use super::session::Client;
use super::{Shared, Subscription};
use crate::fault::Fault;
use crate::wire::kafka::broker_health::describe;

const INTERVAL: Duration = Duration::from_millis(200);

/// Runs until the sender of `ended` is dropped.
pub fn run(shared: &Shared, subscription: &Subscription, client: &Client, ended: &Receiver<()>) {
    while ended.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
        let _turn = shared.offsets_turn.lock();
        send(shared, subscription, client);
    }
}

/// The caller holds `offsets_turn`.
pub fn send(Shared { book, probe, .. }: &Shared, subscription: &Subscription, client: &Client) {
    let (due, began) = (book.to_commit(), Instant::now());
    if due.is_empty() {
        return;
    }
    let (outcome, group) = (client.commit(&list_of(&due), CommitMode::Sync), subscription.group());
    probe.count(|counters| counters.commit_micros += began.elapsed().as_micros() as u64);
    match outcome {
        Ok(()) => {
            book.note_committed(&due);
            probe.clear(|fault| fault.target == group);
        }
        // The group has moved on, and a rebalance follows.
        Err(KafkaError::ConsumerCommit(
            Code::RebalanceInProgress
            | Code::IllegalGeneration
            | Code::UnknownMemberId
            | Code::AssignmentLost,
        )) => {}
        Err(error) => probe.raise(Fault::new("commit for", group, describe(&error))),
    }
}
