//! Asks the brokers where the partitions end and which topics match. The answers give the lag while
//! nothing is fetched, and their absence shows an outage. It has a thread of its own, because an answer
//! queues behind a waiting fetch.

use std::collections::BTreeSet;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaResult;

use super::client::{CALL_TIMEOUT, Client, Topics, list, offsets_in, partitions};
use super::shared::{Shared, Subscription};
use crate::wire::kafka::broker_health::describe;

const INTERVAL: Duration = Duration::from_secs(1);

/// Runs until the sender of `ended` is dropped.
pub fn run(shared: &Shared, subscription: &Subscription, client: &Client, ended: &Receiver<()>) {
    let broker_health = &client.context().broker_health;
    let time_limit = CALL_TIMEOUT + Duration::from_millis(subscription.client.number("fetch.wait.max.ms"));
    let refresh = Duration::from_millis(subscription.client.number("topic.metadata.refresh.interval.ms"));
    let mut outages = broker_health.outages();
    let mut is_down = false;
    let mut matched = None;
    let mut matched_at = Instant::now();
    loop {
        let mut refresh_once = || -> KafkaResult<()> {
            if matches!(subscription.topics, Topics::Matching(_))
                && (matched.is_none() || matched_at.elapsed() >= refresh)
            {
                let topics = BTreeSet::from_iter(
                    partitions(client, &subscription.topics)?.into_iter().map(|key| key.topic),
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
            let held = shared.partitions.held();
            if !held.is_empty() {
                let ends =
                    client.offsets_for_times(list(held.iter().map(|key| (key, Offset::End))), time_limit)?;
                let ends = offsets_in(&ends);
                for input in shared.partitions.all() {
                    input.lock().end = ends.get(&input.key).map(|end| *end as u64);
                }
            } else if is_down || outages.has_changed().unwrap_or(false) {
                client.fetch_metadata(None, time_limit)?;
            }
            Ok(())
        };
        let refreshed = refresh_once();
        outages.mark_unchanged();
        if ended.recv_timeout(Duration::ZERO) == Err(RecvTimeoutError::Disconnected) {
            return;
        }
        match &refreshed {
            Ok(()) => {
                broker_health.forget();
                shared.connection_fault.clear();
            }
            Err(error) => shared.connection_fault.raise(broker_health.fault("read from", &describe(error))),
        }
        is_down = refreshed.is_err();
        if ended.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Disconnected) {
            return;
        }
    }
}
