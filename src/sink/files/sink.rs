//! The async side of the writer: it starts the threads, and passes the runner's calls on to them.

use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, SyncSender, TrySendError};
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use tokio::sync::oneshot;

use super::file_system::FileSystems;
use super::journal::OpenFileJournal;
use super::plan::{FilePlan, MAX_WINDOW, Shared};
use super::predict;
use super::recovery::Recovery;
use super::serializers::Serializers;
use super::stored_origins::StoredOrigins;
use super::writer::{Job, Writer};
use crate::channel::BatchLimits;
use crate::event::{Batch, Event, SharedLedger};
use crate::fault::{Fault, FaultContext};
use crate::sink::{Deadlines, OriginStore, Outcome, Prediction, Sink, SinkContext, SinkPlan};
use crate::status::Probe;

/// How long a stop waits for leases that are being recovered.
const RECOVERY_TIMEOUT: Duration = Duration::from_secs(10);

impl SinkPlan for FilePlan {
    fn target(&self) -> String {
        self.target.clone()
    }

    fn batch_limits(&self) -> BatchLimits {
        BatchLimits::up_to(self.limits.batch_size)
    }

    fn deadlines(&self) -> Deadlines {
        self.limits.deadlines
    }

    fn origin_store(&self) -> OriginStore {
        if self.format.holds_nothing_back() { OriginStore::StateDirectory } else { OriginStore::None }
    }

    fn close_deadline(&self) -> Duration {
        self.limits.close_deadline
    }

    fn predict(&self, event: Event, probe: &Probe) -> Prediction {
        predict::predict(self, event, probe)
    }

    fn left_to_target(&self) -> Option<&'static str> {
        predict::left_to_target(self)
    }

    fn build(&self, SinkContext { probe, state_dir }: SinkContext) -> Box<dyn Sink> {
        let window = Arc::new(1.into());
        let serializers = Serializers::new(&self.format, &probe, self.limits.call_timeout);
        let (origins, running) = (StoredOrigins::of(&state_dir), Arc::new(()));
        let journal = OpenFileJournal::new(&state_dir, probe.name());
        origins.doubts.add_sink(&journal.directory, Arc::downgrade(&running));
        Box::new(FileSink {
            plan: self.clone(),
            probe,
            serializers,
            origins,
            state_dir,
            window,
            is_flushed: true,
            threads: None,
            _running: running,
        })
    }
}

struct FileSink {
    plan: FilePlan,
    probe: Arc<Probe>,
    serializers: Serializers,
    state_dir: PathBuf,
    origins: Arc<StoredOrigins>,
    window: Arc<AtomicUsize>,
    /// No batch has come since the last flush. Repeated flushes must not fill the queue of a slow writer.
    is_flushed: bool,
    threads: Option<Threads>,
    _running: Arc<()>,
}

/// They end once this is dropped.
struct Threads {
    jobs: SyncSender<Job>,
    recovery: Recovery,
    shared: Arc<Shared>,
    writer: Weak<()>,
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.shared.origins.doubts.add_former_writer(&self.shared.journal.directory, self.writer.clone());
    }
}

impl FileSink {
    fn start_threads(&self) -> io::Result<Threads> {
        let FilePlan { system, login, limits, .. } = &self.plan;
        let shared = Arc::new(Shared {
            plan: self.plan.clone(),
            probe: self.probe.clone(),
            file_systems: FileSystems::new(
                system.clone(),
                login.clone(),
                limits.call_timeout,
                self.probe.clone(),
            ),
            serializers: self.serializers.clone(),
            journal: OpenFileJournal::new(&self.state_dir, self.probe.name()),
            origins: self.origins.clone(),
        });
        let recovery = Recovery::start(shared.clone())?;
        let (jobs, inbox) = mpsc::sync_channel(4 * MAX_WINDOW);
        let writer = Writer::start(shared.clone(), recovery.clone(), self.window.clone(), inbox)?;
        Ok(Threads { jobs, recovery, shared, writer })
    }

    /// Queues a job at once, so that jobs keep the order of these calls.
    fn ask<T: Send + 'static, F: FnOnce(oneshot::Sender<T>) -> Job>(
        &mut self,
        job: F,
    ) -> impl Future<Output = Result<T, Fault>> + use<T, F> {
        let (reply, answer) = oneshot::channel();
        let cause = match self.threads.as_ref().map(|threads| threads.jobs.try_send(job(reply))) {
            Some(Err(TrySendError::Full(_))) => "an earlier call has still not returned",
            Some(Ok(())) => "the sink has a bug; see the log",
            Some(Err(TrySendError::Disconnected(_))) | None => {
                self.threads = None;
                "the sink is not open"
            }
        };
        let target = self.plan.target();
        async move { answer.await.map_err(|_| Fault::new("write to", target, cause)) }
    }
}

#[async_trait]
impl Sink for FileSink {
    async fn prepare(&mut self) -> Result<(), Fault> {
        if self.threads.is_none() {
            self.threads = Some(self.start_threads().context("write to", &self.plan.target)?);
        }
        self.serializers.prepare().await?;
        self.ask(Job::Open).await?
    }

    fn deliver(&mut self, batch: Batch) -> BoxFuture<'static, Outcome> {
        self.is_flushed = false;
        let outcome = self.ask(|reply| Job::Write(batch, reply));
        Box::pin(async { outcome.await.unwrap_or_else(|fault| Err(fault).into()) })
    }

    fn ledger(&self) -> Option<SharedLedger> {
        Some(self.origins.ledger.clone())
    }

    fn window(&self) -> usize {
        self.window.load(Ordering::Relaxed)
    }

    fn flush(&mut self) {
        if let Some(Threads { jobs, .. }) = self.threads.as_ref().filter(|_| !self.is_flushed) {
            self.is_flushed = jobs.try_send(Job::Flush).is_ok();
        }
    }

    async fn close(&mut self) {
        let was_healthy = self.ask(Job::Close).await == Ok(true);
        if let Some(Threads { recovery, .. }) = self.threads.as_ref().filter(|_| was_healthy) {
            let _ = tokio::time::timeout(RECOVERY_TIMEOUT, recovery.done()).await;
        }
    }
}
