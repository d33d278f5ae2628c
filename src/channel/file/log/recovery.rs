//! Opening a log, whatever state a crash or a bad disk left it in.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::checkpoint::{self, Checkpoint, Replay};
use super::record::Record;
use super::{Appender, Damage, Disk, Log, LogDirectories, LogOffset, Segment, State, segment};
use crate::event::StreamId;
use crate::fault::{Fault, FaultContext};

/// What opening found that an operator should hear of.
#[derive(Debug, Default)]
pub struct Findings {
    pub warnings: Vec<String>,
    /// Bytes after the last record that belong to no acknowledged event.
    pub torn_tail: Option<Damage>,
    /// Where the log ends by its checkpoint alone.
    saved_end: LogOffset,
}

impl Log {
    /// The segments in the data directories, by number.
    pub fn list(disk: &dyn Disk, layout: &LogDirectories) -> Result<Vec<Segment>, Fault> {
        let mut segments = Vec::new();
        for directory in &layout.data {
            let names = disk.list(directory).context("list", directory.display())?;
            segments.extend(names.iter().filter_map(|name| Segment::from_name(directory, name)));
        }
        segments.sort_by_key(|segment| segment.number);
        if let Some([one, other]) = segments.windows(2).find(|pair| pair[0].log_id != pair[1].log_id) {
            let cause = format!("it belongs to another channel than {} does", one.path.display());
            return Err(Fault::new("open", other.path.display(), cause));
        }
        Ok(segments)
    }

    /// Reads the log's state, and changes nothing.
    pub fn examine(disk: Arc<dyn Disk>, layout: LogDirectories) -> Result<(Self, Findings), Fault> {
        let segments = Self::list(&*disk, &layout)?;
        let mut findings = Findings::default();
        let saved = read_checkpoints(&*disk, &layout, segments.first(), &mut findings)?;
        let has_checkpoint = saved.is_some();
        let mut checkpoint = saved.unwrap_or_else(|| {
            let log_id = segments.first().map_or_else(|| fastrand::u32(..), |first| first.log_id);
            let deleted = segments.first().map(|first| 0..first.first).filter(|range| !range.is_empty());
            Checkpoint { log_id, settled: deleted.into_iter().collect(), ..Checkpoint::default() }
        });
        findings.saved_end = checkpoint.synced;
        let has_returned = |range: &mut Range<u64>| {
            // The range may begin in the middle of a segment that was partly delivered.
            let from = segments.partition_point(|segment| segment.first <= range.start).saturating_sub(1);
            let mut candidates = segments[from..].iter().take_while(|segment| segment.first < range.end);
            candidates.any(|segment| holds_any(&*disk, segment, range).unwrap_or(true))
        };
        for range in checkpoint.missing.extract_if(.., has_returned) {
            checkpoint.settled.remove(range);
        }
        if let Some(last) = segments.last().filter(|last| last.number >= checkpoint.synced.segment) {
            findings.torn_tail = scan_tail(&*disk, last, &mut checkpoint, has_checkpoint)
                .context("read", last.path.display())?;
        }
        let directory_id = disk.directory_id(&layout.data[0]);
        let is_copy = checkpoint.directory_id.is_some() && checkpoint.directory_id != directory_id;
        if !segments.is_empty() && (is_copy || !has_checkpoint) {
            checkpoint.replay = Some(Replay { id: StreamId::random(), until: checkpoint.synced.position });
        }
        checkpoint.directory_id = directory_id;
        let appender = Appender { next_number: checkpoint.synced.segment + 1, ..Appender::default() };
        let state = Mutex::new(State { segments, checkpoint, floor: 0 });
        Ok((
            Self {
                disk,
                layout,
                state,
                appender: Mutex::new(appender),
                ledger: Mutex::default(),
                progress: Mutex::default(),
            },
            findings,
        ))
    }

    /// Opens the log for use. The caller must hold the directories' locks.
    pub fn open(disk: Arc<dyn Disk>, layout: LogDirectories) -> Result<(Self, Findings), Fault> {
        let (log, mut findings) = Self::examine(disk, layout)?;
        if let Some(last) = log.segments().last() {
            // A torn tail can be what a full disk left. Then it stays, for the reader to pass over.
            if let Some(tail) = &mut findings.torn_tail
                && log.keep_aside(tail).is_err()
            {
                findings.torn_tail = None;
            }
            let repair = || {
                let file = log.disk.open(&last.path, true)?;
                if let Some(tail) = &findings.torn_tail {
                    file.set_len(tail.bytes.start)?;
                }
                // What a killed process wrote may be in the page cache alone, and we now build on it.
                file.sync()?;
                log.disk.sync_directory(last.directory())
            };
            repair().context("write to", last.path.display())?;
        }
        log.load_ledger(findings.saved_end)?;
        log.assign_version_1_stream();
        // So that what was learnt here need not be guessed after the next crash. A full disk must not
        // keep the log from opening and draining, and a lasting failure is raised at the next save.
        let _ = log.save_checkpoint();
        Ok((log, findings))
    }

