use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use super::{java_args, locate};
use crate::agent::plan::{Plan, TrailOptions, agent_names};
use crate::cdc::params::{self, Extract};
use crate::config::{Code, Filters, Findings, NamedClass, Origin, Properties, SystemProperties};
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

pub fn run(arguments: &Arguments, system: &SystemProperties) -> anyhow::Result<ExitCode> {
    let (agents, mut findings) = match &arguments.files[..] {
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
    let mut out = io::stdout().lock();
    let printed = if arguments.json {
        let findings = Vec::from_iter(findings.iter());
        let report = serde_json::json!({ "ok": errors == 0, "agents": agents, "findings": findings });
        writeln!(out, "{}", printable_json(report))
    } else {
        let warnings = findings.iter().count() as u64 - errors;
        let subject =
            if agents.is_empty() { String::new() } else { format!("{}: ", printable(&agents.join(", "))) };
        (findings.iter().try_for_each(|finding| writeln!(out, "{finding}"))).and_then(|()| {
            writeln!(out, "{subject}{}, {}", counted(errors, "error"), counted(warnings, "warning"))
        })
    };
    if errors > 0 { Ok(ExitCode::FAILURE) } else { Ok(printed.map(|()| ExitCode::SUCCESS)?) }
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

fn check_agents(arguments: &Arguments, system: &SystemProperties) -> (Vec<String>, Findings) {
    let mut findings = Findings::default();
    let mut properties = Properties::load(&arguments.files, system, &mut findings);
    let agents = arguments.name.clone().map_or_else(|| agent_names(&properties), |name| vec![name]);
    let filters = if arguments.load { Filters::Run } else { Filters::Check };
    if agents.len() > 1 {
        Plan::check_each(&agents, &mut properties, filters, system, &mut findings);
        return (agents, findings);
    }
    // With no agent at all, checking any name gives the error that says so.
    let agent = agents.first().map_or("", String::as_str);
    properties.filter(agent, filters, system, &mut findings);
    let findings = Plan::check(agent, &properties, system, findings).findings;
    (agents, findings)
}

fn check_parameters(path: &Path, system: &SystemProperties) -> (Vec<String>, Findings) {
    if params::is_extract(path) {
        let mut findings = Findings::default();
        Extract::read(path, &mut findings);
        return (Vec::new(), findings);
    }
    let Plan { agent, findings, .. } = Plan::of_replicat(path, &TrailOptions::default(), system);
    (Vec::from_iter(Some(agent).filter(|agent| !agent.is_empty())), findings)
}
