//! A log goes byte for byte over each transport, with real Flume at either end.

use crate::support::*;

/// Lines of every length up to past Java's 8 KiB buffers, with every byte that a line can hold.
pub fn awkward_log() -> Vec<u8> {
    let line = |number: usize| {
        let bytes =
            (0..number * 7 % 9000).map(move |at| (at + number) as u8).filter(|byte| !b"\r\n".contains(byte));
        format!("{number} ").into_bytes().into_iter().chain(bytes).chain([b'\n'])
    };
    (0..1500).flat_map(line).collect()
}

/// Sends the log from flumen through Flume to flumen, which tries Flume's source and its sink in one JVM.
pub fn relay(
    scratch: &Scratch,
    protocol: &str,
    source_settings: &str,
    sink_settings: &str,
    jvm_options: &str,
) {
    let (middle, last, log) = (free_port(), free_port(), awkward_log());
    let source = |port| format!("{};{source_settings}", rpc_source(protocol, port));
    let sink = |port| format!("{};{sink_settings}", rpc_sink(protocol, port));
    scratch.write("in/a.log", &log);
    let defines: Vec<_> = jvm_options.split_whitespace().filter(|option| option.starts_with("-D")).collect();

    let collector = scratch.agent_with("collector", &flow(&source(last), MEMORY, ROLL), &defines.join(" "));
    collector.expect_log("listening on");
    let _flume = scratch.flume_with(
        "flume",
        &flow(&source(middle), MEMORY, &sink(last)),
        &format!("{SMALL_JVM} {jvm_options}"),
    );
    drop(connect(middle));
    let _edge = scratch.agent_with("edge", &flow(TAIL, MEMORY, &sink(middle)), &defines.join(" "));
    scratch.expect_output(&log);
}

/// Runs Flume's Java client on `in/a.log`, and tells whether it succeeded.
pub fn java_client(scratch: &Scratch, properties: &str, jvm_options: &str) -> (bool, String) {
    scratch.write("client.properties", properties.replace(';', "\n"));
    let mut java = scratch.java("flume", &format!("{SMALL_JVM} {jvm_options}"));
    java.arg(interop_file("peers/FlumeClient.java")).args(["client.properties", "in/a.log"]);
    let mut client = Process::spawn("java", java);
    (client.wait().success(), client.log())
}

#[test]
fn avro() {
    relay(&Scratch::new(), "avro", "", "", "");
}

#[test]
fn avro_with_deflate_an_ip_filter_and_connection_resets() {
    let source = "compression-type=deflate;ipFilter=true;ipFilterRules=allow:ip:127.*,deny:name:*";
    relay(
        &Scratch::new(),
        "avro",
        source,
        "compression-type=deflate;compression-level=3;reset-connection-interval=1",
        "",
    );
}

#[test]
fn thrift_compact() {
    relay(&Scratch::new(), "thrift", "", "", "");
}

#[test]
fn thrift_binary() {
    relay(&Scratch::new(), "thrift", "protocol=binary", "protocol=binary", "");
}

fn serve_the_java_client(protocol: &str, client_type: &str) {
    let (scratch, port, log) = (Scratch::new(), free_port(), awkward_log());
    scratch.write("in/a.log", &log);
    let sink = format!("{ROLL};sink.serializer=header_and_text");
    let agent = scratch.agent_with("a", &flow(&rpc_source(protocol, port), MEMORY, &sink), WITH_METRICS);
    agent.expect_log("listening on");

    let (succeeded, printed) =
        java_client(&scratch, &format!("client.type={client_type};hosts=h;hosts.h=127.0.0.1:{port}"), "");

    assert!(succeeded, "{printed}");
    let lines = log.split_inclusive(|&byte| byte == b'\n');
    scratch.expect_output(lines.flat_map(|line| [b"{from=java} ", line].concat()).collect::<Vec<_>>());
    let calls = ["AppendAcceptedCount", "AppendBatchAcceptedCount"].map(|key| agent.metric("SOURCE.r1", key));
    assert_eq!(calls, [1, 15]);
}

#[test]
fn flumes_java_client_over_avro() {
    serve_the_java_client("avro", "default");
}

#[test]
fn flumes_java_client_over_thrift() {
    serve_the_java_client("thrift", "thrift");
}
