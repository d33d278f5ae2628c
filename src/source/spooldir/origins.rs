//! Gives the events of a file their origins.

use std::fs::File;
use std::io;
use std::path::PathBuf;

use super::file::{Name, SpoolFile};
use super::marker::Done;
use super::seek::DONE;
use super::settings::{Format, Plan, Spooldir};
use super::store::SpoolStore;
use crate::checkpoint::{CheckpointStore, Coverage, Input};
use crate::event::{Batch, Places};
use crate::files::Stamp;
use crate::format::records::Cut;
use crate::source::mark::Mark;

/// How many waiting files share one sync of the journal.
const MAX_RESERVED_AHEAD: usize = 256;
/// An Avro datum has no bytes of its own in a compressed block. Its position is the end of its block, followed by
/// so many bits for its index there.
const DATUM_BITS: u32 = super::avro::MAX_BLOCK_DATUMS.ilog2();

impl SpoolStore {
    /// Has a stretch cover all of a file that is read from `mark` on. If that takes a sync, the files that are
    /// `waiting` behind it are reserved too.
    pub fn reserve(
        &self,
        settings: &Spooldir,
        input: &Input<SpoolFile>,
        file: &File,
        mark: Mark,
        size: u64,
        waiting: &[(PathBuf, Stamp)],
    ) -> io::Result<()> {
        let end = end_of(settings, file, size)?;
        input.check_stretches(mark, |to| stretch_holds(to, file, end))?;
        input.reserve(Some(end));
        if input.coverage(end) != Coverage::Unsynced {
            return Ok(());
        }
        for (name, stamp) in waiting.iter().take(MAX_RESERVED_AHEAD) {
            // Its own turn will report the error.
            let _ = self.reserve_ahead(settings, Name(name.clone()), *stamp);
        }
        self.inputs().sync_journal();
        Ok(())
    }

    fn reserve_ahead(&self, settings: &Spooldir, name: Name, stamp: Stamp) -> io::Result<()> {
        if self.inputs().has_history(&name) || self.how_far_done(settings, &name.0)? != Done::No {
            return Ok(());
        }
        let file = File::open(settings.directory().join(&name.0))?;
        let metadata = file.metadata()?;
        if Stamp::of(&metadata) == stamp {
            let end = end_of(settings, &file, stamp.size)?;
            self.inputs().reserve_ahead(&name, &SpoolFile::of(&metadata), end);
        }
        Ok(())
    }
}

/// Goes back to the saved position, unless the file matches the journal's safe position and stretches.
pub fn verify_start(settings: &Spooldir, input: &Input<SpoolFile>, file: &File, size: u64) -> io::Result<()> {
    let Some(saved) = input.take_fallback() else { return Ok(()) };
    let safe = input.lock().read();
    let is_matching = end_of(settings, file, size).and_then(|end| {
        Ok(safe.offset <= end.offset
            && safe.holds(file)?
            && input.do_stretches_hold(|to| stretch_holds(to, file, end))?)
    });
    if !matches!(is_matching, Ok(true)) {
        input.restart(saved);
    }
    is_matching.map(drop)
}

/// Of a stretch that reaches `to`, in a file that now has this `end`.
fn stretch_holds(to: Mark, file: &File, end: Mark) -> io::Result<bool> {
    if end.offset == DONE { Ok(to == end) } else { to.holds(file) }
}

/// The unpacked length of a gzip file is not known, so its end has the offset `DONE` and checksums of its packed bytes.
fn end_of(settings: &Spooldir, file: &File, size: u64) -> io::Result<Mark> {
    let mut end = Mark::within(file, size)?.ok_or(io::ErrorKind::UnexpectedEof)?;
    if settings.unpacks(file)? {
        end.offset = DONE;
    }
    Ok(end)
}

/// The events of a cut that ends at `end`, with their origins.
pub fn events_of(plan: &Plan, input: &Input<SpoolFile>, cut: &Cut, end: Mark) -> Batch {
    let mut batch = cut.batch.clone();
    if plan.records.is_some() || !matches!(plan.settings.format, Format::Avro) {
        input.set_origins(&mut batch, Places::Listed(cut.places.as_slice().into()), end);
    } else if let Coverage::Covered { stream, floor } = input.coverage(end)
        && let Some(first) = end.offset.checked_mul(1 << DATUM_BITS)
    {
        batch.set_origin(
            stream.branch(b"datums"),
            floor.min(end.offset) << DATUM_BITS,
            Places::Counted(first),
        );
    }
    batch
}
