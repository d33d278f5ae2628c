//! Folds a repeating message into one log line with a count.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::text::counted;

const REPEAT_INTERVAL: Duration = Duration::from_secs(60);
/// Past this many different messages in one interval, the rest are counted together.
const MAX_DISTINCT: usize = 32;

#[derive(Debug, Default)]
pub struct FoldedLog(HashMap<String, Run>);

#[derive(Debug)]
struct Run {
    latest: String,
    repeats: u64,
    logged_at: Instant,
}

impl FoldedLog {
    /// Whether `message` is new and should be logged now. Messages with the same `key` fold.
    pub fn admit(&mut self, key: &str, message: &str, now: Instant) -> bool {
        let known = self.0.len() < MAX_DISTINCT || self.0.contains_key(key);
        let key = if known { key } else { "" };
        if let Some(run) = self.0.get_mut(key) {
            run.repeats += 1;
            message.clone_into(&mut run.latest);
            return false;
        }
        self.0.insert(key.to_owned(), Run { latest: message.to_owned(), repeats: 0, logged_at: now });
        true
    }

    /// The lines for repeats that have been held back for a whole interval.
    pub fn due(&mut self, now: Instant) -> Vec<String> {
        self.summarise(now, |run| now.duration_since(run.logged_at) >= REPEAT_INTERVAL)
    }

    /// The lines for all repeats still held back.
    pub fn rest(&mut self, now: Instant) -> Vec<String> {
        self.summarise(now, |_| true)
    }

    fn summarise(&mut self, now: Instant, is_due: impl Fn(&Run) -> bool) -> Vec<String> {
        let mut lines = Vec::new();
        self.0.retain(|_, run| {
            if !is_due(run) {
                return true;
            }
            let repeats = std::mem::take(&mut run.repeats);
            if repeats > 0 {
                lines.push(format!("{} (repeated {})", run.latest, counted(repeats, "time")));
                run.logged_at = now;
            }
            repeats > 0
        });
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_become_one_line_with_a_count() {
        let mut log = FoldedLog::default();
        let start = Instant::now();
        let admitted = ["a", "a", "b", "a"].map(|message| log.admit(message, message, start));
        assert_eq!(admitted, [true, false, true, false]);
        assert!(log.due(start).is_empty());
        assert_eq!(log.due(start + REPEAT_INTERVAL), ["a (repeated 2 times)"]);
        assert!(log.admit("b", "b", start + REPEAT_INTERVAL), "b was quiet for an interval");
    }

    #[test]
    fn a_flood_of_different_messages_stays_bounded() {
        let mut log = FoldedLog::default();
        let now = Instant::now();
        let logged = (0..1000).filter(|n| log.admit(&n.to_string(), "m", now)).count();
        assert_eq!(logged, MAX_DISTINCT + 1);
    }
}
