//! Tells a header from a row, by the names of the fields and by nothing else.

use super::quoting::{Dialect, Scanner, Spacing};
use super::settings::{CsvRules, HeaderRow};
use super::text::{Piece, Rest, Text, outline};
use crate::java::Charset;

const COMMON_SEPARATORS: [u8; 5] = *b",;\t|\x01";
/// The names travel with every event.
pub const MAX_HEADER_LENGTH: usize = 64 << 10;

#[derive(Clone, Debug)]
pub struct Header {
    pub record: Piece,
    pub dialect: Dialect,
    pub names: Vec<String>,
    pub likeness: Likeness,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    None,
    /// A few cells are names, in their fields' own places.
    Slight,
    /// The same, but in other places.
    SlightAndMoved,
    /// At least two cells are names, and the others could be.
    Strong,
    /// Every name is there.
    Full,
}

impl Header {
    /// The best reading of the record that begins with `line`, among the separators that the line has.
    pub fn read(rules: &CsvRules, scanner: &mut Scanner, text: &Text, line: &Piece) -> Option<Self> {
        let text = text.up_to(MAX_HEADER_LENGTH);
        let written = text.outline.get(line.body.clone())?;
        let own = scanner.dialect;
        let is_single = rules.width() == Some(1);
        let others = COMMON_SEPARATORS
            .into_iter()
            .filter(|other| *other != own.separator && !is_single && written.contains(other));
        let mut best: Option<Self> = None;
        for separator in [own.separator].into_iter().chain(others) {
            let mut dialect = Dialect { separator, ..own };
            dialect.is_spaced = dialect.spacing(written) == Spacing::All;
            let read = match dialect == own {
                true => scanner.cells(&text, line),
                false => Scanner::new(dialect).cells(&text, line),
            };
            let Some((record, names)) = read else { continue };
            let cells: Vec<_> = names.iter().map(|name| name.to_lowercase()).collect();
            let likeness =
                rules.names.iter().map(|list| likeness(&cells, list)).max().unwrap_or(Likeness::None);
            let is_better = |best: &Self| {
                likeness > best.likeness
                    || (likeness == best.likeness && best.names.len() == 1 && names.len() > 1)
            };
            if best.as_ref().is_none_or(is_better) {
                best = Some(Self { record, dialect, names, likeness });
            }
        }
        best
    }

    pub fn filled_cells(&self) -> usize {
        self.names.iter().filter(|name| !name.is_empty()).count()
    }

    /// Whether the first of a file's rows that is like this is its header.
    pub fn begins_file(&self, rules: &CsvRules) -> bool {
        let is_announced = matches!(rules.header, HeaderRow::Present | HeaderRow::Skipped);
        self.likeness >= Likeness::Strong
            || (is_announced && self.filled_cells() >= rules.width().unwrap_or(2).min(2))
    }
}

fn likeness(cells: &[String], fields: &[String]) -> Likeness {
    let wanted = fields.iter().filter(|name| !name.is_empty()).count();
    let found = fields.iter().filter(|name| !name.is_empty() && cells.contains(name)).count();
    if found == 0 {
        return Likeness::None;
    }
    let others: Vec<_> = cells.iter().filter(|cell| !cell.is_empty() && !fields.contains(cell)).collect();
    let has_figure = others.iter().any(|cell| cell.starts_with(|c: char| c.is_ascii_digit()));
    let has_digit = others.iter().any(|cell| cell.contains(|c: char| c.is_ascii_digit()));
    // A value can well be a single letter.
    let is_name = |cell: &String| cell.len() > 1 && fields.contains(cell);
    let is_moved = |(place, cell): (usize, &String)| is_name(cell) && fields.get(place) != Some(cell);
    match found {
        2.. if found == wanted => Likeness::Full,
        2.. if others.is_empty() || (found * 2 >= wanted && !has_figure) => Likeness::Strong,
        _ if has_digit => Likeness::None,
        _ if found == wanted => Likeness::Strong,
        _ if cells.iter().enumerate().any(is_moved) => Likeness::SlightAndMoved,
        _ if cells.iter().any(is_name) => Likeness::Slight,
        _ => Likeness::None,
    }
}

impl CsvRules {
    /// How many fields a row has, if no header says otherwise.
    pub fn width(&self) -> Option<usize> {
        let width = self.names.first()?.len();
        self.names.iter().all(|list| list.len() == width).then_some(width)
    }
}

/// A word that a header must have, so that few rows need a closer look.
#[derive(PartialEq)]
pub struct Keyword(Vec<u8>);

impl Keyword {
    /// The longest of the names, and one in ASCII if there is one, since only there is case ignored.
    pub fn among(names: &[String], charset: Charset) -> Option<Self> {
        let name = names.iter().max_by_key(|name| (!name.is_empty() && name.is_ascii(), name.len()))?;
        let word = outline(&charset.encode(name), charset, Rest::Finished).to_ascii_lowercase();
        (!word.is_empty()).then_some(Self(word))
    }

    pub fn is_in(&self, line: &[u8], separator: u8) -> bool {
        let Self(word) = self;
        let is_border =
            |byte: &u8| *byte == separator || b" \"".contains(byte) || COMMON_SEPARATORS.contains(byte);
        memchr::memchr2_iter(word[0], word[0].to_ascii_uppercase(), line).any(|start| {
            let end = start + word.len();
            line.get(start..end).is_some_and(|found| found.eq_ignore_ascii_case(word))
                && line[..start].last().is_none_or(is_border)
                && line.get(end).is_none_or(is_border)
        })
    }
}
