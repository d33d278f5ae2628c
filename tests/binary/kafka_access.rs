//! What `check` says about ZooKeeper and Kerberos for Kafka. The interop suite has the servers.

use std::net::TcpListener;

use crate::support::*;

fn check(source: &str, channel: &str, sink: &str) -> (i32, String) {
    let scratch = Scratch::new();
    scratch.write("a.conf", flow(source, channel, sink));
    scratch.run("check -f a.conf")
}

#[test]
fn zookeeper_is_enough_for_a_source_and_a_channel_and_is_not_asked() {
    let zookeeper = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = zookeeper.local_addr().unwrap();
    let old = |class| format!("type={class};zookeeperConnect={address}/kafka;topic={class}");
    let (status, report) = check(&old(KAFKA_SOURCE), &old(KAFKA_CHANNEL), ROLL);
    assert!(status == 0 && !report.contains("warning:"), "{report}");
    zookeeper.set_nonblocking(true).unwrap();
    assert!(zookeeper.accept().is_err());

    let (status, report) = check(TAIL, MEMORY, &old(KAFKA_SINK));
    assert!(status == 1 && report.contains("kafka.bootstrap.servers` is required"), "{report}");
}

#[test]
fn a_zookeeper_setting_that_cannot_work_is_an_error_only_if_the_brokers_depend_on_it() {
    let cases = [
        ("zookeeperConnect=a:b", 1, "has `a:b` in place of a host and a port"),
        ("zookeeperConnect=a:b;brokerList=a:1", 0, "is ignored, because it has `a:b`"),
        (
            "zookeeperConnect=a;brokerList=a:1;migrateZookeeperOffsets=false",
            0,
            "has no effect: the brokers are set",
        ),
        ("brokerList=a:1;migrateZookeeperOffsets=true", 0, "has no effect without `zookeeperConnect`"),
    ];
    for (settings, expected, finding) in cases {
        let (status, report) = check(TAIL, &format!("type={KAFKA_CHANNEL};{settings}"), ROLL);
        assert!(status == expected && report.matches(finding).count() == 1, "{settings}: {report}");
    }
}

#[test]
fn kerberos_needs_its_feature_and_the_error_names_it() {
    let sink = format!(
        "type={KAFKA_SINK};brokerList=a:1;kafka.producer.security.protocol=SASL_PLAINTEXT;\
         kafka.producer.sasl.jaas.config=Krb5LoginModule required useTicketCache=true"
    );
    for sink in [format!("{sink};kafka.producer.sasl.mechanism=GSSAPI"), sink] {
        let (status, report) = check(TAIL, MEMORY, &sink);
        let is_refused = status == 1 && report.contains("--features gssapi");
        assert!(if cfg!(feature = "gssapi") { status == 0 } else { is_refused }, "{report}");
    }
}
