//! Spool files of another user, of which the system does not say who has them open. Giving a file away needs root.

use std::fs::{File, Permissions};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, fchown};
use std::time::{Duration, SystemTime};

use crate::support::*;

/// In a user namespace it has no more rights to such a file than any user has.
fn spool(scratch: &Scratch, settings: &str) -> Process {
    let mut unshare = scratch.command("unshare");
    unshare.args(["--map-root-user", FLUMEN]);
    let source = format!("type=spooldir;spoolDir=in;settleTime=0;pollDelay=20;{settings}");
    let agent = scratch.agent_through(unshare, "a", &flow(&source, MEMORY, ROLL), "");
    agent.expect_log("source r1 started");
    agent
}

fn create(scratch: &Scratch, name: &str, content: &str) -> File {
    let mut file = File::create(scratch.path(name)).unwrap();
    fchown(&file, Some(65534), Some(65534)).unwrap();
    file.set_permissions(Permissions::from_mode(0o644)).unwrap();
    file.write_all(content.as_bytes()).unwrap();
    file
}

#[test]
fn a_file_that_is_kept_open_arrives_whole_and_is_done_once_it_is_closed() {
    for settings in ["", "deserializer=CSV;deserializer.header=false", "deletePolicy=immediate"] {
        let scratch = Scratch::new();
        let all = numbered(0..1000);
        let (first, rest) = all.split_at(numbered(0..100).len() + 7);
        let mut writer = create(&scratch, "in/a", first);
        let _agent = spool(&scratch, &format!("closeTimeout=600000;{settings}"));
        scratch.expect_output(numbered(0..100));
        // A whole pass has come and gone by the time that this is done.
        scratch.write("in/own", "");
        wait_until("our own file is done", || !scratch.path("in/own").exists());
        assert!(scratch.path("in/a").exists());
        writer.write_all(rest.trim_end().as_bytes()).unwrap();
        drop(writer);
        scratch.expect_output(&all);
        wait_until("it is done", || !scratch.path("in/a").exists());
    }
}

#[test]
fn what_is_appended_to_a_file_that_is_done_arrives_too_even_after_a_restart() {
    let cases = [
        ("", "in/a.COMPLETED"),
        ("trackingPolicy=tracker_dir", "in/.flumespool/a.COMPLETED"),
        ("deletePolicy=immediate", ""),
    ];
    for (settings, marker) in cases {
        let scratch = Scratch::new();
        let is_done =
            || if marker.is_empty() { !scratch.path("in/a").exists() } else { scratch.path(marker).exists() };
        let settings = format!("closeTimeout=10;{settings}");
        let mut writer = create(&scratch, "in/a", &numbered(0..100));
        let agent = spool(&scratch, &settings);
        wait_until("it is done", is_done);
        writer.write_all(numbered(100..200).as_bytes()).unwrap();
        scratch.expect_output(numbered(0..200));
        wait_until("it is done again", is_done);
        agent.stop();
        writer.write_all(numbered(200..300).as_bytes()).unwrap();
        let _agent = spool(&scratch, &settings);
        scratch.expect_output(numbered(0..300));
    }
}

#[test]
fn a_file_that_was_only_hidden_is_deleted_when_its_time_is_up() {
    let scratch = Scratch::new();
    let file = create(&scratch, "in/a", "last");
    file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    let _agent = spool(&scratch, "deletePolicy=immediate;followTime=200");
    scratch.expect_output("last\n");
    wait_until("it is deleted", || std::os::unix::fs::MetadataExt::nlink(&file.metadata().unwrap()) == 0);
}

#[test]
fn avro_client_sends_a_file_only_once_it_has_been_still() {
    let (scratch, port) = (Scratch::new(), free_port());
    let _collector = scratch.agent("b", &flow(&rpc_source("avro", port), MEMORY, ROLL));
    connect(port);
    let send_directory = || {
        let mut unshare = scratch.command("unshare");
        unshare.args(["--map-root-user", FLUMEN, "avro-client", "-H", "127.0.0.1", "--dirname", "in"]);
        unshare.args(["-p", &port.to_string()]);
        Process::spawn("avro-client", unshare)
    };
    let mut writer = create(&scratch, "in/a", "1\nhal");
    let mut client = send_directory();
    client.expect_log("cannot tell whether in/a is still being written");
    writer.write_all(b"f\n").unwrap();
    client.expect_log("in/a is still being written, and is left for a later run");
    assert!(client.wait().success() && scratch.path("in/a").exists());

    writer.set_modified(SystemTime::now() - Duration::from_secs(29)).unwrap();
    assert!(send_directory().wait().success() && scratch.path("in/a.COMPLETED").exists());
    scratch.expect_output("1\nhalf\n");
}
