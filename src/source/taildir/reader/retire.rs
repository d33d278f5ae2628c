//! Closes quiet files, and lets go of those that have left and are done with.

use super::{ROTATION_GRACE, Reader};
use crate::checkpoint::CheckpointStore;
use crate::fault::Fault;
use crate::source::taildir::file::{Identity, TailedFile};
use crate::source::taildir::saved::Check;
use crate::status::Probe;
use crate::text::{self, counted};

impl Reader<'_> {
    /// Tells whether any file is still on its way out.
    pub(super) fn retire(&mut self) -> bool {
        let (idle_timeout, probe) = (self.plan.settings.idle_timeout.0, &self.context.probe);
        let mut any_departing = false;
        let mut finished = Vec::new();
        self.files.retain(|&id, file| {
            let quiet = file.last_activity.elapsed();
            let is_known = file.identity == Identity::Known;
            // A read closes a file that has left, unless the file cannot be read.
            let is_stuck = file.fault.is_raised() || (!is_known && file.location.is_some());
            if quiet >= idle_timeout && !file.is_queued && (!file.departed || is_stuck) {
                file.handle = None;
            }
            if !file.departed {
                return true;
            }
            let has_more = file.unread_bytes() > 0 || (!is_known && file.size() > 0);
            let is_within_reach = file.handle.is_some() || (file.location.is_some() && has_more);
            any_departing |= is_within_reach;
            if quiet < ROTATION_GRACE || is_within_reach || file.is_queued {
                if quiet >= ROTATION_GRACE && !file.fault.is_raised() {
                    finished.push(id);
                }
                return true;
            }
            // What it held back is all that can be had of it.
            self.detached.extend(file.give_up_held());
            let may_grow = file.location.is_some() && quiet < idle_timeout;
            if file.location.is_none() && is_known {
                count_loss(probe, file, "it went away");
            }
            if may_grow || !file.input.lock().is_settled() {
                return true;
            }
            if let Some(check) = Check::of(&file.input).filter(|_| is_known && !file.is_deleted) {
                self.positions.remember_absent(check);
            }
            self.positions.inputs().forget(&id);
            false
        });
        for id in finished {
            self.enqueue(id);
        }
        any_departing
    }
}

/// Counts what is unread, and gives it up. The number of lines follows from the length of those before.
pub(super) fn count_loss(probe: &Probe, file: &mut TailedFile, what_happened: &str) {
    let unread = file.unread_bytes();
    if unread > 0 {
        let lines = (unread / file.cursor.usual_line_bytes as u64).max(1);
        let (bytes, about) = (text::bytes(unread), counted(lines, "line"));
        let cause = format!(
            "{what_happened}, and no copy beside it has the {bytes} that were unread (about {about})"
        );
        probe.lost(lines, Fault::new("finish", file.name().display(), cause));
    }
    file.expected_end = 0;
    file.input.lock().end = Some(file.cursor.mark.offset);
}
