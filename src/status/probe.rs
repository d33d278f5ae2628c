//! A component's counters, its phase and since when, and its faults. It also writes the
//! component's log lines, so that the log and the screen cannot disagree.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Instant;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::folded_log::FoldedLog;
use super::peers::Peers;
use super::tap::Tap;
use super::{Counters, FaultRecord, Grade, Kind, Moment, Phase, Reading, TableCounts, Timeline};
use crate::fault::Fault;
use crate::secrets;
use crate::text::counted;

/// A source may have a fault for each of thousands of files; a screen has room for a few.
const MAX_SHOWN_FAULTS: usize = 16;
const MAX_SHOWN_TABLES: usize = 200;
const NOT_RAISED: u64 = 0;

#[derive(Debug)]
pub struct Probe {
    kind: Kind,
    name: String,
    timeline: Arc<Timeline>,
    state: Mutex<State>,
    paused_at: watch::Sender<Option<Timestamp>>,
    tap: Tap,
    peers: Peers,
    run_fault: FaultHandle,
    /// Each [`JournalFailure`] has a clone.
    journal_failures: Arc<()>,
}

/// While this lives, a sink cannot store the origins of its events, so a kill would repeat them.
pub struct JournalFailure {
    _counted: Arc<()>,
}

#[derive(Debug, Default)]
struct State {
    reading: Reading,
    /// Those that stand, in the order in which they were first raised.
    faults: BTreeMap<u64, FaultRecord>,
    tables: BTreeMap<Arc<str>, TableCounts>,
    log: FoldedLog,
    news: FoldedLog,
    /// Present if warnings are kept here, and not logged.
    warnings: Option<Vec<String>>,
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
        Arc::new_cyclic(|probe| Self {
            kind,
            name: name.to_owned(),
            timeline,
            state,
            paused_at: watch::Sender::default(),
            tap: Tap::default(),
            peers: Peers::default(),
            run_fault: FaultHandle { probe: probe.clone(), id: AtomicU64::new(NOT_RAISED) },
            journal_failures: Arc::default(),
        })
    }

    /// For a dry run. Its warnings wait for [`Self::take_warnings`].
    pub fn silent(kind: Kind, name: &str) -> Arc<Self> {
        let probe = Self::new(kind, name, "", Arc::default());
        probe.state.lock().warnings = Some(Vec::new());
        probe
    }

    pub fn take_warnings(&self) -> Vec<String> {
        self.state.lock().warnings.as_mut().map(std::mem::take).unwrap_or_default()
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn tap(&self) -> &Tap {
        &self.tap
    }

    pub fn peers(&self) -> &Peers {
        &self.peers
    }

    pub fn begin_journal_failure(&self) -> JournalFailure {
        JournalFailure { _counted: self.journal_failures.clone() }
    }

    pub fn is_journal_failing(&self) -> bool {
        Arc::strong_count(&self.journal_failures) > 1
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
        reading.target = secrets::mask(&target).into_owned();
        reading.settings = settings;
    }

    pub fn read(&self) -> Reading {
        let state = self.state.lock();
        let mut reading = state.reading.clone();
        reading.faults = state.faults.values().take(MAX_SHOWN_FAULTS).cloned().collect();
        // Two parts of a component may meet the same trouble.
        reading.faults.dedup_by(|later, earlier| later.fault == earlier.fault);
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

    /// For a source of change data: adds to the counts of a table.
    pub fn count_table(&self, table: Arc<str>, counts: &TableCounts) {
        self.state.lock().tables.entry(table).or_default().add(counts);
    }

    /// Over all tables.
    pub fn operations(&self) -> u64 {
        self.state.lock().tables.values().map(TableCounts::total).sum()
    }

    pub fn busiest_tables(&self) -> Vec<(String, TableCounts)> {
        let state = self.state.lock();
        let mut tables: Vec<_> = state.tables.iter().collect();
        tables.sort_by_key(|(_, counts)| std::cmp::Reverse(counts.total()));
        tables
            .iter()
            .take(MAX_SHOWN_TABLES)
            .map(|&(name, counts)| (name.to_string(), counts.clone()))
            .collect()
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
                match &mut self.0.state.lock().waiting {
                    Some((count @ 2.., ..)) => *count -= 1,
                    last => *last = None,
                }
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

    /// A handle for one thing that can go wrong, such as reading one file.
    pub fn fault_handle(&self) -> FaultHandle {
        FaultHandle { probe: self.run_fault.probe.clone(), id: AtomicU64::new(NOT_RAISED) }
    }

    /// The handle for what keeps the whole component from running. It outlives the component's task,
    /// so the cause of a failure stays on the screen.
    pub fn run_fault(&self) -> &FaultHandle {
        &self.run_fault
    }

    /// Records a fault that is over as soon as it has happened, such as a peer's bad frame.
    pub fn incident(&self, fault: Fault) {
        let fault = fault.masked();
        let message = fault.to_string();
        let now = Timestamp::now();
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

    /// Records an incident in which so many events were lost.
    pub fn lost(&self, count: u64, fault: Fault) {
        self.incident(fault);
        let reading = &mut self.state.lock().reading;
        reading.counters.lost += count;
        reading.last_loss = reading.last_incident.take();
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
        state.reading.last_dirty = Some(Moment { count, ..Moment::new(&self.name, &secrets::mask(reason)) });
        drop(state);
        self.warn(&format!("put {} in the dirty log: {reason}", counted(count, "event")));
    }

    /// Logs a warning. Those that differ only in their numbers fold into one line with a count.
    pub fn warn(&self, message: &str) {
        if let Some(warnings) = &mut self.state.lock().warnings {
            return warnings.push(format!("{} {message}", self.name));
        }
        let pattern = message.replace(|c: char| c.is_ascii_digit(), "");
        if self.state.lock().log.admit(&pattern, message, Instant::now()) {
            tracing::warn!("{self} {message}");
            self.timeline.record_graded(&self.name, message, Some(Grade::Warning));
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

/// Raises and clears one fault of a component. Dropping it withdraws the fault.
#[derive(Debug)]
pub struct FaultHandle {
    probe: Weak<Probe>,
    /// The fault's key in the probe, or `NOT_RAISED`, which spares a success the probe's lock.
    id: AtomicU64,
}

impl FaultHandle {
    /// Shows the fault until it is cleared. If one stands already, this counts as a repeat of it.
    pub fn raise(&self, fault: Fault) {
        let Some(probe) = self.probe.upgrade() else { return };
        let fault = fault.masked();
        let message = fault.to_string();
        let now = Timestamp::now();
        let mut record = FaultRecord { fault, since: now, last_seen: now, count: 1 };
        let mut state = probe.state.lock();
        state.reading.counters.faults += 1;
        if let Some(earlier) = state.faults.get(&self.id.load(Relaxed)) {
            record.since = earlier.since;
            record.count += earlier.count;
        } else {
            self.id.store(state.reading.counters.faults, Relaxed);
        }
        let is_onset = record.count == 1 && state.faults.len() < MAX_SHOWN_FAULTS;
        let is_new = state.log.admit(&message, &message, Instant::now());
        state.faults.insert(self.id.load(Relaxed), record.clone());
        state.reading.last_fault = Some(record);
        drop(state);
        if is_new {
            tracing::error!("{probe} {message}");
        }
        if is_new || is_onset {
            probe.timeline.record_graded(&probe.name, &message, Some(Grade::Bad));
        }
    }

    /// Ends the fault, if it stands, and reports the recovery.
    pub fn clear(&self) {
        let Some((probe, FaultRecord { fault, count, .. })) = self.withdraw() else { return };
        // Folded like the fault itself, so that a peer which comes and goes cannot flood the log.
        let message = format!("recovered after {}: {}", counted(count, "failure"), fault.target);
        if probe.state.lock().news.admit(&fault.target, &message, Instant::now()) {
            tracing::info!("{probe} {message}");
        }
        probe.timeline.record(&probe.name, &message);
    }

    /// Raises a failure, or clears the fault and returns the value.
    pub fn set<T>(&self, result: Result<T, Fault>) -> Option<T> {
        result.inspect(|_| self.clear()).map_err(|fault| self.raise(fault)).ok()
    }

    pub fn is_raised(&self) -> bool {
        self.id.load(Relaxed) != NOT_RAISED
    }

    fn withdraw(&self) -> Option<(Arc<Probe>, FaultRecord)> {
        let probe = self.is_raised().then(|| self.probe.upgrade())??;
        let record = probe.state.lock().faults.remove(&self.id.swap(NOT_RAISED, Relaxed))?;
        Some((probe, record))
    }
}

impl Drop for FaultHandle {
    fn drop(&mut self) {
        self.withdraw();
    }
}

impl Display for Probe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.word(), self.name)
    }
}
