//! Events with very many or very large headers, which take more room once they are written out.

use std::fmt::Write;

use crate::support::*;

const STATIC_HEADER: &str = "interceptors=i;interceptors.i.type=static;interceptors.i.key=site";

fn http_source(port: u16) -> String {
    format!("type=http;bind=127.0.0.1;port={port};{STATIC_HEADER}")
}

/// Posts 10,000 lines with as many headers as a request may have. No two neighbours have the same.
fn post_two_million_headers(port: u16) {
    let common: String = (1..200).map(|name| format!(r#""{name}":"","#)).collect();
    let mut json = String::new();
    for (number, line) in numbered(0..10_000).lines().enumerate() {
        write!(json, r#",{{"headers":{{{common}"n":"{number}"}},"body":"{line}"}}"#).unwrap();
    }
    let head = "POST /\nContent-Type: application/json";
    assert_eq!(http_request(port, head, format!("[{}]", &json[1..])).0, 200);
}

#[test]
fn a_put_that_an_interceptor_takes_past_a_calls_limits_is_read_back_and_passes_a_hop() {
    let (scratch, port, next_tier) = (Scratch::new(), free_port(), free_port());
    let sink = format!("{};batch-size=10000", rpc_sink("avro", next_tier));
    let configuration = flow(&http_source(port), FILE, &sink);
    let agent = scratch.agent("a", &configuration);
    post_two_million_headers(port);
    agent.stop();

    let _collector = scratch.agent("b", &flow(&rpc_source("avro", next_tier), MEMORY, ROLL));
    let agent = scratch.agent("a", &configuration);
    scratch.expect_output(numbered(0..10_000));
    assert!(!agent.stop().contains("lost"));
}

/// A hundred lines that share a header of 700 kB.
fn lines_under_a_large_header(scratch: &Scratch) -> String {
    scratch.write("in/a.log", numbered(0..100));
    format!("{TAIL};{STATIC_HEADER};interceptors.i.value={}", "x".repeat(700_000))
}

#[test]
fn events_that_share_a_large_header_pass_a_hop() {
    for protocol in ["avro", "thrift"] {
        let (scratch, port) = (Scratch::new(), free_port());
        let _collector = scratch.agent("b", &flow(&rpc_source(protocol, port), MEMORY, ROLL));
        let source = lines_under_a_large_header(&scratch);
        let _sender = scratch.agent("a", &flow(&source, MEMORY, &rpc_sink(protocol, port)));
        scratch.expect_output(numbered(0..100));
    }
}

#[test]
fn avro_client_cuts_its_batches_by_their_size_on_the_wire() {
    let (scratch, port) = (Scratch::new(), free_port());
    let _collector = scratch.agent("b", &flow(&rpc_source("avro", port), MEMORY, ROLL));
    scratch.write("lines", numbered(0..100));
    scratch.write("headers", format!("site={}", "x".repeat(700_000)));
    connect(port);
    let (status, printed) = scratch.run(&format!("avro-client -H 127.0.0.1 -p {port} -F lines -R headers"));
    assert_eq!(status, 0, "{printed}");
    scratch.expect_output(numbered(0..100));
}

#[test]
fn a_file_channel_writes_a_shared_header_out_in_pieces() {
    let scratch = Scratch::new();
    let source = lines_under_a_large_header(&scratch);
    let agent = scratch.agent_with("a", &flow(&source, FILE, &dead_sink()), WITH_METRICS);
    agent.expect_metric("CHANNEL.c1", "ChannelSize", 100);
    agent.stop();
    // The length of the first record's payload. It has 32 bits, which a whole put can outgrow.
    let segment =
        scratch.files("channel/data").into_iter().find(|path| path.extension() == Some("log".as_ref()));
    let length = std::fs::read(segment.unwrap()).unwrap()[44..48].try_into().unwrap();
    assert!((700_000..4 << 20).contains(&u32::from_le_bytes(length)));

    let _agent = scratch.agent("a", &flow(TAIL, FILE, ROLL));
    scratch.expect_output(numbered(0..100));
}

#[test]
fn lengths_and_tags_count_towards_a_frame() {
    let (scratch, port, next_tier) = (Scratch::new(), free_port(), free_port());
    let frames = "protocol=binary;maxFrameBytes=20000";
    let _collector =
        scratch.agent("b", &flow(&format!("{};{frames}", rpc_source("thrift", next_tier)), MEMORY, ROLL));
    let sink = format!("{};{frames};batch-size=1000", rpc_sink("thrift", next_tier));
    let _sender = scratch.agent("a", &flow(&rpc_source("avro", port), MEMORY, &sink));
    let names = Vec::from_iter((0..2000).map(|number| number.to_string()));
    let headers = Vec::from_iter(names.iter().map(|name| (name.as_str(), "")));

    let mut client = AvroClient::new(connect(port));
    client.send(&headers, "its text is 7 kB, and its lengths are 16 kB").unwrap();
    client.send(&headers[..10], &"x\n".repeat(1000)).unwrap();
    scratch.expect_output("x\n".repeat(1000));
    assert!(scratch.read("a.state/dirty.jsonl").contains("is past the frame limit"));
}
