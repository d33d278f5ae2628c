//! Rules that follow back-pressure down to its origin. What merely waits for room is never blamed.

use std::cmp::Reverse;
use std::time::Duration;

use super::{Diagnosis, Health, Remedy, Unsaved, Verdict};
use crate::fault::FaultKind;
use crate::status::{ChannelStatus, FaultRecord, Kind, Phase, Reading, SinkStatus, Snapshot, Subject};
use crate::text::{self, counted};

/// A call or a wait that lasts this long is worth a word, well before any timeout fires.
const LONG_WAIT: Duration = Duration::from_secs(3);
/// How long something that happened once stays in the verdict.
const RECENT: Duration = Duration::from_secs(60);
/// How long lost input makes the verdict an error. After that it is a warning, until the agent restarts.
const RECENT_LOSS: Duration = Duration::from_secs(3600);
/// Far longer than any source waits by default between two saves of its position.
const LONG_UNSAVED: Duration = Duration::from_secs(300);

impl Snapshot {
    /// Whether its oldest event has waited longer than a sink's wait for a fuller batch explains.
    pub fn is_behind(&self, channel: &ChannelStatus) -> bool {
        let linger = self.sinks_of(&channel.reading.name).map(|sink| sink.linger_millis).max().unwrap_or(0);
        channel
            .oldest_event_at
            .is_some_and(|since| self.age(since) >= LONG_WAIT + Duration::from_millis(linger))
    }
}

impl Diagnosis {
    fn new(health: Health, component: &str, cause: String, next_step: impl Into<String>) -> Self {
        let component = component.to_owned();
        let next_step = next_step.into();
        Self { health, component, cause, detail: None, next_step, remedy: None, is_symptom: false }
    }

    fn with(self, remedy: Remedy) -> Self {
        Self { remedy: Some(remedy), ..self }
    }

    /// Suggests a look at the component that it names.
    fn inspect(self, kind: Kind) -> Self {
        Self { remedy: Some(Remedy::Inspect(Subject::new(kind, &self.component))), ..self }
    }

    fn of_fault(health: Health, kind: Kind, name: &str, record: &FaultRecord) -> Self {
        let fault = &record.fault;
        let (lead, next_step) = match fault.kind {
            FaultKind::Refused => {
                ("", "Nothing listens there. Start the peer, or correct the host and port.")
            }
            FaultKind::NoReply => ("", "Check whether the peer is hung, full or cut off."),
            FaultKind::PeerFull => ("", "The trouble lies further down: look at the peer's sinks."),
            FaultKind::DiskFull => ("is out of disk: ", "Free some space there. Flow resumes by itself."),
            FaultKind::Rejected => {
                ("", "All behind it waits. Fix the cause and restart, or skip it into the dirty log.")
            }
            FaultKind::Other => ("", "It is tried again by itself once the cause is gone."),
        };
        let found = Self::new(health, name, format!("{name} {lead}{fault}"), next_step);
        let detail = fault.detail.is_some().then(|| format!("{name} {lead}{}", fault.in_detail()));
        Self { detail, is_symptom: fault.kind == FaultKind::PeerFull, ..found }.inspect(kind)
    }

    fn with_remark(mut self, remark: &str) -> Self {
        for sentence in self.detail.iter_mut().chain([&mut self.cause]) {
            *sentence += &format!(" ({remark})");
        }
        self
    }

    fn of_pause(snapshot: &Snapshot, kind: Kind, reading: &Reading, next_step: String) -> Self {
        let (name, since) = (&reading.name, reading.phase_since);
        let clock = snapshot.clock(since);
        let lasted = text::duration(snapshot.age(since));
        Self::new(Health::Paused, name, format!("{name} is paused, since {clock} ({lasted})"), next_step)
            .with(Remedy::Resume(Subject::new(kind, name)))
    }
}

pub fn judge(snapshot: &Snapshot, previous: &Verdict) -> Verdict {
    let unsaved = previous.unsaved.after(snapshot);
    let mut diagnoses = diagnose(snapshot, &unsaved);
    // A symptom in this agent comes after any cause that stops the flow, but before lesser troubles.
    let has_origin = diagnoses.iter().any(|one| !one.is_symptom && one.health >= Health::Slow);
    let worst = diagnoses.iter().map(|diagnosis| diagnosis.health).max();
    diagnoses.sort_by_key(|one| (has_origin && one.is_symptom, Reverse(one.health)));

    let moving = snapshot.readings().any(|reading| reading.rate > 0.0);
    let health = worst.unwrap_or(if moving { Health::Flowing } else { Health::Idle });
    let since = if health == previous.health { previous.since } else { snapshot.taken_at };
    Verdict { health, since, diagnoses, unsaved }
}

