//! What a stop or a reload does to input whose sender will not send it again.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpStream, UdpSocket};
use std::ops::Range;

use openssl::ssl::{SslConnector, SslMethod, SslStream, SslVerifyMode};

use crate::support::*;

const SMALL: &str = "type=memory;capacity=100";
const TCP_SOURCES: [&str; 4] = [
    "type=syslogtcp;host=127.0.0.1;port=",
    "type=multiport_syslogtcp;host=127.0.0.1;ports=",
    "type=netcat;bind=127.0.0.1;ack-every-event=false;port=",
    "type=netcat;bind=127.0.0.1;port=",
];
const UDP_SOURCES: [&str; 2] =
    ["type=syslogudp;framing=lines;host=127.0.0.1;port=", "type=netcatudp;bind=127.0.0.1;port="];
/// Restarts a source, and changes none of its bodies.
const CHANGE: &str = "interceptors=i;interceptors.i.type=timestamp";
const TLS: &str = "ssl=true;keystore=server.p12;keystore-password=testpass";

/// An agent with a small channel whose sink is paused.
struct Stuck {
    agent: Process,
    scratch: Scratch,
    source: String,
}

impl Stuck {
    fn new(source: String) -> Self {
        Self::with(source, "")
    }

    fn with(source: String, options: &str) -> Self {
        let scratch = Scratch::new();
        scratch.certificate("server", 30);
        let options = format!("--no-reload-conf {WITH_METRICS} {options}");
        let agent = scratch.agent_with("a", &flow(&source, SMALL, ROLL), &options);
        agent.expect_log("source r1 started");
        let stuck = Self { agent, scratch, source };
        stuck.ctl("pause k1");
        stuck
    }

    #[track_caller]
    fn ctl(&self, command: &str) {
        let (status, said) = self.scratch.run(&format!("ctl --state-dir a.state {command}"));
        assert_eq!(status, 0, "{said}");
    }

    fn reload(&self, settings: &str) {
        self.scratch.write("a.conf", flow(&format!("{};{settings}", self.source), SMALL, ROLL));
        self.ctl("reload");
    }

    fn wait_until_full(&self) {
        wait_until("a put waits", || {
            self.agent.metric("SOURCE.r1", "EventReceivedCount")
                > self.agent.metric("SOURCE.r1", "EventAcceptedCount")
        });
    }

    fn lost(&self) -> u64 {
        self.scratch.status()["sources"][0]["counters"]["lost"].as_u64().unwrap()
    }

    /// Stops the agent, and starts one that delivers what it held.
    fn restart(self) -> (Process, Scratch) {
        let log = self.agent.stop();
        assert!(!log.contains("and lost"), "{log}");
        (self.scratch.agent("a", &flow(TAIL, SMALL, ROLL)), self.scratch)
    }
}

fn send(port: u16, lines: Range<u64>) -> TcpStream {
    let mut socket = connect(port);
    socket.write_all(numbered(lines).as_bytes()).unwrap();
    socket
}

#[test]
fn a_stop_reads_what_was_sent_and_sets_half_a_line_aside() {
    for source in TCP_SOURCES {
        let port = free_port();
        let stuck = Stuck::new(format!("{source}{port}"));
        let mut sender = send(port, 0..10_000);
        sender.write_all(b"half a li").unwrap();
        stuck.wait_until_full();
        let (_agent, scratch) = stuck.restart();
        scratch.expect_output(numbered(0..10_000));
        assert!(scratch.read("a.state/dirty.jsonl").contains("half a li"), "{source}");
    }
}

#[test]
fn a_stop_reads_the_connections_that_wait_to_be_accepted() {
    for source in TCP_SOURCES {
        let port = free_port();
        let stuck = Stuck::new(format!("{source}{port};maxConnections=1"));
        let _senders = Vec::from_iter((0..20).map(|sender| send(port, sender * 200..(sender + 1) * 200)));
        stuck.agent.expect_log("which is the limit (maxConnections)");
        let (_agent, scratch) = stuck.restart();
        assert_eq!(scratch.expect_every_line(&["out"], &numbered(0..4000)).len(), 4000);
    }
}

#[test]
fn a_reload_keeps_a_connection_and_its_half_line() {
    for source in TCP_SOURCES {
        let port = free_port();
        let stuck = Stuck::new(format!("{source}{port}"));
        let mut sender = send(port, 0..10_000);
        stuck.wait_until_full();
        stuck.reload(CHANGE);
        assert!(stuck.agent.metric("CHANNEL.c1", "ChannelSize") < 2000, "the rest waits in the socket");
        sender.write_all(b"half a li").unwrap();
        stuck.ctl("resume k1");
        stuck.scratch.expect_output(numbered(0..10_000));
        stuck.reload("");
        sender.write_all(b"ne\n").unwrap();
        stuck.scratch.expect_output(numbered(0..10_000) + "half a line\n");
        if source == TCP_SOURCES[3] {
            assert!(BufReader::new(sender).lines().take(10_001).all(|answer| answer.unwrap() == "OK"));
        }
    }
}

