//! From the backlog to a client.

use std::time::Duration;

use rdkafka::error::RDKafkaErrorCode as Code;
use tokio::time::{Instant, sleep, sleep_until};

use super::Dispatcher;
use crate::event::Event;
use crate::fault::Fault;
use crate::wire::kafka::encoder::Buffers;
use crate::wire::kafka::producer::backlog::Stage;
use crate::wire::kafka::producer::client::{Client, LookupError};
use crate::wire::kafka::producer::refusal::{LoneRecord, in_words, too_large, topic_fault};
use crate::wire::kafka::producer::topics::Place;

/// How long a topic may take to appear, once it has been created.
const NEW_TOPIC_WAIT: Duration = Duration::from_secs(5);
/// How long it may take until every broker knows of a new partition.
const NEW_PARTITION_WAIT: Duration = Duration::from_secs(1);
const LOOKUP_PAUSE: Duration = Duration::from_millis(100);

/// What the next event has to wait for.
enum Need {
    NextRound,
    Client,
    LoneClient,
    Lookup { topic: String, is_fixed: bool, not_before: Instant },
}

impl Dispatcher {
    /// Sends until the backlog is sent, or reports must come first.
    pub(super) async fn send_all(&mut self) {
        loop {
            if self.round.is_ending && !self.backlog.is_awaiting() {
                self.abort_if_spoilt().await;
                self.end_round();
            }
            let sent = if self.round.is_ending { Ok(()) } else { self.send_jobs() };
            self.answer();
            match sent {
                Ok(()) if !self.round.is_ending && self.is_commit_due() => self.commit().await,
                Ok(()) if !self.round.is_ending || self.backlog.is_awaiting() => return,
                Ok(()) => {}
                Err(Need::NextRound) => self.round.is_ending = true,
                Err(Need::Client) => self.fault = self.connect().await.err(),
                Err(Need::LoneClient) => self.fault = self.connect_lone().await.err(),
                Err(Need::Lookup { topic, is_fixed, not_before }) => {
                    sleep_until(not_before).await;
                    self.look_up(topic, is_fixed).await;
                    self.read_reports();
                }
            }
        }
    }

    fn send_jobs(&mut self) -> Result<(), Need> {
        let now = Instant::now();
        if !self.backlog.is_awaiting() {
            self.progress_at = now;
        }
        let mut buffers = Buffers::default();
        for job in self.backlog.next_job..self.backlog.jobs.len() {
            self.backlog.next_job = job;
            if self.backlog.jobs[job].is_dispatched() {
                continue;
            }
            if !self.admit(job) {
                break;
            }
            let batch = self.backlog.jobs[job].batch.clone();
            for (index, event) in batch.iter().enumerate().skip(self.backlog.jobs[job].next) {
                if matches!(self.backlog.jobs[job].stage(index), Stage::Unsent | Stage::Suspect) {
                    self.send_event(job, index, event, &mut buffers, now)?;
                    if let Some(transactions) = &mut self.transactions
                        && self.backlog.jobs[job].stage(index) == Stage::Rejected
                    {
                        transactions.note_rejection(self.backlog.jobs[job].first + index);
                    }
                }
                self.backlog.jobs[job].next = index + 1;
            }
        }
        Ok(())
    }

    /// Whether that job may go on, or must wait for a commit.
    fn admit(&mut self, job: usize) -> bool {
        let Some(transactions) = self.transactions.as_mut().filter(|_| self.fault.is_none()) else {
            return true;
        };
        let job = &mut self.backlog.jobs[job];
        job.is_admitted = job.is_admitted || transactions.open.admit(job);
        job.is_admitted
    }

