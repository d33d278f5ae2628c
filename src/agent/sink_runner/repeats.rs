//! Keeps from a sink the events that its target has already.

use super::SinkRunner;
use crate::channel::{Fate, Lease};
use crate::sink::Sink;

impl SinkRunner {
    /// Settles the repeats, and leaves the other events in the lease. There may be none.
    pub(super) fn hold_back_repeats(&self, sink: &dyn Sink, lease: &mut Lease) {
        let Some(ledger) = sink.ledger() else { return };
        let ranges = ledger.lock().repeats(&lease.batch());
        if ranges.is_empty() {
            return;
        }
        let mut new = lease.split_front(0);
        let mut repeats = lease.split_front(0);
        let mut index = 0;
        for range in ranges {
            new.append(lease.split_front(range.start - index));
            repeats.append(lease.split_front(range.len()));
            index = range.end;
        }
        let rest = std::mem::replace(lease, new);
        lease.append(rest);
        self.settle_as_repeats(repeats);
    }

    pub(super) fn settle_as_repeats(&self, lease: Lease) {
        self.probe.succeeded(|_| {});
        lease.settle(Fate::Repeat);
    }
}
