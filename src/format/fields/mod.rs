//! Parsers that cut the body of an event into fields, for sinks that write to columns.

mod delimited;
mod field;
mod json;
mod pattern;
mod settings;

use std::borrow::Cow;

pub use delimited::{Delimited, Delimiter, unquote_setting};
pub use field::Field;
pub use json::{JsonFields, compact_json};
pub use pattern::PatternFields;
pub use settings::{FieldSettings, RowFormat};

use crate::fault::Reason;
use crate::java::{Charset, OnBadBytes};

#[derive(Clone, Debug)]
pub enum FieldParser {
    Delimited(Delimited),
    Pattern(PatternFields),
    Json(JsonFields),
}

impl FieldParser {
    /// Gives as many fields as the parser was made for, or why the row does not have them.
    pub fn parse<'a>(&self, row: &'a str) -> Result<Vec<Field<'a>>, Reason> {
        match self {
            Self::Delimited(parser) => Ok(parser.parse(row)?),
            Self::Pattern(parser) => parser.parse(row),
            Self::Json(parser) => Ok(parser.parse(row)?),
        }
    }

    /// Whether a row that failed has quoted fields, which this parser was not told to expect.
    pub fn misses_quotes(&self, row: &str) -> bool {
        matches!(self, Self::Delimited(parser) if parser.misses_quotes(row))
    }
}

/// For a row of which [`FieldParser::misses_quotes`] holds.
pub fn with_hint_of_quotes(reason: Reason) -> Reason {
    reason.map(|reason| format!("{reason}; the row has quoted fields, which need serializer.quoted = true"))
}

/// The text of a body, without a byte order mark, and without the line end that a FlowFile or Windows leaves.
pub fn row_text(body: &[u8], charset: Charset) -> Result<Cow<'_, str>, String> {
    fn trim(text: &str) -> &str {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let text = text.strip_suffix('\n').unwrap_or(text);
        text.strip_suffix('\r').unwrap_or(text)
    }
    match charset.decode(body, OnBadBytes::Fail) {
        Ok(Cow::Borrowed(text)) => Ok(trim(text).into()),
        Ok(Cow::Owned(text)) => Ok(trim(&text).to_owned().into()),
        Err(offset) => Err(format!("byte {} of the row is not {}", offset + 1, charset.name())),
    }
}
