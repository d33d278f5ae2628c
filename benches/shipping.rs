//! The jobs that ship a log which is already written.

use std::time::Duration;

use crate::measure::*;
use crate::support::*;

pub const LINES: u64 = 3_000_000;
pub const DURABLE_LINES: u64 = 500_000;
pub const LARGE_MEMORY: &str = "type=memory;capacity=100000;transactionCapacity=1000";

pub fn tail_source() -> String {
    format!("{TAIL};batchSize=1000")
}

pub fn roll_sink() -> String {
    format!("{ROLL};sink.batchSize=1000")
}

pub fn tail() {
    ship(&Scratch::new(), LINES, None, &flow(&tail_source(), LARGE_MEMORY, &roll_sink()));
}

pub fn hop() {
    hop_over(&Scratch::new(), "avro", "", "");
}

pub fn thrift() {
    hop_over(&Scratch::new(), "thrift", "", "");
}

pub fn tls() {
    let scratch = Scratch::new();
    scratch.java_stores("server", "JKS", "");
    hop_over(
        &scratch,
        "avro",
        "ssl=true;keystore=server.keys;keystore-password=testpass",
        "ssl=true;truststore=server.trust",
    );
}

/// At the default batch size of 100.
pub fn durable() {
    ship(&Scratch::new(), DURABLE_LINES, None, &flow(TAIL, FILE, ROLL));
}

/// The collector syncs each batch before it answers.
pub fn durable_avro() {
    let port = free_port();
    let collector = flow(&rpc_source("avro", port), FILE, ROLL);
    ship(
        &Scratch::new(),
        DURABLE_LINES,
        Some((&collector, port)),
        &flow(TAIL, LARGE_MEMORY, &rpc_sink("avro", port)),
    );
}

fn hop_over(scratch: &Scratch, protocol: &str, source_settings: &str, sink_settings: &str) {
    let port = free_port();
    let collector =
        flow(&format!("{};{source_settings}", rpc_source(protocol, port)), LARGE_MEMORY, &roll_sink());
    let edge = flow(
        &tail_source(),
        LARGE_MEMORY,
        &format!("{};batch-size=1000;{sink_settings}", rpc_sink(protocol, port)),
    );
    ship(scratch, LINES, Some((&collector, port)), &edge);
}

/// The clock runs from the first byte out to the last, so a JVM's start does not count.
pub fn ship(scratch: &Scratch, lines: u64, collector: Option<(&str, u16)>, edge: &str) {
    let checksum = write_access_log(scratch, lines);
    compare(["events/s", "CPU us per event", "peak MB"], |contestant| {
        let mut agents = Vec::new();
        if let Some((configuration, port)) = collector {
            agents.push(contestant.start(scratch, "collector", configuration, LARGE_JVM));
            drop(connect(port));
        }
        agents.push(contestant.start(scratch, "edge", edge, LARGE_JVM));
        let step = Duration::from_millis(2);
        let ((start, head_start), cpu_before) = (reached(scratch, 1, step), cpu_seconds(&agents));
        let ((end, _), cpu_after) = (reached(scratch, lines * LINE_BYTES, step), cpu_seconds(&agents));
        let peak = megabytes(&agents, "VmHWM");
        drop(agents);
        assert_eq!(crc32c::crc32c(&scratch.output("out")), checksum, "the output is not the input");
        clean(scratch);
        let events = (lines - head_start / LINE_BYTES) as f64;
        [events / (end - start).as_secs_f64(), (cpu_after - cpu_before) * 1e6 / events, peak]
    });
}
