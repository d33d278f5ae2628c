//! What it costs to be watched.

use std::fs;
use std::time::{Duration, Instant};

use crate::measure::*;
use crate::shipping::{LARGE_MEMORY, LINES, roll_sink, tail_source};
use crate::support::*;

fn start(scratch: &Scratch, configuration: &str, options: &str) -> Process {
    let agent = scratch.agent_with("a", configuration, options);
    agent.expect_log("flumen attach");
    agent
}

fn attach(scratch: &Scratch) -> Terminal {
    let console = Terminal::open_with(scratch, "attach --state-dir a.state", (160, 50), &[]);
    console.expect("Flows");
    console
}

/// The hop job with a tap that searches every event at the collector, and finds none. History and senders
/// are always on, so the other side is `BASELINE`, a build without them, or else this one without the tap.
pub fn tapped_hop() {
    let (scratch, port) = (Scratch::new(), free_port());
    let collector = flow(&rpc_source("avro", port), LARGE_MEMORY, &roll_sink());
    let edge = flow(&tail_source(), LARGE_MEMORY, &format!("{};batch-size=1000", rpc_sink("avro", port)));
    let baseline = std::env::var("BASELINE").unwrap_or_else(|_| FLUMEN.into());
    write_access_log(&scratch, LINES);
    print_cost(|is_watched| {
        let program = if is_watched { FLUMEN } else { &baseline };
        let collector = scratch.agent_through(scratch.command(program), "collector", &collector, "");
        collector.expect_log("source r1 started");
        let tap = is_watched.then(|| {
            let mut ctl = scratch.command(FLUMEN);
            ctl.args([
                "ctl",
                "--state-dir",
                "collector.state",
                "tap",
                "r1",
                "--wait",
                "--regex",
                "order-[0-9]+",
            ]);
            let tap = Process::spawn("tap", ctl);
            tap.expect_log("searching");
            tap
        });
        let edge = scratch.agent_through(scratch.command(program), "edge", &edge, "");
        let step = Duration::from_millis(2);
        let (start, head_start) = reached(&scratch, 1, step);
        let (end, _) = reached(&scratch, LINES * LINE_BYTES, step);
        drop((tap, edge, collector));
        clean(&scratch);
        (LINES - head_start / LINE_BYTES) as f64 / (end - start).as_secs_f64()
    });
}

/// The tail job alone and with a console attached.
pub fn console() {
    let (scratch, configuration) = (Scratch::new(), flow(&tail_source(), LARGE_MEMORY, &roll_sink()));
    write_access_log(&scratch, LINES);
    let run = |is_watched: bool| {
        scratch.rename("in/access.log", "in/waiting");
        let agent = start(&scratch, &configuration, "");
        let console = is_watched.then(|| attach(&scratch));
        scratch.rename("in/waiting", "in/access.log");
        let step = Duration::from_millis(2);
        let (start, head_start) = reached(&scratch, 1, step);
        let (end, _) = reached(&scratch, LINES * LINE_BYTES, step);
        drop((agent, console));
        clean(&scratch);
        (LINES - head_start / LINE_BYTES) as f64 / (end - start).as_secs_f64()
    };
    print_cost(run);

    fs::remove_file(scratch.path("in/access.log")).unwrap();
    let agent = start(&scratch, &configuration, "");
    let share = |pids: &[u32]| {
        let busy = || pids.iter().map(|pid| busy_seconds(*pid)).sum::<f64>();
        let (started, before) = (Instant::now(), busy());
        for number in 0..50 {
            scratch.append("in/a.log", numbered(0..number));
            std::thread::sleep(Duration::from_millis(100));
        }
        (busy() - before) / started.elapsed().as_secs_f64() * 100.0
    };
    let (alone, console) = (share(&[agent.pid()]), attach(&scratch));
    println!(
        "  CPU on a trickle, of one core: {alone:.2}% alone, {:.2}% with the console's own",
        share(&[agent.pid(), console.pid()])
    );
}

/// 201 components whose history is full after two minutes, with a console attached and a busy timeline.
pub fn history() {
    let (scratch, flows) = (Scratch::new(), 0..67);
    let configuration = many_flows(flows.end, &rpc_source("avro", 0));
    let agent = [start(&scratch, &configuration, "--history 2")];
    let (_console, started) = (attach(&scratch), Instant::now());
    let mut sinks = flows.cycle();
    for minute in 1..=6 {
        while started.elapsed() < Duration::from_secs(minute * 60) {
            let sink = sinks.next().unwrap();
            for verb in ["pause", "resume"] {
                assert_eq!(scratch.run(&format!("ctl {verb} k{sink}")).0, 0);
                std::thread::sleep(Duration::from_millis(500));
            }
        }
        println!("  resident MB after {minute} min{:>10.2}", megabytes(&agent, "VmRSS"));
    }
}
