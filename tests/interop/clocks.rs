//! Files whose times come from another clock than the agent's, as on a file server.
//! faketime moves the agent's clock, and leaves the times of files alone.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::fchown;
use std::process::Command;

use crate::support::*;

/// In a user namespace, the system does not say whether another user's file is open.
fn flumen_at(scratch: &Scratch, offset: &str) -> Command {
    let mut unshare = scratch.command("unshare");
    unshare.args(["--map-root-user", "env", "LD_PRELOAD=/usr/$LIB/faketime/libfaketimeMT.so.1"]);
    unshare.args(["NO_FAKE_STAT=1", "FAKETIME_DONT_FAKE_MONOTONIC=1", &format!("FAKETIME={offset}"), FLUMEN]);
    unshare
}

fn start(scratch: &Scratch, offset: &str, source: &str) -> Process {
    let agent = scratch.agent_through(flumen_at(scratch, offset), "a", &flow(source, MEMORY, ROLL), "");
    agent.expect_log("source r1 started");
    assert!(!agent.log().contains("LD_PRELOAD"), "{}", agent.log());
    agent
}

fn create_as_other_user(scratch: &Scratch, name: &str, content: impl AsRef<[u8]>) -> File {
    let mut file = File::create(scratch.path(name)).unwrap();
    fchown(&file, Some(65534), Some(65534)).unwrap();
    file.write_all(content.as_ref()).unwrap();
    file
}

#[test]
fn taildir_reads_the_files_that_came_and_went_during_a_stop_and_no_older_one() {
    // The last pairs are a host whose clock is set while the agent is down.
    for (first, second) in [("+60", "+60"), ("+4h", "+4h"), ("-4h", "-4h"), ("+4h", "+0"), ("-4h", "+0")] {
        println!("{first}, then {second}");
        let scratch = Scratch::new();
        scratch.write("in/app.log.1", "older\n");
        scratch.write("in/app.log", "1\n");
        let agent = start(&scratch, first, TAIL);
        scratch.expect_output("1\n");
        agent.stop();

        scratch.rename("in/app.log.1", "in/app.log.3");
        scratch.rename("in/app.log", "in/app.log.2");
        scratch.write("in/app.log.1", "2\n");
        scratch.write("in/app.log", "3\n");
        let _agent = start(&scratch, second, TAIL);
        // The names of the output files, and so their order, follow the agent's clock.
        assert_eq!(scratch.expect_every_line(&["out"], "1\n2\n3\n").len(), 3);
    }
}

#[test]
fn taildir_passes_over_a_copy_of_a_file_that_was_truncated_before() {
    let runs = ["+4h", "-4h"].map(|offset| {
        let scratch = Scratch::new();
        scratch.write("in/app.log", "first\n");
        let agent = start(&scratch, offset, &format!("{TAIL};filegroups.g=in/app.log.*"));
        scratch.expect_output("first\n");
        scratch.write("in/app.log", "2\n");
        scratch.expect_output("first\n2\n");
        scratch.write("in/app.log.1", "2\n");
        (agent, scratch)
    });
    for (agent, scratch) in runs {
        agent.expect_log("which is a copy of");
        scratch.expect_output("first\n2\n");
    }
}

#[test]
fn spooldir_does_not_take_a_file_that_is_being_written_for_an_old_one() {
    // With its tracker on another file system, it has only the changes of the directory to go by.
    let elsewhere = Scratch::in_directory("/dev/shm".as_ref());
    for tracker in [None, Some(elsewhere.path("tracker"))] {
        let scratch = Scratch::new();
        let mut source = "type=spooldir;spoolDir=in;settleTime=0;pollDelay=20;closeTimeout=600000".to_owned();
        let mut agent = None;
        if let Some(tracker) = tracker {
            source += &format!(";trackerDir={}", tracker.display());
            scratch.write("in/own", "");
            agent = Some(start(&scratch, "+4h", &source));
            wait_until("it has listed the directory", || !scratch.path("in/own").exists());
        }
        let mut writer = create_as_other_user(&scratch, "in/a", "1\nhal");
        let _agent = agent.unwrap_or_else(|| start(&scratch, "+4h", &source));
        scratch.expect_output("1\n");
        writer.write_all(b"f\n").unwrap();
        scratch.expect_output("1\nhalf\n");
    }
}

#[test]
fn nor_does_avro_client() {
    let scratch = Scratch::new();
    let port = free_port();
    let agent = scratch.agent("a", &flow(&rpc_source("avro", port), MEMORY, ROLL));
    agent.expect_log("source r1 started");
    let mut writer = create_as_other_user(&scratch, "in/a", "hal");
    let mut command = flumen_at(&scratch, "+4h");
    command.args(["avro-client", "-H", "127.0.0.1", "-p", &port.to_string(), "--dirname", "in"]);
    let mut client = Process::spawn("client", command);
    client.expect_log("waits until it has been still");
    writer.write_all(b"f\n").unwrap();
    client.wait();
    let names = Vec::from_iter(fs::read_dir(scratch.path("in")).unwrap().map(|it| it.unwrap().file_name()));
    assert_eq!(names, ["a"]);
}
