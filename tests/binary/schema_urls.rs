//! Which URLs a sender may name in `flume.avro.schema.url`. The interop suite has the sink's own cluster.

use crate::support::*;

const HEADER: &str = "flume.avro.schema.url";
const BODIES: &str = "sink.serializer=org.apache.flume.sink.hdfs.AvroEventSerializer$Builder";

/// Sends an event for each URL, and gives how many were delivered and how many are dirty.
fn fates(scratch: &Scratch, source: &str, sink: &str, urls: &[String]) -> [u64; 2] {
    let port = free_port();
    let source = format!("{};{source}", rpc_source("avro", port));
    let _agent = scratch.agent("a", &flow(&source, MEMORY, &format!("{ROLL};{BODIES};{sink}")));
    let mut client = AvroClient::new(connect(port));
    for url in urls {
        client.send(&[(HEADER, url)], "\x02").unwrap();
        assert!(client.answer().unwrap());
    }
    wait_for(|| {
        let counters = &scratch.status()["sinks"][0]["counters"];
        let counts = ["delivered", "dirty"].map(|name| counters[name].as_u64().unwrap_or(0));
        (counts[0] + counts[1] == urls.len() as u64).then_some(counts).ok_or(format!("only {counts:?}"))
    })
}

fn schema_server() -> WebServer {
    WebServer::start(
        |head, _| if head.contains("forbidden") { (403, String::new()) } else { (200, "\"long\"".into()) },
    )
}

fn requested_paths(server: &WebServer) -> Vec<String> {
    server
        .requests
        .lock()
        .unwrap()
        .iter()
        .map(|(head, _)| head.split(' ').nth(1).unwrap().to_owned())
        .collect()
}

#[test]
fn by_default_nothing_that_a_sender_names_is_fetched_or_holds_up_the_sink() {
    let (scratch, server) = (Scratch::new(), schema_server());
    scratch.write("s.avsc", "\"long\"");
    let urls = [
        format!("http://127.0.0.1:{}/s.avsc", server.port),
        format!("http://127.0.0.1:{}/s.avsc", free_port()),
        format!("hdfs://127.0.0.1:{}/s.avsc", free_port()),
        format!("file://{}", scratch.path("s.avsc").display()),
    ];
    assert_eq!(fates(&scratch, "", "", &urls), [0, 4]);
    assert_eq!(requested_paths(&server), [""; 0]);
    assert_eq!(scratch.read("a.state/dirty.jsonl").matches("it is not allowed").count(), 4);
}

#[test]
fn a_reply_that_is_too_large_does_not_hold_up_the_sink() {
    let server = WebServer::start(|_, _| (200, " ".repeat(33 << 20)));
    let url = format!("http://127.0.0.1:{}/all", server.port);
    let sink = format!("sink.serializer.allowedSchemaURLs={url}");
    assert_eq!(fates(&Scratch::new(), "", &sink, &[format!("{url}/large")]), [0, 1]);
    assert_eq!(requested_paths(&server), ["/all/large"]);
}

#[test]
fn urls_in_the_configuration_and_under_a_prefix_are_fetched() {
    let (scratch, server) = (Scratch::new(), schema_server());
    let url = |path: &str| format!("http://127.0.0.1:{}{path}", server.port);
    let source = format!(
        "interceptors=i;interceptors.i.type=static;interceptors.i.key={HEADER};interceptors.i.value={}",
        url("/own")
    );
    let sink = format!(
        "sink.serializer.schemaURL={};sink.serializer.allowedSchemaURLs={}",
        url("/usual"),
        url("/all")
    );
    let paths = ["/own", "/usual", "/all/a", "/all/forbidden", "/all/../b", "/allied", "/own/b"];
    assert_eq!(fates(&scratch, &source, &sink, &paths.map(url)), [3, 4]);
    assert_eq!(requested_paths(&server), paths[..4]);
}
