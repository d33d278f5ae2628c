//! A broker as older clusters have them: with its state in a real ZooKeeper, and logins from a real KDC.

use std::io::Write;
use std::ops::Deref;

use crate::kerberos::kdc;
use crate::shared::Shared;
use crate::support::*;

pub static OLDER_BROKER: Shared<OlderBroker> = Shared::new(OlderBroker::start);

/// Its principal is `flume/localhost`.
#[cfg_attr(not(feature = "gssapi"), expect(dead_code))]
pub struct OlderBroker {
    client: KafkaClient,
    control_port: u16,
    /// The broker's nodes are under `/kafka`.
    pub zookeeper_port: u16,
    /// SASL_PLAINTEXT with GSSAPI.
    pub kerberos_port: u16,
    /// The same, and each connection must log in again every few seconds.
    pub reauthenticating_port: u16,
    _processes: [Process; 2],
    /// Holds `krb5.conf` and the keytabs.
    pub home: Scratch,
}

impl Deref for OlderBroker {
    type Target = KafkaClient;

    fn deref(&self) -> &KafkaClient {
        &self.client
    }
}

impl OlderBroker {
    fn start() -> Self {
        let home = Scratch::new();
        let kdc = kdc(&home, "1h");
        let [port, zookeeper_port, kerberos_port, reauthenticating_port] = [(); 4].map(|()| free_port());
        // No listener is named after its protocol, and the plaintext one is not the first.
        let listeners = |host| {
            format!(
                "SECURE://{host}:{kerberos_port},BRIEF://{host}:{reauthenticating_port},OPEN://127.0.0.1:{port}"
            )
        };
        let (bound, advertised) = (listeners("127.0.0.1"), listeners("localhost"));
        let login = "gssapi.sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true \
                     storeKey=true isInitiator=false keyTab=\"flume.keytab\" principal=\"flume/localhost@FLUMEN.TEST\";";
        let settings = format!(
            "broker.id=1
             log.dirs=data
             zookeeper.connect=127.0.0.1:{zookeeper_port}/kafka
             zookeeper.session.timeout.ms=60000
             listeners={bound}
             advertised.listeners={advertised}
             listener.security.protocol.map=SECURE:SASL_PLAINTEXT,BRIEF:SASL_PLAINTEXT,OPEN:PLAINTEXT
             inter.broker.listener.name=OPEN
             offsets.topic.replication.factor=1
             offsets.topic.num.partitions=1
             group.initial.rebalance.delay.ms=0
             log.cleaner.enable=false
             sasl.enabled.mechanisms=GSSAPI
             sasl.kerberos.service.name=flume
             listener.name.secure.{login}
             listener.name.brief.{login}
             listener.name.brief.gssapi.connections.max.reauth.ms=3000
             authorizer.class.name=kafka.security.authorizer.AclAuthorizer
             allow.everyone.if.no.acl.found=true
             super.users=User:ANONYMOUS"
        );
        home.write("server.properties", settings);
        let client = KafkaClient::new(format!("127.0.0.1:{port}"));
        let mut java =
            home.java("kafka-zookeeper", &format!("{SMALL_JVM} -Djava.security.krb5.conf=krb5.conf"));
        java.arg(interop_file("peers/ZooKeeperPeer.java"))
            .args([zookeeper_port.to_string(), client.address()]);
        let peer = Process::spawn("zookeeper and broker", java);
        let control_port = peer.expect_log("READY ").trim_start_matches("READY ").parse().unwrap();
        Self {
            client,
            control_port,
            zookeeper_port,
            kerberos_port,
            reauthenticating_port,
            _processes: [peer, kdc],
            home,
        }
    }

    /// Leaves an offset for each partition in ZooKeeper, as the consumers of Kafka 0.8 did.
    pub fn commit_to_zookeeper(&self, group: &str, topic: &str, offsets: &[i64]) {
        for (partition, offset) in offsets.iter().enumerate() {
            self.order(&format!("offset {group} {topic} {partition} {offset}"));
        }
    }

    /// Makes a topic that no principal but `user/localhost` may use.
    #[cfg(feature = "gssapi")]
    pub fn create_topic_of(&self, user: &str, topic: &str) {
        self.create_topic(topic, 1, &[]);
        self.order(&format!("reserve {topic} {user}"));
    }

    fn order(&self, command: &str) {
        let mut socket = connect(self.control_port);
        writeln!(socket, "{command}").unwrap();
        assert_eq!(read_until_closed(socket), "ok", "{command}");
    }
}
