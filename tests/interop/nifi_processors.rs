//! NiFi's ExecuteStreamCommand and InvokeHTTP drive `exec-sink`, with the settings of docs/nifi.md.

use std::collections::BTreeMap;

use crate::shared::Shared;
use crate::support::*;

static NIFI: Shared<Nifi> = Shared::new(Nifi::start);

const SINK: &str = "--sink-type HDFS --flume-configuration sink.properties -Duser.timezone=UTC";
const TIMESTAMP: (&str, &str) = ("timestamp", "1709615229123");

/// An HDFS sink on the local disk. It files by day and `filename`, and writes each event with its headers.
fn with_sink() -> Scratch {
    let scratch = Scratch::new();
    let settings = format!(
        "hdfs.path=file://{}/%Y%m%d;hdfs.filePrefix=%{{filename}};hdfs.fileType=DataStream;serializer=header_and_text",
        scratch.absolute("out")
    );
    scratch.write("sink.properties", keys("sinks.sink-1", &settings).replace("a1.", "tier1."));
    scratch
}

/// By the path of each file, without its number.
fn written(scratch: &Scratch) -> BTreeMap<String, String> {
    let unnumbered = |(path, text): (String, String)| (path.rsplit_once('.').unwrap().0.to_owned(), text);
    scratch.tree("out").into_iter().map(unnumbered).collect()
}

#[track_caller]
fn expect_routes(routed: &Routed, relationships: &[&str]) {
    assert_eq!(Vec::from_iter(routed.keys()), relationships, "{:?}", attributes(routed));
}

fn attributes(routed: &Routed) -> Vec<&BTreeMap<String, String>> {
    routed.values().flatten().map(|flowfile| &flowfile.attributes).collect()
}

#[track_caller]
fn expect_attribute(routed: &Routed, relationship: &str, name: &str, part: &str) {
    let attributes = &routed[relationship][0].attributes;
    assert!(attributes.get(name).is_some_and(|value| value.contains(part)), "{attributes:?}");
}

/// Later properties replace earlier ones.
fn execute(scratch: &Scratch, more: &[(&str, &str)], flowfile: FlowFile) -> Routed {
    let configuration = format!("--flume-configuration={}", scratch.absolute("sink.properties"));
    let state = format!("--state-dir={}", scratch.absolute("state"));
    let properties = [
        ("Command Path", FLUMEN),
        ("Command Arguments Strategy", "Dynamic Property Arguments"),
        ("command.argument.1", "exec-sink"),
        ("command.argument.2", "--sink-type=HDFS"),
        ("command.argument.3", &configuration),
        ("command.argument.4", "--attribute=filename=${filename}"),
        ("command.argument.5", "--attribute=timestamp=${timestamp}"),
        ("command.argument.6", "-Duser.timezone=UTC"),
        ("command.argument.7", &state),
    ];
    NIFI.get().run("ExecuteStreamCommand", &[&properties, more].concat(), &[flowfile])
}

fn invoke(port: u16, more: &[(&str, &str)], flowfile: FlowFile) -> Routed {
    let url = format!("http://127.0.0.1:{port}/");
    let properties = [
        ("HTTP Method", "POST"),
        ("HTTP URL", &url),
        ("Request Header Attributes Pattern", r"timestamp|nifi\..*"),
        ("filename", "${filename}"),
        ("Socket Read Timeout", "80 secs"),
    ];
    NIFI.get().run("InvokeHTTP", &[&properties, more].concat(), &[flowfile])
}

/// One FlowFile v3 stream.
fn merged(flowfiles: &[FlowFile]) -> FlowFile {
    let count = flowfiles.len().to_string();
    let properties = [("Merge Format", "FlowFile Stream, v3"), ("Maximum Number of Entries", &count)];
    NIFI.get().run("MergeContent", &properties, flowfiles).remove("merged").unwrap().remove(0)
}

fn named(filename: &str, content: &str) -> FlowFile {
    FlowFile::new(content, &[("filename", filename), TIMESTAMP])
}

