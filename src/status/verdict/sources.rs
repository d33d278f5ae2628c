//! Rules for sources.

use std::time::Duration;

use super::diagnosis::RECENT;
use super::jvm::jvm_trouble;
use super::{Diagnosis, Health, Remedy, Unsaved};
use crate::status::{Kind, Phase, Reading, Snapshot};
use crate::text::{self, counted};

/// Far longer than any source waits by default between two saves of its position.
const LONG_UNSAVED: Duration = Duration::from_secs(300);

pub fn source_trouble(snapshot: &Snapshot, source: &Reading) -> Option<Diagnosis> {
    if source.phase == Phase::Paused {
        // A drain is one finding, however many sources it has paused.
        let found = Diagnosis::of_pause(snapshot, Kind::Source, source, "Resume it to read on.".into());
        return snapshot.plan.drain.is_none().then_some(found);
    }
    if let Some(found) = jvm_trouble(snapshot, Kind::Source, source) {
        return Some(found);
    }
    let of_fault = |health, record| Diagnosis::of_fault(health, Kind::Source, &source.name, record);
    let Some(record) = source.faults.first() else {
        let recent = source.last_incident.as_ref().filter(|record| {
            snapshot.age(record.last_seen) < RECENT && source.phase_since < record.last_seen
        })?;
        let found = of_fault(Health::Degraded, recent).with_remark(&counted(recent.count, "time"));
        return Some(Diagnosis { next_step: "The rest of its input goes on.".into(), ..found });
    };
    Some(match source.phase {
        Phase::Failed => {
            let next_step = "It is set not to restart. Fix the cause and reload.".into();
            Diagnosis { next_step, ..of_fault(Health::Stalled, record) }.with(Remedy::Reload)
        }
        Phase::Starting | Phase::BackingOff { .. } => of_fault(Health::Stalled, record),
        _ => of_fault(Health::Degraded, record),
    })
}

pub fn far_behind(snapshot: &Snapshot, source: &str, unsaved: &Unsaved) -> Option<Diagnosis> {
    let (read_at, input) = unsaved.oldest(source).filter(|(at, _)| snapshot.age(*at) >= LONG_UNSAVED)?;
    let behind = text::duration(snapshot.age(read_at));
    let cause = format!("{source}'s saved position in {input} is {behind} behind what it has read");
    let next_step = "A restart reads that again, so keep the input. Look at its sinks.";
    Some(Diagnosis::new(Health::Degraded, source, cause, next_step).inspect(Kind::Source))
}
