//! The settings, checked.

use std::sync::Arc;
use std::time::Duration;

use super::writer::Writer;
use crate::channel::BatchLimits;
use crate::config::{
    BatchSize, Checked, Family, Hidden, Resource, Section, Settings, Type, Value, key, nested, settings,
};
use crate::event::Event;
use crate::format::{Calendar, Template};
use crate::sink::{Deadlines, OriginStore, Prediction, Rejection, Sink, SinkContext, SinkPlan};
use crate::status::Probe;
use crate::text::excerpt;
use crate::wire::kafka::{
    Address, Brokers, ClientSettings, Encoder, Partitioning, Role, TopicName, TopicRule,
};

pub const TYPE: Type<dyn SinkPlan> = Type {
    name: "kafka",
    classes: &["org.apache.flume.sink.kafka.KafkaSink"],
    about: "Writes to Kafka topics. See [Kafka](kafka.md).",
    settings: Kafka::SPECS,
    check,
};

const BATCH_BYTES: usize = 512 << 10;
/// Enough to keep a broker busy, and no more, because a kill repeats what is in flight.
const EVENTS_IN_FLIGHT: usize = 16_000;
const TRANSACTIONAL_ID: &str = "kafka.producer.transactional.id";

settings! {
    struct Kafka {
        brokers: Brokers = nested(),
        /// The topic of an event whose header names none. It may have [escapes](hdfs.md), such as `%{header}`.
        topic: String = key("kafka.topic").also(&["topic"]).default("default-flume-topic"),
        /// Whether the header in `topicHeader` beats `kafka.topic`.
        allows_override: bool = key("allowTopicOverride").default("true"),
        /// That header.
        topic_header: String = key("topicHeader").default("topic"),
        /// Most events in one batch. Several batches are in flight.
        batch_size: BatchSize = key("flumeBatchSize").also(&["batchSize", "kafka.flumeBatchSize"]).default("100"),
        /// Whether a record holds the whole event in Avro, headers included, and not just its body.
        flume_format: bool = key("useFlumeEventFormat").default("false"),
        partitioning: Partitioning = nested(),
        /// A header with the record's time in milliseconds. Without a positive number there, the time is now.
        timestamp_header: Option<String> = key("timestampHeader"),
        /// `header.NAME = KEY` copies the event's header NAME to the record's header KEY.
        headers: Family<String> = key("header.*"),
        /// How many replicas must have a record: `0`, `1` or `all`. It is `all` unless set, and fewer can lose records.
        acks: Option<String> = key("kafka.producer.acks").also(&["requiredAcks"]),
        /// Has it write [exactly once](kafka.md#exactly-once), in transactions. No other sink, on any host, may have the same id.
        transactional_id: Option<String> = key(TRANSACTIONAL_ID),
        /// Properties of Java's producer, which are [translated](kafka.md#client-properties).
        _producer: Family<Hidden> = key("kafka.producer.*"),
    }
}

#[derive(Clone)]
pub struct Plan {
    pub client: Arc<ClientSettings>,
    pub encoder: Arc<Encoder>,
    batch_size: usize,
}

fn check(section: &mut Section) -> Checked<Arc<dyn SinkPlan>> {
    let kafka: Kafka = section.read()?;
    let acks = kafka.acks.as_deref().map(|acks| ("acks", acks, "requiredAcks"));
    let is_transactional = kafka.transactional_id.is_some_and(|id| !id.trim().is_empty());
    let role = if is_transactional { Role::TransactionalProducer } else { Role::Producer };
    let client = kafka.brokers.client(section, role, acks.as_slice());
    let client = client.and_then(|client| claim_id(section, &client).map(|()| client));
    let topic_key = if section.text("kafka.topic").is_some() { "kafka.topic" } else { "topic" };
    // As in Flume, escapes count only where a header may name the topic too.
    let topic = match kafka.allows_override && kafka.topic.contains('%') {
        true => Template::parse(&kafka.topic).map(|template| {
            TopicRule::Escaped(template, Calendar { zone: section.system().time_zone(), rounding: None })
        }),
        false => TopicName::parse(&kafka.topic).map(TopicRule::Fixed),
    };
    let topic = topic.map_err(|cause| {
        section.error(topic_key, format!("is `{}`, which {cause}", excerpt(&kafka.topic)))
    })?;
    let encoder = Encoder {
        topic,
        topic_header: kafka.allows_override.then_some(kafka.topic_header),
        partitioning: kafka.partitioning,
        timestamp_header: kafka.timestamp_header,
        copied_headers: kafka.headers.0.into_iter().collect(),
        flume_format: kafka.flume_format,
        writes_tombstones: true,
        cluster_id: String::new(),
    };
    Ok(Arc::new(Plan { client: client?.into(), encoder: encoder.into(), batch_size: kafka.batch_size.0 }))
}

/// Two sinks with one id would fence each other.
fn claim_id(section: &mut Section, client: &ClientSettings) -> Checked<()> {
    let Some(id) = &client.transactional_id else { return Ok(()) };
    for broker in client.brokers().split(',') {
        if let Some(owner) =
            section.claim(Resource::TransactionalId { broker: broker.into(), id: id.clone() })
        {
            let cause = format!("is `{}`, which `{owner}` has too; give each sink its own", excerpt(id));
            return Err(section.error(TRANSACTIONAL_ID, cause));
        }
    }
    Ok(())
}

impl SinkPlan for Plan {
    fn target(&self) -> String {
        self.client.brokers().to_owned()
    }

    fn batch_limits(&self) -> BatchLimits {
        BatchLimits { bytes: BATCH_BYTES, ..BatchLimits::up_to(self.batch_size) }
    }

    fn deadlines(&self) -> Deadlines {
        Deadlines { prepare: Duration::from_secs(40), deliver: Duration::MAX }
    }

    fn holds_batches(&self) -> bool {
        true
    }

    fn origin_store(&self) -> OriginStore {
        match &self.client.transactional_id {
            Some(id) => OriginStore::Target(id.clone()),
            None => OriginStore::NeedsSetting(TRANSACTIONAL_ID),
        }
    }

    fn predict(&self, event: Event, _: &Probe) -> Prediction {
        match self.encoder.address(event) {
            Ok(Address { topic, key, partition }) => Prediction::Record { topic, key, partition },
            Err(reason) => Prediction::Dirty(Rejection::new(0, reason)),
        }
    }

    fn left_to_target(&self) -> Option<&'static str> {
        Some("whether the topic and the partition exist, and whether a record is too large")
    }

    fn build(&self, SinkContext { probe, .. }: SinkContext) -> Box<dyn Sink> {
        let most_batches =
            (self.client.buffer_bytes / BATCH_BYTES).min(EVENTS_IN_FLIGHT.div_ceil(self.batch_size).max(2));
        Box::new(Writer::new(self.client.clone(), self.encoder.clone(), most_batches, probe))
    }
}
