//! From Kafka to Kafka: each record arrives as it was, and once.

use rdkafka::consumer::Consumer;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{Message, Offset, TopicPartitionList};

use super::*;

#[derive(Debug, PartialEq)]
struct Record {
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
}

/// Keys that are no text, and every way of having nothing.
fn awkward_records() -> Vec<Record> {
    let bytes = |bytes: &[u8]| Some(bytes.to_vec());
    vec![
        Record { key: bytes(b"\0\0\0\xc8"), value: bytes(b"\xff\0") },
        Record { key: bytes(b"\0\0\0\xc9"), value: bytes(b"b") },
        Record { key: bytes(b"\0\0\0\xc8"), value: None },
        Record { key: bytes(b"empty"), value: bytes(b"") },
        Record { key: bytes(b""), value: bytes(b"c") },
        Record { key: None, value: None },
    ]
}

fn write_exactly(kafka: &KafkaClient, topic: &str, records: &[Record]) {
    let producer: BaseProducer = kafka.config().set("enable.idempotence", "true").create().unwrap();
    for Record { key, value } in records {
        let record = BaseRecord { key: key.as_deref(), payload: value.as_deref(), ..BaseRecord::to(topic) };
        producer.send(record).unwrap();
    }
    producer.flush(None).unwrap();
}

fn read_exactly(kafka: &KafkaClient, topic: &str, at_least: usize) -> Vec<Record> {
    let count = kafka.read(topic, at_least as u64).len();
    let (consumer, mut start) = (kafka.consumer("tests"), TopicPartitionList::new());
    start.add_partition_offset(topic, 0, Offset::Beginning).unwrap();
    consumer.assign(&start).unwrap();
    let messages = consumer.iter().flatten().take(count);
    messages
        .map(|one| Record { key: one.key().map(Vec::from), value: one.payload().map(Vec::from) })
        .collect()
}

#[test]
fn records_go_once_to_the_sinks_topic_with_their_bytes_and_nulls() {
    let broker = &*BROKER.get();
    let (scratch, port) = (Scratch::new(), free_port());
    let copies = ["copy-direct", "copy-hop", "copy-queued", "copy-bare"];
    for topic in copies.iter().chain(&["original", "copy-queue", "copy-bare-queue"]) {
        broker.create_topic(topic, 1, &[]);
    }
    let records = awkward_records();
    write_exactly(broker, "original", &records);
    // Another name for the same broker, so that only the cluster's id can tell.
    let alias = format!("kafka.bootstrap.servers=localhost:{}", broker.port);
    let reader = |group: &str| source(broker, &format!("kafka.topics=original;groupId={group};{EARLIEST}"));
    let writer = |topic: &str| sink(broker, &format!("kafka.topic={topic};{alias}"));
    let bare = "kafka.topic=copy-bare-queue;groupId=copy-bare-queue;parseAsFlumeEvent=false";
    let near = flows(&[
        [&reader("copy-direct"), MEMORY, &writer("copy-direct")],
        [&reader("copy-hop"), FILE, &rpc_sink("avro", port)],
        [
            &reader("copy-queued"),
            &channel(broker, "kafka.topic=copy-queue;groupId=copy-queue"),
            &writer("copy-queued"),
        ],
        [&reader("copy-bare"), &channel(broker, bare), &writer("copy-bare")],
    ]);
    let far = scratch.agent("far", &flow(&rpc_source("avro", port), MEMORY, &writer("copy-hop")));
    let near = scratch.agent("near", &near);
    for topic in copies {
        assert_eq!(read_exactly(broker, topic, records.len()), records, "{topic}");
    }
    near.stop();
    far.stop();
    for topic in copies.iter().chain(&["original"]) {
        assert_eq!(broker.count(topic), records.len() as u64, "{topic}");
    }
}

#[test]
fn another_cluster_gets_each_record_in_a_topic_of_the_same_name() {
    let (cluster, broker) = (CLUSTER.get(), BROKER.get());
    let scratch = Scratch::new();
    broker.create_topic("mirrored", 1, &[]);
    cluster.place_topic("mirrored", "123", &[]);
    let records = awkward_records();
    write_exactly(&broker, "mirrored", &records);
    let reader = source(&broker, &format!("kafka.topics=mirrored;groupId=mirror;{EARLIEST}"));
    let _agent = scratch.agent("a", &flow(&reader, MEMORY, &sink(&cluster, "kafka.topic=unused")));
    assert_eq!(read_exactly(&cluster, "mirrored", records.len()), records);
}
