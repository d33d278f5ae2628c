//! Keeps a second process out of a channel's directories, by the same lock that Flume takes.
//!
//! A running Flume does not hold its lock: it opens the lock file a second time to test it, and
//! closing that handle releases the lock. It does keep the file open for writing, which shows.

use std::collections::HashMap;
use std::fs::{File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};

use super::LogDirectories;
use super::log::Segment;
use crate::fault::{Fault, FaultContext};
use crate::{files, permissions, sys};

const LOCK_FILE: &str = "in_use.lock";

/// Held for as long as this lives.
pub struct Locks {
    by_directory: HashMap<PathBuf, File>,
}

impl Locks {
    /// Makes the directories if need be, and makes them private.
    pub fn take(layout: &LogDirectories) -> Result<Self, Fault> {
        let mut locks = Self { by_directory: HashMap::new() };
        locks.renew(layout)?;
        Ok(locks)
    }

    /// The first directory that was deleted or replaced, or whose lock file was.
    pub fn first_lost(&self) -> Option<&Path> {
        self.by_directory.keys().map(PathBuf::as_path).filter(|directory| !self.holds(directory)).min()
    }

    /// As [`Self::take`], for the directories that are not held.
    pub fn renew(&mut self, layout: &LogDirectories) -> Result<(), Fault> {
        let directories = layout.directories();
        for directory in &directories {
            if self.holds(directory) {
                continue;
            }
            let Some(file) = try_lock(directory).context("lock", directory.display())? else {
                let cause = "it is in use by another process, a Flume or flumen agent";
                return Err(Fault::new("lock", directory.display(), cause));
            };
            let is_known = |name: &str| is_flumes(name) || directories.contains(&directory.join(name));
            permissions::make_own_entries_private(directory, is_ours, is_known)
                .context("list", directory.display())?;
            self.by_directory.insert(directory.clone(), file);
        }
        Ok(())
    }

    fn holds(&self, directory: &Path) -> bool {
        let is_in_place = |file: &File| {
            file.metadata().is_ok_and(|lock| files::Inode::of(&lock).is_at(&directory.join(LOCK_FILE)))
        };
        self.by_directory.get(directory).is_some_and(is_in_place)
    }
}

fn is_ours(name: &str) -> bool {
    let name = name.trim_end_matches(".tmp");
    [LOCK_FILE, "flumen.checkpoint", "flumen.progress", "flumen.ledger", "flumen.import"].contains(&name)
        || Segment::from_name(Path::new(""), name).is_some()
        || name.starts_with("flumen-") && name.ends_with(".damaged")
}

fn is_flumes(name: &str) -> bool {
    ["log-", "checkpoint", "inflight", "queueset", "backupComplete"]
        .iter()
        .any(|start| name.starts_with(start))
}

fn try_lock(directory: &Path) -> io::Result<Option<File>> {
    // Those above it keep the umask, since they may come to hold output too.
    files::make_directory(files::parent(directory))?;
    files::make_private_directory(directory)?;
    if is_held(directory) {
        return Ok(None);
    }
    let file = OpenOptions::new().write(true).create(true).truncate(false).open(directory.join(LOCK_FILE))?;
    Ok(sys::try_lock_for_writing(&file)?.then_some(file))
}

/// Whether an agent holds any of the directories. Changes nothing.
pub fn is_in_use(layout: &LogDirectories) -> bool {
    layout.directories().iter().any(|directory| is_held(directory))
}

fn is_held(directory: &Path) -> bool {
    File::open(directory.join(LOCK_FILE))
        .is_ok_and(|file| sys::is_locked_for_writing(&file) || sys::has_writer(&file) == Some(true))
}
