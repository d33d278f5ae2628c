//! The files of one path, one after another: opening, writing, rolling and closing them.

use std::borrow::Cow;
use std::cell::Cell;
use std::io;
use std::time::Instant;

use jiff::Timestamp;

use super::file_system::DELETED;
use super::holds::Hold;
use super::notes::PieceOrigins;
use super::open_entry::Closing;
use super::open_file::{BucketContext, OpenFile};
use super::partition::Partition;
use super::plan::{Limits, Naming, Shared};
use super::schema::{self, Failure};
use crate::event::Event;
use crate::format::{BodySchema, SchemaSource, Serializer, Unwritten};
use crate::sink::{Rejection, count_connection};
use crate::text::{self, counted};
use crate::wire::hdfs::Replication;

thread_local! {
    /// For encoding. There is one to a thread and not to a bucket, since thousands of those can be open.
    static BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// The open file of one path.
pub struct Bucket {
    file: OpenFile,
    schema: Option<SchemaSource>,
    /// What each body must fit.
    required: Option<BodySchema>,
    serializer: Box<dyn Serializer>,
    /// The file itself is sound, so it can be closed as it is.
    has_serializer_failed: bool,
    /// Present if the serializer holds events back.
    hold: Option<Hold>,
    /// Of the events that the serializer has taken, and that are in no piece yet.
    origins: PieceOrigins,
    events: u64,
    has_commit: bool,
    body_bytes: u64,
    length: u64,
    opened_at: Instant,
    pub used_at: Instant,
}

/// How far the events of a partition have come.
#[derive(Default)]
pub struct Progress {
    /// So many from the start are committed, or among the misfits.
    pub settled: usize,
    /// Those that do not fit the schema or the serializer, by their places in the partition.
    pub misfits: Vec<Rejection>,
    /// Why the rest are not settled.
    pub failure: Option<Failure>,
}

/// Writes and commits the events, rolling on the way. After a fault no bucket is open.
pub fn write(
    context: BucketContext,
    open: &mut Option<Bucket>,
    partition: &Partition,
    is_cancelled: &dyn Fn() -> bool,
) -> Progress {
    let mut progress = Progress::default();
    let mut attempt = |open: &mut Option<Bucket>| {
        let failure = write_from(context, open, partition, &mut progress, is_cancelled).err();
        // The others come again. One that has spoiled a write must not, or it would spoil the next too.
        if !open.as_ref().is_some_and(|bucket| bucket.has_serializer_failed) {
            progress.misfits.retain(|misfit| misfit.index < progress.settled);
        }
        failure
    };
    let mut failure = attempt(open);
    if matches!(&failure, Some(Failure::Fault(error)) if error.kind() == DELETED) {
        context.shared.probe.announce("found its file deleted, and begins a new one");
        if let Some(bucket) = open.take() {
            // Nothing is left to recover, and the next file may get the same name.
            let _ = bucket.file.entry.remove();
            bucket.abandon(context, "deletion");
        }
        failure = attempt(open);
    }
    if matches!(failure, Some(Failure::Fault(_)))
        && let Some(bucket) = open.take()
    {
        bucket.abandon(context, "fault");
    }
    Progress { failure, ..progress }
}

/// Begins at the first event that is not settled, and moves that mark past each file that it closes.
fn write_from(
    context: BucketContext,
    open: &mut Option<Bucket>,
    partition: &Partition,
    Progress { settled, misfits, .. }: &mut Progress,
    is_cancelled: &dyn Fn() -> bool,
) -> Result<(), Failure> {
    let plan = &context.shared.plan;
    let events = &partition.events;
    let mut next = *settled;
    while next < events.len() && !is_cancelled() {
        let mut number = None;
        // As in Flume, a full file stays open until there is an event for the next.
        if let Some(reason) = open.as_ref().and_then(|bucket| bucket.fullness(&plan.limits))
            && let Some(full) = open.take()
        {
            number = Some(full.file.entry.record.number + 1);
            full.close(context, reason)?;
            *settled = next;
        }
        let bucket = match open {
            Some(bucket) if bucket.schema == partition.schema => bucket,
            _ => {
                // These come first, so that events with a bad schema or body cost no roll and leave no empty file.
                let source = partition.schema.as_ref();
                let schema = source.map(|source| schema::load(source, context.shared, context.file_system));
                let schema = schema.transpose()?;
                let text = schema.as_ref().map(|schema| schema.text.clone());
                let serializer = context.shared.serializers.for_file(text, &events[next..]);
                let required = schema.filter(|_| plan.format.checks_bodies());
                while next < events.len() && !admit(required.as_ref(), events, next, misfits) {
                    next += 1;
                }
                if next == events.len() {
                    break;
                }
                if let Some(other) = open.take() {
                    other.close(context, "schema")?;
                }
                open.insert(Bucket::open(context, partition, serializer, required, number)?)
            }
        };
        next = bucket.append(context, partition, next, misfits)?;
    }
    if let Some(bucket) = open {
        bucket.commit(context)?;
    }
    *settled = next;
    Ok(())
}

/// Whether the event at this index may be written. If not, it joins the misfits.
fn admit(
    required: Option<&BodySchema>,
    events: &[Event],
    index: usize,
    misfits: &mut Vec<Rejection>,
) -> bool {
    let Some(Err(reason)) = required.map(|schema| schema.check(events[index].body)) else { return true };
    misfits.push(Rejection::new(index, reason));
    false
}

impl Bucket {
    fn open(
        context: BucketContext,
        partition: &Partition,
        serializer: Box<dyn Serializer>,
        required: Option<BodySchema>,
        number: Option<u64>,
    ) -> io::Result<Self> {
        let created = match &context.shared.plan.naming {
            Naming::Series(series) => OpenFile::next_of_series(context, series),
            Naming::Pattern(pattern) => {
                let number = number.unwrap_or(Timestamp::now().as_millisecond() as u64 + 1);
                OpenFile::in_use(context, pattern, &partition.path, number)
            }
        };
        count_connection(&context.shared.probe, &created);
        Ok(Self {
            file: created?,
            schema: partition.schema.clone(),
            required,
            serializer,
            has_serializer_failed: false,
            hold: None,
            origins: PieceOrigins::default(),
            events: 0,
            has_commit: false,
            body_bytes: 0,
            length: 0,
            opened_at: Instant::now(),
            used_at: Instant::now(),
        })
    }

    /// The setting by which the file is full, if it is.
    fn fullness(&self, limits: &Limits) -> Option<&'static str> {
        if self.events >= limits.roll_count {
            return Some("rollCount");
        }
        if self.body_bytes >= limits.roll_size {
            return Some("rollSize");
        }
        let Replication { wanted, most, present } = self.file.output.replication()?;
        // A file that never had more stays, since the next would fare no better.
        (present < limits.min_replicas.unwrap_or(wanted).min(most)).then_some("minBlockReplicas")
    }

    /// When the file is to be closed, and by which setting.
    pub fn deadline(&self, limits: &Limits) -> Option<(Instant, &'static str)> {
        let by_age = limits.roll_interval.map(|age| (self.opened_at + age, "rollInterval"));
        let by_rest = limits.idle_timeout.map(|rest| (self.used_at + rest, "idleTimeout"));
        by_age.into_iter().chain(by_rest).min()
    }

    /// Writes one piece from the event at `start` on, and tells where the next begins. The file must not be full.
    fn append(
        &mut self,
        context: BucketContext,
        partition: &Partition,
        start: usize,
        misfits: &mut Vec<Rejection>,
    ) -> io::Result<usize> {
        let limits = &context.shared.plan.limits;
        let events = &partition.events;
        let events_before = self.events;
        let most_bytes = limits.roll_size.min(self.body_bytes + limits.piece_bytes);
        let earlier_misfits = misfits.len();
        let mut end = start;
        while end < events.len() && self.events < limits.roll_count && self.body_bytes < most_bytes {
            if admit(self.required.as_ref(), events, end, misfits) {
                self.body_bytes += events[end].body.len() as u64;
                self.events += 1;
            }
            end += 1;
        }
        let mut admitted = Cow::Borrowed(&events[start..end]);
        if misfits.len() > earlier_misfits {
            let mut left_out = misfits[earlier_misfits..].iter().map(|misfit| misfit.index).peekable();
            let indexes = (start..end).filter(|index| left_out.next_if_eq(index).is_none());
            admitted = indexes.map(|index| events[index]).collect();
        }
        if admitted.is_empty() {
            return Ok(end);
        }

        let mut piece = BUFFER.take();
        // It is asked each time, since someone may have emptied the file.
        let offset = self.file.output.length()?;
        let needs_head = offset == 0 && (events_before == 0 || self.length > 0);
        let begun = if needs_head { self.serializer.begin(&mut piece) } else { Ok(()) };
        let encoded = begun.and_then(|()| self.serializer.write(&admitted, &mut piece));
        // A format that has a schema takes all that fit it, so these indexes need not pass over other misfits.
        for Unwritten { index, reason } in self.serializer.take_unwritten() {
            self.events -= 1;
            self.body_bytes -= admitted[index].body.len() as u64;
            misfits.push(Rejection::new(start + index, reason));
        }
        if let Err(error) = encoded {
            self.has_serializer_failed = true;
            self.events = events_before;
            return Err(error);
        }
        if self.events == 0 {
            return Ok(end);
        }
        partition.add_origins(start..end, &misfits[earlier_misfits..], &mut self.origins);
        let origins = if self.serializer.holds_back() {
            self.hold.get_or_insert_with(|| context.holds.add());
            PieceOrigins::default()
        } else {
            std::mem::take(&mut self.origins)
        };
        self.length += piece.len() as u64;
        self.file.write(offset, &piece, &origins)?;
        piece.clear();
        piece.shrink_to(2 * limits.piece_bytes as usize);
        BUFFER.set(piece);
        Ok(end)
    }

    pub fn holds_back(&self) -> bool {
        self.hold.is_some()
    }

    fn commit(&mut self, context: BucketContext) -> io::Result<()> {
        self.file.commit(context)?;
        if !self.has_commit {
            self.warn_of_few_replicas(context.shared);
        }
        self.has_commit = true;
        self.used_at = Instant::now();
        Ok(())
    }

    fn warn_of_few_replicas(&self, Shared { plan, probe, .. }: &Shared) {
        if let Some((Replication { most, .. }, least)) =
            self.file.output.replication().zip(plan.limits.min_replicas)
            && (1..least).contains(&most)
        {
            let nodes = counted(most as u64, "DataNode");
            probe.warn(&format!("writes a file to only {nodes}, and hdfs.minBlockReplicas is {least}"));
        }
    }

    /// Once this succeeds the events are committed, even if the recovery thread has to do the renaming.
    pub fn close(mut self, context: BucketContext, reason: &'static str) -> io::Result<()> {
        let Shared { plan, probe, .. } = &**context.shared;
        probe.count(|counters| counters.connections_closed += 1);
        let is_series = self.file.is_series();
        if self.events == 0 || (is_series && !self.has_commit) {
            return self.file.delete(context);
        }
        let mut ending = Vec::new();
        if let Err(error) = self.serializer.end(&mut ending) {
            self.hold = None;
            self.origins = PieceOrigins::default();
            if self.length == 0 {
                return self.file.delete(context);
            }
            // No other serializer can continue the file, and its events are whole.
            let file = format!("{}{}", context.file_system.scheme(), self.file.path);
            probe.incident(plan.file_fault("write the trailer of", file, &error));
            ending = plan.format.trailer().into();
        }
        let ended = self.write_ending(context, &ending);
        if !is_series {
            ended?;
            let summary = format!("{} in {}", counted(self.events, "event"), text::bytes(self.length));
            return self.file.close_and_rename(context, Closing { summary, reason });
        }
        if ended.is_err() && self.length == 0 {
            return self.file.delete(context).and(ended);
        }
        // This fails for a file that was deleted, of which nothing more is to be kept.
        let _ = self.file.commit(context);
        ended.and(self.file.close_in_series(context, reason))
    }

    /// The ending has the events that were held back, and the codec's trailer last.
    fn write_ending(&mut self, context: BucketContext, ending: &[u8]) -> io::Result<()> {
        let trailer_bytes = context.shared.plan.format.trailer().len();
        let offset = self.file.output.length()?;
        self.file.write_with_trailer(offset, ending, trailer_bytes, &self.origins)?;
        self.length += (ending.len() - trailer_bytes) as u64;
        if let Some(hold) = self.hold.take() {
            self.commit(context)?;
            hold.release();
        }
        Ok(())
    }

    /// Gives the file up after a failure, which has been reported.
    pub fn abandon(self, context: BucketContext, reason: &'static str) {
        // A file of a series has been cut back to its last commit, and a failed serializer has left its file sound.
        if self.file.is_series() || self.has_serializer_failed {
            let _ = self.close(context, reason);
        } else {
            context.shared.probe.count(|counters| counters.connections_closed += 1);
        }
    }
}
