//! Sends batches, and says of each event whether it is stored, at fault, or to be sent again.
//!
//! A broker refuses a record batch as a whole, for one record that is too large or invalid. The
//! records of such a batch go out again through a second client that sends each alone, so that only
//! those at fault are rejected.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{DeliveryResult, Producer as _, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext};
use tokio::sync::{OnceCell, oneshot};

use super::broker_health::{BrokerHealth, CONNECT_TIMEOUT, describe};
use super::encoder::Buffers;
use super::{ClientSettings, Encoder};
use crate::event::{Batch, Event};
use crate::fault::{Fault, Reason};
use crate::{task, text};

/// The events that were not stored, by their place in their batch.
type Failures = Vec<(usize, KafkaError)>;

/// What became of a batch. Events that are not named here are stored.
#[derive(Debug, Default)]
pub struct Sent {
    /// Events that are themselves at fault, and why. In ascending order.
    pub rejected: Vec<(usize, Reason)>,
    /// Events that may or may not be stored, in ascending order, and why.
    pub failed: Option<(Vec<usize>, Fault)>,
    /// For the owner's log.
    pub warning: Option<&'static str>,
}

/// Clones share their connections, which close on a thread of their own once the last is dropped.
#[derive(Clone)]
pub struct Producer(Arc<Shared>);

struct Shared {
    client: Client,
    one_by_one: OnceCell<Client>,
    config: ClientConfig,
    settings: Arc<ClientSettings>,
    encoder: Arc<Encoder>,
}

impl Producer {
    pub async fn connect(settings: Arc<ClientSettings>, encoder: Arc<Encoder>) -> Result<Self, Fault> {
        let loading = settings.clone();
        let config = task::blocking(move || loading.load()).await?;
        let client = Client::connect(config.clone(), settings.brokers()).await?;
        Ok(Self(Arc::new(Shared { client, one_by_one: OnceCell::new(), config, settings, encoder })))
    }

    /// The longest that [`Self::send`] takes.
    pub fn time_limit(settings: &ClientSettings) -> Duration {
        Duration::from_millis(settings.number("message.timeout.ms")) * 2 + CONNECT_TIMEOUT * 2
    }

    /// Queues the batch before it returns, so records keep the order of these calls.
    pub fn send(&self, batch: Batch) -> impl Future<Output = Sent> + Send + use<> {
        let shared = self.0.clone();
        let (mut rejected, reports) =
            shared.client.send(&shared.encoder, batch.iter().enumerate(), batch.len());
        async move {
            let mut failures = reports.await;
            let mut fault = None;
            let mut warning = None;
            if failures.iter().any(|(_, error)| fails_whole_batch(error)) {
                match shared.send_one_by_one(&batch, &mut failures).await {
                    Ok(found) => warning = found,
                    Err(found) => fault = Some(found),
                }
            }
            let mut failed = Vec::new();
            let mut events = batch.iter().enumerate();
            failures.sort_by_key(|(index, _)| *index);
            for (index, error) in failures {
                let Some((_, event)) = events.find(|(place, _)| *place == index) else { continue };
                match shared.blame(event, &error) {
                    Some(reason) if fault.is_none() || !fails_whole_batch(&error) => {
                        rejected.push((index, reason.into()))
                    }
                    _ => failed.push((index, event, error)),
                }
            }
            rejected.sort_by_key(|(index, _)| *index);
            let fault =
                failed.first().map(|(_, event, error)| fault.unwrap_or_else(|| shared.fault(*event, error)));
            Sent {
                warning,
                rejected,
                failed: fault.map(|fault| (failed.iter().map(|(index, ..)| *index).collect(), fault)),
            }
        }
    }
}

fn fails_whole_batch(error: &KafkaError) -> bool {
    use Code::*;
    let codes = [
        MessageSizeTooLarge,
        MessageBatchTooLarge,
        InvalidRecord,
        InvalidMessage,
        InvalidTimestamp,
        InvalidDifferentRecord,
    ];
    error.rdkafka_error_code().is_some_and(|code| codes.contains(&code))
}

impl Shared {
    /// Replaces the failures that may be a neighbour's doing with each record's own. May return a warning.
    async fn send_one_by_one(
        &self,
        batch: &Batch,
        failures: &mut Failures,
    ) -> Result<Option<&'static str>, Fault> {
        let mut config = self.config.clone();
        config.set("batch.num.messages", "1");
        let connect = || Client::connect(config, self.settings.brokers());
        let client = self.one_by_one.get_or_try_init(connect).await?;
        let suspects: BTreeMap<_, _> =
            failures.extract_if(.., |(_, error)| fails_whole_batch(error)).collect();
        let events = batch.iter().enumerate().filter(|(index, _)| suspects.contains_key(index));
        let own = client.send(&self.encoder, events, batch.len()).1.await;
        let was_too_large =
            |error: &KafkaError| error.rdkafka_error_code() == Some(Code::MessageSizeTooLarge);
        let was_batch_too_large = own.is_empty() && suspects.values().any(was_too_large);
        failures.extend(own);
        Ok(was_batch_too_large.then_some(
            "sends records one by one, because a batch of them is over the topic's limit; \
             set `kafka.producer.batch.size` below it",
        ))
    }

    /// The reason, if the event is itself at fault.
    fn blame(&self, event: Event, error: &KafkaError) -> Option<String> {
        let size = || text::bytes(event.body.len() as u64);
        Some(match error.rdkafka_error_code()? {
            Code::MessageSizeTooLarge if event.size() as u64 >= self.settings.number("message.max.bytes") => {
                format!("a record of {} is over `max.request.size`", size())
            }
            Code::MessageSizeTooLarge | Code::MessageBatchTooLarge => {
                format!("a record of {} is over the broker's limit, `max.message.bytes`", size())
            }
            Code::UnknownPartition if self.encoder.names_its_partition(event) => {
                "the topic has no such partition as its header names".into()
            }
            _ if fails_whole_batch(error) => format!("the broker refused it: {}", describe(error)),
            _ => return None,
        })
    }

    fn fault(&self, event: Event, error: &KafkaError) -> Fault {
        let broker_health = &self.client.producer().context().broker_health;
        match error.rdkafka_error_code() {
            Some(Code::AllBrokersDown | Code::Fatal) => {
                broker_health.fault("write to", "the connection was lost")
            }
            Some(Code::MessageTimedOut) => {
                broker_health.fault("write to", "no acknowledgement within `delivery.timeout.ms`")
            }
            _ => {
                let named = format!("topic {}", self.encoder.topic(event).unwrap_or_default());
                let topic = match self.encoder.has_fixed_topic(event) {
                    true => named.into(),
                    false => Reason::with_detail("the topic that an event's headers give", named),
                };
                let cause = topic.map(|topic| format!("{topic}: {}", describe(error)));
                Fault::because("write to", &broker_health.brokers, cause)
            }
        }
    }
}

