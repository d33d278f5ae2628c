//! A real Kafka broker.

use std::ops::Deref;

use super::{KafkaClient, Process, SMALL_JVM, Scratch, Signal, free_port};

/// Topics appear on first use, with one partition. It is killed when it is dropped.
pub struct Broker {
    process: Option<Process>,
    /// Holds `broker.keys` and `broker.trust`, JKS stores for `localhost` with the password `testpass`.
    pub home: Scratch,
    jvm_options: String,
    client: KafkaClient,
    pub port: u16,
    /// SASL_SSL. The user `flume` has the password `secret` under PLAIN and both kinds of SCRAM.
    pub sasl_port: u16,
    /// SSL, for clients that present the broker's own certificate.
    pub ssl_port: u16,
}

impl Deref for Broker {
    type Target = KafkaClient;

    fn deref(&self) -> &KafkaClient {
        &self.client
    }
}

impl Broker {
    pub fn start() -> Self {
        Self::start_with(&format!("{SMALL_JVM} -Xmx512m"))
    }

    pub fn start_with(jvm_options: &str) -> Self {
        let (home, [port, sasl_port, ssl_port, controller]) = (Scratch::new(), [(); 4].map(|()| free_port()));
        home.java_stores("broker", "JKS", "");
        let scram = "sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;";
        let secured = |host| format!("SASL_SSL://{host}:{sasl_port},SSL://{host}:{ssl_port}");
        let (bound, advertised) = (secured("127.0.0.1"), secured("localhost"));
        let settings = format!(
            "process.roles=broker,controller
             node.id=1
             log.dirs=data
             controller.quorum.voters=1@127.0.0.1:{controller}
             controller.listener.names=CONTROLLER
             listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller},{bound}
             advertised.listeners=PLAINTEXT://127.0.0.1:{port},{advertised}
             listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL
             offsets.topic.replication.factor=1
             offsets.topic.num.partitions=1
             transaction.state.log.replication.factor=1
             transaction.state.log.min.isr=1
             transaction.state.log.num.partitions=1
             group.initial.rebalance.delay.ms=0
             group.min.session.timeout.ms=1000
             broker.heartbeat.interval.ms=500
             broker.session.timeout.ms=5000
             log.cleaner.dedupe.buffer.size=2097152
             sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
             listener.name.sasl_ssl.scram-sha-256.{scram}
             listener.name.sasl_ssl.scram-sha-512.{scram}
             listener.name.sasl_ssl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_flume=\"secret\";
             listener.name.ssl.ssl.client.auth=required
             ssl.keystore.location=broker.keys
             ssl.keystore.password=testpass
             ssl.truststore.location=broker.trust
             ssl.truststore.password=testpass"
        );
        home.write("server.properties", settings);
        let format = "kafka.tools.StorageTool format -t AAAAAAAAAAAAAAAAAAAAAw -c server.properties \
                      -S SCRAM-SHA-256=[name=flume,password=secret] -S SCRAM-SHA-512=[name=flume,password=secret]";
        let output = home.java("kafka", SMALL_JVM).args(format.split_whitespace()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        let client = KafkaClient::new(format!("127.0.0.1:{port}"));
        let mut broker = Self {
            process: None,
            home,
            jvm_options: jvm_options.to_owned(),
            client,
            port,
            sasl_port,
            ssl_port,
        };
        broker.restart();
        broker
    }

    /// As `kill -9`.
    pub fn kill(&mut self) {
        self.process = None;
    }

    pub fn signal(&self, signal: Signal) {
        if let Some(process) = &self.process {
            process.signal(signal);
        }
    }

    /// Kills it if it runs, and waits until it is back with its data.
    pub fn restart(&mut self) {
        self.kill();
        let mut java = self.home.java("kafka", &self.jvm_options);
        java.args(["kafka.Kafka", "server.properties"]);
        self.process.insert(Process::spawn("broker", java)).expect_log("Kafka Server started");
    }

    /// Lines of Java properties for the SASL_SSL port, each behind `prefix`.
    pub fn sasl_properties(&self, prefix: &str, mechanism: &str, password: &str) -> String {
        let module = if mechanism == "PLAIN" { "plain.PlainLoginModule" } else { "scram.ScramLoginModule" };
        let properties = [
            "security.protocol=SASL_SSL".to_owned(),
            format!("sasl.mechanism={mechanism}"),
            format!(
                "sasl.jaas.config=org.apache.kafka.common.security.{module} required username=\"flume\" password=\"{password}\";"
            ),
            format!("ssl.truststore.location={}", self.home.path("broker.trust").display()),
            "ssl.truststore.password=testpass".to_owned(),
        ];
        properties.iter().map(|line| format!("{prefix}{line}\n")).collect()
    }
}
