//! Sorts the events of a round by their places, and picks out those that can have none.

use std::collections::HashMap;

use jiff::Timestamp;

use super::Shared;
use super::encoding::Record;
use super::path_pattern::{BucketPath, Root};
use crate::event::{Batch, Headers};
use crate::format::{TIMESTAMP_HEADER, time_of};
use crate::sink::Rejection;

const UNSTAMPED: &str =
    "files an event that has no timestamp header by the agent's clock. Further ones are only counted";

pub struct Share<'a> {
    pub place: BucketPath,
    pub records: Vec<Record<'a>>,
}

#[derive(Default)]
pub struct Sorted<'a> {
    /// In the order of their first events.
    pub shares: Vec<Share<'a>>,
    pub rejected: Vec<Rejection>,
}

/// What was worked out for an event. Its neighbours mostly have the same.
#[derive(Clone, Copy)]
struct Route<'a> {
    headers: &'a Headers,
    /// From its header, if that is needed and there.
    stamp: Option<Timestamp>,
    /// That of the escapes.
    time: Timestamp,
    share: usize,
}

struct Sorter<'a, 'w> {
    shared: &'w Shared,
    root: &'w Root,
    now: Timestamp,
    shares: Vec<Share<'a>>,
    by_place: HashMap<BucketPath, usize>,
}

pub fn sort<'a>(shared: &Shared, root: &Root, batches: &'a [Batch]) -> Sorted<'a> {
    let mut sorter =
        Sorter { shared, root, now: Timestamp::now(), shares: Vec::new(), by_place: HashMap::new() };
    let (mut last, mut rejected, mut unstamped) = (None::<Route>, Vec::new(), 0);
    for (index, event) in batches.iter().flat_map(Batch::iter).enumerate() {
        let known = last.filter(|last| last.headers.is_shared_with(event.headers));
        match known.map_or_else(|| sorter.route(event.headers, last), Ok) {
            Ok(route) => {
                let millis = route.stamp.unwrap_or(sorter.now).as_millisecond();
                sorter.shares[route.share].records.push(Record { event, millis, index });
                unstamped += u64::from(route.stamp.is_none());
                last = Some(route);
            }
            Err(rejection) => rejected.push(Rejection { index, ..rejection }),
        }
    }
    if unstamped > 0 && shared.plan.path_pattern.needs_timestamp_header() {
        let mut is_first = false;
        shared.probe.count(|counters| {
            is_first = counters.unstamped == 0;
            counters.unstamped += unstamped;
        });
        if is_first {
            shared.probe.warn(UNSTAMPED);
        }
    }
    Sorted { shares: sorter.shares, rejected }
}

impl<'a> Sorter<'a, '_> {
    fn route(&mut self, headers: &'a Headers, last: Option<Route>) -> Result<Route<'a>, Rejection> {
        let (path_pattern, format) = (&self.shared.plan.path_pattern, &self.shared.plan.format);
        let because = |reason: &str| Rejection { reason: reason.to_owned(), ..Rejection::default() };
        let stamp = if path_pattern.needs_timestamp_header() || format.has_keys() {
            time_of(headers)
        } else {
            Ok(None)
        };
        let stamp = stamp.map_err(|reason| Rejection {
            field: Some(TIMESTAMP_HEADER.into()),
            value: headers.get(TIMESTAMP_HEADER).map(String::from),
            ..because(reason)
        })?;
        let time = stamp.filter(|_| !path_pattern.use_local_time).unwrap_or(self.now);
        let schema = format.schema_source(headers).map_err(because)?;
        if let Some(last) = last
            && path_pattern.are_alike((last.headers, last.time), (headers, time))
            && format.schema_source(last.headers).as_ref() == Ok(&schema)
        {
            return Ok(Route { headers, stamp, time, share: last.share });
        }
        let place = path_pattern.place(self.root, headers, time).map_err(|reason| because(&reason))?;
        let place = BucketPath { schema: schema.map(|source| source.owned()), ..place };
        let share = *self.by_place.entry(place).or_insert_with_key(|place| {
            self.shares.push(Share { place: place.clone(), records: Vec::new() });
            self.shares.len() - 1
        });
        Ok(Route { headers, stamp, time, share })
    }
}
