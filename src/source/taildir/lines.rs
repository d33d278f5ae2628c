//! Cuts bytes into lines, in the file's charset.

use std::borrow::Cow;

use super::plan::Taildir;
use crate::event::{Batch, BatchBuilder, BatchView, Event, Headers, Place};
use crate::format::records::{BadRecord, Coding, Cut};
use crate::source::mark::Mark;

pub const OFFSET_HEADER: &str = "byteoffset";

#[derive(Clone, Copy)]
pub struct LineFormat {
    coding: Coding,
    newline: &'static [u8],
}

impl LineFormat {
    pub fn new(coding: Coding) -> Self {
        Self { coding, newline: coding.newline() }
    }

    /// The bytes in a line feed.
    pub fn unit(self) -> usize {
        self.newline.len()
    }

    pub fn find_end(self, bytes: &[u8]) -> Option<usize> {
        match self.newline {
            [byte] => memchr::memchr(*byte, bytes),
            newline => bytes.chunks_exact(2).position(|unit| unit == newline).map(|index| index * 2),
        }
    }

    /// Where the last whole line ends, with its line feed. `bytes` must begin at a whole character.
    pub fn find_last_end(self, bytes: &[u8]) -> Option<usize> {
        match self.newline {
            [byte] => memchr::memrchr(*byte, bytes).map(|index| index + 1),
            newline => bytes.chunks_exact(2).rposition(|unit| unit == newline).map(|index| index * 2 + 2),
        }
    }

    pub fn without_cr(self, line: &[u8]) -> &[u8] {
        match (self.newline, line) {
            ([_], [rest @ .., b'\r']) | ([0, _], [rest @ .., 0, b'\r']) | ([_, 0], [rest @ .., b'\r', 0]) => {
                rest
            }
            _ => line,
        }
    }

    /// The body for a line at this offset of its file.
    pub fn body<'a>(
        self,
        line: &'a [u8],
        offset: u64,
        headers: &Headers,
    ) -> Result<Cow<'a, [u8]>, BadRecord> {
        let converted = self.coding.convert(self.without_cr(line), offset);
        converted.map_err(|cause| BadRecord {
            headers: headers.clone(),
            is_part: false,
            body: line.to_vec(),
            reason: cause.into(),
        })
    }

    /// NULs at the start of a line may be a hole, which only a read that begins there can skip.
    pub fn may_begin_hole(self, bytes: &[u8]) -> bool {
        bytes.starts_with(&[0, 0])
    }
}

pub fn headers_at<'a>(headers: &'a Headers, offset: u64, settings: &Taildir) -> Cow<'a, Headers> {
    if settings.byte_offset_header {
        Cow::Owned(headers.with(OFFSET_HEADER, &offset.to_string()))
    } else {
        Cow::Borrowed(headers)
    }
}

/// `bytes` were read at `mark`, and begin with a whole line that is within the limit. Also gives the mark after the cut.
pub fn split(
    bytes: Vec<u8>,
    mark: Mark,
    format: LineFormat,
    headers: &Headers,
    settings: &Taildir,
) -> (Cut, Mark) {
    // Lines that need no conversion stay where they are.
    let mut view = BatchView::default();
    let mut converted = BatchBuilder::default();
    let is_converted = !format.coding.changes_nothing();
    let mut cut = Cut::default();
    cut.places.reserve(settings.batch_size.0.min(bytes.len()));
    for _ in 0..settings.batch_size.0 {
        let start = cut.consumed;
        let rest = &bytes[start..];
        let Some(length) = format.find_end(rest) else { break };
        if length > settings.max_line_bytes.0 || (start > 0 && format.may_begin_hole(rest)) {
            break;
        }
        let offset = mark.offset + start as u64;
        let headers = headers_at(headers, offset, settings);
        let place = Place::of(offset..offset + (length + format.unit()) as u64);
        if is_converted {
            match format.body(&rest[..length], offset, &headers) {
                Ok(body) => {
                    converted.push(&headers, &body);
                    cut.places.push(place);
                }
                Err(bad) => cut.bad.push(bad),
            }
        } else {
            view.push(&headers, start..start + format.without_cr(&rest[..length]).len());
            cut.places.push(place);
        }
        cut.consumed += length + format.unit();
    }
    let end = mark.after(&bytes[..cut.consumed]);
    cut.batch = if is_converted { converted.finish() } else { view.finish(bytes) };
    (cut, end)
}

/// A line without its line feed, which is all of `line`.
pub fn single(line: &[u8], offset: u64, format: LineFormat, headers: &Headers) -> Cut {
    let mut cut = Cut { consumed: line.len(), ..Cut::default() };
    match format.body(line, offset, headers) {
        Ok(body) => {
            cut.batch = Batch::of_events([Event { headers, body: &body }].into_iter());
            cut.places.push(Place::of(offset..offset + line.len() as u64));
        }
        Err(bad) => cut.bad.push(bad),
    }
    cut
}
