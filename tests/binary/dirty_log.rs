//! Working on the dirty log while it is moved, very varied, or damaged.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::*;

const LOG: &str = "a.state/dirty.jsonl";

/// `body` is a JSON member.
fn line(reason: &str, body: &str) -> String {
    format!(
        r#"{{"version":1,"time":"2024-01-01T00:00:00Z","component":"k1","reason":"{reason}","headers":{{}},{body}}}"#
    ) + "\n"
}

fn start(scratch: &Scratch, sink: &str) -> Process {
    let agent = scratch.agent("a", &flow(TAIL, MEMORY, sink));
    agent.expect_log("sink k1 started");
    wait_until("ctl reaches it", || scratch.run("ctl dirty").0 == 0);
    agent
}

#[test]
fn a_replay_removes_nothing_from_a_log_that_has_taken_the_place_of_its_own() {
    let scratch = Scratch::new();
    let old = line("refused", r#""body":"old""#).repeat(100);
    let new = line("refused", r#""body":"new""#).repeat(100);
    scratch.write(LOG, &old);
    let (path, moved, lines) = (scratch.path(LOG), scratch.path("moved.jsonl"), new.clone());
    let is_moved = AtomicBool::new(false);
    let server = WebServer::start(move |_, _| {
        if !is_moved.swap(true, Ordering::Relaxed) {
            fs::rename(&path, &moved).unwrap();
            fs::write(&path, &lines).unwrap();
        }
        (200, String::new())
    });
    let _agent = start(&scratch, &format!("type=http;endpoint=http://127.0.0.1:{}/", server.port));

    let (_, printed) = scratch.run("ctl dirty replay");
    assert_eq!((scratch.read(LOG), scratch.read("moved.jsonl")), (new, old));
    assert!(printed.contains("100 delivered") && printed.contains("moved or changed meanwhile"), "{printed}");
    assert_eq!(server.bodies(), ["old"; 100]);
}

#[test]
fn a_discard_warns_of_all_that_it_deletes() {
    let scratch = Scratch::new();
    // Figures in a reason do not make a group.
    let word = |number: u32| {
        String::from_iter(number.to_string().bytes().map(|digit| char::from(digit - b'0' + b'a')))
    };
    scratch.write(LOG, String::from_iter((0..1000).map(|number| line(&word(number), r#""body":"x""#))));
    let _agent = start(&scratch, ROLL);

    assert!(scratch.run("ctl dirty discard").1.contains("would delete 1000 events"));
    let listed = scratch.run("ctl dirty").1;
    assert!(listed.ends_with("Further groups, with 800 events, are not listed.\n"));
    assert!(
        scratch
            .run(&format!("ctl dirty discard --group {}", &listed[..8]))
            .1
            .contains("would delete 1 event ")
    );
    assert!(scratch.run("ctl dirty discard --yes").1.contains("1000 events discarded"));
    assert_eq!(scratch.read(LOG), "");
}

#[test]
fn lines_that_cannot_be_read_are_counted_reported_and_kept() {
    let scratch = Scratch::new();
    let good = line("refused", r#""body":"good""#);
    let unreadable = format!("garbage\n{{\"version\":2}}\n{}", line("refused", r#""body_base64":"?""#));
    let torn = r#"{"version":1,"ti"#;
    scratch.write(LOG, format!("{good}{unreadable}{good}{torn}"));
    let agent = start(&scratch, ROLL);

    let kept = "keeps 4 unreadable lines (3 damaged, 1 from a newer flumen), the first at line";
    assert!(scratch.run("ctl dirty").1.contains(&format!("{kept} 2")));
    agent.expect_log(kept);
    wait_until("the status has it", || scratch.run("ctl status").1.contains(kept));
    let (status, printed) = scratch.run("ctl dirty replay");
    assert!(status == 0 && printed.contains("2 delivered") && printed.contains(kept), "{printed}");
    scratch.expect_output("good\ngood\n");
    let (status, printed) = scratch.run("ctl dirty discard --yes");
    assert!(status == 1 && printed.contains(&format!("{kept} 1")), "{printed}");
    assert_eq!(scratch.read(LOG), unreadable + torn);
}

#[test]
fn the_dirty_log_is_private_and_so_is_a_state_directory_that_holds_nothing_else() {
    for (other_file, directory_mode) in [("lock", 0o700), ("notes.txt", 0o755)] {
        let scratch = Scratch::new();
        scratch.write(LOG, "");
        scratch.write(&format!("a.state/{other_file}"), "");
        for name in [LOG, "a.state"] {
            fs::set_permissions(scratch.path(name), fs::Permissions::from_mode(0o755)).unwrap();
        }
        let _agent = start(&scratch, ROLL);
        let mode = |name| fs::metadata(scratch.path(name)).unwrap().permissions().mode() & 0o777;
        assert_eq!([LOG, "a.state"].map(mode), [0o700, directory_mode]);
    }
}
