//! Writing while partitions lack a leader or are new, and refusals that are no event's fault.

use super::*;

fn lines_in(cluster: &KafkaCluster, topic: &str, partitions: &[i32]) -> HashSet<String> {
    let mut lines = HashSet::new();
    cluster.scan_partitions(topic, partitions, |record| _ = lines.insert(record.text()));
    lines
}

#[test]
fn events_without_a_key_avoid_partitions_without_a_leader_and_the_others_wait() {
    const LED: [i32; 4] = [0, 1, 3, 4];
    let cluster = &*CLUSTER.exclusive();
    let scratch = Scratch::new();
    let topics = ["partly-sunk", "partly-put", "partly-late", "partly-bound"];
    for topic in topics {
        cluster.place_topic(topic, "1 2 3 1 2 3", &[]);
    }
    let free = flows(&[
        [&tail("1.json"), MEMORY, &sink(cluster, "kafka.topic=partly-sunk")],
        [&tail("2.json"), &channel(cluster, "kafka.topic=partly-put;parseAsFlumeEvent=false"), ""],
    ]);
    let free = scratch.agent_with("a", &free, WITH_METRICS);
    let bound = sink(cluster, "kafka.topic=partly-bound;defaultPartitionId=2");
    let lone = scratch.agent_with("lone", &flow(&tail("3.json"), MEMORY, &bound), "--drain-timeout 1");
    let group = "sinks=k1 k2;processor.type=failover;processor.priority.k1=2;processor.priority.k2=1";
    let failover = flow(&tail("4.json"), MEMORY, &bound)
        + "a1.sinks=k1 k2\na1.sinkgroups=g\n"
        + &keys("sinkgroups.g", group)
        + &keys("sinks.k2", &format!("channel=c1;{}", roll("standby")));
    let failover = scratch.agent_with("failover", &failover, WITH_METRICS);
    let mut written = 0;
    let mut write_more = || {
        scratch.append("in/a.log", numbered(written..written + 20));
        written += 20;
        written
    };
    let expect_all = |count| {
        free.expect_metric("CHANNEL.c1", "EventTakeSuccessCount", count);
        free.expect_metric("CHANNEL.c2", "EventPutSuccessCount", count);
        failover.expect_metric("CHANNEL.c1", "EventTakeSuccessCount", count);
    };
    let before = write_more();
    expect_all(before);
    cluster.read("partly-bound", before * 2);

    // Until the controller misses the broker, records are still queued for its partitions.
    cluster.crash_broker(3);
    wait_until("two partitions have no leader", || {
        write_more();
        cluster.leaders("partly-sunk").contains(&None)
    });
    let count = write_more();
    let late = flow(&tail("5.json"), MEMORY, &sink(cluster, "kafka.topic=partly-late"));
    let late = scratch.agent_with("late", &late, WITH_METRICS);
    expect_all(count);
    late.expect_metric("CHANNEL.c1", "EventTakeSuccessCount", count);
    let during = numbered(before..count);
    for topic in &topics[..3] {
        let arrived = lines_in(cluster, topic, &LED);
        assert_eq!(during.lines().filter(|line| !arrived.contains(*line)).count(), 0, "missing in {topic}");
    }
    assert!(!free.log().contains("dirty log"));

    scratch.expect_every_line(&["standby"], &during);
    lone.expect_log("topic partly-bound: partition 2 has no leader");
    // A pause takes back what the sink holds, and a stop does not wait for it.
    assert_eq!(scratch.run("ctl pause k1 --state-dir lone.state").0, 0);
    wait_until("it has paused", || {
        let status = scratch.run("ctl status --json --state-dir lone.state").1;
        serde_json::from_str::<serde_json::Value>(&status).unwrap()["channels"][0]["books"]["in_flight"] == 0
    });
    assert_eq!(scratch.run("ctl resume k1 --state-dir lone.state").0, 0);
    lone.stop();
    cluster.start_broker(3);
    cluster.await_replicas();
}

#[test]
fn events_for_a_partition_that_was_just_added_are_delivered() {
    let cluster = &*CLUSTER.get();
    let scratch = Scratch::new();
    let topics = ["grown-sunk", "grown-put"];
    let [for_sink, for_channel] = topics.map(|topic| format!("kafka.topic={topic};partitionIdHeader=place"));
    let configuration = flows(&[
        [&tail_into("place").replace("positions.json", "1.json"), MEMORY, &sink(cluster, &for_sink)],
        [&tail_into("place").replace("positions.json", "2.json"), &channel(cluster, &for_channel), ""],
    ]);
    for topic in topics {
        cluster.place_topic(topic, "12", &[]);
    }
    scratch.write("in/a.log", "0 first\n");
    let agent = scratch.agent_with("a", &configuration, WITH_METRICS);
    for topic in topics {
        cluster.read(topic, 1);
        cluster.add_partitions(topic, "23");
    }
    scratch.append("in/a.log", "1 added\n1 added\n2 missing\n");
    agent.expect_metric("CHANNEL.c1", "EventTakeSuccessCount", 4);
    agent.expect_metric("CHANNEL.c2", "EventPutSuccessCount", 4);
    let dirty = scratch.read("a.state/dirty.jsonl");
    assert_eq!(["\n", "2 missing"].map(|text| dirty.matches(text).count()), [2, 2], "{dirty}");
    for topic in topics {
        assert_eq!(cluster.read(topic, 3).iter().filter(|record| record.partition == 1).count(), 2);
    }
}

