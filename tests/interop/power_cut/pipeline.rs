//! Runs a pipeline under strace, and starts it again on a disk that a cut has left.

use std::fs;
use std::ops::Range;
use std::path::PathBuf;

use super::disk::{self, History, Image, Survival};
use super::host;
use super::trace::{self, Call};
use crate::support::*;
use crate::topology::{Output, Tier, Topology};

const ROUNDS: usize = 3;
const LINES_IN_A_ROUND: u64 = 20;
const BATCH_SIZE: usize = 7;

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Spooldir,
    Taildir,
    /// Acknowledges into a file channel.
    Avro,
}

pub struct Pipeline<'a> {
    source: Source,
    pub topology: Topology,
    tiers: Vec<Tier<'a>>,
    port: u16,
    /// The disks that lose power.
    scratch: &'a Scratch,
    /// Holds the trace, and the inputs, which must keep their inodes.
    outside: Scratch,
}

/// What happened to the disks, up to the end of a run.
#[derive(Clone)]
pub struct Recording {
    pub history: History,
    /// The lines of the last run's trace after which a cut makes a difference.
    pub cuts: Vec<usize>,
    /// For each round, the line from which its events must not be lost.
    owed_from: Vec<usize>,
}

/// What is wrong after a restart.
pub enum Flaw {
    Changed(PathBuf),
    Differs { sink: String, tally: Tally },
}

impl<'a> Pipeline<'a> {
    pub fn new(scratch: &'a Scratch, source: Source, topology: Topology) -> Self {
        let (outside, port) = (Scratch::new(), free_port());
        let settings = match source {
            Source::Spooldir => format!(
                "type=spooldir;spoolDir=in;deletePolicy=immediate;settleTime=0;pollDelay=20;batchSize={BATCH_SIZE}"
            ),
            Source::Taildir => format!(
                "{TAIL};filegroups.g={};positionFile={}/state/positions.json;writePosInterval=20;batchSize={BATCH_SIZE}",
                outside.absolute("in/a.log"),
                topology.first_tier()
            ),
            Source::Avro => rpc_source("avro", port),
        };
        let tiers = topology.tiers(scratch, &settings, BATCH_SIZE);
        Self { source, topology, tiers, port, scratch, outside }
    }

    fn supply(&self, round: usize) {
        let lines = numbered(numbers_of(round));
        match self.source {
            Source::Spooldir => {
                let original = self.outside.path(&format!("in/{round}.log"));
                if !original.exists() {
                    fs::write(&original, lines).unwrap();
                }
                std::os::unix::fs::symlink(original, self.scratch.path(&format!("in/{round}.log"))).unwrap();
            }
            Source::Taildir => self.outside.append("in/a.log", lines),
            Source::Avro => {
                wait_until("it is taken", || AvroClient::new(connect(self.port)).append(&lines).unwrap())
            }
        }
    }

    fn set_disks(&self, image: &Image, rounds: usize) {
        let mut originals = self.outside.files("in");
        if self.source == Source::Taildir {
            self.outside.write("in/a.log", numbered(0..numbers_of(rounds).start));
            originals.clear();
        }
        disk::write_image(image, self.scratch.root(), &originals);
    }

    pub fn record_first_run(&self) -> Recording {
        let history = History::starting_from(self.scratch.root());
        self.record(Recording { history, cuts: Vec::new(), owed_from: Vec::new() }, 0, ROUNDS)
    }

    /// The run after one that ended on this line. What a kill left unsynced can still be lost in it.
    pub fn record_run_after_kill(&self, earlier: &Recording, line: usize) -> Recording {
        let history = earlier.history.killed_after(line);
        self.set_disks(&history.after_cut(line, |_| Survival::Whole), earlier.owed_from.len());
        self.record(earlier.ended_on(line, history), line + 1, 1)
    }

    pub fn record_run_after_cut(&self, earlier: &Recording, line: usize, image: &Image) -> Recording {
        self.set_disks(image, earlier.owed_from.len());
        host::restart(image, self.scratch.root());
        self.record(earlier.ended_on(line, History::starting_from(self.scratch.root())), line + 1, 1)
    }

