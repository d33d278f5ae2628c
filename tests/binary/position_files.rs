//! Who owns a position file or a tracker directory, and how it is written.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use crate::support::*;

const DEFAULT_FILE: &str = ".flume/taildir_position.json";

/// Each name gets a flow of its own into `out-NAME`, from the source that `settings` describes.
fn flows(names: &str, settings: impl Fn(&str) -> String) -> String {
    let mut text = format!("a1.sources={names}\na1.channels={names}\na1.sinks={names}\n");
    for name in names.split(' ') {
        text += &keys(&format!("sources.{name}"), &format!("channels={name};{}", settings(name)));
        text += &keys(&format!("channels.{name}"), MEMORY);
        text += &keys(&format!("sinks.{name}"), &format!("channel={name};{ROLL};sink.directory=out-{name}"));
    }
    text
}

fn tails(names: &str) -> String {
    flows(names, |name| format!("type=TAILDIR;filegroups=g;filegroups.g=in/{name}.log"))
}

/// Adds lines to each log, runs until all have arrived, and requires that none came twice.
fn run_on(scratch: &Scratch, state: &str, names: &str, lines: std::ops::Range<u64>) {
    for name in names.split(' ') {
        scratch.append(&format!("in/{name}.log"), numbered(lines.clone()));
    }
    let agent = scratch.agent(state, &tails(names));
    for name in names.split(' ') {
        scratch.expect_output_in(&format!("out-{name}"), numbered(0..lines.end));
    }
    agent.stop();
}

