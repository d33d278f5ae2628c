//! Lists the directories, and works out which file is which.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::DirEntryExt;
use std::path::{Path, PathBuf};

use super::file::FileId;
use super::plan::Plan;
use super::positions::Saved;
use crate::event::Headers;
use crate::files::{self, read_at};
use crate::source::directories::ListErrors;
use crate::source::mark::Mark;

/// A regular file that matches a pattern, or that did under another name.
pub struct Listed {
    pub path: PathBuf,
    /// The first group whose pattern it matches.
    pub group: Option<usize>,
    pub metadata: Metadata,
}

impl Plan {
    /// Those to watch. The ones that could not be searched for more go to `errors`.
    pub fn directories(&self, errors: &mut ListErrors) -> HashSet<PathBuf> {
        self.groups.iter().flat_map(|group| group.pattern.directory.walk(errors)).collect()
    }

    pub fn has_wildcards(&self) -> bool {
        self.groups.iter().any(|group| group.pattern.directory.has_wildcards())
    }

    pub fn group_of(&self, path: &Path) -> Option<usize> {
        let name = path.file_name()?.to_string_lossy();
        (self.groups.iter()).position(|group| {
            group.pattern.directory.matches(files::parent(path)) && group.pattern.name.matches(&name)
        })
    }

    pub fn headers_of(&self, name: &Path) -> Headers {
        let headers = self.group_of(name).map(|group| self.groups[group].headers.clone()).unwrap_or_default();
        if self.settings.file_header {
            headers.with(&self.settings.file_header_key, &name.to_string_lossy())
        } else {
            headers
        }
    }

    /// Adds the files of one directory. One that has several names is listed under a matching one.
    pub fn list(
        &self,
        directory: &Path,
        known_inodes: &HashSet<u64>,
        listed: &mut HashMap<FileId, Listed>,
    ) -> io::Result<()> {
        for entry in fs::read_dir(directory)? {
            let entry = entry?;
            let path = entry.path();
            let group = self.group_of(&path);
            if group.is_none() && !known_inodes.contains(&entry.ino()) {
                continue;
            }
            // A link that leads nowhere, or a file that has just gone, is simply not there.
            let Some(metadata) = fs::metadata(&path).ok().filter(Metadata::is_file) else { continue };
            let id = FileId::of(&metadata);
            if listed.get(&id).is_none_or(|other| other.group.is_none()) {
                listed.insert(id, Listed { path, group, metadata });
            }
        }
        Ok(())
    }
}

impl Saved {
    /// Where reading goes on if this position, saved under the same inode, belongs to that file.
    pub fn resume(&self, id: FileId, listed: &Listed) -> io::Result<Option<Mark>> {
        let offset = self.entry.pos;
        let same_name = Path::new(&self.entry.file) == listed.path;
        // Under its old name and outside the patterns, it is a file that is no longer wanted.
        if offset > listed.metadata.len() || (same_name && listed.group.is_none()) {
            return Ok(None);
        }
        let file = File::open(&listed.path)?;
        let is_same_file = match &self.check {
            Some(check) if check.born.is_some() && id.born.is_some() && check.born != id.born => false,
            Some(check) if check.mark.offset == offset && !check.mark.is_blank() => {
                return Ok(check.mark.holds(&file)?.then_some(check.mark));
            }
            // Flume or an operator has moved the position since, or nothing had been read yet.
            Some(check) if check.born.is_some() || !check.mark.is_blank() => check.mark.head_holds(&file)?,
            _ if same_name => true,
            _ => {
                files::parent(Path::new(&self.entry.file)) == files::parent(&listed.path)
                    && offset > 0
                    && read_at(&file, offset - 1, 1)? == b"\n"
            }
        };
        is_same_file.then(|| Mark::at(&file, offset)).transpose()
    }
}
