//! The verdict: what is wrong, the evidence, and what to do next.

mod channels;
mod credentials;
mod diagnosis;
mod drain;
mod events;
mod filters;
mod jvm;
mod plan;
mod root_cause;
mod rules;
mod senders;
mod silence;
mod sinks;
mod sources;
mod unsaved;

#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::root_cause::explain;
pub use self::rules::judge;
pub use self::senders::holds_senders;
use super::{Identity, Subject};

/// From best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    #[default]
    Idle,
    Flowing,
    /// Data moves, but something needs a look.
    Degraded,
    Slow,
    Paused,
    Stalled,
    /// A mistake in the configuration, or events lost.
    Error,
    Stopping,
}

/// What a health comes to, for a colour, an exit status or a health check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grade {
    Good,
    Warning,
    Bad,
}

impl Health {
    pub const ALL: [Self; 8] = [
        Self::Idle,
        Self::Flowing,
        Self::Degraded,
        Self::Slow,
        Self::Paused,
        Self::Stalled,
        Self::Error,
        Self::Stopping,
    ];

    pub fn grade(self) -> Grade {
        match self {
            Self::Idle | Self::Flowing => Grade::Good,
            Self::Degraded | Self::Slow | Self::Paused => Grade::Warning,
            Self::Stalled | Self::Error | Self::Stopping => Grade::Bad,
        }
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Idle => "IDLE",
            Self::Flowing => "FLOWING",
            Self::Degraded => "DEGRADED",
            Self::Slow => "SLOW",
            Self::Paused => "PAUSED",
            Self::Stalled => "STALLED",
            Self::Error => "ERROR",
            Self::Stopping => "STOPPING",
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Verdict {
    pub health: Health,
    pub since: Timestamp,
    /// Worst first.
    pub diagnoses: Vec<Diagnosis>,
    /// What the next verdict needs to know of this one's snapshot.
    #[serde(skip)]
    pub unsaved: Unsaved,
    #[serde(skip)]
    pub silences: Silences,
}

impl Verdict {
    /// Whether both blame the same for the same, here and further down. Their counts and times may differ.
    pub fn has_gist_of(&self, other: &Self) -> bool {
        self.gist() == other.gist()
    }

    fn gist(&self) -> Option<impl PartialEq> {
        let worst = self.diagnoses.first()?;
        let root = worst.waits_on.as_ref().map(|root| (root.health, &root.agent, &root.component));
        Some((worst.health, &worst.component, root))
    }

    /// For readers other than the agent's owner.
    pub fn without_details(&self) -> Self {
        let mut public = self.clone();
        for diagnosis in &mut public.diagnoses {
            diagnosis.detail = None;
        }
        public
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diagnosis {
    pub health: Health,
    pub component: String,
    #[serde(default)]
    pub topic: Topic,
    /// A sentence that names the component, the cause and the evidence.
    pub cause: String,
    /// The cause again, in words that quote an event.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    pub next_step: String,
    pub remedy: Option<Remedy>,
    /// Where the trouble begins, if that is in another agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waits_on: Option<RootCause>,
    /// It only passes on pressure from further down.
    #[serde(skip)]
    is_symptom: bool,
    /// Its cause is another finding of this agent, which sends to itself.
    #[serde(skip)]
    repeats_another: bool,
}

impl Diagnosis {
    /// The cause for the agent's owner.
    pub fn in_detail(&self) -> &str {
        self.detail.as_ref().unwrap_or(&self.cause)
    }
}

/// What a finding is about. With its component, this tells it from others while its sentence changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    Loss,
    Dirty,
    LeftOut,
    Silence,
    SilentSender,
    Configuration,
    PendingReload,
    /// A certificate or a keytab's principal.
    Expiring,
    Expired,
    /// A key pair or a keytab's key is not the one that it should be.
    Renewal,
    /// An alert cannot be delivered.
    Alerting,
    /// A fault, a pause or a backlog, and any topic of a later release.
    #[default]
    #[serde(other)]
    Flow,
}

/// Why an agent takes no events, as it tells its senders.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RootCause {
    pub agent: Identity,
    pub health: Health,
    /// A public sentence that names the component and what it cannot reach.
    pub cause: String,
    #[serde(default)]
    pub component: String,
    #[serde(default)]
    pub lasted_seconds: u64,
    /// A mark for each source that has told it, from the origin up. So it has one for each tier.
    #[serde(default)]
    pub path: Vec<u32>,
}

impl RootCause {
    /// A longer path is taken for a loop.
    pub const MAX_TIERS: usize = 32;
}

impl fmt::Display for RootCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.agent, self.cause)
    }
}

/// The part of the next step that one key can take.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Remedy {
    Resume(Subject),
    Retry(Subject),
    Inspect(Subject),
    Reload,
    ReviewDirty,
    EndDrain,
}

/// How far each input has been read, by the names of the source and the input.
#[derive(Clone, Debug, Default)]
pub struct Unsaved(HashMap<(String, String), ReadProgress>);

#[derive(Clone, Copy, Debug)]
struct ReadProgress {
    read: u64,
    /// Absent until reading is seen to move, since a source may begin ahead of its saved position.
    read_at: Option<Timestamp>,
}

/// Of each source that has a longest silence, by its name.
#[derive(Clone, Debug, Default)]
pub struct Silences(HashMap<String, Silence>);

#[derive(Clone, Copy, Debug)]
struct Silence {
    /// How many events came before it.
    received: u64,
    since: Timestamp,
}
