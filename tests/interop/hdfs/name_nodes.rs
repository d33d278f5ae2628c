//! A name service, one of whose NameNodes is away.

use super::hosts::{Relay, SwitchedOff};
use super::{Load, WIDE, client_of_lake};
use crate::support::*;

fn in_order(first: impl std::fmt::Display, second: &str) -> String {
    format!("dfs.namenode.rpc-address.lake.a={first};dfs.namenode.rpc-address.lake.b={second}")
}

#[test]
fn the_first_name_node_is_switched_off_from_the_start() {
    let cluster = &WIDE.get().cluster;
    let port = free_port();
    let _off = SwitchedOff::at(port);
    let active = &cluster.name_nodes[cluster.active_name_node()];
    let scratch = &client_of_lake(cluster, &in_order(format!("127.0.0.1:{port}"), active));
    let mut load = Load::new(scratch, "off-at-start");
    let agent = load.start("hdfs.rollCount=10");
    // One wait for each of these files would outlast the test.
    load.deliver(&agent, 300);
    assert_eq!(load.finish_exactly(agent, cluster), 30);
}

#[test]
fn the_active_name_node_is_switched_off_under_load_and_the_other_is_remembered() {
    let cluster = &WIDE.exclusive().cluster;
    let active = cluster.active_name_node();
    let relay = Relay::to(&cluster.name_nodes[active]);
    let scratch = &client_of_lake(cluster, &in_order(relay.address, &cluster.name_nodes[1 - active]));
    let mut load = Load::new(scratch, "off-under-load");
    let agent = load.start("");
    load.until_more_is_delivered(&agent);
    relay.switch_off();
    cluster.fail_over();
    load.until_more_is_delivered(&agent);
    load.deliver(&agent, 0);
    agent.expect_log(&format!("fails over from the NameNode {}", relay.address));
    assert!(!agent.log().contains("k1 cannot "), "{}", agent.log());
    assert_eq!(cluster.list("/off-under-load").len(), 1);

    let connections = relay.connections();
    load.force_a_reconnection(&agent, cluster);
    assert_eq!(relay.connections(), connections);
}

#[test]
fn files_roll_through_a_restart_of_each_name_node() {
    let cluster = &WIDE.exclusive().cluster;
    let scratch = &client_of_lake(cluster, "");
    let mut load = Load::new(scratch, "rolling");
    let agent = load.start("hdfs.rollCount=1000;hdfs.retryInterval=2");
    for _ in 0..2 {
        load.until_more_is_delivered(&agent);
        let active = cluster.active_name_node();
        load.add(5000);
        cluster.stop_name_node(active);
        cluster.fail_over();
        cluster.restart_name_node(active);
    }
    load.until_more_is_delivered(&agent);
    load.finish(agent, cluster);
}