    /// Sends, rejects or fails the event at `index` of that job.
    fn send_event(
        &mut self,
        job: usize,
        index: usize,
        event: Event,
        buffers: &mut Buffers,
        now: Instant,
    ) -> Result<(), Need> {
        let is_suspect = self.backlog.jobs[job].stage(index) == Stage::Suspect;
        if self.round.lone.is_some() || (is_suspect && self.backlog.is_awaiting()) {
            return Err(Need::NextRound);
        }
        let job = &mut self.backlog.jobs[job];
        if let Some(fault) = &self.fault {
            job.fail(index, fault);
            return Ok(());
        }
        let stopped_at = self.transactions.as_ref().and_then(|transactions| transactions.stopped_at);
        if stopped_at.is_some_and(|rejected| rejected < job.first + index) {
            job.fail(
                index,
                &Fault::new("write to", self.settings.brokers(), "an earlier record was refused"),
            );
            return Ok(());
        }
        let mut client = self.client.as_ref().ok_or(Need::Client)?;
        let mut record = match self.encoder.encode(event, job.first + index, buffers) {
            Ok(record) => record,
            Err(reason) => {
                job.reject(index, reason);
                return Ok(());
            }
        };
        let name = record.topic;
        if let Some(fault) = self.topic_faults.get(name) {
            job.fail(index, fault);
            return Ok(());
        }
        let is_fixed = || self.encoder.has_fixed_topic(event);
        let lookup = |not_before| Need::Lookup { topic: name.to_owned(), is_fixed: is_fixed(), not_before };
        let topic_index = self.topics.find(name).ok_or_else(|| lookup(now))?;
        let topic = &mut self.topics.all[topic_index];
        topic.is_used = true;

        let bytes = record.payload.map_or(0, <[u8]>::len) + record.key.map_or(0, <[u8]>::len);
        let (partition, is_free) = match (record.partition, record.key.filter(|_| self.places_by_key)) {
            (Some(named), _) => (named as usize, false),
            (None, Some(key)) => (topic.partition_of_key(key), false),
            (None, None) => (topic.any_partition(bytes, self.request_bytes, now), true),
        };
        let mut fail_topic = |cause: &str| {
            let fault = topic_fault(self.settings.brokers(), name, is_fixed(), cause);
            self.topic_faults.entry(name.to_owned()).or_insert(fault).clone()
        };
        if partition >= topic.partitions.len() {
            let known_at = job.given_at + NEW_PARTITION_WAIT;
            if topic.looked_up_at < known_at {
                return Err(lookup(known_at.min(topic.looked_up_at + LOOKUP_PAUSE)));
            } else if self.encoder.names_its_partition(event) {
                job.reject(index, "the topic has no such partition as its header names".into());
            } else {
                job.fail(index, &fail_topic(&format!("it has no partition {partition}")));
            }
            return Ok(());
        }

        if is_suspect {
            if self.transactions.is_none() {
                client = self.lone_client.as_ref().ok_or(Need::LoneClient)?;
            }
            let has_own_time = record.timestamp.is_some();
            self.round.lone = Some(LoneRecord { bytes, has_key: record.key.is_some(), has_own_time });
            self.round.is_ending = true;
        } else if self.is_idempotent && !topic.admit(partition, self.round.number, now) {
            return Err(Need::NextRound);
        }
        record.partition = Some(partition as i32);
        match client.send(record) {
            Ok(()) => {
                job.set(index, Stage::Awaited(Place { topic: topic_index, partition, is_free }));
                if let Some(transactions) = &mut self.transactions {
                    transactions.open.topic.get_or_insert_with(|| name.to_owned());
                }
            }
            Err(Code::Fatal | Code::State) => {
                self.spoil_transaction();
                return Err(Need::NextRound);
            }
            Err(Code::MessageSizeTooLarge) => {
                topic.forget_first(partition, self.round.number);
                job.reject(index, too_large(event.size(), "`max.request.size`").into());
            }
            Err(code) => job.fail(index, &fail_topic(&in_words(code))),
        }
        Ok(())
    }

    /// Ends with the topic's layout, or with a fault.
    async fn look_up(&mut self, topic: String, is_fixed: bool) {
        let Some(client) = &self.client else { return };
        // One wait is enough, or a batch for many missing topics would take minutes to fail.
        let wait = if self.topic_faults.is_empty() { NEW_TOPIC_WAIT } else { Duration::ZERO };
        let deadline = Instant::now() + wait;
        let mut may_create = true;
        loop {
            match client.look_up(topic.clone()).await {
                Ok(layout) => {
                    self.note_topic_id(&topic, &layout);
                    return self.topics.add(&topic, is_fixed, layout);
                }
                Err(LookupError::Topic(Code::UnknownTopicOrPartition)) if may_create => {
                    may_create = false;
                    if let Err(fault) = Client::create_topic(self.settings.clone(), topic.clone()).await {
                        self.fault = Some(fault);
                        return;
                    }
                }
                Err(LookupError::Topic(Code::UnknownTopicOrPartition | Code::LeaderNotAvailable))
                    if Instant::now() < deadline =>
                {
                    sleep(LOOKUP_PAUSE).await
                }
                Err(LookupError::Topic(code)) => {
                    let fault = topic_fault(self.settings.brokers(), &topic, is_fixed, &in_words(code));
                    self.topic_faults.insert(topic, fault);
                    return;
                }
                // The broker that was asked may just have gone, and another will answer.
                Err(LookupError::NoAnswer) if Instant::now() < deadline => sleep(LOOKUP_PAUSE).await,
                Err(LookupError::NoAnswer) => {
                    self.fault = Some(client.health().fault("write to", "no broker describes the topic"));
                    return;
                }
            }
        }
    }
}
