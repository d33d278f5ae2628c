//! The syslog and UDP sources: their framing, their times, and what they do when their channel is full.

use std::io::Write;
use std::net::UdpSocket;

use crate::support::*;

const SMALL: &str = "type=memory;capacity=100";

#[test]
fn a_tcp_sender_waits_for_room_and_its_unended_line_counts() {
    for source in ["type=syslogtcp;port=", "type=multiport_syslogtcp;ports="] {
        let (scratch, port) = (Scratch::new(), free_port());
        let _agent = scratch.agent("a", &flow(&format!("host=127.0.0.1;{source}{port}"), SMALL, ROLL));
        let lines = numbered(0..5000);
        let messages: Vec<_> = lines.lines().map(|line| format!("<13>Mar  5 05:07:09 web1 {line}")).collect();
        connect(port).write_all(messages.join("\n").as_bytes()).unwrap();
        scratch.expect_output(lines);
    }
}

#[test]
fn a_time_without_a_zone_is_in_the_agents() {
    for source in ["type=syslogtcp;port=", "type=multiport_syslogtcp;ports="] {
        let (scratch, port) = (Scratch::new(), free_port());
        let sink = format!("{ROLL};sink.serializer=header_and_text");
        let configuration = flow(&format!("host=127.0.0.1;{source}{port}"), SMALL, &sink);
        let _agent = scratch.agent_with("a", &configuration, "-Duser.timezone=Asia/Shanghai");
        connect(port).write_all(b"<13>Dec 29 10:00:00 h hi\n").unwrap();
        wait_until("it is written", || scratch.output("out").ends_with(b"hi\n"));
        let line = String::from_utf8(scratch.output("out")).unwrap();
        let millis: u64 = line.split_once("timestamp=").unwrap().1[..13].parse().unwrap();
        assert_eq!(millis / 3_600_000 % 24, 2, "{line}");
    }
}

#[test]
fn every_datagram_is_delivered_or_counted_as_lost() {
    const SENT: u64 = 2000;
    let (scratch, port) = (Scratch::new(), free_port());
    let source = format!("type=netcatudp;bind=127.0.0.1;port={port};receiveBufferBytes=20000");
    let agent = scratch.agent("a", &flow(&source, SMALL, ROLL));
    agent.expect_log("listening on UDP");
    assert_eq!(scratch.run("ctl pause k1").0, 0);
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    for line in numbered(0..SENT).lines() {
        socket.send_to(line.as_bytes(), ("127.0.0.1", port)).unwrap();
    }
    agent.expect_log("while the receive buffer was full");
    assert_eq!(scratch.run("ctl resume k1").0, 0);
    wait_for(|| {
        let lost = scratch.status()["sources"][0]["counters"]["lost"].as_u64().unwrap();
        let delivered = scratch.output("out").len() as u64 / numbered(0..1).len() as u64;
        (lost + delivered == SENT).then_some(()).ok_or(format!("{lost} lost, {delivered} delivered"))
    });
}

const TCP_SOURCES: [&str; 2] = ["type=syslogtcp;port=", "type=multiport_syslogtcp;ports="];
const HEAD: &str = "<11>Mar  5 05:07:09 web1 ";
const TRACE: &str = "failed\n\tat a.B.c(B.java:1)\n\tat a.D.e(D.java:2)";

fn counted(text: &str) -> String {
    format!("{} {HEAD}{text}", HEAD.len() + text.len())
}

#[test]
fn a_long_message_stays_whole() {
    let long = "x".repeat(3_000_000);
    for source in TCP_SOURCES {
        let (scratch, port) = (Scratch::new(), free_port());
        let _agent = scratch.agent("a", &flow(&format!("host=127.0.0.1;{source}{port}"), SMALL, ROLL));
        connect(port).write_all(format!("{HEAD}{long}\n{}", counted(&long)).as_bytes()).unwrap();
        scratch.expect_output(format!("{long}\n{long}\n"));
    }
}