#[test]
fn a_reload_that_moves_the_port_reads_what_was_sent_to_the_old_one() {
    let port = free_port();
    let stuck = Stuck::new(format!("{}{port}", TCP_SOURCES[0]));
    let sender = send(port, 0..10_000);
    stuck.wait_until_full();
    stuck.reload(&format!("port={}", free_port()));
    assert_eq!(read_until_closed(sender), "");
    stuck.ctl("resume k1");
    stuck.scratch.expect_output(numbered(0..10_000));
}

fn connect_with_tls(port: u16) -> SslStream<TcpStream> {
    let mut connector = SslConnector::builder(SslMethod::tls()).unwrap();
    connector.set_verify(SslVerifyMode::NONE);
    connector.build().connect("localhost", connect(port)).unwrap()
}

#[test]
fn a_tls_sender_that_never_reads_can_close_behind_a_full_channel() {
    let port = free_port();
    let stuck = Stuck::new(format!("{}{port};{TLS}", TCP_SOURCES[0]));
    let mut sender = connect_with_tls(port);
    sender.write_all(numbered(0..20_000).as_bytes()).unwrap();
    stuck.wait_until_full();
    drop(sender);
    stuck.ctl("resume k1");
    stuck.scratch.expect_output(numbered(0..20_000));
}

#[test]
fn tls_outlasts_a_reload_and_is_read_at_a_stop() {
    let port = free_port();
    let stuck = Stuck::new(format!("{}{port};{TLS}", TCP_SOURCES[0]));
    let mut sender = connect_with_tls(port);
    sender.write_all(numbered(0..5000).as_bytes()).unwrap();
    stuck.wait_until_full();
    stuck.reload(CHANGE);
    sender.write_all(numbered(5000..10_000).as_bytes()).unwrap();
    let (_agent, scratch) = stuck.restart();
    scratch.expect_output(numbered(0..10_000));
}

#[test]
fn a_reload_that_turns_tls_on_reads_a_plain_connection_and_closes_it() {
    let port = free_port();
    let stuck = Stuck::new(format!("{}{port}", TCP_SOURCES[0]));
    let sender = send(port, 0..2000);
    stuck.wait_until_full();
    stuck.reload(TLS);
    stuck.ctl("resume k1");
    assert_eq!(read_until_closed(sender), "");
    stuck.scratch.expect_output(numbered(0..2000));
}

#[test]
fn a_stop_reads_what_a_source_that_cannot_start_has_inherited() {
    let port = free_port();
    let stuck = Stuck::new(format!("{}{port}", TCP_SOURCES[1]));
    let _sender = send(port, 0..10_000);
    stuck.wait_until_full();
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    stuck.reload(&format!("ports={port} {}", taken.local_addr().unwrap().port()));
    stuck.agent.expect_log("Address already in use");
    let (_agent, scratch) = stuck.restart();
    scratch.expect_output(numbered(0..10_000));
}

#[test]
fn a_line_that_a_reset_cuts_is_no_event() {
    let port = free_port();
    let stuck = Stuck::new(format!("{}{port}", TCP_SOURCES[0]));
    let mut sender = connect(port);
    sender.write_all(b"whole\nhalf a li").unwrap();
    stuck.agent.expect_metric("SOURCE.r1", "EventAcceptedCount", 1);
    socket2::SockRef::from(&sender).set_linger(Some(std::time::Duration::ZERO)).unwrap();
    drop(sender);
    wait_until("it is set aside", || stuck.scratch.read("a.state/dirty.jsonl").contains("half a li"));
    assert_eq!(stuck.agent.metric("SOURCE.r1", "EventReceivedCount"), 1);
}

#[test]
fn a_sender_that_never_ends_is_cut_off_within_bounds() {
    let port = free_port();
    let stuck = Stuck::with(format!("{}{port}", TCP_SOURCES[2]), "--drain-timeout 60");
    let mut sender = connect(port);
    let lines = ("x".repeat(9999) + "\n").repeat(100);
    let flood = std::thread::spawn(move || while sender.write_all(lines.as_bytes()).is_ok() {});
    stuck.wait_until_full();
    stuck.reload(&format!("port={}", free_port()));
    flood.join().unwrap();
    // 32 MiB, and what the kernel had taken in before.
    assert!(stuck.agent.metric("CHANNEL.c1", "ChannelSize") < 7000);
}

#[test]
fn a_stop_with_no_time_to_drain_reads_all_that_many_senders_have_sent() {
    let port = free_port();
    let stuck = Stuck::with(format!("{}{port}", TCP_SOURCES[0]), "--drain-timeout 0");
    let lines = "<13>Oct 11 22:14:15 host app: a line that takes time to parse\n".repeat(1500);
    let mut senders = Vec::from_iter((0..100).map(|_| connect(port)));
    for sender in &mut senders {
        sender.write_all(lines.as_bytes()).unwrap();
    }
    stuck.wait_until_full();
    let log = stuck.agent.stop();
    assert!(log.contains("150000 events left in c1, saved"), "{log}");
}

