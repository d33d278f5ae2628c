//! What the JVM prints and logs, on its way to our log.
//!
//! Plug-ins' lines come over the link, within the limits of `Allowance.java`. Its two pipes carry what the JVM itself
//! and native code print, such as the lines of `-verbose:gc`, and its last words.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tracing::Level;

use super::message::{Decoder, Malformed};
use crate::secrets;
use crate::status::{PLUGIN_EVENTS, PLUGIN_LINES};
use crate::text::counted;

const MAX_LINE_BYTES: usize = 4096;
/// Secrets are masked before a line is cut, since half of one would not be recognised.
const MAX_READ_BYTES: u64 = 4 * MAX_LINE_BYTES as u64;
const KEPT_LINES: usize = 100;
const PIPE_INTERVAL: Duration = Duration::from_mins(1);
const PIPE_LINES_IN_INTERVAL: u64 = 600;

/// In the order of their numbers in `Log.java`.
const LEVELS: [Level; 4] = [Level::ERROR, Level::WARN, Level::INFO, Level::DEBUG];

/// The number of the most detailed level that our log takes.
pub fn last_level() -> usize {
    let is_enabled = [
        tracing::enabled!(target: PLUGIN_LINES, Level::WARN),
        tracing::enabled!(target: PLUGIN_LINES, Level::INFO),
        tracing::enabled!(target: PLUGIN_LINES, Level::DEBUG),
    ];
    is_enabled.into_iter().filter(|&is_enabled| is_enabled).count()
}

pub fn last_level_name() -> &'static str {
    LEVELS[last_level()].as_str()
}

pub fn log_record(record: &mut Decoder) -> Result<(), Malformed> {
    let level = *LEVELS.get(record.number()?).ok_or(Malformed)?;
    let is_event = record.flag()?;
    let label = record.text()?;
    let gap = if label.is_empty() { "" } else { " " };
    for line in lines_of(&record.text()?) {
        let line = format!("{label}{gap}[java] {line}");
        match level {
            _ if is_event => tracing::info!(target: PLUGIN_EVENTS, "{line}"),
            Level::ERROR => tracing::error!(target: PLUGIN_LINES, "{line}"),
            Level::WARN => tracing::warn!(target: PLUGIN_LINES, "{line}"),
            Level::INFO => tracing::info!(target: PLUGIN_LINES, "{line}"),
            _ => tracing::debug!(target: PLUGIN_LINES, "{line}"),
        }
    }
    Ok(())
}

/// A stack trace is indented by tabs, which the log would escape.
fn lines_of(text: &str) -> Vec<String> {
    let readable = |line: &str| {
        let end = line.floor_char_boundary(MAX_LINE_BYTES);
        line[..end].replace('\t', "    ") + if end < line.len() { "..." } else { "" }
    };
    secrets::mask(text).lines().filter(|line| !line.trim().is_empty()).map(readable).collect()
}

/// The lines of both pipes of one JVM.
#[derive(Clone, Default)]
pub struct Pipes(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    last_lines: VecDeque<String>,
    /// Absent until the host has answered. What a JVM prints that cannot start goes into the fault, which folds.
    interval_began: Option<Instant>,
    lines_in_interval: u64,
}

impl Pipes {
    /// Resolves at the end of the stream.
    pub async fn read(self, pipe: Option<impl AsyncRead + Unpin>) {
        let Some(pipe) = pipe else { return };
        let mut pipe = BufReader::new(pipe);
        let mut is_line_start = true;
        let mut piece = Vec::new();
        while let Ok(1..) = (&mut pipe).take(MAX_READ_BYTES).read_until(b'\n', &mut piece).await {
            // Java repeats the options that it finds in the environment, with their secrets.
            let is_echo = piece.starts_with(b"Picked up ") || piece.starts_with(b"NOTE: Picked up ");
            if is_line_start && !is_echo {
                for line in lines_of(&String::from_utf8_lossy(&piece)) {
                    self.0.lock().add(line);
                }
            }
            is_line_start = piece.ends_with(b"\n");
            piece.clear();
        }
    }

    /// Logs what has been held back, and from now on each line as it comes.
    pub fn begin_logging(&self) {
        let state = &mut *self.0.lock();
        state.interval_began = Some(Instant::now());
        for line in std::mem::take(&mut state.last_lines) {
            state.add(line);
        }
    }

    pub fn last_lines(&self) -> Vec<String> {
        self.0.lock().last_lines.iter().cloned().collect()
    }
}

impl State {
    fn add(&mut self, line: String) {
        if let Some(began) = &mut self.interval_began {
            if began.elapsed() >= PIPE_INTERVAL {
                *began = Instant::now();
                self.lines_in_interval = 0;
            }
            let was_within_limit = self.lines_in_interval <= PIPE_LINES_IN_INTERVAL;
            self.lines_in_interval += 1;
            if self.lines_in_interval <= PIPE_LINES_IN_INTERVAL {
                tracing::info!(target: PLUGIN_LINES, "[jvm] {line}");
            } else if was_within_limit {
                let limit = counted(PIPE_LINES_IN_INTERVAL, "line");
                tracing::warn!(
                    "the JVM has printed {limit} in a minute; the rest of that minute's are left out"
                );
            }
        }
        if self.last_lines.len() == KEPT_LINES {
            self.last_lines.pop_front();
        }
        self.last_lines.push_back(line);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_long_line_is_cut_and_the_echo_of_options_is_left_out() {
        let printed =
            format!("Picked up JAVA_TOOL_OPTIONS: -Dkey=1\n{}\n\n\tat a\r\nlast", "é".repeat(50_000));
        let pipes = Pipes::default();
        pipes.clone().read(Some(printed.as_bytes())).await;
        assert_eq!(pipes.last_lines(), [&("é".repeat(2048) + "..."), "    at a", "last"]);
    }
}
