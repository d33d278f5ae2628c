//! What `flumen channel` does with a channel's directories, in our format and in Flume's.

use std::ops::ControlFlow;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use super::flume::{self, Backlog, OnProgress};
use super::import::{self, ImportRecord, Imported};
use super::lock::{self, Locks};
use super::log::{Log, Read, Reader, RealDisk, SegmentLimits};
use super::{LogDirectories, MAX_SEGMENT_BYTES};
use crate::event::Batch;
use crate::fault::Fault;

#[derive(Debug, Default, Serialize)]
pub struct Report {
    /// An agent has the directories, so the figures may have moved since.
    pub in_use: bool,
    pub flumen: Option<LogContents>,
    pub flume: Option<LogContents>,
    pub notes: Vec<String>,
    /// In sentences. Only reading every event finds all of it.
    pub damage: Vec<String>,
    pub lost: u64,
}

/// What the files of one format hold.
#[derive(Debug, Default, Serialize)]
pub struct LogContents {
    /// Those that an agent which started now would deliver, as far as is known.
    pub events: u64,
    pub files: usize,
    pub bytes: u64,
    pub oldest: Option<Timestamp>,
}

impl LogContents {
    fn of<'a>(paths: impl Iterator<Item = &'a std::path::PathBuf>) -> Self {
        let sizes: Vec<u64> = paths.map(|path| path.metadata().map_or(0, |file| file.len())).collect();
        Self { files: sizes.len(), bytes: sizes.iter().sum(), ..Self::default() }
    }
}

/// Is given each batch, and says whether to go on.
pub type OnEvents<'a> = &'a mut dyn FnMut(Batch) -> bool;

/// Changes nothing. With `on_events` it reads and checks every undelivered event, in the order in
/// which an agent would deliver them.
pub fn examine(
    layout: &LogDirectories,
    mut on_events: Option<OnEvents>,
    on_progress: OnProgress,
) -> Result<Report, Fault> {
    let mut report = Report { in_use: lock::is_in_use(layout), ..Report::default() };
    let (log, findings) = Log::examine(Arc::new(RealDisk), layout.clone())?;
    report.notes = findings.warnings;
    if log.end().segment > 0 {
        let total = log.backlog();
        let mut reader = Reader::default();
        let mut contents = LogContents {
            events: total,
            ..LogContents::of(log.segments().iter().map(|segment| &segment.path))
        };
        let mut done = 0;
        while let Some(read) = reader.next(&log)? {
            match read {
                Read::Damage(damage) => {
                    contents.events -= damage.lost;
                    report.lost += damage.lost;
                    report.damage.push(damage.to_string());
                }
                Read::Events { batch, time, .. } => {
                    contents.oldest.get_or_insert(time);
                    done += batch.len() as u64;
                    if !on_events.as_mut().is_some_and(|take| take(batch) && on_progress(done, total)) {
                        break;
                    }
                }
            }
        }
        report.notes.extend(findings.torn_tail.map(|tail| tail.to_string()));
        report.flumen = Some(contents);
    }

    let logs = flume::logs(layout)?;
    if !logs.is_empty() {
        let mut backlog = Backlog::find(layout, on_progress)?;
        let since = ImportRecord::read(layout)?.imported_until;
        let total = backlog.len();
        let mut contents = LogContents { events: total, ..LogContents::of(logs.values()) };
        if on_events.is_some() || since > 0 {
            contents.events = 0;
            let _ = backlog.read(since, |batch, done| {
                contents.events += batch.len() as u64;
                let goes_on = on_events.as_mut().is_none_or(|take| take(batch)) && on_progress(done, total);
                if goes_on { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            });
        }
        if since > 0 && contents.events == 0 {
            report.notes.push("Flume's backlog has been imported, and its files can be removed".into());
        } else if !backlog.used_checkpoint {
            report.notes.push("Flume left no usable checkpoint, so its logs were replayed in full".into());
        }
        report.lost += backlog.lost;
        report.damage.extend(backlog.damage);
        report.flume = Some(contents);
    }
    Ok(report)
}

/// Does what an agent does at its start. Returns `None` if Flume has no files here.
pub fn import(layout: &LogDirectories, on_progress: OnProgress) -> Result<Option<Imported>, Fault> {
    if flume::logs(layout)?.is_empty() {
        return Ok(None);
    }
    let _locks = Locks::take(layout)?;
    import::undo_unfinished(layout)?;
    let (log, _) = Log::open(Arc::new(RealDisk), layout.clone())?;
    let limits = SegmentLimits { segment_bytes: MAX_SEGMENT_BYTES, reserved_bytes: 0 };
    let imported = import::run(&log, layout, limits, on_progress)?;
    log.save_checkpoint()?;
    Ok(imported)
}
