//! A Kafka topic as a channel.
//!
//! Other agents write and read the same topic, so the two sides share nothing but the accounts. The `writer`
//! sees each put into the topic. The take side lends the queue a few batches at a time, and an offset
//! is committed once the sinks have settled all before it.

mod writer;

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use tokio::sync::{Notify, mpsc, watch};
use tokio_util::task::AbortOnDropHandle;

use self::writer::{Put, Writer};
use super::{ChannelContext, ChannelPlan, Limits, Queue, Receipt, Store};
use crate::config::{Checked, Family, NoEffect, Secret, Section, Settings, Type, key, nested, settings};
use crate::event::Batch;
use crate::status::{ChannelStatus, Phase, Position, Probe, Reset, SharedLog};
use crate::wire::kafka::{
    Brokers, ClientSettings, Consumer, Decoder, Encoder, Group, Partitioning, Role, Subscription, TopicName,
    TopicRule, Topics,
};

pub const TYPE: Type<dyn ChannelPlan> = Type {
    name: "kafka",
    classes: &["org.apache.flume.channel.kafka.KafkaChannel"],
    about: "Keeps events in a Kafka topic, which several agents can share. See [Kafka](kafka.md).",
    settings: Kafka::SPECS,
    check,
};

/// How much the take side keeps ready for the sinks.
const READY_BYTES: usize = 4 << 20;
const FETCH_EVENTS: usize = 1000;
/// How long closing waits for puts that the brokers do not have yet.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

settings! {
    struct Kafka {
        brokers: Brokers = nested(),
        /// The topic.
        topic: TopicName = key("kafka.topic").also(&["topic"]).default("flume-channel"),
        group: Group = nested(),
        /// Where a group without offsets begins: `earliest`, `latest`, or `none` for a fault.
        start: String = key("kafka.consumer.auto.offset.reset").default("earliest"),
        /// The same in older files: true is `earliest`, and false is `latest`.
        starts_at_oldest: Option<bool> = key("readSmallestOffset"),
        /// Whether a record holds the whole event in Avro, headers included, and not just its body.
        flume_format: bool = key("parseAsFlumeEvent").default("true"),
        partitioning: Partitioning = nested(),
        /// How many replicas must have a record before its put is acknowledged: `0`, `1` or `all`.
        acks: String = key("kafka.producer.acks").default("all"),
        /// Properties of Java's producer, which are [translated](kafka.md#client-properties).
        _producer: Family<Secret> = key("kafka.producer.*"),
        /// The same for its consumer.
        _consumer: Family<Secret> = key("kafka.consumer.*"),
        /// A sink is woken as soon as there is a record.
        _poll_timeout: NoEffect = key("kafka.pollTimeout").also(&["pollTimeout"]),
        /// The topic's retention is the only limit.
        _capacity: NoEffect = key("capacity").also(&["transactionCapacity"]),
    }
}

#[derive(Clone)]
struct Plan {
    topic: String,
    producer: Arc<ClientSettings>,
    encoder: Arc<Encoder>,
    subscription: Arc<Subscription>,
}

fn check(section: &mut Section) -> Checked<Arc<dyn ChannelPlan>> {
    let kafka: Kafka = section.read()?;
    let start = if kafka.starts_at_oldest == Some(false) { "latest" } else { &kafka.start };
    let producer = kafka.brokers.client(section, Role::Producer, &[("acks", &kafka.acks, "")]);
    let consumer = kafka.brokers.client(
        section,
        Role::Consumer,
        &[kafka.group.property(), ("auto.offset.reset", start, "")],
    );
    let (topic, flume_format) = (kafka.topic.0.clone(), kafka.flume_format);
    let subscription = Subscription {
        client: consumer?,
        topics: Topics::Named(vec![topic.clone()]),
        decoder: Decoder {
            flume_format,
            tells_origin: false,
            topic_header: None,
            copied_headers: Vec::new(),
        },
        batch_size: FETCH_EVENTS,
    };
    let encoder = Encoder {
        topic: TopicRule::Fixed(kafka.topic),
        topic_header: None,
        partitioning: kafka.partitioning,
        timestamp_header: None,
        copied_headers: Vec::new(),
        flume_format,
    };
    Ok(Arc::new(Plan {
        topic,
        producer: producer?.into(),
        encoder: encoder.into(),
        subscription: subscription.into(),
    }))
}

impl ChannelPlan for Plan {
    fn limits(&self) -> Limits {
        let (incoming_bytes, keep_alive) = (self.producer.buffer_bytes, Duration::from_secs(3));
        Limits { events: u64::MAX / 2, bytes: usize::MAX / 2, incoming_bytes, keep_alive }
    }

    fn transaction_capacity(&self) -> usize {
        usize::MAX
    }

    fn is_durable(&self) -> bool {
        true
    }

