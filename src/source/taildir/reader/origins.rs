//! Gives a piece its origins, for which all files that have news share one sync of the journal.

use std::time::{Duration, Instant};

use super::{Reader, SyncRound};
use crate::checkpoint::{CheckpointStore, Coverage};
use crate::source::taildir::cursor::Piece;

/// The least time between two syncs, so that a busy log does not keep the disk busy too.
const SYNC_INTERVAL: Duration = Duration::from_millis(10);
/// Each file that has waited adds so much, since each adds a record to the journal.
const SYNC_INTERVAL_PER_FILE: Duration = Duration::from_micros(100);
const MAX_SYNC_INTERVAL: Duration = Duration::from_millis(100);
/// Of the pieces that wait for one sync. Further ones are read again.
const MAX_WAITING_BYTES: usize = 16 << 20;

impl Reader<'_> {
    /// For a reserved piece of the current file. Gives nothing if the file is to wait until the others have had a
    /// turn, which it does only once.
    pub(super) fn with_origins(&mut self, mut piece: Piece, has_waited: bool) -> Option<Piece> {
        let file = self.files.get_mut(&self.current?)?;
        if file.input.coverage(piece.end) == Coverage::Unsynced {
            // The rest of a rotated file must stay ahead of its successor.
            let is_urgent = file.is_draining();
            if !has_waited && !is_urgent && !self.ready.is_empty() {
                self.sync_round.files += 1;
                self.sync_round.bytes += piece.cut.consumed;
                file.awaits_sync = true;
                file.cursor.held = Some(piece).filter(|_| self.sync_round.bytes <= MAX_WAITING_BYTES);
                return None;
            }
            self.sync_journal(is_urgent);
        }
        self.files.get(&self.current?)?.set_origins(&mut piece);
        Some(piece)
    }

    fn sync_journal(&mut self, is_urgent: bool) {
        let SyncRound { files, earliest_sync, .. } = self.sync_round;
        let do_all_wait = self.ready.iter().all(|id| self.files.get(id).is_none_or(|file| file.awaits_sync));
        if let Some(earliest) = earliest_sync.filter(|_| do_all_wait && !is_urgent) {
            std::thread::sleep(earliest.saturating_duration_since(Instant::now()));
        }
        let interval = (SYNC_INTERVAL + SYNC_INTERVAL_PER_FILE * files).min(MAX_SYNC_INTERVAL);
        self.sync_round =
            SyncRound { earliest_sync: Some(Instant::now() + interval), ..SyncRound::default() };
        self.positions.inputs().sync_journal();
    }
}
