//! The agent's log. A stuck disk or pipe loses lines of it, and never slows delivery.

use std::fmt::{self, Write as _};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context as _;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use parking_lot::Mutex;
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_appender::non_blocking::{NonBlocking, NonBlockingBuilder, WorkerGuard};
use tracing_appender::rolling::{RollingFileAppender, Rotation};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::config::SystemProperties;
use crate::secrets;
use crate::sink::EVENT_LOG_TARGET;
use crate::status::{RecentLog, Severity};
use crate::text::printable;

const QUEUED_LINES: usize = 4096;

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
    /// One file a day, of which the newest `keep` stay.
    Files {
        directory: PathBuf,
        name: String,
        keep: usize,
        errors_to_stderr: bool,
    },
}

/// Dropping the guards writes out what is queued.
pub fn start(
    level: LevelFilter,
    destination: Destination,
    zone: TimeZone,
    recent_log: Arc<RecentLog>,
) -> anyhow::Result<Vec<WorkerGuard>> {
    let (writer, errors_to_stderr): (Box<dyn Write + Send>, _) = match destination {
        Destination::Stderr => (Box::new(io::stderr()), false),
        Destination::Files { directory, name, keep, errors_to_stderr } => {
            let files = RollingFileAppender::builder()
                .rotation(Rotation::DAILY)
                .filename_prefix(name)
                .max_log_files(keep);
            let cannot = || format!("cannot write the log in {}", directory.display());
            std::fs::create_dir_all(&directory).with_context(cannot)?;
            (Box::new(files.build(&directory).with_context(cannot)?), errors_to_stderr)
        }
    };
    let direct = SharedWriter(Arc::new(Mutex::new(writer)));
    let builder = || NonBlockingBuilder::default().buffered_lines_limit(QUEUED_LINES);
    let (queued, guard) = builder().finish(direct.clone());
    let (errors, errors_guard) = errors_to_stderr.then(|| builder().finish(io::stderr())).unzip();
    let lines = Lines { queued, direct, errors, zone, recent_log };
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(lines.with_filter(level)))?;
    Ok([guard].into_iter().chain(errors_guard).collect())
}

#[derive(Clone)]
struct SharedWriter(Arc<Mutex<Box<dyn Write + Send>>>);

impl Write for SharedWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.lock().write_all(line).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.lock().flush()
    }
}

struct Lines {
    queued: NonBlocking,
    /// For the logger sink, whose lines are the events themselves and so must not be dropped.
    direct: SharedWriter,
    errors: Option<NonBlocking>,
    zone: TimeZone,
    recent_log: Arc<RecentLog>,
}

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event, _: Context<S>) {
        let mut message = String::new();
        event.record(&mut |_: &Field, value: &dyn fmt::Debug| {
            write!(message, "{value:?}").unwrap_or_default()
        });
        let level = event.metadata().level();
        let is_event = event.metadata().target() == EVENT_LOG_TARGET;
        if !is_event {
            secrets::mask_in_place(&mut message);
        }
        let now = Timestamp::now();
        let severity = severity(*level);
        self.recent_log.record(now, severity, &message, is_event);
        let time = now.to_zoned_datetime(self.zone.clone());
        // The logger sink escapes its own text, and its dumps have several rows.
        let message = if is_event { message.as_str().into() } else { printable(&message) };
        let line = format!("{} {level:5} {message}\n", time.strftime("%Y-%m-%d %H:%M:%S%.3f"));
        // A log that cannot be written has nowhere to say so.
        let _ = if is_event {
            self.direct.clone().write(line.as_bytes())
        } else {
            self.queued.clone().write(line.as_bytes())
        };
        if let (Some(errors), &Level::ERROR) = (&self.errors, level) {
            let _ = errors.clone().write(line.as_bytes());
        }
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

/// Writes a line to standard error, which may have been closed.
pub fn print_error(line: impl fmt::Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&secrets::mask(&line.to_string())));
}

pub fn print_errors(lines: impl IntoIterator<Item = impl fmt::Display>) {
    for line in lines {
        print_error(line);
    }
}
