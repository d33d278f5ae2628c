//! The batches whose events a serializer may be holding back. They are not durable until their files are closed.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use tokio::sync::oneshot;

use super::syncer::Syncer;
use crate::fault::Fault;

#[derive(Default)]
pub struct Holds {
    files: Arc<HeldFiles>,
    /// Bounded by the runner, which holds the batch of each.
    waiters: Vec<oneshot::Sender<Result<(), Fault>>>,
}

#[derive(Default)]
struct HeldFiles {
    open: AtomicUsize,
    is_one_lost: AtomicBool,
}

/// Stands for one file. If it is dropped and not released, all batches that wait are served again.
pub struct Hold {
    files: Arc<HeldFiles>,
    is_released: bool,
}

impl Holds {
    pub fn add(&self) -> Hold {
        self.files.open.fetch_add(1, Ordering::Relaxed);
        Hold { files: self.files.clone(), is_released: false }
    }

    /// For a batch that has just been written, if it has to wait.
    pub fn durable(&mut self) -> Option<oneshot::Receiver<Result<(), Fault>>> {
        let must_wait = self.is_any_open() || self.is_one_lost() || !self.waiters.is_empty();
        must_wait.then(|| {
            let (waiter, durable) = oneshot::channel();
            self.waiters.push(waiter);
            durable
        })
    }

    /// If a file was lost, fails the batches with the writer's fault, which it raises if there is none. Otherwise passes
    /// them on to the syncer once all files are closed.
    pub fn settle(&mut self, syncer: &Syncer, fault: &mut Option<Fault>, target: &str) {
        if self.files.is_one_lost.swap(false, Ordering::Relaxed) {
            let cause =
                "a file ended without the events that its serializer held back, so they are written again";
            let fault = fault.get_or_insert_with(|| Fault::new("write to", target, cause));
            for waiter in self.waiters.drain(..) {
                let _ = waiter.send(Err(fault.clone()));
            }
        } else if !self.is_any_open() {
            for waiter in self.waiters.drain(..) {
                syncer.tell_when_durable(waiter);
            }
        }
    }

    fn is_any_open(&self) -> bool {
        self.files.open.load(Ordering::Relaxed) > 0
    }

    fn is_one_lost(&self) -> bool {
        self.files.is_one_lost.load(Ordering::Relaxed)
    }
}

impl Hold {
    /// All the events of the file are committed.
    pub fn release(mut self) {
        self.is_released = true;
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.files.is_one_lost.fetch_or(!self.is_released, Ordering::Relaxed);
        self.files.open.fetch_sub(1, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::sync::oneshot::error::TryRecvError;

    use super::*;

    #[tokio::test]
    async fn batches_wait_until_the_last_file_is_released() {
        let syncer = Arc::new(Syncer::new(Duration::ZERO));
        let (mut holds, mut fault) = (Holds::default(), None);
        assert!(holds.durable().is_none());
        let [first, second] = [holds.add(), holds.add()];
        let durable = holds.durable().unwrap();
        first.release();
        holds.settle(&syncer, &mut fault, "out");
        assert_eq!(holds.waiters.len(), 1);
        second.release();
        holds.settle(&syncer, &mut fault, "out");
        let running = syncer.clone();
        std::thread::spawn(move || running.run("out"));
        assert_eq!((durable.await, fault), (Ok(Ok(())), None));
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
