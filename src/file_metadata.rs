//! Which file this is and when it changed, in the form that is stored. Times are nanoseconds since 1970.

use std::fmt;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

pub fn nanos(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64)
}

pub fn modified(metadata: &Metadata) -> u64 {
    metadata.modified().map_or(0, nanos)
}

/// A rename moves this too, and no program can set it.
pub fn changed(metadata: &Metadata) -> u64 {
    Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32).as_nanos() as u64
}

/// A file, whatever it holds. The time of birth, where the file system keeps it, tells apart two
/// files that had the same inode in turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FileId {
    pub device: u64,
    pub inode: u64,
    pub born: Option<u64>,
}

impl FileId {
    pub fn of(metadata: &Metadata) -> Self {
        Self { device: metadata.dev(), inode: metadata.ino(), born: metadata.created().ok().map(nanos) }
    }
}

/// Without the device, whose number can change when the host restarts. Journals and checkpoints store this text.
impl fmt::Display for FileId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.inode, self.born.unwrap_or(0))
    }
}
