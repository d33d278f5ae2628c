//! Files as they really behave, behind TAILDIR.

use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::MetadataExt;

use crate::support::*;

fn tail(scratch: &Scratch, settings: &str) -> Process {
    scratch.agent("a", &flow(&format!("{TAIL};{settings}"), MEMORY, ROLL))
}

#[test]
fn bodies_are_bytes_and_headers_are_flumes() {
    let scratch = Scratch::new();
    scratch.write("in/a.log", b"\xef\xbb\xbf\xff\0a\r\n\nb\rc\n");
    let source = format!("{TAIL};fileHeader=true;byteOffsetHeader=true;headers.g.a.b=c");
    let _agent =
        scratch.agent("a", &flow(&source, MEMORY, &format!("{ROLL};sink.serializer=header_and_text")));
    let headers = |offset| {
        format!("{{a.b=c, byteoffset={offset}, file={}}} ", scratch.path("in/a.log").display()).into_bytes()
    };
    scratch.expect_output(
        [headers(3), b"\xff\0a\n".into(), headers(8), b"\n".into(), headers(9), b"b\rc\n".into()].concat(),
    );
}

#[test]
fn a_file_renamed_within_the_pattern_is_not_sent_again() {
    let scratch = Scratch::new();
    scratch.write("in/a.log", numbered(0..10));
    let agent = tail(&scratch, "");
    scratch.expect_output(numbered(0..10));
    scratch.rename("in/a.log", "in/b.log");
    scratch.append("in/b.log", numbered(10..20));
    scratch.expect_output(numbered(0..20));
    agent.stop();

    scratch.rename("in/b.log", "in/c.log");
    scratch.append("in/c.log", numbered(20..30));
    let _agent = tail(&scratch, "");
    scratch.expect_output(numbered(0..30));
}

#[test]
fn a_file_renamed_out_of_the_pattern_or_deleted_is_read_to_its_end_and_closed() {
    let scratch = Scratch::new();
    let mut writers = ["in/a.log", "in/b.log"].map(|name| File::create(scratch.path(name)).unwrap());
    for writer in writers.iter_mut() {
        writer.write_all(b"before\n").unwrap();
    }
    let agent = tail(&scratch, "");
    scratch.expect_output("before\nbefore\n");

    scratch.rename("in/a.log", "in/a.log.1");
    fs::remove_file(scratch.path("in/b.log")).unwrap();
    writers[0].write_all(b"renamed\nrenamed and unended").unwrap();
    writers[1].write_all(b"deleted\ndeleted and unended").unwrap();
    drop(writers);

    let lines =
        scratch.expect_every_line(&["out"], "renamed\nrenamed and unended\ndeleted\ndeleted and unended");
    assert_eq!(lines.len(), 6);
    wait_until("both are closed", || !agent.open_files().iter().any(|path| path.contains("/in/")));
}

#[test]
fn a_file_rotated_out_while_stopped_is_finished_before_its_successor() {
    let scratch = Scratch::new();
    scratch.write("in/a.log", numbered(0..10));
    let agent = tail(&scratch, "");
    scratch.expect_output(numbered(0..10));
    agent.stop();

    scratch.append("in/a.log", numbered(10..5000));
    scratch.rename("in/a.log", "in/a.log.1");
    scratch.write("in/a.log", numbered(5000..5010));
    let _agent = tail(&scratch, "maxBatchCount=1");
    scratch.expect_output(numbered(0..5010));
}

#[test]
fn new_content_under_an_old_inode_and_name_is_read_from_the_start() {
    let scratch = Scratch::new();
    // The same long heading each time, so that the start of the file alone cannot tell.
    let content = |numbers| format!("{}\n{}", "#".repeat(2000), numbered(numbers));
    scratch.write("in/a.log", content(0..10));
    let agent = tail(&scratch, "");
    scratch.expect_output(content(0..10));

    agent.signal(Signal::STOP);
    scratch.write("in/a.log", content(100..120));
    agent.signal(Signal::CONT);
    scratch.expect_output(content(0..10) + &content(100..120));
    agent.stop();

    scratch.write("in/a.log", content(200..230));
    let _agent = tail(&scratch, "");
    scratch.expect_output(content(0..10) + &content(100..120) + &content(200..230));
}

