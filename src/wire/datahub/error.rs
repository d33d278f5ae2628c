//! Why a call failed, and what that means to an operator.

use std::fmt::Display;
use std::io;

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use crate::fault::{Fault, FaultKind, Reason};
use crate::text;

/// The service's error codes, as it spells them. Only these tell errors apart: statuses do not.
pub mod code {
    pub const UNAUTHORIZED: &str = "Unauthorized";
    pub const NO_PERMISSION: &str = "NoPermission";
    pub const EXPIRED_TOKEN: &str = "ExpiredAccessToken";
    pub const NO_SUCH_PROJECT: &str = "NoSuchProject";
    pub const NO_SUCH_TOPIC: &str = "NoSuchTopic";
    pub const NO_SUCH_SUBSCRIPTION: &str = "NoSuchSubscription";
    pub const NO_SUCH_SHARD: &str = "NoSuchShard";
    pub const NO_SUCH_CONSUMER: &str = "NoSuchConsumer";
    pub const INVALID_SHARD_ID: &str = "InvalidShardId";
    /// To a writer the shard is sealed; to a reader it has ended.
    pub const SHARD_CLOSED: &str = "InvalidShardOperation";
    pub const LIMIT_EXCEEDED: &str = "LimitExceeded";
    pub const MALFORMED_RECORD: &str = "MalformedRecord";
    pub const INVALID_PARAMETER: &str = "InvalidParameter";
    pub const INVALID_CURSOR: &str = "InvalidCursor";
    pub const SEEK_OUT_OF_RANGE: &str = "SeekOutOfRange";
    pub const OFFSET_RESET: &str = "OffsetReseted";
    pub const SESSION_CHANGED: &str = "OffsetSessionChanged";
    pub const SESSION_CLOSED: &str = "OffsetSessionClosed";
    pub const SUBSCRIPTION_OFFLINE: &str = "SubscriptionOffline";
}

/// A smaller difference between the clocks is not taken for the cause of a refusal.
const SUSPECT_SKEW: SignedDuration = SignedDuration::from_mins(5);

/// The service's answer to a request, or a record, that it does not take.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    #[serde(rename = "ErrorCode")]
    pub code: String,
    #[serde(rename = "ErrorMessage", default)]
    pub message: String,
    #[serde(skip)]
    pub request_id: Option<String>,
    /// How far the service's clock is ahead of ours.
    #[serde(skip)]
    pub skew: SignedDuration,
}

impl Refusal {
    pub fn new(code: &str, message: impl Display) -> Self {
        Self { code: code.to_owned(), message: message.to_string(), ..Self::default() }
    }

    /// The message may quote a record, unless the code says that it is about something else.
    pub fn reason(&self) -> Reason {
        use code::*;
        let about_shards = [NO_SUCH_SHARD, INVALID_SHARD_ID, SHARD_CLOSED];
        let about_reading = [
            NO_SUCH_CONSUMER,
            INVALID_CURSOR,
            SEEK_OUT_OF_RANGE,
            OFFSET_RESET,
            SESSION_CHANGED,
            SESSION_CLOSED,
        ];
        let code = self.code.as_str();
        if self.meaning().is_some() || about_shards.contains(&code) || about_reading.contains(&code) {
            self.to_string().into()
        } else {
            Reason::quoting(text::excerpt(code), &self.message)
        }
    }

    fn meaning(&self) -> Option<String> {
        let meaning = match self.code.as_str() {
            code::UNAUTHORIZED if self.skew.abs() >= SUSPECT_SKEW => {
                let side = if self.skew.is_positive() { "behind" } else { "ahead of" };
                let minutes = (self.skew.unsigned_abs().as_secs() + 30) / 60;
                return Some(format!(
                    "this host's clock is {minutes} minutes {side} DataHub's; set the clock"
                ));
            }
            code::UNAUTHORIZED => {
                "the access id or key is wrong; check datahub.accessId and datahub.accessKey"
            }
            code::NO_PERMISSION => "the access id has no permission for this",
            code::EXPIRED_TOKEN => "datahub.securityToken has expired",
            code::NO_SUCH_PROJECT => "the project does not exist; check datahub.project and datahub.endPoint",
            code::NO_SUCH_TOPIC => "the topic does not exist; check datahub.topic",
            code::NO_SUCH_SUBSCRIPTION => "the subscription does not exist; check datahub.subId",
            code::SUBSCRIPTION_OFFLINE => "the subscription is switched off",
            code::LIMIT_EXCEEDED => "DataHub is throttling",
            _ => return None,
        };
        Some(meaning.to_owned())
    }
}

impl Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let said = format!("{}: {}", text::excerpt(&self.code), text::excerpt(&self.message));
        match self.meaning() {
            Some(meaning) => write!(f, "{meaning} ({said})"),
            None => f.write_str(&said),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("{0}")]
    Refused(Refusal),
}

impl Error {
    /// Empty unless the service itself answered.
    pub fn code(&self) -> &str {
        match self {
            Self::Io(_) => "",
            Self::Refused(refusal) => &refusal.code,
        }
    }

    /// Whether it takes a person to fix it, so that trying again soon is of no use.
    pub fn is_lasting(&self) -> bool {
        use code::*;
        [UNAUTHORIZED, NO_PERMISSION, EXPIRED_TOKEN, NO_SUCH_PROJECT, NO_SUCH_TOPIC, NO_SUCH_SUBSCRIPTION]
            .contains(&self.code())
    }

    pub fn fault(&self, operation: &str, target: impl Display) -> Fault {
        let refusal = match self {
            Self::Io(error) => return Fault::io(operation, target, error),
            Self::Refused(refusal) => refusal,
        };
        // The id differs every time, so in the fault it would keep repeats from folding in the log.
        if let Some(id) = &refusal.request_id {
            let id = text::excerpt(id);
            tracing::debug!("DataHub's id for the request that ended in `{}` is {id}", refusal.reason());
        }
        let kind = if refusal.code == code::LIMIT_EXCEEDED { FaultKind::PeerFull } else { FaultKind::Other };
        Fault::because(operation, target, refusal.reason()).of_kind(kind)
    }
}
