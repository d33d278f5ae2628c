//! Makes the file of a bucket, under a name that nobody else has.

use std::io::{self, ErrorKind};

use parking_lot::Mutex;

use super::file_system::{FileSystem, Output};
use super::holds::Holds;
use super::journal::{Entry, OpenFileRecord};
use super::path_pattern::{BucketPath, PathPattern};
use super::plan::Shared;
use super::recovery::Recovery;
use super::series::{Series, SeriesCursor};
use super::syncer::Syncer;
use crate::files::if_present;

/// What a bucket works with.
#[derive(Clone, Copy)]
pub struct BucketContext<'a> {
    pub shared: &'a Shared,
    pub file_system: &'a dyn FileSystem,
    pub recovery: &'a Recovery,
    pub syncer: &'a Syncer,
    pub holds: &'a Holds,
    pub cursor: &'a Mutex<SeriesCursor>,
}

pub struct OpenFile {
    pub path: String,
    pub output: Box<dyn Output>,
    /// Present if the path is temporary. Dropping it leaves the file to the recovery thread.
    pub entry: Option<Entry>,
}

impl OpenFile {
    /// Retries, as on a full disk, must not leave a trail of empty files.
    pub fn delete(self, context: BucketContext) -> io::Result<()> {
        if self.entry.is_some() {
            self.output.close()?;
        } else {
            context.cursor.lock().step_back();
        }
        if_present(context.file_system.delete(&self.path))?;
        self.entry.as_ref().map_or(Ok(()), Entry::remove)
    }

    /// Takes the next name that no other sink has.
    pub fn next_of_series(context: BucketContext, series: &Series) -> io::Result<Self> {
        let mut cursor = context.cursor.lock();
        loop {
            let path = cursor.next_path(series);
            match context.file_system.create(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                created => return Ok(Self { path, output: created?, entry: None }),
            }
        }
    }

    /// Takes the first number from this one on that no other writer has open.
    pub fn in_use(
        context: BucketContext,
        pattern: &PathPattern,
        at: &BucketPath,
        mut number: u64,
    ) -> io::Result<Self> {
        loop {
            let path = format!("{}{number}{}{}", at.in_use_stem, pattern.suffix, pattern.in_use_suffix);
            let entry = context.shared.journal.add(OpenFileRecord {
                file_system: context.file_system.scheme().to_string(),
                in_use: path.clone(),
                stem: at.stem.clone(),
                number,
                suffix: pattern.suffix.clone(),
                trailer: context.shared.plan.format.trailer().into(),
                ..OpenFileRecord::default()
            })?;
            let error = match context.file_system.create(&path) {
                Ok(output) => return Ok(Self { path, output, entry: Some(entry) }),
                Err(error) => error,
            };
            match error.kind() {
                ErrorKind::AlreadyExists => entry.remove()?,
                // Only these leave it open whether the file was made.
                ErrorKind::TimedOut | ErrorKind::ConnectionAborted => return Err(error),
                _ => return entry.remove().and(Err(error)),
            }
            number += 1;
        }
    }
}
