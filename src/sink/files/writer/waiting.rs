//! How the writer waits for files that were left open, since they may have events that it is about to write.

use std::io;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::Writer;
use crate::event::Batch;
use crate::fault::Fault;
use crate::sink::files::plan::Shared;
use crate::text;

/// After so long, waiting for the recovery of a file shows as a fault.
const QUIET_WAIT: Duration = Duration::from_secs(15);

impl Writer {
    /// For when it opens. An earlier writer must have ended, and the last file of a series must be recovered.
    pub(super) fn await_earlier_files(&mut self, is_cancelled: &dyn Fn() -> bool) -> io::Result<()> {
        let (shared, recovery) = (self.shared.clone(), self.recovery.clone());
        let (doubts, journal) = (&shared.origins.doubts, &shared.journal.directory);
        self.await_recovery(is_cancelled, |is_over| {
            let is_alone = doubts.await_former_writers(journal, is_over);
            recovery.wake();
            is_alone && doubts.await_series(journal, is_over)
        })?;
        doubts.await_quick_recovery(journal, is_cancelled);
        Ok(())
    }

    /// Waits for files that were left open, but not for ever. `wait` tells whether they were recovered in time.
    fn await_recovery(
        &mut self,
        is_cancelled: &dyn Fn() -> bool,
        wait: impl FnOnce(&dyn Fn() -> bool) -> bool,
    ) -> io::Result<()> {
        let Shared { plan, probe, journal, origins, .. } = &*self.shared;
        let started = Instant::now();
        let since = self.waiting_since.unwrap_or(started);
        let deadline = since + plan.limits.recovery_wait;
        let files_before = origins.doubts.count_in(&journal.directory);
        let is_recovered = wait(&|| is_cancelled() || Instant::now() >= deadline.min(started + QUIET_WAIT));
        let files_left = origins.doubts.count_in(&journal.directory);
        // Thousands of files take their time.
        let has_progressed = files_left < files_before;
        if is_recovered {
            self.waiting_since.take_if(|_| has_progressed || files_left == 0);
            return Ok(());
        }
        let limit = text::duration(plan.limits.recovery_wait);
        if has_progressed || Instant::now() < deadline {
            self.waiting_since = (!has_progressed).then_some(since);
            return Err(io::Error::other(format!(
                "a file that was left open is not recovered yet; the sink waits up to {limit}, so as to repeat nothing"
            )));
        }
        origins.doubts.give_up(&journal.directory);
        probe.warn(&format!(
            "has waited {limit} for a file that was left open, and may now repeat its last events"
        ));
        self.waiting_since = None;
        Ok(())
    }

    /// Waits while a file that this sink has left open may have any of these events. A long wait becomes the fault.
    pub(super) fn await_own_files(&mut self, events: &Batch, is_cancelled: &dyn Fn() -> bool) {
        if self.target.is_none() || self.fault.is_some() || !events.has_origins() {
            return;
        }
        let shared = self.shared.clone();
        let waited = self.await_recovery(is_cancelled, |is_over| {
            shared.origins.doubts.await_own_events(&shared.journal.directory, events, is_over)
        });
        if let Err(error) = waited {
            self.fault = Some(Fault::io("write to", &shared.plan.target, &error));
            self.syncer.wait();
        }
    }

    /// The runner has held back what was known when it sent these events. Another sink may have left a file since.
    pub(super) fn late_repeats(&self, events: &Batch, is_cancelled: &dyn Fn() -> bool) -> Vec<Range<usize>> {
        let Shared { probe, origins, .. } = &*self.shared;
        if !events.has_origins() {
            return Vec::new();
        }
        if !origins.doubts.await_events(events, is_cancelled) {
            probe.warn("may repeat events of a file that another sink has left open and not recovered");
        }
        origins.ledger.lock().repeats(events)
    }
}
