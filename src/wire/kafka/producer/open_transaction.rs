//! The batches that are in the open transaction, and when that is to be committed.

use std::time::Duration;

use tokio::time::Instant;

use super::backlog::Job;
use super::position::SNAPSHOT_BYTES;
use crate::event::Ledger;

/// No record is sent during a commit. So a transaction stays open for this many times as long as the last commit took,
/// within the two bounds.
const OPEN_PER_COMMIT: u32 = 8;
const SHORTEST: Duration = Duration::from_millis(100);
const LONGEST: Duration = Duration::from_secs(1);
/// After a kill a source sends the last transaction again, and some of those before it. All must fit a snapshot.
const MOST_ORIGIN_BYTES: usize = SNAPSHOT_BYTES / 4;

#[derive(Default)]
pub struct OpenTransaction {
    /// The batches that have their answers, oldest first. They are sent again if it is aborted.
    pub written: Vec<Job>,
    /// The topic of its first record, if it has one.
    pub topic: Option<String>,
    /// A record has failed, so it can only be aborted.
    pub is_spoilt: bool,
    begun_at: Option<Instant>,
    due_at: Option<Instant>,
    /// It takes no more batches.
    is_closed: bool,
    /// Of all its batches, to judge their size.
    origins: Ledger,
}

impl OpenTransaction {
    /// Whether a batch may be sent in it.
    pub fn admit(&mut self, job: &Job) -> bool {
        // A suspect may well be refused, and the batches before it need not be aborted with it again and again.
        self.is_closed |= self.begun_at.is_some() && job.has_suspects();
        if self.is_due() {
            return false;
        }
        self.begun_at.get_or_insert_with(Instant::now);
        if job.batch.has_origins() {
            self.origins.record(&job.batch);
            self.is_closed = self.origins.to_bytes().len() > MOST_ORIGIN_BYTES;
        }
        true
    }

    pub fn add_written(&mut self, job: Job, last_commit_took: Duration) {
        let stays_open = (last_commit_took * OPEN_PER_COMMIT).clamp(SHORTEST, LONGEST);
        self.due_at.get_or_insert_with(|| Instant::now() + stays_open);
        self.written.push(job);
    }

    /// Has it committed as soon as the batches in it are written.
    pub fn hurry(&mut self) {
        self.is_closed |= !self.written.is_empty();
    }

    pub fn is_due(&self) -> bool {
        self.is_closed || self.due_at.is_some_and(|at| at <= Instant::now())
    }

    pub fn due_at(&self) -> Option<Instant> {
        self.due_at
    }

    pub fn age(&self) -> Duration {
        self.begun_at.map_or(Duration::ZERO, |at| at.elapsed())
    }

    /// Of the events that a commit stores.
    pub fn stored_origins(&self) -> Ledger {
        let mut origins = Ledger::default();
        for job in &self.written {
            job.record_stored(&mut origins);
        }
        origins
    }
}
