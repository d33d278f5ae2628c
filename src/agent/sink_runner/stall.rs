//! For a sink whose order matters: a rejected event stays at the head of its channel.

use std::time::Instant;

use super::{Session, SinkRunner, Stall};
use crate::channel::Lease;
use crate::fault::{Fault, FaultKind};
use crate::sink::{Outcome, Rejection};

impl SinkRunner {
    /// Has the first rejected event served again, with all that is behind it. That includes what the target has
    /// stored, which would otherwise end up before it.
    pub(super) fn stall_at_rejection(
        &self,
        session: &mut Session,
        lease: &Lease,
        sent_at: Instant,
        mut outcome: Outcome,
    ) -> Outcome {
        if let Some(stall) = session.stall.as_ref().filter(|stall| sent_at <= stall.since) {
            return Err(stall.fault.clone()).into();
        }
        let rejected = std::mem::take(&mut outcome.rejected);
        let Some(Rejection { index, reason, .. }) = rejected.into_iter().next() else { return outcome };
        let (unsent, fault) = outcome.retry.unzip();
        let mut unsent = unsent.unwrap_or_default();
        let fault = match fault {
            // An earlier event is at the head, and must not be the one that is skipped.
            Some(fault) if unsent.iter().any(|range| range.start < index) => fault,
            _ => {
                let event = lease.describe(index).unwrap_or_else(|| "an event".into());
                if session.stall.is_none() {
                    let channel = self.channel.name();
                    self.probe.warn(&format!(
                        "holds back all behind {event}; fix the cause and restart, or skip it into the dirty log \
                         with `flumen ctl skip {channel} --yes`"
                    ));
                }
                let operation = format!("deliver {event} to");
                Fault::because(&operation, self.plan.target(), reason).of_kind(FaultKind::Rejected)
            }
        };
        session.stall = Some(Stall { since: Instant::now(), fault: fault.clone() });
        unsent.push(index..usize::MAX);
        Outcome { retry: Some((unsent, fault)), ..outcome }
    }
}
