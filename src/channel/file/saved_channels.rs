//! Where an agent's channels save their events at a stop, and which logs the last run has left there.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::fault::{Fault, FaultContext};
use crate::files::if_present;

const DIRECTORY: &str = "saved";
const ESCAPED_IN_NAMES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

/// The saved events of all of an agent's channels.
pub struct SavedChannels {
    pub(super) directory: PathBuf,
    /// The logs that the last run left, and that are not delivered yet.
    pub(super) found: Mutex<BTreeSet<PathBuf>>,
}

impl SavedChannels {
    /// `former` are state directories that the same agent may have had. Their logs are only reported. Blocks.
    pub fn find(state_dir: &Path, former: &[PathBuf]) -> Result<Arc<Self>, Fault> {
        let directory = state_dir.join(DIRECTORY);
        let mut found = logs_in(&directory).context("list", directory.display())?;
        for other in former {
            found.extend(logs_in(&other.join(DIRECTORY)).unwrap_or_default());
        }
        Ok(Arc::new(Self { directory, found: Mutex::new(found) }))
    }

    /// The logs that belong to none of these channels, as after one was renamed.
    pub fn stranded<'a>(&self, channels: impl Iterator<Item = &'a str>) -> Vec<PathBuf> {
        let mut found = self.found.lock().clone();
        if !found.is_empty() {
            for channel in channels {
                found.remove(&self.path_of(channel));
            }
        }
        found.into_iter().collect()
    }

    pub(super) fn path_of(&self, channel: &str) -> PathBuf {
        self.directory.join(utf8_percent_encode(channel, ESCAPED_IN_NAMES).to_string())
    }
}

fn logs_in(directory: &Path) -> io::Result<BTreeSet<PathBuf>> {
    let mut logs = BTreeSet::new();
    for entry in if_present(fs::read_dir(directory))?.into_iter().flatten() {
        logs.extend(Some(entry?.path()).filter(|path| path.is_dir()));
    }
    Ok(logs)
}
