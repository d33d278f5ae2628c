//! The thread that sorts events into buckets, writes them, and closes files when their time has come.
//!
//! A sync costs a round trip to each DataNode's disk and to the NameNode's, so all the batches that
//! are waiting are written as one round, and share it.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::Shared;
use super::bucket::{self, Bucket, BucketContext, PartialWrite};
use super::path_pattern::{BucketPath, Root};
use super::recovery::Recovery;
use super::sorting::{Share, Sorted, sort};
use crate::event::Batch;
use crate::fault::{Fault, FaultContext};
use crate::sink::avro_schema::Failure;
use crate::sink::file_system::{FileSystem, NO_DEFAULT, Scheme, directory_of};
use crate::sink::{Outcome, Rejection, SinkPlan};

pub const MAX_WINDOW: usize = 32;
/// The window widens while rounds are quicker than this. It narrows when they are slower, as with
/// many small files, where it would gain nothing and repeat more after a fault.
const QUICK_ROUND: Duration = Duration::from_millis(500);

pub enum Job {
    Open(oneshot::Sender<Result<(), Fault>>),
    Write(Batch, oneshot::Sender<Outcome>),
    /// Is told whether the writer was open and without a fault.
    Close(oneshot::Sender<bool>),
}

pub struct Writer {
    shared: Arc<Shared>,
    recovery: Recovery,
    window: Arc<AtomicUsize>,
    target: Option<(Arc<dyn FileSystem>, Root)>,
    /// Nothing more is written until the writer has been closed, so that no batch overtakes another.
    fault: Option<Fault>,
    buckets: HashMap<BucketPath, Bucket>,
}

impl Writer {
    pub fn new(shared: Arc<Shared>, recovery: Recovery, window: Arc<AtomicUsize>) -> Self {
        Self { shared, recovery, window, target: None, fault: None, buckets: HashMap::new() }
    }

