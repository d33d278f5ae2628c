//! A collector with a file channel stores each event once, and never takes a new one for a repeat.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use parking_lot::Mutex;

use crate::support::*;

const STOP_AT_ONCE: &str = "--drain-timeout 0";

fn file_channel(directory: &str) -> String {
    format!(
        "type=file;checkpointDir={directory}/checkpoint;dataDirs={directory}/data;minimumRequiredSpace=1048576"
    )
}

/// It has no sink that works, so all that it accepts stays in its channel.
fn start_collector(scratch: &Scratch, port: u16) -> Process {
    let configuration = flow(&rpc_source("avro", port), &file_channel("collected"), &dead_sink());
    scratch.agent_with("collector", &configuration, STOP_AT_ONCE)
}

fn start_edge(scratch: &Scratch, port: u16, channel: &str, collector: u16) -> Process {
    let configuration = flow(&rpc_source("avro", port), channel, &rpc_sink("avro", collector));
    scratch.agent_with("edge", &configuration, STOP_AT_ONCE)
}

fn send(port: u16, lines: &str) {
    wait_until("the batch is taken", || AvroClient::new(connect(port)).append(lines).unwrap());
}

/// Waits for the last line to be in the collector's channel, and requires that to hold just these.
#[track_caller]
fn expect_collected(scratch: &Scratch, lines: &str) {
    let collected = wait_for(|| {
        let dump = scratch.run("channel dump collected").1;
        let events = dump.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
        let bodies: String = events.map(|event| format!("{}\n", event["body"].as_str().unwrap())).collect();
        if bodies.len() >= lines.len() { Ok(bodies) } else { Err(dump) }
    });
    assert_eq!(collected, lines);
}

#[track_caller]
fn expect_figure(
    scratch: &Scratch,
    agent: &str,
    pointer: &str,
    is_right: impl Fn(&serde_json::Value) -> bool,
) {
    wait_for(|| {
        let printed = scratch.run(&format!("ctl --state-dir {agent}.state status --json")).1;
        let status: serde_json::Value = serde_json::from_str(&printed).unwrap_or_default();
        status.pointer(pointer).filter(|figure| is_right(figure)).map(drop).ok_or(printed)
    });
}

/// Passes calls on, and swallows their replies while it is told to.
#[derive(Default)]
struct Proxy {
    swallows: AtomicBool,
    clients: Mutex<Vec<TcpStream>>,
}

impl Proxy {
    fn start(port: u16, target: u16) -> Arc<Self> {
        let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
        let proxy = Arc::new(Self::default());
        let serving = proxy.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let proxy = serving.clone();
                thread::spawn(move || proxy.serve(&client, target));
            }
        });
        proxy
    }

    fn serve(&self, mut client: &TcpStream, target: u16) -> io::Result<()> {
        let mut server = &TcpStream::connect(("127.0.0.1", target))?;
        self.clients.lock().push(client.try_clone()?);
        let (mut from, mut to) = (client.try_clone()?, server.try_clone()?);
        thread::spawn(move || io::copy(&mut from, &mut to));
        let mut reply = [0; 4096];
        while let Ok(length @ 1..) = server.read(&mut reply) {
            if !self.swallows.load(Ordering::SeqCst) {
                client.write_all(&reply[..length])?;
            }
        }
        client.shutdown(Shutdown::Both)
    }

    /// Ends every connection, and passes the replies of later ones.
    fn mend(&self) {
        let mut clients = self.clients.lock();
        for client in clients.drain(..) {
            let _ = client.shutdown(Shutdown::Both);
        }
        self.swallows.store(false, Ordering::SeqCst);
    }
}

#[test]
fn a_batch_whose_reply_is_lost_is_stored_once_whichever_side_is_killed() {
    let (scratch, [port, proxy_port, collector_port]) = (Scratch::new(), [(); 3].map(|()| free_port()));
    let proxy = Proxy::start(proxy_port, collector_port);
    let mut collector = start_collector(&scratch, collector_port);
    let mut edge = start_edge(&scratch, port, FILE, proxy_port);
    send(port, &numbered(0..1));
    expect_figure(&scratch, "edge", "/sinks/0/peer_keeps_origins", |keeps| *keeps == true);

    let mut end = 1;
    for victim in ["neither", "edge", "collector"] {
        expect_figure(&scratch, "edge", "/channels/0/books/in_flight", |events| *events == 0);
        proxy.swallows.store(true, Ordering::SeqCst);
        send(port, &numbered(end..end + 50));
        expect_collected(&scratch, &numbered(0..end + 50));
        match victim {
            "edge" => {
                edge.kill();
                edge = start_edge(&scratch, port, FILE, proxy_port);
            }
            "collector" => {
                collector.kill();
                collector = start_collector(&scratch, collector_port);
            }
            _ => {}
        }
        proxy.mend();
        send(port, &numbered(end + 50..end + 51));
        end += 51;
        expect_collected(&scratch, &numbered(0..end));
        expect_figure(&scratch, "collector", "/channels/0/books/repeats", |events| {
            events.as_u64() >= Some(50)
        });
    }
}

#[test]
fn a_restored_or_cloned_channel_loses_no_new_event() {
    let (scratch, [port, collector_port]) = (Scratch::new(), [(); 2].map(|()| free_port()));
    let edge = start_edge(&scratch, port, FILE, collector_port);
    send(port, &numbered(0..10));
    edge.stop();
    let copy = |from: &str, to: &str| {
        assert!(scratch.command("cp").args(["-a", from, to]).status().unwrap().success())
    };
    copy("channel", "clone");
    copy("channel", "backup");

    let _collector = start_collector(&scratch, collector_port);
    // Each gives the positions from 10 on to other events. A copy delivers its backlog again.
    let mut expected = String::new();
    for (directory, first) in [("channel", 10), ("clone", 20), ("channel", 30)] {
        if first == 30 {
            std::fs::remove_dir_all(scratch.path("channel")).unwrap();
            copy("backup", "channel");
        }
        let edge = start_edge(&scratch, port, &file_channel(directory), collector_port);
        send(port, &numbered(first..first + 10));
        expected += &(numbered(0..10) + &numbered(first..first + 10));
        expect_collected(&scratch, &expected);
        edge.stop();
    }
}

#[test]
fn both_copies_of_a_replicated_event_reach_one_collector() {
    let (scratch, [port, relay_port, collector_port]) = (Scratch::new(), [(); 3].map(|()| free_port()));
    let sink = rpc_sink("avro", collector_port);
    let relay = [
        "a1.sources=r1\na1.channels=c1 c2\na1.sinks=k1 k2\n".to_owned(),
        keys("sources.r1", &format!("channels=c1 c2;{}", rpc_source("avro", relay_port))),
        keys("channels.c1", MEMORY),
        keys("channels.c2", MEMORY),
        keys("sinks.k1", &format!("channel=c1;{sink}")),
        keys("sinks.k2", &format!("channel=c2;{sink}")),
    ];
    let _collector = start_collector(&scratch, collector_port);
    let _relay = scratch.agent("relay", &relay.concat());
    let _edge = start_edge(&scratch, port, FILE, relay_port);
    send(port, "one\n");
    expect_collected(&scratch, "one\none\n");
    expect_figure(&scratch, "edge", "/sinks/0/peer_keeps_origins", |keeps| *keeps == false);
}
