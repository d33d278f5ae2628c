//! The promises of every source that can read again. Kafka is librdkafka's mock here, and DataHub our emulator.

use std::fs;
use std::ops::Range;
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use serde_json::{Value, json};

use crate::support::*;

macro_rules! for_every_source {
    ($($promise:ident),*) => {$(
        mod $promise {
            use super::*;
            for_every_source!(@ $promise: taildir, spooldir, trail, datahub, kafka);
        }
    )*};
    (@ $promise:ident: $($source:ident),*) => {$(
        #[test]
        fn $source() {
            let scratch = Scratch::new();
            super::$promise(&scratch, &Input::new(stringify!($source), &scratch));
        }
    )*};
}

for_every_source!(
    a_kill_loses_nothing_that_was_only_in_memory,
    kills_in_mid_flow_lose_and_repeat_nothing,
    what_is_stored_and_not_safe_is_held_back_after_a_kill_and_repeated_after_a_reset,
    a_kill_repeats_little_where_nothing_keeps_origins,
    a_stop_in_mid_flow_repeats_nothing,
    stops_with_the_sink_down_repeat_nothing,
    a_state_directory_that_is_lost_after_a_stop_costs_no_event,
    a_reload_that_restarts_the_source_repeats_nothing_that_is_queued,
    a_removed_source_saves_what_is_delivered_later_and_lets_go,
    a_source_that_is_removed_and_brought_back_repeats_nothing_that_is_queued,
    a_reset_replays_or_skips_and_can_be_undone_after_a_restart,
    an_input_keeps_its_id_and_changes_its_epoch_only_at_a_reset
);

fn a_kill_loses_nothing_that_was_only_in_memory(scratch: &Scratch, input: &Input) {
    input.write(0..500);
    let agent = scratch.agent_with("a", &flow(&input.source(100), MEMORY, &dead_sink()), WITH_METRICS);
    agent.expect_metric("CHANNEL.c1", "ChannelSize", 500);
    // What is not safe yet is lag. A trail takes more bytes for an event than a line does.
    let (metric, least) = match input {
        Input::Datahub(_) | Input::Kafka(_) => ("flumen_source_lag_records{", 500.0),
        _ => ("flumen_source_lag_bytes{", numbered(0..500).len() as f64),
    };
    wait_for(|| match agent.sample(metric) {
        Some(lag) if (least..least * 20.0).contains(&lag) => Ok(()),
        lag => Err(format!("{metric} is {lag:?}")),
    });
    agent.kill();
    let _agent = scratch.agent("a", &flow(&input.source(100), MEMORY, ROLL));
    scratch.expect_output(numbered(0..500));
}

fn kills_in_mid_flow_lose_and_repeat_nothing(scratch: &Scratch, input: &Input) {
    let written = interrupt_in_mid_flow(scratch, input, Process::kill);
    let _agent = scratch.agent("a", &flow(&input.source(1000), MEMORY, ROLL));
    scratch.expect_output(numbered(0..written));
}

fn what_is_stored_and_not_safe_is_held_back_after_a_kill_and_repeated_after_a_reset(
    scratch: &Scratch,
    input: &Input,
) {
    input.write(0..500);
    let agent = scratch.agent("a", &never_safe(&input.lone_source(100)));
    scratch.expect_output(numbered(0..500));
    agent.kill();
    input.write(500..510);
    let _agent = scratch.agent("a", &never_safe(&input.lone_source(70)));
    scratch.expect_output(numbered(0..510));
    reset(scratch, "oldest");
    scratch.expect_output(numbered(0..510).repeat(2));
}

fn a_kill_repeats_little_where_nothing_keeps_origins(scratch: &Scratch, input: &Input) {
    const IN_FLIGHT: usize = 1000;
    let port = free_port();
    let _collector = scratch.agent("b", &flow(&rpc_source("thrift", port), MEMORY, ROLL));
    let channel = format!("{MEMORY};capacity={IN_FLIGHT}");
    // The bound must not rest on how often the source saves.
    let source = input.lone_source(500).replace("writePosInterval=1;", "writePosInterval=600000;");
    let configuration = flow(&source, &channel, &rpc_sink("thrift", port));
    input.write(0..15_000);
    let agent = scratch.agent("a", &configuration);
    scratch.expect_output(numbered(0..15_000));
    agent.kill();
    input.write(15_000..15_001);
    let _agent = scratch.agent("a", &configuration);
    let repeats = scratch.expect_every_line(&["out"], &numbered(0..15_001)).len() - 15_001;
    assert!(repeats <= IN_FLIGHT + 10_000, "{repeats} events were repeated");
}

