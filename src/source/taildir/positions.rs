//! How far each file is safe, and the two files that remember it.
//!
//! The position file is Flume's, so that users can switch both ways. Flume cannot skip a key that
//! it does not know, so our checks of content go in a second file beside it. The position file
//! decides, and is written first: checks that are out of date can only cause a file to be read again.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::file::TailedFile;
use crate::channel::Receipt;
use crate::fault::{Fault, FaultContext};
use crate::files;
use crate::source::frontier::{self, Frontier};
use crate::source::mark::Mark;
use crate::source::tracker::{Tracker, furthest_behind};
use crate::status::{Position, Probe};

const CHECKS_VERSION: u32 = 1;

/// What a file is known by. The time of birth, where the file system keeps it, tells apart two
/// files that had the same inode in turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FileId {
    pub device: u64,
    pub inode: u64,
    pub born: Option<u64>,
}

impl FileId {
    pub fn of(metadata: &Metadata) -> Self {
        let born = metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Self {
            device: metadata.dev(),
            inode: metadata.ino(),
            born: born.map(|since| since.as_nanos() as u64),
        }
    }
}

/// One entry of Flume's position file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FlumeEntry {
    pub inode: u64,
    pub pos: u64,
    pub file: String,
}

#[derive(Serialize, Deserialize)]
struct Checks {
    version: u32,
    #[serde(default)]
    files: Vec<Check>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Check {
    inode: u64,
    file: String,
    pub born: Option<u64>,
    pub mark: Mark,
}

/// A position from before this run, whose file has not been found yet.
#[derive(Clone, Debug)]
pub struct Saved {
    pub entry: FlumeEntry,
    pub check: Option<Check>,
}

/// The part of a file's state that receipts and the saver reach.
#[derive(Debug)]
pub struct Progress {
    /// The last path under which the file matched a pattern.
    pub name: PathBuf,
    pub frontier: Frontier<Mark>,
    pub read: u64,
    pub size: u64,
}

impl AsMut<Frontier<Mark>> for Progress {
    fn as_mut(&mut self) -> &mut Frontier<Mark> {
        &mut self.frontier
    }
}

pub struct Positions {
    path: PathBuf,
    pub save_interval: Mutex<Duration>,
    /// By inode: a device's number can change when the host restarts.
    pub saved: Mutex<HashMap<u64, Vec<Saved>>>,
    progress: Mutex<HashMap<FileId, Arc<Mutex<Progress>>>>,
    /// The reader holds this for as long as it runs. It is kept here so that open handles, which
    /// may be all that is left of deleted files, pass to the next reader.
    pub files: Mutex<HashMap<FileId, TailedFile>>,
    changed: Arc<Notify>,
    saving: Mutex<()>,
}

impl Positions {
    pub fn load(path: &Path, probe: &Probe) -> Result<Self, Fault> {
        let read = |path: &Path| files::if_present(fs::read(path)).context("read", path.display());
        let checks_path = checks_path(path);
        let checks =
            read(&checks_path)?.map(|bytes| files::parse_versioned::<Checks>(&bytes, CHECKS_VERSION));
        let checks = checks.transpose().context("read", checks_path.display())?;
        let checks = checks.and_then(Result::ok).map(|checks| checks.files).unwrap_or_default();

        let entries: Vec<FlumeEntry> = match read(path)?.as_deref().map(serde_json::from_slice) {
            None => Vec::new(),
            Some(Ok(entries)) => entries,
            // Flume rewrites the file in place, so a kill can leave it empty or cut off.
            Some(Err(error)) => {
                let mut entries = whole_entries(&read(path)?.unwrap_or_default());
                if entries.is_empty() {
                    let entry = |check: &Check| FlumeEntry {
                        inode: check.inode,
                        pos: check.mark.offset,
                        file: check.file.clone(),
                    };
                    entries = checks.iter().map(entry).collect();
                }
                let (path, count) = (path.display(), entries.len());
                probe.warn(&format!("found {path} damaged ({error}); {count} positions were saved, and other files are read from the start"));
                entries
            }
        };
        let mut checks: HashMap<_, _> =
            checks.into_iter().map(|check| ((check.inode, check.file.clone()), check)).collect();
        let mut saved = HashMap::<_, Vec<_>>::new();
        for entry in entries {
            let check = checks.remove(&(entry.inode, entry.file.clone()));
            saved.entry(entry.inode).or_default().push(Saved { entry, check });
        }
        Ok(Self {
            path: path.to_owned(),
            save_interval: Mutex::default(),
            saved: Mutex::new(saved),
            progress: Mutex::default(),
            files: Mutex::default(),
            changed: Arc::default(),
            saving: Mutex::default(),
        })
    }

