//! The monitor's part in what sources know of their senders, and in what they tell them.

use super::roster::Roster;
use crate::status::{Snapshot, verdict};

/// Lists each source's senders in the snapshot, and gives the source its present explanations.
pub fn review(roster: &Roster, snapshot: &mut Snapshot) {
    for (index, source) in roster.sources.iter().enumerate() {
        let peers = source.probe.peers();
        let is_holding = verdict::holds_senders(snapshot, &snapshot.sources[index]);
        let Some((senders, counts)) = peers.senders.review(is_holding, snapshot.taken_at) else { continue };
        let explanations = verdict::explain(snapshot, &snapshot.sources[index]);
        *peers.explanations.lock() = explanations;
        snapshot.sources[index].senders = senders;
        snapshot.sources[index].sender_counts = Some(counts);
    }
}
