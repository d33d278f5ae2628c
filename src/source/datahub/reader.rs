//! Reads one shard into the channels. It may be aborted at any await: a page is put whole or not at all.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::subscription::{Held, Subscription};
use super::{Plan, output};
use crate::dirty::DirtyEvent;
use crate::event::{Batch, BatchBuilder, Event};
use crate::fault::Fault;
use crate::source::{Context, Source};
use crate::text::counted;
use crate::wire::datahub::{Error, Offset, Record, Schema, Seek, ShardId, code};

const RETRY_PAUSE: Duration = Duration::from_secs(1);
const SHORTEST_POLL: Duration = Duration::from_millis(100);
/// Bounds the memory of pages that wait for room, however many shards are held.
const PAGES_IN_HAND: usize = 4;

/// What the readers of one source have in common.
pub struct Shared {
    plan: Arc<Plan>,
    context: Context,
    subscription: Arc<Subscription>,
    schema: Mutex<Arc<Schema>>,
    pages: Semaphore,
}

impl Shared {
    pub fn new(plan: Arc<Plan>, context: Context, subscription: Arc<Subscription>, schema: Schema) -> Self {
        Self {
            plan,
            context,
            subscription,
            schema: Arc::new(schema).into(),
            pages: Semaphore::new(PAGES_IN_HAND),
        }
    }

    pub fn target(&self, shard: ShardId) -> String {
        format!("shard {shard} of {}", self.plan.target())
    }
}

pub struct Reader {
    shared: Arc<Shared>,
    shard: ShardId,
    held: Held,
    cursor: Option<String>,
    /// Shrinks while pages are too large for a reply, and grows back slowly, since each such reply is wasted.
    limit: usize,
}

enum Step {
    Put,
    Quiet,
    Ended,
}

impl Reader {
    pub fn new(shared: Arc<Shared>, shard: ShardId, held: Held) -> Self {
        Self { limit: shared.plan.settings.batch_size.0, shared, shard, held, cursor: None }
    }

    pub async fn run(mut self) {
        let shared = self.shared.clone();
        let (settings, probe) = (&shared.plan.settings, &shared.context.probe);
        let (mut failures, mut last_put) = (0_u32, Instant::now());
        loop {
            let step = match self.step().await {
                Ok(step) => step,
                Err(fault) => {
                    failures = failures.saturating_add(1);
                    if failures > settings.retries.into() {
                        probe.raise(fault)
                    } else {
                        probe.incident(fault)
                    }
                    tokio::time::sleep(RETRY_PAUSE).await;
                    continue;
                }
            };
            if std::mem::take(&mut failures) > 0 {
                let own = shared.target(self.shard);
                probe.clear(|fault| fault.target == own || fault.operation.contains("dirty log"));
            }
            match step {
                Step::Put => last_put = Instant::now(),
                // The longer a shard has been quiet, the less often it is asked.
                Step::Quiet => {
                    tokio::time::sleep(
                        (last_put.elapsed() / 8).min(settings.batch_timeout.0).max(SHORTEST_POLL),
                    )
                    .await
                }
                Step::Ended => return self.end(),
            }
        }
    }

    async fn step(&mut self) -> Result<Step, Fault> {
        let shared = self.shared.clone();
        let Context { outlet, dirty, probe, .. } = &shared.context;
        let fault = |error: Error| error.fault("read", shared.target(self.shard));
        let _in_hand = shared.pages.acquire().await;
        let cursor = match self.cursor.take() {
            Some(cursor) => cursor,
            None => self.seek().await.map_err(fault)?,
        };
        let page = match shared.plan.client.read(self.shard, &cursor, self.limit).await {
            Ok(Some(page)) => page,
            Ok(None) => return Ok(Step::Ended),
            Err(Error::Io(error)) if error.kind() == std::io::ErrorKind::FileTooLarge && self.limit > 1 => {
                self.limit = self.limit.div_ceil(4);
                return Ok(Step::Quiet);
            }
            Err(error) => return Err(fault(error)),
        };
        let last = page.records.last().map(offset_of);
        if let Some(latest @ 0..) = page.latest_sequence.filter(|_| last.is_some()) {
            self.held.lock().end = Some((latest as u64 + 1, Instant::now()));
        }
        let Some(last) = last else {
            let mut progress = self.held.lock();
            progress.end = Some((progress.read.next(), Instant::now()));
            self.cursor = Some(if page.next_cursor.is_empty() { cursor } else { page.next_cursor });
            return Ok(Step::Quiet);
        };
        let (batch, spoilt) = self.events(&page.records).await.map_err(fault)?;
        let admitted = outlet.admit(batch).await;
        if !shared.subscription.holds(self.shard, &self.held) {
            // A reset has come between, and the coordinator is about to end this reader.
            return Ok(Step::Quiet);
        }
        dirty.keep(probe, spoilt).await?;
        admitted.commit(Some(shared.subscription.receipt(&self.held, last)));
        self.cursor = Some(page.next_cursor);
        self.limit = (self.limit + self.limit.div_ceil(16)).min(shared.plan.settings.batch_size.0);
        Ok(Step::Put)
    }

    /// A cursor for the record after the last one read, or for the nearest that is left.
    async fn seek(&self) -> Result<String, Error> {
        let read = self.held.lock().read;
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
        if read.sequence >= 0 && start > read.next() {
            let missed = counted(start - read.next(), "record");
            self.shared
                .context
                .probe
                .warn(&format!("missed {missed} of shard {}: they expired unread", self.shard));
        }
        if start > read.next() {
            // Nothing lies between, so a put of nothing moves the offset over the gap.
            self.shared
                .subscription
                .receipt(&self.held, Offset::before(start, read.timestamp.max(0)))
                .resolve();
        }
        Ok(cursor.cursor)
    }

    async fn events(&self, records: &[Record]) -> Result<(Batch, Vec<DirtyEvent>), Error> {
        let Shared { plan, context, .. } = &*self.shared;
        let rows = records.iter().map(Record::values).collect::<Result<Vec<_>, _>>()?;
        let mut schema = self.shared.schema.lock().clone();
        if rows.iter().any(|row| row.len() > schema.width()) {
            schema = Arc::new(plan.client.schema().await?);
            *self.shared.schema.lock() = schema.clone();
        }
        let (mut batch, mut spoilt) = (BatchBuilder::default(), Vec::new());
        for (record, row) in records.iter().zip(rows) {
            let headers = &output::headers(self.shard, record);
            match plan.settings.output.body(&schema, &row) {
                Ok(body) => batch.push(headers, &body),
                Err((body, reason)) => {
                    spoilt.push(DirtyEvent::new(&context.probe, Event { headers, body: &body }, reason))
                }
            }
        }
        Ok((batch.finish(), spoilt))
    }

    fn end(&self) {
        let Shared { plan, context, subscription, .. } = &*self.shared;
        let mut progress = self.held.lock();
        progress.has_ended = true;
        progress.end = Some((progress.read.next(), Instant::now()));
        drop(progress);
        subscription.attention.notify_one();
        let news = format!("has read shard {} to its end", self.shard);
        match plan.settings.shards {
            Some(_) => context
                .probe
                .warn(&format!("{news}; its children are read only if datahub.shard.ids names them")),
            None => context.probe.announce(news),
        }
    }
}

fn offset_of(record: &Record) -> Offset {
    let (sequence, timestamp) = (record.sequence.unwrap_or(-1), record.system_time.unwrap_or(0));
    Offset { sequence, timestamp, version: None, session_id: None }
}
