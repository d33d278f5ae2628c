//! TAILDIR and rotated files that it could easily lose sight of.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

use crate::support::*;

/// Times of files are coarse, so it is written until its time is past `earlier`. Gives that time.
fn write_after(scratch: &Scratch, name: &str, content: impl AsRef<[u8]>, earlier: SystemTime) -> SystemTime {
    wait_for(|| {
        let _ = fs::remove_file(scratch.path(name));
        scratch.write(name, &content);
        let file = fs::metadata(scratch.path(name)).unwrap();
        if file.created().unwrap() > earlier {
            Ok(file.modified().unwrap())
        } else {
            Err("the clock stands".into())
        }
    })
}

#[test]
fn a_file_that_came_and_went_while_the_agent_was_down_is_read_in_its_turn() {
    let scratch = Scratch::new();
    let time = write_after(&scratch, "in/app.log.9", "older\n", SystemTime::UNIX_EPOCH);
    write_after(&scratch, "in/app.log", "1\n", time);
    let agent = scratch.agent("a", &flow(TAIL, MEMORY, ROLL));
    scratch.expect_output("1\n");
    agent.stop();

    scratch.append("in/app.log", "2\n");
    scratch.rename("in/app.log", "in/app.log.4");
    let mut time = SystemTime::now();
    let (packed, pid) = (gzip("3\n"), b"other\n");
    for (suffix, content) in
        [(".3.gz", &*packed), (".2", b"4\n"), (".1", b"5\n"), (".pid", pid), ("", b"6\n")]
    {
        time = write_after(&scratch, &format!("in/app.log{suffix}"), content, time);
    }
    let agent = scratch.agent("a", &flow(TAIL, MEMORY, ROLL));
    scratch.expect_output("1\n2\n3\n4\n5\n6\n");
    agent.stop();

    scratch.append("in/app.log", "7\n");
    let _agent = scratch.agent("a", &flow(TAIL, MEMORY, ROLL));
    scratch.expect_output("1\n2\n3\n4\n5\n6\n7\n");
}

/// The frozen sample was saved in 2083, and knows one rotated file.
#[test]
fn so_it_is_after_the_clock_was_set_back() {
    let scratch = Scratch::new();
    scratch.write("in/app.log.3", "seen before\n");
    let seen_before = File::open(scratch.path("in/app.log.3")).unwrap();
    seen_before.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(899_312_590)).unwrap();
    scratch.write("in/app.log.2", numbered(0..4));
    let time = write_after(&scratch, "in/app.log.1", numbered(4..6), SystemTime::now());
    write_after(&scratch, "in/app.log", numbered(6..8), time);
    let inode = scratch.path("in/app.log.2").metadata().unwrap().ino().to_string();
    let fit =
        |text: &str| text.replace("4242", &inode).replace("/var/log", scratch.path("in").to_str().unwrap());
    scratch.write("state/positions.json.flumen", fit(include_str!("../frozen/taildir-checks-v1-seen.json")));
    let entries = fit(r#"[{"inode":4242,"pos":30,"file":"/var/log/app.log"}]"#);
    write_after(&scratch, "state/positions.json", entries, time + Duration::from_millis(50));
    let _agent = scratch.agent("a", &flow(TAIL, MEMORY, ROLL));
    scratch.expect_output(numbered(2..8));
}

#[test]
fn a_rotated_file_that_was_written_last_is_not_new_once_it_is_compressed() {
    let scratch = Scratch::new();
    scratch.write("in/app.log.1", "older\n");
    scratch.write("in/app.log", "1\n");
    scratch.append("in/app.log.1", "late\n");
    let agent = scratch.agent("a", &flow(TAIL, MEMORY, ROLL));
    scratch.expect_output("1\n");
    agent.stop();

    scratch.write("in/app.log.2.gz", gzip("older\nlate\n"));
    let modified = scratch.path("in/app.log.1").metadata().unwrap().modified().unwrap();
    File::open(scratch.path("in/app.log.2.gz")).unwrap().set_modified(modified).unwrap();
    scratch.rename("in/app.log", "in/app.log.1");
    scratch.write("in/app.log", "2\n");
    let _agent = scratch.agent("a", &flow(TAIL, MEMORY, ROLL));
    scratch.expect_output("1\n2\n");
}

