//! Power cuts under whole pipelines.
//!
//! The real agent runs once under strace. From that `disk` works out what a cut after each call may leave,
//! and the real agent is started on each such disk. Every line must then reach a finished file.

mod disk;
mod trace;

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use self::disk::{History, Image, Survival};
use self::trace::Call;
use crate::support::*;

const LINES: u64 = 60;
const ROUNDS: u64 = 3;
const LAST_LINE: &str = "the last line\n";
/// Disks on which a random part of what was not synced is lost, besides the worst case at each call.
const RANDOM_DISKS: usize = 25;

/// Several segments, so that some are freed on the way.
const SMALL_SEGMENTS: &str = "maxFileSize=300";
const HDFS: &str =
    "type=hdfs;hdfs.path=out/day;hdfs.fileType=DataStream;hdfs.rollCount=25;hdfs.rollSize=0;hdfs.batchSize=7";

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Spooldir,
    Taildir,
    /// Acknowledges into a file channel.
    Avro,
}

struct Pipeline {
    source: Source,
    configuration: String,
    port: u16,
    /// The disk that loses power.
    scratch: Scratch,
    /// Holds the trace, and the tailed file, which must keep its inode.
    outside: Scratch,
}

/// What one run did.
struct Recording {
    history: History,
    /// The lines of the trace after which a cut makes a difference.
    cuts: Vec<usize>,
    /// For each round, the line of the trace from which its events must not be lost.
    owed_from: Vec<usize>,
}

impl Pipeline {
    fn new(source: Source, sink: &str) -> Self {
        let (scratch, outside, port) = (Scratch::new(), Scratch::new(), free_port());
        let tailed = outside.path("in/a.log");
        let configuration = match source {
            Source::Spooldir => flow(
                "type=spooldir;spoolDir=in;deletePolicy=immediate;settleTime=0;pollDelay=20;batchSize=7",
                MEMORY,
                sink,
            ),
            Source::Taildir => flow(
                &format!("{TAIL};filegroups.g={};writePosInterval=20;batchSize=7", tailed.display()),
                MEMORY,
                sink,
            ),
            Source::Avro => flow(&rpc_source("avro", port), &format!("{FILE};{SMALL_SEGMENTS}"), sink),
        };
        Self { source, configuration, port, scratch, outside }
    }

    fn supply(&self, name: &str, lines: &str) {
        match self.source {
            Source::Spooldir => {
                self.outside.write(name, lines);
                fs::rename(self.outside.path(name), self.scratch.path(&format!("in/{name}"))).unwrap();
            }
            Source::Taildir => self.outside.append("in/a.log", lines),
            Source::Avro => {
                wait_until("it is taken", || AvroClient::new(connect(self.port)).append(lines).unwrap())
            }
        }
    }

    /// Syncs for which `is_left_out` holds are treated as if the agent had not made them.
    fn record(&self, is_left_out: impl Fn(&Path) -> bool) -> Recording {
        let round = |number: u64| numbered(number * LINES / ROUNDS..(number + 1) * LINES / ROUNDS);
        if self.source == Source::Spooldir {
            for number in 0..ROUNDS {
                self.supply(&format!("{number}.log"), &round(number));
            }
        }
        let mut history = History::starting_from(self.scratch.root());
        let mut strace = self.scratch.command("strace");
        // With -D the agent is the child, and gets the signals.
        strace
            .args(trace::OPTIONS.split(' '))
            .arg("-D")
            .arg("-o")
            .arg(self.outside.path("trace"))
            .arg(FLUMEN);
        let agent = self.scratch.agent_through(strace, "a", &self.configuration, WITH_METRICS);
        let mut owed_from = vec![0; ROUNDS as usize];
        for number in 0..ROUNDS {
            if self.source != Source::Spooldir {
                self.supply("", &round(number));
            }
            if self.source == Source::Avro {
                owed_from[number as usize] = self.outside.read("trace").lines().count();
            }
            agent.expect_metric("SINK.k1", "EventDrainSuccessCount", (number + 1) * LINES / ROUNDS);
        }
        agent.stop();

        let mut cuts = Vec::new();
        for (line, call) in trace::parse(&self.outside.read("trace"), self.scratch.root()) {
            if matches!(
                call,
                Call::Sync { .. }
                    | Call::Rename { .. }
                    | Call::Remove(_)
                    | Call::Write { offset: Some(_), .. }
            ) {
                cuts.push(line);
            }
            if !matches!(&call, Call::Sync { path, .. } if is_left_out(path)) {
                history.record(line, call);
            }
        }
        Recording { history, cuts, owed_from }
    }

