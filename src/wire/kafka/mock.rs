//! librdkafka's own in-process broker, for the contract suites. The interop suite has a real one.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::DefaultProducerContext;
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

const TOPIC: &str = "numbers";
const TEST_TIMEOUT: Duration = Duration::from_secs(60);

pub struct MockKafka {
    pub cluster: MockCluster<'static, DefaultProducerContext>,
}

impl MockKafka {
    pub fn new(partitions: i32) -> Self {
        let cluster = MockCluster::new(1).unwrap();
        cluster.create_topic(TOPIC, partitions, 1).unwrap();
        Self { cluster }
    }

    pub fn settings(&self) -> String {
        format!("kafka.bootstrap.servers={}\nkafka.topic={TOPIC}\n", self.cluster.bootstrap_servers())
    }

    /// The records of the first partition.
    pub fn numbers(&self) -> Vec<u64> {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", self.cluster.bootstrap_servers()).set("group.id", "reader");
        let consumer: BaseConsumer =
            config.set("enable.auto.commit", "false").set("fetch.wait.max.ms", "10").create().unwrap();
        let (_, end) = consumer.fetch_watermarks(TOPIC, 0, TEST_TIMEOUT).unwrap();
        let mut partitions = TopicPartitionList::new();
        partitions.add_partition_offset(TOPIC, 0, Offset::Offset(0)).unwrap();
        consumer.assign(&partitions).unwrap();
        let next = |_| {
            consumer
                .poll(TEST_TIMEOUT)
                .unwrap()
                .unwrap()
                .payload_view::<str>()
                .unwrap()
                .unwrap()
                .parse()
                .unwrap()
        };
        (0..end).map(next).collect()
    }
}
