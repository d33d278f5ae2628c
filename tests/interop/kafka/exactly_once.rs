//! The sink with a `transactional.id`. The tests' reader, like any of librdkafka's, sees only what is committed.

use std::ops::Range;
use std::time::Duration;

use super::*;

fn transactional(brokers: &KafkaClient, topic: &str) -> String {
    sink(brokers, &format!("kafka.topic={topic};kafka.producer.transactional.id={topic}"))
}

/// Waits for the numbers, and requires each to be there once. Returns them in the order of their partitions.
#[track_caller]
fn expect_once(brokers: &KafkaClient, topic: &str, numbers: Range<u64>) -> Vec<u64> {
    let found = wait_for(|| {
        let mut found = Vec::new();
        brokers.scan(topic, |record| found.push(record.text().rsplit(' ').next().unwrap().parse().unwrap()));
        let distinct = HashSet::<u64>::from_iter(found.iter().copied());
        assert_eq!(found.len() - distinct.len(), 0, "repeats in {topic}");
        match numbers.clone().filter(|number| !distinct.contains(number)).count() {
            0 => Ok(found),
            missing => Err(format!("{topic} lacks {missing} of {numbers:?}")),
        }
    });
    assert_eq!(found.len(), numbers.count(), "{topic} has others too");
    found
}

/// Appends to three files for as long as `faults` runs, and counts the lines.
fn write_during(scratch: &Scratch, faults: impl FnOnce() + Send) -> u64 {
    std::thread::scope(|scope| {
        let faults = scope.spawn(faults);
        let mut written = 0;
        while !faults.is_finished() {
            scratch.append(&format!("in/{}.log", written / 50 % 3), numbered(written..written + 50));
            written += 50;
            std::thread::sleep(Duration::from_millis(10));
        }
        faults.join().unwrap();
        written
    })
}

/// They arrive behind anything that is sent again. Returns the new count.
fn append_last_lines(scratch: &Scratch, written: u64) -> u64 {
    for file in 0..3 {
        scratch.append(&format!("in/{file}.log"), numbered(written + file..written + file + 1));
    }
    written + 3
}

fn kills_or(usual: usize) -> usize {
    std::env::var("FLUMEN_KILLS").map_or(usual, |kills| kills.parse().unwrap())
}

fn expect_commit(count: &impl Fn() -> u64) {
    let before = count();
    wait_until("more is committed", || count() > before + 100);
}

#[test]
fn kills_under_load_lose_and_repeat_nothing() {
    let broker = &*BROKER.get();
    let scratch = Scratch::new();
    let topics = ["killed-memory", "killed-file"];
    for topic in topics {
        broker.create_topic(topic, 3, &[]);
    }
    let configuration = flows(&[
        [&tail("1.json"), MEMORY, &transactional(broker, topics[0])],
        [&tail("2.json"), FILE, &transactional(broker, topics[1])],
    ]);
    let written = write_during(&scratch, || {
        for kill in 0..kills_or(4) {
            let agent = scratch.agent("a", &configuration);
            for name in ["k1", "k2"] {
                agent.expect_log(&format!("{name} connected to"));
            }
            // Every other kill comes right after a commit, when the sink's channel is least likely to know of it.
            expect_commit(&broker.counter(topics[kill / 2 % 2]));
            std::thread::sleep(Duration::from_millis(kill as u64 % 2 * fastrand::u64(..300)));
            agent.kill();
        }
    });
    let _agent = scratch.agent("a", &configuration);
    let written = append_last_lines(&scratch, written);
    for topic in topics {
        expect_once(broker, topic, 0..written);
    }
}

/// A second channel never delivers, so no position is saved, and each start reads everything again.
#[test]
fn hundreds_of_files_that_are_read_again_are_held_back_unless_the_topic_is_new() {
    let cluster = &*CLUSTER.get();
    let scratch = Scratch::new();
    cluster.place_topic("reread", "12 23", &[]);
    for file in 0..300 {
        scratch.write(&format!("in/{file}.log"), numbered(file * 10..file * 10 + 10));
    }
    let configuration = flows(&[
        [&format!("{TAIL};channels=c1 c2"), MEMORY, &transactional(cluster, "reread")],
        ["", MEMORY, &dead_sink()],
    ]);
    let agent = scratch.steered_agent(&configuration, "");
    scratch.expect_figure("/channels/0/books/delivered", 3000);
    agent.kill();

    scratch.append("in/0.log", numbered(3000..3010));
    let agent = scratch.steered_agent(&configuration, "");
    scratch.expect_figure("/channels/0/books/repeats", 3000);
    expect_once(cluster, "reread", 0..3010);
    agent.kill();

    cluster.delete_topic("reread");
    cluster.place_topic("reread", "12", &[]);
    let _agent = scratch.agent("a", &configuration);
    expect_once(cluster, "reread", 0..3010);
}

#[test]
fn refused_records_are_dirty_and_the_rest_is_committed_once_and_in_order() {
    let broker = &*BROKER.get();
    let scratch = Scratch::new();
    broker.create_topic("strict", 1, &[("max.message.bytes", "20000")]);
    let large = "x".repeat(30_000) + "\n";
    let lines = [
        &*numbered(0..1050),
        &large,
        &large,
        &numbered(1050..1100),
        "to no/topic\n",
        &numbered(1100..2000),
        &large,
    ];
    scratch.write("in/a.log", lines.concat() + &numbered(2000..3000));
    let extractor = "interceptors.i.type=regex_extractor;interceptors.i.regex=^to (.+)";
    let source = format!(
        "{TAIL};interceptors=i;{extractor};interceptors.i.serializers=s;interceptors.i.serializers.s.name=topic"
    );
    let sink = transactional(broker, "strict") + ";kafka.producer.batch.size=16384";
    let agent = scratch.steered_agent(&flow(&source, MEMORY, &sink), "");
    assert!(expect_once(broker, "strict", 0..3000).is_sorted());
    scratch.expect_figure("/channels/0/books/dirty", 4);
    let dirty = scratch.read("a.state/dirty.jsonl");
    assert_eq!(["`max.message.bytes`", "not a topic's name"].map(|cause| dirty.contains(cause)), [true; 2]);
    assert!(!agent.log().contains("cannot write to"), "{}", agent.log());
}

