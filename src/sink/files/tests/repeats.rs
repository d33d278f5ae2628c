//! Kills and faults, after which events are served again.

use std::fs::{self, File};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::{AVRO_BODIES, Fixture, held_back, traced, with_origins};
use crate::event::{Batch, Event, Headers};
use crate::sink::files::entry::{Entry, given_up_mark};
use crate::sink::files::journal::OpenFileJournal;
use crate::sink::{Outcome, Sink, SinkContext, SinkPlan};
use crate::status::{Kind, Probe};

impl Fixture {
    /// As the runner does.
    async fn serve(&mut self, events: &Batch) -> Outcome {
        let repeats = self.sink.ledger().unwrap().lock().repeats(events);
        self.sink.deliver(events.without(&repeats)).await
    }

    async fn serve_durably(&mut self, events: Range<u64>) {
        let durable = self.serve(&traced(events)).await.durable.unwrap();
        self.sink.flush();
        durable.await.unwrap().unwrap();
    }

    fn held_back(&self) -> u64 {
        held_back(&mut self.sink.ledger().unwrap().lock())
    }

    fn build(&self, probe: Arc<Probe>) -> Box<dyn Sink> {
        self.plan.build(SinkContext { probe, state_dir: self.directory.path().into() })
    }

    fn entries(&self) -> Vec<PathBuf> {
        OpenFileJournal::new(self.directory.path(), "test").list().unwrap()
    }

    fn newest_file(&self) -> PathBuf {
        self.directory.path().join("out").join(self.paths().pop_last().unwrap().0)
    }

    /// Leaves the files as they are now, with a new sink that is not prepared. Links keep them through the stop.
    async fn kill(&mut self) {
        let (root, aside) = (self.directory.path().to_owned(), tempfile::tempdir().unwrap());
        let mut paths = self.entries();
        paths.extend(self.paths().into_keys().map(|name| root.join("out").join(name)));
        paths.extend(Some(root.join("open-files/finished.origins")).filter(|path| path.exists()));
        let mut kept = Vec::new();
        for (index, path) in paths.into_iter().enumerate() {
            let link = aside.path().join(index.to_string());
            fs::hard_link(&path, &link).unwrap();
            kept.push((fs::metadata(&link).unwrap().len(), link, path));
        }
        let ledger = Arc::downgrade(&self.sink.ledger().unwrap());
        self.sink.close().await;
        self.sink =
            self.plan.build(SinkContext { probe: self.probe.clone(), state_dir: aside.path().into() });
        while ledger.strong_count() > 0 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        for name in ["out", "open-files"] {
            fs::remove_dir_all(root.join(name)).unwrap();
        }
        for (length, link, path) in kept {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            File::options().write(true).open(&link).unwrap().set_len(length).unwrap();
            fs::rename(link, path).unwrap();
        }
        self.sink = self.build(self.probe.clone());
    }

    /// Serves these events to a sink that has just been built, and gives all that the files have after its stop.
    async fn finish_with(&mut self, events: &Batch) -> String {
        self.sink.prepare().await.unwrap();
        assert!(self.serve(events).await.retry.is_none());
        self.sink.close().await;
        assert!(self.entries().is_empty());
        let mut lines = Vec::from_iter(self.contents().concat().lines().map(String::from));
        lines.sort();
        lines.join(" ")
    }
}

fn with_headers(events: &[(&str, &str, &str)]) -> Batch {
    let events = Vec::from_iter(
        events.iter().map(|(name, value, body)| (Headers::from_iter([(*name, *value)]), body)),
    );
    with_origins(events.iter().map(|(headers, body)| Event { headers, body: body.as_bytes() }).collect(), 0)
}

#[tokio::test]
async fn events_are_held_back_once_they_are_durable_and_after_a_kill_once_they_are_whole() {
    for mut fixture in Fixture::both_types().await {
        fixture.serve_durably(0..2).await;
        fixture.serve(&traced(2..4)).await;
        fixture.serve(&traced(4..7)).await;
        assert_eq!(fixture.held_back(), 2);
        fixture.kill().await;
        File::options().write(true).open(fixture.newest_file()).unwrap().set_len(11).unwrap();
        let draft = fixture.entries()[0].with_file_name(".tmpDraft");
        fs::write(&draft, "").unwrap();
        fixture.sink.prepare().await.unwrap();
        assert!(!draft.exists());
        while !fixture.entries().is_empty() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        assert_eq!(fixture.held_back(), 4);
        assert_eq!(fixture.finish_with(&traced(0..8)).await, "0 1 2 3 4 5 6 7");
    }
}