/// The sink rejects it.
fn undated() -> FlowFile {
    FlowFile::new("undated", &[("filename", "undated"), ("timestamp", "soon")])
}

fn listening(scratch: &Scratch, arguments: &str) -> (Process, u16) {
    let port = free_port();
    let process = scratch.listening_sink(port, arguments);
    connect(port);
    (process, port)
}

#[test]
fn execute_stream_command_routes_what_is_delivered_to_output_stream() {
    let scratch = &with_sink();
    let odd = "a;b \"数\".txt";
    let expressions = [
        ("command.argument.8", "--attribute=nifi.entry.date=${entryDate}"),
        ("command.argument.9", "--attribute=nifi.id=${flowFileId}"),
        ("command.argument.10", "--attribute=nifi.last.queue.date=${lastQueueDate}"),
        ("command.argument.11", "--attribute=nifi.lineage.start.date=${lineageStartDate}"),
    ];
    let routed = execute(scratch, &expressions, named(odd, "one"));
    expect_routes(&routed, &["original", "output stream"]);
    assert_eq!([&routed["original"][0].content[..], &routed["output stream"][0].content], [&b"one"[..], b""]);
    let text = &written(scratch)[&format!("20240305/{odd}")];
    for header in ["entry.date", "id", "last.queue.date", "lineage.start.date", "size"] {
        assert!(regex::Regex::new(&format!(r"nifi\.{header}=\d+")).unwrap().is_match(text), "{text}");
    }
    assert!(text.ends_with("} one\n"), "{text}");

    let routed = execute(scratch, &[], merged(&[named("b", "two"), named("c", "")]));
    expect_routes(&routed, &["original", "output stream"]);
    let written = written(scratch);
    assert!(
        written["20240305/b"].ends_with("} two\n") && written["20240305/c"].ends_with("} \n"),
        "{written:?}"
    );
}

#[test]
fn execute_stream_command_routes_a_failure_to_nonzero_status_with_its_reason() {
    let scratch = &with_sink();
    let large = named("large", &"x".repeat(1 << 20));
    let failures = [
        (&[][..], undated(), "the sink rejected 1 of 1 FlowFile"),
        (&[("command.argument.2", "--sink-type=nonsense")], large.clone(), "nonsense"),
        (&[("command.argument.8", "--max-flowfile-bytes=1000")], large, "(--max-flowfile-bytes)"),
    ];
    for (properties, flowfile, reason) in failures {
        let routed = execute(scratch, properties, flowfile);
        expect_routes(&routed, &["nonzero status", "original"]);
        expect_attribute(&routed, "nonzero status", "execution.error", reason);
        assert_eq!(routed["nonzero status"][0].content, b"");
    }

    let kept = [("Output Destination Attribute", "output")];
    for (flowfile, status) in [(undated(), "1"), (named("a", "one"), "0")] {
        let routed = execute(scratch, &kept, flowfile.clone());
        expect_routes(&routed, &["original"]);
        expect_attribute(&routed, "original", "execution.status", status);
        assert_eq!(routed["original"][0].content, flowfile.content);
    }
    assert_eq!(Vec::from_iter(written(scratch).keys()), ["20240305/a"]);
}

#[test]
fn invoke_http_routes_what_is_delivered_to_original() {
    let scratch = &with_sink();
    let (listener, port) = listening(scratch, &format!("{SINK} --timeout 70"));
    let plain = FlowFile::new("one", &[("filename", "a;b.txt"), TIMESTAMP, ("nifi.id", "7"), ("other", "x")]);
    let unusual = FlowFile::new("three", &[("filename", "数"), TIMESTAMP, ("Date", "two\nlines")]);
    for flowfile in [plain, merged(&[named("b", "two"), unusual])] {
        let routed = invoke(port, &[], flowfile);
        expect_routes(&routed, &["Original", "Response"]);
        assert_eq!(routed["Response"][0].content, b"");
    }
    listener.stop();
    let written = written(scratch);
    assert_eq!(Vec::from_iter(written.keys()), ["20240305/a;b.txt", "20240305/b", "20240305/数"]);
    let first = &written["20240305/a;b.txt"];
    assert!(first.contains("nifi.id=7") && !first.contains("other") && first.ends_with("} one\n"), "{first}");
    assert!(written["20240305/数"].contains("Date=two\nlines"), "{written:?}");
}

