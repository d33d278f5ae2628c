//! Which source owns a position file, or a directory of them.
//!
//! Flume lets any number of sources and agents overwrite one such file, and by default they all do. Here
//! a note beside it names the owner, who holds a lock on the note while it runs. Any other source gets a
//! private file next to it. The notes decide, so the order of sources and of starts does not matter.

use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::config::Resource;
use crate::fault::{Fault, FaultContext};
use crate::files;
use crate::status::Probe;

const VERSION: u32 = 1;
/// How many agents can name one file for a source of one name.
const MAX_AGENTS: usize = 64;
const NOTE_SUFFIX: &str = ".flumen-owner";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StateKind {
    File,
    Directory,
    /// A file that no private one may stand in for, so that a second source has to wait.
    ExclusiveFile,
}

pub struct ClaimRequest<'a> {
    pub path: &'a Path,
    pub kind: StateKind,
    /// A path that the user chose passes to any agent that names it while its owner is stopped. A
    /// default stays with its owner.
    pub is_default: bool,
    /// What the source reads. It is how an agent is recognised after its state directory has changed.
    pub target: String,
}

/// Holds the lock for as long as it lives.
pub struct Claim {
    pub path: PathBuf,
    /// The source has not had this path before.
    pub is_new: bool,
    /// The path is private because another agent, and not another source of this one, has the configured one.
    pub is_beside_other_agent: bool,
    _lock: Arc<File>,
}

impl Claim {
    /// The same however the path is spelled, so that a reload cannot give one file two checkpoints.
    pub fn identity(&self) -> String {
        std::path::absolute(&self.path).unwrap_or_else(|_| self.path.clone()).display().to_string()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Owner {
    version: u32,
    agent: String,
    state_dir: String,
    source: String,
    target: String,
}

/// Why a source may have a path, best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Right {
    Owns,
    /// It owned it under another state directory.
    Owned,
    IsFree,
}

pub struct Owners {
    agent: String,
    state_dir: PathBuf,
    /// What each source of the plan claims, by its name.
    planned: Mutex<HashMap<String, Arc<[Resource]>>>,
    /// The notes that this process has locked. Held throughout a claim.
    locks: Mutex<HashMap<PathBuf, Weak<File>>>,
}

impl Owners {
    pub(super) fn new(agent: &str, state_dir: &Path) -> Self {
        Self {
            agent: agent.to_owned(),
            state_dir: state_dir.to_owned(),
            planned: Mutex::default(),
            locks: Mutex::default(),
        }
    }

    pub fn set_planned(&self, claims: HashMap<String, Arc<[Resource]>>) {
        *self.planned.lock() = claims;
    }

    /// Finds where a source is to save its positions, and locks that. Blocks.
    pub fn claim(&self, probe: &Probe, request: ClaimRequest) -> Result<Claim, Fault> {
        let ClaimRequest { path: configured, kind, is_default, target } = request;
        let state_dir =
            self.state_dir.canonicalize().unwrap_or_else(|_| self.state_dir.clone()).display().to_string();
        let me = Owner {
            version: VERSION,
            agent: self.agent.clone(),
            state_dir,
            source: probe.name().to_owned(),
            target,
        };
        let resource = Resource::positions(configured);
        let planned = self.planned.lock().clone();
        let sharers: Vec<_> =
            planned.iter().filter(|(_, claimed)| claimed.contains(&resource)).map(|(name, _)| name).collect();

        let private = |name: &str| match kind {
            StateKind::Directory => configured.join(format!(".{name}")),
            _ => files::with_suffix(configured, &format!(".{name}")),
        };
        let by_name = private(&me.source);
        let mut candidates = vec![configured.to_owned()];
        if kind != StateKind::ExclusiveFile {
            // Files from before there were notes: whoever has one by its name did not have the configured one.
            candidates.insert(usize::from(!by_name.exists()), by_name.clone());
            candidates.extend((2..=MAX_AGENTS).map(|number| private(&format!("{}-{number}", me.source))));
        }

        let mut locks = self.locks.lock();
        let mut choices = Vec::new();
        for path in candidates {
            let note = self.note_path(&path, kind);
            let owner = read_owner(&note)?;
            let right =
                owner.as_ref().map_or(Some(Right::IsFree), |owner| me.right_to(owner, &sharers, is_default));
            let may_take_over =
                path == configured || if path == by_name { sharers.len() > 1 } else { owner.is_none() };
            if let Some(right) = right.filter(|right| *right != Right::IsFree || may_take_over) {
                choices.push((right, path, note, owner));
            }
        }
        choices.sort_by_key(|(right, ..)| *right);
        for (right, path, note, owner) in choices {
            let lock = match lock_note(&mut locks, &note).context("lock", note.display())? {
                Some(lock) if read_owner(&note)? == owner => lock,
                None if right != Right::Owns => continue,
                _ => break,
            };
            // A full disk must not keep the source from reading, and the lock holds without the text.
            if owner.as_ref() != Some(&me)
                && let Err(error) = me.write_to(&lock)
            {
                probe.incident(Fault::io("write", note.display(), &error));
            }
            if path != configured {
                probe.inform(&format!(
                    "saves its positions in {}, since another source has {}",
                    path.display(),
                    configured.display()
                ));
            }
            let is_beside_other_agent = path != configured && path != by_name;
            return Ok(Claim { path, is_new: right == Right::IsFree, is_beside_other_agent, _lock: lock });
        }
        Err(Fault::new("use", configured.display(), "another process saves its positions there"))
    }

