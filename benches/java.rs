//! The jobs with a Java class in them. Both sides run the same class on the same installation, with the same options.

#[allow(dead_code, reason = "the rest is for the tests")]
#[path = "../tests/interop/java/installation.rs"]
mod installation;
#[path = "../tests/interop/java/plugin_jars.rs"]
mod plugin_jars;
#[allow(dead_code, reason = "the rest is for the tests")]
#[path = "../tests/interop/java/processes.rs"]
mod processes;

use std::io::Write;
use std::time::Duration;

use self::installation::Installation;
use self::processes::child_jvm;
use crate::measure::*;
use crate::shipping::{LARGE_MEMORY, roll_sink, tail_source};
use crate::support::*;

const JSON_FILTER: &str = "interceptors=i;interceptors.i.type=bench.JsonFilter";

pub fn interceptor() {
    let configuration = flow(&format!("{};{JSON_FILTER}", tail_source()), LARGE_MEMORY, &roll_sink());
    run(Job { lines: 3_000_000, has_filter: true, port: None }, &configuration);
}

/// Flume's netcat source hands each line to the interceptor by itself.
pub fn netcat() {
    let port = free_port();
    let source = format!("type=netcat;bind=127.0.0.1;port={port};ack-every-event=false;{JSON_FILTER}");
    run(
        Job { lines: 1_000_000, has_filter: true, port: Some(port) },
        &flow(&source, LARGE_MEMORY, &roll_sink()),
    );
}

pub fn source() {
    let configuration = flow("type=bench.LineSource;file=in/access.log", LARGE_MEMORY, &roll_sink());
    run(Job { lines: 200_000, has_filter: false, port: None }, &configuration);
}

pub fn sink() {
    let configuration = flow(&tail_source(), LARGE_MEMORY, &format!("{};runtime=java", roll_sink()));
    run(Job { lines: 3_000_000, has_filter: false, port: None }, &configuration);
}

struct Job {
    lines: u64,
    /// Then one line in a hundred is not JSON.
    has_filter: bool,
    /// Where the lines are sent, if the source does not read them.
    port: Option<u16>,
}

fn run(job: Job, configuration: &str) {
    let installation = Installation::new().plugin("bench").only_options("-Xmx256m");
    let scratch = installation.scratch();
    let mut input = String::new();
    let mut expected = String::new();
    for number in 0..job.lines {
        let line = json_line(number);
        if job.has_filter && number % 100 == 7 {
            input += &line.replace('}', " ");
        } else {
            input += &line;
            expected += &line;
        }
    }
    scratch.write("in/access.log", &input);
    compare(["events/s", "CPU us per event", "peak MB"], |contestant| {
        // Flume's file_roll does not make it.
        std::fs::create_dir(scratch.path("out")).unwrap();
        let agent = match contestant {
            Contestant::Flumen => installation.flumen(&scratch, configuration),
            Contestant::Flume => installation.flume(&scratch, configuration),
        };
        let figures = std::thread::scope(|scope| {
            if let Some(port) = job.port {
                let input = &input;
                scope.spawn(move || connect(port).write_all(input.as_bytes()).unwrap());
            }
            measure(&scratch, &agent, expected.len() as u64)
        });
        drop(agent);
        assert!(scratch.output("out") == expected.as_bytes(), "the output is not the input");
        for directory in ["out", "state", "a.state"] {
            let _ = std::fs::remove_dir_all(scratch.path(directory));
        }
        figures
    });
}

/// CPU time and memory are those of the agent and its JVM together.
fn measure(scratch: &Scratch, agent: &Process, bytes: u64) -> [f64; 3] {
    let step = Duration::from_millis(2);
    let (start, head_start) = reached(scratch, 1, step);
    let pids = Vec::from_iter(child_jvm(agent).into_iter().chain([agent.pid()]));
    let cpu = || pids.iter().map(|pid| cpu_seconds_of(*pid)).sum::<f64>();
    let cpu_before = cpu();
    let (end, _) = reached(scratch, bytes, step);
    let events = ((bytes - head_start) / LINE_BYTES) as f64;
    let peak = pids.iter().map(|pid| memory_of(*pid, "VmHWM")).sum::<u64>();
    [events / (end - start).as_secs_f64(), (cpu() - cpu_before) * 1e6 / events, peak as f64 / 1e6]
}

fn json_line(number: u64) -> String {
    let start = format!(
        r#"{{"ts":{},"user":"u{}","page":"/item/{number}","status":200,"tags":["a","b"],"agent":"Mozilla/5.0 "#,
        1_709_615_229_000 + number,
        number % 9973
    );
    format!("{start:x<0$}\"}}\n", LINE_BYTES as usize - 3)
}
