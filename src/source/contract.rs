//! What every source that can read again promises of a put that is lost inside the agent. No channel
//! loses one on request, so this promise is tested here, and the others in `tests/binary/rereading.rs`.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use rdkafka::ClientConfig;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use tokio_util::sync::CancellationToken;

use super::{Context, Outlet, Route, Shares, Source, datahub, kafka, spooldir, taildir, trail};
use crate::cdc::trail::scribe::{Field, Scribe, VARCHAR};
use crate::channel::{BatchLimits, Channel, Fate, in_memory};
use crate::checkpoint::Checkpoints;
use crate::config::Type;
use crate::dirty::DirtyLog;
use crate::event::Batch;
use crate::fault::Fault;
use crate::lab::datahub::Emulator;
use crate::status::Kind;
use crate::testing;
use crate::wire::datahub::{Record, Schema};
use crate::wire::kafka::mock::MockKafka;

const EVENTS: u64 = 50;

fn channel() -> Arc<Channel> {
    Channel::open(&*in_memory(1000), testing::probe(Kind::Channel), &testing::channel_context())
}

pub fn context(route: impl Route + 'static, state_dir: &Path) -> Context {
    let probe = testing::probe(Kind::Source);
    let dirty = DirtyLog::new(state_dir.join("dirty"), 1 << 20);
    let sinks = tokio::sync::watch::Sender::default().subscribe();
    let outlet = Outlet::new(
        Default::default(),
        crate::intercept::Arrival::AsList,
        Box::new(route),
        Vec::new(),
        sinks,
        dirty.clone(),
        probe.clone(),
    );
    let checkpoints = Checkpoints::new("a1", state_dir);
    Context {
        outlet: Arc::new(outlet),
        probe,
        stop: CancellationToken::new(),
        dirty,
        checkpoints,
        sockets: Arc::default(),
        _alive: tokio_util::task::TaskTracker::new().token(),
    }
}

/// Sends the put that has the event `lost` to a channel that is gone a moment later, the first time.
struct LosingRoute {
    channel: Arc<Channel>,
    lost: u64,
    times_seen: AtomicUsize,
}

#[async_trait]
impl Route for LosingRoute {
    async fn split(&self, batch: &Batch) -> Result<Shares, Fault> {
        let is_lost = testing::numbers(batch).contains(&self.lost)
            && self.times_seen.fetch_add(1, Ordering::Relaxed) == 0;
        Ok(Shares {
            required: vec![(if is_lost { channel() } else { self.channel.clone() }, batch.clone())],
            ..Shares::default()
        })
    }
}

async fn expect_every_event(row: &Type<dyn Source>, settings: &str, lost: u64) {
    let state = tempfile::tempdir().unwrap();
    let channel = channel();
    let route = LosingRoute { channel: channel.clone(), lost, times_seen: AtomicUsize::new(0) };
    let context = context(route, state.path());
    let stop = context.stop.clone().drop_guard();
    let running = tokio::spawn(testing::plan(row, settings).run(context.clone()));
    let mut missing = BTreeSet::from_iter(0..EVENTS);
    while !missing.is_empty() {
        let lease =
            tokio::time::timeout(Duration::from_secs(90), channel.take(&BatchLimits::up_to(100))).await;
        let lease = lease.unwrap_or_else(|_| panic!("{missing:?} never came"));
        for number in testing::numbers(&lease.batch()) {
            missing.remove(&number);
        }
        lease.settle(Fate::Delivered);
    }
    drop(stop);
    running.await.unwrap().unwrap();
    context.checkpoints.close().await;
}

/// The last put matters most, since the source has nothing more to read that would wake it.
const LOST: [u64; 2] = [15, EVENTS - 1];

fn lines() -> String {
    (0..EVENTS).map(|number| format!("{number}\n")).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn taildir_reads_a_lost_put_again() {
    for lost in LOST {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().display();
        fs::write(format!("{path}/a.log"), lines()).unwrap();
        let settings =
            format!("filegroups=g\nfilegroups.g={path}/a.log\npositionFile={path}/positions\nbatchSize=10");
        expect_every_event(&taildir::TYPE, &settings, lost).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn spooldir_reads_a_lost_put_again() {
    for lost in LOST {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().display();
        fs::write(format!("{path}/a.log"), lines()).unwrap();
        let settings = format!("spoolDir={path}\nsettleTime=0\ndeletePolicy=immediate\nbatchSize=10");
        expect_every_event(&spooldir::TYPE, &settings, lost).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_trail_reads_a_lost_put_again() {
    for lost in LOST {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().display();
        let mut scribe = Scribe::new();
        scribe.define(1, "S.LINES", &[("N", VARCHAR)]).transaction(
            0..EVENTS as u32,
            |scribe, place, number| {
                scribe.insert(1, place, &[Field::Text(&number.to_string())]);
            },
        );
        fs::write(format!("{path}/tr000000000"), scribe.take()).unwrap();
        let only_the_column = "format.metaColumnsTemplate=${static.0}\nformat.fieldDelimiter=CDATA[]\nformat.lineDelimiter=CDATA[]";
        expect_every_event(&trail::TYPE, &format!("trail={path}/tr\nbatchSize=10\n{only_the_column}"), lost)
            .await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn datahub_reads_a_lost_put_again() {
    for lost in LOST {
        let emulator = Emulator::for_tests("n:BIGINT", 1);
        let records = lines().lines().map(|line| Record::of_values([Some(line.to_owned())])).collect();
        assert_eq!(emulator.client().put(records, &Schema::Blob).await.unwrap(), []);
        let settings = emulator.settings() + "datahub.subId=lab\ndatahub.batchSize=10";
        expect_every_event(&datahub::TYPE, &settings, lost).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn kafka_reads_a_lost_put_again() {
    for lost in LOST {
        let kafka = MockKafka::new(3);
        let brokers = kafka.cluster.bootstrap_servers();
        let producer: BaseProducer = ClientConfig::new().set("bootstrap.servers", &brokers).create().unwrap();
        for (number, line) in (0..).zip(lines().lines()) {
            producer.send(BaseRecord::<(), _>::to("numbers").partition(number % 3).payload(line)).unwrap();
        }
        producer.flush(Duration::from_secs(60)).unwrap();
        let settings = format!(
            "kafka.bootstrap.servers={brokers}\nkafka.topics=numbers\nbatchSize=10\nkafka.consumer.auto.offset.reset=earliest\n\
             kafka.consumer.session.timeout.ms=4000\nkafka.consumer.heartbeat.interval.ms=300"
        );
        expect_every_event(&kafka::TYPE, &settings, lost).await;
    }
}