    /// Adds a run with so many rounds of lines.
    fn record(&self, mut recording: Recording, first_line: usize, rounds: usize) -> Recording {
        let rounds = recording.owed_from.len()..recording.owed_from.len() + rounds;
        if self.source == Source::Spooldir {
            for round in rounds.clone() {
                self.supply(round);
                let (path, lines) = (format!("in/{round}.log"), numbered(numbers_of(round)));
                recording.history.place(first_line, path.as_ref(), lines.into());
            }
        }
        let mut agents = self.start_under_strace();
        if self.source == Source::Avro {
            agents.expect_log("listening on");
        }
        for round in rounds {
            if self.source != Source::Spooldir {
                self.supply(round);
            }
            let acknowledged_on = || first_line + self.outside.read("trace").lines().count();
            recording.owed_from.push(if self.source == Source::Avro { acknowledged_on() } else { 0 });
            self.topology.wait_for_lines(self.scratch, numbers_of(round));
            // The first round is durable before the second begins, and the others overlap.
            if round == 0 {
                self.tiers.last().unwrap().wait_until_drained();
            }
        }
        for tier in &self.tiers {
            wait_until("it is told to stop", || tier.ctl("stop --wait").0 == 0);
        }
        assert!(agents.wait().success());

        for (line, call) in trace::parse(&self.outside.read("trace"), first_line, self.scratch.root()) {
            recording.cuts.push(if let Call::Sync { ended_on, .. } = call { ended_on } else { line });
            recording.history.record(line, call);
        }
        recording.cuts.sort();
        let real = History::starting_from(self.scratch.root()).after_cut(0, |_| Survival::Whole);
        let model = recording.history.after_cut(usize::MAX, |_| Survival::Whole);
        assert_eq!(disk::first_difference(&real, &model), None, "the simulation has missed a change");
        recording
    }

    /// All in one trace, so that its order holds across the tiers.
    fn start_under_strace(&self) -> Process {
        let mut script = String::new();
        for tier in self.tiers.iter().rev() {
            script += &format!("\"$0\" {} & {}=$!\n", tier.arguments(), tier.name);
        }
        for tier in &self.tiers {
            script += &format!("wait ${} || exit\n", tier.name);
        }
        let mut strace = self.scratch.command("strace");
        strace.args(trace::OPTIONS.split(' ')).arg("-o").arg(self.outside.path("trace"));
        strace.args(["/bin/sh", "-c", &script, FLUMEN]);
        Process::spawn("agents", strace)
    }

    /// Runs the pipeline on the disks of a cut until it has nothing more to deliver. If `is_taken`, someone
    /// has taken the finished files away before that.
    pub fn restart_on(
        &self,
        recording: &Recording,
        cut: usize,
        image: &Image,
        is_taken: bool,
    ) -> Option<Flaw> {
        let last_round = recording.owed_from.len();
        self.set_disks(image, last_round);
        host::restart(image, self.scratch.root());
        let mut finished = Vec::new();
        for output in self.topology.outputs() {
            for path in output.finished_files(self.scratch) {
                let content = fs::read(&path).unwrap();
                if is_taken {
                    fs::remove_file(&path).unwrap();
                }
                finished.push((path, content));
            }
        }
        self.run_round(last_round);

        let mut changed =
            finished.iter().filter(|(path, content)| fs::read(path).ok().as_ref() != Some(content));
        if !is_taken && let Some((path, _)) = changed.next() {
            return Some(Flaw::Changed(path.clone()));
        }
        let (mut owed, mut unanswered) = (numbered(numbers_of(last_round)), String::new());
        for (round, is_owed) in recording.rounds_owed(cut).into_iter().enumerate() {
            let lines = if is_owed { &mut owed } else { &mut unanswered };
            *lines += &numbered(numbers_of(round));
        }
        let read = |output: &Output| {
            let directory = self.scratch.path(&output.directory());
            let taken = finished.iter().filter(|(path, _)| is_taken && path.starts_with(&directory));
            let mut contents = Vec::from_iter(taken.map(|(_, content)| content.clone()));
            contents.extend(output.files_after_stop(self.scratch).iter().map(|path| fs::read(path).unwrap()));
            String::from_utf8_lossy(&contents.concat()).into_owned()
        };
        let (sink, tally) = self.topology.differences(&owed, &unanswered, read).pop()?;
        Some(Flaw::Differs { sink, tally })
    }

    fn run_round(&self, round: usize) {
        if self.source != Source::Avro {
            self.supply(round);
        }
        let mut agents = Vec::new();
        for tier in self.tiers.iter().rev() {
            agents.push(tier.start());
            tier.wait_until_listening();
        }
        if self.source == Source::Avro {
            self.supply(round);
        }
        self.topology.wait_for_lines(self.scratch, numbers_of(round));
        for agent in agents.into_iter().rev() {
            agent.stop();
        }
    }
}

impl Recording {
    pub fn with_history(&self, history: History) -> Self {
        Self { history, ..self.clone() }
    }

    /// Whether the events of each round must outlast a cut after this line.
    pub fn rounds_owed(&self, line: usize) -> Vec<bool> {
        self.owed_from.iter().map(|&from| from <= line).collect()
    }

    /// What was not acknowledged by then never will be.
    fn ended_on(&self, line: usize, history: History) -> Self {
        let owed_from = self.owed_from.iter().map(|&from| if from <= line { from } else { usize::MAX });
        Self { history, cuts: Vec::new(), owed_from: owed_from.collect() }
    }
}

fn numbers_of(round: usize) -> Range<u64> {
    round as u64 * LINES_IN_A_ROUND..(round as u64 + 1) * LINES_IN_A_ROUND
}
