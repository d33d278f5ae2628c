//! Offsets through kills, stalls, rebalances and resets.

use std::ops::Range;

use serde_json::Value;

use super::*;

/// So that the group soon notices a member that was killed.
pub const BRISK: &str = "kafka.consumer.session.timeout.ms=4000;kafka.consumer.heartbeat.interval.ms=300";

/// Makes a configuration around the given sink.
type Configure<'a> = Box<dyn Fn(&str) -> String + 'a>;

/// The same topic and group, through a source and through a channel.
fn readers<'a>(broker: &'a Broker, topic: &'a str) -> [(&'static str, Configure<'a>); 2] {
    let common = move |kind| format!("topic={topic};groupId={topic}-{kind};{EARLIEST};{BRISK}");
    [
        ("r1", Box::new(move |sink| flow(&source(broker, &common("r1")), MEMORY, sink))),
        (
            "c1",
            Box::new(move |sink| {
                flows(&[["", &channel(broker, &(common("c1") + ";parseAsFlumeEvent=false")), sink]])
            }),
        ),
    ]
}

/// A line that makes a reload join the group afresh.
fn another_client_id(reader: &str) -> String {
    let kind = if reader == "r1" { "sources" } else { "channels" };
    format!("a1.{kind}.{reader}.kafka.consumer.client.id=other\n")
}

/// Null until the agent answers.
pub fn status(scratch: &Scratch, agent: &str) -> Value {
    let status = scratch.run(&format!("ctl status --json --state-dir {agent}.state")).1;
    serde_json::from_str(&status).unwrap_or_default()
}

/// The partitions that the agent holds.
pub fn positions(scratch: &Scratch, agent: &str) -> Vec<Value> {
    let status = status(scratch, agent);
    let held = status["sources"][0]["positions"]
        .as_array()
        .or(status["channels"][0]["shared"]["positions"].as_array());
    held.cloned().unwrap_or_default()
}

#[track_caller]
pub fn expect_held(scratch: &Scratch, agent: &str, count: usize) {
    wait_until(&format!("{agent} holds {count} partitions"), || positions(scratch, agent).len() == count);
}

/// Waits until the saved offsets of an agent's partitions add up to `total`.
#[track_caller]
pub fn expect_saved(scratch: &Scratch, agent: &str, total: u64) {
    wait_for(|| match sum(&positions(scratch, agent), "saved") {
        saved if saved == total => Ok(()),
        saved => Err(format!("{agent} has saved {saved}, and not {total}")),
    });
}

pub fn write_to(kafka: &KafkaClient, topic: &str, partition: i32, numbers: Range<u64>) {
    let record = |line| KafkaRecord { partition, ..KafkaRecord::new(line, &[]) };
    kafka.write_records(topic, numbered(numbers).lines().map(record));
}

/// Waits for these lines, in any order, and allows no other and no repeat.
#[track_caller]
pub fn expect_exactly(scratch: &Scratch, directories: &[&str], lines: &str) {
    assert_eq!(sorted(scratch.expect_every_line(directories, lines)), lines);
}

/// An agent that reads through a source, and writes to a directory.
pub fn through_source(kafka: &KafkaClient, settings: &str, directory: &str) -> String {
    flow(&source(kafka, &format!("{BRISK};{settings}")), MEMORY, &roll(directory))
}

/// The same through a channel.
pub fn through_channel(kafka: &KafkaClient, settings: &str, directory: &str) -> String {
    flows(&[["", &channel(kafka, &format!("{BRISK};parseAsFlumeEvent=false;{settings}")), &roll(directory)]])
}

pub fn sum(positions: &[Value], figure: &str) -> u64 {
    positions.iter().filter_map(|position| position[figure].as_u64()).sum()
}

#[test]
fn a_kill_loses_nothing_that_came_after_the_group_began() {
    let broker = &*BROKER.get();
    let scratch = Scratch::new();
    broker.create_topic("latest", 2, &[]);
    broker.write("latest", "from before\n");
    let reader = source(broker, &format!("kafka.topics=latest;{BRISK}"));
    let agent = scratch.agent_with("a", &flow(&reader, MEMORY, &dead_sink()), WITH_METRICS);
    agent.expect_log("holds 2 partitions in group flume");
    broker.write("latest", &numbered(0..500));
    agent.expect_metric("CHANNEL.c1", "ChannelSize", 500);
    agent.kill();
    assert_eq!(broker.committed("flume", "latest"), 1);
    let _agent = scratch.agent("a", &flow(&reader, MEMORY, ROLL));
    assert_eq!(sorted(scratch.expect_every_line(&["out"], &numbered(0..500))), numbered(0..500));
}

