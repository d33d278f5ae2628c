//! `exec-sink`, as NiFi's ExecuteStreamCommand and InvokeHTTP use it.

use crate::support::*;

const FILE_ROLL: &str = "--sink-type file_roll --flume-configuration sink.properties";
const HDFS: &str = "--sink-type HDFS --flume-configuration sink.properties";
const AVRO: &str = "--sink-type avro --flume-configuration sink.properties";
const STREAM: &str = "Content-Type: application/flowfile-v3\r\n";
const WITH_HEADERS: &str = "sink.directory=out;sink.serializer=HEADER_AND_TEXT";

fn configured(settings: &str) -> Scratch {
    let scratch = Scratch::new();
    configure(&scratch, settings);
    scratch
}

fn configure(scratch: &Scratch, settings: &str) {
    let settings = settings.replace("OUT", &format!("file://{}/out", scratch.root().display()));
    scratch.write("sink.properties", keys("sinks.sink-1", &settings).replace("a1.", "tier1."));
}

fn text_files(path: &str) -> String {
    format!("hdfs.path=OUT/{path};hdfs.fileType=DataStream;hdfs.rollCount=0;hdfs.rollSize=0")
}

/// A FlowFile with one attribute, as part of a v3 stream.
fn packed(key: &str, value: &str, content: &str) -> Vec<u8> {
    let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
    [
        b"NiFiFF3\0\x01",
        &text(key)[..],
        &text(value),
        &(content.len() as u64).to_be_bytes(),
        content.as_bytes(),
    ]
    .concat()
}

#[test]
fn files_standard_input_and_streams_become_events_with_their_attributes() {
    let scratch = configured(WITH_HEADERS);
    scratch.write("one", "two\nlines");
    scratch.write("stream", [packed("team", "own", "a"), packed("nifi.size", "99", "")].concat());
    let arguments = format!("{FILE_ROLL} --attribute team=x=y --attribute nifi.id=7 one - stream");
    assert_eq!(scratch.exec_sink(&arguments, "piped"), (0, String::new()));
    let expected = "{nifi.id=7, nifi.size=9, team=x=y} two\nlines\n{nifi.id=7, nifi.size=5, team=x=y} piped\n\
        {nifi.id=7, nifi.size=1, team=own} a\n{nifi.id=7, nifi.size=0, team=x=y} \n";
    assert_eq!(String::from_utf8(scratch.output("out")).unwrap(), expected);

    let (status, said) = scratch.exec_sink("--sink-type logger --format plain", "NiFiFF3");
    assert!(status == 0 && said.contains("headers:{nifi.size=7} body: 4E 69"), "{said}");
}

#[test]
fn bad_input_and_bad_settings_fail_with_the_reason_and_deliver_nothing() {
    let scratch = configured(WITH_HEADERS);
    scratch.write("ten", "0123456789");
    scratch.write("pasted", "a1.sinks.k1.hdfs.path = /flume/events a1.sinks.k1.hdfs.filePrefix = events-\n");
    scratch.write("named", "\u{feff}a1.sinks.k1.sink.directory = out\r\n");
    let cut = [packed("k", "v", "whole"), packed("k", "v", "cut")[..20].to_vec()].concat();
    for (arguments, input, expected) in [
        (format!("{FILE_ROLL} ten absent"), &b""[..], "cannot take absent: No such file"),
        (FILE_ROLL.into(), &cut, "FlowFile 2, from byte 28: the stream ends within it"),
        (format!("{FILE_ROLL} --format flowfile-v3 ten"), b"", "does not begin with NiFiFF3"),
        (format!("{FILE_ROLL} --max-flowfile-bytes 9 ten"), b"", "larger than 9 B (--max-flowfile-bytes)"),
        (format!("{FILE_ROLL} --max-flowfile-bytes 4"), &cut[..28], "larger than 4 B (--max-flowfile-bytes)"),
        (format!("{FILE_ROLL} --max-total-bytes 19 ten ten"), b"", "larger than 19 B (--max-total-bytes)"),
        (format!("{FILE_ROLL} /dev/zero"), b"", "(--max-flowfile-bytes)"),
        (format!("{FILE_ROLL} --attribute team"), b"", "KEY=VALUE"),
        ("--sink-type file_roll".into(), b"", "--flume-configuration: error: `tier1.sinks.sink-1.sink."),
        ("--sink-type hfds".into(), b"", "the nearest built-in is `hdfs`"),
        (
            "--sink-type hdfs --agent-name a1 --sink-name k1 --flume-configuration pasted".into(),
            b"",
            "pasted:1: error: `a1.sinks.k1.hdfs.path` has `a1.sinks.k1.hdfs.filePrefix` in its value",
        ),
        (
            "--sink-type file_roll --flume-configuration named".into(),
            b"",
            "give --agent-name a1 --sink-name k1",
        ),
    ] {
        let (status, said) = scratch.exec_sink(&arguments, input);
        assert!(status == 1 && said.contains(expected), "{arguments}: {said}");
    }
    assert!(scratch.files("out").is_empty());
}

