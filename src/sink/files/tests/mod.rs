mod entries;
mod repeats;

use std::any::Any;
use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tempfile::TempDir;

use super::journal::OpenFileJournal;
use super::plan::FilePlan;
use crate::config::Level;
use crate::event::{Batch, Event, Headers, Ledger, Places, StreamId};
use crate::sink::{Outcome, Sink, SinkContext, SinkPlan, file_roll, hdfs};
use crate::status::{Kind, Probe};
use crate::testing::{self, numbered, with_section};

const TEXT: &str =
    "hdfs.fileType=DataStream;hdfs.rollCount=0;hdfs.rollSize=0;hdfs.rollInterval=0;hdfs.timeZone=UTC";
const AVRO_BODIES: &str = "serializer=org.apache.flume.sink.hdfs.AvroEventSerializer$Builder";
const LOCAL_SCHEMAS: &str = "serializer.allowedSchemaURLs=file:///";

/// So long that no test waits it out.
const SYNC_DELAY: Duration = Duration::from_secs(200);

/// The events have one position each, from `first` on.
fn with_origins(mut batch: Batch, first: u64) -> Batch {
    batch.set_origin(StreamId::from_bytes([1; 16]), 0, Places::Counted(first));
    batch
}

/// Each event has its number as its position.
fn traced(numbers: Range<u64>) -> Batch {
    with_origins(numbered(numbers.clone()), numbers.start)
}

/// How many such events the ledger has. They must be the first.
fn held_back(ledger: &mut Ledger) -> u64 {
    match ledger.repeats(&traced(0..100))[..] {
        [] => 0,
        [Range { start: 0, end }] => end as u64,
        ref ranges => panic!("{ranges:?}"),
    }
}

/// A sink that writes under `out/` in a directory of its own.
struct Fixture {
    directory: TempDir,
    plan: FilePlan,
    sink: Box<dyn Sink>,
    probe: Arc<Probe>,
}

impl Fixture {
    async fn open(path: &str, settings: &str) -> Self {
        Self::of_type("hdfs", &format!("hdfs.path=file://OUT/{path};{TEXT};{settings}")).await
    }

    async fn file_roll(settings: &str) -> Self {
        Self::of_type("file_roll", &format!("sink.directory=OUT;sink.rollInterval=0;{settings}")).await
    }

    async fn both_types() -> [Self; 2] {
        [Self::open("", "").await, Self::file_roll("").await]
    }

    async fn of_type(name: &str, settings: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let probe = testing::probe(Kind::Sink);
        let row = if name == "hdfs" { hdfs::TYPE } else { file_roll::TYPE };
        let settings = settings.replace("OUT", &format!("{}/out", directory.path().display()));
        let plan = testing::plan(&row, &settings.replace(';', "\n"));
        let mut plan = (&*plan as &dyn Any).downcast_ref::<FilePlan>().unwrap().clone();
        plan.limits.sync_delay = SYNC_DELAY;
        let mut sink = plan.build(SinkContext { probe: probe.clone(), state_dir: directory.path().into() });
        sink.prepare().await.unwrap();
        Self { directory, plan, sink, probe }
    }

    /// Each event is its headers, as `a=1,b=2`, and its body.
    async fn deliver(&mut self, events: &[(&str, &str)]) -> Outcome {
        let headers =
            |text: &str| text.split(',').filter_map(|pair| pair.split_once('=')).collect::<Headers>();
        let events: Vec<_> = events.iter().map(|(pairs, body)| (headers(pairs), body.as_bytes())).collect();
        let batch = events.iter().map(|(headers, body)| Event { headers, body }).collect();
        let mut outcome = self.sink.deliver(batch).await;
        // Closed files get their names with the sync.
        if let Some(durable) = outcome.durable.take() {
            self.sink.flush();
            durable.await.unwrap().unwrap();
        }
        outcome
    }

    fn paths(&self) -> BTreeMap<String, Vec<u8>> {
        let root = self.directory.path().join("out");
        let mut files = BTreeMap::new();
        let mut pending = vec![root.clone()];
        while let Some(path) = pending.pop() {
            match fs::read_dir(&path) {
                Ok(entries) => pending.extend(entries.map(|entry| entry.unwrap().path())),
                Err(_) => drop(files.insert(
                    path.strip_prefix(&root).unwrap().display().to_string(),
                    fs::read(&path).unwrap_or_default(),
                )),
            }
        }
        files
    }

