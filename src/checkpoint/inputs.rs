//! The inputs of one source, as they come, move and go.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::histories::{Entry, Histories};
use super::history::{History, SavedPosition};
use super::input::{Input, Progress, Shared};
use super::kind::{InputKind, StartFrom};
use crate::status;

pub struct Inputs<I: InputKind> {
    inputs: Mutex<BTreeMap<I::Key, Arc<Input<I>>>>,
    pub(super) shared: Arc<Shared<I>>,
}

/// The safe position of an input as a save began.
pub(super) struct PendingSave<I: InputKind> {
    input: Arc<Input<I>>,
    epoch: u64,
    safe: I::Position,
}

impl<I: InputKind> Inputs<I> {
    pub fn new(histories: Histories<I>) -> Arc<Self> {
        let shared = Shared {
            histories,
            saver: Default::default(),
            journal_writer: Default::default(),
            reader: Default::default(),
            unwritten_events: Default::default(),
        };
        Arc::new(Self { inputs: Mutex::default(), shared: Arc::new(shared) })
    }

    pub fn get(&self, key: &I::Key) -> Option<Arc<Input<I>>> {
        self.inputs.lock().get(key).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Input<I>>> {
        self.inputs.lock().values().cloned().collect()
    }

    pub fn keys(&self, is_wanted: impl Fn(&Progress<I>) -> bool) -> Vec<I::Key> {
        let inputs = self.inputs.lock();
        inputs.values().filter(|input| is_wanted(&input.lock())).map(|input| input.key.clone()).collect()
    }

    pub fn any(&self, is_wanted: impl Fn(&Progress<I>) -> bool) -> bool {
        self.inputs.lock().values().any(|input| is_wanted(&input.lock()))
    }

    /// Returns the input with this key. If it is not there yet, it begins at `position`, or past that if the
    /// journal knows that more is safe.
    pub fn add(&self, key: I::Key, position: I::Position, start_from: StartFrom, detail: I) -> Arc<Input<I>> {
        let mut inputs = self.inputs.lock();
        let input = inputs.entry(key.clone()).or_insert_with(|| {
            let id = key.to_string();
            let mut table = self.shared.histories.table.lock();
            let earlier = table.get(&id).map(|entry| entry.history.clone());
            let (history, read) = History::resume(earlier, &detail, position, start_from);
            let generation = table.hand_over(&id, history);
            self.request_save();
            let mut progress = Progress::new(detail, read, id, generation);
            progress.fallback = (read != position).then_some(position);
            Arc::new(Input { key, progress: Arc::new(progress.into()), shared: self.shared.clone() })
        });
        input.clone()
    }

    /// Gives an input another key, as when a file's content has passed to a copy. Its positions, its history
    /// and its open receipts go with it.
    pub fn transfer(&self, input: &Input<I>, key: I::Key) -> Arc<Input<I>> {
        let mut inputs = self.inputs.lock();
        inputs.remove(&input.key);
        let mut progress = input.lock();
        let old_id = std::mem::replace(&mut progress.id, key.to_string());
        let mut table = self.shared.histories.table.lock();
        if old_id != progress.id
            && let Some(mut entry) = table.remove(&old_id)
        {
            // A kill has come between the journal and the store, and the same transfer is being made again.
            if let Some(Entry { history, .. }) = table.remove(&progress.id)
                && entry.history.stretches.is_empty()
            {
                entry.history.stretches = history.stretches;
                entry.history.is_checked = false;
            }
            entry.history.saved = SavedPosition::Outdated;
            table.put(&progress.id, entry);
        }
        drop((table, progress));
        let progress = input.progress.clone();
        let transferred = Arc::new(Input { key: key.clone(), progress, shared: self.shared.clone() });
        inputs.insert(key, transferred.clone());
        self.request_save();
        transferred
    }

    /// Its events get other origins from now on.
    pub fn begin_epoch(&self, key: &I::Key) {
        self.shared.begin_epoch(&key.to_string());
    }

    /// Lets go of inputs. Their histories stay, in case they come back.
    pub fn retain(&self, mut is_kept: impl FnMut(&Input<I>) -> bool) {
        for (_, input) in self.inputs.lock().extract_if(.., |_, input| !is_kept(input)) {
            self.note_saved_position(&input.lock(), None);
        }
    }

    /// As [`Self::retain`], for one input.
    pub fn remove(&self, key: &I::Key) {
        self.inputs.lock().remove(key);
    }

    /// Lets go of an input for good.
    pub fn forget(&self, key: &I::Key) {
        let input = self.inputs.lock().remove(key);
        if let Some(input) = input {
            input.lock().set_gone(true);
        }
        self.shared.histories.table.lock().remove(&key.to_string());
        self.request_save();
    }

    /// Forgets the histories that have no input, as of those that went away while the agent was stopped.
    /// `may_come` picks the ids that are kept all the same.
    pub fn forget_absent(&self, may_come: impl Fn(&str) -> bool) {
        let inputs = self.inputs.lock();
        let present: HashSet<String> = inputs.keys().map(I::Key::to_string).collect();
        self.shared.histories.table.lock().retain(|id| present.contains(id) || may_come(id));
    }

    /// For just before the store saves.
    pub(super) fn begin_save(&self) -> Vec<PendingSave<I>> {
        let pending = |input: Arc<Input<I>>| {
            let progress = input.lock();
            let epoch = progress.entry(&self.shared.histories.table.lock())?.history.epoch;
            let safe = progress.safe();
            drop(progress);
            Some(PendingSave { input, epoch, safe })
        };
        self.all().into_iter().filter_map(pending).collect()
    }

    /// The store has saved these positions, or later ones.
    pub(super) fn note_saved(&self, pending: Vec<PendingSave<I>>) {
        for PendingSave { input, epoch, safe } in pending {
            let progress = input.lock();
            let table = self.shared.histories.table.lock();
            let is_same_epoch = progress.entry(&table).is_some_and(|entry| entry.history.epoch == epoch);
            drop(table);
            if is_same_epoch && progress.id == input.key.to_string() {
                self.note_saved_position(&progress, I::saved_form(safe));
            }
        }
    }

    fn note_saved_position(&self, progress: &Progress<I>, saved: Option<I::Position>) {
        let mut table = self.shared.histories.table.lock();
        let saved = progress.committed.or(saved);
        if progress.history(&mut table).is_some_and(|history| history.note_saved(saved)) {
            table.mark_unwritten(&progress.id);
        }
    }

    pub fn request_save(&self) {
        self.shared.saver.notify_one();
    }

    pub(super) async fn save_requested(&self) {
        self.shared.saver.notified().await;
    }

    pub fn wake_reader(&self) {
        self.shared.reader.send_replace(());
    }

    /// Changes when an input has moved, or has settled while it is awaited.
    pub fn wakeups(&self) -> watch::Receiver<()> {
        self.shared.reader.subscribe()
    }

    pub(super) fn has_open_receipts(&self) -> bool {
        self.any(Progress::has_open_receipts)
    }

    /// Unknown if there are inputs, and none has a known end.
    pub fn total_lag(&self) -> Option<u64> {
        let inputs = self.all();
        let known = inputs.iter().filter_map(|input| input.lock().lag()).reduce(u64::saturating_add);
        known.or(inputs.is_empty().then_some(0))
    }

    /// Of the inputs that `is_shown` picks, those that are furthest behind.
    pub fn positions(&self, is_shown: impl Fn(&I) -> bool) -> Vec<status::Position> {
        let mut inputs = self.all();
        inputs.retain(|input| is_shown(&input.lock().detail));
        inputs.sort_by_cached_key(|input| std::cmp::Reverse(input.lock().lag()));
        let describe = |input: &Arc<Input<I>>| {
            let id = input.key.to_string();
            let epoch = input.with_history(|history| history.epoch).unwrap_or_default();
            let progress = input.lock();
            let read = I::offset(progress.read());
            let end = progress.end.map(|end| end.max(read));
            status::Position {
                input: progress.detail.name(&input.key),
                id,
                epoch,
                saved: progress.saved_offset(),
                read,
                end,
            }
        };
        inputs.iter().take(status::Position::MOST_SHOWN).map(describe).collect()
    }
}
