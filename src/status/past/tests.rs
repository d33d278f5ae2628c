use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use proptest::collection::vec;
use proptest::prelude::*;

use super::charts::ChartRecord;
use super::track::Track;
use super::*;
use crate::journal::{self, Journal};
use crate::status::{Kind, Metric, Moment, Severity, Span, Subject};
use crate::testing::{damaged, flowing_snapshot, seeded};

const HOUR: Duration = Duration::from_hours(1);
const START: i64 = 1_772_668_800;

fn sink(number: usize) -> Subject {
    Subject::new(Kind::Sink, &format!("k{number}"))
}

fn take_up(directory: &Path) -> (Arc<Past>, Saver) {
    let past = Arc::new(Past::default());
    let saver = Saver::take_up(directory, "a1", past.clone(), &TimeZone::UTC).unwrap();
    (past, saver)
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn damage_costs_only_the_lines_that_it_touches(texts in vec(".{0,40}", 1..20), seed: u64) {
        let lines: Vec<_> = texts.iter().map(|text| journal::encode(text).unwrap()).collect();
        let bytes = damaged(lines.concat().as_bytes(), seed);
        let read: Vec<String> = journal::decode(&bytes[..]).unwrap();
        prop_assert!(read.iter().all(|text| texts.contains(text)));
        let whole: Vec<_> = bytes.split(|byte| *byte == b'\n').collect();
        for (text, line) in texts.iter().zip(&lines) {
            prop_assert!(read.contains(text) || !whole.contains(&line.trim_end().as_bytes()));
        }
    }

    #[test]
    fn a_track_has_the_mean_of_each_step_however_the_clock_moves(moves in vec((-30..70_i64, 0..100_u8), 1..60)) {
        let mut track = Track::new(Duration::from_secs(10), Duration::from_secs(50));
        let (mut now, mut model) = (START, Vec::<(i64, f32)>::new());
        for (by, value) in moves {
            let (before, step) = (now / 10, (now + by) / 10);
            now += by;
            track.add(now, value.into(), 1);
            model.retain(|(at, _)| *at > step - 5 && (*at < step || step == before));
            model.push((step, value.into()));
            for (at, point) in (step - 4..=step).map(|at| (at, track.at(at * 10))) {
                let values: Vec<_> = model.iter().filter(|one| one.0 == at).map(|one| one.1).collect();
                let mean = values.iter().sum::<f32>() / values.len() as f32;
                prop_assert!(point.map_or(values.is_empty(), |point| (point - mean).abs() < 0.01));
            }
        }
    }

    #[test]
    fn charts_come_back_from_their_records(runs in vec((1..40_i64, 0..3_u8, 0..4000_i64, any::<bool>()), 1..8)) {
        let (mut charts, mut records, mut named) = (Charts::new(HOUR), Vec::new(), BTreeSet::new());
        let mut now = START;
        for (seconds, rate, down_for, is_rewritten) in runs {
            now += down_for;
            let saved = now;
            for _ in 0..seconds {
                now += 1;
                charts.record(now, Some(&sink(1)), &[(Metric::Out, Some(f64::from(rate) * 50.0))]);
            }
            records.extend(charts.records_after(saved, &mut named).unwrap());
            if is_rewritten {
                records = charts.records();
            }
        }
        let text: String = records.iter().map(|record| journal::encode(record).unwrap()).collect();
        let mut restored = Charts::new(HOUR);
        restored.replay(journal::decode(text.as_bytes()).unwrap(), now);
        for span in Span::ALL.map(Some).into_iter().chain([None]) {
            let [before, after] = [&charts, &restored].map(|charts| {
                let series = charts.history(Some(&sink(1)), span).remove(&Metric::Out).unwrap();
                Vec::from_iter(series.long.into_iter().chain(series.recent).map(|point| point.unwrap_or(-9.0)))
            });
            let is_same = before.len() == after.len() && before.iter().zip(&after).all(|(a, b)| (a - b).abs() < 0.6);
            prop_assert!(is_same, "{span:?}: {before:?} became {after:?}");
        }
    }
}

#[test]
fn a_figure_takes_a_fixed_room_however_long_the_agent_runs() {
    let (mut charts, mut random) = (Charts::new(HOUR), fastrand::Rng::with_seed(1));
    let weeks = (0..14 * 86_400).step_by(10).chain(14 * 86_400..14 * 86_400 + 120);
    for second in weeks {
        charts.record(START + second, None, &[(Metric::In, Some(1e5 + random.f64() * 8e5))]);
    }
    let bytes: usize = charts.records().iter().map(|record| journal::encode(record).unwrap().len()).sum();
    assert!((10_000..14_000).contains(&bytes), "{bytes}");
    assert_eq!(charts.history(None, Some(Span::Week))[&Metric::In].long.len(), 336);

    for number in 0..200 {
        charts.record(charts.now() + 1, Some(&sink(number)), &[(Metric::Out, Some(1.0))]);
        charts.record(charts.now(), None, &[(Metric::In, Some(1.0))]);
        charts.forget_departed(1);
    }
    assert_eq!((0..200).position(|number| !charts.history(Some(&sink(number)), None).is_empty()), Some(135));
}

