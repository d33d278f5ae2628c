//! Multi-line events in a file that may still grow.
//!
//! An event is whole once the next has begun, or once the file has been quiet for a while. Until
//! then the position stays before it, so a restart reads it again from its first line.

use std::time::Instant;

use super::plan::Taildir;
use crate::event::{Batch, BatchBuilder, Event, Headers};
use crate::format::{Joined, Multiline};
use crate::source::mark::Mark;

/// The last event of a file, which more lines may yet join.
pub struct Held {
    /// Kept in case the file is truncated.
    pub event: Batch,
    /// Where it ends so far.
    pub end: Mark,
    /// When it counts as whole, if the file still has this size.
    pub until: Instant,
    pub file_size: u64,
}

pub struct Events {
    pub batch: Batch,
    /// Where the last of them ends in the bytes that were joined.
    pub end: usize,
}

/// Returns the whole events at the start of `bytes`, and the event after them as far as it goes.
/// With `is_finished`, bytes after the last line feed count as a line.
pub fn join(
    bytes: &[u8],
    is_finished: bool,
    rule: &Multiline,
    settings: &Taildir,
    headers_at: impl Fn(usize) -> Headers,
) -> (Events, Events) {
    let mut batch = BatchBuilder::default();
    let mut event = Joined::default();
    let mut start = 0;
    let mut at = 0;
    while batch.len() < settings.batch_size.0 && at < bytes.len() {
        let end = memchr::memchr(b'\n', &bytes[at..]).map(|length| at + length);
        let line = &bytes[at..end.unwrap_or(bytes.len())];
        // A line past the limit is left for the next read, which sets it aside.
        let is_overlong = line.len() > settings.max_line_bytes.0;
        let is_whole = !is_overlong && (end.is_some() || is_finished);
        if is_whole && event.add(line, rule) {
            at = end.map_or(bytes.len(), |end| end + 1);
        // The last byte of a part of a line may be a CR, which does not count.
        } else if is_whole
            || (is_overlong && !event.is_empty())
            || event.has_no_room(line.len().saturating_sub(1), rule)
        {
            batch.push(&headers_at(start), &event.body);
            event.clear();
            start = at;
        } else {
            break;
        }
    }
    let last = Batch::of_events([Event { headers: &headers_at(start), body: &event.body }].into_iter());
    (Events { batch: batch.finish(), end: start }, Events { batch: last, end: at })
}
