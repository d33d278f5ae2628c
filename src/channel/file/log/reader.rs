//! Reads the events that are not settled, in order, and accounts for every one that it cannot read.

use std::fmt;
use std::io;
use std::ops::Range;
use std::path::PathBuf;

use jiff::Timestamp;

use super::disk::DiskFile;
use super::record::Record;
use super::{Log, LogOffset, Segment, State, segment};
use crate::event::Batch;
use crate::fault::{Fault, FaultContext};
use crate::files;
use crate::text::counted;

/// Keeps the checkpoint small however often segments vanish.
const MAX_MISSING: usize = 1000;

pub enum Read {
    Events { position: u64, batch: Batch, time: Timestamp },
    Damage(Damage),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Damage {
    /// The segment; or its directory, if it is missing.
    pub path: PathBuf,
    /// Empty if the events' bytes are not there at all.
    pub bytes: Range<u64>,
    /// Events that were acknowledged and not yet settled.
    pub lost: u64,
    positions: Range<u64>,
    kept_in: Option<PathBuf>,
}

impl Damage {
    pub(super) fn new(path: PathBuf, bytes: Range<u64>, lost: u64) -> Self {
        Self { path, bytes, lost, positions: 0..0, kept_in: None }
    }

    pub(super) fn missing(path: PathBuf, positions: Range<u64>, lost: u64) -> Self {
        Self { positions, ..Self::new(path, 0..0, lost) }
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { bytes, positions, .. } = self;
        match self.lost {
            0 => write!(f, "lost no acknowledged event")?,
            lost => write!(
                f,
                "lost {} (positions {} to {})",
                counted(lost, "event"),
                positions.start,
                positions.end - 1
            )?,
        }
        match bytes.end - bytes.start {
            0 => write!(f, ": the log is cut short or lacks a segment, at {}", self.path.display())?,
            length => write!(
                f,
                ": {} at offset {} of {} are torn or damaged",
                counted(length, "byte"),
                bytes.start,
                self.path.display()
            )?,
        }
        self.kept_in.as_ref().map_or(Ok(()), |path| write!(f, ", and are kept in {}", path.display()))
    }
}

#[derive(Default)]
pub struct Reader {
    /// Every event before this has been given out, or was settled.
    at: LogOffset,
    open: Option<(u64, Box<dyn DiskFile>)>,
}

/// The part of the log in which the reader is.
struct SegmentRange {
    segment: Option<Segment>,
    /// The first position that the segment cannot hold.
    end: u64,
    /// How far it is synced, if it is still the last.
    limit: Option<u64>,
    /// The next run of positions that are wanted.
    wanted: Range<u64>,
}

impl Reader {
    /// Passes over events that the caller has in memory already.
    pub fn skip_to(&mut self, place: LogOffset) {
        *self = Self { at: place, open: None };
    }

    /// Every event before this has been given out, or was settled.
    pub(super) fn position(&self) -> u64 {
        self.at.position
    }

    pub(super) fn close_file(&mut self) {
        self.open = None;
    }

    /// `None` once it has caught up. After an error the call can be repeated.
    pub fn next(&mut self, log: &Log) -> Result<Option<Read>, Fault> {
        let Some(range) = self.current_range(&log.state.lock()) else { return Ok(None) };
        let read = match &range.segment {
            Some(segment) => self.read_in(log, segment, &range).context("read", segment.path.display())?,
            None => self.pass_damage(log, log.layout.data[0].clone(), 0..0, range.end),
        };
        // A handle on a segment that is then deleted would hold on to its space.
        if self.at.position >= range.end {
            self.open = None;
        }
        Ok(Some(read))
    }

    fn current_range(&mut self, State { segments, checkpoint, .. }: &State) -> Option<SegmentRange> {
        let synced = checkpoint.synced;
        let wanted = checkpoint.settled.gaps(&(self.at.position..synced.position)).next()?;
        self.at.position = wanted.start;
        let after = segments.partition_point(|segment| segment.first <= wanted.start);
        let segment = after.checked_sub(1).map(|index| segments[index].clone());
        let limit =
            segment.as_ref().filter(|segment| segment.number == synced.segment).map(|_| synced.offset);
        Some(SegmentRange {
            segment,
            end: segments.get(after).map_or(synced.position, |next| next.first),
            limit,
            wanted,
        })
    }