#[test]
fn a_journal_stays_within_its_limit_and_mends_a_torn_or_deleted_file() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("journal");
    fs::write(&path, journal::encode(&"first").unwrap() + "1 0000").unwrap();
    let mut journal = Journal::new(path.clone(), 300_000);
    journal.save(Some(vec!["second"]), Vec::new).unwrap();
    assert_eq!(journal::read::<String>(&path).unwrap(), ["first", "second"]);
    fs::remove_file(&path).unwrap();
    journal.save(Some(vec!["third"]), || vec!["all"]).unwrap();
    assert_eq!(journal::read::<String>(&path).unwrap(), ["all"]);

    let records = Vec::from_iter((0..100).map(|number| format!("{number:9000}")));
    for (index, record) in records.iter().enumerate() {
        journal.save(Some(vec![record]), || records[..=index].iter().collect()).unwrap();
        assert!(path.metadata().unwrap().len() <= 300_000);
    }
    assert_eq!(journal::read::<String>(&path).unwrap().last(), records.last());
}

#[test]
fn a_newer_version_is_left_alone() {
    let directory = tempfile::tempdir().unwrap();
    let stored = StoredPast::in_state_dir(directory.path());
    let newer = format!("2 {:08x} {{}}\n", crc32c::crc32c_append(2, b"{}"));
    fs::create_dir(&stored.directory).unwrap();
    fs::write(&stored.timeline, &newer).unwrap();
    take_up(directory.path()).1.save_timeline().unwrap();
    assert_eq!(fs::read_to_string(&stored.timeline).unwrap(), newer);
    assert!(stored.timeline().unwrap_err().cause.contains("version 2, from a newer flumen"));
}

#[test]
fn a_follower_gets_each_line_once_across_runs_and_learns_of_gaps() {
    let directory = tempfile::tempdir().unwrap();
    let (first, mut saver) = take_up(directory.path());
    for (text, is_event) in [("one", false), ("an event", true), ("two", false)] {
        first.log.record(Timestamp::now(), Severity::Info, text, is_event);
    }
    saver.save_run(true).and(saver.save_log()).unwrap();
    drop(saver);
    let (second, _) = take_up(directory.path());
    second.log.record(Timestamp::now(), Severity::Info, "three", false);
    let seen = first.log.lines()[0].place;
    let [two, three] = &second.log.lines_after(seen)[..] else { panic!("{:?}", second.log.lines()) };
    assert_eq!((&*two.text, two.place.gap_after(seen)), ("two", 1));
    assert_eq!((&*three.text, three.place.gap_after(two.place)), ("three", 0));
    assert!(second.log.lines_after(three.place).is_empty());
}

#[test]
fn a_damaged_record_of_the_run_is_made_up_for_by_the_snapshot() {
    let directory = tempfile::tempdir().unwrap();
    let (stored, snapshot) = (StoredPast::in_state_dir(directory.path()), flowing_snapshot());
    let (_, mut saver) = take_up(directory.path());
    saver.save_run(false).and(saver.save_snapshot(&snapshot)).unwrap();
    assert!(stored.snapshot().unwrap().is_none(), "it is alive");
    fs::remove_file(&stored.run).unwrap();
    fs::write(&stored.run, "\0\0\0").unwrap();
    let ended = stored.snapshot().unwrap().unwrap().ended.unwrap();
    assert_eq!((ended.at, ended.crashed), (snapshot.taken_at, true));
}

#[test]
fn the_frozen_sample_opens() {
    let directory = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/frozen/past-v1"));
    let stored = StoredPast::in_state_dir(directory);
    let snapshot = stored.snapshot().unwrap().unwrap();
    let ended = snapshot.ended.unwrap();
    assert!(ended.crashed && snapshot.sinks[0].reading.counters.delivered == 300);
    let told =
        Vec::from_iter(snapshot.timeline.iter().map(|one: &Arc<Moment>| one.text.clone() + &one.actor()));
    assert!(told.contains(&"was paused, by ann as root".into()), "{told:?}");
    assert!(told.last().unwrap().ends_with("the host has restarted since"), "{told:?}");
    assert!(stored.log().unwrap().iter().any(|line| line.text.starts_with("sink k1 started")));

    let records: Vec<ChartRecord> = journal::read(&stored.charts).unwrap();
    assert!(matches!(records[..], [ChartRecord::Track { .. }, .., ChartRecord::Means { .. }]));
    let mut charts = Charts::new(HOUR);
    charts.replay(records, ended.at.as_second());
    assert!(charts.history(Some(&sink(1)), Some(Span::Week))[&Metric::Out].long.back() > Some(&Some(0.0)));
}
