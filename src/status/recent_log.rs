//! The end of the agent's log, in fixed memory, for watchers.

use std::collections::VecDeque;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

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
    /// It is the logger sink's dump of an event, which no report may hold.
    pub is_event: bool,
}

#[derive(Debug, Default)]
pub struct RecentLog(Mutex<VecDeque<LogLine>>);

impl RecentLog {
    pub fn record(&self, at: Timestamp, severity: Severity, text: &str, is_event: bool) {
        let text = text[..text.floor_char_boundary(LINE_BYTES)].to_owned();
        let mut lines = self.0.lock();
        if lines.len() == LINES {
            lines.pop_front();
        }
        lines.push_back(LogLine { at, severity, text, is_event });
    }

    pub fn lines(&self) -> Vec<LogLine> {
        self.0.lock().iter().cloned().collect()
    }
}
