//! The content of events reaches the agent's owner, and nobody else.

use rdkafka::mocking::MockCluster;

use super::{Configuration, expect_nowhere, printed, public_views, wait_for_every_component};
use crate::support::*;

const MARKER: &str = "card4111";

fn post(port: u16, headers: serde_json::Value) {
    let events = serde_json::json!([{ "headers": headers, "body": MARKER }]);
    assert_eq!(http_request(port, "POST /", events.to_string()).0, 200);
}

#[test]
fn faults_and_rejections_quote_an_event_only_to_the_owner() {
    let scratch = Scratch::new();
    let server = WebServer::start(|_, body| (400, format!("bad input: {body}")));
    let hub = scratch.hub("lab/rows", "--columns id:BIGINT");
    let kafka = MockCluster::new(1).unwrap();
    let kafka_sink = format!("type=kafka;kafka.bootstrap.servers={}", kafka.bootstrap_servers());
    let http_sink = format!("type=http;endpoint=http://127.0.0.1:{}/", server.port);
    let rows = "serializer=DELIMITED;serializer.fieldnames=id";
    let files = "type=hdfs;hdfs.fileType=DataStream;hdfs.rollInterval=1";
    let bodies = "serializer=org.apache.flume.sink.hdfs.AvroEventSerializer$Builder";
    scratch.write(&format!("blocked/{MARKER}"), "");
    let stalling = [
        http_sink.clone(),
        hub.component(&format!("{rows};datahub.dirtyDataContinue=false")),
        format!("{files};hdfs.path=blocked/%{{name}}"),
    ];
    let rejecting = [
        format!("{http_sink};defaultRollback=false"),
        hub.component(rows),
        hub.component(&format!("{rows};serializer=REGEX;serializer.regex=(1)$")),
        format!("{kafka_sink};partitionIdHeader=name"),
        format!("{kafka_sink};topicHeader=path"),
        format!("{files};hdfs.path=out/%{{path}}"),
        format!("{files};hdfs.path=out/%Y"),
        format!("{files};hdfs.path=out;{bodies}"),
    ];
    let mut agent = Configuration::default();
    let (stalled, mut channels): (Vec<_>, Vec<_>) = stalling.iter().map(|sink| agent.add_sink(sink)).unzip();
    channels.extend(rejecting.iter().map(|sink| agent.add_sink(sink).1));
    channels.push(agent.add_sink(&format!("{files};hdfs.path=out/%{{name}}")).1);
    let [port, unmapped_port] = [free_port(), free_port()];
    agent.add("sources", &format!("{};channels={}", rpc_source("http", port), channels.join(" ")));
    let (_, other) = agent.add_sink("type=null");
    let selector = format!("selector.type=multiplexing;selector.header=name;selector.mapping.a={other}");
    agent.add("sources", &format!("{};channels={other};{selector}", rpc_source("http", unmapped_port)));
    scratch.write("program", format!("echo {MARKER}; echo cannot go on after {MARKER} >&2; exit 3"));
    agent.add("sources", &format!("type=exec;command=sh program;channels={other}"));
    scratch.write("parser", format!("echo cannot parse {MARKER} >&2; exit 4"));
    agent.add("sources", &format!("type=exec;command=sh parser;channels={other}"));
    let agent = scratch.agent_with("a", &agent.text(), WITH_METRICS);

    let headers = serde_json::json!({
        "name": MARKER, "timestamp": MARKER, "path": format!("../{MARKER}"),
        "flume.avro.schema.literal": format!("\"{MARKER}\""),
    });
    post(port, headers.clone());
    post(unmapped_port, headers);
    wait_for_every_component(&scratch, &agent);
    post(port, serde_json::json!({ "flume.avro.schema.url": format!("file:///{MARKER}") }));
    for line in ["matches no mapping", "exited with status 3", "closed a file in", "it is not allowed"] {
        agent.expect_log(line);
    }
    agent.expect_log("exited with status 4");
    expect_nowhere(&public_views(&scratch, &agent), MARKER);

    let status = scratch.run("ctl status").1;
    for name in stalled.iter().map(String::as_str).chain(["sources2", "sources3"]) {
        let is_told = |line: &str| line.starts_with(&format!("! {name} ")) && line.contains(MARKER);
        assert!(status.lines().any(is_told), "{name} does not quote the event in\n{status}");
    }
    let dirty = printed(&scratch, &["ctl dirty"]).remove(0).text;
    assert!(dirty.contains(&format!("column id (BIGINT): `{MARKER}` is not a whole number")), "{dirty}");

    let mut terminal = Terminal::open_with(&scratch, "attach", (250, 60), &[]);
    terminal.press("v");
    terminal.expect(&format!("bad input: {MARKER}"));
    terminal.press("w");
    terminal.expect("the report is saved");
    let saved = scratch.files(".").into_iter().find(|path| path.to_string_lossy().contains("flumen-report"));
    let report = std::fs::read_to_string(saved.unwrap()).unwrap();
    assert!(report.contains("it answered 400") && !report.contains(MARKER), "{report}");
}

#[test]
fn a_full_dirty_log_does_not_quote_what_it_was_to_keep() {
    let scratch = Scratch::new();
    let port = free_port();
    let configuration = flow(&rpc_source("http", port), MEMORY, "type=hdfs;hdfs.path=out/%{path}");
    let agent = scratch.agent_with("a", &configuration, &format!("{WITH_METRICS} --dirty-limit 1"));
    scratch.write("a.state/dirty.jsonl", vec![b'\n'; 1 << 20]);
    post(port, serde_json::json!({ "path": format!("../{MARKER}") }));
    agent.expect_log("it was to keep this: its headers give a path that climbs");
    expect_nowhere(&public_views(&scratch, &agent), MARKER);
}
