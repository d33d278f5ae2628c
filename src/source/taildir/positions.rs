//! How far each file is safe, and the two files that remember it.
//!
//! The position file is Flume's, so that users can switch both ways. Flume cannot skip a key that
//! it does not know, so our checks of content go in a second file beside it. The position file
//! decides, since Flume and operators change it. The checks are written first, and stand in for it
//! only if a kill came between the two.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::file::{CLOCK_TICK, FileDetail, TailedFile};
use super::plan::Plan;
use super::saved::{Check, FlumeEntry, Saved};
use super::seek::Seeker;
use super::seen::Seen;
use crate::checkpoint::{CheckpointStore, Claim, Inputs, Move, Owners, Undo};
use crate::fault::{Fault, FaultContext};
use crate::file_metadata::{FileId, changed, modified, nanos};
use crate::status::{Probe, ResetTarget};
use crate::{files, text};

const CHECKS_VERSION: u32 = 1;
const CHECKS_SUFFIX: &str = ".flumen";
const MAX_ABSENT: usize = 1000;
const ABSENT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Default, Serialize, Deserialize)]
struct Checks {
    version: u32,
    #[serde(default)]
    files: Vec<Check>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    seen: BTreeMap<String, Seen>,
    /// Earlier versions wrote this in place of `seen`.
    #[serde(default, skip_serializing)]
    listed_at: Option<u64>,
    /// The change time of the position file that this save was about to replace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    replaces: Option<u64>,
    #[serde(default, skip_serializing_if = "VecDeque::is_empty")]
    absent: VecDeque<Absent>,
}

/// What is remembered of a file that has left, in case it or a copy of it comes back.
#[derive(Clone, Serialize, Deserialize)]
pub struct Absent {
    pub since: u64,
    pub check: Check,
}

pub struct Positions {
    claim: Claim,
    checks_path: PathBuf,
    inputs: Arc<Inputs<FileDetail>>,
    /// That of the latest reader.
    pub plan: Mutex<Arc<Plan>>,
    /// By inode: a device's number can change when the host restarts.
    pub saved: Mutex<HashMap<u64, Vec<Saved>>>,
    /// Oldest first.
    pub absent: Mutex<VecDeque<Absent>>,
    /// By the path that files are rotated from.
    pub seen: Mutex<HashMap<PathBuf, Seen>>,
    /// The reader holds this for as long as it runs. It is kept here so that open handles, which
    /// may be all that is left of deleted files, pass to the next reader.
    pub files: Mutex<HashMap<FileId, TailedFile>>,
    saving: Mutex<()>,
}

impl Positions {
    /// A source that gets a private file begins with the entries of the configured one that its owner does not read.
    pub fn load(
        claim: Claim,
        plan: Arc<Plan>,
        owners: &Owners,
        inputs: Arc<Inputs<FileDetail>>,
        probe: &Probe,
    ) -> Result<Self, Fault> {
        let checks_path = |path| owners.writable(files::with_suffix(path, CHECKS_SUFFIX));
        let is_seeded = claim.is_new && !claim.path.exists();
        let path = if is_seeded { &plan.position_file } else { &claim.path };
        let mut saved = HashMap::<_, Vec<_>>::new();
        let checks = files::read_versioned::<Checks>(&checks_path(path), CHECKS_VERSION)
            .context("read", checks_path(path).display())?;
        let mut checks = checks.and_then(Result::ok).unwrap_or_default();
        let saved_at = fs::metadata(path).ok().map(|metadata| modified(&metadata));
        // Whoever deletes the position file wants everything again.
        if is_seeded || saved_at.is_none() {
            checks.absent.clear();
        }
        let is_outdated = checks.replaces.is_some() && checks.replaces == change_time(path);
        for one in read_saved(path, checks.files, is_outdated, probe)? {
            if !(is_seeded && one.check.as_ref().is_some_and(|check| check.owned)) {
                saved.entry(one.entry.inode).or_default().push(one);
            }
        }
        let mut seen = HashMap::new();
        let since = checks.listed_at.unwrap_or(saved_at.unwrap_or(0).saturating_sub(CLOCK_TICK));
        let absent_homes = checks.absent.iter().map(|absent| absent.check.home());
        for home in saved.values().flatten().map(Saved::home).chain(absent_homes) {
            seen.insert(home.to_owned(), Seen { since, files: None });
        }
        if saved_at.is_some() {
            seen.extend(checks.seen.into_iter().map(|(home, seen)| (home.into(), seen)));
        }
        Ok(Self {
            checks_path: checks_path(&claim.path),
            claim,
            inputs,
            plan: Mutex::new(plan),
            saved: Mutex::new(saved),
            absent: Mutex::new(checks.absent),
            seen: Mutex::new(seen),
            files: Mutex::default(),
            saving: Mutex::default(),
        })
    }

    pub fn remember_absent(&self, check: Check) {
        let now = nanos(SystemTime::now());
        let mut absent = self.absent.lock();
        let is_old = |one: &Absent| Duration::from_nanos(now.saturating_sub(one.since)) > ABSENT_FOR;
        while absent.len() >= MAX_ABSENT || absent.front().is_some_and(is_old) {
            absent.pop_front();
        }
        absent.push_back(Absent { since: now, check });
    }

