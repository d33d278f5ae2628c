//! Java sources, with the habits that real ones have.

use std::fs;
use std::io::Write;

use super::*;
use crate::support::*;

/// An agent whose sources, each a name and its settings, all feed one flow.
fn sources(sources: &[(&str, &str)], channel: &str, sink: &str) -> String {
    let names = Vec::from_iter(sources.iter().map(|(name, _)| *name)).join(" ");
    let mut configuration = format!("a1.sources={names}\na1.channels=c1\na1.sinks=k1\n");
    for (name, settings) in sources {
        configuration += &keys(&format!("sources.{name}"), &format!("channels=c1;{settings}"));
    }
    configuration + &keys("channels.c1", channel) + &keys("sinks.k1", &format!("channel=c1;{sink}"))
}

fn sorted(mut lines: Vec<String>) -> Vec<String> {
    lines.sort();
    lines
}

fn counted_lines(name: &str, count: u64) -> String {
    (0..count).map(|number| format!("{name} {number}\n")).collect()
}

/// The first fault of a source, as JSON. Null if it has none.
fn fault_of(scratch: &Scratch, source: &str) -> serde_json::Value {
    let status = scratch.status();
    let sources = status["sources"].as_array().unwrap();
    sources.iter().find(|one| one["name"] == source).unwrap()["faults"][0].clone()
}

#[track_caller]
fn expect_fault(scratch: &Scratch, source: &str, cause: &str) -> serde_json::Value {
    wait_for(|| match fault_of(scratch, source) {
        fault if fault["cause"].as_str().is_some_and(|shown| shown.contains(cause)) => Ok(fault),
        fault => Err(format!("{source} has the fault {fault}")),
    })
}

#[test]
fn sources_of_each_kind_give_the_events_that_they_give_in_flume() {
    let way = "interceptors=i;interceptors.i.type=sources.Way";
    let stamp = "interceptors=i;interceptors.i.type=static;interceptors.i.key=by;interceptors.i.value=seq";
    let configuration = sources(
        &[
            ("both", &format!("type=sources.BothKinds;city=Oslo;{way}")),
            ("threads", &format!("type=sources.Threads;{way}")),
            ("endless", "type=sources.EndlessStart"),
            ("flumes", &format!("type=seq;runtime=java;totalEvents=2;{stamp}")),
        ],
        MEMORY,
        &format!("{ROLL};sink.serializer=header_and_text"),
    );
    let expected = counted_lines("{way=one} threads", 400)
        + "{way=one} threads starts\n{city=Oslo, way=list} both feeds [c1]\n{} endless is in start\n\
           {by=seq} 0\n{by=seq} 1\n";
    let lines = Installation::new()
        .plugin("sources")
        .same_on_both(&configuration, |scratch, _| sorted(scratch.expect_every_line(&["out"], &expected)));
    assert_eq!(lines.len(), expected.lines().count());
}

#[test]
fn what_sources_put_as_they_stop_passes_a_pause_and_a_full_channel() {
    let listed = [
        ("both", "type=sources.BothKinds;city=Oslo"),
        ("threads", "type=sources.Threads"),
        ("endless", "type=sources.EndlessStart"),
    ];
    let installation = Installation::new().plugin("sources");
    let scratch = installation.scratch();
    let just_enough = "type=memory;capacity=403;transactionCapacity=10";
    let agent = installation
        .flumen(&scratch, &sources(&listed, just_enough, &format!("{};batch-size=10", dead_sink())));
    scratch.expect_figure("/channels/0/books/accepted", 403);
    assert!(listed.iter().all(|(name, _)| fault_of(&scratch, name).is_null()));
    scratch.ctl("pause threads", 0, "");
    agent.signal(Signal::TERM);
    wait_until("all three have put once more", || {
        scratch.status()["channels"][0]["books"]["accepted"] == 406
    });
    agent.stop();

    let _agent = scratch.agent("a", &flow(TAIL, MEMORY, ROLL));
    let last_words = "both was interrupted\nthreads stops\nendless leaves start\n";
    scratch.expect_every_line(&["out"], &(counted_lines("threads", 400) + last_words));
}

#[test]
fn a_source_built_on_flume_1_6_backs_off_there_and_on_a_later_release() {
    let configuration = flow("type=sources16.Unhurried", MEMORY, ROLL);
    let exercise = |scratch: &Scratch, _: &Process| scratch.expect_output("call 2\ncall 4\n");
    Installation::of(FLUME_1_6).plugin("sources16").same_on_both(&configuration, exercise);
    // There Flume itself stops polling at the first back-off.
    let later = Installation::new().plugin_built_on("sources16", FLUME_1_6);
    let scratch = later.scratch();
    exercise(&scratch, &later.flumen(&scratch, &configuration));
}

