//! The thread that writes batches to their buckets, and closes files when their time has come.
//!
//! All the batches that are waiting are written as one round. They share the trip to this thread, which
//! costs more than writing a small batch does, and in HDFS a round trip to each DataNode's disk.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use std::{io, thread};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::bucket::{self, Bucket, Progress};
use super::file_system::{FileSystem, NO_DEFAULT, Scheme, directory_of};
use super::holds::Holds;
use super::open_file::BucketContext;
use super::partition::{self, Partition};
use super::path_pattern::{BucketPath, Root};
use super::plan::{Naming, Shared};
use super::recovery::Recovery;
use super::schema::Failure;
use super::series::SeriesCursor;
use super::syncer::Syncer;
use crate::event::Batch;
use crate::fault::{Fault, FaultContext};
use crate::files::make_directory;
use crate::sink::{Outcome, Rejection};
use crate::text;

/// The window widens while rounds are quicker than this. It narrows when they are slower, as with
/// many small files, where it would gain nothing and repeat more after a fault.
const QUICK_ROUND: Duration = Duration::from_millis(500);

/// After so long, waiting for the recovery of a file shows as a fault.
const QUIET_WAIT: Duration = Duration::from_secs(15);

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
    /// Since when it has been able to write, but for files that are not recovered.
    waiting_since: Option<Instant>,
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
            let (shared, recovery) = (self.shared.clone(), self.recovery.clone());
            let (doubts, journal) = (&shared.origins.doubts, &shared.journal.directory);
            self.await_recovery(is_cancelled, |is_over| {
                let is_alone = doubts.await_former_writers(journal, is_over);
                recovery.wake();
                is_alone && doubts.await_series(journal, is_over)
            })?;
            doubts.await_quick_recovery(journal, is_cancelled);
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

    /// Waits for files that were left open, but not for ever. `wait` tells whether they were recovered in time.
    fn await_recovery(
        &mut self,
        is_cancelled: &dyn Fn() -> bool,
        wait: impl FnOnce(&dyn Fn() -> bool) -> bool,
    ) -> io::Result<()> {
        let Shared { plan, probe, journal, origins, .. } = &*self.shared;
        let started = Instant::now();
        let since = self.waiting_since.unwrap_or(started);
        let deadline = since + plan.limits.recovery_wait;
        let files_before = origins.doubts.count_in(&journal.directory);
        let is_recovered = wait(&|| is_cancelled() || Instant::now() >= deadline.min(started + QUIET_WAIT));
        let files_left = origins.doubts.count_in(&journal.directory);
        // Thousands of files take their time.
        let has_progressed = files_left < files_before;
        if is_recovered {
            self.waiting_since.take_if(|_| has_progressed || files_left == 0);
            return Ok(());
        }
        let limit = text::duration(plan.limits.recovery_wait);
        if has_progressed || Instant::now() < deadline {
            self.waiting_since = (!has_progressed).then_some(since);
            return Err(io::Error::other(format!(
                "a file that was left open is not recovered yet; the sink waits up to {limit}, so as to repeat nothing"
            )));
        }
        origins.doubts.give_up(&journal.directory);
        probe.warn(&format!(
            "has waited {limit} for a file that was left open, and may now repeat its last events"
        ));
        self.waiting_since = None;
        Ok(())
    }

    /// Waits while a file that this sink has left open may have any of these events. A long wait becomes the fault.
    fn await_own_files(&mut self, events: &Batch, is_cancelled: &dyn Fn() -> bool) {
        if self.target.is_none() || self.fault.is_some() || !events.has_origins() {
            return;
        }
        let shared = self.shared.clone();
        let waited = self.await_recovery(is_cancelled, |is_over| {
            shared.origins.doubts.await_own_events(&shared.journal.directory, events, is_over)
        });
        if let Err(error) = waited {
            self.fault = Some(Fault::io("write to", &shared.plan.target, &error));
            self.syncer.wait();
        }
    }

    /// The runner has held back what was known when it sent these events. Another sink may have left a file since.
    fn late_repeats(&self, events: &Batch, is_cancelled: &dyn Fn() -> bool) -> Vec<Range<usize>> {
        let Shared { probe, origins, .. } = &*self.shared;
        if !events.has_origins() {
            return Vec::new();
        }
        if !origins.doubts.await_events(events, is_cancelled) {
            probe.warn("may repeat events of a file that another sink has left open and not recovered");
        }
        origins.ledger.lock().repeats(events)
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

    /// Answers at the end, so that the runner is woken once.
    fn write(&mut self, round: &mut Vec<(Batch, oneshot::Sender<Outcome>)>) {
        let (batches, replies): (Vec<_>, Vec<_>) =
            round.drain(..).filter(|(_, reply)| !reply.is_closed()).unzip();
        if batches.is_empty() {
            return;
        }
        let started = Instant::now();
        let mut events = Batch::default();
        for batch in &batches {
            events.append(batch);
        }
        let is_cancelled = || replies.iter().all(oneshot::Sender::is_closed);
        self.fault = self.fault.take().or_else(|| self.syncer.failure());
        self.await_own_files(&events, &is_cancelled);
        let Some((_, root)) = self.target.as_ref().filter(|_| self.fault.is_none()) else {
            let not_open = || Fault::new("write to", &self.shared.plan.target, "the sink is not open");
            let fault = self.fault.clone().unwrap_or_else(not_open);
            for reply in replies {
                let _ = reply.send(Err(fault.clone()).into());
            }
            return;
        };
        let awaits_sync = !root.is_cluster;
        let mut rejected = Vec::new();
        let repeats = self.late_repeats(&events, &is_cancelled);
        let partitions =
            partition::split(&self.shared.plan, &self.shared.probe, root, &events, &repeats, &mut rejected);
        let mut unwritten = self.write_partitions(partitions, &mut rejected, is_cancelled);
        if self.fault.is_some() {
            // The runner now gives back all batches in flight, and another sink must know which events are written.
            self.syncer.wait();
        }

        let window = self.window.load(Ordering::Relaxed);
        let window = if started.elapsed() < QUICK_ROUND { window * 2 } else { window / 2 };
        self.window.store(window.clamp(1, self.shared.plan.limits.window), Ordering::Relaxed);

        // So far the indexes count over the whole round.
        rejected.sort_by_key(|rejection| rejection.index);
        unwritten.sort_unstable();
        let mut repeats = Vec::from_iter(repeats.into_iter().flatten());
        let mut start = 0;
        for (batch, reply) in batches.iter().zip(replies) {
            let end = start + batch.len();
            let own = rejected.drain(..rejected.partition_point(|one| one.index < end));
            let rejected: Vec<_> = own.map(|one| Rejection { index: one.index - start, ..one }).collect();
            let unwritten = take_indexes(&mut unwritten, start..end);
            let repeats = take_indexes(&mut repeats, start..end);
            let mut durable = None;
            if rejected.len() + unwritten.len() + repeats.len() < batch.len() {
                durable = self.holds.durable().or_else(|| awaits_sync.then(|| self.syncer.durable()));
            }
            let outcome = Outcome::partial(rejected, unwritten.into_iter(), self.fault.clone());
            let _ = reply.send(Outcome { repeats, durable, ..outcome });
            start = end;
        }
    }

    /// Gives the indexes of the events that a fault kept from being written.
    fn write_partitions(
        &mut self,
        partitions: Vec<Partition>,
        rejected: &mut Vec<Rejection>,
        is_cancelled: impl Fn() -> bool + Sync,
    ) -> Vec<usize> {
        let mut unwritten = Vec::new();
        for chunk in partitions.chunks(self.shared.plan.limits.files_at_once) {
            if self.fault.is_some() {
                unwritten.extend(chunk.iter().flat_map(Partition::indexes));
                continue;
            }
            let open =
                chunk.iter().map(|partition| (self.buckets.remove(&partition.path), partition)).collect();
            self.make_room(chunk.len());
            let context = self.context().expect("the writer is open");
            let results = in_parallel(open, |(mut open, partition)| {
                let progress = bucket::write(context, &mut open, partition, &is_cancelled);
                (open, progress)
            });
            for (partition, (open, Progress { settled, misfits, failure })) in chunk.iter().zip(results) {
                if let Some(bucket) = open {
                    self.buckets.insert(partition.path.clone(), bucket);
                }
                let late_misfits: HashSet<_> =
                    misfits.iter().map(|one| one.index).filter(|place| *place >= settled).collect();
                if !misfits.is_empty() {
                    let indexes = Vec::from_iter(partition.indexes());
                    rejected.extend(
                        misfits.into_iter().map(|one| Rejection { index: indexes[one.index], ..one }),
                    );
                }
                let Some(failure) = failure else { continue };
                let rest = partition.indexes().enumerate().skip(settled);
                let rest = rest.filter(|(place, _)| !late_misfits.contains(place)).map(|(_, index)| index);
                match failure {
                    Failure::Rejected(reason) => {
                        rejected.extend(rest.map(|index| Rejection::new(index, reason.clone())));
                    }
                    Failure::Fault(error) => {
                        unwritten.extend(rest);
                        self.fault = Some(self.fault_at(&partition.path, &error));
                    }
                }
            }
        }
        unwritten
    }

    fn fault_at(&self, path: &BucketPath, error: &io::Error) -> Fault {
        let mut fault = Fault::io("write to", &self.shared.plan.target, error);
        let directory = directory_of(&path.stem).trim_end_matches('/');
        if self.target.as_ref().is_some_and(|(_, root)| root.directory != directory) {
            fault = fault.map_cause(|cause| cause.map(|cause| format!("{cause}, in {directory}")));
        }
        self.shared.plan.without_paths(fault)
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

/// Takes one batch's indexes from the front of a round's, which are sorted, and counts them from that batch's start.
fn take_indexes(indexes: &mut Vec<usize>, batch: Range<usize>) -> Vec<usize> {
    let count = indexes.partition_point(|index| *index < batch.end);
    indexes.drain(..count).map(|index| index - batch.start).collect()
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