#[test]
fn the_hole_that_a_writer_leaves_after_a_truncation_is_skipped() {
    let scratch = Scratch::new();
    let mut writer = File::create(scratch.path("in/a.log")).unwrap();
    let _agent = tail(&scratch, "");
    for (from, to) in [(0, 2), (2, 1000), (1000, 1010)] {
        writer.write_all(numbered(from..to).as_bytes()).unwrap();
        scratch.expect_output(numbered(0..to));
        OpenOptions::new().write(true).truncate(true).open(scratch.path("in/a.log")).unwrap();
    }
}

#[test]
fn a_half_written_line_waits_for_its_end_across_a_restart() {
    let scratch = Scratch::new();
    scratch.write("in/a.log", "whole\nhal");
    let agent = tail(&scratch, "");
    scratch.expect_output("whole\n");
    agent.stop();
    let _agent = tail(&scratch, "");
    scratch.append("in/a.log", "f\n");
    scratch.expect_output("whole\nhalf\n");
}

#[test]
fn a_last_line_without_a_line_feed_comes_after_the_idle_timeout_and_its_late_end_is_no_event() {
    let scratch = Scratch::new();
    scratch.write("in/a.log", "a\nb\nc");
    let agent = tail(&scratch, "idleTimeout=300;backoffSleepIncrement=10");
    scratch.expect_output("a\nb\nc\n");
    wait_until("the idle file is closed", || !agent.open_files().iter().any(|path| path.contains("/in/")));
    scratch.append("in/a.log", "\r\n\nd\n");
    scratch.expect_output("a\nb\nc\n\nd\n");
}

#[test]
fn such_a_line_comes_sooner_once_nothing_can_follow() {
    let ways: [fn(&Scratch); 3] = [
        |scratch| scratch.rename("in/a.log", "in/a.log.1"),
        |scratch| scratch.write("in/a.log", ""),
        |scratch| fs::remove_file(scratch.path("in/a.log")).unwrap(),
    ];
    let runs = ways.map(|end_it| {
        let scratch = Scratch::new();
        scratch.write("in/a.log", "a\n");
        let agent = tail(&scratch, "filegroups.g=in/a.log.*");
        scratch.expect_output("a\n");
        scratch.append("in/a.log", "b");
        // The other file's line shows that this one has been read.
        scratch.write("in/a.log.other", "seen\n");
        scratch.expect_output("a\nseen\n");
        end_it(&scratch);
        (agent, scratch)
    });
    for (_agent, scratch) in runs {
        scratch.expect_output("a\nseen\nb\n");
    }
}

#[test]
fn a_busy_file_starves_no_other() {
    let scratch = Scratch::new();
    scratch.write("in/busy.log", "busy\n".repeat(3_000_000));
    let _agent = scratch.agent("a", &flow(&format!("{TAIL};batchSize=1"), "type=memory", ROLL));
    scratch.expect_every_line(&["out"], "busy");
    scratch.write("in/quiet.log", "quiet\n");
    assert!(scratch.expect_every_line(&["out"], "quiet").len() < 3_000_000);
}

#[test]
fn an_unreadable_file_or_missing_directory_is_named_and_stops_no_other() {
    let scratch = Scratch::new();
    // Not even root may read this one.
    std::os::unix::fs::symlink("/proc/sys/vm/drop_caches", scratch.path("in/locked.log")).unwrap();
    fs::create_dir(scratch.path("in/directory.log")).unwrap();
    scratch.write("in/open.log", "first\n");
    let agent = tail(&scratch, "filegroups=g h;filegroups.h=later/.*");
    scratch.expect_output("first\n");
    agent.expect_log("locked.log: Permission denied");
    agent.expect_log("later: No such file or directory");
    scratch.write("later/x", "second\n");
    scratch.expect_output("first\nsecond\n");
}

