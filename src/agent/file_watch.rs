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

pub async fn watch(configuration: Configuration, interval: Duration, changed: mpsc::Sender<()>) {
    let mut known = stamps(&configuration).await;
    loop {
        tokio::time::sleep(interval).await;
        let mut has_changed = false;
        loop {
            let now = stamps(&configuration).await;
            if now == known {
                break;
            }
            known = now;
            has_changed = true;
            tokio::time::sleep(SETTLE_TIME).await;
        }
        if has_changed && changed.send(()).await.is_err() {
            return;
        }
    }
}

/// What changes when a file does.
#[derive(PartialEq)]
enum Stamp {
    File { inode: u64, length: u64, changed: (i64, i64) },
    Web { checksum: u32 },
}

async fn stamps(configuration: &Configuration) -> Vec<Option<Stamp>> {
    let Configuration { files, system, .. } = configuration.clone();
    let stamp = move |location: Location| match &location {
        Location::File(path) => {
            let file = path.metadata().ok()?;
            Some(Stamp::File {
                inode: file.ino(),
                length: file.len(),
                changed: (file.ctime(), file.ctime_nsec()),
            })
        }
        Location::Web(_) => Some(Stamp::Web { checksum: crc32c::crc32c(&location.read(&system).ok()?) }),
    };
    crate::task::blocking(|| files.into_iter().map(stamp).collect()).await
}
