//! Brokers and offsets from ZooKeeper.

use std::io;
use std::net::{Shutdown, TcpListener, TcpStream};

use super::older_broker::OLDER_BROKER;
use super::*;

fn local(port: u16) -> String {
    format!("127.0.0.1:{port}")
}

/// Passes connections on to ZooKeeper, until so many have come.
fn relay(port: u16, zookeeper_port: u16, connections: usize) {
    let listener = TcpListener::bind(local(port)).unwrap();
    std::thread::spawn(move || {
        for client in listener.incoming().take(connections).flatten() {
            let server = TcpStream::connect(local(zookeeper_port)).unwrap();
            std::thread::scope(|scope| {
                scope.spawn(|| (io::copy(&mut &client, &mut &server), server.shutdown(Shutdown::Both)));
                let _ = (io::copy(&mut &server, &mut &client), client.shutdown(Shutdown::Both));
            });
        }
    });
}

#[test]
fn a_source_and_a_channel_find_the_broker_and_go_on_at_their_old_offsets() {
    let (broker, scratch) = (&*OLDER_BROKER.get(), Scratch::new());
    broker.create_topic("old", 2, &[]);
    broker.write("old", &numbered(0..20));
    broker.commit_to_zookeeper("source", "old", &[7, 7]);
    broker.commit_to_zookeeper("channel", "old", &[8, 8]);
    broker.commit_to_zookeeper("idle", "old", &[10, 10]);
    // Kafka's offsets come first, topic by topic, and a topic with none in either starts at its end.
    for topic in ["older", "unread"] {
        broker.create_topic(topic, 1, &[]);
    }
    broker.write("older", &numbered(16..22));
    broker.write("unread", &numbered(30..40));
    broker.commit_to_zookeeper("both", "old", &[1, 1]);
    broker.commit("both", "old", &[9, 9]);
    broker.commit_to_zookeeper("both", "older", &[4]);
    broker.commit_to_zookeeper("idle", "older", &[6]);
    broker.commit_to_zookeeper("declines", "old", &[5, 5]);

    // One server is down, and one takes connections but never answers.
    let silent = TcpListener::bind(local(0)).unwrap();
    let servers =
        [local(free_port()), silent.local_addr().unwrap().to_string(), local(broker.zookeeper_port)];
    let old = |class, group| {
        format!("type={class};zookeeperConnect={}/kafka;topic=old;groupId={group}", servers.join(","))
    };
    let with_brokers =
        format!("{};topic=old,older;kafka.bootstrap.servers={}", old(KAFKA_SOURCE, "both"), broker.address());
    let declining = format!("{};migrateZookeeperOffsets=false;{EARLIEST}", old(KAFKA_SOURCE, "declines"));
    let configuration = flows(&[
        [&old(KAFKA_SOURCE, "source"), MEMORY, &roll("source")],
        ["", &format!("{};parseAsFlumeEvent=false", old(KAFKA_CHANNEL, "channel")), &roll("channel")],
        [&with_brokers, MEMORY, &roll("both")],
        [&declining, MEMORY, &roll("declines")],
        [&format!("{};topic=old,older,unread", old(KAFKA_SOURCE, "idle")), MEMORY, &roll("idle")],
        [TAIL, &format!("{};topic=put", old(KAFKA_CHANNEL, "put")), &roll("put")],
    ]);
    scratch.write("in/a.log", numbered(0..10));
    let agent = scratch.agent("a", &configuration);
    for (directory, numbers) in
        [("source", 14..20), ("channel", 16..20), ("both", 18..22), ("declines", 0..20)]
    {
        let expected = numbered(numbers);
        assert_eq!(sorted(scratch.expect_every_line(&[directory], &expected)), expected, "{directory}");
    }
    scratch.expect_output_in("put", numbered(0..10));
    agent.expect_log("took over 3 offsets of group idle from ZooKeeper");
    assert_eq!(["old", "older", "unread"].map(|topic| broker.committed("idle", topic)), [20, 6, 10]);
    broker.write("unread", "new\n");
    scratch.expect_output_in("idle", "new\n");
}

