use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use serde::Serialize;

use super::{java_args, locate};
use crate::agent::plan::{Observed, Plan, TrailOptions, agent_names};
use crate::cdc::params::{self, Extract};
use crate::config::{Code, Filters, Findings, NamedClass, Origin, Properties, SystemProperties};
use crate::status::Guarantee;
use crate::text::{counted, duration, printable, printable_json};

/// For each class. The first also waits for the JVM, and for the commands of Hadoop and HBase.
const LOAD_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub struct Arguments {
    /// A configuration file. Later ones override earlier ones, key by key. Or one GoldenGate parameter file, NAME.prm
    #[arg(short = 'f', long = "conf-file", value_name = "FILE", required = true)]
    pub files: Vec<PathBuf>,
    /// The agent to check. Without it, every agent in the files is.
    #[arg(short, long)]
    pub name: Option<String>,
    /// Prints one JSON object.
    #[arg(long)]
    pub json: bool,
    /// Also runs flume-env.sh and config filters, and configures each Java class in a JVM. No component is started.
    #[arg(long)]
    pub load: bool,
}

/// What checking the files yields.
#[derive(Default)]
struct Checked {
    agents: Vec<String>,
    plans: Vec<Plan>,
    findings: Findings,
}

#[derive(Serialize)]
struct Flow<'a> {
    agent: &'a str,
    channel: &'a str,
    #[serde(flatten)]
    guarantee: Guarantee,
}

pub fn run(arguments: &Arguments, system: &SystemProperties) -> anyhow::Result<ExitCode> {
    let Checked { agents, plans, mut findings } = match &arguments.files[..] {
        [path] if params::is_parameter_file(path) => check_parameters(path, system),
        _ => check_agents(arguments, system),
    };
    java_args::warn_of_idle(&findings, system);
    if arguments.load {
        locate::runtime()?.block_on(load_classes(&mut findings));
    }
    let errors = findings.errors().count() as u64;
    // Any error may come from a property or a variable that the script would have set.
    if let Some(script) = system.unrun_script().filter(|_| errors > 0) {
        findings.warn(&Origin::of(script.as_ref()), how_to_give_values(script));
    }
    // A plan with an error lacks components, so it would promise too much.
    let flows = if errors == 0 { flows_of(&plans) } else { Vec::new() };
    let mut out = io::stdout().lock();
    let printed = if arguments.json {
        let findings = Vec::from_iter(findings.iter());
        let report =
            serde_json::json!({ "ok": errors == 0, "agents": agents, "findings": findings, "flows": flows });
        writeln!(out, "{}", printable_json(report))
    } else {
        print_text(&mut out, &agents, &findings, &flows)
    };
    if errors > 0 { Ok(ExitCode::FAILURE) } else { Ok(printed.map(|()| ExitCode::SUCCESS)?) }
}

fn flows_of(plans: &[Plan]) -> Vec<Flow<'_>> {
    let mut flows = Vec::new();
    for plan in plans {
        for (channel, guarantee) in plan.guarantees(&Observed::default()) {
            flows.push(Flow { agent: &plan.agent, channel, guarantee });
        }
    }
    flows
}

fn print_text(
    out: &mut impl Write,
    agents: &[String],
    findings: &Findings,
    flows: &[Flow],
) -> io::Result<()> {
    for finding in findings.iter() {
        writeln!(out, "{finding}")?;
    }
    for Flow { agent, channel, guarantee } in flows {
        writeln!(
            out,
            "{}",
            printable(&format!("{agent} delivers through {channel} {}", guarantee.sentence()))
        )?;
    }
    let errors = findings.errors().count() as u64;
    let warnings = findings.iter().count() as u64 - errors;
    let subject =
        if agents.is_empty() { String::new() } else { format!("{}: ", printable(&agents.join(", "))) };
    writeln!(out, "{subject}{}, {}", counted(errors, "error"), counted(warnings, "warning"))
}

async fn load_classes(findings: &mut Findings) {
    let classes = std::mem::take(&mut findings.classes);
    for NamedClass { origin, key, class } in &classes {
        let cause = match tokio::time::timeout(LOAD_TIMEOUT, class.load()).await {
            Ok(Ok(())) => continue,
            Ok(Err(fault)) => fault.to_string(),
            Err(_) => format!("it was not configured within {}", duration(LOAD_TIMEOUT)),
        };
        findings.error_as(Code::ClassFailed, origin, format!("`{key}` names a class that failed: {cause}"));
    }
    crate::jvm::shut_down().await;
}

fn how_to_give_values(script: &str) -> String {
    // The shell's `source` would look for a bare name on the PATH first.
    let script = if script.contains('/') { script.to_owned() } else { format!("./{script}") };
    format!(
        "a check runs nothing, so this script was not run. To check with its values, add --load, or run in bash: \
         (source {}; flumen check $JAVA_OPTS $FLUME_JAVA_OPTS -f FILE)",
        shlex::try_quote(&script).unwrap_or_default()
    )
}

fn check_agents(arguments: &Arguments, system: &SystemProperties) -> Checked {
    let mut findings = Findings::default();
    let mut properties = Properties::load(&arguments.files, system, &mut findings);
    let agents = arguments.name.clone().map_or_else(|| agent_names(&properties), |name| vec![name]);
    let filters = if arguments.load { Filters::Run } else { Filters::Check };
    if agents.len() > 1 {
        let plans = Plan::check_each(&agents, &mut properties, filters, system, &mut findings);
        return Checked { agents, plans, findings };
    }
    // With no agent at all, checking any name gives the error that says so.
    let agent = agents.first().map_or("", String::as_str);
    properties.filter(agent, filters, system, &mut findings);
    let mut plan = Plan::check(agent, &properties, system, findings);
    Checked { findings: std::mem::take(&mut plan.findings), agents, plans: vec![plan] }
}

fn check_parameters(path: &Path, system: &SystemProperties) -> Checked {
    if params::is_extract(path) {
        let mut findings = Findings::default();
        Extract::read(path, &mut findings);
        return Checked { findings, ..Checked::default() };
    }
    let mut plan = Plan::of_replicat(path, &TrailOptions::default(), system);
    let agents = Vec::from_iter(Some(plan.agent.clone()).filter(|agent| !agent.is_empty()));
    Checked { findings: std::mem::take(&mut plan.findings), agents, plans: vec![plan] }
}
