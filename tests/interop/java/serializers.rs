//! Java serializers in our hdfs and file_roll sinks.

use std::collections::BTreeMap;
use std::io::Read;

use super::*;
use crate::support::*;

/// A file_roll sink. The settings are the serializer's.
fn rolled(directory: &str, settings: &str) -> String {
    format!("{ROLL};sink.directory={directory};{}", table("sink.serializer", settings))
}

fn in_hdfs(path: &str, settings: &str, more: &str) -> String {
    format!("{NO_ROLLS};hdfs.path={path};hdfs.fileType=DataStream;{};{more}", table("serializer", settings))
}

fn table(key: &str, settings: &str) -> String {
    let own = settings.split_whitespace().map(|setting| format!(";{key}.{setting}"));
    format!("{key}=formats.Table$Builder;{key}.title=t{}", own.collect::<String>())
}

/// Each of the sinks gets every line, with its number in the header `n`, and the last digit of that in `d`.
fn fan_out(sinks: &[String]) -> String {
    let list = |letter| (0..sinks.len()).map(|index| format!("{letter}{index} ")).collect::<String>();
    let mut text = format!("a1.sources=r\na1.channels={}\na1.sinks={}\n", list('c'), list('k'));
    let numbers = "type=regex_extractor;regex=([0-9]+([0-9]));serializers=n d;serializers.n.name=n;serializers.d.name=d";
    text += &keys("sources.r", &format!("{TAIL};channels={};interceptors=i", list('c')));
    text += &keys("sources.r.interceptors.i", numbers);
    for (index, sink) in sinks.iter().enumerate() {
        text += &keys(&format!("channels.c{index}"), &format!("{MEMORY};keep-alive=1"));
        text += &keys(&format!("sinks.k{index}"), &format!("channel=c{index};{sink}"));
    }
    text
}

/// In the order in which they were made, without Hadoop's checksums.
fn contents(scratch: &Scratch, directory: &str) -> Vec<Vec<u8>> {
    let files = scratch.files(directory).into_iter().filter(|path| path.extension() != Some("crc".as_ref()));
    files.map(|path| std::fs::read(path).unwrap_or_default()).collect()
}

fn texts(scratch: &Scratch, directory: &str) -> Vec<String> {
    contents(scratch, directory).into_iter().map(|bytes| String::from_utf8(bytes).unwrap()).collect()
}

fn delivered(agent: &Process, sinks: usize, events: u64) {
    for index in 0..sinks {
        agent.expect_metric(&format!("SINK.k{index}"), "EventDrainSuccessCount", events);
    }
}

fn with_formats() -> Installation {
    Installation::new().plugin("formats").options(WITH_METRICS)
}

