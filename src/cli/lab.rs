//! `flumen lab datahub`: runs the emulator, or acts on one that is running.

use std::io::{self, BufRead, Write};
use std::process::ExitCode;

use anyhow::{Context, bail};

use crate::config::Value;
use crate::lab::datahub::{Emulator, InjectedFault, Options, Remote};
use crate::text::{counted, printable};
use crate::wire::datahub::{Access, Compression, Name, Schema, ServiceUrl, ShardId};

/// Lets the printed lines name the key without showing it.
const KEY_VARIABLE: &str = "DATAHUB_ACCESS_KEY";
const WRITE_BATCH: usize = 1000;

#[derive(clap::Subcommand)]
pub enum Lab {
    /// Runs a stand-in for Alibaba Cloud DataHub on loopback, or acts on one that is running
    Datahub(Datahub),
}

#[derive(clap::Args)]
pub struct Datahub {
    /// On 127.0.0.1. With 0 the emulator picks a free one
    #[arg(long, global = true, default_value_t = 11111)]
    port: u16,
    #[arg(long, global = true, value_name = "ID", default_value = "lab")]
    access_id: String,
    /// The default is the variable DATAHUB_ACCESS_KEY
    #[arg(long, global = true, value_name = "KEY")]
    access_key: Option<String>,
    #[arg(long, global = true, value_name = "NAME", default_value = "lab", value_parser = Name::parse)]
    project: Name,
    /// The topic to create at the start, or to act on
    #[arg(long, global = true, value_name = "NAME", value_parser = Name::parse)]
    topic: Option<Name>,

    /// The topic's columns, as in id:BIGINT!,name:STRING, where ! forbids null. Without them it holds blobs
    #[arg(long, requires = "topic", value_name = "LIST")]
    columns: Option<Schema>,
    /// How many shards the topic starts with
    #[arg(long, requires = "topic", value_name = "COUNT", default_value_t = 1)]
    shards: u32,
    /// The id of the topic's subscription
    #[arg(long, requires = "topic", value_name = "ID", default_value = "lab", value_parser = Name::parse)]
    subscription: Name,
    /// MiB of records to keep. Beyond that the oldest expire
    #[arg(long, value_name = "MIB", default_value_t = 256, value_parser = clap::value_parser!(u16).range(1..))]
    memory: u16,
    /// Takes requests of any date, such as recorded ones
    #[arg(long)]
    ignore_clock: bool,

    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Prints a topic's records, shard by shard: a JSON array of values, or a blob, on each line
    Read,
    /// Writes each line of standard input: a JSON array of values, CSV, or a blob
    Write {
        /// Without it, the active shards take turns
        #[arg(long, value_name = "ID")]
        shard: Option<ShardId>,
    },
    /// Seals a shard, and gives it two children
    Split { shard: ShardId },
    /// Seals two adjacent shards, and gives them one child
    Merge { shard: ShardId, adjacent: ShardId },
    /// Starts a fault
    Inject { fault: InjectedFault },
    /// Ends every fault
    Heal,
}

