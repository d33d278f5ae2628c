//! How events are spread over a source's channels, and batches over a channel's sinks.

use crate::config::choice;
use crate::event::Origin;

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

    /// The same at every reading, so that a repeat meets the store that has the event. Numbered events still take
    /// turns. Those that are placed by bytes are spread evenly by chance.
    pub fn pick_by_origin(self, origin: Origin, count: usize) -> usize {
        let range = origin.place.range();
        let turn = if self == Self::RoundRobin && range.end - range.start == 1 {
            range.start
        } else {
            // SplitMix64's finish. With the stream mixed in, files of one line do not all go the same way.
            let mut mixed = range.start ^ u128::from_le_bytes(origin.stream.to_bytes()) as u64;
            mixed = (mixed ^ mixed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
            mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
            mixed ^ mixed >> 31
        };
        (turn % count as u64) as usize
    }
}
