//! What `check` and the console say of each flow's guarantee, and the id that a repeat shares.

use std::collections::HashSet;
use std::fs;

use serde_json::Value;

use crate::support::*;

const NETCAT: &str = "type=netcat;bind=127.0.0.1;port=4000";
const HTTP: &str = "type=http;endpoint=http://127.0.0.1:4000/";
const KAFKA: &str = "type=org.apache.flume.sink.kafka.KafkaSink;kafka.bootstrap.servers=127.0.0.1:4000";
const SQL: &str =
    "type=oceanbase;hostname=127.0.0.1;port=4000;databaseName=d;user=u;tableName=t;bodyColumn=b";

/// The delivery, and what limits it.
fn in_brief(guarantee: &Value) -> String {
    ["delivery", "limited_by"].map(|key| guarantee[key].as_str().unwrap_or("-")).join(" ")
}

/// The guarantee of the last flow.
fn checked(configuration: &str) -> String {
    let scratch = Scratch::new();
    scratch.write("a.conf", configuration);
    let printed = scratch.run("check --json -f a.conf").1;
    let report: Value = serde_json::from_str(&printed).unwrap();
    in_brief(report["flows"].as_array().unwrap().last().expect(&printed))
}

fn with_second_sink(first: &str, second: &str) -> String {
    flow(TAIL, MEMORY, first) + "a1.sinks=k1 k2\n" + &keys("sinks.k2", &format!("channel=c1;{second}"))
}

#[test]
fn check_names_the_component_that_limits_each_flow() {
    let hop = |port| rpc_sink("avro", port);
    let optional = flow(&format!("{TAIL};channels=c1 c2;selector.optional=c2"), MEMORY, ROLL)
        + "a1.channels=c1 c2\na1.sinks=k1 k2\n"
        + &keys("channels.c2", MEMORY)
        + &keys("sinks.k2", &format!("{ROLL};channel=c2"));
    for (configuration, expected) in [
        (flow(TAIL, MEMORY, ROLL), "exactly_once -"),
        (flow(TAIL, FILE, "type=hdfs;hdfs.path=out"), "exactly_once -"),
        (with_second_sink(ROLL, "type=hdfs;hdfs.path=other"), "exactly_once -"),
        (flow(TAIL, MEMORY, &format!("{KAFKA};kafka.producer.transactional.id=a")), "exactly_once -"),
        (flow(TAIL, MEMORY, &format!("{SQL};checkpointTable=c")), "exactly_once -"),
        (flow(NETCAT, FILE, ROLL), "exactly_once_from_channel r1"),
        (flow(TAIL, MEMORY, &hop(4000)), "depends_on_peer k1"),
        (with_second_sink(&hop(4000), &hop(4000)), "depends_on_peer k1"),
        (with_second_sink(&hop(4000), &hop(4001)), "at_least_once k2"),
        (with_second_sink(ROLL, HTTP), "at_least_once k2"),
        (flow(TAIL, FILE, &rpc_sink("thrift", 4000)), "at_least_once k1"),
        (flow(TAIL, FILE, KAFKA), "at_least_once k1"),
        (flow(TAIL, FILE, SQL), "at_least_once k1"),
        (flow(NETCAT, MEMORY, HTTP), "at_least_once_unless_killed c1"),
        (optional, "at_least_once_unless_killed c2"),
    ] {
        assert_eq!(checked(&configuration), expected, "{configuration}");
    }
}

#[test]
fn check_names_the_setting_that_is_lacking_and_promises_nothing_after_an_error() {
    let scratch = Scratch::new();
    scratch.write("a.conf", flow(TAIL, FILE, KAFKA));
    let printed = scratch.run("check -f a.conf").1;
    assert!(printed.contains("a1 delivers through c1 at least once: k1 "), "{printed}");
    assert!(printed.contains("unless you set `kafka.producer.transactional.id`"), "{printed}");
    scratch.write("a.conf", with_second_sink(ROLL, "type=http"));
    assert!(!scratch.run("check -f a.conf").1.contains("exactly once"));
}

