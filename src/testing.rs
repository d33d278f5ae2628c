//! What the unit tests of several modules share.

pub mod terminal;

use std::cell::Cell;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::channel::ChannelContext;
use crate::checkpoint::Checkpoints;
use crate::config::{Checker, Findings, Properties, Section, SystemProperties, Type};
use crate::dirty::DirtyLog;
use crate::event::{Batch, Event, Headers, Places, StreamId};
use crate::fault::Fault;
use crate::sink::{SinkPlan, Sinks};
use crate::status::{
    ChannelStatus, EventAccounts, FaultRecord, Kind, Phase, Probe, Reading, SinkStatus, Snapshot,
    SourceStatus,
};

thread_local! {
    static WORK: Cell<usize> = const { Cell::new(0) };
}

/// Stands in for time, in a test of how a cost grows.
pub fn count_work(amount: usize) {
    WORK.set(WORK.get() + amount);
}

/// What `job` has counted on this thread.
pub fn work_of(job: impl FnOnce()) -> usize {
    let before = WORK.get();
    job();
    WORK.get() - before
}

/// Property tests run the same cases every time.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(0x666c_756d), failure_persistence: None, ..Config::default() }
}

pub fn any_batch() -> impl Strategy<Value = Batch> {
    let headers = vec(("[a-cé]{0,2}", "[x中]{0,3}"), 0..3).prop_map(Headers::from_iter);
    vec((headers, vec(any::<u8>(), 0..200)), 0..20)
        .prop_map(|events| events.iter().map(|(headers, body)| Event { headers, body }).collect())
}

/// A copy with a few bytes changed, added or taken out.
pub fn damaged(bytes: &[u8], seed: u64) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut bytes = bytes.to_vec();
    for _ in 0..random.usize(1..4) {
        let at = random.usize(..=bytes.len());
        let end = (at + random.usize(0..3)).min(bytes.len());
        let filler = random.choice([0, 0x7f, 0x80, 0xff, random.clone().u8(..)]).unwrap();
        bytes.splice(at..end, vec![filler; random.usize(0..6)]);
    }
    bytes
}

pub fn probe(kind: Kind) -> Arc<Probe> {
    Probe::new(kind, "test", "test", Arc::default())
}

/// For a channel that is to write nothing there.
pub fn channel_context() -> ChannelContext {
    ChannelContext {
        dirty: DirtyLog::new(PathBuf::new(), 0),
        checkpoints: Checkpoints::new("a1", "".as_ref()),
        saved: None,
    }
}

/// Runs `check` on settings that are written without a prefix.
pub fn with_section<T>(settings: &str, check: impl FnOnce(&mut Section) -> T) -> (T, Findings) {
    let system = SystemProperties::default();
    let mut findings = Findings::default();
    let properties = Properties::parse([("test.conf", settings.as_bytes())], &system, &mut findings);
    let checked =
        check(&mut Checker::new(&properties, &system, &mut findings).section("test", String::new()));
    (checked, findings)
}

/// The plan of a component whose settings are right.
pub fn plan<P: ?Sized>(row: &Type<P>, settings: &str) -> Arc<P> {
    let (plan, findings) = with_section(settings, row.check);
    plan.unwrap_or_else(|_| panic!("{findings:?}"))
}

pub fn single_sink(row: &Type<Sinks>, settings: &str) -> Arc<dyn SinkPlan> {
    let Sinks::Single(sink) = &*plan(row, settings) else { panic!("it has several hosts") };
    sink.clone()
}

/// Events whose bodies are these numbers.
pub fn numbered(numbers: impl IntoIterator<Item = u64>) -> Batch {
    Batch::of_bodies(numbers.into_iter().map(|number| number.to_string()))
}

/// Each event has its number as its position in the stream.
pub fn numbered_from(stream: StreamId, floor: u64, positions: Range<u64>) -> Batch {
    let mut batch = numbered(positions.clone());
    batch.set_origin(stream, floor, Places::Counted(positions.start));
    batch
}

pub fn numbers(batch: &Batch) -> Vec<u64> {
    batch.iter().map(|event| str::from_utf8(event.body).unwrap().parse().unwrap()).collect()
}

/// A time before that of [`flowing_snapshot`].
pub fn ago(seconds: i64) -> Timestamp {
    "2026-03-05T02:45:12Z".parse::<Timestamp>().unwrap() - SignedDuration::from_secs(seconds)
}

pub fn standing(fault: Fault, count: u64) -> FaultRecord {
    FaultRecord { fault, since: ago(252), last_seen: ago(2), count }
}

/// One healthy flow: `r1`, `c1`, `k1`.
pub fn flowing_snapshot() -> Snapshot {
    let reading = |name: &str, type_name: &str, target: &str| Reading {
        name: name.into(),
        type_name: type_name.into(),
        target: target.into(),
        started_at: ago(3600),
        phase: Phase::Running,
        phase_since: ago(1),
        last_success: Some(ago(0)),
        rate: 8_100.0,
        ..Reading::default()
    };
    let channel = ChannelStatus {
        reading: reading("c1", "memory", ""),
        accounts: EventAccounts {
            accepted: 141_000,
            delivered: 100_000,
            queued: 41_000,
            ..EventAccounts::default()
        },
        capacity: 100_000,
        fill: 0.41,
        accepting: true,
        oldest_event_at: Some(ago(1)),
        out_rate: 8_100.0,
        ..ChannelStatus::default()
    };
    let source = reading("r1", "TAILDIR", "/var/log/app/.*log");
    Snapshot {
        agent: "a1".into(),
        started_at: ago(3600),
        taken_at: ago(0),
        sources: vec![SourceStatus {
            reading: source,
            channels: vec!["c1".into()],
            ..SourceStatus::default()
        }],
        channels: vec![channel],
        sinks: vec![SinkStatus {
            reading: reading("k1", "avro", "10.0.3.7:4141"),
            channel: "c1".into(),
            ..SinkStatus::default()
        }],
        ..Snapshot::default()
    }
}
