//! How long ago files changed, by the clock that gave them their times. A file server's may differ from the host's.
//!
//! The host's clock stands in for a file system's until a change shows that they differ. From then on, ages count
//! from the latest change that was seen there, which can make them too short but not too long.

use std::collections::HashMap;
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

/// Clocks that are this close count as the same.
const TOLERANCE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct FileClocks {
    /// By device, the clocks that differ from the host's.
    differing: HashMap<u64, Reading>,
    /// By device and inode.
    directories: HashMap<(u64, u64), Look>,
}

/// A time that a clock had reached by some moment.
#[derive(Clone, Copy)]
struct Reading {
    time: SystemTime,
    at: Instant,
}

/// The last look at a directory.
struct Look {
    /// Its time of change, and when that was first seen.
    change: Reading,
    host: Reading,
}

impl Reading {
    fn new(time: SystemTime) -> Self {
        Self { time, at: Instant::now() }
    }
}

impl FileClocks {
    /// Learns from a directory that has changed since the last look. Tells for how long it has been unchanged.
    pub fn observe(&mut self, directory: &Metadata) -> Duration {
        let key = (directory.dev(), directory.ino());
        let mut change = Reading::new(change_time(directory));
        match self.directories.get(&key) {
            Some(last) if last.change.time == change.time => change = last.change,
            Some(last) => self.learn(directory, last.host.time),
            None => {}
        }
        self.directories.insert(key, Look { change, host: Reading::new(SystemTime::now()) });
        self.since_change(directory).max(change.at.elapsed())
    }

    /// Learns at once, from a hidden file that is made in the directory and removed.
    pub fn ask(&mut self, directory: &Path) -> io::Result<()> {
        let began = SystemTime::now();
        let file = tempfile::Builder::new().prefix(".flumen-clock").tempfile_in(directory)?;
        self.learn(&file.as_file().metadata()?, began);
        Ok(())
    }

    /// Forgets the directories that have not been observed since then.
    pub fn forget_before(&mut self, then: Instant) {
        self.directories.retain(|_, look| look.host.at >= then);
    }

    /// A time in the future counts as now.
    pub fn age(&self, device: u64, time: SystemTime) -> Duration {
        let differing = self.differing.get(&device);
        let now = differing.map_or_else(SystemTime::now, |reading| reading.time + reading.at.elapsed());
        now.duration_since(time).unwrap_or_default()
    }

    pub fn since_change(&self, file: &Metadata) -> Duration {
        self.age(file.dev(), change_time(file))
    }

    /// For a file that is known to have changed after this time of the host.
    fn learn(&mut self, file: &Metadata, after: SystemTime) {
        let time = change_time(file);
        let agrees = time + TOLERANCE >= after && time <= SystemTime::now() + TOLERANCE;
        if !agrees || self.differing.contains_key(&file.dev()) {
            self.differing.insert(file.dev(), Reading::new(time));
        }
    }
}

/// Unlike the time of modification, no program can set it.
fn change_time(file: &Metadata) -> SystemTime {
    let seconds = file.ctime().clamp(0, u32::MAX.into());
    UNIX_EPOCH + Duration::new(seconds as u64, file.ctime_nsec() as u32)
}
