//! Writes events to a local file, and starts a new one at intervals.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use tokio::sync::{Mutex, oneshot};
use tokio::time::Instant;

use super::avro_schema::{self, Failure};
use super::file_system::{FileSystems, Login};
use super::{Outcome, Rejection, Sink, SinkContext, SinkPlan};
use crate::channel::BatchLimits;
use crate::config::{BatchSize, Seconds, Settings, SystemProperties, Type, choice, key, nested, settings};
use crate::event::{Batch, Event, Headers};
use crate::fault::{Fault, FaultContext};
use crate::format::{Encoder, PrefixedSerializerSettings, SchemaSource, Serializer};
use crate::status::Probe;

pub const TYPE: Type<dyn SinkPlan> = Type {
    name: "file_roll",
    classes: &["org.apache.flume.sink.RollingFileSink"],
    about: "Writes events to files in a local directory. A batch is acknowledged once it is written; files are synced when they roll.",
    settings: FileRoll::SPECS,
    check: |section| {
        let (settings, system): (FileRoll, _) = (section.read()?, section.system().clone());
        let serializer = settings.serializer.clone().check(section)?;
        Ok(Arc::new(Plan { settings, serializer, zone: system.time_zone(), system }))
    },
};

/// Batches in flight. Those that gather during one write share the next trip to the writing thread,
/// which costs more than writing a small batch does.
const WINDOW: usize = 16;

settings! {
    struct FileRoll {
        /// Where the files go. It is created if need be.
        directory: PathBuf = key("sink.directory"),
        /// Seconds between files; 0 never rolls.
        roll_interval: Seconds = key("sink.rollInterval").default("30"),
        /// Most events in one write.
        batch_size: BatchSize = key("sink.batchSize").default("100"),
        serializer: PrefixedSerializerSettings = nested(),
        /// `DEFAULT` names files by the sink's start in epoch milliseconds, `ROLLTIME` by the local time of each.
        naming: Naming = key("sink.pathManager").default("DEFAULT"),
        /// Begins each file name.
        prefix: Option<String> = key("sink.pathManager.prefix"),
        /// Ends each file name, after a dot.
        extension: Option<String> = key("sink.pathManager.extension"),
    }
}

#[derive(Clone, Copy, Debug)]
enum Naming {
    StartTime,
    RollTime,
}

choice!(Naming {
    "DEFAULT" | "org.apache.flume.formatter.output.DefaultPathManager$Builder" => Self::StartTime,
    "ROLLTIME" | "org.apache.flume.formatter.output.RollTimePathManager$Builder" => Self::RollTime,
});

#[derive(Clone)]
struct Plan {
    settings: FileRoll,
    serializer: Serializer,
    system: SystemProperties,
    zone: TimeZone,
}

impl SinkPlan for Plan {
    fn target(&self) -> String {
        self.settings.directory.display().to_string()
    }

    fn batch_limits(&self) -> BatchLimits {
        BatchLimits::up_to(self.settings.batch_size.0)
    }

    fn build(&self, SinkContext { probe, .. }: SinkContext) -> Box<dyn Sink> {
        let series = Timestamp::now().as_millisecond().to_string();
        let writer = Writer {
            plan: self.clone(),
            probe,
            series,
            number: 0,
            open: None,
            buffer: Vec::new(),
            failure: None,
        };
        let writer = Arc::new(Mutex::new(writer));
        Box::new(FileRollSink { plan: self.clone(), writer, waiting: Arc::default(), next_roll: None })
    }
}

type Waiting = (Batch, oneshot::Sender<Outcome>);

struct FileRollSink {
    plan: Plan,
    writer: Arc<Mutex<Writer>>,
    /// Bounded by the window.
    waiting: Arc<parking_lot::Mutex<Vec<Waiting>>>,
    next_roll: Option<Instant>,
}

