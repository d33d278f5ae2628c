//! Syncs whatever puts have gathered since the last sync, less their repeats, and only then acknowledges them.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::repair::Repair;
use super::shared::{Inbox, Put, Shared, Spill, WINDOW_BYTES};
use crate::channel::entry::Load;
use crate::channel::file::log::{Appended, Log, OriginPolicy};
use crate::event::{Batch, Places};
use crate::fault::{Fault, FaultKind};
use crate::retry::Backoff;
use crate::status::{FaultHandle, Phase};
use crate::text;

/// Between looks at the free space while no put comes.
const SPACE_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Ends when the channel is closing. Puts that could not be stored by then stay in the inbox.
pub fn run(shared: &Shared, log: &Log, repair: &mut Repair) {
    let fault = shared.probe.fault_handle();
    let mut writer = Writer { shared, log, fault, is_spilling: false, next_space_check: Instant::now() };
    loop {
        repair.run_if_due();
        let reserved_bytes = shared.inbox.lock().tuning.segments.reserved_bytes;
        writer.check_space(reserved_bytes);
        let mut inbox = shared.inbox.lock();
        let is_idle = |inbox: &mut Inbox| inbox.puts.is_empty() && !inbox.is_closing;
        shared.wake_writer.wait_while_for(&mut inbox, is_idle, SPACE_CHECK_INTERVAL);
        if inbox.puts.is_empty() {
            if inbox.is_closing {
                return;
            }
            continue;
        }
        if let Some(spill) = inbox.tuning.spill {
            let wait = if writer.is_spilling { Duration::ZERO } else { spill.wait };
            let lacks_memory = |inbox: &mut Inbox| !writer.fits_in_memory(&inbox.puts[0].batch, spill);
            let must_wait = |inbox: &mut Inbox| lacks_memory(inbox) && !inbox.is_closing;
            shared.wake_writer.wait_while_for(&mut inbox, must_wait, wait);
            writer.is_spilling = lacks_memory(&mut inbox);
            if !writer.is_spilling {
                let Put { mut batch, receipt } = inbox.puts.pop_front().expect("seen above");
                drop(inbox);
                // A crash would serve spilled events again, and this batch's floor may be past them.
                if log.floor() < log.end().position {
                    batch.clear_floors();
                }
                shared.queue.store_in_memory(batch, receipt);
                continue;
            }
        }
        let puts: Vec<_> = inbox.puts.drain(..).collect();
        drop(inbox);
        let time = Timestamp::now();
        let Some(stored) = writer.append_until_done(&puts, time, repair) else {
            let mut inbox = shared.inbox.lock();
            inbox.puts = puts.into_iter().chain(inbox.puts.drain(..)).collect();
            return;
        };
        writer.hand_over(puts, stored, time);
    }
}

/// The new events of a put, with the origins under which they are served.
struct StoredPut {
    position: u64,
    batch: Batch,
}

struct Writer<'a> {
    shared: &'a Shared,
    log: &'a Log,
    fault: FaultHandle,
    is_spilling: bool,
    next_space_check: Instant,
}

