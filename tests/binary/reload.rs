//! What a reload restarts, what it refuses, and a stop in its midst.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::time::{Duration, Instant};

use crate::support::*;

/// Well below the 30 seconds that a config filter or a server is given.
const PROMPTLY: Duration = Duration::from_secs(15);

fn reload(scratch: &Scratch, configuration: &str, options: &str) -> (i32, String) {
    scratch.write("a.conf", configuration);
    scratch.run(&format!("ctl --state-dir a.state reload {options}"))
}

#[track_caller]
fn expect_refusal(scratch: &Scratch, configuration: &str, cause: &str) {
    for options in ["--preview", ""] {
        let (status, said) = reload(scratch, configuration, options);
        assert!(status == 1 && said.contains(cause), "{said}");
    }
}

#[track_caller]
fn stop_promptly(agent: Process) {
    let began = Instant::now();
    agent.stop();
    assert!(began.elapsed() < PROMPTLY, "the stop took {:?}", began.elapsed());
}

#[test]
fn a_kafka_channel_that_cannot_write_is_not_replaced() {
    let scratch = Scratch::new();
    scratch.write("in/a.log", numbered(0..10));
    let kafka = format!("type=kafka;kafka.bootstrap.servers=127.0.0.1:{}", free_port());
    let agent =
        scratch.agent_with("a", &flow(TAIL, &kafka, ROLL), &format!("--no-reload-conf {WITH_METRICS}"));
    agent.expect_metric("SOURCE.r1", "EventAcceptedCount", 10);
    expect_refusal(
        &scratch,
        &flow(TAIL, MEMORY, ROLL),
        "c1, which has taken events that it has not stored yet",
    );
}

#[test]
fn a_file_channel_that_cannot_write_is_not_replaced_moved_or_removed() {
    let scratch = Scratch::new();
    scratch.write("in/a.log", "x".repeat(100_000) + "\n");
    let mut limited = scratch.command("/bin/sh");
    limited.args(["-c", "ulimit -f 64 && exec \"$0\" \"$@\"", FLUMEN]);
    let running = flow(TAIL, FILE, ROLL);
    let agent = scratch.agent_through(limited, "a", &running, "--no-reload-conf");
    agent.expect_log("File too large");
    for edited in
        [flow(TAIL, MEMORY, ROLL), running.replace("channel/", "moved/"), running.replace("c1", "c2")]
    {
        expect_refusal(&scratch, &edited, "c1, which has taken events that it has not stored yet");
    }
}

#[test]
fn a_file_channel_may_go_if_it_fails_to_open_but_not_while_it_opens() {
    let scratch = Scratch::new();
    scratch.write("taken", "a file, where a directory should be");
    let running = flow(TAIL, FILE, ROLL);
    let agent = scratch.agent_with("a", &running.replace("channel/", "taken/"), "--no-reload-conf");
    agent.expect_log("channel c1 cannot");
    // Reading the checkpoint now waits for ever.
    std::fs::create_dir_all(scratch.path("channel/checkpoint")).unwrap();
    assert!(
        scratch.command("mkfifo").arg("channel/checkpoint/flumen.checkpoint").status().unwrap().success()
    );
    assert_eq!(reload(&scratch, &running, "").0, 0);
    expect_refusal(&scratch, &flow(TAIL, MEMORY, ROLL), "c1, which is still opening");
}

#[test]
fn an_old_error_does_not_refuse_a_reload_however_its_message_changes() {
    let scratch = Scratch::new();
    let broken = keys("sinks.k2", "type=avro;channel=c1;hostname=localhost") + "a2.sinks.k2.port=1\n";
    let running = flow(TAIL, MEMORY, ROLL) + "a1.sinks=k1 k2 absent\n" + &broken;
    let agent = scratch.agent_with("a", &running, "--no-reload-conf");
    agent.expect_log("sets it under another agent");
    agent.expect_log("source r1 started");

    // The message about the port names a line, and the one about `absent` is about a list that grows.
    let added = keys("sinks.k3", "type=null;channel=c1");
    let edited = added + &running.replace("k1 k2 absent", "k1 k2 absent k3");
    let (status, said) = reload(&scratch, &edited, "");
    assert!(status == 0 && said.contains("applied the change to k3"), "{said}");

    expect_refusal(&scratch, &edited.replace("absent k3", "absent k3 k4"), "lists `k4`");
    expect_refusal(&scratch, &(edited + "a1.sinks.k2.port=one\n"), "`a1.sinks.k2.port` is `one`");
}

