use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::*;

fn reader(hub: &Hub, settings: &str, directory: &str) -> String {
    flow(&hub.source(settings), MEMORY, &format!("{ROLL};sink.directory={directory}"))
}

/// The present as `startTime` has it, from a second that begins after this call.
fn next_second() -> String {
    let second = jiff::Timestamp::from_second(jiff::Timestamp::now().as_second() + 1).unwrap();
    wait_until("the next second", || jiff::Timestamp::now() >= second);
    second.strftime("%Y-%m-%d %H:%M:%S").to_string()
}

#[test]
fn records_become_events_with_the_plug_ins_headers_in_every_form_on_the_wire() {
    let forms = ["datahub.compressType=LZ4", "datahub.enablePb=false;datahub.compressType=DEFLATE"];
    for form in forms {
        let scratch = Scratch::new();
        let hub = scratch.hub("lab/rows", "--columns id:BIGINT,name:STRING,rate:DOUBLE");
        hub.run_on("write", &"1,,10000000000\n2,null,0.5\n".repeat(20));
        let sink = format!("{ROLL};sink.serializer=header_and_text");
        let agent = scratch.agent_with("a", &flow(&hub.source(form), MEMORY, &sink), WITH_METRICS);
        agent.expect_metric("SINK.k1", "EventDrainSuccessCount", 40);
        assert_eq!(
            ["EventReceivedCount", "EventAcceptedCount"].map(|key| agent.metric("SOURCE.r1", key)),
            [40, 40]
        );
        let output = String::from_utf8(scratch.output("out")).unwrap();
        let pattern = r"^\{Cursor=\w{32}, Sequence=0, ShardId=0, Timestamp=\d{13}\} 1,,1.0E10\n.*Sequence=1,.* 2,null,0.5\n";
        assert!(regex::Regex::new(pattern).unwrap().is_match(&output), "{output}");
    }
}

#[test]
fn a_clean_stop_commits_what_was_delivered_and_a_reload_repeats_nothing() {
    let scratch = Scratch::new();
    let hub = scratch.hub("lab/blobs", "");
    // With these, only a commit and a leave at the stop let the next run go on in time.
    let patient = "datahub.offsetCommitTimeout=3600;datahub.sessionTimeout=3600";
    hub.run_on("write", &numbered(0..10));
    let agent = scratch.agent("a", &reader(&hub, patient, "out"));
    scratch.expect_output(numbered(0..10));
    scratch.write("a.conf", reader(&hub, &format!("{patient};datahub.batchSize=7"), "out"));
    agent.signal(Signal::HUP);
    wait_until("the restart", || agent.log().matches("source r1 started").count() == 2);
    hub.run_on("write", &numbered(10..20));
    scratch.expect_output(numbered(0..20));
    agent.stop();

    hub.run_on("write", &numbered(20..30));
    let _agent = scratch.agent("a", &reader(&hub, patient, "out"));
    scratch.expect_output(numbered(0..30));
}

#[test]
fn what_was_only_queued_in_memory_is_never_committed() {
    for auto_commit in [true, false] {
        let scratch = Scratch::new();
        let hub = scratch.hub("lab/blobs", "");
        hub.run_on("write", &numbered(0..10));
        let source = hub.source(&format!("datahub.autoCommit={auto_commit};datahub.offsetCommitTimeout=1"));
        let stuck = flow(&source, MEMORY, &rpc_sink("avro", free_port()));
        let agent = scratch.agent_with("a", &stuck, &format!("{WITH_METRICS} --drain-timeout 1"));
        agent.expect_metric("SOURCE.r1", "EventAcceptedCount", 10);
        agent.stop();
        let _agent = scratch.agent("a", &reader(&hub, "", "out"));
        scratch.expect_output(numbered(0..10));
    }
}

#[test]
fn children_are_read_after_their_parents_in_a_group_and_with_fixed_shards() {
    for settings in ["", "datahub.shard.ids=0,1,2,3"] {
        let scratch = Scratch::new();
        let hub = scratch.hub("lab/blobs", "");
        hub.run_on("write", &numbered(0..500));
        hub.run("split 0");
        hub.run_on("write --shard 2", &numbered(500..1000));
        hub.run("merge 1 2");
        hub.run_on("write", &numbered(1000..1010));
        let _agent = scratch.agent("a", &reader(&hub, &format!("{settings};datahub.batchSize=20"), "out"));
        scratch.expect_output(numbered(0..1010));
    }
}

#[test]
fn fixed_shards_are_the_only_ones_read_and_a_missing_one_is_named() {
    let scratch = Scratch::new();
    let hub = scratch.hub("lab/blobs", "--shards 2");
    hub.run_on("write", "even\nodd\neven\nodd\n");
    let agent = scratch.agent("a", &reader(&hub, "datahub.shard.ids=1", "out"));
    scratch.expect_output("odd\nodd\n");
    assert!(agent.stop().contains("took shard 1\n"));
    scratch.agent("a", &reader(&hub, "datahub.shard.ids=1,7", "out")).expect_log("it has no shard 7");
    scratch
        .agent("a", &reader(&hub, "datahub.subId=other", "out"))
        .expect_log("the subscription does not exist");
}