fn a_stop_in_mid_flow_repeats_nothing(scratch: &Scratch, input: &Input) {
    let stop = |agent: Process| assert!(agent.stop().contains("stopped with 0 events left"));
    let written = interrupt_in_mid_flow(scratch, input, stop);
    let _agent = scratch.agent("a", &flow(&input.source(1000), MEMORY, ROLL));
    scratch.expect_output(numbered(0..written));
}

fn stops_with_the_sink_down_repeat_nothing(scratch: &Scratch, input: &Input) {
    for end in [500, 700] {
        input.write(if end == 500 { 0..500 } else { 500..700 });
        stop_holding(scratch, input, end);
    }
    input.write(700..710);
    let agent = scratch.agent("a", &flow(&input.source(100), MEMORY, ROLL));
    scratch.expect_output(numbered(0..710));
    agent.stop();
    scratch.expect_output(numbered(0..710));
}

fn a_state_directory_that_is_lost_after_a_stop_costs_no_event(scratch: &Scratch, input: &Input) {
    input.write(0..500);
    stop_holding(scratch, input, 500);
    fs::remove_dir_all(scratch.path("a.state")).unwrap();
    let _agent = scratch.agent("a", &flow(&input.source(100), MEMORY, ROLL));
    scratch.expect_output(numbered(0..500));
}

fn stop_holding(scratch: &Scratch, input: &Input, events: u64) {
    let options = format!("{WITH_METRICS} --drain-timeout 0");
    let agent = scratch.agent_with("a", &flow(&input.source(100), MEMORY, &dead_sink()), &options);
    agent.expect_metric("CHANNEL.c1", "ChannelSize", events);
    assert!(agent.stop().contains(&format!("stopped with {events} events left")));
}

/// Goes on until two runs have been ended with lines still to come. Returns how many lines there are.
fn interrupt_in_mid_flow(scratch: &Scratch, input: &Input, interrupt: impl Fn(Process)) -> u64 {
    let (mut written, mut interruptions) = (0, 0);
    while interruptions < 2 {
        assert!(written < 200_000, "every run had finished before it was ended");
        input.write(written..written + 10_000);
        written += 10_000;
        let before = scratch.output("out").len();
        let agent = scratch.agent("a", &flow(&input.source(7), "type=memory", ROLL));
        wait_until("more is delivered", || scratch.output("out").len() > before + 1000);
        interrupt(agent);
        let last_line = numbered(written - 1..written);
        interruptions += u32::from(!scratch.output("out").ends_with(last_line.as_bytes()));
    }
    written
}

fn a_reload_that_restarts_the_source_repeats_nothing_that_is_queued(scratch: &Scratch, input: &Input) {
    input.write(0..500);
    let agent = scratch.agent_with("a", &flow(&input.source(100), "type=memory", &dead_sink()), WITH_METRICS);
    agent.expect_metric("CHANNEL.c1", "ChannelSize", 1);
    reload(scratch, &flow(&input.source(50), MEMORY, ROLL));
    scratch.expect_output(numbered(0..500));
    agent.stop();
    scratch.expect_output(numbered(0..500));
}

fn a_removed_source_saves_what_is_delivered_later_and_lets_go(scratch: &Scratch, input: &Input) {
    input.write(0..500);
    let without_source = |sink: &str| flow(&input.source(100), MEMORY, sink) + "a1.sources=\n";
    let dead_sink = dead_sink();
    let agent = scratch.agent_with("a", &flow(&input.source(100), MEMORY, &dead_sink), WITH_METRICS);
    agent.expect_metric("CHANNEL.c1", "ChannelSize", 500);
    let holds = |part: &str| agent.open_files().iter().any(|file| file.contains(part));
    reload(scratch, &without_source(&dead_sink));
    wait_until("its input is closed", || !holds("/in/a.log") && !holds("/in/tr0") && !holds("inotify"));
    reload(scratch, &without_source(ROLL));
    agent.expect_log("source r1 has saved its last positions");
    wait_until("its lock is gone", || !holds(".flumen-owner"));

    input.write(500..510);
    reload(scratch, &flow(&input.source(100), MEMORY, ROLL));
    scratch.expect_output(numbered(0..510));
}

fn a_reset_replays_or_skips_and_can_be_undone_after_a_restart(scratch: &Scratch, input: &Input) {
    let configuration = flow(&input.source(100), MEMORY, ROLL);
    let mut expected = String::new();
    let mut expect = |numbers: Range<u64>| {
        expected += &numbered(numbers);
        scratch.expect_output(&expected);
        wait_until("they are safe", || {
            let books = &status(scratch)["channels"][0]["books"];
            books["queued"] == 0 && books["in_flight"] == 0
        });
    };
    input.write(0..10);
    let agent = scratch.agent("a", &configuration);
    expect(0..10);
    let (code, refusal) = scratch.run("ctl reset r1 --to undo");
    assert!(code == 1 && refusal.contains("has made no reset"), "{refusal}");
    reset(scratch, "oldest");
    expect(0..10);

    assert_eq!(scratch.run("ctl pause r1").0, 0);
    input.write(10..20);
    reset(scratch, "latest");
    assert_eq!(scratch.run("ctl resume r1").0, 0);
    input.write(20..30);
    expect(20..30);
    agent.stop();

    let _agent = scratch.agent("a", &configuration);
    input.write(30..40);
    expect(30..40);
    reset(scratch, "undo");
    expect(10..40);
}

