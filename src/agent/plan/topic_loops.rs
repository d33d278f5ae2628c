//! Keeps what a Kafka source reads from coming round to it again.
//!
//! By Flume's defaults, a Kafka sink obeys the very header in which a Kafka source names its topic. That mirrors
//! topics to another cluster, and on the same cluster it never ends. Only the clusters' ids tell the two apart.

use std::any::Any;

use super::Component;
use crate::config::Section;
use crate::sink::{KafkaSinkPlan, SinkPlan};
use crate::source::{KafkaSourcePlan, Source};
use crate::wire::kafka::{TopicName, TopicRule};

/// The header would show in other outputs, so it is added only where a Kafka sink may come to see it.
pub fn imply_read_from(sinks: &[&Component<dyn SinkPlan>], section: &mut Section) {
    let may_need_it = |sink: &&Component<dyn SinkPlan>| match as_kafka(sink) {
        Some(writer) => writer.encoder.topic_header.is_some(),
        None => matches!(sink.type_name, "avro" | "thrift"),
    };
    if sinks.iter().any(may_need_it) {
        section.imply("setReadFromHeader", "true".into());
    }
}

/// Of a loop that the file itself asks for.
pub fn warn(source: &Component<dyn Source>, sinks: &[&Component<dyn SinkPlan>], section: &mut Section) {
    let Some(reader) = (&*source.plan as &dyn Any).downcast_ref::<KafkaSourcePlan>() else { return };
    let subscription = &reader.subscription;
    let is_read_from =
        |broker: &str| subscription.client.brokers().split(',').any(|one| one.eq_ignore_ascii_case(broker));
    let header = &subscription.decoder.topic_header;
    // An interceptor that names the header is there to replace or remove it.
    let is_replaced = section
        .entries()
        .iter()
        .any(|(key, value)| key.starts_with("interceptors.") && Some(value) == header.as_ref());
    for sink in sinks {
        let Some(writer) = as_kafka(sink) else { continue };
        if !writer.client.brokers().split(',').any(is_read_from) {
            continue;
        }
        let name = &sink.name;
        let obeys_header = header.is_some() && writer.encoder.topic_header == *header;
        let (key, cause) = match &writer.encoder.topic {
            _ if obeys_header && is_replaced => continue,
            _ if obeys_header && !subscription.decoder.marks_read_from => (
                "setReadFromHeader",
                format!("is false, so the sink {name} writes to the topic in the header"),
            ),
            TopicRule::Fixed(TopicName(topic)) if subscription.topics.includes(topic) => {
                ("channels", format!("leads to the sink {name}, whose topic `{topic}` this source reads"))
            }
            _ => continue,
        };
        section.warn(key, format!("{cause}: each event that passes comes round again, for ever"));
    }
}

fn as_kafka(sink: &Component<dyn SinkPlan>) -> Option<&KafkaSinkPlan> {
    (&*sink.plan as &dyn Any).downcast_ref()
}
