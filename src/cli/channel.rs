//! `flumen channel`: file channels, ours and Flume's, without an agent.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, bail};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::json;

use super::logging::print_errors;
use crate::agent::plan::{Plan, agent_names};
use crate::channel::file::offline::{self, LogContents, Report};
use crate::channel::file::{LogDirectories, layout_of};
use crate::config::{Findings, Properties, SystemProperties};
use crate::event::Batch;
use crate::format::JsonEvent;
use crate::text::{self, counted, printable, printable_json};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Says how many events wait, without reading them all
    Inspect(Target),
    /// Reads and checks every waiting event, and exits with 1 on damage
    Verify(Target),
    /// Prints every waiting event as a line of JSON
    Dump(Target),
    /// Imports Flume's backlog now, as an agent would at its start
    Import(Target),
}

#[derive(clap::Args)]
struct Target {
    /// The channel's data directories, or one that holds `data` and `checkpoint`.
    #[arg(
        value_name = "DIR",
        value_delimiter = ',',
        required_unless_present = "files",
        conflicts_with = "files"
    )]
    data: Vec<PathBuf>,
    /// Its checkpoint directory [default: `checkpoint` beside the first data directory]
    #[arg(long, value_name = "DIR", conflicts_with = "files")]
    checkpoint_dir: Option<PathBuf>,
    /// Takes the directories from a configuration instead.
    #[arg(short = 'f', long = "conf-file", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The agent, if the configuration has several with a file channel.
    #[arg(short, long, requires = "files")]
    name: Option<String>,
    /// The channel, if it has several.
    #[arg(long, requires = "files")]
    channel: Option<String>,
    /// Reports in JSON.
    #[arg(long)]
    json: bool,
}

pub fn run(Arguments { action }: Arguments, system: &SystemProperties) -> anyhow::Result<ExitCode> {
    let (Action::Inspect(target) | Action::Verify(target) | Action::Dump(target) | Action::Import(target)) =
        &action;
    let layout = target.layout(system)?;
    // It draws on standard error, and only if that is a terminal.
    let bar = ProgressBar::new(1)
        .with_finish(ProgressFinish::AndClear)
        .with_style(ProgressStyle::with_template("{wide_bar} {percent}% {eta} left")?);
    let mut on_progress = |done, total| {
        bar.update(|state| {
            state.set_len(total);
            state.set_pos(done);
        });
        true
    };
    let mut out = BufWriter::new(io::stdout().lock());
    let mut written = Ok(());
    let report = match action {
        Action::Inspect(_) => offline::examine(&layout, None, &mut on_progress)?,
        Action::Verify(_) => offline::examine(&layout, Some(&mut |_| true), &mut on_progress)?,
        Action::Dump(_) => {
            let mut print = |batch: Batch| {
                written = batch
                    .iter()
                    .try_for_each(|event| writeln!(out, "{}", printable_json(json!(JsonEvent::from(event)))));
                written.is_ok()
            };
            offline::examine(&layout, Some(&mut print), &mut on_progress)?
        }
        Action::Import(_) => {
            let imported = offline::import(&layout, &mut on_progress)?
                .context("Flume has no files in these directories")?;
            let report = offline::examine(&layout, None, &mut on_progress)?;
            Report {
                notes: vec![imported.to_string()],
                lost: imported.lost,
                damage: imported.damage,
                ..report
            }
        }
    };
    bar.finish_and_clear();
    written?;
    if report.flumen.is_none() && report.flume.is_none() {
        print_errors(report.notes.iter());
        if !layout.data.iter().any(|directory| directory.join("flumen.progress").exists()) {
            bail!("there is no file channel in {}", layout.data[0].display());
        }
    }
    match action {
        Action::Dump(_) => {
            print_errors(report.damage.iter());
        }
        _ if target.json => writeln!(out, "{}", printable_json(json!(report)))?,
        _ => describe(&mut out, &report, matches!(action, Action::Verify(_)))?,
    }
    out.flush()?;
    Ok(if report.damage.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn describe(out: &mut impl Write, report: &Report, is_verified: bool) -> io::Result<()> {
    let empty = LogContents::default();
    let ours = report.flumen.as_ref().or(report.flume.is_none().then_some(&empty));
    for (format, holding) in [("flumen", ours), ("Flume", report.flume.as_ref())] {
        let Some(LogContents { events, files, bytes, oldest }) = holding else { continue };
        let since = oldest.map(|time| format!(", the oldest from {time}")).unwrap_or_default();
        let events = counted(*events, "event");
        let files = counted(*files as u64, "file");
        writeln!(out, "{format}'s format: {events} waiting in {files} of {}{since}", text::bytes(*bytes))?;
    }
    if report.in_use {
        writeln!(out, "an agent is using the channel, so this may have changed")?;
    }
    report.notes.iter().chain(&report.damage).try_for_each(|line| writeln!(out, "{}", printable(line)))?;
    if is_verified && report.damage.is_empty() { writeln!(out, "every event is intact") } else { Ok(()) }
}

impl Target {
    fn layout(&self, system: &SystemProperties) -> anyhow::Result<LogDirectories> {
        if let Some(first) = self.data.first() {
            let data = if self.data.len() == 1 && first.join("data").is_dir() {
                vec![first.join("data")]
            } else {
                self.data.clone()
            };
            if let Some(absent) =
                data.iter().chain(&self.checkpoint_dir).find(|directory| !directory.is_dir())
            {
                bail!("{} is not a directory", absent.display());
            }
            let checkpoint =
                self.checkpoint_dir.clone().unwrap_or_else(|| data[0].with_file_name("checkpoint"));
            return Ok(LogDirectories::new([checkpoint], data));
        }
        let mut findings = Findings::default();
        let properties = Properties::load(&self.files, system, &mut findings);
        print_errors(findings.errors());
        let mut found = Vec::new();
        for agent in self.name.clone().map_or_else(|| agent_names(&properties), |name| vec![name]) {
            let layouts = Plan::channels_of(&agent, &properties, system)
                .into_iter()
                .filter_map(|channel| Some((layout_of(&*channel.plan)?, channel.name)));
            found.extend(
                layouts
                    .filter(|(_, name)| self.channel.as_ref().is_none_or(|wanted| wanted == name))
                    .map(|(layout, name)| (layout, format!("-n {agent} --channel {name}"))),
            );
        }
        match found.as_slice() {
            [(layout, _)] => Ok(layout.clone()),
            [] => bail!("the configuration has no such file channel, or it has an error; see `flumen check`"),
            _ => bail!(
                "choose a channel: {}",
                found.iter().map(|(_, options)| options.as_str()).collect::<Vec<_>>().join(", or ")
            ),
        }
    }
}
