//! What a type of sink decides about its files.

use std::fmt::Display;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::file_system::FileSystems;
use super::format::Format;
use super::journal::OpenFileJournal;
use super::path_pattern::PathPattern;
use super::serializers::Serializers;
use super::series::Series;
use super::stored_origins::StoredOrigins;
use crate::config::SystemProperties;
use crate::fault::{Fault, Reason};
use crate::sink::Deadlines;
use crate::status::Probe;
use crate::wire::hdfs::Login;

pub const MAX_WINDOW: usize = 32;

#[derive(Clone)]
pub struct FilePlan {
    /// The path as the user wrote it.
    pub target: String,
    pub naming: Naming,
    pub format: Format,
    pub limits: Limits,
    pub login: Login,
    pub system: SystemProperties,
}

impl FilePlan {
    fn has_headers_in_paths(&self) -> bool {
        matches!(&self.naming, Naming::Pattern(pattern) if pattern.has_headers())
    }

    /// What the log calls a file. A path with headers in it holds part of an event, so the pattern stands for it.
    pub fn public_name(&self, file: impl Display) -> String {
        if self.has_headers_in_paths() { format!("a file in {}", self.target) } else { file.to_string() }
    }

    /// Moves the paths that a fault's cause quotes into its detail, if they have headers in them.
    pub fn without_paths(&self, fault: Fault) -> Fault {
        if !self.has_headers_in_paths() || fault.detail.is_some() {
            return fault;
        }
        fault.map_cause(|cause| Reason::public_until(cause.to_string(), &['/']))
    }

    pub fn file_fault(&self, operation: &str, file: impl Display, error: &io::Error) -> Fault {
        let fault = Fault::io(operation, self.public_name(&file), error);
        match self.has_headers_in_paths() {
            true => {
                self.without_paths(fault.map_cause(|cause| cause.map(|cause| format!("{cause}, for {file}"))))
            }
            false => fault,
        }
    }
}

#[derive(Clone)]
pub enum Naming {
    /// One local file at a time, which has its final name from the start.
    Series(Series),
    /// A file for each path that the events give. It is renamed when it is closed.
    Pattern(PathPattern),
}

#[derive(Clone)]
pub struct Limits {
    pub batch_size: usize,
    /// Most batches in flight, up to [`MAX_WINDOW`].
    pub window: usize,
    /// Bytes of bodies that are encoded, compressed and written in one go. Each such write also costs a note.
    pub piece_bytes: u64,
    /// How long after a write a local file is synced, which makes its batches durable.
    pub sync_delay: Duration,
    pub roll_interval: Option<Duration>,
    pub idle_timeout: Option<Duration>,
    pub roll_size: u64,
    pub roll_count: u64,
    /// A file in a cluster rolls when it falls below so many DataNodes, or without this below its replication.
    pub min_replicas: Option<usize>,
    pub max_open_files: usize,
    /// Most files that are written or closed at the same time.
    pub files_at_once: usize,
    /// For one call to a cluster.
    pub call_timeout: Duration,
    pub deadlines: Deadlines,
    pub close_deadline: Duration,
    /// The longest delay between tries at finishing a file, and for how long they go on.
    pub retry_interval: Duration,
    pub retry_for: Duration,
    /// How long the sink waits for the recovery of its own files, before it writes their events again.
    pub recovery_wait: Duration,
}

/// One file, which never rolls.
impl Default for Limits {
    fn default() -> Self {
        let minute = Duration::from_secs(60);
        Self {
            batch_size: 1,
            window: 1,
            // It stays in the processor's cache until the kernel has copied it.
            piece_bytes: 512 << 10,
            sync_delay: Duration::from_secs(1),
            roll_interval: None,
            idle_timeout: None,
            roll_size: u64::MAX,
            roll_count: u64::MAX,
            min_replicas: None,
            max_open_files: 1,
            files_at_once: 1,
            call_timeout: Duration::from_secs(30),
            deadlines: Deadlines { prepare: minute, deliver: minute },
            close_deadline: Duration::from_secs(5),
            retry_interval: minute,
            retry_for: Duration::MAX,
            recovery_wait: minute,
        }
    }
}

/// What the writer and the recovery thread share.
pub struct Shared {
    pub plan: FilePlan,
    pub probe: Arc<Probe>,
    pub file_systems: FileSystems,
    pub serializers: Serializers,
    pub journal: OpenFileJournal,
    pub origins: Arc<StoredOrigins>,
}
