//! The log's files: one for each day in UTC, of which the newest few stay.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;

use crate::files::{Inode, make_directory};

#[derive(Clone)]
pub struct LogFiles {
    pub directory: PathBuf,
    /// What comes before the dot and the date.
    pub name: String,
    pub keep: usize,
}

impl LogFiles {
    fn path(&self, day: Date) -> PathBuf {
        self.directory.join(format!("{}.{day}", self.name))
    }

    pub fn open_today(&self) -> io::Result<File> {
        let today = today();
        make_directory(&self.directory)?;
        // First, since it may make the room. An old file that stays is no reason not to log.
        let _ = self.remove_old(today);
        File::options().append(true).create(true).open(self.path(today))
    }

    /// The directory may be shared, so only names that this log would give are looked at.
    fn remove_old(&self, today: Date) -> io::Result<()> {
        let mut days = Vec::new();
        for entry in fs::read_dir(&self.directory)? {
            let path = entry?.path();
            let day = path.extension().and_then(|date| date.to_str()?.parse().ok());
            days.extend(day.filter(|&day| day != today && path == self.path(day)));
        }
        days.sort();
        let surplus = days.len().saturating_sub(self.keep - 1);
        days[..surplus].iter().try_for_each(|&day| fs::remove_file(self.path(day)))
    }
}

/// Writes to today's file. One that was deleted or moved away is made again.
pub struct LogWriter {
    files: LogFiles,
    open: Option<(Inode, File)>,
}

impl LogWriter {
    pub fn new(files: LogFiles) -> Self {
        Self { files, open: None }
    }
}

impl Write for LogWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let path = self.files.path(today());
        let (id, file) = match self.open.take() {
            Some((id, file)) if id.is_at(&path) => (id, file),
            stale => {
                // A deleted file gives its room back once it is closed.
                drop(stale);
                let file = self.files.open_today()?;
                (Inode::of(&file.metadata()?), file)
            }
        };
        self.open.insert((id, file)).1.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn today() -> Date {
    Offset::UTC.to_datetime(Timestamp::now()).date()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_logs_own_old_files_are_removed() {
        let directory = tempfile::tempdir().unwrap();
        let others = ["flume.conf", "flume.1", "flume.2020-01-01.gz", "flume2.2020-01-01", "flume.20200101"];
        for name in others.iter().chain(&["flume.2020-01-03", "flume.2020-01-02", "flume.2020-01-01"]) {
            fs::write(directory.path().join(name), "").unwrap();
        }
        let files = LogFiles { directory: directory.path().into(), name: "flume".into(), keep: 2 };
        for _start in 0..2 {
            files.open_today().unwrap();
        }
        assert!(others.iter().chain(&["flume.2020-01-03"]).all(|name| directory.path().join(name).exists()));
        assert_eq!(fs::read_dir(directory.path()).unwrap().count(), others.len() + 2);
    }
}
