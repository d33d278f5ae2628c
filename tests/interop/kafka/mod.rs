//! The Kafka source, sink and channel against a real broker, and beside real Flume.
//!
//! A broker takes long to start, so each test runs several scenarios on one.

mod beside_flume;
mod groups;
mod security;
mod writing;

use std::collections::HashSet;

use crate::support::*;

const EARLIEST: &str = "kafka.consumer.auto.offset.reset=earliest";

fn source(broker: &Broker, settings: &str) -> String {
    broker.component(KAFKA_SOURCE, settings)
}

fn sink(broker: &Broker, settings: &str) -> String {
    broker.component(KAFKA_SINK, settings)
}

fn channel(broker: &Broker, settings: &str) -> String {
    broker.component(KAFKA_CHANNEL, settings)
}

fn roll(directory: &str) -> String {
    format!("type=file_roll;sink.rollInterval=0;sink.directory={directory}")
}

fn tail(positions: &str) -> String {
    TAIL.replace("positions.json", positions)
}

/// An agent `a1` with a flow for each source, channel and sink. An empty source or sink is left out.
fn flows(all: &[[&str; 3]]) -> String {
    let mut text = String::new();
    for (place, (list, letter, wiring)) in
        [("sources", 'r', "channels"), ("channels", 'c', ""), ("sinks", 'k', "channel")].iter().enumerate()
    {
        let present = || (1..).zip(all).filter(|(_, flow)| !flow[place].is_empty());
        text += &format!(
            "a1.{list}={}\n",
            String::from_iter(present().map(|(number, _)| format!("{letter}{number} ")))
        );
        for (number, flow) in present() {
            let wiring = if wiring.is_empty() { String::new() } else { format!("{wiring}=c{number}") };
            text += &keys(&format!("{list}.{letter}{number}"), &format!("{wiring};{}", flow[place]));
        }
    }
    text
}

fn text(records: &[KafkaRecord]) -> String {
    records.iter().map(|record| record.text() + "\n").collect()
}

fn sorted(mut lines: Vec<String>) -> String {
    lines.sort();
    lines.join("\n") + "\n"
}

#[test]
fn writing_and_reading_alone_and_beside_flume() {
    let broker = Broker::start();
    security::each_mechanism_and_each_codec_works_both_ways(&broker);
    security::a_client_certificate_and_a_jaas_file_are_used(&broker);
    security::each_refusal_is_named_and_no_secret_is_shown(&broker);
    writing::a_record_over_a_limit_is_dirty_and_the_rest_land_once(&broker);
    writing::headers_direct_an_event_and_one_that_cannot_go_is_dirty(&broker);
    writing::the_example_runs(&broker);
    beside_flume::both_write_the_same_records_and_read_each_others(&broker);
}

#[test]
fn groups_kills_and_resets() {
    let mut broker = Broker::start();
    groups::a_kill_loses_nothing_that_came_after_the_group_began(&broker);
    groups::each_delivery_is_committed_while_the_agent_runs(&broker);
    groups::a_stall_a_reload_and_a_stop_repeat_nothing(&broker);
    groups::a_stop_commits_what_was_delivered_outside_the_group(&broker);
    groups::two_agents_share_a_topic_and_one_is_killed(&broker);
    groups::a_reset_moves_the_group_and_can_be_undone(&broker);
    groups::an_offset_that_is_gone_is_a_fault_until_a_reset(&broker);
    a_broker_that_is_killed_under_load_loses_nothing(&mut broker);
}

fn a_broker_that_is_killed_under_load_loses_nothing(broker: &mut Broker) {
    let scratch = Scratch::new();
    for topic in &["sunk", "queued"] {
        broker.create_topic(topic, 3, &[]);
    }
    let configuration = flows(&[
        [&tail("1.json"), MEMORY, &sink(broker, "kafka.topic=sunk")],
        [&source(broker, &format!("kafka.topics=sunk;groupId=sunk;{EARLIEST}")), MEMORY, &roll("read")],
        [&tail("3.json"), &channel(broker, "kafka.topic=queued;groupId=queued"), &roll("taken")],
    ]);
    let agent = scratch.agent("a", &configuration);
    let mut written = 0;
    let mut write_more = || {
        scratch.append("in/a.log", numbered(written..written + 500));
        written += 500;
    };
    wait_until("both flows move", || {
        write_more();
        ["read", "taken"].iter().all(|directory| scratch.output(directory).len() > 100_000)
    });
    for _ in 0..40 {
        write_more();
    }
    broker.kill();
    write_more();
    let refused = format!("{}: Connection refused", broker.address());
    agent.expect_log(&format!("sink k1 cannot connect to {refused}"));
    agent.expect_log("source r2 cannot read from");
    agent.expect_log("channel c3 cannot");
    broker.restart();
    write_more();
    for directory in ["read", "taken"] {
        let lines = scratch.expect_every_line(&[directory], &numbered(0..written));
        assert_eq!(HashSet::<_>::from_iter(lines).len() as u64, written, "nothing is invented");
    }
    wait_until("the faults are over", || !scratch.run("ctl status --state-dir a.state").1.contains("cannot"));
}
