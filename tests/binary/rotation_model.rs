//! Numbered lines are written while the log rotates in every way, and the agent is stopped, killed and held up.
//!
//! `FLUMEN_MODEL_SEEDS=100..200` runs other seeds.

use std::collections::HashMap;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use crate::support::*;

const STEPS: usize = 40;

struct Log<'a> {
    scratch: &'a Scratch,
    path: &'static str,
    /// What each file begins with.
    banner: String,
    is_padded: bool,
    /// What the current file holds.
    text: String,
    lines: u64,
    /// For each rotated file, newest first, whether it is compressed.
    rotated: Vec<bool>,
}

impl Log<'_> {
    fn open(&self, is_truncated: bool) -> File {
        File::options()
            .write(true)
            .create(true)
            .truncate(is_truncated)
            .open(self.scratch.path(self.path))
            .unwrap()
    }

    fn next_lines(&mut self, count: u64) -> String {
        let banner = if self.text.is_empty() { &self.banner } else { "" };
        self.lines += count;
        format!("{banner}{}", numbered(self.lines - count..self.lines))
    }

    fn write(&mut self, count: u64) {
        let (file, lines) = (self.open(false), self.next_lines(count));
        if self.is_padded {
            file.set_len(((self.text.len() + lines.len() + 1) as u64).next_multiple_of(64 << 10)).unwrap();
        }
        file.write_all_at(lines.as_bytes(), self.text.len() as u64).unwrap();
        self.text += &lines;
    }

    fn rotated_name(&self, number: usize, is_packed: bool) -> String {
        format!("{}.{number}{}", self.path, if is_packed { ".gz" } else { "" })
    }

    fn rotate(&mut self, by_copy: bool) {
        for (index, &is_packed) in self.rotated.iter().enumerate().rev() {
            self.scratch
                .rename(&self.rotated_name(index + 1, is_packed), &self.rotated_name(index + 2, is_packed));
        }
        let first = self.rotated_name(1, false);
        if by_copy {
            fs::copy(self.scratch.path(self.path), self.scratch.path(&first)).unwrap();
        } else {
            self.scratch.rename(self.path, &first);
        }
        self.open(true);
        self.rotated.insert(0, false);
        self.text.clear();
    }

    /// As gzip does it, which keeps the time of change.
    fn compress(&mut self, number: usize) {
        if self.rotated.get(number - 1) != Some(&false) {
            return;
        }
        let [plain, packed] =
            [false, true].map(|is_packed| self.scratch.path(&self.rotated_name(number, is_packed)));
        let file = File::create(packed).unwrap();
        file.write_all_at(&gzip(fs::read(&plain).unwrap()), 0).unwrap();
        file.set_modified(plain.metadata().unwrap().modified().unwrap()).unwrap();
        drop(file);
        fs::remove_file(plain).unwrap();
        self.rotated[number - 1] = true;
    }

    fn replace_with_longer_copy(&mut self, count: u64, is_in_place: bool) {
        let lines = self.next_lines(count);
        self.text += &lines;
        if is_in_place {
            self.scratch.write(self.path, &self.text);
        } else {
            self.scratch.write("copy.tmp", &self.text);
            self.scratch.rename("copy.tmp", self.path);
        }
    }
}

/// The steps and the logs so far, which a failure shows with the positions.
struct History<'a>(String, &'a Scratch);

impl Drop for History<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("{}{}", self.0, self.1.read("state/positions.json.flumen"));
        }
    }
}