fn diagnose(snapshot: &Snapshot, unsaved: &Unsaved) -> Vec<Diagnosis> {
    let mut diagnoses = plan(snapshot);
    diagnoses.extend(snapshot.sinks.iter().filter_map(|sink| sink_trouble(snapshot, sink)));
    diagnoses.extend(snapshot.channels.iter().flat_map(|channel| channel_trouble(snapshot, channel)));
    let sources = || snapshot.sources.iter().map(|source| &source.reading);
    diagnoses.extend(sources().filter_map(|source| source_trouble(snapshot, source)));
    diagnoses.extend(sources().filter_map(|source| input_loss(snapshot, Kind::Source, source)));
    diagnoses.extend(snapshot.readings().filter_map(|reading| dirty(snapshot, reading)));
    diagnoses.extend(sources().filter_map(|source| far_behind(snapshot, &source.name, unsaved)));
    diagnoses
}

fn plan(snapshot: &Snapshot) -> Vec<Diagnosis> {
    let plan = &snapshot.plan;
    let agent = snapshot.agent.as_str();
    let mut found = Vec::new();
    if plan.stopping {
        let left = counted(snapshot.channels.iter().map(|channel| channel.accounts.held()).sum(), "event");
        let next_step = "It ends when they are safe, or at the deadline.";
        found.push(Diagnosis::new(Health::Stopping, agent, format!("draining: {left} left"), next_step));
    }
    for finding in &plan.errors {
        let cause = format!("{}: {}", finding.origin, finding.message);
        let next_step = "Fix the file and reload. The other components run.";
        found.push(Diagnosis::new(Health::Error, agent, cause, next_step).with(Remedy::Reload));
    }
    for path in &plan.stranded {
        let cause = format!("the events that a stop saved in {} have no channel here", path.display());
        let next_step =
            "If they are this agent's, stop it and move them to saved/CHANNEL in its state directory.";
        found.push(Diagnosis::new(Health::Degraded, agent, cause, next_step));
    }
    if let Some(why) = &plan.reload_refused {
        let cause = format!("reload refused: {why}");
        let next_step = "The old plan still runs. Fix the file and reload.";
        found.push(Diagnosis::new(Health::Degraded, agent, cause, next_step).with(Remedy::Reload));
    }
    if let Some(fault) = &snapshot.state_dir_fault {
        let next_step = "`attach` and `ctl` cannot reach it. It is tried again by itself.";
        found.push(Diagnosis::new(Health::Degraded, agent, format!("{agent} {fault}"), next_step));
    }
    found
}

/// What keeps a sink from delivering, if anything does, as if it were the only one.
fn sink_problem(snapshot: &Snapshot, status: &SinkStatus) -> Option<Diagnosis> {
    let SinkStatus { reading: sink, channel, .. } = status;
    let name = &sink.name;
    let lasted = snapshot.age(sink.phase_since);
    if sink.phase == Phase::Paused {
        let next_step = format!("Resume it to drain {channel}.");
        return Some(Diagnosis::of_pause(snapshot, Kind::Sink, sink, next_step));
    }
    if matches!(sink.phase, Phase::Connecting | Phase::Writing) && lasted >= LONG_WAIT {
        let cause = format!("{name} has had no reply from {} for {}", sink.target, text::duration(lasted));
        let next_step = "Check whether the peer is hung, full or cut off.";
        return Some(Diagnosis::new(Health::Stalled, name, cause, next_step).inspect(Kind::Sink));
    }
    let record = sink.faults.last()?;
    let remedy = match record.fault.kind {
        FaultKind::Rejected => Remedy::Inspect(Subject::new(Kind::Channel, channel)),
        _ => Remedy::Retry(Subject::new(Kind::Sink, name)),
    };
    let found = Diagnosis::of_fault(Health::Stalled, Kind::Sink, name, record).with(remedy);
    let tries = if record.count == 1 { "1 try".to_owned() } else { format!("{} tries", record.count) };
    Some(found.with_remark(&match sink.phase {
        Phase::BackingOff { until } => format!("{tries}, next {}", text::duration(snapshot.until(until))),
        _ => tries,
    }))
}

