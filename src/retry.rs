//! The delay between attempts at something that keeps failing.

use std::time::Duration;

/// Doubles with each failure, up to a limit.
#[derive(Clone, Debug)]
pub struct Backoff {
    first: Duration,
    longest: Duration,
    failures: u32,
}

impl Backoff {
    pub fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest, failures: 0 }
    }

    /// Counts a failure. Up to a quarter is taken off at random, so that agents which lost the same
    /// server do not all come back at once.
    pub fn next_delay(&mut self) -> Duration {
        let delay = self.first.saturating_mul(2_u32.saturating_pow(self.failures)).min(self.longest);
        self.failures = self.failures.saturating_add(1);
        delay.mul_f64(1.0 - fastrand::f64() / 4.0)
    }

    /// Failures since the last reset.
    pub fn failures(&self) -> u32 {
        self.failures
    }

    pub fn reset(&mut self) {
        self.failures = 0;
    }
}

impl Default for Backoff {
    fn default() -> Self {
        Self::new(Duration::from_millis(250), Duration::from_secs(5))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_doubles_up_to_its_limit_with_jitter_and_starts_over_after_a_reset() {
        let mut backoff = Backoff::default();
        for _ in 0..2 {
            for most in [250, 500, 1000, 2000, 4000].into_iter().chain([5000; 100]) {
                assert!((most * 3 / 4..=most).contains(&backoff.next_delay().as_millis()));
            }
            assert_ne!(backoff.next_delay(), backoff.next_delay());
            backoff.reset();
        }
    }
}
