//! Saving the log's ledger, and putting it together again from that snapshot and the records after it.

use std::io;
use std::ops::Range;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::checkpoint::{self, LogOffset};
use super::inputs::Inputs;
use super::record::Record;
use super::{Log, Segment, segment};
use crate::event::Ledger;
use crate::fault::{Fault, FaultContext};
use crate::files;

/// Without a recent snapshot, only so much of the log's end is read. That is where repeats are to be expected.
const MAX_READ_BYTES: u64 = 256 << 20;
/// Above what a ledger at its bound takes.
const MAX_SNAPSHOT_BYTES: u64 = 64 << 20;

/// The first line of the file. The ledger follows it.
#[derive(Serialize, Deserialize)]
struct Heading {
    log_id: u32,
    /// The checkpoint's `ledger_from` at the time.
    from: u64,
    /// Where the log ended.
    to: LogOffset,
    ends: Vec<LogOffset>,
    checksum: u32,
}

impl Log {
    /// With the data, so that it is deleted and restored with them.
    fn snapshot_path(&self) -> PathBuf {
        self.layout.data[0].join("flumen.ledger")
    }

    pub fn is_snapshot_due(&self) -> bool {
        self.inputs.lock().is_snapshot_due()
    }

    /// Saves the ledger and the checkpoint, so that both outlast a power cut.
    pub fn save_snapshot(&self) -> Result<(), Fault> {
        let mut inputs = self.inputs.lock();
        let checkpoint = self.state.lock().checkpoint.clone();
        let (front, saved_to) = (checkpoint.front(), inputs.saved_at.position);
        inputs.ends.retain(|end| end.position > front.min(saved_to));
        let ledger = inputs.ledger.to_bytes();
        let heading = Heading {
            log_id: checkpoint.log_id,
            from: checkpoint.ledger_from,
            to: checkpoint.synced,
            ends: inputs.ends.clone(),
            checksum: crc32c::crc32c(&ledger),
        };
        let covered_bytes = inputs.unsaved_bytes;
        drop(inputs);

        // First, since a snapshot that is ahead of the checkpoint is not believed.
        let checkpoint_saved = self.save_checkpoint();
        let path = self.snapshot_path();
        let bytes = [checkpoint::to_line(&heading), ledger].concat();
        self.disk.replace(&path, &bytes).context("write", path.display())?;
        let mut inputs = self.inputs.lock();
        inputs.saved_at = heading.to;
        inputs.unsaved_bytes -= covered_bytes;
        checkpoint_saved
    }

    /// `saved_end` is where the log ended by the checkpoint that was found.
    pub(super) fn load_inputs(&self, saved_end: LogOffset) -> Result<(), Fault> {
        let path = self.snapshot_path();
        let mut inputs = self.read_snapshot(saved_end).context("read", path.display())?;
        let (from, end) = {
            let checkpoint = &self.state.lock().checkpoint;
            (checkpoint.ledger_from.max(inputs.saved_at.position), checkpoint.synced.position)
        };
        let mut unread = Vec::new();
        let (mut next_first, mut bytes) = (end, 0);
        for segment in self.segments().into_iter().rev() {
            if next_first <= from || bytes >= MAX_READ_BYTES {
                break;
            }
            bytes += self.disk.len(&segment.path).unwrap_or(0);
            let positions = from..std::mem::replace(&mut next_first, segment.first);
            unread.push((segment, positions));
        }
        for (segment, positions) in unread.into_iter().rev() {
            // What is left out can only cause repeats, and the reader reports a segment that cannot be read.
            let _ = self.add_records(&mut inputs, &segment, positions);
        }
        *self.inputs.lock() = inputs;
        Ok(())
    }

    /// One that is damaged, or says more than the log bears out, is deleted. The log might else grow to fit it.
    fn read_snapshot(&self, saved_end: LogOffset) -> io::Result<Inputs> {
        let path = self.snapshot_path();
        let Some(file) = files::if_present(self.disk.open(&path, false))? else {
            return Ok(Inputs::default());
        };
        let bytes = file.read_at(0, file.len()?.min(MAX_SNAPSHOT_BYTES) as usize)?;
        let ledger = memchr::memchr(b'\n', &bytes).map_or(&[][..], |line_end| &bytes[line_end + 1..]);
        let checkpoint = self.state.lock().checkpoint.clone();
        if let Some(heading) = checkpoint::from_line::<Heading>(&bytes)?
            && heading.checksum == crc32c::crc32c(ledger)
            && heading.log_id == checkpoint.log_id
            && heading.from == checkpoint.ledger_from
            && heading.to.position <= saved_end.position
            && self.still_has(&heading.ends)
        {
            let ledger = Ledger::from_bytes(ledger)?;
            return Ok(Inputs { ledger, ends: heading.ends, saved_at: heading.to, unsaved_bytes: 0 });
        }
        self.disk.remove(&path)?;
        self.disk.sync_directory(files::parent(&path))?;
        Ok(Inputs::default())
    }

    /// Of the intact records that lie within these positions.
    fn add_records(&self, inputs: &mut Inputs, segment: &Segment, positions: Range<u64>) -> io::Result<()> {
        let file = self.disk.open(&segment.path, false)?;
        if segment::check_version(&*file)? == Some(1) {
            return Ok(());
        }
        let length = file.len()?;
        let is_partly_saved = inputs.saved_at.segment == segment.number;
        let mut offset = if is_partly_saved { inputs.saved_at.offset } else { segment::HEADER_BYTES };
        while let Some(record) = Record::find(&*file, segment.log_id, offset, length)? {
            offset = record.bytes.end;
            inputs.count_unsaved(1, record.bytes.end - record.bytes.start);
            if positions.start <= record.positions.start
                && record.positions.end <= positions.end
                && let Some(added) = record.ledger(&*file)?
            {
                inputs.add(
                    &added,
                    LogOffset { position: record.positions.end, segment: segment.number, offset },
                );
            }
        }
        Ok(())
    }
}
