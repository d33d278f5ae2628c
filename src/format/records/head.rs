//! Works out what stands above the first row of a CSV file: titles, empty rows and a header.

use super::header::{Header, Likeness, MAX_HEADER_LENGTH};
use super::quoting::{Dialect, Scanner};
use super::settings::{CsvRules, HeaderRow, Separator};
use super::text::{Kind, Piece, Rest, Text};

/// A header is looked for below at most so many other rows.
const MAX_ROWS_ABOVE_HEADER: usize = 100;
/// Rows with every field filled can be part of a heading, but not more than so many.
const MAX_FULL_ROWS_ABOVE_HEADER: usize = 3;
const MAY_BE_ROW: &str = "stands above the header, and could be a row or part of a heading";

pub struct Head {
    /// One after the other. None of them is a record.
    pub pieces: Vec<Piece>,
    pub dialect: Dialect,
    pub columns: Option<Vec<String>>,
    pub has_title: bool,
}

/// The rows that the search for a header has passed.
struct Search<'a> {
    rules: &'a CsvRules,
    dialect: Dialect,
    is_separator_known: bool,
    /// Each as it is to be taken if a header follows.
    above: Vec<Piece>,
    /// How many of them, from the first, are taken so in any case.
    certain: usize,
    first_row: Option<Header>,
    full_rows: usize,
    could_all_be_titles: bool,
    /// One has the right number of fields, so a sink would store it.
    could_be_stored: bool,
}

impl Head {
    /// Nothing if more must come first.
    pub fn read(rules: &CsvRules, scanner: &mut Scanner, text: &Text) -> Option<Self> {
        let mut search = Search::begin(rules, text)?;
        *scanner = Scanner::new(search.dialect);
        while search.above.len() < MAX_ROWS_ABOVE_HEADER {
            let rest = text.after(search.above.iter().map(|piece| piece.next).sum());
            let Some(line) = rest.line(search.dialect.cr_ends_line) else {
                if search.waits_at_end_of(text) {
                    return None;
                }
                break;
            };
            let written = &rest.outline[line.body.clone()];
            if search.dialect.is_empty_row(written) {
                search.pass(line.of(Kind::LeftOut));
                continue;
            }
            let Some(row) = Header::read(rules, scanner, &rest, &line) else {
                match scanner.record(&rest, line, rules.width()) {
                    Some(bad @ Piece { kind: Kind::Bad(_), .. }) => {
                        search.could_all_be_titles = false;
                        search.pass(bad);
                        continue;
                    }
                    None if search.first_row.is_none() && !text.is_full => return None,
                    _ => break,
                }
            };
            if rules.header != HeaderRow::Absent && row.begins_file(rules) {
                if search.has_only_rows_like(&row) {
                    break;
                }
                return Some(search.end_at(row));
            }
            let is_doubtful = row.likeness != Likeness::None && row.filled_cells() > 1;
            if rules.header == HeaderRow::Auto && is_doubtful && search.could_all_be_titles {
                return Some(search.end_in_doubt_at(row));
            }
            if !search.pass_row(row, written.starts_with(b"#")) {
                break;
            }
        }
        Some(search.give_up())
    }
}

impl<'a> Search<'a> {
    fn begin(rules: &'a CsvRules, text: &Text) -> Option<Self> {
        let cr_ends_line = cr_ends_line(text.outline);
        let separator = rules.separator.unwrap_or(b',');
        let mut search = Self {
            rules,
            dialect: Dialect { separator, is_spaced: false, quoted: rules.quoted, cr_ends_line },
            is_separator_known: rules.separator.is_some() || !rules.names.is_empty(),
            above: Vec::new(),
            certain: 0,
            first_row: None,
            full_rows: 0,
            could_all_be_titles: true,
            could_be_stored: false,
        };
        // Excel's way to name the separator.
        let line = text.line(cr_ends_line)?;
        if let [key @ .., separator] = &text.outline[line.body.clone()]
            && key.eq_ignore_ascii_case(b"sep=")
            && Separator::can_be(*separator)
        {
            search.dialect.separator = *separator;
            search.is_separator_known = true;
            search.pass(line.of(Kind::LeftOut));
        }
        Some(search)
    }

