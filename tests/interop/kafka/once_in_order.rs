//! Each record is stored once, and in order for its key, whatever happens to the brokers.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rdkafka::mocking::MockCluster;
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};

use super::*;

const ROWS: u32 = 50;
const TRAIL: &str = "dirdat/tr000000000";

/// A Replicat whose producer's file has nothing but the brokers and `properties`.
fn replicat(scratch: &Scratch, brokers: &KafkaClient, topic: &str, properties: &str) -> Process {
    let handler = format!(
        "type=kafka;mode=op;topicMappingTemplate={topic};keyMappingTemplate=${{primaryKeys}};\
         kafkaProducerConfigFile=producer.properties;{AS_LINES}"
    );
    scratch.write_replicat("MAP *.*, TARGET *.*;", &handler, 0);
    scratch.write(
        "dirprm/producer.properties",
        format!("bootstrap.servers={}\n{properties}", brokers.address()),
    );
    scratch.write(TRAIL, "");
    scratch.start(REPLICAT)
}

/// Writes new versions of a few rows to the trail for as long as `faults` runs, and counts them.
fn change_rows_during(scratch: &Scratch, faults: impl FnOnce()) -> u32 {
    /// Also when `faults` panics.
    struct Ends<'a>(&'a AtomicBool);
    impl Drop for Ends<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let mut scribe = Scribe::new();
            scribe.define(1, "S.ROWS", &[("ID", VARCHAR), ("VERSION", VARCHAR)]);
            let mut written = 0;
            while !is_over.load(Ordering::Relaxed) {
                scribe.transaction(written..written + 20, |scribe, place, version| {
                    let row = [format!("{:02}", version % ROWS), format!("{version:09}")];
                    scribe.insert(1, place, &[Field::Text(&row[0]), Field::Text(&row[1])]);
                });
                scratch.append(TRAIL, scribe.take());
                written += 20;
                std::thread::sleep(Duration::from_millis(5));
            }
            written
        });
        let ends = Ends(&is_over);
        faults();
        drop(ends);
        writer.join().unwrap()
    })
}

/// Each record ends in its number, and the numbers count up from 0.
#[track_caller]
fn assert_once_and_in_order(records: &[KafkaRecord], count: u32) {
    let mut latest = HashMap::new();
    let mut numbers = HashSet::new();
    let mut late = 0;
    for record in records {
        let number: u32 = record.text().rsplit(' ').next().unwrap().parse().unwrap();
        numbers.insert(number);
        late += usize::from(latest.insert(record.key.clone().unwrap(), number) > Some(number));
    }
    let lost = (0..count).filter(|number| !numbers.contains(number)).count();
    assert_eq!((lost, records.len() - numbers.len(), late), (0, 0, 0), "lost, repeated and late, of {count}");
}

fn expect_more(count: &impl Fn() -> u64) {
    let before = count();
    wait_until("more is stored", || count() > before + 500);
}

/// Waits until the Replicat has had every operation acknowledged, and stops it.
fn finish(scratch: &Scratch, replicat: Process, written: u32) {
    wait_for(|| match scratch.status()["channels"][0]["books"]["delivered"].as_u64() {
        Some(delivered) if delivered >= written.into() => Ok(()),
        delivered => Err(format!("{delivered:?} of {written} are delivered")),
    });
    replicat.stop();
}

#[test]
fn a_replicat_through_planned_leader_changes() {
    let cluster = &*CLUSTER.get();
    let scratch = Scratch::new();
    cluster.place_topic("moving", "123 231 312", &[]);
    let replicat = replicat(&scratch, cluster, "moving", "");
    let count = cluster.counter("moving");
    let written = change_rows_during(&scratch, || {
        for _ in 0..8 {
            expect_more(&count);
            cluster.move_leaders("moving");
        }
    });
    finish(&scratch, replicat, written);
    assert_once_and_in_order(&cluster.read("moving", 0), written);
}

#[test]
fn a_replicat_through_outages_that_outlast_its_delivery_timeout() {
    let cluster = &*CLUSTER.exclusive();
    let scratch = Scratch::new();
    cluster.place_topic("outlasting", "12 23 31", &[]);
    let replicat = replicat(&scratch, cluster, "outlasting", "acks=all\ndelivery.timeout.ms=1000");
    let count = cluster.counter("outlasting");
    let is_stalled = || scratch.run("ctl status").1.contains("cannot write to");
    let written = change_rows_during(&scratch, || {
        expect_more(&count);
        // The brokers then read the requests that have waited in their sockets.
        cluster.signal(Signal::STOP);
        replicat.expect_log("no acknowledgement within `delivery.timeout.ms`");
        wait_until("the console shows the fault", is_stalled);
        cluster.signal(Signal::CONT);
        expect_more(&count);
        // One partition loses its leader, and another the replica that its leader waits for.
        cluster.crash_broker(1);
        wait_until("another broker leads", || !cluster.leaders("outlasting").contains(&Some(1)));
        expect_more(&count);
        cluster.start_broker(1);
    });
    wait_until("the fault is over", || !is_stalled());
    finish(&scratch, replicat, written);
    cluster.await_replicas();
    assert_once_and_in_order(&cluster.read("outlasting", 0), written);
}

