//! The running sink: a producer, and the window of batches in flight.

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use crate::event::{Batch, SharedLedger};
use crate::fault::Fault;
use crate::sink::{Outcome, Rejection, Sink, count_connection};
use crate::status::Probe;
use crate::wire::kafka::{ClientSettings, Encoder, Identity, News, Producer, Sent, Window};

pub struct Writer {
    client: Arc<ClientSettings>,
    encoder: Arc<Encoder>,
    /// Present if it writes in transactions.
    identity: Option<Arc<Identity>>,
    most_batches: usize,
    probe: Arc<Probe>,
    producer: Option<Producer>,
    window: Arc<Mutex<Window>>,
}

impl Writer {
    pub fn new(
        client: Arc<ClientSettings>,
        encoder: Arc<Encoder>,
        most_batches: usize,
        probe: Arc<Probe>,
    ) -> Self {
        let identity = client.transactional_id.clone().map(|id| Arc::new(Identity::new(id)));
        let window = Arc::new(Mutex::new(Window::new(most_batches)));
        Self { client, encoder, identity, most_batches, probe, producer: None, window }
    }
}

#[async_trait]
impl Sink for Writer {
    async fn prepare(&mut self) -> Result<(), Fault> {
        if let Some(producer) = &self.producer {
            producer.set_patient(true);
            return Ok(());
        }
        let probe = self.probe.clone();
        let stall = probe.fault_handle();
        let tell = move |news| match news {
            News::Warning(warning) => probe.warn(&warning),
            News::Stalled(fault) => stall.raise(fault),
            News::Resumed => stall.clear(),
        };
        let connected =
            Producer::connect(self.client.clone(), self.encoder.clone(), self.identity.clone(), tell).await;
        count_connection(&self.probe, &connected);
        self.producer = Some(connected?);
        self.probe.inform(&format!("connected to {}", self.client.brokers()));
        Ok(())
    }

    fn deliver(&mut self, batch: Batch) -> BoxFuture<'static, Outcome> {
        let Some(producer) = &self.producer else {
            let fault = Fault::new("write to", self.client.brokers(), "it is not connected");
            return Box::pin(std::future::ready(Err(fault).into()));
        };
        let sending = producer.send(batch);
        let window = self.window.clone();
        let place = window.lock().enter();
        let sent_at = Instant::now();
        Box::pin(async move {
            let Sent { rejected, failed, committed } = sending.await;
            window.lock().leave(place, sent_at.elapsed());
            let rejected = rejected.into_iter().map(|(index, reason)| Rejection::new(index, reason));
            let (unsent, fault) = failed.unzip();
            Outcome {
                durable: committed,
                ..Outcome::partial(rejected.collect(), unsent.into_iter().flatten(), fault)
            }
        })
    }

    fn ledger(&self) -> Option<SharedLedger> {
        self.identity.as_ref().map(|identity| identity.ledger.clone())
    }

    fn stop_at_rejections(&mut self) {
        if let Some(identity) = &self.identity {
            identity.stop_at_rejections();
        }
    }

    fn flush(&mut self) {
        if let Some(producer) = &self.producer {
            producer.commit_soon();
        }
    }

    fn window(&self) -> usize {
        self.window.lock().size()
    }

    fn stop_holding(&mut self) {
        if let Some(producer) = &self.producer {
            producer.set_patient(false);
        }
    }

    async fn close(&mut self) {
        self.window = Arc::new(Mutex::new(Window::new(self.most_batches)));
        if self.producer.take().is_some() {
            self.probe.count(|counters| counters.connections_closed += 1);
        }
    }
}