    /// A title is written just before its header, and must not be taken for a row meanwhile.
    fn waits_at_end_of(&self, text: &Text) -> bool {
        self.could_all_be_titles
            && match text.rest {
                Rest::Coming => !text.is_full,
                Rest::Paused => self.could_be_stored || self.first_row.is_none(),
                Rest::Finished => false,
            }
    }

    /// For a piece that is no row, header or not.
    fn pass(&mut self, piece: Piece) {
        self.certain += usize::from(self.first_row.is_none());
        self.above.push(piece);
    }

    /// Tells whether a header could still follow.
    fn pass_row(&mut self, row: Header, is_comment: bool) -> bool {
        let rules = self.rules;
        let is_title = self.full_rows == 0 && (row.filled_cells() <= 1 || is_comment);
        let has_width =
            row.dialect.separator == self.dialect.separator && Some(row.names.len()) == rules.width();
        let is_full = has_width && row.filled_cells() == row.names.len() && !is_comment;
        self.full_rows += usize::from(is_full && rules.header == HeaderRow::Auto);
        self.could_all_be_titles &= is_title;
        self.could_be_stored |= has_width || rules.width().is_none();
        let piece = row.record.clone();
        self.above.push(if is_title { piece.of(Kind::LeftOut) } else { piece.bad(MAY_BE_ROW) });
        self.first_row.get_or_insert(row);
        // With one column, a title cannot be told from a row.
        let most_full_rows = if rules.width() == Some(1) { 0 } else { MAX_FULL_ROWS_ABOVE_HEADER };
        match rules.header {
            HeaderRow::Auto => !rules.names.is_empty() && self.full_rows <= most_full_rows,
            HeaderRow::Present | HeaderRow::Skipped => true,
            HeaderRow::Absent => false,
        }
    }

    /// If nothing sets the rows apart from `header`, they are those of a file without one, joined to this.
    fn has_only_rows_like(&self, header: &Header) -> bool {
        self.full_rows > 0
            && self.full_rows + self.certain == self.above.len()
            && header.dialect == self.dialect
    }

    fn end_at(mut self, header: Header) -> Head {
        let has_title = self.first_row.is_some() && header.names.len() > 1;
        self.above.push(header.record.of(Kind::LeftOut));
        Head { pieces: self.above, dialect: header.dialect, columns: Some(header.names), has_title }
    }

    /// For a row that has a few of the fields' names.
    fn end_in_doubt_at(mut self, row: Header) -> Head {
        for piece in &mut self.above[self.certain..] {
            piece.kind = Kind::Bad(MAY_BE_ROW.into());
        }
        self.above.push(row.record.bad(
            "has too few of the fields' names for a header, and too many for a row; \
             set deserializer.header to skip or false",
        ));
        let mut head = Head { pieces: self.above, dialect: self.dialect, columns: None, has_title: false };
        // The sink then refuses the rows, which by position would go to the wrong columns.
        if row.likeness == Likeness::SlightAndMoved {
            head.dialect = row.dialect;
            head.columns = Some(row.names);
        }
        head
    }

    /// No row stands out as the header.
    fn give_up(mut self) -> Head {
        self.above.truncate(self.certain);
        let Some(row) = self.first_row.take() else {
            return Head { pieces: self.above, dialect: self.dialect, columns: None, has_title: false };
        };
        if matches!(self.rules.header, HeaderRow::Present | HeaderRow::Skipped) {
            return self.end_at(row);
        }
        if !self.is_separator_known {
            self.dialect.separator = row.dialect.separator;
        }
        Head { pieces: self.above, dialect: self.dialect, columns: None, has_title: false }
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