impl Writer<'_> {
    /// Memory may be used only when nothing older waits on disk, which keeps the order, also over a stop.
    fn fits_in_memory(&self, batch: &Batch, spill: Spill) -> bool {
        let used = self.shared.queue.unlogged();
        let load = Load::of(batch);
        let must_be_free =
            if self.is_spilling { spill.events / 100 * u64::from(spill.resume_percent) } else { 0 };
        let fits = used.events + load.events.max(must_be_free) <= spill.events
            && used.bytes + load.bytes <= spill.bytes;
        fits && !self.shared.queue.has_logged_backlog()
    }

    /// Closes the channel to new puts while no disk has its reserve. Those already admitted are
    /// still written, which is what the reserve is for.
    fn check_space(&mut self, reserved_bytes: u64) {
        let low = self.log.most_free().filter(|(_, free)| *free < reserved_bytes);
        self.shared.queue.set_accepting(low.is_none() && self.shared.holds_directories());
        let Some((directory, free)) = low else { return self.fault.clear() };
        if Instant::now() >= self.next_space_check {
            self.next_space_check = Instant::now() + SPACE_CHECK_INTERVAL;
            let free = text::bytes(free);
            let reserve = text::bytes(reserved_bytes);
            let cause = format!("the disk has {free} free, which is below minimumRequiredSpace ({reserve})");
            self.shared.probe.count(|counters| counters.put_errors += 1);
            self.fault.raise(Fault::new("write to", directory.display(), cause).of_kind(FaultKind::DiskFull));
        }
    }

    /// Acknowledges the puts, and passes what was stored of them to the queue.
    fn hand_over(&self, puts: Vec<Put>, stored: Vec<StoredPut>, time: Timestamp) {
        let queue = &self.shared.queue;
        // If this fails the maintenance thread will say so, and nothing depends on it but the count of a later loss.
        let _ = self.log.save_progress();
        if self.log.is_snapshot_due() {
            self.shared.ask_for_save();
        }

        // When the sinks keep up, events go from here to them and are never read back.
        let mut reader = self.shared.reader.try_lock();
        if !matches!(queue.supply(), (..WINDOW_BYTES, 0)) {
            reader = None;
        }
        let reserved: Load = puts.iter().map(|put| Load::of(&put.batch)).sum();
        let events = stored.iter().map(|stored| stored.batch.len() as u64).sum();
        if events < reserved.events {
            queue.hold_back(Load { events: reserved.events - events, bytes: 0 });
        }
        queue.store_on_disk(Load { events, ..reserved });
        for receipt in puts.into_iter().filter_map(|put| put.receipt) {
            receipt.resolve();
        }
        let Some(mut reader) = reader else { return self.shared.ask_for_refill() };
        reader.skip_to(self.log.end());
        for StoredPut { position, batch } in stored {
            queue.publish(position, batch, time);
        }
    }

    /// Appends what is new of the puts.
    fn append(&self, puts: &[Put], time: Timestamp) -> Result<Vec<StoredPut>, Fault> {
        let tuning = self.shared.inbox.lock().tuning;
        let policy = tuning.origin_policy();
        let mut batches = Vec::from_iter(puts.iter().map(|put| put.batch.clone()));
        match policy {
            OriginPolicy::Replace => batches = self.log.without_repeats(&batches),
            // The sender's floor is about to move past them, and a crash may have us send them again.
            OriginPolicy::Keep => {
                for batch in &mut batches {
                    batch.clear_floors();
                }
            }
        }
        batches.retain(|batch| !batch.is_empty());
        if batches.is_empty() {
            return Ok(Vec::new());
        }
        let Appended { stream, mut position } =
            self.log.append(batches.iter(), time, tuning.segments, policy)?;
        let floor = self.log.floor();
        let mut stored = Vec::new();
        for mut batch in batches {
            match policy {
                OriginPolicy::Replace => batch.set_origin(stream, floor, Places::Counted(position)),
                OriginPolicy::Keep => batch.fill_origins(stream, floor, position),
            }
            let events = batch.len() as u64;
            stored.push(StoredPut { position, batch });
            position += events;
        }
        Ok(stored)
    }

    /// Returns `None` if the channel is closed first.
    fn append_until_done(
        &mut self,
        puts: &[Put],
        time: Timestamp,
        repair: &mut Repair,
    ) -> Option<Vec<StoredPut>> {
        let Shared { queue, probe, .. } = self.shared;
        let mut backoff = Backoff::default();
        loop {
            if backoff.failures() > 0 || !self.log.can_go_on_appending() {
                repair.run();
            }
            // If they are not held, the repair's fault says why.
            if self.shared.holds_directories() {
                probe.enter(Phase::Syncing);
                let appended = self.append(puts, time);
                probe.enter(Phase::Running);
                match appended {
                    Ok(stored) => {
                        probe.succeeded(|_| {});
                        return Some(stored);
                    }
                    Err(fault) => self.fault.raise(fault),
                }
            }
            queue.set_accepting(false);
            probe.count(|counters| counters.put_errors += 1);
            if !self.shared.sleep(backoff.next_delay()) {
                return None;
            }
        }
    }
}
