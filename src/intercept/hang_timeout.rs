//! How long a caller that gives up still waits for an interceptor or a selector that neither answers nor fails.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// It is waited out once, and not again for each further batch.
pub struct HangTimeout {
    limit: Duration,
    has_passed: AtomicBool,
}

impl HangTimeout {
    /// An exec source lets go of its events two seconds later, and they must be in the dirty log by then.
    pub fn of_stop() -> Self {
        Self { limit: Duration::from_secs(2), has_passed: false.into() }
    }

    /// For a replay or a dry run, which may have to wait for a JVM to start.
    pub fn of_command() -> Self {
        Self { limit: Duration::from_mins(1), has_passed: false.into() }
    }

    pub async fn after(&self, give_up: impl Future<Output = ()>) {
        give_up.await;
        if !self.has_passed.load(Ordering::Relaxed) {
            tokio::time::sleep(self.limit).await;
            self.has_passed.store(true, Ordering::Relaxed);
        }
    }
}
