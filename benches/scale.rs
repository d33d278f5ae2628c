//! How time and memory follow the size of the job. There is no peer: flumen is compared with itself.

use std::time::{Duration, Instant};

use crate::connections;
use crate::measure::*;
use crate::shipping::{LARGE_MEMORY, roll_sink, tail_source};
use crate::support::*;

/// Gives seconds, and the peak in MB.
type Job = fn(u64) -> [f64; 2];

const JOBS: [(&str, u64, Job); 4] = [
    ("events", 500_000, events),
    ("files", 1000, files),
    ("connections", 200, |count| connections::serve(Contestant::Flumen, count)),
    ("flows", 20, flows),
];

pub fn tenfold() {
    for (what, count, job) in JOBS {
        let [small, large] = [count, count * 10].map(|count| {
            let results = Vec::from_iter((0..runs()).map(|_| job(count)));
            [0, 1].map(|figure| median(results.iter().map(|result| result[figure]).collect()))
        });
        let grown = |figure: usize, unit| {
            format!(
                "{:.2} to {:.2} {unit} ({:.1} times)",
                small[figure],
                large[figure],
                large[figure] / small[figure]
            )
        };
        println!("  {count} to {} {what}: {}, {}", count * 10, grown(0, "s"), grown(1, "MB"));
    }
}

fn events(count: u64) -> [f64; 2] {
    let scratch = Scratch::new();
    write_access_log(&scratch, count);
    tail(&scratch, count * LINE_BYTES)
}

fn files(count: u64) -> [f64; 2] {
    let (scratch, lines) = (Scratch::new(), numbered(0..100));
    for number in 0..count {
        scratch.write(&format!("in/{number}.log"), &lines);
    }
    tail(&scratch, count * lines.len() as u64)
}

fn tail(scratch: &Scratch, bytes: u64) -> [f64; 2] {
    let started = Instant::now();
    let agent = scratch.agent("a", &flow(&tail_source(), LARGE_MEMORY, &roll_sink()));
    let (ended, _) = reached(scratch, bytes, Duration::from_millis(2));
    [(ended - started).as_secs_f64(), megabytes(&[agent], "VmHWM")]
}

fn flows(count: u64) -> [f64; 2] {
    const EVENTS: u64 = 200_000;
    let (scratch, started) = (Scratch::new(), Instant::now());
    let source = format!("type=seq;batchSize=100;totalEvents={EVENTS}");
    let agent = scratch.agent_with("a", &many_flows(count, &source), WITH_METRICS);
    wait_until("all is delivered", || {
        let (metrics, all) = (agent.metrics(), EVENTS.to_string());
        (0..count).all(|number| metrics[format!("SINK.k{number}")]["EventDrainSuccessCount"] == all)
    });
    [started.elapsed().as_secs_f64(), megabytes(&[agent], "VmHWM")]
}

/// Fills a memory channel behind a paused sink, and lets it drain.
pub fn release() {
    const EVENTS: u64 = 3_000_000;
    let (scratch, channel) = (Scratch::new(), format!("{LARGE_MEMORY};capacity={EVENTS}"));
    write_access_log(&scratch, EVENTS);
    scratch.rename("in/access.log", "in/waiting");
    let agent = [scratch.agent_with("a", &flow(&tail_source(), &channel, "type=null"), WITH_METRICS)];
    wait_until("the sink is paused", || scratch.run("ctl pause k1").0 == 0);
    let before = megabytes(&agent, "VmRSS");
    scratch.rename("in/waiting", "in/access.log");
    agent[0].expect_metric("CHANNEL.c1", "ChannelSize", EVENTS);
    let full = megabytes(&agent, "VmRSS");
    scratch.run("ctl resume k1");
    agent[0].expect_metric("SINK.k1", "EventDrainSuccessCount", EVENTS);
    std::thread::sleep(Duration::from_secs(10));
    println!(
        "  resident MB: {before:.1} before, {full:.1} full, {:.1} ten seconds after",
        megabytes(&agent, "VmRSS")
    );
}
