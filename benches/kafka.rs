//! Log lines into a real broker and out of it, in topics of three partitions.

use std::time::{Duration, Instant};

use crate::measure::*;
use crate::shipping::{LARGE_MEMORY, roll_sink, tail_source};
use crate::support::*;

const LINES: u64 = 1_500_000;
const PARTITIONS: i32 = 3;
const ACKS: &str = "kafka.producer.acks=all;kafka.producer.enable.idempotence=true";
const FIGURES: [&str; 3] = ["events/s", "CPU us per event", "peak MB"];

/// Both sides have `acks = all` with idempotence. That is flumen's default, and Flume has to be told.
pub fn sink() {
    let (scratch, broker, expected) = set_up();
    let mut topics = (0..).map(|round| format!("round{round}"));
    compare(FIGURES, |contestant| {
        let topic = topics.next().unwrap();
        broker.create_topic(&topic, PARTITIONS, &[]);
        let figures = measure(&scratch, contestant, &writer(&broker, &topic), broker.counter(&topic));
        let mut checksum = 0;
        broker.scan(&topic, |record| checksum += u64::from(crc32c::crc32c(&record.value)));
        assert_eq!(checksum, expected, "the topic is not the input");
        clean(&scratch);
        figures
    });
}

pub fn source() {
    let (scratch, broker, expected) = set_up();
    let mut groups = 0..;
    compare(FIGURES, |contestant| {
        let group = groups.next().unwrap();
        let settings = format!(
            "kafka.topics=lines;kafka.consumer.group.id=round{group};kafka.consumer.auto.offset.reset=earliest"
        );
        let configuration = flow(&broker.component(KAFKA_SOURCE, &settings), LARGE_MEMORY, &roll_sink());
        let figures = measure(&scratch, contestant, &configuration, || {
            reached(&scratch, 0, Duration::ZERO).1 / LINE_BYTES
        });
        assert_eq!(checksum_of_lines(&scratch.output("out")), expected, "the output is not the topic");
        clean(&scratch);
        figures
    });
}

/// Writes the input to the topic `lines` and reads it back, which also warms the broker up.
fn set_up() -> (Scratch, Broker, u64) {
    let (scratch, broker) = (Scratch::new(), Broker::start_with(LARGE_JVM));
    write_access_log(&scratch, LINES);
    broker.create_topic("lines", PARTITIONS, &[]);
    measure(&scratch, Contestant::Flumen, &writer(&broker, "lines"), broker.counter("lines"));
    broker.scan("lines", drop);
    clean(&scratch);
    let checksum = checksum_of_lines(&scratch.output("in"));
    (scratch, broker, checksum)
}

fn writer(broker: &Broker, topic: &str) -> String {
    flow(
        &tail_source(),
        LARGE_MEMORY,
        &broker.component(KAFKA_SINK, &format!("kafka.topic={topic};flumeBatchSize=1000;{ACKS}")),
    )
}

/// The same in any order, since partitions have none between them.
fn checksum_of_lines(text: &[u8]) -> u64 {
    text.split(|byte| *byte == b'\n').map(|line| u64::from(crc32c::crc32c(line))).sum()
}

/// The clock runs from the first event out to the last.
fn measure(
    scratch: &Scratch,
    contestant: Contestant,
    configuration: &str,
    delivered: impl Fn() -> u64,
) -> [f64; 3] {
    let agent = [match contestant {
        Contestant::Flumen => scratch.agent("a", configuration),
        Contestant::Flume => scratch.flume_from("flume-stores", "a", configuration, LARGE_JVM),
    }];
    let [first, last] = [1, LINES].map(|least| {
        let count = wait_for(|| {
            Some(delivered()).filter(|count| *count >= least).ok_or(format!("fewer than {least} arrive"))
        });
        (Instant::now(), cpu_seconds(&agent), count)
    });
    let events = (last.2 - first.2) as f64;
    [events / (last.0 - first.0).as_secs_f64(), (last.1 - first.1) * 1e6 / events, megabytes(&agent, "VmHWM")]
}