#[test]
fn ten_thousand_files_fit_in_1024_handles() {
    let scratch = Scratch::new();
    for number in 0..10_000 {
        scratch.write(&format!("in/{number}.log"), numbered(number..number + 1));
    }
    let agent = scratch.agent_after("ulimit -n 1024", "a", &flow(TAIL, MEMORY, ROLL));
    scratch.expect_every_line(&["out"], &numbered(0..10_000));
    for number in 0..10_000 {
        scratch.append(&format!("in/{number}.log"), numbered(10_000 + number..10_001 + number))
    }
    assert_eq!(scratch.expect_every_line(&["out"], &numbered(0..20_000)).len(), 20_000);
    assert!(!agent.stop().contains("ERROR"));
}

#[test]
fn a_line_of_17_megabytes_passes_two_tiers() {
    let (scratch, port) = (Scratch::new(), free_port());
    let log = format!("before\n{}\nafter\n", "x".repeat(17 << 20));
    scratch.write("in/a.log", &log);
    let _collector = scratch.agent("b", &flow(&rpc_source("avro", port), "type=memory", ROLL));
    let _edge = scratch.agent("a", &flow(TAIL, "type=memory", &rpc_sink("avro", port)));
    scratch.expect_output(log);
}

#[test]
fn a_line_past_the_limit_goes_whole_to_the_dirty_log_and_the_file_goes_on() {
    let scratch = Scratch::new();
    let long = "x".repeat(3 << 20);
    scratch.write("in/a.log", format!("before\n{long}\n{}\nafter\n", "y".repeat(101)));
    let agent = tail(&scratch, "maxLineBytes=100");
    scratch.expect_output("before\nafter\n");
    assert!(agent.expect_log("past the limit of 100 B").contains("offset 7"));
    let body = |line: &str| {
        serde_json::from_str::<serde_json::Value>(line).unwrap()["body"].as_str().unwrap().to_owned()
    };
    assert!(
        scratch.read("a.state/dirty.jsonl").lines().map(body).collect::<String>() == long + &"y".repeat(101)
    );
}

#[test]
fn skip_to_end_applies_only_to_files_that_were_there_and_have_no_position() {
    let scratch = Scratch::new();
    scratch.write("in/a.log", "old\n");
    let agent = tail(&scratch, "skipToEnd=true");
    wait_until("the file is known", || scratch.read("state/positions.json").contains("a.log"));
    scratch.write("in/b.log", "new file\n");
    scratch.expect_output("new file\n");
    agent.stop();
    scratch.append("in/a.log", "while stopped\n");
    let _agent = tail(&scratch, "skipToEnd=true");
    scratch.expect_output("new file\nwhile stopped\n");
}

