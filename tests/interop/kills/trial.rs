//! Kills the agents of one pipeline again and again, and then compares its files with its input.

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::input::Input;
use super::taker::Taker;
use crate::support::*;
use crate::topology::{Tier, Topology};

const DEFAULT_KILLS: u64 = 3;
/// How many more there may be, until each channel has held a repeat back.
const SPARE_KILLS: u64 = 20;
/// Every so many lives are long: files are synced and rolled, positions are saved, and the books are read.
const LONG_LIFE_EVERY: u64 = 8;
const LONG_LIFE: Duration = Duration::from_millis(1200);
const MAX_SHORT_LIFE_MICROS: u64 = 60_000;
/// Lines are added at this pace, and `BACKLOG` times as many wait at each start.
const STEP: Duration = Duration::from_millis(20);
const BACKLOG: u64 = 5;
const BATCH_SIZE: usize = 100;

pub struct Trial<'a> {
    pub scratch: &'a Scratch,
    pub input: Input<'a>,
    pub topology: Topology,
    /// The tiers that are killed, in turn.
    pub victims: &'static [&'static str],
    pub lines_in_a_step: u64,
    pub hadoop: Option<&'a Cluster>,
}

struct Running<'a> {
    scratch: &'a Scratch,
    input: Input<'a>,
    topology: &'a Topology,
    lines_in_a_step: u64,
    tiers: Vec<Tier<'a>>,
    agents: Vec<Option<Process>>,
    random: fastrand::Rng,
    /// For each channel of the writer, the most repeats that its books have shown.
    held_back: Vec<u64>,
    /// How long the last start took until lines came out.
    start_time: Duration,
}

impl Trial<'_> {
    pub fn run(self) {
        let Self { scratch, input, topology, victims, lines_in_a_step, hadoop } = self;
        let wanted = number_from("FLUMEN_KILLS").unwrap_or(DEFAULT_KILLS);
        let tiers = topology.tiers(scratch, &input.source(), BATCH_SIZE);
        let mut running = Running {
            scratch,
            input,
            topology: &topology,
            lines_in_a_step,
            agents: tiers.iter().map(|_| None).collect(),
            tiers,
            random: fastrand::Rng::with_seed(number_from("FLUMEN_SEED").unwrap_or(1)),
            held_back: Vec::new(),
            start_time: Duration::ZERO,
        };
        let mut taker = Taker::new(scratch, &topology);
        let mut kills: u64 = 0;
        while kills < wanted || (!running.has_held_back() && kills < wanted + SPARE_KILLS) {
            let victim = victims[kills as usize % victims.len()];
            let victim = running.tiers.iter().position(|tier| tier.name == victim).unwrap();
            kills += 1;
            // Counted back from the last, which is long.
            let is_long = wanted
                .checked_sub(kills)
                .map_or(kills.is_multiple_of(2), |left| left.is_multiple_of(LONG_LIFE_EVERY));
            running.live_and_die(victim, is_long);
            if running.random.bool() {
                taker.take_finished();
            }
            taker.look();
            if running.random.u8(..4) == 0 {
                running.die_at_the_start(victim);
            }
        }
        running.finish();
        taker.take_all();

        let Input { owed, unanswered, .. } = &running.input;
        let differences = topology.differences(owed, unanswered, |output| taker.read(output, hadoop));
        let described =
            String::from_iter(differences.iter().map(|(sink, tally)| format!("\n{sink}: {tally}")));
        let summary = format!("{kills} kills in {} lines", owed.lines().count());
        assert!(differences.is_empty(), "{summary}:{described}");
        assert!(running.has_held_back(), "{summary} made no repeat to hold back: {:?}", running.held_back);
        println!("{summary}: none lost or repeated, and at least {:?} held back", running.held_back);
    }
}

impl Running<'_> {
    fn start_the_dead(&mut self) {
        for (tier, agent) in self.tiers.iter().zip(&mut self.agents).rev() {
            if agent.is_none() {
                *agent = Some(tier.start());
                tier.wait_until_listening();
            }
        }
    }

    fn output_size(&self) -> u64 {
        let readable = self.topology.outputs().filter(|output| output.is_local_text());
        readable.map(|output| output.size(self.scratch)).sum()
    }

    /// The kill comes at a random time after the output has begun to grow, while lines are still being added.
    fn live_and_die(&mut self, victim: usize, is_long: bool) {
        let (size, keeps_lines) = (self.output_size(), self.input.keeps_lines());
        if keeps_lines {
            self.input.add(BACKLOG * self.lines_in_a_step);
        }
        let started = Instant::now();
        self.start_the_dead();
        if !keeps_lines {
            self.input.add(BACKLOG * self.lines_in_a_step);
        }
        wait_until("the output grows", || {
            // Far more often than `wait_until` looks, so that the backlog is still on its way.
            (0..1000).any(|_| {
                sleep(Duration::from_millis(1));
                self.output_size() > size
            })
        });
        self.start_time = started.elapsed();

        let in_cluster = self.topology.outputs().any(|output| output.url().is_some());
        if is_long || in_cluster {
            // A sink that writes to a cluster begins only once the leases of its old files are recovered.
            let writer = self.tiers.last().unwrap();
            let books = std::thread::scope(|scope| {
                let books = scope.spawn(|| writer.books_when(|books| !in_cluster || books["delivered"] != 0));
                add_for(&mut self.input, self.lines_in_a_step, LONG_LIFE);
                books.join().unwrap()
            });
            self.note(&books);
        }
        let life = Duration::from_micros(self.random.u64(..MAX_SHORT_LIFE_MICROS));
        add_for(&mut self.input, self.lines_in_a_step, life);
        self.input.add_before_kill(self.lines_in_a_step);
        sleep(Duration::from_micros(self.random.u64(..3000)));
        self.kill(victim);
    }

    /// While it recovers from the kill before. These come on top of the kills that are counted.
    fn die_at_the_start(&mut self, victim: usize) {
        self.agents[victim] = Some(self.tiers[victim].start());
        sleep(self.start_time.mul_f64(self.random.f64()));
        self.kill(victim);
    }

    fn kill(&mut self, victim: usize) {
        let mut agent = self.agents[victim].take().unwrap();
        agent.signal(Signal::KILL);
        assert_eq!(agent.wait().code(), None, "it had ended by itself");
    }

    fn note(&mut self, books: &[Value]) {
        self.held_back.resize(books.len(), 0);
        for (most, books) in self.held_back.iter_mut().zip(books) {
            assert!(books["lost"] == 0 && books["dirty"] == 0, "{books}");
            *most = books["repeats"].as_u64().unwrap().max(*most);
        }
    }

    fn has_held_back(&self) -> bool {
        !self.held_back.is_empty() && !self.held_back.contains(&0)
    }

    /// Every input gets some last lines. Once those are out, all that was to be read again has been.
    fn finish(&mut self) {
        self.start_the_dead();
        self.input.is_monotonous = false;
        for _ in 0..2 {
            let last = self.input.add(20);
            self.topology.wait_for_lines(self.scratch, last);
        }
        for number in 0..self.tiers.len() {
            let books = self.tiers[number].wait_until_drained();
            if number + 1 == self.tiers.len() {
                self.note(&books);
            }
            self.agents[number].take().unwrap().stop();
        }
    }
}

fn add_for(input: &mut Input, lines_in_a_step: u64, duration: Duration) {
    let end = Instant::now() + duration;
    while Instant::now() < end {
        input.add(lines_in_a_step);
        sleep(STEP.min(end.saturating_duration_since(Instant::now())));
    }
}
