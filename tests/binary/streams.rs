//! The exec and netcat sources, and `avro-client`.

use std::io::Write;
use std::net::Shutdown;

use crate::support::*;

fn exec(scratch: &Scratch, script: &str, settings: &str, sink: &str) -> Process {
    scratch.write("script", script);
    scratch.agent_with(
        "a",
        &flow(&format!("type=exec;command=/bin/sh script;{settings}"), "type=memory", sink),
        WITH_METRICS,
    )
}

#[test]
fn exec_waits_on_a_full_channel_and_shows_a_good_end_as_finished() {
    let (scratch, port) = (Scratch::new(), free_port());
    scratch.write("lines", numbered(0..20_000));
    let agent = exec(&scratch, r"cat lines; printf 'a\r\nb\rc'", "", &rpc_sink("avro", port));
    agent.expect_metric("CHANNEL.c1", "ChannelSize", 81);
    let _collector = scratch.agent("b", &flow(&rpc_source("avro", port), MEMORY, ROLL));
    scratch.expect_output(numbered(0..20_000) + "a\nb\nc\n");
    agent.expect_log("source r1 finished");
}

#[test]
fn a_command_that_fails_is_a_fault_with_its_status_and_last_words() {
    let scratch = Scratch::new();
    let agent = exec(
        &scratch,
        "echo ran; echo early >&2; echo 'no such log' >&2; exit 3",
        "restart=true;restartThrottle=10",
        ROLL,
    );
    agent.expect_log("source r1 cannot run /bin/sh: it exited with status 3");
    // They may quote one of its events, so they are for the owner.
    wait_until("ctl has them", || scratch.run("ctl status").1.contains("status 3: no such log"));
    agent.expect_metric("SINK.k1", "EventDrainSuccessCount", 3);
    let log = agent.stop();
    assert_eq!(log.matches("ERROR").count(), 1, "a repeating fault is one line");
    assert!(log.contains("status 3 (repeated "), "and then a count");
}

#[test]
fn a_command_that_fails_and_is_not_restarted_is_failed_and_not_finished() {
    let scratch = Scratch::new();
    let agent = exec(&scratch, "exit 3", "", ROLL);
    agent.expect_log("it exited with status 3");
    wait_until("it is failed", || scratch.status()["sources"][0]["phase"]["name"] == "failed");
    assert!(!agent.stop().contains("finished"));
}

#[test]
fn exec_waits_until_the_dirty_log_takes_a_line_that_is_too_long() {
    let scratch = Scratch::new();
    let script = "until [ -e go ]; do sleep 0.1; done; echo 123456789; echo end";
    let agent = exec(&scratch, script, "maxLineBytes=8", ROLL);
    agent.expect_log("started, running");
    std::fs::create_dir(scratch.path("a.state/dirty.jsonl")).unwrap();
    scratch.write("go", "");
    agent.expect_log("it was to keep this: part of a line");
    std::fs::remove_dir(scratch.path("a.state/dirty.jsonl")).unwrap();
    scratch.expect_output("end\n");
    agent.expect_log("source r1 finished");
    assert!(scratch.read("a.state/dirty.jsonl").contains("12345678"));
}

#[test]
fn exec_leaves_no_child_behind_even_after_a_kill() {
    for signal in [Signal::TERM, Signal::KILL] {
        let scratch = Scratch::new();
        let mut agent = exec(&scratch, "trap '' TERM; sleep 600 & echo $!; echo $$; wait", "", ROLL);
        wait_until("both ids are out", || {
            scratch.output("out").iter().filter(|&&byte| byte == b'\n').count() == 2
        });
        agent.signal(signal);
        agent.wait();
        for pid in String::from_utf8(scratch.output("out")).unwrap().lines() {
            let state = || std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
            wait_until("the child is gone", || state().is_empty() || state().contains(") Z "));
        }
    }
}

#[test]
fn netcat_answers_each_line_and_a_bad_one_costs_no_other() {
    let (scratch, port) = (Scratch::new(), free_port());
    let source = format!("{};max-line-length=4;encoding=GBK", rpc_source("netcat", port));
    let _agent = scratch.agent("a", &flow(&source, MEMORY, ROLL));
    assert_eq!(talk(port, b"a\r\n\xd6\xd0\xd6\xd0\xd6\xd0\nend"), "OK\nOK\nOK\n");
    let too_long = "FAILED: Event exceeds the maximum length (4 chars, including newline)\n";
    assert_eq!(talk(port, b"ok\nlong\nto\n"), format!("OK\n{too_long}OK\n"));
    assert_eq!(
        talk(port, format!("{}\n\nb\n", "~".repeat(100_000)).as_bytes()),
        format!("{too_long}OK\nOK\n")
    );
    assert_eq!(talk(port, b"c\xff\nd\n"), "FAILED: Byte 1 of the line is not valid GBK\nOK\n");
    scratch.expect_output("a\r\n中中中\nend\nok\nto\n\nb\nd\n");
    let dirty = scratch.read("a.state/dirty.jsonl");
    assert!(dirty.contains("\"long\"") && dirty.matches('~').count() == 100_000);
}

#[test]
fn netcat_takes_a_long_line_by_default() {
    let (scratch, port) = (Scratch::new(), free_port());
    let _agent = scratch.agent("a", &flow(&rpc_source("netcat", port), MEMORY, ROLL));
    let line = "x".repeat(100_000) + "\n";
    assert_eq!(talk(port, line.as_bytes()), "OK\n");
    scratch.expect_output(line);
}

fn talk(port: u16, bytes: &[u8]) -> String {
    let mut socket = connect(port);
    socket.write_all(bytes).unwrap();
    socket.shutdown(Shutdown::Write).unwrap();
    read_until_closed(socket)
}

#[test]
fn avro_client_sends_files_with_headers_and_fails_when_it_cannot() {
    let (scratch, port) = (Scratch::new(), free_port());
    scratch.write("in/one", "a\r\nb");
    scratch.write("headers", "site = north");
    let (status, printed) = scratch.run(&format!("avro-client -H 127.0.0.1 -p {port} -F in/one"));
    assert!(status == 1 && printed.contains("Connection refused"), "{printed}");

    let agent = scratch.agent(
        "a",
        &flow(&rpc_source("avro", port), MEMORY, &format!("{ROLL};sink.serializer=header_and_text")),
    );
    agent.expect_log("listening on");
    assert_eq!(
        scratch.run(&format!("avro-client -c conf -H 127.0.0.1 -p {port} -F in/one -R headers")),
        (0, String::new())
    );
    assert_eq!(
        scratch.run(&format!("avro-client --host 127.0.0.1 --port {port} --dirname in")),
        (0, String::new())
    );
    scratch.expect_output("{site=north} a\n{site=north} b\n{} a\n{} b\n");
    assert_eq!(scratch.files("in"), [scratch.path("in/one.COMPLETED")]);
    agent.expect_log("has a connection from 127.0.0.1");
}
