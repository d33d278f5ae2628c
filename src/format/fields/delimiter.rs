//! What stands between the fields of a row.

use std::ops::Range;

use crate::config::Value;
use crate::java::Regex;

/// Tried on a line that the configured delimiter does not explain.
pub(super) const COMMON_DELIMITERS: [&str; 5] = [",", "\t", ";", "|", "\u{1}"];

/// The value of `serializer.delimiter`.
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
    pub(super) fn as_separator(&self) -> Separator<'_> {
        match self {
            Self::Text(text) => Separator::Text(text),
            Self::Pattern(pattern) => Separator::Pattern(pattern),
        }
    }
}

/// The delimiter of one row, which is the configured one unless the row's file has named its own.
#[derive(Clone, Copy)]
pub(super) enum Separator<'a> {
    /// Never empty.
    Text(&'a str),
    Pattern(&'a Regex),
}

impl Separator<'_> {
    pub fn find(self, row: &str, from: usize) -> Option<Range<usize>> {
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

    pub fn is_in(self, text: &str) -> bool {
        self.find(text, 0).is_some()
    }
}
