//! Users' text cannot steer a terminal, or reorder what it shows.

use super::{View, expect_nowhere, printed, public_views};
use crate::support::*;

/// ESC, DEL, the C1 form of ESC [, a line separator, an override and an isolate of direction, and a tag.
const UNPRINTABLE: &str = "\x1b\x7f\u{9b}\u{2028}\u{202e}\u{2066}\u{e0041}";

#[track_caller]
fn expect_escaped(views: &[View]) {
    for c in UNPRINTABLE.chars() {
        expect_nowhere(views, &c.to_string());
    }
    for View { name, text } in views {
        assert!(text.contains("202e"), "{name} does not have the text at all: {text}");
    }
}

#[test]
fn in_an_event() {
    let scratch = Scratch::new();
    let port = free_port();
    let agent = scratch.agent("a", &flow(&rpc_source("http", port), FILE, &dead_sink()));
    let event = serde_json::json!({ "headers": { UNPRINTABLE: UNPRINTABLE }, "body": UNPRINTABLE });
    let head = "POST /\nContent-Type: application/json";
    for _ in 0..2 {
        assert_eq!(http_request(port, head, format!("[{event}]")).0, 200);
    }
    expect_escaped(&printed(&scratch, &["ctl head c1", "ctl head c1 --json"]));
    wait_until("one is moved", || scratch.run("ctl skip c1 --yes").0 == 0);
    expect_escaped(&printed(&scratch, &["ctl dirty show", "ctl dirty show --json"]));
    let mut terminal = Terminal::open(&scratch, "attach");
    terminal.press("d");
    terminal.expect(r"\u{1b}\u{7f}\u{9b}\u{2028}\u{202e}\u{2066}\u{e0041}");
    agent.kill();

    let dump = printed(&scratch, &["channel dump channel"]);
    expect_escaped(&dump);
    let first: serde_json::Value = serde_json::from_str(dump[0].text.lines().next().unwrap()).unwrap();
    assert_eq!((&first["headers"], &first["body"]), (&event["headers"], &event["body"]));
}

#[test]
fn in_the_name_of_a_component() {
    let scratch = Scratch::new();
    // The line separator is a blank, which would end the name.
    let name = format!("k{}1", UNPRINTABLE.replace('\u{2028}', ""));
    let configuration = flow(TAIL, MEMORY, &format!("{};colour=red", dead_sink())).replace("k1", &name);
    scratch.write("in/a.log", "one\n");
    let agent = scratch.agent_with("a", &configuration, WITH_METRICS);
    agent.expect_log("STALLED");
    let mut views = public_views(&scratch, &agent);
    let commands =
        ["check -f a.conf", "check -f a.conf --json", "ctl status", "ctl status --json", "ctl log"];
    views.extend(printed(&scratch, &commands));
    expect_escaped(&views);
    Terminal::open(&scratch, "attach").expect_verdict(&[r"k\u{1b}\u{7f}\u{9b}\u{202e}"]);
    assert!(agent.metrics()[format!("SINK.{name}")].is_object(), "JSON has the name as it is");
}
