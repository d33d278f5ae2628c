//! One membership in the group, from connecting to leaving.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use rdkafka::consumer::{CommitMode, Consumer, RebalanceProtocol};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset, TopicPartitionList};

use super::client::{
    CALL_TIMEOUT, Callbacks, Client, Key, Notice, Offsets, Topics, list, list_of, look_up, offsets_in,
};
use super::monitor;
use super::shared::{Fetched, Shared, Subscription};
use crate::dirty::DirtyEvent;
use crate::event::{BatchBuilder, Event};
use crate::fault::Fault;
use crate::retry::Backoff;
use crate::status::{FaultHandle, Phase};
use crate::text::counted;
use crate::wire::kafka::broker_health::{BrokerHealth, describe};

/// librdkafka's wait cannot be interrupted, so this is how soon a stop or a restart is noticed.
const POLL: Duration = Duration::from_millis(100);
const BATCH_BYTES: usize = 1 << 20;
const BATCHES_AHEAD: usize = 2;
/// Pausing throws away what librdkafka has fetched ahead, so a short wait for the owner does without.
const PAUSE_AFTER: Duration = Duration::from_secs(1);
/// How long a rebalance waits for events on their way. The next member repeats any that take longer.
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(2);
/// The same, for a member that is no longer wanted.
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
            MutexGuard::unlocked(&mut state, || match Session::connect(shared, &subscription, generation) {
                Ok(session) => session.run().map_err(|fault| shared.group_fault.raise(fault)).is_err(),
                Err(fault) => {
                    shared.connection_fault.raise(fault);
                    true
                }
            });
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

/// The batch that is being gathered.
#[derive(Default)]
struct Gathered {
    events: BatchBuilder,
    bytes: usize,
    unreadable: Vec<DirtyEvent>,
    /// Searched from the back, because records come in runs of one partition.
    ends: Vec<(Key, i64)>,
}

struct Session<'a> {
    shared: &'a Shared,
    subscription: &'a Subscription,
    generation: u64,
    client: Arc<Client>,
    /// The partitions that are paused.
    paused: Option<TopicPartitionList>,
    is_joining: bool,
    is_leaving: bool,
    /// librdkafka has stopped reading a partition. It says so only once, so only a new assignment clears this.
    offset_fault: FaultHandle,
}

impl<'a> Session<'a> {
    fn connect(shared: &'a Shared, subscription: &'a Subscription, generation: u64) -> Result<Self, Fault> {
        let brokers = subscription.client.brokers();
        let callbacks = Callbacks { broker_health: BrokerHealth::new(brokers), notices: Mutex::default() };
        let client = subscription.client.load()?.create_with_context(callbacks);
        let client: Arc<Client> =
            Arc::new(client.map_err(|error| Fault::new("connect to", brokers, describe(&error)))?);
        let probe = &shared.probe;
        let session = Self {
            shared,
            subscription,
            generation,
            client: client.clone(),
            paused: None,
            is_joining: true,
            is_leaving: false,
            offset_fault: probe.fault_handle(),
        };
        probe.enter(Phase::Connecting);
        let connected = client.context().broker_health.connect(client.client(), || {
            while client.poll(Duration::ZERO).is_some() {}
            session.is_current()
        });
        connected.inspect_err(|_| probe.count(|counters| counters.connections_failed += 1))?;
        if let Topics::Named(topics) = &subscription.topics {
            client
                .subscribe(&Vec::from_iter(topics.iter().map(String::as_str)))
                .map_err(|error| session.fault("join", &error))?;
        }
        probe.count(|counters| counters.connections_opened += 1);
        shared.connection_fault.clear();
        probe.enter(Phase::Running);
        shared.state.lock().client = Some(client);
        Ok(session)
    }

