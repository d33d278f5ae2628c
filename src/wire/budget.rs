//! A bound on the memory that the requests of all of a server's peers hold together.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

const LARGE_BUFFER: usize = 1 << 20;
/// glibc gives an allocation of this size a mapping of its own, which takes memory only as it is filled.
const OWN_MAPPING: usize = 33 << 20;

#[derive(Debug)]
pub struct Budget {
    total: usize,
    used: AtomicUsize,
}

/// What one request holds, from its first byte until its events are in a channel or refused.
#[derive(Debug)]
pub struct Share {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Budget {
    pub fn new(total: usize) -> Arc<Self> {
        Arc::new(Self { total, used: AtomicUsize::new(0) })
    }

    pub fn empty_share(self: &Arc<Self>) -> Share {
        Share { budget: self.clone(), bytes: 0 }
    }
}

impl Share {
    /// Returns false, and takes nothing, if that would go past the budget.
    #[must_use]
    pub fn grow(&mut self, bytes: usize) -> bool {
        let Budget { total, used } = &*self.budget;
        let add = |used: usize| used.checked_add(bytes).filter(|sum| sum <= total);
        let has_grown = used.try_update(Ordering::Relaxed, Ordering::Relaxed, add).is_ok();
        self.bytes += if has_grown { bytes } else { 0 };
        has_grown
    }

    /// Makes room in a request's buffer for bytes that the share has grown by.
    ///
    /// Many large buffers that grow and go side by side leave holes in the heap, which would add half
    /// to the budget. So in a crowd they get mappings, which cost more time but are given back whole.
    pub fn reserve(&self, buffer: &mut Vec<u8>, bytes: usize) {
        let others = self.budget.used.load(Ordering::Relaxed) - self.bytes;
        if buffer.len() + bytes > LARGE_BUFFER && others > self.budget.total / 8 {
            // A host that limits address space may refuse, and then the heap will do.
            let _ = buffer.try_reserve_exact(OWN_MAPPING.saturating_sub(buffer.len()));
        }
        buffer.reserve(bytes);
    }

    /// For a request that takes more memory as events than it took as bytes. One that is larger than
    /// the whole budget needs all of it, so that it is not refused for ever.
    #[must_use]
    pub fn grow_to(&mut self, bytes: usize) -> bool {
        self.grow(bytes.min(self.budget.total).saturating_sub(self.bytes))
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_larger_than_the_budget_gets_in_only_alone() {
        let budget = Budget::new(100);
        let (mut small, mut large) = (budget.empty_share(), budget.empty_share());
        assert!(small.grow(10) && large.grow(90));
        assert!(!small.grow(1) && !large.grow_to(500));
        drop(small);
        assert!(large.grow_to(500));
        drop(large);
        assert!(budget.empty_share().grow(100));
    }
}
