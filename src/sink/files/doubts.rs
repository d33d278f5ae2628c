//! The files that were left open and may have events that come again. Until such a file is recovered, nobody knows
//! whether those events are repeats.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Weak;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::journal::Entry;
use crate::event::{Batch, Ledger};

/// How long after a file was left its events keep another sink waiting. That may be the standby for a dead cluster.
pub const OTHERS_WAIT: Duration = Duration::from_secs(30);
/// How long a sink's start waits for the local files of others, so that their repeats are counted as such.
const START_WAIT: Duration = Duration::from_secs(2);
/// A caller that gives up, and another process that finishes a file, wake nobody.
const LOOK_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Doubts {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// By the path of the file's entry.
    files: HashMap<PathBuf, Doubt>,
    former_writers: Vec<FormerWriter>,
}

struct Doubt {
    origins: Ledger,
    is_local: bool,
    is_series: bool,
    since: Instant,
}

/// One whose sink is gone, as after a reload. It may still be in a call that has missed its deadline.
struct FormerWriter {
    journal: PathBuf,
    running: Weak<()>,
}

impl Doubts {
    /// A file of a series counts without any origins too, since it may be changed only until the next one is begun.
    pub fn raise(&self, entry: &Entry, origins: Ledger) {
        let is_series = entry.record.is_series;
        if is_series || !origins.is_empty() {
            let doubt =
                Doubt { origins, is_local: entry.record.is_local(), is_series, since: Instant::now() };
            self.state.lock().files.insert(entry.path.clone(), doubt);
        }
    }

    pub fn settle(&self, entry: &Path) {
        self.state.lock().files.remove(entry);
        self.changed.notify_all();
    }

    pub fn is_about(&self, entry: &Path) -> bool {
        self.state.lock().files.contains_key(entry)
    }

    pub fn add_former_writer(&self, journal: &Path, running: Weak<()>) {
        let writers = &mut self.state.lock().former_writers;
        writers.retain(|writer| writer.running.strong_count() > 0);
        writers.push(FormerWriter { journal: journal.to_owned(), running });
    }

    /// Tells whether all former writers of this journal have ended.
    pub fn await_former_writers(&self, journal: &Path, is_over: &dyn Fn() -> bool) -> bool {
        self.wait(is_over, |state| {
            let mut writers = state.former_writers.iter();
            writers.any(|writer| writer.journal == journal && writer.running.strong_count() > 0)
        })
    }

    /// Tells whether no file of this journal is in doubt any more.
    pub fn await_journal(&self, journal: &Path, is_over: &dyn Fn() -> bool) -> bool {
        self.wait(is_over, |state| {
            loop {
                let awaited = state.files.iter().find(|(entry, doubt)| {
                    let is_soon_known = doubt.is_local && doubt.since.elapsed() < START_WAIT;
                    entry.starts_with(journal) || (is_soon_known && !doubt.origins.is_empty())
                });
                let Some(entry) = awaited.map(|(entry, _)| entry.clone()) else { return false };
                if fs::exists(&entry).unwrap_or(true) {
                    return true;
                }
                state.files.remove(&entry);
            }
        })
    }

    pub fn count_in(&self, journal: &Path) -> usize {
        self.state.lock().files.keys().filter(|entry| entry.starts_with(journal)).count()
    }

    /// Waits while a file that was left lately may have any of these events. Tells whether that is known by now.
    pub fn await_events(&self, events: &Batch, is_over: &dyn Fn() -> bool) -> bool {
        let mut is_known = true;
        self.wait(is_over, |state| {
            let mut is_awaited = false;
            for doubt in state.files.values_mut() {
                if doubt.origins.repeats(events).is_empty() {
                    continue;
                }
                if doubt.since.elapsed() < OTHERS_WAIT {
                    is_awaited = true;
                } else {
                    is_known = false;
                }
            }
            is_awaited
        });
        is_known
    }

    /// The sink goes on, so a file of a series now counts as finished and loses its entry.
    pub fn give_up(&self, journal: &Path) {
        let state = &mut *self.state.lock();
        state.former_writers.retain(|writer| writer.journal != journal);
        for (entry, doubt) in state.files.extract_if(|entry, _| entry.starts_with(journal)) {
            if doubt.is_series {
                let _ = fs::remove_file(entry);
            }
        }
        self.changed.notify_all();
    }

    /// Tells whether the doubt ended before the wait was over.
    fn wait(&self, is_over: &dyn Fn() -> bool, mut is_in_doubt: impl FnMut(&mut State) -> bool) -> bool {
        let mut state = self.state.lock();
        while is_in_doubt(&mut state) {
            if is_over() {
                return false;
            }
            self.changed.wait_for(&mut state, LOOK_INTERVAL);
        }
        true
    }
}
