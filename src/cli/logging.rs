//! The agent's log, and standard error.

use std::fmt::{self, Write as _};
use std::io::{self, Write};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

use anyhow::Context as _;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use super::log_files::{LogFiles, LogWriter};
use super::output::Output;
use super::panics;
use crate::config::SystemProperties;
use crate::fault::Fault;
use crate::secrets;
use crate::sink::{self, EventLog};
use crate::status::{self, PLUGIN_EVENTS, PLUGIN_LINES, RecentLog, Severity};
use crate::text::printable;

/// The target of lines that someone has asked for, and that no level keeps out.
pub const EVERY_LEVEL: &str = "every level";
/// How long a start waits to learn whether the log's file can be opened.
const OPEN_TIMEOUT: Duration = Duration::from_secs(2);

/// Present once nothing may wait for standard error.
static STDERR: OnceLock<Arc<Output>> = OnceLock::new();

/// What `-Dflume.root.logger=LEVEL,appender` asks for.
pub struct RootLogger {
    pub level: LevelFilter,
    pub to_console: bool,
}

impl From<&SystemProperties> for RootLogger {
    fn from(system: &SystemProperties) -> Self {
        let setting = system.get("flume.root.logger").unwrap_or_default().to_ascii_lowercase();
        let words: Vec<_> = setting.split(',').map(str::trim).collect();
        let level = match words[0] {
            "all" => LevelFilter::TRACE,
            "fatal" => LevelFilter::ERROR,
            "" => LevelFilter::INFO,
            word => word.parse().unwrap_or(LevelFilter::INFO),
        };
        Self { level, to_console: words.contains(&"console") }
    }
}

pub enum Destination {
    Stderr,
    Files { files: LogFiles, errors_to_stderr: bool },
}

/// Dropping it writes out what is queued for the files.
pub struct LogGuard(Option<Arc<Output>>);

impl Drop for LogGuard {
    fn drop(&mut self) {
        if let Some(files) = &self.0 {
            files.close();
        }
    }
}

pub fn start(
    level: LevelFilter,
    destination: Destination,
    zone: TimeZone,
    recent_log: Arc<RecentLog>,
) -> anyhow::Result<LogGuard> {
    let stderr = queue_stderr()?;
    status::set_log_zone(zone.clone());
    let (log, guard) = match destination {
        Destination::Stderr => {
            let place = "standard error".into();
            (Log { output: stderr, place, errors: None, zone, recent_log }, LogGuard(None))
        }
        Destination::Files { files, errors_to_stderr } => {
            let place = format!("the log in {}", files.directory.display());
            try_to_open(files.clone()).with_context(|| format!("cannot write {place}"))?;
            let output = Output::start(LogWriter::new(files))?;
            let guard = LogGuard(Some(output.clone()));
            (Log { output, place, errors: errors_to_stderr.then_some(stderr), zone, recent_log }, guard)
        }
    };
    sink::set_event_log(log.clone());
    let filter = Targets::new()
        .with_default(level)
        .with_targets([(EVERY_LEVEL, Level::INFO), (PLUGIN_EVENTS, Level::INFO)]);
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(log.with_filter(filter)))?;
    panics::log_from_now_on();
    Ok(guard)
}

/// A wrong directory is an error. One that hangs does not keep the agent from running.
fn try_to_open(files: LogFiles) -> io::Result<()> {
    let (finish, finished) = mpsc::channel();
    std::thread::Builder::new().spawn(move || finish.send(files.open().map(drop)))?;
    finished.recv_timeout(OPEN_TIMEOUT).unwrap_or(Ok(()))
}

#[derive(Clone)]
struct Log {
    output: Arc<Output>,
    /// Where the output goes, for a fault.
    place: String,
    /// Where errors go as well.
    errors: Option<Arc<Output>>,
    zone: TimeZone,
    recent_log: Arc<RecentLog>,
}

impl Log {
    /// What comes before the message.
    fn head(&self, now: Timestamp, level: Level) -> String {
        let time = now.to_zoned_datetime(self.zone.clone());
        format!("{} {level:5} ", time.strftime("%Y-%m-%d %H:%M:%S%.3f"))
    }
}

impl<S: Subscriber> Layer<S> for Log {
    fn on_event(&self, event: &Event, _: Context<S>) {
        let mut message = String::new();
        event.record(&mut |_: &Field, value: &dyn fmt::Debug| {
            write!(message, "{value:?}").unwrap_or_default()
        });
        secrets::mask_in_place(&mut message);
        let level = *event.metadata().level();
        let now = Timestamp::now();
        let is_of_plugin = [PLUGIN_LINES, PLUGIN_EVENTS].contains(&event.metadata().target());
        self.recent_log.record(now, severity(level), &message, is_of_plugin);
        let line = format!("{}{}\n", self.head(now, level), printable(&message));
        if let (Some(errors), Level::ERROR) = (&self.errors, level) {
            errors.queue(line.clone());
        }
        self.output.queue(line);
    }
}

impl EventLog for Log {
    fn write(&self, dumps: &[String]) -> Result<(), Fault> {
        let now = Timestamp::now();
        let head = self.head(now, Level::INFO);
        let lines: String = dumps.iter().flat_map(|dump| [head.as_str(), dump, "\n"]).collect();
        self.output.write(&lines).map_err(|error| Fault::io("write to", &self.place, &error))?;
        for dump in dumps {
            self.recent_log.record(now, Severity::Info, dump, true);
        }
        Ok(())
    }
}

fn severity(level: Level) -> Severity {
    match level {
        Level::ERROR => Severity::Error,
        Level::WARN => Severity::Warning,
        Level::INFO => Severity::Info,
        _ => Severity::Debug,
    }
}

/// From here on, no line waits for standard error. The process must end with [`close_stderr`].
pub fn queue_stderr() -> anyhow::Result<Arc<Output>> {
    if let Some(output) = STDERR.get() {
        return Ok(output.clone());
    }
    let output = Output::start(io::stderr()).context("cannot start threads")?;
    Ok(STDERR.get_or_init(|| output).clone())
}

pub fn close_stderr() {
    if let Some(output) = STDERR.get() {
        output.close();
    }
}

/// Writes a line to standard error, which may have been closed.
pub fn print_error(line: impl fmt::Display) {
    let line = format!("{}\n", printable(&secrets::mask(&line.to_string())));
    match STDERR.get() {
        Some(output) => output.queue(line),
        None => _ = io::stderr().write_all(line.as_bytes()),
    }
}

pub fn print_errors(lines: impl IntoIterator<Item = impl fmt::Display>) {
    for line in lines {
        print_error(line);
    }
}
