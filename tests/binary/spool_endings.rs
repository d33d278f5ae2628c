//! A kill comes while a spool file is being marked as done.

use std::fs;

use crate::file_origins::SPOOL;
use crate::support::*;

/// Has all ten lines of the file delivered. The journal then has it as ended, but its renaming fails.
fn kill_before_renaming(source: &str, file: &str) -> Scratch {
    let (scratch, obstacle) = (Scratch::new(), format!("{file}.COMPLETED"));
    scratch.write(file, numbered(0..10));
    let agent = scratch.agent_with("a", &flow(source, MEMORY, &dead_sink()), WITH_METRICS);
    agent.expect_metric("CHANNEL.c1", "ChannelSize", 10);
    scratch.write(&obstacle, "");
    scratch.write("a.conf", flow(source, MEMORY, ROLL));
    scratch.ctl("reload", 0, "");
    scratch.expect_output(numbered(0..10));
    agent.expect_log("COMPLETED exists already");
    wait_until("its end is saved", || scratch.read("in/.flumespool/.flumen-positions.json").contains("150"));
    agent.kill();
    fs::remove_file(scratch.path(&obstacle)).unwrap();
    scratch
}

#[test]
fn the_position_of_a_finished_file_does_not_pass_to_its_successor() {
    let scratch = kill_before_renaming(SPOOL, "in/a");
    // As if the kill had come just after the rename.
    scratch.rename("in/a", "kept");
    scratch.write("in/a", numbered(0..10));
    let _agent = scratch.agent("a", &flow(SPOOL, MEMORY, ROLL));
    scratch.expect_output(numbered(0..10).repeat(2));
}

#[test]
fn the_file_repeats_only_if_it_was_renamed_back() {
    for is_renamed_back in [false, true] {
        let scratch = kill_before_renaming(SPOOL, "in/a");
        if is_renamed_back {
            scratch.rename("in/a", "in/a.COMPLETED");
            scratch.rename("in/a.COMPLETED", "in/a");
        }
        let _agent = scratch.agent("a", &flow(SPOOL, MEMORY, ROLL));
        wait_until("it is finished", || scratch.path("in/a.COMPLETED").exists());
        scratch.expect_output(numbered(0..10).repeat(1 + usize::from(is_renamed_back)));
    }
}

#[test]
fn the_file_is_not_forgotten_until_its_directory_is_synced() {
    let source = format!("{SPOOL};recursiveDirectorySearch=true");
    let scratch = kill_before_renaming(&source, "in/sub/a");
    // A link to itself cannot be opened for a sync, and hides the file as its renaming would.
    scratch.rename("in/sub", "moved");
    std::os::unix::fs::symlink("sub", scratch.path("in/sub")).unwrap();
    let agent = scratch.agent("a", &flow(&source, MEMORY, ROLL));
    agent.expect_log("cannot sync in/sub");
    agent.kill();
    // The file is back, as after a power cut that has undone its renaming.
    fs::remove_file(scratch.path("in/sub")).unwrap();
    scratch.rename("moved", "in/sub");
    let _agent = scratch.agent("a", &flow(&source, MEMORY, ROLL));
    wait_until("it is finished", || scratch.path("in/sub/a.COMPLETED").exists());
    scratch.expect_output(numbered(0..10));
}
