//! A sink in a snapshot.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Reading;
use crate::status::{Identity, RootCause};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SinkStatus {
    #[serde(flatten)]
    pub reading: Reading,
    pub channel: String,
    pub group: Option<Membership>,
    /// How long it waits on purpose for a fuller batch.
    pub linger_millis: u64,
    /// Of a Kafka sink whose settings name one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topic: Option<String>,
    /// The flumen that last answered at its target.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peer: Option<Identity>,
    /// Whether an RPC sink's target holds back repeats. Absent until that has answered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peer_keeps_origins: Option<bool>,
    /// For the verdict, which says whether it still counts.
    #[serde(skip)]
    pub hold_up: Option<HoldUp>,
}

/// Why a peer held or refused the last batch, as it said.
#[derive(Clone, Debug)]
pub struct HoldUp {
    pub cause: RootCause,
    pub heard_at: Timestamp,
}

/// A sink's place in a sink group, or a host's in an RPC client.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Membership {
    pub group: String,
    pub policy: String,
    /// Only failover has priorities.
    pub priority: Option<i64>,
    /// Whether it is being given batches. Otherwise it is on standby, resting or paused.
    pub active: bool,
}
