//! `--until-end`: stops an agent once its sources have ended, and tells how far they got.

use std::sync::Arc;

use anyhow::bail;

use crate::status::{Command, Link, Phase, Reading, Snapshot};
use crate::text::counted;

/// The snapshot in which every source had ended, or nothing if the agent was stopped before.
pub struct Outcome(Option<Arc<Snapshot>>);

pub async fn stop_after_sources(mut link: Link) -> Outcome {
    let has_ended = |reading: &Reading| matches!(reading.phase, Phase::Finished | Phase::Failed);
    while let Some(snapshot) = link.next().await {
        if snapshot.sources.iter().all(|source| has_ended(&source.reading)) {
            let _ = link.send(Command::Stop).await;
            return Outcome(Some(snapshot));
        }
    }
    Outcome(None)
}

impl Outcome {
    /// What was read of each table, and what could not be delivered.
    pub fn tally(&self) -> Vec<String> {
        let Some(snapshot) = &self.0 else { return Vec::new() };
        let mut lines = Vec::new();
        for (table, counts) in snapshot.sources.iter().flat_map(|source| &source.tables) {
            let kinds = counts.by_kind().into_iter().filter(|(_, count)| *count > 0);
            let kinds = Vec::from_iter(kinds.map(|(kind, count)| format!("{kind} {count}")));
            lines.push(format!("{table}: {}", kinds.join(", ")));
        }
        let dirty = snapshot.channels.iter().map(|channel| channel.accounts.dirty).sum();
        if dirty > 0 {
            lines.push(format!("{} went to {}", counted(dirty, "event"), snapshot.dirty.disk.path.display()));
        }
        lines
    }

    /// Fails unless every source reached its end, so that a script does not go on from half a load.
    pub fn check(&self) -> anyhow::Result<()> {
        let Some(snapshot) = &self.0 else {
            bail!("stopped before the whole trail was delivered; the same command goes on from there");
        };
        let fault = snapshot.sources.iter().find_map(|source| source.reading.faults.first());
        fault.map_or(Ok(()), |record| Err(record.fault.clone().into()))
    }
}
