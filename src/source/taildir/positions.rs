//! How far each file is safe, and the two files that remember it.
//!
//! The position file is Flume's, so that users can switch both ways. Flume cannot skip a key that
//! it does not know, so our checks of content go in a second file beside it. The position file
//! decides, and is written first: checks that are out of date can only cause a file to be read again.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::file::{FileId, FileName, TailedFile};
use crate::checkpoint::{CheckpointStore, Claim, Input, Inputs, Move, Owners, Undo};
use crate::fault::{Fault, FaultContext};
use crate::source::mark::Mark;
use crate::status::{InputReset, Probe, ResetTarget};
use crate::{files, text};

const CHECKS_VERSION: u32 = 1;
const CHECKS_SUFFIX: &str = ".flumen";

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
    /// Whether the owner of the position file reads this file. If not, the entry is kept for another source.
    #[serde(default)]
    pub owned: bool,
}

impl Check {
    fn entry(&self) -> FlumeEntry {
        FlumeEntry { inode: self.inode, pos: self.mark.offset, file: self.file.clone() }
    }
}

/// The position of a file that is not being read.
#[derive(Clone, Debug)]
pub struct Saved {
    pub entry: FlumeEntry,
    pub check: Option<Check>,
}

impl Saved {
    /// The start of a file that was once called `name`.
    pub fn at_start(FileId { inode, born, .. }: FileId, name: String) -> Self {
        let check = Check { inode, file: name, born, mark: Mark::default(), owned: true };
        Self { entry: check.entry(), check: Some(check) }
    }

    pub fn of(input: &Input<FileName>) -> Self {
        let FileId { inode, born, .. } = input.key;
        let progress = input.lock();
        let file = progress.detail.0.to_string_lossy().into_owned();
        let check = Check { inode, file, born, mark: progress.safe(), owned: true };
        Self { entry: check.entry(), check: Some(check) }
    }
}

pub struct Positions {
    claim: Claim,
    checks_path: PathBuf,
    inputs: Arc<Inputs<FileName>>,
    pub save_interval: Mutex<Duration>,
    /// By inode: a device's number can change when the host restarts.
    pub saved: Mutex<HashMap<u64, Vec<Saved>>>,
    /// The reader holds this for as long as it runs. It is kept here so that open handles, which
    /// may be all that is left of deleted files, pass to the next reader.
    pub files: Mutex<HashMap<FileId, TailedFile>>,
    saving: Mutex<()>,
}

impl Positions {
    /// A source that gets a private file begins with the entries of the `configured` one that its owner does not read.
    pub fn load(
        claim: Claim,
        configured: &Path,
        owners: &Owners,
        inputs: Arc<Inputs<FileName>>,
        probe: &Probe,
    ) -> Result<Self, Fault> {
        let checks_path = |path| owners.writable(files::with_suffix(path, CHECKS_SUFFIX));
        let is_seeded = claim.is_new && !claim.path.exists();
        let path = if is_seeded { configured } else { &claim.path };
        let mut saved = HashMap::<_, Vec<_>>::new();
        for one in read_saved(path, &checks_path(path), probe)? {
            if !(is_seeded && one.check.as_ref().is_some_and(|check| check.owned)) {
                saved.entry(one.entry.inode).or_default().push(one);
            }
        }
        Ok(Self {
            checks_path: checks_path(&claim.path),
            claim,
            inputs,
            save_interval: Mutex::default(),
            saved: Mutex::new(saved),
            files: Mutex::default(),
            saving: Mutex::default(),
        })
    }

    /// Whether this is one of the files that positions are saved in, which a wide pattern would match.
    pub fn is_own_file(&self, path: &Path) -> bool {
        let own = self.claim.path.file_name().unwrap_or_default().as_encoded_bytes();
        let suffix = path.file_name().and_then(|name| name.as_encoded_bytes().strip_prefix(own));
        let is_beside = || {
            fs::canonicalize(files::parent(path)).ok()
                == fs::canonicalize(files::parent(&self.claim.path)).ok()
        };
        path.extension().is_some_and(|extension| extension == "flumen-owner")
            || (matches!(suffix, Some(b"" | b".tmp" | b".flumen" | b".flumen.tmp")) && is_beside())
    }
}

impl CheckpointStore for Positions {
    type Input = FileName;
    const UNIT: &str = "byte";

    fn inputs(&self) -> &Inputs<FileName> {
        &self.inputs
    }

    fn subject(&self) -> String {
        format!("the positions in {}", self.claim.path.display())
    }

    fn save_interval(&self) -> Duration {
        *self.save_interval.lock()
    }

