//! One small local file for each file that is open, so that it can be finished after a kill.
//!
//! Whoever works on an entry has it locked. So one that can be locked was left behind, and several
//! processes can share a journal.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::files::{
    if_present, make_private_directory, parse_versioned, safe_name, sync_directory_if_possible,
};

const VERSION: u32 = 1;
const EXTENSION: &str = "json";
/// Blanks after a new record, enough for both of its lengths to grow. A power cut could otherwise keep a
/// longer record and lose the file's new size.
const PADDING: [u8; 40] = [b' '; 40];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OpenFileRecord {
    /// The journal sets it.
    pub version: u32,
    /// `file://`, or `hdfs://` with a host.
    pub file_system: String,
    pub in_use: String,
    /// The final name is the stem, the number and the suffix.
    pub stem: String,
    pub number: u64,
    pub suffix: String,
    /// What must follow the last piece.
    pub trailer: Vec<u8>,
    /// The length at the last commit.
    pub synced: u64,
    /// The length once the latest write is whole. It is noted before that write begins.
    pub written: u64,
}

impl OpenFileRecord {
    /// How much to keep of a file that was left at this length. `None` if the file is longer than
    /// the record knows, as after a power cut here.
    ///
    /// A file that is shorter than `written` never had that write committed, so nothing past `synced`
    /// was acknowledged. That holds for a record which is out of date, too.
    pub fn whole_length(&self, length: u64) -> Option<u64> {
        match length.checked_sub(self.written) {
            None => Some(length.min(self.synced)),
            Some(beyond) => (beyond <= self.trailer.len() as u64).then_some(self.written),
        }
    }
}

pub struct OpenFileJournal {
    directory: PathBuf,
}

/// Dropping it leaves it to the recovery thread.
pub struct Entry {
    pub record: OpenFileRecord,
    path: PathBuf,
    file: File,
}

impl OpenFileJournal {
    pub fn new(state_dir: &Path, sink: &str) -> Self {
        Self { directory: state_dir.join("open-files").join(safe_name(sink)) }
    }

    pub fn add(&self, record: OpenFileRecord) -> io::Result<Entry> {
        let record = OpenFileRecord { version: VERSION, ..record };
        let add = || {
            make_private_directory(&self.directory)?;
            // It gets the name that others look for once it is locked and whole.
            let draft = tempfile::NamedTempFile::new_in(&self.directory)?;
            draft.as_file().lock()?;
            draft.as_file().write_all_at(&[&serde_json::to_vec(&record)?[..], &PADDING].concat(), 0)?;
            let path = self.directory.join(uuid::Uuid::new_v4().to_string()).with_extension(EXTENSION);
            let file = draft.persist(&path)?;
            file.sync_all()?;
            // Without its entry, a file would keep its temporary name for good.
            sync_directory_if_possible(&self.directory)?;
            Ok(Entry { record, path, file })
        };
        add().map_err(|error| in_state(&self.directory, &error))
    }

    /// The paths of all entries, whether or not they are in use.
    pub fn list(&self) -> io::Result<Vec<PathBuf>> {
        let entries =
            if_present(fs::read_dir(&self.directory)).map_err(|error| in_state(&self.directory, &error))?;
        let paths = entries.into_iter().flatten().flatten().map(|entry| entry.path());
        Ok(paths.filter(|path| path.extension().is_some_and(|extension| extension == EXTENSION)).collect())
    }
}

impl Entry {
    /// Returns `None` if someone is working on it, or has finished it.
    pub fn adopt(path: &Path) -> io::Result<Option<Self>> {
        let Some(file) = if_present(File::open(path))? else { return Ok(None) };
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            locked => locked?,
        }
        if file.metadata()?.nlink() == 0 {
            return Ok(None);
        }
        let record = parse_versioned(io::read_to_string(&file)?.as_bytes(), VERSION)??;
        Ok(Some(Self { record, path: path.to_owned(), file }))
    }

    /// In place, in one write that a kill cannot tear. Lengths only grow, and so does the text.
    pub fn save(&self) -> io::Result<()> {
        self.file
            .write_all_at(&serde_json::to_vec(&self.record)?, 0)
            .map_err(|error| in_state(&self.path, &error))
    }

    pub fn remove(&self) -> io::Result<()> {
        if_present(fs::remove_file(&self.path)).map(drop).map_err(|error| in_state(&self.path, &error))
    }
}

/// Closing is not enough, since a child that is being started shares the lock.
impl Drop for Entry {
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}

fn in_state(path: &Path, error: &io::Error) -> io::Error {
    let kind = Some(error.kind()).filter(|kind| *kind == io::ErrorKind::StorageFull);
    io::Error::new(kind.unwrap_or(io::ErrorKind::Other), format!("the state in {}: {error}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record() -> OpenFileRecord {
        OpenFileRecord {
            version: VERSION,
            file_system: "hdfs://nn:8020".into(),
            in_use: "/logs/web.1709615229124.lzo.tmp".into(),
            stem: "/logs/web.".into(),
            number: 1_709_615_229_124,
            suffix: ".lzo".into(),
            trailer: vec![0; 4],
            synced: 100,
            written: 250,
        }
    }

    #[test]
    fn an_entry_is_the_frozen_sample_and_is_adopted_only_once_it_is_left() {
        let directory = tempfile::tempdir().unwrap();
        let journal = OpenFileJournal::new(directory.path(), "../k1");
        let mut entry = journal.add(OpenFileRecord { synced: 0, written: 0, ..record() }).unwrap();
        entry.record = record();
        entry.save().unwrap();
        let [path] = &journal.list().unwrap()[..] else { panic!("one entry") };
        let frozen = include_str!("../../../tests/frozen/open-file-v1.json").trim_end();
        assert_eq!(fs::read_to_string(path).unwrap().trim_end(), frozen);
        assert!(path.starts_with(directory.path().join("open-files/___k1")));

        assert!(Entry::adopt(path).unwrap().is_none());
        drop(entry);
        let copy = directory.path().join("copy");
        fs::write(&copy, frozen).unwrap();
        assert_eq!(Entry::adopt(&copy).unwrap().unwrap().record, record());
        let newer = directory.path().join("newer");
        fs::write(&newer, frozen.replace(":1,", ":2,")).unwrap();
        assert!(Entry::adopt(&newer).err().unwrap().to_string().contains("version 2"));
    }

    #[test]
    fn only_a_torn_write_is_cut_off() {
        let kept = [0, 60, 100, 104, 249, 250, 254, 255].map(|length| record().whole_length(length));
        assert_eq!(kept, [Some(0), Some(60), Some(100), Some(100), Some(100), Some(250), Some(250), None]);
    }
}
