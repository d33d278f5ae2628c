//! Compares a file that was left open with its entry: which events it provably has, and what may be cut off.
//!
//! Whole pieces are always kept. What follows them is cut off only if it is provably ours.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;

use super::entry::Entry;
use super::file_system::Leftover;
use super::notes::{NotedFileId, Piece};
use crate::event::Ledger;
use crate::files::read_at;
use crate::sys;

const CHUNK_BYTES: u64 = 1 << 20;
/// Far more than a sink has waiting for a sync.
const MAX_UNSYNCED_BYTES: u64 = 128 << 20;
/// Far longer than a write waits for a sync.
const MAX_UNSYNCED_SECONDS: u64 = 60;

pub struct Assessment {
    pub origins: Ledger,
    pub repair: Repair,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repair {
    /// It ends as it should.
    None,
    /// It is to end at this length, with its trailer.
    Cut(u64),
    /// The same, but only the circumstances show that the rest is ours, so a copy of that is kept.
    CutUnknown(u64),
    /// Someone else may have written to it, or it has events that nobody would send again.
    Leave,
    /// Another writer has taken the name, and finishes that file itself.
    NotOurs,
}

pub fn inspect(entry: &Entry, leftover: &Leftover) -> io::Result<Assessment> {
    let content = leftover.content.as_ref().filter(|_| !entry.is_first_version);
    Inspection { entry, leftover, content }.run()
}

struct Inspection<'a> {
    entry: &'a Entry,
    leftover: &'a Leftover,
    /// Without it, lengths decide.
    content: Option<&'a File>,
}

