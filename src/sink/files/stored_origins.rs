//! The origins of the events that output files have durably.
//!
//! All file sinks of a state directory share them, because one may be served what another has written. The origins
//! of an open file are in its entry of the journal. Before it is finished they are added to the ledger's file, which
//! is written anew from memory whenever it has doubled.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::doubts::Doubts;
use super::entry::{Entry, given_up_mark, in_state};
use super::journal::{self, OpenFileJournal};
use super::records::{Layout, put_record};
use crate::event::{Ledger, SharedLedger};
use crate::fault::Fault;
use crate::files::{if_present, make_private_directory, replace};
use crate::status::{JournalFailure, Probe};

const LAYOUT: Layout = Layout { magic: *b"FLUMENFO", version: 1 };
/// No sink's directory has a dot in its name.
const FILE_NAME: &str = "finished.origins";
/// The file is written anew once it has doubled and grown by so much.
const SLACK_BYTES: u64 = 256 << 10;

static IN_USE: Mutex<Vec<Weak<StoredOrigins>>> = Mutex::new(Vec::new());

pub struct StoredOrigins {
    pub ledger: SharedLedger,
    pub doubts: Doubts,
    /// Only the origins of finished files are saved here. Someone may delete an open file after a kill, and its events
    /// must then be written again.
    finished: Mutex<Ledger>,
    directory: PathBuf,
    is_loaded: Mutex<bool>,
    /// Absent at first and after a failure, when it may end in a torn record.
    file: Mutex<Option<LedgerFile>>,
    /// Present while the file lacks origins of finished files.
    failure: Mutex<Option<JournalFailure>>,
}

struct LedgerFile {
    file: File,
    first_length: u64,
}

impl StoredOrigins {
    /// Touches no file.
    pub fn of(state_dir: &Path) -> Arc<Self> {
        let directory = state_dir.join(journal::DIRECTORY);
        let mut in_use = IN_USE.lock();
        if let Some(own) = in_use.iter().filter_map(Weak::upgrade).find(|one| one.directory == directory) {
            return own;
        }
        let own = Arc::new(Self {
            ledger: SharedLedger::default(),
            doubts: Doubts::default(),
            finished: Mutex::default(),
            directory,
            is_loaded: Mutex::new(false),
            file: Mutex::new(None),
            failure: Mutex::new(None),
        });
        in_use.retain(|one| one.strong_count() > 0);
        in_use.push(Arc::downgrade(&own));
        own
    }

    fn path(&self) -> PathBuf {
        self.directory.join(FILE_NAME)
    }

    /// Reads what earlier runs have left, unless another sink has. Only a newer version is an error.
    pub fn load(&self, probe: &Probe) -> io::Result<()> {
        let mut is_loaded = self.is_loaded.lock();
        if *is_loaded {
            return Ok(());
        }
        match self.read_ledger() {
            Ok(()) => {}
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                return Err(in_state(&self.path(), &error));
            }
            Err(error) => probe.incident(Fault::io("read", self.path().display(), &error)),
        }
        // Each sink's recovery reports the entries that cannot be read.
        for directory in fs::read_dir(&self.directory).into_iter().flatten().flatten() {
            let journal = OpenFileJournal { directory: directory.path() };
            journal.remove_drafts();
            for path in journal.list().unwrap_or_default() {
                if let Ok(Some(entry)) = Entry::adopt(&path) {
                    self.note_leftover(&entry);
                }
            }
        }
        *is_loaded = true;
        Ok(())
    }

    fn read_ledger(&self) -> io::Result<()> {
        let Some(bytes) = if_present(fs::read(self.path()))? else { return Ok(()) };
        for payload in LAYOUT.read(&bytes)? {
            let origins = Ledger::from_bytes(payload)?;
            self.add(&origins);
            self.finished.lock().merge(&origins);
        }
        Ok(())
    }

    /// Nothing is held back until the file has been found.
    fn note_leftover(&self, entry: &Entry) {
        if given_up_mark(&entry.path).exists() {
            return;
        }
        let mut in_doubt = entry.contents.pending_origins();
        in_doubt.merge(&entry.contents.durable_origins);
        self.doubts.raise(entry, in_doubt);
    }

    pub fn has_saved(&self, origins: &Ledger) -> bool {
        self.finished.lock().covers(origins)
    }

    /// From now on these events are held back.
    pub fn add(&self, durable: &Ledger) {
        if !durable.is_empty() {
            self.ledger.lock().merge(durable);
        }
    }

    /// Makes origins that have been added outlast their entries. A failure holds nothing up, since it can only cause
    /// repeats, and the next call makes up for it.
    pub fn save(&self, added: &Ledger, probe: &Probe) {
        if added.is_empty() {
            return;
        }
        let mut file = self.file.lock();
        self.finished.lock().merge(added);
        let written = self.write(file.take(), added);
        *self.failure.lock() = written.is_err().then(|| probe.begin_journal_failure());
        match written {
            Ok(written) => *file = Some(written),
            Err(error) => probe.incident(Fault::io("save origins in", self.path().display(), &error)),
        }
    }

    fn write(&self, open: Option<LedgerFile>, added: &Ledger) -> io::Result<LedgerFile> {
        if let Some(mut open) = open {
            let metadata = open.file.metadata()?;
            if metadata.nlink() > 0 && metadata.len() < 2 * open.first_length + SLACK_BYTES {
                let mut record = Vec::new();
                put_record(&mut record, &added.to_bytes());
                open.file.write_all(&record)?;
                open.file.sync_data()?;
                return Ok(open);
            }
        }
        let all = self.finished.lock().to_bytes();
        let mut bytes = LAYOUT.head();
        put_record(&mut bytes, &all);
        make_private_directory(&self.directory)?;
        replace(&self.path(), &bytes)?;
        Ok(LedgerFile {
            file: File::options().append(true).open(self.path())?,
            first_length: bytes.len() as u64,
        })
    }
}
