//! Syslog from the programs that really send it.

use std::os::unix::net::UnixDatagram;

use crate::support::*;

const SINK: &str = "type=file_roll;sink.directory=out;sink.rollInterval=0;sink.serializer=header_and_text";
const TRACE: &str = "failed\n\tat a.B.c(B.java:1)\n\tat a.D.e(D.java:2)";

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

/// `action` has more parameters for rsyslog's forwarding.
fn forward_through_rsyslog(template: &str, action: &str, text: &str) {
    let (scratch, port) = (Scratch::new(), free_port());
    let agent =
        scratch.agent("a", &flow(&format!("type=syslogtcp;host=127.0.0.1;port={port}"), MEMORY, SINK));
    agent.expect_log("listening on");
    let directory = tempfile::tempdir().unwrap();
    let socket = directory.path().join("log");
    scratch.write(
        "rsyslog.conf",
        format!(
            r#"global(parser.escapeControlCharactersOnReceive="off")
            module(load="imuxsock" SysSock.Use="off")
            input(type="imuxsock" Socket="{}")
            local0.* action(type="omfwd" target="127.0.0.1" port="{port}" protocol="tcp" template="RSYSLOG_{template}" {action})
            "#,
            socket.display()
        ),
    );
    let mut rsyslog = scratch.command("/usr/sbin/rsyslogd");
    rsyslog.args(["-n", "-iNONE", "-f"]).arg(scratch.path("rsyslog.conf"));
    let _rsyslog = Process::spawn("rsyslogd", rsyslog);
    let sender = UnixDatagram::unbound().unwrap();
    wait_until("rsyslog listens", || sender.send_to(format!("<131>app: {text}").as_bytes(), &socket).is_ok());
    sender.send_to(b"<131>app: the last", &socket).unwrap();
    expect_message(&scratch, "the last");
    let output = String::from_utf8(scratch.output("out")).unwrap();
    assert!(output.contains(&format!(" {text}\n{{")) && output.matches("Severity=").count() == 2, "{output}");
}

#[test]
fn rsyslog_in_its_traditional_format() {
    forward_through_rsyslog("TraditionalForwardFormat", "", "through rsyslog");
}

#[test]
fn rsyslog_in_its_forward_format() {
    forward_through_rsyslog("ForwardFormat", "", &"long ".repeat(1000).replace(' ', "-"));
}

#[test]
fn rsyslog_in_rfc_5424() {
    forward_through_rsyslog("SyslogProtocol23Format", "", "through rsyslog");
}

#[test]
fn rsyslog_with_octet_counts() {
    for template in ["ForwardFormat", "SyslogProtocol23Format"] {
        forward_through_rsyslog(template, r#"TCP_Framing="octet-counted""#, TRACE);
    }
}

/// Runs `logger` with each list of arguments, and requires these messages, each as one event of severity err.
fn expect_from_logger(source: &str, options: &str, runs: &[&[&str]], expected: &[String]) {
    let (scratch, port) = (Scratch::new(), free_port());
    let agent = scratch.agent("a", &flow(&format!("host=127.0.0.1;type={source}={port}"), MEMORY, SINK));
    agent.expect_log("listening on");
    scratch.write("lines", numbered(0..100));
    let events = || {
        let output = String::from_utf8(scratch.output("out")).unwrap();
        output.split("{Facility=").skip(1).map(String::from).collect::<Vec<_>>()
    };
    for arguments in runs {
        let mut logger = scratch.command("logger");
        logger.args(format!("-n 127.0.0.1 -P {port} -p local0.err --size 60000 {options}").split(' '));
        assert!(logger.args(*arguments).status().unwrap().success());
    }
    wait_until("all have come", || {
        events().len() >= expected.len() && scratch.output("out").ends_with(b"\n")
    });
    let events = events();
    assert_eq!(events.len(), expected.len());
    for text in expected {
        let is_it = |event: &String| event.contains("Severity=3") && event.ends_with(&format!(" {text}\n"));
        assert!(events.iter().any(is_it), "{text} is not among {events:?}");
    }
}

#[test]
fn logger_with_octet_counts() {
    let mut expected: Vec<_> = numbered(0..100).lines().map(String::from).collect();
    expected.push(TRACE.into());
    for source in ["syslogtcp;port", "multiport_syslogtcp;ports"] {
        for options in ["-T --octet-count", "-T --octet-count --rfc3164"] {
            expect_from_logger(source, options, &[&["-f", "lines"], &[TRACE]], &expected);
        }
    }
}

#[test]
fn logger_with_a_stack_trace_in_a_datagram() {
    for options in ["--udp", "--udp --octet-count"] {
        expect_from_logger("syslogudp;port", options, &[&[TRACE]], &[TRACE.into()]);
    }
}

#[test]
fn logger_with_a_long_line() {
    let long = "x".repeat(50_000);
    for (source, options) in
        [("syslogtcp;port", "-T"), ("multiport_syslogtcp;ports", "-T"), ("syslogudp;port", "--udp")]
    {
        expect_from_logger(source, options, &[&[&long]], std::slice::from_ref(&long));
    }
}
