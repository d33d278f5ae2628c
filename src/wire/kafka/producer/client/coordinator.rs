//! What a transactional client asks of its coordinators. It is always in a transaction, which the brokers learn of
//! with the first record. Dropping one of these futures ends the call within a few seconds.

use std::sync::Arc;
use std::time::Duration;

use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{Producer as _, ThreadedProducer};
use tokio::time::{Instant, sleep};

use super::{Client, Context, Native, code_of};
use crate::event::Ledger;
use crate::sys::kafka_groups::{Note, add_note, read_notes};
use crate::task;
use crate::wire::kafka::producer::position::{Position, group_of_page};

/// How long a call blocks its thread, if it can be taken up again.
const TURN: Duration = Duration::from_millis(500);
const READ_TIMEOUT: Duration = Duration::from_secs(3);
/// Long enough for a group to get another coordinator.
const NOTE_TIMEOUT: Duration = Duration::from_secs(20);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

type Call = fn(&ThreadedProducer<Context>) -> KafkaResult<()>;

impl Client {
    /// Fences all earlier producers of its id. Their last transaction is committed or aborted by the time this ends.
    pub fn take_over(&self) -> impl Future<Output = Result<(), Code>> + Send + use<> {
        begin_after(self.native.clone(), |producer| producer.init_transactions(TURN))
    }

    /// Tries until the outcome is known, or the client is beyond use.
    pub fn commit(&self) -> impl Future<Output = Result<(), Code>> + Send + use<> {
        begin_after(self.native.clone(), |producer| producer.commit_transaction(TURN))
    }

    pub fn abort(&self) -> impl Future<Output = Result<(), Code>> + Send + use<> {
        begin_after(self.native.clone(), |producer| producer.abort_transaction(TURN))
    }

    /// Why the open transaction cannot be committed. Not every such error comes with a record's report.
    pub fn transaction_error(&self) -> impl Future<Output = Option<Code>> + Send + use<> {
        let native = self.native.clone();
        // librdkafka tells it only in answer to a call. This one is always refused, so it changes nothing.
        task::blocking(move || {
            let refusal = native.producer().begin_transaction().err();
            refusal.map(|error| code_of(&error)).filter(|code| *code != Code::State)
        })
    }

    /// Adds the pages of a position to the open transaction.
    pub fn add_pages(
        &self,
        id: String,
        topic: String,
        pages: Vec<String>,
    ) -> impl Future<Output = Result<(), Code>> + Send + use<> {
        let native = self.native.clone();
        task::blocking(move || {
            for (page, text) in pages.into_iter().enumerate() {
                let note = Note { topic: topic.clone(), text };
                add_note(native.producer().client(), &group_of_page(&id, page), &note, NOTE_TIMEOUT)?;
            }
            Ok(())
        })
    }

    /// What the last committed transaction of this id has stored. It is read by a client of its own, since a request
    /// that has no answer can be ended only with its client.
    pub async fn load_position(&self, id: &str, deadline: Instant) -> Result<(Position, Ledger), Code> {
        let mut reader = self.connect_reader().await?;
        loop {
            let (native, id, cluster) = (reader.native.clone(), id.to_owned(), self.cluster_id());
            let loaded = task::blocking(move || {
                let client = native.producer().client();
                Position::load(cluster, |page| read_notes(client, &group_of_page(&id, page), READ_TIMEOUT))
            });
            match loaded.await {
                Err(code) if code == Code::GroupAuthorizationFailed || Instant::now() >= deadline => {
                    return Err(code);
                }
                Err(Code::OperationTimedOut) => reader = self.connect_reader().await?,
                Err(_) => sleep(RETRY_PAUSE).await,
                Ok(loaded) => return Ok(loaded),
            }
        }
    }

    async fn connect_reader(&self) -> Result<Client, Code> {
        let (mut config, brokers) = (self.config.clone(), self.health().brokers.clone());
        config.remove("transactional.id").set("enable.idempotence", "false");
        task::blocking(move || Self::open(config, &brokers).map_err(|_| Code::AllBrokersDown)).await
    }
}

/// Repeats `call` until it has an outcome, and after a success begins the next transaction.
async fn begin_after(native: Arc<Native>, call: Call) -> Result<(), Code> {
    loop {
        let native = native.clone();
        let turn = task::blocking(move || {
            call(native.producer())?;
            native.producer().context().health.record_answer();
            // A failure here says nothing about the call, and the next record meets it.
            let _ = native.producer().begin_transaction();
            Ok(())
        });
        match turn.await {
            Ok(()) => return Ok(()),
            Err(KafkaError::Transaction(error)) if error.is_retriable() => sleep(RETRY_PAUSE / 10).await,
            Err(KafkaError::Flush(_)) => {}
            Err(error) => return Err(code_of(&error)),
        }
    }
}
