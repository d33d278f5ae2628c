//! Notices that the configuration files have changed, once they have stopped changing.
//!
//! It looks rather than listens, because editors, deployment tools and mounted volumes replace
//! files in ways that a watch on the file would miss.

use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use tokio::sync::mpsc;

use super::plan::{Configuration, Location};

/// A file that is unchanged for this long is taken to be written whole.
const SETTLE_TIME: Duration = Duration::from_secs(1);

pub struct FileWatch {
    configuration: Configuration,
    interval: Duration,
    known: Vec<Option<Stamp>>,
}

impl FileWatch {
    /// Blocks. It must be made before the files are first read, or an edit in between would be missed.
    pub fn new(configuration: &Configuration, interval: Duration) -> Self {
        Self { configuration: configuration.clone(), interval, known: stamps(configuration) }
    }

    pub async fn run(mut self, changed: mpsc::Sender<()>) {
        let mut is_settling = false;
        loop {
            tokio::time::sleep(if is_settling { SETTLE_TIME } else { self.interval }).await;
            let configuration = self.configuration.clone();
            let now = crate::task::blocking(move || stamps(&configuration)).await;
            if is_settling && now == self.known && changed.send(()).await.is_err() {
                return;
            }
            is_settling = now != self.known;
            self.known = now;
        }
    }
}

/// What changes when a file does.
#[derive(PartialEq)]
enum Stamp {
    File { inode: u64, length: u64, changed: (i64, i64) },
    Web { checksum: u32 },
}

fn stamps(configuration: &Configuration) -> Vec<Option<Stamp>> {
    let stamp = |location: &Location| match location {
        Location::File(path) => {
            let file = path.metadata().ok()?;
            Some(Stamp::File {
                inode: file.ino(),
                length: file.len(),
                changed: (file.ctime(), file.ctime_nsec()),
            })
        }
        Location::Web(_) => {
            Some(Stamp::Web { checksum: crc32c::crc32c(&location.read(&configuration.system).ok()?) })
        }
    };
    configuration.files.iter().map(stamp).collect()
}
