//! DataNodes that are down, die or freeze, while the NameNode goes on handing them out.

use super::hosts::SwitchedOff;
use super::{Load, WIDE, client_of_lake};
use crate::support::*;

/// Puts every DataNode in each pipeline, and leaves none to take the place of another.
const ON_ALL: &str = "dfs.replication=4";

fn exclusion_of(cluster: &Cluster, node: usize) -> String {
    format!("leaves out the DataNode 127.0.0.1:{} for 10m00s", cluster.data_port(node))
}

fn blocks_allocated(cluster: &Cluster) -> u64 {
    cluster.ask(&["blocks-allocated"]).parse().unwrap()
}

#[test]
fn a_node_that_is_down_is_left_out_until_no_other_is_left() {
    let cluster = &WIDE.exclusive().cluster;
    let scratch = &client_of_lake(cluster, ON_ALL);
    let mut load = Load::new(scratch, "down");
    cluster.stop_data_node(0);
    let before = blocks_allocated(cluster);
    let agent = load.start("hdfs.rollCount=10");
    load.deliver(&agent, 95);
    agent.expect_log(&exclusion_of(cluster, 0));
    assert_eq!(blocks_allocated(cluster) - before, 11, "one block is abandoned, for ten files");
    load.force_a_reconnection(&agent, cluster);
    assert_eq!(blocks_allocated(cluster) - before, 12);

    load.deliver(&agent, 9);
    cluster.start_data_node(0);
    for node in 1..4 {
        cluster.stop_data_node(node);
    }
    load.deliver(&agent, 1);
    assert_eq!(load.open_block(cluster).1.nodes, [0]);

    cluster.stop_data_node(0);
    load.add(1);
    agent.expect_log("cannot write to hdfs://lake/down: the DataNode 127.0.0.1:");
    for node in 0..4 {
        cluster.start_data_node(node);
    }
    load.deliver(&agent, 0);
}

#[test]
fn a_node_whose_host_is_switched_off_is_left_out_at_any_place_in_the_pipeline() {
    let cluster = &WIDE.exclusive().cluster;
    let scratch = &client_of_lake(cluster, ON_ALL);
    cluster.stop_data_node(1);
    let off = SwitchedOff::at(cluster.data_port(1));
    // The NameNode picks the order at random, and each agent must find the node for itself.
    let names = ["off-a", "off-b", "off-c", "off-d", "off-e", "off-f"];
    let started = names.map(|name| {
        let mut load = Load::new(scratch, name);
        load.add(200);
        (load.start("hdfs.rollCount=10"), load)
    });
    for (agent, load) in started {
        agent.expect_log(&exclusion_of(cluster, 1));
        assert_eq!(load.finish_exactly(agent, cluster), 20);
    }
    drop(off);
    cluster.start_data_node(1);
}

/// Fails a node at each place in a pipeline of three, each for an agent of its own.
fn one_file_goes_on(name: &str, fail: fn(&Cluster, usize), mend: fn(&Cluster, usize)) {
    let cluster = &WIDE.exclusive().cluster;
    let scratch = &client_of_lake(cluster, "");
    for place in 0..3 {
        let name = format!("{name}-{place}");
        let mut load = Load::new(scratch, &name);
        let agent = load.start("hdfs.callTimeout=18000;hdfs.batchSize=1000");
        load.until_more_is_delivered(&agent);
        let node = load.open_block(cluster).1.nodes[place];
        load.add(100_000);
        fail(cluster, node);
        load.deliver(&agent, 100_000);
        agent.expect_log(&exclusion_of(cluster, node));
        let nodes = load.open_block(cluster).1.nodes;
        assert!(nodes.len() == 3 && !nodes.contains(&node), "{node} is not replaced in {nodes:?}");
        assert_eq!(load.finish_exactly(agent, cluster), 1);
        mend(cluster, node);
    }
}

#[test]
fn a_node_that_dies_under_load_is_replaced() {
    one_file_goes_on("dies", Cluster::stop_data_node, Cluster::start_data_node);
}

#[test]
fn a_node_that_freezes_under_load_is_replaced() {
    one_file_goes_on(
        "freezes",
        |cluster, node| drop(cluster.ask(&["freeze", &node.to_string()])),
        |cluster, _| drop(cluster.ask(&["thaw"])),
    );
}

#[test]
fn a_file_is_finished_without_its_node_at_a_stop_and_after_a_kill() {
    let cluster = &WIDE.exclusive().cluster;
    let scratch = &client_of_lake(cluster, ON_ALL);
    let [(stopped, at_stop), (killed, mut at_kill)] = ["at-stop", "at-kill"].map(|name| {
        let mut load = Load::new(scratch, name);
        let agent = load.start("");
        load.deliver(&agent, 1000);
        (agent, load)
    });
    killed.kill();
    cluster.stop_data_node(2);
    assert_eq!(at_stop.finish_exactly(stopped, cluster), 1);
    let agent = at_kill.start("hdfs.retryInterval=5");
    at_kill.add(1);
    agent.expect_log("(recovery)");
    at_kill.finish(agent, cluster);
    cluster.start_data_node(2);
}

#[test]
fn a_file_rolls_once_when_it_falls_below_min_block_replicas() {
    let cluster = &WIDE.exclusive().cluster;
    let scratch = &client_of_lake(cluster, ON_ALL);
    let cases = [("unset", "", 3), ("three", "3", 2), ("one", "1", 1), ("nine", "9", 3)];
    let mut started = cases.map(|(name, least, files)| {
        let load = Load::new(scratch, name);
        let setting = if least.is_empty() { String::new() } else { format!("hdfs.minBlockReplicas={least}") };
        (load.start(&setting), load, files)
    });
    for node in [None, Some(0), Some(1)] {
        if let Some(node) = node {
            cluster.stop_data_node(node);
        }
        for _ in 0..3 {
            for (agent, load, _) in &mut started {
                load.deliver(agent, 10);
            }
        }
    }
    started[0].0.expect_log("(minBlockReplicas)");
    started[3].0.expect_log("writes a file to only 4 DataNodes, and hdfs.minBlockReplicas is 9");
    for (agent, load, files) in started {
        assert_eq!(load.finish_exactly(agent, cluster), files);
    }
    cluster.start_data_node(0);
    cluster.start_data_node(1);
}

/// By the end each node has failed, so some must be taken back before their time.
#[test]
fn a_file_of_many_blocks_goes_on_through_a_restart_of_each_node() {
    let cluster = &WIDE.exclusive().cluster;
    let scratch = &client_of_lake(cluster, "dfs.blocksize=1m");
    let mut load = Load::new(scratch, "each");
    let agent = load.start("hdfs.batchSize=1000;hdfs.minBlockReplicas=1");
    for node in 0..4 {
        load.add(50_000);
        cluster.stop_data_node(node);
        load.deliver(&agent, 100_000);
        cluster.start_data_node(node);
    }
    assert_eq!(load.finish_exactly(agent, cluster), 1);
}
