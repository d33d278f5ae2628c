//! Tells a header from a row, by the names in `serializer.fieldnames`.

use regex::Regex;

use super::delimited::Delimited;
use super::delimiter::{COMMON_DELIMITERS, Separator};
use super::field::is_named;
use super::split::Split;
use crate::text::{counted, printable};

/// Names are looked for in this many fields more than the sink has, which keeps the search short.
const MAX_EXTRA_COLUMNS: usize = 1024;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum HeaderLine {
    /// It says what the settings say.
    Fits,
    /// Most names are in their places, and the others are unknown. It may be a row after all.
    Almost,
    /// The rows after it would be misread. The text completes the sentence "a header ...".
    Other(String),
}

pub(super) struct HeaderFinder {
    /// Rules out most rows at little cost. Absent if the names are too many for one regex.
    any_name: Option<Regex>,
}

impl HeaderFinder {
    pub fn new(names: &[String]) -> Self {
        // A header has most of the names, and so one of any half. The longest are the rarest in rows.
        let mut names = Vec::from_iter(names.iter().filter(|name| !name.is_empty()));
        names.sort_by_key(|name| name.len());
        let longest = Vec::from_iter(names[names.len() / 2..].iter().map(|name| regex::escape(name)));
        let pattern = format!(r"(?-u:\b{{start-half}})(?i:{})(?-u:\b{{end-half}})", longest.join("|"));
        Self { any_name: Regex::new(&pattern).ok() }
    }

    pub fn find(&self, parser: &Delimited, line: &str, own: Separator) -> Option<HeaderLine> {
        if self.any_name.as_ref().is_some_and(|any_name| !any_name.is_match(line)) {
            return None;
        }
        let names = &parser.names;
        if let Some(found) = Names::find(names, line, own) {
            return match (found.columns == names.len(), found.are_in_place, found.are_all) {
                (true, true, true) => Some(HeaderLine::Fits),
                (true, true, false) => Some(HeaderLine::Almost),
                (true, false, _) => Some(HeaderLine::Other(
                    "has the columns in another order; set serializer.fieldnames to that order".into(),
                )),
                (false, _, true) => Some(HeaderLine::Other(format!(
                    "has {}, and not {}; set serializer.fieldnames to them (an empty name skips one)",
                    counted(found.columns as u64, "column"),
                    names.len()
                ))),
                // Its rows have the wrong number of fields too, so none is stored.
                (false, _, false) => None,
            };
        }
        // A good row may well hold a list of the names as one value.
        if Split::new(line, own, parser.quoted).count() == names.len() {
            return None;
        }
        let is_header = |other: &&str| {
            line.contains(other)
                && !own.is_in(other)
                && Names::find(names, line, Separator::Text(other)).is_some_and(|found| found.count > 1)
        };
        let other = COMMON_DELIMITERS.into_iter().find(is_header)?;
        Some(HeaderLine::Other(format!(
            "has the separator \"{}\"; set serializer.delimiter to that",
            printable(other)
        )))
    }
}

/// The sink's names among the fields of a line.
struct Names {
    columns: usize,
    count: usize,
    are_all: bool,
    are_in_place: bool,
}

impl Names {
    /// Finds nothing unless the line has most of the names.
    fn find(names: &[String], line: &str, separator: Separator) -> Option<Self> {
        let mut is_found = vec![false; names.len()];
        let mut columns = 0;
        let mut are_in_place = true;
        let mut has_values = false;
        // Badly quoted names count too, and lose their quotes below.
        let is_well_quoted = Split::new(line, separator, true).all(|field| field.is_ok());
        let fields = Split::new(line, separator, is_well_quoted).flatten();
        for field in fields.take(names.len() + MAX_EXTRA_COLUMNS) {
            let text = field.text().trim().trim_matches('"').trim();
            if names.get(columns).is_some_and(|name| is_named(text, name)) {
                is_found[columns] = true;
            } else if let Some(place) = names.iter().position(|name| is_named(text, name)) {
                is_found[place] = true;
                are_in_place = false;
            } else {
                has_values |= !text.contains(char::is_alphabetic);
            }
            columns += 1;
        }
        let count = is_found.iter().filter(|is_found| **is_found).count();
        let wanted = names.iter().filter(|name| !name.is_empty()).count();
        let are_all = count == wanted;
        let is_header = match wanted {
            // One word is little evidence.
            1 => are_all && !has_values && columns == names.len(),
            _ => are_all || (count * 2 > wanted && !has_values),
        };
        is_header.then_some(Self { columns, count, are_all, are_in_place })
    }
}
