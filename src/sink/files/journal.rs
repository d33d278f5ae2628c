//! A sink's directory with one small `entry` for each file that is open, so that it can be finished after a kill.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::entry::{DRAFT_PREFIX, Entry, OpenFileRecord, in_state, is_entry};
use crate::files::{if_present, safe_name};

/// In the state directory.
pub const DIRECTORY: &str = "open-files";

pub struct OpenFileJournal {
    pub directory: PathBuf,
}

impl OpenFileJournal {
    pub fn new(state_dir: &Path, sink: &str) -> Self {
        Self { directory: state_dir.join(DIRECTORY).join(safe_name(sink)) }
    }

    pub fn add(&self, record: OpenFileRecord) -> io::Result<Entry> {
        Entry::create(&self.directory, record)
    }

    /// A draft is an entry that does not have its name yet, and a kill can leave one. One that stays does no harm.
    pub fn remove_drafts(&self) {
        for draft in fs::read_dir(&self.directory).into_iter().flatten().flatten() {
            if draft.file_name().to_string_lossy().starts_with(DRAFT_PREFIX)
                && File::open(draft.path()).is_ok_and(|file| file.try_lock().is_ok())
            {
                let _ = fs::remove_file(draft.path());
            }
        }
    }

    /// The paths of all entries, whether or not they are in use.
    pub fn list(&self) -> io::Result<Vec<PathBuf>> {
        let entries =
            if_present(fs::read_dir(&self.directory)).map_err(|error| in_state(&self.directory, &error))?;
        let paths = entries.into_iter().flatten().flatten().map(|entry| entry.path());
        Ok(paths.filter(|path| is_entry(path)).collect())
    }
}
