//! The command line. It takes `flume-ng`'s options, so that scripts and service units keep working.

mod agent;
mod alerts;
mod appearance;
mod attach;
mod avro_client;
mod channel;
mod check;
mod ctl;
mod demo;
mod detach;
mod environment_file;
mod exec_sink;
mod extract;
mod java_args;
mod lab;
mod launch;
mod locate;
mod log_files;
mod logging;
mod manuals;
mod output;
mod panics;
mod past_keeper;
mod reference;
mod replicat;
mod signals;
mod state_dir;
mod state_keeper;
mod top;
mod trail;
mod trying;
mod until_end;

#[cfg(test)]
mod tests;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use self::java_args::{FlumeOptions, JavaArguments};
use self::logging::print_error;
use crate::config::{Findings, Purpose};

/// Runs Apache Flume configurations, and shows where data is stuck and why.
#[derive(Parser)]
#[command(
    version,
    infer_long_args = true,
    after_help = "-Dkey=value sets a system property, anywhere on the line."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    flume: FlumeOptions,
}

#[derive(Subcommand)]
enum Command {
    /// Opens the console on a self-contained pipeline, with a lab of faults to try
    Demo(demo::Arguments),
    /// Runs an agent, with the console if this is a terminal
    #[command(alias = "node")]
    Agent(agent::Arguments),
    /// Opens the console on an agent, or on what it saved if it is down
    Attach(attach::Arguments),
    /// Shows many agents on one screen, with the root cause of their trouble
    Top(top::Arguments),
    /// Serves this host's agents on standard input and output; `top` runs it through ssh
    #[command(hide = true)]
    Bridge,
    /// Asks or steers an agent that is running, for scripts
    Ctl(ctl::Arguments),
    /// Reports the mistakes in a configuration, and touches nothing
    Check(check::Arguments),
    /// Shows what a configuration does with sample lines, and touches nothing
    Try(trying::Arguments),
    /// Sends lines to an Avro or Thrift source
    AvroClient(avro_client::Arguments),
    /// Delivers FlowFiles through one sink, in place of NiFi's ExecuteFlumeSink
    ExecSink(exec_sink::Arguments),
    /// Inspects, verifies, dumps or imports a file channel, ours or Flume's
    Channel(channel::Arguments),
    /// Delivers a GoldenGate trail to Flume or Kafka, from a Replicat's files
    Replicat(replicat::Arguments),
    /// Makes an initial load from MySQL, MariaDB or OceanBase, as a trail
    Extract(extract::Arguments),
    /// Looks into a GoldenGate trail
    #[command(subcommand)]
    Trail(trail::Command),
    /// Runs stand-ins for services, to try a configuration on
    #[command(subcommand)]
    Lab(lab::Lab),
    /// Prints every setting of every component, as Markdown
    Reference,
    /// Prints a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Writes the man pages into a directory
    Manual { directory: PathBuf },
    /// Prints the version
    Version,
}

/// Runs the command that the process was started with.
pub fn run() -> ExitCode {
    crate::sys::accept_common_names();
    let java = JavaArguments::split(&environment_file::options(), std::env::args_os(), &Cli::command());
    let cli = match Cli::try_parse_from(&java.rest) {
        Ok(cli) => cli,
        // The message quotes arguments, so it is masked and escaped like any other.
        Err(error) if error.use_stderr() => {
            logging::print_errors(error.render().to_string().lines());
            return ExitCode::FAILURE;
        }
        Err(help) => {
            let _ = help.print();
            return ExitCode::SUCCESS;
        }
    };
    let status = match execute(cli, java) {
        Ok(status) => status,
        // Whoever was reading, such as `head`, has seen enough.
        Err(error) if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            print_error(format_args!("flumen: {error:#}"));
            ExitCode::FAILURE
        }
    };
    logging::close_stderr();
    status
}

fn execute(cli: Cli, mut java: JavaArguments) -> anyhow::Result<ExitCode> {
    let purpose = match &cli.command {
        Command::Agent(agent::Arguments { dryrun: false, .. })
        | Command::ExecSink(exec_sink::Arguments { listen: Some(_), .. }) => Purpose::Run,
        Command::Check(check::Arguments { load: true, .. }) | Command::Try(_) | Command::ExecSink(_) => {
            Purpose::Trial
        }
        _ => Purpose::Check,
    };
    // These warn once they have read their configuration.
    let reads_components = matches!(
        &cli.command,
        Command::Agent(_) | Command::Check(_) | Command::Try(_) | Command::ExecSink(_) | Command::Replicat(_)
    );
    if !reads_components && !matches!(&cli.command, Command::AvroClient(_)) {
        java.forget_inherited();
    }
    let system = java.into_system(cli.flume, purpose);
    let runs_the_script = matches!(
        &cli.command,
        Command::AvroClient(_)
            | Command::Agent(agent::Arguments { dryrun: false, .. })
            | Command::Check(check::Arguments { load: true, .. })
    );
    if runs_the_script {
        environment_file::restart(&system)?;
    }
    // While there is still only one thread.
    if let Some(path) = system.get("java.security.krb5.conf") {
        crate::sys::gssapi::use_configuration(&path);
    }
    let runs_an_agent = matches!(
        &cli.command,
        Command::Agent(agent::Arguments { dryrun: false, .. })
            | Command::Demo(_)
            | Command::ExecSink(_)
            | Command::Replicat(_)
    );
    if runs_an_agent {
        logging::queue_stderr()?;
    }
    if !reads_components {
        java_args::warn_of_idle(&Findings::default(), &system);
    }
    match cli.command {
        Command::Demo(arguments) => demo::run(arguments),
        Command::Agent(arguments) => agent::run(arguments, system),
        Command::Attach(arguments) => attach::run(arguments),
        Command::Top(arguments) => top::run(arguments, system),
        Command::Bridge => top::serve_bridge(),
        Command::Ctl(arguments) => ctl::run(arguments),
        Command::Check(arguments) => check::run(&arguments, &system),
        Command::Try(arguments) => trying::run(&arguments, &system),
        Command::AvroClient(arguments) => avro_client::run(arguments, &system),
        Command::ExecSink(arguments) => exec_sink::run(arguments, system),
        Command::Channel(arguments) => channel::run(arguments, &system),
        Command::Replicat(arguments) => replicat::run(arguments, system),
        Command::Extract(arguments) => extract::run(&arguments, &system),
        Command::Trail(command) => trail::run(command),
        Command::Lab(lab) => lab::run(lab),
        Command::Reference => reference::run(),
        Command::Completions { shell } => manuals::print_completions(shell, Cli::command()),
        Command::Manual { directory } => manuals::write_man_pages(&directory, Cli::command()),
        Command::Version => print_version(),
    }
}

fn print_version() -> anyhow::Result<ExitCode> {
    writeln!(io::stdout(), "flumen {}, in place of Flume 1.11.0", env!("CARGO_PKG_VERSION"))?;
    Ok(ExitCode::SUCCESS)
}