    /// Each as `path: content`, with `N` for its number.
    fn files(&self) -> Vec<String> {
        let number = regex::Regex::new(r"\.\d{13}").unwrap();
        let describe = |(path, bytes): (String, Vec<u8>)| {
            format!(
                "{}: {}",
                number.replace(&path, ".N"),
                String::from_utf8_lossy(&bytes).replace('\n', " ").trim()
            )
        };
        self.paths().into_iter().map(describe).collect()
    }

    fn contents(&self) -> Vec<String> {
        self.paths().into_values().map(|bytes| String::from_utf8(bytes).unwrap()).collect()
    }

    fn closed(&self) -> Vec<(String, u64)> {
        self.probe.read().counters.files_closed.into_iter().collect()
    }
}

#[tokio::test]
async fn files_roll_by_count_and_by_the_size_of_bodies_under_rising_numbers() {
    let settings = "hdfs.rollCount=3;hdfs.rollSize=5;hdfs.inUsePrefix=_;hdfs.fileSuffix=.log";
    let mut fixture = Fixture::open("", settings).await;
    let durable = fixture.sink.deliver(numbered([1, 2, 3, 4444, 55, 6, 7, 8])).await.durable.unwrap();
    fixture.sink.flush();
    durable.await.unwrap().unwrap();
    assert_eq!(
        fixture.files(),
        ["FlumeData.N.log: 1 2 3", "FlumeData.N.log: 4444 55", "_FlumeData.N.log.tmp: 6 7 8"]
    );
    fixture.sink.close().await;

    let numbers: Vec<u64> =
        fixture.paths().keys().map(|path| path.split('.').nth(1).unwrap().parse().unwrap()).collect();
    assert_eq!(numbers, [0, 1, 2].map(|step| numbers[0] + step));
    assert_eq!(fixture.closed(), ["rollCount", "rollSize", "stop"].map(|reason| (reason.to_owned(), 1)));
    assert!(OpenFileJournal::new(fixture.directory.path(), "test").list().unwrap().is_empty());
}

#[tokio::test]
async fn headers_and_times_pick_the_file_and_the_longest_unused_is_closed() {
    let mut fixture = Fixture::open("%Y/%{app}", "hdfs.filePrefix=%H;hdfs.maxOpenFiles=2").await;
    let (web, db) = ("app=web,timestamp=0", "app=/db/./x,timestamp=3600000");
    fixture.deliver(&[(web, "a"), (db, "b"), (web, "c")]).await;
    fixture.deliver(&[(web, "d")]).await;
    fixture.deliver(&[("timestamp=999", "e")]).await;
    assert_eq!(fixture.files(), ["1970/00.N.tmp: e", "1970/db/x/01.N: b", "1970/web/00.N.tmp: a c d"]);
    assert_eq!(fixture.closed(), [("maxOpenFiles".to_owned(), 1)]);
}

#[tokio::test]
async fn an_event_that_can_have_no_path_is_dirty_and_one_with_no_time_is_counted() {
    let mut fixture = Fixture::open("%{a}/%C%y", "hdfs.filePrefix=%{b};hdfs.inUsePrefix=.").await;
    let long = format!("b={}", "x".repeat(240));
    let deep = format!("a={}", "x/".repeat(900));
    let events = ["", "timestamp=noon", "a=../..", "b=./x", "a=x\0", &long, &deep, "a=..x,timestamp=0"];
    let outcome = fixture.deliver(&events.map(|headers| (headers, "body"))).await;
    let reasons: Vec<_> = outcome.rejected.iter().map(|one| (one.index, one.reason.in_detail())).collect();
    let expected = ["not a whole number", "climbs", "climbs", "control", "255 bytes", "1,800"];
    assert_eq!(reasons.len(), expected.len(), "{reasons:?}");
    for ((index, reason), (place, part)) in reasons.into_iter().zip(expected.into_iter().enumerate()) {
        assert!(index == place + 1 && reason.contains(part), "{index}: {reason}");
    }
    assert_eq!(outcome.rejected[0].value.as_deref(), Some("noon"));
    assert_eq!((fixture.files().len(), fixture.probe.read().counters.unstamped), (2, 1));
}

