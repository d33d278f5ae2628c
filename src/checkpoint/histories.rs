//! The histories of a source's inputs, and the journal that keeps them.
//!
//! A record is the whole history of one input, and replaces those before it. Any older record is still true, so a
//! journal that is torn, damaged or restored can only cause repeats.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::history::History;
use super::kind::InputKind;
use crate::fault::{Fault, FaultContext};
use crate::files;
use crate::journal::{self, Journal, MAX_READ_BYTES};

/// A busy source fills this in some seconds.
const SLACK_BYTES: u64 = 4 << 20;

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
struct JournalRecord<I: InputKind> {
    id: String,
    /// Absent if the input is forgotten.
    history: Option<History<I>>,
}

pub struct Entry<I: InputKind> {
    pub history: History<I>,
    /// Tells the present input from earlier ones with the same id, whose receipts must not change the history.
    pub generation: u64,
    /// The number of the last change that must be synced before its stretches are used.
    change: u64,
}

/// By id. It also has inputs that are not read at present.
pub struct Table<I: InputKind> {
    entries: HashMap<String, Entry<I>>,
    unwritten: HashSet<String>,
    /// These count the changes that must be synced.
    last_change: u64,
    synced_change: u64,
    last_generation: u64,
    /// The last try to write or sync has failed.
    pub is_failing: bool,
}

impl<I: InputKind> Table<I> {
    pub fn get(&self, id: &str) -> Option<&Entry<I>> {
        self.entries.get(id)
    }

    pub fn ended_ids(&self) -> Vec<String> {
        self.entries.iter().filter(|(_, entry)| entry.history.is_ended).map(|(id, _)| id.clone()).collect()
    }

    pub fn history_mut(&mut self, id: &str) -> Option<&mut History<I>> {
        self.entries.get_mut(id).map(|entry| &mut entry.history)
    }

    /// For a history that no input has.
    pub fn insert(&mut self, id: &str, history: History<I>) {
        self.put(id, Entry { history, generation: 0, change: 0 });
    }

    /// For the history of an input that is taken up. Gives its generation.
    pub fn hand_over(&mut self, id: &str, history: History<I>) -> u64 {
        self.last_generation += 1;
        let generation = self.last_generation;
        match self.entries.get_mut(id).filter(|entry| entry.history.epoch == history.epoch) {
            // Its stretches are the same, and need no further sync.
            Some(entry) => *entry = Entry { history, generation, change: entry.change },
            None => self.put(id, Entry { history, generation, change: 0 }),
        }
        self.mark_unwritten(id);
        generation
    }

    pub fn put(&mut self, id: &str, entry: Entry<I>) {
        self.entries.insert(id.to_owned(), entry);
        self.mark_unsynced(id);
    }

    pub fn remove(&mut self, id: &str) -> Option<Entry<I>> {
        let entry = self.entries.remove(id)?;
        self.mark_unsynced(id);
        Some(entry)
    }

    pub fn retain(&mut self, is_kept: impl Fn(&str) -> bool) {
        for id in Vec::from_iter(self.entries.keys().filter(|id| !is_kept(id)).cloned()) {
            self.remove(&id);
        }
    }

    /// Notes a change that a power cut may undo.
    pub fn mark_unwritten(&mut self, id: &str) {
        if !self.unwritten.contains(id) {
            self.unwritten.insert(id.to_owned());
        }
    }

    /// Notes a change that must be synced before any event relies on it.
    pub fn mark_unsynced(&mut self, id: &str) {
        self.mark_unwritten(id);
        self.last_change += 1;
        if let Some(entry) = self.entries.get_mut(id) {
            entry.change = self.last_change;
        }
    }

    pub fn is_synced(&self, entry: &Entry<I>) -> bool {
        entry.change <= self.synced_change
    }

    fn record(&self, id: &str) -> JournalRecord<I> {
        JournalRecord { id: id.to_owned(), history: self.get(id).map(|entry| entry.history.clone()) }
    }
}

pub struct Histories<I: InputKind> {
    /// It is never held during a call to the disk.
    pub table: Mutex<Table<I>>,
    /// Absent if nothing is to be stored.
    path: Option<PathBuf>,
    journal: Mutex<Option<Journal>>,
}

impl<I: InputKind> Default for Histories<I> {
    fn default() -> Self {
        let table = Table {
            entries: HashMap::new(),
            unwritten: HashSet::new(),
            last_change: 0,
            synced_change: 0,
            last_generation: 0,
            is_failing: false,
        };
        Self { table: table.into(), path: None, journal: Mutex::default() }
    }
}

impl<I: InputKind> Histories<I> {
    /// What a killed process wrote may not be on the disk yet, so all that is read counts as not synced.
    pub fn load(path: &Path) -> Result<Self, Fault> {
        let journal = Some(Journal::replacing(path.to_owned(), MAX_READ_BYTES, SLACK_BYTES)).into();
        let mut histories = Self { path: Some(path.to_owned()), journal, ..Self::default() };
        let table = histories.table.get_mut();
        for JournalRecord { id, history } in journal::read(path)? {
            match history {
                Some(history) => table.insert(&id, history),
                None => drop(table.remove(&id)),
            }
        }
        Ok(histories)
    }

    /// Makes the changes that must be synced outlast a power cut. Blocks.
    pub fn sync(&self) -> Result<(), Fault> {
        let table = self.table.lock();
        let change = table.last_change;
        if change == table.synced_change && !table.is_failing {
            return Ok(());
        }
        drop(table);
        let synced = self.write().and_then(|()| self.sync_file());
        let mut table = self.table.lock();
        table.is_failing = synced.is_err();
        if synced.is_ok() {
            table.synced_change = table.synced_change.max(change);
        }
        synced
    }

    /// Without the journal's lock, so that safe positions need not wait for the disk.
    fn sync_file(&self) -> Result<(), Fault> {
        let Some(path) = &self.path else { return Ok(()) };
        File::open(path).and_then(|file| file.sync_data()).context("sync", path.display())
    }

    /// Makes all changes so far outlast a kill. Blocks.
    pub fn write(&self) -> Result<(), Fault> {
        let mut journal = self.journal.lock();
        let (Some(journal), Some(path)) = (&mut *journal, &self.path) else { return Ok(()) };
        let mut table = self.table.lock();
        let unwritten = std::mem::take(&mut table.unwritten);
        // After a failure, nobody knows what the file holds.
        let news = (!table.is_failing).then(|| Vec::from_iter(unwritten.iter().map(|id| table.record(id))));
        drop(table);
        if news.as_ref().is_some_and(Vec::is_empty) && path.exists() {
            return Ok(());
        }
        let all = || {
            let table = self.table.lock();
            table.entries.keys().map(|id| table.record(id)).collect()
        };
        let directory = files::parent(path);
        let made = if directory.exists() { Ok(()) } else { files::make_directory(directory) };
        let written = made.context("write", path.display()).and_then(|()| journal.save(news, all));
        written.inspect_err(|_| self.table.lock().is_failing = true)
    }

    /// Syncs everything, for the last time before the process ends. Blocks.
    pub fn sync_all(&self) -> Result<(), Fault> {
        self.table.lock().last_change += 1;
        self.sync()
    }
}