impl FileRollSink {
    /// Runs a step off the async threads. The lock makes it wait for one that was abandoned.
    fn with_writer<T, F>(&self, step: F) -> impl Future<Output = Result<T, Fault>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&mut Writer) -> io::Result<T> + Send + 'static,
    {
        let (writer, target) = (self.writer.clone(), self.plan.target());
        async move {
            let mut writer = writer.lock_owned().await;
            let done = tokio::task::spawn_blocking(move || step(&mut writer)).await;
            done.unwrap_or_else(|error| Err(error.into())).context("write to", target)
        }
    }
}

#[async_trait]
impl Sink for FileRollSink {
    async fn prepare(&mut self) -> Result<(), Fault> {
        let roll = self.next_roll.take_if(|at| *at <= Instant::now()).is_some();
        let interval = self.plan.settings.roll_interval.unless_zero();
        self.next_roll = self.next_roll.or(interval.map(|interval| Instant::now() + interval));
        self.with_writer(move |writer| {
            if roll {
                writer.finish_file("rollInterval")?;
            }
            fs::create_dir_all(&writer.plan.settings.directory)
        })
        .await
    }

    fn deliver(&mut self, batch: Batch) -> BoxFuture<'static, Outcome> {
        let (reply, outcome) = oneshot::channel();
        let mut waiting = self.waiting.lock();
        waiting.push((batch, reply));
        if waiting.len() == 1 {
            let waiting = self.waiting.clone();
            tokio::spawn(self.with_writer(move |writer| {
                let gathered = std::mem::take(&mut *waiting.lock());
                writer.write_each(gathered);
                Ok(())
            }));
        }
        let panicked = Fault::new("write to", self.plan.target(), "the sink has a bug; see standard error");
        Box::pin(async { outcome.await.unwrap_or_else(|_| Err(panicked).into()) })
    }

    /// If events can be rejected the runner may give back later batches, which must not be written yet.
    fn window(&self) -> usize {
        if self.plan.serializer.schema_source(&Headers::default()) == Ok(None) { WINDOW } else { 1 }
    }

    async fn expired(&mut self) {
        match self.next_roll {
            Some(at) => tokio::time::sleep_until(at).await,
            None => std::future::pending().await,
        }
    }

    async fn close(&mut self) {
        self.waiting.lock().clear();
        let finish = |writer: &mut Writer| {
            let reason = if writer.failure.take().is_some() { "fault" } else { "stop" };
            writer.finish_file(reason)
        };
        if let Err(fault) = self.with_writer(finish).await {
            tracing::warn!("{fault}");
        }
    }
}

struct Writer {
    plan: Plan,
    probe: Arc<Probe>,
    /// The part of the name that files share, and the number of the last file with it.
    series: String,
    number: u64,
    open: Option<OpenFile>,
    buffer: Vec<u8>,
    /// It fails every later batch until the sink is closed, so that none overtakes the one to be retried.
    failure: Option<Fault>,
}

struct OpenFile {
    file: File,
    path: PathBuf,
    /// The end of the last whole batch.
    length: u64,
    encoder: Encoder,
    schema: Option<SchemaSource>,
}

impl Writer {
    /// Answers at the end, so that the runner is woken once.
    fn write_each(&mut self, gathered: Vec<Waiting>) {
        let outcomes = Vec::from_iter(gathered.into_iter().map(|(batch, reply)| (self.write(&batch), reply)));
        for (outcome, reply) in outcomes {
            drop(reply.send(outcome));
        }
    }

    fn write(&mut self, batch: &Batch) -> Outcome {
        if let Some(fault) = &self.failure {
            return Err(fault.clone()).into();
        }
        let (serializer, events) = (self.plan.serializer.clone(), batch.iter().collect::<Vec<_>>());
        let (mut outcome, mut start) = (Outcome::default(), 0);
        for run in
            events.chunk_by(|a, b| serializer.schema_source(a.headers) == serializer.schema_source(b.headers))
        {
            let written = match serializer.schema_source(run[0].headers) {
                Ok(schema) => self.write_run(run, schema.map(|source| source.owned())),
                Err(reason) => Err(Failure::OfEvents(reason.into())),
            };
            match written {
                Ok(()) => {}
                Err(Failure::OfEvents(reason)) => {
                    outcome.rejected.extend((start..start + run.len()).map(|index| Rejection {
                        index,
                        reason: reason.clone(),
                        ..Rejection::default()
                    }))
                }
                Err(Failure::Fault(error)) => {
                    let rest = start..events.len();
                    outcome.retry = Some((vec![rest], Fault::io("write to", self.plan.target(), &error)));
                    break;
                }
            }
            start += run.len();
        }
        self.failure = outcome.retry.as_ref().map(|(_, fault)| fault.clone());
        outcome
    }

