//! What each report leads to, and what the errors of a round mean for the next.

use rdkafka::error::RDKafkaErrorCode as Code;
use tokio::time::Instant;

use super::{Dispatcher, News, Round};
use crate::fault::Fault;
use crate::text;
use crate::wire::kafka::producer::backlog::Stage;
use crate::wire::kafka::producer::client::Report;
use crate::wire::kafka::producer::refusal::{Refusal, in_words, is_about_size, topic_fault};

const LEAST_REQUEST_BYTES: usize = 256;

impl Dispatcher {
    pub(super) fn read_reports(&mut self) {
        let Some(client) = self.busy_client() else { return };
        let reports = client.take_reports();
        if reports.is_empty() {
            return;
        }
        if !client.health().is_down() {
            client.health().forget();
        }
        let oldest =
            self.backlog.oldest_awaiting().map_or(0..0, |job| job.first..job.first + job.batch.len());
        let has_progressed = reports.iter().any(|report| oldest.contains(&report.number));
        if reports.iter().any(|report| report.error.is_some()) {
            self.spoil_transaction();
        }
        for Report { number, error } in reports {
            if let Some(code) = error {
                self.read_error(number, code);
            } else if let Some((job, index)) = self.backlog.find(number) {
                job.set(index, Stage::Stored);
            }
        }
        if has_progressed {
            self.progress_at = Instant::now();
            self.end_stall();
        }
    }

    fn read_error(&mut self, number: usize, code: Code) {
        self.round.is_ending = true;
        let Some((job, index)) = self.backlog.find(number) else { return };
        let Stage::Awaited(place) = job.stage(index) else { return };
        job.set(index, Stage::Unsent);
        self.round.was_refused |= matches!(Refusal::of(code), Refusal::OfRequest);
        match (Refusal::of(code), self.round.lone) {
            (Refusal::Bystander, _) => {}
            // The transaction's own error says more.
            (Refusal::OfIdempotence | Refusal::Other, _) if self.transactions.is_some() => {}
            (Refusal::OfIdempotence, _) if self.is_idempotent => {
                self.round.refusal_of_idempotence = Some(code)
            }
            (Refusal::OfRequest, None) => {
                job.set(index, Stage::Suspect);
                self.round.was_too_large |= is_about_size(code);
            }
            (_, lone) => match lone.and_then(|record| record.blame(code)) {
                Some(reason) => {
                    job.reject(index, reason.into());
                    self.suspects_request_size &= !is_about_size(code);
                    if let Some(transactions) = &mut self.transactions {
                        transactions.note_rejection(number);
                    }
                }
                None => {
                    let topic = &self.topics.all[place.topic];
                    let fault =
                        || topic_fault(self.settings.brokers(), &topic.name, topic.is_fixed, &in_words(code));
                    self.topic_faults.entry(topic.name.clone()).or_insert_with(fault);
                }
            },
        }
    }

    /// For when no record is awaited.
    pub(super) fn end_round(&mut self) {
        if let Some((code, _)) = self.busy_client().and_then(|client| client.fatal_error()) {
            match Refusal::of(code) {
                Refusal::OfIdempotence => self.round.refusal_of_idempotence = Some(code),
                // A request was refused, and its records' reports have said why.
                _ if code == Code::GaplessGuarantee => {}
                _ => self.fail(format!("the client cannot go on: {}", in_words(code))),
            }
            self.disconnect();
        }
        if let Some(code) = self.round.refusal_of_idempotence {
            self.give_up_idempotence(code);
        }
        if self.round.was_too_large && std::mem::replace(&mut self.suspects_request_size, true) {
            self.halve_requests();
        }
        if !self.round.remade.is_empty() {
            self.lone_client = None;
            self.disconnect();
        }
        self.backlog.next_job = 0;
        self.round = Round { number: self.round.number + 1, ..Round::default() };
    }

    pub(super) fn fail(&mut self, cause: String) {
        self.fault.get_or_insert(Fault::new("write to", self.settings.brokers(), cause));
    }

    fn give_up_idempotence(&mut self, code: Code) {
        let cause = match code {
            Code::ClusterAuthorizationFailed => "the cluster does not grant IDEMPOTENT_WRITE",
            _ => "the broker or the topic's format is older than Kafka 0.11",
        };
        if self.settings.requires_idempotence {
            self.fail(format!("`enable.idempotence` is true, but {cause}"));
        } else {
            let warning = format!(
                "goes on without idempotence, because {cause}; a retry can repeat or reorder records"
            );
            (self.tell)(News::Warning(warning));
            self.is_idempotent = false;
        }
        self.lone_client = None;
        self.disconnect();
    }

    fn halve_requests(&mut self) {
        self.request_bytes = (self.request_bytes / 2).max(LEAST_REQUEST_BYTES);
        let size = text::bytes(self.request_bytes as u64);
        (self.tell)(News::Warning(format!(
            "sends {size} at a time, because more is over a topic's limit; set the producer's `batch.size` below that"
        )));
        self.disconnect();
    }
}
