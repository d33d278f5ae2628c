//! Reads one shard into the channels. It may be aborted at any await: a page is put whole or not at all.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::output;
use super::plan::Plan;
use super::subscription::ShardSession;
use crate::checkpoint::{Coverage, Input, Inputs};
use crate::dirty::DirtyEvent;
use crate::event::{Batch, BatchBuilder, Event, Place, Places};
use crate::fault::Fault;
use crate::retry::Backoff;
use crate::source::Context;
use crate::task::blocking;
use crate::text::counted;
use crate::wire::datahub::{Error, Offset, Record, Schema, Seek, ShardId, code};

/// What `retryTimes` promises.
const LONGEST_RETRY_DELAY: Duration = Duration::from_secs(1);
const SHORTEST_POLL: Duration = Duration::from_millis(100);
/// Bounds the memory of pages that wait for room, however many shards are held.
const MAX_WAITING_PAGES: usize = 4;

/// What the readers of one source have in common.
pub struct Shared {
    plan: Arc<Plan>,
    context: Context,
    shards: Arc<Inputs<ShardSession>>,
    schema: Mutex<Arc<Schema>>,
    pages: Semaphore,
}

impl Shared {
    pub fn new(plan: Arc<Plan>, context: Context, shards: Arc<Inputs<ShardSession>>, schema: Schema) -> Self {
        Self {
            plan,
            context,
            shards,
            schema: Arc::new(schema).into(),
            pages: Semaphore::new(MAX_WAITING_PAGES),
        }
    }

    pub fn target(&self, shard: ShardId) -> String {
        format!("shard {shard} of {}", self.plan.target())
    }
}

pub struct Reader {
    shared: Arc<Shared>,
    shard: ShardId,
    input: Arc<Input<ShardSession>>,
    cursor: Option<String>,
    /// Shrinks while pages are too large or too slow for a reply, and grows back slowly, since each such reply is wasted.
    limit: usize,
}

enum Step {
    Put,
    Quiet,
    Ended,
}

impl Reader {
    pub fn new(shared: Arc<Shared>, input: Arc<Input<ShardSession>>) -> Self {
        let mut progress = input.lock();
        progress.resume();
        progress.detail.has_ended = false;
        drop(progress);
        Self { limit: shared.plan.settings.batch_size.0, shared, shard: input.key, input, cursor: None }
    }

    pub async fn run(mut self) {
        let shared = self.shared.clone();
        let (settings, probe) = (&shared.plan.settings, &shared.context.probe);
        let fault = probe.fault_handle();
        let mut backoff = Backoff::new(LONGEST_RETRY_DELAY, LONGEST_RETRY_DELAY);
        let mut last_put = Instant::now();
        loop {
            let step = match self.step().await {
                Ok(step) => step,
                Err(failure) => {
                    if backoff.failures() >= settings.retries.into() {
                        fault.raise(failure)
                    } else {
                        probe.incident(failure)
                    }
                    tokio::time::sleep(backoff.next_delay()).await;
                    continue;
                }
            };
            backoff.reset();
            fault.clear();
            match step {
                Step::Put => last_put = Instant::now(),
                // The longer a shard has been quiet, the less often it is asked.
                Step::Quiet => {
                    let pause = (last_put.elapsed() / 8).min(settings.batch_timeout.0);
                    tokio::time::sleep(pause.max(SHORTEST_POLL)).await
                }
                Step::Ended => return self.end(),
            }
        }
    }

    async fn step(&mut self) -> Result<Step, Fault> {
        let shared = self.shared.clone();
        let Context { outlet, dirty, probe, .. } = &shared.context;
        let fault = |error: Error| error.fault("read", shared.target(self.shard));
        let _permit = shared.pages.acquire().await;
        let cursor = match self.cursor.take() {
            Some(cursor) => cursor,
            None => self.seek().await.map_err(fault)?,
        };
        let page = match shared.plan.client.read(self.shard, &cursor, self.limit).await {
            Ok(Some(page)) => page,
            Ok(None) => return Ok(Step::Ended),
            Err(Error::Io(error)) if error.kind() == ErrorKind::FileTooLarge && self.limit > 1 => {
                self.limit = self.limit.div_ceil(4);
                return Ok(Step::Quiet);
            }
            // On a slow link a large page would never arrive in time.
            Err(Error::Io(error)) if error.kind() == ErrorKind::TimedOut => {
                self.limit = self.limit.div_ceil(2);
                return Err(fault(error.into()));
            }
            Err(error) => return Err(fault(error)),
        };
        let last = page.records.last().map(offset_of);
        if let Some(latest @ 0..) = page.latest_sequence.filter(|_| last.is_some()) {
            self.input.lock().note_end(latest as u64 + 1);
        }
        let Some(last) = last else {
            let mut progress = self.input.lock();
            let end = progress.read().next();
            progress.note_end(end);
            self.cursor = Some(if page.next_cursor.is_empty() { cursor } else { page.next_cursor });
            return Ok(Step::Quiet);
        };
        self.cover(offset_of(&page.records[0]), last).await;
        let (batch, rejected) = self.events(&page.records, last).await.map_err(fault)?;
        let admitted = outlet.admit(batch).await;
        // If a reset has come between, the coordinator is about to end this reader.
        let is_held = shared.shards.get(&self.shard).is_some_and(|held| Arc::ptr_eq(&held, &self.input));
        if !is_held || self.input.lock().has_moved() {
            return Ok(Step::Quiet);
        }
        dirty.keep(probe, rejected).await?;
        let Some(receipt) = self.input.receipt(last, page.records.len()) else { return Ok(Step::Quiet) };
        admitted.commit(Some(receipt));
        self.cursor = Some(page.next_cursor);
        self.limit = (self.limit + self.limit.div_ceil(16)).min(shared.plan.settings.batch_size.0);
        Ok(Step::Put)
    }

