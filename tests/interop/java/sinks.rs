//! Java sinks, with the classes in `plugins/sinks`. Each writes to a directory that has its name.

use std::fs;

use serde_json::Value;

use super::*;
use crate::support::*;

/// A take waits for so long that a test would fail, unless something hurries it.
const PATIENT: &str = "type=memory;capacity=10000;transactionCapacity=1000;keep-alive=600";
const BRISK: &str = "type=memory;capacity=10000;transactionCapacity=1000;keep-alive=1";

fn installation() -> Installation {
    Installation::new().plugin("sinks")
}

/// Each sink is a name, the settings of a channel of its own, and its own settings. All get every event.
fn side_by_side(sinks: &[(&str, &str, &str)]) -> String {
    let names = Vec::from_iter(sinks.iter().map(|(name, ..)| *name)).join(" ");
    let channels = Vec::from_iter(sinks.iter().map(|(name, ..)| format!("to-{name}"))).join(" ");
    let mut text = format!("a1.sources=r1\na1.channels={channels}\na1.sinks={names}\n");
    text += &keys("sources.r1", &format!("{TAIL};channels={channels}"));
    for (name, channel, sink) in sinks {
        text += &keys(&format!("channels.to-{name}"), channel);
        text += &keys(&format!("sinks.{name}"), &format!("channel=to-{name};{sink}"));
    }
    text
}

/// `k1` and `k2` drain one channel. With no `processor` they are in no group.
fn pair(first: &str, second: &str, processor: &str) -> String {
    let mut text = flow(TAIL, BRISK, first) + "a1.sinks=k1 k2\n";
    text += &keys("sinks.k2", &format!("channel=c1;{second}"));
    if !processor.is_empty() {
        text += &format!("a1.sinkgroups=g\n{}", keys("sinkgroups.g", &format!("sinks=k1 k2;{processor}")));
    }
    text
}

fn sink_status(scratch: &Scratch, name: &str) -> Value {
    let status = scratch.status();
    status["sinks"].as_array().unwrap().iter().find(|sink| sink["name"] == name).unwrap().clone()
}

#[track_caller]
fn expect_fault(scratch: &Scratch, name: &str, text: &str) {
    wait_for(|| match sink_status(scratch, name)["faults"].to_string() {
        faults if faults.contains(text) => Ok(()),
        faults => Err(format!("{name} has the faults {faults}")),
    });
}

#[track_caller]
fn expect_green(scratch: &Scratch) {
    wait_for(|| match scratch.run("ctl status") {
        (0, _) => Ok(()),
        (_, said) => Err(said),
    });
}

fn starts_of(scratch: &Scratch, name: &str) -> usize {
    scratch.read(&format!("{name}.life")).matches("start").count()
}

fn remove(scratch: &Scratch, name: &str) {
    fs::remove_file(scratch.path(name)).unwrap();
}

#[test]
fn sinks_of_every_habit_write_what_they_write_in_flume() {
    let configuration = side_by_side(&[
        ("marks", BRISK, "type=sinks.Lines;marksCommits=true"),
        ("insists", BRISK, "type=sinks.Odd$Insists;batchSize=5"),
        ("null", BRISK, "type=sinks.Odd$UsesNull"),
        ("threads", BRISK, "type=sinks.Odd$OwnThreads"),
        ("across", BRISK, "type=sinks.Odd$AcrossCalls"),
        ("idle", BRISK, "type=sinks.Odd$FlushesWhenIdle"),
        // Flume's memory channel would keep the changes.
        ("scribbles", FILE, "type=sinks.Odd$Scribbles"),
        ("roll", BRISK, &format!("{ROLL};runtime=java")),
    ]);
    let all = numbered(0..25);
    installation().same_on_both(&configuration, |scratch, _| {
        fs::create_dir_all(scratch.path("out")).unwrap();
        scratch.write("in/a.log", &all);
        let commits = [0..10, 10..20, 20..25].map(|numbers| numbered(numbers) + "commit\n");
        scratch.expect_output_in("marks", commits.concat());
        for directory in ["insists", "null", "across", "idle", "scribbles", "out"] {
            scratch.expect_output_in(directory, &all);
        }
        assert_eq!(scratch.expect_every_line(&["threads"], &all).len(), 25);
    });
}

