//! One membership in the group, from connecting to leaving.

mod connecting;
mod rebalance;

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::MutexGuard;
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};

use self::connecting::connect;
use super::client::{Client, list};
use super::connection::{Connection, Listing};
use super::gather::Gatherer;
use super::monitor::Monitor;
use super::shared::{Shared, Subscription};
use crate::fault::Fault;
use crate::retry::Backoff;
use crate::status::{FaultHandle, Phase};
use crate::wire::kafka::broker_health::describe;

/// librdkafka's wait cannot be interrupted, so this is how soon a stop or a restart is noticed.
const POLL: Duration = Duration::from_millis(100);
/// How often the moves that no record shows are looked for.
const SILENT_MOVES_INTERVAL: Duration = Duration::from_millis(500);
const BATCHES_AHEAD: usize = 2;
/// Pausing throws away what librdkafka has fetched ahead, so a short wait for the owner does without.
const PAUSE_AFTER: Duration = Duration::from_secs(1);
/// How long a member that is no longer wanted waits for events on their way.
const LEAVE_TIMEOUT: Duration = Duration::from_secs(30);

/// Runs one session after another, until the consumer is closed.
pub fn run_all(shared: &Shared) {
    let mut backoff = Backoff::default();
    let mut state = shared.state.lock();
    loop {
        shared.changed.wait_while(&mut state, |state| !state.is_wanted && !state.is_closing);
        let Some(subscription) = state.subscription.clone() else { break };
        let generation = state.generation;
        let is_last = state.is_closing;
        // Events also become safe between two sessions, and only a member can commit them.
        if is_last && !shared.partitions.is_ahead_of_group() {
            break;
        }
        let has_failed =
            MutexGuard::unlocked(&mut state, || run_one(shared, &subscription, generation).is_err());
        if is_last {
            break;
        }
        state.fetched.clear();
        if has_failed {
            let delay = backoff.next_delay();
            shared.probe.enter(Phase::BackingOff { until: Timestamp::now() + delay });
            shared.changed.wait_while_for(&mut state, |state| state.generation == generation, delay);
        } else {
            backoff.reset();
        }
    }
    state.is_closed = true;
    shared.changed.notify_all();
}

/// Raises the fault that it ends with.
fn run_one(shared: &Shared, subscription: &Subscription, generation: u64) -> Result<(), ()> {
    shared.probe.enter(Phase::Connecting);
    let connected = connect(shared, subscription, generation).map_err(|fault| {
        shared.probe.count(|counters| counters.connections_failed += 1);
        shared.connection_fault.raise(fault);
    })?;
    let Some((connection, listing)) = connected else { return Ok(()) };
    let connection = Arc::new(connection);
    shared.probe.count(|counters| counters.connections_opened += 1);
    shared.connection_fault.clear();
    shared.probe.enter(Phase::Running);
    let group_id = subscription.client.get("group.id");
    shared.update_history(|history| {
        history.subscribe(&connection.cluster_id, group_id, &subscription.topics, listing.keys());
    });
    shared.state.lock().connection = Some(connection.clone());
    let session = Session {
        shared,
        subscription,
        generation,
        connection: &connection,
        client: &connection.client,
        gatherer: Gatherer::new(shared, &subscription.decoder, &connection.cluster_id),
        followed_at: Instant::now(),
        paused: None,
        is_leaving: false,
        offset_fault: shared.probe.fault_handle(),
    };
    session.run(listing).map_err(|fault| shared.group_fault.raise(fault))
}

struct Session<'a> {
    shared: &'a Shared,
    subscription: &'a Subscription,
    generation: u64,
    connection: &'a Connection,
    client: &'a Client,
    gatherer: Gatherer<'a>,
    /// When silent moves were last looked for.
    followed_at: Instant,
    /// The partitions that are paused.
    paused: Option<TopicPartitionList>,
    is_leaving: bool,
    /// librdkafka has stopped reading a partition. It says so only once, so only a new assignment clears this.
    offset_fault: FaultHandle,
}

