//! Between a snapshot and the words that an operator reads and types.

use super::{Grade, Kind, Phase, Reading, ResetTarget, Snapshot};
use crate::text;

impl Snapshot {
    /// Reads where an operator wants a reset to go. A time without an offset is on the agent's clock.
    pub fn reset_target(&self, text: &str) -> Result<ResetTarget, String> {
        let text = text.trim();
        let local = || self.zone().to_timestamp(text.parse().ok()?).ok();
        match text.to_ascii_lowercase().as_str() {
            "oldest" => Ok(ResetTarget::Oldest),
            "latest" => Ok(ResetTarget::Latest),
            "undo" => Ok(ResetTarget::Undo),
            _ => {
                let time = text.parse().ok().or_else(local).map(ResetTarget::Time);
                let choices =
                    "oldest, latest, undo, a time such as 2026-03-05 02:40, or a trail's FILE/OFFSET";
                time.or_else(|| ResetTarget::place(text)).ok_or_else(|| format!("`{text}` is not {choices}"))
            }
        }
    }

    /// A component's state in a word. Capitals mark those that need a look, so colour is never needed.
    /// Without a grade, the component is at rest.
    pub fn state_of(&self, kind: Kind, reading: &Reading) -> (String, Option<Grade>) {
        let lasted = self.age(reading.phase_since);
        let timed = |word: &str| (format!("{word} {}", text::duration(lasted)), Some(Grade::Warning));
        let is_standby = || {
            let sink = self.sinks.iter().find(|sink| kind == Kind::Sink && sink.reading.name == reading.name);
            sink.and_then(|sink| sink.group.as_ref()).is_some_and(|group| !group.active)
        };
        let is_long = lasted.as_secs() > 0;
        let (word, grade) = match &reading.phase {
            Phase::Paused => return timed("PAUSED"),
            _ if reading.paused_at.is_some() => ("PAUSING", Some(Grade::Warning)),
            Phase::BackingOff { until } => {
                return (format!("BACKOFF {}", text::duration(self.until(*until))), Some(Grade::Bad));
            }
            Phase::Failed => ("FAILED", Some(Grade::Bad)),
            Phase::Connecting if is_long => return timed("CONNECTING"),
            Phase::Writing if is_long => return timed("WAITING"),
            Phase::Syncing if is_long => return timed("SYNCING"),
            _ if !reading.faults.is_empty() => ("FAULT", Some(Grade::Bad)),
            Phase::WaitingForRoom { .. } if is_long => return timed("NO ROOM"),
            Phase::Importing => return timed("IMPORTING"),
            Phase::Starting => ("starting", None),
            Phase::Finished => ("finished", None),
            Phase::Stopped => ("stopped", None),
            _ if is_standby() => ("standby", None),
            _ if reading.rate > 0.0 => ("ok", Some(Grade::Good)),
            _ => ("idle", None),
        };
        (word.into(), grade)
    }
}