#[test]
fn a_message_past_the_limit_is_dirty_as_a_whole_and_only_event_size_cuts() {
    let long = "~".repeat(250);
    let stream = format!("{}{HEAD}{long}\n{HEAD}end\n", counted(&long));
    for (limit, expected, dirty_bytes) in [
        ("maxLineBytes=100", "end\n".to_owned(), 500),
        ("eventSize=200", format!("{}\n{}\n", &long[..175], &long[175..]).repeat(2) + "end\n", 0),
    ] {
        let (scratch, port) = (Scratch::new(), free_port());
        let source = format!("type=syslogtcp;host=127.0.0.1;port={port};{limit}");
        let _agent = scratch.agent("a", &flow(&source, SMALL, ROLL));
        connect(port).write_all(stream.as_bytes()).unwrap();
        scratch.expect_output(expected);
        let dirty = std::fs::read_to_string(scratch.path("a.state/dirty.jsonl")).unwrap_or_default();
        assert_eq!(dirty.matches('~').count(), dirty_bytes);
        assert_eq!(dirty.contains("past the limit of 100 B (maxLineBytes)"), dirty_bytes > 0);
    }
}

#[test]
fn unfinished_messages_share_a_bound_on_their_memory() {
    let (scratch, port) = (Scratch::new(), free_port());
    let source = format!("type=syslogtcp;host=127.0.0.1;port={port};maxUnfinishedBytes=100000");
    let _agent = scratch.agent("a", &flow(&source, SMALL, ROLL));
    let dirty = || std::fs::read_to_string(scratch.path("a.state/dirty.jsonl")).unwrap_or_default();
    let mut senders = [connect(port), connect(port)];
    wait_until("one of them is refused", || {
        for sender in &mut senders {
            sender.write_all(&[b'~'; 10_000]).unwrap();
        }
        dirty().contains("held all of maxUnfinishedBytes")
    });
    connect(port).write_all(format!("{HEAD}short\n").as_bytes()).unwrap();
    wait_until("a short one passes", || scratch.output("out").ends_with(b"short\n"));
}

#[test]
fn counted_messages_hold_line_feeds_and_outlast_a_reload() {
    for source in TCP_SOURCES {
        let (scratch, port) = (Scratch::new(), free_port());
        let source = format!("host=127.0.0.1;{source}{port}");
        let agent =
            scratch.agent_with("a", &flow(&source, SMALL, ROLL), &format!("--no-reload-conf {WITH_METRICS}"));
        let frame = counted(TRACE);
        let mut sender = connect(port);
        sender.write_all(frame.as_bytes()).unwrap();
        // In the count, and after a line feed of the message.
        for (round, split) in [1, frame.len() - 3].into_iter().enumerate() {
            sender.write_all(&frame.as_bytes()[..split]).unwrap();
            scratch.expect_output(format!("{TRACE}\n").repeat(round + 1));
            scratch.write("a.conf", flow(&format!("{source};clientIPHeader=ip{round}"), SMALL, ROLL));
            assert_eq!(scratch.run("ctl reload").0, 0);
            sender.write_all(&frame.as_bytes()[split..]).unwrap();
        }
        sender.write_all(b"404 not found\n99 <11>cut short").unwrap();
        drop(sender);
        scratch.expect_output(format!("{TRACE}\n").repeat(3) + "404 not found\n99 <11>cut short\n");
        agent.expect_metric("SOURCE.r1", "EventAcceptedCount", 5);
        assert_eq!(agent.metric("SOURCE.r1", "EventAcceptedCount"), 5);

        connect(port).write_all(&frame.as_bytes()[..frame.len() - 3]).unwrap();
        agent.expect_log("whose connection was cut");
    }
}

#[test]
fn a_datagram_is_one_event_unless_lines_are_asked_for() {
    let long = format!("{TRACE}{}", "x".repeat(60_000));
    for (framing, events) in [("", 1), ("framing=lines", 3)] {
        let (scratch, port) = (Scratch::new(), free_port());
        let source = format!("type=syslogudp;host=127.0.0.1;port={port};{framing}");
        let agent = scratch.agent_with("a", &flow(&source, SMALL, ROLL), WITH_METRICS);
        agent.expect_log("listening on UDP");
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.send_to(format!("{HEAD}{long}\n").as_bytes(), ("127.0.0.1", port)).unwrap();
        scratch.expect_output(format!("{long}\n"));
        assert_eq!(agent.metric("SOURCE.r1", "EventReceivedCount"), events);
    }
}
