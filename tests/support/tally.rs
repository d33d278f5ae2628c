//! Compares what a target holds with what was sent, in any order.

use std::collections::HashMap;
use std::fmt;

/// Each list is sorted, and has a line as often as it is wrong.
#[derive(Default)]
pub struct Tally {
    pub lost: Vec<String>,
    pub repeated: Vec<String>,
    pub invented: Vec<String>,
}

#[derive(Default)]
struct Counts {
    owed: usize,
    unanswered: usize,
    found: usize,
}

impl Tally {
    /// All three are lines. Those that are `unanswered` were sent and never acknowledged, so they may be missing.
    pub fn of(owed: &str, unanswered: &str, found: &str) -> Self {
        let mut counts = HashMap::<&str, Counts>::new();
        for line in owed.lines() {
            counts.entry(line).or_default().owed += 1;
        }
        for line in unanswered.lines() {
            counts.entry(line).or_default().unanswered += 1;
        }
        for line in found.lines() {
            counts.entry(line).or_default().found += 1;
        }
        let mut tally = Self::default();
        for (line, Counts { owed, unanswered, found }) in counts {
            let sent = owed + unanswered;
            let (list, times) = match sent {
                0 => (&mut tally.invented, found),
                _ if found < owed => (&mut tally.lost, owed - found),
                _ => (&mut tally.repeated, found.saturating_sub(sent)),
            };
            list.extend((0..times).map(|_| line.to_owned()));
        }
        for list in [&mut tally.lost, &mut tally.repeated, &mut tally.invented] {
            list.sort();
        }
        tally
    }

    pub fn is_exact(&self) -> bool {
        self.lost.is_empty() && self.repeated.is_empty() && self.invented.is_empty()
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let describe = |lines: &[String], what: &str| match lines {
            [] => format!("0 {what}"),
            [only] => format!("1 {what} ({only:?})"),
            [first, .., last] => format!("{} {what} ({first:?} to {last:?})", lines.len()),
        };
        let parts = [
            describe(&self.lost, "lost"),
            describe(&self.repeated, "repeated"),
            describe(&self.invented, "invented"),
        ];
        formatter.write_str(&parts.join(", "))
    }
}
