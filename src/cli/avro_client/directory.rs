//! The files of `--dirname`: which are waiting, and whether one is ready to be sent.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::cli::logging::print_error;
use crate::file_clocks::FileClocks;
use crate::files::{self, Stamp};
use crate::task::blocking;
use crate::{sys, text};

const DONE_SUFFIX: &str = ".COMPLETED";
/// How long a file must be still to count as closed, where the system will not say. spooldir waits as long.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(30);
const CHECK_INTERVAL: Duration = Duration::from_millis(200);

pub struct WaitingFile {
    pub path: PathBuf,
    /// As it was listed.
    stamp: Stamp,
    presumed_closed_at: Instant,
}

/// Oldest first, as spooldir has them.
pub async fn list(directory: &Path) -> io::Result<Vec<WaitingFile>> {
    let mut entries = tokio::fs::read_dir(directory).await?;
    let clocks = clocks_of(directory.to_owned()).await;
    let mut found = Vec::new();
    while let Some(entry) = entries.next_entry().await? {
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
        let Some(metadata) = files::if_present(tokio::fs::metadata(&path).await)? else { continue };
        if metadata.is_file() && !name.starts_with('.') && !name.ends_with(DONE_SUFFIX) {
            let stamp = Stamp::of(&metadata);
            let age = clocks.age(stamp.device, stamp.modified);
            let presumed_closed_at = Instant::now() + CLOSE_TIMEOUT.saturating_sub(age);
            found.push(WaitingFile { path, stamp, presumed_closed_at });
        }
    }
    found.sort_by(|one, other| (one.stamp.modified, &one.path).cmp(&(other.stamp.modified, &other.path)));
    Ok(found)
}

async fn clocks_of(directory: PathBuf) -> FileClocks {
    blocking(move || {
        let mut clocks = FileClocks::default();
        // Where this fails, so will marking a file as done, which names the cause.
        let _ = clocks.ask(&directory);
        clocks
    })
    .await
}

impl WaitingFile {
    /// Returns `None` if it is still being written.
    pub async fn open(&self) -> io::Result<Option<File>> {
        let done = self.done_path();
        if files::if_present(tokio::fs::symlink_metadata(&done).await)?.is_some() {
            let cause = format!("its name was used before, and {} still exists", done.display());
            return Err(io::Error::other(cause));
        }
        let path = self.path.clone();
        let (has_writer, file) =
            blocking(move || File::open(path).map(|file| (sys::has_writer(&file), file))).await?;
        if has_writer.is_none() {
            self.wait_while_still().await?;
        }
        let is_ready = has_writer != Some(true) && !self.has_changed().await?;
        Ok(is_ready.then_some(file))
    }

    pub async fn mark_as_done(&self) -> io::Result<()> {
        if self.has_changed().await? {
            return Err(io::Error::other("it changed while it was sent, so it is not marked as done"));
        }
        tokio::fs::rename(&self.path, self.done_path()).await
    }

    /// Ends when the file changes, or counts as closed.
    async fn wait_while_still(&self) -> io::Result<()> {
        if self.presumed_closed_at.duration_since(Instant::now()) >= Duration::from_secs(1) {
            print_error(format_args!(
                "flumen: cannot tell whether {} is still being written, and waits until it has been still for {}",
                self.path.display(),
                text::duration(CLOSE_TIMEOUT)
            ));
        }
        while Instant::now() < self.presumed_closed_at && !self.has_changed().await? {
            tokio::time::sleep(CHECK_INTERVAL).await;
        }
        Ok(())
    }

    async fn has_changed(&self) -> io::Result<bool> {
        Ok(Stamp::of(&tokio::fs::metadata(&self.path).await?) != self.stamp)
    }

    fn done_path(&self) -> PathBuf {
        files::with_suffix(&self.path, DONE_SUFFIX)
    }
}
