//! Failover and load balancing, among real collectors.

use std::net::TcpListener;

use crate::support::*;

const OUTPUTS: [&str; 3] = ["k1", "k2", "k3"];

/// The collector for the sink `k1`, `k2` or `k3`, which writes to a directory of that name.
fn collector(scratch: &Scratch, ports: &[u16], index: usize) -> Process {
    let name = OUTPUTS[index];
    let channel = format!("{FILE};checkpointDir={name}.channel;dataDirs={name}.channel");
    let agent = scratch.agent(
        name,
        &flow(&rpc_source("avro", ports[index]), &channel, &format!("{ROLL};sink.directory={name}")),
    );
    agent.expect_log("listening on");
    agent
}

fn sender(scratch: &Scratch, ports: &[u16], processor: &str) -> Process {
    let names = OUTPUTS[..ports.len()].join(" ");
    let sink = |(name, &port)| {
        keys(&format!("sinks.{name}"), &format!("channel=c1;{};request-timeout=2000", rpc_sink("avro", port)))
    };
    let sinks: String = OUTPUTS.iter().zip(ports).map(sink).collect();
    let group = keys("sinkgroups.g", &format!("sinks={names};{processor}"));
    scratch.agent_with(
        "sender",
        &format!("{}a1.sinks={names}\na1.sinkgroups=g\n{sinks}{group}", flow(TAIL, MEMORY, "")),
        WITH_METRICS,
    )
}

/// Appends lines at each look until `directory` has got more, and gives how many lines there are then.
fn feed_until_it_reaches(scratch: &Scratch, directory: &str, mut lines: u64) -> u64 {
    let before = scratch.output(directory).len();
    wait_until(directory, || {
        scratch.append("in/a.log", numbered(lines..lines + 200));
        lines += 200;
        scratch.output(directory).len() > before
    });
    lines
}

#[test]
fn failover_prefers_the_highest_priority_and_returns_to_it() {
    let (scratch, ports) = (Scratch::new(), [free_port(), free_port()]);
    let (_standby, preferred) = (collector(&scratch, &ports, 0), collector(&scratch, &ports, 1));
    scratch.write("in/a.log", numbered(0..500));
    let sender = sender(
        &scratch,
        &ports,
        "processor.type=failover;processor.priority.k1=1;processor.priority.k2=9;processor.maxpenalty=300",
    );
    scratch.expect_every_line(&["k2"], &numbered(0..500));
    assert!(scratch.output("k1").is_empty());

    preferred.kill();
    let lines = feed_until_it_reaches(&scratch, "k1", 500);
    sender.expect_log("group g failed over from k2 to k1");
    let _preferred = collector(&scratch, &ports, 1);
    let lines = feed_until_it_reaches(&scratch, "k2", lines);
    scratch.append("in/a.log", numbered(lines..lines + 1));
    wait_until("it has returned", || {
        scratch.append("in/a.log", "more\n");
        sender.log().contains("group g returned from k1 to k2")
    });
    scratch.expect_every_line(&OUTPUTS, &numbered(0..lines + 1));
}

#[test]
fn a_host_that_accepts_and_never_answers_fails_at_its_timeout() {
    let (scratch, ports) = (Scratch::new(), [free_port(), free_port()]);
    let _deaf = TcpListener::bind(("127.0.0.1", ports[0])).unwrap();
    let _standby = collector(&scratch, &ports, 1);
    scratch.write("in/a.log", numbered(0..500));
    let sender = sender(&scratch, &ports, "processor.type=failover");
    scratch.expect_every_line(&["k2"], &numbered(0..500));
    sender.expect_log(&format!("sink k1 cannot deliver to 127.0.0.1:{}: no reply within 2s", ports[0]));
}