fn an_input_keeps_its_id_and_changes_its_epoch_only_at_a_reset(scratch: &Scratch, input: &Input) {
    input.write(0..500);
    // The channel takes a part and makes it safe, so that the input stays under way.
    let configuration =
        flow(&input.source(50), &format!("{FILE};capacity=100;transactionCapacity=50"), &dead_sink());
    let id_and_epoch = || {
        let position = wait_for(|| match status(scratch)["sources"][0]["positions"][0].clone() {
            position if position["end"].is_u64() => Ok(position),
            position => Err(format!("the position is {position}")),
        });
        (position["id"].as_str().unwrap().to_owned(), position["epoch"].as_u64().unwrap())
    };
    let agent = scratch.agent_with("a", &configuration, WITH_METRICS);
    agent.expect_metric("CHANNEL.c1", "ChannelSize", 51);
    let first = id_and_epoch();
    agent.stop();
    let _agent = scratch.agent("a", &configuration);
    assert_eq!(id_and_epoch(), first);
    reset(scratch, "oldest");
    wait_until("a new epoch", || id_and_epoch().1 != first.1);
    assert_eq!(id_and_epoch().0, first.0);
}

fn a_source_that_is_removed_and_brought_back_repeats_nothing_that_is_queued(
    scratch: &Scratch,
    input: &Input,
) {
    let settings =
        input.source(100) + if matches!(input, Input::Datahub(_)) { ";datahub.shard.ids=0" } else { "" };
    let stuck = flow(&settings, MEMORY, &dead_sink());
    input.write(0..10);
    let agent = scratch.agent_with("a", &stuck, WITH_METRICS);
    agent.expect_metric("CHANNEL.c1", "ChannelSize", 10);
    reload(scratch, &format!("{stuck}a1.sources=\n"));
    reload(scratch, &stuck);
    input.write(10..20);
    agent.expect_metric("CHANNEL.c1", "ChannelSize", 20);
    reload(scratch, &flow(&settings, MEMORY, ROLL));
    scratch.expect_output(numbered(0..20));
}

#[test]
fn the_first_releases_undo_of_a_trail_is_taken_over() {
    let scratch = Scratch::new();
    let input = Input::new("trail", &scratch);
    let name = "a.state/trail-r1-tr.json";
    let saved = || serde_json::from_str::<Value>(&scratch.read(name)).unwrap();
    read_and_stop(&scratch, &input, 0..4);
    let undo = saved()["position"].clone();
    read_and_stop(&scratch, &input, 4..10);
    scratch.write(name, json!({"version": 1, "position": saved()["position"], "undo": undo}).to_string());
    expect_undo_to_the_fifth_line(&scratch, &input);
}

#[test]
fn the_first_releases_undo_of_a_kafka_group_is_taken_over() {
    let scratch = Scratch::new();
    let input = Input::new("kafka", &scratch);
    let Input::Kafka(cluster) = &input else { unreachable!() };
    read_and_stop(&scratch, &input, 0..10);
    let file = json!({"version": 1, "brokers": cluster.bootstrap_servers(), "group": "flume", "undo": {"lines-0": 4}});
    scratch.write("a.state/kafka-reset-source-r1.json", file.to_string());
    expect_undo_to_the_fifth_line(&scratch, &input);
}