#[tokio::test]
async fn a_place_that_cannot_be_written_has_only_its_own_events_retried() {
    let mut fixture = Fixture::open("%{a}", "").await;
    fs::write(fixture.directory.path().join("out/blocked"), "").unwrap();
    let outcome =
        fixture.deliver(&[("a=x", "1"), ("a=blocked", "2"), ("a=x", "3"), ("a=blocked", "4")]).await;
    let (ranges, fault) = outcome.retry.unwrap();
    assert_eq!(ranges, [1..2, 3..4]);
    let detail = fault.cause_in_detail();
    assert!(detail.starts_with("Not a directory, in /") && detail.ends_with("out/blocked"), "{detail}");
    assert_eq!(fault.cause, "Not a directory, in ...");
    assert!(fixture.deliver(&[("a=x", "5")]).await.retry.is_some(), "it would overtake the others");
    fixture.sink.close().await;
    assert_eq!(fixture.files(), ["blocked: ", "x/FlumeData.N: 1 3"]);
}

#[tokio::test]
async fn a_final_name_that_is_taken_is_not_overwritten() {
    let mut fixture = Fixture::open("", "").await;
    fixture.deliver(&[("", "ours")]).await;
    let name = fixture.paths().pop_first().unwrap().0.replace(".tmp", "");
    fs::write(fixture.directory.path().join("out").join(name), "theirs").unwrap();
    fixture.sink.close().await;
    assert_eq!(fixture.files(), ["FlumeData.N: theirs", "FlumeData.N: ours"]);
}

#[tokio::test]
async fn leftovers_of_the_first_version_are_cut_to_their_last_sync_and_get_their_trailers_and_names() {
    let mut fixture = Fixture::open("", "").await;
    let out = fixture.directory.path().join("out");
    let journal = OpenFileJournal::new(fixture.directory.path(), "test");
    fs::create_dir_all(&journal.directory).unwrap();
    for (name, content, synced, written, trailer) in [
        ("empty", Some("to"), 0, 5, ""),
        ("gone", None, 0, 0, ""),
        ("sealed", Some("one two$"), 4, 7, "$"),
        ("stale", Some("one two three"), 0, 4, ""),
        ("torn", Some("one tw"), 4, 8, "$"),
        ("whole", Some("one two"), 4, 7, "$"),
    ] {
        let stem = format!("{}/{name}.", out.display());
        let in_use = format!("{stem}tmp");
        if let Some(content) = content {
            fs::write(&in_use, content).unwrap();
        }
        let entry = serde_json::json!({
            "version": 1, "file_system": "file://", "in_use": in_use, "stem": stem, "number": 1, "suffix": "",
            "trailer": trailer.as_bytes(), "synced": synced, "written": written,
        });
        let draft = fixture.directory.path().join("draft");
        fs::write(&draft, entry.to_string()).unwrap();
        fs::rename(draft, journal.directory.join(format!("{name}.json"))).unwrap();
    }
    fixture.sink.close().await;
    assert_eq!(
        fixture.files(),
        ["sealed.1: one two$", "stale.1: one two three", "torn.1: one $", "whole.1: one two$"]
    );
    assert!(journal.list().unwrap().is_empty());
}

#[tokio::test]
async fn each_schema_has_its_own_file_and_an_event_with_a_bad_one_is_dirty() {
    let mut fixture = Fixture::open("", &format!("{AVRO_BODIES};{LOCAL_SCHEMAS}")).await;
    fs::write(fixture.directory.path().join("s.avsc"), "\u{feff}\"string\"\r\n").unwrap();
    let url = |name| format!("flume.avro.schema.url=file://{}/{name}", fixture.directory.path().display());
    let string = url("s.avsc");
    let absent = url("absent");
    let long = "flume.avro.schema.literal=\"long\"";
    let bad = "flume.avro.schema.literal={";
    let outcome = fixture
        .deliver(&[(long, "\x02"), (&string, "\x02a"), ("", ""), (&absent, ""), (bad, ""), (long, "\x04")])
        .await;
    assert_eq!(outcome.rejected.iter().map(|one| one.index).collect::<Vec<_>>(), [2, 3, 4]);
    let mut files: Vec<_> = fixture.paths().into_values().map(avro_values).collect();
    files.sort();
    assert_eq!(files, ["[Long(1), Long(2)]", "[String(\"a\")]"]);
}

#[tokio::test]
async fn a_schema_that_is_gone_at_a_roll_spares_the_events_that_filled_the_file() {
    let mut fixture = Fixture::open("", &format!("{AVRO_BODIES};{LOCAL_SCHEMAS};hdfs.rollCount=2")).await;
    let schema = fixture.directory.path().join("s.avsc");
    fs::write(&schema, "\"long\"").unwrap();
    let header = format!("flume.avro.schema.url=file://{}", schema.display());
    fixture.deliver(&[(&header, "\x02")]).await;
    fs::remove_file(schema).unwrap();
    let outcome = fixture.deliver(&[(&header, "\x04"), (&header, "\x06")]).await;
    assert_eq!(Vec::from_iter(outcome.rejected.iter().map(|one| one.index)), [1]);
    assert_eq!(Vec::from_iter(fixture.paths().into_values().map(avro_values)), ["[Long(1), Long(2)]"]);
}

