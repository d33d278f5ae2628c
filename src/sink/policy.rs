//! How the sinks of a group share the work, and what becomes of an event that they reject.

use std::time::Duration;

use crate::channel::BalanceOrder;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnRejection {
    /// It goes to the dirty log, and the rest flows on.
    SetAside,
    /// It is tried again, and nothing passes it until it is delivered or an operator skips it.
    Stall,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    Failover {
        max_penalty: Duration,
    },
    /// Without a `max_penalty`, a failed member backs off as a lone sink does.
    Balance {
        order: BalanceOrder,
        max_penalty: Option<Duration>,
    },
}

impl Policy {
    /// Flume reads a maximum of zero as its default.
    pub fn max_penalty(configured: Duration) -> Duration {
        if configured.is_zero() { Duration::from_secs(30) } else { configured }
    }
}
