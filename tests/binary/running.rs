//! Wiring, stopping, reloading, the log and the metrics.

use std::net::TcpListener;

use crate::support::*;

const COUNTING: &str = "type=seq;totalEvents=500";

fn counted(count: u64) -> String {
    (0..count).map(|number| format!("{number}\n")).collect()
}

#[test]
fn one_source_feeds_several_channels_and_several_sinks_drain_one() {
    let scratch = Scratch::new();
    let more = [
        "a1.channels=c1 c2\na1.sinks=k1 k2 k3\na1.sources.r1.channels=c1 c2\n".to_owned(),
        keys("channels.c2", "type=memory"),
        keys("sinks.k2", &format!("{ROLL};channel=c2;sink.directory=shared")),
        keys("sinks.k3", &format!("{ROLL};channel=c2;sink.directory=shared")),
    ];
    let agent = scratch.agent("a", &(flow(COUNTING, MEMORY, ROLL) + &more.concat()));
    scratch.expect_output(counted(500));
    assert_eq!(scratch.expect_every_line(&["shared"], &counted(500)).len(), 500);
    for component in ["source r1", "channel c1", "channel c2", "sink k1", "sink k2", "sink k3"] {
        agent.expect_log(&format!("{component} started"));
    }
}

#[test]
fn a_stop_drains_until_its_deadline_and_says_what_is_left() {
    let (scratch, port) = (Scratch::new(), free_port());
    let configuration = flow(COUNTING, MEMORY, &rpc_sink("avro", port));
    let agent = scratch.agent_with("a", &configuration, "--drain-timeout 0");
    agent.expect_log("source r1 finished");
    assert!(agent.stop().contains("500 events left in c1, saved for the next start"));

    let mut agent = scratch.agent_with("a", &configuration, "--drain-timeout 80");
    agent.expect_log("source r1 finished");
    agent.signal(Signal::TERM);
    agent.expect_log("is stopping");
    let _collector = scratch.agent("b", &flow(&rpc_source("avro", port), MEMORY, ROLL));
    assert!(agent.wait().success() && agent.log().contains("stopped with 0 events left"));
    scratch.expect_output(counted(500).repeat(2));
}

#[test]
fn a_changed_file_restarts_only_what_differs_and_keeps_the_queue() {
    let scratch = Scratch::new();
    let agent = scratch.agent("a", &flow(COUNTING, MEMORY, &dead_sink()));
    agent.expect_log("source r1 finished");
    scratch.write("a.conf", flow(COUNTING, "type=memory;capacity=200", ROLL));
    scratch.expect_output(counted(500));
    assert_eq!(agent.stop().matches("source r1 started").count(), 1);
    scratch.expect_output(counted(500));
}

#[test]
fn a_reload_that_is_wrong_or_would_drop_events_touches_nothing() {
    let scratch = Scratch::new();
    let agent = scratch.agent_with("a", &flow(COUNTING, MEMORY, &dead_sink()), "--no-reload-conf");
    agent.expect_log("source r1 finished");
    let attempts = [
        (
            flow(COUNTING, MEMORY, "type=file_rol"),
            "reload refused: a.conf:11: `a1.sinks.k1.type` is `file_rol`",
        ),
        (String::new(), "reload refused: a.conf: the file defines no agent"),
        (
            flow(COUNTING, MEMORY, ROLL).replace("c1", "c2"),
            "would drop the channel c1, which holds 500 events",
        ),
        (flow(COUNTING, MEMORY, ROLL), "reloaded"),
    ];
    for (configuration, answer) in attempts {
        scratch.write("a.conf", configuration);
        agent.signal(Signal::HUP);
        agent.expect_log(answer);
    }
    scratch.expect_output(counted(500));
}

#[test]
fn a_port_that_is_taken_is_a_fault_until_it_is_free() {
    let (scratch, port) = (Scratch::new(), free_port());
    let squatter = TcpListener::bind(("127.0.0.1", port)).unwrap();
    let agent = scratch.agent("a", &flow(&rpc_source("avro", port), MEMORY, ROLL));
    agent.expect_log(&format!("source r1 cannot listen on 127.0.0.1:{port}: Address already in use"));
    drop(squatter);
    agent.expect_log("source r1 started");
    assert!(AvroClient::new(connect(port)).append("in").unwrap());
}

#[test]
fn metrics_have_flumes_keys_and_every_value_is_a_string() {
    let scratch = Scratch::new();
    let agent = scratch.agent_with(
        "a",
        &flow("type=seq;totalEvents=29", "type=memory;capacity=1000", &dead_sink()),
        WITH_METRICS,
    );
    agent.expect_metric("CHANNEL.c1", "ChannelSize", 29);
    agent.expect_metric("SINK.k1", "ConnectionFailedCount", 1);
    let metrics = agent.metrics();
    assert_eq!(metrics["CHANNEL.c1"]["ChannelFillPercentage"], "2.9000000000000004");
    assert_eq!(
        (&metrics["SOURCE.r1"]["EventAcceptedCount"], &metrics["SINK.k1"]["Type"]),
        (&"29".into(), &"SINK".into())
    );
    let sizes: Vec<_> = metrics
        .as_object()
        .unwrap()
        .iter()
        .map(|(name, entry)| (name.as_str(), entry.as_object().unwrap().len()))
        .collect();
    assert_eq!(sizes, [("CHANNEL.c1", 10), ("SINK.k1", 13), ("SOURCE.r1", 13)]);
}

#[test]
fn headless_logs_go_to_files_of_which_few_are_kept_and_errors_are_printed_too() {
    let scratch = Scratch::new();
    for day in 1..=9 {
        scratch.write(&format!("state/logs/flumen.log.2020-01-0{day}"), "old");
    }
    scratch.write(
        "a.conf",
        flow(COUNTING, MEMORY, ROLL) + "a1.sinks=k1 k2\na1.sinks.k2.type=hbase\na1.sinks.k2.channel=c1",
    );
    let mut command = scratch.command(FLUMEN);
    command.args("agent -n a1 -f a.conf --state-dir state --log-files 3".split(' '));
    let agent = Process::spawn("a", command);
    agent.expect_log("`a1.sinks.k2.type` names the Java class");
    scratch.expect_output(counted(500));

    let (status, printed) = scratch.run("agent -n a1 -f a.conf --state-dir state");
    assert!(status == 1 && printed.contains("in use by another process"), "{printed}");
    assert!(!agent.stop().contains("source r1 started"));
    assert_eq!(scratch.files("state/logs").len(), 3);
    assert!(String::from_utf8(scratch.output("state/logs")).unwrap().contains("source r1 started"));
}
