//! Reads a GoldenGate trail, and makes the events that its Flume or Kafka handler would.
//!
//! `follow` reads and puts, `position_file` saves how far that is safe, and `seek` finds where a reset goes.
//! `trials` picks the events that go alone, and `manifest` counts operations once they are safe.
//! `origins` tells the events of one reading from those of another trail or handler.

mod follow;
mod manifest;
mod origins;
mod plan;
mod position_file;
mod seek;
mod trials;

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;

use self::plan::Settings;
pub use self::plan::TrailSource;
use self::position_file::PositionFile;
pub use self::trials::Doubt;
use super::{Context, Source};
use crate::cdc::handler::{self, StyleSettings};
use crate::cdc::params::Report;
use crate::checkpoint::{Checkpoint, Claim, ClaimRequest, StateKind};
use crate::config::{Spec, Type, nested};
use crate::fault::Fault;
use crate::task::blocking;

pub const TYPE: Type<dyn Source> = Type {
    name: "trail",
    classes: &[],
    about: "Reads a GoldenGate trail. From `mode` on, its keys are those of a handler's file. See [GoldenGate](goldengate.md).",
    settings: &[
        nested().of::<Settings>(""),
        Spec { nested: handler::SPECS, ..nested() },
        nested().of::<StyleSettings>(""),
    ],
    check: |section| Ok(Arc::new(plan::check(section)?)),
};

const LAG_INTERVAL: Duration = Duration::from_secs(1);

#[async_trait]
impl Source for TrailSource {
    fn can_read_again(&self) -> bool {
        true
    }

    fn target(&self) -> String {
        self.trail.to_string()
    }

    async fn run(self: Arc<Self>, context: Context) -> Result<(), Fault> {
        let source = self.clone();
        let own = context.clone();
        let checkpoint = blocking(move || source.open_checkpoint(&own)).await?;
        let source = self.clone();
        let shared = checkpoint.clone();
        tokio::select! {
            ended = context.clone().on_thread(move |context| follow::run(&source, &shared, &context)) => ended,
            never = self.keep_measuring_lag(&checkpoint, &context) => never,
        }
    }
}

impl TrailSource {
    fn open_checkpoint(&self, context: &Context) -> Result<Arc<Checkpoint<PositionFile>>, Fault> {
        let Context { probe, checkpoints, .. } = context;
        let request = |path| ClaimRequest {
            path,
            kind: StateKind::ExclusiveFile,
            is_default: false,
            target: self.target(),
        };
        let claim = self.position_file.as_deref().map(|path| checkpoints.owners.claim(probe, request(path)));
        let claim = claim.transpose()?;
        let own_name = format!("trail-{}-{}.json", self.name.replace('/', "_"), self.trail.stem().display());
        let path = self.position_file.clone().unwrap_or_else(|| checkpoints.state_dir().join(&own_name));
        let identity =
            format!("trail {} in {}", self.trail, claim.as_ref().map_or(own_name, Claim::identity));
        let checkpoint = checkpoints
            .open(probe, identity, |inputs| PositionFile::load(self.trail.clone(), path, claim, inputs))?;
        checkpoint.input.lock().detail.start = self.start;
        // A missing file means that the user wants all anew, so a kill must not leave it missing.
        if checkpoint.is_missing() {
            // The saver shows a failure.
            let _ = checkpoint.save();
        }
        Ok(checkpoint)
    }

    /// Apart from the reader, so that the lag still grows while that waits for room.
    async fn keep_measuring_lag<T>(&self, positions: &PositionFile, context: &Context) -> T {
        let sample = || Sample { at: Instant::now(), operations: context.probe.operations() };
        let started = sample();
        let mut last = started;
        loop {
            let trail = self.trail.clone();
            // The reader reports a directory that cannot be listed.
            let files = blocking(move || trail.files().unwrap_or_default()).await;
            positions.input.lock().detail.files = files;
            let now = sample();
            let is_due = self.handler.replicat.report.is_some_and(|report| match report {
                Report::Records(count) => now.operations / count > last.operations / count,
                Report::Interval(interval) => now.at - last.at >= interval,
            });
            if is_due {
                let [overall, lately] = [started, last]
                    .map(|then| (now.operations - then.operations) as f64 / (now.at - then.at).as_secs_f64());
                tracing::info!(
                    "{} has read {} operations; {overall:.0} a second, and {lately:.0} since the last report",
                    context.probe,
                    now.operations
                );
                last = now;
            }
            tokio::time::sleep(LAG_INTERVAL).await;
        }
    }
}

#[derive(Clone, Copy)]
struct Sample {
    at: Instant,
    operations: u64,
}
