//! Everything around a running agent: its state directory, log, signals, metrics and console.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use rustix::process::{Resource, Rlimit};
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

use super::alerts::AlertOptions;
use super::appearance::{Appearance, is_foreground_job};
use super::log_files::LogFiles;
use super::logging::{self, Destination, RootLogger, print_error, print_errors};
use super::past_keeper::PastKeeper;
use super::signals::Signals;
use super::state_dir::{self, StateDir};
use super::state_keeper::StateKeeper;
use super::{detach, environment_file, java_args, until_end};
use crate::agent::plan::{Configuration, Plan};
use crate::agent::{self, ConsoleOptions, FileWatch, Options};
use crate::channel::SavedChannels;
use crate::config::{Level, SystemProperties};
use crate::console::{Ending, Role};
use crate::control::target::Target;
use crate::control::{WatchGroup, WatchOptions, Watcher};
use crate::dirty::DirtyLog;
use crate::estate::Agents;
use crate::status::past::Past;
use crate::status::{Command, Drills, Snapshot};
use crate::text::counted;
use crate::{console, control};

const DEFAULT_METRICS_PORT: u16 = 41414;
/// How long the end waits for a state directory that hangs.
const STATE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct RunOptions {
    /// Does not open the console, even on a terminal.
    #[arg(long)]
    pub headless: bool,
    /// Holds the logs, the dirty log and the control socket [default: one for this agent and file, under ~/.local/state/flumen]
    #[arg(long, value_name = "DIR")]
    pub state_dir: Option<PathBuf>,
    /// Seconds that a stop or a reload waits for events to be delivered.
    #[arg(long, value_name = "SECONDS", default_value_t = 10)]
    pub drain_timeout: u32,
    /// MiB at which the dirty log is full, and whatever would add to it stalls.
    #[arg(long, value_name = "MIB", default_value_t = 1024)]
    pub dirty_limit: u32,
    /// How many daily log files are kept.
    #[arg(long, value_name = "DAYS", default_value_t = 7, value_parser = clap::value_parser!(u16).range(1..))]
    pub log_files: u16,
    /// Minutes for which the charts have a point every 10 seconds. Coarser ones go back a week.
    #[arg(long, value_name = "MINUTES", default_value_t = 60, value_parser = clap::value_parser!(u16).range(2..=1440))]
    pub history: u16,
    /// Lets this Unix group look at the agent, with no action, no settings and no events.
    #[arg(long, value_name = "GROUP", value_parser = WatchGroup::find)]
    pub watch_group: Option<WatchGroup>,
    #[command(flatten)]
    pub alerts: AlertOptions,
    #[command(flatten)]
    pub appearance: Appearance,
    /// The demo logs to standard error when headless, and leaves nothing in the home directory.
    #[arg(skip)]
    pub is_demo: bool,
    #[arg(skip)]
    pub drills: Option<Arc<dyn Drills>>,
    /// A directory with the state directories of the agents that the console shows beside this one.
    #[arg(skip)]
    pub other_agents: Option<PathBuf>,
    /// Stops the agent once every source has finished or failed, or a sink stalls on an event. Headless, such a run logs to standard error.
    #[arg(skip)]
    pub ends_with_sources: bool,
}

pub fn run(
    configuration: Configuration,
    poll_interval: Option<Duration>,
    options: &RunOptions,
) -> anyhow::Result<ExitCode> {
    let file_watch = poll_interval.map(|interval| FileWatch::new(&configuration, interval));
    let plan = configuration.load();
    environment_file::restart_for_java(&plan.findings, configuration.paths(), &configuration.system)?;
    java_args::warn_of_idle(&plan.findings, &configuration.system);
    run_plan(plan, configuration, file_watch, options)
}