    fn open(&self, queue: Arc<Queue>, probe: Arc<Probe>, channel_context: &ChannelContext) -> Box<dyn Store> {
        let ChannelContext { dirty, state_dir } = channel_context;
        // The queue bounds what is sent here, by the room that each put has reserved.
        let ((puts, waiting), plan) = (mpsc::unbounded_channel(), watch::Sender::new(self.clone()));
        let writer = Writer {
            queue: queue.clone(),
            probe: probe.clone(),
            dirty: dirty.clone(),
            waiting,
            plan: plan.subscribe(),
        };
        let mut tasks = vec![AbortOnDropHandle::new(tokio::spawn(writer.run()))];
        let consumer = Consumer::new(probe.clone(), dirty.clone(), state_dir)
            .map_err(|fault| probe.raise(fault))
            .ok()
            .map(Arc::new);
        let taken = Arc::<Notify>::default();
        tasks.extend(consumer.clone().map(|consumer| {
            AbortOnDropHandle::new(tokio::spawn(feed_queue(consumer, queue.clone(), taken.clone())))
        }));
        queue.set_accepting(true);
        probe.enter(Phase::Running);
        probe.announce(format_args!("started, on the topic {}", self.topic));
        Box::new(KafkaStore {
            queue,
            probe,
            plan,
            puts,
            consumer,
            taken,
            is_served: AtomicBool::new(false),
            _tasks: tasks,
        })
    }
}

async fn feed_queue(consumer: Arc<Consumer>, queue: Arc<Queue>, taken: Arc<Notify>) {
    loop {
        while queue.supply().0 >= READY_BYTES {
            taken.notified().await;
        }
        let fetched = consumer.peek().await;
        match consumer.take(&fetched) {
            Some(claim) if fetched.batch.is_empty() => claim.resolve(),
            Some(claim) => queue.publish_borrowed(
                fetched.batch.clone(),
                Receipt::until_safe(move |is_safe| {
                    if is_safe {
                        claim.resolve()
                    }
                }),
            ),
            None => {}
        }
    }
}

struct KafkaStore {
    queue: Arc<Queue>,
    probe: Arc<Probe>,
    plan: watch::Sender<Plan>,
    puts: mpsc::UnboundedSender<Put>,
    /// Absent if its thread could not start.
    consumer: Option<Arc<Consumer>>,
    taken: Arc<Notify>,
    is_served: AtomicBool,
    _tasks: Vec<AbortOnDropHandle<()>>,
}

impl KafkaStore {
    fn join(&self) {
        if let Some(consumer) = &self.consumer {
            consumer.start(self.plan.borrow().subscription.clone());
        }
    }
}

impl Store for KafkaStore {
    fn append(&self, batch: Batch, receipt: Option<Receipt>) {
        // The writer lives as long as the store.
        let _ = self.puts.send(Put::new(batch, receipt));
    }

    fn taken(&self) {
        self.taken.notify_one();
    }

    /// A member without a sink would hold partitions that nobody then reads.
    fn serve(&self, has_sinks: bool) {
        match (self.is_served.swap(has_sinks, Ordering::Relaxed), has_sinks) {
            (false, true) => self.join(),
            (true, false) => {
                if let Some(consumer) = &self.consumer {
                    consumer.stop();
                }
            }
            _ => {}
        }
    }

    fn reconfigure(&self, plan: &dyn ChannelPlan) {
        if let Some(plan) = (plan as &dyn Any).downcast_ref::<Plan>() {
            self.plan.send_replace(plan.clone());
            if self.is_served.load(Ordering::Relaxed) {
                self.join();
            }
        }
    }

    fn describe(&self, status: &mut ChannelStatus) {
        let plan = self.plan.borrow();
        let mut positions = Vec::from_iter(self.consumer.iter().flat_map(|consumer| consumer.positions()));
        let lag = positions.iter().map(Position::lag).sum::<Option<u64>>().filter(|_| !positions.is_empty());
        positions.sort_by_key(|position| std::cmp::Reverse(position.lag()));
        positions.truncate(Position::MOST_SHOWN);
        status.reading.target = format!("{}/{}", plan.producer.brokers(), plan.topic);
        status.capacity = 0;
        status.fill = 0.0;
        status.shared = Some(SharedLog { lag, positions });
    }

    fn reset(&self) -> Option<Arc<dyn Reset>> {
        Some(self.consumer.as_ref()?.reset())
    }

    fn close(&self) {
        let began = Instant::now();
        while !self.queue.is_secured() && began.elapsed() < CLOSE_TIMEOUT {
            std::thread::sleep(Duration::from_millis(10));
        }
        if !self.queue.is_secured() {
            self.probe.warn(
                "closes with puts that the brokers never acknowledged; \
                 a source that cannot read them again has lost them",
            );
        }
        if let Some(consumer) = &self.consumer {
            consumer.close();
        }
    }
}