    fn seeker<'a>(&self, target: ResetTarget, undo: &'a Undo<FileDetail>) -> Result<Seeker<'a>, Fault> {
        if matches!(target, ResetTarget::Time(_) | ResetTarget::Place { .. }) {
            let cause = "a file's lines can go only to oldest, latest or undo";
            return Err(Fault::new("reset", self.subject(), cause));
        }
        Ok(Seeker { inputs: self.inputs.all(), coding: self.plan.lock().settings.coding(), target, undo })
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
    type Input = FileDetail;
    const UNIT: &str = "byte";

    fn inputs(&self) -> &Inputs<FileDetail> {
        &self.inputs
    }

    fn subject(&self) -> String {
        format!("the positions in {}", self.claim.path.display())
    }

    fn save_interval(&self) -> Duration {
        self.plan.lock().settings.save_interval.0
    }

    fn save(&self) -> Result<(), Fault> {
        let _saving = self.saving.lock();
        // A position moves between `saved` and the inputs under this lock, so it is seen in one of them.
        let unclaimed = self.saved.lock();
        let mut all: Vec<Saved> = unclaimed.values().flatten().cloned().collect();
        // Taken first, so that every file which was adopted by that time is among the inputs.
        let seen = self.seen.lock().clone();
        all.extend(self.inputs.all().iter().filter_map(|input| Saved::of(input)));
        let absent = self.absent.lock().clone();
        drop(unclaimed);
        // Of two entries with one inode and name, Flume takes the later.
        let born = |saved: &Saved| saved.check.as_ref().and_then(|check| check.born);
        all.sort_by(|a, b| a.entry.file.cmp(&b.entry.file).then(born(a).cmp(&born(b))));
        let entries: Vec<_> = all.iter().map(|saved| saved.entry.clone()).collect();
        let checks = Checks {
            version: CHECKS_VERSION,
            files: all.into_iter().filter_map(|saved| saved.check).collect(),
            seen: seen.into_iter().map(|(home, seen)| (home.to_string_lossy().into_owned(), seen)).collect(),
            listed_at: None,
            replaces: change_time(&self.claim.path),
            absent,
        };
        let checked = files::replace_json(&self.checks_path, &checks);
        files::replace_json(&self.claim.path, &entries)
            .context("save positions in", self.claim.path.display())?;
        checked.context("save positions in", self.checks_path.display())
    }

    fn seek(&self, target: ResetTarget, undo: &Undo<FileDetail>) -> Result<Vec<Move<FileDetail>>, Fault> {
        self.seeker(target, undo)?.all()
    }

    fn seek_file(
        &self,
        file: &Path,
        target: ResetTarget,
        undo: &Undo<FileDetail>,
    ) -> Result<Move<FileDetail>, Fault> {
        self.seeker(target, undo)?.one(file)
    }

    fn release(&self) {
        for file in self.files.try_lock().iter_mut().flat_map(|files| files.values_mut()) {
            let unread = file.unread_bytes();
            if file.handle.take().is_some() && unread > 0 && file.location.is_none() {
                let cause =
                    format!("it is gone, and its source was removed with {} unread", text::bytes(unread));
                file.fault.raise(Fault::new("finish", file.name().display(), cause));
            }
        }
    }
}

/// Unlike the time of modification, nobody can put it back.
fn change_time(path: &Path) -> Option<u64> {
    fs::metadata(path).ok().map(|metadata| changed(&metadata))
}

/// With `is_outdated`, the position file adds only the entries that the checks know nothing of.
fn read_saved(
    path: &Path,
    checks: Vec<Check>,
    is_outdated: bool,
    probe: &Probe,
) -> Result<Vec<Saved>, Fault> {
    let Some(bytes) = files::if_present(fs::read(path)).context("read", path.display())? else {
        return Ok(Vec::new());
    };
    // Flume rewrites the file in place, so a kill can leave it empty or cut off.
    let mut entries = serde_json::from_slice(&bytes).unwrap_or_else(|error| {
        let mut entries = whole_entries(&bytes);
        if entries.is_empty() {
            entries = checks.iter().map(Check::entry).collect();
        }
        let kept = format!("{} positions were saved, and other files are read from the start", entries.len());
        probe.warn(&format!("found {} damaged ({error}); {kept}", path.display()));
        entries
    });
    if is_outdated {
        let checked: HashSet<_> = checks.iter().map(|check| check.inode).collect();
        entries.retain(|entry| !checked.contains(&entry.inode));
        entries.extend(checks.iter().map(Check::entry));
    }
    // A file that has gone can share its inode and its name with a later one.
    let mut by_file = HashMap::<_, Vec<Check>>::new();
    for check in checks {
        by_file.entry((check.inode, check.file.clone())).or_default().push(check);
    }
    let mut saved = Vec::new();
    for entry in entries {
        let check =
            by_file.get_mut(&(entry.inode, entry.file.clone())).filter(|it| !it.is_empty()).map(|checks| {
                checks.remove(checks.iter().position(|check| check.mark.offset == entry.pos).unwrap_or(0))
            });
        saved.push(Saved { entry, check });
    }
    Ok(saved)
}

/// The entries that are whole in a position file that is not valid JSON.
fn whole_entries(bytes: &[u8]) -> Vec<FlumeEntry> {
    let first = |start: usize| serde_json::Deserializer::from_slice(&bytes[start..]).into_iter().next()?.ok();
    memchr::memchr_iter(b'{', bytes).filter_map(first).collect()
}
