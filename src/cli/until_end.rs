//! `--until-end`: stops an agent once its sources have ended or it has stalled on an event, and tells how far it got.

use std::sync::Arc;

use anyhow::{Context, bail};

use crate::dirty::DirtyLog;
use crate::status::{Command, Link, Phase, Reading, Snapshot};
use crate::text::counted;

/// The snapshot that ended the run, or nothing if the agent was stopped before.
pub struct Outcome(Option<Arc<Snapshot>>);

pub async fn stop_after_sources(mut link: Link) -> Outcome {
    let has_ended = |reading: &Reading| matches!(reading.phase, Phase::Finished | Phase::Failed);
    while let Some(snapshot) = link.next().await {
        let is_stalled = snapshot.sinks.iter().any(|sink| sink.reading.rejection().is_some());
        if is_stalled || snapshot.sources.iter().all(|source| has_ended(&source.reading)) {
            let _ = link.send(Command::Stop).await;
            return Outcome(Some(snapshot));
        }
    }
    Outcome(None)
}

/// What became of each table's operations, by the agent's last snapshot.
pub fn tally(last: &Snapshot) -> Vec<String> {
    let mut lines = Vec::new();
    for (table, counts) in last.sources.iter().flat_map(|source| &source.tables) {
        let kinds = counts.by_kind().into_iter().filter(|(_, count)| *count > 0);
        let kinds = Vec::from_iter(kinds.map(|(kind, count)| format!("{kind} {count}")));
        lines.push(format!("{table}: {}", kinds.join(", ")));
    }
    let dirty = last.channels.iter().map(|channel| channel.accounts.dirty).sum();
    if dirty > 0 {
        lines.push(format!("{} went to {}", counted(dirty, "event"), last.dirty.disk.path.display()));
    }
    lines
}

impl Outcome {
    /// Fails unless the whole trail is at its target, so that a script does not go on from half a load. Blocks.
    pub fn check(&self, dirty: &DirtyLog) -> anyhow::Result<()> {
        let Some(snapshot) = &self.0 else {
            bail!("stopped before the whole trail was delivered; the same command goes on from there");
        };
        for sink in &snapshot.sinks {
            if let Some(fault) = sink.reading.rejection() {
                bail!(
                    "{fault}; fix the cause, and the same command goes on from there, or leave out --until-end and \
                     skip it into the dirty log with `flumen ctl -n {} skip {} --yes`",
                    snapshot.agent,
                    sink.channel
                );
            }
        }
        if let Some(record) = snapshot.sources.iter().find_map(|source| source.reading.faults.first()) {
            return Err(record.fault.clone().into());
        }
        let path = dirty.path().display();
        let size = dirty.size().with_context(|| format!("cannot read the dirty log {path}"))?;
        let undelivered = size.events + size.unreadable.newer;
        if undelivered > 0 {
            bail!(
                "the dirty log {path} holds {}, which the target lacks; leave out --until-end, and run \
                 `flumen ctl -n {} dirty replay` or `dirty discard`",
                counted(undelivered, "event"),
                snapshot.agent
            );
        }
        Ok(())
    }
}
