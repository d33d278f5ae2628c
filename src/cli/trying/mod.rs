//! `flumen try`: shows what an agent would do with sample input, and touches nothing.

mod input;
mod json;
mod report;

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{anyhow, bail};

use self::report::Report;
use super::logging::print_errors;
use super::{environment_file, java_args, print_error};
use crate::agent::dry_run::{DryRun, Journey, Loss};
use crate::agent::plan::{Plan, SourcePlan, agent_names};
use crate::config::{Filters, Findings, Properties, SystemProperties};
use crate::event::{Batch, BatchBuilder, Event, Headers};
use crate::fault::FaultContext;
use crate::format::records::Cut;

#[derive(clap::Args)]
pub struct Arguments {
    /// A configuration file. Later ones override earlier ones, key by key.
    #[arg(short = 'f', long = "conf-file", value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The agent, if the files define several.
    #[arg(short, long)]
    name: Option<String>,
    /// The source that reads the input, if the agent has several.
    #[arg(long, value_name = "NAME")]
    source: Option<String>,
    /// Gives each event a header, as a sender would.
    #[arg(short = 'H', long = "header", value_name = "NAME=VALUE", value_parser = header)]
    headers: Vec<(String, String)>,
    /// The input is events that the source has read already, each as {"headers": {...}, "body": "..."}
    #[arg(long)]
    events: bool,
    /// Prints one JSON object for each event, on a line of its own.
    #[arg(long)]
    json: bool,
    /// Files of sample input. Without any, or for `-`, standard input is read.
    #[arg(value_name = "INPUT", default_value = "-", hide_default_value = true)]
    inputs: Vec<PathBuf>,
}

fn header(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or("it has no `=`")?;
    Ok((name.to_owned(), value.to_owned()))
}

pub fn run(arguments: &Arguments, system: &SystemProperties) -> anyhow::Result<ExitCode> {
    let plan = check(arguments, system)?;
    let source = choose_source(&plan, arguments.source.as_deref())?;
    if let Some(remark) = source.component.plan.sample_remark().filter(|_| !arguments.events) {
        print_error(format_args!("flumen: {} {remark}", source.component.name));
    }
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    // Only a JVM needs a driver for sockets.
    let runtime =
        if plan.findings.needs_java() { runtime.enable_all() } else { runtime.enable_time() }.build()?;
    let mut run = DryRun::new(&plan, source);
    let mut report = Report::new(&run, arguments.json);
    let given = Headers::from_iter(arguments.headers.clone());
    for path in &arguments.inputs {
        let mut printed = Ok(());
        let mut take = |cut: Cut| {
            let mut journeys = runtime.block_on(run.run(&with_headers(&cut.batch, &given)));
            for bad in &cut.bad {
                let event = Event { headers: &Headers::default(), body: &bad.body };
                journeys.push(Journey::ended(event, Loss::Dirty(bad.reason.in_detail().to_owned())));
            }
            printed = report.print(&journeys, cut.left_out);
            // Any error ends the reading, and `printed` tells whose it is.
            if printed.is_ok() { Ok(()) } else { Err(io::ErrorKind::Other.into()) }
        };
        let read = input::open(path).and_then(|input| match arguments.events {
            true => input::read_events(&input, &mut take),
            false => source.component.plan.read_sample(input, &mut take),
        });
        printed?;
        read.context("read", input::name(path))?;
    }
    runtime.block_on(crate::jvm::shut_down());
    report.finish(&source.component.name)?;
    Ok(ExitCode::SUCCESS)
}

/// As `check` does, so no config filter is run.
fn check(arguments: &Arguments, system: &SystemProperties) -> anyhow::Result<Plan> {
    let mut findings = Findings::default();
    let mut properties = Properties::load(&arguments.files, system, &mut findings);
    let agents = arguments.name.clone().map_or_else(|| agent_names(&properties), |name| vec![name]);
    if agents.len() > 1 {
        bail!("there are several agents, so name one with -n: {}", agents.join(", "));
    }
    let agent = agents.first().map_or("", String::as_str);
    properties.filter(agent, Filters::Check, system, &mut findings);
    let plan = Plan::check(agent, &properties, system, findings);
    environment_file::restart_for_java(&plan.findings, arguments.files.iter().map(PathBuf::as_path), system)?;
    java_args::warn_of_idle(&plan.findings, system);
    print_errors(plan.findings.iter());
    if plan.findings.errors().next().is_some() {
        bail!("nothing was tried, because the configuration has errors");
    }
    Ok(plan)
}

fn choose_source<'a>(plan: &'a Plan, name: Option<&str>) -> anyhow::Result<&'a SourcePlan> {
    let agent = &plan.agent;
    let names = Vec::from_iter(plan.sources.iter().map(|source| source.component.name.as_str())).join(", ");
    match (name, &plan.sources[..]) {
        (_, []) => bail!("{agent} has no source that can be tried"),
        (Some(name), _) => {
            plan.source(name).ok_or_else(|| anyhow!("{agent} has no source `{name}`; it has: {names}"))
        }
        (None, [only]) => Ok(only),
        (None, _) => bail!("{agent} has several sources, so name one with --source: {names}"),
    }
}

fn with_headers(batch: &Batch, given: &Headers) -> Batch {
    let mut builder = BatchBuilder::default();
    for event in batch.iter() {
        builder.push(&event.headers.with_all(given.iter()), event.body);
    }
    builder.finish()
}
