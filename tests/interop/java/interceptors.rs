//! Java interceptors, with the habits of real ones.

use std::io::{BufRead, BufReader, Write};

use super::*;
use crate::support::*;

const WITH_HEADERS: &str = "sink.serializer=header_and_text";

fn installation() -> Installation {
    Installation::new().plugin("interceptors")
}

fn interceptor(name: &str, habit: &str) -> String {
    format!("interceptors.{name}.type=interceptors.Habits$Maker;interceptors.{name}.habit={habit}")
}

/// TAILDIR through one interceptor into a file.
fn tail_through(habit: &str) -> String {
    flow(&format!("{TAIL};interceptors=i;{}", interceptor("i", habit)), MEMORY, ROLL)
}

fn dirty_events(scratch: &Scratch) -> Vec<serde_json::Value> {
    scratch.read("a.state/dirty.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn they_run_in_any_order_with_ours_and_may_change_events_and_lists_in_place() {
    let source = format!(
        "{TAIL};batchSize=2;interceptors=first middle second last;{};{};
         interceptors.middle.type=search_replace;interceptors.middle.searchPattern=!;interceptors.middle.replaceString=?;
         interceptors.last.type=regex_filter;interceptors.last.regex=four;interceptors.last.excludeEvents=true",
        interceptor("first", "removes"),
        interceptor("second", "reuses-list"),
    );
    let configuration = flow(&source, MEMORY, &format!("{ROLL};{WITH_HEADERS}"));
    installation().same_on_both(&configuration, |scratch, _| {
        scratch.write("in/a.log", "one\n中文\nthree\nbad\nfour\nfive\n");
        let line = |body| format!("{{seen=removes+reuses-list}} {body}?!\n");
        scratch.expect_output(["one", "中文", "three", "five"].map(line).concat());
    });
}

#[test]
fn netcat_calls_the_method_for_one_event() {
    let port = free_port();
    let source =
        format!("type=netcat;bind=127.0.0.1;port={port};interceptors=i;{}", interceptor("i", "no-list"));
    installation().same_on_both(&flow(&source, MEMORY, ROLL), |scratch, _| {
        let mut socket = connect(port);
        socket.write_all(b"one\nbad\ntwo\n").unwrap();
        scratch.expect_output("one!\ntwo!\n");
        Vec::from_iter(BufReader::new(socket).lines().take(3).map(Result::unwrap))
    });
}

#[test]
fn an_event_that_is_held_back_comes_with_a_later_batch() {
    installation().same_on_both(&tail_through("holds-back"), |scratch, _| {
        scratch.write("in/a.log", "one\ntwo\n");
        scratch.expect_output("one\n");
        scratch.append("in/a.log", "three\n");
        scratch.expect_output("one\ntwo\n");
    });
}

#[test]
fn an_event_keeps_its_origin_unless_it_may_be_another() {
    let id = |name| format!("interceptors.{name}.type=origin;interceptors.{name}.headerName={name}");
    let chain = [id("a"), interceptor("i", "throws"), id("b"), interceptor("j", "holds-back"), id("c")];
    let source = format!("{TAIL};interceptors=a i b j c;{}", chain.join(";"));
    let scratch = installation().scratch();
    scratch.write("in/a.log", "one\nbad\ntwo\n");
    let _agent = installation().flumen(&scratch, &flow(&source, MEMORY, &format!("{ROLL};{WITH_HEADERS}")));
    let output = || String::from_utf8(scratch.output("out")).unwrap();
    wait_until("the first batch has passed", || output().ends_with("one!\n"));
    scratch.append("in/a.log", "# left out\nthree\nfour\n");
    wait_until("the second batch has passed", || output().ends_with("three!\n"));
    let kept = |line: &str| {
        let id = |name: &str| &line.split_once(&format!("{name}=")).unwrap().1[..32];
        [id("a") == id("b"), id("b") == id("c")]
    };
    // `two` comes from an earlier call, and `three` is changed after an event was left out.
    assert_eq!(Vec::from_iter(output().lines().map(kept)), [[true, true], [true, false], [false, false]]);
}

#[test]
fn an_event_that_is_held_back_survives_the_test_of_the_interceptor() {
    for habit in ["holds-back", "holds-copies"] {
        let scratch = installation().scratch();
        let _agent = installation().flumen(&scratch, &tail_through(habit));
        scratch.write("in/a.log", "one\ntwo\n");
        scratch.expect_output("one\n");
        scratch.append("in/a.log", "poison\n");
        scratch.expect_output("one\ntwo\n");
    }
}

#[test]
fn events_that_are_still_held_back_are_dirty_after_the_death_of_the_jvm_and_at_a_stop() {
    for habit in ["holds-back", "holds-copies"] {
        let scratch = installation().scratch();
        let agent = installation().flumen(&scratch, &tail_through(habit));
        scratch.write("in/a.log", "one\ntwo\n");
        scratch.expect_output("one\n");
        kill_jvm(&agent);
        scratch.append("in/a.log", "three\nfour\n");
        scratch.expect_output("one\nthree\n");
        agent.stop();
        let dirty = dirty_events(&scratch);
        assert_eq!(Vec::from_iter(dirty.iter().map(|event| &event["body"])), ["two", "four"], "{habit}");
        assert_eq!(dirty[0]["reason"], "the interceptor i still held it when the JVM ended");
        assert_eq!(dirty[1]["reason"], "the interceptor i still held it when the source stopped");
    }
}

#[test]
fn an_event_that_was_held_back_is_dirty_if_a_throw_makes_the_class_drop_it() {
    let scratch = installation().scratch();
    let _agent = installation().flumen(&scratch, &tail_through("holds-back"));
    scratch.write("in/a.log", "one\ntwo\n");
    scratch.expect_output("one\n");
    scratch.append("in/a.log", "three\npoison\n");
    scratch.expect_output("one\nthree\n");
    let dirty = dirty_events(&scratch);
    assert_eq!(Vec::from_iter(dirty.iter().map(|event| &event["body"])), ["poison", "two"]);
    assert_eq!(dirty[1]["reason"], "the interceptor i still held it when it threw on another event");
}

#[test]
fn events_that_have_passed_are_not_held_back_though_a_field_still_has_them() {
    let scratch = installation().scratch();
    let agent = installation().flumen(&scratch, &tail_through("throws"));
    scratch.write("in/a.log", "one\n# left out\ntwo\n");
    scratch.expect_output("one!\ntwo!\n");
    agent.stop();
    assert_eq!(scratch.read("a.state/dirty.jsonl"), "");
}

#[test]
fn a_null_in_the_list_leaves_its_event_out_and_a_null_list_is_a_fault() {
    let scratch = installation().scratch();
    let agent = installation().flumen(&scratch, &tail_through("no-list"));
    scratch.write("in/a.log", "one\nbad\ntwo\n");
    wait_until("the fault shows", || scratch.run("ctl status").1.contains("intercept(List) returned null"));

    let jvm = expect_jvm(&agent);
    scratch.write("a.conf", tail_through("keeps-nulls"));
    scratch.expect_output("one!\ntwo!\n");
    assert_eq!(expect_jvm(&agent), jvm, "a reload keeps the JVM");
    agent.expect_log("closed no-list");
    scratch.expect_figure("/sources/0/counters/filtered", 1);
}

#[test]
fn an_event_that_throws_is_dirty_and_all_events_wait_while_every_one_throws() {
    let source = format!(
        "{TAIL};interceptors=before i;{};{}",
        interceptor("before", "keeps-all"),
        interceptor("i", "throws")
    );
    let scratch = installation().scratch();
    let agent = installation().flumen(&scratch, &flow(&source, MEMORY, ROLL));
    scratch.write("in/a.log", "one\nbad secret\ntwo\n");
    scratch.expect_output("one!!\ntwo!!\n");
    // Alone in its batch, so every event of that throws.
    scratch.append("in/a.log", "bad again\n");
    scratch.expect_figure("/sources/0/counters/dirty", 2);
    let first = &dirty_events(&scratch)[0];
    assert_eq!((&first["body"], &first["passed"]), (&"bad secret!".into(), &["before"].into()));
    let reason = first["reason"].as_str().unwrap();
    assert!(
        reason.contains("IllegalStateException: cannot take bad secret! at interceptors.Habits"),
        "{reason}"
    );

    scratch.write("down", "");
    scratch.append("in/a.log", "three\n");
    agent.expect_log("cannot intercept with interceptors.Habits$Maker: java.lang.IllegalStateException at");
    std::fs::remove_file(scratch.path("down")).unwrap();
    scratch.expect_output("one!!\ntwo!!\nthree!!\n");

    // A replay skips the interceptor that the events have passed, and uses the instance that runs.
    scratch.ctl("dirty export bad.jsonl", 0, "");
    scratch.write("bad.jsonl", scratch.read("bad.jsonl").replace("\"bad ", "\"good "));
    scratch.ctl("dirty replay bad.jsonl", 0, "");
    scratch.expect_output("one!!\ntwo!!\nthree!!\ngood secret!!\ngood again!!\n");
    let log = agent.log();
    assert_eq!(log.matches("initialized throws").count(), 1, "{log}");
    assert!(!log.contains("secret") && !log.contains("closed throws"), "{log}");
}

#[test]
fn events_that_seem_repeats_after_a_throw_are_dirty_and_those_of_a_plain_filter_are_not() {
    for (habit, dirty) in [("drops-repeats", vec!["#", "bad"]), ("throws", vec!["bad"])] {
        let scratch = installation().scratch();
        let _agent = installation().flumen(&scratch, &tail_through(habit));
        scratch.write("in/a.log", "#\nbad\none\n");
        scratch.expect_output("one!\n");
        assert_eq!(Vec::from_iter(dirty_events(&scratch).iter().map(|event| event["body"].clone())), dirty);

        scratch.append("in/a.log", "two\nbad again\nthree\n");
        scratch.expect_output("one!\ntwo!\nthree!\n");
    }
}

#[test]
fn a_map_that_is_used_again_for_the_next_event_changes_no_earlier_one() {
    let port = free_port();
    let source =
        format!("type=netcat;bind=127.0.0.1;port={port};interceptors=i;{}", interceptor("i", "reuses-map"));
    let scratch = installation().scratch();
    let _agent = installation().flumen(&scratch, &flow(&source, MEMORY, &format!("{ROLL};{WITH_HEADERS}")));
    let mut socket = connect(port);
    socket.write_all(b"a\nb\n").unwrap();
    scratch.expect_output("{body=a} a\n{body=b} b\n");
}

#[test]
fn try_runs_the_class_on_sample_lines() {
    let scratch = installation().scratch();
    scratch.write("a.conf", tail_through("throws"));
    scratch.write("sample", "bad\none\n");
    let (_, said) = installation().run(&scratch, "try -f a.conf sample");
    assert!(said.contains("IllegalStateException: cannot take bad") && said.contains("one!"), "{said}");
    assert!(!said.contains("stopped"), "{said}");
}
