//! Feeds the queue from the backlog, saves what has been settled, and gives its space back.

use std::time::{Duration, Instant};

use super::{Inbox, RETRY_PAUSE, Shared, WINDOW_BYTES};
use crate::channel::file::log::{Damage, Log, Read};
use crate::fault::Fault;

/// A kill repeats what was delivered within about this long.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(10);
/// After this long with nothing settled, the segment being written is deleted if it is spent.
const IDLE_TIME: Duration = Duration::from_secs(1);
/// Unless it is smaller than this, or a trickle would make a new file for every event.
const WORTH_RECLAIMING_BYTES: u64 = 256 << 10;

pub fn run(shared: &Shared, log: &Log) {
    let mut maintenance = Maintenance { shared, log, unkept: None };
    let (mut read_fault, mut save_fault) = (None, None);
    let start = Instant::now();
    // Chores that are due at some time. What a restart found spent is reclaimed at once.
    let (mut refill_at, mut save_at, mut quiet_at) = (None, None, Some(start));
    let (mut last_save, mut checkpoint_at) = (start, None);
    loop {
        let mut inbox = shared.inbox.lock();
        let next = [refill_at, save_at, quiet_at, checkpoint_at].into_iter().flatten().min();
        let is_idle = |inbox: &mut Inbox| {
            !(inbox.is_closing || inbox.wants_refill || (inbox.has_new_progress && save_at.is_none()))
        };
        match next {
            Some(at) => drop(shared.wake_maintenance.wait_while_until(&mut inbox, is_idle, at)),
            None => shared.wake_maintenance.wait_while(&mut inbox, is_idle),
        }
        if inbox.is_closing {
            return;
        }
        let now = Instant::now();
        let is_due = |at: &mut Option<Instant>| at.take_if(|at| *at <= now).is_some();
        if inbox.has_new_progress {
            save_at.get_or_insert(last_save + PROGRESS_INTERVAL);
            checkpoint_at.get_or_insert(now + inbox.tuning.checkpoint_interval);
            quiet_at = Some(now + IDLE_TIME);
        }
        let wants_refill = std::mem::take(&mut inbox.wants_refill);
        let should_save = is_due(&mut save_at);
        inbox.has_new_progress &= !should_save;
        drop(inbox);

        if is_due(&mut refill_at) || (wants_refill && refill_at.is_none()) {
            shared.report(&mut read_fault, maintenance.refill());
            refill_at = read_fault.is_some().then(|| now + RETRY_PAUSE);
        }
        let (should_checkpoint, is_quiet) = (is_due(&mut checkpoint_at), is_due(&mut quiet_at));
        if should_save || should_checkpoint || is_quiet {
            let saved = if should_checkpoint || save_fault.is_some() {
                log.save_checkpoint()
            } else {
                log.save_progress()
            };
            let reclaimed = log.reclaim(is_quiet.then_some(WORTH_RECLAIMING_BYTES));
            shared.report(&mut save_fault, saved.and(reclaimed));
            last_save = if save_fault.is_some() { now + RETRY_PAUSE } else { now };
            save_at = save_at.or(save_fault.is_some().then_some(last_save));
        }
    }
}

struct Maintenance<'a> {
    shared: &'a Shared,
    log: &'a Log,
    /// Damage that was found, and could not yet be copied aside.
    unkept: Option<Damage>,
}

impl Maintenance<'_> {
    fn refill(&mut self) -> Result<(), Fault> {
        let Shared { queue, probe, reader, inbox, .. } = self.shared;
        let mut reader = reader.lock();
        loop {
            if let Some(damage) = &mut self.unkept {
                self.log.keep_aside(damage)?;
                queue.lose(damage.lost);
                tracing::error!("{probe} {damage}");
                self.unkept = None;
                inbox.lock().has_new_progress = true;
            }
            // Only what the accounts know of is read: the writer may have synced more, and not yet told them.
            let (ready_bytes, unpublished) = queue.supply();
            if ready_bytes >= WINDOW_BYTES || unpublished == 0 {
                return Ok(());
            }
            match reader.next(self.log)? {
                Some(Read::Events { position, batch, time }) => queue.publish(position, batch, time),
                Some(Read::Damage(damage)) => self.unkept = Some(damage),
                None => return Ok(()),
            }
        }
    }
}
