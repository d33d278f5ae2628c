//! Takes up and gives back the partitions that the group assigns.

use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::consumer::{Consumer, RebalanceProtocol};

use super::{POLL, Session};
use crate::fault::Fault;
use crate::kafka_consumer::client::{Key, Notice, list};
use crate::kafka_consumer::starts::Finder;
use crate::text::counted;

/// How long a rebalance waits for events on their way. The next member repeats any that take longer.
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(2);

impl Session<'_> {
    pub(super) fn act_on_notices(&mut self) -> Result<(), Fault> {
        let notices = std::mem::take(&mut *self.client.context().notices.lock());
        let mut result = Ok(());
        for notice in notices {
            let acted = match notice {
                Notice::Assigned(keys) => self.on_assigned(&keys),
                Notice::Revoked(keys) => self.on_revoked(&keys),
                Notice::OutOfRange(message) => {
                    self.gatherer.has_left_range = true;
                    self.shared
                        .probe
                        .warn(&format!("found an offset that the broker no longer has: {message}"));
                    Ok(())
                }
            };
            result = result.and(acted);
        }
        result
    }

    fn is_cooperative(&self) -> bool {
        matches!(self.client.rebalance_protocol(), RebalanceProtocol::Cooperative)
    }

    fn on_assigned(&mut self, keys: &[Key]) -> Result<(), Fault> {
        let shared = self.shared;
        let resumed = self.set_paused(false);
        let _offsets = shared.offsets_lock.lock();
        let settings = &self.subscription.client;
        // The inputs hear only of an assignment that is taken, or it would forget what is yet to commit.
        let found = match self.is_leaving {
            true => Ok(None),
            false => Finder { shared, connection: self.connection, settings }.find(keys),
        };
        let held = found.map(|starts| starts.map(|starts| shared.partitions.hold(starts)));
        // librdkafka waits for an answer, even if that is to take nothing.
        let offsets = held.iter().flatten().flatten();
        let starts =
            list(offsets.map(|(key, offset)| (key, offset.map_or(Offset::Beginning, Offset::Offset))));
        let assigned = if self.is_cooperative() {
            self.client.incremental_assign(&starts)
        } else {
            self.client.assign(&starts)
        };
        let held = resumed.and(held)?;
        assigned.map_err(|error| self.fault("join", &error))?;
        let Some(offsets) = held else {
            // The group takes these partitions to be ours, so it must hear that we have left.
            if !self.is_leaving {
                shared.end_session(|_| {});
            }
            return Ok(());
        };
        for (key, offset) in offsets {
            self.gatherer.assign(key, offset);
        }
        shared.state.lock().is_assigned = true;
        if !keys.is_empty() {
            shared.group_fault.clear();
        }
        // The group knows where each partition starts, and in which topic, before any is read.
        if let Err(fault) = shared.commit(self.connection) {
            shared.group_fault.raise(fault);
        }
        let count = counted(shared.partitions.held().len() as u64, "partition");
        shared.probe.announce(format_args!("holds {count} in {}", shared.group));
        Ok(())
    }

    fn on_revoked(&mut self, keys: &[Key]) -> Result<(), Fault> {
        // librdkafka would remember the pause if a partition came back.
        let resumed = self.set_paused(false);
        let shared = self.shared;
        let began = Instant::now();
        let is_ours = !self.client.assignment_lost();
        if !self.is_cooperative() {
            shared.state.lock().fetched.clear();
            self.offset_fault.clear();
        }
        if !self.is_cooperative() || !is_ours {
            shared.state.lock().is_assigned = false;
        }
        for key in keys {
            self.gatherer.revoke(key);
        }
        while is_ours
            && !self.is_leaving
            && !shared.partitions.are_held_settled()
            && began.elapsed() < HANDOVER_TIMEOUT
        {
            std::thread::sleep(POLL / 10);
        }
        let _offsets = shared.offsets_lock.lock();
        if is_ours && let Err(fault) = shared.commit(self.connection) {
            shared.group_fault.raise(fault);
        }
        shared.partitions.release(|key| keys.contains(key));
        let unassigned = match self.is_cooperative() {
            true => self.client.incremental_unassign(&list(keys.iter().map(|key| (key, Offset::Invalid)))),
            false => self.client.unassign(),
        };
        resumed.and(unassigned.map_err(|error| self.fault("leave", &error)))
    }

    pub(super) fn leave(&mut self) {
        self.shared.state.lock().connection = None;
        self.is_leaving = true;
        if self.client.close_queue().is_ok() {
            while !self.client.closed() {
                // Whatever fails now, the next session or the next member reads again.
                let _ = self.act_on_notices();
                self.client.poll(POLL / 10);
            }
        }
        self.shared.partitions.release(|_| true);
        self.shared.state.lock().is_assigned = false;
        self.shared.probe.count(|counters| counters.connections_closed += 1);
    }
}
