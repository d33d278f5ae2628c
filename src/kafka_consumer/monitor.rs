//! Asks the brokers which topics there are, and where the partitions end. The answers give the lag while
//! nothing is fetched, and their absence shows an outage. It has a thread of its own, because an answer
//! queues behind a waiting fetch.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaResult;

use super::client::{CALL_TIMEOUT, Key};
use super::connection::{Connection, Layout, Listing};
use super::shared::Shared;
use super::topics::Topics;
use crate::fault::Fault;
use crate::status::{FaultHandle, Kind};
use crate::text::counted;
use crate::wire::kafka::ClientSettings;
use crate::wire::kafka::broker_health::describe;

const INTERVAL: Duration = Duration::from_secs(1);
/// Longer than a group takes to give up on a member that was killed, by Java's default.
const JOIN_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Monitor<'a> {
    shared: &'a Shared,
    connection: &'a Connection,
    /// How often a pattern is matched again.
    refresh: Duration,
    /// Whether the user wants a named topic made if it is missing.
    creates_topics: bool,
    listing: Listing,
    listed_at: Instant,
    /// Of every topic that this session has seen.
    topic_ids: BTreeMap<String, String>,
    /// The partitions that did not answer last time. Once is no fault, because leaders move.
    failures: BTreeMap<Key, String>,
    /// Since when there have been topics to read, and no assignment.
    joining_since: Option<Instant>,
    partition_fault: FaultHandle,
    topic_fault: FaultHandle,
    join_fault: FaultHandle,
}

impl<'a> Monitor<'a> {
    /// Asks to join the group, for the topics in `listing` or those that are named.
    pub fn subscribe(
        shared: &'a Shared,
        connection: &'a Connection,
        listing: Listing,
        settings: &ClientSettings,
    ) -> KafkaResult<Self> {
        let monitor = Self {
            shared,
            connection,
            refresh: Duration::from_millis(settings.number("topic.metadata.refresh.interval.ms")),
            creates_topics: matches!(connection.topics, Topics::Named(_))
                && settings.get("allow.auto.create.topics").eq_ignore_ascii_case("true"),
            topic_ids: BTreeMap::new(),
            listing,
            listed_at: Instant::now(),
            failures: BTreeMap::new(),
            joining_since: None,
            partition_fault: shared.probe.fault_handle(),
            topic_fault: shared.probe.fault_handle(),
            join_fault: shared.probe.fault_handle(),
        };
        monitor.send_subscription()?;
        Ok(monitor)
    }

    /// Runs until the sender of `ended` is dropped.
    pub fn run(mut self, ended: &Receiver<()>) {
        let broker_health = &self.connection.client.context().broker_health;
        let has_ended = |wait| ended.recv_timeout(wait) == Err(RecvTimeoutError::Disconnected);
        let mut outages = broker_health.outages();
        let mut is_down = false;
        loop {
            let layout = self.look_at_topics(is_down || outages.has_changed().unwrap_or(false));
            outages.mark_unchanged();
            if has_ended(Duration::ZERO) {
                return;
            }
            is_down = layout.is_err();
            match layout {
                Ok(layout) => {
                    broker_health.forget();
                    self.shared.connection_fault.clear();
                    self.report_missing(&layout);
                    self.report_long_join();
                    self.look_at_ends(&layout);
                }
                Err(error) => {
                    self.joining_since = None;
                    self.shared.connection_fault.raise(broker_health.fault("read from", &describe(&error)));
                }
            }
            if has_ended(INTERVAL) {
                return;
            }
        }
    }

    fn subscribed(&self) -> BTreeSet<String> {
        match &self.connection.topics {
            Topics::Named(names) => names.iter().cloned().collect(),
            Topics::Matching(_) => self.listing.keys().cloned().collect(),
        }
    }

    fn send_subscription(&self) -> KafkaResult<()> {
        let names = self.subscribed();
        if names.is_empty() {
            self.shared.probe.warn("finds no topic that matches `kafka.topics.regex`");
            self.connection.client.unsubscribe();
            return Ok(());
        }
        self.connection.client.subscribe(&Vec::from_iter(names.iter().map(String::as_str)))
    }