#[test]
fn the_first_releases_undo_of_a_subscription_is_taken_over_and_damage_to_it_stops_nothing() {
    let scratch = Scratch::new();
    let input = Input::new("datahub", &scratch);
    let Input::Datahub(hub) = &input else { unreachable!() };
    let checksum =
        crc32c::crc32c(format!("lab/blobs at {} lab", hub.url().replace("http://", "")).as_bytes());
    let name = format!("a.state/datahub-{checksum:08x}.json");
    scratch.write(&name, "{");
    read_and_stop(&scratch, &input, 0..10);
    scratch.write(&name, r#"{"start_time":null,"undo":{"0":{"Sequence":3,"Timestamp":0}},"version":1}"#);
    expect_undo_to_the_fifth_line(&scratch, &input);
}

fn read_and_stop(scratch: &Scratch, input: &Input, numbers: Range<u64>) {
    input.write(numbers.clone());
    let agent = scratch.agent("a", &flow(&input.source(100), MEMORY, ROLL));
    scratch.expect_output(numbered(0..numbers.end));
    agent.stop();
}

/// Ten lines have been read. The undo must outlast a run that saves further positions.
fn expect_undo_to_the_fifth_line(scratch: &Scratch, input: &Input) {
    fs::remove_dir_all(scratch.path("a.state/checkpoints")).unwrap();
    read_and_stop(scratch, input, 10..12);
    let _agent = scratch.agent("a", &flow(&input.source(100), MEMORY, ROLL));
    reset(scratch, "undo");
    scratch.expect_output(numbered(0..12) + &numbered(4..12));
}

fn status(scratch: &Scratch) -> Value {
    serde_json::from_str(&scratch.run("ctl status --json").1).unwrap_or_default()
}

#[track_caller]
fn reload(scratch: &Scratch, configuration: &str) {
    scratch.write("a.conf", configuration);
    let (code, said) = scratch.run("ctl reload");
    assert_eq!(code, 0, "{said}");
}

/// A member of a group can reset it only once it has joined.
#[track_caller]
fn reset(scratch: &Scratch, target: &str) {
    wait_for(|| match scratch.run(&format!("ctl reset r1 --to {target} --confirm r1")) {
        (0, _) => Ok(()),
        (_, refusal) => Err(refusal),
    });
}

/// What a source reads, as numbered lines.
enum Input<'a> {
    Taildir(&'a Scratch),
    Spooldir(&'a Scratch),
    Trail(&'a Scratch),
    Datahub(Hub<'a>),
    Kafka(MockCluster<'static, DefaultProducerContext>),
}

impl<'a> Input<'a> {
    fn new(source: &str, scratch: &'a Scratch) -> Self {
        match source {
            "taildir" => Self::Taildir(scratch),
            "spooldir" => Self::Spooldir(scratch),
            "trail" => {
                scratch.write("in/tr000000000", Scribe::of_lines().take());
                Self::Trail(scratch)
            }
            "datahub" => Self::Datahub(scratch.hub("lab/blobs", "--shards 1")),
            _ => {
                let cluster = MockCluster::new(1).unwrap();
                cluster.create_topic("lines", 1, 1).unwrap();
                Self::Kafka(cluster)
            }
        }
    }

    /// Sessions are short, so that a group soon forgets a member that was killed.
    fn source(&self, batch_size: usize) -> String {
        match self {
            Self::Taildir(_) => format!("{TAIL};writePosInterval=1;batchSize={batch_size}"),
            Self::Spooldir(_) => {
                format!("type=spooldir;spoolDir=in;settleTime=0;pollDelay=50;batchSize={batch_size}")
            }
            Self::Trail(_) => format!("type=trail;trail=in/tr;{AS_LINES};batchSize={batch_size}"),
            Self::Datahub(hub) => hub.source(&format!(
                "datahub.autoCommit=false;datahub.sessionTimeout=6;datahub.batchSize={batch_size}"
            )),
            Self::Kafka(cluster) => format!(
                "type={KAFKA_SOURCE};kafka.bootstrap.servers={};kafka.topics=lines;batchSize={batch_size};\
                 kafka.consumer.auto.offset.reset=earliest;kafka.consumer.session.timeout.ms=4000;\
                 kafka.consumer.heartbeat.interval.ms=300",
                cluster.bootstrap_servers()
            ),
        }
    }

    /// DataHub's reader joins no group, and commits as rarely as it does by default.
    fn lone_source(&self, batch_size: usize) -> String {
        match self {
            Self::Datahub(hub) => hub.source(&format!("datahub.shard.ids=0;datahub.batchSize={batch_size}")),
            _ => self.source(batch_size),
        }
    }

    fn write(&self, numbers: Range<u64>) {
        let lines = numbered(numbers.clone());
        match self {
            Self::Taildir(scratch) => scratch.append("in/a.log", lines),
            Self::Spooldir(scratch) => {
                scratch.write("in/.new", lines);
                scratch.rename("in/.new", &format!("in/{:09}", numbers.start));
            }
            Self::Trail(scratch) => {
                let rows = numbers.start as u32..numbers.end as u32;
                scratch.append("in/tr000000000", Scribe::default().lines(rows).take());
            }
            Self::Datahub(hub) => drop(hub.run_on("write", &lines)),
            Self::Kafka(cluster) => {
                let producer: BaseProducer = ClientConfig::new()
                    .set("bootstrap.servers", cluster.bootstrap_servers())
                    .create()
                    .unwrap();
                for line in lines.lines() {
                    producer.send(BaseRecord::<(), _>::to("lines").payload(line)).unwrap();
                }
                producer.flush(Duration::from_secs(60)).unwrap();
            }
        }
    }
}