    /// `path` if it can be written, or else a stand-in in the state directory. A position file that is
    /// mounted into a container often lies in a directory that cannot.
    pub fn writable(&self, path: PathBuf) -> PathBuf {
        let absolute = std::path::absolute(&path).unwrap_or(path);
        let existing = absolute.ancestors().find(|ancestor| ancestor.exists());
        if existing.is_some_and(|existing| {
            rustix::fs::access(existing, rustix::fs::Access::WRITE_OK).is_ok()
                && (existing == absolute || existing.is_dir())
        }) {
            return absolute;
        }
        let checksum = crc32c::crc32c(absolute.as_os_str().as_encoded_bytes());
        self.state_dir.join(format!(
            "checkpoints/{checksum:08x}-{}",
            absolute.file_name().unwrap_or_default().display()
        ))
    }

    fn note_path(&self, path: &Path, kind: StateKind) -> PathBuf {
        self.writable(match kind {
            StateKind::Directory => path.join(NOTE_SUFFIX),
            _ => files::with_suffix(&files::follow_links(path), NOTE_SUFFIX),
        })
    }
}

impl Owner {
    fn right_to(&self, owner: &Self, sharers: &[&String], is_default: bool) -> Option<Right> {
        let is_same_agent = owner.state_dir == self.state_dir;
        if is_same_agent && owner.source == self.source {
            Some(Right::Owns)
        } else if is_same_agent {
            // Its owner was renamed, removed or given another file.
            (!sharers.contains(&&owner.source)).then_some(Right::IsFree)
        } else if owner.agent == self.agent && owner.source == self.source && owner.target == self.target {
            Some(Right::Owned)
        } else {
            let is_kept_for_sharer = owner.source != self.source && sharers.contains(&&owner.source);
            (!is_kept_for_sharer && (!is_default || !Path::new(&owner.state_dir).exists()))
                .then_some(Right::IsFree)
        }
    }

    /// In place, because the lock is on this very file.
    fn write_to(&self, note: &File) -> io::Result<()> {
        let text = serde_json::to_vec(self)?;
        note.write_all_at(&text, 0)?;
        note.set_len(text.len() as u64)?;
        note.sync_data()
    }
}

/// A note that is empty or damaged names nobody.
fn read_owner(note: &Path) -> Result<Option<Owner>, Fault> {
    Ok(files::read_versioned(note, VERSION).context("read", note.display())?.and_then(Result::ok))
}

/// Returns `None` if another process has the lock.
fn lock_note(locks: &mut HashMap<PathBuf, Weak<File>>, note: &Path) -> io::Result<Option<Arc<File>>> {
    locks.retain(|path, lock| lock.strong_count() > 0 && path.exists());
    if let Some(lock) = locks.get(note).and_then(Weak::upgrade) {
        return Ok(Some(lock));
    }
    files::make_directory(files::parent(note))?;
    let lock = Arc::new(File::options().write(true).create(true).truncate(false).open(note)?);
    // On a file system without locks, the note alone has to do.
    if let Err(TryLockError::WouldBlock) = lock.try_lock() {
        return Ok(None);
    }
    locks.insert(note.to_owned(), Arc::downgrade(&lock));
    Ok(Some(lock))
}
