//! The entry of a file that is being written. The writer notes its pieces there, and the syncer what is durable.
//!
//! A piece's origins are held back from the moment that both its note and its bytes are synced.

use std::io;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::entry::{Entry, OpenFileRecord};
use super::file_system::FileSystem;
use super::leftover::publish;
use super::notes::{Created, Note, NotedFileId, Piece, SyncFailure};
use super::plan::Shared;
use super::recovery::Recovery;
use crate::event::Ledger;
use crate::fault::Fault;
use crate::status::JournalFailure;

/// Dropping it before it is removed leaves the file to the recovery thread.
pub struct OpenEntry {
    pub record: OpenFileRecord,
    shared: Arc<Shared>,
    recovery: Recovery,
    state: Mutex<State>,
    /// Set if the entry is in memory alone.
    journal_failure: OnceLock<JournalFailure>,
}

struct State {
    entry: Entry,
    /// The number of the last piece that is wholly written, and will not be taken back.
    committed: u64,
    /// The number of the last piece whose note is synced.
    synced: u64,
}

/// What the log says of a closed file.
pub struct Closing {
    pub summary: String,
    pub reason: &'static str,
}

impl OpenEntry {
    pub fn add(shared: &Arc<Shared>, recovery: &Recovery, record: OpenFileRecord) -> io::Result<Arc<Self>> {
        let journal_failure = OnceLock::new();
        let entry = match shared.journal.add(record.clone()) {
            Ok(entry) => entry,
            Err(error) if record.is_series => {
                journal_failure.get_or_init(|| report_lost_journal(shared, &error));
                Entry::in_memory(record.clone())
            }
            Err(error) => return Err(error),
        };
        let state = Mutex::new(State { entry, committed: 0, synced: 0 });
        Ok(Arc::new(Self {
            record,
            shared: shared.clone(),
            recovery: recovery.clone(),
            state,
            journal_failure,
        }))
    }

    pub fn note_created(&self, file: NotedFileId) -> io::Result<()> {
        let entry = &mut self.state.lock().entry;
        let note = entry.created(file)?;
        self.note(entry, note)
    }

    /// Comes before the piece is written.
    pub fn note_piece(&self, piece: Piece) -> io::Result<()> {
        let mut state = self.state.lock();
        let contents = &state.entry.contents;
        let number = contents.last_number + 1;
        // A note is usually synced together with its piece. It is synced before the piece is written:
        // - for the first piece, since that shows that the file is ours;
        // - for the first piece that lacks origins, since recovery must then not cut off bytes that have no note;
        // - if the file is on another file system than its entry, where such bytes are never cut off, and would repeat.
        let is_local = self.record.is_local();
        let is_beside_entry =
            is_local && contents.created.as_ref().is_some_and(Created::is_on_one_file_system);
        let is_first_without_origins = is_local && piece.lacks_origins && !contents.lacks_origins;
        let is_synced_ahead = is_first_without_origins || (!is_beside_entry && !piece.origins.is_empty());
        self.note(&mut state.entry, Note::Piece(Piece { number, ..piece }))?;
        drop(state);
        if number == 1 || is_synced_ahead { self.sync_notes(number) } else { Ok(()) }
    }

    fn note(&self, entry: &mut Entry, note: Note) -> io::Result<()> {
        entry.append(&note).or_else(|error| self.go_on_without(entry, error))?;
        entry.contents.apply(note);
        Ok(())
    }

    /// A series needs its entry only to repeat nothing after a kill, which is no reason to stop.
    fn go_on_without(&self, entry: &mut Entry, error: io::Error) -> io::Result<()> {
        if !self.record.is_series || entry.remove_durably().is_err() {
            return Err(error);
        }
        self.journal_failure.get_or_init(|| report_lost_journal(&self.shared, &error));
        Ok(())
    }

    /// All pieces so far are wholly written. Gives the number of the last.
    pub fn commit(&self) -> u64 {
        let mut state = self.state.lock();
        state.committed = state.entry.contents.pending.back().map_or(state.committed, |piece| piece.number);
        state.committed
    }

    /// The file has been cut back to its last commit.
    pub fn take_back(&self) {
        let State { entry, committed, .. } = &mut *self.state.lock();
        entry.contents.pending.retain(|piece| piece.number <= *committed);
    }

