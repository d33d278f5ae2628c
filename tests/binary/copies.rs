//! TAILDIR knows a file by its content too: it follows that to a copy, and keeps look-alikes apart.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::time::{Duration, Instant};

use crate::support::*;

const SMALL: &str = "type=memory;capacity=1000;transactionCapacity=100";
const EXACT: &str = "filegroups.g=in/app.log";
const WITH_COPIES: &str = "filegroups.g=in/app.log.*";

fn start(scratch: &Scratch, pattern: &str, sink: &str) -> Process {
    let options = format!("{WITH_METRICS} --drain-timeout 0");
    scratch.agent_with("a", &flow(&format!("{TAIL};{pattern}"), SMALL, sink), &options)
}

/// Returns once 1,000 of the 5,000 lines in `in/app.log` are queued.
fn start_behind(scratch: &Scratch, pattern: &str) -> Process {
    scratch.write("in/app.log", "");
    let agent = start(scratch, pattern, ROLL);
    agent.expect_log("following");
    wait_until("the sink is paused", || scratch.run("ctl pause k1").0 == 0);
    scratch.append("in/app.log", numbered(0..5000));
    agent.expect_metric("CHANNEL.c1", "ChannelSize", 1000);
    agent
}

fn copy_and_truncate(scratch: &Scratch, copy: &str) {
    let content = scratch.read("in/app.log");
    scratch.write(copy, if copy.ends_with(".gz") { gzip(content) } else { content.into_bytes() });
    scratch.write("in/app.log", "");
}

fn padded(text: String) -> String {
    format!("{text:\0<4096}")
}

fn lost(scratch: &Scratch) -> u64 {
    scratch.status()["sources"][0]["counters"]["lost"].as_u64().unwrap()
}

#[test]
fn the_rest_of_a_truncated_file_is_read_once_from_its_copy() {
    let copies = ["in/app.log.1", "in/app.log.1.gz", "in/app.log-20261230", "in/app.log.bak"];
    for (pattern, copy) in [EXACT, WITH_COPIES].into_iter().flat_map(|it| copies.map(|copy| (it, copy))) {
        let scratch = Scratch::new();
        let agent = start_behind(&scratch, pattern);
        copy_and_truncate(&scratch, copy);
        scratch.append("in/app.log", numbered(5000..5010));
        agent.expect_log("in its copy");
        scratch.run("ctl resume k1");
        scratch.expect_output(numbered(0..5010));
        assert_eq!(lost(&scratch), 0);
        agent.stop();

        scratch.append("in/app.log", numbered(5010..5020));
        let _agent = start(&scratch, pattern, ROLL);
        scratch.expect_output(numbered(0..5020));
    }
}

#[test]
fn a_copy_with_an_unrelated_name_counts_if_it_matches_the_pattern() {
    let scratch = Scratch::new();
    let agent = start_behind(&scratch, "");
    agent.signal(Signal::STOP);
    copy_and_truncate(&scratch, "in/archive.log");
    scratch.append("in/app.log", numbered(5000..5010));
    agent.signal(Signal::CONT);
    agent.expect_log("in its copy");
    scratch.run("ctl resume k1");
    scratch.expect_output(numbered(0..5010));
}

#[test]
fn so_it_is_after_a_stop_or_a_kill_with_another_rotation_meanwhile() {
    for (pattern, is_killed) in [(EXACT, false), (EXACT, true), (WITH_COPIES, false), (WITH_COPIES, true)] {
        let scratch = Scratch::new();
        let agent = start_behind(&scratch, pattern);
        if is_killed {
            agent.kill();
        } else {
            agent.stop();
        }
        copy_and_truncate(&scratch, "in/app.log.2.gz");
        scratch.append("in/app.log", numbered(5000..5010));
        copy_and_truncate(&scratch, "in/app.log.1");
        scratch.append("in/app.log", numbered(5010..5020));
        let _agent = start(&scratch, pattern, ROLL);
        assert_eq!(scratch.expect_every_line(&["out"], &numbered(0..5020)).len(), 5020);
    }
}

#[test]
fn a_file_that_is_truncated_filled_and_compressed_between_two_looks_is_two_contents() {
    let scratch = Scratch::new();
    scratch.write("in/app.log", numbered(0..10));
    let agent = start(&scratch, EXACT, ROLL);
    scratch.expect_output(numbered(0..10));
    agent.signal(Signal::STOP);
    copy_and_truncate(&scratch, "in/app.log.2");
    scratch.append("in/app.log", numbered(10..30));
    scratch.write("in/app.log.1.gz", gzip(numbered(10..30)));
    fs::remove_file(scratch.path("in/app.log")).unwrap();
    scratch.write("in/app.log", numbered(30..40));
    agent.signal(Signal::CONT);
    scratch.expect_output(numbered(0..40));
}