#[test]
fn each_failure_is_a_fault_with_its_cause_until_the_source_works() {
    let installation = Installation::new().plugin("sources");
    let scratch = installation.scratch();
    let listed = [
        ("delivery", "type=sources.Troubled;trouble=delivery"),
        ("error", "type=sources.Troubled;trouble=error"),
        ("start", "type=sources.Troubled;trouble=start"),
        ("thread", "type=sources.Troubled;trouble=thread"),
        ("quiet", "type=sources.QuietFailure"),
        ("exit", "type=sources.Troubled;trouble=exit"),
    ];
    for (name, _) in &listed[..5] {
        scratch.write(&format!("broken/{name}"), "");
    }
    let agent = installation.flumen(&scratch, &sources(&listed, MEMORY, ROLL));
    let fault = expect_fault(&scratch, "delivery", "EventDeliveryException at sources.Troubled.process");
    assert!(fault["detail"].as_str().unwrap().contains("a private record"), "{fault}");
    expect_fault(&scratch, "error", "java.lang.NoClassDefFoundError");
    expect_fault(&scratch, "start", "the table is missing");
    expect_fault(&scratch, "thread", "one of its threads ended with java.lang.IllegalStateException");
    expect_fault(&scratch, "quiet", "the broker is away");
    assert!(!agent.log().contains("a private record"));

    let expect_recovery = || {
        fs::remove_dir_all(scratch.path("broken")).unwrap();
        wait_until("no fault is left", || listed.iter().all(|(name, _)| fault_of(&scratch, name).is_null()));
    };
    let all_work = String::from_iter(listed.iter().map(|(name, _)| format!("{name} works\n")));
    expect_recovery();
    assert_eq!(scratch.expect_every_line(&["out"], &all_work).len(), listed.len());

    scratch.write("broken/exit", "");
    expect_fault(&scratch, "exit", "System.exit was called by sources.Troubled.process");
    expect_recovery();
    wait_until("the source is made anew", || {
        String::from_utf8(scratch.output("out")).unwrap().matches("exit works").count() >= 2
    });
}

#[test]
fn a_careless_source_loses_nothing_to_a_full_channel_a_killed_jvm_or_a_stop() {
    let installation = Installation::new().plugin("sources");
    let scratch = installation.scratch();
    // A batch is more than a transaction may hold, and the source is not to notice that no room comes in time.
    let source = "type=sources.Careless;batchSize=30;total=3000";
    let channel = "type=memory;capacity=100;transactionCapacity=10;keep-alive=0";
    let acknowledged = || scratch.read("acknowledged").len();
    let agent =
        installation.flumen(&scratch, &flow(source, channel, &format!("{};batch-size=10", dead_sink())));
    scratch.expect_figure("/sources/0/counters/received", 120);
    assert_eq!(acknowledged(), 90);
    kill_jvm(&agent);
    expect_fault(&scratch, "r1", "JVM");
    assert!(!agent.stop().contains("dropped a batch"));

    let agent = installation.flumen(&scratch, &flow(source, channel, &format!("{ROLL};sink.batchSize=10")));
    let lines = scratch.expect_every_line(&["out"], &counted_lines("r1", 3000));
    // Only the batch that was waiting comes twice.
    assert_eq!(lines.len(), 3030);
    assert!(!agent.stop().contains("dropped a batch"));
}

#[test]
fn a_thread_that_outlives_its_source_is_refused_once_and_then_halted() {
    let installation = Installation::new().plugin("sources");
    let scratch = installation.scratch();
    let agent = installation.flumen(&scratch, &flow("type=sources.Leftover", MEMORY, ROLL));
    scratch.expect_output("r1 start 1\n");
    scratch.write("a.conf", flow("type=sources.Leftover;changed=yes", MEMORY, ROLL));
    scratch.ctl("reload", 0, "");
    agent.expect_log("the thread leftover goes on after the source has stopped");
    scratch.expect_output("r1 start 1\nr1 start 2\n");
    assert_eq!(agent.stop().matches("dropped an event").count(), 1);
}

#[test]
fn try_says_that_it_does_not_run_the_class_and_runtime_has_two_values() {
    let installation = Installation::new().plugin("sources");
    let scratch = installation.scratch();
    scratch.write("sample", "one\n");
    for (source, status, said) in [
        ("type=sources.Threads", 0, "r1 is a Java class, which is not run"),
        ("type=seq;runtime=JAVA", 0, "r1 is a Java class, which is not run"),
        ("type=seq;runtime=native", 0, "1 event"),
        ("type=seq;runtime=jvm", 1, "is not one of native, java"),
        ("type=sources.Threads;runtime=native", 1, "the type is not built in"),
    ] {
        scratch.write("a.conf", flow(source, MEMORY, ROLL));
        let (code, printed) = installation.run(&scratch, "try -f a.conf sample");
        assert!(code == status && printed.contains(said), "{source} gave {code}:\n{printed}");
    }
}

#[test]
fn a_stop_waits_for_a_poll_that_is_under_way() {
    let installation = Installation::new().plugin("sources");
    let scratch = installation.scratch();
    let agent = installation.flumen(&scratch, &flow("type=sources.SlowPoll", MEMORY, ROLL));
    scratch.expect_output("r1 polls\n");
    agent.stop();
    scratch.expect_output("r1 polls\nr1 has read\n");
}

#[test]
fn flumes_own_server_refuses_what_a_full_channel_has_no_room_for() {
    let port = free_port();
    let source = format!("type=http;runtime=java;bind=127.0.0.1;port={port}");
    let channel = "type=memory;capacity=1;transactionCapacity=1;keep-alive=1";
    let installation = Installation::new();
    let scratch = installation.scratch();
    let _agent = installation.flumen(&scratch, &flow(&source, channel, &dead_sink()));
    for status in ["200", "503"] {
        let mut socket = connect(port);
        let body = r#"[{"body":"one"}]"#;
        write!(socket, "POST / HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
        let answer = read_until_closed(socket);
        assert_eq!(answer.split(' ').nth(1), Some(status), "{answer}");
    }
}