#[test]
fn odd_habits_are_no_faults_and_hold_up_neither_a_pause_nor_a_stop() {
    let configuration = side_by_side(&[
        ("insists", FILE, "type=sinks.Odd$Insists"),
        ("null", BRISK, "type=sinks.Odd$UsesNull"),
        ("threads", BRISK, "type=sinks.Odd$OwnThreads"),
        ("patient", PATIENT, "type=sinks.Lines"),
    ]);
    let scratch = installation().scratch();
    let agent = installation().flumen(&scratch, &configuration);
    let jvm = expect_jvm(&agent);
    scratch.write("in/a.log", numbered(0..15));
    scratch.expect_output_in("insists", numbered(0..10));
    wait_until("a take has found nothing", || scratch.read("null.life").contains("empty"));

    // It would wait for ever for the rest of its batch.
    scratch.ctl("pause insists", 0, "");
    agent.expect_log("sink insists has not committed within 5s");
    wait_until("it has paused", || sink_status(&scratch, "insists")["phase"]["name"] == "paused");
    scratch.ctl("resume insists", 0, "");
    scratch.append("in/a.log", numbered(15..20));
    scratch.expect_output_in("insists", numbered(0..20));
    scratch.ctl("pause insists", 0, "");
    scratch.append("in/a.log", numbered(20..23));
    scratch.expect_output_in("null", numbered(0..23));
    scratch.expect_output_in("patient", numbered(0..20));

    let log = agent.stop();
    assert!(!log.contains("cannot"), "{log}");
    assert_eq!(scratch.read("patient/lines"), numbered(0..23));
    assert_eq!(scratch.read("insists.life"), "start\nstop\nstart\nstop\n");
    assert_eq!(scratch.read("threads.life"), "start\nstop\n");
    wait_until("the JVM has ended", || !is_live_jvm(jvm));
}

#[test]
fn a_sink_that_flume_gives_up_on_gets_a_new_instance_and_loses_nothing() {
    let causes = [
        ("LeavesOpen", "and it did not close its transaction"),
        ("LacksClass", "java.lang.NoClassDefFoundError"),
        ("StartsBadly", "there is no table"),
        ("NeverConnects", "java.lang.IllegalStateException"),
    ];
    let settings = causes.map(|(name, _)| (name, format!("type=sinks.Broken${name}")));
    let configuration = side_by_side(&settings.each_ref().map(|(name, sink)| (*name, BRISK, sink.as_str())));
    let scratch = installation().scratch();
    scratch.write("in/a.log", numbered(0..25));
    let agent = installation().flumen(&scratch, &configuration);
    for (index, (name, cause)) in causes.into_iter().enumerate() {
        let line = agent.expect_log(&format!("sink {name} cannot"));
        assert!(line.contains(cause), "{line}");
        scratch.expect_output_in(name, numbered(0..25));
        scratch.expect_figure(&format!("/channels/{index}/books/delivered"), 25);
    }
    expect_green(&scratch);
    assert_eq!(scratch.read("LeavesOpen.life"), "start\nstop\nstart\n");
}

