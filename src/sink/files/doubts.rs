//! The files that were left open and may have events that come again. Until such a file is recovered, nobody knows
//! whether those events are repeats.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Weak;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::entry::{Entry, given_up_mark};
use crate::event::{Batch, Ledger};

/// How long after a file was left its events keep another sink waiting. That may be the standby for a dead cluster.
const OTHERS_WAIT: Duration = Duration::from_secs(30);
/// How long a sink's start waits for files that are being recovered, so that their repeats are counted as such.
/// It is also the time that a sink has to appear in, at a start or a reload.
const START_WAIT: Duration = Duration::from_secs(2);
/// Waiters also poll, since nothing wakes them when a caller gives up or another process finishes a file.
const LOOK_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Doubts {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// By the path of the file's entry.
    files: HashMap<PathBuf, FileInDoubt>,
    /// Each recovers the files in its own journal. Nobody recovers those of a sink that was renamed or removed.
    sinks: Vec<JournalUser>,
    /// Their sinks are gone, as after a reload. One may still be in a call that has missed its deadline.
    former_writers: Vec<JournalUser>,
}

struct FileInDoubt {
    origins: Ledger,
    is_local: bool,
    is_series: bool,
    /// A try at its recovery has failed.
    has_failed: bool,
    since: Instant,
}

struct JournalUser {
    journal: PathBuf,
    running: Weak<()>,
}

impl JournalUser {
    fn is_running(&self) -> bool {
        self.running.strong_count() > 0
    }

    fn looks_after(&self, entry: &Path) -> bool {
        self.is_running() && entry.starts_with(&self.journal)
    }
}

impl Doubts {
    /// A file of a series counts without any origins too, since it may be changed only until the next one is begun.
    pub fn raise(&self, entry: &Entry, origins: Ledger) {
        let is_series = entry.record.is_series;
        if is_series || !origins.is_empty() {
            let doubt = FileInDoubt {
                origins,
                is_local: entry.record.is_local(),
                is_series,
                has_failed: false,
                since: Instant::now(),
            };
            self.state.lock().files.insert(entry.path.clone(), doubt);
        }
    }

    pub fn settle(&self, entry: &Path) {
        self.state.lock().files.remove(entry);
        self.changed.notify_all();
    }

    /// Only these origins are still in doubt.
    pub fn narrow(&self, entry: &Path, origins: Ledger) {
        if let Some(doubt) = self.state.lock().files.get_mut(entry) {
            doubt.origins = origins;
        }
        self.changed.notify_all();
    }

    pub fn note_failure(&self, entry: &Path) {
        if let Some(doubt) = self.state.lock().files.get_mut(entry) {
            doubt.has_failed = true;
        }
        self.changed.notify_all();
    }

    pub fn add_sink(&self, journal: &Path, running: Weak<()>) {
        let sinks = &mut self.state.lock().sinks;
        sinks.retain(JournalUser::is_running);
        sinks.push(JournalUser { journal: journal.to_owned(), running });
    }

    pub fn contains(&self, entry: &Path) -> bool {
        self.state.lock().files.contains_key(entry)
    }

    pub fn add_former_writer(&self, journal: &Path, running: Weak<()>) {
        let writers = &mut self.state.lock().former_writers;
        writers.retain(JournalUser::is_running);
        writers.push(JournalUser { journal: journal.to_owned(), running });
    }

    /// Tells whether all former writers of this journal have ended.
    pub fn await_former_writers(&self, journal: &Path, is_over: &dyn Fn() -> bool) -> bool {
        self.wait(is_over, |state| {
            let mut writers = state.former_writers.iter();
            writers.any(|writer| writer.journal == journal && writer.is_running())
        })
    }

    /// Tells whether no series of this journal has a file in doubt any more.
    pub fn await_series(&self, journal: &Path, is_over: &dyn Fn() -> bool) -> bool {
        self.await_own(journal, is_over, |doubt| doubt.is_series)
    }

    /// Tells whether no file of this journal that is in doubt may have any of these events.
    pub fn await_own_events(&self, journal: &Path, events: &Batch, is_over: &dyn Fn() -> bool) -> bool {
        self.await_own(journal, is_over, |doubt| !doubt.origins.repeats(events).is_empty())
    }

    fn await_own(
        &self,
        journal: &Path,
        is_over: &dyn Fn() -> bool,
        matters: impl Fn(&mut FileInDoubt) -> bool,
    ) -> bool {
        self.wait(is_over, |state| {
            let mut finished = Vec::new();
            let mut is_awaited = false;
            for (entry, doubt) in &mut state.files {
                if entry.starts_with(journal) && matters(doubt) {
                    is_awaited = fs::exists(entry).unwrap_or(true);
                    if is_awaited {
                        break;
                    }
                    finished.push(entry.clone());
                }
            }
            for entry in finished {
                state.files.remove(&entry);
            }
            is_awaited
        })
    }

    /// Waits a moment for the files that are likely to be recovered by then.
    pub fn await_quick_recovery(&self, journal: &Path, is_cancelled: &dyn Fn() -> bool) {
        let started = Instant::now();
        self.wait(&|| is_cancelled() || started.elapsed() >= START_WAIT, |state| {
            state.files.iter().any(|(entry, doubt)| {
                let is_soon_known = doubt.is_local
                    && doubt.since.elapsed() < START_WAIT
                    && state.sinks.iter().any(|sink| sink.looks_after(entry));
                (entry.starts_with(journal) || is_soon_known)
                    && !doubt.has_failed
                    && !doubt.origins.is_empty()
            })
        });
    }

    pub fn count_in(&self, journal: &Path) -> usize {
        self.state.lock().files.keys().filter(|entry| entry.starts_with(journal)).count()
    }

    /// Waits while a file that was left lately may have any of these events. Tells whether that is known by now.
    pub fn await_events(&self, events: &Batch, is_over: &dyn Fn() -> bool) -> bool {
        let mut is_known = true;
        self.wait(is_over, |state| {
            let mut is_awaited = false;
            for (entry, doubt) in &mut state.files {
                if doubt.origins.repeats(events).is_empty() {
                    continue;
                }
                let has_sink = state.sinks.iter().any(|sink| sink.looks_after(entry));
                let patience = if has_sink { OTHERS_WAIT } else { START_WAIT };
                if doubt.since.elapsed() < patience {
                    is_awaited = true;
                } else {
                    is_known = false;
                }
            }
            is_awaited
        });
        is_known
    }

    /// The sink goes on, so a file of a series now counts as finished and loses its entry. Any other is still
    /// recovered, but no later start waits for it.
    pub fn give_up(&self, journal: &Path) {
        let state = &mut *self.state.lock();
        state.former_writers.retain(|writer| writer.journal != journal);
        for (entry, doubt) in state.files.extract_if(|entry, _| entry.starts_with(journal)) {
            let _ =
                if doubt.is_series { fs::remove_file(entry) } else { fs::write(given_up_mark(&entry), "") };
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
