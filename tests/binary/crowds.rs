//! Many peers at once take no more memory and handles than their limits allow.

use std::io::{Read, Write};

use flate2::write::ZlibEncoder;

use crate::support::*;

const SENDERS: usize = 60;
const REQUEST_BYTES: usize = 3 << 20;
const BUDGET: usize = 32 << 20;

/// Has all senders send `request` into a full channel, and requires the agent's memory to stay near the budget.
fn crowd_stays_within_the_budget(source: &str, request: &[u8]) {
    let (scratch, port) = (Scratch::new(), free_port());
    let source = format!("{source};bind=127.0.0.1;port={port};maxUnfinishedBytes={BUDGET}");
    let channel = "type=memory;capacity=1;transactionCapacity=1;keep-alive=600";
    let agent = scratch.agent_with("a", &flow(&source, channel, &dead_sink()), WITH_METRICS);
    let mut first = connect(port);
    first.write_all(request).unwrap();
    agent.expect_metric("SOURCE.r1", "EventAcceptedCount", 1);
    let before = agent.memory("VmHWM");

    // One after the other, so that no frame is ever unfinished beside another.
    let mut waiting = Vec::new();
    for _ in 0..SENDERS {
        let received = agent.metric("SOURCE.r1", "EventReceivedCount");
        let mut socket = connect(port);
        let _ = socket.write_all(request);
        socket.set_nonblocking(true).unwrap();
        let is_refused =
            || !socket.peek(&mut [0]).is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock);
        wait_until("it waits or is refused", || {
            is_refused() || agent.metric("SOURCE.r1", "EventReceivedCount") > received
        });
        waiting.push(socket);
    }
    agent.expect_log("maxUnfinishedBytes");
    let grown = agent.memory("VmHWM") - before;
    assert!(grown < BUDGET as u64 * 7 / 4, "it grew by {} MiB", grown >> 20);
}

/// Whatever the client sends for one event.
fn avro_call(body: &str) -> Vec<u8> {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut client = AvroClient::new(connect(listener.local_addr().unwrap().port()));
    let mut call = Vec::new();
    std::thread::scope(|scope| {
        scope.spawn(move || client.send(&[], body).unwrap());
        listener.accept().unwrap().0.read_to_end(&mut call).unwrap();
    });
    call
}

#[test]
fn avro_frames_that_wait_for_room_count() {
    crowd_stays_within_the_budget("type=avro", &avro_call(&"x".repeat(REQUEST_BYTES)));
}

#[test]
fn compressed_frames_count_as_they_are_inflated() {
    let mut deflated = ZlibEncoder::new(Vec::new(), flate2::Compression::default());
    deflated.write_all(&avro_call(&"x".repeat(REQUEST_BYTES))).and_then(|()| deflated.flush()).unwrap();
    crowd_stays_within_the_budget("type=avro;compression-type=deflate", deflated.get_ref());
}

/// A binary `appendBatch` call of `count` events without headers.
fn thrift_call(count: u32, body: &[u8]) -> Vec<u8> {
    let event =
        [b"\x0d\0\x01\x0b\x0b\0\0\0\0\x0b\0\x02", &(body.len() as u32).to_be_bytes()[..], body, b"\0"]
            .concat();
    let head = b"\x80\x01\0\x01\0\0\0\x0bappendBatch\0\0\0\x01\x0f\0\x01\x0c";
    let call = [head, &count.to_be_bytes()[..], &event.repeat(count as usize), b"\0"].concat();
    [&(call.len() as u32).to_be_bytes()[..], &call].concat()
}

#[test]
fn thrift_frames_that_wait_for_room_count() {
    crowd_stays_within_the_budget("type=thrift;protocol=binary", &thrift_call(1, &vec![b'x'; REQUEST_BYTES]));
}

fn post(body: &str) -> Vec<u8> {
    format!("POST / HTTP/1.1\r\nContent-Length: {}\r\n\r\n{body}", body.len()).into()
}

#[test]
fn an_http_request_is_not_held_twice() {
    crowd_stays_within_the_budget(
        "type=http",
        &post(&format!(r#"[{{"body":"{}"}}]"#, "x".repeat(REQUEST_BYTES))),
    );
}

#[test]
fn tiny_events_count_by_the_memory_that_they_take() {
    crowd_stays_within_the_budget("type=http", &post(&format!("[{}{{}}]", "{},".repeat(100_000))));
}

#[test]
fn idle_connections_on_all_ports_leave_handles_for_the_rest() {
    const HANDLES: usize = 256;
    let scratch = Scratch::new();
    let ports = [(); 4].map(|()| free_port());
    let mut configuration = flow(&rpc_source("avro", ports[0]), MEMORY, ROLL) + "a1.sources=r1 r2 r3 r4\n";
    for (index, kind) in [(1, "netcat"), (2, "http"), (3, "avro")] {
        let settings = format!("{};channels=c1", rpc_source(kind, ports[index]));
        configuration += &keys(&format!("sources.r{}", index + 1), &settings);
    }
    let mut limited = scratch.command("/bin/sh");
    limited.args(["-c", &format!("ulimit -n {HANDLES} && exec \"$0\" \"$@\""), FLUMEN]);
    let agent = scratch.agent_through(limited, "a", &configuration, WITH_METRICS);
    let mut idle = Vec::new();
    for port in &ports[..3] {
        idle.extend((0..HANDLES * 3 / 4).map(|_| connect(*port)));
    }
    for source in ["r2", "r3"] {
        wait_until("it is out of handles", || {
            agent
                .log()
                .lines()
                .any(|line| line.contains(source) && line.contains("share of 256 file handles"))
        });
    }
    assert!(agent.open_files().len() < HANDLES * 7 / 8);

    // A quiet port, the sink, the monitoring port and the control socket all work.
    assert!(AvroClient::new(connect(ports[3])).append("through").unwrap());
    scratch.expect_output("through\n");
    assert_eq!(agent.metric("SOURCE.r4", "EventAcceptedCount"), 1);
    assert_eq!(scratch.run("ctl pause r4").0, 0);

    // A sender that gets no answer was kept waiting, and not closed.
    connect(ports[1]).write_all(b"late\n").unwrap();
    drop(idle);
    scratch.expect_output("through\nlate\n");
}
