//! One entry of the journal. It names an open file, and then has `notes` on it.
//!
//! Whoever works on an entry has it locked. So one that can be locked was left behind, and several
//! processes can share a journal.

use std::fs::{self, File, Metadata, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::notes::{Contents, Created, Note, NotedFileId, Piece};
use super::records::{Layout, Records, damaged, put_record};
use super::shared_file::SharedFile;
use crate::files::{if_present, make_private_directory, parent, parse_versioned, sync_directory_if_possible};
use crate::sys;

const LAYOUT: Layout = Layout { magic: *b"FLUMENOF", version: 2 };
const EXTENSION: &str = "notes";
pub const DRAFT_PREFIX: &str = ".tmp";
const FIRST_VERSION_EXTENSION: &str = "json";
/// An entry is written anew once it has doubled and grown by so much.
const SLACK_BYTES: u64 = 4 << 20;
/// The longest record that says what is durable.
const DURABLE_RECORD_BYTES: usize = 19;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OpenFileRecord {
    /// `file://`, or `hdfs://` with a host.
    pub file_system: String,
    pub in_use: String,
    /// The final name is the stem, the number and the suffix.
    pub stem: String,
    pub number: u64,
    pub suffix: String,
    /// What must follow the last piece.
    pub trailer: Vec<u8>,
    /// The file has its final name already, and is finished once the next one exists.
    #[serde(default)]
    pub is_series: bool,
    /// Each event ends in a line feed, and nothing is packed.
    #[serde(default)]
    pub is_lines: bool,
}

impl OpenFileRecord {
    pub fn is_local(&self) -> bool {
        self.file_system == "file://"
    }

    pub fn final_name(&self, number: u64) -> String {
        format!("{}{number}{}", self.stem, self.suffix)
    }
}

/// An entry of release 0.1.0. It has only the file's length at the last commit, and after the latest write.
#[derive(Deserialize)]
struct FirstVersion {
    #[serde(flatten)]
    record: OpenFileRecord,
    synced: u64,
    written: u64,
}

/// Dropping it leaves it to the recovery thread.
#[derive(Default)]
pub struct Entry {
    pub record: OpenFileRecord,
    pub contents: Contents,
    pub path: PathBuf,
    /// Its pieces have no checksums, and it takes no notes.
    pub is_first_version: bool,
    /// Notes that were synced are unreadable, so the file may hold more that was acknowledged.
    pub is_damaged: bool,
    /// Without one it is in memory alone.
    file: Option<Arc<SharedFile>>,
    length: u64,
    /// When it was last written anew.
    shortest_length: u64,
}

impl Entry {
    pub fn create(directory: &Path, record: OpenFileRecord) -> io::Result<Self> {
        let mut entry = Self::in_memory(record);
        entry.path = directory.join(uuid::Uuid::new_v4().to_string()).with_extension(EXTENSION);
        entry.rewrite().map_err(|error| in_state(directory, &error))?;
        Ok(entry)
    }

    pub fn in_memory(record: OpenFileRecord) -> Self {
        let mut entry = Self::default();
        entry.record = record;
        entry
    }

    /// Returns `None` if someone is working on it, or has finished it.
    pub fn adopt(path: &Path) -> io::Result<Option<Self>> {
        let Some(mut file) = if_present(File::options().read(true).write(true).open(path))? else {
            return Ok(None);
        };
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            locked => locked?,
        }
        if file.metadata()?.nlink() == 0 {
            return Ok(None);
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let mut entry = Self::default();
        entry.path = path.to_owned();
        entry.file = Some(SharedFile::new(file));
        match ends_in(path, FIRST_VERSION_EXTENSION) {
            true => entry.read_first_version(&bytes)?,
            false => entry.read(&bytes)?,
        }
        Ok(Some(entry))
    }

    fn read(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut records = LAYOUT.read(bytes)?;
        self.record = serde_json::from_slice(records.next().ok_or_else(damaged)?)?;
        for payload in &mut records {
            self.contents.apply(Note::from_bytes(payload).ok_or_else(damaged)?);
        }
        self.length = (bytes.len() - records.rest.len()) as u64;
        // A power cut leaves gaps only in what was not synced, and a piece is synced before it is called durable.
        self.is_damaged = (0..records.rest.len()).any(|start| {
            let end = records.rest.len().min(start + DURABLE_RECORD_BYTES);
            let note = Records { rest: &records.rest[start..end] }.next().and_then(Note::from_bytes);
            matches!(note, Some(Note::Durable(number)) if number > self.contents.last_number)
        });
        Ok(())
    }

    fn read_first_version(&mut self, bytes: &[u8]) -> io::Result<()> {
        let FirstVersion { record, synced, written } = parse_versioned(bytes, 1)??;
        self.record = record;
        self.is_first_version = true;
        for (number, start, end) in [(1, 0, synced), (2, synced, written)] {
            let length = end.saturating_sub(start);
            let piece = Piece { number, start, length, lacks_origins: true, ..Piece::default() };
            self.contents.apply(Note::Piece(piece));
        }
        self.contents.apply(Note::Durable(1));
        Ok(())
    }

    pub fn metadata(&self) -> io::Result<Option<Metadata>> {
        self.file.as_ref().map(|shared| shared.file.metadata()).transpose()
    }

    /// The note that the file with this id has been made.
    pub fn created(&self, file: NotedFileId) -> io::Result<Note> {
        let entry = self.metadata()?.as_ref().map(NotedFileId::of).unwrap_or_default();
        Ok(Note::Created(Created { file, entry, boot: sys::boot_id().unwrap_or_default().into() }))
    }

    /// Writes a note, which is not synced yet, and not applied to the contents.
    pub fn append(&mut self, note: &Note) -> io::Result<()> {
        let Some(shared) = self.file.as_ref().filter(|_| !self.is_first_version) else { return Ok(()) };
        let mut record = Vec::new();
        put_record(&mut record, &note.to_bytes());
        shared.file.write_all_at(&record, self.length).map_err(|error| in_state(&self.path, &error))?;
        self.length += record.len() as u64;
        Ok(())
    }

    /// Syncs the notes so far. It borrows nothing, so more can be appended meanwhile.
    pub fn syncing(&self) -> impl FnOnce() -> io::Result<()> + use<> {
        let (file, path) = (self.file.clone(), self.path.clone());
        move || file.map_or(Ok(()), |file| file.sync()).map_err(|error| in_state(&path, &error))
    }

    /// Leaves only which file it is, so that nothing can be proved from it or cut. This takes no room on the disk.
    pub fn drop_notes(&mut self) -> io::Result<()> {
        let Some(shared) = self.file.as_ref().filter(|_| !self.is_first_version) else { return Ok(()) };
        self.length = self.beginning()?.len() as u64;
        shared.file.set_len(self.length)
    }

    /// Keeps the entry of a file that never rolls from growing without end.
    pub fn compact_if_long(&mut self) -> io::Result<()> {
        let is_long = self.length > 2 * self.shortest_length + SLACK_BYTES;
        if !is_long || self.file.is_none() || self.contents.last_durable.is_none() {
            return Ok(());
        }
        self.rewrite().map_err(|error| in_state(&self.path, &error))
    }

    /// All that comes before the first piece.
    fn beginning(&self) -> io::Result<Vec<u8>> {
        let mut bytes = LAYOUT.head();
        put_record(&mut bytes, &serde_json::to_vec(&self.record)?);
        if let Some(created) = &self.contents.created {
            put_record(&mut bytes, &Note::Created(created.clone()).to_bytes());
        }
        Ok(bytes)
    }

    fn rewrite(&mut self) -> io::Result<()> {
        let directory = parent(&self.path);
        make_private_directory(directory)?;
        // It gets the name that others look for once it is locked and whole.
        let draft = NamedTempFile::with_prefix_in(DRAFT_PREFIX, directory)?;
        draft.as_file().lock()?;
        if let Some(created) = &mut self.contents.created {
            created.entry = NotedFileId::of(&draft.as_file().metadata()?);
        }
        let mut bytes = self.beginning()?;
        for note in self.contents.summary() {
            put_record(&mut bytes, &note.to_bytes());
        }
        draft.as_file().write_all_at(&bytes, 0)?;
        draft.as_file().sync_data()?;
        self.file = Some(SharedFile::new(draft.persist(&self.path)?));
        self.length = bytes.len() as u64;
        self.shortest_length = self.length;
        // Without its entry, a file would keep its temporary name for good.
        sync_directory_if_possible(directory)
    }

    /// From then on it is in memory alone.
    pub fn remove(&mut self) -> io::Result<()> {
        if self.file.is_some() {
            if_present(fs::remove_file(&self.path)).map_err(|error| in_state(&self.path, &error))?;
        }
        self.file = None;
        Ok(())
    }

    /// For one that could have its file cut, if a power cut brought it back.
    pub fn remove_durably(&mut self) -> io::Result<()> {
        self.remove()?;
        sync_directory_if_possible(parent(&self.path)).map_err(|error| in_state(&self.path, &error))
    }

    pub fn is_on_disk(&self) -> bool {
        self.file.is_some()
    }

    /// Closing is not enough, since a child that is being started shares the lock.
    pub fn unlock(&self) {
        if let Some(shared) = &self.file {
            let _ = shared.file.unlock();
        }
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.unlock();
    }
}

/// An empty file beside an entry, which says that nobody is to wait for its recovery any more.
pub fn given_up_mark(entry: &Path) -> PathBuf {
    entry.with_extension("given-up")
}

pub fn is_entry(path: &Path) -> bool {
    ends_in(path, EXTENSION) || ends_in(path, FIRST_VERSION_EXTENSION)
}

fn ends_in(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own == extension)
}

pub fn in_state(path: &Path, error: &io::Error) -> io::Error {
    let kind = Some(error.kind()).filter(|kind| *kind == io::ErrorKind::StorageFull);
    io::Error::new(kind.unwrap_or(io::ErrorKind::Other), format!("the state in {}: {error}", path.display()))
}