fn run(seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let scratch = Scratch::new();
    let (pattern, path) =
        [("app.log", "in/app.log"), ("app.log.*", "in/app.log"), ("app.log", "pod/0.log")][seed as usize % 3];
    let has_kills = seed % 4 == 3;
    let banner = if random.bool() { "#".repeat(2000) + "\n" } else { String::new() };
    let is_padded = random.u8(..4) == 0;
    let mut log = Log {
        scratch: &scratch,
        path,
        banner,
        is_padded,
        text: String::new(),
        lines: 0,
        rotated: Vec::new(),
    };
    scratch.write(path, "");
    if path != "in/app.log" {
        std::os::unix::fs::symlink(scratch.path(path), scratch.path("in/app.log")).unwrap();
    }
    let source = format!("{TAIL};filegroups.g=in/{pattern};writePosInterval=100");
    let configuration = flow(&source, "type=memory;capacity=300;transactionCapacity=100", ROLL);
    let start = || {
        let agent = scratch.agent_with("a", &configuration, "--drain-timeout 3");
        wait_until("it has listed its files", || scratch.read("state/positions.json").contains("app.log"));
        agent.expect_log("following");
        agent
    };
    let mut history = History(format!("seed {seed}, padded: {is_padded}\n"), &scratch);
    let mut agent = Some(start());
    for _ in 0..STEPS {
        let count = if random.bool() { random.u64(1..20) } else { random.u64(100..1500) };
        let step = random.u8(..16);
        history.0 += &format!("step {step} of {count} lines, from line {}\n", log.lines);
        match step {
            0..=3 => log.write(count),
            4..=7 => {
                log.write(count);
                log.rotate(step < 6);
                // At once, one rotation later, or not yet.
                log.compress(random.usize(1..4));
            }
            8 | 9 => log.replace_with_longer_copy(count, step == 9),
            10 => drop(scratch.run("ctl pause k1")),
            11 => drop(scratch.run("ctl resume k1")),
            12 | 13 => match agent.take() {
                Some(running) if has_kills => running.kill(),
                Some(running) => history.0 += &running.stop(),
                None => agent = Some(start()),
            },
            14 => drop(agent.get_or_insert_with(start)),
            // The agent gets to catch up.
            _ if agent.is_some() => {
                wait_until("the sink runs", || scratch.run("ctl resume k1").0 == 0);
                scratch.expect_every_line(&["out"], &numbered(0..log.lines));
            }
            _ => {}
        }
    }
    if let Some(running) = agent {
        history.0 += &running.stop();
    }
    let agent = start();
    log.write(1);
    scratch.expect_every_line(&["out"], &numbered(0..log.lines));
    wait_until("all is read", || {
        let status = scratch.status();
        let positions = status["sources"][0]["positions"].as_array().cloned().unwrap_or_default();
        !positions.is_empty() && positions.iter().all(|it| it["end"] == it["saved"])
    });
    let mut counts = HashMap::<_, u64>::new();
    for line in scratch.expect_every_line(&["out"], "") {
        *counts.entry(line).or_default() += 1;
    }
    counts.remove(log.banner.trim_end());
    if !has_kills {
        let repeated = Vec::from_iter(counts.iter().filter(|(_, count)| **count > 1).map(|(line, _)| line));
        let (first, last) = (repeated.iter().min(), repeated.iter().max());
        assert!(repeated.is_empty(), "seed {seed} repeats {} lines, {first:?} to {last:?}", repeated.len());
        for line in numbered(0..log.lines).lines() {
            counts.remove(line);
        }
        assert!(counts.is_empty(), "seed {seed} has lines that were not written: {counts:?}");
    }
    assert!(!(agent.log() + &history.0).contains("no copy beside it"), "seed {seed} reports a loss");
}

#[test]
fn no_line_is_lost_and_a_clean_stop_repeats_none() {
    let seeds = std::env::var("FLUMEN_MODEL_SEEDS").unwrap_or("0..12".into());
    let (first, end) = seeds.split_once("..").unwrap();
    let seeds: Vec<u64> = (first.parse().unwrap()..end.parse().unwrap()).collect();
    for some in seeds.chunks(4) {
        std::thread::scope(|scope| {
            for &seed in some {
                scope.spawn(move || run(seed));
            }
        });
    }
}