#[test]
fn a_compressed_copy_waits_for_its_deleted_original_to_be_known() {
    let scratch = Scratch::new();
    scratch.write("in/app.log.other", numbered(0..5));
    let agent = start(&scratch, WITH_COPIES, ROLL);
    scratch.expect_output(numbered(0..5));
    scratch.write("in/app.log", numbered(5..10));
    scratch.expect_output(numbered(0..10));
    agent.stop();
    // A position without a file, with which new files cannot be compared.
    fs::remove_file(scratch.path("in/app.log.other")).unwrap();
    let agent = start(&scratch, WITH_COPIES, ROLL);
    wait_until("it has the log", || agent.open_files().iter().any(|path| path.ends_with("app.log")));
    agent.signal(Signal::STOP);
    copy_and_truncate(&scratch, "in/app.log.2");
    scratch.append("in/app.log", numbered(10..30));
    scratch.write("in/app.log.1.gz", gzip(numbered(10..30)));
    fs::remove_file(scratch.path("in/app.log")).unwrap();
    let packed_at = Instant::now();
    wait_until("the copy has settled", || packed_at.elapsed() > Duration::from_secs(1));
    agent.signal(Signal::CONT);
    scratch.expect_output(numbered(0..30));
    wait_until("it has let go of the log", || !agent.open_files().iter().any(|it| it.ends_with("(deleted)")));
    scratch.write("in/app.log", numbered(30..40));
    scratch.expect_output(numbered(0..40));
}

#[test]
fn deleted_files_that_are_yet_unknown_claim_their_copies_oldest_first() {
    let scratch = Scratch::new();
    scratch.write("in/app.log.other", numbered(0..5));
    let agent = start(&scratch, WITH_COPIES, ROLL);
    scratch.expect_output(numbered(0..5));
    // Empty files stay unknown.
    let names = ["in/app.log", "in/app.log.1"];
    for name in names {
        scratch.write(name, "");
        wait_until("it has the file", || agent.open_files().iter().any(|path| path.ends_with(name)));
    }
    agent.signal(Signal::STOP);
    scratch.append(names[0], numbered(5..10));
    scratch.append(names[1], numbered(5..30));
    scratch.write("in/app.log.2.gz", gzip(numbered(5..30)));
    for name in names {
        fs::remove_file(scratch.path(name)).unwrap();
    }
    agent.signal(Signal::CONT);
    wait_until("it has let go of both", || !agent.open_files().iter().any(|it| it.ends_with("(deleted)")));
    scratch.write("in/app.log", numbered(30..40));
    scratch.expect_output(numbered(0..40));
}

#[test]
fn the_padding_of_a_compressed_file_is_no_data() {
    for (text, padding) in [("a\nb\n", 16), ("a\nb", 16), ("a\nb", 3 << 20)] {
        let scratch = Scratch::new();
        scratch.write("in/app.log.1.gz", gzip(text.to_owned() + &"\0".repeat(padding)));
        let _agent = start(&scratch, WITH_COPIES, ROLL);
        scratch.expect_output("a\nb\n");
        scratch.write("in/app.log", "c\n");
        scratch.expect_output("a\nb\nc\n");
    }
}

#[test]
fn a_short_padded_copy_that_lacks_the_last_line_is_not_sent_again() {
    let scratch = Scratch::new();
    scratch.write("in/app.log", padded(numbered(0..5)));
    let agent = start(&scratch, WITH_COPIES, ROLL);
    scratch.expect_output(numbered(0..5));
    let log = File::options().write(true).open(scratch.path("in/app.log")).unwrap();
    log.write_all_at(numbered(0..6).as_bytes(), 0).unwrap();
    scratch.expect_output(numbered(0..6));
    agent.signal(Signal::STOP);
    scratch.write("in/app.log.1", padded(numbered(0..5)));
    let copy = File::open(scratch.path("in/app.log.1")).unwrap();
    copy.set_modified(log.metadata().unwrap().modified().unwrap()).unwrap();
    scratch.write("in/app.log", padded(numbered(6..10)));
    agent.signal(Signal::CONT);
    agent.expect_log("in its copy");
    scratch.expect_output(numbered(0..10));
}

#[test]
fn nor_is_one_whose_original_goes_on() {
    let scratch = Scratch::new();
    scratch.write("in/app.log", padded(numbered(0..6)));
    let agent = start(&scratch, WITH_COPIES, ROLL);
    scratch.expect_output(numbered(0..6));
    scratch.write("in/app.log.1", padded(numbered(0..5)));
    agent.expect_log("which is a copy of");
    scratch.expect_output(numbered(0..6));
}

