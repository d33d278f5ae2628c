//! Reads a GoldenGate trail, and makes the events that its Flume or Kafka handler would.
//!
//! `follow` reads and puts, `checkpoint` saves how far that is safe, and `rewind` moves the position.

mod checkpoint;
mod follow;
mod rewind;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;

use self::checkpoint::Checkpoint;
use super::{Context, Source};
use crate::cdc::TrailOffset;
use crate::cdc::handler::{self, HandlerContext, HandlerPlan, HandlerType, Style, StyleSettings};
use crate::cdc::params::{Replicat, Report};
use crate::cdc::trail::Trail;
use crate::config::{BatchSize, Checked, Resource, Section, Spec, Type, key, nested, settings};
use crate::fault::Fault;

pub const TYPE: Type<dyn Source> = Type {
    name: "trail",
    classes: &[],
    about: "Reads a GoldenGate trail. From `mode` on, its keys are those of a handler's file. See [GoldenGate](goldengate.md).",
    settings: &[
        nested().of::<Settings>(""),
        Spec { nested: handler::SPECS, ..nested() },
        nested().of::<StyleSettings>(""),
    ],
    check,
};

/// How often the lag is measured.
const SURVEY_INTERVAL: Duration = Duration::from_secs(1);

settings! {
    struct Settings {
        /// The path of the trail's files without their sequence numbers, such as `dirdat/tr`.
        prefix: PathBuf = key("trail"),
        /// A Replicat's parameter file, for its maps, filters, groups and definitions. Without it, every operation is delivered.
        parameters: Option<PathBuf> = key("parameterFile"),
        /// Where the position is saved. The default is in the agent's state directory.
        position_file: Option<PathBuf> = key("positionFile"),
        /// Where to begin if no position is saved, as a file's number and an offset: `3/2210`. The default is the oldest file.
        start: Option<TrailOffset> = key("startAt"),
        /// Finishes at the end of the trail, and does not wait for more.
        until_end: bool = key("untilEnd").default("false"),
        /// Most events in one put.
        batch_size: BatchSize = key("batchSize").default("100"),
        /// Whose headers events get: `flume`, or `kafka` for `topic` and `key`.
        handler: HandlerType = key("handler").default("flume"),
    }
}

pub struct TrailSource {
    pub trail: Trail,
    pub handler: Arc<HandlerPlan>,
    /// Names the position file in the state directory, unless that is given.
    pub name: String,
    pub position_file: Option<PathBuf>,
    pub start: Option<TrailOffset>,
    pub until_end: bool,
    pub batch_size: usize,
}

fn check(section: &mut Section) -> Checked<Arc<dyn Source>> {
    let (settings, style) = (section.read::<Settings>(), Style::check(section));
    let Settings { prefix, parameters, position_file, start, until_end, batch_size, handler } = settings?;
    let style = style?;
    let replicat = match parameters {
        Some(path) => section.read_other(|findings| Replicat::read(&path, findings))?,
        None => Replicat::everything(section.name()),
    };
    if let Some(other) = position_file.as_ref().and_then(|path| section.claim(Resource::positions(path))) {
        return Err(section.error("positionFile", format!("is also that of `{other}`")));
    }
    let handler_context =
        HandlerContext { kind: handler, replicat: replicat.into(), style, max_request_bytes: None };
    let handler = HandlerPlan::check(section, handler_context)?.into();
    let name = section.name().to_owned();
    Ok(Arc::new(TrailSource {
        trail: Trail::new(&prefix),
        handler,
        name,
        position_file,
        start,
        until_end,
        batch_size: batch_size.0,
    }))
}

#[async_trait]
impl Source for TrailSource {
    fn target(&self) -> String {
        self.trail.to_string()
    }

    async fn run(self: Arc<Self>, context: Context) -> Result<(), Fault> {
        let own_file = || {
            context.trackers.state_file(&format!(
                "trail-{}-{}.json",
                self.name.replace('/', "_"),
                self.trail.stem().display()
            ))
        };
        let path = self.position_file.clone().unwrap_or_else(own_file);
        let key = format!("trail {} in {}", self.trail, path.display());
        let checkpoint = tokio::task::block_in_place(|| {
            context.trackers.resume(key, &context.probe, || Checkpoint::load(self.trail.clone(), path))
        })?;
        checkpoint.begin_at(self.start);
        let (source, shared) = (self.clone(), checkpoint.clone());
        tokio::select! {
            ended = context.clone().on_thread(move |context| follow::run(&source, &shared, &context)) => ended,
            never = self.keep_surveying(&checkpoint, &context) => never,
        }
    }
}

impl TrailSource {
    /// Apart from the reader, so that the lag still grows while that waits for room.
    async fn keep_surveying<T>(&self, checkpoint: &Arc<Checkpoint>, context: &Context) -> T {
        let started = (Instant::now(), checkpoint.operations());
        let mut last = started;
        loop {
            let surveyed = checkpoint.clone();
            let _ = tokio::task::spawn_blocking(move || surveyed.survey()).await;
            let now = (Instant::now(), checkpoint.operations());
            let is_due = self.handler.replicat.report.is_some_and(|report| match report {
                Report::Records(count) => now.1 / count > last.1 / count,
                Report::Interval(interval) => now.0 - last.0 >= interval,
            });
            if is_due {
                let [overall, lately] = [started, last]
                    .map(|(time, count)| (now.1 - count) as f64 / (now.0 - time).as_secs_f64());
                tracing::info!(
                    "{} has read {} operations; {overall:.0} a second, and {lately:.0} since the last report",
                    context.probe,
                    now.1
                );
                last = now;
            }
            tokio::time::sleep(SURVEY_INTERVAL).await;
        }
    }
}
