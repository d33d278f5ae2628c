//! Writes events to files in HDFS or on the local disk, under paths that the events decide.
//!
//! `plan` has the settings, `path_pattern` says where an event goes and `encoding` as which bytes. The
//! `writer` thread keeps one `bucket` for each place in use. Every open file has an entry in the
//! `journal`, from which the `recovery` thread finishes those that a fault or a kill left behind.

mod bucket;
mod encoding;
mod journal;
mod path_pattern;
mod plan;
mod recovery;
mod sorting;
mod writer;

#[cfg(test)]
mod tests;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, SyncSender, TrySendError};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
pub use plan::TYPE;
use tokio::sync::oneshot;

use self::journal::OpenFileJournal;
use self::plan::Plan;
use self::recovery::Recovery;
use self::writer::{Job, MAX_WINDOW, Writer};
use super::file_system::FileSystems;
use super::{Outcome, Sink, SinkContext, SinkPlan};
use crate::event::Batch;
use crate::fault::{Fault, FaultContext};
use crate::status::Probe;

/// How long a stop waits for leases that are being recovered.
const RECOVERY_TIMEOUT: Duration = Duration::from_secs(10);

/// What the writer and the recovery thread share.
struct Shared {
    plan: Plan,
    probe: Arc<Probe>,
    file_systems: FileSystems,
    journal: OpenFileJournal,
}

struct HdfsSink {
    plan: Plan,
    probe: Arc<Probe>,
    state_dir: PathBuf,
    window: Arc<AtomicUsize>,
    /// They end once these are dropped.
    threads: Option<(SyncSender<Job>, Recovery)>,
}

impl HdfsSink {
    fn new(plan: Plan, SinkContext { probe, state_dir }: SinkContext) -> Self {
        Self { plan, probe, state_dir, window: Arc::new(1.into()), threads: None }
    }

    fn start_threads(&self) -> io::Result<(SyncSender<Job>, Recovery)> {
        let shared = Arc::new(Shared {
            plan: self.plan.clone(),
            probe: self.probe.clone(),
            file_systems: self.plan.file_systems(),
            journal: OpenFileJournal::new(&self.state_dir, self.probe.name()),
        });
        let recovery = Recovery::start(shared.clone())?;
        let (jobs, inbox) = mpsc::sync_channel(2 * MAX_WINDOW);
        let writer = Writer::new(shared, recovery.clone(), self.window.clone());
        std::thread::Builder::new().name("hdfs-writer".into()).spawn(|| writer.run(inbox))?;
        Ok((jobs, recovery))
    }

    /// Queues a job at once, so that jobs keep the order of these calls.
    fn ask<T: Send + 'static>(
        &mut self,
        job: impl FnOnce(oneshot::Sender<T>) -> Job,
    ) -> BoxFuture<'static, Result<T, Fault>> {
        let (reply, answer) = oneshot::channel();
        let cause = match self.threads.as_ref().map(|(jobs, _)| jobs.try_send(job(reply))) {
            Some(Err(TrySendError::Full(_))) => "an earlier call has still not returned",
            Some(Ok(())) => "the sink has a bug; see standard error",
            Some(Err(TrySendError::Disconnected(_))) | None => {
                self.threads = None;
                "the sink is not open"
            }
        };
        let fault = Fault::new("write to", self.plan.target(), cause);
        Box::pin(async { answer.await.map_err(|_| fault) })
    }
}

#[async_trait]
impl Sink for HdfsSink {
    async fn prepare(&mut self) -> Result<(), Fault> {
        if self.threads.is_none() {
            self.threads = Some(self.start_threads().context("write to", self.plan.target())?);
        }
        self.ask(Job::Open).await?
    }

    fn deliver(&mut self, batch: Batch) -> BoxFuture<'static, Outcome> {
        let outcome = self.ask(|reply| Job::Write(batch, reply));
        Box::pin(async { outcome.await.unwrap_or_else(|fault| Err(fault).into()) })
    }

    fn window(&self) -> usize {
        self.window.load(Ordering::Relaxed)
    }

    async fn close(&mut self) {
        let was_healthy = self.ask(Job::Close).await == Ok(true);
        if let Some((_, recovery)) = self.threads.as_ref().filter(|_| was_healthy) {
            let _ = tokio::time::timeout(RECOVERY_TIMEOUT, recovery.done()).await;
        }
    }
}
