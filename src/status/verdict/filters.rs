//! The rule for a filter that lets nothing through.
//!
//! One that rightly passes one event in thousands must raise no alarm, so a run of events that are left out is
//! measured against the filter's own past.

use std::time::Duration;

use super::{Diagnosis, Health, Topic};
use crate::status::{FilterTally, Kind, Snapshot, SourceStatus};
use crate::text::grouped;

/// A busy source gets this long to come upon an event that passes.
const PATIENCE: Duration = Duration::from_secs(5);
/// For a filter that has passed nothing.
const FIRST_RUN: u64 = 10;
const SHORTEST_LATER_RUN: u64 = 1000;
/// A few events that passed say little about the gaps between them. This is divided by their number.
const RUN_AFTER_ONE_EVENT: u64 = 1_000_000;
const TIMES_THE_LONGEST_RUN: u64 = 10;

pub fn leaves_out_everything(snapshot: &Snapshot, source: &SourceStatus) -> Option<Diagnosis> {
    let is_suspect = |filter: &&FilterTally| {
        let is_long = match source.expectations.max_left_out {
            Some(most) => most > 0 && filter.run > most,
            None => filter.run >= suspect_run(filter),
        };
        is_long && filter.run_since.is_some_and(|since| snapshot.age(since) >= PATIENCE)
    };
    let filter = source.reading.counters.filters.iter().find(is_suspect)?;
    let name = &source.reading.name;
    let run = format!("{} since {}", grouped(filter.run), snapshot.clock(filter.run_since?));
    let (cause, step) = match &filter.header {
        Some(header) if header.is_empty() => (
            format!("{name}'s selector leaves out every event, {run}: its class names no channel for them"),
            "Compare it with the source's tap",
        ),
        Some(header) => (
            format!(
                "{name}'s selector leaves out every event, {run}: no mapping matches their header `{header}`"
            ),
            "Map its values or set selector.default",
        ),
        None => (
            format!("{name}'s interceptor {} leaves out every event, {run}", filter.name),
            "Compare it with the source's tap",
        ),
    };
    let next_step = format!("{step}. If that is meant, set maxLeftOut.");
    Some(Diagnosis::new(Health::Degraded, name, cause, next_step).about(Topic::LeftOut).inspect(Kind::Source))
}

fn suspect_run(filter: &FilterTally) -> u64 {
    match RUN_AFTER_ONE_EVENT.checked_div(filter.passed) {
        None => FIRST_RUN,
        Some(run) => {
            run.max(SHORTEST_LATER_RUN).max(filter.longest_run.saturating_mul(TIMES_THE_LONGEST_RUN))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{ago, flowing_snapshot};

    fn is_finding(filters: &[FilterTally], max_left_out: Option<u64>, seconds: i64) -> bool {
        let snapshot = flowing_snapshot();
        let mut source = snapshot.sources[0].clone();
        source.expectations.max_left_out = max_left_out;
        source.reading.counters.filters =
            vec![FilterTally { run_since: filters[0].run_since.map(|_| ago(seconds)), ..filters[0].clone() }];
        leaves_out_everything(&snapshot, &source).is_some()
    }

    #[test]
    fn a_filter_that_has_passed_nothing_is_a_finding_unless_that_is_meant() {
        let mut filters = Vec::new();
        FilterTally::count(&mut filters, "i1", None, 0, 9);
        assert!(!is_finding(&filters, None, 5));
        FilterTally::count(&mut filters, "i1", None, 0, 1);
        assert!(is_finding(&filters, None, 5) && !is_finding(&filters, None, 4));
        assert_eq!([0, 9, 10].map(|most| is_finding(&filters, Some(most), 5)), [false, true, false]);
    }

    #[test]
    fn one_event_in_thousands_raises_no_alarm_until_they_stop_coming() {
        for seed in 0..20 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut filters = Vec::new();
            FilterTally::count(&mut filters, "i1", None, 1, 0);
            // Batches of 100, with one event in 5,000.
            for _ in 0..10_000 {
                let passed = u64::from(random.u32(..50) == 0);
                FilterTally::count(&mut filters, "i1", None, passed, 100 - passed);
                assert!(!is_finding(&filters, None, 3600), "seed {seed}: {filters:?}");
            }
            FilterTally::count(&mut filters, "i1", None, 0, 5_000_000);
            assert!(is_finding(&filters, None, 3600));
        }
    }
}
