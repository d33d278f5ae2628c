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

async fn stamps(configuration: &Configuration) -> Vec<Option<[i64; 4]>> {
    let Configuration { files, system, .. } = configuration.clone();
    let stamp = move |location: Location| match &location {
        Location::File(path) => path
            .metadata()
            .ok()
            .map(|file| [file.ino() as i64, file.len() as i64, file.ctime(), file.ctime_nsec()]),
        Location::Web(_) => location.read(&system).ok().map(|bytes| [crc32c::crc32c(&bytes).into(), 0, 0, 0]),
    };
    tokio::task::spawn_blocking(|| files.into_iter().map(stamp).collect()).await.unwrap_or_default()
}
