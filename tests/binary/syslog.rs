//! The syslog and UDP sources: their times, and what they do when their channel is full.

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
