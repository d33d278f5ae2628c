//! Where a log is kept.

use std::path::PathBuf;

/// A channel's directories, each once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogDirectories {
    /// The checkpoint's, and its backup's if there is one.
    pub checkpoints: Vec<PathBuf>,
    /// Never empty.
    pub data: Vec<PathBuf>,
}

impl LogDirectories {
    pub fn new(
        checkpoints: impl IntoIterator<Item = PathBuf>,
        data: impl IntoIterator<Item = PathBuf>,
    ) -> Self {
        Self { checkpoints: distinct(checkpoints), data: distinct(data) }
    }

    pub fn directories(&self) -> Vec<PathBuf> {
        distinct(self.checkpoints.iter().chain(&self.data).cloned())
    }
}

fn distinct(paths: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
    let mut seen = std::collections::HashSet::new();
    paths
        .into_iter()
        .map(|path| path.components().collect::<PathBuf>())
        .filter(|path| seen.insert(path.clone()))
        .collect()
}