#[tokio::test]
async fn origins_outlast_a_finished_file_that_is_taken_away() {
    for mut fixture in Fixture::both_types().await {
        fixture.serve(&traced(0..3)).await;
        fixture.sink.close().await;
        fixture.kill().await;
        fs::remove_file(fixture.newest_file()).unwrap();
        assert_eq!(fixture.finish_with(&traced(0..5)).await, "3 4");
    }
}

#[tokio::test]
async fn a_file_that_is_gone_after_a_kill_proves_nothing() {
    for mut fixture in Fixture::both_types().await {
        fixture.serve_durably(0..2).await;
        fixture.serve(&traced(2..4)).await;
        fixture.kill().await;
        fs::remove_file(fixture.newest_file()).unwrap();
        assert_eq!(fixture.finish_with(&traced(0..5)).await, "0 1 2 3 4");
    }
}

#[tokio::test]
async fn a_finished_file_saves_no_origins_of_one_that_is_still_open() {
    let mut fixture = Fixture::open("%{a}", "hdfs.rollCount=1").await;
    let events = with_headers(&[("a", "y", "0"), ("a", "x", "1"), ("a", "x", "2")]);
    let durable = fixture.serve(&events).await.durable.unwrap();
    fixture.sink.flush();
    durable.await.unwrap().unwrap();
    fixture.kill().await;
    fs::remove_file(fixture.newest_file()).unwrap();
    assert_eq!(fixture.finish_with(&events).await, "0 1 2");
}