    fn read_in(&mut self, log: &Log, segment: &Segment, range: &SegmentRange) -> io::Result<Read> {
        if self.at.segment != segment.number {
            self.at.segment = segment.number;
            self.at.offset = segment::HEADER_BYTES;
        }
        if self.open.as_ref().is_none_or(|(number, _)| *number != segment.number) {
            let Some(file) = files::if_present(log.disk.open(&segment.path, false))? else {
                return Ok(self.pass_damage(log, segment.path.clone(), 0..0, range.end));
            };
            segment::check_version(&*file)?;
            self.open = Some((segment.number, file));
        }
        let file = &*self.open.as_ref().expect("opened above").1;
        let limit = file.len()?.min(range.limit.unwrap_or(u64::MAX));

        // Looks for the next intact record that ends after our position.
        let (position, mut from) = (self.at.position, self.at.offset);
        let found = loop {
            let record = Record::find(file, segment.log_id, from, limit)?
                .filter(|record| record.positions.end <= range.end);
            let Some(record) = record else { break None };
            if record.positions.end <= position {
                from = record.bytes.end;
                self.at.offset = record.bytes.end;
            } else if let Some(batch) = record.events(file)? {
                break Some((record, batch));
            } else {
                from = record.bytes.start + 1;
            }
        };
        let (damage_end, next_position) = found
            .as_ref()
            .map_or((limit, range.end), |(record, _)| (record.bytes.start, record.positions.start));
        let Some((record, mut batch)) = found.filter(|_| next_position <= position) else {
            let bytes = self.at.offset..damage_end.max(self.at.offset);
            return Ok(self.pass_damage(log, segment.path.clone(), bytes, next_position));
        };

        let stream = log.state.lock().checkpoint.served_stream(record.stream, record.positions.start);
        if let Some(stream) = stream {
            batch.fill_origins(stream, log.floor(), record.positions.start);
        }
        batch.split_front((position - record.positions.start) as usize);
        self.at.position = record.positions.end.min(range.wanted.end);
        // A record with a settled stretch in its middle is read once for each part.
        self.at.offset =
            if self.at.position == record.positions.end { record.bytes.end } else { record.bytes.start };
        Ok(Read::Events {
            position,
            batch: batch.split_front((self.at.position - position) as usize),
            time: record.time,
        })
    }

    fn pass_damage(&mut self, log: &Log, path: PathBuf, bytes: Range<u64>, next_position: u64) -> Read {
        let positions = self.at.position..next_position;
        let lost = log.unsettled(&positions);
        self.at.position = next_position;
        self.at.offset = self.at.offset.max(bytes.end);
        Read::Damage(Damage { positions, ..Damage::new(path, bytes, lost) })
    }
}

impl Log {
    /// Copies the damaged bytes to a file beside their segment, and only then gives up their events.
    pub fn keep_aside(&self, damage: &mut Damage) -> Result<(), Fault> {
        if damage.lost > 0 {
            self.forget_ledger();
        }
        // The segment may have been deleted since it was read.
        if self.disk.len(&damage.path).is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
            damage.bytes = 0..0;
        }
        let Range { start, end } = damage.bytes;
        if start >= end {
            self.settle_as_missing(damage);
            return Ok(());
        }
        let path = damage.path.with_extension(format!("{start}.damaged"));
        let copy = || {
            let from = self.disk.open(&damage.path, false)?;
            let to = self.disk.create(&path)?;
            for offset in (start..end).step_by(1 << 20) {
                to.write_at(&from.read_at(offset, (end - offset).min(1 << 20) as usize)?, offset - start)?;
            }
            to.sync()?;
            self.disk.sync_directory(files::parent(&path))
        };
        copy().context("keep damaged bytes in", path.display())?;
        damage.kept_in = Some(path);
        self.settle(std::slice::from_ref(&damage.positions));
        Ok(())
    }

    pub(super) fn settle_as_missing(&self, damage: &Damage) {
        self.settle(std::slice::from_ref(&damage.positions));
        let missing = &mut self.state.lock().checkpoint.missing;
        missing.drain(..missing.len().saturating_sub(MAX_MISSING));
        missing.push(damage.positions.clone());
    }
}
