use std::fs::File;
use std::io::Write;
use std::time::{Duration, SystemTime};

use crate::support::*;

fn spool(scratch: &Scratch, settings: &str) -> Process {
    scratch.agent(
        "a",
        &flow(&format!("type=spooldir;spoolDir=in;settleTime=0;pollDelay=20;{settings}"), MEMORY, ROLL),
    )
}

#[track_caller]
fn expect_file(scratch: &Scratch, name: &str) {
    wait_until(name, || scratch.path(name).exists());
}

#[test]
fn files_are_read_in_the_chosen_order_with_their_headers_and_then_marked() {
    let cases = [
        ("consumeOrder=oldest", "b a", "in/sub/b.log.COMPLETED"),
        (
            "consumeOrder=YOUNGEST;trackingPolicy=tracker_dir;fileSuffix=.done",
            "a b",
            "in/.flumespool/sub/b.log.done",
        ),
    ];
    for (settings, order, marker) in cases {
        let scratch = Scratch::new();
        for (name, age) in
            [("a.log", 10), ("sub/b.log", 20), ("c.tmp", 30), (".hidden", 40), ("skip/d.log", 50)]
        {
            scratch.write(&format!("in/{name}"), "x");
            File::open(scratch.path(&format!("in/{name}")))
                .unwrap()
                .set_modified(SystemTime::now() - Duration::from_secs(age))
                .unwrap();
        }
        let source = format!(
            "type=spooldir;spoolDir=in;recursiveDirectorySearch=true;basenameHeader=true;includePattern=.*log;ignorePattern=skip;{settings}"
        );
        let agent =
            scratch.agent("a", &flow(&source, MEMORY, &format!("{ROLL};sink.serializer=header_and_text")));
        expect_file(&scratch, marker);
        agent.stop();
        scratch.expect_output(
            order.split(' ').map(|name| format!("{{basename={name}.log}} x\n")).collect::<String>(),
        );
    }
}

#[test]
fn a_file_that_is_still_being_written_waits_while_others_are_read() {
    let scratch = Scratch::new();
    let mut writer = File::create(scratch.path("in/growing")).unwrap();
    writer.write_all(b"first\nhal").unwrap();
    scratch.write("in/later", "later\n");
    let _agent = spool(&scratch, "deletePolicy=immediate");
    wait_until("the finished file is deleted", || !scratch.path("in/later").exists());
    writer.write_all(b"f\n").unwrap();
    drop(writer);
    scratch.expect_output("later\nfirst\nhalf\n");
}

#[test]
fn a_bad_byte_or_a_name_used_twice_is_reported_and_stops_no_other_file() {
    let scratch = Scratch::new();
    scratch.write("in/bad", b"good\nab\xff\nrest\n");
    scratch.write("in/twice", "again\n");
    scratch.write("in/twice.COMPLETED", "");
    let agent = spool(&scratch, "inputCharset=UTF-8");
    agent.expect_log("in/bad: the byte at offset 7 is not valid UTF-8");
    agent.expect_log("in/twice: its name was used before, so it waits at offset 0");
    scratch.write("in/other", "other\n");
    scratch.expect_output("good\nother\n");

    scratch.write("mended", "good\nab\nrest\n");
    scratch.rename("mended", "in/bad");
    expect_file(&scratch, "in/bad.COMPLETED");
    scratch.rename("in/twice", "in/renamed");
    scratch.expect_output("good\nother\nab\nrest\nagain\n");
}

#[test]
fn bytes_pass_unchanged_and_lines_stay_whole() {
    let scratch = Scratch::new();
    let lines = [b"A1,\xc2\xcc\xb2\xe8\n", "长".repeat(3000).as_bytes(), b"\n"].concat();
    scratch.write("in/a", ["\u{feff}".as_bytes(), &lines].concat());
    scratch.write("in/wide", b"\xff\xfea\0\n\0");
    let agent = spool(&scratch, "");
    agent.expect_log("in/wide: it is UTF-16 text; set inputCharset = UTF-16");
    scratch.expect_output(lines);
}

#[test]
fn a_file_too_long_for_one_blob_is_not_split_unasked() {
    let scratch = Scratch::new();
    File::create(scratch.path("in/huge")).unwrap().set_len(100_000_001).unwrap();
    spool(&scratch, "deserializer=BLOB").expect_log("in/huge: it is past the limit of 100,000,000 bytes");
}

