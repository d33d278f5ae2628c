//! Runs a plan: wiring, selectors, runners, host policy, reload and shutdown.

mod dirty_commands;
mod file_watch;
mod group;
mod handle;
mod host;
mod monitor;
pub mod plan;
mod preview;
mod recorder;
mod roster;
mod router;
pub mod selector;
mod sink_runner;
mod source_runner;
mod supervisor;
mod topology;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio_util::task::AbortOnDropHandle;

use self::monitor::{Monitor, Watched};
use self::plan::{Configuration, Plan};
use self::router::CommandRouter;
use self::supervisor::Supervisor;
use self::topology::Topology;
use crate::dirty::DirtyLog;
use crate::status::{Drills, Link, RecentLog, Snapshot};

pub struct Options {
    /// Without it there is nothing to reload from.
    pub configuration: Option<Configuration>,
    /// How often the files are looked at for a change, if at all.
    pub poll_interval: Option<Duration>,
    /// The deadline of a drain, and of a reload.
    pub drain_timeout: Duration,
    pub dirty: Arc<DirtyLog>,
    pub state_dir: PathBuf,
    pub console: ConsoleOptions,
}

#[derive(Clone, Default)]
pub struct ConsoleOptions {
    pub recent_log: Arc<RecentLog>,
    /// How far back the history goes.
    pub history: Duration,
    pub drills: Option<Arc<dyn Drills>>,
}

/// Starts the agent. It runs until it is sent `Command::Stop`, and ends with its last snapshot.
pub fn start(plan: Plan, options: Options) -> (Link, JoinHandle<Arc<Snapshot>>) {
    let mut topology = Topology::new(options.dirty.clone(), options.state_dir.clone());
    topology.start(&plan);
    let watched = watch::Sender::new(Watched::new(&topology, &plan));
    let zone = options.configuration.as_ref().map_or(TimeZone::UTC, |files| files.system.time_zone());
    let mut monitor = Monitor::new(&plan.agent, &topology, watched.subscribe(), &options, zone);
    let (link, end) = Link::new(monitor.observe());
    let (to_supervisor, orders) = mpsc::channel(router::MAX_REQUESTS);
    let router = CommandRouter {
        watched: watched.subscribe(),
        supervisor: to_supervisor,
        link: link.clone(),
        timeline: topology.timeline.clone(),
        trackers: topology.trackers.clone(),
        recorder: monitor.recorder.clone(),
        dirty: options.dirty.clone(),
        dirty_turn: tokio::sync::Mutex::default(),
        console: options.console.clone(),
    };
    let supervisor =
        Supervisor { topology, plan, options, watched, operators: end.operators, last_checksum: None };
    let agent = tokio::spawn(async move {
        let _router = AbortOnDropHandle::new(tokio::spawn(router.serve(end.requests)));
        let supervising = tokio::spawn(supervisor.run(orders));
        monitor.publish_until(supervising, end.snapshots, &end.refresh).await
    });
    (link, agent)
}