/// No real broker loses a producer's place on demand, so librdkafka's mock stands in.
#[test]
fn a_replicat_through_fatal_errors_of_idempotence() {
    let mock = MockCluster::new(3).unwrap();
    let brokers = KafkaClient::new(mock.bootstrap_servers());
    let scratch = Scratch::new();
    mock.create_topic("fatal", 3, 1).unwrap();
    let replicat = replicat(&scratch, &brokers, "fatal", "acks=all");
    let count = brokers.counter("fatal");
    let written = change_rows_during(&scratch, || {
        for _ in 0..3 {
            expect_more(&count);
            let error = RDKafkaRespErr::RD_KAFKA_RESP_ERR_OUT_OF_ORDER_SEQUENCE_NUMBER;
            mock.request_errors(RDKafkaApiKey::Produce, &[error]);
        }
        expect_more(&count);
    });
    replicat.expect_log("out of order sequence number");
    finish(&scratch, replicat, written);
    assert_once_and_in_order(&brokers.read("fatal", 0), written);
}

#[test]
fn the_neighbours_of_a_refused_record_keep_their_order() {
    const COUNT: u32 = 6000;
    let cluster = &*CLUSTER.get();
    let scratch = Scratch::new();
    cluster.place_topic("picky", "12 23", &["cleanup.policy=compact", "max.message.bytes=20000"]);
    for number in 0..COUNT {
        let refused = match number % 2000 {
            0 => format!("07 {}\n", "x".repeat(30_000)),
            1234 => "without a key\n".to_owned(),
            _ => String::new(),
        };
        scratch.append("in/a.log", format!("{refused}{:02} {number}\n", number % ROWS));
    }
    let configuration = flow(&tail_into("key"), MEMORY, &sink(cluster, "kafka.topic=picky"));
    let agent = scratch.agent_with("a", &configuration, WITH_METRICS);
    agent.expect_metric("CHANNEL.c1", "EventTakeSuccessCount", u64::from(COUNT) + 6);
    assert_once_and_in_order(&cluster.read("picky", 0), COUNT);
    let dirty = scratch.read("a.state/dirty.jsonl");
    let reasons = ["\n", "over the broker's limit", "it has no key"];
    assert_eq!(reasons.map(|reason| dirty.matches(reason).count()), [6, 3, 3]);
}

#[test]
fn a_quota_repeats_nothing() {
    let cluster = &*CLUSTER.get();
    let scratch = Scratch::new();
    cluster.set_quota("throttled", Some(200_000));
    cluster.place_topic("throttled", "12", &[]);
    // The broker lets ten seconds' worth pass at once. The rest takes longer than the timeout.
    let lines = numbered(0..16_000).replace("line", &"x".repeat(200));
    scratch.write("in/a.log", &lines);
    let settings =
        "kafka.topic=throttled;kafka.producer.client.id=throttled;kafka.producer.delivery.timeout.ms=2000";
    let roomy = "type=memory;capacity=20000;transactionCapacity=1000";
    let agent = scratch.agent_with("a", &flow(TAIL, roomy, &sink(cluster, settings)), WITH_METRICS);
    agent.expect_metric("CHANNEL.c1", "EventTakeSuccessCount", 16_000);
    let records = cluster.read("throttled", 0);
    assert_eq!(records.len(), 16_000);
    assert!(text(&records) == lines);
}

/// Since Kafka 2.8 whoever may write to a topic may be idempotent, so the mock stands in for older brokers.
#[test]
fn a_broker_without_idempotence_is_written_to_all_the_same() {
    use RDKafkaRespErr::*;
    let cases = [
        (None, "older than Kafka 0.11"),
        (
            Some((RDKafkaApiKey::Produce, RD_KAFKA_RESP_ERR_UNSUPPORTED_FOR_MESSAGE_FORMAT)),
            "older than Kafka 0.11",
        ),
        (
            Some((RDKafkaApiKey::InitProducerId, RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED)),
            "IDEMPOTENT_WRITE",
        ),
    ];
    for (refusal, cause) in cases {
        let mock = MockCluster::new(1).unwrap();
        let brokers = KafkaClient::new(mock.bootstrap_servers());
        let scratch = Scratch::new();
        mock.create_topic("old", 1, 1).unwrap();
        let refuse = || match refusal {
            Some((request, error)) => mock.request_errors(request, &[error]),
            None => mock.apiversion(RDKafkaApiKey::InitProducerId, None, None).unwrap(),
        };
        scratch.write("in/a.log", numbered(0..1000));
        refuse();
        let agent = scratch.agent("a", &flow(TAIL, MEMORY, &sink(&brokers, "kafka.topic=old")));
        assert!(agent.expect_log("goes on without idempotence").contains(cause));
        assert_eq!(text(&brokers.read("old", 1000)), numbered(0..1000));
        assert!(!agent.stop().contains("cannot write"));

        scratch.append("in/a.log", "one more\n");
        refuse();
        let insisting = sink(&brokers, "kafka.topic=old;kafka.producer.enable.idempotence=true");
        let agent = scratch.agent("a", &flow(TAIL, MEMORY, &insisting));
        assert!(agent.expect_log("`enable.idempotence` is true, but").contains(cause));
    }
}
