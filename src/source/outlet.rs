//! Where a source's batches go.

use std::sync::Arc;
use std::time::Duration;

use crate::channel::{Channel, Receipt, Reservation, reserve_all};
use crate::event::Batch;
use crate::intercept::Chain;
use crate::status::Probe;

/// Decides which channels get which events.
pub trait Route: Send + Sync {
    fn split(&self, batch: Batch) -> Shares;
}

/// Within each list the channels differ, and no batch is empty.
#[derive(Default)]
pub struct Shares {
    pub required: Vec<(Arc<Channel>, Batch)>,
    pub optional: Vec<(Arc<Channel>, Batch)>,
    /// How many events go nowhere, and why the first does not.
    pub unrouted: Option<(u64, String)>,
}

pub struct Outlet {
    interceptors: Chain,
    route: Box<dyn Route>,
    channels: Vec<Arc<Channel>>,
    probe: Arc<Probe>,
}

/// A batch with its room reserved. Dropping it frees the room and puts nothing.
pub struct Admitted<'a> {
    probe: &'a Probe,
    events: u64,
    filtered: u64,
    reservations: Vec<Reservation>,
    shares: Shares,
}

impl Outlet {
    pub fn new(route: Box<dyn Route>, channels: Vec<Arc<Channel>>, probe: Arc<Probe>) -> Self {
        Self { interceptors: Chain::default(), route, channels, probe }
    }

    pub fn behind(self, interceptors: Chain) -> Self {
        Self { interceptors, ..self }
    }

    pub fn channels(&self) -> &[Arc<Channel>] {
        &self.channels
    }

    /// How long a peer that waits for an answer is kept waiting for room.
    pub fn keep_alive(&self) -> Duration {
        self.channels.iter().map(|channel| channel.keep_alive()).min().unwrap_or_default()
    }

    /// Waits out a pause, and for room in every required channel. Cancelling it puts nothing.
    pub async fn admit(&self, batch: Batch) -> Admitted<'_> {
        self.admit_or_overdraw(batch, std::future::pending()).await
    }

    /// As [`Self::admit`], but once `force_after` resolves it goes past the channels' limits.
    pub async fn admit_or_overdraw(
        &self,
        batch: Batch,
        force_after: impl Future<Output = ()>,
    ) -> Admitted<'_> {
        let mut admitted = self.route(batch).await;
        let required = &admitted.shares.required;
        let reserve = async {
            self.probe.unpaused().await;
            reserve_all(required, |channel| self.probe.wait_for_room(channel.name())).await
        };
        admitted.reservations = tokio::select! {
            biased;
            reservations = reserve => reservations,
            () = force_after => required.iter().map(|(channel, batch)| channel.overdraw(batch)).collect(),
        };
        admitted
    }

    async fn route(&self, batch: Batch) -> Admitted<'_> {
        let events = batch.len() as u64;
        self.probe.count(|counters| {
            counters.received += events;
            counters.batches_received += 1;
        });
        self.probe.tap().offer(&batch);
        let batch = self.interceptors.apply(batch, &self.probe).await;
        let filtered = events - batch.len() as u64;
        let shares = if batch.is_empty() { Shares::default() } else { self.route.split(batch) };
        Admitted { probe: &self.probe, events, filtered, reservations: Vec::new(), shares }
    }
}

impl Admitted<'_> {
    /// Hands the events to the channels. Optional ones take no part in the receipt.
    pub fn commit(self, receipt: Option<Receipt>) {
        for (channel, batch) in self.shares.required.iter() {
            channel.probe().tap().offer(batch);
        }
        for reservation in self.reservations {
            reservation.commit(receipt.clone());
        }
        if let Some(receipt) = receipt {
            receipt.resolve();
        }
        let mut dropped = 0;
        for (channel, batch) in &self.shares.optional {
            match channel.try_reserve(batch) {
                Some(reservation) => {
                    channel.probe().tap().offer(batch);
                    reservation.commit(None);
                }
                None => {
                    dropped += batch.len() as u64;
                    self.probe.warn(&format!(
                        "drops events for the optional channel {}, which is full",
                        channel.name()
                    ));
                }
            }
        }
        let (unrouted, why) = self.shares.unrouted.unwrap_or_default();
        let mut is_first_unrouted = false;
        self.probe.succeeded(|counters| {
            is_first_unrouted = counters.unrouted == 0 && unrouted > 0;
            counters.accepted += self.events;
            counters.batches_accepted += 1;
            counters.filtered += self.filtered;
            counters.dropped += dropped;
            counters.unrouted += unrouted;
        });
        if is_first_unrouted {
            self.probe.warn(&format!(
                "drops an event that matches no mapping: {why}. Further ones are only counted"
            ));
        }
    }
}
