use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::delivery_handle::DeliveryState;

/// The point in a put's life that its source waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Queued in memory, or synced if the channel is durable. RPC sources answer here.
    Stored,
    /// A kill can no longer lose it: synced to disk, or else delivered or in the dirty log.
    /// Sources that can re-read save their position here.
    Safe,
}

/// Tells a source when a put has reached a stage in all of its channels.
///
/// Each holder of some of the events has a clone. The source is told once every clone has been
/// resolved, and never if one is dropped instead.
pub struct Receipt(Arc<Shared>);

struct Shared {
    stage: Stage,
    delivery: OnceLock<Arc<DeliveryState>>,
    unresolved: AtomicUsize,
    tell: Mutex<Option<Box<dyn FnOnce() + Send>>>,
}

impl Receipt {
    /// `tell` runs on whichever thread resolves last, so it must be quick.
    pub fn new(stage: Stage, tell: impl FnOnce() + Send + 'static) -> Self {
        Self(Arc::new(Shared {
            stage,
            delivery: OnceLock::new(),
            unresolved: AtomicUsize::new(1),
            tell: Mutex::new(Some(Box::new(tell))),
        }))
    }

    /// A receipt, and a future that fails if the stage can no longer be reached.
    pub fn awaited(stage: Stage) -> (Self, oneshot::Receiver<()>) {
        let (tell, told) = oneshot::channel();
        (Self::new(stage, move || tell.send(()).unwrap_or_default()), told)
    }

    pub fn resolve(self) {
        if self.0.unresolved.fetch_sub(1, Ordering::AcqRel) == 1
            && let Some(tell) = self.0.tell.lock().take()
        {
            tell();
        }
    }

    pub(super) fn stage(&self) -> Stage {
        self.0.stage
    }

    pub(super) fn with_delivery(self, delivery: Arc<DeliveryState>) -> Self {
        self.0.delivery.get_or_init(|| delivery);
        self
    }

    pub(super) fn delivery(&self) -> Option<&DeliveryState> {
        self.0.delivery.get().map(|delivery| &**delivery)
    }
}

impl Clone for Receipt {
    fn clone(&self) -> Self {
        self.0.unresolved.fetch_add(1, Ordering::AcqRel);
        Self(self.0.clone())
    }
}
