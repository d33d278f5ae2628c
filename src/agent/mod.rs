//! Runs a plan: wiring, selectors, runners, host policy, reload and shutdown.

mod dirty_commands;
mod file_watch;
mod group;
mod handle;
mod host;
mod monitor;
mod options;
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

#[cfg(test)]
mod tests;

use std::sync::Arc;

use jiff::tz::TimeZone;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio_util::task::AbortOnDropHandle;

pub use self::file_watch::FileWatch;
use self::monitor::{Monitor, Watched};
pub use self::options::{ConsoleOptions, Options};
use self::plan::Plan;
use self::router::CommandRouter;
use self::supervisor::Supervisor;
use self::topology::Topology;
use crate::checkpoint::Checkpoints;
use crate::status::{Link, Snapshot};

/// Starts the agent. It runs until it is sent `Command::Stop`, and ends with its last snapshot.
pub fn start(plan: Plan, options: Options) -> (Link, JoinHandle<Arc<Snapshot>>) {
    let mut topology =
        Topology::new(options.dirty.clone(), Checkpoints::new(&plan.agent, &options.state_dir));
    let plan = Arc::new(plan);
    topology.start(&plan);
    let watched = watch::Sender::new(Watched::new(&topology, &plan));
    let zone = options.configuration.as_ref().map_or(TimeZone::UTC, |files| files.system.time_zone());
    let mut monitor = Monitor::new(&plan.agent, &topology, watched.subscribe(), &options, zone);
    let (link, end) = Link::new(monitor.observe());
    let (to_supervisor, requests) = mpsc::channel(router::MAX_REQUESTS);
    let router = CommandRouter {
        watched: watched.subscribe(),
        supervisor: to_supervisor,
        shutdown: topology.shutdown.clone(),
        configuration: options.configuration.clone(),
        link: link.clone(),
        timeline: topology.timeline.clone(),
        checkpoints: topology.checkpoints.clone(),
        recorder: monitor.recorder.clone(),
        dirty: options.dirty.clone(),
        dirty_turn: tokio::sync::Mutex::default(),
        console: options.console.clone(),
    };
    let supervisor =
        Supervisor { topology, plan, options, watched, operators: end.operators, last_checksum: None };
    let agent = tokio::spawn(async move {
        let _router = AbortOnDropHandle::new(tokio::spawn(router.serve(end.requests)));
        let supervising = tokio::spawn(supervisor.run(requests));
        monitor.publish_until(supervising, end.snapshots, &end.refresh).await
    });
    (link, agent)
}