/// Puts another file in the place of `in/a`, with a time long past.
fn replace_with_older(scratch: &Scratch, content: &str) {
    scratch.write("new", content);
    File::open(scratch.path("new")).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    scratch.rename("new", "in/a");
}

#[test]
fn with_a_tracker_directory_an_older_file_under_a_used_name_is_reported() {
    let scratch = Scratch::new();
    replace_with_older(&scratch, "first\n");
    let agent = spool(&scratch, "trackingPolicy=tracker_dir");
    expect_file(&scratch, "in/.flumespool/a.COMPLETED");
    // As a restore from a backup does.
    replace_with_older(&scratch, "first\n");
    scratch.write("in/b", "b\n");
    expect_file(&scratch, "in/.flumespool/b.COMPLETED");
    assert!(!agent.log().contains("used before"));

    replace_with_older(&scratch, "other\n");
    agent.expect_log("in/a: its name was used before");
    std::fs::remove_file(scratch.path("in/.flumespool/a.COMPLETED")).unwrap();
    scratch.expect_output("first\nb\nother\n");
    expect_file(&scratch, "in/.flumespool/a.COMPLETED");
    scratch.append("in/a", "more\n");
    scratch.expect_output("first\nb\nother\nmore\n");
}

#[test]
fn an_empty_marker_as_flume_leaves_holds_only_for_a_file_that_was_there() {
    let scratch = Scratch::new();
    scratch.write("in/a", "read by Flume\n");
    scratch.write("in/.flumespool/a.COMPLETED", "");
    scratch.write("in/b", "b\n");
    let agent = spool(&scratch, "trackingPolicy=tracker_dir");
    scratch.expect_output("b\n");
    assert!(!agent.log().contains("used before"));
    replace_with_older(&scratch, "other\n");
    agent.expect_log("in/a: its name was used before");
}

#[test]
fn the_frozen_marker_and_the_frozen_list_of_followed_files_still_hold() {
    let scratch = Scratch::new();
    replace_with_older(&scratch, &numbered(0..2));
    scratch.write("in/.flumespool/a.COMPLETED", include_str!("../frozen/spooldir-marker-v1.json"));
    scratch.write("in/b", "b\n");
    let agent = spool(&scratch, "trackingPolicy=tracker_dir");
    scratch.expect_output("b\n");
    assert!(!agent.stop().contains("used before"));

    let scratch = Scratch::new();
    scratch.write("in/a.log.COMPLETED", numbered(0..4));
    scratch
        .write("in/.flumespool/.flumen-followed.json", include_str!("../frozen/spooldir-followed-v1.json"));
    let _agent = spool(&scratch, "");
    scratch.expect_output(numbered(2..4));
}

#[test]
fn an_empty_or_damaged_tracker_needs_no_repair() {
    for junk in ["", "Obj\u{1}garbage"] {
        let scratch = Scratch::new();
        scratch.write("in/a.log", numbered(0..4));
        for name in &[".flumespool-main.meta", ".flumen-positions.json"] {
            scratch.write(&format!("in/.flumespool/{name}"), junk);
        }
        let _agent = spool(&scratch, "");
        scratch.expect_output(numbered(0..4));
    }
}

#[test]
fn the_frozen_tracker_still_resumes() {
    let scratch = Scratch::new();
    scratch.write("in/a.log", numbered(0..4));
    scratch
        .write("in/.flumespool/.flumen-positions.json", include_str!("../frozen/spooldir-positions-v1.json"));
    let _agent = spool(&scratch, "");
    scratch.expect_output(numbered(2..4));
}

#[test]
fn a_gzip_file_under_a_wildcard_goes_on_where_a_stop_left_it() {
    let scratch = Scratch::new();
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut packed, numbered(0..20_000).as_bytes()).unwrap();
    scratch.write("in/web1/done/a.gz", packed.finish().unwrap());
    let source = "type=spooldir;spoolDir=in/*/done;gzip=true;settleTime=0";
    let agent =
        scratch.agent_with("a", &flow(source, &format!("{FILE};capacity=15000"), &dead_sink()), WITH_METRICS);
    agent.expect_metric("CHANNEL.c1", "ChannelSize", 15_000);
    let position = scratch.status()["sources"][0]["positions"][0].clone();
    assert!(position["read"].is_u64() && position["end"].is_null(), "the packed size is no end: {position}");
    agent.stop();
    let _agent = scratch.agent("a", &flow(source, FILE, ROLL));
    scratch.expect_output(numbered(0..20_000));
    wait_until("the file is marked", || scratch.path("in/web1/done/a.gz.COMPLETED").exists());
}

