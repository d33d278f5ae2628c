//! A GoldenGate initial load into Kafka, and one very large transaction.

use std::fs::{self, File};
use std::io::Write;
use std::time::{Duration, Instant};

use crate::measure::*;
use crate::support::*;

/// The size of the load in the guide.
const ROWS: usize = 5_400_000;
const TRANSACTION: usize = 1_000_000;
const PRODUCER: &str =
    "acks=all\nbatch.size=131072\nlinger.ms=5\nbuffer.memory=33554432\nenable.idempotence=true\n";

/// Rows of one size, in transactions of `per_transaction`.
fn write_trail(scratch: &Scratch, name: &str, rows: usize, per_transaction: usize) {
    let mut file = File::create(scratch.path(&format!("in/{name}000000000"))).unwrap();
    let mut scribe = Scribe::new();
    scribe.define(1, &format!("SHOP.{name}"), STOCK);
    for first in (0..rows).step_by(per_transaction) {
        scribe.transaction(first..first + per_transaction, |scribe, place, row| {
            let (key, amount) = (format!("A-{row:09}"), 100_000 + row as i64 % 900_000);
            let note = Field::Text("Handle with care, and keep it dry");
            scribe.insert(
                1,
                place,
                &[
                    Field::Text(&key),
                    Field::Int(amount),
                    Field::Int(amount),
                    Field::Date("2024-03-09:08:14:58"),
                    note,
                ],
            );
        });
        file.write_all(&scribe.take()).unwrap();
    }
    file.sync_all().unwrap();
}

/// Beside Kafka's own producer benchmark, which sends as many messages of the same size and formats nothing.
pub fn load() {
    let scratch = Scratch::new();
    write_trail(&scratch, "FULL", ROWS, 1000);
    write_trail(&scratch, "PART", ROWS / 10, 1000);
    let (mut round, mut tenths) = (None, Vec::new());
    compare_with("Kafka's tool", ["rows/s", "CPU us per row", "peak MB"], |is_ours| {
        if !is_ours {
            let (broker, bytes) = round.take().unwrap();
            return kafkas_own(&scratch, &broker, bytes);
        }
        // A broker for each round, so that the disk holds only one round's messages. The tenth warms it up.
        let (broker, mut bytes) = (Broker::start_with(LARGE_JVM), 0);
        tenths.push(replicate(&scratch, &broker, "PART", ROWS / 10)[2]);
        broker.scan("PART", |record| bytes = record.value.len());
        let figures = replicate(&scratch, &broker, "FULL", ROWS);
        round = Some((broker, bytes));
        figures
    });
    println!("  {:28}{:>14.2}", "peak MB, a tenth of the rows", median(tenths));
}

/// From the start of the process to the last message's being in the topic.
fn replicate(scratch: &Scratch, broker: &Broker, name: &str, rows: usize) -> [f64; 3] {
    clean(scratch);
    let handler =
        "type=kafka;mode=op;format=json;topicMappingTemplate=${tableName};keyMappingTemplate=${tableName}";
    scratch.write_replicat("MAP *.*.*, TARGET *.*.*;", handler, 0);
    scratch.write(
        "dirprm/kafka-producer-default.properties",
        format!("bootstrap.servers={}\n{PRODUCER}", broker.address()),
    );
    broker.create_topic(name, 1, &[]);
    let (count, start) = (broker.counter(name), Instant::now());
    let replicat = [scratch.start(&format!("replicat dirprm/r.prm --exttrail in/{name}"))];
    while count() < rows as u64 {
        assert!(
            start.elapsed() < Duration::from_secs(600),
            "the topic stays at {} of {rows} messages",
            count()
        );
        std::thread::sleep(Duration::from_millis(50));
    }
    let figures = [
        rows as f64 / start.elapsed().as_secs_f64(),
        cpu_seconds(&replicat) * 1e6 / rows as f64,
        megabytes(&replicat, "VmHWM"),
    ];
    assert_eq!(count(), rows as u64);
    figures
}

/// The rate is the tool's own figure, which leaves out the start of its JVM.
fn kafkas_own(scratch: &Scratch, broker: &Broker, bytes: usize) -> [f64; 3] {
    broker.create_topic("peer", 1, &[]);
    // From a file, because making random bytes for each message would slow the tool down.
    scratch.write("payload", "x".repeat(bytes));
    let arguments = format!(
        "--topic peer --num-records {ROWS} --payload-file payload --throughput -1 --producer.config dirprm/kafka-producer-default.properties"
    );
    let mut java = scratch.java("kafka-tools", LARGE_JVM);
    java.arg("org.apache.kafka.tools.ProducerPerformance").args(arguments.split(' '));
    let (tool, mut usage) = ([Process::spawn("ProducerPerformance", java)], [0.0; 2]);
    let summary = loop {
        if let Some((_, summary)) = tool[0].log().split_once(&format!("{ROWS} records sent, ")) {
            break summary.to_owned();
        }
        let status = fs::read_to_string(format!("/proc/{}/status", tool[0].pid())).unwrap();
        match status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse::<f64>().ok())
        {
            Some(kilobytes) => usage = [cpu_seconds(&tool), kilobytes * 1024.0 / 1e6],
            None => drop(tool[0].expect_log(&format!("{ROWS} records sent, "))),
        }
        std::thread::sleep(Duration::from_millis(50));
    };
    assert_eq!(broker.count("peer"), ROWS as u64);
    [summary.split(' ').next().unwrap().parse().unwrap(), usage[0] * 1e6 / ROWS as f64, usage[1]]
}

/// Each operation is an event, sent over Avro to a flumen collector. The comparison is with small transactions.
pub fn transaction() {
    let (scratch, port) = (Scratch::new(), free_port());
    write_trail(&scratch, "HUGE", TRANSACTION, TRANSACTION);
    write_trail(&scratch, "MANY", TRANSACTION, 10);
    println!("  one transaction of {TRANSACTION} operations, beside as many in transactions of 10");
    compare_with("in tens", ["operations/s", "CPU us per operation", "peak MB"], |is_huge| {
        clean(&scratch);
        scratch.write_replicat("MAP *.*.*, TARGET *.*.*;", "format=json;mode=tx", port);
        scratch.append("dirprm/default-flume-rpc.properties", "batch-size=1000");
        let collector =
            scratch.agent_with("c", &flow(&rpc_source("avro", port), MEMORY, "type=null"), WITH_METRICS);
        drop(connect(port));
        let start = Instant::now();
        let replicat = [scratch.start(&format!(
            "replicat dirprm/r.prm --exttrail in/{}",
            if is_huge { "HUGE" } else { "MANY" }
        ))];
        collector.expect_metric("SOURCE.r1", "EventAcceptedCount", TRANSACTION as u64);
        [
            TRANSACTION as f64 / start.elapsed().as_secs_f64(),
            cpu_seconds(&replicat) * 1e6 / TRANSACTION as f64,
            megabytes(&replicat, "VmHWM"),
        ]
    });
}
