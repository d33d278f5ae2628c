//! Feeds the queue from the backlog, saves what has been settled, and gives its space back.

use std::time::{Duration, Instant};

use super::shared::{Inbox, Shared, WINDOW_BYTES};
use crate::channel::file::log::{Damage, Log, Read};
use crate::fault::Fault;
use crate::retry::Backoff;
use crate::status::FaultHandle;

/// A kill repeats what was delivered within about this long.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(10);
/// Once so many events are settled, a checkpoint comes early. That raises the floor, and keeps ledgers downstream small.
const EARLY_CHECKPOINT_EVENTS: u64 = 10_000;
const EARLY_CHECKPOINT_INTERVAL: Duration = Duration::from_secs(1);
/// After this long with nothing settled, the segment being written is deleted if it is spent.
const IDLE_TIME: Duration = Duration::from_secs(1);
/// Unless it is smaller than this, or a trickle would make a new file for every event.
const WORTH_RECLAIMING_BYTES: u64 = 256 << 10;

/// When something is to be done, if it is.
#[derive(Default)]
struct Timer(Option<Instant>);

impl Timer {
    /// It fires once each time that it is set.
    fn fires(&mut self, now: Instant) -> bool {
        self.0.take_if(|at| *at <= now).is_some()
    }
}

/// Raises or clears a task's fault. After a failure it gives the time of the next try.
fn report(result: Result<(), Fault>, fault: &FaultHandle, backoff: &mut Backoff) -> Option<Instant> {
    if fault.set(result).is_some() {
        backoff.reset();
        return None;
    }
    Some(Instant::now() + backoff.next_delay())
}

pub fn run(shared: &Shared, log: &Log) {
    let mut damage = None;
    let read_fault = shared.probe.fault_handle();
    let save_fault = shared.probe.fault_handle();
    let mut read_backoff = Backoff::default();
    // Short, since deleting a spent segment may be what frees a full disk.
    let mut save_backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(1));
    let [mut refill, mut save, mut checkpoint] = <[Timer; 3]>::default();
    let mut earliest_save = Instant::now();
    let mut earliest_checkpoint = Instant::now();
    // What a restart found spent is reclaimed at once.
    let mut quiet = Timer(Some(Instant::now()));
    loop {
        let mut inbox = shared.inbox.lock();
        let next = [refill.0, save.0, quiet.0, checkpoint.0].into_iter().flatten().min();
        let is_idle = |inbox: &mut Inbox| {
            !(inbox.is_closing || inbox.wants_refill || (inbox.has_new_progress && save.0.is_none()))
        };
        match next {
            Some(at) => drop(shared.wake_maintenance.wait_while_until(&mut inbox, is_idle, at)),
            None => shared.wake_maintenance.wait_while(&mut inbox, is_idle),
        }
        if inbox.is_closing {
            return;
        }
        let now = Instant::now();
        if inbox.has_new_progress {
            save.0.get_or_insert(earliest_save);
            checkpoint.0.get_or_insert(now + inbox.tuning.checkpoint_interval);
            quiet.0 = Some(now + IDLE_TIME);
        }
        let wants_refill = std::mem::take(&mut inbox.wants_refill);
        let should_save = save.fires(now);
        inbox.has_new_progress &= !should_save;
        drop(inbox);

        if refill.fires(now) || (wants_refill && refill.0.is_none()) {
            refill.0 = report(refill_queue(shared, log, &mut damage), &read_fault, &mut read_backoff);
            if read_fault.is_raised() {
                shared.probe.count(|counters| counters.take_errors += 1);
            }
        }
        let is_floor_behind = now >= earliest_checkpoint && log.floor_lag() >= EARLY_CHECKPOINT_EVENTS;
        let should_checkpoint = checkpoint.fires(now) || is_floor_behind;
        if should_checkpoint {
            earliest_checkpoint = now + EARLY_CHECKPOINT_INTERVAL;
        }
        let is_quiet = quiet.fires(now);
        if (should_save || should_checkpoint || is_quiet) && shared.holds_directories() {
            let saved = if log.is_snapshot_due() {
                log.save_snapshot()
            } else if should_checkpoint || save_fault.is_raised() {
                log.save_checkpoint()
            } else {
                log.save_progress()
            };
            let reclaimed = log.reclaim(is_quiet.then_some(WORTH_RECLAIMING_BYTES));
            let retry_at = report(saved.and(reclaimed), &save_fault, &mut save_backoff);
            if save_fault.is_raised() {
                shared.probe.count(|counters| counters.checkpoint_errors += 1);
            }
            earliest_save = retry_at.unwrap_or(now + PROGRESS_INTERVAL);
            save.0 = save.0.or(retry_at);
        }
    }
}

/// Reads the backlog into the queue. `damage` holds any that was found and could not yet be copied aside.
fn refill_queue(shared: &Shared, log: &Log, damage: &mut Option<Damage>) -> Result<(), Fault> {
    let Shared { queue, probe, reader, inbox, .. } = shared;
    let mut reader = reader.lock();
    loop {
        if let Some(found) = damage {
            log.keep_aside(found)?;
            queue.lose(found.lost);
            tracing::error!("{probe} {found}");
            *damage = None;
            inbox.lock().has_new_progress = true;
        }
        // Only what the accounts know of is read: the writer may have synced more, and not yet told them.
        let (ready_bytes, unpublished) = queue.supply();
        if ready_bytes >= WINDOW_BYTES || unpublished == 0 {
            return Ok(());
        }
        match reader.next(log)? {
            Some(Read::Events { position, batch, time }) => queue.publish(position, batch, time),
            Some(Read::Damage(found)) => *damage = Some(found),
            None => return Ok(()),
        }
    }
}
