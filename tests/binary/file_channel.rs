use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;

/// Leaves these lines in the channel, in puts of 100, after a clean stop.
fn fill(scratch: &Scratch, channel: &str, lines: u64) {
    scratch.write("in/a.log", numbered(0..lines));
    let agent = scratch.agent_with("a", &flow(TAIL, channel, &dead_sink()), WITH_METRICS);
    agent.expect_metric("CHANNEL.c1", "ChannelSize", lines);
    assert!(agent.stop().contains(&format!("{lines} events left in c1, safe on disk")));
}

fn segments(scratch: &Scratch, directory: &str) -> Vec<PathBuf> {
    scratch
        .files(directory)
        .into_iter()
        .filter(|path| path.extension().is_some_and(|extension| extension == "log"))
        .collect()
}

#[test]
fn a_backlog_above_a_lowered_capacity_is_delivered_once_and_its_space_comes_back() {
    let (scratch, channel) = (Scratch::new(), format!("{FILE};dataDirs=one, two;maxFileSize=1"));
    fill(&scratch, &format!("{channel};capacity=400000"), 400_000);
    assert!(!segments(&scratch, "one").is_empty() && !segments(&scratch, "two").is_empty());

    let configuration = flow(TAIL, &format!("{channel};capacity=100"), &format!("{ROLL};sink.batchSize=33"));
    let agent = scratch.agent_with("a", &configuration, "--drain-timeout 0");
    wait_until("something is delivered", || !scratch.output("out").is_empty());
    agent.stop();
    let _agent = scratch.agent("a", &configuration);
    scratch.expect_every_line(&["out"], &numbered(399_999..400_000));
    wait_until("the segments are deleted", || {
        segments(&scratch, "one").is_empty() && segments(&scratch, "two").is_empty()
    });
    // A stop with no time to drain may abandon the 16 batches that file_roll has in flight.
    assert!(scratch.expect_every_line(&["out"], &numbered(0..400_000)).len() <= 400_000 + 16 * 33);
}

#[test]
fn a_second_process_is_refused_until_the_first_has_gone() {
    let scratch = Scratch::new();
    let first = scratch.agent("a", &flow("type=seq;totalEvents=0", FILE, ROLL));
    first.expect_log("channel c1 started");
    let second = scratch.agent("b", &flow("type=seq;totalEvents=2", FILE, ROLL));
    second.expect_log("cannot lock channel/checkpoint: it is in use by another process");
    assert!(scratch.run("channel inspect channel").1.contains("an agent is using the channel"));
    first.stop();
    scratch.expect_output("0\n1\n");
}

#[test]
fn below_the_reserve_sources_wait_and_sinks_drain() {
    let (scratch, port) = (Scratch::new(), free_port());
    fill(&scratch, FILE, 100);
    let configuration = |reserve: u64| {
        flow(&rpc_source("avro", port), &format!("{FILE};keep-alive=0;minimumRequiredSpace={reserve}"), ROLL)
    };
    let agent = scratch.agent("a", &configuration(1 << 60));
    agent.expect_log("channel c1 cannot write to channel/data: the disk has ");
    scratch.expect_output(numbered(0..100));
    let mut client = AvroClient::new(connect(port));
    assert!(!client.append("refused").unwrap());

    scratch.write("a.conf", configuration(0));
    wait_until("puts are taken again", || client.append("taken").unwrap());
    scratch.expect_output(numbered(0..100) + "taken\n");
}

#[test]
fn a_flipped_byte_costs_one_put_which_is_reported_and_kept_aside() {
    let scratch = Scratch::new();
    fill(&scratch, FILE, 1000);
    assert_eq!(scratch.run("channel verify -f a.conf").0, 0);
    let segment = &segments(&scratch, "channel/data")[0];
    let mut bytes = fs::read(segment).unwrap();
    let at = bytes.windows(9).position(|window| window == b"000000450").unwrap();
    bytes[at] = b'7';
    bytes.extend(b"garbage");
    fs::write(segment, bytes).unwrap();

    let (status, printed) = scratch.run("channel verify channel");
    assert!(
        status == 1 && printed.contains("900 events waiting") && printed.contains("lost 100 events"),
        "{printed}"
    );
    let agent = scratch.agent("a", &flow(TAIL, FILE, ROLL));
    scratch.expect_output(numbered(0..400) + &numbered(500..1000));
    agent.expect_log("lost no acknowledged event: 7 bytes at offset");
    agent.expect_log("a1 ERROR: c1 lost 100 events");
    let report = agent.expect_log("channel c1 lost 100 events (positions 400 to 499)");
    assert!(scratch.read(report.split("kept in ").nth(1).unwrap()).contains("line 700000450"));
}

#[test]
fn encryption_is_an_error_and_not_ignored() {
    let scratch = Scratch::new();
    scratch.write("a.conf", flow(TAIL, &format!("{FILE};encryption.activeKey=k"), ROLL));
    let (status, printed) = scratch.run("agent -n a1 -f a.conf");
    assert!(
        status == 1 && printed.contains("encryption is not supported") && !scratch.path("channel").exists(),
        "{printed}"
    );
}

#[test]
fn a_spillable_channel_keeps_order_across_memory_and_disk() {
    let (scratch, port) = (Scratch::new(), free_port());
    let channel = format!("{FILE};type=SPILLABLEMEMORY;memoryCapacity=250;overflowTimeout=0");
    scratch.write("in/a.log", numbered(0..200));
    let agent = scratch.agent_with("a", &flow(TAIL, &channel, &rpc_sink("avro", port)), WITH_METRICS);
    agent.expect_metric("CHANNEL.c1", "ChannelSize", 200);
    assert!(segments(&scratch, "channel/data").is_empty());
    scratch.append("in/a.log", numbered(200..5000));
    agent.expect_metric("CHANNEL.c1", "ChannelSize", 5000);
    assert!(scratch.run("channel inspect channel").1.contains("4800 events waiting"));

    let _collector = scratch.agent("b", &flow(&rpc_source("avro", port), MEMORY, ROLL));
    for part in 5..50 {
        scratch.append("in/a.log", numbered(part * 1000..(part + 1) * 1000));
    }
    scratch.expect_output(numbered(0..50_000));
}

#[test]
fn the_frozen_sample_still_opens_whole() {
    let scratch = Scratch::new();
    let frozen = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/frozen/file-channel-v1");
    for directory in ["checkpoint", "data"] {
        for file in fs::read_dir(frozen.join(directory)).unwrap().map(Result::unwrap) {
            scratch.write(
                &format!("channel/{directory}/{}", file.file_name().display()),
                fs::read(file.path()).unwrap(),
            );
        }
    }
    let dumped = concat!(
        r#"{"body":"third","headers":{"site":"north"}}"#,
        "\n",
        r#"{"body_base64":"/wA=","headers":{"site":"north"}}"#,
        "\n"
    );
    assert_eq!(scratch.run("channel dump channel"), (0, dumped.into()));
    let agent = scratch.agent("a", &flow(TAIL, FILE, ROLL));
    scratch.expect_output(b"third\n\xff\0\n");
    assert!(!agent.stop().contains("WARN"));
}
