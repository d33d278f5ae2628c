//! Splits the events of a round by their files, and picks out those that can have none.

use std::collections::HashMap;
use std::ops::Range;

use jiff::Timestamp;

use super::notes::PieceOrigins;
use super::path_pattern::{BucketPath, PathPattern, Root};
use super::plan::{FilePlan, Naming};
use crate::event::{Batch, Event, Headers};
use crate::format::{SchemaSource, TIMESTAMP_HEADER, time_of};
use crate::sink::Rejection;
use crate::status::Probe;

const UNSTAMPED: &str =
    "files an event that has no timestamp header by the agent's clock. Further ones are only counted";

/// Events that go to one bucket, under one schema.
#[derive(Default)]
pub struct Partition<'a> {
    pub path: BucketPath,
    pub schema: Option<SchemaSource>,
    pub events: Vec<Event<'a>>,
    /// Where they are among the events of the round.
    runs: Vec<Range<usize>>,
    /// Those events, if any of them has an origin.
    round: Option<&'a Batch>,
}

impl<'a> Partition<'a> {
    pub fn indexes(&self) -> impl Iterator<Item = usize> {
        self.runs.iter().cloned().flatten()
    }

    /// Adds the origins of the events at these indexes of the partition, except for the misfits among them.
    pub fn add_origins(&self, indexes: Range<usize>, misfits: &[Rejection], origins: &mut PieceOrigins) {
        let Some(round) = self.round else {
            origins.lacks_any = true;
            return;
        };
        let mut events = Batch::default();
        let mut rest = round.clone();
        let mut run_start = 0;
        for run in &self.runs {
            let wanted = indexes.start.max(run_start)..indexes.end.min(run_start + run.len());
            if !wanted.is_empty() {
                let index_in_round = run.start + wanted.start - run_start;
                rest.split_front(index_in_round - (round.len() - rest.len()));
                events.append(&rest.split_front(wanted.len()));
            }
            run_start += run.len();
        }
        origins.add(&events.without_indexes(misfits.iter().map(|misfit| misfit.index - indexes.start)));
    }

    fn push(&mut self, index: usize, event: Event<'a>) {
        self.events.push(event);
        match self.runs.last_mut() {
            Some(run) if run.end == index => run.end += 1,
            _ => self.runs.push(index..index + 1),
        }
    }
}

/// What was worked out for an event. Its neighbours mostly have the same.
#[derive(Clone, Copy)]
struct Route<'a> {
    headers: &'a Headers,
    /// From its header, if that is needed and there.
    stamp: Option<Timestamp>,
    /// That of the escapes.
    time: Timestamp,
    partition: usize,
}

struct Router<'a, 'w> {
    plan: &'w FilePlan,
    pattern: Option<&'w PathPattern>,
    root: &'w Root,
    now: Timestamp,
    round: Option<&'a Batch>,
    partitions: Vec<Partition<'a>>,
    by_path: HashMap<BucketPath, usize>,
}

/// The partitions are in the order of their first events. The `repeats` are indexes of events that go in none.
pub fn split<'a>(
    plan: &FilePlan,
    probe: &Probe,
    root: &Root,
    batch: &'a Batch,
    repeats: &[Range<usize>],
    rejected: &mut Vec<Rejection>,
) -> Vec<Partition<'a>> {
    let events = batch.iter();
    let round = batch.has_origins().then_some(batch);
    let pattern = match &plan.naming {
        Naming::Pattern(pattern) => Some(pattern),
        Naming::Series(_) if plan.format.needs_schema() || !repeats.is_empty() => None,
        // No header has a say, so none is looked at.
        Naming::Series(_) => {
            let whole = 0..batch.len();
            let mut all = Vec::with_capacity(whole.len());
            all.extend(events);
            return vec![Partition { events: all, runs: vec![whole], round, ..Partition::default() }];
        }
    };
    let now = Timestamp::now();
    let mut router =
        Router { plan, pattern, root, now, round, partitions: Vec::new(), by_path: HashMap::new() };
    let mut last = None::<Route>;
    let mut unstamped = 0;
    let mut repeats = repeats.iter().cloned().flatten().peekable();
    for (index, event) in events.enumerate() {
        if repeats.next_if_eq(&index).is_some() {
            continue;
        }
        let known = last.filter(|last| last.headers.is_shared_with(event.headers));
        match known.map_or_else(|| router.route(event.headers, last), Ok) {
            Ok(route) => {
                router.partitions[route.partition].push(index, event);
                unstamped += u64::from(route.stamp.is_none());
                last = Some(route);
            }
            Err(rejection) => rejected.push(Rejection { index, ..rejection }),
        }
    }
    if unstamped > 0 && pattern.is_some_and(PathPattern::needs_timestamp_header) {
        let mut is_first = false;
        probe.count(|counters| {
            is_first = counters.unstamped == 0;
            counters.unstamped += unstamped;
        });
        if is_first {
            probe.warn(UNSTAMPED);
        }
    }
    router.partitions
}

impl<'a> Router<'a, '_> {
    fn route(&mut self, headers: &'a Headers, last: Option<Route>) -> Result<Route<'a>, Rejection> {
        let format = &self.plan.format;
        let because = |reason: &str| Rejection::new(0, reason);
        let needs_stamp =
            format.writes_timestamps() || self.pattern.is_some_and(PathPattern::needs_timestamp_header);
        let stamp = if needs_stamp { time_of(headers) } else { Ok(None) };
        let stamp = stamp.map_err(|reason| Rejection {
            field: Some(TIMESTAMP_HEADER.into()),
            value: headers.get(TIMESTAMP_HEADER).map(String::from),
            ..because(reason)
        })?;
        let uses_stamp = self.pattern.is_some_and(|pattern| !pattern.use_local_time);
        let time = stamp.filter(|_| uses_stamp).unwrap_or(self.now);
        let schema = format.schema_source(headers).map_err(because)?;
        if let Some(last) = last
            && self
                .pattern
                .is_none_or(|pattern| pattern.are_alike((last.headers, last.time), (headers, time)))
            && format.schema_source(last.headers).as_ref() == Ok(&schema)
        {
            return Ok(Route { headers, stamp, time, partition: last.partition });
        }
        let mut new = Partition {
            schema: schema.map(|source| source.owned()),
            round: self.round,
            ..Partition::default()
        };
        // A series keeps the order of its events, so it never goes back to an earlier partition.
        let mut partition = self.partitions.len();
        if let Some(pattern) = self.pattern {
            let path =
                pattern.expand(self.root, headers, time).map_err(|reason| Rejection::new(0, reason))?;
            new.path = BucketPath { schema: new.schema.clone(), ..path };
            partition = *self.by_path.entry(new.path.clone()).or_insert(partition);
        }
        if partition == self.partitions.len() {
            self.partitions.push(new);
        }
        Ok(Route { headers, stamp, time, partition })
    }
}
