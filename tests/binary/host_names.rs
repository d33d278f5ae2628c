//! Which names in a server's certificate let a client deliver to it.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;

use openssl::ssl::{SslAcceptor, SslFiletype, SslMethod};

use crate::support::*;

const ONE_EVENT: &str = "type=seq;totalEvents=1";

#[test]
fn a_sink_checks_the_host_name_unless_it_has_its_own_trust_store() {
    let cases = [
        ("elsewhere.test", "", false),
        ("localhost", "", true),
        ("elsewhere.test", "verify-hostname=false", true),
        ("elsewhere.test", "truststore=server.crt", true),
    ];
    for protocol in ["avro", "thrift"] {
        for (name, settings, delivers) in cases {
            let (scratch, port) = (Scratch::new(), free_port());
            scratch.certificate_for("server", 30, "server", name);
            let source = format!(
                "{};ssl=true;keystore=server.p12;keystore-password=testpass",
                rpc_source(protocol, port)
            );
            let _collector = scratch.agent("collector", &flow(&source, MEMORY, ROLL));
            // This makes the certificate one of the host's authorities.
            let mut command = scratch.command(FLUMEN);
            command.env("SSL_CERT_FILE", scratch.path("server.crt"));
            let sink = format!("{};hostname=localhost;ssl=true;{settings}", rpc_sink(protocol, port));
            let sender = scratch.agent_through(command, "sender", &flow(ONE_EVENT, MEMORY, &sink), "");
            if delivers {
                scratch.expect_output("0\n");
            } else {
                sender.expect_log("the peer's TLS certificate is for another host");
                assert!(scratch.output("out").is_empty());
            }
        }
    }
}

/// Whether the sink finishes a TLS handshake with a server that has a certificate with these names.
fn accepts(
    sink: fn(u16) -> String,
    before_tls: fn(&mut TcpStream),
    common_name: &str,
    alternative: &str,
) -> bool {
    let scratch = Scratch::new();
    scratch.certificate_for("server", 30, common_name, alternative);
    let pem = std::fs::read(scratch.path("server.pem")).unwrap();
    let mut acceptor = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls()).unwrap();
    acceptor.set_certificate_file(scratch.path("server.crt"), SslFiletype::PEM).unwrap();
    acceptor
        .set_private_key(&openssl::pkey::PKey::private_key_from_pem_passphrase(&pem, b"testpass").unwrap())
        .unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let _agent = scratch.agent("a", &flow(ONE_EVENT, MEMORY, &sink(listener.local_addr().unwrap().port())));
    let (report, outcome) = mpsc::channel();
    std::thread::spawn(move || {
        let mut socket = listener.accept().unwrap().0;
        before_tls(&mut socket);
        report.send(acceptor.build().accept(socket).is_ok())
    });
    wait_for(|| outcome.try_recv().map_err(|error| format!("no handshake: {error}")))
}

fn common_name_counts_only_without_a_dns_name(sink: fn(u16) -> String, before_tls: fn(&mut TcpStream)) {
    let cases = [
        ("localhost", "elsewhere.test", false),
        ("localhost", "", true),
        ("localhost", "127.0.0.2", true),
        ("elsewhere.test", "", false),
        ("elsewhere.test", "localhost", true),
    ];
    for (common_name, alternative, is_accepted) in cases {
        assert_eq!(
            accepts(sink, before_tls, common_name, alternative),
            is_accepted,
            "{common_name}, {alternative}"
        );
    }
}

#[test]
fn a_brokers_common_name_counts_only_without_a_dns_name() {
    let sink = |port| {
        format!(
            "type={KAFKA_SINK};kafka.bootstrap.servers=localhost:{port};kafka.producer.security.protocol=SSL;\
             kafka.producer.ssl.truststore.location=server.crt"
        )
    };
    common_name_counts_only_without_a_dns_name(sink, |_| {});
}

#[test]
fn a_databases_common_name_counts_only_without_a_dns_name() {
    let sink = |port| {
        format!(
            "type=oceanbase;hostname=localhost;port={port};databaseName=d;tableName=t;user=u;serializer.fieldnames=n;\
             ssl=true;truststore=server.crt"
        )
    };
    let offer_tls = |socket: &mut TcpStream| {
        let greeting = b"\x0a5.7.25\0\x01\0\0\0saltsalt\0\x0d\xaa\x2d\x02\0\x08\0\x15\0\0\0\0\0\0\0\0\0\0saltsaltsalt\0mysql_native_password\0";
        socket.write_all(&[&(greeting.len() as u32).to_le_bytes()[..], greeting].concat()).unwrap();
        // The client's request for TLS.
        socket.read_exact(&mut [0; 36]).unwrap();
    };
    common_name_counts_only_without_a_dns_name(sink, offer_tls);
}
