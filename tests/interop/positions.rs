//! Users can switch from Flume to flumen and back, and no line is lost or repeated.

use crate::support::*;

#[test]
fn taildir_positions_pass_both_ways() {
    let scratch = Scratch::new();
    let configuration = flow(&format!("{TAIL};writePosInterval=100"), "type=memory;keep-alive=0", ROLL);
    scratch.write("in/a.log", numbered(0..100));
    let flume = scratch.flume("a", &configuration);
    scratch.expect_output(numbered(0..100));
    wait_until("Flume saves its position", || scratch.read("state/positions.json").contains("\"pos\":1500"));
    flume.kill();

    scratch.append("in/a.log", numbered(100..200));
    let flumen = scratch.agent("a", &configuration);
    scratch.expect_output(numbered(0..200));
    flumen.stop();

    scratch.append("in/a.log", numbered(200..300));
    let flume = scratch.flume("a", &configuration);
    scratch.expect_output(numbered(0..300));
    wait_until("Flume saves its position", || scratch.read("state/positions.json").contains("\"pos\":4500"));
    flume.kill();

    scratch.append("in/a.log", numbered(300..400));
    let _flumen = scratch.agent("a", &configuration);
    scratch.expect_output(numbered(0..400));
}

#[test]
fn spooldir_progress_passes_both_ways() {
    let scratch = Scratch::new();
    scratch.write("in/a.log", numbered(0..300));
    let source = "type=spooldir;spoolDir=in;settleTime=0";
    // With no sink, Flume stops in mid-file with one batch in the channel.
    let stuck = flow(source, "type=memory;keep-alive=0", "").replace("a1.sinks=k1", "");
    let flume = scratch.flume("a", &stuck);
    flume.expect_log("The channel is full");
    flume.kill();

    // The bad byte stops flumen in mid-file.
    scratch.write("in/a.log", [numbered(0..200).as_bytes(), b"\xff", numbered(200..300).as_bytes()].concat());
    let flumen = scratch.agent("a", &flow(&format!("{source};inputCharset=UTF-8"), MEMORY, ROLL));
    scratch.expect_output(numbered(100..200));
    flumen.stop();

    scratch.write("in/a.log", numbered(0..300));
    let _flume = scratch.flume("a", &flow(source, MEMORY, ROLL));
    scratch.expect_output(numbered(100..300));
}
