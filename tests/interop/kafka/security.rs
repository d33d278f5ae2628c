//! TLS, SASL and the codecs.

use super::*;

/// The certificate names `localhost` only in its common name, as those of many old clusters do.
fn at(class: &str, host: &str, port: u16, settings: &str) -> String {
    format!("type={class};kafka.bootstrap.servers={host}:{port};{settings}")
}

#[test]
fn each_mechanism_and_each_codec_works_both_ways() {
    let broker = &*BROKER.get();
    let scratch = Scratch::new();
    scratch.write("in/a.log", numbered(0..1000));
    for (codec, mechanism) in
        [("gzip", "PLAIN"), ("snappy", "SCRAM-SHA-256"), ("lz4", "SCRAM-SHA-512"), ("zstd", "SCRAM-SHA-512")]
    {
        broker.create_topic(codec, 1, &[]);
        let secured = |class, settings: String| at(class, "localhost", broker.sasl_port, &settings);
        let configuration = flows(&[
            [
                &tail(codec),
                MEMORY,
                &secured(KAFKA_SINK, format!("kafka.topic={codec};kafka.producer.compression.type={codec}")),
            ],
            [
                &secured(KAFKA_SOURCE, format!("kafka.topics={codec};groupId={codec};{EARLIEST}")),
                MEMORY,
                &roll(codec),
            ],
        ]) + &broker.sasl_properties("a1.sinks.k1.kafka.producer.", mechanism, "secret")
            + &broker.sasl_properties("a1.sources.r2.kafka.consumer.", mechanism, "secret");
        let _agent = scratch.agent("a", &configuration);
        scratch.expect_output_in(codec, numbered(0..1000));
        let stored = broker.home.output(&format!("data/{codec}-0"));
        assert!(memchr::memmem::find_iter(&stored, b"line 000000").count() < 900, "{codec} is not used");
    }
}

#[test]
fn a_client_certificate_and_a_jaas_file_are_used() {
    let broker = &*BROKER.get();
    let (scratch, home) = (Scratch::new(), broker.home.root().display());
    scratch.write("in/a.log", numbered(0..10));
    scratch.write(
        "jaas.conf",
        "KafkaClient {\n  org.apache.kafka.common.security.plain.PlainLoginModule required\n  username=\"flume\"\n  password=\"secret\";\n};\n",
    );
    let with_key = format!(
        "kafka.topic=ssl;kafka.producer.security.protocol=SSL;kafka.producer.ssl.keystore.location={home}/broker.keys;\
         kafka.producer.ssl.keystore.password=testpass;kafka.producer.ssl.key.password=testpass"
    );
    let with_file = "kafka.topic=jaas;kafka.producer.security.protocol=SASL_SSL;kafka.producer.sasl.mechanism=PLAIN;\
                     kafka.producer.ssl.disableTLSHostnameVerification=true";
    let configuration = flows(&[
        [&tail("1.json"), MEMORY, &at(KAFKA_SINK, "localhost", broker.ssl_port, &with_key)],
        [&tail("2.json"), MEMORY, &at(KAFKA_SINK, "127.0.0.1", broker.sasl_port, with_file)],
    ]);
    let options =
        format!("-Djavax.net.ssl.trustStore={home}/broker.trust -Djava.security.auth.login.config=jaas.conf");
    let _agent = scratch.agent_with("a", &configuration, &options);
    assert_eq!(["ssl", "jaas"].map(|topic| text(&broker.read(topic, 10))), [(); 2].map(|()| numbered(0..10)));
}

#[test]
fn each_refusal_is_named_and_no_secret_is_shown() {
    let broker = &*BROKER.get();
    let (scratch, port) = (Scratch::new(), broker.sasl_port);
    scratch.certificate("stranger", 10);
    let secured = |host| at(KAFKA_SINK, host, port, "");
    let configuration =
        flows(&[
            ["", MEMORY, &secured("localhost")],
            ["", MEMORY, &secured("127.0.0.1")],
            ["", MEMORY, &secured("localhost")],
            [&at(KAFKA_SOURCE, "localhost", port, "kafka.topics=any"), MEMORY, "type=null"],
        ]) + &broker.sasl_properties("a1.sinks.k1.kafka.producer.", "SCRAM-SHA-256", "hunter2")
            + &broker.sasl_properties("a1.sinks.k2.kafka.producer.", "PLAIN", "secret")
            + &broker.sasl_properties("a1.sinks.k3.kafka.producer.", "PLAIN", "secret")
            + &broker.sasl_properties("a1.sources.r4.kafka.consumer.", "PLAIN", "hunter2")
            + "a1.sinks.k3.kafka.producer.ssl.truststore.location=stranger.crt";
    let agent = scratch.agent("a", &configuration);
    agent.expect_log(&format!("k1 cannot connect to localhost:{port}: SASL authentication error"));
    agent.expect_log(&format!(
        "k2 cannot connect to 127.0.0.1:{port}: the broker's TLS certificate is not trusted"
    ));
    agent.expect_log(&format!(
        "k3 cannot connect to localhost:{port}: the broker's TLS certificate is not trusted"
    ));
    agent.expect_log(&format!("r4 cannot connect to localhost:{port}: SASL authentication error"));
    let shown = scratch.status().to_string() + &agent.stop();
    assert!(shown.contains("sasl.jaas.config") && !shown.contains("hunter2") && !shown.contains("testpass"));
}

#[test]
fn the_common_name_does_not_count_beside_a_dns_name() {
    let (mut broker, scratch) = (Broker::start(), Scratch::new());
    broker.home.certificate_for("named", 10, "localhost", "elsewhere.test");
    broker.home.rename("named.p12", "broker.keys");
    broker.restart();
    scratch.write("in/a.log", numbered(0..10));
    let configuration =
        flow(TAIL, MEMORY, &at(KAFKA_SINK, "localhost", broker.sasl_port, "kafka.topic=named"))
            + &broker.sasl_properties("a1.sinks.k1.kafka.producer.", "PLAIN", "secret")
            + &format!(
                "a1.sinks.k1.kafka.producer.ssl.truststore.location={}\n",
                broker.home.path("named.crt").display()
            );
    scratch.agent("a", &configuration).expect_log("the broker's TLS certificate is not trusted");

    // The name is the only thing wrong with it.
    let unchecked = configuration + "a1.sinks.k1.kafka.producer.ssl.disableTLSHostnameVerification=true";
    let _agent = scratch.agent("a", &unchecked);
    assert_eq!(text(&broker.read("named", 10)), numbered(0..10));
}