#[test]
fn files_are_those_that_flume_writes() {
    let sinks = [
        rolled("out/rolled", "syncIntervalBytes=never"),
        in_hdfs("out/count", "buffer=flushed", "hdfs.rollCount=80"),
        in_hdfs("out/size", "", "hdfs.rollSize=500"),
        in_hdfs("out/many", "", "hdfs.filePrefix=%{d}"),
        // Flume has finished the stream by the time of a trailer, and fails to close the file.
        in_hdfs("out/gzip", "trailer=none", "hdfs.fileType=CompressedStream;hdfs.codeC=gzip"),
        in_hdfs("out/avro", "compressionCodec=deflate", "serializer=formats.Lengths$Builder"),
    ];
    let port = free_port();
    let installation = with_formats().jars("hadoop").options(&format!("-Dflume.monitoring.port={port}"));
    let mut outputs = Vec::new();
    for start in [Installation::flume, Installation::flumen] {
        let scratch = installation.scratch();
        scratch.write("in/a.log", numbered(0..200));
        let mut agent = start(&installation, &scratch, &fan_out(&sinks));
        wait_for(|| {
            let metrics = http_request(port, "GET /metrics", "").1;
            let done = metrics.matches(r#""EventDrainSuccessCount":"200""#).count();
            if done == sinks.len() { Ok(()) } else { Err(metrics) }
        });
        agent.signal(Signal::TERM);
        agent.wait();
        let plain =
            ["rolled", "count", "size", "many"].map(|name| (name, texts(&scratch, &format!("out/{name}"))));
        outputs.push((BTreeMap::from(plain), gunzip(&scratch), lengths(&scratch)));
    }
    assert_eq!(outputs[0], outputs[1], "Flume is on the left");
    let (plain, gzip, lengths) = &outputs[1];
    assert_eq!(lengths.len(), 200);
    assert_eq!(*gzip, format!("<t>\n{}", numbered(0..200)));
    assert_eq!([plain["count"].len(), plain["many"].len()], [3, 10]);
    assert!(plain["size"].len() > 1);
}

fn gunzip(scratch: &Scratch) -> String {
    let mut text = String::new();
    let file = contents(scratch, "out/gzip").concat();
    flate2::read::MultiGzDecoder::new(&file[..]).read_to_string(&mut text).unwrap();
    text
}

fn lengths(scratch: &Scratch) -> Vec<apache_avro::types::Value> {
    let file = contents(scratch, "out/avro").concat();
    apache_avro::Reader::new(&file[..]).unwrap().map(Result::unwrap).collect()
}

#[test]
fn an_event_that_throws_is_dirty_and_leaves_nothing_in_the_file_unless_all_throw() {
    let sinks = [
        rolled("out/direct", ""),
        in_hdfs("out/flushed", "buffer=flushed", ""),
        in_hdfs("out/held", "buffer=held holdsBack=true", ""),
        // Its first file gets only events that throw.
        in_hdfs("out/small", "", "hdfs.rollCount=2"),
    ];
    let installation = with_formats();
    let scratch = installation.scratch();
    scratch.write("in/a.log", "bad-private\nbad-private\none\ntorn-private\ntwo\n");
    let agent = installation.flumen(&scratch, &fan_out(&sinks));
    delivered(&agent, sinks.len(), 2);
    scratch.append("in/a.log", "bad-private\n");
    wait_until("each sink has rejected four", || scratch.read("a.state/dirty.jsonl").lines().count() == 16);
    assert!(scratch.read("a.state/dirty.jsonl").contains("java.io.IOException: cannot write bad-private"));

    scratch.write("broken", "");
    scratch.append("in/a.log", "three\n");
    for index in 0..sinks.len() {
        agent.expect_log(&format!("k{index} cannot write to out/"));
    }
    scratch.rename("broken", "mended");
    delivered(&agent, sinks.len(), 3);
    assert!(!agent.stop().contains("private"));

    assert_eq!(scratch.read("a.state/dirty.jsonl").lines().count(), 16);
    for directory in ["out/direct", "out/flushed", "out/held", "out/small"] {
        let files = texts(&scratch, directory);
        assert_eq!(files, ["<t>\none\ntwo\n</2>\n", "<t>\nthree\n</1>\n"], "{directory}");
    }
}

#[test]
fn events_that_are_held_back_are_not_delivered_until_their_file_is_closed() {
    let sinks = [
        rolled("out/rolled", "buffer=held"),
        in_hdfs("out/hdfs", "buffer=held", ""),
        // It only leaves an event out, and its trailer is always the same.
        in_hdfs("out/filter", "trailer=fixed", ""),
    ];
    let installation = with_formats();
    let scratch = installation.scratch();
    let lines = |numbers| format!("{}skip\n", numbered(numbers));
    scratch.write("in/a.log", lines(0..20));
    let agent = installation.flumen(&scratch, &fan_out(&sinks));
    delivered(&agent, sinks.len(), 21);
    let first = format!("<t>\n{}</20>\n", numbered(0..20));
    assert_eq!([texts(&scratch, "out/rolled"), texts(&scratch, "out/hdfs")], [[first.clone()], [first]]);
    agent.expect_log("k1 has a serializer that holds events back");

    scratch.append("in/a.log", lines(20..40));
    wait_until("each has a second file", || {
        ["out/rolled", "out/hdfs", "out/filter"].iter().all(|directory| scratch.files(directory).len() == 2)
    });
    scratch.expect_every_line(&["out/filter"], &numbered(0..40));
    kill_jvm(&agent);
    delivered(&agent, sinks.len(), 42);
    assert!(!agent.log().contains("k2 has a serializer that holds"));
    agent.kill();
    for directory in ["out/rolled", "out/hdfs"] {
        assert_eq!(texts(&scratch, directory)[1..], [format!("<t>\n{}</20>\n", numbered(20..40))]);
    }
}

#[test]
fn a_file_outlives_its_serializer_in_every_codec() {
    let installation = with_formats();
    let scratch = installation.scratch();
    let cluster = scratch.cluster(SMALL_JVM, &[]);
    let codecs = ["gzip", "default", "bzip2", "snappy", "lz4", "lzo", "lzop"];
    let mut sinks = vec![rolled("out", ""), in_hdfs(&cluster.url("/plain"), "buffer=flushed", "")];
    for codec in codecs {
        let compressed = format!("hdfs.fileType=CompressedStream;hdfs.codeC={codec}");
        sinks.push(in_hdfs(&cluster.url(&format!("/{codec}")), "", &compressed));
    }
    let configuration = fan_out(&sinks);
    scratch.write("in/a.log", numbered(0..10));
    let agent = installation.flumen(&scratch, &configuration);
    delivered(&agent, sinks.len(), 10);
    kill_jvm(&agent);
    scratch.append("in/a.log", numbered(10..20));
    delivered(&agent, sinks.len(), 20);
    agent.expect_log("cannot write the trailer of");
    let length = numbered(0..20).len();
    wait_until("the position is saved", || {
        scratch.read("state/positions.json").contains(&format!("\"pos\":{length}"))
    });
    let jvm = expect_jvm(&agent);
    agent.kill();
    wait_until("the JVM has followed the agent", || !is_live_jvm(jvm));

    scratch.append("in/a.log", numbered(20..30));
    let agent = installation.flumen(&scratch, &configuration);
    delivered(&agent, sinks.len(), 10);
    agent.stop();
    let expected = [
        format!("<t>\n{}", numbered(0..10)),
        format!("<t>\n{}", numbered(10..20)),
        format!("<t>\n{}</10>\n", numbered(20..30)),
    ];
    assert_eq!(texts(&scratch, "out"), expected);
    for name in codecs.into_iter().chain(["plain"]) {
        let files = cluster.read(&format!("/{name}"));
        assert!(!files.keys().any(|name| name.ends_with(".tmp")), "{files:?}");
        assert_eq!(Vec::from_iter(files.into_values()), expected, "{name}");
    }
}

#[test]
fn a_serializer_that_hangs_is_replaced_and_one_that_refuses_its_settings_is_found_by_check() {
    let installation = with_formats();
    let scratch = installation.scratch();
    scratch.write("in/a.log", "hang\none\n");
    let configuration = fan_out(&[in_hdfs("out", "", "hdfs.callTimeout=4000")]);
    let agent = installation.flumen(&scratch, &configuration);
    agent.expect_log("the serializer formats.Table$Builder: no reply within");
    delivered(&agent, 1, 2);
    agent.stop();
    assert_eq!(texts(&scratch, "out"), ["<t>\nhang\none\n</2>\n"]);

    let (status, said) = installation.run(&scratch, "try -f a.conf in/a.log");
    assert!(status == 0 && said.contains("whether the Java serializer takes an event"), "{said}");
    scratch.write("a.conf", configuration.replace("title", "name"));
    let (status, said) = installation.run(&scratch, "check --load -f a.conf");
    assert!(status == 1 && said.contains("a table needs a title"), "{said}");
}

#[test]
fn hundreds_of_files_are_open_at_once() {
    let installation = with_formats();
    let scratch = installation.scratch();
    scratch.write("in/a.log", numbered(0..300).repeat(2));
    let agent = installation.flumen(&scratch, &fan_out(&[in_hdfs("out", "", "hdfs.filePrefix=%{n}")]));
    delivered(&agent, 1, 600);
    agent.stop();
    let file = |number| format!("<t>\n{}</2>\n", numbered(number..number + 1).repeat(2));
    assert_eq!(texts(&scratch, "out"), Vec::from_iter((0..300).map(file)));
}

#[test]
fn events_that_spoil_a_held_file_do_not_hold_up_the_batches_before_them() {
    let installation = with_formats();
    let scratch = installation.scratch();
    scratch.write("in/a.log", format!("{}torn1\n{}torn2\n", numbered(0..750), numbered(750..1500)));
    let agent = installation.flumen(&scratch, &fan_out(&[in_hdfs("out", "buffer=held", "")]));
    delivered(&agent, 1, 1500);
    assert_eq!(texts(&scratch, "out").concat().matches("line").count(), 1500);
    scratch.expect_every_line(&["out"], &numbered(0..1500));
    wait_until("both are dirty", || scratch.read("a.state/dirty.jsonl").lines().count() == 2);
}

#[test]
fn a_serializer_that_writes_most_of_each_event_and_keeps_the_rest_is_found_to_hold_back() {
    let scratch = with_formats().scratch();
    // Longer than the class's buffer, so each write brings bytes.
    let line = format!("{}\n", "x".repeat(100));
    scratch.write("in/a.log", &line);
    let agent = with_formats().flumen(&scratch, &fan_out(&[rolled("out", "buffer=held")]));
    scratch.expect_figure("/channels/0/books/delivered", 1);
    kill_jvm(&agent);
    assert!(texts(&scratch, "out").concat().contains(&line), "{:?}", texts(&scratch, "out"));
}
