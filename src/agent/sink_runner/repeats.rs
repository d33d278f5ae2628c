//! Keeps from a sink the events that its target has already.

use super::SinkRunner;
use crate::channel::{Fate, Lease};
use crate::sink::Sink;

impl SinkRunner {
    /// Settles the repeats, and returns the other events. That may be none.
    pub(super) fn hold_back_repeats(&self, sink: &dyn Sink, mut lease: Lease) -> Lease {
        let Some(ledger) = sink.ledger() else { return lease };
        let ranges = ledger.lock().repeats(&lease.batch());
        if ranges.is_empty() {
            return lease;
        }
        let mut new = lease.split_front(0);
        let mut repeats = lease.split_front(0);
        let mut index = 0;
        for range in ranges {
            new.append(lease.split_front(range.start - index));
            repeats.append(lease.split_front(range.len()));
            index = range.end;
        }
        new.append(lease);
        self.probe.succeeded(|_| {});
        repeats.settle(Fate::Repeat);
        new
    }
}
