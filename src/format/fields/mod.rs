//! Parsers that cut the body of an event into fields, for sinks that write to columns.
//!
//! A parser sees one event at a time. What only the order of lines can tell, such as a header or a quote that is still open,
//! is for `lines`, which the sink's runner asks first.

mod body;
mod columns;
mod delimited;
mod delimiter;
mod doubt;
mod field;
mod header_line;
mod json;
mod lines;
mod pattern;
mod settings;
mod split;

pub use body::row_text;
pub use delimited::Delimited;
pub use delimiter::{Delimiter, unquote_setting};
pub use field::Field;
pub use json::{JsonFields, compact_json};
pub use lines::{Judgement, LineJudge, LineState, Mark};
pub use pattern::PatternFields;
pub use settings::{FieldSettings, RowFormat};

use crate::event::Headers;
use crate::fault::Reason;

#[derive(Clone, Debug)]
pub enum FieldParser {
    Delimited(Delimited),
    Pattern(PatternFields),
    Json(JsonFields),
}

impl FieldParser {
    /// Gives a field for each of `serializer.fieldnames`, or why the row does not have them. `headers` are those of its event.
    pub fn parse<'a>(&self, row: &'a str, headers: &Headers) -> Result<Vec<Field<'a>>, Reason> {
        match self {
            Self::Delimited(parser) => parser.parse(row, headers),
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