#[tokio::test]
async fn batches_are_written_at_once_and_share_a_later_sync() {
    for mut fixture in Fixture::both_types().await {
        let mut first = fixture.sink.deliver(numbered([1])).await.durable.unwrap();
        let second = fixture.sink.deliver(numbered([2])).await.durable.unwrap();
        assert_eq!(fixture.contents(), ["1\n2\n"]);
        assert!(first.try_recv().is_err());
        fixture.sink.flush();
        assert_eq!((second.await, first.try_recv()), (Ok(Ok(())), Ok(Ok(()))));
    }
}

#[tokio::test]
async fn a_roll_and_a_close_do_not_wait_for_the_delay() {
    for settings in ["hdfs.rollCount=1", "hdfs.rollCount=2"] {
        let mut fixture = Fixture::open("", settings).await;
        let first = fixture.sink.deliver(numbered([1])).await.durable.unwrap();
        drop(fixture.sink.deliver(numbered([2])).await);
        let last = fixture.sink.deliver(numbered([3])).await.durable.unwrap();
        assert_eq!(tokio::time::timeout(SYNC_DELAY / 2, first).await, Ok(Ok(Ok(()))));
        fixture.sink.close().await;
        assert_eq!(last.now_or_never(), Some(Ok(Ok(()))));
    }
}

#[tokio::test]
async fn a_failed_sync_fails_its_batches_and_all_later_ones_until_the_sink_is_closed() {
    let mut fixture = Fixture::open("", "").await;
    let [out, moved] = ["out", "moved"].map(|name| fixture.directory.path().join(name));
    let durable = fixture.sink.deliver(numbered([1])).await.durable.unwrap();
    // The new file's directory cannot be opened for its sync.
    fs::rename(&out, &moved).unwrap();
    std::os::unix::fs::symlink("out", &out).unwrap();
    fixture.sink.flush();
    let fault = durable.await.unwrap().unwrap_err();
    assert!(fault.operation == "sync" && fault.target.contains("/out"), "{fault}");
    fs::remove_file(&out).unwrap();
    fs::rename(&moved, &out).unwrap();
    assert_eq!(fixture.sink.deliver(numbered([2])).await.retry.unwrap().1, fault);

    fixture.sink.close().await;
    fixture.sink.prepare().await.unwrap();
    let durable = fixture.sink.deliver(numbered([1, 2])).await.durable.unwrap();
    fixture.sink.close().await;
    assert_eq!(durable.now_or_never(), Some(Ok(Ok(()))));
    assert_eq!(fixture.contents(), ["1\n", "1\n2\n"]);
}

#[tokio::test]
async fn an_emptied_file_gets_no_hole_and_a_deleted_one_a_successor() {
    for mut fixture in Fixture::both_types().await {
        fixture.sink.deliver(numbered([1])).await;
        let path = fixture.directory.path().join("out").join(fixture.paths().pop_first().unwrap().0);
        fs::write(&path, "").unwrap();
        fixture.sink.deliver(numbered([2])).await;
        assert_eq!(fixture.contents(), ["2\n"]);
        fs::remove_file(path).unwrap();
        assert!(fixture.sink.deliver(numbered([3])).await.retry.is_none());
        assert_eq!(fixture.contents(), ["3\n"]);
    }
}

#[tokio::test]
async fn a_series_rolls_at_each_change_of_schema_but_not_for_a_bad_one() {
    let mut fixture = Fixture::file_roll(&format!("sink.{AVRO_BODIES}")).await;
    let [long, int, bad] =
        ["\"long\"", "\"int\"", "{"].map(|text| format!("flume.avro.schema.literal={text}"));
    let events = [(&*long, "\x02"), (&bad, ""), (&long, "\x04"), (&int, "\x06"), (&long, "\x08")];
    assert_eq!(fixture.deliver(&events).await.rejected[0].index, 1);
    let files: Vec<_> = fixture.paths().into_values().map(avro_values).collect();
    assert_eq!(files, ["[Long(1), Long(2)]", "[Int(3)]", "[Long(4)]"]);
    assert_eq!(fixture.closed(), [("schema".to_owned(), 2)]);
}