#[test]
fn each_delivery_is_committed_while_the_agent_runs() {
    let broker = &*BROKER.get();
    for (index, topic) in ["steady-source", "steady-channel"].into_iter().enumerate() {
        let scratch = Scratch::new();
        let (name, reader) = readers(broker, topic).into_iter().nth(index).unwrap();
        broker.create_topic(topic, 2, &[]);
        let _agent = scratch.agent("a", &reader(ROLL));
        for end in [10, 20, 30] {
            broker.write(topic, &numbered(end - 10..end));
            wait_until("it shows as saved", || sum(&positions(&scratch, "a"), "saved") == end);
            assert_eq!(broker.committed(&format!("{topic}-{name}"), topic), end);
        }
    }
}

#[test]
fn a_stall_a_reload_and_a_stop_repeat_nothing() {
    const EVENTS: u64 = 200_000;
    let broker = &*BROKER.get();
    broker.create_topic("backlog", 3, &[]);
    broker.write("backlog", &numbered(0..EVENTS - 3));
    for (name, reader) in readers(broker, "backlog") {
        let scratch = Scratch::new();
        let agent = scratch.agent_with("a", &reader(&dead_sink()), "--drain-timeout 80");
        wait_until("something is read", || sum(&positions(&scratch, "a"), "read") > 0);
        // Two looks at the ends take long enough for the partitions to be paused.
        for end in [broker.count("backlog"), EVENTS] {
            broker.write("backlog", &numbered(broker.count("backlog")..end));
            wait_until("the lag shows during the stall", || sum(&positions(&scratch, "a"), "end") == end);
        }
        assert_eq!(sum(&positions(&scratch, "a"), "saved"), 0);
        scratch.write("a.conf", reader(&format!("{ROLL};sink.batchSize=30")) + &another_client_id(name));
        agent.signal(Signal::HUP);
        wait_until("something is delivered", || scratch.output("out").len() > 300_000);
        let log = agent.stop();
        assert!(log.contains("stopped with 0 events left"), "{log}");
        let delivered = scratch.output("out").len() / numbered(0..1).len();
        assert_eq!(broker.committed(&format!("backlog-{name}"), "backlog"), delivered as u64);
        let _agent = scratch.agent("a", &reader(ROLL));
        assert!(
            sorted(scratch.expect_every_line(&["out"], &numbered(0..EVENTS))) == numbered(0..EVENTS),
            "{name} repeats"
        );
    }
}

/// A reload makes the member leave, and the frozen broker keeps it out until the stop has begun.
#[test]
fn a_stop_commits_what_was_delivered_outside_the_group() {
    let broker = &*BROKER.exclusive();
    broker.create_topic("between", 2, &[]);
    broker.write("between", &numbered(0..500));
    for (name, reader) in readers(broker, "between") {
        let scratch = Scratch::new();
        let mut agent = scratch.agent("a", &reader(&dead_sink()));
        wait_until("all is read", || sum(&positions(&scratch, "a"), "read") == 500);
        broker.signal(Signal::STOP);
        let reload_with = |sink: &str| {
            scratch.write("a.conf", reader(sink) + &another_client_id(name));
            agent.signal(Signal::HUP);
        };
        reload_with(&dead_sink());
        wait_until("the partitions are given up", || positions(&scratch, "a").is_empty());
        reload_with(ROLL);
        scratch.expect_every_line(&["out"], &numbered(0..500));
        agent.signal(Signal::TERM);
        agent.expect_log("is stopping");
        broker.signal(Signal::CONT);
        assert!(agent.wait().success());
        assert_eq!(broker.committed(&format!("between-{name}"), "between"), 500, "{}", agent.log());
    }
}

