//! A real Kafka broker, with clients to fill and read its topics.

use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::message::{Header, Headers, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use super::{Process, SMALL_JVM, Scratch, Signal, TEST_TIMEOUT, free_port, wait_for};

pub const KAFKA_SOURCE: &str = "org.apache.flume.source.kafka.KafkaSource";
pub const KAFKA_SINK: &str = "org.apache.flume.sink.kafka.KafkaSink";
pub const KAFKA_CHANNEL: &str = "org.apache.flume.channel.kafka.KafkaChannel";
const CALL: Duration = Duration::from_secs(5);

/// Topics appear on first use, with one partition. It is killed when it is dropped.
pub struct Broker {
    process: Option<Process>,
    /// Holds `broker.keys` and `broker.trust`, JKS stores for `localhost` with the password `testpass`.
    pub home: Scratch,
    jvm_options: String,
    pub port: u16,
    /// SASL_SSL. The user `flume` has the password `secret` under PLAIN and both kinds of SCRAM.
    pub sasl_port: u16,
    /// SSL, for clients that present the broker's own certificate.
    pub ssl_port: u16,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct KafkaRecord {
    pub partition: i32,
    pub key: Option<String>,
    pub value: Vec<u8>,
    pub timestamp: i64,
    pub headers: Vec<(String, String)>,
}

impl KafkaRecord {
    /// For the first partition, and without a time of its own.
    pub fn new(value: &str, headers: &[(&str, &str)]) -> Self {
        let headers = headers.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect();
        Self { value: value.into(), headers, ..Self::default() }
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.value).into_owned()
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
        let mut broker =
            Self { process: None, home, jvm_options: jvm_options.to_owned(), port, sasl_port, ssl_port };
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

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// The settings of a source, sink or channel that uses it in plain text, for `flow`.
    pub fn component(&self, class: &str, settings: &str) -> String {
        format!("type={class};kafka.bootstrap.servers={};{settings}", self.address())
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

    fn config(&self) -> ClientConfig {
        ClientConfig::from_iter([("bootstrap.servers".to_owned(), self.address())])
    }

    fn consumer(&self, group: &str) -> BaseConsumer {
        let settings = [
            ("group.id", group),
            ("enable.auto.commit", "false"),
            ("fetch.queue.backoff.ms", "5"),
            ("fetch.wait.max.ms", "10"),
        ];
        let mut config = self.config();
        config.extend(settings.map(|(key, value)| (key.to_owned(), value.to_owned())));
        config.create().unwrap()
    }

    /// `settings` are the topic's, such as `("max.message.bytes", "1000")`.
    pub fn create_topic(&self, name: &str, partitions: i32, settings: &[(&str, &str)]) {
        let admin: AdminClient<_> = self.config().create().unwrap();
        let topic = NewTopic {
            config: settings.to_vec(),
            ..NewTopic::new(name, partitions, TopicReplication::Fixed(1))
        };
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        runtime.block_on(admin.create_topics([&topic], &AdminOptions::new())).unwrap().remove(0).unwrap();
        let consumer = self.consumer("tests");
        wait_for(|| {
            ends(&consumer, name)
                .and_then(|ends| (ends.len() == partitions as usize).then_some(()).ok_or(name.to_owned()))
        });
    }

    /// Writes each line as a record, to one partition after the other.
    pub fn write(&self, topic: &str, lines: &str) {
        let consumer = self.consumer("tests");
        let partitions = wait_for(|| ends(&consumer, topic)).len().max(1);
        let record = |(line, partition)| KafkaRecord { partition, ..KafkaRecord::new(line, &[]) };
        self.write_records(topic, lines.lines().zip((0..partitions as i32).cycle()).map(record));
    }

    pub fn write_records(&self, topic: &str, records: impl Iterator<Item = KafkaRecord>) {
        let mut config = self.config();
        let producer: BaseProducer = config
            .set("queue.buffering.max.messages", "0")
            .set("enable.idempotence", "true")
            .create()
            .unwrap();
        for KafkaRecord { partition, key, value, timestamp, headers } in records {
            let mut record =
                BaseRecord::<String, _>::to(topic).partition(partition).payload(&value).timestamp(timestamp);
            record.key = key.as_ref();
            for (key, value) in &headers {
                record.headers = Some(
                    record
                        .headers
                        .unwrap_or_else(OwnedHeaders::new)
                        .insert(Header { key, value: Some(value) }),
                );
            }
            producer.send(record).unwrap();
        }
        producer.flush(TEST_TIMEOUT).unwrap();
    }

    /// How many records a topic has had. One that does not exist has had none.
    pub fn count(&self, topic: &str) -> u64 {
        self.counter(topic)()
    }

    /// As `count`, over one connection.
    pub fn counter(&self, topic: &str) -> impl Fn() -> u64 + use<> {
        let (consumer, topic) = (self.consumer("tests"), topic.to_owned());
        move || wait_for(|| ends(&consumer, &topic)).iter().sum::<i64>() as u64
    }

    /// How many records of a topic lie before a group's committed offsets.
    pub fn committed(&self, group: &str, topic: &str) -> u64 {
        let (consumer, mut partitions) = (self.consumer(group), TopicPartitionList::new());
        partitions.add_partition_range(topic, 0, wait_for(|| ends(&consumer, topic)).len() as i32 - 1);
        let offsets = wait_for(|| {
            consumer.committed_offsets(partitions.clone(), CALL).map_err(|error| error.to_string())
        });
        offsets.elements().iter().map(|one| one.offset().to_raw().unwrap_or(0).max(0) as u64).sum()
    }

    /// Gives a group without members an offset for each partition.
    pub fn commit(&self, group: &str, topic: &str, offsets: &[i64]) {
        let (consumer, mut partitions) = (self.consumer(group), TopicPartitionList::new());
        for (partition, offset) in (0..).zip(offsets) {
            partitions.add_partition_offset(topic, partition, Offset::Offset(*offset)).unwrap();
        }
        wait_for(|| consumer.commit(&partitions, CommitMode::Sync).map_err(|error| error.to_string()));
    }

    /// Shows `visit` every record that a topic has now, in order within each partition.
    pub fn scan(&self, topic: &str, mut visit: impl FnMut(KafkaRecord)) {
        let (consumer, mut partitions) = (self.consumer("tests"), TopicPartitionList::new());
        let ends = wait_for(|| ends(&consumer, topic));
        for partition in 0..ends.len() as i32 {
            partitions.add_partition_offset(topic, partition, Offset::Beginning).unwrap();
        }
        consumer.assign(&partitions).unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let mut left: i64 = ends.iter().sum();
        while left > 0 {
            let Ok(message) = consumer.poll(TEST_TIMEOUT).expect("a record") else { continue };
            if message.offset() < ends[message.partition() as usize] {
                left -= 1;
                let headers = message.headers().into_iter().flat_map(Headers::iter);
                visit(KafkaRecord {
                    partition: message.partition(),
                    key: message.key().map(text),
                    value: message.payload().unwrap_or_default().to_vec(),
                    timestamp: message.timestamp().to_millis().unwrap_or(0),
                    headers: headers
                        .map(|one| (one.key.to_owned(), text(one.value.unwrap_or_default())))
                        .collect(),
                });
            }
        }
    }

    /// Waits until a topic has so many records, and gives all that it has.
    #[track_caller]
    pub fn read(&self, topic: &str, at_least: u64) -> Vec<KafkaRecord> {
        let (count, mut records) = (self.counter(topic), Vec::new());
        wait_for(|| match count() {
            count if count >= at_least => Ok(()),
            count => Err(format!("{topic} has {count} of {at_least} records")),
        });
        self.scan(topic, |record| records.push(record));
        records
    }
}

/// The next offset of each partition.
fn ends(consumer: &BaseConsumer, topic: &str) -> Result<Vec<i64>, String> {
    let ends = consumer.fetch_metadata(Some(topic), CALL).and_then(|metadata| {
        let partitions = 0..metadata.topics().first().map_or(0, |topic| topic.partitions().len()) as i32;
        partitions.map(|partition| Ok(consumer.fetch_watermarks(topic, partition, CALL)?.1)).collect()
    });
    ends.map_err(|error| format!("{topic}: {error}"))
}