pub fn run(Lab::Datahub(mut arguments): Lab) -> anyhow::Result<ExitCode> {
    let key = arguments.access_key.take().or_else(|| std::env::var(KEY_VARIABLE).ok());
    let Some(key) = key.filter(|key| !key.is_empty()) else {
        bail!("give --access-key, or set {KEY_VARIABLE}; any word will do for a new emulator");
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let Some(action) = arguments.action.take() else {
        let _emulator = start(arguments, &key)?;
        return runtime.block_on(until_signal()).map(|()| ExitCode::SUCCESS);
    };
    let Datahub { port, access_id, project, topic, .. } = arguments;
    let topic = match (topic, &action) {
        (Some(topic), _) => topic,
        // Faults are the whole emulator's, so any name will do.
        (None, Action::Inject { .. } | Action::Heal) => project.clone(),
        (None, _) => bail!("give --topic"),
    };
    let access = Access {
        url: ServiceUrl::parse(&format!("http://127.0.0.1:{port}")).map_err(anyhow::Error::msg)?,
        access_id,
        access_key: key.into(),
        security_token: None,
        project,
        topic,
        protobuf: true,
        compression: Compression::None,
        trust_all: false,
        route: Default::default(),
    };
    let target = access.target();
    act(&runtime, &Remote::new(access), action).with_context(|| target)?;
    Ok(ExitCode::SUCCESS)
}

fn start(arguments: Datahub, key: &str) -> anyhow::Result<Emulator> {
    let Datahub {
        port, access_id, project, topic, columns, shards, subscription, memory, ignore_clock, ..
    } = arguments;
    let options = Options {
        port,
        max_bytes: usize::from(memory) << 20,
        checks_clock: !ignore_clock,
        ..Options::new(&access_id, key)
    };
    let emulator = Emulator::start(options).with_context(|| format!("cannot listen on 127.0.0.1:{port}"))?;
    let mut lines = String::new();
    if let Some(topic) = topic {
        let project = project.to_string();
        let topic = topic.to_string();
        let schema = columns.unwrap_or(Schema::Blob);
        let (serializer, names) = match &schema {
            Schema::Tuple(columns) => {
                let names = Vec::from_iter(columns.iter().map(|column| column.name.as_str())).join(",");
                ("DELIMITED", Some(("serializer.fieldnames", names)))
            }
            Schema::Blob => ("BLOB", None),
        };
        (emulator.create_topic(&project, &topic, schema, shards))
            .and_then(|()| emulator.create_subscription(&project, &topic, &subscription.to_string()))
            .map_err(|refusal| anyhow::anyhow!("cannot create {project}/{topic}: {}", refusal.message))?;
        let common = [
            ("type", "datahub".to_owned()),
            ("datahub.endPoint", emulator.url()),
            ("datahub.accessId", access_id.clone()),
            ("datahub.accessKey", format!("${{env:{KEY_VARIABLE}}}")),
            ("datahub.project", project),
            ("datahub.topic", topic),
            ("serializer", serializer.to_owned()),
        ];
        lines += &format!("# Lines to paste. Set {KEY_VARIABLE} to the key where the agent runs.\n");
        for (component, own) in
            [("sinks.k1", names), ("sources.r1", Some(("datahub.subId", subscription.to_string())))]
        {
            for (key, value) in common.iter().chain(&own) {
                lines += &format!("a1.{component}.{key} = {}\n", printable(value));
            }
            lines.push('\n');
        }
    }
    let url = emulator.url();
    writeln!(io::stdout(), "{lines}# The DataHub emulator listens at {url} until it is interrupted.")?;
    Ok(emulator)
}

async fn until_signal() -> anyhow::Result<()> {
    let mut terminate = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    tokio::select! {
        interrupted = tokio::signal::ctrl_c() => Ok(interrupted?),
        _ = terminate.recv() => Ok(()),
    }
}

fn act(runtime: &tokio::runtime::Runtime, remote: &Remote, action: Action) -> anyhow::Result<()> {
    let mut out = io::BufWriter::new(io::stdout());
    match action {
        Action::Read => runtime.block_on(remote.read(|line| writeln!(out, "{line}")))?,
        Action::Write { shard } => {
            let mut lines = io::stdin().lock().split(b'\n');
            let mut written = 0;
            loop {
                let batch: Vec<_> = lines.by_ref().take(WRITE_BATCH).collect::<io::Result<_>>()?;
                if batch.is_empty() {
                    break writeln!(out, "wrote {}", counted(written as u64, "record"))?;
                }
                runtime.block_on(remote.write(&batch, written, shard))?;
                written += batch.len();
            }
        }
        Action::Split { shard } => runtime.block_on(remote.split(shard))?,
        Action::Merge { shard, adjacent } => runtime.block_on(remote.merge(shard, adjacent))?,
        Action::Inject { fault } => runtime.block_on(remote.set_fault(Some(fault)))?,
        Action::Heal => runtime.block_on(remote.set_fault(None))?,
    }
    Ok(out.flush()?)
}
