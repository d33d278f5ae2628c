//! Tells whether the file at the log's path is still the one that was read, with nothing but our lines added.
//!
//! An operator may move, empty or edit it at any time. Neither its inode nor its length can tell: the first is
//! used again, and the second grows back.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::SystemTime;

#[derive(Debug, PartialEq, Eq)]
struct Stamp {
    inode: u64,
    length: u64,
    modified: Option<SystemTime>,
}

impl Stamp {
    fn of(file: &Metadata) -> Self {
        Self { inode: file.ino(), length: file.len(), modified: file.modified().ok() }
    }
}

#[derive(Debug)]
pub struct Generation {
    number: u32,
    /// How the file was when we last looked or wrote.
    stamp: Option<Stamp>,
}

impl Generation {
    /// The first number is random, so that none from an earlier run is taken for this one's.
    pub fn new() -> Self {
        Self { number: fastrand::u32(..), stamp: None }
    }

    /// The number of the file's generation. It is a new one unless the file is as we left it.
    pub fn of(&mut self, file: Option<&Metadata>) -> u32 {
        let stamp = file.map(Stamp::of);
        if stamp != self.stamp {
            self.stamp = stamp;
            self.number = self.number.wrapping_add(1);
        }
        self.number
    }

    /// We have added so many bytes, and this is the file now.
    pub fn appended(&mut self, bytes: u64, file: &Metadata) {
        if let Some(stamp) = self.stamp.as_mut().filter(|stamp| stamp.length + bytes == file.len()) {
            *stamp = Stamp::of(file);
        }
    }
}
