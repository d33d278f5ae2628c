//! Kerberos, with a real MIT KDC.

use super::older_broker::{OLDER_BROKER, OlderBroker};
use super::*;
use crate::kerberos::with_kerberos;

const CONFIGURATION: &str = "-Djava.security.krb5.conf=krb5.conf";
const MODULE: &str = "com.sun.security.auth.module.Krb5LoginModule required";

/// With its own `krb5.conf`, which a test may change.
fn scratch_for(broker: &OlderBroker) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("krb5.conf", broker.home.read("krb5.conf"));
    scratch.write("in/a.log", numbered(0..10));
    scratch
}

fn from_keytab(broker: &OlderBroker, user: &str) -> String {
    let keytab = broker.home.path(&format!("{user}.keytab"));
    format!(
        r#"useKeyTab=true storeKey=true keyTab="{}" principal="{user}/localhost@FLUMEN.TEST""#,
        keytab.display()
    )
}

/// The properties of a `producer` or `consumer`. Without `options`, the JAAS file counts.
fn login(role: &str, options: &str) -> String {
    let entry = format!(";kafka.{role}.sasl.jaas.config={MODULE} {options}");
    format!(
        "kafka.{role}.security.protocol=SASL_PLAINTEXT;kafka.{role}.sasl.kerberos.service.name=flume{}",
        if options.is_empty() { "" } else { &entry }
    )
}

fn sink_at(port: u16, topic: &str, options: &str) -> String {
    let login = login("producer", options);
    format!("type={KAFKA_SINK};kafka.bootstrap.servers=localhost:{port};kafka.topic={topic};{login}")
}

fn without_kdc(configuration: &str) -> String {
    let line = configuration.lines().find(|line| line.starts_with("kdc = ")).unwrap();
    configuration.replace(line, &format!("kdc = 127.0.0.1:{}", free_port()))
}

