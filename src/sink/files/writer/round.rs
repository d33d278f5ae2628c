//! Writes all the batches that are waiting as one round, and answers for each.
//!
//! They share the trip to the writer's thread, which costs more than writing a small batch does, and in HDFS a round
//! trip to each DataNode's disk.

use std::collections::HashSet;
use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::{Writer, in_parallel};
use crate::event::Batch;
use crate::fault::Fault;
use crate::sink::files::bucket::{self, Progress};
use crate::sink::files::file_system::directory_of;
use crate::sink::files::partition::{self, Partition};
use crate::sink::files::path_pattern::BucketPath;
use crate::sink::files::schema::Failure;
use crate::sink::{Outcome, Rejection};

/// The window widens while rounds are quicker than this. It narrows when they are slower, as with
/// many small files, where it would gain nothing and repeat more after a fault.
const QUICK_ROUND: Duration = Duration::from_millis(500);

impl Writer {
    /// Answers at the end, so that the runner is woken once.
    pub(super) fn write(&mut self, round: &mut Vec<(Batch, oneshot::Sender<Outcome>)>) {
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
}

/// Takes one batch's indexes from the front of a round's, which are sorted, and counts them from that batch's start.
fn take_indexes(indexes: &mut Vec<usize>, batch: Range<usize>) -> Vec<usize> {
    let count = indexes.partition_point(|index| *index < batch.end);
    indexes.drain(..count).map(|index| index - batch.start).collect()
}
