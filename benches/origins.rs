//! What it costs to deliver exactly once. That is always on, so the other side is `BASELINE`, a build without it.

use std::time::Duration;

use crate::measure::*;
use crate::shipping::{DURABLE_LINES, LARGE_MEMORY, LINES, roll_sink, tail_source};
use crate::support::*;

pub fn cost() {
    let Ok(baseline) = std::env::var("BASELINE") else {
        return println!("  needs BASELINE=PROGRAM, a build that keeps no origins");
    };
    let port = free_port();
    let collector = flow(&rpc_source("avro", port), LARGE_MEMORY, &roll_sink());
    let sender = flow(&tail_source(), LARGE_MEMORY, &format!("{};batch-size=1000", rpc_sink("avro", port)));
    println!(" tail");
    compare_builds(&baseline, LINES, None, &flow(&tail_source(), LARGE_MEMORY, &roll_sink()));
    println!(" hop");
    compare_builds(&baseline, LINES, Some(&collector), &sender);
    println!(" durable");
    compare_builds(&baseline, DURABLE_LINES, None, &flow(TAIL, FILE, ROLL));
}

fn compare_builds(baseline: &str, lines: u64, collector: Option<&str>, edge: &str) {
    let scratch = Scratch::new();
    let checksum = write_access_log(&scratch, lines);
    print_cost(|keeps_origins| {
        let program = if keeps_origins { FLUMEN } else { baseline };
        let start =
            |name, configuration| scratch.agent_through(scratch.command(program), name, configuration, "");
        let collector = collector.map(|configuration| start("collector", configuration));
        if let Some(collector) = &collector {
            collector.expect_log("source r1 started");
        }
        let edge = start("edge", edge);
        let step = Duration::from_millis(2);
        let (began, head_start) = reached(&scratch, 1, step);
        let (ended, _) = reached(&scratch, lines * LINE_BYTES, step);
        drop((edge, collector));
        assert_eq!(crc32c::crc32c(&scratch.output("out")), checksum, "the output is not the input");
        clean(&scratch);
        (lines - head_start / LINE_BYTES) as f64 / (ended - began).as_secs_f64()
    });
}