fn flume_entry(scratch: &Scratch, name: &str, lines: u64) -> String {
    let path = scratch.path(name);
    let (inode, pos) = (path.metadata().unwrap().ino(), numbered(0..lines).len());
    format!(r#"{{"inode":{inode},"pos":{pos},"file":"{}"}}"#, path.display())
}

#[test]
fn a_source_that_a_reload_lists_first_leaves_the_default_file_to_its_owner() {
    let scratch = Scratch::new();
    scratch.write("in/web.log", numbered(0..10));
    scratch.write("in/app.log", numbered(0..10));
    let agent = scratch.agent("a", &tails("web"));
    scratch.expect_output_in("out-web", numbered(0..10));
    scratch.write("a.conf", tails("app web"));
    agent.signal(Signal::HUP);
    scratch.expect_output_in("out-app", numbered(0..10));
    scratch.append("in/web.log", numbered(10..20));
    scratch.expect_output_in("out-web", numbered(0..20));
    agent.stop();
    assert_eq!(scratch.read(DEFAULT_FILE), format!("[{}]", flume_entry(&scratch, "in/web.log", 20)));
}

#[test]
fn sources_keep_their_positions_however_they_are_reordered_removed_and_brought_back() {
    let scratch = Scratch::new();
    run_on(&scratch, "a", "app web", 0..10);
    run_on(&scratch, "a", "web app", 10..20);
    run_on(&scratch, "a", "app", 20..30);
    run_on(&scratch, "a", "new", 0..30);
    run_on(&scratch, "a", "web", 20..30);
    run_on(&scratch, "a", "new web app", 30..40);
}

#[test]
fn agents_that_share_the_default_file_each_keep_their_positions_in_any_order_of_starts() {
    let scratch = Scratch::new();
    // Both are a1 with the source r1, and tail the same log.
    let to = |name: &str| {
        flow(
            "type=TAILDIR;filegroups=g;filegroups.g=in/a.log",
            MEMORY,
            &format!("{ROLL};sink.directory=out-{name}"),
        )
    };
    let run = |name: &str, lines: u64| {
        let agent = scratch.agent(name, &to(name));
        scratch.expect_output_in(&format!("out-{name}"), numbered(0..lines));
        agent
    };
    scratch.write("in/a.log", numbered(0..10));
    for agent in [run("a", 10), run("b", 10)] {
        agent.stop();
    }
    for (lines, order) in [(20, ["b", "a"]), (30, ["a", "b"])] {
        scratch.append("in/a.log", numbered(lines - 10..lines));
        for name in order {
            run(name, lines).stop();
        }
    }
}

#[test]
fn a_stopped_agent_keeps_the_default_file_and_one_with_a_new_state_directory_finds_it() {
    let scratch = Scratch::new();
    run_on(&scratch, "a", "web", 0..10);
    run_on(&scratch, "b", "app", 0..10);
    assert_eq!(scratch.read(DEFAULT_FILE), format!("[{}]", flume_entry(&scratch, "in/web.log", 10)));
    run_on(&scratch, "moved-b", "app", 10..20);
    run_on(&scratch, "moved-a", "web", 10..20);
}

#[test]
fn each_source_takes_over_its_entries_of_flumes_file() {
    let scratch = Scratch::new();
    let logs = ["in/app.log", "in/web.log"];
    for log in logs {
        scratch.write(log, numbered(0..20));
    }
    scratch.write(DEFAULT_FILE, format!("[{}]", logs.map(|log| flume_entry(&scratch, log, 10)).join(",")));
    let _agent = scratch.agent("a", &tails("app web"));
    scratch.expect_output_in("out-app", numbered(10..20));
    scratch.expect_output_in("out-web", numbered(10..20));
}

#[test]
fn the_first_releases_file_of_a_second_source_stays_with_that_source() {
    let scratch = Scratch::new();
    scratch.write("in/a.log", numbered(0..20));
    scratch.write(DEFAULT_FILE, format!("[{}]", flume_entry(&scratch, "in/a.log", 15)));
    scratch.write(&format!("{DEFAULT_FILE}.web"), format!("[{}]", flume_entry(&scratch, "in/a.log", 5)));
    let _agent =
        scratch.agent("a", &flows("web app", |_| "type=TAILDIR;filegroups=g;filegroups.g=in/a.log".into()));
    scratch.expect_output_in("out-app", numbered(15..20));
    scratch.expect_output_in("out-web", numbered(5..20));
}

#[test]
fn reordered_spooldir_sources_keep_their_trackers() {
    let scratch = Scratch::new();
    let spool = |name: &str| {
        format!("type=spooldir;spoolDir=in;settleTime=0;trackingPolicy=tracker_dir;includePattern={name}.*")
    };
    for (round, order) in (0..).zip(["app web", "web app"]) {
        for name in ["app", "web"] {
            scratch.write(&format!("in/{name}{round}"), numbered(round * 10..round * 10 + 10));
        }
        let agent = scratch.agent("a", &flows(order, spool));
        for name in ["app", "web"] {
            scratch.expect_output_in(&format!("out-{name}"), numbered(0..round * 10 + 10));
        }
        agent.stop();
    }
}

#[test]
fn a_second_process_waits_for_a_trails_position_file_and_goes_on_from_it() {
    let scratch = Scratch::new();
    scratch.write("in/tr000000000", Scribe::of_lines().lines(0..10).take());
    let configuration =
        flow(&format!("type=trail;trail=in/tr;positionFile=trail.json;{AS_LINES}"), MEMORY, ROLL);
    let first = scratch.agent("a", &configuration);
    scratch.expect_output(numbered(0..10));
    let second = scratch.agent("b", &configuration);
    second.expect_log("cannot use trail.json: another process saves its positions there");
    first.stop();
    scratch.append("in/tr000000000", Scribe::default().lines(10..20).take());
    scratch.expect_output(numbered(0..20));
}

#[test]
fn a_position_file_that_a_reload_spells_differently_repeats_nothing_that_is_queued() {
    let scratch = Scratch::new();
    scratch.write("in/a.log", numbered(0..10));
    let agent = scratch.agent_with("a", &flow(TAIL, MEMORY, &dead_sink()), WITH_METRICS);
    agent.expect_metric("CHANNEL.c1", "ChannelSize", 10);
    scratch.write("a.conf", flow(&format!("{TAIL};positionFile=./state/positions.json"), MEMORY, ROLL));
    assert_eq!(scratch.run("ctl reload").0, 0);
    scratch.append("in/a.log", numbered(10..20));
    scratch.expect_output(numbered(0..20));
}

#[test]
fn a_link_and_a_mode_are_kept() {
    let scratch = Scratch::new();
    scratch.write("in/a.log", numbered(0..10));
    scratch.write("volume/positions.json", "[]");
    fs::set_permissions(scratch.path("volume/positions.json"), Permissions::from_mode(0o640)).unwrap();
    fs::create_dir(scratch.path("state")).unwrap();
    symlink("../volume/positions.json", scratch.path("state/positions.json")).unwrap();
    let agent = scratch.agent("a", &flow(TAIL, MEMORY, ROLL));
    scratch.expect_output(numbered(0..10));
    agent.stop();
    assert!(scratch.path("state/positions.json").is_symlink());
    assert_eq!(scratch.path("volume/positions.json").metadata().unwrap().mode() & 0o777, 0o640);
    assert_eq!(scratch.read("volume/positions.json"), format!("[{}]", flume_entry(&scratch, "in/a.log", 10)));
}

#[test]
fn the_frozen_owner_note_and_checkpoint_record_open() {
    let scratch = Scratch::new();
    let frozen = |name: &str| {
        fs::read_to_string(format!("{}/tests/frozen/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
    };
    // The note names an agent whose state directory, `/`, still exists.
    scratch.write(&format!("{DEFAULT_FILE}.flumen-owner"), frozen("owner-v1.json"));
    run_on(&scratch, "a", "web", 0..10);
    assert!(!scratch.path(DEFAULT_FILE).exists());

    let id = |text: &str| text.split('"').nth(5).unwrap().to_owned();
    let journal = scratch.files("a.state/checkpoints").pop().unwrap();
    let own_id = fs::read_to_string(&journal).unwrap().split('"').nth(3).unwrap().to_owned();
    let agent = scratch.steered_agent(&tails("web"), "");
    agent.expect_log("source web started");
    scratch.ctl("reset web --to latest --confirm web", 0, "");
    agent.stop();
    let undo = scratch.files("a.state/checkpoints").into_iter().find(|path| *path != journal);
    let record = undo.unwrap().with_extension("");
    for (sample, ending) in [("checkpoint-v1.json", "json"), ("checkpoint-undo-v1.json", "undo.json")] {
        let sample = frozen(sample);
        fs::write(record.with_extension(ending), sample.replace(&id(&sample), &own_id)).unwrap();
    }
    let agent = scratch.agent("a", &tails("web"));
    agent.expect_log("source web started");
    wait_until("its epoch shows", || scratch.run("ctl status --json").1.contains("4503599627370497"));
    assert_eq!(scratch.run("ctl reset web --to undo --confirm web").0, 0);
    scratch.expect_output_in("out-web", numbered(0..10) + &numbered(4..10));
}