    /// Whether this is one of the files that positions are saved in, which a wide pattern would match.
    pub fn is_own_file(&self, path: &Path) -> bool {
        let own = self.path.file_name().unwrap_or_default().as_encoded_bytes();
        let suffix = path.file_name().and_then(|name| name.as_encoded_bytes().strip_prefix(own));
        matches!(suffix, Some(b"" | b".tmp" | b".flumen" | b".flumen.tmp"))
            && fs::canonicalize(files::parent(path)).ok() == fs::canonicalize(files::parent(&self.path)).ok()
    }

    pub fn track(&self, id: FileId, name: PathBuf, mark: Mark) -> Arc<Mutex<Progress>> {
        let progress = Progress { name, frontier: Frontier::new(mark), read: mark.offset, size: mark.offset };
        let progress = Arc::new(Mutex::new(progress));
        self.progress.lock().insert(id, progress.clone());
        self.changed.notify_one();
        progress
    }

    pub fn forget(&self, id: FileId) {
        self.progress.lock().remove(&id);
        self.changed.notify_one();
    }

    /// A receipt for the next put from a file, which ends at `end`.
    pub fn receipt(&self, progress: &Arc<Mutex<Progress>>, end: Mark) -> Receipt {
        frontier::receipt(progress, end, &self.changed)
    }
}

impl Tracker for Positions {
    fn changed(&self) -> &Notify {
        &self.changed
    }

    fn save_interval(&self) -> Duration {
        *self.save_interval.lock()
    }

    fn save(&self) -> Result<(), Fault> {
        let _saving = self.saving.lock();
        // A position moves from `saved` to `progress` under this lock, so it is seen in one of them.
        let unclaimed = self.saved.lock();
        let mut all: Vec<Saved> = unclaimed.values().flatten().cloned().collect();
        all.extend(self.progress.lock().iter().map(|(id, progress)| {
            let progress = progress.lock();
            let (file, mark) = (progress.name.to_string_lossy().into_owned(), *progress.frontier.safe());
            let check = Check { inode: id.inode, file: file.clone(), born: id.born, mark };
            Saved { entry: FlumeEntry { inode: id.inode, pos: mark.offset, file }, check: Some(check) }
        }));
        drop(unclaimed);
        all.sort_by(|a, b| a.entry.file.cmp(&b.entry.file));
        let (entries, checks): (Vec<_>, Vec<_>) =
            all.into_iter().map(|saved| (saved.entry, saved.check)).unzip();
        let checks = Checks { version: CHECKS_VERSION, files: checks.into_iter().flatten().collect() };
        let write = || {
            files::replace(&self.path, &serde_json::to_vec(&entries)?)?;
            files::replace(&checks_path(&self.path), &serde_json::to_vec(&checks)?)
        };
        write().context("save positions in", self.path.display())
    }

    fn positions(&self) -> Vec<Position> {
        let progress = self.progress.lock();
        let lag = |progress: &Progress| progress.size.saturating_sub(progress.frontier.safe().offset);
        furthest_behind(progress.values().map(|progress| (lag(&progress.lock()), progress)), |progress| {
            let progress = progress.lock();
            let input = progress.name.display().to_string();
            Position {
                input,
                saved: progress.frontier.safe().offset,
                read: progress.read,
                end: Some(progress.size),
            }
        })
    }
}

fn checks_path(position_file: &Path) -> PathBuf {
    files::with_suffix(position_file, ".flumen")
}

/// The entries that are whole in a position file that is not valid JSON.
fn whole_entries(bytes: &[u8]) -> Vec<FlumeEntry> {
    let first = |start: usize| serde_json::Deserializer::from_slice(&bytes[start..]).into_iter().next()?.ok();
    memchr::memchr_iter(b'{', bytes).filter_map(first).collect()
}
