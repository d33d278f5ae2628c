//! The file systems that a Hadoop path can name: HDFS and the local disk. Every call here blocks.

mod cluster;
mod local;
mod registry;
mod site;
mod url;

use std::fs::File;
use std::io;
use std::sync::Arc;

pub use self::local::LocalDisk;
pub use self::registry::FileSystems;
pub use self::site::NO_DEFAULT;
pub use self::url::Scheme;
use super::notes::NotedFileId;
use super::shared_file::SharedFile;
use crate::wire::hdfs::Replication;

/// The kind of error for a local file that was deleted while it was open. NFS reports that in the same way.
pub const DELETED: io::ErrorKind = io::ErrorKind::StaleNetworkFileHandle;

/// Paths have no scheme and no host.
pub trait FileSystem: Send + Sync {
    /// Names it, with a host if it has one.
    fn scheme(&self) -> Scheme;

    /// Makes sure that it answers, and gives the directory as a path with no `.` or `..`.
    fn reach(&self, directory: &str) -> io::Result<String>;

    /// Makes the parents too. Fails with `AlreadyExists` if the name is taken.
    fn create(&self, path: &str) -> io::Result<Box<dyn Output>>;

    /// Makes the new parents too. Fails with `AlreadyExists` if the name is taken.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;

    fn delete(&self, path: &str) -> io::Result<()>;

    /// At most `limit` bytes from the start of a file.
    fn read(&self, path: &str, limit: usize) -> io::Result<Vec<u8>>;

    /// Takes a file from a writer that is gone. What it has then is durable. Gives `None` if that
    /// takes a while and the call is to be made again. A cluster, whose ids are certain, fails with `NotFound` if the
    /// file has another.
    fn take_over(&self, path: &str, id: Option<NotedFileId>) -> io::Result<Option<Leftover>>;

    /// Whether a [`Self::take_over`] that took a while is done. Asking this disturbs nothing.
    fn is_closed(&self, path: &str) -> io::Result<bool>;

    /// Leaves the first `length` bytes of a closed file, and then `tail`. Fails with `Unsupported` if the
    /// file system cannot.
    fn cut(&self, path: &str, length: u64, tail: &[u8]) -> io::Result<()>;
}

/// A file that has been taken over.
pub struct Leftover {
    pub id: NotedFileId,
    pub length: u64,
    /// Present if it is local.
    pub content: Option<File>,
}

/// A file that is open for writing. An error may undo what was written since the last commit.
pub trait Output: Send {
    fn id(&self) -> io::Result<NotedFileId>;

    fn length(&mut self) -> io::Result<u64>;

    fn write(&mut self, bytes: &[u8]) -> io::Result<()>;

    /// Makes what was written survive the death of this process, and in a cluster a power cut.
    fn commit(&mut self) -> io::Result<()>;

    /// A local file is not durable until this is synced.
    fn local(&self) -> Option<&Arc<SharedFile>> {
        None
    }

    /// For a file in a cluster, as of its last write or commit.
    fn replication(&self) -> Option<Replication> {
        None
    }

    /// Commits, and waits until the content is durable.
    fn close(self: Box<Self>) -> io::Result<()>;
}

/// Drops empty and `.` parts and resolves `..`, by the text alone, as Hadoop does.
pub fn normalized(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    format!("{}{}", if path.starts_with('/') { "/" } else { "" }, parts.join("/"))
}

/// With its last slash, and empty for a bare name.
pub fn directory_of(path: &str) -> &str {
    &path[..path.rfind('/').map_or(0, |slash| slash + 1)]
}
