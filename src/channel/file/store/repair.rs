//! Puts a channel right whose files were deleted, moved or replaced under it.
//!
//! Directories are made and locked again. Of a segment that is gone, the events that are in memory are written anew
//! at the end of the log, and the others are counted as lost.

use std::ops::Range;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::shared::Shared;
use crate::channel::entry::Entry;
use crate::channel::file::lock::Locks;
use crate::channel::file::log::Log;
use crate::fault::Fault;
use crate::status::FaultHandle;
use crate::text::counted;

/// Between looks at the files, unless there are so many that looking would take over 1% of the time.
const INTERVAL: Duration = Duration::from_secs(1);

/// Runs on the thread that appends.
pub struct Repair<'a> {
    shared: &'a Shared,
    log: &'a Log,
    locks: &'a mut Locks,
    fault: FaultHandle,
    /// Positions whose segment is gone, and whose events are in memory.
    in_memory_alone: Vec<Range<u64>>,
    next_look: Instant,
}

impl<'a> Repair<'a> {
    pub fn new(shared: &'a Shared, log: &'a Log, locks: &'a mut Locks) -> Self {
        let fault = shared.probe.fault_handle();
        Self { shared, log, locks, fault, in_memory_alone: Vec::new(), next_look: Instant::now() }
    }

    pub fn run_if_due(&mut self) {
        if Instant::now() >= self.next_look {
            self.run();
        }
    }

    pub fn run(&mut self) {
        let started = Instant::now();
        self.give_up_missing_segments();
        let rest = if self.in_memory_alone.is_empty() { started.elapsed() * 100 } else { Duration::ZERO };
        self.next_look = started + rest.clamp(INTERVAL, INTERVAL * 60);
        let repaired = self.hold_directories().and_then(|()| self.write_again());
        self.fault.set(repaired);
    }

    /// The last run. What is then still in memory alone is left for the stop to save.
    pub fn finish(mut self) {
        self.run();
        let entries = self.shared.queue.lease_logged(&self.in_memory_alone);
        self.log.settle(&Vec::from_iter(entries.iter().filter_map(Entry::positions)));
        self.shared.queue.keep_unlogged(entries);
    }

    fn give_up_missing_segments(&mut self) {
        let Shared { queue, probe, reader, .. } = self.shared;
        let broken = self.log.end_broken_segment();
        let mut segments = self.log.missing_segments();
        segments.extend(broken.filter(|broken| !segments.contains(broken)));
        for segment in segments {
            let mut reader = reader.lock();
            let Some(given_up) = self.log.give_up(&segment, &mut reader) else { continue };
            if let Some(loss) = given_up.loss {
                queue.lose(loss.lost);
                tracing::error!("{probe} {loss}");
                self.shared.ask_for_save();
            }
            let in_memory = self.log.unsettled(&given_up.given_out);
            if in_memory > 0 {
                let (path, events) = (given_up.path.display(), counted(in_memory, "event"));
                probe.warn(&format!(
                    "finds {path} gone or cut short, and writes {events} of it again from memory"
                ));
                self.in_memory_alone.push(given_up.given_out);
            }
        }
    }

    fn hold_directories(&mut self) -> Result<(), Fault> {
        let Shared { layout, probe, holds_directories, .. } = self.shared;
        if let Some(directory) = self.locks.first_lost()
            && holds_directories.swap(false, Ordering::Relaxed)
        {
            probe.warn(&format!("finds {} deleted or replaced, and takes it anew", directory.display()));
        }
        if !self.shared.holds_directories() {
            self.locks.renew(layout)?;
            self.log.check_directories()?;
            holds_directories.store(true, Ordering::Relaxed);
            self.shared.ask_for_save();
        }
        if self.log.drop_stale_progress() {
            self.shared.ask_for_save();
        }
        Ok(())
    }

    /// Events that are out with a sink are left for a later run, by when they are settled or given back.
    fn write_again(&mut self) -> Result<(), Fault> {
        self.in_memory_alone.retain(|positions| self.log.unsettled(positions) > 0);
        if self.in_memory_alone.is_empty() {
            return Ok(());
        }
        let Shared { queue, inbox, .. } = self.shared;
        let entries = queue.lease_logged(&self.in_memory_alone);
        let Some(oldest) = entries.first() else { return Ok(()) };
        let tuning = inbox.lock().tuning;
        let batches = entries.iter().map(|entry| &entry.batch);
        if let Err(fault) = self.log.append(batches, oldest.since, tuning.segments, tuning.origin_policy()) {
            queue.give_back(entries);
            return Err(fault);
        }
        self.log.settle(&Vec::from_iter(entries.iter().filter_map(Entry::positions)));
        queue.unpublish(entries);
        self.shared.ask_for_save();
        self.shared.ask_for_refill();
        Ok(())
    }
}
