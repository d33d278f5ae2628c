use crate::support::*;

const SERVER: &str = "ssl=true;keystore=server.p12;keystore-password=testpass";
const CLIENT: &str = "ssl=true;truststore=server.crt";
const DEFLATE: &str = "compression-type=deflate";

/// A collector, and a sender with one line for it.
fn pair(protocol: &str, source: &str, sink: &str) -> (Process, Process, Scratch) {
    let (scratch, port) = (Scratch::new(), free_port());
    for (name, days) in [("server", 30), ("client", 30), ("expired", -1)].iter() {
        scratch.certificate(name, *days);
    }
    scratch.write("in/a.log", "secret\n");
    let collector =
        scratch.agent("collector", &flow(&format!("{};{source}", rpc_source(protocol, port)), MEMORY, ROLL));
    let sender =
        scratch.agent("sender", &flow(TAIL, MEMORY, &format!("{};{sink}", rpc_sink(protocol, port))));
    (collector, sender, scratch)
}

#[test]
fn settings_that_agree_deliver() {
    let mutual = format!("{SERVER};keystore=server.pem;client-auth=true;truststore=client.crt");
    let cases = [
        ("avro", SERVER.into(), format!("{CLIENT};hostname=localhost;verify-hostname=true")),
        ("avro", format!("{SERVER};{DEFLATE}"), format!("{CLIENT};{DEFLATE}")),
        (
            "avro",
            format!("{SERVER};{DEFLATE}"),
            format!("ssl=true;trust-all-certs=true;{DEFLATE};compression-inside-ssl=true"),
        ),
        ("thrift", mutual, format!("{CLIENT};keystore=client.p12;keystore-password=testpass")),
        (
            "thrift",
            format!("{SERVER};include-cipher-suites=TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"),
            CLIENT.into(),
        ),
    ];
    for (protocol, source, sink) in cases {
        let (_collector, _sender, scratch) = pair(protocol, &source, &sink);
        scratch.expect_output("secret\n");
    }
}

#[test]
fn each_disagreement_has_its_own_message_and_delivers_nothing() {
    let mutual = format!("{SERVER};client-auth=true;truststore=client.crt");
    let with_key = |name| format!("{CLIENT};keystore={name}.pem;keystore-password=testpass");
    let cases = [
        (
            format!("{SERVER};keystore-password=hunter2"),
            CLIENT.into(),
            "keystore server.p12: the password is wrong",
            "refused",
        ),
        (
            format!("{SERVER};keystore=expired.p12"),
            format!("{CLIENT};truststore=expired.crt"),
            "our TLS certificate has expired",
            "certificate has expired",
        ),
        (SERVER.into(), String::new(), "does not speak TLS, but `ssl` is on", "cannot deliver to"),
        (String::new(), CLIENT.into(), "speaks TLS, but `ssl` is off", "is `ssl` off there?"),
        (
            SERVER.into(),
            format!("{CLIENT};truststore=client.crt"),
            "does not trust our TLS certificate",
            "not trusted: self-signed",
        ),
        (
            SERVER.into(),
            format!("{CLIENT};verify-hostname=true"),
            "does not trust our TLS certificate",
            "IP address mismatch",
        ),
        (mutual.clone(), CLIENT.into(), "no TLS client certificate", "sink k1 cannot deliver"),
        (mutual, with_key("server"), "certificate is not trusted", "sink k1 cannot deliver"),
        (
            format!("{SERVER};exclude-protocols=TLSv1.2"),
            format!("{CLIENT};include-protocols=TLSv1.2"),
            "unsupported protocol",
            "protocol version",
        ),
        (DEFLATE.into(), String::new(), "the peer does not compress", "cannot deliver to"),
        (String::new(), DEFLATE.into(), "the peer compresses", "cannot deliver to"),
    ];
    for (source, sink, collector_says, sender_says) in cases {
        let (collector, sender, scratch) = pair("avro", &source, &sink);
        collector.expect_log(collector_says);
        sender.expect_log(sender_says);
        assert!(scratch.output("out").is_empty() && !collector.log().contains("hunter2"));
    }
}

#[test]
fn a_renewed_certificate_is_used_without_a_restart() {
    let (_collector, sender, scratch) =
        pair("avro", &format!("{SERVER};keystore=expired.p12"), &format!("{CLIENT};truststore=expired.crt"));
    sender.expect_log("certificate has expired");
    scratch.certificate("expired", 30);
    scratch.expect_output("secret\n");
}

#[test]
fn the_environment_can_name_the_stores() {
    let (scratch, port) = (Scratch::new(), free_port());
    scratch.certificate("server", 30);
    let more = format!(
        "a1.sources=r1 r2\na1.channels=c1 c2\na1.sinks=k1 k2\n{}{}{}",
        keys("sources.r2", &format!("{};ssl=true;channels=c2", rpc_source("avro", port))),
        keys("channels.c2", MEMORY),
        keys("sinks.k2", &format!("{ROLL};channel=c2"))
    );
    let mut command = scratch.command(FLUMEN);
    command.envs([
        ("FLUME_SSL_KEYSTORE_PATH", "server.p12"),
        ("FLUME_SSL_KEYSTORE_PASSWORD", "testpass"),
        ("FLUME_SSL_TRUSTSTORE_PATH", "server.crt"),
    ]);
    let configuration =
        flow("type=seq;totalEvents=1", MEMORY, &format!("{};ssl=true", rpc_sink("avro", port))) + &more;
    let _agent = scratch.agent_through(command, "a", &configuration, "");
    scratch.expect_output("0\n");
}

#[test]
fn a_switch_that_protects_is_an_error_when_it_cannot_be_read() {
    let scratch = Scratch::new();
    let (avro, thrift) = (rpc_source("avro", 1), rpc_source("thrift", 1));
    let table = "type=oceanbase;hostname=127.0.0.1;port=1;databaseName=d;tableName=t;user=u;password=p";
    let cases = [
        ("type=http;port=1;ssl=SWITCH".to_owned(), ROLL.to_owned()),
        (format!("{avro};{SERVER};client-auth=SWITCH"), ROLL.into()),
        (format!("{avro};ipFilter=SWITCH"), ROLL.into()),
        (format!("{thrift};kerberos=SWITCH"), ROLL.into()),
        (
            format!(
                "{avro};interceptors=i;interceptors.i.type=regex_filter;interceptors.i.excludeEvents=SWITCH"
            ),
            ROLL.into(),
        ),
        (avro.clone(), format!("{};ssl=SWITCH", rpc_sink("avro", 1))),
        (avro.clone(), format!("{};ssl=true;verify-hostname=SWITCH", rpc_sink("avro", 1))),
        (avro.clone(), format!("{};kerberos=SWITCH", rpc_sink("thrift", 1))),
        (avro.clone(), format!("{table};ssl=SWITCH")),
        (avro.clone(), format!("{table};ssl=true;verify-hostname=SWITCH")),
    ];
    for (source, sink) in cases {
        for (value, expected) in [("yes", 1), ("true # on", 1), ("off", 0)] {
            scratch.write("a.conf", flow(&source, MEMORY, &sink).replace("SWITCH", value));
            let (status, said) = scratch.run("check -f a.conf");
            assert_eq!(status, expected, "{source} {sink}: {said}");
            assert_eq!(said.contains("neither true nor false"), expected == 1, "{said}");
        }
    }
}