#[tokio::test]
async fn a_body_that_does_not_fit_is_dirty_and_counts_towards_no_roll() {
    let mut fixture = Fixture::open("", &format!("{AVRO_BODIES};hdfs.rollCount=2")).await;
    let [long, text] = ["long", "string"].map(|name| format!("flume.avro.schema.literal=\"{name}\""));
    let bodies = ["", "\x02", "\x02\n", "\x04", "", "\x06", "", "\x08", ""];
    let mut events = Vec::from_iter(bodies.map(|body| (&*long, body)));
    events.insert(1, (&text, "\x04a"));
    let outcome = fixture.deliver(&events).await;
    assert_eq!(Vec::from_iter(outcome.rejected.iter().map(|one| one.index)), [0, 1, 3, 5, 7, 9]);
    let files = Vec::from_iter(fixture.paths().into_values().map(avro_values));
    assert_eq!(files, ["[Long(1), Long(2)]", "[Long(3), Long(4)]"]);
}

#[tokio::test]
async fn a_misfit_is_rejected_once_when_its_piece_is_written_again() {
    let mut fixture = Fixture::file_roll(&format!("sink.{AVRO_BODIES}")).await;
    let long = "flume.avro.schema.literal=\"long\"";
    fixture.deliver(&[(long, "\x02")]).await;
    fs::remove_dir_all(fixture.directory.path().join("out")).unwrap();
    let outcome = fixture.deliver(&[(long, "\x04"), (long, ""), (long, "\x06")]).await;
    assert_eq!(Vec::from_iter(outcome.rejected.iter().map(|one| one.index)), [1]);
    assert_eq!(Vec::from_iter(fixture.paths().into_values().map(avro_values)), ["[Long(2), Long(3)]"]);
}

fn avro_values(file: Vec<u8>) -> String {
    format!("{:?}", Vec::from_iter(apache_avro::Reader::new(&file[..]).unwrap().map(Result::unwrap)))
}

#[test]
fn check_names_each_mistake() {
    let findings = |settings: &str| {
        let settings = format!("hdfs.path=/a;hdfs.rollCount=0;hdfs.rollSize=0;{settings}").replace(';', "\n");
        let all = with_section(&settings, hdfs::TYPE.check).1;
        let own = all.iter().filter(|finding| !finding.message.contains("is set again"));
        own.map(|finding| (finding.level, finding.message.clone())).collect::<Vec<_>>()
    };
    assert_eq!(findings("hdfs.fileType=datastream;hdfs.writeFormat=anything;hdfs.rollInterval=-1"), []);
    for (settings, level, expected) in [
        ("hdfs.rollCount=", Level::Warning, "a new file begins every 10 events"),
        ("hdfs.path=s3a://bucket/a", Level::Error, "the scheme `s3a`"),
        ("hdfs.path=/a/%Y/../b", Level::Error, "`..`"),
        ("hdfs.path=/a/%q", Level::Warning, "`%q`"),
        ("hdfs.path=%{where}", Level::Warning, "it is relative"),
        ("hdfs.timeZone=Mars/Olympus", Level::Warning, "GMT is used"),
        ("hdfs.round=true;hdfs.roundUnit=day", Level::Warning, "nothing is rounded"),
        ("hdfs.round=true;hdfs.roundUnit=Hour;hdfs.roundValue=25", Level::Error, "from 1 to 24"),
        ("hdfs.roundValue=100", Level::Warning, "have no effect"),
        ("hdfs.fileType=DataStream;hdfs.codeC=gzip", Level::Error, "use CompressedStream"),
        ("hdfs.fileType=CompressedStream", Level::Error, "`hdfs.codeC` is required"),
        ("hdfs.codeC=lzop", Level::Error, "SequenceFile cannot hold"),
        ("hdfs.codeC=zstandard", Level::Error, "is not one of gzip"),
        ("serializer=com.example.Mine$Builder", Level::Warning, "SequenceFile"),
        ("hdfs.fileType=DataStream;serializer=com.example.Mine$Builder", Level::Error, "com.example.Mine"),
        ("hdfs.kerberosPrincipal=flume", Level::Error, "`hdfs.kerberosKeytab` is required"),
    ] {
        let found = findings(settings);
        assert!(
            found.len() == 1 && found[0].0 == level && found[0].1.contains(expected),
            "{settings}: {found:?}"
        );
    }
}
