//! The steps of one sync of local files. A closed file is finished here too, since a final name promises that the
//! file and its origins are durable.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{io, thread};

use super::file_system::LocalDisk;
use super::open_entry::{Closing, OpenEntry};
use super::shared_file::SharedFile;
use crate::files::{parent, sync_directory_if_possible};

pub struct UnsyncedFile {
    pub file: Arc<SharedFile>,
    pub entry: Arc<OpenEntry>,
}

pub struct ClosedFile {
    pub unsynced: UnsyncedFile,
    /// Present if it is to be renamed.
    pub closing: Option<Closing>,
}

/// One failure does not keep the other files from becoming durable, so that their events are not repeated.
pub fn sync_all(open: Vec<UnsyncedFile>, mut closed: Vec<ClosedFile>) -> io::Result<()> {
    let files = Vec::from_iter(closed.iter().map(|file| &file.unsynced).chain(&open));
    let mut failure = None;
    let mut is_durable = Vec::new();
    for (unsynced, synced) in files.iter().zip(sync_with_notes(&files)) {
        let noted = synced.and_then(|number| unsynced.entry.note_durable(number));
        is_durable.push(noted.is_ok());
        if let Err(error) = noted {
            unsynced.entry.note_sync_failure();
            failure.get_or_insert(error);
        }
    }
    let mut is_durable = is_durable.into_iter();
    closed.retain(|_| is_durable.next() == Some(true));
    let finished = finish_all(closed);
    failure.map_or(finished, Err)
}

/// Gives for each file the number of its last durable piece. The notes are synced on a thread of their own, since
/// one sync after the other would keep the disk from writing events for as long.
fn sync_with_notes(files: &[&UnsyncedFile]) -> Vec<io::Result<u64>> {
    let numbers = Vec::from_iter(files.iter().map(|unsynced| unsynced.entry.committed()));
    let sync_notes = || {
        let each = files.iter().zip(&numbers);
        Vec::from_iter(each.map(|(unsynced, number)| unsynced.entry.sync_notes(*number).map(|()| *number)))
    };
    thread::scope(|scope| {
        let helper =
            if files.is_empty() { None } else { thread::Builder::new().spawn_scoped(scope, sync_notes).ok() };
        let mut directories = Directories::default();
        let data = Vec::from_iter(files.iter().map(|unsynced| unsynced.sync(&mut directories)));
        let notes = helper.and_then(|helper| helper.join().ok()).unwrap_or_else(sync_notes);
        data.into_iter().zip(notes).map(|(data, notes)| data.and(notes)).collect()
    })
}

impl UnsyncedFile {
    /// The file's name must have been made before the `directories` were.
    fn sync(&self, directories: &mut Directories) -> io::Result<()> {
        self.file.sync()?;
        if !self.entry.has_durable_piece() {
            directories.sync_for(&self.entry.record.in_use)?;
        }
        Ok(())
    }
}

/// An entry is needed until its file's origins and final name are durable.
fn finish_all(closed: Vec<ClosedFile>) -> io::Result<()> {
    OpenEntry::save_origins(closed.iter().map(|file| &*file.unsynced.entry));
    let mut new_names = Vec::new();
    let mut finished = Vec::new();
    for ClosedFile { unsynced: UnsyncedFile { entry, .. }, closing } in closed {
        if let Some(closing) = closing {
            let Some(name) = entry.publish(&LocalDisk, &closing) else { continue };
            new_names.push(name);
        }
        finished.push(entry);
    }
    let mut directories = Directories::default();
    for name in new_names {
        directories.sync_for(&name)?;
    }
    for entry in finished {
        // One that stays is cleared up by the recovery thread, which reports its own failures.
        let _ = entry.remove();
    }
    Ok(())
}

/// Syncs each directory once.
#[derive(Default)]
struct Directories {
    synced: HashSet<PathBuf>,
    /// A second try could succeed and yet have lost the names.
    failed: HashSet<PathBuf>,
}

impl Directories {
    fn sync_for(&mut self, file: &str) -> io::Result<()> {
        let directory = parent(Path::new(file));
        if self.failed.contains(directory) {
            return Err(io::Error::other("the sync of its directory has failed"));
        }
        if self.synced.insert(directory.to_owned()) {
            sync_directory_if_possible(directory)
                .inspect_err(|_| _ = self.failed.insert(directory.to_owned()))?;
        }
        Ok(())
    }
}