#[test]
fn what_keeps_the_brokers_from_being_found_is_named() {
    let (broker, scratch, closed) = (&*OLDER_BROKER.get(), Scratch::new(), local(free_port()));
    let zookeeper = local(broker.zookeeper_port);
    let source = |settings: &str| format!("type={KAFKA_SOURCE};topic=any;zookeeperConnect={settings}");
    let configuration = flows(&[
        [&source(&closed), MEMORY, "type=null"],
        [&source(&zookeeper), MEMORY, "type=null"],
        [&source(&format!("{zookeeper}/kafka;kafka.consumer.security.protocol=ssl")), MEMORY, "type=null"],
        [&source(&broker.address()), MEMORY, "type=null"],
    ]);
    let agent = scratch.agent("a", &configuration);
    agent.expect_log(&format!("r1 cannot ask ZooKeeper at {closed}: Connection refused"));
    agent.expect_log(&format!("r2 cannot find brokers in ZooKeeper at {zookeeper}: /brokers/ids lists none"));
    agent.expect_log("`security.protocol` is SSL, and they listen only for PLAINTEXT, SASL_PLAINTEXT");
    agent.expect_log(&format!("r4 cannot ask ZooKeeper at {}: ", broker.address()));
}

#[test]
fn no_record_is_skipped_whether_zookeeper_is_briefly_away_or_gone() {
    let (broker, scratch) = (&*OLDER_BROKER.get(), Scratch::new());
    broker.create_topic("away", 1, &[]);
    broker.write("away", &numbered(0..10));
    broker.commit_to_zookeeper("waits", "away", &[4]);
    broker.commit_to_zookeeper("insists", "away", &[5]);
    broker.commit("migrated", "away", &[6]);
    let [late, later, gone, leaving] = [(); 4].map(|()| free_port());
    let source = |group, port| {
        let settings = format!("topic=away;groupId={group};zookeeperConnect={}/kafka", local(port));
        broker.component(KAFKA_SOURCE, &settings)
    };
    broker.commit("remembers", "away", &[8]);
    relay(leaving, broker.zookeeper_port, 1);
    let remembering =
        format!("type={KAFKA_SOURCE};topic=away;groupId=remembers;zookeeperConnect={}/kafka", local(leaving));
    let configuration = flows(&[
        [&source("waits", late), MEMORY, &roll("waits")],
        [&source("migrated", gone), MEMORY, &roll("migrated")],
        [&source("new", gone), MEMORY, &roll("new")],
        [&remembering, MEMORY, &roll("remembers")],
        [
            &format!("{};kafka.consumer.auto.offset.reset=none", source("insists", later)),
            MEMORY,
            &roll("insists"),
        ],
    ]);
    let agent = scratch.agent("a", &configuration);
    agent.expect_log("r1 cannot ask ZooKeeper");
    relay(late, broker.zookeeper_port, usize::MAX);
    scratch.expect_output_in("waits", numbered(4..10));
    scratch.expect_output_in("migrated", numbered(6..10));

    // A reset makes a new client, and ZooKeeper answered only the first.
    scratch.expect_output_in("remembers", numbered(8..10));
    let reset = scratch.run("ctl reset r4 --to oldest --confirm r4 --state-dir a.state");
    assert_eq!(reset.0, 0, "{}", reset.1);
    scratch.expect_output_in("remembers", numbered(8..10) + &numbered(0..10));

    scratch.expect_output_in("new", numbered(0..10));
    agent.expect_log("Remove `zookeeperConnect` if ZooKeeper is gone");
    assert!(!agent.log().contains("r2 cannot ask"));
    relay(later, broker.zookeeper_port, usize::MAX);
    scratch.expect_output_in("insists", numbered(5..10));
    wait_until("the faults are over", || !scratch.run("ctl status --state-dir a.state").1.contains("cannot"));
}