#[test]
fn each_component_logs_in_as_its_own_principal_beside_thrift() {
    let broker = &*OLDER_BROKER.get();
    let (scratch, port, thrift_port) = (scratch_for(broker), broker.kerberos_port, free_port());
    for (user, topic) in [("client", "of-client"), ("flume", "of-flume"), ("client", "cached")] {
        broker.create_topic_of(user, topic);
    }
    // The JAAS file is Flume's guide's. Its keytab has a name that a shell would act on.
    let keytab = "a $(touch ran) `touch ran`.keytab";
    std::fs::copy(broker.home.path("client.keytab"), scratch.path(keytab)).unwrap();
    let options = format!(r#"useKeyTab=true keyTab="${{user.dir}}/{keytab}" principal="client/localhost""#);
    scratch.write(
        "jaas.conf",
        format!("Client {{ {MODULE}; }};\nKafkaClient {{\n  {MODULE}\n  {options};\n}};\n"),
    );
    let cache = scratch.path("tickets").display().to_string();
    with_kerberos(&broker.home, &format!("kinit -k -t client.keytab -c {cache} client/localhost"));

    let as_flume = from_keytab(broker, "flume");
    let source = format!(
        "type={KAFKA_SOURCE};zookeeperConnect=127.0.0.1:{}/kafka;topic=of-client;groupId=client;{EARLIEST};\
         kafka.consumer.sasl.mechanism=GSSAPI;{}",
        broker.zookeeper_port,
        login("consumer", "")
    );
    let channel = format!(
        "type={KAFKA_CHANNEL};kafka.bootstrap.servers=localhost:{port};topic=of-flume;groupId=flume;{};{}",
        login("producer", &as_flume),
        login("consumer", &as_flume)
    );
    let thrift = |role| {
        let keytab = broker.home.path("flume.keytab");
        format!("kerberos=true;{role}-principal=flume/localhost;{role}-keytab={}", keytab.display())
    };
    let to_thrift =
        format!("{};{};server-principal=flume/localhost", rpc_sink("thrift", thrift_port), thrift("client"));
    let configuration = flows(&[
        [&tail("1.json"), MEMORY, &sink_at(port, "of-client", "")],
        [&source, &channel, &to_thrift],
        [&format!("{};{}", rpc_source("thrift", thrift_port), thrift("agent")), MEMORY, ROLL],
        [
            &tail("4.json"),
            MEMORY,
            &sink_at(port, "cached", &format!(r#"useTicketCache=true ticketCache="{cache}""#)),
        ],
        [&tail("5.json"), MEMORY, &sink_at(port, "cached", "useTicketCache=true")],
        [&tail("6.json"), MEMORY, &sink_at(port, "of-client", &as_flume)],
    ]);
    let options = format!("{CONFIGURATION} -Djava.security.auth.login.config=jaas.conf");
    let mut command = scratch.command(FLUMEN);
    command.env("KRB5CCNAME", &cache);
    let agent = scratch.agent_through(command, "a", &configuration, &options);
    scratch.expect_output(numbered(0..10));
    assert_eq!(broker.read("cached", 20).len(), 20);
    assert!(agent.expect_log("Topic authorization failed").contains("k6"));
    assert!(broker.count("of-client") == 10 && !scratch.path("ran").exists());
}

#[test]
fn each_failure_to_log_in_is_named() {
    let broker = &*OLDER_BROKER.get();
    let (scratch, port) = (scratch_for(broker), broker.kerberos_port);
    let as_client = from_keytab(broker, "client");
    let sink = |options: &str| sink_at(port, "any", options);
    let cases = [
        (sink(&as_client.replace("client.keytab", "absent.keytab")), "absent.keytab: No such file"),
        (
            sink(&as_client.replace("client/", "nobody/")),
            "client.keytab: it has no key for nobody/localhost@FLUMEN.TEST",
        ),
        (sink(&from_keytab(broker, "stranger")), "the KDC has another key for stranger/localhost"),
        (
            sink("useTicketCache=true ticketCache=none"),
            "the ticket cache none: Kerberos: No credentials cache found",
        ),
        (
            sink(&as_client).replace("name=flume", "name=kafka"),
            "Kerberos: Server kafka/localhost@FLUMEN.TEST not found",
        ),
        (sink(""), "jaas.conf: it has a `serviceName` that differs"),
    ];
    scratch.write("jaas.conf", format!("KafkaClient {{ {MODULE} {as_client} serviceName=other; }};"));
    let configuration = flows(&Vec::from_iter(cases.iter().map(|(sink, _)| ["", MEMORY, sink])));
    let options = format!("{CONFIGURATION} -Djava.security.auth.login.config=jaas.conf");
    let agent = scratch.agent_with("a", &configuration, &options);
    for (number, (_, cause)) in (1..).zip(cases) {
        let line = agent.expect_log(cause);
        assert!(line.contains(&format!("k{number} cannot")), "{line}");
    }

    let configuration = flow(TAIL, MEMORY, &sink(&as_client));
    let mut command = scratch.command(FLUMEN);
    command.env("SASL_PATH", "in");
    scratch
        .agent_through(command, "b", &configuration, CONFIGURATION)
        .expect_log("libsasl2-modules-gssapi-mit");

    scratch.write("krb5.conf", without_kdc(&scratch.read("krb5.conf")));
    let agent = scratch.agent_with("c", &configuration, CONFIGURATION);
    agent.expect_log("client.keytab: Kerberos: Cannot contact any KDC for realm 'FLUMEN.TEST'");
}

#[test]
fn tickets_are_replaced_from_the_keytab_also_after_the_kdc_was_away() {
    let broker = &*OLDER_BROKER.get();
    let (scratch, port) = (scratch_for(broker), broker.reauthenticating_port);
    with_kerberos(
        &broker.home,
        "kadmin.local addprinc -randkey -maxlife 4s brief/localhost; kadmin.local ktadd -k brief.keytab brief/localhost",
    );
    broker.create_topic_of("brief", "brief");
    let as_brief = from_keytab(broker, "brief");
    let source = format!(
        "type={KAFKA_SOURCE};kafka.bootstrap.servers=localhost:{port};topic=brief;groupId=brief;{EARLIEST};{}",
        login("consumer", &as_brief)
    );
    let configuration = flows(&[[TAIL, MEMORY, &sink_at(port, "brief", &as_brief)], [&source, MEMORY, ROLL]]);
    let agent = scratch.agent_with("a", &configuration, CONFIGURATION);
    scratch.expect_every_line(&["out"], &numbered(0..10));

    // The source keeps its client, and that says why only once its ticket has run out.
    let with_kdc = scratch.read("krb5.conf");
    scratch.write("krb5.conf", without_kdc(&with_kdc));
    wait_for(|| {
        let log = agent.log();
        let is_named =
            log.lines().any(|line| line.contains("source r2") && line.contains("Cannot contact any KDC"));
        if is_named { Ok(()) } else { Err(log) }
    });
    scratch.append("in/a.log", numbered(10..20));
    scratch.write("krb5.conf", with_kdc);
    scratch.expect_every_line(&["out"], &numbered(0..20));
}
