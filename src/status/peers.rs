//! What a source or a sink knows of those at the other end of its connections, and what it tells them.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use jiff::Timestamp;
use parking_lot::Mutex;

use super::senders::Senders;
use super::{HoldUp, Identity, RootCause};

#[derive(Debug, Default)]
pub struct Peers {
    /// The agent that the component belongs to.
    pub own: OnceLock<Identity>,
    pub senders: Senders,
    /// Whether a source's events reach stores that hold back repeats, with their origins. It tells its senders.
    pub keeps_origins: AtomicBool,
    /// What a source tells a sender that has to wait. The monitor keeps it current.
    pub explanations: Mutex<Explanations>,
    pub downstream: Arc<Downstream>,
}

#[derive(Clone, Debug, Default)]
pub struct Explanations {
    /// By the channel's name: why it has no room, if it has none.
    pub if_full: Vec<(String, RootCause)>,
    /// What holds up a put that does not wait for room.
    pub other: Option<RootCause>,
}

/// What an RPC sink has heard from its target.
#[derive(Debug, Default)]
pub struct Downstream(Mutex<Heard>);

#[derive(Debug, Default)]
struct Heard {
    has_answered: bool,
    agent: Option<Identity>,
    keeps_origins: Option<bool>,
    hold_up: Option<HoldUp>,
}

impl Downstream {
    /// The target has answered, and is this flumen or none.
    pub fn met(&self, agent: Option<Identity>) {
        let mut heard = self.0.lock();
        heard.has_answered = true;
        heard.agent = agent;
    }

    pub fn set_keeps_origins(&self, keeps_origins: bool) {
        self.0.lock().keeps_origins = Some(keeps_origins);
    }

    /// Whether the target stores an event once, however often it is sent. Absent until it has answered a call.
    pub fn keeps_origins(&self) -> Option<bool> {
        self.0.lock().keeps_origins
    }

    pub fn set_hold_up(&self, cause: Option<RootCause>) {
        self.0.lock().hold_up = cause.map(|cause| HoldUp { cause, heard_at: Timestamp::now() });
    }

    pub fn forget(&self) {
        *self.0.lock() = Heard::default();
    }

    pub fn may_be_flumen(&self) -> bool {
        let heard = self.0.lock();
        !heard.has_answered || heard.agent.is_some()
    }

    pub fn agent(&self) -> Option<Identity> {
        self.0.lock().agent.clone()
    }

    pub fn hold_up(&self) -> Option<HoldUp> {
        self.0.lock().hold_up.clone()
    }
}
