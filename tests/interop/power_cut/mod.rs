//! Power cuts under whole pipelines.
//!
//! The real agents run under strace. From that `disk` works out what a cut after each call may leave, and the
//! real agents are started on such disks. Their finished files must then hold each line exactly once.
//!
//! At a cut each store keeps all that it had not synced, or none of it, in every combination. That includes a
//! tier that keeps its power while the other loses it. One more disk keeps a random part, with torn writes.
//! The suite tries a sample of these disks, and `run`, beside this file, all of them.

mod controls;
mod disk;
mod host;
mod pipeline;
mod stores;
mod trace;

use std::collections::HashSet;
use std::fmt;

use self::disk::{Image, Survival};
use self::pipeline::{Flaw, Pipeline, Recording, Source};
use self::stores::Store;
use crate::support::*;
use crate::topology::{Routing, Sink, Topology};

const DEFAULT_DISKS: u64 = 30;
/// Several segments, so that some are freed on the way.
const LOG: &str = "type=file;minimumRequiredSpace=1048576;maxFileSize=600;checkpointInterval=1000";

#[derive(Clone)]
struct Cut<'a> {
    /// Which run it ends, in words.
    run: &'a str,
    recording: &'a Recording,
    line: usize,
    kept: Kept,
}

/// Of what was not synced.
#[derive(Clone, Debug)]
enum Kept {
    Stores(Vec<Store>),
    RandomPart { seed: u64 },
}

impl Cut<'_> {
    fn image(&self) -> Image {
        let history = &self.recording.history;
        match &self.kept {
            Kept::Stores(stores) => history.after_cut(self.line, |path| {
                if stores.contains(&Store::of(path)) { Survival::Whole } else { Survival::None }
            }),
            Kept::RandomPart { seed } => {
                let mut random = fastrand::Rng::with_seed(*seed);
                history.after_cut(self.line, |_| {
                    random
                        .choice([Survival::None, Survival::Whole, Survival::WithinSize, Survival::Torn])
                        .unwrap()
                })
            }
        }
    }
}

impl fmt::Display for Cut<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        writeln!(formatter, "a cut after line {} of {}, which keeps {:?}:", self.line, self.run, self.kept)?;
        for (path, content) in self.image() {
            if let Some(content) = content {
                writeln!(formatter, "{:6} {}", content.len(), path.display())?;
            }
        }
        Ok(())
    }
}

fn random() -> fastrand::Rng {
    fastrand::Rng::with_seed(number_from("FLUMEN_SEED").unwrap_or(1))
}

/// Cuts the first run, a run that recovers from a kill, and one that recovers from a cut.
fn delivers_exactly_once(source: Source, topology: Topology) {
    let (scratch, mut random) = (Scratch::new(), random());
    let pipeline = Pipeline::new(&scratch, source, topology);
    let first = pipeline.record_first_run();
    assert!(first.cuts.len() > 20, "the trace has only {} calls that matter", first.cuts.len());
    let [killed_on, cut_on] =
        [(); 2].map(|()| first.cuts[random.usize(first.cuts.len() / 3..first.cuts.len() * 3 / 4)]);
    let first_cut =
        Cut { run: "", recording: &first, line: cut_on, kept: Kept::RandomPart { seed: random.u64(..) } };
    let after_kill = pipeline.record_run_after_kill(&first, killed_on);
    let after_cut = pipeline.record_run_after_cut(&first, cut_on, &first_cut.image());

    let runs =
        [("the first run", &first), ("a run after a kill", &after_kill), ("a run after a cut", &after_cut)];
    let mut cuts = Vec::new();
    for (run, recording) in runs {
        for &line in &recording.cuts {
            let kinds = Store::choices().map(Kept::Stores).chain([Kept::RandomPart { seed: random.u64(..) }]);
            cuts.extend(kinds.map(|kept| Cut { run, recording, line, kept }));
        }
    }
    let disks = sample(cuts, &mut random);
    let mut failures = Vec::new();
    for cut in &disks {
        let is_taken = random.bool();
        let flaw = match pipeline.restart_on(cut.recording, cut.line, &cut.image(), is_taken) {
            None => continue,
            Some(Flaw::Changed(path)) => format!("the finished {} was changed", path.display()),
            Some(Flaw::Differs { sink, tally }) => format!("{sink} has {tally}"),
        };
        let taken = if is_taken { ", with its finished files taken," } else { "" };
        failures.push(format!("{flaw}{taken} after {cut}"));
    }
    let calls: usize = runs.iter().map(|(_, recording)| recording.cuts.len()).sum();
    println!("{} disks from {calls} calls, and {} failures", disks.len(), failures.len());
    assert!(failures.is_empty(), "{}", failures[..failures.len().min(5)].join("\n"));
}

/// Cuts that leave different disks, in a random order. Every third keeps a random part, while those last.
fn sample<'a>(mut cuts: Vec<Cut<'a>>, random: &mut fastrand::Rng) -> Vec<Cut<'a>> {
    let count = number_from("FLUMEN_DISKS").unwrap_or(DEFAULT_DISKS) as usize;
    random.shuffle(&mut cuts);
    let (mixed, by_store): (Vec<_>, Vec<_>) =
        cuts.into_iter().partition(|cut| matches!(cut.kept, Kept::RandomPart { .. }));
    let mut seen = HashSet::new();
    let mut is_new = |cut: &Cut| seen.insert((cut.recording.rounds_owed(cut.line), cut.image()));
    let mut disks = Vec::from_iter(mixed.into_iter().filter(&mut is_new).take(count / 3));
    disks.extend(by_store.into_iter().filter(&mut is_new).take(count - disks.len()));
    disks
}

fn hdfs() -> Sink {
    Sink::hdfs(25)
}

fn straight(channel: &str, sink: Sink) -> Topology {
    Topology::new(Routing::Replicating).branch(channel, [sink])
}

#[test]
fn spooldir_into_file_roll() {
    delivers_exactly_once(Source::Spooldir, straight(MEMORY, Sink::file_roll()));
}

#[test]
fn spooldir_into_local_hdfs() {
    delivers_exactly_once(Source::Spooldir, straight(MEMORY, hdfs()));
}

#[test]
fn taildir_into_file_roll() {
    delivers_exactly_once(Source::Taildir, straight(MEMORY, Sink::file_roll()));
}

#[test]
fn taildir_through_interceptors_and_a_selector() {
    let topology = Topology::new(Routing::Sifting).branch(MEMORY, [hdfs()]).branch(LOG, [Sink::file_roll()]);
    delivers_exactly_once(Source::Taildir, topology);
}

#[test]
fn a_file_channel_into_file_roll() {
    delivers_exactly_once(Source::Avro, straight(LOG, Sink::file_roll()));
}

#[test]
fn a_file_channel_into_local_hdfs() {
    delivers_exactly_once(Source::Avro, straight(LOG, hdfs()));
}

#[test]
fn two_tiers_from_a_memory_channel() {
    delivers_exactly_once(Source::Spooldir, straight(LOG, Sink::file_roll()).behind_hop(MEMORY));
}

#[test]
fn two_tiers_from_a_file_channel() {
    delivers_exactly_once(Source::Taildir, straight(LOG, hdfs()).behind_hop(LOG));
}
