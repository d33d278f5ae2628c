//! What every job shares: the two contestants, the input, and the table of results.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::time::{Duration, Instant};

use crate::support::{MEMORY, Process, Scratch, keys};

pub const LINE_BYTES: u64 = 200;
pub const LARGE_JVM: &str = "-Xms1g -Xmx1g -XX:+UseParallelGC";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Contestant {
    Flumen,
    Flume,
}

impl Contestant {
    pub fn start(self, scratch: &Scratch, name: &str, configuration: &str, jvm_options: &str) -> Process {
        match self {
            Self::Flumen => scratch.agent(name, configuration),
            Self::Flume => scratch.flume_with(name, configuration, jvm_options),
        }
    }
}

/// How often each side runs. `RUNS=1` gives a quick look.
pub fn runs() -> usize {
    std::env::var("RUNS").ok().and_then(|runs| runs.parse().ok()).unwrap_or(3)
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Runs both sides in turn, and prints the median of each figure with the ratio of flumen's to Flume's.
pub fn compare<const N: usize>(figures: [&str; N], mut run: impl FnMut(Contestant) -> [f64; N]) {
    compare_with("Flume", figures, |is_ours| {
        run(if is_ours { Contestant::Flumen } else { Contestant::Flume })
    });
}

/// As `compare`, beside another peer. `run` is told whether it is flumen's turn.
pub fn compare_with<const N: usize>(peer: &str, figures: [&str; N], mut run: impl FnMut(bool) -> [f64; N]) {
    let results: Vec<_> = (0..runs()).map(|_| [run(true), run(false)]).collect();
    println!("  {:28}{:>14}{:>14}{:>10}", "", "flumen", peer, "ratio");
    for (index, figure) in figures.iter().enumerate() {
        let [ours, theirs] =
            [0, 1].map(|side| median(results.iter().map(|pair| pair[side][index]).collect()));
        let ratio =
            if ours >= theirs { format!("{:.1}", ours / theirs) } else { format!("1/{:.1}", theirs / ours) };
        let decimals = if ours.max(theirs) < 10_000.0 { 2 } else { 0 };
        println!("  {figure:28}{ours:>14.decimals$}{theirs:>14.decimals$}{ratio:>10}");
    }
}

/// Writes `in/access.log`, and gives its checksum.
pub fn write_access_log(scratch: &Scratch, lines: u64) -> u32 {
    let (mut file, mut checksum) = (BufWriter::new(File::create(scratch.path("in/access.log")).unwrap()), 0);
    for number in 0..lines {
        let start = format!(
            "192.0.2.{} - - [05/Mar/2024:05:07:09 +0000] \"GET /item/{number} HTTP/1.1\" 200 {} \"-\" \"Mozilla/5.0 ",
            number % 250,
            number % 9973
        );
        let line = format!("{start:x<0$}\"\n", LINE_BYTES as usize - 2);
        checksum = crc32c::crc32c_append(checksum, line.as_bytes());
        file.write_all(line.as_bytes()).unwrap();
    }
    file.into_inner().unwrap().sync_all().unwrap();
    checksum
}

/// Removes everything but the input.
pub fn clean(scratch: &Scratch) {
    for path in scratch.files(".").iter().filter(|path| path.is_dir() && !path.ends_with("in")) {
        fs::remove_dir_all(path).unwrap();
    }
}

/// Waits until `out/` holds so many bytes, looking every `step`. Gives the time and the bytes then.
pub fn reached(scratch: &Scratch, bytes: u64, step: Duration) -> (Instant, u64) {
    let deadline = Instant::now() + Duration::from_secs(600);
    loop {
        let size: u64 =
            scratch.files("out").iter().map(|path| path.metadata().map_or(0, |file| file.len())).sum();
        if size >= bytes {
            return (Instant::now(), size);
        }
        assert!(Instant::now() < deadline, "the output stays at {size} of {bytes} bytes");
        std::thread::sleep(step);
    }
}

/// User and system time so far, summed.
pub fn cpu_seconds(processes: &[Process]) -> f64 {
    processes.iter().map(|process| cpu_seconds_of(process.pid())).sum()
}

pub fn cpu_seconds_of(pid: u32) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let after_name = stat.rsplit_once(')').unwrap().1.split_whitespace();
    let ticks: f64 = after_name.skip(11).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum();
    ticks / rustix::param::clock_ticks_per_second() as f64
}

pub fn megabytes(processes: &[Process], figure: &str) -> f64 {
    processes.iter().map(|process| process.memory(figure)).sum::<u64>() as f64 / 1e6
}

/// To the nanosecond, for a process that uses less than the clock's tick.
pub fn busy_seconds(pid: u32) -> f64 {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let times = threads.filter_map(|thread| fs::read_to_string(thread.path().join("schedstat")).ok());
    times.map(|line| line.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9).sum()
}

/// An agent `a1` with so many flows side by side, which discard their events.
pub fn many_flows(count: u64, source: &str) -> String {
    let list = |letter: char| (0..count).map(|number| format!("{letter}{number} ")).collect::<String>();
    let mut configuration =
        format!("a1.sources={}\na1.channels={}\na1.sinks={}\n", list('r'), list('c'), list('k'));
    for number in 0..count {
        configuration += &keys(&format!("sources.r{number}"), &format!("{source};channels=c{number}"));
        configuration += &keys(&format!("channels.c{number}"), MEMORY);
        configuration += &keys(&format!("sinks.k{number}"), &format!("type=null;channel=c{number}"));
    }
    configuration
}

/// Runs a job without and with some feature, in turn. The difference is small, so there are many runs.
pub fn print_cost(run: impl Fn(bool) -> f64) {
    // Which goes first alternates, so that neither always finds the disk as the other left it.
    let pair = |round: usize| {
        let mut rates = [0.0; 2];
        for side in [round % 2, 1 - round % 2] {
            rates[side] = run(side == 1);
        }
        rates
    };
    let pairs: Vec<_> = (0..runs() * 6).map(pair).collect();
    let [without, with] = [0, 1].map(|side| median(pairs.iter().map(|pair| pair[side]).collect()));
    let mut costs: Vec<_> = pairs.iter().map(|[without, with]| (1.0 - with / without) * 100.0).collect();
    costs.sort_by(f64::total_cmp);
    let [low, middle, high] = [1, 2, 3].map(|quarter| costs[costs.len() * quarter / 4]);
    println!("  events/s: {without:.0} without, {with:.0} with");
    println!("  cost over {} pairs: median {middle:.1}%, quartiles {low:.1}% and {high:.1}%", costs.len());
}
