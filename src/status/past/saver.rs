//! Takes up the past of earlier runs, and copies this run's to the state directory. Every call blocks.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::de::DeserializeOwned;

use super::last_snapshot;
use super::memory::Past;
use super::run::{Run, RunFile};
use super::stored::StoredPast;
use crate::fault::{Fault, FaultContext};
use crate::files::make_private_directory;
use crate::journal::{self, Journal};
use crate::status::{Grade, Snapshot};

const MAX_CHART_BYTES: u64 = 16 << 20;
const MAX_TIMELINE_BYTES: u64 = 8 << 20;
const MAX_LOG_BYTES: u64 = 1 << 20;

pub struct Saver {
    past: Arc<Past>,
    stored: StoredPast,
    run: Run,
    run_file: Option<RunFile>,
    /// A journal that could not be read is left alone.
    charts: Option<Journal>,
    timeline: Option<Journal>,
    log: Option<Journal>,
    /// The last second of the charts that is saved.
    saved_second: i64,
    /// The components that this run has named in the charts' journal.
    named: BTreeSet<String>,
}

impl Saver {
    /// Gives `past` what earlier runs have left, and tells of a crash. It writes nothing yet.
    pub fn take_up(state_dir: &Path, agent: &str, past: Arc<Past>, zone: &TimeZone) -> Result<Self, Fault> {
        let stored = StoredPast::in_state_dir(state_dir);
        let crashed = stored.last_run()?.filter(|run| !run.stopped);
        let now = Timestamp::now();

        let (records, charts) = open(&stored.charts, MAX_CHART_BYTES);
        let mut earlier = past.charts.lock().emptied();
        earlier.replay(records, now.as_second());
        let mut own = past.charts.lock();
        // After a slow disk, this run has some points already.
        earlier.replay(own.records(), now.as_second() - 1);
        *own = earlier;
        drop(own);

        let (lines, log) = open(&stored.log, MAX_LOG_BYTES);
        past.log.restore(lines);

        let (moments, timeline) = open(&stored.timeline, MAX_TIMELINE_BYTES);
        past.timeline.restore(moments);
        let started = format!("started, as flumen {}", env!("CARGO_PKG_VERSION"));
        if let Some(run) = crashed {
            let at = run.alive_at.to_zoned_datetime(zone.clone()).strftime("%Y-%m-%d %H:%M:%S").to_string();
            let news = format!("{started}; the last run crashed at about {at}{}", run.remark_on_host());
            tracing::warn!("{agent} {news}");
            past.timeline.add(run.crash());
            past.timeline.record_graded(agent, &news, Some(Grade::Warning));
            let _ = past.crashed_at.set(run.alive_at);
        } else {
            past.timeline.record(agent, &started);
        }
        Ok(Self {
            past,
            stored,
            run: Run::begin(agent),
            run_file: None,
            charts,
            timeline,
            log,
            saved_second: now.as_second() - 1,
            named: BTreeSet::new(),
        })
    }

    /// False at first, and once the files have been deleted.
    pub fn is_in_place(&self) -> bool {
        self.run_file.as_ref().is_some_and(|file| file.is_at(&self.stored.run))
    }

    /// Records that the agent is alive now, or that it has stopped. Makes the directory if it is missing.
    pub fn save_run(&mut self, stopped: bool) -> Result<(), Fault> {
        self.run.alive_at = Timestamp::now();
        self.run.stopped = stopped;
        let is_in_place = self.is_in_place();
        let mut save = || {
            let file = match self.run_file.take().filter(|_| is_in_place) {
                Some(file) => file,
                None => {
                    make_private_directory(&self.stored.directory)?;
                    RunFile::open(&self.stored.run)?
                }
            };
            self.run_file.insert(file).write(&self.run)
        };
        save().context("write", self.stored.run.display())
    }

    pub fn save_timeline(&mut self) -> Result<(), Fault> {
        let timeline = &self.past.timeline;
        let news = timeline.take_unsaved();
        self.timeline.as_mut().map_or(Ok(()), |journal| journal.save(news, || timeline.since(None)))
    }

    pub fn save_log(&mut self) -> Result<(), Fault> {
        let log = &self.past.log;
        let news = log.take_unsaved();
        self.log.as_mut().map_or(Ok(()), |journal| journal.save(Some(news), || log.taken()))
    }

    pub fn save_charts(&mut self) -> Result<(), Fault> {
        let Some(journal) = &mut self.charts else { return Ok(()) };
        let charts = self.past.charts.lock();
        let news = charts.records_after(self.saved_second, &mut self.named);
        self.saved_second = charts.now();
        drop(charts);
        journal.save(news, || {
            // A copy, so that no snapshot waits while the records are made.
            let charts = self.past.charts.lock().clone();
            self.saved_second = charts.now();
            charts.records()
        })
    }

    pub fn save_snapshot(&self, snapshot: &Snapshot) -> Result<(), Fault> {
        last_snapshot::write(&self.stored.snapshot, snapshot).context("write", self.stored.snapshot.display())
    }
}

fn open<T: DeserializeOwned>(path: &Path, max_bytes: u64) -> (Vec<T>, Option<Journal>) {
    match journal::read(path) {
        Ok(records) => (records, Some(Journal::new(path.to_owned(), max_bytes))),
        Err(fault) => {
            tracing::warn!("{fault}; it is left as it is, and this run adds nothing to it");
            (Vec::new(), None)
        }
    }
}
