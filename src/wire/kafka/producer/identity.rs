//! A `transactional.id`: what its producers hand on to each other, and what the brokers' refusals mean for it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::error::RDKafkaErrorCode as Code;
use tokio::time::Instant;

use super::refusal::in_words;
use crate::event::SharedLedger;
use crate::text;

/// Taking the id back at once would fence the other producer in turn, for ever.
const RIVAL_SILENCE: Duration = Duration::from_secs(15);

pub struct Identity {
    pub id: String,
    /// What the committed transactions hold.
    pub ledger: SharedLedger,
    stops_at_rejections: AtomicBool,
    rival: Mutex<Option<Rival>>,
}

/// Another producer has taken the id.
struct Rival {
    /// The number of the last commit that was seen.
    commit: u64,
    seen_at: Instant,
}

impl Identity {
    pub fn new(id: String) -> Self {
        Self {
            id,
            ledger: SharedLedger::default(),
            stops_at_rejections: false.into(),
            rival: Mutex::default(),
        }
    }

    /// Has the events behind a rejected one fail, and not be committed.
    pub fn stop_at_rejections(&self) {
        self.stops_at_rejections.store(true, Ordering::Relaxed);
    }

    pub(super) fn stops_at_rejections(&self) -> bool {
        self.stops_at_rejections.load(Ordering::Relaxed)
    }

    pub(super) fn has_rival(&self) -> bool {
        self.rival.lock().is_some()
    }

    /// Returns the cause for the fault.
    pub(super) fn yield_to_rival(&self, commit: u64) -> String {
        *self.rival.lock() = Some(Rival { commit, seen_at: Instant::now() });
        self.taken()
    }

    /// Fails with the cause unless the rival, whose last commit has this number, has fallen silent.
    pub(super) fn outlast_rival(&self, commit: u64) -> Result<(), String> {
        let mut rival = self.rival.lock();
        match &*rival {
            Some(known) if known.commit != commit => *rival = Some(Rival { commit, seen_at: Instant::now() }),
            Some(known) if known.seen_at.elapsed() < RIVAL_SILENCE => {}
            _ => *rival = None,
        }
        if rival.is_some() { Err(self.taken()) } else { Ok(()) }
    }

    fn taken(&self) -> String {
        format!(
            "another producer has taken the `transactional.id` {}; give each sink its own. This one goes on when the \
             other has been silent for {}",
            self.id,
            text::duration(RIVAL_SILENCE)
        )
    }

    /// The cause for a fault, with what to do about it.
    pub(super) fn explain(&self, code: Code) -> String {
        let id = &self.id;
        match code {
            Code::TransactionalIdAuthorizationFailed => {
                format!("the cluster does not grant Write on the transactional id {id}")
            }
            Code::GroupAuthorizationFailed => {
                format!(
                    "the cluster does not grant Read on the groups {id}.flumen.*, which keep the position"
                )
            }
            Code::TopicAuthorizationFailed => {
                "the cluster does not grant both Write and Read on a topic, which transactions need".into()
            }
            Code::OperationTimedOut => {
                "a coordinator does not answer: see whether each partition of `__consumer_offsets` and \
                 `__transaction_state` has a leader"
                    .into()
            }
            Code::InvalidTransactionTimeout => {
                "`transaction.timeout.ms` is over the brokers' `transaction.max.timeout.ms`".into()
            }
            Code::OffsetMetadataTooLarge => {
                "the position needs the brokers' `offset.metadata.max.bytes` to be 4096 or more".into()
            }
            Code::UnsupportedFeature | Code::UnsupportedForMessageFormat => {
                "transactions need brokers and topics of Kafka 0.11 or later".into()
            }
            _ => format!("a transaction failed: {}", in_words(code)),
        }
    }
}

/// The brokers say the same to a producer whose transaction has timed out.
pub fn is_fencing(code: Code) -> bool {
    matches!(code, Code::Fenced | Code::ProducerFenced | Code::InvalidProducerEpoch)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_id_is_taken_back_only_from_a_rival_that_has_fallen_silent() {
        let identity = Identity::new("edge".into());
        identity.yield_to_rival(7);
        for commit in [7, 8, 9, 9] {
            tokio::time::advance(RIVAL_SILENCE * 2 / 3).await;
            assert!(identity.outlast_rival(commit).unwrap_err().contains("another producer"));
        }
        tokio::time::advance(RIVAL_SILENCE * 2 / 3).await;
        assert_eq!((identity.outlast_rival(9), identity.has_rival()), (Ok(()), false));
    }
}