    fn save(&self) -> Result<(), Fault> {
        let _saving = self.saving.lock();
        // A position moves between `saved` and the inputs under this lock, so it is seen in one of them.
        let unclaimed = self.saved.lock();
        let mut all: Vec<Saved> = unclaimed.values().flatten().cloned().collect();
        all.extend(self.inputs.all().iter().map(|input| Saved::of(input)));
        drop(unclaimed);
        all.sort_by(|a, b| a.entry.file.cmp(&b.entry.file));
        let entries: Vec<_> = all.iter().map(|saved| &saved.entry).collect();
        files::replace_json(&self.claim.path, &entries)
            .context("save positions in", self.claim.path.display())?;
        let checks = Checks {
            version: CHECKS_VERSION,
            files: all.into_iter().filter_map(|saved| saved.check).collect(),
        };
        files::replace_json(&self.checks_path, &checks)
            .context("save positions in", self.checks_path.display())
    }

    /// A file that was rotated out of the patterns is left alone, and is read to its end.
    fn seek(&self, target: ResetTarget, undo: &Undo<FileName>) -> Result<Vec<Move<FileName>>, Fault> {
        if matches!(target, ResetTarget::Time(_) | ResetTarget::Place { .. }) {
            let cause = "a file's lines can go only to oldest, latest or undo";
            return Err(Fault::new("reset", self.subject(), cause));
        }
        let mut moves = Vec::new();
        for input in self.inputs.all() {
            let progress = input.lock();
            let name = progress.detail.0.clone();
            let safe = progress.safe();
            let read = progress.read();
            drop(progress);
            let locate = || -> io::Result<Option<Mark>> {
                let Some(file) = input.key.open(&name)? else { return Ok(None) };
                Ok(Some(match (target, undo.get(&input.key.to_string())) {
                    (ResetTarget::Latest, _) => Mark::at(&file, end_of_last_line(&file)?)?,
                    (ResetTarget::Undo, Some(earlier)) if earlier.holds(&file)? => *earlier,
                    _ => Mark::default(),
                }))
            };
            if let Some(to) = locate().context("read", name.display())? {
                let shown =
                    InputReset { input: name.display().to_string(), from: read.offset, to: to.offset };
                moves.push(Move { key: input.key, safe, to, shown });
            }
        }
        Ok(moves)
    }

    fn release(&self) {
        for file in self.files.try_lock().iter_mut().flat_map(|files| files.values_mut()) {
            let size = file.handle.take().and_then(|handle| handle.metadata().ok()).map(|found| found.len());
            let unread = size.unwrap_or(0).saturating_sub(file.mark.offset);
            if unread > 0 && file.location.is_none() {
                let cause =
                    format!("it is gone, and its source was removed with {} unread", text::bytes(unread));
                file.fault.raise(Fault::new("finish", file.name().display(), cause));
            }
        }
    }
}

fn read_saved(path: &Path, checks_path: &Path, probe: &Probe) -> Result<Vec<Saved>, Fault> {
    let checks = files::read_versioned::<Checks>(checks_path, CHECKS_VERSION)
        .context("read", checks_path.display())?;
    let checks = checks.and_then(Result::ok).map(|checks| checks.files).unwrap_or_default();
    let Some(bytes) = files::if_present(fs::read(path)).context("read", path.display())? else {
        return Ok(Vec::new());
    };
    // Flume rewrites the file in place, so a kill can leave it empty or cut off.
    let entries = serde_json::from_slice(&bytes).unwrap_or_else(|error| {
        let mut entries = whole_entries(&bytes);
        if entries.is_empty() {
            entries = checks.iter().map(Check::entry).collect();
        }
        let kept = format!("{} positions were saved, and other files are read from the start", entries.len());
        probe.warn(&format!("found {} damaged ({error}); {kept}", path.display()));
        entries
    });
    let mut checks: HashMap<_, _> =
        checks.into_iter().map(|check| ((check.inode, check.file.clone()), check)).collect();
    Ok(entries
        .into_iter()
        .map(|entry| Saved { check: checks.remove(&(entry.inode, entry.file.clone())), entry })
        .collect())
}

/// The entries that are whole in a position file that is not valid JSON.
fn whole_entries(bytes: &[u8]) -> Vec<FlumeEntry> {
    let first = |start: usize| serde_json::Deserializer::from_slice(&bytes[start..]).into_iter().next()?.ok();
    memchr::memchr_iter(b'{', bytes).filter_map(first).collect()
}

/// Not the end of the file, or the rest of a line that is being written would become an event.
fn end_of_last_line(file: &File) -> io::Result<u64> {
    let mut end = file.metadata()?.len();
    while end > 0 {
        let start = end.saturating_sub(64 << 10);
        if let Some(index) = memchr::memrchr(b'\n', &files::read_at(file, start, (end - start) as usize)?) {
            return Ok(start + index as u64 + 1);
        }
        end = start;
    }
    Ok(0)
}
