//! librdkafka's consumer, with its callbacks and its lists of partitions.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, ConsumerContext};
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, Offset, TopicPartitionList};

use crate::wire::kafka::broker_health::BrokerHealth;

pub const CALL_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub topic: String,
    pub partition: i32,
}

impl Key {
    pub fn new(topic: &str, partition: i32) -> Self {
        Self { topic: topic.to_owned(), partition }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.partition)
    }
}

/// An offset is that of the next record.
pub type Offsets = BTreeMap<Key, i64>;

pub type Client = BaseConsumer<Callbacks>;

/// librdkafka's callbacks only leave notices, which the session acts on between two batches.
pub struct Callbacks {
    pub broker_health: BrokerHealth,
    pub notices: Mutex<Vec<Notice>>,
}

pub enum Notice {
    Assigned(Vec<Key>),
    Revoked(Vec<Key>),
    OutOfRange(String),
}

impl ClientContext for Callbacks {
    fn error(&self, error: KafkaError, reason: &str) {
        self.broker_health.record_error(&error, reason);
    }

    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        if facility == "OFFSET" {
            self.notices
                .lock()
                .push(Notice::OutOfRange(message.split("]: ").last().unwrap_or(message).to_owned()));
        }
    }
}

impl ConsumerContext for Callbacks {
    fn rebalance(&self, _: &Client, event: RDKafkaRespErr, partitions: &mut TopicPartitionList) {
        let keys = partitions.elements().iter().map(|one| Key::new(one.topic(), one.partition())).collect();
        let is_assigned = event == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
        self.notices.lock().push(if is_assigned { Notice::Assigned(keys) } else { Notice::Revoked(keys) });
    }
}

pub fn list<'a>(offsets: impl IntoIterator<Item = (&'a Key, Offset)>) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for (Key { topic, partition }, offset) in offsets {
        // It refuses only a negative offset, which neither a broker nor a record gives.
        let _ = list.add_partition_offset(topic, *partition, offset);
    }
    list
}

/// Leaves out the partitions that have an error or no offset.
pub fn offsets_in(list: &TopicPartitionList) -> Offsets {
    let known = list.elements().into_iter().filter_map(|one| match (one.error(), one.offset()) {
        (Ok(()), Offset::Offset(offset)) => Some((Key::new(one.topic(), one.partition()), offset)),
        _ => None,
    });
    known.collect()
}
