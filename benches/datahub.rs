//! Rows like those of the plug-in's guide, from a file into the DataHub emulator.

use std::fs;

use crate::measure::*;
use crate::shipping::{LARGE_MEMORY, tail_source};
use crate::support::*;

/// So many rows warm the JVM up, and then as many are measured.
const ROWS: u64 = 1_000_000;

/// The Java side is only the SDK, fed by a plain loop, with none of Flume around it.
pub fn run() {
    let scratch = Scratch::new();
    let mut random = fastrand::Rng::with_seed(1);
    let row = |id: u64| {
        let name: String = std::iter::repeat_with(|| random.alphanumeric()).take(40).collect();
        let [salary, decimal] = [(); 2].map(|()| format!("1254275.{:010}", random.u64(..10_000_000_000)));
        // A double has fewer digits than that.
        let salary: f64 = salary.parse().unwrap();
        format!("{id},{name},{},{salary},{},{decimal}\n", id.is_multiple_of(2), 1_573_206_062_763 + id)
    };
    scratch.write("rows", String::from_iter((0..ROWS).map(row)));
    for compression in ["none", "deflate"] {
        println!("  protobuf, compressType = {compression}");
        compare_with("Java SDK", ["records/s", "CPU us per record", "peak MB"], |is_ours| {
            write(&scratch, compression, is_ours)
        });
    }
}

fn write(scratch: &Scratch, compression: &str, is_ours: bool) -> [f64; 3] {
    let hub = scratch.hub("lab/rows", &format!("--columns {GUIDE_COLUMNS} --shards 4 --memory 16"));
    let writer = [if is_ours {
        let sink = hub.component(&format!(
            "serializer=DELIMITED;serializer.fieldnames={GUIDE_NAMES};datahub.compressType={compression}"
        ));
        scratch.agent_with("a", &flow(&tail_source(), LARGE_MEMORY, &sink), WITH_METRICS)
    } else {
        hub.sdk(Sdk::Java, LARGE_JVM, &format!("pb-{compression} write in/1.log in/2.log never"))
    }];
    let [_warm_up, [seconds, cpu]] = [1, 2].map(|round| {
        fs::copy(scratch.path("rows"), scratch.path("in/next")).unwrap();
        let (start, cpu_before) = (std::time::Instant::now(), cpu_seconds(&writer));
        scratch.rename("in/next", &format!("in/{round}.log"));
        match is_ours {
            true => writer[0].expect_metric("SINK.k1", "EventDrainSuccessCount", round * ROWS),
            false => drop(writer[0].expect_log(&format!("wrote in/{round}.log"))),
        }
        [start.elapsed().as_secs_f64(), cpu_seconds(&writer) - cpu_before]
    });
    let peak = megabytes(&writer, "VmHWM");
    drop(writer);
    assert!(hub.run("read").contains(&format!("[\"{}\",", ROWS - 1)), "the last row is not in the topic");
    for name in &["in/1.log", "in/2.log", "state/positions.json"] {
        drop(fs::remove_file(scratch.path(name)));
    }
    [ROWS as f64 / seconds, cpu * 1e6 / ROWS as f64, peak]
}