impl Session<'_> {
    /// Ends when its generation does, or at a fault that librdkafka will not get over by itself.
    fn run(mut self, listing: Listing) -> Result<(), Fault> {
        let monitor = Monitor::subscribe(self.shared, self.connection, listing, &self.subscription.client);
        std::thread::scope(|scope| {
            let (running, ended) = mpsc::channel();
            let read = monitor.map_err(|error| self.fault("join", &error)).and_then(|monitor| {
                scope.spawn(move || monitor.run(&ended));
                self.read()
            });
            drop(running);
            self.leave();
            read
        })
    }

    fn is_current(&self) -> bool {
        self.shared.state.lock().generation == self.generation
    }

    fn fault(&self, operation: &str, error: &KafkaError) -> Fault {
        Fault::new(operation, &self.shared.group, describe(error))
    }

    fn read(&mut self) -> Result<(), Fault> {
        let mut had_room = Instant::now();
        let wakeups = self.shared.partitions.wakeups();
        while self.is_current() && self.shared.state.lock().is_wanted {
            // A receipt was dropped. The next session begins where its batch did.
            if wakeups.has_changed().unwrap_or(false) {
                self.shared.end_session(|_| {});
                break;
            }
            let mut state = self.shared.state.lock();
            if self.paused.is_none() && state.fetched.len() >= BATCHES_AHEAD {
                self.shared.changed.wait_for(&mut state, POLL);
            }
            let has_room = state.fetched.len() < BATCHES_AHEAD;
            drop(state);
            if has_room {
                had_room = Instant::now();
            }
            // A member must go on polling, or it holds up every rebalance and is then thrown out.
            if has_room || had_room.elapsed() >= PAUSE_AFTER {
                self.set_paused(!has_room)?;
                self.fetch()?;
            }
            self.act_on_notices()?;
        }
        let stopped = Instant::now();
        while stopped.elapsed() < LEAVE_TIMEOUT && self.has_reason_to_stay() {
            self.set_paused(true)?;
            self.client.poll(POLL);
            self.act_on_notices()?;
        }
        Ok(())
    }

    /// After reading has ended, and if no other session is to follow, offsets may still need this member.
    fn has_reason_to_stay(&self) -> bool {
        let state = self.shared.state.lock();
        let partitions = &self.shared.partitions;
        match (state.is_wanted, state.is_closing) {
            (true, _) => false,
            (false, false) => !state.is_assigned || !partitions.are_held_settled(),
            (false, true) => !state.is_assigned && partitions.is_ahead_of_group(),
        }
    }

    fn set_paused(&mut self, is_paused: bool) -> Result<(), Fault> {
        let changed = match self.paused.take() {
            Some(partitions) if !is_paused => self.client.resume(&partitions),
            None if is_paused => {
                let held = self.shared.partitions.held();
                self.client.pause(self.paused.insert(list(held.iter().map(|key| (key, Offset::Invalid)))))
            }
            same => {
                self.paused = same;
                Ok(())
            }
        };
        changed.map_err(|error| self.fault("read for", &error))
    }

    /// Waits a little for one record, adds those that are already there, and hands them over.
    fn fetch(&mut self) -> Result<(), Fault> {
        let mut wait = POLL;
        let began = Instant::now();
        let mut is_drained = false;
        while !is_drained && !self.gatherer.is_full(self.subscription.batch_size) {
            match self.client.poll(std::mem::take(&mut wait)) {
                Some(Ok(record)) => self.gatherer.add(self.client, &record),
                Some(Err(error)) => {
                    self.record_error(&error)?;
                    break;
                }
                None => is_drained = true,
            }
        }
        let has_records = self.hand_over()?;
        self.shared.probe.count(|counters| match has_records {
            true => counters.fetch_micros += began.elapsed().as_micros() as u64,
            false => counters.batches_empty += 1,
        });
        if is_drained && self.paused.is_none() && self.followed_at.elapsed() >= SILENT_MOVES_INTERVAL {
            self.followed_at = Instant::now();
            self.gatherer.follow_silent_moves(self.client);
            self.hand_over()?;
        }
        Ok(())
    }

    /// Leaves what was gathered for the owner, and tells whether there was anything.
    fn hand_over(&mut self) -> Result<bool, Fault> {
        // Its topic may have been made again. The next session would then repeat these records.
        if self.gatherer.has_gone_back() {
            let inputs = self.shared.partitions.all();
            let layout =
                self.connection.layout(&inputs.iter().map(|input| input.key.topic.clone()).collect());
            self.shared.forget_deleted(&inputs, &layout.map_err(|error| self.fault("read for", &error))?);
        }
        let Some(fetched) = self.gatherer.finish() else { return Ok(false) };
        let mut state = self.shared.state.lock();
        if state.generation == self.generation {
            state.fetched.push_back(fetched.into());
            self.shared.arrival.notify_waiters();
        }
        Ok(true)
    }

    /// The `monitor` reports on connections and missing topics, which librdkafka gets over by itself.
    fn record_error(&self, error: &KafkaError) -> Result<(), Fault> {
        let broker_health = &self.client.context().broker_health;
        match error.rdkafka_error_code() {
            Some(
                Code::AllBrokersDown
                | Code::BrokerTransportFailure
                | Code::Resolve
                | Code::SSL
                | Code::Authentication
                | Code::OperationTimedOut
                | Code::UnknownTopicOrPartition
                | Code::UnknownTopic
                | Code::UnknownPartition,
            ) => {}
            Some(Code::AutoOffsetReset) => {
                let target = format!("a partition of {}", self.shared.group);
                let cause =
                    "the broker does not have its offset, and `auto.offset.reset` is none; reset the group";
                self.offset_fault.raise(Fault::new("go on in", target, cause));
            }
            _ if matches!(error, KafkaError::MessageConsumptionFatal(_)) => {
                return Err(broker_health.fault("read from", &describe(error)));
            }
            _ => {
                let cause = broker_health.forget().unwrap_or_else(|| describe(error));
                self.shared.group_fault.raise(Fault::new("read for", &self.shared.group, cause));
            }
        }
        Ok(())
    }
}