    pub fn run(mut self, inbox: Receiver<Job>) {
        loop {
            let next = self.close_what_is_due();
            let first = match inbox
                .recv_timeout(next.map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now())))
            {
                Ok(job) => job,
                Err(RecvTimeoutError::Timeout) => continue,
                Err(RecvTimeoutError::Disconnected) => break,
            };
            let mut round = Vec::new();
            // Whoever asked may have stopped waiting, so no reply is sure to arrive.
            for job in [first].into_iter().chain(inbox.try_iter()) {
                match job {
                    Job::Write(batch, reply) => round.push((batch, reply)),
                    Job::Open(reply) => {
                        self.write(std::mem::take(&mut round));
                        let _ = reply.send(self.open().context("write to", self.shared.plan.target()));
                    }
                    Job::Close(reply) => {
                        self.write(std::mem::take(&mut round));
                        let _ = reply.send(self.close());
                    }
                }
            }
            self.write(round);
        }
        self.close();
    }

    fn open(&mut self) -> io::Result<()> {
        if self.target.is_some() {
            return Ok(());
        }
        let Shared { plan, probe, file_systems, .. } = &*self.shared;
        let file_system = file_systems.get(&plan.path_pattern.scheme)?;
        let is_cluster = file_system.scheme() != Scheme::Local;
        let root = Root { directory: file_system.reach(&plan.path_pattern.directory)?, is_cluster };
        if plan.path_pattern.scheme == Scheme::Default && !is_cluster {
            probe.warn(&format!("writes to the local disk, in {}, because {NO_DEFAULT}", root.directory));
        }
        self.target = Some((file_system, root));
        self.recovery.wake();
        Ok(())
    }

    /// Tells whether all was well.
    fn close(&mut self) -> bool {
        let buckets = self.buckets.drain().collect();
        let reason = if self.fault.is_some() { "fault" } else { "stop" };
        self.close_files(buckets, |_| reason);
        let was_healthy = self.target.take().is_some() & self.fault.take().is_none();
        if !was_healthy {
            self.shared.file_systems.disconnect();
        }
        self.window.store(1, Ordering::Relaxed);
        was_healthy
    }

    /// Tells when the next file is due.
    fn close_what_is_due(&mut self) -> Option<Instant> {
        let (now, shared) = (Instant::now(), self.shared.clone());
        let due =
            self.buckets.extract_if(|_, bucket| bucket.deadline(&shared).is_some_and(|(at, _)| at <= now));
        let due = due.collect();
        self.close_files(due, |bucket| bucket.deadline(&shared).map_or("", |(_, reason)| reason));
        self.buckets.values().filter_map(|bucket| Some(bucket.deadline(&shared)?.0)).min()
    }

    /// Their events are safe already. After a failure the rest are left to the recovery thread, so that a
    /// dead cluster costs one timeout and not one for each file.
    fn close_files(
        &self,
        mut buckets: Vec<(BucketPath, Bucket)>,
        reason: impl Fn(&Bucket) -> &'static str + Sync,
    ) {
        let Some(context) = self.context() else { return };
        while !buckets.is_empty() {
            let some =
                buckets.split_off(buckets.len().saturating_sub(self.shared.plan.limits.files_at_once()));
            let failures = side_by_side(some, |(place, bucket)| {
                let reason = reason(&bucket);
                bucket
                    .close(context, reason)
                    .context("close a file in", directory_of(&place.in_use_stem))
                    .err()
            });
            if let Some(fault) = failures.into_iter().flatten().next() {
                self.shared.probe.incident(fault);
                for (_, bucket) in buckets.drain(..) {
                    bucket.abandon(context);
                }
                self.recovery.wake();
            }
        }
    }

    fn context(&self) -> Option<BucketContext<'_>> {
        let (file_system, _) = self.target.as_ref()?;
        Some(BucketContext { shared: &self.shared, file_system: &**file_system, recovery: &self.recovery })
    }

    fn write(&mut self, mut round: Vec<(Batch, oneshot::Sender<Outcome>)>) {
        round.retain(|(_, reply)| !reply.is_closed());
        let (batches, replies): (Vec<_>, Vec<_>) = round.into_iter().unzip();
        if batches.is_empty() {
            return;
        }
        let (started, shared) = (Instant::now(), self.shared.clone());
        let Some((_, root)) = self.target.as_ref().filter(|_| self.fault.is_none()) else {
            let not_open = || Fault::new("write to", shared.plan.target(), "the sink is not open");
            let fault = self.fault.clone().unwrap_or_else(not_open);
            {
                for reply in replies {
                    let _ = reply.send(Err(fault.clone()).into());
                }
                return;
            };
        };
        let Sorted { shares, mut rejected } = sort(&shared, root, &batches);
        let unwritten =
            self.write_shares(shares, &mut rejected, || replies.iter().all(oneshot::Sender::is_closed));

        let window = self.window.load(Ordering::Relaxed);
        let window = if started.elapsed() < QUICK_ROUND { window * 2 } else { window / 2 };
        self.window.store(window.clamp(1, MAX_WINDOW), Ordering::Relaxed);
        let outcomes = outcomes(&batches, rejected, unwritten, self.fault.as_ref());
        for (reply, outcome) in replies.into_iter().zip(outcomes) {
            drop(reply.send(outcome));
        }
    }

    /// Gives the indexes of the records that a fault kept from being written.
    fn write_shares(
        &mut self,
        shares: Vec<Share>,
        rejected: &mut Vec<Rejection>,
        is_abandoned: impl Fn() -> bool + Sync,
    ) -> Vec<usize> {
        let (mut shares, mut unwritten) = (shares.into_iter(), Vec::new());
        while self.fault.is_none() && shares.len() > 0 {
            let some = shares.by_ref().take(self.shared.plan.limits.files_at_once());
            let work: Vec<_> = some.map(|share| (self.buckets.remove(&share.place), share)).collect();
            self.make_room(work.len());
            let context = self.context().expect("the writer is open");
            let results = side_by_side(work, |(open, share)| {
                (bucket::write(context, &share.place, open, &share.records, &is_abandoned), share)
            });
            for (result, Share { place, records }) in results {
                match result {
                    Ok(open) => self.buckets.extend(open.map(|bucket| (place, bucket))),
                    Err(PartialWrite { safe, failure: Failure::OfEvents(reason) }) => {
                        let reject =
                            |index| Rejection { index, reason: reason.clone(), ..Rejection::default() };
                        rejected.extend(records[safe..].iter().map(|record| reject(record.index)));
                    }
                    Err(PartialWrite { safe, failure: Failure::Fault(error) }) => {
                        unwritten.extend(records[safe..].iter().map(|record| record.index));
                        self.fault = Some(self.fault_at(&place, &error));
                        self.recovery.wake();
                    }
                }
            }
        }
        unwritten.extend(shares.flat_map(|share| share.records).map(|record| record.index));
        unwritten
    }

    fn fault_at(&self, place: &BucketPath, error: &io::Error) -> Fault {
        let mut fault = Fault::io("write to", self.shared.plan.target(), error);
        let directory = directory_of(&place.stem).trim_end_matches('/');
        if self.target.as_ref().is_some_and(|(_, root)| root.directory != directory) {
            fault.cause += &format!(", in {directory}");
        }
        fault
    }

    /// Closes the files that were used longest ago, until so many more can be open.
    fn make_room(&mut self, wanted: usize) {
        let surplus = (self.buckets.len() + wanted).saturating_sub(self.shared.plan.limits.max_open_files.0);
        let oldest = std::iter::from_fn(|| {
            let (place, _) = self.buckets.iter().min_by_key(|(_, bucket)| bucket.used_at)?;
            self.buckets.remove_entry(&place.clone())
        });
        let oldest = oldest.take(surplus).collect();
        self.close_files(oldest, |_| "maxOpenFiles");
    }
}

/// Shares out, batch by batch, what was counted over the whole round.
fn outcomes(
    batches: &[Batch],
    mut rejected: Vec<Rejection>,
    mut unwritten: Vec<usize>,
    fault: Option<&Fault>,
) -> Vec<Outcome> {
    rejected.sort_by_key(|rejection| rejection.index);
    unwritten.sort_unstable();
    let mut rejected = rejected.into_iter().peekable();
    let mut unwritten = unwritten.into_iter().peekable();
    let mut end = 0;
    let outcome = |batch: &Batch| {
        let start = end;
        end += batch.len();
        let rejected = std::iter::from_fn(|| rejected.next_if(|one| one.index < end));
        let retry = std::iter::from_fn(|| unwritten.next_if(|index| *index < end));
        let retry: Vec<_> = retry.map(|index| index - start..index - start + 1).collect();
        Outcome {
            rejected: rejected.map(|one| Rejection { index: one.index - start, ..one }).collect(),
            retry: fault.filter(|_| !retry.is_empty()).map(|fault| (retry, fault.clone())),
            durable: None,
        }
    };
    batches.iter().map(outcome).collect()
}

/// Works on the first item here, and on each other on a thread of its own.
fn side_by_side<T: Send, R: Send>(items: Vec<T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    std::thread::scope(|scope| {
        let (mut items, work) = (items.into_iter(), &work);
        let first = items.next();
        let others: Vec<_> = items.map(|item| scope.spawn(move || work(item))).collect();
        let joined = others
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        first.map(work).into_iter().chain(joined).collect()
    })
}