    /// Runs the agent on the disk until it has nothing more to deliver, and gives what its finished files hold.
    fn restart_on(&self, image: &Image) -> String {
        disk::write_image(image, self.scratch.root());
        if self.source == Source::Taildir {
            self.outside.write("in/a.log", numbered(0..LINES));
        }
        let agent = self.scratch.agent("a", &self.configuration);
        self.supply("last.log", LAST_LINE);
        let files = || [self.scratch.files("out"), self.scratch.files("out/day")].concat();
        let read = |path: &Path| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
        wait_until("the last line is out", || files().iter().any(|path| read(path).contains(LAST_LINE)));
        agent.stop();
        let finished =
            files().into_iter().filter(|path| path.extension().is_none_or(|ending| ending != "tmp"));
        finished.map(|path| read(&path)).collect()
    }

    /// The first loss that any cut causes.
    fn first_loss(&self, is_left_out: impl Fn(&Path) -> bool) -> Option<String> {
        let Recording { history, cuts, owed_from } = self.record(is_left_out);
        assert!(cuts.len() > 20, "the trace has only {} calls that matter", cuts.len());
        // All that lets an input go has reached the disk, and nothing else that was not synced.
        let worst = |path: &Path| match path.to_str().unwrap() {
            "" | "a.state" => Survival::None,
            path if path.starts_with("out") || path.contains("open-files") => Survival::None,
            _ => Survival::Whole,
        };
        let mut disks = Vec::from_iter(cuts.iter().rev().map(|&cut| (cut, history.after_cut(cut, worst))));
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..RANDOM_DISKS {
            let cut = *random.choice(&cuts).unwrap();
            let any = |_: &Path| {
                random
                    .choice([Survival::None, Survival::Whole, Survival::WithinSize, Survival::Torn])
                    .unwrap()
            };
            disks.push((cut, history.after_cut(cut, any)));
        }
        let mut seen = HashSet::new();
        for (cut, image) in disks.iter().filter(|(_, image)| seen.insert(image)) {
            let output = self.restart_on(image);
            let rounds = owed_from.iter().filter(|&from| from <= cut).count() as u64;
            if let Some(line) =
                numbered(0..rounds * LINES / ROUNDS).lines().find(|line| !output.contains(line))
            {
                let sizes = image.iter().filter_map(|(path, content)| Some((path, content.as_ref()?.len())));
                return Some(format!(
                    "a cut after line {cut} loses `{line}`, from {:#?}",
                    Vec::from_iter(sizes)
                ));
            }
        }
        None
    }
}

/// No cut loses a line, and one does if either sync of the output is taken out.
fn loses_nothing(source: Source, sink: &str) {
    if let Some(loss) = Pipeline::new(source, sink).first_loss(|_| false) {
        panic!("{loss}");
    }
    let is_directory = |path: &Path| path == Path::new("out") || path == Path::new("out/day");
    let is_file = |path: &Path| path.starts_with("out") && !is_directory(path);
    assert!(Pipeline::new(source, sink).first_loss(is_file).is_some(), "the files need no sync");
    assert!(Pipeline::new(source, sink).first_loss(is_directory).is_some(), "their names need no sync");
}

#[test]
fn spooldir_into_file_roll() {
    loses_nothing(Source::Spooldir, ROLL);
}

#[test]
fn spooldir_into_local_hdfs() {
    loses_nothing(Source::Spooldir, HDFS);
}

#[test]
fn taildir_into_file_roll() {
    loses_nothing(Source::Taildir, ROLL);
}

#[test]
fn taildir_into_local_hdfs() {
    loses_nothing(Source::Taildir, HDFS);
}

#[test]
fn a_file_channel_into_file_roll() {
    loses_nothing(Source::Avro, ROLL);
}

#[test]
fn a_file_channel_into_local_hdfs() {
    loses_nothing(Source::Avro, HDFS);
}
