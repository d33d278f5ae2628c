use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ops::Range;

use super::position::Position;
use crate::event::{Ledger, Origin, Place, StreamId};
use crate::sys::kafka_groups::Note;

const CLUSTER: &str = "AAAAAAAAAAAAAAAAAAAAAw";

/// The text of each page in each topic.
#[derive(Clone, Default)]
struct Brokers(BTreeMap<(usize, String), String>);

impl Brokers {
    fn load_as(&self, cluster: &str) -> (Position, Ledger) {
        let read = |wanted| {
            let notes = self.0.iter().filter(|((page, _), _)| *page == wanted);
            let notes = notes.map(|((_, topic), text)| Note { topic: topic.clone(), text: text.clone() });
            Ok::<_, Infallible>(notes.collect())
        };
        Position::load(cluster.into(), read).unwrap()
    }

    fn ledger(&self) -> Ledger {
        self.load_as(CLUSTER).1
    }

    fn store(&mut self, topic: &str, pages: impl IntoIterator<Item = String>) {
        for (page, text) in pages.into_iter().enumerate() {
            assert!(page <= 16 && text.len() <= 4096, "page {page} has {} characters", text.len());
            self.0.insert((page, topic.into()), text);
        }
    }

    /// Returns how many pages that took.
    fn commit(&mut self, topic: &str, added: &Ledger) -> usize {
        let (mut position, ledger) = self.load_as(CLUSTER);
        let pages = position.advance(topic, ledger, added);
        self.store(topic, pages.clone());
        pages.len()
    }
}

fn origin(stream: u128, floor: u64, range: Range<u64>) -> Origin {
    Origin { stream: StreamId::from_bytes(stream.to_le_bytes()), floor, place: Place::of(range) }
}

fn ledger_of(origins: impl IntoIterator<Item = Origin>) -> Ledger {
    let mut ledger = Ledger::default();
    for origin in origins {
        ledger.add(origin);
    }
    ledger
}

fn contents(ledger: &Ledger) -> BTreeMap<StreamId, Vec<u8>> {
    ledger.by_stream().map(|(stream, part)| (stream, part.to_bytes())).collect()
}

fn includes(whole: &Ledger, part: &Ledger) -> bool {
    let mut both = whole.clone();
    both.merge(part);
    contents(&both) == contents(whole)
}

fn frozen() -> Brokers {
    let mut brokers = Brokers::default();
    let sample = include_str!("../../../../tests/frozen/kafka-position-v1.txt");
    brokers.store("logs", sample.lines().map(String::from));
    brokers
}

#[test]
fn the_frozen_position_opens_but_not_in_a_mirror_or_as_another_version() {
    let [first, second] = [1, 2].map(|byte| u128::from_le_bytes([byte; 16]));
    let expected = ledger_of([origin(first, 10, 10..20), origin(first, 10, 30..40), origin(second, 0, 0..5)]);
    let (position, ledger) = frozen().load_as(CLUSTER);
    assert_eq!((position.commit, contents(&ledger)), (7, contents(&expected)));
    assert!(frozen().load_as("mirror").1.is_empty());

    let mut newer = frozen();
    let head = newer.0[&(0, "logs".into())].replace("\"flumen\":1", "\"flumen\":2");
    newer.store("logs", [head]);
    assert!(newer.ledger().is_empty());
}

#[test]
fn all_that_fits_comes_back_and_most_commits_write_one_page() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut brokers, mut all, mut snapshots) = (Brokers::default(), Ledger::default(), 0);
    for commit in 0..100 {
        let range = commit * 1000..commit * 1000 + 1000;
        let added = ledger_of((0..8).map(|_| origin(random.u128(..400), 0, range.clone())));
        all.merge(&added);
        snapshots += usize::from(brokers.commit(["a", "b", "c"][random.usize(..3)], &added) > 1);
        assert_eq!(contents(&brokers.ledger()), contents(&all), "commit {commit}");
    }
    assert!((1..10).contains(&snapshots), "{snapshots}");
}

#[test]
fn the_newest_thousand_streams_or_ten_thousand_ranges_are_kept_and_nothing_is_invented() {
    const TERABYTE: u64 = 1 << 40;
    let streams =
        Vec::from_iter((0..4000).map(|stream| origin(stream, TERABYTE, TERABYTE..TERABYTE + (1 << 30))));
    let ranges = Vec::from_iter((0..30_000).map(|number| origin(0, 0, number * 2000..number * 2000 + 1000)));
    for (origins, kept) in [(streams, 1000), (ranges, 10_000)] {
        let (mut brokers, all) = (Brokers::default(), ledger_of(origins.clone()));
        brokers.commit("logs", &all);
        let newest = ledger_of(origins[origins.len() - kept..].to_vec());
        assert!(includes(&brokers.ledger(), &newest) && includes(&all, &brokers.ledger()), "{kept}");
    }
}

#[test]
fn a_page_that_is_gone_or_damaged_only_makes_it_forget() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut whole = Brokers::default();
    let all = ledger_of((0..300).map(|stream| origin(stream, 0, 0..100)));
    whole.commit("logs", &all);
    for _ in 0..100 {
        let mut brokers = whole.clone();
        let text = brokers.0.get_mut(&(random.usize(..whole.0.len()), "logs".into())).unwrap();
        let place = random.usize(..text.len());
        match random.bool() {
            true => text.truncate(place),
            false => text.replace_range(place..=place, &random.alphanumeric().to_string()),
        }
        assert!(includes(&all, &brokers.ledger()));
    }
}
