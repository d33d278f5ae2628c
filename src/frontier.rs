//! The position up to which everything that was read from one input is safe.

use std::collections::BTreeMap;

/// Names one put among those from the same input.
#[derive(Clone, Copy, Debug)]
pub struct PutId(u64);

/// Receipts resolve in any order. Neighbours that have resolved are merged, so memory grows with
/// the gaps and not with the puts.
#[derive(Debug)]
pub struct Frontier<P> {
    safe: P,
    first_open: u64,
    next: u64,
    /// Resolved runs beyond the first gap: from a ticket, to the ticket after the run and its end.
    runs: BTreeMap<u64, (u64, P)>,
}

impl<P> Frontier<P> {
    pub fn new(safe: P) -> Self {
        Self { safe, first_open: 0, next: 0, runs: BTreeMap::new() }
    }

    pub fn safe(&self) -> &P {
        &self.safe
    }

    pub fn is_settled(&self) -> bool {
        self.first_open == self.next
    }

    pub fn issue(&mut self) -> PutId {
        self.next += 1;
        PutId(self.next - 1)
    }

    /// The put is safe, and `end` is the position after it.
    pub fn resolve(&mut self, PutId(ticket): PutId, end: P) {
        if ticket < self.first_open {
            return;
        }
        let run = self.runs.remove(&(ticket + 1)).unwrap_or((ticket + 1, end));
        if ticket == self.first_open {
            (self.first_open, self.safe) = run;
        } else if let Some((_, before)) =
            self.runs.range_mut(..ticket).next_back().filter(|(_, run)| run.0 == ticket)
        {
            *before = run;
        } else {
            self.runs.insert(ticket, run);
        }
    }

    /// Starts a new epoch at `position`. Receipts of earlier puts are ignored.
    pub fn reset(&mut self, position: P) {
        *self = Self { safe: position, first_open: self.next, next: self.next, runs: BTreeMap::new() };
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn receipts_of_an_earlier_epoch_are_ignored() {
        let mut frontier = Frontier::new(500);
        let old = frontier.issue();
        frontier.reset(0);
        frontier.resolve(old, 600);
        assert_eq!((*frontier.safe(), frontier.is_settled()), (0, true));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn the_safe_position_is_the_first_gap(order in Just(Vec::from_iter(0..12_usize)).prop_shuffle()) {
            let mut frontier = Frontier::new(0);
            let tickets: Vec<_> = order.iter().map(|_| frontier.issue()).collect();
            let mut resolved = [false; 13];
            for put in order {
                frontier.resolve(tickets[put], put + 1);
                resolved[put] = true;
                prop_assert_eq!(Some(*frontier.safe()), resolved.iter().position(|done| !done));
                let gaps = resolved.windows(2).filter(|pair| !pair[0] && pair[1]).count();
                prop_assert_eq!(frontier.runs.len(), gaps);
            }
            prop_assert!(frontier.is_settled());
        }
    }
}
