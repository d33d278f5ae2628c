//! Each action of the console, for scripts.

mod session;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Subcommand;
use serde_json::json;

use self::session::{Failure, Output, Session};
use super::locate::{self, AgentSelection};
use super::print_error;
use crate::status::Subject;
use crate::text::printable;

#[derive(clap::Args)]
#[command(after_help = "\
Exit status: 0 done, or healthy; 1 refused, or not confirmed; 2 no agent was reached;
from `status`, 3 degraded, slow or paused, and 4 stalled, in error or stopping.
A name that components of two kinds share is written source:NAME, channel:NAME or sink:NAME.")]
pub struct Arguments {
    #[command(subcommand)]
    verb: Verb,
    #[command(flatten)]
    which: AgentSelection,
    /// Prints one JSON object, also on failure.
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Verb {
    /// Prints the verdict and each component
    Status,
    /// Pauses a source, a sink or a sink group, at the next batch boundary
    Pause { component: Subject },
    /// Resumes one
    Resume { component: Subject },
    /// Ends a sink's back-off or penalty now
    Retry { sink: Subject },
    /// Applies the configuration files
    Reload {
        /// Only shows what would change and what would restart.
        #[arg(long)]
        preview: bool,
    },
    /// Previews a reset of a subscription, a Kafka channel or a trail, and with --confirm makes it
    Reset {
        source: Subject,
        /// oldest, latest, undo, a time such as "2026-03-05 02:40" on the agent's clock, or in a trail FILE/OFFSET.
        #[arg(long, value_name = "WHERE")]
        to: String,
        /// The source's name again.
        #[arg(long, value_name = "SOURCE")]
        confirm: Option<String>,
    },
    /// Prints the oldest event of a channel
    Head { channel: String },
    /// Moves the oldest event of a channel to the dirty log
    Skip {
        channel: String,
        #[arg(long)]
        yes: bool,
    },
    /// Prints a sample of what passes a component
    Tap {
        component: Subject,
        /// Ends after so many events.
        #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u8).range(1..=100))]
        count: u8,
        /// Or after so long.
        #[arg(long, default_value_t = 5)]
        seconds: u16,
    },
    /// Lists the dirty log by reason, or works on it
    Dirty {
        #[command(subcommand)]
        verb: Option<DirtyVerb>,
        /// One of the listed groups, rather than all.
        #[arg(long, global = true, value_name = "ID")]
        group: Option<String>,
    },
    /// Prints the last 500 lines of the log
    Log,
    /// Prints an incident report, or saves it to a new file
    Report { file: Option<PathBuf> },
    /// Lists the faults of `flumen demo`, or injects one
    Lab {
        fault: Option<String>,
        #[arg(long, requires = "fault")]
        heal: bool,
    },
    /// Drains and stops the agent
    Stop {
        /// Cuts short a drain that is under way.
        #[arg(long)]
        now: bool,
    },
}

#[derive(Subcommand)]
enum DirtyVerb {
    /// Prints the newest event of a group
    Show,
    /// Sends the events again, each into the sink that rejected it
    Replay,
    /// Copies the events to a new file, which the agent writes
    Export { file: PathBuf },
    /// Deletes the events for good
    Discard {
        #[arg(long)]
        yes: bool,
    },
}

pub fn run(Arguments { verb, which, json }: Arguments) -> anyhow::Result<ExitCode> {
    let outcome = locate::runtime()?.block_on(async {
        let remote = which.locate().await.map_err(|error| Failure::Unreachable(format!("{error:#}")))?;
        Session(remote).execute(verb).await
    });
    let Output { lines, value, status } = outcome.unwrap_or_else(|failure| {
        let (status, why) = match failure {
            Failure::Refused(why) => (1, why),
            Failure::Unreachable(why) => (2, why),
        };
        if !json {
            print_error(format_args!("flumen: {why}"));
        }
        Output { lines: Vec::new(), value: json!({ "error": why }), status }
    });
    let mut stdout = io::stdout().lock();
    let printed = if json {
        // JSON leaves the second range of control characters as it is, and terminals obey those too.
        let escape = |c: char| if c.is_control() { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
        writeln!(stdout, "{}", value.to_string().chars().map(escape).collect::<String>())
    } else {
        lines.iter().try_for_each(|line| writeln!(stdout, "{}", printable(line.trim_end())))
    };
    // The status counts even if the reader, such as `head`, has seen enough.
    match printed {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(status.into()),
    }
}
