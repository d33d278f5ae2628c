//! Saving the log's ledger, and putting it together again from that snapshot and the records after it.

use std::io;
use std::ops::Range;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::checkpoint::{self, LogOffset};
use super::ledger::LogLedger;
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
struct SnapshotHeader {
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
        self.ledger.lock().is_snapshot_due()
    }

    /// Saves the ledger and the checkpoint, so that both outlast a power cut.
    pub fn save_snapshot(&self) -> Result<(), Fault> {
        let mut ledger = self.ledger.lock();
        let checkpoint = self.state.lock().checkpoint.clone();
        let (front, saved_to) = (checkpoint.front(), ledger.saved_at.position);
        ledger.ends.retain(|end| end.position > front.min(saved_to));
        let origins = ledger.origins.to_bytes();
        let header = SnapshotHeader {
            log_id: checkpoint.log_id,
            from: checkpoint.ledger_from,
            to: checkpoint.synced,
            ends: ledger.ends.clone(),
            checksum: crc32c::crc32c(&origins),
        };
        let covered_bytes = ledger.unsaved_bytes;
        drop(ledger);

        // First, since a snapshot that is ahead of the checkpoint is not believed.
        let checkpoint_saved = self.save_checkpoint();
        let path = self.snapshot_path();
        let bytes = [checkpoint::to_line(&header), origins].concat();
        self.disk.replace(&path, &bytes).context("write", path.display())?;
        let mut ledger = self.ledger.lock();
        ledger.saved_at = header.to;
        ledger.unsaved_bytes -= covered_bytes;
        checkpoint_saved
    }

    /// `saved_end` is where the log ended by the checkpoint that was found.
    pub(super) fn load_ledger(&self, saved_end: LogOffset) -> Result<(), Fault> {
        let path = self.snapshot_path();
        let mut ledger = self.read_snapshot(saved_end).context("read", path.display())?;
        let (from, end) = {
            let checkpoint = &self.state.lock().checkpoint;
            (checkpoint.ledger_from.max(ledger.saved_at.position), checkpoint.synced.position)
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
            let _ = self.add_records(&mut ledger, &segment, positions);
        }
        *self.ledger.lock() = ledger;
        Ok(())
    }

    /// A snapshot that is damaged, or is ahead of the log, is deleted. Otherwise the log could grow until it seemed to fit.
    fn read_snapshot(&self, saved_end: LogOffset) -> io::Result<LogLedger> {
        let path = self.snapshot_path();
        let Some(file) = files::if_present(self.disk.open(&path, false))? else {
            return Ok(LogLedger::default());
        };
        let bytes = file.read_at(0, file.len()?.min(MAX_SNAPSHOT_BYTES) as usize)?;
        let ledger = memchr::memchr(b'\n', &bytes).map_or(&[][..], |line_end| &bytes[line_end + 1..]);
        let checkpoint = self.state.lock().checkpoint.clone();
        if let Some(header) = checkpoint::from_line::<SnapshotHeader>(&bytes)?
            && header.checksum == crc32c::crc32c(ledger)
            && header.log_id == checkpoint.log_id
            && header.from == checkpoint.ledger_from
            && header.to.position <= saved_end.position
            && self.still_has(&header.ends)
        {
            let origins = Ledger::from_bytes(ledger)?;
            return Ok(LogLedger { origins, ends: header.ends, saved_at: header.to, unsaved_bytes: 0 });
        }
        self.disk.remove(&path)?;
        self.disk.sync_directory(files::parent(&path))?;
        Ok(LogLedger::default())
    }

    /// Of the intact records that lie within these positions.
    fn add_records(
        &self,
        ledger: &mut LogLedger,
        segment: &Segment,
        positions: Range<u64>,
    ) -> io::Result<()> {
        let file = self.disk.open(&segment.path, false)?;
        if segment::check_version(&*file)? == Some(1) {
            return Ok(());
        }
        let length = file.len()?;
        let is_partly_saved = ledger.saved_at.segment == segment.number;
        let mut offset = if is_partly_saved { ledger.saved_at.offset } else { segment::HEADER_BYTES };
        while let Some(record) = Record::find(&*file, segment.log_id, offset, length)? {
            offset = record.bytes.end;
            ledger.count_unsaved(1, record.bytes.end - record.bytes.start);
            if positions.start <= record.positions.start
                && record.positions.end <= positions.end
                && let Some(added) = record.ledger(&*file)?
            {
                ledger.add(
                    &added,
                    LogOffset { position: record.positions.end, segment: segment.number, offset },
                );
            }
        }
        Ok(())
    }
}