#[test]
fn a_refusal_of_our_clock_is_a_fault_and_one_of_an_events_own_time_is_dirty() {
    let cluster = &*CLUSTER.get();
    let scratch = Scratch::new();
    // The broker reads its clock later than the agent did, so it finds the agent's slow.
    cluster.place_topic("punctual", "12", &["message.timestamp.before.max.ms=0"]);
    let writing = sink(cluster, "kafka.topic=punctual;timestampHeader=when");
    scratch.write("in/a.log", format!("1000 long ago\n{}", numbered(0..300)));
    let agent = scratch.agent("a", &flow(&tail_into("when"), MEMORY, &writing));
    agent.expect_log("topic punctual: it refuses the time of this host's clock");
    cluster.configure_topic("punctual", &["message.timestamp.before.max.ms=3600000"]);
    assert_eq!(text(&cluster.read("punctual", 300)), numbered(0..300));
    let dirty = scratch.read("a.state/dirty.jsonl");
    assert!(dirty.lines().count() == 1 && dirty.contains("the time in its header"), "{dirty}");
}

#[test]
fn too_few_replicas_are_a_fault_with_that_cause() {
    let cluster = &*CLUSTER.exclusive();
    let scratch = Scratch::new();
    cluster.place_topic("thin", "12", &["min.insync.replicas=2"]);
    cluster.stop_broker(2);
    scratch.write("in/a.log", numbered(0..300));
    let settings = "kafka.topic=thin;parseAsFlumeEvent=false;kafka.producer.delivery.timeout.ms=1000";
    let agent = scratch.agent("a", &flows(&[[TAIL, &channel(cluster, settings), ""]]));
    agent.expect_log("topic thin: partition 0 gives no acknowledgement, with 1 of 2 replicas in sync");
    cluster.start_broker(2);
    agent.expect_log("recovered after");
    scratch.append("in/a.log", numbered(300..600));
    assert_eq!(text(&cluster.read("thin", 600)), numbered(0..600));
    cluster.await_replicas();
}

#[test]
fn a_topic_is_created_for_an_event_and_for_nothing_else() {
    let cluster = &*CLUSTER.get();
    let scratch = Scratch::new();
    let writing = sink(cluster, "kafka.topic=daily-%{day};kafka.producer.metadata.max.age.ms=1000");
    let agent = scratch.agent_with("a", &flow(&tail_into("day"), MEMORY, &writing), WITH_METRICS);
    let mut written = 0;
    let mut deliver = |line: &str| {
        scratch.append("in/a.log", line);
        written += 1;
        agent.expect_metric("CHANNEL.c1", "EventTakeSuccessCount", written);
    };
    deliver("1 first\n");
    deliver("2 first\n");
    cluster.delete_topic("daily-1");
    // Each new partition that comes into use shows that the topics have been looked up again.
    for partition in 1..=3 {
        cluster.add_partitions("daily-2", "123");
        wait_until("the new partition is used", || {
            deliver("2 more\n");
            !lines_in(cluster, "daily-2", &[partition]).is_empty()
        });
    }
    assert!(!cluster.topics().contains(&"daily-1".into()));
    deliver("1 late\n");
    assert_eq!(text(&cluster.read("daily-1", 1)), "1 late\n");
}

#[test]
fn a_topic_that_is_made_again_with_another_leader_is_written_to() {
    let cluster = &*CLUSTER.get();
    let scratch = Scratch::new();
    let topics = ["reborn-sunk", "reborn-put"];
    for topic in topics {
        cluster.place_topic(topic, "12", &[]);
        // The next topic's leader epoch is then lower than the one that the client knows.
        cluster.move_leaders(topic);
    }
    let configuration = flows(&[
        [&tail("1.json"), MEMORY, &sink(cluster, "kafka.topic=reborn-sunk")],
        [&tail("2.json"), &channel(cluster, "kafka.topic=reborn-put;parseAsFlumeEvent=false"), ""],
    ]);
    scratch.write("in/a.log", numbered(0..10));
    let agent = scratch.agent_with("a", &configuration, WITH_METRICS);
    agent.expect_metric("CHANNEL.c1", "EventTakeSuccessCount", 10);
    agent.expect_metric("CHANNEL.c2", "EventPutSuccessCount", 10);
    for topic in topics {
        cluster.delete_topic(topic);
        cluster.place_topic(topic, "31", &[]);
    }
    scratch.append("in/a.log", numbered(10..500));
    for topic in topics {
        assert_eq!(text(&cluster.read(topic, 490)), numbered(10..500));
    }
}
