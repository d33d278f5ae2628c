//! Lists the directories of the patterns, and those that links in them lead to.

use std::collections::{HashMap, HashSet};
use std::fs::{self, DirEntry, Metadata};
use std::io;
use std::os::unix::fs::DirEntryExt;
use std::path::{Path, PathBuf};

use super::file::CLOCK_TICK;
use super::plan::Plan;
use crate::file_clocks::FileClocks;
use crate::file_metadata::{FileId, changed};
use crate::files::{self, if_present};
use crate::source::directories::ListErrors;

/// A regular file that matches a pattern, or that did under another name.
pub struct Listed {
    pub path: PathBuf,
    /// Where the file itself is. It differs from `path` if that is a link.
    pub target: PathBuf,
    /// The first group whose pattern it matches.
    pub group: Option<usize>,
    pub metadata: Metadata,
}

/// A directory as it was just before it was read.
struct ListedDirectory {
    changed: u64,
    /// A further change within the same tick would leave that time as it is.
    has_just_changed: bool,
}

#[derive(Default)]
pub struct Listing {
    pub files: HashMap<FileId, Listed>,
    /// The names that match no pattern.
    pub other_names: Vec<PathBuf>,
    pub link_targets: HashSet<PathBuf>,
    directory_names: HashMap<FileId, PathBuf>,
    directories: HashMap<PathBuf, ListedDirectory>,
    /// The directories and files that could not be looked at.
    pub errors: ListErrors,
    /// An empty directory may be a mount point whose volume is away.
    empty: HashSet<PathBuf>,
}

/// One round of listing.
pub struct Lister<'a> {
    pub plan: &'a Plan,
    pub clocks: &'a mut FileClocks,
    /// The files to look for outside the patterns.
    pub known_inodes: HashSet<u64>,
    /// Called before a directory is read, so that a watch misses nothing that the listing does.
    pub on_directory: &'a mut dyn FnMut(&Path, FileId),
}

impl Lister<'_> {
    /// `link_directories` are those that links have led to before.
    pub fn list(mut self, mut link_directories: HashSet<PathBuf>) -> Listing {
        let mut listing = Listing::default();
        let mut directories = HashSet::new();
        for group in &self.plan.groups {
            directories.extend(group.pattern.directory.walk(&mut listing.errors));
        }
        let mut links = Vec::new();
        for directory in &directories {
            if let Err(error) = self.list_directory(directory, &mut listing, &mut links) {
                listing.errors.insert(directory.clone(), error);
            }
        }
        let bases: HashSet<_> = self.plan.groups.iter().map(|group| &group.pattern.directory.base).collect();
        listing.empty.retain(|directory| bases.contains(directory));

        for link in links {
            let target = listing.target_of(&link);
            link_directories.insert(files::parent(&target).to_owned());
            listing.link_targets.insert(target.clone());
            listing.add(link.clone(), target, self.plan.group_of(&link));
        }
        for directory in link_directories.difference(&directories) {
            let listed = self.list_directory(directory, &mut listing, &mut Vec::new());
            if let Err(error) = if_present(listed) {
                listing.errors.insert(directory.clone(), error);
            }
        }
        listing
    }

    fn list_directory(
        &mut self,
        path: &Path,
        listing: &mut Listing,
        links: &mut Vec<PathBuf>,
    ) -> io::Result<()> {
        let metadata = fs::metadata(path)?;
        let id = FileId::of(&metadata);
        let has_just_changed = self.clocks.observe(&metadata).as_nanos() <= CLOCK_TICK.into();
        (self.on_directory)(path, id);
        listing.directory_names.insert(id, path.to_owned());
        listing
            .directories
            .insert(path.to_owned(), ListedDirectory { changed: changed(&metadata), has_just_changed });
        let entries: Vec<DirEntry> = fs::read_dir(path)?.collect::<Result<_, _>>()?;
        if entries.is_empty() {
            listing.empty.insert(path.to_owned());
        }
        for entry in entries {
            let path = entry.path();
            let group = self.plan.group_of(&path);
            if group.is_some() && entry.file_type().is_ok_and(|kind| kind.is_symlink()) {
                links.push(path);
                continue;
            }
            if group.is_some() || self.known_inodes.contains(&entry.ino()) {
                listing.add(path.clone(), path.clone(), group);
            }
            if group.is_none() {
                listing.other_names.push(path);
            }
        }
        Ok(())
    }
}

impl Listing {
    /// Whether a file that is missing from the listing may be there all the same.
    pub fn could_not_see(&self, path: &Path) -> bool {
        path.ancestors().any(|place| self.errors.contains_key(place))
    }

    /// Whether files beside this one may have been renamed while they were listed, or since.
    pub fn is_outdated_around(&self, path: &Path) -> bool {
        let directory = files::parent(path);
        let Some(listed) = self.directories.get(directory) else { return directory.exists() };
        listed.has_just_changed || fs::metadata(directory).is_ok_and(|now| changed(&now) != listed.changed)
    }

    /// The time of change of the directory that this file is in, if that was listed.
    pub fn changed_around(&self, path: &Path) -> Option<u64> {
        self.directories.get(files::parent(path)).map(|directory| directory.changed)
    }

    pub fn lies_in_empty_directory(&self, path: &Path) -> bool {
        path.ancestors().any(|directory| self.empty.contains(directory))
    }

    /// A file that has several names is listed under a matching one.
    fn add(&mut self, path: PathBuf, target: PathBuf, group: Option<usize>) {
        let metadata = match if_present(fs::metadata(&path)) {
            Ok(Some(metadata)) if metadata.is_file() => metadata,
            // A link that leads nowhere, or a file that has just gone, is simply not there.
            Ok(_) => return,
            Err(error) => return drop(self.errors.insert(path, error)),
        };
        let id = FileId::of(&metadata);
        if self.files.get(&id).is_none_or(|other| other.group.is_none()) {
            self.files.insert(id, Listed { path, target, group, metadata });
        }
    }

    /// A directory that is listed already keeps that name, since a watch reports under one name only.
    fn target_of(&self, link: &Path) -> PathBuf {
        let target = files::follow_links(link);
        let directory = files::parent(&target);
        let listed =
            fs::metadata(directory).ok().and_then(|found| self.directory_names.get(&FileId::of(&found)));
        match listed.cloned().or_else(|| fs::canonicalize(directory).ok()) {
            Some(directory) => directory.join(target.file_name().unwrap_or_default()),
            None => target,
        }
    }
}
