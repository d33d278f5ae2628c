//! Sends batches, and says of each event whether it is stored, at fault, or to be sent again.
//!
//! Only the client that sent a record can send it again without a repeat, because the broker knows it
//! by that client's numbers. So records never time out there. While they wait, the owner is told why.
//!
//! The `dispatcher` takes each event of the `backlog` to a partition of the `topics`, and to a `client`.
//! `refusal` says whose fault an error is, and `stall` why no answer comes.
//!
//! With an `identity`, batches are written in `transactions`, which also store their origins as the `position`.

mod backlog;
mod client;
mod dispatcher;
mod identity;
mod open_transaction;
mod position;
mod refusal;
mod stall;
mod topics;
mod transactions;
mod window;

#[cfg(test)]
mod position_tests;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use self::backlog::Job;
pub use self::backlog::Sent;
pub use self::dispatcher::News;
use self::dispatcher::{Dispatcher, Order};
pub use self::identity::Identity;
pub use self::window::Window;
use super::{ClientSettings, Encoder};
use crate::event::Batch;
use crate::fault::Fault;

/// Once it has failed an event it may fail all later ones, to keep their order, and must be replaced.
/// Dropping it withdraws what the brokers do not have yet.
pub struct Producer {
    orders: mpsc::UnboundedSender<Order>,
    is_patient: Arc<AtomicBool>,
    settings: Arc<ClientSettings>,
    _dispatcher: AbortOnDropHandle<()>,
}

impl Producer {
    /// With an identity, this fences its earlier producers and loads its ledger.
    pub async fn connect(
        settings: Arc<ClientSettings>,
        encoder: Arc<Encoder>,
        identity: Option<Arc<Identity>>,
        tell: impl Fn(News) + Send + Sync + 'static,
    ) -> Result<Self, Fault> {
        let is_patient = Arc::new(AtomicBool::new(true));
        let mut dispatcher =
            Dispatcher::new(settings.clone(), encoder, identity, is_patient.clone(), Box::new(tell));
        dispatcher.connect().await?;
        // Bounded by the owner: a sink by its window, and a channel by the room that its puts reserve.
        let (orders, inbox) = mpsc::unbounded_channel();
        let _dispatcher = AbortOnDropHandle::new(tokio::spawn(dispatcher.run(inbox)));
        Ok(Self { orders, is_patient, settings, _dispatcher })
    }

    /// A producer is patient at first. One that is not fails the events of a stall, though they may be stored.
    pub fn set_patient(&self, is_patient: bool) {
        self.is_patient.store(is_patient, Ordering::Relaxed);
    }

    /// Hurries the commit of the batches that have their answers.
    pub fn commit_soon(&self) {
        let _ = self.orders.send(Order::CommitSoon);
    }

    /// The records of a partition keep the order of these calls, and the answers come in that order.
    pub fn send(&self, batch: Batch) -> impl Future<Output = Sent> + Send + use<> {
        let count = batch.len();
        let (job, answer) = Job::new(batch);
        let _ = self.orders.send(Order::Send(Box::new(job)));
        let settings = self.settings.clone();
        async move {
            answer.await.unwrap_or_else(|_| {
                let fault = Fault::new("write to", settings.brokers(), "the producer has closed");
                Sent { failed: Some((Vec::from_iter(0..count), fault)), ..Sent::default() }
            })
        }
    }
}