#[test]
fn invoke_http_routes_what_can_never_be_delivered_to_no_retry() {
    let scratch = &with_sink();
    let (listener, port) = listening(scratch, &format!("{SINK} --timeout 70 --max-flowfile-bytes 1000"));
    let damaged = FlowFile::new("NiFiFF3", &[("mime.type", "application/flowfile-v3")]);
    // It is more than the sockets hold, so the answer comes while it is still being sent.
    let large = named("large", &"x".repeat(12 << 20));
    let refusals = [
        (&[][..], undated(), "422", "the sink rejected 1 of 1"),
        (&[], merged(&[undated(), named("a", "one")]), "422", "the sink rejected 1 of 2"),
        (&[], damaged, "400", "not a FlowFile v3 stream"),
        (&[("HTTP Method", "GET")], named("get", "x"), "405", "POST or PUT"),
        (&[], large.clone(), "413", "past the limit"),
        (&[("Request Chunked Transfer-Encoding Enabled", "true")], large, "413", "past the limit"),
        (&[("Request Content-Encoding", "GZIP")], named("gzip", "x"), "415", "Request Content-Encoding"),
    ];
    for (properties, flowfile, status, cause) in refusals {
        let routed = invoke(port, properties, flowfile);
        expect_routes(&routed, &["No Retry"]);
        expect_attribute(&routed, "No Retry", "invokehttp.status.code", status);
        expect_attribute(&routed, "No Retry", "invokehttp.response.body", cause);
    }
    listener.stop();
    assert_eq!(Vec::from_iter(written(scratch).keys()), ["20240305/a"]);
}

#[test]
fn invoke_http_routes_to_retry_while_the_target_is_down_and_the_retry_delivers_once() {
    let (scratch, target) = (&Scratch::new(), free_port());
    scratch.write(
        "sink.properties",
        format!("tier1.sinks.sink-1.hostname=127.0.0.1\ntier1.sinks.sink-1.port={target}"),
    );
    let sink = "--sink-type avro --flume-configuration sink.properties";
    let (listener, port) = listening(scratch, &format!("{sink} --timeout 1"));
    listener.expect_log("Connection refused");
    let mut routed = invoke(port, &[], named("a", "one"));
    expect_routes(&routed, &["Retry"]);
    expect_attribute(&routed, "Retry", "invokehttp.status.code", "503");
    expect_attribute(&routed, "Retry", "invokehttp.response.body", "Connection refused");
    listener.stop();

    let _collector = scratch.agent("collector", &flow(&rpc_source("avro", target), MEMORY, ROLL));
    let (_listener, port) = listening(scratch, &format!("{sink} --timeout 70"));
    let routed = invoke(port, &[], routed.remove("Retry").unwrap().remove(0));
    expect_routes(&routed, &["Original", "Response"]);
    scratch.expect_output("one\n");
}

#[test]
fn invoke_http_routes_to_failure_without_an_answer_or_with_an_attribute_that_no_header_can_hold() {
    let scratch = &with_sink();
    let (listener, port) = listening(scratch, &format!("{SINK} --timeout 70"));
    let failure = |properties: &[(&str, &str)], filename, cause| {
        let routed = invoke(port, properties, named(filename, "one"));
        expect_routes(&routed, &["Failure"]);
        expect_attribute(&routed, "Failure", "invokehttp.java.exception.class", cause);
    };
    failure(&[], "数", "IllegalArgumentException");
    listener.signal(Signal::STOP);
    failure(&[("Socket Read Timeout", "200 millis")], "a", "SocketTimeoutException");
    listener.kill();
    failure(&[], "a", "ConnectException");
}
