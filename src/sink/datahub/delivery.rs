//! One batch on its way: its records go out in as many requests as they need, and only those that
//! failed go out again.

use std::collections::VecDeque;
use std::sync::Arc;

use super::mapping::RecordMapping;
use super::metrics::PluginMetrics;
use super::topic::{FailedAttempt, Topic};
use crate::event::{Batch, Event};
use crate::fault::{Fault, Reason};
use crate::sink::{Outcome, Rejection};
use crate::text;
use crate::wire::datahub::{
    Error, MAX_PUT_RECORDS, MAX_REQUEST_BYTES, Record, Refusal, RowBuilder, ShardId, code,
};

/// Leaves room for what surrounds the records.
const MAX_RECORDS_BYTES: usize = MAX_REQUEST_BYTES - 100;
/// A sealed shard is left at once and costs no try, unless it keeps happening.
const FREE_REROUTES: u32 = 3;

pub struct Delivery<'a> {
    topic: &'a mut Topic,
    events: Vec<Event<'a>>,
    /// The events that are neither stored nor dirty, in order.
    pending: VecDeque<usize>,
    rejected: Vec<Rejection>,
    /// Most records in a request. It shrinks to find a record that spoils a whole request.
    max_records: usize,
    /// How many events have become records at least once.
    converted: u64,
    /// The first event that never has.
    first_unconverted: usize,
    has_failed: bool,
    /// How often records went to a shard that was sealed or gone.
    reroutes: u32,
}

impl<'a> Delivery<'a> {
    pub async fn run(topic: &'a mut Topic, batch: &'a Batch) -> Outcome {
        let mut delivery = Self {
            max_records: if std::mem::take(&mut topic.is_stalled) { 1 } else { MAX_PUT_RECORDS },
            topic,
            events: batch.iter().collect(),
            pending: (0..batch.len()).collect(),
            rejected: Vec::new(),
            converted: 0,
            first_unconverted: 0,
            has_failed: false,
            reroutes: 0,
        };
        let fault = delivery.send_all().await.err();
        let Self { topic, pending, rejected, converted, has_failed, .. } = delivery;
        let complete = u64::from(!has_failed && fault.is_none() && converted > 0);
        PluginMetrics { attempted: converted, complete, failed: has_failed.into(), empty: 0 }
            .add_to(&topic.probe);
        Outcome::partial(rejected, pending.into_iter(), fault)
    }

    async fn send_all(&mut self) -> Result<(), Fault> {
        let plan = self.topic.plan.clone();
        let mut retries = 0..plan.settings.retries;
        while !self.pending.is_empty() {
            let Err(FailedAttempt { fault, is_lasting }) = self.send_next().await else { continue };
            if is_lasting || retries.next().is_none() {
                return Err(fault);
            }
            self.topic.probe.incident(fault);
            self.topic.probe.count(|counters| counters.retried += self.pending.len() as u64);
            tokio::time::sleep(plan.settings.retry_interval.0).await;
        }
        Ok(())
    }

    async fn send_next(&mut self) -> Result<(), FailedAttempt> {
        let (mapping, shard) = self.topic.route().await?;
        let (sent, records) = self.take_records(&mapping, shard)?;
        if sent.is_empty() {
            return Ok(());
        }
        let failed: Vec<_> = match self.topic.client.put(records, &mapping.schema).await {
            Ok(failed) => failed.into_iter().map(|(place, refusal)| (sent[place], refusal)).collect(),
            Err(Error::Refused(refusal)) if refusal.code == code::MALFORMED_RECORD && sent.len() > 1 => {
                self.max_records = sent.len() / 2;
                self.put_back(sent);
                return Ok(());
            }
            Err(Error::Refused(refusal)) => sent.iter().map(|&index| (index, refusal.clone())).collect(),
            Err(error) => {
                self.has_failed = true;
                self.put_back(sent);
                return Err(self.topic.failed_attempt(&error));
            }
        };
        self.max_records = (self.max_records * 2).min(MAX_PUT_RECORDS);
        if failed.is_empty() { Ok(()) } else { self.handle_refusals(failed, &mapping).await }
    }

