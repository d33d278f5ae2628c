//! How events are spread over a source's channels, and batches over a channel's sinks.

use crate::config::choice;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BalanceOrder {
    RoundRobin,
    Random,
}

choice!(BalanceOrder { "round_robin" => Self::RoundRobin, "random" => Self::Random });

impl BalanceOrder {
    /// Which of `count` candidates gets this turn.
    pub fn pick(self, turn: usize, count: usize) -> usize {
        match self {
            Self::RoundRobin => turn % count,
            Self::Random => fastrand::usize(..count),
        }
    }
}