#[track_caller]
fn ctl(scratch: &Scratch, arguments: &str) -> String {
    let (code, said) = scratch.run(&format!("ctl {arguments}"));
    assert_eq!(code, 0, "{said}");
    said
}

#[test]
fn an_undo_does_not_skip_a_new_file_under_a_name_that_was_done() {
    let scratch = Scratch::new();
    scratch.write("in/a.COMPLETED", "old a\n");
    scratch.write("in/b.COMPLETED", "old b\n");
    let agent = spool(&scratch, "");
    agent.expect_log("source r1 started");
    ctl(&scratch, "pause r1");
    ctl(&scratch, "reset r1 --to oldest --confirm r1");
    scratch.write("new", "new a\n");
    scratch.rename("new", "in/a");
    ctl(&scratch, "reset r1 --to undo --confirm r1");
    ctl(&scratch, "resume r1");
    scratch.expect_output("new a\n");
    assert!(scratch.path("in/b.COMPLETED").exists());
}

#[test]
fn a_reset_brings_back_done_files_by_their_former_names() {
    let scratch = Scratch::new();
    scratch.write("in/own.log.COMPLETED", "own\n");
    scratch.write("in/other.csv.COMPLETED", "other\n");
    let agent = spool(&scratch, "ignorePattern=.*csv|own.*COMPLETED");
    agent.expect_log("source r1 started");
    ctl(&scratch, "reset r1 --to oldest --confirm r1");
    assert!(scratch.path("in/other.csv.COMPLETED").exists());
    scratch.expect_output("own\n");
}

#[test]
fn a_reset_that_would_delete_an_unread_file_is_refused() {
    let scratch = Scratch::new();
    scratch.write("in/a", numbered(0..500));
    let source = "type=spooldir;spoolDir=in;settleTime=0;deletePolicy=immediate";
    let agent = scratch.agent_with("a", &flow(source, "type=memory", &dead_sink()), WITH_METRICS);
    agent.expect_metric("CHANNEL.c1", "ChannelSize", 1);
    let (code, said) = scratch.run("ctl reset r1 --to latest --confirm r1");
    assert!(code == 1 && said.contains("would delete it") && scratch.path("in/a").exists(), "{said}");
}

#[test]
fn skipping_the_rest_of_a_gzip_file_shows_and_can_be_undone() {
    let scratch = Scratch::new();
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    packed.write_all(numbered(0..2000).as_bytes()).unwrap();
    scratch.write("in/a.gz", packed.finish().unwrap());
    let source = "type=spooldir;spoolDir=in;gzip=true;settleTime=0";
    let channel = format!("{FILE};capacity=1500;transactionCapacity=100");
    let agent = scratch.agent_with("a", &flow(source, &channel, &dead_sink()), WITH_METRICS);
    agent.expect_metric("CHANNEL.c1", "ChannelSize", 1500);
    wait_until("they are safe", || {
        scratch.status()["sources"][0]["positions"][0]["saved"] == numbered(0..1500).len()
    });
    let said = ctl(&scratch, "reset r1 --to latest --confirm r1");
    assert!(said.contains("skips ") && !said.contains("skips 0"), "{said}");
    assert!(scratch.path("in/a.gz.COMPLETED").exists());
    ctl(&scratch, "reset r1 --to undo --confirm r1");
    agent.stop();
    let _agent = scratch.agent("a", &flow(source, FILE, ROLL));
    scratch.expect_output(numbered(0..2000));
}

#[test]
fn a_reset_leaves_nothing_of_done_files_in_what_each_new_file_rewrites() {
    let scratch = Scratch::new();
    for number in 0..100 {
        scratch.write(&format!("in/old{number}.COMPLETED"), "old\n");
    }
    let agent = spool(&scratch, "");
    agent.expect_log("source r1 started");
    ctl(&scratch, "reset r1 --to latest --confirm r1");
    agent.stop();
    let mut records = scratch.files("a.state/checkpoints");
    records.retain(|path| !path.to_string_lossy().ends_with(".undo.json"));
    assert_eq!(std::fs::read_to_string(&records[0]).unwrap(), "");
}
