//! Groups whose members come and go while records arrive: beside real Flume, and cooperatively.

use std::cell::Cell;

use super::groups::*;
use super::*;

/// Writes to a topic whenever a test waits for its group.
struct Traffic<'a> {
    cluster: &'a KafkaCluster,
    /// Also the group's name.
    topic: &'a str,
    written: Cell<u64>,
}

impl<'a> Traffic<'a> {
    fn new(cluster: &'a KafkaCluster, topic: &'a str) -> Self {
        cluster.place_topic(topic, "12 23 31 12", &[]);
        cluster.commit(topic, topic, &[0; 4]);
        Self { cluster, topic, written: Cell::new(0) }
    }

    fn write(&self) {
        let first = self.written.replace(self.written.get() + 40);
        self.cluster.write(self.topic, &numbered(first..first + 40));
    }

    /// Waits until these members, by `client.id`, have equal shares.
    #[track_caller]
    fn expect_members(&self, names: &[&str]) {
        let expected: Vec<_> = names.iter().map(|name| (name.to_string(), 4 / names.len())).collect();
        wait_for(|| {
            self.write();
            let mut members = self.cluster.members(self.topic);
            members.sort();
            if members == expected { Ok(()) } else { Err(format!("the members are {members:?}")) }
        });
        self.write();
    }

    fn all(&self) -> String {
        numbered(0..self.written.get())
    }
}

#[test]
fn flume_and_flumen_share_a_group_and_take_over_from_each_other() {
    let cluster = &*CLUSTER.get();
    let scratch = Scratch::new();
    let traffic = Traffic::new(cluster, "mixed");
    let configuration = |name: &str| {
        let settings =
            format!("kafka.topics=mixed;kafka.consumer.group.id=mixed;kafka.consumer.client.id={name}");
        through_source(cluster, &format!("{settings};batchSize=100;batchDurationMillis=100"), name)
    };
    let expect_all = || scratch.expect_every_line(&["flume", "flumen"], &traffic.all());
    let flumen = scratch.agent("flumen", &configuration("flumen"));
    traffic.expect_members(&["flumen"]);
    let flume = scratch.flume_from("flume-stores", "flume", &configuration("flume"), SMALL_JVM);
    traffic.expect_members(&["flume", "flumen"]);
    expect_all();
    assert!(!scratch.output("flume").is_empty() && !scratch.output("flumen").is_empty());

    // Flume takes over what flumen had read and not delivered, and becomes the group's leader.
    assert_eq!(scratch.run("ctl pause k1 --state-dir flumen.state").0, 0);
    traffic.write();
    flumen.kill();
    traffic.expect_members(&["flume"]);
    expect_all();
    let _flumen = scratch.agent("flumen", &configuration("flumen"));
    traffic.expect_members(&["flume", "flumen"]);

    // Flume commits what is only in its memory, so it is killed once that is delivered.
    expect_all();
    flume.kill();
    traffic.expect_members(&["flumen"]);
    expect_all();
    expect_saved(&scratch, "flumen", traffic.written.get());
}

#[test]
fn a_cooperative_rebalance_moves_only_what_it_must() {
    let cluster = &*CLUSTER.get();
    let scratch = Scratch::new();
    let traffic = Traffic::new(cluster, "cooperative");
    let start = |name: &str| {
        let settings = format!(
            "topic=cooperative;groupId=cooperative;kafka.consumer.client.id={name};\
             kafka.consumer.partition.assignment.strategy=org.apache.kafka.clients.consumer.CooperativeStickyAssignor"
        );
        scratch.agent(name, &through_source(cluster, &settings, name))
    };
    let expect_all = || scratch.expect_every_line(&["a", "b"], &traffic.all());
    let first = start("a");
    traffic.expect_members(&["a"]);
    let second = start("b");
    traffic.expect_members(&["a", "b"]);
    // Its first assignment is empty, because the other member gives up partitions only after it.
    second.expect_log("holds 0 partitions");
    expect_all();
    second.stop();
    traffic.expect_members(&["a"]);

    let _second = start("b");
    traffic.expect_members(&["a", "b"]);
    assert_eq!(scratch.run("ctl pause k1 --state-dir a.state").0, 0);
    traffic.write();
    first.kill();
    traffic.expect_members(&["b"]);
    expect_all();

    cluster.add_partitions("cooperative", "23");
    write_to(cluster, "cooperative", 4, 1_000_000..1_000_010);
    scratch.expect_every_line(&["b"], &numbered(1_000_000..1_000_010));
    expect_saved(&scratch, "b", traffic.written.get() + 10);
}
