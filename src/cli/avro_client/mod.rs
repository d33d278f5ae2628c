//! `avro-client`: an ordinary agent whose source is some files or standard input, and which gives
//! up where an agent would retry for ever.

mod directory;

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::bail;
use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt};

use self::directory::WaitingFile;
use super::launch;
use super::logging::{print_error, print_errors};
use crate::agent::plan::{Component, GroupPlan, Plan, SourcePlan};
use crate::agent::{self, Options};
use crate::channel::{self, Receipt, Stage};
use crate::config::{Checker, Findings, Properties, SystemProperties};
use crate::dirty::DirtyLog;
use crate::event::{BatchBuilder, Headers};
use crate::fault::{Fault, FaultContext};
use crate::format::{Line, LineSplitter};
use crate::sink::{self, Sinks};
use crate::source::{Context, Source};
use crate::status::{Command, Link, Phase};
use crate::text;

const MAX_LINE_BYTES: usize = 32 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// The host of an Avro source.
    #[arg(short = 'H', long, requires = "port", required_unless_present = "rpc_props")]
    host: Option<String>,
    /// Its port.
    #[arg(short, long, requires = "host")]
    port: Option<u16>,
    /// An RPC client's properties file, instead of a host and port.
    #[arg(short = 'P', long = "rpcProps", value_name = "FILE", conflicts_with = "host")]
    rpc_props: Option<PathBuf>,
    /// The file to send, instead of standard input.
    #[arg(short = 'F', long, value_name = "FILE")]
    filename: Option<PathBuf>,
    /// Sends every file in a directory, and renames each to end in .COMPLETED. One that is open for writing is left.
    #[arg(long, value_name = "DIR", conflicts_with = "filename")]
    dirname: Option<PathBuf>,
    /// A properties file whose entries become the headers of every event.
    #[arg(short = 'R', long = "headerFile", value_name = "FILE")]
    header_file: Option<PathBuf>,
}

pub fn run(arguments: Arguments, system: &SystemProperties) -> anyhow::Result<ExitCode> {
    let mut findings = Findings::default();
    let headers = Properties::load(arguments.header_file.as_slice(), system, &mut findings);
    let headers = headers.under("").map(|(name, entry)| (name, entry.value.as_str())).collect();
    let mut client = Properties::load(arguments.rpc_props.as_slice(), system, &mut findings);
    if let (Some(host), Some(port)) = (&arguments.host, arguments.port) {
        client.set("hostname", host);
        client.set("port", &port.to_string());
    }
    let max_attempts = client.remove("max-attempts").and_then(|text| text.parse().ok());
    let mut checker = Checker::new(&client, system, &mut findings);
    let mut section = checker.section("client", String::new());
    let sink = sink::check_client(&mut section);
    section.warn_of_unknown_keys();
    print_errors(findings.iter());
    let (Ok(sink), None) = (sink, findings.errors().next()) else { return Ok(ExitCode::FAILURE) };

    let input = Arc::new(Input {
        file: arguments.filename,
        directory: arguments.dirname,
        headers,
        failure: Mutex::default(),
    });
    let plan = plan(input.clone(), sink);
    let max_attempts = max_attempts.unwrap_or(plan.members().count() as u64);
    // With a cap of nothing, an event that no frame can hold is a fault like any other.
    let dirty = DirtyLog::new(std::env::temp_dir().join("flumen-avro-client-dirty.jsonl"), 0);
    let options = Options::for_one_run(dirty, std::env::temp_dir());
    let runtime = launch::runtime()?;
    let sent = runtime.block_on(async {
        let (link, agent) = agent::start(plan, options);
        let sent = watch(link.clone(), max_attempts).await;
        let _ = link.send(Command::Stop).await;
        agent.await?;
        sent
    });
    runtime.shutdown_background();
    sent?;
    input.failure.lock().take().map_or(Ok(ExitCode::SUCCESS), |fault| Err(fault.into()))
}

fn plan(input: Arc<Input>, sink: Arc<Sinks>) -> Plan {
    let source = Component::built_in("input", "input", input as Arc<dyn Source>);
    Plan {
        agent: "avro-client".into(),
        channels: vec![Component::built_in("queue", "memory", channel::in_memory(10_000))],
        sources: vec![SourcePlan::plain(source, "queue")],
        groups: vec![GroupPlan::of(&Component::built_in("client", "avro", sink), "queue")],
        findings: Findings::default(),
    }
}

