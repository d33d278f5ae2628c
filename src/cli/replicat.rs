use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::bail;

use super::launch::{self, RunOptions};
use super::logging::print_errors;
use crate::agent::plan::{Configuration, Dialect, Location, Plan, TrailOptions};
use crate::cdc::TrailOffset;
use crate::config::{SystemProperties, Value};

#[derive(clap::Args)]
pub struct Arguments {
    /// The Replicat's parameter file. Relative paths in it start from the working directory.
    #[arg(value_name = "FILE.prm")]
    parameters: PathBuf,
    /// The trail's files without their sequence numbers, as in `ADD REPLICAT`: dirdat/tr
    #[arg(long, value_name = "PREFIX")]
    exttrail: PathBuf,
    /// Where a first run begins, as a file's number and an RBA [default: the oldest file]
    #[arg(long, value_name = "FILE/OFFSET", value_parser = TrailOffset::parse)]
    start_at: Option<TrailOffset>,
    /// Exits once the whole trail is delivered, and does not wait for more. The status is 1 if any of it is refused or dirty.
    #[arg(long)]
    until_end: bool,
    #[command(flatten)]
    options: RunOptions,
}

pub fn run(arguments: Arguments, system: SystemProperties) -> anyhow::Result<ExitCode> {
    let Arguments { parameters, exttrail, start_at, until_end, options } = arguments;
    let trail = TrailOptions { prefix: exttrail, start: start_at, until_end };
    let Plan { agent, findings, .. } = Plan::of_replicat(&parameters, &trail, &system);
    if findings.errors().next().is_some() {
        print_errors(findings.iter());
        bail!("the replicat cannot start");
    }
    let configuration = Configuration {
        agent,
        files: vec![Location::File(parameters.clone())],
        system,
        dialect: Dialect::Replicat(parameters, trail),
    };
    launch::run(configuration, None, &RunOptions { ends_with_sources: until_end, ..options })
}
