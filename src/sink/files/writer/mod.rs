//! The thread that writes batches to their buckets, and closes files when their time has come.

mod round;
mod waiting;

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use std::{io, thread};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::bucket::Bucket;
use super::file_system::{FileSystem, NO_DEFAULT, Scheme};
use super::holds::Holds;
use super::open_file::BucketContext;
use super::path_pattern::{BucketPath, Root};
use super::plan::{Naming, Shared};
use super::recovery::Recovery;
use super::series::SeriesCursor;
use super::syncer::Syncer;
use crate::event::Batch;
use crate::fault::{Fault, FaultContext};
use crate::files::make_directory;
use crate::sink::Outcome;

pub enum Job {
    Open(oneshot::Sender<Result<(), Fault>>),
    Write(Batch, oneshot::Sender<Outcome>),
    Flush,
    /// Is told whether the writer was open and without a fault.
    Close(oneshot::Sender<bool>),
}

pub struct Writer {
    shared: Arc<Shared>,
    recovery: Recovery,
    syncer: Arc<Syncer>,
    cursor: Mutex<SeriesCursor>,
    window: Arc<AtomicUsize>,
    target: Option<(Arc<dyn FileSystem>, Root)>,
    /// Nothing more is written until the writer has been closed, so that no batch overtakes another.
    fault: Option<Fault>,
    buckets: HashMap<BucketPath, Bucket>,
    holds: Holds,
    /// Since when it has been waiting for the recovery of its files, while none was finished.
    waiting_since: Option<Instant>,
    /// The next writer of this sink waits until this is dropped.
    _running: Arc<()>,
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.syncer.stop();
    }
}

impl Writer {
    /// Runs a writer and its syncer until the sender of the jobs is dropped. What it returns lives as long.
    pub fn start(
        shared: Arc<Shared>,
        recovery: Recovery,
        window: Arc<AtomicUsize>,
        inbox: Receiver<Job>,
    ) -> io::Result<Weak<()>> {
        let running = Arc::new(());
        let target = shared.plan.target.clone();
        let syncer = Arc::new(Syncer::new(shared.plan.limits.sync_delay));
        let writer = Self {
            shared,
            recovery,
            syncer: syncer.clone(),
            cursor: Mutex::new(SeriesCursor::starting_now()),
            window,
            target: None,
            fault: None,
            buckets: HashMap::new(),
            holds: Holds::default(),
            waiting_since: None,
            _running: running.clone(),
        };
        thread::Builder::new().name("file-syncer".into()).spawn(move || syncer.run(&target))?;
        thread::Builder::new().name("file-writer".into()).spawn(|| writer.run(inbox))?;
        Ok(Arc::downgrade(&running))
    }

    fn run(mut self, inbox: Receiver<Job>) {
        loop {
            let until_due = self.close_what_is_due();
            self.settle_holds();
            let first = match inbox.recv_timeout(until_due) {
                Ok(job) => job,
                Err(RecvTimeoutError::Timeout) => continue,
                Err(RecvTimeoutError::Disconnected) => break,
            };
            let mut round = Vec::new();
            let mut should_flush = false;
            // Whoever asked may have stopped waiting, so no reply is sure to arrive.
            for job in [first].into_iter().chain(inbox.try_iter()) {
                match job {
                    Job::Write(batch, reply) => round.push((batch, reply)),
                    Job::Flush => should_flush = true,
                    Job::Open(reply) => {
                        self.write(&mut round);
                        let opened = self.open(&|| reply.is_closed());
                        let _ = reply.send(opened.context("write to", &self.shared.plan.target));
                    }
                    Job::Close(reply) => {
                        self.write(&mut round);
                        let _ = reply.send(self.close());
                    }
                }
            }
            self.write(&mut round);
            if should_flush {
                let holding = self.buckets.extract_if(|_, bucket| bucket.holds_back());
                let holding = holding.map(|(_, bucket)| bucket).collect();
                self.close_files(holding, |_| "holdsBack");
                self.settle_holds();
                self.syncer.flush();
            }
        }
        self.close();
    }

    fn settle_holds(&mut self) {
        self.holds.settle(&self.syncer, &mut self.fault, &self.shared.plan.target);
    }

    fn open(&mut self, is_cancelled: &dyn Fn() -> bool) -> io::Result<()> {
        if self.target.is_none() {
            self.shared.origins.load(&self.shared.probe)?;
            let target = self.reach().inspect_err(|_| self.waiting_since = None)?;
            self.await_earlier_files(is_cancelled)?;
            self.target = Some(target);
        }
        Ok(())
    }

