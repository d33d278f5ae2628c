//! Says when a pattern matches no file, since that otherwise looks like a quiet log.

use std::path::{Path, PathBuf};

use super::names;
use super::plan::{FilePattern, Plan};
use crate::fault::Fault;
use crate::files;
use crate::status::{FaultHandle, Probe};
use crate::text::printable;

pub struct UnmatchedGroups(Vec<Option<Unmatched>>);

/// A group that has had no file so far. One whose file is between two rotations is not at fault.
struct Unmatched {
    fault: FaultHandle,
    is_logged: bool,
}

impl UnmatchedGroups {
    pub fn new(plan: &Plan, probe: &Probe) -> Self {
        let unmatched = |_| Some(Unmatched { fault: probe.fault_handle(), is_logged: false });
        Self(plan.groups.iter().map(unmatched).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(Option::is_none)
    }

    pub fn update(&mut self, plan: &Plan, probe: &Probe, tailed: &[PathBuf], other_names: &[&PathBuf]) {
        for (group, state) in plan.groups.iter().zip(&mut self.0) {
            let Some(unmatched) = state else { continue };
            let pattern = &group.pattern;
            let was_matching =
                |name: &&PathBuf| names::origins(name).iter().any(|it| pattern.matches(&it.path));
            if tailed.iter().any(|name| pattern.matches(name)) {
                unmatched.fault.clear();
                *state = None;
            } else if let Some(nearest) = nearest(pattern, other_names)
                && !other_names.iter().any(was_matching)
            {
                unmatched.fault.raise(Fault::new("follow", &pattern.written, cause(pattern, nearest)));
            } else {
                unmatched.fault.clear();
                if !std::mem::replace(&mut unmatched.is_logged, true) {
                    probe.inform(&format!("waits for a file that matches {}", pattern.written));
                }
            }
        }
    }
}

/// Among the names in the pattern's directories, or else among those on the way to them.
fn nearest<'a>(pattern: &FilePattern, names: &[&'a PathBuf]) -> Option<&'a Path> {
    let is_in_place = |path: &Path| pattern.directory.matches(files::parent(path));
    let likeness = |path: &Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        strsim::jaro_winkler(&name, &pattern.written_name().replace('\\', "").to_lowercase())
    };
    let mut best = None;
    for path in names.iter().map(|path| path.as_path()) {
        let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        if is_hidden || !path.starts_with(&pattern.directory.base) {
            continue;
        }
        let rank = (is_in_place(path), likeness(path));
        // An empty directory that matches is waiting for its first file.
        if best.is_none_or(|(best_rank, _)| rank > best_rank) && !pattern.directory.matches(path) {
            best = Some((rank, path));
        }
    }
    best.map(|(_, path)| path)
}

fn cause(pattern: &FilePattern, nearest: &Path) -> String {
    let written = pattern.written_name();
    let nearest = nearest.strip_prefix(&pattern.directory.base).unwrap_or(nearest).to_string_lossy();
    let hint = if written.contains(" #") || written.contains("\t#") {
        ". A `#` after a value is part of it"
    } else if written.replace(".*", "").contains('*') {
        ". The name is a regex, where `.*` stands for any text"
    } else {
        ""
    };
    format!("no file matches, and the nearest is `{}`{hint}", printable(&nearest))
}
