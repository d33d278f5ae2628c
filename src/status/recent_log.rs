//! The end of the agent's log, in fixed memory, for watchers.

use std::collections::VecDeque;
use std::sync::OnceLock;
use std::thread::Thread;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// The target of what a Java plug-in prints or logs. Any of it may quote an event.
pub const PLUGIN_LINES: &str = "plug-in lines";
/// The target of the lines of Flume's logger sink, which no level keeps out.
pub const PLUGIN_EVENTS: &str = "plug-in events";

const LINES: usize = 500;
const LINE_BYTES: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Debug,
    Info,
    Warning,
    Error,
}

impl Severity {
    pub fn word(self) -> &'static str {
        match self {
            Self::Debug => "DEBUG",
            Self::Info => "INFO",
            Self::Warning => "WARN",
            Self::Error => "ERROR",
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LogLine {
    pub at: Timestamp,
    pub severity: Severity,
    pub text: String,
    /// It is the logger sink's dump of an event, or a plug-in's line that may quote one. No report may hold it.
    pub is_event: bool,
    #[serde(default)]
    pub place: LogPlace,
}

/// Tells a line from all others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogPlace {
    /// When its run began, in microseconds since 1970.
    pub run: i64,
    /// Counted from 1 in each run.
    pub number: u64,
}

impl LogPlace {
    /// How many lines lie between `earlier` and this one, as far as that can be known.
    pub fn gap_after(self, earlier: Self) -> u64 {
        self.number.saturating_sub(if self.run == earlier.run { earlier.number } else { 0 }).saturating_sub(1)
    }
}

#[derive(Debug)]
pub struct RecentLog {
    state: Mutex<State>,
    saver: OnceLock<Thread>,
}

#[derive(Debug, Default)]
struct State {
    last: LogPlace,
    lines: VecDeque<LogLine>,
    /// Those that are not events. They are saved, so a flood of events must not push them out.
    own: VecDeque<LogLine>,
    /// How many of the last of those have not been taken to be saved.
    unsaved: usize,
}

impl Default for RecentLog {
    fn default() -> Self {
        let last = LogPlace { run: Timestamp::now().as_microsecond(), number: 0 };
        Self { state: Mutex::new(State { last, ..State::default() }), saver: OnceLock::new() }
    }
}

impl RecentLog {
    pub fn record(&self, at: Timestamp, severity: Severity, text: &str, is_event: bool) {
        let text = text[..text.floor_char_boundary(LINE_BYTES)].to_owned();
        let mut state = self.state.lock();
        state.last.number += 1;
        let line = LogLine { at, severity, text, is_event, place: state.last };
        if !is_event {
            push(&mut state.own, line.clone());
            state.unsaved = LINES.min(state.unsaved + 1);
            if let Some(saver) = self.saver.get() {
                saver.unpark();
            }
        }
        push(&mut state.lines, line);
    }

    pub fn lines(&self) -> Vec<LogLine> {
        self.state.lock().lines.iter().cloned().collect()
    }

    pub fn lines_after(&self, seen: LogPlace) -> Vec<LogLine> {
        let State { lines, last, .. } = &*self.state.lock();
        let after_seen =
            lines.iter().rposition(|line| line.place.run == seen.run && line.place.number <= seen.number);
        // This run is the latest even if the clock was set back.
        let is_later = |line: &LogLine| line.place.run >= seen.run || line.place.run == last.run;
        let start = after_seen.map(|index| index + 1).or_else(|| lines.iter().position(is_later));
        lines.iter().skip(start.unwrap_or(lines.len())).cloned().collect()
    }

    /// Puts the lines of earlier runs in front.
    pub fn restore(&self, saved: Vec<LogLine>) {
        let State { lines, own, .. } = &mut *self.state.lock();
        for lines in [lines, own] {
            for line in saved.iter().rev().take(LINES - lines.len()) {
                lines.push_front(line.clone());
            }
        }
    }

    /// Unparks the thread at each line that is to be saved.
    pub fn wake(&self, saver: Thread) {
        let _ = self.saver.set(saver);
    }

    pub fn has_news(&self) -> bool {
        self.state.lock().unsaved > 0
    }

    pub(super) fn take_unsaved(&self) -> Vec<LogLine> {
        let State { own, unsaved, .. } = &mut *self.state.lock();
        own.range(own.len() - std::mem::take(unsaved)..).cloned().collect()
    }

    /// The end of what has been taken so far.
    pub(super) fn taken(&self) -> Vec<LogLine> {
        let State { own, unsaved, .. } = &*self.state.lock();
        own.range(..own.len() - unsaved).cloned().collect()
    }
}

fn push(lines: &mut VecDeque<LogLine>, line: LogLine) {
    if lines.len() == LINES {
        lines.pop_front();
    }
    lines.push_back(line);
}