    pub fn committed(&self) -> u64 {
        self.state.lock().committed
    }

    pub fn has_durable_piece(&self) -> bool {
        self.state.lock().entry.contents.last_durable.is_some()
    }

    /// Syncs the notes up to that of the piece with this number.
    pub fn sync_notes(&self, number: u64) -> io::Result<()> {
        let state = self.state.lock();
        if state.entry.contents.sync_failure.is_some() {
            return Err(io::Error::other("an earlier sync has failed"));
        }
        if state.synced >= number {
            return Ok(());
        }
        let sync = state.entry.syncing();
        drop(state);
        let synced = sync();
        let mut state = self.state.lock();
        synced.or_else(|error| self.go_on_without(&mut state.entry, error))?;
        state.synced = state.synced.max(number);
        Ok(())
    }

    /// The pieces up to the one with this number are durable, and so are their notes and the file's name.
    pub fn note_durable(&self, number: u64) -> io::Result<()> {
        let entry = &mut self.state.lock().entry;
        if entry.contents.pending.front().is_none_or(|piece| piece.number > number) {
            return Ok(());
        }
        self.shared.origins.add(&entry.contents.make_durable(number));
        // Without this note, recovery only has more to check.
        let _ = entry.append(&Note::Durable(number));
        entry.compact_if_long().or_else(|error| self.go_on_without(entry, error))
    }

    /// Every batch with events that are not durable by now must fail.
    pub fn note_sync_failure(&self) {
        let entry = &mut self.state.lock().entry;
        let note = Note::SyncFailed(SyncFailure { is_served_again: true });
        // An earlier note that could not be written must not have durable pieces cut off.
        let durable = Note::Durable(entry.contents.last_durable.as_ref().map_or(0, |piece| piece.number));
        if entry.append(&durable).and_then(|()| entry.append(&note)).is_err() {
            let _ = entry.drop_notes();
        }
        entry.contents.apply(note);
    }

    /// Makes the origins of these files outlast their entries, with one sync. It comes before they are finished.
    pub fn save_origins<'a>(entries: impl IntoIterator<Item = &'a Self>) {
        let mut origins = Ledger::default();
        let mut shared = None;
        for one in entries {
            origins.merge(&one.state.lock().entry.contents.durable_origins);
            shared = Some(&one.shared);
        }
        if let Some(shared) = shared {
            shared.origins.save(&origins, &shared.probe);
        }
    }

    /// Gives a durable file its final name, which it returns. A failure is reported, and left to the recovery thread.
    pub fn publish(
        &self,
        file_system: &dyn FileSystem,
        Closing { summary, reason }: &Closing,
    ) -> Option<String> {
        let Shared { plan, probe, .. } = &*self.shared;
        let scheme = &self.record.file_system;
        // Another file may then get this one's local name, and must never be taken for a torn write of ours.
        let sync = self.state.lock().entry.syncing();
        let synced = if self.record.is_local() { sync() } else { Ok(()) };
        match synced.and_then(|()| publish(&self.record, file_system)) {
            Ok(name) => {
                let public_name = plan.public_name(format_args!("{scheme}{name}"));
                probe.closed_file(format_args!("{public_name} with {summary}"), reason);
                Some(name)
            }
            Err(error) => {
                probe.incident(plan.file_fault(
                    "rename",
                    format_args!("{scheme}{}", self.record.in_use),
                    &error,
                ));
                None
            }
        }
    }

    pub fn remove(&self) -> io::Result<()> {
        self.state.lock().entry.remove()
    }
}

impl Drop for OpenEntry {
    fn drop(&mut self) {
        let entry = &self.state.get_mut().entry;
        if entry.is_on_disk() {
            self.shared.origins.doubts.raise(entry, entry.contents.pending_origins());
            entry.unlock();
            self.recovery.wake();
        }
    }
}

fn report_lost_journal(shared: &Shared, error: &io::Error) -> JournalFailure {
    let fault = Fault::io("keep a journal for", &shared.plan.target, error);
    let warn = |cause: &str| format!("{cause}, so a kill would repeat events");
    shared.probe.incident(fault.map_cause(|cause| cause.map(warn)));
    shared.probe.begin_journal_failure()
}