#[test]
fn a_connection_that_waits_to_be_accepted_is_reported_for_as_long() {
    let port = free_port();
    let stuck = Stuck::new(format!("{}{port};maxConnections=1", TCP_SOURCES[0]));
    let _senders = [connect(port), connect(port)];
    let reports = || stuck.scratch.status()["sources"][0]["counters"]["faults"].as_u64().unwrap();
    wait_until("it is reported again", || reports() > 1);
}

#[test]
fn half_a_line_that_the_dirty_log_cannot_take_is_counted_as_lost() {
    let port = free_port();
    let stuck = Stuck::new(format!("{}{port}", TCP_SOURCES[2]));
    std::fs::create_dir(stuck.scratch.path("a.state/dirty.jsonl")).unwrap();
    let mut sender = connect(port);
    sender.write_all(b"half a li").unwrap();
    stuck.reload(&format!("port={}", free_port()));
    assert_eq!(stuck.lost(), 1);
}

#[test]
fn a_stop_that_loses_input_says_so_and_exits_with_1() {
    let port = free_port();
    let mut stuck = Stuck::new(format!("{}{port}", TCP_SOURCES[2]));
    std::fs::create_dir(stuck.scratch.path("a.state/dirty.jsonl")).unwrap();
    let mut sender = connect(port);
    sender.write_all(b"half a li").unwrap();
    stuck.agent.signal(Signal::TERM);
    assert_eq!(stuck.agent.wait().code(), Some(1));
    stuck.agent.expect_log("lost 1 event that could not be saved");
}

#[test]
fn datagrams_outlast_a_reload_and_are_read_at_a_stop() {
    for source in UDP_SOURCES {
        let port = free_port();
        let stuck = Stuck::new(format!("{source}{port}"));
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        let send = |datagrams: Range<u64>| {
            for first in datagrams {
                socket
                    .send_to(numbered(first * 50..(first + 1) * 50).as_bytes(), ("127.0.0.1", port))
                    .unwrap();
            }
        };
        let sockets = || Vec::from_iter(stuck.agent.open_files().into_iter().filter(|file| is_udp(file)));
        send(0..20);
        stuck.wait_until_full();
        let before = sockets();
        stuck.reload(CHANGE);
        assert!(before.len() == 1 && sockets() == before, "{before:?}");
        send(20..40);
        let (_agent, scratch) = stuck.restart();
        scratch.expect_output(numbered(0..2000));
    }
}

/// Whether a link such as `socket:[1234]` leads to a UDP socket.
fn is_udp(link: &str) -> bool {
    let table = std::fs::read_to_string("/proc/net/udp").unwrap();
    table
        .lines()
        .filter_map(|row| row.split_whitespace().nth(9))
        .any(|inode| link == format!("socket:[{inode}]"))
}

fn stuck_command(script: &str, options: &str) -> Stuck {
    let stuck =
        Stuck::with("type=exec;command=/bin/sh script;restart=true;restartThrottle=10".into(), options);
    stuck.scratch.write("lines", numbered(0..4000));
    stuck.scratch.write("next", script);
    stuck.scratch.rename("next", "script");
    stuck.wait_until_full();
    stuck
}

#[test]
fn a_stop_reads_a_commands_pipe_and_sets_half_a_line_aside() {
    let stuck = stuck_command("cat lines; printf 'half a li'; touch written; exec sleep 600", "");
    wait_until("all is in the pipe", || stuck.scratch.path("written").exists());
    let (_agent, scratch) = stuck.restart();
    scratch.expect_output(numbered(0..4000));
    assert!(scratch.read("a.state/dirty.jsonl").contains("half a li"));
}

#[test]
fn half_a_line_from_a_command_that_was_killed_is_no_event() {
    let scratch = Scratch::new();
    scratch.write("script", r"printf 'whole\nhalf a li'; kill -9 $$");
    let agent = scratch.agent("a", &flow("type=exec;command=/bin/sh script", SMALL, ROLL));
    agent.expect_log("it was ended by");
    agent.stop();
    scratch.expect_output("whole\n");
    assert!(scratch.read("a.state/dirty.jsonl").contains("half a li"));
}

const IGNORES_TERM: &str = "trap '' TERM; exec yes 'a line of a command'";

#[test]
fn a_reload_under_a_command_that_ignores_term_is_bounded_and_loses_nothing() {
    for options in ["", "--drain-timeout 0"] {
        let stuck = stuck_command(IGNORES_TERM, options);
        stuck.reload("command=/bin/sleep 600");
        let held = stuck.agent.metric("CHANNEL.c1", "ChannelSize");
        assert!((3000..20_000).contains(&held) && stuck.lost() == 0, "{held} events");
    }
}
