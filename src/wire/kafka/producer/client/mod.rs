//! One of librdkafka's producers, and the reports that it has for us.

mod coordinator;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::metadata::Metadata;
use rdkafka::producer::{
    BaseRecord, DeliveryResult, Producer as _, ProducerContext, PurgeConfig, ThreadedProducer,
};
use rdkafka::{ClientConfig, ClientContext};
use tokio::sync::Notify;

use super::topics::{Layout, PartitionLayout};
use crate::fault::Fault;
use crate::sys::kafka::describe_topics;
use crate::task;
use crate::wire::kafka::ClientSettings;
use crate::wire::kafka::broker_health::{BrokerHealth, CONNECT_TIMEOUT, describe};

/// A lookup does without the topic's id after this long.
const TOPIC_ID_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a client that is dropped tries to abort its transaction.
const ABORT_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Report {
    pub number: usize,
    pub error: Option<Code>,
}

/// Why a topic has no layout.
pub enum LookupError {
    /// The broker's answer about the topic.
    Topic(Code),
    NoAnswer,
}

/// Dropping it withdraws its records, so that they cannot land behind those of its successor.
pub struct Client {
    native: Arc<Native>,
    config: ClientConfig,
}

impl Client {
    /// `changes` are librdkafka's properties, and beat the settings.
    pub async fn connect(
        settings: Arc<ClientSettings>,
        changes: Vec<(&'static str, String)>,
    ) -> Result<Self, Fault> {
        task::blocking(move || {
            let mut config = settings.load()?;
            // The dispatcher keeps the time.
            config.set("message.timeout.ms", "0");
            // A client asks after every topic that it has ever used, and would bring back those that were deleted.
            config.set("allow.auto.create.topics", "false");
            for (key, value) in changes {
                config.set(key, value);
            }
            Self::open(config, settings.brokers())
        })
        .await
    }

    /// Blocks.
    fn open(config: ClientConfig, brokers: &str) -> Result<Self, Fault> {
        let context =
            Context { health: BrokerHealth::new(brokers), inbox: Mutex::default(), arrived: Notify::new() };
        let producer = config.create_with_context(context);
        let producer = producer.map_err(|error| Fault::new("connect to", brokers, describe(&error)))?;
        let client = Self { native: Arc::new(Native(Some(producer))), config };
        client.health().connect(client.native.producer().client(), || true)?;
        client.health().record_answer();
        Ok(client)
    }

    /// Has an effect only where the cluster creates topics on first use.
    pub async fn create_topic(settings: Arc<ClientSettings>, topic: String) -> Result<(), Fault> {
        let changes =
            vec![("allow.auto.create.topics", "true".into()), ("enable.idempotence", "false".into())];
        // The caller's next lookup shows how it went.
        let _ = Self::connect(settings, changes).await?.look_up(topic).await;
        Ok(())
    }

    fn context(&self) -> &Context {
        self.native.producer().context()
    }

    /// Empty if the cluster has none. It came with the first answer, so this does not wait.
    pub fn cluster_id(&self) -> String {
        self.native.producer().client().fetch_cluster_id(Duration::ZERO).unwrap_or_default()
    }

    pub fn health(&self) -> &BrokerHealth {
        &self.context().health
    }

    pub fn send(&self, record: BaseRecord<'_, [u8], [u8], usize>) -> Result<(), Code> {
        let sent = self.native.producer().send(record);
        sent.map_err(|(error, _)| code_of(&error))
    }

    /// Resolves once so many reports have gathered, or one of an error. Waking for each would cost more than sending.
    pub async fn has_reports(&self, count: usize) {
        let Context { inbox, arrived, .. } = self.context();
        {
            let mut inbox = inbox.lock();
            if inbox.reports.len() >= count {
                return;
            }
            inbox.wanted = count;
        }
        arrived.notified().await;
    }

    pub fn take_reports(&self) -> Vec<Report> {
        std::mem::take(&mut self.context().inbox.lock().reports)
    }

    /// After one, the client sends nothing more.
    pub fn fatal_error(&self) -> Option<(Code, String)> {
        self.native.producer().client().fatal_error()
    }

    /// Ends the wait of the records that are in no request. Each gets a report.
    pub fn purge_queue(&self) {
        self.native.producer().purge(PurgeConfig::default().queue().non_blocking());
    }

    /// Asks a broker.
    pub fn look_up(&self, topic: String) -> impl Future<Output = Result<Layout, LookupError>> + Send + use<> {
        let native = self.native.clone();
        task::blocking(move || {
            let producer = native.producer();
            let metadata = producer.client().fetch_metadata(Some(&topic), CONNECT_TIMEOUT);
            let metadata = metadata.map_err(|_| LookupError::NoAnswer)?;
            producer.context().health.record_answer();
            let topic = metadata.topics().first().ok_or(LookupError::Topic(Code::UnknownTopic))?;
            if let Some(error) = topic.error() {
                return Err(LookupError::Topic(error.into()));
            }
            let mut partitions = Vec::from_iter(topic.partitions());
            partitions.sort_by_key(|partition| partition.id());
            let partitions = partitions.into_iter().map(|partition| PartitionLayout {
                has_leader: partition.leader() >= 0,
                replicas: partition.replicas().len(),
                in_sync: partition.isr().len(),
            });
            let id = native.topic_id(&metadata, topic.name());
            Layout::new(id, partitions.collect()).ok_or(LookupError::Topic(Code::LeaderNotAvailable))
        })
    }

    /// Whether the key stores or the login have been renewed since it was made.
    pub fn has_old_credentials(&self, settings: Arc<ClientSettings>) -> impl Future<Output = bool> + use<> {
        let old = self.config.clone();
        let keys = ["ssl.ca.pem", "ssl.certificate.pem", "sasl.username", "sasl.password"];
        task::blocking(move || {
            settings.load().is_ok_and(|new| keys.iter().any(|key| new.get(key) != old.get(key)))
        })
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.native.producer().purge(PurgeConfig::default().queue().inflight().non_blocking());
    }
}

fn code_of(error: &KafkaError) -> Code {
    error.rdkafka_error_code().unwrap_or(Code::Unknown)
}

/// Holds the producer until the client and its lookups have ended.
struct Native(Option<ThreadedProducer<Context>>);

impl Native {
    fn producer(&self) -> &ThreadedProducer<Context> {
        self.0.as_ref().expect("only `drop` takes it")
    }