    /// Writes events that have the same schema, or need none.
    fn write_run(&mut self, events: &[Event], schema: Option<SchemaSource>) -> Result<(), Failure> {
        if !self.append(events, &schema)? {
            self.probe.announce("found its file deleted, and begins a new one");
            self.finish_file("deletion")?;
            if !self.append(events, &schema)? {
                return Err(io::Error::other("the file was deleted as it was written").into());
            }
        }
        Ok(())
    }

    /// Writes the events whole or not at all. Tells whether the file still has a name afterwards.
    fn append(&mut self, events: &[Event], schema: &Option<SchemaSource>) -> Result<bool, Failure> {
        let open = match self.open.take_if(|open| open.schema == *schema) {
            Some(open) => open,
            None => self.begin_file(schema.clone())?,
        };
        let open = self.open.insert(open);
        // Someone may have emptied the file, and writing at our old offset would leave a hole.
        open.length = open.file.metadata()?.len();
        self.buffer.clear();
        self.buffer.shrink_to(1 << 20);
        if open.length == 0 {
            self.buffer.extend_from_slice(open.encoder.head());
        }
        open.encoder.write(events.iter().copied(), &mut self.buffer)?;
        if let Err(error) = open.file.write_all_at(&self.buffer, open.length) {
            open.file.set_len(open.length)?;
            return Err(error.into());
        }
        open.length += self.buffer.len() as u64;
        Ok(open.file.metadata()?.nlink() > 0)
    }

    fn begin_file(&mut self, schema: Option<SchemaSource>) -> Result<OpenFile, Failure> {
        let file_systems =
            FileSystems::new(self.plan.system.clone(), Login::default(), avro_schema::FETCH_TIMEOUT);
        let text = schema.as_ref().map(|source| avro_schema::load(source, &file_systems)).transpose()?;
        self.finish_file("schema")?;
        let (file, path) = self.create_file()?;
        Ok(OpenFile {
            file,
            path,
            length: 0,
            encoder: self.plan.serializer.begin_file(text.as_deref()),
            schema,
        })
    }

    fn create_file(&mut self) -> io::Result<(File, PathBuf)> {
        let FileRoll { directory, naming, prefix, extension, .. } = &self.plan.settings;
        fs::create_dir_all(directory)?;
        if let Naming::RollTime = naming {
            let now = Timestamp::now()
                .to_zoned_datetime(self.plan.zone.clone())
                .strftime("%Y%m%d%H%M%S")
                .to_string();
            if now != self.series {
                self.series = now;
                self.number = 0;
            }
        }
        let prefix = prefix.as_deref().unwrap_or_default();
        let extension = extension.as_ref().map(|extension| format!(".{extension}")).unwrap_or_default();
        loop {
            self.number += 1;
            let path = directory.join(format!("{prefix}{}-{}{extension}", self.series, self.number));
            match File::create_new(&path) {
                // Another sink writes to this directory, and started in the same instant.
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                created => {
                    let file = created?;
                    self.probe.count(|counters| counters.connections_opened += 1);
                    return Ok((file, path));
                }
            }
        }
    }

    fn finish_file(&mut self, reason: &str) -> io::Result<()> {
        let Some(OpenFile { file, path, length, .. }) = self.open.take() else { return Ok(()) };
        self.probe.count(|counters| counters.connections_closed += 1);
        if length > 0 {
            self.probe.closed_file(path.display(), reason);
            return file.sync_data();
        }
        // Retries on a full disk must not leave a trail of empty files.
        self.number -= 1;
        crate::files::if_present(fs::remove_file(path)).map(drop)
    }
}
