//! Reads Kafka topics as a member of a consumer group.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Context, Source};
use crate::config::{
    BatchSize, Checked, Family, Hidden, NoEffect, Section, Settings, Type, Value, key, nested, settings,
};
use crate::fault::Fault;
use crate::java::Regex;
use crate::kafka_consumer::{Consumer, Pattern, Subscription, Topics};
use crate::text::excerpt;
use crate::wire::kafka::{Brokers, Decoder, Group, Role, TopicName};

pub const TYPE: Type<dyn Source> = Type {
    name: "kafka",
    classes: &["org.apache.flume.source.kafka.KafkaSource"],
    about: "Reads Kafka topics in a consumer group. See [Kafka](kafka.md).",
    settings: Kafka::SPECS,
    check,
};

settings! {
    struct Kafka {
        brokers: Brokers = nested(),
        /// The topics to read, separated by commas. It or the next is required.
        topics: Option<TopicList> = key("kafka.topics").also(&["topic"]),
        /// Reads every topic whose whole name matches, new ones included.
        pattern: Option<Regex> = key("kafka.topics.regex"),
        group: Group = nested(),
        /// Where a group [first starts](kafka.md#where-a-partition-is-read-from) on a topic: `earliest`, `latest`, or `none` for a fault.
        _start: String = key("kafka.consumer.auto.offset.reset").default("latest"),
        /// Most events in one put.
        batch_size: BatchSize = key("batchSize").default("1000"),
        /// Whether a record holds a whole event in Avro. One that does not goes to the dirty log.
        flume_format: bool = key("useFlumeEventFormat").default("false"),
        /// Whether an event gets its topic as a header.
        sets_topic: bool = key("setTopicHeader").default("true"),
        /// That header.
        topic_header: String = key("topicHeader").default("topic"),
        /// Whether an event with that header also gets `flumen.readFrom`, which keeps a Kafka sink from [sending it back](kafka.md#from-kafka-to-kafka). By default it does if it can reach a Kafka, Avro or Thrift sink.
        marks_read_from: bool = key("setReadFromHeader").default("false"),
        /// `header.NAME = KEY` copies the record's header KEY to the event's header NAME.
        headers: Family<String> = key("header.*"),
        /// Properties of Java's consumer, which are [translated](kafka.md#client-properties).
        _consumer: Family<Hidden> = key("kafka.consumer.*"),
        /// What has been fetched is put at once.
        _duration: NoEffect = key("batchDurationMillis"),
        /// The broker answers as soon as it has a record.
        _backoff: NoEffect = key("backoffSleepIncrement").also(&["maxBackoffSleep"]),
    }
}

#[derive(Clone, Debug)]
struct TopicList(Vec<String>);

impl Value for TopicList {
    const CANONICAL: fn(&str) -> String =
        |text| Self::parse(text).map(|list| list.0.join(",")).unwrap_or_default();

    fn parse(text: &str) -> Result<Self, String> {
        let name = |name| {
            TopicName::parse(name)
                .map(|name| name.0)
                .map_err(|cause| format!("has `{}`, and that {cause}", excerpt(name)))
        };
        let mut names = text
            .split(',')
            .map(str::trim)
            .filter(|name| !name.is_empty())
            .map(name)
            .collect::<Result<Vec<_>, _>>()?;
        names.sort();
        names.dedup();
        if names.is_empty() { Err("names no topic".into()) } else { Ok(Self(names)) }
    }
}

pub struct Plan {
    pub subscription: Arc<Subscription>,
    /// As written.
    topics: String,
}

fn check(section: &mut Section) -> Checked<Arc<dyn Source>> {
    let kafka: Kafka = section.read()?;
    let client = kafka.group.client(&kafka.brokers, section, Role::Consumer, &[kafka.group.property()]);
    let (written, topics) = match (kafka.pattern, kafka.topics) {
        (Some(regex), named) => {
            if named.is_some() {
                section.warn("kafka.topics.regex", "is set, so the list of topics is ignored");
            }
            let text = section.text("kafka.topics.regex").unwrap_or_default().to_owned();
            (text.clone(), Topics::Matching(Pattern { text, regex }))
        }
        (None, Some(TopicList(names))) => (names.join(","), Topics::Named(names)),
        (None, None) => return Err(section.missing("kafka.topics")),
    };
    let decoder = Decoder {
        flume_format: kafka.flume_format,
        tells_origin: true,
        keys_are_strings: Decoder::asks_for_string_keys(section),
        topic_header: kafka.sets_topic.then_some(kafka.topic_header),
        marks_read_from: kafka.sets_topic && kafka.marks_read_from,
        copied_headers: kafka.headers.0.into_iter().collect(),
    };
    let subscription = Subscription { client: client?, topics, decoder, batch_size: kafka.batch_size.0 };
    Ok(Arc::new(Plan { subscription: subscription.into(), topics: written }))
}

#[async_trait]
impl Source for Plan {
    fn can_read_again(&self) -> bool {
        true
    }

    fn target(&self) -> String {
        format!("{}/{}", self.subscription.client.brokers(), self.topics)
    }

    async fn run(self: Arc<Self>, context: Context) -> Result<(), Fault> {
        let Context { probe, outlet, stop, dirty, checkpoints, .. } = &context;
        let consumer = Consumer::open(checkpoints.clone(), probe.clone(), &self.subscription).await?;
        context.started(format_args!("reading {}", self.target()));
        consumer.start(self.subscription.clone());
        let reading = async {
            loop {
                tokio::task::coop::consume_budget().await;
                let fetched = consumer.peek(dirty).await;
                let admitted = outlet.admit(fetched.batch.clone()).await;
                if let Some(receipt) = consumer.take(&fetched) {
                    admitted.commit(Some(receipt));
                }
            }
        };
        stop.run_until_cancelled(reading).await;
        consumer.stop();
        Ok(())
    }
}
