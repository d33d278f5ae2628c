//! Flume and flumen run the same file, and each reads what the other wrote.

use super::*;

const EVENTS: u64 = 200;

#[test]
fn both_write_the_same_records_and_read_each_others() {
    let broker = &*BROKER.get();
    let scratch = Scratch::new();
    scratch.write("in/a.log", numbered(0..EVENTS));
    broker.create_topic("seed", 1, &[]);
    let seed = |number: u64| KafkaRecord {
        key: Some(if number == 0 { String::new() } else { format!("键{}", number * 7919) }),
        ..KafkaRecord::new(&format!("body {number}"), &[("trace", "first"), ("trace", &format!("t{number}"))])
    };
    broker.write_records("seed", (0..EVENTS).map(seed));
    for side in ["flume", "flumen"] {
        broker.create_topic(&format!("{side}-sink"), 7, &[]);
        broker.create_topic(&format!("{side}-channel"), 1, &[]);
    }
    let configuration = |own: &str, other: &str| {
        let read = |topic: &str, settings: &str| {
            source(
                broker,
                &format!("kafka.topics={topic};kafka.consumer.group.id={own}-{topic};{EARLIEST};{settings}"),
            )
        };
        let written = format!(
            "kafka.topic={own}-sink;allowTopicOverride=false;useFlumeEventFormat=true;timestampHeader=timestamp;header.traceId=copy"
        );
        flows(&[
            [&read("seed", "header.traceId=trace"), MEMORY, &sink(broker, &written)],
            [
                &read(&format!("{other}-sink"), "useFlumeEventFormat=true"),
                MEMORY,
                &format!("{};sink.serializer=header_and_text", roll(&format!("{own}-events"))),
            ],
            [
                &TAIL
                    .replace("positions", own)
                    .replace("=in/", &format!("={}/", scratch.path("in").display())),
                &channel(broker, &format!("kafka.topic={own}-channel;kafka.consumer.group.id={own}-writer")),
                "",
            ],
            [
                "",
                &channel(broker, &format!("kafka.topic={other}-channel;kafka.consumer.group.id={own}")),
                &roll(&format!("{own}-lines")),
            ],
        ])
    };
    let _flume = scratch.flume_from("flume-stores", "flume", &configuration("flume", "flumen"), SMALL_JVM);
    let _flumen = scratch.agent("flumen", &configuration("flumen", "flume"));

    // The values differ in the order of their headers, and are compared below.
    let [theirs, ours] = ["flume-sink", "flumen-sink"].map(|topic| {
        let mut records = broker.read(topic, EVENTS);
        for record in records.iter_mut() {
            record.value.sort();
        }
        records.sort_by_key(|record| record.key.clone());
        records
    });
    assert_eq!(ours, theirs);
    assert_eq!(HashSet::<_>::from_iter(ours.iter().map(|record| record.partition)).len(), 7);

    let [theirs, ours] = ["flume-events", "flumen-events"].map(|directory| {
        let text = || String::from_utf8(scratch.output(directory)).unwrap_or_default();
        wait_until(directory, || text().matches('\n').count() as u64 >= EVENTS);
        let event = |line: &str| {
            let (headers, body) = line.split_once("} ").unwrap();
            sorted(headers[1..].split(", ").chain([body]).map(String::from).collect())
        };
        sorted(text().lines().map(event).collect())
    });
    assert_eq!(ours, theirs);
    assert!(
        ours.contains("body 5\nkey=键39595\noffset=5\npartition=0\ntimestamp=")
            && ours.contains("topic=seed\ntraceId=t5\n")
    );
    for directory in &["flume-lines", "flumen-lines"] {
        scratch.expect_output_in(directory, numbered(0..EVENTS));
    }
}
