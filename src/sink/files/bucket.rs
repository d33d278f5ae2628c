//! The files of one path, one after another: opening, writing, rolling and closing them.

use std::borrow::Cow;
use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::time::Instant;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::file_system::{DELETED, FileSystem, Output};
use super::journal::{Entry, OpenFileRecord};
use super::partition::Partition;
use super::path_pattern::{BucketPath, PathPattern};
use super::plan::{Limits, Naming, Shared};
use super::recovery::{Recovery, publish};
use super::schema::{self, Failure};
use super::series::{Series, SeriesCursor};
use super::syncer::Syncer;
use crate::event::Event;
use crate::files::if_present;
use crate::format::{BodySchema, SchemaSource, Serializer};
use crate::sink::{Rejection, count_connection};
use crate::text::{self, counted};
use crate::wire::hdfs::Replication;

thread_local! {
    /// For encoding. There is one to a thread and not to a bucket, since thousands of those can be open.
    static BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// What a bucket works with.
#[derive(Clone, Copy)]
pub struct BucketContext<'a> {
    pub shared: &'a Shared,
    pub file_system: &'a dyn FileSystem,
    pub recovery: &'a Recovery,
    pub syncer: &'a Syncer,
    pub cursor: &'a Mutex<SeriesCursor>,
}

/// The open file of one path.
pub struct Bucket {
    file: OpenFile,
    schema: Option<SchemaSource>,
    /// What each body must fit.
    required: Option<BodySchema>,
    serializer: Box<dyn Serializer>,
    events: u64,
    has_commit: bool,
    body_bytes: u64,
    length: u64,
    opened_at: Instant,
    pub used_at: Instant,
}

struct OpenFile {
    path: String,
    output: Box<dyn Output>,
    /// Present if the path is temporary. Dropping it leaves the file to the recovery thread.
    entry: Option<Entry>,
}

