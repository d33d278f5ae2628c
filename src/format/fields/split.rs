//! Cuts a row at its separators, and reads CSV's quoting with `csv_core`.
//!
//! That parser knows only separators of one byte, and forgives any quoting. So it is given a quoted field piece by piece,
//! with a stand-in for each separator, and what it makes of the field is checked against what was written.

use std::cell::RefCell;

use csv_core::{ReadFieldResult, Reader, ReaderBuilder, Terminator};

use super::delimiter::Separator;
use super::field::Field;

/// Bytes that UTF-8 never has. A line break is text, because a body is one row.
const SEPARATOR_STAND_IN: u8 = 0xff;
const NO_TERMINATOR: u8 = 0xfe;

thread_local! {
    /// Building one takes far longer than reading a row.
    static READER: RefCell<Reader> = RefCell::new(
        ReaderBuilder::new().delimiter(SEPARATOR_STAND_IN).terminator(Terminator::Any(NO_TERMINATOR)).build(),
    );
}

/// Quoting that has no one meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum BadQuoting {
    #[error("has no closing quote")]
    Open,
    #[error("goes on after its closing quote")]
    GoesOn,
    #[error("has blanks before its opening quote")]
    Indented,
}

/// The fields of a row. There is always one.
pub(super) struct Split<'a, 's> {
    row: &'a str,
    separator: Separator<'s>,
    quoted: bool,
    /// Where the next piece begins, if there is one.
    next: Option<usize>,
}

impl<'a, 's> Split<'a, 's> {
    pub fn new(row: &'a str, separator: Separator<'s>, quoted: bool) -> Self {
        Self { row, separator, quoted, next: Some(0) }
    }

    /// The text up to the next separator, and that separator.
    fn next_piece(&mut self) -> Option<(&'a str, &'a str)> {
        let start = self.next?;
        let found = self.separator.find(self.row, start);
        self.next = found.as_ref().map(|found| found.end);
        Some(match found {
            Some(found) => (&self.row[start..found.start], &self.row[found]),
            None => (&self.row[start..], ""),
        })
    }

    /// Takes pieces for as long as the quote that `piece` begins with is open.
    fn unquote(&mut self, mut piece: &'a str, mut separator: &'a str) -> Result<Field<'a>, BadQuoting> {
        if let Some(inner) = piece[1..].strip_suffix('"').filter(|inner| !inner.contains('"')) {
            return Ok(Field::Quoted(inner.into()));
        }
        let mut text = Vec::new();
        let mut written = 0;
        READER.with_borrow_mut(|reader| {
            reader.reset();
            loop {
                // An empty input would mean the end of the file.
                if !piece.is_empty() {
                    feed(reader, piece.as_bytes(), &mut text);
                }
                written += piece.len();
                if feed(reader, &[SEPARATOR_STAND_IN], &mut text) {
                    return Ok(());
                }
                text.pop();
                text.extend_from_slice(separator.as_bytes());
                written += separator.len();
                (piece, separator) = self.next_piece().ok_or(BadQuoting::Open)?;
            }
        })?;
        // Well quoted, it has a quote at each end, and two for each within.
        let quotes = memchr::memchr_iter(b'"', &text).count();
        match String::from_utf8(text) {
            Ok(text) if piece.ends_with('"') && written == text.len() + quotes + 2 => {
                Ok(Field::Quoted(text.into()))
            }
            _ => Err(BadQuoting::GoesOn),
        }
    }
}

/// Appends what `input` means to `text`, and tells whether it has ended the field.
fn feed(reader: &mut Reader, input: &[u8], text: &mut Vec<u8>) -> bool {
    let start = text.len();
    text.resize(start + input.len() + 1, 0);
    let (result, _, length) = reader.read_field(input, &mut text[start..]);
    text.truncate(start + length);
    matches!(result, ReadFieldResult::Field { .. })
}

impl<'a> Iterator for Split<'a, '_> {
    type Item = Result<Field<'a>, BadQuoting>;

    fn next(&mut self) -> Option<Self::Item> {
        let (piece, separator) = self.next_piece()?;
        let trimmed = piece.trim_ascii_start();
        if !(self.quoted && trimmed.starts_with('"')) {
            return Some(Ok(Field::Bare(piece.into())));
        }
        Some(match self.unquote(trimmed, separator) {
            Ok(_) if trimmed.len() < piece.len() => Err(BadQuoting::Indented),
            field => field,
        })
    }
}
