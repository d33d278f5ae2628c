//! What fills each column.

use jiff::tz::TimeZone;

use crate::format::fields::FieldParser;
use crate::java::Charset;

#[derive(Clone, Debug)]
pub enum Origin {
    Body,
    Clock,
    Header(String),
    /// The place among the parser's fields.
    Field(usize),
}

#[derive(Clone, Debug)]
pub struct ColumnMapping {
    pub columns: Vec<(String, Origin)>,
    pub parser: Option<FieldParser>,
    pub charset: Charset,
    pub null_word: String,
    pub is_exact: bool,
    pub is_absent_null: bool,
    pub zone: TimeZone,
}
