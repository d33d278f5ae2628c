//! TAILDIR and rotated files that it could easily lose sight of.

use std::fs::{self, File};
use std::io::Write;
use std::time::SystemTime;

use crate::support::*;

/// Times of files are coarse, so it is written until its time is past `earlier`. Gives that time.
fn write_after(scratch: &Scratch, name: &str, content: &str, earlier: SystemTime) -> SystemTime {
    wait_for(|| {
        let _ = fs::remove_file(scratch.path(name));
        scratch.write(name, content);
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
    for (suffix, content) in
        [(".3.gz", "packed"), (".2", "3\n"), (".1", "4\n"), (".pid", "other\n"), ("", "5\n")]
    {
        time = write_after(&scratch, &format!("in/app.log{suffix}"), content, time);
    }
    let agent = scratch.agent("a", &flow(TAIL, MEMORY, ROLL));
    scratch.expect_output("1\n2\n3\n4\n5\n");
    assert!(agent.stop().contains("app.log.3.gz, which was compressed while the agent was down"));

    scratch.append("in/app.log", "6\n");
    let _agent = scratch.agent("a", &flow(TAIL, MEMORY, ROLL));
    scratch.expect_output("1\n2\n3\n4\n5\n6\n");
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
    scratch.expect_output("1\n2\nunended\n");
    let is_open = |name: &str| agent.open_files().iter().any(|file| file.ends_with(name));
    wait_until("the file without a writer is closed", || !is_open("closed.old"));
    writer.write_all(b"3\n").unwrap();
    scratch.expect_output("1\n2\nunended\n3\n");
    drop(writer);
    wait_until("the other is closed", || !is_open("held.old"));
}