#[test]
fn shards_move_to_a_reader_that_joins_and_back_when_it_leaves_without_a_repeat() {
    let scratch = Scratch::new();
    let hub = scratch.hub("lab/blobs", "--shards 4");
    let patient = "datahub.offsetCommitTimeout=3600;datahub.sessionTimeout=3600";
    hub.run_on("write", &numbered(0..100));
    let _first = scratch.agent("a", &reader(&hub, patient, "a"));
    scratch.expect_every_line(&["a"], &numbered(0..100));
    let second = scratch.agent("b", &reader(&hub, patient, "b"));
    second.expect_shards("took", &["2", "3"]);
    hub.run_on("write", &numbered(100..200));
    scratch.expect_every_line(&["a", "b"], &numbered(0..200));
    second.stop();
    hub.run_on("write", &numbered(200..300));
    assert_eq!(scratch.expect_every_line(&["a", "b"], &numbered(0..300)).len(), 300);
    assert_eq!(scratch.output("b").len(), numbered(0..50).len());
}

#[test]
fn two_sources_lose_nothing_when_one_is_killed_and_a_shard_splits_under_load() {
    let scratch = Scratch::new();
    let hub = scratch.hub("lab/blobs", "--shards 4");
    let settings = "datahub.sessionTimeout=3;datahub.offsetCommitTimeout=1";
    let survivor = scratch.agent("a", &reader(&hub, settings, "a"));
    let victim = scratch.agent("b", &reader(&hub, settings, "b"));
    let sink = hub.component("serializer=BLOB;datahub.batchTimeout=0;datahub.batchSize=20");
    let _writer = scratch.agent("w", &flow(TAIL, MEMORY, &sink));
    let is_over = AtomicBool::new(false);
    let written = std::thread::scope(|scope| {
        let load = scope.spawn(|| {
            let rounds = (0..100_000).step_by(40).take_while(|_| !is_over.load(Ordering::Relaxed));
            rounds.fold(0, |_, first| {
                scratch.append("in/a.log", numbered(first..first + 40));
                // This sets the pace of the load, and nothing waits on it.
                std::thread::sleep(std::time::Duration::from_millis(40));
                first + 40
            })
        });
        wait_until("both to deliver", || {
            ["a", "b"].iter().all(|directory| !scratch.output(directory).is_empty())
        });
        hub.run("split 1");
        victim.kill();
        survivor.expect_shards("took", &["4", "5"]);
        is_over.store(true, Ordering::Relaxed);
        load.join().unwrap()
    });
    hub.run_on("write --shard 4", "last of 4\n");
    hub.run_on("write --shard 5", "last of 5\n");
    scratch.expect_every_line(&["a", "b"], &(numbered(0..written) + "last of 4\nlast of 5\n"));
}

#[test]
fn start_time_resets_once_for_each_value_and_another_reader_follows() {
    let scratch = Scratch::new();
    let hub = scratch.hub("lab/blobs", "--shards 2");
    hub.run_on("write", "old 0\nold 1\n");
    let time = next_second();
    hub.run_on("write", "new 0\nnew 1\n");
    let other = scratch.agent("other", &reader(&hub, "datahub.shard.ids=1", "other"));
    scratch.expect_output_in("other", "old 1\nnew 1\n");
    let start = |time: &str| {
        let configuration = reader(&hub, &format!("datahub.shard.ids=0;datahub.startTime={time}"), "out");
        scratch.agent_with("a", &configuration, "-Duser.timezone=UTC")
    };

    let agent = start(&time);
    scratch.expect_output("new 0\n");
    other.expect_log("follows a reset");
    scratch.expect_output_in("other", "old 1\nnew 1\nnew 1\n");
    agent.stop();

    hub.run_on("write", "later\n");
    let agent = start(&time);
    scratch.expect_output("new 0\nlater\n");
    agent.stop();
    let agent = start("2020-01-01 00:00:00");
    scratch.expect_output("new 0\nlater\nold 0\nnew 0\nlater\n");
    agent.stop();
    start("2999-01-01 00:00:00").expect_log("is in the future");
}

#[test]
fn reading_goes_on_after_an_outage() {
    let scratch = Scratch::new();
    let hub = scratch.hub("lab/blobs", "");
    hub.run_on("write", "before\n");
    let agent = scratch.agent("a", &reader(&hub, "datahub.retryTimes=0;datahub.sessionTimeout=3600", "out"));
    scratch.expect_output("before\n");
    hub.run("inject outage");
    agent.expect_log("cannot read shard 0 of lab/blobs");
    hub.run("heal");
    hub.run_on("write", "after\n");
    scratch.expect_output("before\nafter\n");
    let is_over = |line: &str| line.contains("recovered after") && line.contains(": shard 0 of");
    wait_until("the recovery", || agent.log().lines().any(is_over));
}

#[test]
fn a_reset_elsewhere_repeats_and_a_topic_that_is_made_again_is_new() {
    let scratch = Scratch::new();
    let hub = scratch.hub_at(free_port(), "lab/blobs", "--shards 1");
    let source = hub.source("datahub.shard.ids=0");
    let mut expected = String::new();
    let mut run_until = |numbers| {
        let agent = scratch.agent("a", &never_safe(&source));
        expected += &numbered(numbers);
        scratch.expect_output(&expected);
        agent.kill();
    };
    hub.run_on("write", &numbered(0..10));
    run_until(0..10);

    // The offset stays as it was, before the first record.
    let resetting = format!("{source};datahub.startTime=2020-01-01 00:00:00");
    let other = scratch.agent("b", &flow(&resetting, MEMORY, &dead_sink()));
    other.expect_log("for datahub.startTime");
    other.kill();
    run_until(0..10);

    // The second time the topic has the same version of its offset, and perhaps the same time of creation.
    let mut hub = hub;
    for numbers in [10..20, 20..30] {
        hub.process.kill();
        hub = scratch.hub_at(hub.port, "lab/blobs", "--shards 1");
        hub.run_on("write", &numbered(numbers.clone()));
        run_until(numbers);
    }
}
