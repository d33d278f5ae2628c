//! The sinks that speak Flume's RPC to the next tier.

mod host;
mod plan;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
pub use plan::{AVRO, THRIFT, check_client};
use tokio::time::Instant;

use self::host::{HostPlan, Protocol};
use super::{Deadlines, OriginStore, Outcome, Rejection, Sink, SinkContext, SinkPlan, count_connection};
use crate::channel::BatchLimits;
use crate::event::Batch;
use crate::fault::{Fault, FaultContext, FaultKind};
use crate::status::Probe;
use crate::wire::client::Connection;

/// A peer that accepts and hangs up at once is not called more often than this while we are idle.
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);

impl SinkPlan for HostPlan {
    fn target(&self) -> String {
        self.endpoint.to_string()
    }

    fn batch_limits(&self) -> BatchLimits {
        // So many bytes cannot hold more events or headers than a call may have.
        let usual = BatchLimits::up_to(self.batch_size);
        BatchLimits { bytes: usual.bytes.min(self.max_event_bytes), ..usual }
    }

    fn origin_store(&self) -> OriginStore {
        match self.protocol {
            Protocol::Avro { .. } => OriginStore::Peer(self.target()),
            Protocol::Thrift { .. } => OriginStore::None,
        }
    }

    fn deadlines(&self) -> Deadlines {
        self.deadlines
    }

    fn build(&self, SinkContext { probe, .. }: SinkContext) -> Box<dyn Sink> {
        // A reload may have changed the target.
        probe.peers().downstream.forget();
        Box::new(RpcSink { plan: self.clone(), probe, connection: None, connected_at: Instant::now() })
    }
}

struct RpcSink {
    plan: HostPlan,
    probe: Arc<Probe>,
    connection: Option<Connection>,
    connected_at: Instant,
}

impl RpcSink {
    fn reset_at(&self) -> Option<Instant> {
        Some(self.connected_at + self.plan.reset_interval?)
    }

    /// Sets aside the events that no call can hold, which would otherwise block the channel for good.
    fn sendable(&self, batch: Batch) -> (Batch, Vec<Rejection>) {
        let mut rejected = Vec::new();
        for (index, event) in batch.iter().enumerate() {
            if let Some(reason) = self.plan.refusal(event) {
                rejected.push(Rejection::new(index, reason));
            }
        }
        if rejected.is_empty() {
            return (batch, rejected);
        }
        (batch.without_indexes(rejected.iter().map(|rejection| rejection.index)), rejected)
    }
}

#[async_trait]
impl Sink for RpcSink {
    async fn prepare(&mut self) -> Result<(), Fault> {
        let is_due = self.reset_at().is_some_and(|at| at <= Instant::now());
        if !is_due && self.connection.as_ref().is_some_and(|connection| !connection.is_closed()) {
            return Ok(());
        }
        self.close().await;
        let connected = self.plan.connect(self.probe.peers()).await;
        count_connection(&self.probe, &connected);
        self.connection = Some(connected?);
        self.connected_at = Instant::now();
        self.probe.inform(&format!("connected to {}", self.plan.endpoint));
        Ok(())
    }

    fn deliver(&mut self, batch: Batch) -> BoxFuture<'static, Outcome> {
        let (batch, rejected) = self.sendable(batch);
        let call = self.connection.as_ref().map(|connection| connection.call(batch));
        let endpoint = self.plan.endpoint.clone();
        let downstream = self.probe.peers().downstream.clone();
        Box::pin(async move {
            let stored = match call {
                Some(call) => call.await,
                None => Err(std::io::ErrorKind::NotConnected.into()),
            };
            let full = || {
                let why =
                    downstream.hold_up().map_or("its channel is full".into(), |told| told.cause.to_string());
                Fault::new("deliver to", &endpoint, format!("it refused the batch; {why}"))
            };
            let result = (stored.context("deliver to", &endpoint))
                .and_then(|stored| if stored { Ok(()) } else { Err(full().of_kind(FaultKind::PeerFull)) });
            Outcome { rejected, ..result.into() }
        })
    }

    fn window(&self) -> usize {
        self.connection.as_ref().map_or(1, Connection::window)
    }

    async fn expired(&mut self) {
        let Some(connection) = &self.connection else { return };
        let dropped = async {
            connection.closed().await;
            tokio::time::sleep_until(self.connected_at + RECONNECT_PAUSE).await;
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
