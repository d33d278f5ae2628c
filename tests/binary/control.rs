//! `flumen ctl`, the control socket and the monitoring port.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;

use crate::support::*;

fn start(scratch: &Scratch, name: &str, configuration: &str, options: &str) -> Process {
    let agent = scratch.agent_with(name, configuration, options);
    agent.expect_log("flumen attach --state-dir /");
    agent
}

#[track_caller]
fn expect(scratch: &Scratch, arguments: &str, status: i32, text: &str) {
    wait_for(|| match scratch.run(&format!("ctl {arguments}")) {
        (code, said) if code == status && said.contains(text) => Ok(()),
        (code, said) => Err(format!("ctl {arguments} gave {code}:\n{said}")),
    });
}

#[test]
fn ctl_and_the_health_check_follow_the_verdict() {
    let (scratch, port) = (Scratch::new(), free_port());
    expect(&scratch, "status --json", 2, r#"{"error":"no agent"#);
    scratch.write("in/a.log", numbered(0..3));
    let options = format!(
        "--no-reload-conf -Dflume.monitoring.type=http -Dflume.monitoring.port={port} -Dflume.monitoring.bind=127.0.0.1"
    );
    let mut agent = start(&scratch, "a", &flow(TAIL, MEMORY, &rpc_sink("avro", free_port())), &options);
    let health = || {
        let (mut socket, mut response) = (connect(port), String::new());
        write!(socket, "GET /health HTTP/1.0\r\n\r\n").unwrap();
        socket.read_to_string(&mut response).unwrap();
        response
    };
    expect(&scratch, "status", 4, "Connection refused");
    assert!(health().starts_with("HTTP/1.0 503") && health().contains("k1 cannot connect"), "{}", health());
    assert!(!agent.expect_log("metrics are at").contains("every other interface"));
    expect(&scratch, "retry k1 --json", 0, r#"{"done":"k1 was told to retry now"}"#);
    expect(&scratch, "pause k9", 1, "there is no source or sink named k9");
    expect(&scratch, "pause sink:k1", 0, "k1 was paused");
    expect(&scratch, "status", 3, "k1 is paused");

    expect(&scratch, "head c1", 0, "line 000000000");
    expect(&scratch, "skip c1", 1, "add --yes");
    expect(&scratch, "skip c1 --yes", 0, "moved to the dirty log");
    expect(&scratch, "dirty", 0, "1 k1 an operator moved it");
    expect(&scratch, "dirty show --json", 0, r#""body":"line 000000000""#);
    expect(&scratch, "dirty replay", 1, "k1 is paused");
    expect(&scratch, "dirty export a.conf", 1, "File exists");
    expect(&scratch, "dirty export copy.jsonl", 0, "1 event exported");
    assert_eq!(scratch.read("copy.jsonl"), scratch.read("a.state/dirty.jsonl"));
    expect(&scratch, "dirty discard", 1, "delete 1 event for good");
    expect(&scratch, "dirty discard --yes", 0, "1 event discarded");
    expect(&scratch, "reset k1 --to oldest", 1, "has no positions to reset");

    scratch.write("a.conf", flow(TAIL, "type=memory;capacity=20000;transactionCapacity=1000", ROLL));
    expect(&scratch, "reload --preview", 0, "channel c1 changes in place");
    expect(&scratch, "reload", 0, "reloaded");
    expect(&scratch, "status", 3, "k1 is paused");
    expect(&scratch, "resume k1", 0, "k1 was resumed");
    scratch.expect_output(numbered(1..3));
    expect(&scratch, "status", 0, "dirty 0");
    assert!(health().starts_with("HTTP/1.0 200"));
    let sample = "\nflumen_sink_delivered_events_total{agent=\"a1\",name=\"k1\"} 2\n";
    wait_until(sample, || agent.get("/prometheus").contains(sample));
    wait_until("the tap catches a line", || {
        scratch.append("in/a.log", "tapped\n");
        scratch.run("ctl tap r1 --count 1 --seconds 0").1.contains("tapped")
    });
    expect(&scratch, "log", 0, "k1 was resumed");
    expect(&scratch, "report r.txt", 0, "saved as r.txt");
    assert!(scratch.read("r.txt").contains("sinks.k1.sink.directory = out"));
    expect(&scratch, "stop", 0, "a1 is stopping");
    assert!(agent.wait().success());
    assert!(!scratch.path("a.state/control.sock").exists());
}

#[test]
fn agents_are_found_however_long_their_directories_and_told_apart() {
    let (scratch, long) = (Scratch::new(), "x".repeat(150));
    let configuration = flow("type=exec;command=true", MEMORY, "type=null");
    let _first = start(&scratch, &long, &configuration, "");
    let socket = scratch.path(&format!("{long}.state/control.sock"));
    assert_eq!(socket.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    expect(&scratch, "status", 0, "a1 IDLE");
    let second = start(&scratch, "b", &configuration, "");
    expect(&scratch, "status", 2, "several agents are running");
    expect(&scratch, "status -n a2", 2, "no running agent has that name");
    expect(&scratch, "status --state-dir b.state", 0, "a1 IDLE");
    second.kill();
    expect(&scratch, "status -n a1", 0, "a1 IDLE");
}

#[test]
fn a_stuck_or_confused_client_holds_nothing_up() {
    let scratch = Scratch::new();
    let _agent = start(&scratch, "a", &flow(TAIL, MEMORY, ROLL), "");
    let directory = std::fs::File::open(scratch.path("a.state")).unwrap();
    let send = |line: &str| {
        let descriptor = std::os::fd::AsRawFd::as_raw_fd(&directory);
        let mut socket = UnixStream::connect(format!("/proc/self/fd/{descriptor}/control.sock")).unwrap();
        socket.write_all(format!("{line}\n").as_bytes()).unwrap();
        BufReader::new(socket)
    };
    let _never_read = send(r#"{"version":1,"request":{"watch":{"can_act":false}}}"#);
    for (line, expected) in
        [("hello", "does not understand"), (r#"{"version":9,"request":0}"#, "protocol 1 and not 9")]
    {
        let answer = send(line).lines().next().unwrap().unwrap();
        assert!(answer.contains(expected), "{answer}");
    }
    // Each of these makes a snapshot, and together they fill the stuck watcher's socket.
    for _ in 0..100 {
        let first = send(r#"{"version":1,"request":{"watch":{"can_act":false}}}"#).lines().next();
        assert!(first.unwrap().unwrap().starts_with(r#"{"Ok":{"agent":"a1""#));
    }
    scratch.write("in/a.log", numbered(0..50_000));
    scratch.expect_output(numbered(0..50_000));
}
