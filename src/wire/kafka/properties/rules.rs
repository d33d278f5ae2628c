//! Which of Java's properties are known, what becomes of each, and the defaults.

/// librdkafka sends a request for each batch, where Java packs several into one, so smaller ones crawl.
const LEAST_BATCH_BYTES: u64 = 16_384;
/// Flume flushes after each batch, so a longer `linger.ms` never held a record back there either.
const MOST_LINGER_MILLIS: u64 = 5;

/// What becomes of one of Java's properties.
#[derive(Clone, Copy)]
pub enum Rule {
    Same,
    Renamed(&'static str),
    /// A number that is brought within librdkafka's range.
    Within(&'static str, u64, u64),
    /// Has an arm of its own in `Translation::translate`.
    Special,
    /// Means something only together with others.
    Security,
    NoEffect(&'static str),
}

const MILLIS: u64 = 86_400_000;
const GIGABYTE: u64 = 1_000_000_000;
const OWN_RENEWAL: &str = "a ticket is replaced from the keytab when half of its life has passed";
const NO_TRANSACTIONS: &str = "only a sink with a `transactional.id` writes in transactions";

pub const COMMON: &[(&str, Rule)] = &[
    ("bootstrap.servers", Rule::Special),
    ("client.dns.lookup", Rule::Special),
    ("client.id", Rule::Same),
    ("client.rack", Rule::Same),
    ("connections.max.idle.ms", Rule::Within("connections.max.idle.ms", 0, MILLIS)),
    ("metadata.max.age.ms", Rule::Within("topic.metadata.refresh.interval.ms", 1000, 3_600_000)),
    ("receive.buffer.bytes", Rule::Within("socket.receive.buffer.bytes", 0, 100_000_000)),
    ("reconnect.backoff.max.ms", Rule::Same),
    ("reconnect.backoff.ms", Rule::Within("reconnect.backoff.ms", 0, 1000)),
    ("retry.backoff.max.ms", Rule::Within("retry.backoff.max.ms", 1, 300_000)),
    ("retry.backoff.ms", Rule::Within("retry.backoff.ms", 1, 300_000)),
    ("sasl.jaas.config", Rule::Security),
    ("sasl.kerberos.kinit.cmd", Rule::NoEffect(OWN_RENEWAL)),
    ("sasl.kerberos.min.time.before.relogin", Rule::NoEffect(OWN_RENEWAL)),
    ("sasl.kerberos.service.name", Rule::Security),
    ("sasl.kerberos.ticket.renew.jitter", Rule::NoEffect(OWN_RENEWAL)),
    ("sasl.kerberos.ticket.renew.window.factor", Rule::NoEffect(OWN_RENEWAL)),
    ("sasl.mechanism", Rule::Security),
    ("security.protocol", Rule::Same),
    ("send.buffer.bytes", Rule::Within("socket.send.buffer.bytes", 0, 100_000_000)),
    ("socket.connection.setup.timeout.ms", Rule::Within("socket.connection.setup.timeout.ms", 1000, MILLIS)),
    ("ssl.cipher.suites", Rule::Security),
    ("ssl.disableTLSHostnameVerification", Rule::Security),
    ("ssl.enabled.protocols", Rule::NoEffect("TLS 1.2 or 1.3 is agreed with the broker")),
    ("ssl.endpoint.identification.algorithm", Rule::Security),
    ("ssl.key.password", Rule::Security),
    ("ssl.keystore.certificate.chain", Rule::Security),
    ("ssl.keystore.key", Rule::Security),
    ("ssl.keystore.location", Rule::Security),
    ("ssl.keystore.password", Rule::Security),
    ("ssl.keystore.type", Rule::Security),
    ("ssl.protocol", Rule::NoEffect("TLS 1.2 or 1.3 is agreed with the broker")),
    ("ssl.truststore.certificates", Rule::Security),
    ("ssl.truststore.location", Rule::Security),
    ("ssl.truststore.password", Rule::Security),
    ("ssl.truststore.type", Rule::Security),
];

pub const PRODUCER: &[(&str, Rule)] = &[
    ("acks", Rule::Same),
    ("batch.size", Rule::Within("batch.size", LEAST_BATCH_BYTES, GIGABYTE)),
    ("buffer.memory", Rule::Special),
    ("compression.type", Rule::Same),
    ("delivery.timeout.ms", Rule::Within("message.timeout.ms", 1000, MILLIS)),
    ("enable.idempotence", Rule::Special),
    ("key.serializer", Rule::Special),
    ("linger.ms", Rule::Within("linger.ms", 0, MOST_LINGER_MILLIS)),
    ("max.block.ms", Rule::NoEffect("events wait in the channel for as long as it takes")),
    ("max.in.flight.requests.per.connection", Rule::Same),
    ("max.request.size", Rule::Within("message.max.bytes", 1000, GIGABYTE)),
    ("partitioner.class", Rule::Special),
    ("request.timeout.ms", Rule::Within("request.timeout.ms", 1, 900_000)),
    ("retries", Rule::Same),
    ("transaction.timeout.ms", Rule::NoEffect(NO_TRANSACTIONS)),
    ("transactional.id", Rule::NoEffect(NO_TRANSACTIONS)),
    ("value.serializer", Rule::Special),
];

/// These beat the rules of a producer.
pub const TRANSACTIONAL: &[(&str, Rule)] = &[
    // A transaction must have time for all that is in flight.
    ("transaction.timeout.ms", Rule::Within("transaction.timeout.ms", 5000, MILLIS)),
    ("transactional.id", Rule::Special),
];

pub const CONSUMER: &[(&str, Rule)] = &[
    ("allow.auto.create.topics", Rule::Same),
    ("auto.commit.interval.ms", Rule::NoEffect("an offset is committed once its events are safe")),
    ("auto.offset.reset", Rule::Special),
    ("check.crcs", Rule::Same),
    ("enable.auto.commit", Rule::Special),
    ("fetch.max.bytes", Rule::Within("fetch.max.bytes", 1 << 20, GIGABYTE)),
    ("fetch.max.wait.ms", Rule::Renamed("fetch.wait.max.ms")),
    ("fetch.min.bytes", Rule::Within("fetch.min.bytes", 1, 100_000_000)),
    ("group.id", Rule::Same),
    ("group.instance.id", Rule::Same),
    ("heartbeat.interval.ms", Rule::Same),
    ("isolation.level", Rule::Same),
    ("key.deserializer", Rule::Special),
    ("max.partition.fetch.bytes", Rule::Within("max.partition.fetch.bytes", 1, GIGABYTE)),
    ("max.poll.interval.ms", Rule::Within("max.poll.interval.ms", 1, MILLIS)),
    ("max.poll.records", Rule::NoEffect("records are read in batches of the component's own size")),
    ("partition.assignment.strategy", Rule::Special),
    ("request.timeout.ms", Rule::Within("socket.timeout.ms", 10, 300_000)),
    ("session.timeout.ms", Rule::Same),
    ("value.deserializer", Rule::Special),
];

pub const COMMON_DEFAULTS: &[(&str, &str)] = &[
    ("client.id", "flumen"),
    ("enable.metrics.push", "false"),
    ("reconnect.backoff.max.ms", "1000"),
    ("reconnect.backoff.ms", "100"),
    ("retry.backoff.max.ms", "1000"),
    ("socket.keepalive.enable", "true"),
];

pub const PRODUCER_DEFAULTS: &[(&str, &str)] = &[
    ("acks", "all"),
    // Below the size limit of almost any topic, which a batch must keep to as a whole.
    ("batch.size", "131072"),
    ("linger.ms", "1"),
    ("max.in.flight.requests.per.connection", "5"),
    ("message.max.bytes", "1048576"),
    ("message.timeout.ms", "30000"),
    ("partitioner", "murmur2_random"),
    // What is in flight is bounded by whoever sends it.
    ("queue.buffering.max.kbytes", "2147483647"),
    ("queue.buffering.max.messages", "0"),
    ("request.timeout.ms", "30000"),
    ("topic.metadata.propagation.max.ms", "5000"),
    ("topic.metadata.refresh.interval.ms", "300000"),
    ("transaction.timeout.ms", "60000"),
];

pub const CONSUMER_DEFAULTS: &[(&str, &str)] = &[
    ("allow.auto.create.topics", "false"),
    ("auto.offset.reset", "latest"),
    ("check.crcs", "true"),
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    // librdkafka would rest for a second each time it has fetched far enough ahead.
    ("fetch.queue.backoff.ms", "5"),
    // Java's default also gives the records of aborted transactions, which their writer sends again.
    ("isolation.level", "read_committed"),
    ("max.poll.interval.ms", "300000"),
    ("queued.max.messages.kbytes", "8192"),
    ("queued.min.messages", "40000"),
    ("session.timeout.ms", "10000"),
    ("topic.metadata.refresh.interval.ms", "30000"),
];
