//! Keeps the files that hold events for us from other users, however they were made.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

const GROUP_AND_OTHERS: u32 = 0o077;
const STICKY: u32 = 0o1000;

/// Takes all rights away from the group and others, where the file system and the ownership allow it.
pub fn make_private(path: &Path) {
    if let Ok(metadata) = fs::metadata(path)
        && metadata.mode() & GROUP_AND_OTHERS != 0
    {
        let _ = fs::set_permissions(path, Permissions::from_mode(metadata.mode() & !GROUP_AND_OTHERS));
    }
}

/// Makes our entries in a directory private. So is the directory itself, unless it is another user's, is open to all
/// as `/tmp` is, or holds something that is neither ours nor known to belong there.
pub fn make_own_entries_private(
    directory: &Path,
    is_ours: impl Fn(&str) -> bool,
    is_known: impl Fn(&str) -> bool,
) -> io::Result<()> {
    let metadata = fs::metadata(directory)?;
    let mut is_shared =
        metadata.mode() & STICKY != 0 || metadata.uid() != rustix::process::geteuid().as_raw();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if !is_ours(&name) {
            is_shared |= !is_known(&name) && name != "lost+found";
        } else if !entry.file_type()?.is_symlink() {
            make_private(&entry.path());
        }
    }
    if !is_shared {
        make_private(directory);
    }
    Ok(())
}