#[test]
fn without_a_copy_the_unread_lines_are_a_counted_loss() {
    let scratch = Scratch::new();
    let agent = start_behind(&scratch, EXACT);
    scratch.write("in/app.log", numbered(5000..5010));
    assert!(agent.expect_log("no copy beside it").contains("about 3900 lines"));
    scratch.run("ctl resume k1");
    scratch.expect_output(numbered(0..1100) + &numbered(5000..5010));
    wait_until("the books have it", || lost(&scratch) == 3900);
    let verdict = &scratch.status()["verdict"];
    assert_eq!(verdict["health"], "error");
    assert!(
        verdict["diagnoses"][0]["cause"].as_str().unwrap().contains("r1 has lost 3900 events"),
        "{verdict}"
    );
}

#[test]
fn so_are_those_of_a_file_that_is_emptied_or_deleted_during_a_stop() {
    for is_deleted in [false, true] {
        let scratch = Scratch::new();
        start_behind(&scratch, EXACT).stop();
        if is_deleted {
            fs::remove_file(scratch.path("in/app.log")).unwrap();
        }
        scratch.write("in/app.log", "new\n");
        let agent = start(&scratch, EXACT, ROLL);
        assert!(agent.expect_log("no copy beside it").contains("about 4000 lines"));
        scratch.expect_output(numbered(0..1000) + "new\n");
    }
}

#[test]
fn a_copy_that_was_made_before_the_last_lines_is_not_sent_again() {
    for pattern in [EXACT, WITH_COPIES] {
        let scratch = Scratch::new();
        scratch.write("in/app.log", numbered(0..500));
        let agent = start(&scratch, pattern, ROLL);
        scratch.expect_output(numbered(0..500));
        fs::copy(scratch.path("in/app.log"), scratch.path("in/app.log.1")).unwrap();
        scratch.append("in/app.log", numbered(500..510));
        scratch.expect_output(numbered(0..510));
        scratch.write("in/app.log", numbered(510..520));
        scratch.expect_output(numbered(0..520));
        agent.stop();
        scratch.append("in/app.log", numbered(520..530));
        let _agent = start(&scratch, pattern, ROLL);
        scratch.expect_output(numbered(0..530));
        assert_eq!(lost(&scratch), 0);
    }
}

#[test]
fn nor_is_one_that_is_compressed_before_the_truncation_is_noticed() {
    for (end, is_plain_kept) in [(500, false), (510, false), (500, true), (510, true)] {
        let scratch = Scratch::new();
        scratch.write("in/app.log", numbered(0..500));
        let agent = start(&scratch, WITH_COPIES, ROLL);
        scratch.expect_output(numbered(0..500));
        // An open copy is not passed over, however long this takes.
        let mut copy = File::create(scratch.path("in/app.log.1")).unwrap();
        copy.write_all(numbered(0..500).as_bytes()).unwrap();
        scratch.append("in/app.log", numbered(500..end));
        scratch.expect_output(numbered(0..end));
        wait_until("it has the copy", || agent.open_files().iter().any(|path| path.ends_with("app.log.1")));
        agent.signal(Signal::STOP);
        scratch.write("in/app.log", numbered(end..520));
        scratch.write("in/app.log.1.gz", gzip(numbered(0..500)));
        let packed = File::open(scratch.path("in/app.log.1.gz")).unwrap();
        packed.set_modified(copy.metadata().unwrap().modified().unwrap()).unwrap();
        drop(copy);
        if !is_plain_kept {
            fs::remove_file(scratch.path("in/app.log.1")).unwrap();
            let packed_at = Instant::now();
            wait_until("the copy has settled", || packed_at.elapsed() > Duration::from_secs(1));
        }
        agent.signal(Signal::CONT);
        agent.expect_log(if is_plain_kept { "which is a copy of" } else { "app.log.1.gz" });
        scratch.append("in/app.log", numbered(520..530));
        scratch.expect_output(numbered(0..530));
    }
}

#[test]
fn a_copy_of_a_file_that_goes_on_is_passed_over() {
    let scratch = Scratch::new();
    scratch.write("in/app.log", numbered(0..10));
    let agent = start(&scratch, WITH_COPIES, ROLL);
    scratch.expect_output(numbered(0..10));
    scratch.write("in/app.log.1", numbered(0..10));
    agent.expect_log("which is a copy of");
    scratch.append("in/app.log", numbered(10..20));
    scratch.expect_output(numbered(0..20));
}

