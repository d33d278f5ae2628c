//! A file that is deleted before all of it is delivered cannot be read again, so its rest is kept.

use std::fs::{self, File};
use std::io::Write;

use crate::support::*;

const SPOOL: &str = "type=spooldir;spoolDir=in;settleTime=0";
const SMALL: &str = "type=memory;capacity=100";

fn start(scratch: &Scratch, source: &str, channel: &str, sink: &str) -> Process {
    let options = format!("{WITH_METRICS} --drain-timeout 0 --no-reload-conf");
    scratch.agent_with("a", &flow(source, channel, sink), &options)
}

/// Returns once a full channel holds the first lines of `in/a.log`, and that file is deleted.
fn start_and_delete(scratch: &Scratch, source: &str) -> Process {
    let agent = start(scratch, source, SMALL, &dead_sink());
    agent.expect_metric("CHANNEL.c1", "ChannelSize", 100);
    fs::remove_file(scratch.path("in/a.log")).unwrap();
    agent
}

fn reload(scratch: &Scratch, configuration: String) {
    scratch.write("a.conf", configuration);
    let (status, said) = scratch.run("ctl reload");
    assert_eq!(status, 0, "{said}");
}

fn at_risk(scratch: &Scratch) -> u64 {
    scratch.status()["channels"][0]["at_risk"].as_u64().unwrap()
}

#[test]
fn queued_lines_of_a_tailed_file_are_at_risk_and_a_stop_saves_them() {
    let ways: [fn(&Scratch); 2] = [
        |scratch| fs::remove_file(scratch.path("in/a.log")).unwrap(),
        |scratch| scratch.write("in/a.log", ""),
    ];
    for take_away in ways {
        let scratch = Scratch::new();
        scratch.write("in/a.log", numbered(0..5000));
        let agent = start(&scratch, TAIL, MEMORY, &dead_sink());
        agent.expect_metric("CHANNEL.c1", "ChannelSize", 5000);
        assert_eq!(at_risk(&scratch), 0);
        take_away(&scratch);
        wait_until("a kill would lose them", || at_risk(&scratch) == 5000);
        agent.stop();
        scratch.append("in/a.log", numbered(5000..5010));
        let _agent = start(&scratch, TAIL, MEMORY, ROLL);
        scratch.expect_output(numbered(0..5010));
    }
}

#[test]
fn a_stop_reads_the_rest_that_a_full_channel_had_no_room_for() {
    for source in [TAIL, SPOOL] {
        let scratch = Scratch::new();
        scratch.write("in/a.log", numbered(0..5000).trim_end());
        let agent = start_and_delete(&scratch, source);
        wait_until("a kill would lose the queued lines", || at_risk(&scratch) == 100);
        assert!(agent.stop().contains("5000 events left in c1, saved"), "{source}");
        let _agent = start(&scratch, source, SMALL, ROLL);
        scratch.expect_output(numbered(0..5000));
    }
}

#[test]
fn a_stop_with_no_time_to_drain_still_reads_a_long_rest() {
    let scratch = Scratch::new();
    scratch.write("in/a.log", numbered(0..1_000_000));
    let source = format!("{TAIL};byteOffsetHeader=true");
    assert!(start_and_delete(&scratch, &source).stop().contains("1000000 events left in c1, saved"));
}

#[test]
fn a_reload_keeps_the_rest_whatever_becomes_of_the_source() {
    let successors = [
        flow(&format!("{TAIL};batchSize=7"), SMALL, ROLL),
        flow(&format!("{TAIL};positionFile=other.json"), SMALL, ROLL),
        flow(TAIL, SMALL, ROLL).replace("r1", "r2"),
        flow(&rpc_source("avro", free_port()), SMALL, ROLL),
    ];
    for source in [TAIL, SPOOL] {
        for successor in &successors {
            let scratch = Scratch::new();
            scratch.write("in/a.log", numbered(0..5000));
            let agent = start_and_delete(&scratch, source);
            reload(&scratch, successor.clone());
            scratch.expect_output(numbered(0..5000));
            agent.stop();
            scratch.expect_output(numbered(0..5000));
        }
    }
}

fn begin_a_line(scratch: &Scratch) -> File {
    scratch.write("in/a.log", numbered(0..500) + "half a li");
    File::options().append(true).open(scratch.path("in/a.log")).unwrap()
}

#[test]
fn a_stop_sets_aside_a_line_that_is_still_being_written() {
    let scratch = Scratch::new();
    let _writer = begin_a_line(&scratch);
    assert!(start_and_delete(&scratch, TAIL).stop().contains("500 events left in c1, saved"));
    assert!(scratch.read("a.state/dirty.jsonl").contains("half a li"));
}

#[test]
fn after_a_reload_the_end_of_such_a_line_is_no_event_either() {
    let scratch = Scratch::new();
    let mut writer = begin_a_line(&scratch);
    let _agent = start_and_delete(&scratch, TAIL);
    reload(&scratch, flow(&format!("{TAIL};batchSize=7"), SMALL, ROLL));
    write!(writer, "ne, and its end\n{}", numbered(500..510)).unwrap();
    scratch.expect_output(numbered(0..510));
    let dirty = scratch.read("a.state/dirty.jsonl");
    assert!(dirty.contains("half a li") && dirty.contains("ne, and its end"), "{dirty}");
}