#[test]
fn two_agents_share_a_topic_and_one_is_killed() {
    let broker = &*BROKER.get();
    for (index, topic) in ["shared-by-sources", "shared-by-channels"].into_iter().enumerate() {
        let scratch = Scratch::new();
        let (name, reader) = readers(broker, topic).into_iter().nth(index).unwrap();
        broker.create_topic(topic, 4, &[]);
        let _survivor = scratch.agent("a", &reader(&roll("a")));
        let victim = scratch.agent("b", &reader(&roll("b")));
        wait_until("each holds half", || {
            ["a", "b"].iter().all(|agent| positions(&scratch, agent).len() == 2)
        });
        broker.write(topic, &numbered(0..4000));
        scratch.expect_every_line(&["a", "b"], &numbered(0..4000));
        assert!(!scratch.output("a").is_empty() && !scratch.output("b").is_empty());
        let (status, refusal) = scratch.run(&format!("ctl reset {name} --to oldest --state-dir a.state"));
        assert!(status == 1 && refusal.contains("stop the group's other members first"), "{refusal}");

        assert_eq!(scratch.run("ctl pause k1 --state-dir b.state").0, 0);
        broker.write(topic, &numbered(4000..8000));
        wait_until("the victim has events in memory", || sum(&positions(&scratch, "b"), "read") == 4000);
        victim.kill();
        scratch.expect_every_line(&["a", "b"], &numbered(0..8000));
    }
}

#[test]
fn a_reset_moves_the_group_and_can_be_undone() {
    let broker = &*BROKER.get();
    broker.create_topic("reset", 1, &[]);
    let hour_ago = jiff::Timestamp::now().as_millisecond() - 3_600_000;
    let record = |(number, line): (i64, &str)| KafkaRecord {
        timestamp: hour_ago + number * 10_000,
        ..KafkaRecord::new(line, &[])
    };
    broker.write_records("reset", (0_i64..).zip(numbered(0..100).lines()).map(record));
    for (name, reader) in readers(broker, "reset") {
        let scratch = Scratch::new();
        let _agent = scratch.agent("a", &reader(ROLL));
        let reset = |to: &str, confirmation: &str| {
            wait_until("it holds the partition", || positions(&scratch, "a").len() == 1);
            let (status, answer) = scratch.run(&format!("ctl reset {name} --to {to} {confirmation}"));
            assert_eq!(status, 0, "{answer}");
            answer
        };
        let confirmed = format!("--confirm {name}");
        let committed = || broker.committed(&format!("reset-{name}"), "reset");
        wait_until("all is committed", || committed() == 100);
        assert!(reset("oldest", "").contains("100"));
        let time = jiff::Timestamp::from_millisecond(hour_ago + 595_000)
            .unwrap()
            .strftime("%Y-%m-%dT%H:%M:%SZ")
            .to_string();
        assert!(reset(&time, &confirmed).contains("skips 0 records and replays 40"));
        scratch.expect_output(numbered(0..100) + &numbered(60..100));
        wait_until("all is committed again", || committed() == 100);

        assert_eq!(scratch.run("ctl pause k1").0, 0);
        reset("oldest", &confirmed);
        wait_until("all is read again", || sum(&positions(&scratch, "a"), "read") == 100);
        assert_eq!(committed(), 0);
        reset("undo", &confirmed);
        assert_eq!(committed(), 100);
    }
}

#[test]
fn an_offset_that_is_gone_is_a_fault_until_a_reset() {
    let broker = &*BROKER.get();
    let scratch = Scratch::new();
    broker.create_topic("gone", 2, &[]);
    broker.commit("gone", "gone", &[0, 1000]);
    let reader = source(broker, "kafka.topics=gone;groupId=gone;kafka.consumer.auto.offset.reset=none");
    let agent = scratch.agent("a", &flow(&reader, MEMORY, ROLL));
    agent.expect_log("the broker does not have its offset");
    broker.write("gone", &numbered(0..10));
    wait_until("the other partition is committed", || sum(&positions(&scratch, "a"), "saved") == 1005);
    let faults = || scratch.status()["sources"][0]["faults"].as_array().unwrap().len();
    assert_eq!(faults(), 1);
    assert_eq!(scratch.run("ctl reset r1 --to oldest --confirm r1").0, 0);
    scratch.expect_every_line(&["out"], &numbered(0..10));
    wait_until("the fault is over", || faults() == 0);
}
