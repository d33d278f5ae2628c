//! Where events go, and what becomes of those that cannot.

use super::*;

#[test]
fn a_record_over_a_limit_is_dirty_and_the_rest_land_once() {
    let broker = &*BROKER.get();
    let scratch = Scratch::new();
    let [over_topic, over_client] = [30_000, 70_000].map(|length| "x".repeat(length) + "\n");
    scratch.write(
        "in/a.log",
        [numbered(0..150), over_topic, numbered(150..300), over_client, numbered(300..450)].concat(),
    );
    let topics = ["small-sink", "small-channel"];
    for topic in topics.iter() {
        broker.create_topic(topic, 1, &[("max.message.bytes", "20000")]);
    }
    let [for_sink, for_channel] =
        topics.map(|topic| format!("kafka.topic={topic};kafka.producer.max.request.size=60000"));
    let configuration = flows(&[
        [&tail("1.json"), MEMORY, &sink(broker, &for_sink)],
        [&tail("2.json"), &channel(broker, &format!("{for_channel};parseAsFlumeEvent=false")), ""],
    ]);
    let agent = scratch.agent_with("a", &configuration, WITH_METRICS);
    agent.expect_metric("CHANNEL.c1", "EventTakeSuccessCount", 452);
    agent.expect_metric("CHANNEL.c2", "EventPutSuccessCount", 452);
    for topic in topics {
        assert_eq!(text(&broker.read(topic, 450)), numbered(0..450));
    }
    let dirty = scratch.read("a.state/dirty.jsonl");
    let reasons = ["\n", "29 KiB is over the broker's limit", "68 KiB is over `max.request.size`"];
    assert_eq!(reasons.map(|reason| dirty.matches(reason).count()), [4, 2, 2]);
}

#[test]
fn headers_direct_an_event_and_one_that_cannot_go_is_dirty() {
    let broker = &*BROKER.get();
    let scratch = Scratch::new();
    broker.create_topic("app-web-2024", 3, &[]);
    broker.create_topic("app-other", 1, &[]);
    broker.create_topic("app-garbled", 1, &[]);
    broker.write("app-garbled", "not Avro\n");
    let usual = [("kind", "web"), ("when", "1709615229123")];
    let with = |name, value| [usual[0], usual[1], (name, value)].to_vec();
    let events = [
        ("placed", with("place", "2")),
        ("redirected", with("to", "app-other")),
        ("no number", with("place", "two")),
        ("no such partition", with("place", "7")),
        ("no name", with("to", "a b")),
    ];
    broker.create_topic("mixed", 1, &[]);
    broker.write_records("mixed", events.iter().map(|(body, headers)| KafkaRecord::new(body, headers)));
    let copies = "header.kind=kind;header.timestamp=when;header.place=place;header.to=to";
    let directed =
        "kafka.topic=app-%{kind}-%Y;topicHeader=to;partitionIdHeader=place;useFlumeEventFormat=true";
    let pattern = format!(
        "kafka.topics.regex=app-\\\\w+(-\\\\d+)?;groupId=pattern;useFlumeEventFormat=true;{EARLIEST}"
    );
    let configuration = flows(&[
        [
            &source(broker, &format!("kafka.topics=mixed;groupId=mixed;{copies};{EARLIEST}")),
            MEMORY,
            &sink(broker, directed),
        ],
        [&source(broker, &format!("{pattern};kafka.consumer.metadata.max.age.ms=1000")), MEMORY, ROLL],
    ]);
    let agent = scratch.agent_with("a", &configuration, WITH_METRICS);
    agent.expect_metric("CHANNEL.c1", "EventTakeSuccessCount", 5);
    assert_eq!(Vec::from_iter(broker.read("app-web-2024", 1).iter().map(|record| record.partition)), [2]);
    assert_eq!(broker.count("app-other"), 1);
    for topic in ["app-late", "not-app-late"] {
        broker.create_topic(topic, 1, &[]);
        // An event without headers, whose body has four bytes.
        broker.write(topic, &format!("\0\x08{}\n", &topic[..4]));
    }
    assert_eq!(
        sorted(scratch.expect_every_line(&["out"], "placed\nredirected\napp-\n")),
        "app-\nplaced\nredirected\n"
    );
    wait_until("the unreadable record is behind the group", || {
        broker.committed("pattern", "app-garbled") == 1
    });
    let dirty = scratch.read("a.state/dirty.jsonl");
    for reason in [
        "`two`, which is not a number",
        "no such partition",
        "`a b` is not a topic's name",
        "not in Flume's event format",
    ] {
        assert!(dirty.contains(reason), "{reason}: {dirty}");
    }
}

#[test]
fn the_example_runs() {
    let broker = &*BROKER.get();
    let scratch = Scratch::new();
    broker.create_topic("logs", 1, &[]);
    scratch.write("logs/app.log", numbered(0..5000));
    let _agents = ["edge", "archive"].map(|name| {
        let mut command = scratch.command(FLUMEN);
        command.args(["agent", "-n", name, "-f", concat!(env!("CARGO_MANIFEST_DIR"), "/conf/kafka.conf")]);
        command.args(["-Dflume.root.logger=INFO,console", &format!("-Dbrokers={}", broker.address())]);
        Process::spawn(name, command)
    });
    scratch.expect_output_in("archive", numbered(0..5000));
}

#[test]
fn a_binary_key_and_header_pass_unchanged() {
    let broker = &*BROKER.get();
    let (scratch, port) = (Scratch::new(), free_port());
    broker.create_topic("binary", 1, &[]);
    let reading = format!("kafka.topics=binary;header.trace=id;{EARLIEST}");
    let as_strings =
        "kafka.consumer.key.deserializer=org.apache.kafka.common.serialization.StringDeserializer";
    let [exact, replaced] = ["exact", "replaced"].map(|name| roll(name) + ";sink.serializer=header_and_text");
    let configuration = flows(&[
        [&rpc_source("http", port), MEMORY, &sink(broker, "kafka.topic=binary;header.trace=id")],
        [&source(broker, &format!("{reading};groupId=exact")), MEMORY, &exact],
        [&source(broker, &format!("{reading};groupId=replaced;{as_strings}")), MEMORY, &replaced],
    ]);
    let _agent = scratch.agent("a", &configuration);
    let event = r#"[{"headers": {"key_base64": "a/8=", "trace_base64": "/gE="}, "body": "x"}]"#;
    assert_eq!(http_request(port, "POST /", event).0, 200);
    let shown = |directory| {
        wait_until("it has come back", || scratch.output(directory).ends_with(b"x\n"));
        String::from_utf8(scratch.output(directory)).unwrap()
    };
    let exact = shown("exact");
    assert!(exact.starts_with("{key_base64=a/8=, ") && exact.contains("trace_base64=/gE="), "{exact}");
    assert!(shown("replaced").starts_with("{key=k\u{fffd}, "));
}
