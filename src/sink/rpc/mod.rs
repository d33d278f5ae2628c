//! The sinks that speak Flume's RPC to the next tier.

mod host;
mod plan;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
pub use plan::{AVRO, THRIFT, check_client};
use tokio::time::Instant;

use self::host::HostPlan;
use super::{Outcome, Rejection, Sink};
use crate::event::Batch;
use crate::fault::{Fault, FaultContext, FaultKind};
use crate::status::Probe;
use crate::text;
use crate::wire::client::Connection;

/// A peer that accepts and hangs up at once is not called more often than this while we are idle.
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);

struct RpcSink {
    plan: HostPlan,
    probe: Arc<Probe>,
    connection: Option<(Connection, Instant)>,
}

impl RpcSink {
    fn reset_at(&self) -> Option<Instant> {
        Some(self.connection.as_ref()?.1 + self.plan.reset_interval?)
    }

    /// Sets aside the events that no frame can hold, which would otherwise block the channel for good.
    fn sendable(&self, batch: Batch) -> (Batch, Vec<Rejection>) {
        let limit = self.plan.max_event_bytes;
        let reject = |(index, size): (usize, usize)| {
            let (size, limit) = (text::bytes(size as u64), text::bytes(limit as u64));
            Rejection {
                index,
                reason: format!("an event of {size} is past the frame limit of {limit} (maxFrameBytes)"),
                ..Rejection::default()
            }
        };
        let sizes = batch.iter().map(|event| event.size()).enumerate();
        let rejected: Vec<_> = sizes.filter(|(_, size)| *size > limit).map(reject).collect();
        if rejected.is_empty() {
            return (batch, rejected);
        }
        (batch.iter().filter(|event| event.size() <= limit).collect(), rejected)
    }
}

#[async_trait]
impl Sink for RpcSink {
    async fn prepare(&mut self) -> Result<(), Fault> {
        let is_due = self.reset_at().is_some_and(|at| at <= Instant::now());
        if !is_due && self.connection.as_ref().is_some_and(|(connection, _)| !connection.is_closed()) {
            return Ok(());
        }
        self.close().await;
        let connected = self.plan.connect().await;
        self.probe.count(|counters| match connected {
            Ok(_) => counters.connections_opened += 1,
            Err(_) => counters.connections_failed += 1,
        });
        self.connection = Some((connected?, Instant::now()));
        self.probe.inform(&format!("connected to {}", self.plan.endpoint));
        Ok(())
    }

    fn deliver(&mut self, batch: Batch) -> BoxFuture<'static, Outcome> {
        let (batch, rejected) = self.sendable(batch);
        let call = self.connection.as_ref().map(|(connection, _)| connection.call(batch));
        let endpoint = self.plan.endpoint.clone();
        Box::pin(async move {
            let stored = match call {
                Some(call) => call.await,
                None => Err(std::io::ErrorKind::NotConnected.into()),
            };
            let full = || Fault::new("deliver to", &endpoint, "it refused the batch; its channel is full");
            let result = (stored.context("deliver to", &endpoint))
                .and_then(|stored| if stored { Ok(()) } else { Err(full().of_kind(FaultKind::PeerFull)) });
            Outcome { rejected, ..result.into() }
        })
    }

    fn window(&self) -> usize {
        self.connection.as_ref().map_or(1, |(connection, _)| connection.window())
    }

    async fn expired(&mut self) {
        let Some((connection, since)) = &self.connection else { return };
        let dropped = async {
            connection.closed().await;
            tokio::time::sleep_until(*since + RECONNECT_PAUSE).await;
        };
        match self.reset_at() {
            Some(at) => tokio::time::timeout_at(at, dropped).await.unwrap_or_default(),
            None => dropped.await,
        }
    }

    async fn close(&mut self) {
        if self.connection.take().is_some() {
            self.probe.count(|counters| counters.connections_closed += 1);
        }
    }
}
