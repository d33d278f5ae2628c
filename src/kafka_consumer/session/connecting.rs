//! Makes a session's client, and waits for a broker.

use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::consumer::Consumer;

use crate::fault::Fault;
use crate::kafka_consumer::client::{Callbacks, Client};
use crate::kafka_consumer::connection::{Connection, Listing};
use crate::kafka_consumer::shared::{Shared, Subscription};
use crate::kafka_consumer::topics::Topics;
use crate::wire::kafka::broker_health::{BrokerHealth, describe};

/// Returns `None` if the generation ends first.
pub fn connect(
    shared: &Shared,
    subscription: &Subscription,
    generation: u64,
) -> Result<Option<(Connection, Listing)>, Fault> {
    let settings = &subscription.client;
    let brokers = settings.brokers();
    let mut config = settings.load()?;
    // librdkafka is always told where to start, so it asks this only of an offset that is out of range.
    if settings.get("auto.offset.reset") == "latest" {
        config.set("auto.offset.reset", "earliest");
    }
    // librdkafka gets the names that match, and would bring back a topic that is deleted.
    if matches!(subscription.topics, Topics::Matching(_)) {
        config.set("allow.auto.create.topics", "false");
    }
    let callbacks = Callbacks { broker_health: BrokerHealth::new(brokers), notices: Mutex::default() };
    let client: Client = config
        .create_with_context(callbacks)
        .map_err(|error| Fault::new("connect to", brokers, describe(&error)))?;
    let is_current = || shared.state.lock().generation == generation;
    client.context().broker_health.connect(client.client(), || {
        while client.poll(Duration::ZERO).is_some() {}
        is_current()
    })?;
    if !is_current() {
        return Ok(None);
    }
    let fetch_wait = Duration::from_millis(settings.number("fetch.wait.max.ms"));
    let connection = Connection::new(client, subscription.topics.clone(), fetch_wait);
    match connection.list_topics() {
        Ok(listing) => Ok(Some((connection, listing))),
        Err(error) => Err(connection.client.context().broker_health.fault("connect to", &describe(&error))),
    }
}
