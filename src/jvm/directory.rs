//! A private directory for one JVM: the host's jar, log4j's settings, and the report of a crash.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;

const HOST_JAR: &[u8] = include_bytes!("host/host.jar");
const PREFIX: &str = "flumen-java-";
/// A directory is without its lock for a moment as it is made.
const LEAST_AGE_OF_ABANDONED: Duration = Duration::from_mins(1);

/// Dropping it removes the directory, which blocks.
pub struct Directory {
    directory: TempDir,
    /// Tells other agents, and systemd's cleaner, that it is in use.
    _lock: File,
}

impl Directory {
    /// Blocks.
    pub fn create(parent: &Path) -> io::Result<Self> {
        remove_abandoned(parent);
        let private = Permissions::from_mode(0o700);
        let directory = tempfile::Builder::new().prefix(PREFIX).permissions(private).tempdir_in(parent)?;
        let lock = File::open(&directory)?;
        // Where there are no locks, nothing counts as abandoned either.
        let _ = lock.try_lock();
        let made = Self { directory, _lock: lock };
        fs::write(made.host_jar(), HOST_JAR)?;
        Ok(made)
    }

    pub fn host_jar(&self) -> PathBuf {
        self.path().join("host.jar")
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }
}

/// Those of agents that were killed.
fn remove_abandoned(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let is_old_and_ours = |metadata: fs::Metadata| {
            let age = metadata.modified().ok().and_then(|time| time.elapsed().ok());
            metadata.is_dir()
                && metadata.uid() == rustix::process::geteuid().as_raw()
                && age >= Some(LEAST_AGE_OF_ABANDONED)
        };
        if entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && entry.metadata().is_ok_and(is_old_and_ours)
            && File::open(entry.path()).is_ok_and(|directory| directory.try_lock().is_ok())
        {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn a_directory_is_private_and_outlasts_its_agent_only_until_the_next_is_made() {
        let parent = tempfile::tempdir().unwrap();
        let in_use = Directory::create(parent.path()).unwrap();
        assert_eq!(fs::metadata(in_use.path()).unwrap().mode() & 0o777, 0o700);
        let [abandoned, foreign] = ["flumen-java-1", "other"].map(|name| parent.path().join(name));
        for path in [in_use.path(), &abandoned, &foreign] {
            fs::create_dir_all(path).unwrap();
            File::open(path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        }
        Directory::create(parent.path()).unwrap();
        assert_eq!([in_use.path(), &abandoned, &foreign].map(Path::exists), [true, false, true]);
    }
}
