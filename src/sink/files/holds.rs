//! The batches whose events a serializer may be holding back. They are not durable until their files are closed.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::syncer::Syncer;
use crate::fault::Fault;

#[derive(Default)]
pub struct Holds {
    files: Arc<Mutex<HeldFiles>>,
    /// Bounded by the runner, which holds the batch of each.
    waiters: VecDeque<Waiter>,
}

/// They are numbered in the order in which they began to hold events.
#[derive(Default)]
struct HeldFiles {
    latest: u64,
    /// Those that are open, or lost.
    unreleased: BTreeSet<u64>,
    lost: Vec<u64>,
}

struct Waiter {
    /// No later file has events of its batch.
    latest_file: u64,
    tell: oneshot::Sender<Result<(), Fault>>,
}

/// Stands for one file. If it is dropped and not released, the batches that wait for it are served again.
pub struct Hold {
    files: Arc<Mutex<HeldFiles>>,
    number: u64,
}

impl Holds {
    pub fn add(&self) -> Hold {
        let files = &mut *self.files.lock();
        files.latest += 1;
        files.unreleased.insert(files.latest);
        Hold { files: self.files.clone(), number: files.latest }
    }

    /// For a batch that has just been written, if it has to wait.
    pub fn durable(&mut self) -> Option<oneshot::Receiver<Result<(), Fault>>> {
        let files = self.files.lock();
        if files.unreleased.is_empty() && self.waiters.is_empty() {
            return None;
        }
        let (tell, durable) = oneshot::channel();
        self.waiters.push_back(Waiter { latest_file: files.latest, tell });
        Some(durable)
    }

    /// Passes the batches whose files are closed on to the syncer. If a file was lost, fails the others with the
    /// writer's fault, which it raises if there is none.
    pub fn settle(&mut self, syncer: &Syncer, fault: &mut Option<Fault>, target: &str) {
        let files = &mut *self.files.lock();
        let oldest = files.unreleased.first().copied().unwrap_or(u64::MAX);
        while let Some(waiter) = self.waiters.pop_front_if(|waiter| waiter.latest_file < oldest) {
            syncer.tell_when_durable(waiter.tell);
        }
        if files.lost.is_empty() {
            return;
        }
        for number in files.lost.drain(..) {
            files.unreleased.remove(&number);
        }
        let cause =
            "a file ended without the events that its serializer held back, so they are written again";
        let fault = fault.get_or_insert_with(|| Fault::new("write to", target, cause));
        for waiter in self.waiters.drain(..) {
            let _ = waiter.tell.send(Err(fault.clone()));
        }
    }
}

impl Hold {
    /// All the events of the file are committed.
    pub fn release(self) {
        self.files.lock().unreleased.remove(&self.number);
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut files = self.files.lock();
        if files.unreleased.contains(&self.number) {
            files.lost.push(self.number);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::sync::oneshot::error::TryRecvError;

    use super::*;

    #[tokio::test]
    async fn a_batch_waits_for_the_files_that_were_open_and_for_no_later_one() {
        let syncer = Arc::new(Syncer::new(Duration::ZERO));
        let (mut holds, mut fault) = (Holds::default(), None);
        assert!(holds.durable().is_none());
        let [first, second] = [holds.add(), holds.add()];
        let durable = holds.durable().unwrap();
        first.release();
        holds.settle(&syncer, &mut fault, "out");
        assert_eq!(holds.waiters.len(), 1);
        let later = holds.add();
        second.release();
        holds.settle(&syncer, &mut fault, "out");
        let running = syncer.clone();
        std::thread::spawn(move || running.run("out"));
        assert_eq!((durable.await, fault), (Ok(Ok(())), None));
        later.release();
        assert!(holds.durable().is_none());
        syncer.stop();
    }

    #[test]
    fn a_lost_file_fails_the_batches_before_it_and_the_one_that_was_being_written() {
        let (mut holds, mut fault) = (Holds::default(), None);
        let hold = holds.add();
        let mut earlier = holds.durable().unwrap();
        drop(hold);
        let mut current = holds.durable().unwrap();
        assert_eq!(earlier.try_recv(), Err(TryRecvError::Empty));
        holds.settle(&Syncer::new(Duration::ZERO), &mut fault, "out");
        let failure = Ok(Err(fault.unwrap()));
        assert_eq!([earlier.try_recv(), current.try_recv()], [failure.clone(), failure]);
    }
}
