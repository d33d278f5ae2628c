//! The settings, checked.

use std::sync::Arc;

use crate::config::{Checked, Family, Hidden, NoEffect, Section, key, nested, settings};
use crate::kafka_consumer::{Subscription, Topics};
use crate::wire::kafka::{
    Brokers, ClientSettings, Decoder, Encoder, Group, Partitioning, Role, TopicName, TopicRule,
};

const FETCH_EVENTS: usize = 1000;

settings! {
    pub struct Kafka {
        brokers: Brokers = nested(),
        /// The topic.
        topic: TopicName = key("kafka.topic").also(&["topic"]).default("flume-channel"),
        group: Group = nested(),
        /// Where a group without offsets begins: `earliest`, which is the default, `latest`, or `none` for a fault.
        start: Option<String> = key("kafka.consumer.auto.offset.reset"),
        /// The same in older files: true is `earliest`, and false is `latest`.
        starts_at_oldest: Option<bool> = key("readSmallestOffset"),
        /// Whether a record holds the whole event in Avro, headers included, and not just its body.
        flume_format: bool = key("parseAsFlumeEvent").default("true"),
        partitioning: Partitioning = nested(),
        /// How many replicas must have a record before its put is acknowledged: `0`, `1` or `all`. Fewer than all can lose records.
        acks: String = key("kafka.producer.acks").default("all"),
        /// Properties of Java's producer, which are [translated](kafka.md#client-properties).
        _producer: Family<Hidden> = key("kafka.producer.*"),
        /// The same for its consumer.
        _consumer: Family<Hidden> = key("kafka.consumer.*"),
        /// A sink is woken as soon as there is a record.
        _poll_timeout: NoEffect = key("kafka.pollTimeout").also(&["pollTimeout"]),
        /// The topic's retention is the only limit.
        _capacity: NoEffect = key("capacity").also(&["transactionCapacity"]),
    }
}

#[derive(Clone)]
pub struct Plan {
    pub topic: String,
    pub producer: Arc<ClientSettings>,
    pub encoder: Arc<Encoder>,
    pub subscription: Arc<Subscription>,
}

pub fn check(section: &mut Section) -> Checked<Plan> {
    let kafka: Kafka = section.read()?;
    let start = if kafka.starts_at_oldest == Some(false) {
        "latest"
    } else {
        kafka.start.as_deref().unwrap_or("earliest")
    };
    let producer = kafka.group.client(&kafka.brokers, section, Role::Producer, &[("acks", &kafka.acks, "")]);
    let consumer = kafka.group.client(
        &kafka.brokers,
        section,
        Role::Consumer,
        &[kafka.group.property(), ("auto.offset.reset", start, "")],
    );
    let topic = kafka.topic.0.clone();
    let flume_format = kafka.flume_format;
    let subscription = Subscription {
        client: consumer?,
        topics: Topics::Named(vec![topic.clone()]),
        decoder: Decoder {
            flume_format,
            tells_origin: false,
            keys_are_strings: Decoder::asks_for_string_keys(section),
            topic_header: None,
            marks_read_from: false,
            copied_headers: Vec::new(),
        },
        batch_size: FETCH_EVENTS,
    };
    let encoder = Encoder {
        topic: TopicRule::Fixed(kafka.topic),
        topic_header: None,
        partitioning: kafka.partitioning,
        timestamp_header: None,
        copied_headers: Vec::new(),
        flume_format,
        // In Flume's format the other headers have to be kept too.
        writes_tombstones: !flume_format,
        cluster_id: String::new(),
    };
    Ok(Plan { topic, producer: producer?.into(), encoder: encoder.into(), subscription: subscription.into() })
}