#[test]
fn a_sink_that_delivers_nothing_is_never_green_and_says_why() {
    let small = "type=memory;capacity=1000;transactionCapacity=100;keep-alive=1";
    let configuration = side_by_side(&[
        ("swallows", BRISK, "type=sinks.Broken$Swallows"),
        ("backs", BRISK, "type=sinks.Broken$BacksOff"),
        ("tells", small, "type=sinks.Broken$Tells;batchSize=101"),
        ("greedy", small, "type=sinks.Odd$Insists;batchSize=101"),
        ("busy", BRISK, "type=sinks.Odd$Busy"),
        // These two stay in `process` as long as the one before, and are not hung.
        ("blocks", BRISK, "type=sinks.Odd$Blocks"),
        ("insists", BRISK, "type=sinks.Odd$Insists;batchSize=201"),
    ]);
    let scratch = installation().scratch();
    let flags = ["swallows.down", "backs.down", "busy.busy"];
    for flag in flags {
        scratch.write(flag, "");
    }
    scratch.write("in/a.log", numbered(0..200));
    let agent = installation().flumen(&scratch, &configuration);
    expect_fault(&scratch, "swallows", "and threw nothing");
    expect_fault(&scratch, "tells", "its batch size is 101, but the transactionCapacity of to-tells is 100");
    expect_fault(&scratch, "greedy", "more than 100 events at once");
    expect_fault(&scratch, "backs", "it takes none of the events that wait");
    expect_fault(&scratch, "busy", "process has hung for over 10s at sinks.Lines.sleep");
    scratch.ctl("head to-busy --json", 0, r#""out_with":"busy""#);

    for flag in flags {
        remove(&scratch, flag);
    }
    scratch.write("a.conf", configuration.replace("transactionCapacity=100\n", "transactionCapacity=101\n"));
    scratch.ctl("reload", 0, "");
    for name in ["swallows", "backs", "tells", "busy"] {
        scratch.expect_output_in(name, numbered(0..200));
        wait_until("its fault is over", || sink_status(&scratch, name)["faults"] == Value::Array(Vec::new()));
    }
    scratch.expect_output_in("greedy", numbered(0..101));
    scratch.expect_every_line(&["blocks"], &numbered(0..200));
    let log = agent.log();
    assert!(!log.contains("sink blocks cannot") && !log.contains("sink insists cannot"), "{log}");
}

#[test]
fn a_poison_event_stalls_at_the_head_until_it_is_skipped_and_can_be_replayed() {
    let scratch = installation().scratch();
    scratch.write("k1.picky", "");
    scratch.write("in/a.log", numbered(0..13) + "poison ivy\n" + &numbered(13..30));
    let agent = installation().flumen(&scratch, &flow(TAIL, BRISK, "type=sinks.Lines"));
    scratch.expect_output_in("k1", numbered(0..13));
    expect_fault(&scratch, "k1", "cannot digest poison ivy");
    assert!(!agent.log().contains("poison ivy"));
    wait_until("it is skipped", || scratch.run("ctl skip c1 --yes").0 == 0);
    scratch.expect_output_in("k1", numbered(0..30));
    scratch.ctl("dirty", 0, "an operator moved it");

    wait_until("it is refused", || scratch.ctl("dirty replay", 1, "").contains("IllegalArgumentException"));
    remove(&scratch, "k1.picky");
    wait_until("it is replayed", || scratch.run("ctl dirty replay").1.contains("1 delivered"));
    scratch.expect_output_in("k1", numbered(0..30) + "poison ivy\n");
    scratch.expect_figure("/channels/0/books/dirty", 1);
    scratch.expect_figure("/sinks/0/counters/delivered", 30);
    scratch.expect_figure("/sinks/0/counters/replayed", 1);
    // It had committed before it failed, and might have been holding events.
    assert_eq!(starts_of(&scratch, "k1"), 1);
}

#[test]
fn an_operator_can_tap_and_pause_it_and_call_its_events_back() {
    let scratch = installation().scratch();
    let agent = installation().flumen(&scratch, &flow(TAIL, BRISK, "type=sinks.Odd$Busy"));
    let mut tap = scratch.command(FLUMEN);
    tap.args(["ctl", "tap", "k1", "--regex", "07$", "--wait"]);
    let tap = Process::spawn("ctl tap", tap);
    tap.expect_log("searching what passes");
    scratch.write("in/a.log", numbered(0..20));
    tap.expect_log("line 000000007");
    scratch.expect_output_in("k1", numbered(0..20));

    // The pause waits for the transaction that is open, and for no spare.
    scratch.write("k1.busy", "");
    scratch.append("in/a.log", numbered(20..100));
    scratch.expect_figure("/channels/0/books/in_flight", 10);
    scratch.ctl("pause k1", 0, "");
    remove(&scratch, "k1.busy");
    wait_until("it has paused", || sink_status(&scratch, "k1")["phase"]["name"] == "paused");
    assert_eq!(scratch.read("k1/lines"), numbered(0..30));
    scratch.expect_figure("/channels/0/books/queued", 70);

    scratch.write("k1.busy", "");
    scratch.ctl("resume k1", 0, "");
    scratch.expect_figure("/channels/0/books/in_flight", 10);
    kill_jvm(&agent);
    wait_until("it has started again", || starts_of(&scratch, "k1") == 2);
    scratch.expect_figure("/channels/0/books/in_flight", 10);
    scratch.ctl("reset c1 --to latest", 0, "Moves 70 events");
    scratch.ctl("reset c1 --to latest --confirm c1", 0, "70 events");
    remove(&scratch, "k1.busy");
    wait_until("they are replayed", || scratch.run("ctl dirty replay").1.contains("70 delivered"));
    scratch.expect_output_in("k1", numbered(0..100));
}

#[test]
fn a_busy_sink_keeps_only_what_it_has_taken_from_another() {
    let scratch = installation().scratch();
    scratch.write("k1.busy", "");
    let _agent = installation().flumen(&scratch, &pair("type=sinks.Odd$Busy", ROLL, ""));
    scratch.ctl("pause k2", 0, "");
    wait_until("it has paused", || sink_status(&scratch, "k2")["phase"]["name"] == "paused");
    scratch.write("in/a.log", numbered(0..50));
    wait_until("it has events", || scratch.run("ctl head c1 --json").1.contains(r#""out_with":"k1""#));
    scratch.ctl("resume k2", 0, "");
    scratch.expect_output(numbered(10..50));
    remove(&scratch, "k1.busy");
    scratch.expect_output_in("k1", numbered(0..10));
}

/// Appends lines at each look until `directory` has got more, and gives how many lines there are then.
fn feed_until_it_reaches(scratch: &Scratch, directory: &str, mut lines: u64) -> u64 {
    let before = scratch.output(directory).len();
    wait_until(directory, || {
        scratch.append("in/a.log", numbered(lines..lines + 10));
        lines += 10;
        scratch.output(directory).len() > before
    });
    lines
}

#[test]
fn a_group_fails_over_to_a_built_in_sink_and_returns_as_in_flume() {
    let processor =
        "processor.type=failover;processor.priority.k1=9;processor.priority.k2=1;processor.maxpenalty=300";
    installation().same_on_both(&pair("type=sinks.Lines", ROLL, processor), |scratch, _| {
        scratch.write("in/a.log", numbered(0..50));
        scratch.expect_output_in("k1", numbered(0..50));
        scratch.write("k1.down", "");
        scratch.append("in/a.log", numbered(50..100));
        assert_eq!(scratch.expect_every_line(&["out"], &numbered(50..100)).len(), 50);
        remove(scratch, "k1.down");
        let lines = feed_until_it_reaches(scratch, "k1", 100);
        assert_eq!(scratch.expect_every_line(&["k1", "out"], &numbered(0..lines)).len() as u64, lines);
    });
}

#[test]
fn a_group_balances_between_a_java_sink_and_a_built_in_one_as_in_flume() {
    let configuration = pair("type=sinks.Lines", ROLL, "processor.type=load_balance");
    installation().same_on_both(&configuration, |scratch, _| {
        let mut lines = 0;
        for directory in ["k1", "out", "k1", "out"] {
            lines = feed_until_it_reaches(scratch, directory, lines);
        }
        assert_eq!(scratch.expect_every_line(&["k1", "out"], &numbered(0..lines)).len() as u64, lines);
    });
}

#[test]
fn exec_sink_answers_once_the_class_has_committed_and_does_not_wait_for_a_full_batch() {
    let scratch = installation().scratch();
    scratch.write("one", "first");
    scratch.write("two", "second");
    let arguments = "exec-sink --sink-type sinks.Lines --sink-name k1 one two --timeout";
    let (status, said) = installation().run(&scratch, &format!("{arguments} 80"));
    assert_eq!(status, 0, "{said}");
    assert_eq!(scratch.read("k1/lines"), "first\nsecond\n");
    assert_eq!(scratch.read("k1.life"), "start\nstop\n");

    scratch.write("k1.down", "");
    let (status, said) = installation().run(&scratch, &format!("{arguments} 3"));
    assert_eq!(status, 1, "{said}");
    assert_eq!(scratch.read("k1/lines"), "first\nsecond\n");

    remove(&scratch, "k1.down");
    scratch.write("k1.unclosable", "");
    let (status, said) = installation().run(&scratch, &format!("{arguments} 80"));
    assert!(status == 1 && said.contains("may not have written all that it had committed"), "{said}");
}
