//! Topics that are written in transactions. Flume reads them too.

use std::ops::Range;
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use super::groups::*;
use super::*;

const CALL: Duration = Duration::from_secs(60);

#[test]
fn aborted_records_are_left_out_only_on_request_and_markers_are_no_lag() {
    let cluster = &*CLUSTER.get();
    let scratch = Scratch::new();
    cluster.place_topic("atomic", "12", &[]);
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", cluster.address()).set("transactional.id", "atomic");
    let producer: BaseProducer = config.create().unwrap();
    producer.init_transactions(CALL).unwrap();
    let begin = |numbers: Range<u64>| {
        producer.begin_transaction().unwrap();
        for line in numbered(numbers).lines() {
            producer.send(BaseRecord::<(), _>::to("atomic").payload(line)).unwrap();
        }
        producer.flush(CALL).unwrap();
    };
    let configuration = |side: &str| {
        let read = |name: &str, settings: &str| {
            let group = format!("kafka.consumer.group.id=atomic-{side}-{name}");
            source(cluster, &format!("kafka.topics=atomic;batchSize=100;{group};{EARLIEST};{settings}"))
        };
        // Each side's default is the other level.
        let (committed, all) = match side {
            "flume" => ("kafka.consumer.isolation.level=read_committed", ""),
            _ => ("", "kafka.consumer.isolation.level=read_uncommitted"),
        };
        flows(&[
            [&read("committed", committed), MEMORY, &roll(&format!("{side}-committed"))],
            [&read("all", all), MEMORY, &roll(&format!("{side}-all"))],
        ])
    };
    begin(0..10);
    producer.commit_transaction(CALL).unwrap();
    begin(10..20);
    producer.abort_transaction(CALL).unwrap();
    let _flume = scratch.flume_from("flume-stores", "flume", &configuration("flume"), SMALL_JVM);
    let _flumen = scratch.agent("flumen", &configuration("flumen"));
    expect_saved(&scratch, "flumen", 22);

    begin(20..30);
    scratch.expect_output_in("flumen-all", numbered(0..30));
    wait_until("an open transaction is no lag under read_committed", || {
        let status = status(&scratch, "flumen");
        [0, 1].map(|source| status["sources"][source]["positions"][0]["end"].as_u64()) == [Some(22), Some(32)]
    });
    producer.commit_transaction(CALL).unwrap();
    expect_saved(&scratch, "flumen", 33);
    for side in ["flume", "flumen"] {
        scratch.expect_output_in(&format!("{side}-committed"), numbered(0..10) + &numbered(20..30));
        scratch.expect_output_in(&format!("{side}-all"), numbered(0..30));
    }
    wait_until("both are past the last marker", || cluster.committed("atomic-flumen-all", "atomic") == 33);
    assert_eq!(status(&scratch, "flumen")["sources"][0]["counters"]["lost"], 0);
}