#[test]
fn the_position_file_is_flumes_and_what_is_whole_of_a_torn_one_counts() {
    let scratch = Scratch::new();
    scratch.write("in/a.log", numbered(0..4));
    let (path, inode) = (scratch.path("in/a.log"), scratch.path("in/a.log").metadata().unwrap().ino());
    let entry = |position| format!(r#"{{"inode":{inode},"pos":{position},"file":"{}"}}"#, path.display());
    scratch.write("state/positions.json", format!(r#"[{},{{"inode":1,"po"#, entry(30)));
    let agent = tail(&scratch, "");
    scratch.expect_output(numbered(2..4));
    agent.stop();
    assert_eq!(scratch.read("state/positions.json"), format!("[{}]", entry(60)));
}

#[test]
fn the_checks_stand_in_for_a_position_file_that_a_kill_kept_from_being_replaced() {
    let scratch = Scratch::new();
    scratch.write("in/a.log", numbered(0..4));
    let agent = tail(&scratch, "");
    scratch.expect_output(numbered(0..4));
    agent.stop();
    scratch.write("state/positions.json", "[]");
    let older = scratch.path("state/positions.json").metadata().unwrap();
    let mut checks: serde_json::Value =
        serde_json::from_str(&scratch.read("state/positions.json.flumen")).unwrap();
    checks["replaces"] = (older.ctime() * 1_000_000_000 + older.ctime_nsec()).into();
    scratch.write("state/positions.json.flumen", checks.to_string());
    scratch.append("in/a.log", numbered(4..5));
    let _agent = tail(&scratch, "");
    scratch.expect_output(numbered(0..5));
}

#[test]
fn the_frozen_checks_still_tell_the_same_content_from_other_content() {
    for (content, expected) in [(numbered(0..4), numbered(2..4)), (numbered(5..9), numbered(5..9))] {
        let scratch = Scratch::new();
        scratch.write("in/a.log", content);
        let (path, inode) = (scratch.path("in/a.log"), scratch.path("in/a.log").metadata().unwrap().ino());
        // The sample's inode and path are those of no real file, and are made to fit this one.
        let fit = |frozen: &str| {
            frozen.replace("4242", &inode.to_string()).replace("/var/log/a.log", path.to_str().unwrap())
        };
        scratch.write("state/positions.json", fit(r#"[{"inode":4242,"pos":30,"file":"/var/log/a.log"}]"#));
        scratch.write("state/positions.json.flumen", fit(include_str!("../frozen/taildir-checks-v1.json")));
        let _agent = tail(&scratch, "");
        scratch.expect_output(expected);
    }
}

#[test]
fn files_that_come_and_go_behind_a_full_channel_outlast_a_kill() {
    let scratch = Scratch::new();
    scratch.write("in/a.log", numbered(0..300));
    let agent = scratch.agent_with("a", &flow(TAIL, "type=memory", &dead_sink()), WITH_METRICS);
    agent.expect_metric("CHANNEL.c1", "ChannelSize", 100);
    scratch.write("in/b.log", numbered(300..310));
    wait_until("the new file has a position", || scratch.read("state/positions.json").contains("b.log"));
    scratch.rename("in/b.log", "in/b.log.1");
    agent.kill();
    let _agent = tail(&scratch, "");
    scratch.expect_every_line(&["out"], &numbered(0..310));
}

#[test]
fn a_stack_trace_stays_one_event_across_a_restart() {
    let scratch = Scratch::new();
    let sink = format!("{ROLL};sink.serializer=header_and_text");
    let start = |timeout| {
        let source = format!(r"{TAIL};multiline.continuation=^\\s;multiline.timeout={timeout}");
        scratch.agent("a", &flow(&source, MEMORY, &sink))
    };
    scratch.write("in/a.log", "fine\nError\n\tat a\n");
    let agent = start(999_999);
    scratch.expect_output("{} fine\n");
    agent.stop();
    let agent = start(999_999);
    scratch.append("in/a.log", "\tat b\nheld\n");
    let so_far = "{} fine\n{} Error\n\tat a\n\tat b\n";
    scratch.expect_output(so_far);
    agent.stop();
    let _agent = start(50);
    scratch.expect_output(format!("{so_far}{{}} held\n"));
}

#[test]
fn an_event_that_is_held_back_survives_a_truncation() {
    let scratch = Scratch::new();
    scratch.write("in/a.log", "Error\n\tat a\n");
    // It is read after the other file, so its line shows that the event is being held.
    scratch.write("in/b.log", "seen\nheld\n");
    let _agent = tail(&scratch, r"multiline.continuation=^\\s;multiline.timeout=999999");
    scratch.expect_output("seen\n");
    scratch.write("in/a.log", "");
    scratch.expect_output("seen\nError\n\tat a\n");
}

#[test]
fn directories_that_appear_under_a_wildcard_are_followed() {
    let scratch = Scratch::new();
    scratch.write("in/app1/logs/a.log", numbered(0..10));
    scratch.write("in/other/logs/a.log", "unwanted\n");
    let _agent = tail(&scratch, r"filegroups.g=in/app*/**/.*\\.log");
    scratch.expect_output(numbered(0..10));
    scratch.write("in/app2/deep/er/b.log", numbered(10..20));
    scratch.expect_output(numbered(0..20));
    scratch.rename("in/app2", "in/app3");
    scratch.append("in/app3/deep/er/b.log", numbered(20..30));
    scratch.expect_output(numbered(0..30));
}