    fn reach(&self) -> io::Result<(Arc<dyn FileSystem>, Root)> {
        let Shared { plan, probe, file_systems, .. } = &*self.shared;
        Ok(match &plan.naming {
            Naming::Series(series) => {
                make_directory(&series.directory)?;
                (file_systems.get(&Scheme::Local)?, Root::default())
            }
            Naming::Pattern(pattern) => {
                let file_system = file_systems.get(&pattern.scheme)?;
                let is_cluster = file_system.scheme() != Scheme::Local;
                let directory = file_system.reach(&pattern.directory)?;
                if pattern.scheme == Scheme::Default && !is_cluster {
                    probe.warn(&format!("writes to the local disk, in {directory}, because {NO_DEFAULT}"));
                }
                (file_system, Root { directory, is_cluster })
            }
        })
    }

    /// Tells whether all was well.
    fn close(&mut self) -> bool {
        let buckets = self.buckets.drain().map(|(_, bucket)| bucket).collect();
        let reason = if self.fault.is_some() || self.syncer.failure().is_some() { "fault" } else { "stop" };
        self.close_files(buckets, |_| reason);
        self.settle_holds();
        if let Some(fault) = self.syncer.finish() {
            self.shared.probe.warn(&fault.to_string());
        }
        let was_healthy = self.target.is_some() && self.fault.is_none();
        self.target = None;
        self.fault = None;
        if !was_healthy {
            self.shared.file_systems.disconnect();
        }
        self.window.store(1, Ordering::Relaxed);
        was_healthy
    }

    /// Tells how long it is until the next file is due.
    fn close_what_is_due(&mut self) -> Duration {
        let now = Instant::now();
        let deadline = |bucket: &Bucket| bucket.deadline(&self.shared.plan.limits);
        let due = self.buckets.extract_if(|_, bucket| deadline(bucket).is_some_and(|(at, _)| at <= now));
        let due = due.map(|(_, bucket)| bucket).collect();
        self.close_files(due, |bucket| deadline(bucket).map_or("", |(_, reason)| reason));
        let next = self.buckets.values().filter_map(deadline).min();
        next.map_or(Duration::MAX, |(at, _)| at.saturating_duration_since(Instant::now()))
    }

    /// Their events are committed already. After a failure the rest are left to the recovery thread, so
    /// that a dead cluster costs one timeout and not one for each file.
    fn close_files(&self, mut buckets: Vec<Bucket>, reason: impl Fn(&Bucket) -> &'static str + Sync) {
        let Some(context) = self.context() else { return };
        while !buckets.is_empty() {
            let chunk =
                buckets.split_off(buckets.len().saturating_sub(self.shared.plan.limits.files_at_once));
            let results = in_parallel(chunk, |bucket| {
                let reason = reason(&bucket);
                bucket.close(context, reason)
            });
            if let Some(error) = results.into_iter().find_map(Result::err) {
                let Shared { plan, probe, .. } = &*self.shared;
                probe.incident(plan.without_paths(Fault::io("close a file in", &plan.target, &error)));
                for bucket in buckets.drain(..) {
                    bucket.abandon(context, "fault");
                }
            }
        }
    }

    fn context(&self) -> Option<BucketContext<'_>> {
        let Self { shared, recovery, syncer, cursor, holds, .. } = self;
        let (file_system, _) = self.target.as_ref()?;
        Some(BucketContext { shared, file_system: &**file_system, recovery, syncer, cursor, holds })
    }

    /// Closes the files that were used longest ago, until so many more can be open.
    fn make_room(&mut self, wanted: usize) {
        let mut oldest = Vec::new();
        while self.buckets.len() + wanted > self.shared.plan.limits.max_open_files
            && let Some((path, _)) = self.buckets.iter().min_by_key(|(_, bucket)| bucket.used_at)
        {
            let path = path.clone();
            oldest.extend(self.buckets.remove(&path));
        }
        self.close_files(oldest, |_| "maxOpenFiles");
    }
}

/// Works on the first item here, and on each other on a thread of its own.
fn in_parallel<T: Send, R: Send>(items: Vec<T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    thread::scope(|scope| {
        let mut items = items.into_iter();
        let work = &work;
        let first = items.next();
        let others: Vec<_> = items.map(|item| scope.spawn(move || work(item))).collect();
        let joined = others
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        first.map(work).into_iter().chain(joined).collect()
    })
}