    /// A cursor for the record after the last one read, or for the nearest that is left.
    async fn seek(&self) -> Result<String, Error> {
        let read = self.input.lock().read();
        let by_sequence = (read.sequence >= 0).then_some(Seek::Sequence(read.next()));
        let by_time = (read.timestamp > 0).then_some(Seek::Time(read.timestamp));
        let client = &self.shared.plan.client;
        let mut found = None;
        for seek in by_sequence.into_iter().chain(by_time) {
            match client.cursor(self.shard, seek).await {
                Err(error) if [code::SEEK_OUT_OF_RANGE, code::INVALID_PARAMETER].contains(&error.code()) => {}
                result => {
                    found = Some(result?);
                    break;
                }
            }
        }
        let cursor = match found {
            Some(cursor) => cursor,
            None => client.cursor(self.shard, Seek::Oldest).await?,
        };
        let start = cursor.sequence.max(0) as u64;
        if start > read.next() {
            if read.sequence >= 0 {
                let missed = start - read.next();
                let cause = format!("{} expired unread", counted(missed, "record"));
                let fault = Fault::new("keep up with", self.shared.target(self.shard), cause);
                self.shared.context.probe.lost(missed, fault);
            }
            // Nothing lies between, so a put of nothing moves the offset over the gap.
            self.input.skip_to(Offset::before(start, read.timestamp.max(0)));
        }
        Ok(cursor.cursor)
    }

    /// Sees to it that the records of a page can have origins.
    async fn cover(&self, first: Offset, last: Offset) {
        let shards = &self.shared.shards;
        // The shard has gone back, so its sequences may mean other records now.
        if first.next() <= self.input.lock().read().next() {
            shards.begin_epoch(&self.shard);
        }
        if matches!(self.input.coverage(last), Coverage::Unreserved | Coverage::Unsynced) {
            let (shards, input) = (shards.clone(), self.input.clone());
            blocking(move || shards.cover_without_end(&input, last)).await;
        }
    }

    async fn events(&self, records: &[Record], last: Offset) -> Result<(Batch, Vec<DirtyEvent>), Error> {
        let Shared { plan, context, .. } = &*self.shared;
        let rows = records.iter().map(Record::values).collect::<Result<Vec<_>, _>>()?;
        let mut schema = self.shared.schema.lock().clone();
        if rows.iter().any(|row| row.len() > schema.width()) {
            schema = Arc::new(plan.client.schema().await?);
            *self.shared.schema.lock() = schema.clone();
        }
        let mut batch = BatchBuilder::default();
        let mut places = Vec::new();
        let mut rejected = Vec::new();
        for (record, row) in records.iter().zip(rows) {
            let headers = &output::headers(self.shard, record);
            match plan.settings.output.body(&schema, &row) {
                Ok(body) => {
                    batch.push(headers, &body);
                    let next = offset_of(record).next();
                    places.push(Place::of(next.saturating_sub(1)..next));
                }
                Err((body, reason)) => {
                    rejected.push(DirtyEvent::new(&context.probe, Event { headers, body: &body }, reason))
                }
            }
        }
        let mut batch = batch.finish();
        self.input.set_origins(&mut batch, Places::Listed(places.into()), last);
        Ok((batch, rejected))
    }

    fn end(&self) {
        let Shared { plan, context, shards, .. } = &*self.shared;
        let mut progress = self.input.lock();
        progress.detail.has_ended = true;
        let end = progress.read().next();
        progress.note_end(end);
        drop(progress);
        shards.wake_reader();
        let message = format!("has read shard {} to its end", self.shard);
        match plan.settings.shards {
            Some(_) => context
                .probe
                .warn(&format!("{message}; its children are read only if datahub.shard.ids names them")),
            None => context.probe.announce(message),
        }
    }
}

fn offset_of(record: &Record) -> Offset {
    let sequence = record.sequence.unwrap_or(-1);
    let timestamp = record.system_time.unwrap_or(0);
    Offset { sequence, timestamp, version: None, session_id: None }
}