    /// Ends when its generation does, or at a fault that librdkafka will not get over by itself.
    fn run(mut self) -> Result<(), Fault> {
        let shared = self.shared;
        let subscription = self.subscription;
        let client = self.client.clone();
        std::thread::scope(|scope| {
            let (running, ended) = mpsc::channel();
            scope.spawn(move || monitor::run(shared, subscription, &client, &ended));
            let read = self.read();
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
            (false, false) => self.is_joining || !partitions.are_held_settled(),
            (false, true) => self.is_joining && partitions.is_ahead_of_group(),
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
    fn fetch(&self) -> Result<(), Fault> {
        let mut gathered = Gathered::default();
        let mut wait = POLL;
        let began = Instant::now();
        while gathered.events.len() + gathered.unreadable.len() < self.subscription.batch_size
            && gathered.bytes < BATCH_BYTES
        {
            match self.client.poll(std::mem::take(&mut wait)) {
                Some(Ok(record)) => self.gather(&record, &mut gathered),
                Some(Err(error)) => {
                    self.record_error(&error)?;
                    break;
                }
                None => break,
            }
        }
        let Gathered { events, unreadable, ends, .. } = gathered;
        self.shared.probe.count(|counters| match ends.is_empty() {
            true => counters.batches_empty += 1,
            false => counters.fetch_micros += began.elapsed().as_micros() as u64,
        });
        if ends.is_empty() {
            return Ok(());
        }
        let ends = ends.into_iter().filter_map(|(key, end)| Some((self.shared.partitions.get(&key)?, end)));
        let fetched = Fetched { batch: events.finish(), unreadable: unreadable.into(), ends: ends.collect() };
        let mut state = self.shared.state.lock();
        if state.generation == self.generation {
            state.fetched.push_back(fetched.into());
            self.shared.arrival.notify_waiters();
        }
        Ok(())
    }

    fn gather(&self, record: &BorrowedMessage, gathered: &mut Gathered) {
        let topic = record.topic();
        let partition = record.partition();
        let value = record.payload().unwrap_or_default();
        match gathered.ends.iter_mut().rfind(|(key, _)| key.partition == partition && key.topic == topic) {
            Some((_, end)) => *end = record.offset() + 1,
            None => gathered.ends.push((Key::new(topic, partition), record.offset() + 1)),
        }
        gathered.bytes += value.len();
        match self.subscription.decoder.decode(record, topic) {
            Ok((headers, body)) => gathered.events.push(&headers, body),
            Err((headers, reason)) => {
                let event = Event { headers: &headers, body: value };
                gathered.unreadable.push(DirtyEvent::new(&self.shared.probe, event, reason));
            }
        }
    }

    /// The `monitor` reports on connections, which librdkafka repairs by itself.
    fn record_error(&self, error: &KafkaError) -> Result<(), Fault> {
        let broker_health = &self.client.context().broker_health;
        match error.rdkafka_error_code() {
            Some(
                Code::AllBrokersDown
                | Code::BrokerTransportFailure
                | Code::Resolve
                | Code::SSL
                | Code::Authentication
                | Code::OperationTimedOut,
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

    fn act_on_notices(&mut self) -> Result<(), Fault> {
        let notices = std::mem::take(&mut *self.client.context().notices.lock());
        let mut result = Ok(());
        for notice in notices {
            let acted = match notice {
                Notice::Assigned(keys) => self.on_assigned(&keys),
                Notice::Revoked(keys) => self.on_revoked(&keys),
                Notice::OutOfRange(message) => {
                    self.shared
                        .probe
                        .warn(&format!("found an offset that the broker no longer has: {message}"));
                    Ok(())
                }
            };
            result = result.and(acted);
        }
        result
    }

    fn is_cooperative(&self) -> bool {
        matches!(self.client.rebalance_protocol(), RebalanceProtocol::Cooperative)
    }

    fn on_assigned(&mut self, keys: &[Key]) -> Result<(), Fault> {
        let shared = self.shared;
        let resumed = self.set_paused(false);
        let _offsets = shared.offsets_lock.lock();
        // The inputs hear only of an assignment that is taken, or it would forget what is yet to commit.
        let held = match self.is_leaving {
            true => Ok(Offsets::new()),
            false => self.group_offsets(keys).map(|committed| shared.partitions.hold(&committed)),
        };
        // librdkafka waits for an answer, even if that is to take nothing.
        let starts = list_of(held.as_ref().unwrap_or(&Offsets::new()));
        let assigned = if self.is_cooperative() {
            self.client.incremental_assign(&starts)
        } else {
            self.client.assign(&starts)
        };
        resumed.and(held).and(assigned.map_err(|error| self.fault("join", &error)))?;
        self.is_joining = false;
        if !self.is_leaving {
            let group = &self.shared.group;
            if !keys.is_empty() {
                shared.group_fault.clear();
            }
            shared.probe.announce(format_args!(
                "holds {} in {group}",
                counted(shared.partitions.held().len() as u64, "partition")
            ));
        }
        Ok(())
    }

    /// Where the group stands, or else where `auto.offset.reset` begins.
    fn group_offsets(&self, keys: &[Key]) -> Result<Offsets, Fault> {
        if keys.is_empty() {
            return Ok(Offsets::new());
        }
        let failed = |error| self.fault("find the offsets of", &error);
        let committed = self
            .client
            .committed_offsets(list(keys.iter().map(|key| (key, Offset::Invalid))), CALL_TIMEOUT)
            .map_err(failed)?;
        committed.elements().iter().try_for_each(|one| one.error()).map_err(failed)?;
        let mut offsets = offsets_in(&committed);
        let new: Vec<_> = keys.iter().filter(|key| !offsets.contains_key(key)).cloned().collect();
        let Some(first) = new.first() else { return Ok(offsets) };
        let place = match self.subscription.client.get("auto.offset.reset") {
            "earliest" => Offset::Beginning,
            "latest" => Offset::End,
            _ => {
                let cause = format!("it has no offset for {first}, and `auto.offset.reset` is none");
                return Err(Fault::new("read for", &self.shared.group, cause));
            }
        };
        let starts = look_up(&self.client, &new, place).map_err(failed)?;
        if starts.len() < new.len() {
            return Err(failed(KafkaError::Global(Code::LeaderNotAvailable)));
        }
        // Otherwise a kill before the first commit would skip all that came in between.
        if place == Offset::End {
            self.client
                .commit(&list_of(&starts), CommitMode::Sync)
                .map_err(|error| self.fault("commit for", &error))?;
        }
        offsets.extend(starts);
        Ok(offsets)
    }

    fn on_revoked(&mut self, keys: &[Key]) -> Result<(), Fault> {
        // librdkafka would remember the pause if a partition came back.
        let resumed = self.set_paused(false);
        let shared = self.shared;
        let began = Instant::now();
        if !self.is_cooperative() {
            self.is_joining = true;
            shared.state.lock().fetched.clear();
            self.offset_fault.clear();
        }
        let is_ours = !self.client.assignment_lost();
        while is_ours
            && !self.is_leaving
            && !shared.partitions.are_held_settled()
            && began.elapsed() < HANDOVER_TIMEOUT
        {
            std::thread::sleep(POLL / 10);
        }
        let _offsets = shared.offsets_lock.lock();
        if is_ours && let Err(fault) = shared.commit(&self.client) {
            shared.group_fault.raise(fault);
        }
        shared.partitions.release(|key| keys.contains(key));
        let unassigned = match self.is_cooperative() {
            true => self.client.incremental_unassign(&list(keys.iter().map(|key| (key, Offset::Invalid)))),
            false => self.client.unassign(),
        };
        resumed.and(unassigned.map_err(|error| self.fault("leave", &error)))
    }

    fn leave(&mut self) {
        self.shared.state.lock().client = None;
        self.is_leaving = true;
        if self.client.close_queue().is_ok() {
            while !self.client.closed() {
                // Whatever fails now, the next session or the next member reads again.
                let _ = self.act_on_notices();
                self.client.poll(POLL / 10);
            }
        }
        self.shared.partitions.release(|_| true);
        self.shared.probe.count(|counters| counters.connections_closed += 1);
    }
}