#[track_caller]
fn expect_guarantee(scratch: &Scratch, expected: &str) {
    wait_until(expected, || in_brief(&scratch.status()["channels"][0]["guarantee"]) == expected);
}

#[test]
fn a_source_limits_its_flow_for_as_long_as_its_journal_cannot_be_written() {
    for (channel, limited) in [(MEMORY, "at_least_once r1"), (FILE, "exactly_once_from_channel r1")] {
        let scratch = Scratch::new();
        scratch.write("in/a.log", "first\n");
        let _agent = scratch.steered_agent(&flow(&format!("{TAIL};writePosInterval=50"), channel, ROLL), "");
        scratch.expect_output("first\n");
        expect_guarantee(&scratch, "exactly_once -");
        let directory = scratch.path("a.state/checkpoints");
        let blocked = || fs::remove_dir_all(&directory).and_then(|()| fs::write(&directory, "")).is_ok();
        wait_until("a file is in the directory's place", blocked);
        scratch.append("in/a.log", "second\n");
        expect_guarantee(&scratch, limited);
        fs::remove_file(&directory).unwrap();
        expect_guarantee(&scratch, "exactly_once -");
    }
}

#[test]
fn file_roll_limits_its_flow_for_as_long_as_its_journal_or_its_ledger_cannot_be_written() {
    for blocked in ["k1", "finished.origins.tmp"] {
        let scratch = Scratch::new();
        let blocked = scratch.path("a.state/open-files").join(blocked);
        fs::create_dir_all(blocked.parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(&blocked, &blocked).unwrap();
        let _agent = scratch.steered_agent(&flow(TAIL, MEMORY, &format!("{ROLL};sink.rollInterval=1")), "");
        let await_with_traffic = |expected: &str| {
            wait_until(expected, || {
                scratch.append("in/a.log", "a line\n");
                in_brief(&scratch.status()["channels"][0]["guarantee"]) == expected
            });
        };
        await_with_traffic("at_least_once k1");
        fs::remove_file(blocked).unwrap();
        await_with_traffic("exactly_once -");
    }
}

#[test]
fn a_hop_is_exactly_once_only_while_the_collector_has_a_file_channel() {
    let (edge, collector, port) = (Scratch::new(), Scratch::new(), free_port());
    let _agent = edge.steered_agent(&flow(TAIL, MEMORY, &rpc_sink("avro", port)), "");
    expect_guarantee(&edge, "depends_on_peer k1");
    let console = edge.attached_console(&[]);
    for (channel, delivery, shown) in
        [(FILE, "exactly_once -", "· exactly once"), (MEMORY, "at_least_once k1", "· at least once (k1)")]
    {
        let running = collector.agent("a", &flow(&rpc_source("avro", port), channel, ROLL));
        edge.append("in/a.log", "a line\n");
        expect_guarantee(&edge, delivery);
        console.expect(shown);
        running.stop();
    }
}

#[test]
fn a_repeat_shares_its_id_and_an_equal_line_does_not() {
    let scratch = Scratch::new();
    let lines = 300;
    scratch.write("in/a.log", "the same\n".repeat(lines));
    let source = format!("{TAIL};interceptors=i1;interceptors.i1.type=origin");
    let configuration = never_safe(&source) + &keys("sinks.k1", "type=logger");
    let run = || {
        let agent = scratch.agent("a", &configuration);
        wait_until("all are logged", || agent.log().matches("{origin=").count() == lines);
        let log = agent.log();
        agent.kill();
        Vec::from_iter(log.split("{origin=").skip(1).map(|rest| rest[..32].to_owned()))
    };
    let first = run();
    assert_eq!(first.iter().collect::<HashSet<_>>().len(), lines);
    assert_eq!(run(), first);
}
