//! Topics that are deleted or made again, and records that expire.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::{ClientConfig, TopicPartitionList};

use super::groups::*;
use super::*;

const NAMES: [&str; 2] = ["source", "channel"];
const SMALL: &str = "type=memory;capacity=100;transactionCapacity=100";

/// A source and a channel in groups of their own, each with its default start.
fn start_both(scratch: &Scratch, cluster: &KafkaCluster, topic: &str) -> [Process; 2] {
    let settings = |name| format!("topic={topic};groupId={topic}-{name}");
    [
        scratch.agent("source", &through_source(cluster, &settings("source"), "source")),
        scratch.agent("channel", &through_channel(cluster, &settings("channel"), "channel")),
    ]
}

/// Checks the books and the verdict of both.
#[track_caller]
fn expect_lost(scratch: &Scratch, count: u64, cause: &str) {
    for name in NAMES {
        let status = wait_for(|| {
            let status = status(scratch, name);
            let books = if name == "source" {
                &status["sources"][0]["counters"]
            } else {
                &status["channels"][0]["books"]
            };
            if books["lost"] == count { Ok(status) } else { Err(format!("the {name} has {books}")) }
        });
        let verdict = status["verdict"].to_string();
        assert!(verdict.contains(cause) && !verdict.contains("disk"), "{verdict}");
        assert_eq!(status["verdict"]["health"] == "error", count > 0, "{verdict}");
    }
}

#[test]
fn a_topic_that_is_made_again_is_read_whole() {
    let cluster = &*CLUSTER.get();
    let scratch = Scratch::new();
    let remake = |numbers| {
        cluster.delete_topic("remade");
        cluster.place_topic("remade", "12", &[]);
        write_to(cluster, "remade", 0, numbers);
    };
    let expect = |end, saved| {
        for name in NAMES {
            scratch.expect_every_line(&[name], &numbered(0..end));
            expect_saved(&scratch, name, saved);
        }
    };
    cluster.place_topic("remade", "12", &[]);
    let agents = start_both(&scratch, cluster, "remade");
    expect_held(&scratch, "source", 1);
    // The next topic's leader epoch is then lower than the one that the client knows.
    cluster.move_leaders("remade");
    write_to(cluster, "remade", 0, 0..100);
    expect(100, 100);
    remake(100..120);
    expect(120, 20);

    cluster.move_leaders("remade");
    cluster.delete_topic("remade");
    for name in NAMES {
        expect_held(&scratch, name, 0);
    }
    cluster.place_topic("remade", "12", &[]);
    write_to(cluster, "remade", 0, 120..150);
    expect(150, 30);

    // Frozen, they never see the topic missing, and their offset is within the new one.
    for agent in &agents {
        agent.signal(Signal::STOP);
    }
    remake(150..350);
    for agent in &agents {
        agent.signal(Signal::CONT);
    }
    expect(350, 200);
    expect_lost(&scratch, 0, "");
    drop(agents.map(Process::stop));

    remake(350..400);
    let agents = start_both(&scratch, cluster, "remade");
    expect(400, 50);
    drop(agents.map(Process::stop));

    // The brokers drop a deleted topic's offsets, but a member that has not noticed commits one again.
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", cluster.address()).set("group.id", "remade-source");
    let member: BaseConsumer = config.create().unwrap();
    let mut partition = TopicPartitionList::new();
    partition.add_partition("remade", 0);
    let stale = member.committed_offsets(partition, Duration::from_secs(60)).unwrap();
    remake(400..500);
    member.commit(&stale, CommitMode::Sync).unwrap();
    let _agents = start_both(&scratch, cluster, "remade");
    expect(500, 100);
}

#[test]
fn records_that_are_gone_unread_are_a_counted_loss() {
    let cluster = &*CLUSTER.get();
    let scratch = Scratch::new();
    cluster.place_topic("expiring", "1 2 3", &[]);
    write_to(cluster, "expiring", 0, 0..100);
    write_to(cluster, "expiring", 1, 1000..1030);
    write_to(cluster, "expiring", 2, 100..110);
    cluster.expire("expiring", 0, 60);
    cluster.expire("expiring", 1, 30);
    for name in NAMES {
        cluster.commit(&format!("expiring-{name}"), "expiring", &[10, 5, 5000]);
    }
    let _agents = start_both(&scratch, cluster, "expiring");
    for name in NAMES {
        expect_exactly(&scratch, &[name], &numbered(60..110));
        expect_saved(&scratch, name, 140);
    }
    expect_lost(&scratch, 50 + 25, "records expired unread");
}

