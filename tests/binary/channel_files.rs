//! A file channel's own files: who may read them, and what happens when they are taken away.

use std::fs;
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::support::*;

fn segments(scratch: &Scratch) -> Vec<PathBuf> {
    let mut files = scratch.files("channel/data");
    files.retain(|path| path.extension() == Some("log".as_ref()));
    files
}

/// An agent whose sink is down, and a client of it.
fn stalled(scratch: &Scratch, channel: &str) -> (Process, AvroClient) {
    let port = free_port();
    let agent = scratch.agent("a", &flow(&rpc_source("avro", port), channel, &dead_sink()));
    agent.expect_log("channel c1 started");
    (agent, AvroClient::new(connect(port)))
}

fn send(client: &mut AvroClient, lines: &str) {
    wait_until("the put is acknowledged", || client.append(lines).unwrap());
}

/// Lines of 1 kB, so that a few thousand are more than the channel keeps in memory.
fn long_lines(numbers: Range<u64>) -> String {
    numbers.map(|number| format!("{number:0999}\n")).collect()
}

/// Starts the agent with a sink that works, and gives all that it delivers. Nothing may be found lost.
fn delivered_after_a_restart(scratch: &Scratch) -> String {
    let agent = scratch.agent_with("a", &flow(TAIL, FILE, ROLL), WITH_METRICS);
    agent.expect_log("channel c1 started");
    wait_until("the channel is empty", || agent.metric("CHANNEL.c1", "ChannelSize") == 0);
    let log = agent.stop();
    assert!(!log.contains(" lost "), "{log}");
    String::from_utf8(scratch.output("out")).unwrap()
}

type Harm = fn(&Scratch);

const HARMS: [Harm; 7] = [
    |scratch| fs::remove_file(&segments(scratch)[0]).unwrap(),
    |scratch| fs::write(&segments(scratch)[0], "").unwrap(),
    |scratch| fs::File::options().write(true).open(&segments(scratch)[0]).unwrap().set_len(100).unwrap(),
    |scratch| scratch.rename("channel/data", "elsewhere"),
    |scratch| scratch.rename("channel/checkpoint", "elsewhere"),
    |scratch| scratch.rename("channel", "elsewhere"),
    |scratch| {
        scratch.rename("channel", "elsewhere");
        fs::create_dir_all(scratch.path("channel/data")).unwrap();
    },
];

#[test]
fn nothing_is_acknowledged_into_a_deleted_file_and_what_is_in_memory_is_written_again() {
    for harm in HARMS {
        let scratch = Scratch::new();
        let (agent, mut client) = stalled(&scratch, FILE);
        send(&mut client, &numbered(0..100));
        // The answer comes a moment before the events are ready for the sink.
        wait_until("the events are ready", || scratch.run("ctl head c1").1.contains("line 0"));
        harm(&scratch);
        send(&mut client, &numbered(100..10_100));
        agent.kill();
        assert!(delivered_after_a_restart(&scratch) == numbered(0..10_100));
    }
}

#[test]
fn a_stop_writes_again_what_was_deleted_just_before_it() {
    let scratch = Scratch::new();
    let (agent, mut client) = stalled(&scratch, FILE);
    send(&mut client, &numbered(0..100));
    wait_until("the events are ready", || scratch.run("ctl head c1").1.contains("line 0"));
    scratch.rename("channel", "elsewhere");
    assert!(agent.stop().contains("100 events left in c1, safe on disk"));
    assert_eq!(delivered_after_a_restart(&scratch), numbered(0..100));
}

#[test]
fn the_loss_of_any_segment_is_counted_without_waiting_for_the_sink() {
    let scratch = Scratch::new();
    let (agent, mut client) = stalled(&scratch, &format!("{FILE};maxFileSize=1"));
    for put in 0..10 {
        send(&mut client, &long_lines(put * 1000..(put + 1) * 1000));
    }
    // The first is in memory too. The last is open.
    let all = segments(&scratch);
    for index in [0, 7, 9] {
        fs::remove_file(&all[index]).unwrap();
    }
    wait_until("the loss is counted", || scratch.status()["channels"][0]["books"]["lost"] == 2000);
    agent.expect_log("lost 1000 events (positions 7000 to 7999)");
    agent.expect_log("a1 ERROR: c1 lost");
    agent.signal(Signal::TERM);
    agent.expect_log("8000 events left in c1, safe on disk");
    agent.expect_log("a1 stopped with");
    drop(agent);
    assert!(
        delivered_after_a_restart(&scratch) == [1000..7000, 8000..9000, 0..1000].map(long_lines).concat()
    );
}

