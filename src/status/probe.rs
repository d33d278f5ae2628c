//! A component's gauge: counters, its phase and since when, and its faults. It also writes the
//! component's log lines, so that the log and the screen cannot disagree.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::folded_log::FoldedLog;
use super::tap::Tap;
use super::{Counters, FaultRecord, Moment, Phase, Reading, Timeline};
use crate::fault::Fault;
use crate::text::counted;

/// A source may have a fault for each of thousands of files; a screen has room for a few.
const MAX_STANDING_FAULTS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Source,
    Channel,
    Sink,
}

impl Kind {
    pub fn word(self) -> &'static str {
        match self {
            Self::Source => "source",
            Self::Channel => "channel",
            Self::Sink => "sink",
        }
    }
}

#[derive(Debug)]
pub struct Probe {
    kind: Kind,
    name: String,
    timeline: Arc<Timeline>,
    state: Mutex<State>,
    paused_at: watch::Sender<Option<Timestamp>>,
    tap: Tap,
}

#[derive(Debug, Default)]
struct State {
    reading: Reading,
    log: FoldedLog,
    news: FoldedLog,
    /// How many puts wait for room, since when, and in which channel the latest does.
    waiting: Option<(usize, Timestamp, String)>,
}

impl Probe {
    pub fn new(kind: Kind, name: &str, type_name: &str, timeline: Arc<Timeline>) -> Arc<Self> {
        let now = Timestamp::now();
        let reading = Reading {
            name: name.to_owned(),
            type_name: type_name.to_owned(),
            started_at: now,
            phase_since: now,
            ..Reading::default()
        };
        let state = Mutex::new(State { reading, ..State::default() });
        let (paused_at, tap) = (watch::Sender::default(), Tap::default());
        Arc::new(Self { kind, name: name.to_owned(), timeline, state, paused_at, tap })
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn tap(&self) -> &Tap {
        &self.tap
    }

    pub fn is_paused(&self) -> bool {
        self.paused_at.borrow().is_some()
    }

    /// Pausing again does not restart the clock.
    pub fn set_paused(&self, paused: bool) {
        self.paused_at.send_modify(|at| *at = paused.then(|| at.unwrap_or_else(Timestamp::now)));
    }

    /// Resolves at once unless an operator has paused the component.
    pub async fn unpaused(&self) {
        if self.is_paused() {
            let _ = self.paused_at.subscribe().wait_for(Option::is_none).await;
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn describe(&self, target: String, settings: Arc<BTreeMap<String, String>>) {
        let reading = &mut self.state.lock().reading;
        reading.target = target;
        reading.settings = settings;
    }

    pub fn read(&self) -> Reading {
        let state = self.state.lock();
        let mut reading = state.reading.clone();
        if let Some((_, since, channel)) = &state.waiting {
            reading.phase = Phase::WaitingForRoom { channel: channel.clone() };
            reading.phase_since = *since;
        }
        reading.paused_at = *self.paused_at.borrow();
        // A source is paused at its outlet, and does not know.
        if let Some(at) =
            reading.paused_at.filter(|_| self.kind == Kind::Source || reading.phase == Phase::Paused)
        {
            reading.phase = Phase::Paused;
            reading.phase_since = at;
        }
        reading
    }

    pub fn count(&self, update: impl FnOnce(&mut Counters)) {
        update(&mut self.state.lock().reading.counters);
    }

    /// Counts a piece of work that went well.
    pub fn succeeded(&self, update: impl FnOnce(&mut Counters)) {
        let reading = &mut self.state.lock().reading;
        reading.last_success = Some(Timestamp::now());
        update(&mut reading.counters);
    }

    /// Entering a phase again restarts its clock.
    pub fn enter(&self, phase: Phase) {
        let reading = &mut self.state.lock().reading;
        reading.phase = phase;
        reading.phase_since = Timestamp::now();
    }

    /// Shows the component as waiting for room until the guard is dropped.
    pub fn wait_for_room(&self, channel: &str) -> impl Drop + use<'_> {
        struct Waiting<'a>(&'a Probe);
        impl Drop for Waiting<'_> {
            fn drop(&mut self) {
                self.0.state.lock().waiting.take_if(|(count, ..)| {
                    *count -= 1;
                    *count == 0
                });
            }
        }
        let waiting = &mut self.state.lock().waiting;
        let (count, since, _) = waiting.take().unwrap_or((0, Timestamp::now(), String::new()));
        *waiting = Some((count + 1, since, channel.to_owned()));
        Waiting(self)
    }

