//! Whether a file is still being written, where the system will not say who has it open.
//!
//! That is so for another user's file. The system does report writes and closes in a watched directory, to anyone.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use crate::files;

/// A busy writer must not keep the reader from its files.
const MAX_EVENTS_AT_ONCE: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LastSeen {
    Write,
    Close,
    /// It was written before the watch began, in another directory or on another host.
    Nothing,
}

pub struct Writers {
    base: PathBuf,
    /// Absent if the user has no watch left. Then nothing is seen.
    inotify: Option<OwnedFd>,
    /// By watch. These paths and those below are relative to `base`.
    directories: HashMap<i32, PathBuf>,
    last_seen: HashMap<PathBuf, LastSeen>,
}

impl Writers {
    pub fn in_directory(base: &Path) -> Self {
        let mut writers = Self {
            base: base.to_owned(),
            inotify: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok(),
            directories: HashMap::new(),
            last_seen: HashMap::new(),
        };
        writers.watch(Path::new("."));
        writers
    }

    /// From now on, the file's directory is watched too.
    pub fn last_seen(&mut self, name: &Path) -> LastSeen {
        self.catch_up();
        self.watch(files::parent(name));
        self.last_seen.get(name).copied().unwrap_or(LastSeen::Nothing)
    }

    pub fn retain(&mut self, is_kept: impl Fn(&Path) -> bool) {
        self.last_seen.retain(|name, _| is_kept(name));
    }

    pub fn catch_up(&mut self) {
        let Some(inotify) = &self.inotify else { return };
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut events = inotify::Reader::new(inotify, &mut buffer);
        // A rename is two events with one cookie.
        let mut renamed = None;
        for _ in 0..MAX_EVENTS_AT_ONCE {
            let Ok(event) = events.next() else { return };
            let kind = event.events();
            if kind.contains(ReadFlags::QUEUE_OVERFLOW) {
                self.last_seen.clear();
            } else if kind.contains(ReadFlags::IGNORED) {
                self.directories.remove(&event.wd());
            }
            let (Some(directory), Some(name)) = (self.directories.get(&event.wd()), event.file_name()) else {
                continue;
            };
            let name = directory.join(OsStr::from_bytes(name.to_bytes()));
            let before = self.last_seen.remove(&name);
            let seen = if kind.contains(ReadFlags::MODIFY) {
                Some(LastSeen::Write)
            } else if kind.contains(ReadFlags::CLOSE_WRITE) {
                Some(LastSeen::Close)
            } else if kind.contains(ReadFlags::MOVED_TO) {
                renamed.take().filter(|(cookie, _)| *cookie == event.cookie()).map(|(_, seen)| seen)
            } else {
                renamed = before.map(|seen| (event.cookie(), seen));
                None
            };
            self.last_seen.extend(seen.map(|seen| (name, seen)));
        }
        // A later write may be among the events that are left.
        self.last_seen.retain(|_, seen| *seen == LastSeen::Write);
    }

    fn watch(&mut self, directory: &Path) {
        let kinds = WatchFlags::MODIFY
            | WatchFlags::CLOSE_WRITE
            | WatchFlags::MOVE
            | WatchFlags::DELETE
            // The writer of a file that has lost its name says nothing of the next with that name.
            | WatchFlags::EXCL_UNLINK;
        if let Some(inotify) = &self.inotify
            && let Ok(watch) = inotify::add_watch(inotify, self.base.join(directory), kinds)
        {
            self.directories.insert(watch, directory.strip_prefix(".").unwrap_or(directory).to_owned());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
    use std::io::Write;

    use super::*;

    #[test]
    fn what_was_seen_goes_with_the_file_and_not_with_its_name() {
        let (directory, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let path = |name| directory.path().join(name);
        let mut writers = Writers::in_directory(directory.path());
        let mut file = File::create(path("a.tmp")).unwrap();
        file.write_all(b"x").unwrap();
        fs::rename(path("a.tmp"), path("a")).unwrap();
        assert_eq!(writers.last_seen(Path::new("a")), LastSeen::Write);
        drop(file);
        // Another test's child may hold a copy of the descriptor for a moment.
        while writers.last_seen(Path::new("a")) == LastSeen::Write {
            std::thread::yield_now();
        }
        assert_eq!(writers.last_seen(Path::new("a")), LastSeen::Close);
        fs::write(outside.path().join("b"), "y").unwrap();
        fs::rename(outside.path().join("b"), path("a")).unwrap();
        assert_eq!(writers.last_seen(Path::new("a")), LastSeen::Nothing);
    }
}
