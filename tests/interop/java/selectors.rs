//! Channel selectors that are Java classes.

use std::fs;

use super::*;
use crate::support::*;

/// Flume hands them to a selector in another order.
const CHANNELS: [&str; 3] = ["south", "north", "audit"];
/// With a built-in selector, that value of `policy` would be an error.
const SELECTOR: &str = "selector.type=selectors.ByWord;selector.policy=audit";

/// Each channel's events go to the directory of its name.
fn three_flows(source: &str, sink: &str) -> String {
    let names = CHANNELS.join(" ");
    let mut configuration =
        format!("a1.sources=r1\na1.channels={names}\na1.sinks=to-{}\n", CHANNELS.join(" to-"));
    configuration += &keys("sources.r1", &format!("{TAIL};channels={names};{source}"));
    for name in CHANNELS {
        configuration += &keys(&format!("channels.{name}"), MEMORY);
        let sink = format!("type=file_roll;channel={name};sink.directory={name};sink.rollInterval=0;{sink}");
        configuration += &keys(&format!("sinks.to-{name}"), &sink);
    }
    configuration
}

#[test]
fn a_selector_sends_and_changes_events_as_it_does_in_flume() {
    let configuration = three_flows(SELECTOR, "sink.serializer=header_and_text");
    let outputs = Installation::new().plugin("selectors").same_on_both(&configuration, |scratch, _| {
        scratch.write("in/a.log", "north a\nnowhere b\n0 c\n1 d\n2 e\nsouth f\n");
        wait_for(|| {
            let outputs = CHANNELS.map(|name| String::from_utf8(scratch.output(name)).unwrap());
            if outputs.concat().matches('\n').count() == 7 {
                Ok(outputs)
            } else {
                Err(format!("{outputs:?}"))
            }
        })
    });
    let [_, north, audit] = outputs;
    assert!(audit.contains("{word=north} north a\n{word=south} south f\n"), "{audit}");
    assert!(north.contains("2 e"), "the order of the channels is not put to the test");
}

#[test]
fn a_bad_event_goes_to_the_dirty_log_and_a_broken_selector_or_a_dead_jvm_loses_none() {
    let installation = Installation::new().plugin("selectors");
    let scratch = installation.scratch();
    // It would show if a replay passed an event through it again.
    let marker = "interceptors=i;interceptors.i.type=search_replace;interceptors.i.searchPattern=$;\
                  interceptors.i.replaceString=!";
    let agent = installation.flumen(&scratch, &three_flows(&format!("{SELECTOR};{marker}"), ""));
    scratch.write("in/a.log", "north a\nwest b\nnowhere c\n");
    scratch.expect_output_in("north", "north a!\n");
    scratch.append("in/a.log", "east d\n");
    scratch.expect_figure("/sources/0/counters/dirty", 2);
    scratch.expect_figure("/sources/0/counters/unrouted", 1);
    scratch.ctl("dirty", 0, "it chose null, which is no channel of the source");

    scratch.write("broken", "");
    scratch.append("in/a.log", "north e\n");
    agent.expect_log("cannot select with selectors.ByWord: java.lang.IllegalStateException");
    fs::remove_file(scratch.path("broken")).unwrap();
    scratch.expect_output_in("north", "north a!\nnorth e!\n");
    kill_jvm(&agent);
    scratch.append("in/a.log", "north f\n");
    scratch.expect_output_in("north", "north a!\nnorth e!\nnorth f!\n");

    scratch.ctl("dirty replay", 1, "2 rejected again");
    scratch.write("mended", "");
    scratch.ctl("dirty replay", 0, "2 delivered");
    scratch.expect_output_in("north", "north a!\nnorth e!\nnorth f!\nwest b!\neast d!\n");

    let changed = format!("{SELECTOR};{marker}").replace("policy=audit", "policy=south");
    scratch.write("a.conf", three_flows(&changed, ""));
    scratch.ctl("reload --preview", 0, "pass a Java class, which a preview does not run");
}

#[test]
fn try_and_check_run_the_selector_with_the_names_of_its_channels() {
    let installation = Installation::new().plugin("selectors");
    let scratch = installation.scratch();
    scratch.write("a.conf", three_flows(SELECTOR, ""));
    scratch.write("sample", "north a\nwest b\nnowhere c\n");
    let (_, printed) = installation.run(&scratch, "try -f a.conf --json sample");
    let journeys =
        printed.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).expect(&printed));
    let journeys = Vec::from_iter(journeys);
    assert_eq!(Vec::from_iter(journeys.iter().map(|one| &one["fate"])), ["passed", "dirty", "left_out"]);
    assert_eq!(journeys[0]["channels"], serde_json::json!(["north", "audit"]));

    let (status, printed) = installation.run(&scratch, "check --load -f a.conf");
    assert!(status == 0 && !printed.contains("r1.selector"), "{printed}");
    scratch.write("a.conf", three_flows(&SELECTOR.replace("audit", "east"), ""));
    let (status, printed) = installation.run(&scratch, "check --load -f a.conf");
    assert!(status == 1 && printed.contains("Selector channel not found: east"), "{printed}");
}

#[test]
fn a_stop_keeps_the_event_on_which_the_selector_hangs() {
    let installation = Installation::new().plugin("selectors");
    let scratch = installation.scratch();
    let source = "type=exec;shell=/bin/sh -c;command=echo hang && sleep 600;
        selector.type=selectors.ByWord;selector.policy=c1";
    let agent = installation.flumen(&scratch, &flow(source, MEMORY, ROLL));
    agent.expect_log("it hangs");
    agent.stop();
    assert!(scratch.read("a.state/dirty.jsonl").contains(r#""body":"hang""#));
}
