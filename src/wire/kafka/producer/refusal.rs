//! What an error in a record's report means, and whose fault it is.

use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

use crate::fault::{Fault, Reason};
use crate::text;
use crate::wire::kafka::broker_health::describe;

pub enum Refusal {
    /// The record was dropped for another's sake, and can simply go again.
    Bystander,
    /// The broker refuses a whole request for one record, or for its size.
    OfRequest,
    OfIdempotence,
    /// It has nothing to do with what the record holds.
    Other,
}

impl Refusal {
    pub fn of(code: Code) -> Self {
        use Code::*;
        match code {
            PurgeQueue | PurgeInflight | Fatal | InvalidDifferentRecord => Self::Bystander,
            MessageSizeTooLarge | MessageBatchTooLarge | InvalidRecord | InvalidMessage
            | InvalidTimestamp => Self::OfRequest,
            UnsupportedFeature | UnsupportedForMessageFormat | ClusterAuthorizationFailed => {
                Self::OfIdempotence
            }
            _ => Self::Other,
        }
    }
}

/// What matters of a record that the broker has refused when it came alone.
#[derive(Clone, Copy)]
pub struct LoneRecord {
    pub bytes: usize,
    pub has_key: bool,
    /// Its time is from its event, and not from the agent's clock.
    pub has_own_time: bool,
}

impl LoneRecord {
    /// The reason, if its event is at fault.
    pub fn blame(self, code: Code) -> Option<String> {
        Some(match code {
            _ if is_about_size(code) => too_large(self.bytes, "the broker's limit, `max.message.bytes`"),
            Code::InvalidTimestamp if self.has_own_time => {
                "the broker refused it: the time in its header is further from now than the topic allows"
                    .into()
            }
            // Before Kafka 2.4 that was called a corrupt message. One with a key was damaged on its way.
            Code::InvalidRecord | Code::InvalidMessage if !self.has_key => {
                "the broker refused it as invalid: it has no key, which a compacted topic needs".into()
            }
            Code::InvalidRecord => "the broker refused it as invalid".into(),
            _ => return None,
        })
    }
}

pub fn is_about_size(code: Code) -> bool {
    matches!(code, Code::MessageSizeTooLarge | Code::MessageBatchTooLarge)
}

pub fn too_large(bytes: usize, limit: &str) -> String {
    format!("a record of {} is over {limit}", text::bytes(bytes as u64))
}

pub fn in_words(code: Code) -> String {
    match code {
        Code::InvalidTimestamp => {
            "it refuses the time of this host's clock, which is too far from the broker's".into()
        }
        _ => describe(&KafkaError::Global(code)),
    }
}

/// A topic's name is public only if it `is_fixed` by the settings.
pub fn topic_fault(brokers: &str, topic: &str, is_fixed: bool, cause: &str) -> Fault {
    let named = format!("topic {topic}");
    let topic = match is_fixed {
        true => named.into(),
        false => Reason::with_detail("the topic that an event's headers give", named),
    };
    Fault::because("write to", brokers, topic.map(|topic| format!("{topic}: {cause}")))
}
