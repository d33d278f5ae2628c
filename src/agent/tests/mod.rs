//! The supervisor and the topology, with fake components and a paused clock.

mod fakes;

use std::time::Duration;

use tokio::time::{Instant, sleep};

use self::fakes::{Agent, DRAIN_TIMEOUT, FLOW, Flow, SinkMode, SourceMode, assert_balanced};
use super::FileWatch;
use super::plan::{Configuration, Dialect, Location};
use crate::channel::fake::StoreMode;
use crate::status::{Command, Effect, Kind, TopologyCommand};

const SECOND: Duration = Duration::from_secs(1);
const OTHER_CHANNEL: Flow = Flow { channel_type: "other", ..FLOW };

async fn pause(agent: &Agent, name: &str, paused: bool) {
    let command = if paused { TopologyCommand::Pause } else { TopologyCommand::Resume };
    agent.link.send(Command::Topology(command(name.parse().unwrap()))).await.unwrap();
}

async fn stop(agent: Agent) -> u64 {
    agent.link.send(Command::Stop).await.unwrap();
    agent.ended().await
}

#[tokio::test(start_paused = true)]
async fn a_reload_restarts_only_what_differs() {
    let other = Flow { number: 2, ..FLOW };
    let agent = Agent::start(&[FLOW, other]);
    assert_eq!(agent.newly_started().await, ["k1", "k2", "r1", "r2"]);
    let steps = [
        (Flow { capacity: 9, ..FLOW }, vec![]),
        (Flow { source_version: 1, ..FLOW }, vec!["r1"]),
        (Flow { source_version: 1, sink_version: 1, ..FLOW }, vec!["k1"]),
        (Flow { source_version: 1, sink_version: 1, ..OTHER_CHANNEL }, vec!["k1", "r1"]),
    ];
    for (flow, restarted) in steps {
        sleep(SECOND).await;
        agent.set_source("r1", SourceMode::Silent);
        sleep(SECOND).await;
        agent.reload(&[other, flow]).await.unwrap().unwrap();
        assert_eq!(agent.newly_started().await, restarted);
        agent.set_source("r1", SourceMode::Flowing);
    }
    assert_eq!(stop(agent).await, 0);
}

