//! The HDFS sink on the local disk. The interop suite has it on a cluster.

use std::io::Read;

use crate::support::*;

fn sink(scratch: &Scratch, settings: &str) -> String {
    format!(
        "{NO_ROLLS};hdfs.fileType=DataStream;hdfs.path=file://{}/out;{settings}",
        scratch.root().display()
    )
}

fn is_finished(scratch: &Scratch) -> bool {
    let files = scratch.tree("out");
    !files.is_empty() && files.keys().all(|name| !name.ends_with(".tmp"))
}

fn gunzipped(path: &std::path::Path) -> String {
    let mut text = String::new();
    flate2::read::MultiGzDecoder::new(std::fs::File::open(path).unwrap()).read_to_string(&mut text).unwrap();
    text
}

#[test]
fn timers_close_a_file_without_another_event_and_say_why() {
    for timer in ["rollInterval", "idleTimeout"] {
        let scratch = Scratch::new();
        scratch.write("in/a.log", "one\n");
        let settings = sink(&scratch, &format!("hdfs.{timer}=1"));
        let agent = scratch.agent_with("a", &flow(TAIL, MEMORY, &settings), WITH_METRICS);
        agent.expect_log(&format!("with 1 event in 4 B ({timer})"));
        assert!(is_finished(&scratch) && scratch.output("out") == b"one\n");
        assert!(agent.get("/prometheus").contains(&format!("name=\"k1\",reason=\"{timer}\"}} 1\n")));
    }
}

#[test]
fn after_kills_under_load_every_gzip_file_is_whole_and_every_line_is_there_once() {
    let (scratch, lines) = (Scratch::new(), 60_000);
    let configuration = flow(TAIL, MEMORY, &sink(&scratch, "hdfs.fileType=CompressedStream;hdfs.codeC=gzip"));
    for round in 0..3 {
        scratch.append("in/a.log", numbered(round * lines / 3..(round + 1) * lines / 3));
        let agent = scratch.agent_with("a", &configuration, WITH_METRICS);
        agent.expect_metric("SINK.k1", "EventDrainSuccessCount", 1000);
        agent.kill();
    }
    let agent = scratch.agent("a", &configuration);
    agent.expect_log("(recovery)");
    let end = format!("\"pos\":{},", numbered(0..lines).len());
    wait_until("all is delivered", || scratch.read("state/positions.json").contains(&end));
    agent.stop();
    assert!(
        is_finished(&scratch)
            && scratch.files("a.state/open-files/k1").iter().all(|path| path.extension().is_none())
    );
    let found = String::from_iter(scratch.files("out").iter().map(|path| gunzipped(path)));
    let tally = Tally::of(&numbered(0..lines), "", &found);
    assert!(tally.is_exact(), "{tally}");
}

#[test]
fn a_write_that_fails_half_way_leaves_no_torn_line() {
    let scratch = Scratch::new();
    scratch.write("in/a.log", numbered(0..400));
    let agent = scratch.agent_after("ulimit -f 8", "a", &flow(TAIL, MEMORY, &sink(&scratch, "")));
    agent.expect_log("File too large");
    wait_until("all is delivered", || scratch.read("state/positions.json").contains("\"pos\":6000,"));
    agent.stop();
    assert!(is_finished(&scratch));
    scratch.expect_output(numbered(0..400));
}

#[test]
fn events_without_a_timestamp_warn_once_and_unreadable_ones_are_dirty() {
    let (scratch, port) = (Scratch::new(), free_port());
    let settings = sink(&scratch, "hdfs.filePrefix=%Y;hdfs.timeZone=GMT-1");
    let agent = scratch.agent("a", &flow(&rpc_source("avro", port), MEMORY, &settings));
    let mut client = AvroClient::new(connect(port));
    for (headers, line) in
        [(&[("timestamp", "0")][..], "old"), (&[], "now"), (&[("timestamp", "soon")], "bad"), (&[], "now")]
    {
        client.send(headers, line).unwrap();
        assert!(client.answer().unwrap());
    }
    wait_until("both are counted", || scratch.status()["sinks"][0]["counters"]["unstamped"] == 2);
    assert_eq!(agent.stop().matches("has no timestamp header").count(), 1);
    let files = scratch.tree("out");
    assert!(files.keys().next().unwrap().starts_with("1969."));
    assert_eq!(files.into_values().collect::<String>(), "old\nnow\nnow\n");
    assert!(scratch.read("a.state/dirty.jsonl").contains(r#""field":"timestamp","value":"soon""#));
}

#[test]
fn a_path_without_a_scheme_goes_where_core_site_says() {
    let (scratch, port) = (Scratch::new(), free_port());
    scratch.site("etc/hadoop/core-site.xml", &format!("fs.defaultFS=hdfs://127.0.0.1:{port}"));
    scratch.site("conf/core-site.xml", "fs.defaultFS=s3a://bucket");
    let configuration = flow(TAIL, MEMORY, &format!("{NO_ROLLS};hdfs.path=out"));
    for (variable, options, expected) in [
        ("HADOOP_HOME=.", "", "cannot write to out: Connection refused"),
        ("HADOOP_CONF_DIR=etc/hadoop", "", "cannot write to out: Connection refused"),
        ("HADOOP_HOME=.", "--conf conf", "fs.defaultFS is `s3a://bucket`, which has the scheme `s3a`"),
        ("HADOOP_HOME=", "", "writes to the local disk"),
    ] {
        let mut command = scratch.command("/usr/bin/env");
        command.args(["-i", variable, FLUMEN]);
        scratch.agent_through(command, "a", &configuration, options).expect_log(expected);
    }
}

#[test]
fn the_example_files_logs_by_the_hour() {
    let scratch = Scratch::new();
    scratch.write("logs/app.log", numbered(0..500));
    let mut command = scratch.command(FLUMEN);
    command.args(["agent", "-n", "a1", "-f", concat!(env!("CARGO_MANIFEST_DIR"), "/conf/tail-to-hdfs.conf")]);
    command.args([
        "-Dflume.root.logger=INFO,console",
        &format!("-Dlake=file://{}/out", scratch.root().display()),
    ]);
    let agent = Process::spawn("a1", command);
    wait_until("all is delivered", || scratch.read("state/positions.json").contains("\"pos\":7500,"));
    assert!(!agent.stop().contains("WARN"));
    let names: Vec<_> = scratch.tree("out").into_keys().collect();
    assert!(
        names.iter().all(|name| name.starts_with("day=") && name.contains("/hour=") && name.ends_with(".gz"))
    );
    let text: String = names.iter().map(|name| gunzipped(&scratch.path(&format!("out/{name}")))).collect();
    assert_eq!(text, numbered(0..500));
}
