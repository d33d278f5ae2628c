//! What the dispatcher of a transactional producer does besides.
//!
//! A batch has its answer once the brokers have its records, and is durable at the commit. A refusal aborts the whole
//! transaction, and its batches are sent again in the next. After a fault nothing more is committed.

use std::pin::pin;
use std::time::Duration;

use rdkafka::error::RDKafkaErrorCode as Code;
use tokio::time::{Instant, timeout};

use super::{Dispatcher, HELD_UP, WATCH_INTERVAL};
use crate::wire::kafka::producer::identity::is_fencing;
use crate::wire::kafka::producer::position::{MOST_RANGES, MOST_STREAMS};

/// One is usual after a refusal, which leaves a gap in a partition's sequence numbers.
const MOST_UNEXPLAINED_ABORTS: u32 = 3;

impl Dispatcher {
    /// Answers the finished jobs at the front.
    pub(super) fn answer(&mut self) {
        while let Some(mut job) = self.backlog.pop_finished() {
            let Some(transactions) = &mut self.transactions else {
                job.answer();
                continue;
            };
            if let Err(fault) = job.answer_as_written(self.settings.brokers()) {
                self.fault.get_or_insert(fault);
            }
            transactions.open.add_written(job, transactions.last_commit_took);
        }
        if let (Some(transactions), Some(fault)) = (&mut self.transactions, &self.fault) {
            for job in std::mem::take(&mut transactions.open).written {
                job.conclude(Err(fault.clone()));
            }
        }
    }

    /// For when the open transaction will never be committed.
    pub(super) fn roll_back(&mut self) {
        if let Some(transactions) = &mut self.transactions {
            self.backlog.take_back_stored(std::mem::take(&mut transactions.open).written);
        }
    }

    /// Ends the round, and the wait of the records that the client will not send any more.
    pub(super) fn spoil_transaction(&mut self) {
        if let (Some(transactions), Some(client)) = (&mut self.transactions, &self.client) {
            transactions.open.is_spoilt = true;
            self.round.is_ending = true;
            client.purge_queue();
        }
    }

    pub(super) async fn watch_transaction(&mut self) {
        if let (Some(_), Some(client)) = (&self.transactions, &self.client)
            && client.transaction_error().await.is_some()
        {
            self.spoil_transaction();
        }
    }

    /// For when no record is awaited.
    pub(super) async fn abort_if_spoilt(&mut self) {
        let (Some(transactions), Some(client)) = (&mut self.transactions, &self.client) else { return };
        if !transactions.open.is_spoilt && client.fatal_error().is_none() {
            return;
        }
        let code = client.transaction_error().await.unwrap_or(Code::Unknown);
        transactions.unexplained_aborts += u32::from(!self.round.was_refused);
        if is_fencing(code) || transactions.unexplained_aborts > MOST_UNEXPLAINED_ABORTS {
            return self.fail_transaction(code);
        }
        match self.await_coordinator(client.abort()).await {
            Some(Ok(())) => self.roll_back(),
            Some(Err(code)) if is_fencing(code) => self.fail_transaction(code),
            // The next client aborts it.
            Some(Err(_)) | None => self.disconnect(),
        }
    }

    pub(super) fn is_commit_due(&self) -> bool {
        let is_written = self.backlog.jobs.front().is_none_or(|job| !job.is_admitted);
        let open = self.transactions.as_ref().map(|transactions| &transactions.open);
        open.is_some_and(|open| is_written && !open.is_spoilt && open.is_due())
    }

    pub(super) async fn commit(&mut self) {
        let Some(transactions) = &mut self.transactions else { return };
        let identity = transactions.identity.clone();
        let added = transactions.open.stored_origins();
        let started = Instant::now();
        // Without a topic it has no record, and the brokers know nothing of it.
        if let Some(topic) = transactions.open.topic.clone() {
            let Some(client) = &self.client else { return self.disconnect() };
            let ledger = identity.ledger.lock().clone();
            let pages = transactions.position.get_or_insert_default().advance(&topic, ledger, &added);
            let (adding, committing) = (client.add_pages(identity.id.clone(), topic, pages), client.commit());
            let committed = async {
                adding.await?;
                committing.await
            };
            match self.await_coordinator(committed).await {
                Some(Ok(())) => {}
                Some(Err(code)) => return self.fail_transaction(code),
                None => return,
            }
        }
        let mut ledger = identity.ledger.lock();
        ledger.merge(&added);
        ledger.shrink_to(MOST_STREAMS, MOST_RANGES);
        drop(ledger);
        let Some(transactions) = &mut self.transactions else { return };
        transactions.last_commit_took = started.elapsed();
        transactions.unexplained_aborts = 0;
        for job in std::mem::take(&mut transactions.open).written {
            job.conclude(Ok(()));
        }
    }

    fn fail_transaction(&mut self, code: Code) {
        if let Some(transactions) = &self.transactions {
            let time_limit = Duration::from_millis(self.settings.number("transaction.timeout.ms"));
            self.fail(transactions.cause_of(code, time_limit));
        }
        self.disconnect();
    }

    /// Tells of a stall meanwhile. Returns nothing if that has become a fault, and the outcome is not known.
    async fn await_coordinator<T>(&mut self, call: impl Future<Output = T>) -> Option<T> {
        let mut call = pin!(call);
        let started = Instant::now();
        let mut reachable_since = started;
        let time_limit = Duration::from_millis(self.settings.number("message.timeout.ms"));
        loop {
            if let Ok(outcome) = timeout(WATCH_INTERVAL, &mut call).await {
                self.end_stall();
                return Some(outcome);
            }
            let health = self.client.as_ref()?.health();
            if health.is_down() && started.elapsed() >= HELD_UP {
                reachable_since = Instant::now();
                self.stall(health.fault("write to", "the connection was lost")).await;
            } else if reachable_since.elapsed() >= time_limit {
                // This client may never get an answer. The next one looks the outcome up.
                self.fail("the coordinator has not ended a transaction within `delivery.timeout.ms`".into());
                self.end_stall();
                self.disconnect();
            }
            self.client.as_ref()?;
        }
    }
}