impl Inspection<'_> {
    fn run(&self) -> io::Result<Assessment> {
        let contents = &self.entry.contents;
        let unproved = |repair| Assessment { origins: Ledger::default(), repair };
        // That note is synced before the first byte is written.
        let was_never_written = contents.created.is_none() && !self.entry.is_first_version;
        if was_never_written && self.leftover.length > 0 {
            return Ok(unproved(Repair::NotOurs));
        }
        let mut whole = 0;
        if let Some(piece) = &contents.last_durable {
            if !self.has(piece)? {
                return Ok(unproved(if self.has_been_renamed()? { Repair::NotOurs } else { Repair::Leave }));
            }
            whole = piece.end();
        }
        let mut origins = contents.durable_origins.clone();
        if self.can_take_back_from(whole) {
            return Ok(Assessment { origins, repair: Repair::Cut(whole) });
        }
        let mut broken = None;
        for piece in &contents.pending {
            if !self.has(piece)? {
                broken = Some(piece);
                break;
            }
            whole = piece.end();
            if contents.sync_failure.is_none() {
                piece.add_origins_to(&mut origins);
            }
        }
        Ok(Assessment { origins, repair: self.repair_after(whole, broken)? })
    }

    fn is_original_file(&self) -> bool {
        self.entry
            .contents
            .created
            .as_ref()
            .is_some_and(|created| created.file.is_same_file(self.leftover.id))
    }

    fn has_been_renamed(&self) -> io::Result<bool> {
        let record = &self.entry.record;
        let name = record.final_name(record.number);
        Ok(self.content.is_some() && !self.is_original_file() && name != record.in_use && fs::exists(name)?)
    }

    fn has(&self, piece: &Piece) -> io::Result<bool> {
        if piece.end() > self.leftover.length {
            return Ok(false);
        }
        let Some(file) = self.content else { return Ok(true) };
        let mut checksum = crc32fast::Hasher::new();
        for start in (piece.start..piece.end()).step_by(CHUNK_BYTES as usize) {
            let chunk = read_at(file, start, CHUNK_BYTES.min(piece.end() - start) as usize)?;
            checksum.update(&chunk);
        }
        Ok(checksum.finalize() == piece.checksum)
    }

    /// Whether the sync of all bytes past `length` has failed, and their events will be served again. If they stayed,
    /// they would be repeated.
    fn can_take_back_from(&self, length: u64) -> bool {
        let contents = &self.entry.contents;
        let mut end = length;
        for piece in &contents.pending {
            if piece.start != end || piece.lacks_origins {
                return false;
            }
            end = piece.end();
        }
        contents.sync_failure.is_some_and(|failure| failure.is_served_again)
            && self.is_original_file()
            && self.leftover.length <= end.saturating_add(self.entry.record.trailer.len() as u64)
    }

    /// The file has whole pieces up to `whole`, and lacks the `broken` one that was noted next.
    fn repair_after(&self, whole: u64, broken: Option<&Piece>) -> io::Result<Repair> {
        let (length, trailer) = (self.leftover.length, &self.entry.record.trailer);
        if length == 0 {
            return Ok(Repair::Cut(0));
        }
        let rest = length - whole;
        let is_trailer = match self.content {
            _ if rest > trailer.len() as u64 => false,
            Some(file) => trailer.starts_with(&read_at(file, whole, rest as usize)?),
            None => rest == 0 || broken.is_none(),
        };
        if is_trailer {
            return Ok(if rest == trailer.len() as u64 && whole > 0 {
                Repair::None
            } else {
                Repair::Cut(whole)
            });
        }
        let start = broken.map_or(whole, |piece| piece.start);
        if start >= length {
            return Ok(Repair::Leave);
        }
        let mut is_ours = whole > 0;
        if let Some(piece) = broken {
            let first_bytes =
                self.content.map(|file| read_at(file, start, piece.first_bytes.len())).transpose()?;
            let first_bytes = first_bytes.unwrap_or_default();
            let begins_right = piece.first_bytes.starts_with(&first_bytes);
            if begins_right && length < piece.end() {
                return self.repair_torn(piece);
            }
            // A power cut can leave zeros.
            is_ours |= first_bytes
                .iter()
                .zip(&piece.first_bytes)
                .all(|(found, noted)| found == noted || *found == 0);
        }
        Ok(if is_ours && self.is_from_power_cut(start)? { Repair::CutUnknown(start) } else { Repair::Leave })
    }

    fn repair_torn(&self, piece: &Piece) -> io::Result<Repair> {
        let record = &self.entry.record;
        Ok(match self.content {
            Some(file) if piece.lacks_origins && record.is_lines => {
                let torn = read_at(file, piece.start, (self.leftover.length - piece.start) as usize)?;
                let lines = torn.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
                Repair::Cut(piece.start + lines as u64)
            }
            // Under a name that promises nothing, the events before the tear are worth more than a clean end.
            _ if piece.lacks_origins && record.is_series => Repair::Leave,
            _ => Repair::Cut(piece.start),
        })
    }

    /// Whether the bytes from `start` on were written just before a power cut, which took their notes. They were then
    /// never acknowledged, and come again. An entry from a backup knows too little as well, but those bytes must stay.
    fn is_from_power_cut(&self, start: u64) -> io::Result<bool> {
        let Entry { record, contents, .. } = self.entry;
        let (Some(file), Some(created), Some(entry)) =
            (self.content, &contents.created, self.entry.metadata()?)
        else {
            return Ok(false);
        };
        let are_originals = self.is_original_file() && created.entry.is_same_file(NotedFileId::of(&entry));
        let has_restarted = sys::boot_id().is_some_and(|boot| boot != created.boot);
        let has_lost_power = has_restarted || created.file.device != self.leftover.id.device;
        // A snapshot keeps inodes too. On one file system it takes both back to the same moment, as a power cut does.
        // Across two it can take back the entry alone, so there each piece's note is synced ahead.
        let noted_end = contents.pending.back().map_or(0, Piece::end);
        let is_explained = created.is_on_one_file_system()
            || self.leftover.length <= noted_end.saturating_add(record.trailer.len() as u64);
        let file = file.metadata()?;
        // A backup that is copied over the entry keeps the inode, and may keep its time of writing, but not its `ctime`.
        let are_of_one_time = [entry.mtime(), entry.ctime()]
            .iter()
            .all(|noted_at| noted_at.abs_diff(file.mtime()) <= MAX_UNSYNCED_SECONDS);
        let is_finished = record.is_series && fs::exists(record.final_name(record.number.saturating_add(1)))?;
        Ok(are_originals
            && has_lost_power
            && is_explained
            && !is_finished
            && !contents.lacks_origins
            && !self.entry.is_damaged
            && are_of_one_time
            && self.leftover.length - start <= MAX_UNSYNCED_BYTES)
    }
}
