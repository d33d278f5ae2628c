//! Multi-line events in a file that may still grow.
//!
//! An event is whole once the next has begun, or once the file has been quiet for a while. Until
//! then the position stays before it, so a restart reads it again from its first line.

use super::lines::{self, LineFormat};
use super::plan::Taildir;
use crate::event::{Batch, BatchBuilder, Event, Headers, Place};
use crate::format::records::Cut;
use crate::format::{Joined, Multiline};

pub struct Input<'a> {
    pub bytes: &'a [u8],
    /// Where they are in their file.
    pub offset: u64,
    /// Bytes after the last line feed count as a line.
    pub is_finished: bool,
}

/// Returns the whole events at the start of the input, and the event after them as far as it goes.
pub fn join(
    input: Input,
    format: LineFormat,
    rule: &Multiline,
    headers: &Headers,
    settings: &Taildir,
) -> (Cut, Cut) {
    let Input { bytes, offset, is_finished } = input;
    let headers_at = |index: usize| lines::headers_at(headers, offset + index as u64, settings);
    let place = |start: usize, end: usize| Place::of(offset + start as u64..offset + end as u64);
    let mut batch = BatchBuilder::default();
    let mut whole = Cut::default();
    let mut event = Joined::default();
    let mut at = 0;
    while batch.len() + whole.bad.len() < settings.batch_size.0 && at < bytes.len() {
        let rest = &bytes[at..];
        let length = format.find_end(rest);
        let line = &rest[..length.unwrap_or(rest.len())];
        let next = length.map_or(bytes.len(), |length| at + length + format.unit());
        // These are left for the next read, which sets them aside or skips them.
        let is_left = line.len() > settings.max_line_bytes.0 || (at > 0 && format.may_begin_hole(rest));
        let is_whole = !is_left && (length.is_some() || is_finished);
        match is_whole.then(|| format.body(line, offset + at as u64, headers)) {
            Some(Ok(body)) if event.add(&body, rule) => at = next,
            Some(Err(bad)) if event.is_empty() => {
                whole.bad.push(bad);
                at = next;
                whole.consumed = at;
            }
            _ if event.is_empty() => break,
            // The last byte of a part of a line may be a CR, which does not count.
            None if !is_left && !event.has_no_room((line.len() / format.unit()).saturating_sub(1), rule) => {
                break;
            }
            _ => {
                batch.push(&headers_at(whole.consumed), &event.body);
                whole.places.push(place(whole.consumed, at));
                event.clear();
                whole.consumed = at;
            }
        }
    }
    let last =
        Batch::of_events([Event { headers: &headers_at(whole.consumed), body: &event.body }].into_iter());
    whole.batch = batch.finish();
    let places = vec![place(whole.consumed, at)];
    (whole, Cut { consumed: at, places, ..last.into() })
}
