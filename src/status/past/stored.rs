//! Reads the past from a state directory. Every call blocks.

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;

use super::charts::Charts;
use super::last_snapshot;
use super::run::{Run, RunFile};
use crate::fault::Fault;
use crate::journal;
use crate::status::{Ending, Health, LogLine, Phase, SenderState, Snapshot, Timeline};

pub const DIRECTORY_NAME: &str = "past";

pub struct StoredPast {
    pub(super) directory: PathBuf,
    pub(super) run: PathBuf,
    pub(super) snapshot: PathBuf,
    pub(super) charts: PathBuf,
    pub(super) timeline: PathBuf,
    pub(super) log: PathBuf,
}

impl StoredPast {
    pub fn in_state_dir(state_dir: &Path) -> Self {
        let directory = state_dir.join(DIRECTORY_NAME);
        let [run, snapshot, charts, timeline, log] =
            ["run", "snapshot.gz", "charts", "timeline", "log"].map(|name| directory.join(name));
        Self { directory, run, snapshot, charts, timeline, log }
    }

    /// Whether the agent's process is there, even if it does not answer.
    pub fn is_alive(&self) -> bool {
        RunFile::is_held(&self.run)
    }

    /// If its own record is damaged, the snapshot tells almost as much.
    pub(super) fn last_run(&self) -> Result<Option<Run>, Fault> {
        Ok(journal::read(&self.run)?.into_iter().next().or_else(|| {
            let Snapshot { agent, taken_at, plan, .. } = last_snapshot::read(&self.snapshot)?;
            Some(Run { agent, boot_id: None, alive_at: taken_at, stopped: plan.stopping })
        }))
    }

    pub fn agent_name(&self) -> Option<String> {
        Some(self.last_run().ok()??.agent)
    }

    /// The agent as it is now that it is down, with its last figures and its last verdict.
    pub fn snapshot(&self) -> Result<Option<Snapshot>, Fault> {
        let Some(run) = self.last_run()?.filter(|_| !self.is_alive()) else { return Ok(None) };
        let mut snapshot = last_snapshot::read(&self.snapshot).unwrap_or_else(|| Snapshot {
            started_at: run.alive_at,
            utc_offset_seconds: jiff::tz::TimeZone::system().to_offset(run.alive_at).seconds(),
            ..Snapshot::default()
        });
        snapshot.timeline = self.timeline().map(|timeline| timeline.latest()).unwrap_or_default();
        put_at_rest(&mut snapshot, run.ending());
        Ok(Some(Snapshot { agent: run.agent, ..snapshot }))
    }

    pub fn charts(&self) -> Result<Charts, Fault> {
        let mut charts = Charts::new(Duration::from_hours(1));
        charts.replay(journal::read(&self.charts)?, Timestamp::now().as_second());
        Ok(charts)
    }

    /// With the crash that ended it, which only the next run can record.
    pub fn timeline(&self) -> Result<Timeline, Fault> {
        let mut moments = journal::read(&self.timeline)?;
        moments
            .extend(self.last_run()?.filter(|run| !run.stopped && !self.is_alive()).map(|run| run.crash()));
        let timeline = Timeline::default();
        timeline.restore(moments);
        Ok(timeline)
    }

    pub fn log(&self) -> Result<Vec<LogLine>, Fault> {
        journal::read(&self.log)
    }
}

fn put_at_rest(snapshot: &mut Snapshot, ending: Ending) {
    snapshot.ended = Some(ending);
    snapshot.taken_at = Timestamp::now();
    snapshot.last_crash = None;
    snapshot.plan.stopping = false;
    snapshot.plan.change_pending = false;
    snapshot.plan.drain = None;
    snapshot.drills.clear();
    snapshot.verdict.diagnoses.retain(|diagnosis| diagnosis.health != Health::Stopping);
    for sender in snapshot.sources.iter_mut().flat_map(|source| &mut source.senders) {
        sender.rate = 0.0;
        sender.byte_rate = 0.0;
        if !sender.state.is_silent() {
            sender.state = SenderState::Quiet;
        }
    }
    for channel in &mut snapshot.channels {
        channel.out_rate = 0.0;
        channel.full_since = None;
    }
    let sources = snapshot.sources.iter_mut().map(|source| &mut source.reading);
    let channels = snapshot.channels.iter_mut().map(|channel| &mut channel.reading);
    for reading in sources.chain(channels).chain(snapshot.sinks.iter_mut().map(|sink| &mut sink.reading)) {
        reading.phase = Phase::Stopped;
        reading.phase_since = ending.at;
        reading.paused_at = None;
        reading.rate = 0.0;
        reading.trend.clear();
        reading.faults.clear();
    }
}
