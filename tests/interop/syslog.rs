//! Syslog from the programs that really send it.

use std::os::unix::net::UnixDatagram;

use crate::support::*;

const SINK: &str = "type=file_roll;sink.directory=out;sink.rollInterval=0;sink.serializer=header_and_text";

/// Requires a message of facility local0 and severity err, with a host and a time that is about now.
#[track_caller]
fn expect_message(scratch: &Scratch, text: &str) {
    let line = wait_for(|| {
        let output = String::from_utf8(scratch.output("out")).unwrap();
        output.lines().find(|line| line.ends_with(text)).map(String::from).ok_or(output)
    });
    assert!(
        line.starts_with("{Facility=16, ") && line.contains("Severity=3") && line.contains("host="),
        "{line}"
    );
    let millis: i64 = line.split_once("timestamp=").unwrap().1[..13].parse().unwrap();
    assert!((jiff::Timestamp::now().as_millisecond() - millis).abs() < 600_000, "{line}");
}

fn log_in_both_formats(source: &str, transport: &str) {
    let (scratch, port) = (Scratch::new(), free_port());
    let agent = scratch.agent_with(
        "a",
        &flow(&format!("host=127.0.0.1;type={source}={port}"), MEMORY, SINK),
        "-Duser.timezone=UTC",
    );
    agent.expect_log("listening on");
    for format in ["--rfc3164", "--rfc5424"] {
        let mut logger = scratch.command("logger");
        logger.env("TZ", "UTC").args([
            "-n",
            "127.0.0.1",
            "-P",
            &port.to_string(),
            "-p",
            "local0.err",
            transport,
            format,
        ]);
        assert!(logger.arg(format!("中 in {format}")).status().unwrap().success());
        expect_message(&scratch, &format!("中 in {format}"));
    }
}

#[test]
fn logger_over_tcp() {
    log_in_both_formats("syslogtcp;port", "--tcp");
}

#[test]
fn logger_over_udp() {
    log_in_both_formats("syslogudp;port", "--udp");
}

#[test]
fn logger_to_the_multiport_source() {
    log_in_both_formats("multiport_syslogtcp;ports", "--tcp");
}

fn forward_through_rsyslog(template: &str) {
    let (scratch, port) = (Scratch::new(), free_port());
    let agent =
        scratch.agent("a", &flow(&format!("type=syslogtcp;host=127.0.0.1;port={port}"), MEMORY, SINK));
    agent.expect_log("listening on");
    let directory = tempfile::tempdir().unwrap();
    let socket = directory.path().join("log");
    scratch.write(
        "rsyslog.conf",
        format!(
            r#"module(load="imuxsock" SysSock.Use="off")
            input(type="imuxsock" Socket="{}")
            local0.* action(type="omfwd" target="127.0.0.1" port="{port}" protocol="tcp" template="RSYSLOG_{template}")
            "#,
            socket.display()
        ),
    );
    let mut rsyslog = scratch.command("/usr/sbin/rsyslogd");
    rsyslog.args(["-n", "-iNONE", "-f"]).arg(scratch.path("rsyslog.conf"));
    let _rsyslog = Process::spawn("rsyslogd", rsyslog);
    let sender = UnixDatagram::unbound().unwrap();
    wait_until("rsyslog listens", || sender.send_to(b"<131>app: through rsyslog", &socket).is_ok());
    expect_message(&scratch, "through rsyslog");
}

#[test]
fn rsyslog_in_its_traditional_format() {
    forward_through_rsyslog("TraditionalForwardFormat");
}

#[test]
fn rsyslog_in_its_forward_format() {
    forward_through_rsyslog("ForwardFormat");
}

#[test]
fn rsyslog_in_rfc_5424() {
    forward_through_rsyslog("SyslogProtocol23Format");
}