    /// Asks the broker that gave `metadata`, in which the crate shows no ids. Blocks.
    fn topic_id(&self, metadata: &Metadata, topic: &str) -> Option<u128> {
        // A connection to one of the configured addresses has no broker's id.
        let mut brokers = metadata.brokers().iter().map(|broker| broker.id());
        let broker =
            brokers.clone().find(|id| *id == metadata.orig_broker_id()).or_else(|| brokers.next())?;
        let descriptions =
            describe_topics(self.producer().client(), broker, [topic], TOPIC_ID_TIMEOUT).ok()?;
        descriptions.first().map(|topic| topic.id).filter(|id| *id != 0)
    }
}

impl Drop for Native {
    /// Closing waits for librdkafka's threads.
    fn drop(&mut self) {
        let Some(producer) = self.0.take() else { return };
        // An open transaction holds up the readers of its partitions. Without one the call fails at once.
        let close = move || drop(producer.abort_transaction(ABORT_TIMEOUT));
        let _ = std::thread::Builder::new().name("kafka-close".into()).spawn(close);
    }
}

struct Context {
    health: BrokerHealth,
    inbox: Mutex<Inbox>,
    arrived: Notify,
}

#[derive(Default)]
struct Inbox {
    reports: Vec<Report>,
    wanted: usize,
}

impl ClientContext for Context {
    fn error(&self, error: KafkaError, reason: &str) {
        self.health.record_error(&error, reason);
    }
}

impl ProducerContext for Context {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, number: usize) {
        let error = result.as_ref().err().map(|(error, _)| code_of(error));
        if error.is_none() {
            self.health.record_answer();
        }
        let mut inbox = self.inbox.lock();
        inbox.reports.push(Report { number, error });
        let is_wanted = inbox.reports.len() == inbox.wanted || error.is_some();
        drop(inbox);
        if is_wanted {
            self.arrived.notify_one();
        }
    }
}
