//! Rules for sinks.

use std::time::Duration;

use super::diagnosis::LONG_WAIT;
use super::jvm;
use super::{Diagnosis, Health, Remedy, RootCause};
use crate::fault::FaultKind;
use crate::status::{FaultRecord, HoldUp, Kind, Phase, SinkStatus, Snapshot, Subject};
use crate::text;

/// What keeps a sink from delivering.
pub enum Obstacle<'a> {
    Pause,
    /// Its peer holds or refuses its batches, and has said why.
    Peer(RootCause),
    Silence(Duration),
    Fault(&'a FaultRecord),
}

pub fn obstacle<'a>(snapshot: &Snapshot, status: &'a SinkStatus) -> Option<Obstacle<'a>> {
    let SinkStatus { reading: sink, hold_up, .. } = status;
    if sink.phase == Phase::Paused {
        return Some(Obstacle::Pause);
    }
    if let Some(record) = jvm::fault_of(snapshot, sink) {
        return Some(Obstacle::Fault(record));
    }
    let as_of_now = |HoldUp { cause, heard_at }: &HoldUp| {
        let lasted_seconds = cause.lasted_seconds.saturating_add(snapshot.age(*heard_at).as_secs());
        Obstacle::Peer(RootCause { lasted_seconds, ..cause.clone() })
    };
    let lasted = snapshot.age(sink.phase_since);
    if matches!(sink.phase, Phase::Connecting | Phase::Writing)
        && lasted >= LONG_WAIT
        && !jvm::is_starting(snapshot, sink)
    {
        return Some(match hold_up {
            Some(told) if snapshot.age(told.heard_at) < LONG_WAIT => as_of_now(told),
            Some(told) => Obstacle::Silence(lasted.min(snapshot.age(told.heard_at))),
            // A sink that tries again within one write has had replies, and knows the cause.
            None => (sink.last_incident.as_ref())
                .filter(|incident| incident.last_seen > sink.phase_since)
                .map_or(Obstacle::Silence(lasted), Obstacle::Fault),
        });
    }
    let record = sink.faults.last()?;
    // A call may time out while its peer is still saying why it holds it.
    let explains = |told: &&HoldUp| {
        matches!(record.fault.kind, FaultKind::PeerFull | FaultKind::NoReply)
            && told.heard_at + LONG_WAIT > record.last_seen
    };
    Some(hold_up.as_ref().filter(explains).map_or(Obstacle::Fault(record), as_of_now))
}

/// What keeps a sink from delivering, if anything does, as if it were the only one.
pub fn sink_problem(snapshot: &Snapshot, status: &SinkStatus) -> Option<Diagnosis> {
    let SinkStatus { reading: sink, channel, .. } = status;
    let name = &sink.name;
    Some(match obstacle(snapshot, status)? {
        Obstacle::Pause => {
            Diagnosis::of_pause(snapshot, Kind::Sink, sink, format!("Resume it to drain {channel}."))
        }
        Obstacle::Peer(root) => waiting(snapshot, status, root),
        Obstacle::Silence(lasted) => {
            let cause =
                format!("{name} has had no reply from {} for {}", sink.target, text::duration(lasted));
            let next_step = "Check whether the peer is hung, full or cut off.";
            Diagnosis::new(Health::Stalled, name, cause, next_step).inspect(Kind::Sink)
        }
        Obstacle::Fault(record) => {
            jvm::jvm_trouble(snapshot, Kind::Sink, sink).unwrap_or_else(|| failing(snapshot, status, record))
        }
    })
}

fn waiting(snapshot: &Snapshot, SinkStatus { reading: sink, .. }: &SinkStatus, root: RootCause) -> Diagnosis {
    let lasted = text::duration(Duration::from_secs(root.lasted_seconds));
    let cause = format!("{} waits on {root} ({lasted})", sink.name);
    let place = match root.path.len() {
        ..=1 => format!("at {}", sink.target),
        tiers => format!("{tiers} tiers down, by way of {}", sink.target),
    };
    let verb = if root.health == Health::Paused { "Resume it" } else { "Mend it" };
    let next_step = format!("{verb} there, {place}.");
    let found = Diagnosis::new(Health::Stalled, &sink.name, cause, next_step).inspect(Kind::Sink);
    let is_own = root.agent.id == snapshot.id;
    Diagnosis { is_symptom: true, repeats_another: is_own, waits_on: (!is_own).then_some(root), ..found }
}

fn failing(snapshot: &Snapshot, status: &SinkStatus, record: &FaultRecord) -> Diagnosis {
    let SinkStatus { reading: sink, channel, .. } = status;
    let name = &sink.name;
    let remedy = match record.fault.kind {
        FaultKind::Rejected => Remedy::Inspect(Subject::new(Kind::Channel, channel)),
        _ => Remedy::Retry(Subject::new(Kind::Sink, name)),
    };
    let found = Diagnosis::of_fault(Health::Stalled, Kind::Sink, name, record).with(remedy);
    let tries = if record.count == 1 { "1 try".to_owned() } else { format!("{} tries", record.count) };
    found.with_remark(&match sink.phase {
        Phase::BackingOff { until } => format!("{tries}, next {}", text::duration(snapshot.until(until))),
        _ => tries,
    })
}

pub fn sink_trouble(snapshot: &Snapshot, sink: &SinkStatus) -> Option<Diagnosis> {
    let mut found = sink_problem(snapshot, sink)?;
    let channel = &sink.channel;
    let substitute = snapshot.sinks_of(channel).find(|other| {
        sink_problem(snapshot, other).is_none() && other.group.as_ref().is_none_or(|group| group.active)
    });
    let paused =
        snapshot.sinks_of(channel).map(|other| &other.reading).find(|other| other.phase == Phase::Paused);
    match (substitute, paused) {
        (Some(other), _) => {
            let step = if found.health == Health::Paused { "Resume it." } else { &found.next_step };
            found.next_step = format!("{} drains {channel}. {step}", other.reading.name);
            found.health = Health::Degraded;
        }
        (None, Some(other)) if found.health == Health::Stalled => {
            let name = &other.name;
            let at = snapshot.clock(other.phase_since);
            found.next_step = format!("{name} was paused at {at}. Resume it to drain {channel}.");
            found.remedy = Some(Remedy::Resume(Subject::new(Kind::Sink, name)));
        }
        _ => {}
    }
    Some(found)
}