#[test]
fn a_source_that_cannot_start_after_a_reload_is_not_reset_in_its_old_place() {
    let scratch = Scratch::new();
    scratch.write("in/a", numbered(0..10));
    let running = flow("type=spooldir;spoolDir=in;settleTime=0", MEMORY, ROLL);
    let agent = scratch.agent_with("a", &running, "--no-reload-conf");
    wait_until("the file is done", || scratch.path("in/a.COMPLETED").exists());
    assert_eq!(reload(&scratch, &running.replace("spoolDir=in", "spoolDir=missing"), "").0, 0);
    agent.expect_log("source r1 cannot");

    let (status, said) = scratch.run("ctl --state-dir a.state reset r1 --to oldest --confirm r1");
    assert!(status == 1 && said.contains("has no positions to reset"), "{said}");
    assert!(scratch.path("in/a.COMPLETED").exists());
}

#[test]
fn a_batch_that_was_cut_grows_with_the_transaction_capacity() {
    let scratch = Scratch::new();
    let configuration = |capacity: u32| {
        let channel = format!("type=memory;capacity=1000;transactionCapacity={capacity}");
        flow(&format!("{TAIL};batchSize=100"), &channel, "type=null;batchSize=1")
    };
    let agent = scratch.agent_with("a", &configuration(10), &format!("--no-reload-conf {WITH_METRICS}"));
    agent.expect_log("source r1 started");
    let (_, preview) = reload(&scratch, &configuration(100), "--preview");
    assert_eq!(reload(&scratch, &configuration(100), "").0, 0);
    scratch.write("whole", numbered(0..100));
    scratch.rename("whole", "in/a.log");
    agent.expect_metric("SOURCE.r1", "EventAcceptedCount", 100);
    assert_eq!(agent.metric("SOURCE.r1", "AppendBatchAcceptedCount"), 1);
    assert!(preview.contains("source r1 restarts\n  batchSize: 10 -> 100\nThe rest runs on."), "{preview}");
}

#[test]
fn a_changed_parameter_file_restarts_its_trail_source() {
    let scratch = Scratch::new();
    scratch.write("r.prm", "REPLICAT r\nMAP shop.*, TARGET shop.*;\n");
    let configuration = flow("type=trail;trail=in/tr;parameterFile=r.prm", MEMORY, ROLL);
    let agent = scratch.agent_with("a", &configuration, "--no-reload-conf");
    agent.expect_log("flumen attach");
    assert_eq!(reload(&scratch, &configuration, "").1, "a1 reloaded; nothing had to start\n");
    scratch.write("r.prm", "REPLICAT r\nMAP bank.*, TARGET bank.*;\n");
    assert!(reload(&scratch, &configuration, "--preview").1.contains("a file that it names has changed"));
    assert_eq!(reload(&scratch, &configuration, "").1, "a1 reloaded, and applied the change to r1\n");
}

#[test]
fn a_stop_neither_waits_for_a_filter_that_hangs_nor_leaves_it_behind() {
    let running = flow(TAIL, MEMORY, ROLL);
    let filtered = flow(&format!("{TAIL};batchSize=${{x['size']}}"), MEMORY, ROLL)
        + "a1.configfilters=x\n"
        + &keys("configfilters.x", "type=external;command=/bin/sh vault");
    for trigger in ["SIGHUP", "the file watch", "reload", "reload --preview"] {
        let scratch = Scratch::new();
        scratch.write("vault", "sleep 100 & echo $$ $! >started && mv started pids; wait\n");
        let options = if trigger == "the file watch" { "" } else { "--no-reload-conf" };
        let agent = scratch.agent_with("a", &running, options);
        agent.expect_log("source r1 started");
        scratch.write("a.conf", &filtered);
        let _asking = trigger.starts_with("reload").then(|| {
            let mut command = scratch.command(FLUMEN);
            command.args(format!("ctl --state-dir a.state {trigger}").split(' '));
            Process::spawn("ctl", command)
        });
        if trigger == "SIGHUP" {
            agent.signal(Signal::HUP);
        }
        wait_until(trigger, || scratch.path("pids").exists());
        stop_promptly(agent);
        for pid in scratch.read("pids").split_whitespace() {
            // A process that has ended has no command line, even before it is reaped.
            wait_until("the filter runs on", || scratch.read(&format!("/proc/{pid}/cmdline")).is_empty());
        }
    }
}

#[test]
fn a_stop_does_not_wait_for_a_configuration_server_that_hangs() {
    let scratch = Scratch::new();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut command = scratch.command(FLUMEN);
    let url = format!("http://{}/a1", server.local_addr().unwrap());
    command
        .args(format!("agent -n a1 -u {url} --no-reload-conf -Dflume.root.logger=INFO,console").split(' '));
    let agent = Process::spawn("a", command);

    let (mut first, _) = server.accept().unwrap();
    BufReader::new(&first).lines().find(|line| line.as_ref().unwrap().is_empty());
    let text = flow(TAIL, MEMORY, ROLL);
    write!(first, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{text}", text.len()).unwrap();
    agent.expect_log("source r1 started");
    agent.signal(Signal::HUP);
    let _unanswered = server.accept().unwrap();
    stop_promptly(agent);
}
