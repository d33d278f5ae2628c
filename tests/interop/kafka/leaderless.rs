//! Reading while a broker is away, with the only copy of a partition and the groups' coordinator.

use super::groups::*;
use super::*;

/// The broker that has the offsets of all groups.
fn coordinator(cluster: &KafkaCluster) -> u8 {
    // Their topic is made when a group first asks for it.
    cluster.write_records("any", [KafkaRecord::new("", &[])].into_iter());
    cluster.committed("any", "any");
    cluster.leaders("__consumer_offsets")[0].unwrap()
}

#[test]
fn a_partition_without_a_leader_holds_up_no_other_and_is_read_when_it_is_back() {
    let cluster = &*CLUSTER.exclusive();
    let scratch = Scratch::new();
    let coordinator = coordinator(cluster);
    let other = coordinator % 3 + 1;
    cluster.place_topic("away", &format!("{other} {other} {coordinator}"), &[]);
    write_to(cluster, "away", 0, 0..10);
    write_to(cluster, "away", 2, 10..20);
    let start = |name: &str, settings: &str| {
        let settings = format!("topic=away;groupId=away-{name};{settings}");
        let through = if name == "channel" { through_channel } else { through_source };
        scratch.agent(name, &through(cluster, &settings, name))
    };
    let running = start("running", EARLIEST);
    expect_saved(&scratch, "running", 20);

    cluster.crash_broker(coordinator);
    write_to(cluster, "away", 1, 20..30);
    cluster.expect_leaderless("away", 1);
    let channel = start("channel", "");
    let latest = start("latest", "");
    for agent in [&running, &channel, &latest] {
        agent.expect_log("cannot read away-2: it has no leader");
    }
    write_to(cluster, "away", 0, 30..40);
    scratch.expect_every_line(&["running"], &numbered(0..40));
    expect_exactly(&scratch, &["channel"], &(numbered(0..10) + &numbered(20..40)));
    expect_exactly(&scratch, &["latest"], &numbered(30..40));
    for (name, saved) in [("running", 40), ("channel", 30), ("latest", 30)] {
        expect_saved(&scratch, name, saved);
        let verdict = status(&scratch, name)["verdict"].to_string();
        assert!(verdict.contains("away-2: it has no leader"), "{verdict}");
    }
    wait_until("the others' lag shows", || status(&scratch, "channel")["channels"][0]["shared"]["lag"] == 0);
    let (code, refusal) = scratch.run("ctl reset r1 --to oldest --confirm r1 --state-dir running.state");
    assert!(code == 1 && refusal.contains("away-2 cannot be moved: it has no leader"), "{refusal}");
    let log = latest.stop();
    assert!(!log.contains("could not commit"), "{log}");

    cluster.start_broker(coordinator);
    cluster.await_replicas();
    write_to(cluster, "away", 2, 40..50);
    let _latest = start("latest", "");
    scratch.expect_every_line(&["running"], &numbered(0..50));
    expect_exactly(&scratch, &["channel"], &numbered(0..50));
    // Where the partition ended at the first start cannot be known, so none of it is skipped.
    expect_exactly(&scratch, &["latest"], &(numbered(10..20) + &numbered(30..50)));

    cluster.move_leaders("__consumer_offsets");
    write_to(cluster, "away", 2, 50..60);
    for name in ["running", "channel", "latest"] {
        expect_saved(&scratch, name, 60);
        assert_eq!(cluster.committed(&format!("away-{name}"), "away"), 60);
        wait_until("the fault is over", || !status(&scratch, name)["verdict"].to_string().contains("cannot"));
    }
}

#[test]
fn a_first_start_waits_for_a_dead_leader_to_be_replaced() {
    let cluster = &*CLUSTER.exclusive();
    let scratch = Scratch::new();
    let victim = coordinator(cluster) % 3 + 1;
    let other = victim % 3 + 1;
    cluster.place_topic("replaced", &format!("{victim}{other} {other}{victim}"), &[]);
    cluster.write("replaced", "from before\nfrom before\n");
    cluster.crash_broker(victim);
    let _agent = scratch.agent("a", &through_source(cluster, "topic=replaced;groupId=replaced", "out"));
    expect_held(&scratch, "a", 2);
    cluster.write("replaced", &numbered(0..10));
    expect_exactly(&scratch, &["out"], &numbered(0..10));
    cluster.start_broker(victim);
    cluster.await_replicas();
}