/// Holds its producer until it is dropped.
struct Client(Option<ThreadedProducer<Reports>>);

impl Client {
    async fn connect(config: ClientConfig, brokers: &str) -> Result<Self, Fault> {
        let broker_health = BrokerHealth::new(brokers);
        let reports = Reports { broker_health, next_number: 0.into(), in_flight: Mutex::default() };
        let brokers = brokers.to_owned();
        task::blocking(move || {
            let producer = config.create_with_context(reports);
            let client =
                Self(Some(producer.map_err(|error| Fault::new("connect to", brokers, describe(&error)))?));
            client.producer().context().broker_health.connect(client.producer().client(), || true)?;
            Ok(client)
        })
        .await
    }

    fn producer(&self) -> &ThreadedProducer<Reports> {
        self.0.as_ref().expect("only `drop` takes it")
    }

    /// Queues some events of a batch that has `count`. Gives those that make no record, and the reports to come.
    fn send<'a>(
        &self,
        encoder: &Encoder,
        events: impl Iterator<Item = (usize, Event<'a>)>,
        count: usize,
    ) -> (Vec<(usize, Reason)>, Reported) {
        let producer = self.producer();
        let (done, finished) = oneshot::channel();
        let reports = producer.context();
        let mut outages = reports.broker_health.outages();
        let first = reports.open(count, done);
        let mut rejected = Vec::new();
        let mut refused = Vec::new();
        let mut queued = Vec::with_capacity(count);
        let mut buffers = Buffers::default();
        for (index, event) in events {
            match encoder.encode(event, first + index, &mut buffers) {
                Ok(record) => match producer.send(record) {
                    Ok(()) => queued.push(index),
                    Err((error, _)) => refused.push((index, error)),
                },
                Err(reason) => rejected.push((index, reason)),
            }
        }
        reports.report(first, count + 1 - queued.len(), None);
        let reported = async move {
            let reported = tokio::select! {
                biased;
                failures = finished => failures.ok(),
                _ = outages.changed() => None,
            };
            let lost =
                || queued.iter().map(|index| (*index, KafkaError::Global(Code::AllBrokersDown))).collect();
            refused.extend(reported.unwrap_or_else(lost));
            refused
        };
        (rejected, Box::pin(reported))
    }
}

type Reported = futures_util::future::BoxFuture<'static, Failures>;

impl Drop for Client {
    /// Closing waits for librdkafka's threads.
    fn drop(&mut self) {
        let producer = self.0.take();
        let _ = std::thread::Builder::new().name("kafka-close".into()).spawn(move || drop(producer));
    }
}

/// Each record carries a running number, by which its report finds its batch.
struct Reports {
    broker_health: BrokerHealth,
    next_number: AtomicUsize,
    /// By their first numbers.
    in_flight: Mutex<BTreeMap<usize, PendingBatch>>,
}

struct PendingBatch {
    /// One for each event, and one until all are queued.
    awaited: usize,
    failures: Failures,
    done: oneshot::Sender<Failures>,
}

impl Reports {
    fn open(&self, count: usize, done: oneshot::Sender<Failures>) -> usize {
        let first = self.next_number.fetch_add(count + 1, Ordering::Relaxed);
        self.in_flight.lock().insert(first, PendingBatch { awaited: count + 1, failures: Vec::new(), done });
        first
    }

    fn report(&self, number: usize, count: usize, error: Option<&KafkaError>) {
        let in_flight = &mut self.in_flight.lock();
        let Some((&first, pending)) = in_flight.range_mut(..=number).next_back() else { return };
        pending.failures.extend(error.map(|error| (number - first, error.clone())));
        pending.awaited -= count;
        if pending.awaited == 0
            && let Some(PendingBatch { failures, done, .. }) = in_flight.remove(&first)
        {
            if failures.is_empty() {
                self.broker_health.forget();
            }
            // After an outage nobody waits.
            let _ = done.send(failures);
        }
    }
}

impl ClientContext for Reports {
    fn error(&self, error: KafkaError, reason: &str) {
        self.broker_health.record_error(&error, reason);
    }
}

impl ProducerContext for Reports {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, number: usize) {
        self.report(number, 1, result.as_ref().err().map(|(error, _)| error));
    }
}
