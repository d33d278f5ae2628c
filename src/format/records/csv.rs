//! Cuts CSV into records, and follows what the file's headers say.

use std::collections::VecDeque;
use std::sync::Arc;

use super::head::Head;
use super::header::{Header, Keyword, Likeness};
use super::quoting::{Dialect, Scanner, Spacing};
use super::settings::{CsvRules, HeaderRow};
use super::text::{Kind, Piece, Rest, Text};
use super::totals::TotalWords;
use crate::event::Headers;
use crate::java::Charset;

/// In files that were joined.
const MAX_ROWS_BETWEEN_TABLES: usize = 10;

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
            let Head { pieces, dialect, columns, has_title } =
                Head::read(&self.rules, &mut self.scanner, text)?;
            self.follow(dialect, columns, text.charset);
            self.head = pieces.into();
            self.has_title = has_title;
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
