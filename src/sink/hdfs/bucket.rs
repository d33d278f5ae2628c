//! The series of files of one place: opening, rolling and closing them.

use std::io;
use std::time::Instant;

use jiff::Timestamp;

use super::Shared;
use super::encoding::{Encoding, Record};
use super::journal::{Entry, OpenFileRecord};
use super::path_pattern::BucketPath;
use super::recovery::Recovery;
use crate::fault::Fault;
use crate::sink::avro_schema::{self, Failure};
use crate::sink::file_system::{FileSystem, Output};
use crate::text::{self, counted};

/// Bytes of events that are encoded, compressed and written in one go.
const PIECE_BYTES: usize = 1 << 20;

/// What a bucket works with.
#[derive(Clone, Copy)]
pub struct BucketContext<'a> {
    pub shared: &'a Shared,
    pub file_system: &'a dyn FileSystem,
    pub recovery: &'a Recovery,
}

/// The open file of one place. Dropping it leaves the file to the recovery thread.
pub struct Bucket {
    output: Box<dyn Output>,
    entry: Entry,
    encoding: Encoding,
    events: u64,
    body_bytes: u64,
    opened_at: Instant,
    pub used_at: Instant,
}

/// Not every record was written. Those before `safe` are delivered.
pub struct PartialWrite {
    pub safe: usize,
    pub failure: Failure,
}

/// Writes and syncs the records, rolling on the way, and gives the bucket that is then open.
pub fn write(
    context: BucketContext,
    place: &BucketPath,
    mut open: Option<Bucket>,
    records: &[Record],
    is_abandoned: impl Fn() -> bool,
) -> Result<Option<Bucket>, PartialWrite> {
    let (mut written, mut safe) = (0, 0);
    let mut write_all = || {
        while written < records.len() && !is_abandoned() {
            let mut number = None;
            // As in Flume, a full file stays open until there is an event for the next.
            if let Some(reason) = open.as_ref().and_then(|bucket| bucket.fullness(context))
                && let Some(full) = open.take()
            {
                number = Some(full.entry.note.number + 1);
                full.close(context, reason)?;
                safe = written;
            }
            let bucket = match &mut open {
                Some(bucket) => bucket,
                None => open.insert(Bucket::open(context, place, number)?),
            };
            written += bucket.append(context, &records[written..])?;
        }
        open.iter_mut().try_for_each(Bucket::sync).map_err(Failure::from)
    };
    match write_all() {
        Ok(()) => Ok(open),
        Err(failure) => {
            if let Some(bucket) = open {
                bucket.abandon(context);
            }
            Err(PartialWrite { safe, failure })
        }
    }
}

impl Bucket {
    fn open(context: BucketContext, place: &BucketPath, number: Option<u64>) -> Result<Self, Failure> {
        let Shared { plan, probe, file_systems, .. } = context.shared;
        let schema =
            place.schema.as_ref().map(|source| avro_schema::load(source, file_systems)).transpose()?;
        let created =
            Self::create(context, place, number.unwrap_or(Timestamp::now().as_millisecond() as u64 + 1));
        probe.count(|counters| match created {
            Ok(_) => counters.connections_opened += 1,
            Err(_) => counters.connections_failed += 1,
        });
        let (output, entry) = created?;
        let now = Instant::now();
        let encoding = plan.format.begin_file(schema.as_deref());
        Ok(Self { output, entry, encoding, events: 0, body_bytes: 0, opened_at: now, used_at: now })
    }

    /// Takes the first number from this one on that no other writer has open.
    fn create(
        context: BucketContext,
        place: &BucketPath,
        mut number: u64,
    ) -> io::Result<(Box<dyn Output>, Entry)> {
        let Shared { plan, journal, .. } = context.shared;
        let (scheme, suffix) = (context.file_system.scheme().to_string(), &plan.path_pattern.suffix);
        loop {
            let in_use = format!("{}{number}{suffix}{}", place.in_use_stem, plan.path_pattern.in_use_suffix);
            let note = OpenFileRecord::new(
                scheme.clone(),
                in_use,
                (&place.stem, number, suffix),
                plan.format.trailer(),
            );
            let entry = journal.add(note)?;
            let error = match context.file_system.create(&entry.note.in_use) {
                Ok(output) => return Ok((output, entry)),
                Err(error) => error,
            };
            match error.kind() {
                io::ErrorKind::AlreadyExists => entry.remove()?,
                // Only these leave it open whether the file was made.
                io::ErrorKind::TimedOut | io::ErrorKind::ConnectionAborted => return Err(error),
                _ => return entry.remove().and(Err(error)),
            }
            number += 1;
        }
    }

    /// The setting by which the file is full, if it is.
    fn fullness(&self, context: BucketContext) -> Option<&'static str> {
        let limits = &context.shared.plan.limits;
        (self.events >= limits.roll_count())
            .then_some("rollCount")
            .or((self.body_bytes >= limits.roll_size()).then_some("rollSize"))
    }

    /// When the file is to be closed, and by which setting.
    pub fn deadline(&self, shared: &Shared) -> Option<(Instant, &'static str)> {
        let limits = &shared.plan.limits;
        let by_age = limits.roll_interval.unless_zero().map(|age| (self.opened_at + age, "rollInterval"));
        let by_rest = limits.idle_timeout.unless_zero().map(|rest| (self.used_at + rest, "idleTimeout"));
        by_age.into_iter().chain(by_rest).min()
    }

    /// Writes one piece from the first of the records, and tells how many it took.
    fn append(&mut self, context: BucketContext, records: &[Record]) -> io::Result<usize> {
        let (mut count, mut bytes) = (0, 0);
        while count < records.len() && bytes < PIECE_BYTES && self.fullness(context).is_none() {
            let length = records[count].event.body.len();
            self.events = self.events + 1;
            self.body_bytes = self.body_bytes + length as u64;
            count = count + 1;
            bytes = bytes + length;
        }
        let piece = self.encoding.piece(&records[..count], self.events == count as u64)?;
        self.entry.note.written += piece.len() as u64;
        self.entry.save()?;
        self.output.write(piece)?;
        Ok(count)
    }

    fn sync(&mut self) -> io::Result<()> {
        self.output.sync()?;
        // It is saved with the next write. Until then the file has just this length.
        self.entry.note.synced = self.entry.note.written;
        self.used_at = Instant::now();
        Ok(())
    }

    /// Once this succeeds the events are safe, even if the recovery thread has to do the renaming.
    pub fn close(self, context: BucketContext, reason: &'static str) -> io::Result<()> {
        let (Self { mut output, entry, events, .. }, probe) = (self, &context.shared.probe);
        probe.count(|counters| counters.connections_closed += 1);
        output.write(entry.note.trailer.clone())?;
        output.close()?;
        let (note, scheme) = (entry.note.clone(), context.file_system.scheme());
        match note.publish(context.file_system).and_then(move |name| entry.remove().map(|()| name)) {
            Ok(name) => {
                let (events, size) = (counted(events, "event"), text::bytes(note.written));
                probe.closed_file(format_args!("{scheme}{name} with {events} in {size}"), reason);
            }
            Err(error) => {
                probe.incident(Fault::io("rename", format_args!("{scheme}{}", note.in_use), &error));
                context.recovery.wake();
            }
        }
        Ok(())
    }

    pub fn abandon(self, context: BucketContext) {
        context.shared.probe.count(|counters| counters.connections_closed += 1);
    }
}
