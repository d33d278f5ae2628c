//! Keeps a second process out of a channel's directories, by the same lock that Flume takes.
//!
//! A running Flume does not hold its lock: it opens the lock file a second time to test it, and
//! closing that handle releases the lock. It does keep the file open for writing, which shows.

use std::fs::{File, OpenOptions};
use std::io;
use std::path::Path;

use super::LogDirectories;
use crate::fault::{Fault, FaultContext};
use crate::{files, sys};

const LOCK_FILE: &str = "in_use.lock";

/// Held for as long as this lives.
pub struct Locks {
    _files: Vec<File>,
}

impl Locks {
    /// Makes the directories if need be.
    pub fn take(layout: &LogDirectories) -> Result<Self, Fault> {
        let mut files = Vec::new();
        for directory in layout.directories() {
            let Some(file) = try_lock(&directory).context("lock", directory.display())? else {
                let cause = "it is in use by another process, a Flume or flumen agent";
                return Err(Fault::new("lock", directory.display(), cause));
            };
            files.push(file);
        }
        Ok(Self { _files: files })
    }
}

fn try_lock(directory: &Path) -> io::Result<Option<File>> {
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
        .is_ok_and(|file| sys::is_locked_for_writing(&file) || sys::is_open_for_writing(&file))
}
