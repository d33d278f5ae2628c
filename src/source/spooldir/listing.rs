//! Which files are waiting in the directory.

use std::collections::BTreeSet;
use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use super::settings::{ConsumeOrder, Spooldir};
use crate::fault::{Fault, FaultContext};
use crate::files::Stamp;
use crate::source::directories::ListErrors;

#[derive(Default)]
pub struct Listing {
    /// Relative to the spool directory, in the order in which they are to be read.
    pub files: Vec<(PathBuf, Stamp)>,
    /// As they were just before they were read.
    pub directories: Vec<Metadata>,
    /// Of the directories below that could not be listed.
    pub errors: ListErrors,
    /// Files that were renamed as done, under their former names. Only a reset asks for them.
    pub renamed: Option<Vec<(PathBuf, Stamp)>>,
}

impl Spooldir {
    pub fn list(&self, with_renamed: bool) -> Result<Listing, Fault> {
        let mut listing = Listing { renamed: with_renamed.then(Vec::new), ..Listing::default() };
        fs::read_dir(self.directory()).context("list", self.directory().display())?;
        let matching = self
            .directories
            .walk(&mut listing.errors)
            .into_iter()
            .filter(|path| self.directories.matches(path));
        // A set, since a recursive search can come to a directory that a wildcard has found too.
        let mut directories: BTreeSet<PathBuf> =
            matching.filter_map(|path| Some(path.strip_prefix(self.directory()).ok()?.to_owned())).collect();
        while let Some(directory) = directories.pop_first() {
            let path: PathBuf = self.directory().join(&directory).components().collect();
            match self.list_directory(&path, &directory, &mut listing) {
                Ok(below) => directories.extend(below),
                Err(error) => drop(listing.errors.insert(path, error)),
            }
        }
        let files = &mut listing.files;
        match self.order {
            ConsumeOrder::Oldest => files.sort_by(|a, b| (a.1.modified, &a.0).cmp(&(b.1.modified, &b.0))),
            ConsumeOrder::Youngest => files.sort_by(|a, b| (b.1.modified, &a.0).cmp(&(a.1.modified, &b.0))),
            ConsumeOrder::Random => fastrand::shuffle(files),
        }
        Ok(listing)
    }

    /// Adds the files, and returns the directories to go into. Links to directories are not
    /// followed, so there can be no cycle.
    fn list_directory(
        &self,
        directory: &Path,
        relative: &Path,
        listing: &mut Listing,
    ) -> io::Result<Vec<PathBuf>> {
        let mut below = Vec::new();
        listing.directories.push(fs::metadata(directory)?);
        for entry in fs::read_dir(directory)? {
            let entry = entry?;
            let name = entry.file_name();
            let text = name.to_string_lossy();
            if text.starts_with('.') {
                continue;
            }
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                if self.recursive && !self.ignore.matches(&text) && entry.path() != self.tracker_directory {
                    below.push(relative.join(&name));
                }
                continue;
            }
            let (files, name) = match (text.strip_suffix(&self.suffix), &mut listing.renamed) {
                (None, _) => (&mut listing.files, name.as_os_str()),
                (Some(former), Some(renamed)) => (renamed, former.as_ref()),
                (Some(_), None) => continue,
            };
            // A file that is done goes by its former name, since it may be another source's.
            let text = name.to_string_lossy();
            if self.include.matches(&text)
                && !self.ignore.matches(&text)
                && let Some(metadata) = fs::metadata(entry.path()).ok().filter(Metadata::is_file)
            {
                files.push((relative.join(name), Stamp::of(&metadata)));
            }
        }
        Ok(below)
    }
}
