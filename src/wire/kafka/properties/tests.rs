use super::rules::{COMMON, CONSUMER, PRODUCER, Rule};
use super::*;
use crate::config::SystemProperties;

fn translate(role: Role, lines: &str) -> (Option<ClientSettings>, String) {
    let lines = format!("bootstrap.servers=SSL://a:1, b:2|{lines}");
    let pairs = lines.split('|').filter_map(|line| line.split_once('='));
    let (settings, findings) = ClientSettings::translate(role, pairs, &SystemProperties::default());
    (settings, findings.iter().map(|finding| format!("{} {}\n", finding.key, finding.message)).collect())
}

#[test]
fn librdkafka_takes_every_default_and_both_ends_of_every_range() {
    for (role, rules) in [(Role::Producer, PRODUCER), (Role::Consumer, CONSUMER)] {
        for number in [-1, i64::MAX] {
            let ranged = COMMON.iter().chain(rules).filter(|(_, rule)| matches!(rule, Rule::Within(..)));
            let (settings, findings) =
                translate(role, &String::from_iter(ranged.map(|(key, _)| format!("{key}={number}|"))));
            assert_eq!(findings, "");
            settings.unwrap().load().unwrap().create_native_config().map(drop).unwrap();
        }
    }
}

#[test]
fn what_java_allows_and_librdkafka_would_refuse_is_adjusted() {
    let lines = "fetch.min.bytes=0|reconnect.backoff.max.ms=50|session.timeout.ms=400000";
    let settings = translate(Role::Consumer, lines).0.unwrap();
    let keys = ["fetch.min.bytes", "reconnect.backoff.max.ms", "max.poll.interval.ms"];
    assert_eq!(keys.map(|key| settings.number(key)), [1, 100, 400_000]);
}

#[test]
fn java_names_become_native_ones() {
    let (settings, findings) = translate(
        Role::Producer,
        "max.request.size=8388608|linger.ms=10000|enable.idempotence=true|security.protocol=SASL_SSL|\
             sasl.mechanism=PLAIN|sasl.jaas.config=a.PlainLoginModule required username=\"u\" password=\"p;w\";|\
             ssl.endpoint.identification.algorithm=|value.serializer=org.apache.kafka.common.serialization.ByteArraySerializer|\
             ssl.truststore.certificates=-----BEGIN CERTIFICATE----- AA BB -----END CERTIFICATE-----",
    );
    let settings = settings.expect(&findings);
    let expected = [
        ("bootstrap.servers", "a:1,b:2"),
        ("message.max.bytes", "8388608"),
        ("linger.ms", "5"),
        ("acks", "all"),
        ("ssl.endpoint.identification.algorithm", "none"),
        ("ssl.ca.pem", "-----BEGIN CERTIFICATE-----\nAABB\n-----END CERTIFICATE-----\n"),
    ];
    assert_eq!((expected.map(|(key, _)| (key, settings.get(key))), &*findings), (expected, ""));
    assert_eq!(settings.load().unwrap().get("sasl.password"), Some("p;w"));
    assert!(!format!("{settings:?}").contains("p;w"));
}

#[test]
fn a_transactional_id_is_refused_beside_what_stands_against_idempotence() {
    let translated =
        |lines: &str| translate(Role::TransactionalProducer, &format!("transactional.id=edge|{lines}"));
    for lines in
        ["acks=1", "retries=0", "max.in.flight.requests.per.connection=6", "enable.idempotence=false"]
    {
        let (settings, findings) = translated(lines);
        assert!(
            settings.is_none() && findings.starts_with("transactional.id asks for"),
            "{lines}: {findings}"
        );
    }
    let (settings, findings) = translated("transaction.timeout.ms=10000");
    let settings = settings.expect(&findings);
    assert_eq!((settings.transactional_id.as_deref(), &*findings), (Some("edge"), ""));
    assert_eq!(settings.number("socket.timeout.ms"), 10_000);
    for (written, used, is_warned) in [(0, 20_000, true), (5000, 5000, false), (540_000, 20_000, true)] {
        let (settings, findings) = translated(&format!("connections.max.idle.ms={written}"));
        assert_eq!(settings.unwrap().number("connections.max.idle.ms"), used);
        assert_eq!(findings.contains("no effect"), is_warned, "{findings}");
    }

    let (of_channel, findings) = translate(Role::Producer, "transactional.id=edge|retries=0");
    assert!(of_channel.unwrap().transactional_id.is_none() && findings.contains("no effect"), "{findings}");
}

#[test]
fn a_producer_is_idempotent_unless_a_property_stands_against_it() {
    let cases = [
        ("", "all", true, ""),
        ("acks=-1|retries=3", "-1", true, ""),
        ("acks=1", "1", false, "acks is 1, so records can be lost"),
        ("acks=0", "0", false, "acks is 0, so records can be lost"),
        ("retries=0", "all", false, ""),
        ("max.in.flight.requests.per.connection=6", "all", false, ""),
        ("enable.idempotence=False", "all", false, ""),
    ];
    for (lines, acks, is_idempotent, warning) in cases {
        let (settings, findings) = translate(Role::Producer, lines);
        let settings = settings.expect(&findings);
        assert_eq!((settings.get("acks"), settings.is_idempotent()), (acks, is_idempotent), "{lines}");
        assert!(findings.starts_with(warning) && findings.is_empty() == warning.is_empty(), "{findings}");
        settings.load().unwrap().create_native_config().map(drop).unwrap();
    }
}

#[test]
fn what_cannot_work_is_an_error_and_what_has_no_equivalent_a_warning() {
    let cases = [
        ("metric.reporters=x", true, "metric.reporters has no equivalent"),
        ("ack=1", true, "did you mean `acks`?"),
        ("ssl.truststore.location=t", true, "has no effect unless `security.protocol`"),
        ("compression.type=brotli", false, "compression.type is `brotli`, which the client refuses"),
        ("bootstrap.servers=host", false, "has `host` in place of a host and a port"),
        ("partitioner.class=com.example.Mine", false, "a key would change its partition"),
        ("value.serializer=io.confluent.KafkaAvroSerializer", false, "plain bytes"),
        ("enable.idempotence=true|acks=1", false, "needs `acks = all`"),
        ("enable.idempotence=true|retries=0", false, "needs `retries` above 0"),
        ("security.protocol=SASL_SSL|sasl.mechanism=OAUTHBEARER", false, "is not supported"),
        ("security.protocol=SASL_SSL|sasl.mechanism=PLAIN", false, "sasl.jaas.config is required"),
        ("security.protocol=SASL_SSL|sasl.mechanism=PLAIN|sasl.jaas.config=hunter2", false, "names neither"),
    ];
    for (lines, is_usable, finding) in cases {
        let (settings, findings) = translate(Role::Producer, lines);
        assert!(
            settings.is_some() == is_usable && findings.contains(finding) && !findings.contains("hunter2"),
            "{lines}: {findings}"
        );
    }
}
