//! The log's files: one for each day in UTC, of which the newest few stay.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use tracing_appender::rolling::{RollingFileAppender, Rotation};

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

    pub fn open(&self) -> io::Result<RollingFileAppender> {
        make_directory(&self.directory)?;
        // First, since it may make the room. An old file that stays is no reason not to log.
        let _ = self.remove_old(today());
        let daily = RollingFileAppender::builder().rotation(Rotation::DAILY).filename_prefix(&self.name);
        daily.build(&self.directory).map_err(io::Error::other)
    }

    /// The directory may be shared, and the appender would remove whatever begins with the name.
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
    open: Option<OpenLog>,
}

struct OpenLog {
    appender: RollingFileAppender,
    /// Of the file that was written last.
    day: Date,
    inode: Inode,
}

impl LogWriter {
    pub fn new(files: LogFiles) -> Self {
        Self { files, open: None }
    }
}

impl Write for LogWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let day = today();
        // A deleted file is closed first, which gives its room back.
        let open = self.open.take().filter(|open| open.inode.is_at(&self.files.path(open.day)));
        let mut appender = match open {
            Some(open) if open.day == day => return self.open.insert(open).appender.write(bytes),
            Some(open) => {
                let _ = self.files.remove_old(day);
                open.appender
            }
            None => self.files.open()?,
        };
        // On a new day, this write begins its file.
        let written = appender.write(bytes);
        if let Ok(metadata) = fs::metadata(self.files.path(day)) {
            self.open = Some(OpenLog { appender, day, inode: Inode::of(&metadata) });
        }
        written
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
            files.open().unwrap();
        }
        assert!(others.iter().chain(&["flume.2020-01-03"]).all(|name| directory.path().join(name).exists()));
        assert_eq!(fs::read_dir(directory.path()).unwrap().count(), others.len() + 2);
    }
}
