//! All that the log asks of a file system, so that tests can put a treacherous one under it.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use crate::file_metadata::FileId;
use crate::files;

pub trait Disk: Send + Sync {
    /// The names in a directory; none if there is no such directory.
    fn list(&self, directory: &Path) -> io::Result<Vec<String>>;
    /// Makes an empty file that only its owner may read, in place of any other.
    fn create(&self, path: &Path) -> io::Result<Box<dyn DiskFile>>;
    fn open(&self, path: &Path, for_writing: bool) -> io::Result<Box<dyn DiskFile>>;
    fn len(&self, path: &Path) -> io::Result<u64>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    fn sync_directory(&self, directory: &Path) -> io::Result<()>;
    fn free_bytes(&self, directory: &Path) -> io::Result<u64>;

    /// The same for as long as the directory exists, under any name, and another for a copy.
    fn directory_id(&self, _directory: &Path) -> Option<String> {
        None
    }

    /// As `files::replace`, in steps that a test can fail one by one.
    fn replace(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        let temporary = files::with_suffix(path, ".tmp");
        let file = self.create(&temporary)?;
        file.write_at(content, 0)?;
        file.sync()?;
        self.rename(&temporary, path)?;
        self.sync_directory(files::parent(path))
    }

    /// The start of a small file, or `None` if it is absent.
    fn read_small(&self, path: &Path) -> io::Result<Option<Vec<u8>>> {
        let Some(file) = files::if_present(self.open(path, false))? else { return Ok(None) };
        file.read_at(0, file.len()?.min(16 << 20) as usize).map(Some)
    }
}

pub trait DiskFile: Send {
    /// Gives fewer bytes only at the end of the file.
    fn read_at(&self, offset: u64, length: usize) -> io::Result<Vec<u8>>;
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    fn len(&self) -> io::Result<u64>;
    fn set_len(&self, length: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// False once the file is deleted, moved or replaced.
    fn is_at(&self, path: &Path) -> io::Result<bool>;
}

pub struct RealDisk;

impl Disk for RealDisk {
    fn directory_id(&self, directory: &Path) -> Option<String> {
        Some(FileId::of(&fs::metadata(directory).ok()?).to_string())
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<String>> {
        let entries = files::if_present(fs::read_dir(directory))?.into_iter().flatten();
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path)?))
    }

    fn open(&self, path: &Path, for_writing: bool) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(OpenOptions::new().read(true).write(for_writing).open(path)?))
    }

    fn len(&self, path: &Path) -> io::Result<u64> {
        Ok(fs::metadata(path)?.len())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn sync_directory(&self, directory: &Path) -> io::Result<()> {
        files::sync_directory(directory)
    }

    fn free_bytes(&self, directory: &Path) -> io::Result<u64> {
        let figures = rustix::fs::statvfs(directory)?;
        Ok(figures.f_bavail.saturating_mul(figures.f_frsize))
    }
}

impl DiskFile for File {
    fn read_at(&self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        files::read_at(self, offset, length)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn len(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn set_len(&self, length: u64) -> io::Result<()> {
        Self::set_len(self, length)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn is_at(&self, path: &Path) -> io::Result<bool> {
        Ok(files::Inode::of(&self.metadata()?).is_at(path))
    }
}
