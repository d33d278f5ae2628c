//! What fills each column, and so how an event becomes a row.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::event::Event;
use crate::fault::Reason;
use crate::format::fields::{Field, FieldParser, row_text, with_hint_of_quotes};
use crate::java::{Charset, OnBadBytes};
use crate::wire::mysql::put_literal;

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
    pub zone: TimeZone,
}

impl ColumnMapping {
    pub fn clock(&self) -> String {
        Timestamp::now().to_zoned_datetime(self.zone.clone()).strftime("%Y-%m-%d %H:%M:%S").to_string()
    }

    /// Appends the row in parentheses, or else nothing, and says why the event makes none.
    pub fn put_row(&self, sql: &mut Vec<u8>, event: Event, clock: &str) -> Result<(), Reason> {
        let text = self.parser.as_ref().map(|_| row_text(event.body, self.charset)).transpose()?;
        let fields = match self.parser.as_ref().zip(text.as_ref()) {
            Some((parser, text)) => {
                parser.parse(text, event.headers).map_err(|reason| match parser.misses_quotes(text) {
                    true => with_hint_of_quotes(reason),
                    false => reason,
                })?
            }
            None => Vec::new(),
        };
        // A body that claims to be UTF-8 goes as it is, because a binary column can take any.
        let decoded = match self.charset.name() {
            "UTF-8" => None,
            name => Some(
                self.charset
                    .decode(event.body, OnBadBytes::Fail)
                    .map_err(|at| format!("byte {} of the row is not {name}", at + 1))?,
            ),
        };
        for (index, (_, origin)) in self.columns.iter().enumerate() {
            sql.push(if index == 0 { b'(' } else { b',' });
            let value = match origin {
                Origin::Body => Some(decoded.as_ref().map_or(event.body, |text| text.as_bytes())),
                Origin::Clock => Some(clock.as_bytes()),
                Origin::Header(name) => event.headers.get(name).map(str::as_bytes),
                Origin::Field(place) => self.value_of(&fields[*place]).map(str::as_bytes),
            };
            match value {
                Some(value) => put_literal(sql, value),
                None => sql.extend_from_slice(b"NULL"),
            }
        }
        sql.push(b')');
        Ok(())
    }

    fn value_of<'a>(&self, field: &'a Field) -> Option<&'a str> {
        let is_json = matches!(self.parser, Some(FieldParser::Json(_)));
        match field {
            Field::Absent | Field::Null => None,
            // As SQL's own TRUE and FALSE, which a BOOLEAN column needs.
            Field::Bare(text) if is_json && text == "true" => Some("1"),
            Field::Bare(text) if is_json && text == "false" => Some("0"),
            Field::Bare(text) if text.trim_ascii().eq_ignore_ascii_case(&self.null_word) => None,
            Field::Bare(text) | Field::Quoted(text) => Some(text),
        }
    }
}
