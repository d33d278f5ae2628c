//! Files that are done, but that a writer whom we cannot see may still have open.
//!
//! They are looked at for a while, also across a restart. One that grows gets its name back, and is read on. So
//! that this works for a file that is to be deleted, it is first only moved out of sight.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use rustix::fs::{AtFlags, CWD, StatxFlags, statx};
use serde::{Deserialize, Serialize};

use crate::files;
use crate::source::mark::Mark;

const RECORD: &str = ".flumen-followed.json";
const DELETED: &str = ".flumen-deleted";
const VERSION: u32 = 1;
const MAX_FILES: usize = 1000;
/// Of the files that wait to be deleted, besides the latest.
const MAX_DELETED_BYTES: u64 = 256 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub struct FollowedFile {
    /// Its former path. Both are relative to the spool directory, or absolute.
    pub name: PathBuf,
    pub kept_as: PathBuf,
    pub is_to_be_deleted: bool,
    pub size: u64,
    pub end: Mark,
    pub since: Timestamp,
}

#[derive(Default, Serialize, Deserialize)]
struct Record {
    version: u32,
    /// The oldest first.
    files: Vec<FollowedFile>,
}

pub struct Followed {
    tracker_directory: PathBuf,
    files: Vec<FollowedFile>,
    is_saved: bool,
}

impl Followed {
    /// A damaged record counts as absent.
    pub fn load(tracker_directory: &Path) -> io::Result<Self> {
        let record = files::read_versioned::<Record>(&tracker_directory.join(RECORD), VERSION)?;
        let files = record.and_then(Result::ok).unwrap_or_default().files;
        Ok(Self { tracker_directory: tracker_directory.to_owned(), files, is_saved: true })
    }

    /// Where a file waits to be deleted. A rename cannot leave its mount, so that may be beside the file.
    pub fn hiding_place(&self, path: &Path, metadata: &fs::Metadata) -> io::Result<PathBuf> {
        let name = format!("{DELETED}-{}", metadata.ino());
        let is_near =
            mount_of(&self.tracker_directory).is_some_and(|own| mount_of(files::parent(path)) == Some(own));
        std::path::absolute(if is_near { &self.tracker_directory } else { files::parent(path) }.join(name))
    }

    /// Save before the file is moved, so that no crash leaves it there unknown.
    pub fn add(&mut self, file: FollowedFile) {
        self.files.retain(|other| other.kept_as != file.kept_as);
        self.files.push(file);
        self.is_saved = false;
    }

    pub fn save(&mut self) -> io::Result<()> {
        if !self.is_saved {
            // JSON has no way to write the other names, which are followed until the agent stops.
            let is_text =
                |file: &&FollowedFile| file.name.to_str().is_some() && file.kept_as.to_str().is_some();
            let record =
                Record { version: VERSION, files: self.files.iter().filter(is_text).cloned().collect() };
            files::replace_json(&self.tracker_directory.join(RECORD), &record)?;
            self.is_saved = true;
        }
        Ok(())
    }

    /// Gives each file that has grown to `read_on`, and lets go of those whose time is up. Tells what failed, by path.
    pub fn look(
        &mut self,
        spool_directory: &Path,
        follow_time: Duration,
        mut read_on: impl FnMut(&FollowedFile, &Path) -> io::Result<()>,
    ) -> Vec<(PathBuf, io::Error)> {
        let mut errors = Vec::new();
        let mut kept = Vec::new();
        let mut deleted_bytes = 0;
        for file in std::mem::take(&mut self.files).into_iter().rev() {
            let path = spool_directory.join(&file.kept_as);
            deleted_bytes += if file.is_to_be_deleted && !kept.is_empty() { file.size } else { 0 };
            let is_over = file.since.duration_until(Timestamp::now()).unsigned_abs() >= follow_time
                || kept.len() >= MAX_FILES
                || (file.is_to_be_deleted && deleted_bytes > MAX_DELETED_BYTES);
            let is_still_followed = file.look(&path, is_over, &mut read_on).unwrap_or_else(|error| {
                errors.push((path, error));
                true
            });
            if is_still_followed {
                kept.push(file);
            } else {
                self.is_saved = false;
            }
        }
        kept.reverse();
        self.files = kept;
        errors.extend(self.save().err().map(|error| (self.tracker_directory.join(RECORD), error)));
        errors
    }
}

/// Old kernels do not say.
fn mount_of(directory: &Path) -> Option<u64> {
    let status = statx(CWD, directory, AtFlags::empty(), StatxFlags::MNT_ID).ok()?;
    (status.stx_mask & StatxFlags::MNT_ID.bits() != 0).then_some(status.stx_mnt_id)
}

impl FollowedFile {
    /// Tells whether it is still to be followed.
    fn look(
        &self,
        path: &Path,
        is_over: bool,
        read_on: &mut impl FnMut(&Self, &Path) -> io::Result<()>,
    ) -> io::Result<bool> {
        let Some(metadata) = files::if_present(fs::metadata(path))? else { return Ok(false) };
        // Under the name of a file that is done, other content is someone else's file.
        if metadata.len() != self.size && (self.is_to_be_deleted || self.end.holds(&File::open(path)?)?) {
            read_on(self, path)?;
            return Ok(false);
        }
        if is_over && self.is_to_be_deleted {
            fs::remove_file(path)?;
        }
        Ok(!is_over)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_latest_files_are_kept_from_being_deleted() {
        let directory = tempfile::tempdir().unwrap();
        let mut followed = Followed::load(directory.path()).unwrap();
        for name in ["a", "b", "c"].map(PathBuf::from) {
            let size = MAX_DELETED_BYTES + 1;
            File::create(directory.path().join(&name)).unwrap().set_len(size).unwrap();
            let (end, since) = (Mark::default(), Timestamp::now());
            followed.add(FollowedFile {
                kept_as: name.clone(),
                name,
                is_to_be_deleted: true,
                size,
                end,
                since,
            });
        }
        let mut left_after = |follow_time| {
            assert!(followed.look(directory.path(), follow_time, |_, _| panic!("none has grown")).is_empty());
            ["a", "b", "c"].map(|name| directory.path().join(name).exists())
        };
        assert_eq!(left_after(Duration::MAX), [false, false, true]);
        assert_eq!(left_after(Duration::ZERO), [false; 3]);
    }
}
