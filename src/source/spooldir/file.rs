//! A file that is under way, and what tells it from others of the same name.

use std::fmt;
use std::fs::Metadata;
use std::path::PathBuf;

use crate::checkpoint::{InputKind, Revision};
use crate::file_metadata::{FileId, modified};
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

#[derive(Default)]
pub struct SpoolFile {
    /// Absent until the file has been seen.
    pub id: Option<FileId>,
    pub revision: Option<Revision>,
    /// Set once all of the file, as it was with this stamp, has been put.
    pub read_whole: Option<Stamp>,
    /// The system would not say that it is closed.
    pub may_have_writer: bool,
}

impl SpoolFile {
    pub fn of(metadata: &Metadata) -> Self {
        let mut id = FileId::of(metadata);
        // A later file may have the same name, content and inode, so some time must tell the two apart.
        id.born.get_or_insert(modified(metadata));
        Self { id: Some(id), revision: Some(Revision::of(metadata)), ..Self::default() }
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
        self.id.map(|id| id.to_string())
    }

    fn revision(&self) -> Option<Revision> {
        self.revision
    }

    /// The record leaves out a file of which nothing is safe.
    fn saved_form(safe: Mark) -> Option<Mark> {
        (safe.offset > 0).then_some(safe)
    }
}
