//! File operations that several components must get right in the same way.

use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;

/// Changes whenever a file is written to or replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub size: u64,
    pub modified: SystemTime,
    pub device: u64,
    inode: u64,
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            size: metadata.len(),
            modified: metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH),
            device: metadata.dev(),
            inode: metadata.ino(),
        }
    }
}

/// The error for a stored format that this release does not know yet. Its kind is `Unsupported`.
pub fn newer_version(version: u32) -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, format!("it has version {version}, from a newer flumen"))
}

/// Reads stored JSON. The outer error is a version above `known`, whatever its shape, and the inner one is damage.
pub fn parse_versioned<T: DeserializeOwned>(bytes: &[u8], known: u32) -> io::Result<serde_json::Result<T>> {
    #[derive(Deserialize)]
    struct Head {
        version: u32,
    }
    match serde_json::from_slice(bytes) {
        Ok(Head { version }) if version > known => Err(newer_version(version)),
        _ => Ok(serde_json::from_slice(bytes)),
    }
}

/// As [`parse_versioned`], for a file that may be absent.
pub fn read_versioned<T: DeserializeOwned>(
    path: &Path,
    known: u32,
) -> io::Result<Option<serde_json::Result<T>>> {
    if_present(fs::read(path))?.map(|bytes| parse_versioned(&bytes, known)).transpose()
}

pub fn replace_json(path: &Path, value: &impl Serialize) -> io::Result<()> {
    replace(path, &serde_json::to_vec(value)?)
}

/// Replaces a file so that a crash at any moment leaves either the old or the new content. Links to it, its
/// mode and its owner are kept. One that cannot be renamed over, such as a bind mount, is written in place.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    use io::ErrorKind::{PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
    let path = &follow_links(path);
    let earlier = if_present(fs::metadata(path))?;
    let temporary = with_suffix(path, ".tmp");
    let rename_over = || {
        make_directory(parent(path))?;
        let mut file = File::create(&temporary)?;
        if let Some(earlier) = &earlier {
            // Only root may give a file away, and not every file system has modes.
            let _ = std::os::unix::fs::fchown(&file, Some(earlier.uid()), Some(earlier.gid()));
            let _ = file.set_permissions(earlier.permissions());
        }
        file.write_all(content)?;
        file.sync_data()?;
        fs::rename(&temporary, path)
    };
    match rename_over() {
        Ok(()) => sync_directory(parent(path)),
        Err(error)
            if earlier.is_some()
                && matches!(error.kind(), ResourceBusy | PermissionDenied | ReadOnlyFilesystem) =>
        {
            let _ = fs::remove_file(&temporary);
            let mut file = File::options().write(true).open(path)?;
            file.write_all(content)?;
            file.set_len(content.len() as u64)?;
            file.sync_data()
        }
        Err(error) => Err(error),
    }
}

/// Where a symbolic link leads, whether or not a file is there yet.
pub fn follow_links(path: &Path) -> PathBuf {
    // The kernel's own limit. Opening what is left of a loop then fails.
    const MAX_LINKS: usize = 40;
    let next = |link: &PathBuf| Some(parent(link).join(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_owned()), next).take(MAX_LINKS).last().unwrap_or_default()
}

/// A component's name as a part of a file's name.
pub fn safe_name(name: &str) -> String {
    name.replace(|c: char| !c.is_alphanumeric() && c != '-', "_")
}

/// Adds lines to a file. If it is missing, it is made so that only its owner may read it.
pub async fn append_lines(path: &Path, lines: Vec<&[u8]>) -> io::Result<()> {
    let text = lines.into_iter().flat_map(|line| [line, b"\n"]).collect::<Vec<_>>().concat();
    let mut file = tokio::fs::OpenOptions::new().append(true).create(true).mode(0o600).open(path).await?;
    file.write_all(&text).await?;
    file.flush().await
}

/// Makes the parents too, and syncs the name of each that is new. They follow the umask.
pub fn make_directory(path: &Path) -> io::Result<()> {
    make_directory_with_mode(path, 0o777)
}

/// As [`make_directory`], but only their owner may enter the new ones.
pub fn make_private_directory(path: &Path) -> io::Result<()> {
    make_directory_with_mode(path, 0o700)
}

fn make_directory_with_mode(path: &Path, mode: u32) -> io::Result<()> {
    let is_missing = |ancestor: &&Path| !ancestor.as_os_str().is_empty() && !ancestor.exists();
    let missing: Vec<_> = path.ancestors().take_while(is_missing).collect();
    // A file in the way must not read as a name that is taken, for which callers try the next.
    DirBuilder::new().recursive(true).mode(mode).create(path).map_err(|error| match error.kind() {
        io::ErrorKind::AlreadyExists => rustix::io::Errno::NOTDIR.into(),
        _ => error,
    })?;
    missing.into_iter().try_for_each(|directory| sync_directory_if_possible(parent(directory)))
}

/// Makes the creation, renaming or removal of a directory's entries survive a power cut.
pub fn sync_directory(directory: &Path) -> io::Result<()> {
    File::open(directory)?.sync_all()
}

/// Passes over a directory that is gone, that may be written but not read, or that its file system cannot sync.
pub fn sync_directory_if_possible(directory: &Path) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, NotFound, PermissionDenied, Unsupported};
    sync_directory(directory).or_else(|error| match error.kind() {
        NotFound | PermissionDenied | InvalidInput | Unsupported => Ok(()),
        _ => Err(error),
    })
}

/// Tells a file that is held open from another that has taken its name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Inode {
    device: u64,
    number: u64,
}

impl Inode {
    pub fn of(metadata: &fs::Metadata) -> Self {
        Self { device: metadata.dev(), number: metadata.ino() }
    }

    pub fn is_at(self, path: &Path) -> bool {
        fs::metadata(path).is_ok_and(|named| Self::of(&named) == self)
    }
}

pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// The directory that holds `path`, also for a bare name.
pub fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Reads up to `length` bytes at `offset`; fewer only at the end of the file.
pub fn read_at(file: &File, offset: u64, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(length);
    while bytes.len() < length {
        let at = offset + bytes.len() as u64;
        let spare = rustix::buffer::spare_capacity(&mut bytes);
        if rustix::io::pread(file, spare, at)? == 0 {
            break;
        }
    }
    bytes.truncate(length);
    Ok(bytes)
}

/// Treats "no such file" as an answer rather than an error.
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newer_version_of_another_shape_is_not_taken_for_damage() {
        let parse =
            |text: &str| parse_versioned::<std::collections::BTreeMap<String, u32>>(text.as_bytes(), 1);
        assert_eq!(parse(r#"{"version":1}"#).unwrap().unwrap()["version"], 1);
        assert!(parse(r#"{"version":1,"#).unwrap().is_err());
        assert_eq!(
            parse(r#"{"version":2,"more":[]}"#).unwrap_err().to_string(),
            "it has version 2, from a newer flumen"
        );
    }
}