/// Ends when the input is delivered, or when every host has failed and the attempts are used up.
async fn watch(mut link: Link, max_attempts: u64) -> anyhow::Result<()> {
    loop {
        let snapshot = link.fresh().await;
        if snapshot.sources[0].reading.phase == Phase::Finished {
            return Ok(());
        }
        let faults: Vec<_> = snapshot.sinks.iter().filter_map(|sink| sink.reading.faults.last()).collect();
        if faults.len() == snapshot.sinks.len()
            && faults.iter().map(|record| record.count).sum::<u64>() >= max_attempts
        {
            let causes: Vec<_> = faults.iter().map(|record| record.fault.to_string()).collect();
            bail!(
                "{} ({} delivered)",
                causes.join("; "),
                text::counted(snapshot.channels[0].accounts.delivered, "event")
            );
        }
    }
}

struct Input {
    file: Option<PathBuf>,
    directory: Option<PathBuf>,
    headers: Headers,
    /// Kept here, because a fault that is returned would make the agent read the input again.
    failure: Mutex<Option<Fault>>,
}

#[async_trait]
impl Source for Input {
    fn target(&self) -> String {
        "the input".into()
    }

    async fn run(self: Arc<Self>, context: Context) -> Result<(), Fault> {
        let sent = context.stop.run_until_cancelled(self.send_all(&context)).await;
        *self.failure.lock() = sent.and_then(Result::err);
        Ok(())
    }
}

impl Input {
    async fn send_all(&self, context: &Context) -> Result<(), Fault> {
        match (&self.file, &self.directory) {
            (Some(file), _) => self.send_file(file, context).await,
            (_, Some(directory)) => self.send_directory(directory, context).await,
            _ => self.send(tokio::io::stdin(), context).await.context("send", "standard input"),
        }
    }

    /// A file that fails holds up no other. The first failure is the result.
    async fn send_directory(&self, directory: &Path, context: &Context) -> Result<(), Fault> {
        let mut result = Ok(());
        for file in directory::list(directory).await.context("list", directory.display())? {
            let sent = self.send_and_mark(&file, context).await.context("send", file.path.display());
            match sent {
                Err(fault) if result.is_err() => print_error(format_args!("flumen: {fault}")),
                sent => result = result.and(sent),
            }
        }
        result
    }

    async fn send_and_mark(&self, waiting: &WaitingFile, context: &Context) -> io::Result<()> {
        let Some(file) = waiting.open().await? else {
            print_error(format_args!(
                "flumen: {} is still being written, and is left for a later run",
                waiting.path.display()
            ));
            return Ok(());
        };
        self.send(tokio::fs::File::from_std(file), context).await?;
        waiting.mark_as_done().await
    }

    async fn send_file(&self, path: &Path, context: &Context) -> Result<(), Fault> {
        async { self.send(tokio::fs::File::open(path).await?, context).await }
            .await
            .context("send", path.display())
    }

    /// Resolves once every line is delivered, or every line before one that is too long.
    async fn send(&self, mut input: impl AsyncRead + Unpin, context: &Context) -> io::Result<()> {
        let (receipt, delivered) = Receipt::awaited(Stage::Safe);
        let mut lines = LineSplitter::at_any_end(MAX_LINE_BYTES);
        let mut buffer = vec![0; 64 << 10];
        let (mut line_count, mut is_overlong) = (0, false);
        while !is_overlong {
            let length = input.read(&mut buffer).await?;
            lines.feed(&buffer[..length]);
            let mut batch = BatchBuilder::default();
            while let Some(line) = lines.next_line().filter(|_| !is_overlong) {
                match line {
                    Line::Whole(body) => batch.push(&self.headers, body),
                    Line::Overlong(_) => is_overlong = true,
                }
            }
            line_count += batch.len();
            context.outlet.admit(batch.finish()).await.commit(Some(receipt.clone()));
            if length == 0 {
                break;
            }
        }
        receipt.resolve();
        delivered.await.map_err(io::Error::other)?;
        if is_overlong {
            return Err(io::Error::other(format!(
                "line {} is past the limit of {}",
                line_count + 1,
                text::bytes(MAX_LINE_BYTES as u64)
            )));
        }
        Ok(())
    }
}
