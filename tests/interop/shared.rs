//! Peers that are slow to start, so that one serves many tests.

use std::sync::{OnceLock, RwLock, RwLockReadGuard, RwLockWriteGuard};

/// Starts when a test first asks for it, and ends with the test binary.
pub struct Shared<T> {
    start: fn() -> T,
    peer: OnceLock<RwLock<T>>,
}

impl<T> Shared<T> {
    pub const fn new(start: fn() -> T) -> Self {
        Self { start, peer: OnceLock::new() }
    }

    /// For a test that keeps to topics, tables or directories of its own. Others run beside it.
    pub fn get(&self) -> RwLockReadGuard<'_, T> {
        let peer = self.lock().read().ok();
        peer.unwrap_or_else(|| RwLockWriteGuard::downgrade(self.exclusive()))
    }

    /// For a test that stops the peer, or changes it for everyone. It must leave the peer working. If
    /// it fails, the next test gets a new one.
    pub fn exclusive(&self) -> RwLockWriteGuard<'_, T> {
        self.lock().write().unwrap_or_else(|poisoned| {
            let mut peer = poisoned.into_inner();
            *peer = (self.start)();
            self.lock().clear_poison();
            peer
        })
    }

    fn lock(&self) -> &RwLock<T> {
        self.peer.get_or_init(|| RwLock::new((self.start)()))
    }
}
