//! What a producer keeps from one transaction to the next, and from one client to the next.

use std::sync::Arc;
use std::time::Duration;

use rdkafka::error::RDKafkaErrorCode as Code;
use tokio::time::{Instant, timeout_at};

use super::client::Client;
use super::identity::{Identity, is_fencing};
use super::open_transaction::OpenTransaction;
use super::position::Position;
use crate::fault::Fault;

const TAKE_OVER_TIMEOUT: Duration = Duration::from_secs(20);
const NO_COORDINATOR: &str = "no coordinator begins a transaction: a partition of the last one has no leader, or \
                              the cluster has fewer brokers than its `transaction.state.log.replication.factor`";

pub struct Transactions {
    pub identity: Arc<Identity>,
    pub open: OpenTransaction,
    /// As last loaded or committed.
    pub position: Option<Position>,
    pub last_commit_took: Duration,
    /// Since the last commit or rejection.
    pub unexplained_aborts: u32,
    /// The number of the first event that was rejected, if those behind it are to fail.
    pub stopped_at: Option<usize>,
}

impl Transactions {
    pub fn new(identity: Arc<Identity>) -> Self {
        Self {
            identity,
            open: OpenTransaction::default(),
            position: None,
            last_commit_took: Duration::ZERO,
            unexplained_aborts: 0,
            stopped_at: None,
        }
    }

    /// Makes a new client the id's only producer, and loads the ledger.
    pub async fn take_over(&mut self, client: &Client) -> Result<(), Fault> {
        let identity = &self.identity;
        let deadline = Instant::now() + TAKE_OVER_TIMEOUT;
        let fault = |cause| Fault::new("write to", &client.health().brokers, cause);
        let refused = |code| fault(identity.explain(code));
        if identity.has_rival() {
            let (position, _) = client.load_position(&identity.id, deadline).await.map_err(refused)?;
            identity.outlast_rival(position.commit).map_err(fault)?;
        }
        let taken = timeout_at(deadline, client.take_over()).await;
        taken.map_err(|_| client.health().fault("write to", NO_COORDINATOR))?.map_err(refused)?;
        let (position, ledger) = client.load_position(&identity.id, deadline).await.map_err(refused)?;
        // The batches in hand have not been compared with what another producer has committed.
        if self.position.as_ref().is_some_and(|own| own.commit < position.commit) {
            return Err(fault(identity.yield_to_rival(position.commit)));
        }
        *identity.ledger.lock() = ledger;
        self.position = Some(position);
        Ok(())
    }

    pub fn note_rejection(&mut self, number: usize) {
        self.unexplained_aborts = 0;
        if self.identity.stops_at_rejections() {
            self.stopped_at = Some(self.stopped_at.map_or(number, |earlier| earlier.min(number)));
        }
    }

    pub fn cause_of(&self, code: Code, time_limit: Duration) -> String {
        if !is_fencing(code) {
            self.identity.explain(code)
        } else if self.open.age() >= time_limit {
            "a transaction took longer than `transaction.timeout.ms`, and the brokers aborted it".into()
        } else {
            self.identity.yield_to_rival(self.position.as_ref().map_or(0, |position| position.commit))
        }
    }
}
