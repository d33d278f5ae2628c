//! A start goes on at the journal's safe position, unless the file or the saved position has changed.

use std::fs;

use crate::file_origins::{POSITIONS, SPOOL};
use crate::support::*;

/// Runs with the sink down until so many events are queued. A stop saves them, and the journal alone then has them as safe.
fn with_queued_events(scratch: &Scratch, source: &str, channel: &str, events: u64) -> Process {
    let options = format!("{WITH_METRICS} --drain-timeout 0");
    let agent = scratch.agent_with("a", &flow(source, channel, &dead_sink()), &options);
    agent.expect_metric("CHANNEL.c1", "ChannelSize", events);
    agent
}

#[test]
fn a_log_that_has_lost_its_tail_goes_on_at_the_saved_position() {
    let (scratch, configuration) = (Scratch::new(), flow(TAIL, MEMORY, ROLL));
    scratch.write("in/a.log", numbered(0..100));
    let agent = scratch.agent("a", &configuration);
    scratch.expect_output(numbered(0..100));
    agent.stop();
    scratch.append("in/a.log", numbered(100..150));
    with_queued_events(&scratch, TAIL, MEMORY, 50).stop();
    scratch.write("in/a.log", numbered(0..140));
    let _agent = scratch.agent("a", &configuration);
    scratch.expect_output(numbered(0..150) + &numbered(100..140));
}

#[test]
fn a_safe_position_that_fits_is_not_trusted_if_a_stretch_fails() {
    for source in [TAIL, SPOOL] {
        let scratch = Scratch::new();
        let lines = |count| "ok\n".repeat(count);
        scratch.write("in/a.log", lines(2000));
        let narrow = format!("{MEMORY};capacity=1000");
        with_queued_events(&scratch, &format!("{source};batchSize=100"), &narrow, 1000).stop();
        // It has grown, so its size and time do not give it away.
        let rewritten = lines(1500) + &numbered(0..200);
        scratch.write("in/a.log", &rewritten);
        let _agent = scratch.agent("a", &flow(source, MEMORY, ROLL));
        scratch.expect_output(lines(1000) + &rewritten);
    }
}

#[test]
fn a_position_that_is_edited_to_below_the_safe_one_is_followed() {
    let scratch = Scratch::new();
    scratch.write("in/a.log", numbered(0..10));
    with_queued_events(&scratch, TAIL, MEMORY, 10).stop();
    scratch.write(POSITIONS, scratch.read(POSITIONS).replace(r#""pos":0"#, r#""pos":60"#));
    let _agent = scratch.agent("a", &flow(TAIL, MEMORY, ROLL));
    scratch.expect_output(numbered(0..10) + &numbered(4..10));
}

#[test]
fn a_spool_file_that_is_rewritten_in_its_middle_is_read_again() {
    let scratch = Scratch::new();
    let around = |middle| numbered(0..100) + &numbered(middle) + &numbered(900..930);
    scratch.write("in/a", around(100..110));
    with_queued_events(&scratch, SPOOL, MEMORY, 140).stop();
    scratch.write("in/a", around(200..210));
    let _agent = scratch.agent("a", &flow(SPOOL, MEMORY, ROLL));
    scratch.expect_output(around(100..110) + &around(200..210));
}

#[test]
fn events_that_a_stop_has_saved_arrive_once_if_a_kill_kept_the_journal_from_noting_that() {
    for source in [TAIL, SPOOL] {
        let scratch = Scratch::new();
        scratch.write("in/a.log", numbered(0..10));
        let agent = with_queued_events(&scratch, source, MEMORY, 10);
        let mut files = scratch.files("a.state/checkpoints");
        files.retain(|file| file.extension().is_some_and(|extension| extension == "journal"));
        let journal = fs::read(&files[0]).unwrap();
        agent.stop();
        fs::write(&files[0], journal).unwrap();
        scratch.append("in/a.log", numbered(10..15));
        let _agent = scratch.agent("a", &flow(&format!("{source};batchSize=4"), MEMORY, ROLL));
        scratch.expect_output(numbered(0..15));
    }
}
