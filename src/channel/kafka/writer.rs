//! The put side: every put ends in the topic or in the dirty log, however long that takes.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;
use tokio::sync::{mpsc, watch};

use super::plan::Plan;
use crate::channel::entry::Load;
use crate::channel::{Queue, Receipt};
use crate::dirty::{DirtyEvent, DirtyLog};
use crate::event::Batch;
use crate::fault::Fault;
use crate::retry::Backoff;
use crate::status::Probe;
use crate::wire::kafka::{News, Producer, Sent};

pub struct Put {
    /// The events that are still to be written.
    batch: Batch,
    reserved: Load,
    dirty: u64,
    receipt: Receipt,
}

impl Put {
    pub fn new(batch: Batch, receipt: Receipt) -> Self {
        Self { reserved: Load::of(&batch), batch, dirty: 0, receipt }
    }
}

pub struct Writer {
    pub queue: Arc<Queue>,
    pub probe: Arc<Probe>,
    pub dirty: Arc<DirtyLog>,
    pub waiting: mpsc::UnboundedReceiver<Put>,
    pub plan: watch::Receiver<Plan>,
}

impl Writer {
    /// Connects only for a put, because an agent that just reads may have no right to write.
    pub async fn run(mut self) {
        let mut unsent = VecDeque::new();
        let mut backoff = Backoff::default();
        loop {
            if unsent.is_empty() {
                let Some(put) = self.waiting.recv().await else { return };
                unsent.push_back(put);
            }
            if let Err(fault) = self.write(&mut unsent, &mut backoff).await {
                self.queue.set_accepting(false);
                self.probe.run_fault().raise(fault);
                tokio::time::sleep(backoff.next_delay()).await;
            }
        }
    }

    /// Writes over one connection, until a fault or a new plan.
    async fn write(&mut self, unsent: &mut VecDeque<Put>, backoff: &mut Backoff) -> Result<(), Fault> {
        let Plan { producer, encoder, .. } = self.plan.borrow_and_update().clone();
        let producer = Producer::connect(producer, encoder, None, self.listener()).await?;
        let send = |put: Put| {
            let sending = producer.send(put.batch.clone());
            let sent_at = Instant::now();
            async move { (sending.await, put, sent_at) }
        };
        let mut in_flight: FuturesOrdered<_> = unsent.drain(..).map(send).collect();
        let mut ended = None;
        while ended.is_none() || !in_flight.is_empty() {
            tokio::select! {
                biased;
                Some((sent, put, sent_at)) = in_flight.next() => {
                    self.probe.count(|counters| counters.latency.record(sent_at.elapsed()));
                    match self.settle(put, sent).await {
                        Some((rest, fault)) => {
                            unsent.push_back(rest);
                            ended = Some(ended.unwrap_or(Ok(())).and(Err(fault)));
                        }
                        None if backoff.failures() > 0 && unsent.is_empty() => {
                            backoff.reset();
                            self.probe.run_fault().clear();
                            self.queue.set_accepting(true);
                        }
                        None => {}
                    }
                }
                Ok(()) = self.plan.changed() => {
                    // The new plan may be the cure for a stall.
                    producer.set_patient(false);
                    ended.get_or_insert(Ok(()));
                }
                Some(put) = self.waiting.recv(), if ended.is_none() => in_flight.push_back(send(put)),
            }
        }
        ended.unwrap_or(Ok(()))
    }

    /// During a stall no more puts are taken, so that their senders can turn elsewhere.
    fn listener(&self) -> impl Fn(News) + Send + Sync + use<> {
        let probe = self.probe.clone();
        let queue = self.queue.clone();
        let stall = probe.fault_handle();
        move |news| match news {
            News::Warning(warning) => probe.warn(&warning),
            News::Stalled(fault) => {
                queue.set_accepting(false);
                stall.raise(fault);
            }
            News::Resumed => {
                stall.clear();
                queue.set_accepting(true);
            }
        }
    }

    /// Gives back what is left of the put, if anything is, and why.
    async fn settle(&self, mut put: Put, Sent { rejected, failed, .. }: Sent) -> Option<(Put, Fault)> {
        let (mut left, mut fault) = failed.map_or((Vec::new(), None), |(left, fault)| (left, Some(fault)));
        let events = if rejected.is_empty() && left.is_empty() {
            Vec::new()
        } else {
            Vec::from_iter(put.batch.iter())
        };
        let dirty = rejected
            .iter()
            .map(|(index, reason)| DirtyEvent::new(&self.probe, events[*index], reason.clone()));
        match self.dirty.keep(&self.probe, dirty.collect()).await {
            Ok(()) => put.dirty += rejected.len() as u64,
            Err(refusal) => {
                left.extend(rejected.iter().map(|(index, _)| index));
                left.sort_unstable();
                fault = fault.or(Some(refusal));
            }
        }
        if let Some(fault) = fault {
            self.probe.count(|counters| counters.retried += left.len() as u64);
            let batch = left.into_iter().map(|index| events[index]).collect();
            return Some((Put { batch, ..put }, fault));
        }
        self.queue.store_elsewhere(put.reserved, put.dirty);
        put.receipt.resolve();
        None
    }
}
