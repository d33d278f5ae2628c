//! Does the job of NiFi's ExecuteFlumeSink, for its stock processors.

mod input;
mod once;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::builder::RangedI64ValueParser;
use clap::value_parser;

use self::input::Packing;
use super::launch::{self, RunOptions};
use crate::agent::plan::{Configuration, Dialect, Location, LoneSink};
use crate::config::SystemProperties;
use crate::source::flowfile::FlowFileOptions;
use crate::wire::stream::Endpoint;

const TIMEOUT: Duration = Duration::from_secs(30);
/// InvokeHTTP waits 15 seconds for an answer, unless it is told otherwise.
const LISTENING_TIMEOUT: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Arguments {
    /// The sink's type, such as hdfs, or the name of its Java class.
    #[arg(long, value_name = "TYPE")]
    sink_type: String,
    /// The first part of the sink's keys.
    #[arg(long, value_name = "NAME", default_value = "tier1", value_parser = name)]
    agent_name: String,
    /// The part of the sink's keys that follows `sinks`.
    #[arg(long, value_name = "NAME", default_value = "sink-1", value_parser = name)]
    sink_name: String,
    /// The sink's keys, one a line, without `type` and `channel`.
    #[arg(long, value_name = "FILE")]
    flume_configuration: Option<PathBuf>,
    /// An attribute of every FlowFile that has none of this name.
    #[arg(long = "attribute", value_name = "KEY=VALUE", value_parser = attribute)]
    attributes: Vec<(String, String)>,
    /// Each is one FlowFile or a FlowFile v3 stream. Without any, standard input is.
    #[arg(value_name = "FILE", conflicts_with = "listen")]
    files: Vec<PathBuf>,
    /// What an input is.
    #[arg(long, value_enum, default_value_t, conflicts_with = "listen")]
    format: Packing,
    /// Stays up as an agent, and takes FlowFiles by HTTP.
    #[arg(long, value_name = "HOST:PORT", value_parser = endpoint)]
    pub listen: Option<Endpoint>,
    /// Seconds after which FlowFiles that are not delivered have failed [default: 30, or 10 with --listen]
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u32).range(1..))]
    timeout: Option<u32>,
    /// The largest content of a FlowFile.
    #[arg(long, value_name = "BYTES", default_value_t = 64 << 20, value_parser = byte_limit())]
    max_flowfile_bytes: u32,
    /// Most bytes of all the FlowFiles that are held at once.
    #[arg(long, value_name = "BYTES", default_value_t = 256 << 20, value_parser = byte_limit())]
    max_total_bytes: u32,
    #[command(flatten, next_help_heading = "With --listen, and --state-dir always")]
    options: RunOptions,
}

pub fn run(arguments: Arguments, system: SystemProperties) -> anyhow::Result<ExitCode> {
    let Arguments { sink_type, sink_name, listen, options, .. } = arguments;
    let default_timeout = if listen.is_some() { LISTENING_TIMEOUT } else { TIMEOUT };
    let intake = FlowFileOptions {
        attributes: arguments.attributes.into_iter().collect(),
        max_flowfile_bytes: arguments.max_flowfile_bytes as usize,
        max_total_bytes: arguments.max_total_bytes as usize,
        timeout: arguments.timeout.map_or(default_timeout, |seconds| Duration::from_secs(seconds.into())),
    };
    let configuration = Configuration {
        agent: arguments.agent_name,
        files: arguments.flume_configuration.into_iter().map(Location::File).collect(),
        system,
        dialect: Dialect::LoneSink(LoneSink {
            sink_type,
            sink_name,
            intake: intake.clone(),
            listen: listen.clone(),
        }),
    };
    if listen.is_some() {
        return launch::run(configuration, Some(POLL_INTERVAL), &options);
    }
    let files = arguments.files;
    let packing = arguments.format;
    let limits = intake.clone();
    once::run(&configuration, intake, &options, move || input::read(&files, packing, &limits))
        // As text, since other commands take a broken pipe for success.
        .map_err(|error| anyhow::anyhow!("{error:#}"))
}

fn byte_limit() -> RangedI64ValueParser<u32> {
    value_parser!(u32).range(1..=1 << 30)
}

fn name(text: &str) -> Result<String, &'static str> {
    let is_name = !text.is_empty() && !text.contains(|c: char| c == '.' || c.is_whitespace());
    is_name.then(|| text.to_owned()).ok_or("a name has no dot and no blank")
}

fn attribute(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) =
        text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("write it as KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

fn endpoint(text: &str) -> Result<Endpoint, &'static str> {
    let parts = text.rsplit_once(':').filter(|(host, _)| !host.is_empty());
    let endpoint = parts.and_then(|(host, port)| Some(Endpoint::new(host, port.parse().ok()?)));
    endpoint.ok_or("write it as HOST:PORT, such as 127.0.0.1:8081")
}
