//! Cuts CSV into records, and follows what the file's headers say.

use std::collections::VecDeque;
use std::sync::Arc;

use super::header::{Header, Keyword, Likeness, MAX_HEADER_LENGTH};
use super::quoting::{Dialect, Scanned, Scanner};
use super::settings::{CsvRules, HeaderRow, Separator};
use super::text::{Kind, Piece, Rest, Text};
use crate::event::Headers;
use crate::java::Charset;
use crate::text::counted;

/// A header is looked for below at most so many other rows.
const MAX_ROWS_ABOVE_HEADER: usize = 100;
/// A quote that takes in so many lines, most of which look like rows, is stray whatever follows them.
const LINES_THAT_SHOW_A_STRAY_QUOTE: usize = 10;

pub struct CsvCutter {
    rules: Arc<CsvRules>,
    scanner: Scanner,
    /// The file's headers, without ours.
    base: Headers,
    headers: Headers,
    /// For the rows of a file whose header has a blank after each separator, if they have too.
    spaced_headers: Headers,
    is_last_spaced: bool,
    /// The names of the latest header.
    columns: Option<Vec<String>>,
    keywords: Vec<Keyword>,
    has_read_head: bool,
    /// What is left of the head. It is judged as a whole, so no cut may end within it.
    head: VecDeque<Piece>,
}

impl CsvCutter {
    pub fn new(rules: Arc<CsvRules>, base: Headers) -> Self {
        let separator = rules.separator.unwrap_or(b',');
        Self {
            scanner: Scanner::new(Dialect {
                separator,
                is_spaced: false,
                quoted: rules.quoted,
                cr_ends_line: false,
            }),
            rules,
            base,
            headers: Headers::default(),
            spaced_headers: Headers::default(),
            is_last_spaced: false,
            columns: None,
            keywords: Vec::new(),
            has_read_head: false,
            head: VecDeque::new(),
        }
    }

    /// Those of the record that was given last.
    pub fn headers(&self) -> &Headers {
        if self.is_last_spaced { &self.spaced_headers } else { &self.headers }
    }

    pub fn is_within_head(&self) -> bool {
        !self.head.is_empty()
    }

    /// Nothing if more must come first.
    pub fn next(&mut self, text: &Text) -> Option<Piece> {
        if !self.has_read_head {
            self.read_head(text)?;
            self.has_read_head = true;
        }
        if let Some(piece) = self.head.pop_front() {
            return Some(piece);
        }
        let dialect = self.scanner.dialect;
        let line = text.line(dialect.cr_ends_line)?;
        let written = &text.outline[line.body.clone()];
        if dialect.is_empty_row(written) {
            return Some(line.of(Kind::LeftOut));
        }
        if self.keywords.iter().any(|keyword| keyword.is_in(written, dialect.separator))
            && let Some(header) = Header::read(&self.rules, &mut self.scanner, text, &line)
            && self.is_later_header(&header)
        {
            self.follow(header.dialect, Some(header.names), text.charset);
            return Some(header.record.of(Kind::LeftOut));
        }
        if self.may_have_decimal_commas(written) {
            return Some(line.bad(
                "could be split at its commas or at its semicolons, and the file has no header to say which; \
                 set deserializer.delimiter",
            ));
        }
        let record = self.record(text, line)?;
        self.is_last_spaced =
            dialect.is_spaced && dialect.has_blank_after_each_separator(&text.outline[record.body.clone()]);
        Some(record)
    }

