//! The record of the latest run, which tells a stop from a crash, and when either was.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::files::Inode;
use crate::journal;
use crate::status::{Ending, Grade, Moment};
use crate::sys;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub agent: String,
    /// Changes when the host restarts.
    pub boot_id: Option<String>,
    pub alive_at: Timestamp,
    pub stopped: bool,
}

impl Run {
    pub fn begin(agent: &str) -> Self {
        Self {
            agent: agent.to_owned(),
            boot_id: sys::boot_id().map(String::from),
            alive_at: Timestamp::now(),
            stopped: false,
        }
    }

    /// For a run whose process has gone.
    pub fn ending(&self) -> Ending {
        Ending { at: self.alive_at, crashed: !self.stopped }
    }

    pub fn crash(&self) -> Moment {
        let text = format!("crashed: this was its last sign of life{}", self.remark_on_host());
        let (at, id) = (self.alive_at, self.alive_at.as_microsecond());
        Moment { id, at, grade: Some(Grade::Bad), ..Moment::new(&self.agent, &text) }
    }

    pub fn remark_on_host(&self) -> &'static str {
        let has_restarted = self.boot_id.as_ref().zip(sys::boot_id()).is_some_and(|(then, now)| then != now);
        if has_restarted { ", and the host has restarted since" } else { "" }
    }
}

/// Locked while the run lasts. A watcher can test that lock without taking it, unlike the state directory's.
pub struct RunFile(File);

impl RunFile {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::options().write(true).create(true).truncate(false).mode(0o600).open(path)?;
        // Not every file system has locks. There, an agent that does not answer is taken for crashed.
        let _ = sys::try_lock_for_writing(&file);
        Ok(Self(file))
    }

    pub fn is_at(&self, path: &Path) -> bool {
        self.0.metadata().is_ok_and(|metadata| Inode::of(&metadata).is_at(path))
    }

    /// In place, which works on a full disk too.
    pub fn write(&self, run: &Run) -> io::Result<()> {
        let line = journal::encode(run)?;
        self.0.write_all_at(line.as_bytes(), 0)?;
        self.0.set_len(line.len() as u64)
    }

    pub fn is_held(path: &Path) -> bool {
        File::open(path).is_ok_and(|file| sys::is_locked_for_writing(&file))
    }
}