    fn assign_version_1_stream(&self) {
        let version_of = |segment: &Segment| segment::check_version(&*self.disk.open(&segment.path, false)?);
        let has_any = self.segments().first().is_some_and(|first| matches!(version_of(first), Ok(Some(1))));
        let stream = &mut self.state.lock().checkpoint.version_1_stream;
        *stream = has_any.then(|| stream.unwrap_or_else(StreamId::random));
    }
}

fn read_checkpoints(
    disk: &dyn Disk,
    layout: &LogDirectories,
    first: Option<&Segment>,
    findings: &mut Findings,
) -> Result<Option<Checkpoint>, Fault> {
    let mut known: Option<Checkpoint> = None;
    for path in [checkpoint::progress_path(layout)].into_iter().chain(checkpoint::paths(layout)) {
        let Some(bytes) = disk.read_small(&path).context("read", path.display())? else { continue };
        let log_id = first.map(|first| first.log_id).or(known.as_ref().map(|known| known.log_id));
        match (checkpoint::from_line::<Checkpoint>(&bytes).context("read", path.display())?, &mut known) {
            (None, _) => {
                findings.warnings.push(format!("ignores {}, which is empty or damaged", path.display()))
            }
            (Some(copy), _) if log_id.is_some_and(|id| id != copy.log_id) => {
                findings.warnings.push(format!("ignores {}, which belongs to another log", path.display()));
            }
            (Some(copy), Some(known)) => known.absorb(copy),
            (Some(copy), None) => known = Some(copy),
        }
    }
    if known.is_none() && first.is_some() {
        findings.warnings.push(
            "has no checkpoint, so it delivers all that its segments hold, some of it perhaps again".into(),
        );
    }
    Ok(known)
}

/// Whether the segment has a record for any of these positions.
fn holds_any(disk: &dyn Disk, segment: &Segment, positions: &Range<u64>) -> io::Result<bool> {
    let file = disk.open(&segment.path, false)?;
    let length = file.len()?;
    let mut from = segment::HEADER_BYTES;
    while let Some(record) = Record::find(&*file, segment.log_id, from, length)? {
        if record.positions.end > positions.start {
            return Ok(record.positions.start < positions.end);
        }
        from = record.bytes.end;
    }
    Ok(false)
}

/// Moves `synced` past the intact records that the checkpoint did not know of.
fn scan_tail(
    disk: &dyn Disk,
    last: &Segment,
    checkpoint: &mut Checkpoint,
    has_checkpoint: bool,
) -> io::Result<Option<Damage>> {
    let file = disk.open(&last.path, false)?;
    segment::check_version(&*file)?;
    let length = file.len()?;
    let end = &mut checkpoint.synced;
    if end.segment != last.number {
        *end = LogOffset {
            position: end.position.max(last.first),
            segment: last.number,
            offset: segment::HEADER_BYTES,
        };
    }
    let next = Record::find(&*file, last.log_id, end.offset, length)?;
    // If no record begins where one should, damage may have shifted the bytes, so all are looked at.
    let is_aligned = length == end.offset || next.is_some_and(|record| record.bytes.start == end.offset);
    let mut from = if is_aligned { end.offset } else { segment::HEADER_BYTES };
    while let Some(record) = Record::find(&*file, last.log_id, from, length)? {
        let is_intact = record.events(&*file)?.is_some();
        from = if is_intact { record.bytes.end } else { record.bytes.start + 1 };
        if record.positions.start < end.position {
            end.offset = end.offset.max(record.bytes.end);
            continue;
        }
        if has_checkpoint && !is_intact {
            continue;
        }
        // Past what was synced, a gap or a damaged record is a write that a crash cut off, and nobody was told
        // of it. With no checkpoint that cannot be known, and the reader will count it as lost.
        if has_checkpoint && record.positions.start > end.position {
            checkpoint.settled.insert(end.position..record.positions.start);
        }
        end.position = record.positions.end;
        end.offset = record.bytes.end;
    }
    Ok((length > end.offset).then(|| Damage::new(last.path.clone(), end.offset..length, 0)))
}
