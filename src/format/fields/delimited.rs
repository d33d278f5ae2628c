//! Fields between delimiters, with or without the quoting of CSV.

use std::borrow::Cow;
use std::ops::Range;

use super::Field;
use crate::config::Value;
use crate::java::Regex;
use crate::text::{counted, printable};

/// Suggested when a row has the right number of one of them.
const COMMON_DELIMITERS: [char; 5] = [',', '\t', ';', '|', '\u{1}'];

#[derive(Clone, Debug)]
pub enum Delimiter {
    Text(String),
    Pattern(Regex),
}

/// A configuration loses blanks around a value, so those are written within double quotes.
pub fn unquote_setting(text: &str) -> &str {
    text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(text)
}

/// A Java regex, unless it is a single character or makes no sense as one, as `||` does not.
impl Value for Delimiter {
    fn parse(text: &str) -> Result<Self, String> {
        let text = unquote_setting(text);
        match text.as_bytes() {
            [] => return Err("is empty".into()),
            [b'\\', escaped] if escaped.is_ascii_punctuation() => {
                return Ok(Self::Text(text[1..].to_owned()));
            }
            _ => {}
        }
        let has_syntax = text.chars().count() > 1 && text.contains(|c| r"\[](){}.*+?^$|".contains(c));
        let pattern =
            has_syntax.then(|| Regex::new(text).ok()).flatten().filter(|pattern| !pattern.matches(""));
        Ok(pattern.map_or_else(|| Self::Text(text.to_owned()), Self::Pattern))
    }
}

impl Delimiter {
    fn find(&self, row: &str, from: usize) -> Option<Range<usize>> {
        let text = match self {
            Self::Text(text) => text,
            Self::Pattern(pattern) => return pattern.find(row, from).filter(|found| !found.is_empty()),
        };
        let start = from
            + match text.as_bytes() {
                [byte] => memchr::memchr(*byte, &row.as_bytes()[from..]),
                _ => row[from..].find(text),
            }?;
        Some(start..start + text.len())
    }
}

#[derive(Clone, Debug)]
pub struct Delimited {
    pub delimiter: Delimiter,
    /// Whether a field may stand in double quotes, with `""` for a quote within it.
    pub quoted: bool,
    pub count: usize,
}

impl Delimited {
    pub(super) fn parse<'a>(&self, row: &'a str) -> Result<Vec<Field<'a>>, String> {
        let mut fields = Vec::with_capacity(self.count);
        let mut found = 0;
        let mut next = Some(0);
        while let Some(start) = next {
            found += 1;
            let field;
            (field, next) = self.field(row, start).map_err(|cause| format!("field {found} {cause}"))?;
            if found <= self.count {
                fields.push(field);
            }
        }
        if found == self.count {
            return Ok(fields);
        }
        let is_own = |other: char| self.delimiter.find(&other.to_string(), 0).is_some();
        let fits = |other: &char| !is_own(*other) && row.matches(*other).count() + 1 == self.count;
        let hint = match COMMON_DELIMITERS.into_iter().find(fits) {
            _ if row.trim().is_empty() => "; it is blank".into(),
            Some(other) if found < self.count => {
                format!("; is the delimiter \"{}\"?", printable(&other.to_string()))
            }
            _ if found > self.count && row.ends_with(is_own) => "; it ends in a delimiter".into(),
            _ => String::new(),
        };
        Err(format!("the row has {}, and not {}{hint}", counted(found as u64, "field"), self.count))
    }

    pub(super) fn misses_quotes(&self, row: &str) -> bool {
        let starts = std::iter::successors(Some(0), |&start| Some(self.delimiter.find(row, start)?.end));
        !self.quoted && starts.into_iter().any(|start| row[start..].starts_with('"'))
    }

    /// The field at `start`, and where the next begins.
    fn field<'a>(&self, row: &'a str, start: usize) -> Result<(Field<'a>, Option<usize>), &'static str> {
        if !(self.quoted && row[start..].starts_with('"')) {
            let delimiter = self.delimiter.find(row, start);
            let end = delimiter.as_ref().map_or(row.len(), |found| found.start);
            return Ok((Field::Bare(row[start..end].into()), delimiter.map(|found| found.end)));
        }
        let mut end = start + 1;
        loop {
            end += row[end..].find('"').ok_or("has no closing quote")? + 1;
            if !row[end..].starts_with('"') {
                break;
            }
            end += 1;
        }
        let inner = &row[start + 1..end - 1];
        let field = Field::Quoted(if inner.contains('"') {
            inner.replace("\"\"", "\"").into()
        } else {
            Cow::from(inner)
        });
        match self.delimiter.find(row, end) {
            Some(found) if found.start == end => Ok((field, Some(found.end))),
            None if end == row.len() => Ok((field, None)),
            _ => Err("goes on after its closing quote"),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parser(delimiter: &str, quoted: bool, count: usize) -> Delimited {
        Delimited { delimiter: Delimiter::parse(delimiter).unwrap(), quoted, count }
    }

    #[test]
    fn a_delimiter_is_a_regex_only_where_that_makes_sense() {
        let cases = [
            ("|", "a|b|"),
            (r"\|", "a|b|"),
            (".", "a.b."),
            ("\"\t\"", "a\tb\t"),
            ("||", "a||b||"),
            ("**", "a**b**"),
            ("，", "a，b，"),
            (r"\s+", "a \t b "),
            ("[,;]", "a,b;"),
        ];
        for (delimiter, row) in cases {
            let fields = ["a", "b", ""].map(|text| Field::Bare(text.into()));
            assert_eq!(parser(delimiter, false, 3).parse(row).unwrap(), fields, "{delimiter}");
        }
    }

    #[test]
    fn a_bad_row_says_what_is_wrong() {
        let cause = |quoted, row| parser(",", quoted, 2).parse(row).unwrap_err();
        assert_eq!(cause(false, "a\tb"), "the row has 1 field, and not 2; is the delimiter \"\\t\"?");
        assert!(cause(false, " ").ends_with("it is blank"));
        assert!(cause(false, "a,b,").ends_with("it ends in a delimiter"));
        assert_eq!(cause(true, "a,\"b"), "field 2 has no closing quote");
        assert_eq!(cause(true, "\"a\"x,b"), "field 1 goes on after its closing quote");
        assert!(parser(",", false, 2).misses_quotes("a,\"b,c\""));
        assert!(!parser(",", false, 2).misses_quotes("a,5\" disk,c"));
    }

    proptest! {
            #![proptest_config(crate::testing::seeded(512))]

            #[test]
            fn quoted_fields_come_back(texts in proptest::collection::vec("[a,\"\n中]{0,4}", 1..5)) {
                let quoted: Vec<_> = texts.iter().map(|text| format!("\"{}\"", text.replace('"', "\"\""))).collect();
    let row = quoted.join(",");let fields = Vec::from_iter(texts.iter().map(|text| Field::Quoted(text.into())));
                prop_assert_eq!(parser(",", true, texts.len()).parse(&row), Ok(fields));
            }

            #[test]
            fn any_row_gives_its_fields_or_a_reason(row in "[a,\" 中]{0,8}", delimiter in r",|中|\\s\+|\\b|a\*,", quoted: bool) {
                let parser = parser(&delimiter, quoted, 2);
                prop_assert!(parser.parse(&row).map_or_else(|cause| cause.contains("field"), |fields| fields.len() == 2));
                prop_assert!(row.contains('"') || !parser.misses_quotes(&row));
            }
        }
}
