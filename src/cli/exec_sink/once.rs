//! One run for ExecuteStreamCommand or a script. Runs share the state directory and never lock it.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail};
use clap::Parser;
use tokio::time::{Instant, timeout, timeout_at};
use tracing::level_filters::LevelFilter;

use crate::agent::plan::{Configuration, Plan};
use crate::agent::{self, Options};
use crate::cli::launch::{self, RunOptions};
use crate::cli::logging::{self, Destination, RootLogger, print_error, print_errors};
use crate::cli::{environment_file, java_args, state_dir};
use crate::config::{Resolved, SystemProperties};
use crate::dirty::DirtyLog;
use crate::event::Batch;
use crate::source::flowfile::{FlowFileOptions, Once};
use crate::status::Command;
use crate::text;

/// How long the sink gets to let go after a failure.
const STOP_TIMEOUT: Duration = Duration::from_secs(2);

pub fn run(
    configuration: &Configuration,
    intake: FlowFileOptions,
    options: &RunOptions,
    read: impl FnOnce() -> anyhow::Result<Batch> + Send + 'static,
) -> anyhow::Result<ExitCode> {
    let plan = configuration.load();
    let system = &configuration.system;
    environment_file::restart_for_java(&plan.findings, configuration.paths(), system)?;
    java_args::warn_of_idle(&plan.findings, system);
    print_errors(plan.findings.iter());
    warn_of_idle(options, system);
    if plan.has_nothing_to_run() {
        bail!("the sink cannot run, and nothing was delivered");
    }
    let level = match system.get("flume.root.logger") {
        Some(_) => RootLogger::from(system).level,
        None => LevelFilter::WARN,
    };
    let _log = logging::start(level, Destination::Stderr, system.time_zone(), Default::default())?;
    let state_dir = state_dir::path_for(options.state_dir.as_deref(), configuration)?;
    // The sender keeps what is rejected, so this run's dirty log goes when it ends.
    let dirty_log = state_dir.join(format!("rejected-{}.jsonl", uuid::Uuid::new_v4()));
    let options = Options::for_one_run(DirtyLog::new(dirty_log.clone(), u64::MAX), state_dir);
    let runtime = launch::runtime()?;
    let delivered = runtime.block_on(deliver(plan, options, intake, read));
    // Standard input may never end.
    runtime.shutdown_background();
    let _ = std::fs::remove_file(dirty_log);
    delivered.map(|()| ExitCode::SUCCESS)
}

/// A run has no console, no metrics, no drain and no log files.
fn warn_of_idle(options: &RunOptions, system: &SystemProperties) {
    #[derive(Parser)]
    struct Defaults {
        #[command(flatten)]
        options: RunOptions,
    }
    let defaults = Defaults::parse_from(["exec-sink"]).options;
    let chosen = [
        ("--drain-timeout", options.drain_timeout != defaults.drain_timeout),
        ("--dirty-limit", options.dirty_limit != defaults.dirty_limit),
        ("--log-files", options.log_files != defaults.log_files),
        ("--history", options.history != defaults.history),
        ("an --alert option or --warn-expiry", options.alerts != defaults.alerts),
        ("--theme or --keys", options.appearance.is_chosen()),
        ("-Dflume.monitoring.type", system.get("flume.monitoring.type").is_some()),
    ];
    for (option, _) in chosen.into_iter().filter(|(_, is_chosen)| *is_chosen) {
        print_error(format_args!("warning: {option} has no effect without --listen"));
    }
}

async fn deliver(
    plan: Plan,
    options: Options,
    intake: FlowFileOptions,
    read: impl FnOnce() -> anyhow::Result<Batch> + Send + 'static,
) -> anyhow::Result<()> {
    let limit = intake.timeout;
    let deadline = Instant::now() + intake.timeout;
    let batch = timeout_at(deadline, crate::task::blocking(read)).await.ok();
    let batch = batch
        .with_context(|| format!("the input did not end within {} (--timeout)", text::duration(limit)))??;
    let is_java = plan.members().any(|sink| sink.component.plan.java_class().is_some());
    let (source, answer) = Once::new(intake, batch, deadline);
    let (link, agent) = agent::start(plan.fed_by(source, Resolved::default()), options);
    let answer = answer.await?;
    let is_late = Instant::now() >= deadline;
    let _ = link.send(Command::Stop).await;
    if is_java && answer.is_ok() {
        // It may write only as it stops, which has a deadline of its own.
        let last = agent.await?;
        return match last.sinks.iter().find_map(|sink| sink.reading.last_incident.as_ref()) {
            Some(incident) => Err(incident.fault.clone().into()),
            None => Ok(()),
        };
    }
    // Files get their final names here. If that takes too long, the next run does it.
    let _ = timeout(if is_late && answer.is_err() { STOP_TIMEOUT } else { limit }, agent).await;
    Ok(answer?)
}
