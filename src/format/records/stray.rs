//! Tells a quote that holds a line break from one that is stray, and would take in the rows after it.

use super::quoting::{Scanned, Scanner};
use super::text::{Piece, Rest, Text};
use crate::text::counted;

/// A quote that takes in so many lines, most of which look like rows, is stray whatever follows them.
const LINES_THAT_SHOW_A_STRAY_QUOTE: usize = 10;

impl Scanner {
    /// The record that begins with `line`. If its quotes are at fault, only that line is bad. The file's rows have
    /// `width` fields.
    pub fn record(&mut self, text: &Text, line: Piece, width: Option<usize>) -> Option<Piece> {
        let dialect = self.dialect;
        if !dialect.quoted || memchr::memchr(b'"', &text.outline[line.body.clone()]).is_none() {
            return Some(line);
        }
        let never_closed = |field| format!("opens a quote in field {field} that is never closed");
        match self.scan(text, &line, |_| {}) {
            Scanned::Whole { record, .. } if record.next == line.next => Some(record),
            Scanned::Whole { record, fields } => {
                let taken_in = self.lines_taken_in(&text.outline[..record.body.end], &line, width);
                let is_stray = match width {
                    Some(width) if width != fields => taken_in.are_mostly_rows(1),
                    // It is valid, so little doubt may remain.
                    Some(3..) if taken_in.lines > 1 && taken_in.are_all_rows() => true,
                    _ => taken_in.are_mostly_rows(LINES_THAT_SHOW_A_STRAY_QUOTE),
                };
                Some(match is_stray {
                    true => line.bad("opens a quote that only a later row closes"),
                    false => record,
                })
            }
            Scanned::Broken { field, is_on_first_line: true } => Some(line.bad(format!(
                "goes on after the closing quote of field {field}; a quote within quotes is written twice, and \
                 serializer.quoted = false keeps quotes as text"
            ))),
            Scanned::Broken { field, .. } => Some(line.bad(never_closed(field))),
            Scanned::Open { field } if text.is_finished() => Some(line.bad(never_closed(field))),
            Scanned::Open { field } if text.is_full => {
                let length = counted(text.bytes.len() as u64, "byte");
                Some(line.bad(format!("opens a quote in field {field} that is not closed within {length}")))
            }
            Scanned::Open { field } => {
                let whole_lines = memchr::memrchr2(b'\n', b'\r', text.outline).unwrap_or(0);
                let is_paused = text.rest == Rest::Paused && whole_lines + 1 == text.outline.len();
                let enough = if is_paused { 1 } else { LINES_THAT_SHOW_A_STRAY_QUOTE };
                let taken_in = self.lines_taken_in(&text.outline[..whole_lines], &line, width);
                taken_in.are_mostly_rows(enough).then(|| line.bad(never_closed(field)))
            }
        }
    }

    /// Looks at the first few lines of `record` that follow its first.
    fn lines_taken_in(&self, record: &[u8], first: &Piece, width: Option<usize>) -> TakenIn {
        let dialect = self.dialect;
        let first_line = record.get(first.body.clone()).unwrap_or_default();
        let mut taken_in = TakenIn::default();
        let Some(width) = width.filter(|width| dialect.count_fields(first_line) <= *width) else {
            return taken_in;
        };
        taken_in.is_first_a_row = dialect.looks_like_row(first_line, width);
        let lines = record.get(first.next..).unwrap_or_default().split(|byte| b"\r\n".contains(byte));
        for line in lines.filter(|line| !line.is_empty()).take(LINES_THAT_SHOW_A_STRAY_QUOTE) {
            taken_in.lines += 1;
            taken_in.rows += usize::from(dialect.looks_like_row(line, width));
        }
        taken_in
    }
}

/// The lines that a quote has taken into its record.
#[derive(Default)]
struct TakenIn {
    lines: usize,
    /// Those that look like rows of the file.
    rows: usize,
    is_first_a_row: bool,
}

impl TakenIn {
    fn are_mostly_rows(&self, at_least: usize) -> bool {
        self.lines >= at_least && self.rows * 2 > self.lines
    }

    fn are_all_rows(&self) -> bool {
        self.is_first_a_row && self.rows == self.lines
    }
}