#[test]
fn what_expires_during_a_stall_is_either_delivered_or_counted() {
    // More than librdkafka fetches ahead.
    const RECORDS: u64 = 200_000;
    let cluster = &*CLUSTER.get();
    let scratch = Scratch::new();
    cluster.place_topic("stalled", "2", &[]);
    write_to(cluster, "stalled", 0, 0..RECORDS);
    let reader = source(cluster, &format!("topic=stalled;groupId=stalled;batchSize=100;{EARLIEST}"));
    let agent = scratch.agent("a", &flow(&reader, SMALL, &dead_sink()));
    wait_until("something is read", || sum(&positions(&scratch, "a"), "read") > 0);
    cluster.expire("stalled", 0, RECORDS as i64 - 10);
    scratch.write("a.conf", flow(&reader, SMALL, ROLL));
    agent.signal(Signal::HUP);
    let delivered = scratch.expect_every_line(&["out"], &numbered(RECORDS - 10..RECORDS)).len() as u64;
    expect_saved(&scratch, "a", RECORDS);
    let lost = status(&scratch, "a")["sources"][0]["counters"]["lost"].as_u64().unwrap();
    assert!(lost > 0 && delivered + lost == RECORDS, "{delivered} are delivered and {lost} lost");
}

#[test]
fn a_backlog_that_is_deleted_with_its_topic_is_a_counted_loss() {
    const RECORDS: u64 = 5000;
    let cluster = &*CLUSTER.get();
    let scratch = Scratch::new();
    cluster.place_topic("dropped", "1", &[]);
    write_to(cluster, "dropped", 0, 0..RECORDS);
    let reader = source(cluster, &format!("topic=dropped;groupId=dropped;batchSize=100;{EARLIEST}"));
    let agent = scratch.agent("a", &flow(&reader, SMALL, &dead_sink()));
    wait_until("its lag shows", || sum(&positions(&scratch, "a"), "end") == RECORDS);
    // The end is confirmed at the look after the one that found it, which this record shows.
    write_to(cluster, "dropped", 0, 0..1);
    wait_until("its lag grows", || sum(&positions(&scratch, "a"), "end") > RECORDS);
    let unread = RECORDS - sum(&positions(&scratch, "a"), "read");
    cluster.delete_topic("dropped");
    agent.expect_log("cannot finish dropped-0: its topic was deleted with");
    wait_for(|| match status(&scratch, "a")["sources"][0]["counters"]["lost"].as_u64() {
        Some(lost) if lost == unread || lost == unread + 1 => Ok(()),
        lost => Err(format!("{lost:?} of {unread} are lost")),
    });
}

#[test]
fn a_deleted_topic_stays_deleted() {
    let cluster = &*CLUSTER.get();
    let scratch = Scratch::new();
    for topic in ["doomed-a", "doomed-b"] {
        cluster.place_topic(topic, "1", &[]);
    }
    let start = |name: &str, topics: &str| {
        let settings = format!("{topics};groupId=doomed-{name};kafka.consumer.metadata.max.age.ms=1000");
        scratch.agent(name, &through_source(cluster, &settings, name))
    };
    let agents = [
        (
            "matching",
            start("matching", "kafka.topics.regex=doomed-.*;kafka.consumer.allow.auto.create.topics=true"),
        ),
        ("named", start("named", "kafka.topics=doomed-a,doomed-b")),
    ];
    for (name, _) in &agents {
        expect_held(&scratch, name, 2);
    }
    cluster.delete_topic("doomed-b");
    for (name, _) in &agents {
        expect_held(&scratch, name, 1);
    }
    cluster.write("doomed-a", &numbered(0..10));
    for (name, agent) in agents {
        expect_saved(&scratch, name, 10);
        assert_eq!(scratch.run(&format!("ctl reset r1 --to oldest --state-dir {name}.state")).0, 0);
        let log = agent.stop();
        assert!(name == "named" || !log.contains("ERROR"), "{log}");
    }
    assert!(!cluster.topics().contains(&"doomed-b".to_owned()));

    let _asked = start("asked", "kafka.topics=doomed-b;kafka.consumer.allow.auto.create.topics=true");
    wait_until("it is made on request", || cluster.topics().contains(&"doomed-b".to_owned()));
}
