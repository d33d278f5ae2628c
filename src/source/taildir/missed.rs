//! Finds the files that were both begun and rotated away while the agent was down, and so have no saved position.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, UNIX_EPOCH};

use regex::Regex;

use super::file::FileId;
use super::plan::Plan;
use super::positions::Saved;
use crate::files;
use crate::status::Probe;

/// What rotation adds to a name: a number or a date, and perhaps the mark of a compressor.
static ROTATED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^[-._][0-9][-._0-9]*(\.(gz|bz2|xz|zst|zip|lz4))?$").expect("a valid pattern")
});

/// Gives each a position at its start, so that it is finished like any other rotated file.
pub fn add_to_saved(plan: &Plan, saved: &mut HashMap<u64, Vec<Saved>>, probe: &Probe) {
    let mut listings = HashMap::new();
    for (name, last_born) in replaced_names(plan, saved) {
        let directory = files::parent(Path::new(&name));
        let listing = listings.entry(directory.to_owned()).or_insert_with(|| names_in(directory));
        let own_name = Path::new(&name).file_name().unwrap_or_default().to_string_lossy().into_owned();
        for (other, path) in listing.range(own_name.clone()..) {
            let Some(suffix) = other.strip_prefix(&own_name) else { break };
            let Some(rotated) = ROTATED.captures(suffix).filter(|_| plan.group_of(path).is_none()) else {
                continue;
            };
            let Some(file) = fs::metadata(path).ok().filter(|file| came_after(file, last_born)) else {
                continue;
            };
            let id = FileId::of(&file);
            let is_this = |one: &Saved| one.check.as_ref().is_none_or(|check| check.born == id.born);
            if rotated.get(1).is_some() {
                let path = path.display();
                probe.warn(&format!("cannot read {path}, which was compressed while the agent was down and may have unread lines"));
            } else if !saved.get(&id.inode).is_some_and(|known| known.iter().any(is_this)) {
                saved.entry(id.inode).or_default().push(Saved::at_start(id, name.clone()));
            }
        }
    }
}

/// The tailed names that have passed on from the last file that we know by them, with that file's time of birth.
fn replaced_names(plan: &Plan, saved: &HashMap<u64, Vec<Saved>>) -> HashMap<String, u64> {
    let mut names = HashMap::new();
    for one in saved.values().flatten() {
        if let Some(born) = one.check.as_ref().and_then(|check| check.born) {
            let last = names.entry(one.entry.file.clone()).or_insert(born);
            *last = born.max(*last);
        }
    }
    names.retain(|name, born| {
        let is_same = fs::metadata(name).is_ok_and(|file| FileId::of(&file).born == Some(*born));
        !is_same && plan.group_of(Path::new(name)).is_some()
    });
    names
}

/// A directory that cannot be listed is the reader's to report.
fn names_in(directory: &Path) -> BTreeMap<String, PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path())).collect()
}

/// A copy of an older file is born later too, but keeps its time of change.
fn came_after(file: &Metadata, born: u64) -> bool {
    let born = UNIX_EPOCH + Duration::from_nanos(born);
    file.is_file()
        && [file.created(), file.modified()].into_iter().all(|time| time.is_ok_and(|time| time > born))
}
