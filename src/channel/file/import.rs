//! Moves Flume's undelivered events into the log, once and in order, and leaves Flume's files alone.
//!
//! A record on disk makes the import all or nothing. It is written first, naming the segment with which
//! the import begins, and again when all is synced. A start that finds the first record deletes those
//! segments and begins again; nothing is delivered or accepted in between.

use std::fmt;
use std::fs;
use std::ops::ControlFlow;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::LogDirectories;
use super::flume::{self, Backlog, OnProgress};
use super::log::{Disk, Log, OriginPolicy, RealDisk, SegmentLimits};
use crate::event::Batch;
use crate::fault::{Fault, FaultContext};
use crate::files;
use crate::text::counted;

const RECORD_FILE: &str = "flumen.import";
const VERSION: u32 = 1;
const BYTES_PER_SYNC: usize = 8 << 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ImportRecord {
    version: u32,
    /// Puts up to this write order id are imported. If Flume runs here again, only its later ones are.
    pub imported_until: i64,
    /// Of the names, sizes and times of Flume's logs, so that they are not read again at every start.
    fingerprint: u32,
    unfinished_from_segment: Option<u64>,
}

impl ImportRecord {
    pub fn read(layout: &LogDirectories) -> Result<Self, Fault> {
        let mut records = Vec::new();
        for path in paths(layout) {
            let Some(bytes) = files::if_present(fs::read(&path)).context("read", path.display())? else {
                continue;
            };
            // Whatever follows the JSON is ignored. Without any copy, events are imported again.
            let mut values = serde_json::Deserializer::from_slice(&bytes).into_iter::<Self>();
            let Some(Ok(record)) = values.next() else { continue };
            if record.version != VERSION {
                return Err(Fault::new("read", path.display(), "it needs a newer flumen"));
            }
            records.push(record);
        }
        // The copies differ only after a crash between two writes, and then the later one holds.
        let latest =
            records.into_iter().max_by_key(|record| (record.imported_until, record.unfinished_from_segment));
        Ok(latest.unwrap_or_default())
    }

    fn write(&self, layout: &LogDirectories) -> Result<(), Fault> {
        let json = serde_json::json!(Self { version: VERSION, ..*self }).to_string();
        paths(layout)
            .try_for_each(|path| RealDisk.replace(&path, json.as_bytes()).context("write", path.display()))
    }
}

/// Beside each of Flume's logs, so that it goes wherever they go.
fn paths(layout: &LogDirectories) -> impl Iterator<Item = PathBuf> {
    layout.data.iter().map(|directory| directory.join(RECORD_FILE))
}

pub struct Imported {
    /// Absent if an earlier start did the work.
    events: Option<u64>,
    pub lost: u64,
    pub damage: Vec<String>,
}

impl fmt::Display for Imported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.events {
            Some(events) => write!(f, "imported {} from Flume", counted(events, "event"))?,
            None => write!(f, "has imported Flume's backlog before")?,
        }
        write!(
            f,
            "; Flume's own files (log-*, checkpoint, checkpoint.meta, inflight*) are unchanged, and can be removed now"
        )
    }
}

/// Must come before the log is opened.
pub fn undo_unfinished(layout: &LogDirectories) -> Result<(), Fault> {
    let record = ImportRecord::read(layout)?;
    let Some(first) = record.unfinished_from_segment else { return Ok(()) };
    for segment in Log::list(&RealDisk, layout)?.iter().filter(|segment| segment.number >= first) {
        let removed =
            RealDisk.remove(&segment.path).and_then(|()| RealDisk.sync_directory(segment.directory()));
        removed.context("delete", segment.path.display())?;
    }
    ImportRecord { unfinished_from_segment: None, ..record }.write(layout)
}

/// Needs a log that nothing has been appended to since it was opened. Returns `None` if Flume has no
/// files here. After a failure the log must be dropped without saving its checkpoint.
pub fn run(
    log: &Log,
    layout: &LogDirectories,
    limits: SegmentLimits,
    on_progress: OnProgress,
) -> Result<Option<Imported>, Fault> {
    let logs = flume::logs(layout)?;
    let record = ImportRecord::read(layout)?;
    if logs.is_empty() {
        return Ok(None);
    }
    let mut fingerprint = 0;
    for (number, path) in &logs {
        let file = fs::metadata(path).context("import", path.display())?;
        let facts = format!("{number} {} {} {}", file.len(), file.mtime(), file.mtime_nsec());
        fingerprint = crc32c::crc32c_append(fingerprint, facts.as_bytes());
    }
    if fingerprint == record.fingerprint {
        return Ok(Some(Imported { events: None, lost: 0, damage: Vec::new() }));
    }

    // Finding the events and copying them count as half of the work each.
    let mut backlog = Backlog::find(layout, &mut |done, total| on_progress(done, total * 2))?;
    ImportRecord { unfinished_from_segment: Some(log.next_segment()), ..record }.write(layout)?;
    let first = log.end().position;
    let total = backlog.len();
    let mut unsynced = Vec::<Batch>::new();
    let copied = backlog.read(record.imported_until, |batch, done| {
        if !batch.is_empty() {
            unsynced.push(batch);
        }
        if (done == total && !unsynced.is_empty())
            || unsynced.iter().map(Batch::weight).sum::<usize>() >= BYTES_PER_SYNC
        {
            if let Err(fault) = log.append(unsynced.iter(), Timestamp::now(), limits, OriginPolicy::Replace) {
                return ControlFlow::Break(fault);
            }
            unsynced.clear();
        }
        if on_progress(total + done, total * 2) {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(flume::interrupted(layout))
        }
    });
    if let ControlFlow::Break(fault) = copied {
        undo_unfinished(layout)?;
        return Err(fault);
    }
    // One more than before at the least, so that this record outranks the unfinished one.
    let imported_until = backlog.last_write.max(record.imported_until + 1);
    ImportRecord { imported_until, fingerprint, ..ImportRecord::default() }.write(layout)?;
    Ok(Some(Imported {
        events: Some(log.end().position - first),
        lost: backlog.lost,
        damage: backlog.damage,
    }))
}
