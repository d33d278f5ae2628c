//! The local disk.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::Arc;

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

use super::{DELETED, FileSystem, Leftover, Output, Scheme, normalized};
use crate::files::{make_directory, parent, sync_directory_if_possible};
use crate::sink::files::notes::NotedFileId;
use crate::sink::files::shared_file::SharedFile;

pub struct LocalDisk;

impl FileSystem for LocalDisk {
    fn scheme(&self) -> Scheme {
        Scheme::Local
    }

    fn reach(&self, directory: &str) -> io::Result<String> {
        let directory = normalized(&std::path::absolute(Path::new(".").join(directory))?.to_string_lossy());
        make_directory(Path::new(&directory))?;
        Ok(directory)
    }

    fn create(&self, path: &str) -> io::Result<Box<dyn Output>> {
        make_directory(parent(Path::new(path)))?;
        // It appends, because if someone empties the file, a write at the old offset would leave a hole.
        let file = OpenOptions::new().append(true).create_new(true).open(path)?;
        Ok(Box::new(LocalFile { shared: SharedFile::new(file), committed: 0 }))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        make_directory(parent(Path::new(to)))?;
        match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
            // NFS, for one, does not know the flag.
            Err(Errno::INVAL | Errno::NOSYS) if fs::exists(to)? => Err(io::ErrorKind::AlreadyExists.into()),
            Err(Errno::INVAL | Errno::NOSYS) => fs::rename(from, to),
            renamed => Ok(renamed?),
        }
    }

    fn delete(&self, path: &str) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn read(&self, path: &str, limit: usize) -> io::Result<Vec<u8>> {
        // Opening a pipe would wait for ever.
        if !fs::metadata(path)?.is_file() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a file"));
        }
        let mut bytes = Vec::new();
        File::open(path)?.take(limit as u64).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn take_over(&self, path: &str, _: Option<NotedFileId>) -> io::Result<Option<Leftover>> {
        if !fs::metadata(path)?.is_file() {
            return Err(io::ErrorKind::NotFound.into());
        }
        // Its writer may have left it unsynced, and a final name promises a whole file.
        let file = File::open(path)?;
        file.sync_data()?;
        sync_directory_if_possible(parent(Path::new(path)))?;
        let metadata = file.metadata()?;
        Ok(Some(Leftover { id: NotedFileId::of(&metadata), length: metadata.len(), content: Some(file) }))
    }

    fn is_closed(&self, _: &str) -> io::Result<bool> {
        Ok(true)
    }

    fn cut(&self, path: &str, length: u64, tail: &[u8]) -> io::Result<()> {
        let file = OpenOptions::new().write(true).open(path)?;
        file.set_len(length)?;
        file.write_all_at(tail, length)?;
        file.sync_data()
    }
}

struct LocalFile {
    shared: Arc<SharedFile>,
    /// The length to which a failed write is cut back.
    committed: u64,
}

impl Output for LocalFile {
    fn id(&self) -> io::Result<NotedFileId> {
        Ok(NotedFileId::of(&self.shared.file.metadata()?))
    }

    fn length(&mut self) -> io::Result<u64> {
        let length = self.shared.file.metadata()?.len();
        self.committed = self.committed.min(length);
        Ok(length)
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut file = &self.shared.file;
        file.write_all(bytes).or_else(|error| file.set_len(self.committed).and(Err(error)))
    }

    fn commit(&mut self) -> io::Result<()> {
        let metadata = self.shared.file.metadata()?;
        self.committed = metadata.len();
        match metadata.nlink() {
            0 => Err(io::Error::new(DELETED, "the file was deleted as it was written")),
            _ => Ok(()),
        }
    }

    fn local(&self) -> Option<&Arc<SharedFile>> {
        Some(&self.shared)
    }

    fn close(mut self: Box<Self>) -> io::Result<()> {
        self.shared.sync()?;
        self.commit()
    }
}
