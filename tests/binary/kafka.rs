//! What `check` and a start say about Kafka settings. The interop suite has the broker.

use crate::support::*;

fn check(configuration: &str) -> (i32, String) {
    let scratch = Scratch::new();
    scratch.write("a.conf", configuration);
    scratch.run("check -f a.conf")
}

#[test]
fn a_channel_needs_neither_a_sink_nor_a_source_in_its_own_agent() {
    let kafka = format!("type={KAFKA_CHANNEL};kafka.bootstrap.servers=localhost:9092");
    let without = |list: &str, channel: &str| {
        let whole = flow(TAIL, channel, ROLL);
        let kept = whole.lines().filter(|line| !line.trim_start().starts_with(&format!("a1.{list}")));
        check(&Vec::from_iter(kept).join("\n"))
    };
    assert!(without("sinks", MEMORY).1.contains("will fill up"));
    for list in ["sinks", "sources"] {
        let (status, report) = without(list, &kafka);
        assert!(status == 0 && !report.contains("warning:"), "{report}");
    }
}

#[test]
fn the_old_names_work_and_a_finding_uses_the_name_that_was_written() {
    let sink = |acks| {
        format!("type={KAFKA_SINK};brokerList=localhost:9092;topic=logs;batchSize=20;requiredAcks={acks}")
    };
    let (status, report) = check(&flow(TAIL, MEMORY, &sink("-1")));
    assert!(status == 0 && !report.contains("warning:"), "{report}");
    let (status, report) = check(&flow(TAIL, MEMORY, &sink("some")));
    assert!(status == 1 && report.contains("`a1.sinks.k1.requiredAcks` is `some`"), "{report}");
}

#[test]
fn fewer_acks_than_all_are_a_warning() {
    let brokers = "kafka.bootstrap.servers=localhost:9092";
    let sink = format!("type={KAFKA_SINK};{brokers};requiredAcks=1");
    let channel = format!("type={KAFKA_CHANNEL};{brokers};kafka.producer.acks=0");
    let (status, report) = check(&flow(TAIL, &channel, &sink));
    assert_eq!(status, 0, "{report}");
    for key in ["`a1.sinks.k1.requiredAcks` is 1", "`a1.channels.c1.kafka.producer.acks` is 0"] {
        assert!(report.contains(&format!("{key}, so records can be lost")), "{report}");
    }
}

#[test]
fn the_batch_size_is_also_taken_as_flumes_guide_spells_it() {
    let sink = format!("type={KAFKA_SINK};brokerList=localhost:9092;kafka.flumeBatchSize=some");
    let (status, report) = check(&flow(TAIL, MEMORY, &sink));
    assert!(status == 1 && report.contains("`a1.sinks.k1.kafka.flumeBatchSize` is `some`"), "{report}");
}

#[test]
fn a_sink_that_writes_to_a_topic_that_its_source_reads_is_reported_by_check_and_at_the_start() {
    const WARNING: &str = "each event that passes comes round again, for ever";
    let brokers = format!("kafka.bootstrap.servers=127.0.0.1:{}", free_port());
    let relay = |source: &str, sink: &str| {
        let source = format!("type={KAFKA_SOURCE};{brokers};kafka.topics=raw;{source}");
        flow(&source, MEMORY, &format!("type={KAFKA_SINK};{brokers};kafka.topic=clean;{sink}"))
    };
    for (source, sink, loops) in [
        ("", "", false),
        ("", "kafka.topic=raw", true),
        ("kafka.topics.regex=.*", "", true),
        ("", "kafka.topic=raw;kafka.bootstrap.servers=localhost:1", false),
        ("setReadFromHeader=false", "", true),
        ("setReadFromHeader=false;topicHeader=origin", "", false),
        ("setReadFromHeader=false", "allowTopicOverride=false", false),
    ] {
        let (status, report) = check(&relay(source, sink));
        assert!(status == 0 && report.contains(WARNING) == loops, "{source} and {sink}: {report}");
    }
    let scratch = Scratch::new();
    let agent = scratch.agent("a", &relay("", "kafka.topic=raw"));
    agent.expect_log(WARNING);
    agent.expect_log("source r1 cannot connect to 127.0.0.1");
    assert!(agent.stop().contains("Connection refused"));
}
