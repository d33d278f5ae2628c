//! A file that is under way, and what tells it from others of the same name.

use std::fmt;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::checkpoint::{InputKind, Revision};
use crate::files::Stamp;
use crate::source::mark::Mark;

/// A file's path below the spool directory.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name(pub PathBuf);

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.display().fmt(f)
    }
}

/// A later file may have the same name, content and inode.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Identity {
    pub inode: u64,
    /// Its time of birth, or of its last change where the file system keeps no other.
    time: SystemTime,
}

impl Identity {
    pub fn of(metadata: &Metadata) -> Self {
        Self { inode: metadata.ino(), time: metadata.created().unwrap_or(Stamp::of(metadata).modified) }
    }
}

pub fn revision_of(metadata: &Metadata) -> Revision {
    let nanos =
        |seconds: i64, nanos: i64| Duration::new(seconds.max(0) as u64, nanos as u32).as_nanos() as u64;
    Revision {
        size: metadata.len(),
        modified: nanos(metadata.mtime(), metadata.mtime_nsec()),
        changed: nanos(metadata.ctime(), metadata.ctime_nsec()),
    }
}

#[derive(Default)]
pub struct SpoolFile {
    /// Absent until the file has been seen.
    pub identity: Option<Identity>,
    pub revision: Option<Revision>,
    /// Set once all of the file, as it was with this stamp, has been put.
    pub read_whole: Option<Stamp>,
    /// The system would not say that it is closed.
    pub may_have_writer: bool,
}

impl SpoolFile {
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            identity: Some(Identity::of(metadata)),
            revision: Some(revision_of(metadata)),
            ..Self::default()
        }
    }
}

impl InputKind for SpoolFile {
    type Key = Name;
    type Position = Mark;
    const MAY_VANISH: bool = true;

    fn offset(mark: Mark) -> u64 {
        mark.offset
    }

    fn content_id(&self) -> Option<String> {
        let Identity { inode, time } = self.identity?;
        Some(format!("{inode}-{}", time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos()))
    }

    fn revision(&self) -> Option<Revision> {
        self.revision
    }

    /// The record leaves out a file of which nothing is safe.
    fn saved_form(safe: Mark) -> Option<Mark> {
        (safe.offset > 0).then_some(safe)
    }
}