#[test]
fn a_file_that_is_replaced_by_a_longer_copy_gives_only_its_new_lines() {
    type Replace = fn(&Scratch, &str);
    let as_rsync: Replace = |scratch, text| {
        scratch.write("in/.app.log.XyZ", text);
        scratch.rename("in/.app.log.XyZ", "in/app.log");
    };
    let as_vim: Replace = |scratch, text| {
        scratch.rename("in/app.log", "in/app.log~");
        scratch.write("in/app.log", text);
        fs::remove_file(scratch.path("in/app.log~")).unwrap();
    };
    let in_place: Replace = |scratch, text| {
        let mut file = File::create(scratch.path("in/app.log")).unwrap();
        for piece in text.as_bytes().chunks(7) {
            file.write_all(piece).unwrap();
        }
    };
    for (pattern, replace) in
        [EXACT, WITH_COPIES].into_iter().flat_map(|it| [as_rsync, as_vim, in_place].map(|way| (it, way)))
    {
        let scratch = Scratch::new();
        scratch.write("in/app.log", numbered(0..3));
        let agent = start(&scratch, pattern, ROLL);
        for end in [3, 10, 500, 510] {
            replace(&scratch, &numbered(0..end));
            scratch.expect_output(numbered(0..end));
        }
        agent.stop();
        replace(&scratch, &numbered(0..520));
        let _agent = start(&scratch, pattern, ROLL);
        scratch.expect_output(numbered(0..520));
    }
}

#[test]
fn files_that_begin_alike_or_are_equal_stay_distinct() {
    let scratch = Scratch::new();
    let banner = format!("{}\n", "#".repeat(2000));
    let mut expected = String::new();
    let mut write = |name: &str, text: &str| {
        scratch.write(name, text);
        expected += text;
        scratch.expect_output(&expected);
    };
    let _agent = start(&scratch, "filegroups.g=in/.*log", ROLL);
    write("in/app.log", &banner);
    write("in/other.log", &banner);
    write("in/app-2.log", &format!("{banner}second\n"));
    // A rotation leaves the old content behind, so the new file is no copy of it.
    scratch.rename("in/app.log", "in/app.log.1");
    write("in/app.log", &format!("{banner}next day\n"));
    write("in/app.log", &format!("{banner}rewritten\n"));
}

#[test]
fn compressed_files_in_the_pattern_are_unpacked_and_others_are_named() {
    let scratch = Scratch::new();
    scratch.write("in/app.log.2.gz", gzip("old\nand unended"));
    scratch.write("in/app.log.3.zip", "PK\x03\x04 and so on\n");
    let agent = start(&scratch, WITH_COPIES, ROLL);
    scratch.expect_output("old\nand unended\n");
    agent.expect_log("app.log.3.zip: it is compressed as zip");
    scratch.write("in/app.log.1.gz", &gzip(numbered(0..100))[..40]);
    agent.expect_log("app.log.1.gz: it cannot be unpacked");
    scratch.write("in/app.log.1.gz", gzip(numbered(0..100)));
    scratch.expect_output(format!("old\nand unended\n{}", numbered(0..100)));
    agent.stop();

    scratch.write("in/app.log", "new\n");
    let _agent = start(&scratch, WITH_COPIES, ROLL);
    scratch.expect_output(format!("old\nand unended\n{}new\n", numbered(0..100)));
}

#[test]
fn without_follow_copies_a_copy_is_a_new_file() {
    let scratch = Scratch::new();
    scratch.write("in/app.log", "1\n");
    let _agent = start(&scratch, &format!("{WITH_COPIES};followCopies=false"), ROLL);
    scratch.expect_output("1\n");
    copy_and_truncate(&scratch, "in/app.log.1");
    scratch.expect_output("1\n1\n");
}

/// The sample has a file that was unread, a compressed one that was half read, and one that had left.
#[test]
fn the_frozen_checks_still_lead_to_copies_and_to_files_that_come_back() {
    let scratch = Scratch::new();
    scratch.write("in/app.log.1", numbered(10..14));
    scratch.write("in/app.log", "");
    scratch.write("in/app.log.2.gz", gzip(numbered(0..4)));
    scratch.write("in/back.log", numbered(20..24));
    let fit = |frozen: &str| {
        let mut text = frozen.replace("/var/log", scratch.path("in").to_str().unwrap());
        for (number, name) in [("4241", "app.log"), ("4242", "app.log.2.gz"), ("4243", "back.log")] {
            let inode = scratch.path("in").join(name).metadata().unwrap().ino();
            text = text.replace(&format!(r#""inode":{number},"#), &format!(r#""inode":{inode},"#));
        }
        text
    };
    let entries = r#"[{"inode":4241,"pos":0,"file":"/var/log/app.log"},{"inode":4242,"pos":30,"file":"/var/log/app.log"}]"#;
    scratch.write("state/positions.json", fit(entries));
    scratch
        .write("state/positions.json.flumen", fit(include_str!("../frozen/taildir-checks-v1-copies.json")));
    let _agent = start(&scratch, "", ROLL);
    let expected = [2..4, 10..14, 22..24].map(numbered).concat();
    assert_eq!(scratch.expect_every_line(&["out"], &expected).len(), 8);
}
