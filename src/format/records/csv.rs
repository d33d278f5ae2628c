//! Cuts CSV into records, and follows what the file's headers say.

use std::collections::VecDeque;
use std::sync::Arc;

use super::header::{Header, Keyword, Likeness, MAX_HEADER_LENGTH};
use super::quoting::{Dialect, Scanner, Spacing};
use super::settings::{CsvRules, HeaderRow, Separator};
use super::text::{Kind, Piece, Rest, Text};
use super::totals::TotalWords;
use crate::event::Headers;
use crate::java::Charset;

/// A header is looked for below at most so many other rows.
const MAX_ROWS_ABOVE_HEADER: usize = 100;
/// In files that were joined.
const MAX_ROWS_BETWEEN_TABLES: usize = 10;
/// Rows with every field filled can be part of a heading, but not more than so many.
const MAX_FULL_ROWS_ABOVE_HEADER: usize = 3;

#[derive(PartialEq, Eq)]
enum Follows {
    Row,
    Header,
    End,
}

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
    total_words: TotalWords,
    /// If it was joined from several files, each of their headers may have one.
    has_title: bool,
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
            total_words: TotalWords::default(),
            has_title: false,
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
        if let Some(header) = self.later_header(text, &line) {
            self.follow(header.dialect, Some(header.names), text.charset);
            return Some(header.record.of(Kind::LeftOut));
        }
        if self.total_words.could_begin(written, dialect) && self.what_follows(text, &line)? != Follows::Row {
            return Some(
                line.bad("looks like a line of totals; deserializer.detectTotals = false takes it for a row"),
            );
        }
        if self.has_title && dialect.has_one_cell(written) {
            match self.what_follows(text, &line) {
                Some(Follows::Header) => {
                    return Some(line.bad("could be a row, or the title of the header below it"));
                }
                None if text.rest == Rest::Coming => return None,
                _ => {}
            }
        }
        if self.may_have_decimal_commas(written) {
            return Some(line.bad(
                "could be split at its commas or at its semicolons, and the file has no header to say which; \
                 set deserializer.delimiter",
            ));
        }
        let record = self.scanner.record(text, line, self.width())?;
        if !dialect.is_spaced || !matches!(record.kind, Kind::Record) {
            self.is_last_spaced = false;
            return Some(record);
        }
        let spacing = dialect.spacing(&text.outline[record.body.clone()]);
        self.is_last_spaced = spacing == Spacing::All;
        Some(match spacing {
            Spacing::Some => record.bad(
                "has a blank after only some separators, and the header has one after each, so it is unclear which \
                 belong to values",
            ),
            _ => record,
        })
    }

    /// What comes after `line`, past empty rows and those that could be titles. Nothing if that is not known yet.
    fn what_follows(&mut self, text: &Text, line: &Piece) -> Option<Follows> {
        let dialect = self.scanner.dialect;
        let mut rest = text.after(line.next);
        for _ in 0..MAX_ROWS_BETWEEN_TABLES {
            let Some(line) = rest.line(dialect.cr_ends_line) else {
                return if text.is_full {
                    Some(Follows::Row)
                } else {
                    text.is_finished().then_some(Follows::End)
                };
            };
            if self.later_header(&rest, &line).is_some() {
                return Some(Follows::Header);
            }
            let written = &rest.outline[line.body];
            if !dialect.is_empty_row(written) && !dialect.has_one_cell(written) {
                break;
            }
            rest = rest.after(line.next);
        }
        Some(Follows::Row)
    }

    /// Looks for a header, as far as the first few rows that have something in every field.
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
        let mut full_rows = 0;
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
                let Some(bad) = self.scanner.record(&rest, line, rules.width()) else {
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
                // Nothing sets the rows apart from it, so they are those of a file without a header, joined to this.
                let is_joined = full_rows > 0 && full_rows + certain == above.len() && row.dialect == dialect;
                if is_joined {
                    break;
                }
                self.has_title = first_row.is_some() && row.names.len() > 1;
                self.head = above.into();
                self.head.push_back(row.record.of(Kind::LeftOut));
                self.follow(row.dialect, Some(row.names), text.charset);
                return Some(());
            }
            let is_title = full_rows == 0 && (row.filled_cells() <= 1 || written.starts_with(b"#"));
            let has_width =
                row.dialect.separator == dialect.separator && Some(row.names.len()) == rules.width();
            let is_full = has_width && row.filled_cells() == row.names.len() && !written.starts_with(b"#");
            full_rows += usize::from(is_full && rules.header == HeaderRow::Auto);
            let is_last = match rules.header {
                HeaderRow::Auto => {
                    rules.names.is_empty()
                        || full_rows > MAX_FULL_ROWS_ABOVE_HEADER
                        || (is_full && row.names.len() == 1)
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
                    row.record.clone().bad("stands above the header, and could be a row or part of a heading")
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
    fn later_header(&mut self, text: &Text, line: &Piece) -> Option<Header> {
        let written = &text.outline[line.body.clone()];
        if !self.keywords.iter().any(|keyword| keyword.is_in(written, self.scanner.dialect.separator)) {
            return None;
        }
        Header::read(&self.rules, &mut self.scanner, text, line).filter(|row| self.is_later_header(row))
    }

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
        if self.rules.detects_totals && columns.is_some() {
            self.total_words = TotalWords::in_charset(charset);
        }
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
