//! A source's selector, as its outlet sees it.

use std::pin::pin;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::maybe_done;

use crate::channel::Channel;
use crate::dirty::DirtyEvent;
use crate::event::Batch;
use crate::fault::{Fault, Reason};
use crate::intercept::{HangTimeout, RunningChain};
use crate::retry::Backoff;
use crate::status::{FaultHandle, Probe};

/// Decides which channels get which events. After a fault a call is made again.
#[async_trait]
pub trait Route: Send + Sync {
    async fn start(&self) -> Result<(), Fault> {
        Ok(())
    }

    async fn split(&self, batch: &Batch) -> Result<Shares, Fault>;

    /// Present if an event can match no channel: the header by which it picks them, or empty if that is not known.
    fn header(&self) -> Option<&str> {
        None
    }
}

/// Within each list the channels differ, and no batch is empty.
#[derive(Default)]
pub struct Shares {
    pub required: Vec<(Arc<Channel>, Batch)>,
    pub optional: Vec<(Arc<Channel>, Batch)>,
    /// How many events go nowhere, and why the first does not.
    pub unrouted: Option<(u64, String)>,
    /// For the dirty log.
    pub rejected: Vec<DirtyEvent>,
}

/// Shows a route's faults, and waits them out.
pub struct RunningRoute {
    route: Arc<dyn Route>,
    probe: Arc<Probe>,
    fault: FaultHandle,
    hang_timeout: HangTimeout,
}

impl RunningRoute {
    pub fn new(route: Box<dyn Route>, probe: Arc<Probe>) -> Self {
        Self { route: route.into(), fault: probe.fault_handle(), probe, hang_timeout: HangTimeout::of_stop() }
    }

    /// The same selector, with a fault of its own.
    pub fn for_replay(&self) -> Self {
        Self {
            route: self.route.clone(),
            probe: self.probe.clone(),
            fault: self.probe.fault_handle(),
            hang_timeout: HangTimeout::of_command(),
        }
    }

    pub fn header(&self) -> Option<&str> {
        self.route.header()
    }

    /// Tries until it has started.
    pub async fn start(&self) {
        let mut backoff = Backoff::default();
        while self.fault.set(self.route.start().await).is_none() {
            tokio::time::sleep(backoff.next_delay()).await;
        }
    }

    /// Tries until it works. Once `give_up` resolves, it rejects the batch instead. The batch has passed `interceptors`.
    pub async fn split(
        &self,
        batch: &Batch,
        interceptors: &RunningChain,
        give_up: impl Future<Output = ()>,
    ) -> Shares {
        // It is awaited again after it has resolved.
        let mut give_up = pin!(maybe_done(give_up));
        if batch.is_empty() {
            return Shares::default();
        }
        let mut backoff = Backoff::default();
        let mut shares = loop {
            let attempted = tokio::select! {
                biased;
                attempted = self.route.split(batch) => attempted,
                () = self.hang_timeout.after(&mut give_up) => Err(Fault::new("ask", "the selector", "it does not answer")),
            };
            let fault = match attempted {
                Ok(shares) => {
                    self.fault.clear();
                    break shares;
                }
                Err(fault) => fault,
            };
            let reason = Reason::with_detail(fault.to_string(), fault.in_detail())
                .map(|fault| format!("the selector failed: {fault}"));
            self.fault.raise(fault);
            if tokio::time::timeout(backoff.next_delay(), &mut give_up).await.is_ok() {
                let rejected = batch.iter().map(|event| DirtyEvent::new(&self.probe, event, reason.clone()));
                break Shares { rejected: rejected.collect(), ..Shares::default() };
            }
        };
        for event in &mut shares.rejected {
            event.prepend_passed(interceptors.names());
        }
        shares
    }
}
