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
fn two_sinks_cannot_have_one_transactional_id_in_one_cluster() {
    let sink = |brokers, id| {
        format!("type={KAFKA_SINK};kafka.bootstrap.servers={brokers};kafka.producer.transactional.id={id}")
    };
    for (brokers, id, is_refused) in
        [("b:1,c:1", "edge", true), ("c:1", "edge", false), ("b:1", "other", false)]
    {
        let second = keys("sinks.k2", &format!("channel=c1;{}", sink(brokers, id)));
        let first = flow(TAIL, MEMORY, &sink("a:1,b:1", "edge")).replace("a1.sinks=k1", "a1.sinks=k1 k2");
        let (status, report) = check(&format!("{first}\n{second}"));
        let is_named = report.contains("is `edge`, which `a1.sinks.k1` has too");
        assert!(status == i32::from(is_refused) && is_named == is_refused, "{brokers} {id}: {report}");
    }
}

#[test]
fn two_handlers_share_a_producers_file_only_if_it_has_no_transactional_id() {
    let scratch = Scratch::new();
    let handler = "type=kafka;topicMappingTemplate=t;transactionsEnabled=true";
    scratch.write_replicat("MAP *.*, TARGET *.*;", handler, 0);
    let first = scratch.read("dirprm/r.props").replace("handlerlist=h", "handlerlist=h,i");
    scratch.write("dirprm/r.props", format!("{first}{}", first.replace("handler.h.", "handler.i.")));
    for (id, status, text) in
        [("", 0, "`acks` is ignored"), ("transactional.id=t", 1, "have one `transactional.id`")]
    {
        let acks = if id.is_empty() { "acks=1" } else { "" };
        scratch
            .write("dirprm/kafka-producer-default.properties", format!("bootstrap.servers=a:1\n{acks}{id}"));
        let (code, report) = scratch.run("check -f dirprm/r.prm");
        assert!(code == status && report.contains(text), "{report}");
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
