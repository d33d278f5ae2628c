//! The trail: a series of files of records, which the writer only appends to.
//!
//! `records` frames them and goes from file to file, `record` and `image` decode one, `definitions` keeps the
//! tables that they refer to, and `reader` yields the operations of committed transactions.
//! `docs/formats.md` has the layout.

mod bytes;
mod definitions;
mod image;
mod number_types;
mod reader;
mod record;
mod records;
mod writer;

#[cfg(test)]
#[path = "../../../tests/support/trail.rs"]
pub mod scribe;
#[cfg(test)]
mod tests;

use std::ffi::OsStr;
use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};

pub use self::definitions::{Definitions, SourceDefinitions};
pub use self::reader::{Change, Reader, Step};
pub use self::record::{Content, Record};
pub use self::records::{FileHeader, Records};
pub use self::writer::{Row, Writer};
use super::TrailOffset;
use crate::fault::{Fault, FaultContext};
use crate::files;

/// Of the sequence number in a file's name: from release 12.2, and before.
const DIGITS: [usize; 2] = [9, 6];

/// The files whose names are this prefix and a number. If the prefix is itself a file, that one alone.
#[derive(Clone, Debug)]
pub struct Trail(PathBuf);

#[derive(Clone, Debug)]
pub struct TrailFile {
    pub number: u32,
    pub path: PathBuf,
    pub size: u64,
}

impl Trail {
    pub fn new(prefix: &Path) -> Self {
        Self(prefix.to_owned())
    }

    pub fn directory(&self) -> &Path {
        files::parent(&self.0)
    }

    /// What the files' names begin with.
    pub fn stem(&self) -> &OsStr {
        self.0.file_name().unwrap_or_default()
    }

    /// In order.
    pub fn files(&self) -> Result<Vec<TrailFile>, Fault> {
        let describe =
            |number, path: PathBuf| Some(TrailFile { number, size: path.metadata().ok()?.len(), path });
        if let Some(number) = self.lone_file() {
            return Ok(describe(number, self.0.clone()).into_iter().collect());
        }
        let entries =
            files::if_present(fs::read_dir(self.directory())).context("list", self.directory().display())?;
        let stem = self.stem().as_encoded_bytes();
        let mut found = Vec::from_iter(entries.into_iter().flatten().flatten().filter_map(|entry| {
            let number = sequence_number(entry.file_name().as_encoded_bytes().strip_prefix(stem)?)?;
            describe(number, entry.path())
        }));
        found.sort_by_key(|file| file.number);
        Ok(found)
    }

    pub fn oldest(&self) -> Result<u32, Fault> {
        let cause = || match self.0.is_dir() {
            true => {
                format!("it is a directory; add the files' prefix, as in {}", self.0.join("tr").display())
            }
            false => format!("there is no file such as {}", self.name(0, DIGITS[0]).display()),
        };
        self.files()?.first().map(|file| file.number).ok_or_else(|| Fault::new("read", self, cause()))
    }

    /// An empty file that is there from the start of a load until its last row is synced.
    pub fn unfinished_mark(&self) -> PathBuf {
        files::with_suffix(&self.0, ".unfinished")
    }

    /// Fails if the trail is a load that lacks its end. Its records alone do not tell.
    pub fn check_finished(&self) -> Result<(), Fault> {
        let mark = self.unfinished_mark();
        if !mark.exists() {
            return Ok(());
        }
        let cause =
            format!("its load has not finished, as {} shows; make it again with PURGE", mark.display());
        Err(Fault::new("use", self, cause))
    }

    /// A fault of the record at this place.
    pub fn fault(&self, place: TrailOffset, cause: impl fmt::Display) -> Fault {
        let path = self.path(place.file).unwrap_or_else(|| self.name(place.file, DIGITS[0]));
        Fault::new("read", path.display(), format_args!("at offset {}, {cause}", place.offset))
    }

    /// Returns `None` if there is no such file.
    fn path(&self, number: u32) -> Option<PathBuf> {
        match self.lone_file() {
            Some(own) => (own == number).then(|| self.0.clone()),
            None => DIGITS.into_iter().map(|digits| self.name(number, digits)).find(|path| path.exists()),
        }
    }

    fn name(&self, number: u32, digits: usize) -> PathBuf {
        files::with_suffix(&self.0, &format!("{number:0digits$}"))
    }

    fn lone_file(&self) -> Option<u32> {
        let name = self.0.as_os_str().as_encoded_bytes();
        let number = |digits| sequence_number(&name[name.len().checked_sub(digits)?..]);
        self.0.is_file().then(|| DIGITS.into_iter().find_map(number).unwrap_or(0))
    }
}

impl fmt::Display for Trail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.display().fmt(f)
    }
}

fn sequence_number(digits: &[u8]) -> Option<u32> {
    let is_number = DIGITS.contains(&digits.len()) && digits.iter().all(u8::is_ascii_digit);
    str::from_utf8(digits).ok().filter(|_| is_number)?.parse().ok()
}
