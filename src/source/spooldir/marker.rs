//! The marker of `trackingPolicy = tracker_dir`. Flume's is empty. Ours says which file it stands for.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::seek::DONE;
use crate::files;
use crate::source::mark::Mark;

const VERSION: u32 = 1;

/// What a marker makes of the file that has its name now.
#[derive(Debug, PartialEq, Eq)]
pub enum Done {
    No,
    Wholly,
    /// It has grown since.
    UpTo(Mark),
}

#[derive(Serialize, Deserialize)]
struct Marker {
    version: u32,
    #[serde(flatten)]
    file: Identity,
    end: Mark,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Identity {
    size: u64,
    inode: u64,
    /// In seconds and nanoseconds, as is the next.
    modified: (i64, i64),
    /// Unlike the time above, no program can set it back.
    changed: (i64, i64),
}

impl Identity {
    fn of(metadata: &Metadata) -> Self {
        Self {
            size: metadata.len(),
            inode: metadata.ino(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }
}

/// `metadata` is that of the file as it was read, up to `end`. It needs no sync, since an empty marker works too.
pub fn write(marker: &Path, metadata: &Metadata, end: Mark) -> io::Result<()> {
    files::make_directory(files::parent(marker))?;
    fs::write(marker, serde_json::to_vec(&Marker { version: VERSION, file: Identity::of(metadata), end })?)
}

/// Fails if `path` may be another file than the one that was read, since reading it could not be told from a repeat.
pub fn judge(marker: &Path, path: &Path) -> io::Result<Done> {
    let Some(noted) = files::read_versioned::<Marker>(marker, VERSION)? else { return Ok(Done::No) };
    let Some(metadata) = files::if_present(fs::metadata(path))? else { return Ok(Done::Wholly) };
    let now = Identity::of(&metadata);
    let Ok(Marker { file: then, end, .. }) = noted else {
        if Identity::of(&fs::metadata(marker)?).modified >= now.changed {
            return Ok(Done::Wholly);
        }
        let advice = format!("{}; if it is the file that was read, touch that marker", used_name(marker));
        return Err(io::Error::other(advice));
    };
    if now == then {
        return Ok(Done::Wholly);
    }
    // A new owner, or a restore from a backup, changes neither of these.
    let is_same = now.size == then.size && now.modified == then.modified;
    let has_grown = now.size > then.size && now.inode == then.inode && end.offset != DONE;
    if !(is_same || has_grown) || !end.holds(&File::open(path)?)? {
        return Err(used_name(marker));
    }
    Ok(if has_grown { Done::UpTo(end) } else { Done::Wholly })
}

pub fn used_name(marker: &Path) -> io::Error {
    io::Error::other(format!(
        "its name was used before, so it waits at offset 0; rename it, or remove {}",
        marker.display()
    ))
}