#[tokio::test]
async fn only_events_that_an_unreachable_file_may_have_wait_for_it_and_only_once() {
    let mut fixture = Fixture::open("", "").await;
    fixture.serve_durably(0..2).await;
    fixture.plan.limits.recovery_wait = Duration::from_millis(100);
    fixture.kill().await;
    let (file, entry) = (fixture.newest_file(), fixture.entries().remove(0));
    fs::remove_file(&file).unwrap();
    std::os::unix::fs::symlink(&file, &file).unwrap();
    fixture.sink.prepare().await.unwrap();
    fixture.serve_durably(2..4).await;
    assert!(!given_up_mark(&entry).exists());
    fixture.serve_durably(0..1).await;
    assert!(given_up_mark(&entry).exists());

    let ledger = Arc::downgrade(&fixture.sink.ledger().unwrap());
    fixture.sink.close().await;
    fixture.sink = fixture.plan.build(SinkContext { probe: fixture.probe.clone(), state_dir: file });
    while ledger.strong_count() > 0 {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    fixture.plan.limits.recovery_wait = Duration::from_secs(600);
    fixture.sink = fixture.build(fixture.probe.clone());
    fixture.sink.prepare().await.unwrap();
    fixture.serve_durably(1..2).await;
}

#[tokio::test]
async fn a_renamed_sink_does_not_wait_out_the_file_of_its_old_name() {
    let mut fixture = Fixture::open("", "").await;
    fixture.serve_durably(0..2).await;
    fixture.kill().await;
    fixture.sink = fixture.build(Probe::new(Kind::Sink, "renamed", "test", Arc::default()));
    fixture.sink.prepare().await.unwrap();
    let outcome = tokio::time::timeout(Duration::from_secs(25), fixture.serve(&traced(0..3))).await;
    assert!(outcome.unwrap().retry.is_none());
}

#[tokio::test]
async fn each_file_answers_for_its_own_events_after_a_fault_in_another() {
    let mut fixture = Fixture::open("%{a}", "hdfs.rollCount=2").await;
    let blocked = fixture.directory.path().join("out/y");
    fs::write(&blocked, "").unwrap();
    let events =
        with_headers(&[("a", "x", "0"), ("a", "y", "1"), ("a", "x", "2"), ("a", "x", "3"), ("a", "y", "4")]);
    assert!(fixture.serve(&events).await.retry.is_some());
    assert_eq!(fixture.sink.ledger().unwrap().lock().repeats(&events), [0..1, 2..4]);
    fixture.sink.close().await;
    fs::remove_file(blocked).unwrap();
    assert_eq!(fixture.finish_with(&events).await, "0 1 2 3 4");
}

#[tokio::test]
async fn a_rejected_event_is_not_taken_for_stored() {
    let mut fixture = Fixture::open("", AVRO_BODIES).await;
    let events =
        with_headers(&["\x02", "", "\x04"].map(|body| ("flume.avro.schema.literal", "\"long\"", body)));
    fixture.serve(&events).await;
    fixture.sink.close().await;
    assert_eq!(fixture.sink.ledger().unwrap().lock().repeats(&events), [0..1, 2..3]);
}

#[tokio::test]
async fn a_failed_sync_repeats_nothing() {
    for mut fixture in Fixture::both_types().await {
        let [out, moved] = ["out", "moved"].map(|name| fixture.directory.path().join(name));
        let durable = fixture.serve(&traced(0..2)).await.durable.unwrap();
        // The new file's directory cannot be opened for its sync.
        fs::rename(&out, &moved).unwrap();
        std::os::unix::fs::symlink("out", &out).unwrap();
        fixture.sink.flush();
        assert!(durable.await.unwrap().is_err());
        fs::remove_file(&out).unwrap();
        fs::rename(&moved, &out).unwrap();
        fixture.sink.close().await;
        fixture.sink.prepare().await.unwrap();
        assert_eq!(fixture.held_back(), 0);
        assert_eq!(fixture.finish_with(&traced(0..3)).await, "0 1 2");
    }
}

#[tokio::test]
async fn another_sink_waits_for_the_file_that_may_have_its_events() {
    let mut fixture = Fixture::file_roll("").await;
    fixture.serve(&traced(0..3)).await;
    fixture.kill().await;
    let mut other = fixture.build(Probe::new(Kind::Sink, "other", "test", Arc::default()));
    other.prepare().await.unwrap();
    let outcome = other.deliver(traced(0..5));
    fixture.sink.prepare().await.unwrap();
    assert!(outcome.await.retry.is_none());
    other.close().await;
    assert_eq!(fixture.finish_with(&traced(0..6)).await, "0 1 2 3 4 5");
}

#[tokio::test]
async fn repeats_that_the_runner_could_not_know_of_are_named_in_the_outcome() {
    for mut fixture in Fixture::both_types().await {
        fixture.serve_durably(0..4).await;
        let outcomes = [0..2, 2..6, 3..4].map(|events| fixture.sink.deliver(traced(events)));
        let outcomes = futures_util::future::join_all(outcomes).await;
        let found = outcomes.iter().map(|outcome| (&outcome.repeats[..], outcome.durable.is_some()));
        assert_eq!(Vec::from_iter(found), [(&[0, 1][..], false), (&[0, 1], true), (&[0], false)]);
        fixture.sink.close().await;
        assert_eq!(fixture.contents().concat(), "0\n1\n2\n3\n4\n5\n");
    }
}

#[tokio::test]
async fn a_name_that_another_writer_has_taken_is_left_to_it() {
    for has_written in [false, true] {
        let mut fixture = Fixture::open("", "").await;
        fixture.serve_durably(0..2).await;
        fixture.kill().await;
        let (file, path) = (fixture.newest_file(), fixture.entries().remove(0));
        fs::rename(&file, file.with_extension("")).unwrap();
        fs::write(&file, "0").unwrap();
        if !has_written {
            let mut entry = Entry::adopt(&path).unwrap().unwrap();
            entry.contents.created = None;
            entry.drop_notes().unwrap();
        }
        fixture.finish_with(&Batch::default()).await;
        assert_eq!(fixture.files(), ["FlumeData.N: 0 1", "FlumeData.N.tmp: 0"]);
    }
}

#[tokio::test]
async fn a_file_that_cannot_be_recovered_is_waited_for_only_so_long_and_then_stays_as_it_is() {
    let mut fixture = Fixture::file_roll("").await;
    fixture.plan.limits.recovery_wait = Duration::from_millis(100);
    fixture.serve(&traced(0..2)).await;
    fixture.kill().await;
    let (file, moved) = (fixture.newest_file(), fixture.directory.path().join("moved"));
    fs::rename(&file, &moved).unwrap();
    std::os::unix::fs::symlink(&file, &file).unwrap();
    fixture.sink.prepare().await.unwrap();
    fs::rename(&moved, &file).unwrap();
    assert!(fixture.entries().is_empty());
    assert_eq!(fixture.finish_with(&traced(0..3)).await, "0 0 1 1 2");
}

#[tokio::test]
async fn a_series_goes_on_without_a_journal_and_says_so() {
    let mut fixture = Fixture::file_roll("").await;
    fs::write(fixture.directory.path().join("open-files"), "").unwrap();
    fixture.serve_durably(0..2).await;
    assert_eq!((fixture.contents().concat().as_str(), fixture.held_back()), ("0\n1\n", 2));
    assert!(fixture.probe.read().last_incident.unwrap().fault.cause.contains("Not a directory"));
}
