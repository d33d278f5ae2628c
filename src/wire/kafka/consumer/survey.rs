//! Asks the brokers where the partitions end and which topics match. The answers give the lag while
//! nothing is fetched, and their absence shows an outage. It has a thread of its own, because an answer
//! queues behind a waiting fetch.

use std::collections::BTreeSet;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaResult;

use super::book::{Key, Offsets, list, offsets_in};
use super::session::Client;
use super::{Shared, Subscription, Topics};
use crate::wire::kafka::broker_health::describe;

pub const CALL_TIMEOUT: Duration = Duration::from_secs(5);
const INTERVAL: Duration = Duration::from_secs(1);
/// Java's client keeps these from every pattern.
const INTERNAL_TOPICS: [&str; 3] = ["__consumer_offsets", "__share_group_state", "__transaction_state"];

/// Runs until the sender of `ended` is dropped.
pub fn run(shared: &Shared, subscription: &Subscription, client: &Client, ended: &Receiver<()>) {
    let broker_health = &client.context().broker_health;
    let time_limit = CALL_TIMEOUT + Duration::from_millis(subscription.client.number("fetch.wait.max.ms"));
    let refresh = Duration::from_millis(subscription.client.number("topic.metadata.refresh.interval.ms"));
    let (mut outages, mut is_down) = (broker_health.outages(), false);
    let (mut matched, mut matched_at) = (None, Instant::now());
    loop {
        let mut look = || -> KafkaResult<()> {
            if matches!(subscription.topics, Topics::Matching(_))
                && (matched.is_none() || matched_at.elapsed() >= refresh)
            {
                let topics = BTreeSet::from_iter(
                    partitions(client, &subscription.topics)?.into_iter().map(|(topic, _)| topic),
                );
                match Vec::from_iter(topics.iter().map(String::as_str)) {
                    _ if matched.as_ref() == Some(&topics) => {}
                    names if names.is_empty() => {
                        shared.probe.warn("finds no topic that matches `kafka.topics.regex`");
                        client.unsubscribe();
                    }
                    names => client.subscribe(&names)?,
                }
                matched = Some(topics);
                matched_at = Instant::now();
            }
            let held = shared.book.held();
            if !held.is_empty() {
                let ends =
                    client.offsets_for_times(list(held.iter().map(|key| (key, Offset::End))), time_limit)?;
                shared.book.note_ends(&offsets_in(&ends));
            } else if is_down || outages.has_changed().unwrap_or(false) {
                client.fetch_metadata(None, time_limit)?;
            }
            Ok(())
        };
        let looked = look();
        outages.mark_unchanged();
        if ended.recv_timeout(Duration::ZERO) == Err(RecvTimeoutError::Disconnected) {
            return;
        }
        match &looked {
            Ok(()) => {
                broker_health.forget();
                shared.probe.clear(|fault| fault.operation == "read from");
            }
            Err(error) => shared.probe.raise(broker_health.fault("read from", &describe(error))),
        }
        is_down = looked.is_err();
        if ended.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Disconnected) {
            return;
        }
    }
}

/// The offsets at the beginning, at the end or at a time. It lacks a partition with nothing from that time on.
pub fn look_up(client: &Client, keys: &[Key], place: Offset) -> KafkaResult<Offsets> {
    client
        .offsets_for_times(list(keys.iter().map(|key| (key, place))), CALL_TIMEOUT)
        .map(|found| offsets_in(&found))
}

/// All partitions of these topics, whoever holds them.
pub fn partitions(client: &Client, topics: &Topics) -> KafkaResult<Vec<Key>> {
    let metadata = client.fetch_metadata(None, CALL_TIMEOUT)?;
    let subscribed = metadata.topics().iter().filter(|topic| match topics {
        Topics::Named(names) => names.iter().any(|name| name == topic.name()),
        Topics::Matching(pattern) => {
            pattern.matches(topic.name()) && !INTERNAL_TOPICS.contains(&topic.name())
        }
    });
    Ok(subscribed
        .flat_map(|topic| topic.partitions().iter().map(|one| (topic.name().to_owned(), one.id())))
        .collect())
}