    fn list_again(&mut self) -> KafkaResult<()> {
        let subscribed = self.subscribed();
        self.listing = self.connection.list_topics()?;
        self.listed_at = Instant::now();
        if self.subscribed() == subscribed { Ok(()) } else { self.send_subscription() }
    }

    fn look_at_topics(&mut self, may_be_down: bool) -> KafkaResult<Layout> {
        let is_pattern = matches!(self.connection.topics, Topics::Matching(_));
        if may_be_down || (is_pattern && self.listed_at.elapsed() >= self.refresh) {
            self.list_again()?;
        }
        // Taken first, so that none is judged by a description that is older than it.
        let inputs = self.shared.partitions.all();
        let subscribed = self.subscribed();
        let names = subscribed.iter().chain(inputs.iter().map(|input| &input.key.topic)).cloned().collect();
        let layout = self.connection.layout(&names)?;
        self.shared.forget_deleted(&inputs, &layout);
        self.start_over_if_remade(&layout);
        for topic in layout.missing.intersection(&subscribed).filter(|_| self.creates_topics) {
            self.connection.client.fetch_metadata(Some(topic), CALL_TIMEOUT)?;
        }
        let mut listing = layout.listing();
        listing.retain(|topic, _| subscribed.contains(topic));
        if listing != self.listing {
            self.list_again()?;
        }
        Ok(layout)
    }

    /// librdkafka remembers the leaders' epochs of the earlier topic, and would take the new ones for
    /// stale. That holds also for a member that has none of its partitions now.
    fn start_over_if_remade(&mut self, layout: &Layout) {
        for (name, topic) in &layout.topics {
            if let Some(id) = &topic.id
                && self.topic_ids.insert(name.clone(), id.clone()).is_some_and(|earlier| earlier != *id)
            {
                self.shared.probe.announce(format_args!("finds that the topic {name} was made again"));
                self.shared.end_session(|_| {});
            }
        }
    }

    fn report_missing(&self, layout: &Layout) {
        let missing = self.subscribed().into_iter().find(|topic| layout.missing.contains(topic));
        match missing.filter(|topic| !self.listing.contains_key(topic)) {
            None => self.topic_fault.clear(),
            // A channel's topic commonly comes with the first put.
            Some(topic) if self.shared.probe.kind() == Kind::Channel => {
                self.shared.probe.inform(&format!("waits for the topic {topic}, which does not exist"));
            }
            Some(topic) => {
                self.topic_fault.raise(Fault::new("read", format!("the topic {topic}"), "it does not exist"));
            }
        }
    }

    /// librdkafka waits for a coordinator without a word.
    fn report_long_join(&mut self) {
        if self.listing.is_empty() || self.shared.state.lock().is_assigned {
            self.joining_since = None;
            self.join_fault.clear();
        } else if self.joining_since.get_or_insert_with(Instant::now).elapsed() >= JOIN_TIMEOUT {
            let cause = "its coordinator is down, or another member holds up the rebalance";
            self.join_fault.raise(Fault::new("join", &self.shared.group, cause));
        }
    }

    fn look_at_ends(&mut self, layout: &Layout) {
        let mut inputs = self.shared.partitions.all();
        inputs.retain(|input| input.lock().detail.is_held && layout.topics.contains_key(&input.key.topic));
        let keys: Vec<_> = inputs.iter().map(|input| input.key.clone()).collect();
        let answers = self.connection.look_up(layout, &keys, Offset::End);
        for input in inputs {
            // Nothing is written to a partition that is away, so its last end still holds.
            if let Some(end) = answers.offsets.get(&input.key) {
                input.lock().end = Some(*end as u64);
            }
        }
        let earlier = std::mem::replace(&mut self.failures, answers.failures);
        let mut lasting = self.failures.iter().filter(|(key, _)| earlier.contains_key(key));
        let Some((key, cause)) = lasting.next() else { return self.partition_fault.clear() };
        let cause = match lasting.count() {
            0 => cause.clone(),
            more => format!("{cause} (and {} cannot be read)", counted(more as u64, "other partition")),
        };
        self.partition_fault.raise(Fault::new("read", key, cause));
    }
}