#[tokio::test(start_paused = true)]
async fn a_paused_sink_stays_paused_through_a_reload_and_a_stop() {
    let agent = Agent::start(&[FLOW]);
    pause(&agent, "k1", true).await;
    agent.reload(&[Flow { sink_version: 1, ..FLOW }]).await.unwrap().unwrap();
    sleep(5 * SECOND).await;
    let began = Instant::now();
    assert_eq!(stop(agent).await, 50);
    assert!(began.elapsed() < SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_channel_is_not_dropped_while_it_opens_or_cannot_store_what_it_has_taken() {
    let cases = [
        (StoreMode::Opening, "c1, which is still opening, and may hold events"),
        (StoreMode::CannotStore, "c1, which has taken events that it has not stored yet"),
    ];
    for (mode, cause) in cases {
        let agent = Agent::start(&[FLOW]);
        agent.set_channel("c1", mode);
        sleep(SECOND).await;
        agent.newly_started().await;
        for flow in [OTHER_CHANNEL, Flow { number: 2, ..FLOW }] {
            let refusal = agent.preview(&[flow]).await.refusal.unwrap();
            assert!(refusal.ends_with(cause), "{refusal}");
            assert!(agent.reload(&[flow]).await.unwrap().unwrap_err().ends_with(cause));
        }
        assert_eq!(agent.newly_started().await, [""; 0]);
        agent.set_source("r1", SourceMode::Silent);
        agent.set_channel("c1", StoreMode::Stores);
        sleep(SECOND).await;
        agent.reload(&[OTHER_CHANNEL]).await.unwrap().unwrap();
        assert!(!agent.record.lock().delivered.is_empty());
        assert_eq!(stop(agent).await, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_channel_that_fails_to_open_can_be_replaced_and_holds_up_no_stop() {
    let agent = Agent::start(&[FLOW]);
    agent.set_channel("c1", StoreMode::FailsToOpen);
    sleep(SECOND).await;
    agent.reload(&[OTHER_CHANNEL]).await.unwrap().unwrap();
    agent.set_channel("c1", StoreMode::Opening);
    sleep(SECOND).await;
    let began = Instant::now();
    assert_eq!(stop(agent).await, 0);
    assert!(began.elapsed() < SECOND);
}

#[tokio::test(start_paused = true)]
async fn written_events_are_synced_before_their_channel_is_dropped_or_else_refuse_the_reload() {
    for (mode, is_synced) in [(SinkMode::Writes, true), (SinkMode::NeverSyncs, false)] {
        let agent = Agent::start(&[FLOW]);
        agent.set_sink("k1", mode);
        sleep(Duration::from_millis(250)).await;
        agent.set_source("r1", SourceMode::Silent);
        assert_eq!(agent.preview(&[OTHER_CHANNEL]).await.refusal, None);
        let refusal = agent.reload(&[OTHER_CHANNEL]).await.unwrap().err();
        let holding = "reload refused: it would drop the channel c1, which holds 10 events";
        assert_eq!(refusal.as_deref(), (!is_synced).then_some(holding));
        assert_eq!(agent.record.lock().delivered.len(), if is_synced { 10 } else { 0 });
        assert_eq!(stop(agent).await, if is_synced { 0 } else { 10 });
    }
}

#[tokio::test(start_paused = true)]
async fn what_a_source_puts_as_it_stops_is_delivered_or_else_refuses_the_reload() {
    let agent = Agent::start(&[FLOW]);
    agent.set_source("r1", SourceMode::OverdrawsAtStop);
    agent.reload(&[OTHER_CHANNEL]).await.unwrap().unwrap();
    assert_eq!(agent.record.lock().delivered.len(), 5);

    agent.newly_started().await;
    agent.set_sink("k1", SinkMode::Fails);
    assert!(agent.reload(&[FLOW]).await.unwrap().unwrap_err().ends_with("c1, which holds 5 events"));
    assert_eq!(agent.newly_started().await, ["r1"]);
    assert_eq!(stop(agent).await, 10);
}

#[tokio::test(start_paused = true)]
async fn a_stop_ends_a_reload_that_waits_for_a_drain_and_starts_no_source() {
    let agent = Agent::start(&[FLOW]);
    agent.set_source("r1", SourceMode::OverdrawsAtStop);
    pause(&agent, "k1", true).await;
    agent.newly_started().await;
    let reload = agent.reload(&[OTHER_CHANNEL]);
    sleep(SECOND).await;

    let began = Instant::now();
    let record = agent.record.clone();
    assert_eq!(stop(agent).await, 5);
    assert!(began.elapsed() < SECOND);
    assert!(reload.await.unwrap().is_err());
    assert_eq!(record.lock().started, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_stop_during_a_reload_drains_through_the_successor_of_a_sink_that_hangs() {
    let agent = Agent::start(&[FLOW]);
    agent.set_sink("k1", SinkMode::Hangs);
    sleep(5 * SECOND).await;
    let _reload = agent.reload(&[Flow { sink_suffix: "b", ..FLOW }]);
    sleep(SECOND).await;

    let began = Instant::now();
    assert_eq!(stop(agent).await, 0);
    assert!(began.elapsed() < 2 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_drain_lasts_until_its_deadline_unless_it_is_cut_short() {
    for (is_cut, expected) in [(false, DRAIN_TIMEOUT), (true, SECOND)] {
        let mut agent = Agent::start(&[FLOW]);
        agent.set_sink("k1", SinkMode::Hangs);
        sleep(5 * SECOND).await;
        assert_eq!(agent.link.send(Command::StopNow).await.unwrap_err(), "the agent is not stopping");

        let began = Instant::now();
        agent.link.send(Command::Stop).await.unwrap();
        sleep(SECOND).await;
        assert!(agent.link.fresh().await.plan.stopping);
        assert_eq!(agent.reload(&[FLOW]).await.unwrap().unwrap_err(), "the agent is stopping");
        if is_cut {
            agent.link.send(Command::StopNow).await.unwrap();
        }
        assert_eq!(agent.ended().await, 50);
        assert_eq!(began.elapsed().as_secs(), expected.as_secs());
    }
}

#[tokio::test(start_paused = true)]
async fn a_stop_that_is_cut_short_does_not_wait_for_a_source_or_a_pausing_sink_that_hangs() {
    let agent = Agent::start(&[FLOW]);
    agent.set_sink("k1", SinkMode::Hangs);
    sleep(5 * SECOND).await;
    agent.set_source("r1", SourceMode::IgnoresStop);
    pause(&agent, "k1", true).await;
    let began = Instant::now();
    agent.link.send(Command::Stop).await.unwrap();
    agent.link.send(Command::StopNow).await.unwrap();
    assert_eq!(agent.ended().await, 50);
    assert!(began.elapsed() < 2 * SECOND);
}

/// The flows after one random edit.
fn edited(flows: &[Flow], random: &mut fastrand::Rng) -> Vec<Flow> {
    let mut flows = flows.to_vec();
    let number = random.usize(1..=3);
    let Some(at) = flows.iter().position(|flow| flow.number == number) else {
        flows.push(Flow { number, ..FLOW });
        return flows;
    };
    match random.u8(..6) {
        0 if flows.len() > 1 => _ = flows.remove(at),
        0 | 1 => flows[at].channel_type = random.choice(["one", "other"]).unwrap(),
        2 => flows[at].capacity = random.usize(1..100),
        3 => flows[at].source_version += 1,
        4 => flows[at].sink_version += 1,
        _ => random.shuffle(&mut flows),
    }
    flows
}

/// Requires a reload to do what its preview says, if it is accepted. Tells whether it was.
async fn reload_as_previewed(agent: &Agent, flows: &[Flow]) -> bool {
    let mut changes = agent.preview(flows).await.changes;
    changes.retain(|change| change.kind != Kind::Channel && change.effect != Effect::Stops);
    changes.sort_by(|one, other| one.name.cmp(&other.name));
    let is_accepted = agent.reload(flows).await.unwrap().is_ok();
    let started = agent.newly_started().await;
    if is_accepted {
        assert_eq!(started, Vec::from_iter(changes.into_iter().map(|change| change.name)));
        assert_eq!(agent.record.lock().running.len(), 2 * flows.len());
    }
    is_accepted
}

#[tokio::test(start_paused = true)]
async fn every_acknowledged_event_has_one_fate_under_random_reloads_pauses_faults_and_stops() {
    use {SinkMode::*, SourceMode::*, StoreMode::*};
    let (mut accepted, mut refused) = (0, 0);
    for seed in 0..30 {
        println!("seed {seed}");
        let mut random = fastrand::Rng::with_seed(seed);
        let mut flows = vec![FLOW];
        let mut agent = Agent::start(&flows);
        agent.newly_started().await;
        for _ in 0..random.usize(10..60) {
            let number = random.choice(&flows).unwrap().number;
            let source = format!("r{number}");
            let sink = format!("k{number}");
            match random.u8(..7) {
                0 => agent.set_source(&source, random.choice([Flowing, Flowing, OverdrawsAtStop]).unwrap()),
                1 => agent.set_sink(
                    &sink,
                    random.choice([Delivers, Writes, Writes, Fails, Hangs, RejectsFirst]).unwrap(),
                ),
                2 => agent.set_channel(
                    &format!("c{number}"),
                    random.choice([Stores, Stores, CannotStore]).unwrap(),
                ),
                3 => pause(&agent, &random.choice([source, sink]).unwrap(), random.u8(..3) == 0).await,
                _ => {
                    let next = edited(&flows, &mut random);
                    if reload_as_previewed(&agent, &next).await {
                        flows = next;
                        accepted += 1;
                    } else {
                        refused += 1;
                    }
                }
            }
            sleep(Duration::from_millis(random.u64(..400))).await;
            assert_balanced(&*agent.link.fresh().await);
        }
        for channel in ["c1", "c2", "c3"] {
            agent.set_channel(channel, Stores);
        }
        // The stop comes in the midst of a last reload, if that takes any time.
        let _reload = agent.reload(&edited(&flows, &mut random));
        sleep(Duration::from_millis(random.u64(..30))).await;
        let began = Instant::now();
        stop(agent).await;
        assert!(began.elapsed() <= DRAIN_TIMEOUT + SECOND);
    }
    assert!(accepted > 100 && refused > 10, "{accepted} reloads were accepted, and {refused} refused");
}

#[tokio::test(start_paused = true)]
async fn the_file_watch_sees_an_edit_made_before_it_first_runs_and_reports_it_once() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let files = vec![Location::File(file.path().to_owned())];
    let configuration =
        Configuration { agent: "a1".into(), files, system: Default::default(), dialect: Dialect::Agent };
    let watch = FileWatch::new(&configuration, SECOND);
    std::fs::write(file.path(), "edited").unwrap();
    let (notify, changes) = tokio::sync::mpsc::channel(9);
    tokio::spawn(watch.run(notify));
    sleep(10 * SECOND).await;
    assert_eq!(changes.len(), 1);
}