pub fn run_plan(
    plan: Plan,
    configuration: Configuration,
    file_watch: Option<FileWatch>,
    options: &RunOptions,
) -> anyhow::Result<ExitCode> {
    let system = configuration.system.clone();
    if plan.has_nothing_to_run() {
        print_errors(plan.findings.iter());
        bail!("the agent {} has nothing to run", plan.agent);
    }
    let metrics_address = metrics_address(&system)?;
    let alerts = options.alerts.alerts(&system)?;
    let former_dirs = state_dir::former(options.state_dir.as_deref(), &configuration)?;
    let mut state = StateDir::claim(options.state_dir.as_deref(), &configuration)?;
    if options.state_dir.is_some() && !options.is_demo {
        state.link_from_default_location();
    }
    let root = RootLogger::from(&system);
    let has_console = !options.headless && !root.to_console && is_foreground_job();
    let appearance = if has_console { Some(options.appearance.load()?) } else { None };
    if !has_console && options.appearance.is_chosen() {
        print_error("warning: --theme and --keys have no effect without a console");
    }
    let destination = if !has_console && (root.to_console || options.is_demo || options.ends_with_sources) {
        Destination::Stderr
    } else {
        let directory = system.get("flume.log.dir").map_or_else(|| state.logs(), PathBuf::from);
        let name = system.get("flume.log.file").unwrap_or_else(|| "flumen.log".into());
        if !has_console {
            print_error(format_args!("{} runs headless, and logs to {}", plan.agent, directory.display()));
        }
        let files = LogFiles { directory, name, keep: options.log_files.into() };
        Destination::Files { files, errors_to_stderr: !has_console }
    };
    let is_logging_to_files = matches!(destination, Destination::Files { .. });
    let past = Arc::new(Past::new(Duration::from_mins(options.history.into())));
    let log = logging::start(root.level, destination, system.time_zone(), past.log.clone())?;
    report_findings(&plan, is_logging_to_files && !has_console);

    let dirty = DirtyLog::new(state.dirty_log(), u64::from(options.dirty_limit) << 20);
    let agent_options = Options {
        configuration: Some(configuration),
        file_watch,
        drain_timeout: Duration::from_secs(options.drain_timeout.into()),
        dirty: dirty.clone(),
        state_dir: state.path().to_owned(),
        saved: Some(SavedChannels::find(state.path(), &former_dirs)?),
        console: ConsoleOptions {
            past: past.clone(),
            drills: options.drills.clone(),
            state_dir_fault: Arc::default(),
            alerts,
            expiry_notice: Some(options.alerts.expiry_notice()),
        },
    };
    let runtime = runtime()?;
    let past_keeper = PastKeeper::start(past, &plan.agent, state.shared_claim(), system.time_zone())?;
    let ended = runtime.block_on(async {
        // Before anything starts, so that no signal can end the process without a drain.
        let signals = Signals::listen(has_console)?;
        let keeper = StateKeeper::new(state, agent_options.console.state_dir_fault.clone());
        if !has_console && keeper.sockets().borrow().is_some() {
            print_error(format_args!("for the console, run: {}", attach_command(&agent_options.state_dir)));
        }
        let attach_command = attach_command(&agent_options.state_dir);
        let directory = agent_options.state_dir.clone();
        let (link, agent) = agent::start(plan, agent_options);
        past_keeper.watch(link.clone());
        let has_ended = CancellationToken::new();
        let serving = tokio::spawn(control::socket::serve(keeper.sockets(), link.clone(), has_ended.clone()));
        let keeping = tokio::spawn(keeper.run(has_ended.clone()));
        let has_detached = signals.forward(&link);
        let watching =
            options.ends_with_sources.then(|| tokio::spawn(until_end::stop_after_sources(link.clone())));
        if let Some(address) = metrics_address {
            tokio::spawn(control::http::serve(address, link.clone()));
        }
        if let Some(group) = options.watch_group.clone() {
            tokio::spawn(control::socket::serve_group(directory.clone(), group, link.clone()));
        }
        let mut shown = Ok(Ending::Closed);
        if let Some(appearance) = appearance {
            let estate = options.other_agents.clone().map(|others| -> Arc<dyn Agents> {
                let targets = vec![Target::Directory(directory), Target::Directory(others)];
                Arc::new(Watcher::start(targets, WatchOptions::default()))
            });
            let link = link.acting_as(&control::console_actor().await);
            shown = console::run(link.clone(), estate, Role::Owner, appearance, std::future::pending::<()>())
                .await;
            if let Ok(Ending::Detached) = shown {
                has_detached.cancel();
                detach::run_on(&link.latest().agent, &attach_command).await;
            } else {
                // The console also ends when it fails, and when its terminal has gone.
                let _ = link.send(Command::Stop).await;
            }
        }
        let last = agent.await?;
        has_ended.cancel();
        serving.await?;
        let state = tokio::time::timeout(STATE_TIMEOUT, keeping).await;
        let at_end = match watching {
            Some(watching) => Some(watching.await?),
            None => None,
        };
        anyhow::Ok((last, at_end, shown, state))
    });
    // A thread that hangs on a dead disk must not keep the process alive.
    runtime.shutdown_background();
    let (last, at_end, shown, _locked_state) = ended?;
    for line in at_end.iter().flat_map(|_| until_end::tally(&last)).chain(shutdown_summary(&last)) {
        tracing::info!("{line}");
        if is_logging_to_files {
            print_error(line);
        }
    }
    past_keeper.finish(last.clone());
    drop(log);
    shown.context("the console failed")?;
    let lost = last.plan.lost_in_stop + last.channels.iter().map(|channel| channel.at_risk).sum::<u64>();
    if lost > 0 {
        bail!("lost {} that could not be saved at the stop", counted(lost, "event"));
    }
    if let Some(outcome) = at_end {
        outcome.check(&dirty)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// A JVM raises its own limit like this, and configurations have come to rely on it.
pub fn raise_handle_limit() {
    let Rlimit { maximum, .. } = rustix::process::getrlimit(Resource::Nofile);
    let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

pub fn runtime() -> anyhow::Result<Runtime> {
    raise_handle_limit();
    tokio::runtime::Builder::new_multi_thread().enable_all().build().context("cannot start threads")
}

fn metrics_address(system: &SystemProperties) -> anyhow::Result<Option<SocketAddr>> {
    let Some(kind) = system.get("flume.monitoring.type") else {
        if system.get("flume.monitoring.bind").is_some() {
            print_error(
                "warning: -Dflume.monitoring.bind has no effect without -Dflume.monitoring.type=http",
            );
        }
        return Ok(None);
    };
    if !kind.eq_ignore_ascii_case("http") && kind != "org.apache.flume.instrumentation.http.HTTPMetricsServer"
    {
        print_error(format_args!(
            "warning: -Dflume.monitoring.type={kind} has no effect; only http is supported"
        ));
        return Ok(None);
    }
    let port = system
        .get("flume.monitoring.port")
        .map(|port| port.parse().with_context(|| format!("-Dflume.monitoring.port={port} is not a port")));
    // Every interface, as in Flume.
    let ip = match system.get("flume.monitoring.bind") {
        None => Ipv4Addr::UNSPECIFIED.into(),
        Some(name) if name.eq_ignore_ascii_case("localhost") => Ipv4Addr::LOCALHOST.into(),
        Some(ip) => (ip.trim_matches(['[', ']']).parse::<IpAddr>())
            .with_context(|| format!("-Dflume.monitoring.bind={ip} is not an IP address"))?,
    };
    Ok(Some((ip, port.unwrap_or(Ok(DEFAULT_METRICS_PORT))?).into()))
}

/// Quoted for a shell where that is needed.
fn attach_command(directory: &Path) -> String {
    let path = std::path::absolute(directory).unwrap_or_else(|_| directory.to_owned()).display().to_string();
    let is_plain = path.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
    let path = if is_plain { path } else { format!("'{}'", path.replace('\'', r"'\''")) };
    format!("flumen attach --state-dir {path}")
}

/// Errors reach standard error through the log; `also_print` shows the warnings there too.
fn report_findings(plan: &Plan, also_print: bool) {
    for finding in plan.findings.iter() {
        match finding.level {
            Level::Error => tracing::error!("{}: {}", finding.origin, finding.message),
            Level::Warning => tracing::warn!("{}: {}", finding.origin, finding.message),
        }
        if also_print && finding.level == Level::Warning {
            print_error(finding);
        }
    }
}

/// What is left in each channel, and what becomes of it.
fn shutdown_summary(last: &Snapshot) -> Vec<String> {
    let holding = last.channels.iter().filter(|channel| channel.accounts.held() > 0);
    let mut lines: Vec<_> = holding
        .map(|channel| {
            let name = &channel.reading.name;
            let left = counted(channel.accounts.held(), "event");
            match channel.at_risk {
                0 if channel.saved > 0 => format!("{left} left in {name}, saved for the next start"),
                0 if channel.synced => format!("{left} left in {name}, safe on disk"),
                0 => format!("{left} left in {name}; the next start will have them again"),
                lost => format!("{left} left in {name}; {lost} of them could not be saved, and are lost"),
            }
        })
        .collect();
    let left = last.channels.iter().map(|channel| channel.accounts.held()).sum();
    lines.push(format!("{} stopped with {} left", last.agent, counted(left, "event")));
    lines
}
