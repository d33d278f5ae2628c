//! Makes the file of a bucket, under a name that nobody else has, and writes to it in step with its entry.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use parking_lot::Mutex;

use super::entry::OpenFileRecord;
use super::file_system::{FileSystem, Output};
use super::holds::Holds;
use super::notes::{Piece, PieceOrigins};
use super::open_entry::{Closing, OpenEntry};
use super::path_pattern::{BucketPath, PathPattern};
use super::plan::Shared;
use super::recovery::Recovery;
use super::series::{Series, SeriesCursor};
use super::syncer::Syncer;
use crate::files::if_present;

/// What a bucket works with.
#[derive(Clone, Copy)]
pub struct BucketContext<'a> {
    pub shared: &'a Arc<Shared>,
    pub file_system: &'a dyn FileSystem,
    pub recovery: &'a Recovery,
    pub syncer: &'a Syncer,
    pub holds: &'a Holds,
    pub cursor: &'a Mutex<SeriesCursor>,
}

/// Dropping it leaves the file to the recovery thread.
pub struct OpenFile {
    pub path: String,
    pub output: Box<dyn Output>,
    pub entry: Arc<OpenEntry>,
}

impl OpenFile {
    /// Takes the next name that no other sink has.
    pub fn next_of_series(context: BucketContext, series: &Series) -> io::Result<Self> {
        let mut cursor = context.cursor.lock();
        loop {
            let (stem, number) = cursor.next_name(series);
            let path = format!("{stem}{number}{}", series.suffix);
            // The next run may have another working directory.
            let absolute = |path: &str| std::path::absolute(path).map(|path| path.display().to_string());
            let names = OpenFileRecord {
                in_use: absolute(&path)?,
                stem: absolute(&stem)?,
                number,
                suffix: series.suffix.clone(),
                is_series: true,
                ..OpenFileRecord::default()
            };
            if let Some(file) = Self::create(context, path, names)? {
                return Ok(file);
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
            let names = OpenFileRecord {
                in_use: path.clone(),
                stem: at.stem.clone(),
                number,
                suffix: pattern.suffix.clone(),
                ..OpenFileRecord::default()
            };
            if let Some(file) = Self::create(context, path, names)? {
                return Ok(file);
            }
            number += 1;
        }
    }

    /// Returns `None` if the name is taken.
    fn create(context: BucketContext, path: String, names: OpenFileRecord) -> io::Result<Option<Self>> {
        let format = &context.shared.plan.format;
        let record = OpenFileRecord {
            file_system: context.file_system.scheme().to_string(),
            trailer: format.trailer().into(),
            is_lines: format.is_lines(),
            ..names
        };
        let entry = OpenEntry::add(context.shared, context.recovery, record)?;
        match context.file_system.create(&path) {
            Ok(output) => {
                entry.note_created(output.id()?)?;
                Ok(Some(Self { path, output, entry }))
            }
            Err(error) => match error.kind() {
                ErrorKind::AlreadyExists => entry.remove().map(|()| None),
                // Only these leave it open whether the file was made.
                ErrorKind::TimedOut | ErrorKind::ConnectionAborted => Err(error),
                _ => entry.remove().and(Err(error)),
            },
        }
    }

    pub fn is_series(&self) -> bool {
        self.entry.record.is_series
    }

    /// Writes a piece at `start`, which is the file's length.
    pub fn write(&mut self, start: u64, piece: &[u8], origins: &PieceOrigins) -> io::Result<()> {
        self.write_with_trailer(start, piece, 0, origins)
    }

    /// The trailer is last among the bytes. It is no part of the piece, since recovery adds it by itself.
    pub fn write_with_trailer(
        &mut self,
        start: u64,
        bytes: &[u8],
        trailer_bytes: usize,
        origins: &PieceOrigins,
    ) -> io::Result<()> {
        let piece = &bytes[..bytes.len() - trailer_bytes];
        let mut write = || {
            if !piece.is_empty() || !origins.ledger.is_empty() {
                self.entry.note_piece(Piece::new(start, piece, origins))?;
            }
            self.output.write(bytes)
        };
        let written = write();
        // Any other file is now left to recovery, which finds out what it has.
        if written.is_err() && self.is_series() {
            self.entry.take_back();
        }
        written
    }

    /// In a cluster this makes the pieces durable, and on the local disk the syncer will.
    pub fn commit(&mut self, context: BucketContext) -> io::Result<()> {
        self.output.commit()?;
        let number = self.entry.commit();
        match self.output.local() {
            Some(file) => context.syncer.wrote(file, &self.entry),
            None => self.entry.note_durable(number)?,
        }
        Ok(())
    }

    /// Once this succeeds the events are committed, even if the recovery thread has to do the renaming.
    pub fn close_and_rename(mut self, context: BucketContext, closing: Closing) -> io::Result<()> {
        if let Some(file) = self.output.local().cloned() {
            self.commit(context)?;
            context.syncer.closed(&file, self.entry, Some(closing));
            return Ok(());
        }
        self.output.close()?;
        // The events are in the file whatever becomes of this note.
        let _ = self.entry.note_durable(self.entry.commit());
        OpenEntry::save_origins([&*self.entry]);
        if self.entry.publish(context.file_system, &closing).is_some() {
            // One that stays is cleared up by the recovery thread, which reports its own failures.
            let _ = self.entry.remove();
        }
        Ok(())
    }

    /// Waits until what is committed is durable, since readers may take the file as soon as the next one exists.
    pub fn close_in_series(self, context: BucketContext, reason: &str) -> io::Result<()> {
        if let Some(file) = self.output.local() {
            context.syncer.closed(file, self.entry, None);
        }
        context.shared.probe.closed_file(self.path, reason);
        context.syncer.wait().map_or(Ok(()), |fault| Err(io::Error::other(fault.cause)))
    }

    /// Retries, as on a full disk, must not leave a trail of empty files.
    pub fn delete(self, context: BucketContext) -> io::Result<()> {
        if self.is_series() {
            context.cursor.lock().step_back();
        } else {
            self.output.close()?;
        }
        if_present(context.file_system.delete(&self.path))?;
        self.entry.remove()
    }
}