/// How far the events of a partition have come.
#[derive(Default)]
pub struct Progress {
    /// So many from the start are committed, or among the misfits.
    pub settled: usize,
    /// Those whose bodies do not fit the schema, by their places in the partition.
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
        // The others come again.
        progress.misfits.retain(|misfit| misfit.index < progress.settled);
        failure
    };
    let mut failure = attempt(open);
    if matches!(&failure, Some(Failure::Fault(error)) if error.kind() == DELETED) {
        context.shared.probe.announce("found its file deleted, and begins a new one");
        if let Some(bucket) = open.take() {
            // Nothing is left to recover, and the next file may get the same name.
            let _ = bucket.file.entry.as_ref().map(Entry::remove);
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
            number = full.file.entry.as_ref().map(|entry| entry.record.number + 1);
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
                let serializer = plan.format.serializer(schema.as_ref().map(|schema| schema.text.clone()));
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
        next = bucket.append(&plan.limits, events, next, misfits)?;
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

impl OpenFile {
    /// Takes the next name that no other sink has.
    fn next_of_series(context: BucketContext, series: &Series) -> io::Result<Self> {
        let mut cursor = context.cursor.lock();
        loop {
            let path = cursor.next_path(series);
            match context.file_system.create(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                created => return Ok(Self { path, output: created?, entry: None }),
            }
        }
    }

    /// Takes the first number from this one on that no other writer has open.
    fn in_use(
        context: BucketContext,
        pattern: &PathPattern,
        at: &BucketPath,
        mut number: u64,
    ) -> io::Result<Self> {
        loop {
            let path = format!("{}{number}{}{}", at.in_use_stem, pattern.suffix, pattern.in_use_suffix);
            let entry = context.shared.journal.add(OpenFileRecord {
                file_system: context.file_system.scheme().to_string(),
                in_use: path.clone(),
                stem: at.stem.clone(),
                number,
                suffix: pattern.suffix.clone(),
                trailer: context.shared.plan.format.trailer().into(),
                ..OpenFileRecord::default()
            })?;
            let error = match context.file_system.create(&path) {
                Ok(output) => return Ok(Self { path, output, entry: Some(entry) }),
                Err(error) => error,
            };
            match error.kind() {
                ErrorKind::AlreadyExists => entry.remove()?,
                // Only these leave it open whether the file was made.
                ErrorKind::TimedOut | ErrorKind::ConnectionAborted => return Err(error),
                _ => return entry.remove().and(Err(error)),
            }
            number += 1;
        }
    }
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
        let file = created?;
        if file.output.local().is_some() {
            context.syncer.named(&file.path);
        }
        Ok(Self {
            file,
            schema: partition.schema.clone(),
            required,
            serializer,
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
        limits: &Limits,
        events: &[Event],
        start: usize,
        misfits: &mut Vec<Rejection>,
    ) -> io::Result<usize> {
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
        if self.file.output.is_empty()? {
            self.serializer.begin(&mut piece)?;
        }
        self.serializer.write(&admitted, &mut piece)?;
        self.length += piece.len() as u64;
        if let Some(entry) = &mut self.file.entry {
            entry.record.written = self.length;
            entry.save()?;
        }
        self.file.output.write(&piece)?;
        piece.clear();
        piece.shrink_to(2 * limits.piece_bytes as usize);
        BUFFER.set(piece);
        Ok(end)
    }

    fn commit(&mut self, context: BucketContext) -> io::Result<()> {
        self.file.output.commit()?;
        if let Some(file) = self.file.output.local() {
            context.syncer.wrote(file);
        }
        if let Some(entry) = &mut self.file.entry {
            // It is saved with the next write. Until then the file has just this length.
            entry.record.synced = self.length;
        }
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
        context.shared.probe.count(|counters| counters.connections_closed += 1);
        if self.file.entry.is_none() && !self.has_commit {
            // Retries on a full disk must not leave a trail of empty files.
            context.cursor.lock().step_back();
            return if_present(context.file_system.delete(&self.file.path)).map(drop);
        }
        let mut ending = Vec::new();
        self.serializer.end(&mut ending)?;
        self.file.output.write(&ending)?;
        if let Some(entry) = self.file.entry.take() {
            return self.close_and_rename(context, entry, reason);
        }
        if let Some(file) = self.file.output.local() {
            context.syncer.wrote(file);
        }
        context.syncer.closed(None);
        context.shared.probe.closed_file(self.file.path, reason);
        Ok(())
    }

    fn close_and_rename(self, context: BucketContext, entry: Entry, reason: &str) -> io::Result<()> {
        let BucketContext { shared: Shared { probe, plan, .. }, file_system, syncer, .. } = context;
        let OpenFile { path, output, .. } = self.file;
        let scheme = file_system.scheme();
        let is_local = output.local().is_some();
        // A final name promises a whole file, so this sync is waited for.
        output.close()?;
        let renamed = publish(&entry.record, file_system).and_then(move |name| {
            if is_local {
                syncer.named(&name);
                syncer.closed(Some(entry));
            } else {
                entry.remove()?;
            }
            Ok(name)
        });
        match renamed {
            Ok(name) => {
                let events = counted(self.events, "event");
                let size = text::bytes(self.length);
                let name = plan.public_name(format_args!("{scheme}{name}"));
                probe.closed_file(format_args!("{name} with {events} in {size}"), reason);
            }
            Err(error) => {
                probe.incident(plan.file_fault("rename", format_args!("{scheme}{path}"), &error));
                context.recovery.wake();
            }
        }
        Ok(())
    }

    /// Gives the file up after a failure, which has been reported.
    pub fn abandon(self, context: BucketContext, reason: &'static str) {
        if self.file.entry.is_none() {
            // It has been cut back to its last commit, and nobody else would finish it.
            let _ = self.close(context, reason);
        } else {
            drop(self);
            context.shared.probe.count(|counters| counters.connections_closed += 1);
            context.recovery.wake();
        }
    }
}
