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
    /// Resolved runs beyond the first gap, by their first put.
    runs: BTreeMap<u64, Run<P>>,
}

#[derive(Debug)]
struct Run<P> {
    /// The put after the run.
    next: u64,
    end: P,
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
    pub fn resolve(&mut self, PutId(put): PutId, end: P) {
        if self.is_open(put) {
            self.close(put, Run { next: put + 1, end });
        }
    }

    /// The put and all later ones are to be made again from `start`, so their receipts are ignored.
    /// Returns false if this one was being ignored already.
    pub fn abandon(&mut self, PutId(put): PutId, start: P) -> bool {
        let is_open = self.is_open(put);
        if is_open {
            self.runs.split_off(&put);
            self.close(put, Run { next: self.next, end: start });
        }
        is_open
    }

    fn is_open(&self, put: u64) -> bool {
        put >= self.first_open && self.runs.range(..=put).next_back().is_none_or(|(_, run)| run.next <= put)
    }

    fn close(&mut self, first: u64, run: Run<P>) {
        let run = self.runs.remove(&run.next).unwrap_or(run);
        if first == self.first_open {
            self.first_open = run.next;
            self.safe = run.end;
        } else if let Some((_, before)) = self.runs.range_mut(..first).next_back()
            && before.next == first
        {
            *before = run;
        } else {
            self.runs.insert(first, run);
        }
    }

    /// Starts over at `position`. Receipts of earlier puts are ignored.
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
            let puts: Vec<_> = order.iter().map(|_| frontier.issue()).collect();
            let mut resolved = [false; 13];
            for put in order {
                frontier.resolve(puts[put], put + 1);
                resolved[put] = true;
                prop_assert_eq!(Some(*frontier.safe()), resolved.iter().position(|done| !done));
                let gaps = resolved.windows(2).filter(|pair| !pair[0] && pair[1]).count();
                prop_assert_eq!(frontier.runs.len(), gaps);
            }
            prop_assert!(frontier.is_settled());
        }

        #[test]
        fn it_never_passes_a_dropped_put_and_waits_for_no_later_one(
            order in Just(Vec::from_iter(0..12_usize)).prop_shuffle(),
            dropped in prop::collection::btree_set(0..12_usize, 1..4),
        ) {
            let mut frontier = Frontier::new(0);
            let puts: Vec<_> = order.iter().map(|_| frontier.issue()).collect();
            let first_dropped = *dropped.first().unwrap();
            let mut read = 12;
            for put in order {
                if !dropped.contains(&put) {
                    frontier.resolve(puts[put], put + 1);
                } else if frontier.abandon(puts[put], put) {
                    read = put;
                }
                prop_assert!(*frontier.safe() <= first_dropped);
            }
            prop_assert_eq!((read, *frontier.safe(), frontier.is_settled()), (first_dropped, first_dropped, true));
        }
    }
}