    /// Converts pending events until a request is full. Gives their indexes and their records.
    fn take_records(
        &mut self,
        mapping: &RecordMapping,
        shard: ShardId,
    ) -> Result<(Vec<usize>, Vec<Record>), FailedAttempt> {
        let upcoming = self.pending.iter().take(self.max_records);
        let count = upcoming.len();
        let bytes: usize =
            upcoming.map(|&index| self.events[index].body.len() + 4 * mapping.schema.width()).sum();
        let mut row = RowBuilder::with_capacity(bytes.min(MAX_RECORDS_BYTES));
        let mut indexes = Vec::with_capacity(count);
        let mut records = Vec::with_capacity(count);
        let mut room = MAX_RECORDS_BYTES;
        let shard = shard.to_string();
        while let Some(&index) = self.pending.front().filter(|_| records.len() < self.max_records) {
            match self.convert(mapping, index, &mut row) {
                Ok((_, size)) if size > room => break,
                Ok((record, size)) => {
                    room -= size;
                    indexes.push(index);
                    records.push(Record { shard_id: Some(shard.clone()), ..record });
                    self.converted += u64::from(index >= self.first_unconverted);
                    self.first_unconverted = self.first_unconverted.max(index + 1);
                }
                // The rows before the one that the sink stalls on go out first.
                Err(_) if !self.topic.plan.settings.skips_dirty && !records.is_empty() => break,
                Err(rejection) => self.reject(Rejection { index, ..rejection })?,
            }
            self.pending.pop_front();
        }
        Ok((indexes, records))
    }

    fn convert(
        &self,
        mapping: &RecordMapping,
        index: usize,
        row: &mut RowBuilder,
    ) -> Result<(Record, usize), Rejection> {
        let record = mapping.record(&self.topic.plan, self.events[index], row)?;
        let size = self.topic.client.size_in_put(&record, &mapping.schema);
        if size > MAX_RECORDS_BYTES {
            let reason = format!(
                "a record of {size} bytes is past DataHub's limit of {MAX_REQUEST_BYTES} for a request"
            );
            return Err(Rejection::new(index, reason));
        }
        Ok((record, size))
    }

    /// Decides about the records that the service did not store.
    async fn handle_refusals(
        &mut self,
        failed: Vec<(usize, Refusal)>,
        mapping: &Arc<RecordMapping>,
    ) -> Result<(), FailedAttempt> {
        self.has_failed = true;
        self.put_back(failed.iter().map(|(index, _)| *index).collect());
        let is_misrouted = |refusal: &Refusal| {
            [code::SHARD_CLOSED, code::NO_SUCH_SHARD, code::INVALID_SHARD_ID].contains(&refusal.code.as_str())
        };
        let (malformed, others): (Vec<_>, Vec<_>) =
            failed.into_iter().partition(|(_, refusal)| refusal.code == code::MALFORMED_RECORD);
        if !malformed.is_empty() {
            // If the columns have changed, the rows are not at fault.
            self.topic.invalidate();
            if self.topic.route().await?.0 == *mapping {
                self.topic.is_stalled = !self.topic.plan.settings.skips_dirty;
                for (index, refusal) in &malformed {
                    let reason = refusal.reason().map(|reason| format!("DataHub refused it: {reason}"));
                    self.reject(Rejection::new(*index, reason))?;
                }
                self.pending
                    .retain(|index| malformed.binary_search_by_key(index, |(index, _)| *index).is_err());
            }
        }
        if others.iter().any(|(_, refusal)| is_misrouted(refusal)) {
            self.topic.invalidate();
            self.reroutes += 1;
        }
        match others.into_iter().find(|(_, refusal)| !is_misrouted(refusal) || self.reroutes > FREE_REROUTES)
        {
            Some((_, refusal)) => Err(self.topic.failed_attempt(&Error::Refused(refusal))),
            None => Ok(()),
        }
    }

    fn put_back(&mut self, indexes: Vec<usize>) {
        for index in indexes.into_iter().rev() {
            self.pending.push_front(index);
        }
    }

    /// Sets a row aside, or fails if the sink is to stall on it.
    fn reject(&mut self, rejection: Rejection) -> Result<(), FailedAttempt> {
        if self.topic.plan.settings.skips_dirty {
            self.rejected.push(rejection);
            return Ok(());
        }
        let row = text::excerpt(&String::from_utf8_lossy(self.events[rejection.index].body));
        let detail = format!("{}, in the row `{row}`", rejection.reason.in_detail());
        let cause = Reason::with_detail(rejection.reason.to_string(), detail)
            .map(|cause| format!("{cause}; datahub.dirtyDataContinue = true would set it aside"));
        Err(FailedAttempt { fault: self.topic.fault(cause), is_lasting: true })
    }
}
