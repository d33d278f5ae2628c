//! What is still in memory at a stop is saved, and delivered first at the next start, once.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

const SPILLABLE: &str = "type=SPILLABLEMEMORY;memoryCapacity=100;overflowTimeout=0;\
    checkpointDir=channel/checkpoint;dataDirs=channel/data;minimumRequiredSpace=1048576";

fn start(scratch: &Scratch, source: &str, channel: &str, sink: &str) -> Process {
    // A stop with no time for the last sync would save what is written, to send it again.
    let drain = if sink == ROLL { "" } else { "--drain-timeout 0" };
    scratch.agent_with("a", &flow(source, channel, sink), &format!("{WITH_METRICS} {drain}"))
}

/// Returns once the lines are acknowledged.
fn send(source_type: &str, port: u16, lines: &str) {
    let mut socket = connect(port);
    match source_type {
        "avro" => wait_until("the batch is taken", || AvroClient::new(connect(port)).append(lines).unwrap()),
        "netcat" => {
            socket.write_all(lines.as_bytes()).unwrap();
            let answers = BufReader::new(socket).lines().take(lines.lines().count());
            assert!(answers.map(Result::unwrap).all(|answer| answer == "OK"));
        }
        _ => {
            let events = Vec::from_iter(lines.lines().map(|line| serde_json::json!({ "body": line })));
            let body = serde_json::to_string(&events).unwrap();
            write!(socket, "POST / HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
            assert!(read_until_closed(socket).contains(" 200 "));
        }
    }
}

fn stop_holding(scratch: &Scratch, port: u16, lines: &str) {
    let agent = start(scratch, &rpc_source("avro", port), MEMORY, &dead_sink());
    send("avro", port, lines);
    agent.stop();
}

#[test]
fn acknowledged_events_outlast_stops_with_the_sink_down_and_come_first_once() {
    for source_type in ["avro", "http", "netcat"] {
        let (scratch, port) = (Scratch::new(), free_port());
        let source = rpc_source(source_type, port);
        for end in [100, 200] {
            let agent = start(&scratch, &source, MEMORY, &dead_sink());
            send(source_type, port, &numbered(end - 100..end));
            assert!(agent.stop().contains(&format!("{end} events left in c1, saved for the next start")));
        }
        for end in [300, 400] {
            let agent = start(&scratch, &source, MEMORY, ROLL);
            send(source_type, port, &numbered(end - 100..end));
            scratch.expect_output(numbered(0..end));
            agent.stop();
            assert_eq!(scratch.files("a.state/saved"), Vec::<std::path::PathBuf>::new());
        }
    }
}

#[test]
fn a_long_drain_saves_early_so_that_a_kill_loses_nothing_and_delivery_repeats_nothing() {
    for is_killed in [true, false] {
        let (scratch, port, collector_port) = (Scratch::new(), free_port(), free_port());
        let configuration = flow(&rpc_source("avro", port), MEMORY, &rpc_sink("avro", collector_port));
        let mut agent = scratch.agent_with("a", &configuration, "--drain-timeout 80");
        send("avro", port, &numbered(0..300));
        agent.signal(Signal::TERM);
        wait_until("they are saved", || scratch.status()["channels"][0]["saved"] == 300);
        if is_killed {
            agent.signal(Signal::KILL);
            agent.wait();
        }
        let _collector = scratch.agent("b", &flow(&rpc_source("avro", collector_port), MEMORY, ROLL));
        assert_eq!(agent.wait().success(), !is_killed);
        assert_eq!(scratch.path("a.state/saved/c1").exists(), is_killed);
        let _agent = scratch.agent("a", &configuration);
        send("avro", port, &numbered(300..310));
        scratch.expect_output(numbered(0..310));
    }
}

#[test]
fn a_paused_sink_loses_nothing_of_a_command() {
    let scratch = Scratch::new();
    let source = "type=exec;shell=/bin/sh -c;command=until test -e go\\u003b do sleep 0.05\\u003b done && cat in/lines";
    scratch.write("in/lines", numbered(0..500));
    let agent = start(&scratch, source, MEMORY, ROLL);
    wait_until("the sink is paused", || scratch.run("ctl pause k1").0 == 0);
    scratch.write("go", "");
    agent.expect_metric("CHANNEL.c1", "ChannelSize", 500);
    agent.stop();
    assert!(scratch.output("out").is_empty());
    let _agent = start(&scratch, &rpc_source("avro", free_port()), MEMORY, ROLL);
    scratch.expect_output(numbered(0..500));
}

#[test]
fn a_spillable_channel_saves_its_memory_and_serves_it_before_its_log() {
    let (scratch, port) = (Scratch::new(), free_port());
    let source = rpc_source("avro", port);
    let agent = start(&scratch, &source, SPILLABLE, &dead_sink());
    for start in [0, 100, 200] {
        send("avro", port, &numbered(start..start + 100));
    }
    assert!(agent.stop().contains("saved 100 events"));
    let _agent = start(&scratch, &source, SPILLABLE, ROLL);
    scratch.expect_output(numbered(0..300));
}

#[test]
fn a_spillable_channel_keeps_its_order_over_several_stops() {
    let (scratch, port) = (Scratch::new(), free_port());
    let source = rpc_source("avro", port);
    for starts in [0..2, 2..4, 4..5] {
        let agent = start(&scratch, &source, SPILLABLE, &dead_sink());
        for start in starts {
            send("avro", port, &numbered(start * 100..(start + 1) * 100));
        }
        assert!(agent.stop().contains("saved 100 events"));
    }
    let _agent = start(&scratch, &source, SPILLABLE, ROLL);
    scratch.expect_output(numbered(0..500));
}

#[test]
fn they_are_delivered_by_a_channel_that_has_become_smaller_or_of_another_type() {
    for channel in ["type=memory;capacity=10", FILE] {
        let (scratch, port) = (Scratch::new(), free_port());
        stop_holding(&scratch, port, &numbered(0..500));
        let _agent = start(&scratch, &rpc_source("avro", port), channel, ROLL);
        send("avro", port, &numbered(500..505));
        scratch.expect_output(numbered(0..505));
    }
}

#[test]
fn once_saved_they_outlast_a_kill_and_the_deletion_of_their_files_under_a_running_agent() {
    let (scratch, port) = (Scratch::new(), free_port());
    let source = rpc_source("avro", port);
    stop_holding(&scratch, port, &numbered(0..100));
    let mode = fs::metadata(scratch.path("a.state/saved/c1")).unwrap().permissions().mode();
    assert_eq!(mode & 0o077, 0);
    let restart = || {
        let agent = start(&scratch, &source, MEMORY, &dead_sink());
        agent.expect_log("has 100 events from the last stop");
        agent
    };
    restart().kill();
    let agent = restart();
    fs::remove_dir_all(scratch.path("a.state/saved")).unwrap();
    agent.stop();
    let agent = restart();
    scratch.rename("a.state", "taken away");
    agent.expect_log("saved 100 events again");
    agent.kill();
    let _agent = start(&scratch, &source, MEMORY, ROLL);
    scratch.expect_output(numbered(0..100));
}

#[test]
fn those_whose_files_are_gone_for_good_are_at_risk_again() {
    let (scratch, port) = (Scratch::new(), free_port());
    stop_holding(&scratch, port, &numbered(0..100));
    scratch.rename("a.state/saved", "disk");
    std::os::unix::fs::symlink("../disk", scratch.path("a.state/saved")).unwrap();
    let mut agent = start(&scratch, &rpc_source("avro", port), MEMORY, &dead_sink());
    agent.expect_log("has 100 events from the last stop");
    scratch.write("file", "in the way");
    scratch.rename("file", "a.state/saved");
    wait_until("a kill would lose them", || scratch.status()["channels"][0]["at_risk"] == 100);
    agent.signal(Signal::TERM);
    assert_eq!(agent.wait().code(), Some(1));
}

#[test]
fn a_source_that_is_renamed_meanwhile_does_not_read_them_again() {
    let scratch = Scratch::new();
    scratch.write("in/a.log", numbered(0..500));
    let agent = start(&scratch, TAIL, MEMORY, &dead_sink());
    agent.expect_metric("CHANNEL.c1", "ChannelSize", 500);
    agent.stop();
    scratch.append("in/a.log", numbered(500..510));
    let _agent = scratch.agent("a", &flow(TAIL, MEMORY, ROLL).replace("r1", "r2"));
    scratch.expect_output(numbered(0..510));
}

#[test]
fn if_they_cannot_be_saved_the_status_is_1_and_the_count_is_printed() {
    let (scratch, port) = (Scratch::new(), free_port());
    let mut agent = start(&scratch, &rpc_source("avro", port), MEMORY, &dead_sink());
    send("avro", port, &numbered(0..123));
    scratch.write("a.state/saved", "a file in the way");
    agent.signal(Signal::TERM);
    assert_eq!(agent.wait().code(), Some(1));
    agent.expect_log("lost 123 events that could not be saved");
}

#[test]
fn events_of_a_renamed_channel_or_a_moved_file_are_reported_until_they_are_moved() {
    let (scratch, port) = (Scratch::new(), free_port());
    let source = rpc_source("avro", port);
    stop_holding(&scratch, port, &numbered(0..100));
    let renamed = flow(&source, MEMORY, ROLL).replace("c1", "c2");
    let agent = scratch.agent("a", &renamed);
    agent.expect_log("a.state/saved/c1 have no channel here");
    agent.stop();

    // As the default directory of the same agent with another file.
    fs::create_dir_all(scratch.path(".local/state/flumen")).unwrap();
    scratch.rename("a.state", ".local/state/flumen/a1-00000000");
    let mut command = scratch.command(FLUMEN);
    command.args("agent -n a1 -f a.conf -Dflume.root.logger=INFO,console".split(' '));
    let agent = Process::spawn("moved", command);
    agent.expect_log("a1-00000000/saved/c1 have no channel here");
    agent.stop();

    fs::create_dir_all(scratch.path("a.state/saved")).unwrap();
    scratch.rename(".local/state/flumen/a1-00000000/saved/c1", "a.state/saved/c2");
    let _agent = scratch.agent("a", &renamed);
    scratch.expect_output(numbered(0..100));
}

#[test]
fn a_stop_with_one_of_two_sinks_down_repeats_nothing_at_the_other() {
    let scratch = Scratch::new();
    let configuration = |second_sink: &str| {
        let second = keys("channels.c2", MEMORY) + &keys("sinks.k2", &format!("channel=c2;{second_sink}"));
        flow(TAIL, MEMORY, ROLL)
            + &second
            + "a1.channels=c1 c2\na1.sinks=k1 k2\na1.sources.r1.channels=c1 c2\n"
    };
    scratch.write("in/a.log", numbered(0..500));
    let agent =
        scratch.agent_with("a", &configuration(&dead_sink()), &format!("{WITH_METRICS} --drain-timeout 0"));
    agent.expect_metric("SINK.k1", "EventDrainSuccessCount", 500);
    agent.stop();
    scratch.append("in/a.log", numbered(500..510));
    let _agent = scratch.agent("a", &configuration(&format!("{ROLL};sink.directory=second")));
    scratch.expect_output_in("second", numbered(0..510));
    scratch.expect_output(numbered(0..510));
}

#[test]
fn puts_that_a_kafka_or_file_channel_could_not_store_are_saved_too() {
    let kafka = format!(
        "type=org.apache.flume.channel.kafka.KafkaChannel;kafka.bootstrap.servers=127.0.0.1:{}",
        free_port()
    );
    let unopenable = format!("{FILE};dataDirs=in/lines/data");
    for channel in [kafka, unopenable] {
        let scratch = Scratch::new();
        scratch.write("in/lines", numbered(0..10));
        let agent = start(&scratch, "type=exec;command=cat in/lines", &channel, ROLL);
        agent.expect_metric("SOURCE.r1", "EventReceivedCount", 10);
        assert!(agent.stop().contains("10 events left in c1, saved for the next start"));
        let _agent = start(&scratch, &rpc_source("avro", free_port()), MEMORY, ROLL);
        scratch.expect_output(numbered(0..10));
    }
}

#[test]
fn the_frozen_samples_open() {
    let scratch = Scratch::new();
    scratch.write("in/a.log", numbered(0..20));
    let agent = start(&scratch, TAIL, MEMORY, &dead_sink());
    agent.expect_metric("CHANNEL.c1", "ChannelSize", 20);
    agent.stop();

    let frozen = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/frozen");
    fs::remove_dir_all(scratch.path("a.state/saved")).unwrap();
    for directory in ["checkpoint", "data"] {
        for file in fs::read_dir(frozen.join("file-channel-v1").join(directory)).unwrap().map(Result::unwrap)
        {
            scratch.write(
                &format!("a.state/saved/c1/{}", file.file_name().display()),
                fs::read(file.path()).unwrap(),
            );
        }
    }
    // The sample's span covers the first ten lines.
    let journal = scratch.files("a.state/checkpoints").remove(0);
    let own_id = fs::read_to_string(&journal).unwrap().split('"').nth(3).unwrap().to_owned();
    fs::remove_file(&journal).unwrap();
    let name = journal.file_stem().unwrap().to_string_lossy().replace("inputs", "saved");
    let spans = journal.with_file_name(name + ".json");
    let sample = fs::read_to_string(frozen.join("checkpoint-saved-v1.json")).unwrap();
    fs::write(&spans, sample.replace("10166452-0", &own_id)).unwrap();
    let _agent = start(&scratch, TAIL, MEMORY, ROLL);
    scratch.expect_output([b"third\n\xff\0\n", numbered(10..20).as_bytes()].concat());
    wait_until("the span is used up", || !spans.exists());
}