#[test]
fn a_rejection_a_dead_peer_and_an_endless_input_are_failures() {
    let scratch = configured(&text_files("%Y"));
    let stream = [packed("timestamp", "0", "good"), packed("timestamp", "noon", "bad")].concat();
    let (status, said) = scratch.exec_sink(&format!("{HDFS} --state-dir state"), stream);
    assert!(status == 1 && said.contains("rejected 1 of 2 FlowFiles: the timestamp header is not"), "{said}");
    assert_eq!(scratch.tree("out").into_values().collect::<String>(), "good\n");
    assert!(scratch.tree("state").is_empty());

    configure(&scratch, &format!("hostname=127.0.0.1;port={}", free_port()));
    let (status, said) = scratch.exec_sink(&format!("{AVRO} --timeout 3"), "x");
    let last = said.lines().last().unwrap();
    assert!(status == 1 && last.contains("not delivered within 3s: sink-1 cannot connect to"), "{said}");

    let mut child = scratch.start_exec_sink("--sink-type null --timeout 1");
    let _open = child.stdin.take();
    let output = child.wait_with_output().unwrap();
    assert!(
        !output.status.success() && String::from_utf8_lossy(&output.stderr).contains("the input did not end")
    );
}

#[test]
fn concurrent_runs_collide_on_nothing() {
    for (arguments, settings) in
        [(HDFS, text_files("") + ";hdfs.rollCount=1"), (FILE_ROLL, "sink.directory=out".into())]
    {
        let scratch = configured(&settings.replace("hdfs.rollCount=0;", ""));
        let lines = numbered(0..80);
        let flowfiles: Vec<_> = lines.lines().map(|line| packed("k", "v", line)).collect();
        std::thread::scope(|scope| {
            for some in flowfiles.chunks(10) {
                scope.spawn(|| {
                    assert_eq!(
                        scratch.exec_sink(&format!("{arguments} --timeout 90"), some.concat()),
                        (0, String::new())
                    )
                });
            }
        });
        let files = scratch.tree("out");
        assert!(files.keys().all(|name| !name.ends_with(".tmp")));
        let mut found: Vec<_> = files.values().flat_map(|text| text.lines()).collect();
        found.sort_unstable();
        assert_eq!(found, lines.lines().collect::<Vec<_>>());
    }
}

