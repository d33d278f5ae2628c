//! One input, and the receipts that move its positions.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, watch};

use super::frontier::Frontier;
use super::histories::{Entry, Histories, Table};
use super::history::{History, SavedPosition};
use super::kind::InputKind;
use super::receipt::{InputFile, Receipt};

/// The journal gets the safe positions once so many events have become safe, which bounds what a kill repeats.
const EVENTS_PER_WRITE: usize = 2500;

pub struct Progress<I: InputKind> {
    pub detail: I,
    /// What a server has confirmed as saved. Without one, lag is counted from the safe position.
    pub committed: Option<I::Position>,
    /// The offset at which the input ends for now.
    pub end: Option<u64>,
    read: I::Position,
    frontier: Frontier<I::Position>,
    has_moved: bool,
    /// The store's own position, while only the journal says that reading can begin further on.
    pub(super) fallback: Option<I::Position>,
    /// What the puts of this epoch were read from.
    file: Arc<InputFile>,
    /// Together these name its history.
    pub(super) id: String,
    pub(super) generation: u64,
}

impl<I: InputKind> Progress<I> {
    pub(super) fn new(detail: I, read: I::Position, id: String, generation: u64) -> Self {
        let (frontier, file) = (Frontier::new(read), Arc::default());
        Self {
            detail,
            committed: None,
            end: None,
            read,
            frontier,
            has_moved: false,
            fallback: None,
            file,
            id,
            generation,
        }
    }

    /// Receipts of earlier puts are ignored from now on.
    pub(super) fn restart(&mut self, position: I::Position) {
        self.frontier.reset(position);
        self.read = position;
        self.has_moved = true;
        self.fallback = None;
        std::mem::take(&mut self.file).set_gone(true);
    }

    pub(super) fn has_open_receipts(&self) -> bool {
        !self.frontier.is_settled()
    }

    /// Nothing once the input is forgotten, or another has its id.
    pub(super) fn entry<'t>(&self, table: &'t Table<I>) -> Option<&'t Entry<I>> {
        table.get(&self.id).filter(|entry| entry.generation == self.generation)
    }

    pub(super) fn history<'t>(&self, table: &'t mut Table<I>) -> Option<&'t mut History<I>> {
        self.entry(table)?;
        table.history_mut(&self.id)
    }

    pub fn read(&self) -> I::Position {
        self.read
    }

    pub fn safe(&self) -> I::Position {
        *self.frontier.safe()
    }

    /// All that the reader has put is safe.
    pub fn is_settled(&self) -> bool {
        self.frontier.is_settled() && !self.has_moved
    }

    /// A reset or a dropped receipt has moved the read position, and the reader has yet to follow.
    pub fn has_moved(&self) -> bool {
        self.has_moved
    }

    /// Where reading goes on. The reader must let go of whatever it has read and not put.
    pub fn resume(&mut self) -> I::Position {
        self.has_moved = false;
        self.read
    }

    /// Notes whether the next start could no longer find the input.
    pub fn set_gone(&self, is_gone: bool) {
        self.file.set_gone(is_gone);
    }

    pub fn lag(&self) -> Option<u64> {
        Some(self.end?.max(I::offset(self.read)).saturating_sub(self.saved_offset()))
    }

    pub(super) fn saved_offset(&self) -> u64 {
        I::offset(self.committed.unwrap_or(self.safe()))
    }
}

pub struct Input<I: InputKind> {
    pub key: I::Key,
    pub(super) progress: Arc<Mutex<Progress<I>>>,
    pub(super) shared: Arc<Shared<I>>,
}

/// What the inputs of a source have in common. An input's lock is taken before that of the histories.
pub(super) struct Shared<I: InputKind> {
    pub histories: Histories<I>,
    pub saver: Notify,
    pub journal_writer: Notify,
    pub reader: watch::Sender<()>,
    /// Events that have become safe since the journal's writer was last woken.
    pub unwritten_events: AtomicUsize,
}

impl<I: InputKind> Shared<I> {
    pub fn begin_epoch(&self, id: &str) {
        let mut table = self.histories.table.lock();
        if let Some(history) = table.history_mut(id) {
            let revision = history.revision;
            *history = History::in_new_epoch(history.content.take(), SavedPosition::Outdated);
            history.revision = revision;
            table.mark_unsynced(id);
        }
        self.saver.notify_one();
    }

    fn record_safe_position(&self, progress: &Progress<I>, events: usize) {
        let mut table = self.histories.table.lock();
        let Some(history) = progress.history(&mut table).filter(|it| it.content.is_some()) else { return };
        history.safe = Some(progress.safe());
        table.mark_unwritten(&progress.id);
        if self.unwritten_events.fetch_add(events, Ordering::Relaxed) + events >= EVENTS_PER_WRITE {
            self.unwritten_events.store(0, Ordering::Relaxed);
            self.journal_writer.notify_one();
        }
    }
}

impl<I: InputKind> Input<I> {
    /// Must not be held while a receipt is resolved or dropped.
    pub fn lock(&self) -> MutexGuard<'_, Progress<I>> {
        self.progress.lock()
    }

    /// Notes a put of so many events that ends at `end`. Returns `None` if the input has moved, and the put must
    /// not be made.
    pub fn receipt(self: &Arc<Self>, end: I::Position, events: usize) -> Option<Receipt> {
        let mut progress = self.lock();
        if progress.has_moved {
            return None;
        }
        progress.fallback = None;
        let start = std::mem::replace(&mut progress.read, end);
        let put = progress.frontier.issue();
        let input = self.clone();
        let file = I::MAY_VANISH.then(|| progress.file.clone());
        Some(Receipt::until_safe_from(file, move |is_safe| {
            let mut progress = input.lock();
            if is_safe {
                progress.frontier.resolve(put, end);
                input.shared.record_safe_position(&progress, events);
            } else if progress.frontier.abandon(put, start) {
                progress.read = start;
                progress.has_moved = true;
            }
            let wakes_reader = progress.has_moved || (progress.is_settled() && progress.detail.is_awaited());
            // The reader may be looking at the input while it holds the signal's lock.
            drop(progress);
            if wakes_reader {
                input.shared.reader.send_replace(());
            }
            input.shared.saver.notify_one();
        }))
    }

    /// Moves it, in a new epoch. Receipts of its earlier puts are ignored.
    pub fn restart(&self, position: I::Position) {
        let mut progress = self.lock();
        self.shared.begin_epoch(&self.key.to_string());
        progress.restart(position);
        drop(progress);
        self.shared.reader.send_replace(());
    }

    /// Passes over a part that makes no event. Returns false if the input has moved.
    pub fn skip_to(self: &Arc<Self>, end: I::Position) -> bool {
        self.receipt(end, 0).map(Receipt::resolve).is_some()
    }

    pub(super) fn with_history<T>(&self, look: impl FnOnce(&History<I>) -> T) -> Option<T> {
        let progress = self.lock();
        progress.entry(&self.shared.histories.table.lock()).map(|entry| look(&entry.history))
    }

    /// `change` tells whether it has changed anything that must be synced.
    pub(super) fn change_history(&self, change: impl FnOnce(&mut History<I>) -> bool) {
        let progress = self.lock();
        let mut table = self.shared.histories.table.lock();
        if progress.history(&mut table).is_some_and(change) {
            table.mark_unsynced(&progress.id);
        }
    }
}