#[test]
fn load_balancing_shares_batches_among_the_hosts_that_are_up() {
    for (selector, least_share) in [("round_robin", 15), ("random", 1)] {
        let (scratch, ports) = (Scratch::new(), [free_port(), free_port(), free_port()]);
        let _collectors = [0, 1].map(|index| collector(&scratch, &ports, index));
        let sender = sender(
            &scratch,
            &ports,
            &format!("processor.type=load_balance;processor.selector={selector};processor.backoff=true"),
        );
        for sink in &["SINK.k1", "SINK.k2"] {
            sender.expect_metric(sink, "ConnectionCreatedCount", 1);
        }
        for line in 0..40 {
            scratch.append("in/a.log", numbered(line..line + 1));
            sender.expect_metric("CHANNEL.c1", "EventTakeSuccessCount", line + 1);
        }
        let shares = ["SINK.k1", "SINK.k2"].map(|sink| sender.metric(sink, "EventDrainSuccessCount"));
        assert!(shares.iter().all(|&share| share >= least_share), "{selector}: {shares:?}");
    }
}

#[test]
fn three_collectors_are_killed_hung_and_restarted_in_turn_and_nothing_is_lost() {
    let (scratch, ports) = (Scratch::new(), [free_port(), free_port(), free_port()]);
    let mut collectors: Vec<_> = (0..3).map(|index| collector(&scratch, &ports, index)).collect();
    let sender = sender(&scratch, &ports, "processor.type=load_balance");
    let mut lines = 0;
    for (index, output) in OUTPUTS.into_iter().enumerate() {
        lines = feed_until_it_reaches(&scratch, output, lines);
        collectors[index].signal(Signal::STOP);
        wait_until("the hang is noticed", || {
            lines = feed_until_it_reaches(&scratch, OUTPUTS[(index + 1) % 3], lines);
            sender.log().contains(&format!("127.0.0.1:{}: no reply", ports[index]))
        });
        collectors[index].signal(Signal::CONT);
        lines = feed_until_it_reaches(&scratch, output, lines);
        collectors.remove(index).kill();
        lines = feed_until_it_reaches(&scratch, OUTPUTS[(index + 2) % 3], lines);
        collectors.insert(index, collector(&scratch, &ports, index));
    }
    scratch.expect_every_line(&OUTPUTS, &numbered(0..lines));
}

#[test]
fn avro_client_takes_each_kind_of_properties_file() {
    let scratch = Scratch::new();
    let ports = [free_port(), free_port(), free_port()];
    let thrift_port = free_port();
    let _collectors = [1, 2].map(|index| collector(&scratch, &ports, index));
    let thrift = scratch.agent("thrift", &flow(&rpc_source("thrift", thrift_port), MEMORY, ROLL));
    thrift.expect_log("listening on");
    let hosts = format!(
        "hosts=h1 h2 h3\nhosts.h1=127.0.0.1:{}\nhosts.h2=127.0.0.1:{}\nhosts.h3=127.0.0.1:{}",
        ports[0], ports[1], ports[2]
    );
    let send = |properties: &str, lines| {
        scratch.write(
            "client.properties",
            format!("{hosts}\nbatch-size=10\nconnect-timeout=20000\nrequest-timeout=20000\n{properties}"),
        );
        scratch.write("lines", numbered(lines));
        scratch.run("avro-client -P client.properties -F lines")
    };
    assert_eq!(send("client.type=default_failover\nmax-attempts=3", 0..100), (0, String::new()));
    scratch.expect_output_in("k2", numbered(0..100));

    assert_eq!(
        send(
            "client.type=default_loadbalance\nhost-selector=round_robin\nbackoff=false\nmaxBackoff=0",
            100..5000
        ),
        (0, String::new())
    );
    scratch.expect_every_line(&OUTPUTS, &numbered(0..5000));
    assert!(!scratch.output("k3").is_empty());

    assert_eq!(send(&format!("client.type=thrift\nhosts=t\nhosts.t=127.0.0.1:{thrift_port}"), 0..100).0, 0);
    scratch.expect_output(numbered(0..100));
    let (status, printed) = send("client.type=default", 0..1);
    assert!(
        status == 1 && printed.contains("uses only the first") && printed.contains("Connection refused"),
        "{printed}"
    );
}