#[test]
fn posts_are_answered_after_delivery_with_statuses_that_tell_retry_from_failure() {
    let scratch = configured(&(text_files("%{tableName}") + ";serializer=HEADER_AND_TEXT"));
    let port = free_port();
    let limits = "--max-flowfile-bytes 10 --max-total-bytes 100 --timeout 90";
    let agent = scratch.listening_sink(port, &format!("{HDFS} {limits} {WITH_METRICS}"));
    let delivered = |table: &str| String::from_utf8(scratch.output(&format!("out/{table}"))).unwrap();

    let headers = "TABLENAME: users\r\nnifi.id: 7\r\nAuthorization: Basic c2VjcmV0\r\nUser-Agent: NiFi\r\n";
    assert_eq!(invoke_http(port, headers, "plain"), (200, String::new()));
    assert_eq!(delivered("users"), "{nifi.id=7, nifi.size=5, tableName=users} plain\n");
    let stream = [packed("tableName", "orders", "a"), packed("tableName", "orders", "b")].concat();
    assert_eq!(invoke_http(port, STREAM, &stream).0, 200);
    assert_eq!(delivered("orders"), "{nifi.size=1, tableName=orders} a\n{nifi.size=1, tableName=orders} b\n");

    for (headers, body, status, cause) in [
        (STREAM, &b"plain"[..], 400, "does not begin with NiFiFF3"),
        ("", &[b'x'; 11], 413, "10 B"),
        (STREAM, &packed("k", "v", "0123456789a"), 413, "10 B"),
        (STREAM, &stream.repeat(2), 413, "100 B"),
        ("Content-Encoding: gzip\r\n", b"x", 415, "compressed"),
        ("tableName: ../up\r\n", b"x", 422, "climbs out of its directory"),
    ] {
        let answer = invoke_http(port, headers, body);
        assert!(answer.0 == status && answer.1.contains(cause), "{answer:?}");
    }
    agent.expect_metric("SINK.sink-1", "EventDrainSuccessCount", 3);
    agent.stop();
    assert!(scratch.tree("out").keys().all(|name| !name.ends_with(".tmp")));
}

#[test]
fn a_post_that_is_told_to_retry_is_withdrawn_and_a_reload_mends_the_sink() {
    let (scratch, port) = (configured("sink.directory=blocked/out"), free_port());
    scratch.write("blocked", "");
    let agent = scratch.listening_sink(port, &format!("{FILE_ROLL} --timeout 1"));
    agent.expect_log("cannot write to blocked/out");
    let (status, cause) = invoke_http(port, "", "first");
    assert!(
        status == 503 && cause.contains("sink-1 cannot write to blocked/out: Not a directory"),
        "{cause}"
    );

    configure(&scratch, "sink.directory=out");
    agent.expect_log("applied the change to sink-1");
    wait_until("a post is delivered", || invoke_http(port, "", "second").0 == 200);
    assert!(scratch.output("out").starts_with(b"second\n"));
    wait_until("the books show it", || {
        scratch.status()["channels"][0]["books"]["withdrawn"].as_u64() >= Some(1)
    });
}

#[test]
fn what_can_have_no_effect_gets_a_warning() {
    let scratch = configured(&text_files("%{host}"));
    let (status, said) = scratch.exec_sink(&format!("{HDFS} --dirty-limit 5"), "x");
    assert_eq!((status, said.as_str()), (0, "warning: --dirty-limit has no effect without --listen\n"));
    scratch.listening_sink(free_port(), HDFS).expect_log("uses `host`, which is a header of HTTP itself");
}

#[test]
fn a_line_is_a_row_without_its_end_and_a_sink_that_retries_by_itself_gives_its_cause() {
    let scratch = Scratch::new();
    let hub = scratch.hub("lab/rows", "--columns id:BIGINT,name:STRING");
    configure(&scratch, &hub.component("serializer=DELIMITED;serializer.fieldnames=id,name"));
    let arguments = "--sink-type datahub --flume-configuration sink.properties";
    assert_eq!(scratch.exec_sink(arguments, "1,a\r\n"), (0, String::new()));
    assert_eq!(hub.run("read"), "[\"1\",\"a\"]\n");

    hub.run("inject throttle");
    let (status, said) = scratch.exec_sink(&format!("{arguments} --timeout 5"), "2,b");
    let last = said.lines().last().unwrap();
    assert!(status == 1 && last.contains("not delivered") && last.contains("throttling"), "{said}");
}
