//! A Kafka topic as a channel.
//!
//! Other agents write and read the same topic, so the two sides share nothing but the accounts. The `writer`
//! sees each put into the topic. The `reader` lends the queue a few batches at a time, and an offset
//! is committed once the sinks have settled all before it.

mod plan;
mod reader;
mod writer;

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, watch};
use tokio_util::task::AbortOnDropHandle;

use self::plan::{Kafka, Plan};
use self::reader::Reader;
use self::writer::{Put, Writer};
use super::{ChannelContext, ChannelPlan, Limits, Queue, Receipt, Store};
use crate::checkpoint::AnyCheckpoint;
use crate::config::{Settings, Type};
use crate::event::Batch;
use crate::status::{ChannelStatus, Phase, Probe, SharedLog};

pub const TYPE: Type<dyn ChannelPlan> = Type {
    name: "kafka",
    classes: &["org.apache.flume.channel.kafka.KafkaChannel"],
    about: "Keeps events in a Kafka topic, which several agents can share. See [Kafka](kafka.md).",
    settings: Kafka::SPECS,
    check: |section| Ok(Arc::new(plan::check(section)?)),
};

/// How long closing waits for puts that the brokers do not have yet.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

impl ChannelPlan for Plan {
    fn limits(&self) -> Limits {
        let incoming_bytes = self.producer.buffer_bytes;
        let keep_alive = Duration::from_secs(3);
        Limits { events: u64::MAX / 2, bytes: usize::MAX / 2, incoming_bytes, keep_alive }
    }

    fn transaction_capacity(&self) -> usize {
        usize::MAX
    }

    fn is_durable(&self) -> bool {
        true
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn open(&self, queue: Arc<Queue>, probe: Arc<Probe>, context: &ChannelContext) -> Box<dyn Store> {
        // The queue bounds what is sent here, by the room that each put has reserved.
        let (puts, waiting) = mpsc::unbounded_channel();
        let plan = watch::Sender::new(self.clone());
        let dirty = context.dirty.clone();
        let writer = Writer {
            queue: queue.clone(),
            probe: probe.clone(),
            dirty: dirty.clone(),
            waiting,
            plan: plan.subscribe(),
        };
        queue.set_accepting(true);
        probe.enter(Phase::Running);
        probe.announce(format_args!("started, on the topic {}", self.topic));
        let reader = Arc::new(Reader {
            queue,
            probe,
            dirty,
            checkpoints: context.checkpoints.clone(),
            taken: Notify::new(),
            subscription: watch::Sender::new(None),
            consumer: Default::default(),
        });
        let tasks = [tokio::spawn(writer.run()), tokio::spawn(reader.clone().run())];
        Box::new(KafkaStore {
            plan,
            puts,
            unconfirmed: Arc::default(),
            reader,
            _tasks: tasks.map(AbortOnDropHandle::new),
        })
    }
}

struct KafkaStore {
    plan: watch::Sender<Plan>,
    puts: mpsc::UnboundedSender<Put>,
    unconfirmed: Arc<Mutex<Unconfirmed>>,
    reader: Arc<Reader>,
    _tasks: [AbortOnDropHandle<()>; 2],
}

/// The puts without a receipt that the brokers do not have yet. A stop must save them.
#[derive(Default)]
struct Unconfirmed {
    batches: BTreeMap<u64, Batch>,
    next: u64,
}

impl KafkaStore {
    /// Keeps the batch until the returned receipt is resolved.
    fn keep_until_confirmed(&self, batch: &Batch) -> Receipt {
        let mut unconfirmed = self.unconfirmed.lock();
        let number = unconfirmed.next;
        unconfirmed.next += 1;
        unconfirmed.batches.insert(number, batch.clone());
        let unconfirmed = self.unconfirmed.clone();
        Receipt::until_safe(move |is_safe| {
            if is_safe {
                unconfirmed.lock().batches.remove(&number);
            }
        })
    }
}

impl Store for KafkaStore {
    fn append(&self, batch: Batch, receipt: Option<Receipt>) {
        let receipt = receipt.unwrap_or_else(|| self.keep_until_confirmed(&batch));
        // The writer lives as long as the store.
        let _ = self.puts.send(Put::new(batch, receipt));
    }

    fn taken(&self) {
        self.reader.taken.notify_one();
    }

    /// A member without a sink would hold partitions that nobody then reads.
    fn serve(&self, has_sinks: bool) {
        if self.reader.subscription.borrow().is_some() != has_sinks {
            self.reader.subscription.send_replace(has_sinks.then(|| self.plan.borrow().subscription.clone()));
        }
    }

    fn reconfigure(&self, plan: &dyn ChannelPlan) {
        if let Some(plan) = (plan as &dyn Any).downcast_ref::<Plan>() {
            self.plan.send_replace(plan.clone());
            if self.reader.subscription.borrow().is_some() {
                self.reader.subscription.send_replace(Some(plan.subscription.clone()));
            }
        }
    }

    fn describe(&self, status: &mut ChannelStatus) {
        let plan = self.plan.borrow();
        let consumer = self.reader.consumer.lock().clone();
        status.reading.target = format!("{}/{}", plan.producer.brokers(), plan.topic);
        status.capacity = 0;
        status.fill = 0.0;
        // Records that left the topic unread were in the channel, though they never reached its queue.
        status.accounts.recovered += status.reading.counters.lost;
        status.accounts.lost += status.reading.counters.lost;
        status.shared = Some(
            consumer.map(|one| SharedLog { lag: one.lag(), positions: one.positions() }).unwrap_or_default(),
        );
    }

    fn close(&self) -> Vec<Batch> {
        let queue = &self.reader.queue;
        self.serve(false);
        let began = Instant::now();
        while queue.contents().incoming > 0 && began.elapsed() < CLOSE_TIMEOUT {
            std::thread::sleep(Duration::from_millis(10));
        }
        std::mem::take(&mut self.unconfirmed.lock().batches).into_values().collect()
    }
}