fn sink_trouble(snapshot: &Snapshot, sink: &SinkStatus) -> Option<Diagnosis> {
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

fn channel_trouble(snapshot: &Snapshot, channel: &ChannelStatus) -> Vec<Diagnosis> {
    let name = &channel.reading.name;
    // Some partitions of a topic can flow while others cannot.
    let flows_in_part = channel.shared.is_some() && channel.out_rate > 0.0 && channel.full_since.is_none();
    let health = if flows_in_part { Health::Degraded } else { Health::Stalled };
    let mut found: Vec<_> = (channel.reading.faults.iter())
        .map(|record| Diagnosis::of_fault(health, Kind::Channel, name, record))
        .collect();
    found.extend(hung_sync(snapshot, &channel.reading));
    let mut sinks = snapshot.sinks_of(name).peekable();
    let backed_up = channel.full_since.is_some_and(|since| snapshot.age(since) >= LONG_WAIT);
    if channel.shared.is_some() {
        // A topic never fills up. Its puts wait for the brokers, whatever its sinks do.
        if backed_up && found.is_empty() {
            let cause = format!("{name} is given events faster than {} stores them", channel.reading.target);
            let next_step = "Look at the brokers, and at any quota that they set.";
            found.push(Diagnosis::new(Health::Slow, name, cause, next_step).inspect(Kind::Channel));
        }
    } else if sinks.peek().is_none() {
        if backed_up {
            let cause = format!("{name} is full, and no sink drains it");
            found.push(
                Diagnosis::new(Health::Stalled, name, cause, "Give it a sink and reload.")
                    .with(Remedy::Reload),
            );
        }
    } else if found.is_empty()
        && let Some(sink) =
            sinks.find(|sink| sink.reading.rate > 0.0 && sink_problem(snapshot, sink).is_none())
    {
        found.extend(slow(snapshot, channel, &sink.reading.name, backed_up));
    }
    found.extend(input_loss(snapshot, Kind::Channel, &channel.reading));
    let damaged = channel.accounts.lost.saturating_sub(channel.reading.counters.lost);
    if damaged > 0 {
        let cause = format!("{name} lost {} to damage on disk", counted(damaged, "event"));
        let next_step = "The log says which, and where the damaged bytes are kept. The rest is delivered.";
        found.push(Diagnosis::new(Health::Error, name, cause, next_step));
    }
    found
}

fn hung_sync(snapshot: &Snapshot, channel: &Reading) -> Option<Diagnosis> {
    let name = &channel.name;
    let lasted = snapshot.age(channel.phase_since);
    (channel.phase == Phase::Syncing && lasted >= LONG_WAIT).then(|| {
        let cause = format!("{name} has waited {} for its disk to finish a write", text::duration(lasted));
        Diagnosis::new(Health::Stalled, name, cause, "Check whether the disk is hung or overloaded.")
            .inspect(Kind::Channel)
    })
}

fn slow(snapshot: &Snapshot, channel: &ChannelStatus, sink: &str, backed_up: bool) -> Option<Diagnosis> {
    let outlook = match channel.time_to_full() {
        _ if backed_up => "full now".to_owned(),
        Some(left) if snapshot.is_behind(channel) => format!("full in ~{}", text::duration(left)),
        _ => return None,
    };
    let name = &channel.reading.name;
    let rate_in = text::rate(channel.reading.rate);
    let rate_out = text::rate(channel.out_rate);
    let cause = format!("{sink} is slow: {name} takes in {rate_in} and gives out {rate_out}, {outlook}");
    let next_step = "Raise its batch size, add a sink, or look at its peer.";
    Some(Diagnosis::new(Health::Slow, sink, cause, next_step).inspect(Kind::Sink))
}

fn source_trouble(snapshot: &Snapshot, source: &Reading) -> Option<Diagnosis> {
    if source.phase == Phase::Paused {
        return Some(Diagnosis::of_pause(snapshot, Kind::Source, source, "Resume it to read on.".into()));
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

/// Of a source, or of a channel that reads from Kafka.
fn input_loss(snapshot: &Snapshot, kind: Kind, reader: &Reading) -> Option<Diagnosis> {
    let FaultRecord { fault, last_seen, .. } = reader.last_loss.as_ref()?;
    let health = if snapshot.age(*last_seen) < RECENT_LOSS { Health::Error } else { Health::Degraded };
    let lost = counted(reader.counters.lost, "event");
    let cause = format!("{} has lost {lost}, last at {}: {fault}", reader.name, snapshot.clock(*last_seen));
    let next_step = match reader.type_name.as_str() {
        "kafka" => "The log names each partition. Have Kafka keep records until they are read.",
        "datahub" => "The log names each shard. Give the topic a longer lifecycle.",
        _ => "The log names each file. Keep rotated files beside their log until they are read.",
    };
    Some(Diagnosis::new(health, &reader.name, cause, next_step).inspect(kind))
}

fn far_behind(snapshot: &Snapshot, source: &str, unsaved: &Unsaved) -> Option<Diagnosis> {
    let (read_at, input) = unsaved.oldest(source).filter(|(at, _)| snapshot.age(*at) >= LONG_UNSAVED)?;
    let behind = text::duration(snapshot.age(read_at));
    let cause = format!("{source}'s saved position in {input} is {behind} behind what it has read");
    let next_step = "A restart reads that again, so keep the input. Look at its sinks.";
    Some(Diagnosis::new(Health::Degraded, source, cause, next_step).inspect(Kind::Source))
}

fn dirty(snapshot: &Snapshot, reading: &Reading) -> Option<Diagnosis> {
    let is_log_empty = snapshot.dirty.events == Some(0);
    let last = reading.last_dirty.as_ref().filter(|last| snapshot.age(last.at) < RECENT && !is_log_empty)?;
    let cause =
        format!("{} has {} dirty: {}", reading.name, counted(reading.counters.dirty, "event"), last.text);
    let next_step = "They are kept whole in the dirty log, and the rest flows on.";
    Some(Diagnosis::new(Health::Degraded, &reading.name, cause, next_step).with(Remedy::ReviewDirty))
}
