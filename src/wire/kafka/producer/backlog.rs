//! The batches that have no answer yet, and how far each event has come.

use std::collections::{BTreeSet, VecDeque};

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::topics::Place;
use crate::event::{Batch, Ledger};
use crate::fault::{Fault, Reason};

/// What became of a batch. Events that are not named here are stored.
#[derive(Debug, Default)]
pub struct Sent {
    /// Events that are themselves at fault, and why. In ascending order.
    pub rejected: Vec<(usize, Reason)>,
    /// Events that have no acknowledgement, in ascending order, and why.
    pub failed: Option<(Vec<usize>, Fault)>,
    /// Present if the stored events are in a transaction. It resolves when that is committed, or has failed.
    pub committed: Option<oneshot::Receiver<Result<(), Fault>>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Unsent,
    /// It was in a request that the broker refused as a whole, and is to be sent alone.
    Suspect,
    Awaited(Place),
    Stored,
    Rejected,
    Failed,
}

pub struct Job {
    pub batch: Batch,
    pub given_at: Instant,
    /// The number of its first event. A report finds its event by its number.
    pub first: usize,
    stages: Vec<Stage>,
    /// No event before this one is unsent or suspect.
    pub next: usize,
    pub awaited: usize,
    /// It belongs to the open transaction.
    pub is_admitted: bool,
    /// This and `fault` hold what the owner has not been told yet.
    rejected: Vec<(usize, Reason)>,
    fault: Option<Fault>,
    answer: Option<oneshot::Sender<Sent>>,
    committed: Option<oneshot::Sender<Result<(), Fault>>>,
}

impl Job {
    pub fn new(batch: Batch) -> (Self, oneshot::Receiver<Sent>) {
        let (answer, answered) = oneshot::channel();
        let job = Self {
            stages: vec![Stage::Unsent; batch.len()],
            batch,
            given_at: Instant::now(),
            first: 0,
            next: 0,
            awaited: 0,
            rejected: Vec::new(),
            fault: None,
            is_admitted: false,
            answer: Some(answer),
            committed: None,
        };
        (job, answered)
    }

    pub fn stage(&self, index: usize) -> Stage {
        self.stages[index]
    }

    pub fn set(&mut self, index: usize, stage: Stage) {
        if let Stage::Awaited(_) = std::mem::replace(&mut self.stages[index], stage) {
            self.awaited -= 1;
        }
        match stage {
            Stage::Awaited(_) => self.awaited += 1,
            Stage::Unsent | Stage::Suspect => self.next = self.next.min(index),
            Stage::Stored | Stage::Rejected | Stage::Failed => {}
        }
    }

    pub fn reject(&mut self, index: usize, reason: Reason) {
        self.set(index, Stage::Rejected);
        self.rejected.push((index, reason));
    }

    pub fn fail(&mut self, index: usize, fault: &Fault) {
        self.set(index, Stage::Failed);
        self.fault.get_or_insert_with(|| fault.clone());
    }

    pub fn is_dispatched(&self) -> bool {
        self.next == self.stages.len()
    }

    pub fn has_suspects(&self) -> bool {
        self.stages.contains(&Stage::Suspect)
    }

    pub fn record_stored(&self, ledger: &mut Ledger) {
        let others = (0..self.stages.len()).filter(|index| self.stages[*index] != Stage::Stored);
        ledger.record(&self.batch.without_indexes(others));
    }

    pub fn answer(mut self) {
        self.send_answer(None);
    }

    /// The stored events are in a transaction. Fails if the job has been sent again, and its answer no longer holds.
    pub fn answer_as_written(&mut self, brokers: &str) -> Result<(), Fault> {
        if self.answer.is_some() {
            let (sender, committed) = oneshot::channel();
            self.committed = Some(sender);
            self.send_answer(Some(committed));
        } else if let Some(fault) = self.fault.take() {
            return Err(fault);
        } else if let Some((_, reason)) = self.rejected.pop() {
            return Err(Fault::because("write to", brokers, reason));
        }
        Ok(())
    }

    /// Tells the owner what has become of its transaction.
    pub fn conclude(self, outcome: Result<(), Fault>) {
        if let Some(committed) = self.committed {
            let _ = committed.send(outcome);
        }
    }

    fn send_answer(&mut self, committed: Option<oneshot::Receiver<Result<(), Fault>>>) {
        self.rejected.sort_by_key(|(index, _)| *index);
        let failed = || (0..self.stages.len()).filter(|index| self.stages[*index] == Stage::Failed).collect();
        let failed = self.fault.take().map(|fault| (failed(), fault));
        let sent = Sent { rejected: std::mem::take(&mut self.rejected), failed, committed };
        if let Some(answer) = self.answer.take() {
            // The owner may have stopped waiting.
            let _ = answer.send(sent);
        }
    }
}

#[derive(Default)]
pub struct Backlog {
    pub jobs: VecDeque<Job>,
    /// No job before this one has an event to send. A channel may have many thousands of small ones.
    pub next_job: usize,
    next_number: usize,
}

impl Backlog {
    pub fn push(&mut self, job: Job) {
        let first = self.next_number;
        self.next_number += job.batch.len();
        self.jobs.push_back(Job { first, ..job });
    }

    /// The job of the event with this number, and the event's index in it.
    pub fn find(&mut self, number: usize) -> Option<(&mut Job, usize)> {
        let later = self.jobs.partition_point(|job| job.first <= number);
        let job = self.jobs.get_mut(later.checked_sub(1)?)?;
        let index = number - job.first;
        Some((job, index))
    }

    /// Takes the oldest job, if it is finished.
    pub fn pop_finished(&mut self) -> Option<Job> {
        let job = self.jobs.pop_front_if(|job| job.is_dispatched() && job.awaited == 0)?;
        self.next_job = self.next_job.saturating_sub(1);
        Some(job)
    }

    pub fn is_awaiting(&self) -> bool {
        self.jobs.iter().any(|job| job.awaited > 0)
    }

    /// The oldest job that awaits reports.
    pub fn oldest_awaiting(&self) -> Option<&Job> {
        self.jobs.iter().find(|job| job.awaited > 0)
    }

    pub fn awaited_places(&self) -> BTreeSet<Place> {
        let mut places = BTreeSet::new();
        for stage in self.jobs.iter().flat_map(|job| &job.stages) {
            if let Stage::Awaited(place) = stage {
                places.insert(*place);
            }
        }
        places
    }

    /// For when their transaction is aborted. `written` are its jobs that have been taken from here, oldest first.
    pub fn take_back_stored(&mut self, written: Vec<Job>) {
        for job in written.into_iter().rev() {
            self.jobs.push_front(job);
        }
        self.next_job = 0;
        for job in &mut self.jobs {
            job.is_admitted = false;
            for index in 0..job.stages.len() {
                if job.stages[index] == Stage::Stored {
                    job.set(index, Stage::Unsent);
                }
            }
        }
    }

    /// For when their client is gone.
    pub fn take_back_awaited(&mut self) {
        for job in &mut self.jobs {
            for index in 0..job.stages.len() {
                if let Stage::Awaited(_) = job.stages[index] {
                    job.set(index, Stage::Unsent);
                }
            }
        }
    }
}
