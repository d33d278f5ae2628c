//! What is committed with an offset, in the field that Kafka leaves to its clients.

use std::panic::{AssertUnwindSafe, catch_unwind};

use rdkafka::topic_partition_list::TopicPartitionListElem;
use serde::{Deserialize, Serialize};

use crate::event::StreamId;

const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Label {
    #[serde(rename = "flumen")]
    version: u32,
    /// A mirror copies offsets with their labels to a cluster in which the topics have other ids.
    pub cluster: String,
    /// Tells the topic from an earlier or later one of its name. Brokers have such ids since Kafka 2.8.
    pub topic_id: Option<String>,
    /// The checksum of the topics that the member was given.
    pub topics: u32,
    /// See [`Numbering::reading`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reading: Option<StreamId>,
}

/// What a partition's offsets refer to. Under another numbering, the same offset may be another record.
#[derive(Clone)]
pub struct Numbering {
    pub topic_id: Option<String>,
    /// Names one pass of the group through the partition, and goes from commit to commit. A reset by any tool
    /// ends it, as does the loss of the offset. So what an agent has noted of an earlier pass is not used.
    pub reading: StreamId,
}

impl Numbering {
    pub fn with_new_reading(topic_id: Option<String>) -> Self {
        Self { topic_id, reading: StreamId::random() }
    }
}

impl Label {
    pub fn new(cluster: &str, topic_id: Option<String>, topics: u32) -> Self {
        Self { version: VERSION, cluster: cluster.to_owned(), topic_id, topics, reading: None }
    }

    pub fn with_reading(self, reading: Option<StreamId>) -> Self {
        Self { reading, ..self }
    }

    /// Other clients write nothing there, or something of their own.
    pub fn of(committed: &TopicPartitionListElem) -> Option<Self> {
        // The crate panics if the field is not UTF-8.
        catch_unwind(AssertUnwindSafe(|| Self::parse(committed.metadata()))).ok()?
    }

    fn parse(text: &str) -> Option<Self> {
        serde_json::from_str::<Self>(text).ok().filter(|label| label.version == VERSION)
    }

    pub fn text(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_frozen_label_opens_and_those_of_other_clients_are_ignored() {
        let frozen = include_str!("../../tests/frozen/kafka-label-v1.json").trim_end();
        let label = Label::new("AAAAAAAAAAAAAAAAAAAAAw", Some("5d1c0e7a9b3f4c62a8e07f31d2b4c596".into()), 7);
        assert_eq!((Label::parse(frozen), label.text().as_str()), (Some(label), frozen));
        let with_reading = include_str!("../../tests/frozen/kafka-label-v1-reading.json");
        assert_eq!(Label::parse(with_reading).unwrap().reading, Some(StreamId::from_bytes([0x11; 16])));
        for other in ["", "AgAAAYxq", "{}", &frozen.replace(":1,", ":2,")] {
            assert_eq!(Label::parse(other), None);
        }
    }
}
