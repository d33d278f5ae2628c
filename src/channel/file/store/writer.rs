//! Syncs whatever puts have gathered since the last sync, and only then acknowledges them.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::{Inbox, RETRY_PAUSE, Shared, Spill, Tuning, WINDOW_BYTES};
use crate::channel::Receipt;
use crate::channel::file::log::Log;
use crate::channel::queue::Load;
use crate::event::Batch;
use crate::fault::{Fault, FaultKind};
use crate::status::Phase;
use crate::text::{self, counted};

/// Ends when the channel is closing and every put is stored.
pub fn run(shared: &Shared, log: &Log) {
    let mut writer =
        Writer { shared, log, standing: None, is_spilling: false, next_space_check: Instant::now() };
    loop {
        let tuning = shared.inbox.lock().tuning;
        writer.check_space(tuning);
        let mut inbox = shared.inbox.lock();
        shared.wake_writer.wait_while_for(
            &mut inbox,
            |inbox| inbox.puts.is_empty() && !inbox.is_closing,
            RETRY_PAUSE * 2,
        );
        if inbox.puts.is_empty() {
            if inbox.is_closing {
                return;
            }
            continue;
        }
        if let Some(spill) = inbox.tuning.spill {
            let wait = if writer.is_spilling { Duration::ZERO } else { spill.wait };
            let lacks_memory = |inbox: &mut Inbox| !writer.fits_in_memory(&inbox.puts[0].0, spill);
            shared.wake_writer.wait_while_for(
                &mut inbox,
                |inbox| lacks_memory(inbox) && !inbox.is_closing,
                wait,
            );
            writer.is_spilling = lacks_memory(&mut inbox);
            if !writer.is_spilling {
                let (batch, receipt) = inbox.puts.pop_front().expect("seen above");
                drop(inbox);
                shared.queue.store_in_memory(batch, receipt);
                continue;
            }
        }
        let puts = inbox.puts.drain(..).collect();
        drop(inbox);
        writer.store(puts);
    }
}

struct Writer<'a> {
    shared: &'a Shared,
    log: &'a Log,
    standing: Option<Fault>,
    is_spilling: bool,
    next_space_check: Instant,
}

impl Writer<'_> {
    /// Memory may be used only when nothing older waits on disk, which keeps the order.
    fn fits_in_memory(&self, batch: &Batch, spill: Spill) -> bool {
        let (used, load) = (self.shared.queue.volatile(), Load::of(batch));
        let must_be_free =
            if self.is_spilling { spill.events / 100 * u64::from(spill.resume_percent) } else { 0 };
        let fits = used.events + load.events.max(must_be_free) <= spill.events
            && used.bytes + load.bytes <= spill.bytes;
        fits && self.shared.queue.supply().1 == 0
    }

    /// Closes the channel to new puts while no disk has its reserve. Those already admitted are
    /// still written, which is what the reserve is for.
    fn check_space(&mut self, tuning: Tuning) {
        let low = self.log.most_free().filter(|(_, free)| *free < tuning.reserved_bytes);
        if low.is_some() && Instant::now() < self.next_space_check {
            return;
        }
        let fault = low.map(|(directory, free)| {
            let (free, reserve) = (text::bytes(free), text::bytes(tuning.reserved_bytes));
            let cause = format!("the disk has {free} free, which is below minimumRequiredSpace ({reserve})");
            self.next_space_check = Instant::now() + RETRY_PAUSE;
            Fault::new("write to", directory.display(), cause).of_kind(FaultKind::DiskFull)
        });
        self.shared.queue.set_accepting(fault.is_none());
        self.shared.report(&mut self.standing, fault.map_or(Ok(()), Err));
    }

    fn store(&mut self, puts: Vec<(Batch, Option<Receipt>)>) {
        let Shared { queue, probe, .. } = self.shared;
        let time = Timestamp::now();
        let Some(mut position) = self.append_until_done(&puts, time) else {
            let events = puts.iter().map(|(batch, _)| batch.len() as u64).sum();
            return tracing::error!(
                "{probe} closed before it could store {}, none of them acknowledged",
                counted(events, "event")
            );
        };
        // If this fails the maintenance thread will say so, and nothing depends on it but the count of a later loss.
        let _ = self.log.save_progress();

        // When the sinks keep up, events go from here to them and are never read back.
        let mut reader = self.shared.reader.try_lock();
        if !matches!(queue.supply(), (..WINDOW_BYTES, 0)) {
            reader = None;
        }
        let (batches, receipts): (Vec<_>, Vec<_>) = puts.into_iter().unzip();
        queue.store_on_disk(batches.iter().map(Load::of).sum());
        for receipt in receipts.into_iter().flatten() {
            receipt.resolve();
        }
        let Some(mut reader) = reader else { return self.shared.ask_for_refill() };
        reader.skip_to(self.log.end());
        for batch in batches {
            let first = position;
            position += batch.len() as u64;
            queue.publish(first, batch, time);
        }
    }

    /// Returns `None` if the channel is closed first.
    fn append_until_done(&mut self, puts: &[(Batch, Option<Receipt>)], time: Timestamp) -> Option<u64> {
        let Shared { queue, probe, inbox, .. } = self.shared;
        loop {
            let room = inbox.lock().tuning.room();
            probe.enter(Phase::Syncing);
            let appended = self.log.append(puts.iter().map(|(batch, _)| batch), time, room);
            probe.enter(Phase::Running);
            match appended {
                Ok(position) => {
                    probe.succeeded(|_| {});
                    return Some(position);
                }
                Err(fault) => {
                    queue.set_accepting(false);
                    self.shared.report(&mut self.standing, Err(fault));
                }
            }
            self.shared.pause().then_some(())?;
        }
    }
}
