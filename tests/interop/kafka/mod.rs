//! The Kafka source, sink and channel against a real broker, and beside real Flume.

mod beside_flume;
mod copying;
mod exactly_once;
mod groups;
#[cfg(feature = "gssapi")]
mod kerberos;
mod late_topics;
mod leaderless;
mod members;
mod older_broker;
mod once_in_order;
mod origins;
mod placing;
mod refusals;
mod remade_topics;
mod security;
mod transactions;
mod writing;
mod zookeeper;

use std::collections::HashSet;

use crate::shared::Shared;
use crate::support::*;

pub static BROKER: Shared<Broker> = Shared::new(Broker::start);
pub static CLUSTER: Shared<KafkaCluster> = Shared::new(KafkaCluster::start);

const EARLIEST: &str = "kafka.consumer.auto.offset.reset=earliest";

fn source(broker: &KafkaClient, settings: &str) -> String {
    broker.component(KAFKA_SOURCE, settings)
}

fn sink(broker: &KafkaClient, settings: &str) -> String {
    broker.component(KAFKA_SINK, settings)
}

fn channel(broker: &KafkaClient, settings: &str) -> String {
    broker.component(KAFKA_CHANNEL, settings)
}

fn roll(directory: &str) -> String {
    format!("type=file_roll;sink.rollInterval=0;sink.directory={directory}")
}

fn tail(positions: &str) -> String {
    TAIL.replace("positions.json", positions)
}

/// A source that puts the number with which a line begins in this header.
fn tail_into(header: &str) -> String {
    let extractor = "interceptors.i.type=regex_extractor;interceptors.i.regex=^([0-9]+)";
    format!(
        "{TAIL};interceptors=i;{extractor};interceptors.i.serializers=s;interceptors.i.serializers.s.name={header}"
    )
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
fn a_broker_that_is_killed_under_load_loses_nothing() {
    let broker = &mut *BROKER.exclusive();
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
    wait_until("the sink names the cause", || {
        agent.log().lines().any(|line| line.contains("sink k1 cannot") && line.contains(&refused))
    });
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