#[test]
fn while_a_directory_cannot_be_made_again_puts_are_refused_and_a_stop_saves_what_is_in_memory() {
    let scratch = Scratch::new();
    let (agent, mut client) = stalled(&scratch, &format!("{FILE};keep-alive=0"));
    send(&mut client, &numbered(0..100));
    wait_until("the events are ready", || scratch.run("ctl head c1").1.contains("line 0"));
    agent.signal(Signal::STOP);
    scratch.rename("channel/data", "elsewhere");
    std::os::unix::fs::symlink("nowhere/data", scratch.path("channel/data")).unwrap();
    agent.signal(Signal::CONT);
    agent.expect_log("channel c1 cannot lock channel/data");
    wait_until("it takes no puts", || scratch.status()["channels"][0]["accepting"] == false);
    assert!(!client.append("refused").unwrap());

    assert!(agent.stop().contains("100 events left in c1, saved for the next start"));
    let _agent = scratch.agent("a", &flow(TAIL, MEMORY, ROLL));
    scratch.expect_output(numbered(0..100));
}

#[test]
fn a_directory_that_was_made_again_is_locked_again() {
    let scratch = Scratch::new();
    let (_agent, _) = stalled(&scratch, FILE);
    scratch.rename("channel", "elsewhere");
    wait_until("progress is saved anew", || scratch.path("channel/data/flumen.progress").exists());
    let second = scratch.agent("b", &flow(TAIL, FILE, ROLL));
    second.expect_log("it is in use by another process");
}

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

/// The channel's directories, and all that is in them.
fn channel_paths(scratch: &Scratch) -> Vec<PathBuf> {
    let directories = ["channel/data", "channel/checkpoint"];
    directories.iter().flat_map(|name| [vec![scratch.path(name)], scratch.files(name)].concat()).collect()
}

#[test]
fn a_channels_files_are_private_and_output_keeps_the_umask() {
    let spillable = format!("{FILE};type=SPILLABLEMEMORY;memoryCapacity=1;overflowTimeout=0");
    for channel in [FILE, &spillable] {
        let scratch = Scratch::new();
        scratch.write("in/a.log", numbered(0..100));
        let agent = scratch.agent_after("umask 022", "a", &flow(TAIL, channel, &dead_sink()));
        wait_until("there is a segment", || !segments(&scratch).is_empty());
        agent.stop();
        for path in channel_paths(&scratch) {
            assert_eq!(mode(&path) & 0o077, 0, "{path:?}");
            fs::set_permissions(&path, fs::Permissions::from_mode(mode(&path) | 0o055)).unwrap();
        }

        let agent = scratch.agent_after("umask 022", "a", &flow(TAIL, channel, &dead_sink()));
        agent.expect_log("channel c1 started");
        agent.stop();
        for path in channel_paths(&scratch) {
            assert_eq!(mode(&path) & 0o077, 0, "{path:?} was open to all, and still is");
        }

        let _agent = scratch.agent_after("umask 022", "a", &flow(TAIL, channel, ROLL));
        scratch.expect_output(numbered(0..100));
        assert_eq!((mode(&scratch.path("out")), mode(&scratch.files("out")[0])), (0o755, 0o644));
    }
}

#[test]
fn a_directory_that_holds_other_things_too_keeps_its_mode() {
    let scratch = Scratch::new();
    scratch.write("channel/data/flumen.conf", "");
    for path in ["channel/data", "channel/data/flumen.conf"] {
        fs::set_permissions(scratch.path(path), fs::Permissions::from_mode(0o755)).unwrap();
    }
    let (_agent, mut client) = stalled(&scratch, FILE);
    send(&mut client, "secret");
    let paths = [
        scratch.path("channel/data"),
        scratch.path("channel/data/flumen.conf"),
        segments(&scratch).remove(0),
    ];
    assert_eq!(paths.map(|path| mode(&path)), [0o755, 0o755, 0o600]);
}
