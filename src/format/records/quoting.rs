//! Finds the fields of a CSV record. The parser forgives any quote, so each field that it gives is checked.

use std::ops::Range;

use csv_core::{ReadFieldResult, Reader, ReaderBuilder, Terminator};

use super::text::{Piece, Text};

/// Every line of a record that turns out bad is read again, so this bounds how often a byte is.
const MAX_FIELDS_WITH_BREAKS: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dialect {
    pub separator: u8,
    /// A blank follows each separator, as in `sku, name, city`.
    pub is_spaced: bool,
    pub quoted: bool,
    pub cr_ends_line: bool,
}

/// Which of a record's separators have a blank after them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Spacing {
    None,
    Some,
    All,
}

pub enum Scanned {
    Whole {
        record: Piece,
        fields: usize,
    },
    /// The text ends in this field, which is counted from 1.
    Open {
        field: usize,
    },
    Broken {
        field: usize,
        is_on_first_line: bool,
    },
}

pub struct Scanner {
    pub dialect: Dialect,
    /// Slow to build, and many files have no quote.
    parser: Option<Box<Reader>>,
}

impl Scanner {
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, parser: None }
    }

    /// Reads the record that begins with `line`, and tells `on_field` where each field is, with its quotes.
    pub fn scan(&mut self, text: &Text, line: &Piece, mut on_field: impl FnMut(Range<usize>)) -> Scanned {
        let Dialect { separator, is_spaced, quoted, cr_ends_line } = self.dialect;
        let parser = self.parser.get_or_insert_with(|| {
            let terminator = if cr_ends_line { Terminator::CRLF } else { Terminator::Any(b'\n') };
            Box::new(ReaderBuilder::new().delimiter(separator).quoting(quoted).terminator(terminator).build())
        });
        parser.reset();
        let outline = text.outline;
        let mut content = [0; 256];
        let (mut at, mut field, mut with_breaks) = (0, 0, 0);
        loop {
            field += 1;
            at += usize::from(is_spaced && field > 1 && outline.get(at) == Some(&b' '));
            let start = at;
            // The length of the content, once it is put in quotes again.
            let mut requoted = 2;
            let mut ends_record = None;
            while ends_record.is_none() && at < outline.len() {
                let (result, read, written) = parser.read_field(&outline[at..], &mut content);
                at += read;
                requoted += written + memchr::memchr_iter(b'"', &content[..written]).count();
                if let ReadFieldResult::Field { record_end } = result {
                    ends_record = Some(record_end);
                }
            }
            if ends_record.is_none() && !text.is_finished() {
                return Scanned::Open { field };
            }
            let stop = at - usize::from(ends_record.is_some());
            let record = (ends_record != Some(false)).then(|| text.ending_at(stop));
            let end = record.as_ref().map_or(stop, |record| record.body.end.max(start));
            let written = &outline[start..end];
            if quoted && written.starts_with(b"\"") {
                let is_on_first_line = end <= line.body.end;
                with_breaks +=
                    usize::from(!is_on_first_line && memchr::memchr2(b'\n', b'\r', written).is_some());
                let is_sound = written.ends_with(b"\"") && written.len() + (stop - end) == requoted;
                if ends_record.is_none() && stop - start + 1 == requoted {
                    return Scanned::Open { field };
                }
                if !is_sound || with_breaks > MAX_FIELDS_WITH_BREAKS {
                    return Scanned::Broken { field, is_on_first_line };
                }
            }
            on_field(start..end);
            if let Some(record) = record {
                return Scanned::Whole { record, fields: field };
            }
        }
    }

    /// The record that begins with `line`, and its fields without quotes and outer blanks.
    pub fn cells(&mut self, text: &Text, line: &Piece) -> Option<(Piece, Vec<String>)> {
        let quoted = self.dialect.quoted;
        let mut cells = Vec::new();
        let scanned = self.scan(text, line, |field| {
            let written = text.charset.decode_lossy(text.bytes_of(field));
            let written = written.trim();
            cells.push(match written.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
                Some(inner) if quoted => inner.trim().replace("\"\"", "\""),
                _ => written.to_owned(),
            });
        });
        match scanned {
            Scanned::Whole { record, .. } => Some((record, cells)),
            _ => None,
        }
    }
}

impl Dialect {
    /// Has no field with anything in it. Old programs end a file with Ctrl-Z.
    pub fn is_empty_row(&self, line: &[u8]) -> bool {
        let is_filler = |byte: &u8| *byte == self.separator || b" \t\x1a\"".contains(byte);
        let is_empty = |field: &[u8]| match field.trim_ascii() {
            b"" | b"\x1a" => true,
            b"\"\"" => self.quoted && field.len() < line.len(),
            _ => false,
        };
        line.iter().all(is_filler) && line.split(|byte| *byte == self.separator).all(is_empty)
    }

    /// Only one field has anything in it, as in a title.
    pub fn has_one_cell(&self, line: &[u8]) -> bool {
        let fields = line.split(|byte| *byte == self.separator);
        fields.filter(|field| !matches!(field.trim_ascii(), b"" | b"\"\"")).take(2).count() == 1
    }

    pub fn spacing(&self, record: &[u8]) -> Spacing {
        let mut is_in_quotes = false;
        let (mut with_blank, mut without) = (0, 0);
        for (index, byte) in record.iter().enumerate() {
            is_in_quotes ^= self.quoted && *byte == b'"';
            if *byte == self.separator && !is_in_quotes {
                match record.get(index + 1) {
                    Some(b' ') if self.separator != b' ' => with_blank += 1,
                    _ => without += 1,
                }
            }
        }
        match (with_blank, without) {
            (0, _) => Spacing::None,
            (_, 0) => Spacing::All,
            _ => Spacing::Some,
        }
    }

    /// With quotes taken as text.
    pub fn count_fields(&self, line: &[u8]) -> usize {
        memchr::memchr_iter(self.separator, line).count() + 1
    }

    /// Has so many fields, and none of the blanks that follow a comma in prose.
    pub fn looks_like_row(&self, line: &[u8], width: usize) -> bool {
        let is_prose = !self.is_spaced && line.windows(2).any(|pair| pair == [self.separator, b' ']);
        width > 1 && self.count_fields(line) == width && !is_prose
    }
}
