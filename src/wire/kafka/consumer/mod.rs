//! A member of a consumer group, which commits only what its owner has declared safe.
//!
//! A thread runs one `session` after another, and leaves batches here to be taken. The `book` knows how
//! far each partition is read, safe and committed. It outlives sessions, so a partition that comes back
//! after a rebalance or a reload goes on behind the events that are still on their way.

mod book;
mod commit;
mod rewind;
mod session;
mod survey;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::{Condvar, Mutex};
use tokio::sync::Notify;

pub use self::book::Claim;
use self::book::{Book, Reach};
use self::session::{Client, Session};
use super::{ClientSettings, Decoder, retry_pause};
use crate::dirty::{DirtyEvent, DirtyLog};
use crate::event::Batch;
use crate::fault::{Fault, FaultContext};
use crate::java::Regex;
use crate::status::{Phase, Position, Probe};

/// How long closing waits for the last commit, and for the group to hear that this member has left.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(8);

pub struct Subscription {
    pub client: ClientSettings,
    pub topics: Topics,
    pub decoder: Decoder,
    pub batch_size: usize,
}

pub enum Topics {
    Named(Vec<String>),
    Matching(Regex),
}

impl Subscription {
    /// Whose offsets these are.
    fn group(&self) -> String {
        format!("group {}", self.client.get("group.id"))
    }

    fn shares_offsets_with(&self, other: &Self) -> bool {
        self.group() == other.group() && self.client.brokers() == other.client.brokers()
    }
}

/// Records that wait to be taken.
pub struct Fetched {
    pub batch: Batch,
    /// Records that make no event, until they are in the dirty log.
    unreadable: Mutex<Vec<DirtyEvent>>,
    reaches: Vec<Reach>,
}

/// It leaves its group when it is dropped.
pub struct Consumer(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    /// For the threads: the state has changed.
    changed: Condvar,
    /// For the owner: something was fetched.
    arrival: Notify,
    book: Book,
    /// Held while offsets are looked up or sent, so that a reset is neither missed nor overwritten.
    offsets_turn: Mutex<()>,
    probe: Arc<Probe>,
    dirty: Arc<DirtyLog>,
    /// Keeps the offsets from before the last reset.
    journal: PathBuf,
}

#[derive(Default)]
struct State {
    /// The latest, which is read from while `is_wanted`.
    subscription: Option<Arc<Subscription>>,
    is_wanted: bool,
    /// A session hands over records only in the epoch in which it began.
    epoch: u64,
    fetched: VecDeque<Arc<Fetched>>,
    /// That of the present session.
    client: Option<Arc<Client>>,
    is_closing: bool,
    is_closed: bool,
}

impl Consumer {
    /// It joins no group before [`Self::start`].
    pub fn new(probe: Arc<Probe>, dirty: Arc<DirtyLog>, state_dir: &std::path::Path) -> Result<Self, Fault> {
        let name: String =
            probe.name().chars().map(|c| if c.is_alphanumeric() || c == '-' { c } else { '_' }).collect();
        let shared = Arc::new(Shared {
            state: Mutex::default(),
            changed: Condvar::new(),
            arrival: Notify::new(),
            book: Book::default(),
            offsets_turn: Mutex::default(),
            journal: state_dir.join(format!("kafka-reset-{}-{name}.json", probe.kind().word())),
            probe,
            dirty,
        });
        let own = shared.clone();
        std::thread::Builder::new()
            .name("kafka-consumer".into())
            .spawn(move || own.run())
            .context("start", "a thread")?;
        Ok(Self(shared))
    }

    /// Joins the group afresh.
    pub fn start(&self, subscription: Arc<Subscription>) {
        self.0.begin_epoch(|state| (state.subscription, state.is_wanted) = (Some(subscription), true));
    }

    /// Reads no more, and leaves the group once what was taken is safe.
    pub fn stop(&self) {
        self.0.begin_epoch(|state| state.is_wanted = false);
    }

    /// Commits what is safe and leaves the group. Blocks.
    pub fn close(&self) {
        self.0.begin_epoch(|state| (state.is_wanted, state.is_closing) = (false, true));
        self.0.changed.wait_while_for(&mut self.0.state.lock(), |state| !state.is_closed, CLOSE_TIMEOUT);
        if self.0.book.is_ahead_of_group() {
            self.0.probe.warn("closes with offsets that it could not commit; the group repeats those events");
        }
    }

    /// Waits for the next batch, which stays the next until it is taken. Cancelling it loses nothing.
    pub async fn peek(&self) -> Arc<Fetched> {
        let Shared { state, arrival, probe, dirty, .. } = &*self.0;
        let fetched = loop {
            let arrived = arrival.notified();
            if let Some(fetched) = state.lock().fetched.front() {
                break fetched.clone();
            }
            arrived.await;
        };
        for failures in 1.. {
            let unreadable = fetched.unreadable.lock().clone();
            let Err(fault) = dirty.keep(probe, unreadable).await else {
                probe.clear(|fault| failures > 1 && fault.operation.contains("dirty log"));
                break;
            };
            probe.raise(fault);
            tokio::time::sleep(retry_pause(failures)).await;
        }
        fetched.unreadable.lock().clear();
        fetched
    }

    /// Nothing if the batch was withdrawn since it was seen, by a rebalance or a reset.
    pub fn take(&self, fetched: &Arc<Fetched>) -> Option<Claim> {
        let mut state = self.0.state.lock();
        state.fetched.pop_front_if(|next| Arc::ptr_eq(next, fetched))?;
        self.0.changed.notify_all();
        Some(Claim::new(&fetched.reaches))
    }

    /// Of the partitions that this member holds.
    pub fn positions(&self) -> Vec<Position> {
        self.0.book.positions()
    }

    pub fn reset(&self) -> Arc<dyn crate::status::Reset> {
        Arc::new(rewind::Rewind(self.0.clone()))
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        self.0.begin_epoch(|state| (state.is_wanted, state.is_closing) = (false, true));
    }
}

impl Shared {
    /// What was fetched and not taken will be fetched again.
    fn begin_epoch(&self, change: impl FnOnce(&mut State)) {
        let state = &mut *self.state.lock();
        change(state);
        state.epoch += 1;
        state.fetched.clear();
        self.changed.notify_all();
    }

    fn run(&self) {
        let (mut failures, mut earlier) = (0, None::<Arc<Subscription>>);
        let mut state = self.state.lock();
        loop {
            self.changed.wait_while(&mut state, |state| !state.is_wanted && !state.is_closing);
            let Some(subscription) = state.subscription.clone() else { break };
            if earlier
                .replace(subscription.clone())
                .is_some_and(|earlier| !earlier.shares_offsets_with(&subscription))
            {
                self.book.clear();
            }
            // Events also become safe between two sessions, and only a member can commit them.
            let (epoch, is_last) = (state.epoch, state.is_closing);
            if is_last && !self.book.is_ahead_of_group() {
                break;
            }
            let ended =
                parking_lot::MutexGuard::unlocked(&mut state, || Session::run(self, &subscription, epoch));
            if is_last {
                break;
            }
            state.fetched.clear();
            failures = if ended.is_ok() { 0 } else { failures + 1 };
            if let Err(fault) = ended {
                self.probe.raise(fault);
                self.probe.enter(Phase::BackingOff { until: Timestamp::now() + retry_pause(failures) });
                self.changed.wait_while_for(&mut state, |state| state.epoch == epoch, retry_pause(failures));
            }
        }
        state.is_closed = true;
        self.changed.notify_all();
    }
}