    /// Logs a change of state and puts it on the timeline.
    pub fn announce(&self, text: impl Display) {
        tracing::info!("{self} {text}");
        self.timeline.record(&self.name, &text.to_string());
    }

    /// Logs routine news, such as a connection. A repeat is folded, so that retries do not flood the log.
    pub fn inform(&self, message: &str) {
        if self.state.lock().news.admit(message, message, Instant::now()) {
            tracing::info!("{self} {message}");
        }
    }

    /// Records a fault that stands until it is cleared. It replaces one with the same target.
    pub fn raise(&self, fault: Fault) {
        let (message, now) = (fault.to_string(), Timestamp::now());
        let mut state = self.state.lock();
        let is_new = state.log.admit(&message, &message, Instant::now());
        let reading = &mut state.reading;
        let mut record = FaultRecord { fault, since: now, last_seen: now, count: 1 };
        if let Some(standing) = reading.faults.iter_mut().find(|f| f.fault.target == record.fault.target) {
            record.since = standing.since;
            record.count = standing.count + 1;
            *standing = record.clone();
        } else if reading.faults.len() < MAX_STANDING_FAULTS {
            reading.faults.push(record.clone());
        }
        let is_onset = record.count == 1 && reading.faults.contains(&record);
        reading.counters.faults += 1;
        reading.last_fault = Some(record);
        drop(state);
        if is_new {
            tracing::error!("{self} {message}");
        }
        if is_new || is_onset {
            self.timeline.record(&self.name, &message);
        }
    }

    /// Ends the standing faults that `is_over` picks.
    pub fn clear(&self, is_over: impl Fn(&Fault) -> bool) {
        let mut state = self.state.lock();
        let over: Vec<_> = state.reading.faults.extract_if(.., |record| is_over(&record.fault)).collect();
        drop(state);
        for FaultRecord { fault, count, .. } in over {
            // Folded like the fault itself, so that a peer which comes and goes cannot flood the log.
            let message = format!("recovered after {}: {}", counted(count, "failure"), fault.target);
            if self.state.lock().news.admit(&fault.target, &message, Instant::now()) {
                tracing::info!("{self} {message}");
            }
            self.timeline.record(&self.name, &message);
        }
    }

    /// Records a fault that is over as soon as it has happened, such as a peer's bad frame.
    pub fn incident(&self, fault: Fault) {
        let (message, now) = (fault.to_string(), Timestamp::now());
        let mut state = self.state.lock();
        let reading = &mut state.reading;
        let earlier = reading.last_incident.take().filter(|last| last.fault.cause == fault.cause);
        let (since, count) = earlier.map_or((now, 1), |last| (last.since, last.count + 1));
        reading.last_incident = Some(FaultRecord { fault, since, last_seen: now, count });
        reading.last_fault = reading.last_incident.clone();
        reading.counters.faults += 1;
        drop(state);
        self.warn(&message);
    }

    /// Logs and counts a file that a sink has finished.
    pub fn closed_file(&self, file: impl Display, reason: &str) {
        self.count(|counters| *counters.files_closed.entry(reason.to_owned()).or_default() += 1);
        tracing::info!("{self} closed {file} ({reason})");
    }

    /// Counts events that went to the dirty log.
    pub fn dirtied(&self, count: u64, reason: &str) {
        let mut state = self.state.lock();
        state.reading.counters.dirty += count;
        let (component, text) = (self.name.clone(), reason.to_owned());
        state.reading.last_dirty = Some(Moment { at: Timestamp::now(), component, text, count });
        drop(state);
        self.warn(&format!("put {} in the dirty log: {reason}", counted(count, "event")));
    }

    /// Logs a warning. Those that differ only in their numbers fold into one line with a count.
    pub fn warn(&self, message: &str) {
        let likeness = message.replace(|c: char| c.is_ascii_digit(), "");
        if self.state.lock().log.admit(&likeness, message, Instant::now()) {
            tracing::warn!("{self} {message}");
            self.timeline.record(&self.name, message);
        }
    }

    /// Logs the counts of folded lines: those that are due, or with `all` every one.
    pub fn log_repeats(&self, all: bool) {
        let repeats =
            |log: &mut FoldedLog| if all { log.rest(Instant::now()) } else { log.due(Instant::now()) };
        let state = &mut *self.state.lock();
        for line in repeats(&mut state.log).iter() {
            tracing::warn!("{self} {line}");
        }
        for line in repeats(&mut state.news).iter() {
            tracing::info!("{self} {line}");
        }
    }
}

impl Display for Probe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.word(), self.name)
    }
}
