//! What a source's filters let through, and what its settings expect of it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Of an interceptor that filters, or of a selector that may, since its source last started.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FilterTally {
    /// The interceptor's, or `selector`.
    pub name: String,
    /// By which the selector picks channels. It is empty for a Java class, and an interceptor has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub header: Option<String>,
    pub passed: u64,
    pub left_out: u64,
    /// How many it has left out since the last batch of which it passed any.
    pub run: u64,
    pub run_since: Option<Timestamp>,
    /// Of the runs that have ended.
    pub longest_run: u64,
}

impl FilterTally {
    /// Counts one batch for the filter of this name and header.
    pub fn count(tallies: &mut Vec<Self>, name: &str, header: Option<&str>, passed: u64, left_out: u64) {
        let known = tallies.iter().position(|tally| tally.name == name && tally.header.as_deref() == header);
        let place = known.unwrap_or_else(|| {
            tallies.push(Self { name: name.to_owned(), header: header.map(String::from), ..Self::default() });
            tallies.len() - 1
        });
        let tally = &mut tallies[place];
        tally.passed += passed;
        tally.left_out += left_out;
        tally.run += left_out;
        if passed > 0 {
            tally.longest_run = tally.longest_run.max(std::mem::take(&mut tally.run));
            tally.run_since = None;
        } else if left_out > 0 {
            tally.run_since.get_or_insert_with(Timestamp::now);
        }
    }
}

/// The limits past which a source that works is a finding all the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Expectations {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_silence_seconds: Option<u64>,
    /// Events in a row, where 0 is any number. Without it, each filter's own past decides.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_left_out: Option<u64>,
}
