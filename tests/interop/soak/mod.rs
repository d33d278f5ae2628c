//! Two tiers into four stores, under faults in a seeded order.
//!
//! ```text
//! sender -> gateway -> collector-a
//! log    -> edge-a  -> collector-a     Each collector writes to Kafka,
//! log    -> edge-b  -> collector-b     OceanBase, HDFS and DataHub.
//! log    -> edge-c  -> either
//! ```
//!
//! Kafka has three brokers, and one more agent reads its topic back. HDFS has two NameNodes and four DataNodes.
//!
//! No line may be lost. Those of edge-a and edge-b may not be repeated either, except in DataHub. The others
//! can be: the gateway's have no origin before the collector, and edge-c's batches fail over.
//!
//! A round has every fault once, each overlapping the next, and then waits until all has drained.
//! The suite runs one round. `run`, beside this file, runs them for as long as it is told.

mod clusters;
mod faults;
mod logs;
mod sender;
mod stores;
mod tiers;

use std::time::{Duration, Instant};

use self::faults::Fault;
use self::logs::Logs;
use self::sender::Sender;
use self::stores::{Store, Stores};
use self::tiers::{Footprint, Role, Tiers};
use crate::support::*;

/// A buffer that has grown once may stay. A leak of 30 bytes an event would pass this in 20 minutes.
const MEMORY_SLACK: u64 = 16 << 20;
/// For connections that are made again only when there is something to send.
const HANDLE_SLACK: usize = 8;

struct Pipeline<'a> {
    logs: Logs<'a>,
    sender: Sender,
    tiers: Tiers<'a>,
    stores: Stores<'a>,
}

#[test]
fn nothing_is_lost_or_repeated_and_nothing_grows() {
    let duration = Duration::from_secs(60 * number_from("SOAK_MINUTES").unwrap_or(0));
    let seed = number_from("SOAK_SEED").unwrap_or(0);
    println!("seed {seed}");
    let (scratch, mut random) = (Scratch::new(), fastrand::Rng::with_seed(seed));
    let stores = Stores::start(&scratch);
    let reading = format!("kafka.topics={};kafka.consumer.auto.offset.reset=earliest", clusters::TOPIC);
    let reader = scratch
        .agent("reader", &flow(&stores.clusters.kafka.component(KAFKA_SOURCE, &reading), MEMORY, ROLL));
    let gateway_port = free_port();
    let tiers = Tiers::start(&scratch, &stores, gateway_port);
    let mut pipeline =
        Pipeline { logs: Logs::new(&scratch), sender: Sender::start(gateway_port), tiers, stores };

    let (started, mut faults) = (Instant::now(), 0);
    let mut footprints = vec![pipeline.round(&[], &mut random)];
    while faults == 0 || started.elapsed() < duration {
        let mut round = Fault::all(&mut random);
        random.shuffle(&mut round);
        round.truncate(number_from("SOAK_FAULTS").map_or(usize::MAX, |most| most.max(1) as usize));
        footprints.push(pipeline.round(&round, &mut random));
        faults += round.len();
        println!(
            "after {} s and {faults} faults: {:?}",
            started.elapsed().as_secs(),
            footprints.last().unwrap()
        );
    }

    // A Kafka client that has been given up can take 20 seconds to close.
    wait_for(|| check_flat(&footprints[..footprints.len() / 2], &pipeline.footprints()));

    let Pipeline { logs, tiers, stores, .. } = pipeline;
    tiers.stop();
    let text = numbered(0..logs.lines());
    let mut wrong = Vec::new();
    for store in Store::ALL {
        let found = stores.read(store);
        for entry in Role::ENTRIES {
            let tally = Tally::of(&logs::lines_of(entry, &text), "", &logs::lines_of(entry, &found));
            let outcome = format!("{store:?}, of {entry:?}'s lines: {tally}");
            println!("{outcome}");
            let may_repeat = store == Store::DataHub || !matches!(entry, Role::EdgeA | Role::EdgeB);
            if !(tally.is_exact() || may_repeat && tally.lost.is_empty() && tally.invented.is_empty()) {
                wrong.push(outcome);
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    println!("read back from Kafka: {} events", scratch.expect_every_line(&["out"], &text).len());
    reader.stop();
}

impl Pipeline<'_> {
    /// Gives the footprints once all has drained.
    fn round(&mut self, faults: &[Fault], random: &mut fastrand::Rng) -> [Footprint; 2] {
        let writer = self.logs.keep_writing(self.sender.clone());
        self.logs.wait_for_more(2000);
        let mut standing: Option<Fault> = None;
        for &fault in faults {
            if let Some(earlier) = standing.take_if(|earlier| earlier.shares_a_victim_with(fault)) {
                earlier.heal(self);
            }
            println!("  {fault:?} at line {}", self.logs.lines());
            fault.inject(self);
            self.logs.wait_for_more(random.u64(100..1500));
            if let Some(earlier) = standing.replace(fault) {
                earlier.heal(self);
            }
        }
        if let Some(last) = standing {
            last.heal(self);
        }
        // So that every connection is made again before the handles are counted.
        self.logs.wait_for_more(2000);
        drop(writer);
        self.sender.wait_until_acknowledged();
        self.tiers.wait_until_drained(&self.logs);
        self.logs.remove_rotated();
        self.footprints()
    }

    /// Of the agents that are never killed.
    fn footprints(&self) -> [Footprint; 2] {
        [Role::EdgeB, Role::CollectorB].map(|role| self.tiers.footprint(role))
    }
}

/// The end is measured against the most of the early rounds.
fn check_flat(early: &[[Footprint; 2]], last: &[Footprint; 2]) -> Result<(), String> {
    for (agent, last) in last.iter().enumerate() {
        let memory = early.iter().map(|pair| pair[agent].memory).max().unwrap();
        let handles = early.iter().map(|pair| pair[agent].handles).max().unwrap();
        if last.memory > memory + MEMORY_SLACK || last.handles > handles + HANDLE_SLACK {
            return Err(format!("an agent has grown to {last:?}, from {early:#?}"));
        }
    }
    Ok(())
}