#[test]
fn a_sink_that_is_fenced_says_so_keeps_its_events_and_leaves_the_other_alone() {
    let broker = &*BROKER.get();
    let [original, clone] = [(); 2].map(|()| Scratch::new());
    broker.create_topic("shared-id", 1, &[]);
    let configuration = flow(TAIL, FILE, &transactional(broker, "shared-id"));
    original.write("in/a.log", numbered(0..100));
    let fenced = original.agent("a", &configuration);
    expect_once(broker, "shared-id", 0..100);
    clone.write("in/a.log", numbered(100..200));
    let other = clone.agent("a", &configuration);
    expect_once(broker, "shared-id", 0..200);

    original.append("in/a.log", numbered(300..400));
    fenced.expect_log("another producer has taken the `transactional.id` shared-id");
    wait_until("it has tried again", || original.run("ctl status").1.contains(" tries"));
    clone.append("in/a.log", numbered(200..300));
    expect_once(broker, "shared-id", 0..300);
    let log = other.stop();
    assert!(!log.contains("cannot write to"), "{log}");

    fenced.kill();
    let _restarted = original.agent("a", &configuration);
    expect_once(broker, "shared-id", 0..400);
}

/// The events have no origin, so only the transactions keep them from repeating. The channel has the default size.
#[test]
fn a_pause_a_reload_and_a_stop_repeat_nothing() {
    let broker = &*BROKER.get();
    let scratch = Scratch::new();
    broker.create_topic("steered", 1, &[]);
    let configuration = flow("type=seq", "type=memory", &transactional(broker, "steered"));
    let agent = scratch.steered_agent(&configuration, "");
    let count = broker.counter("steered");
    expect_commit(&count);
    scratch.ctl("pause k1", 0, "");
    wait_until("nothing is in flight", || scratch.status()["channels"][0]["books"]["in_flight"] == 0);
    scratch.ctl("resume k1", 0, "");
    expect_commit(&count);
    scratch.append("a.conf", "\na1.sinks.k1.flumeBatchSize=50\n");
    agent.signal(Signal::HUP);
    wait_until("the sink starts again", || agent.log().matches("connected to").count() == 2);
    expect_commit(&count);
    let log = agent.stop();
    assert!(!log.contains("cannot write to"), "{log}");
    let records = broker.read("steered", 0);
    assert!(records.iter().enumerate().all(|(number, record)| record.text() == number.to_string()));
}

#[test]
fn the_coordinator_stops_and_the_agent_is_killed_while_it_is_away() {
    let cluster = &*CLUSTER.exclusive();
    let scratch = Scratch::new();
    cluster.place_topic("wandering", "123 231 312", &[]);
    let configuration = flow(TAIL, MEMORY, &transactional(cluster, "wandering"));
    let count = cluster.counter("wandering");
    let mut agent = scratch.agent("a", &configuration);
    agent.expect_log("connected to");
    let coordinator = cluster.leaders("__transaction_state")[0].unwrap();
    let written = write_during(&scratch, || {
        expect_commit(&count);
        cluster.stop_broker(coordinator);
        for _ in 0..kills_or(1) {
            expect_commit(&count);
            agent.kill();
            agent = scratch.agent("a", &configuration);
            agent.expect_log("connected to");
        }
        expect_commit(&count);
        agent.kill();
    });
    let _agent = scratch.agent("a", &configuration);
    expect_once(cluster, "wandering", 0..append_last_lines(&scratch, written));
    cluster.start_broker(coordinator);
    cluster.await_replicas();
}

/// That broker has nothing else, so no other connection tells the sinks of its return.
#[test]
fn the_broker_with_the_positions_restarts_while_one_sink_commits_and_another_connects() {
    let (cluster, scratch) = (KafkaCluster::start(), Scratch::new());
    let topics = ["committing", "connecting"];
    cluster.place_topic("__consumer_offsets", "2", &[]);
    for topic in ["__transaction_state", topics[0], topics[1]] {
        cluster.place_topic(topic, "1", &[]);
    }
    let start = |topic: &str| {
        let mut flumen = scratch.command(FLUMEN);
        // The C library overwrites what is freed, so that any later use of it crashes.
        flumen.env("MALLOC_PERTURB_", "85").env("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0");
        // Without a limit on the wait, only the commit's success ends it.
        let sink = transactional(&cluster, topic) + ";kafka.producer.delivery.timeout.ms=600000";
        scratch.agent_through(flumen, topic, &flow(&tail(&format!("{topic}.json")), MEMORY, &sink), "")
    };
    scratch.write("in/0.log", numbered(0..100));
    let committing = start(topics[0]);
    expect_once(&cluster, topics[0], 0..100);

    cluster.stop_broker(2);
    scratch.append("in/0.log", numbered(100..200));
    let connecting = start(topics[1]);
    connecting.expect_log("STALLED");
    cluster.start_broker(2);
    for (topic, agent) in topics.into_iter().zip([committing, connecting]) {
        expect_once(&cluster, topic, 0..200);
        agent.stop();
    }
}