    /// Looks for a header, as far as the first row that has something in every field.
    fn read_head(&mut self, text: &Text) -> Option<()> {
        let rules = self.rules.clone();
        let separator = rules.separator.unwrap_or(b',');
        let cr_ends_line = cr_ends_line(text.outline);
        self.scanner =
            Scanner::new(Dialect { separator, is_spaced: false, quoted: rules.quoted, cr_ends_line });
        let mut start = 0;
        let mut above = Vec::new();
        let first_line = text.line(cr_ends_line)?;
        // Excel's way to name the separator.
        if let [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', separator] =
            text.outline[first_line.body.clone()]
            && Separator::can_be(separator)
        {
            self.scanner = Scanner::new(Dialect { separator, ..self.scanner.dialect });
            start = first_line.next;
            above.push(first_line.of(Kind::LeftOut));
        }
        let mut dialect = self.scanner.dialect;
        let is_separator_known = rules.separator.is_some() || start > 0;
        // Those of `above` that are left out even if no header follows.
        let mut certain = above.len();
        let mut first_row = None;
        let mut could_be_titles = true;
        let mut could_be_stored = false;
        while above.len() < MAX_ROWS_ABOVE_HEADER {
            let rest = text.after(start);
            let Some(line) = rest.line(cr_ends_line) else {
                // A title is written just before its header, and must not be taken for a row meanwhile.
                let waits = match text.rest {
                    Rest::Coming => !text.is_full,
                    Rest::Paused => could_be_stored || first_row.is_none(),
                    Rest::Finished => false,
                };
                if waits && could_be_titles {
                    return None;
                }
                break;
            };
            let written = &rest.outline[line.body.clone()];
            if dialect.is_empty_row(written) {
                start += line.next;
                certain += usize::from(first_row.is_none());
                above.push(line.of(Kind::LeftOut));
                continue;
            }
            let Some(row) = Header::read(&rules, &mut self.scanner, &rest, &line) else {
                let Some(bad) = self.record(&rest, line) else {
                    if first_row.is_none() && !text.is_full {
                        return None;
                    }
                    break;
                };
                if !matches!(bad.kind, Kind::Bad(_)) {
                    break;
                }
                could_be_titles = false;
                start += bad.next;
                certain += usize::from(first_row.is_none());
                above.push(bad);
                continue;
            };
            if rules.header != HeaderRow::Absent && row.begins_file(&rules) {
                self.head = above.into();
                self.head.push_back(row.record.of(Kind::LeftOut));
                self.follow(row.dialect, Some(row.names), text.charset);
                return Some(());
            }
            let is_title = row.filled_cells() <= 1 || written.starts_with(b"#");
            let has_width =
                row.dialect.separator == dialect.separator && Some(row.names.len()) == rules.width();
            let is_last = match rules.header {
                HeaderRow::Auto => {
                    rules.names.is_empty() || (has_width && row.filled_cells() == row.names.len())
                }
                HeaderRow::Absent => true,
                HeaderRow::Present | HeaderRow::Skipped => false,
            };
            could_be_titles &= is_title;
            could_be_stored |= has_width || rules.width().is_none();
            start += row.record.next;
            above.push(match is_title {
                true => row.record.clone().of(Kind::LeftOut),
                false => {
                    row.record.clone().bad("stands above the header, and has too much in it for a title")
                }
            });
            first_row.get_or_insert(row);
            if is_last && !written.starts_with(b"#") {
                break;
            }
        }
        above.truncate(certain);
        self.head = above.into();
        let mut columns = None;
        if let Some(row) = first_row {
            if !is_separator_known && rules.names.is_empty() {
                dialect.separator = row.dialect.separator;
            }
            match rules.header {
                HeaderRow::Present | HeaderRow::Skipped => {
                    self.head.push_back(row.record.of(Kind::LeftOut));
                    columns = Some(row.names);
                }
                HeaderRow::Auto if row.likeness != Likeness::None && row.filled_cells() > 1 => {
                    self.head.push_back(row.record.bad(
                        "has too few of the fields' names for a header, and too many for a row; \
                         set deserializer.header to skip or false",
                    ));
                    // The sink then refuses the rows, which by position would go to the wrong columns.
                    if row.likeness == Likeness::SlightAndMoved {
                        dialect = row.dialect;
                        columns = Some(row.names);
                    }
                }
                _ => {}
            }
        }
        self.follow(dialect, columns, text.charset);
        Some(())
    }

    /// As in files that were joined. It takes more than at a file's start, since any row could be mistaken here.
    fn is_later_header(&self, row: &Header) -> bool {
        let is_column =
            |name: &String| self.columns.iter().flatten().any(|own| own.eq_ignore_ascii_case(name));
        let is_repeat = self.columns.as_ref().is_some_and(|columns| {
            columns.len() == row.names.len() && row.names.iter().all(is_column) && row.filled_cells() > 0
        });
        let is_field =
            |name: &String| self.rules.names.iter().any(|list| list.contains(&name.to_lowercase()));
        is_repeat
            || row.likeness == Likeness::Full
            || (row.filled_cells() > 1 && row.names.iter().all(is_field))
    }

    /// Takes on what a header says, or the lack of one.
    fn follow(&mut self, dialect: Dialect, columns: Option<Vec<String>>, charset: Charset) {
        if dialect != self.scanner.dialect {
            self.scanner = Scanner::new(dialect);
        }
        let separator = char::from(dialect.separator);
        self.headers = self.base.with("csv.separator", &separator.to_string());
        if let Some(columns) = columns.as_ref().filter(|_| self.rules.header != HeaderRow::Skipped) {
            self.headers = self.headers.with("csv.columns", &serde_json::json!(columns).to_string());
        }
        self.spaced_headers = self.headers.with("csv.separator", &format!("{separator} "));
        self.keywords.clear();
        for names in
            self.rules.names.iter().chain(&columns).filter(|_| self.rules.header != HeaderRow::Absent)
        {
            self.keywords.extend(Keyword::among(names, charset));
        }
        self.keywords.dedup();
        self.columns = columns;
    }

    fn width(&self) -> Option<usize> {
        self.columns.as_ref().map(Vec::len).or_else(|| self.rules.width())
    }

    /// As `A1;1,50;2,75` does, which has three fields either way.
    fn may_have_decimal_commas(&self, line: &[u8]) -> bool {
        let dialect = self.scanner.dialect;
        if dialect.separator != b',' || self.columns.is_some() || self.rules.is_separator_certain {
            return false;
        }
        let fields = Dialect { separator: b';', ..dialect }.count_fields(line);
        let is_decimal = |comma: usize| {
            line[..comma].last().is_some_and(u8::is_ascii_digit)
                && line.get(comma + 1).is_some_and(u8::is_ascii_digit)
        };
        fields > 1
            && self.width() == Some(fields)
            && dialect.count_fields(line) == fields
            && memchr::memchr_iter(b',', line).all(is_decimal)
    }

    /// The record that begins with `line`. If its quotes are at fault, only that line is bad.
    fn record(&mut self, text: &Text, line: Piece) -> Option<Piece> {
        let dialect = self.scanner.dialect;
        if !dialect.quoted || memchr::memchr(b'"', &text.outline[line.body.clone()]).is_none() {
            return Some(line);
        }
        let never_closed = |field| format!("opens a quote in field {field} that is never closed");
        match self.scanner.scan(text, &line, |_| {}) {
            Scanned::Whole { record, .. } if record.next == line.next => Some(record),
            Scanned::Whole { record, fields } => {
                let taken_in = self.lines_taken_in(&text.outline[..record.body.end], &line);
                let is_stray = match self.width() {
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
                let taken_in = self.lines_taken_in(&text.outline[..whole_lines], &line);
                taken_in.are_mostly_rows(enough).then(|| line.bad(never_closed(field)))
            }
        }
    }

    /// Looks at the first few lines of `record` that follow its first.
    fn lines_taken_in(&self, record: &[u8], first: &Piece) -> TakenIn {
        let dialect = self.scanner.dialect;
        let first_line = record.get(first.body.clone()).unwrap_or_default();
        let mut taken_in = TakenIn::default();
        let Some(width) = self.width().filter(|width| dialect.count_fields(first_line) <= *width) else {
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

/// Only if the first record ends so. In other files a lone CR is part of a value.
fn cr_ends_line(head: &[u8]) -> bool {
    let head = &head[..head.len().min(MAX_HEADER_LENGTH)];
    let mut is_in_quotes = false;
    let outside_quotes = head.iter().position(|byte| {
        is_in_quotes ^= *byte == b'"';
        !is_in_quotes && b"\r\n".contains(byte)
    });
    let Some(end) = outside_quotes.or_else(|| memchr::memchr2(b'\r', b'\n', head)) else { return true };
    head[end..].iter().find(|byte| **byte != b'\r') != Some(&b'\n')
}