#[test]
fn a_file_that_was_moved_away_is_read_until_its_writer_lets_go() {
    let scratch = Scratch::new();
    let mut writer = File::create(scratch.path("in/held.log")).unwrap();
    writer.write_all(b"1\n").unwrap();
    let agent = scratch.agent("a", &flow(TAIL, MEMORY, ROLL));
    scratch.expect_output("1\n");
    scratch.write("in/closed.log", "2\nunended");
    scratch.expect_output("1\n2\n");

    // The second file's last line shows when the quiet time is over for both.
    scratch.rename("in/held.log", "held.old");
    scratch.rename("in/closed.log", "closed.old");
    scratch.write("in/closed.log", "");
    scratch.expect_output("1\n2\nunended\n");
    let is_open = |name: &str| agent.open_files().iter().any(|file| file.ends_with(name));
    wait_until("the file without a writer is closed", || !is_open("closed.old"));
    writer.write_all(b"3\n").unwrap();
    scratch.expect_output("1\n2\nunended\n3\n");
    drop(writer);
    wait_until("the other is closed", || !is_open("held.old"));
}

#[test]
fn the_target_of_a_link_is_watched_and_searched_as_any_file_is() {
    let scratch = Scratch::new();
    scratch.write("pods/shop/0.log", numbered(0..10));
    std::os::unix::fs::symlink("../pods/shop/0.log", scratch.path("in/shop.log")).unwrap();
    // Only the watch can tell of a change in time.
    let source = format!("{TAIL};backoffSleepIncrement=600000;maxBackoffSleep=600000");
    let agent = scratch.agent("a", &flow(&source, MEMORY, ROLL));
    scratch.expect_output(numbered(0..10));
    scratch.append("pods/shop/0.log", numbered(10..20));
    scratch.expect_output(numbered(0..20));
    agent.stop();

    scratch.append("pods/shop/0.log", numbered(20..120));
    scratch.rename("pods/shop/0.log", "pods/shop/0.log.20261230-101500");
    let agent = scratch.agent("a", &flow(&source, MEMORY, ROLL));
    scratch.expect_output(numbered(0..120));
    scratch.write("pods/shop/0.log", numbered(120..130));
    scratch.expect_output(numbered(0..130));
    agent.stop();

    scratch.append("pods/shop/0.log", numbered(130..140));
    fs::remove_file(scratch.path("in/shop.log")).unwrap();
    let _agent = scratch.agent("a", &flow(&source, MEMORY, ROLL));
    scratch.expect_output(numbered(0..140));
}

#[test]
fn a_file_that_cannot_be_seen_for_a_while_keeps_its_position_and_its_half_line() {
    let runs = [("in", "away"), ("in/a.log", "a.away")].map(|(here, away)| {
        let scratch = Scratch::new();
        scratch.write("in/a.log", "1\nhal");
        let agent = scratch
            .agent("a", &flow(&format!("{TAIL};filegroups=g h;filegroups.h=clock/tick"), MEMORY, ROLL));
        scratch.expect_output("1\n");
        scratch.write("clock/tick", "2\n3");
        scratch.expect_output("1\n2\n");
        scratch.rename(here, away);
        fs::remove_file(scratch.path("clock/tick")).unwrap();
        (agent, scratch, here, away)
    });
    for (_agent, scratch, here, away) in runs {
        // A deleted file's last line shows that the time in which gone files are finished has passed.
        scratch.expect_output("1\n2\n3\n");
        scratch.rename(away, here);
        scratch.append("in/a.log", "f\n");
        scratch.expect_output("1\n2\n3\nhalf\n");
    }
}

#[test]
fn a_file_that_is_away_at_a_start_goes_on_where_it_was() {
    for stays_empty in [true, false] {
        let scratch = Scratch::new();
        scratch.write("in/a.log", "1\n");
        let agent = scratch.agent("a", &flow(TAIL, MEMORY, ROLL));
        scratch.expect_output("1\n");
        agent.stop();

        scratch.rename("in/a.log", "a.away");
        if !stays_empty {
            scratch.write("in/b.log", "");
        }
        let agent = scratch.agent("a", &flow(TAIL, MEMORY, ROLL));
        if stays_empty {
            agent.expect_log("waits for a file");
        } else {
            wait_until("it is given up", || !scratch.read("state/positions.json").contains("a.log"));
        }
        agent.stop();

        scratch.append("a.away", "2\n");
        scratch.rename("a.away", "in/a.log");
        let _agent = scratch.agent("a", &flow(TAIL, MEMORY, ROLL));
        scratch.expect_output("1\n2\n");
    }
}
