//! `json`, with both images, and `json_row`, with one.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use super::formatter::{Formatter, Operation, Schema, TableFormat};
use super::meta::{Keyword, MetaColumn, MetaType, MetaValue};
use super::pretty::{self, quote};
use super::settings::Common;
use super::style::Verbatim;
use crate::cdc::{Cell, ColumnType, Table};
use crate::config::{key, settings};

settings! {
    pub struct Settings {
        /// For JSON, as are the next eight: indents by four.
        pretty: bool = key("format.prettyPrint").default("false"),
        /// Follows each document.
        delimiter: Verbatim = key("format.jsonDelimiter").default("CDATA[]"),
        /// Adds `primary_keys`.
        primary_keys: bool = key("format.includePrimaryKeys").default("false"),
        /// Leaves NULL columns out, as missing ones are.
        omit_nulls: bool = key("format.omitNullValues").default("false"),
        /// Writes a JSON Schema for each table.
        schema: bool = key("format.generateSchema").default("true"),
        /// Writes `"after.QTY"` in place of nested objects.
        flatten: bool = key("format.flatten").default("false"),
        /// What stands for that dot.
        flatten_delimiter: Verbatim = key("format.flattenDelimiter").default("."),
        /// The name of the before image.
        before: String = key("format.beforeObjectName").default("before"),
        /// The name of the after image.
        after: String = key("format.afterObjectName").default("after"),
    }
}

pub struct Json {
    settings: Settings,
    is_row: bool,
    all_strings: bool,
    /// Each with its name as a key.
    meta: Vec<(String, MetaColumn)>,
}

/// The keys of one image, quoted and with their colons.
struct Keys {
    /// Absent if the columns lie in the document itself.
    object: Option<String>,
    columns: Vec<String>,
}

fn key_of(name: &str) -> String {
    quote(name) + ":"
}

impl Json {
    pub fn new(settings: Settings, common: &Common) -> Self {
        let meta = common.meta_columns(|columns| {
            if settings.primary_keys {
                columns.push(MetaColumn::new("primary_keys", Keyword::PrimaryKeys));
            }
        });
        let meta = meta.into_iter().map(|column| (key_of(&column.name), column)).collect();
        Self { settings, is_row: common.is_row(), all_strings: common.all_strings, meta }
    }

    fn keys(&self, table: &Table) -> Vec<Keys> {
        let Settings { before, after, flatten, flatten_delimiter, .. } = &self.settings;
        let keys = |object: Option<&str>, prefix: &str| Keys {
            object: object.map(key_of),
            columns: table.columns.iter().map(|column| key_of(&format!("{prefix}{}", column.name))).collect(),
        };
        match (self.is_row, flatten) {
            (true, _) => vec![keys(None, "")],
            (_, true) => {
                [before, after].map(|image| keys(None, &format!("{image}{}", flatten_delimiter.0))).into()
            }
            _ => [before, after].map(|image| keys(Some(image), "")).into(),
        }
    }

    fn write(&self, keys: &[Keys], operation: &Operation, out: &mut Vec<u8>) -> serde_json::Result<()> {
        let start = out.len();
        out.push(b'{');
        for (key, column) in &self.meta {
            begin_member(key, out);
            match column.keyword.value(operation) {
                MetaValue::Text(text) => serde_json::to_writer(&mut *out, &text)?,
                MetaValue::Number(number) => serde_json::to_writer(&mut *out, &number)?,
                MetaValue::Flag(flag) => serde_json::to_writer(&mut *out, &flag)?,
                MetaValue::Names(names) => serde_json::to_writer(&mut *out, &names)?,
                MetaValue::Tokens(mut tokens) => {
                    keep_last_of_each_name(&mut tokens);
                    serde::Serializer::collect_map(&mut serde_json::Serializer::new(&mut *out), tokens)?
                }
            }
        }
        let images = if self.is_row { [operation.row(), None] } else { [operation.before, operation.after] };
        for (keys, cells) in keys.iter().zip(images).filter_map(|(keys, cells)| Some((keys, cells?))) {
            if let Some(object) = &keys.object {
                begin_member(object, out);
                out.push(b'{');
            }
            for (key, cell) in keys.columns.iter().zip(cells) {
                if *cell == Cell::Missing || (*cell == Cell::Null && self.settings.omit_nulls) {
                    continue;
                }
                begin_member(key, out);
                match cell {
                    Cell::Number(digits) if !self.all_strings => write_number(digits, out),
                    _ => serde_json::to_writer(&mut *out, &operation.style.text(cell))?,
                }
            }
            if keys.object.is_some() {
                out.push(b'}');
            }
        }
        out.push(b'}');
        if self.settings.pretty {
            let compact = out.split_off(start);
            out.extend(pretty::as_json_formatter(&String::from_utf8_lossy(&compact)).bytes());
        }
        out.extend_from_slice(self.settings.delimiter.0.as_bytes());
        Ok(())
    }

    fn schema(&self, table: &Table, keys: &[Keys]) -> Schema {
        const CLOSED: &str = r#""additionalProperties":false"#;
        let columns = |keys: &Keys| {
            let types = table.columns.iter().map(|column| match column.kind {
                ColumnType::Integer { scale: 0, .. } if !self.all_strings => "integer",
                ColumnType::Integer { .. } | ColumnType::Number(_) if !self.all_strings => "number",
                _ => "string",
            });
            let properties = keys.columns.iter().zip(types);
            Vec::from_iter(properties.map(|(key, name)| format!(r#"{key}{{"type":["{name}","null"]}}"#)))
        };
        let mut definitions = vec![r#""tokens":{"type":"object","additionalProperties":true}"#.to_owned()];
        let mut properties = Vec::from_iter(self.meta.iter().map(|(key, column)| {
            let schema = match column.keyword.value_type() {
                MetaType::Text => r#"{"type":"string"}"#,
                MetaType::Number => r#"{"type":"integer"}"#,
                MetaType::Flag => r#"{"type":"boolean"}"#,
                MetaType::Names => r#"{"type":"array","items":{"type":"string"},"uniqueItems":true}"#,
                MetaType::Tokens => r##"{"$ref":"#/definitions/tokens"}"##,
            };
            format!("{key}{schema}")
        }));
        for keys in keys {
            match &keys.object {
                Some(object) => properties.push(format!(r##"{object}{{"$ref":"#/definitions/row"}}"##)),
                None => properties.extend(columns(keys)),
            }
        }
        if keys[0].object.is_some() {
            let columns = columns(&keys[0]).join(",");
            definitions.push(format!(r#""row":{{"type":"object","properties":{{{columns}}},{CLOSED}}}"#));
        }
        let required = self.meta.iter().filter(|(_, column)| column.keyword.value_type() == MetaType::Text);
        let required = required.map(|(_, column)| quote(&column.name)).collect::<Vec<_>>().join(",");
        let text = format!(
            r#"{{"$schema":"http://json-schema.org/draft-04/schema#","title":{},"definitions":{{{}}},"type":"object","properties":{{{}}},{}{CLOSED}}}"#,
            quote(&table.name.to_string()),
            definitions.join(","),
            properties.join(","),
            if required.is_empty() { required } else { format!(r#""required":[{required}],"#) },
        );
        Schema { text: pretty::as_json_formatter(&text), extension: "schema.json", hash: None }
    }
}

impl Formatter for Json {
    fn layout(self: Arc<Self>, table: &Table) -> Result<TableFormat, String> {
        let keys = self.keys(table);
        let schema = self.settings.schema.then(|| self.schema(table, &keys));
        let write = move |operation: &Operation, out: &mut _| {
            self.write(&keys, operation, out).map_err(|error| error.to_string())
        };
        Ok(TableFormat { schema, ..TableFormat::new(write) })
    }

    fn field_names(&self, table: &Table) -> Vec<String> {
        let name =
            |key: &String| serde_json::from_str::<String>(key.trim_end_matches(':')).unwrap_or_default();
        let mut names = Vec::from_iter(self.meta.iter().map(|(_, column)| column.name.clone()));
        for Keys { object, columns } in self.keys(table) {
            match object.as_ref().map(name) {
                Some(object) => {
                    names.push(object.clone());
                    names.extend(columns.iter().map(|column| format!("{} in {object}", name(column))));
                }
                None => names.extend(columns.iter().map(name)),
            }
        }
        names
    }
}

/// A trail can repeat a token's name, and an object should not. Most readers would take the last, as Avro's map does.
fn keep_last_of_each_name(tokens: &mut Vec<(Cow<str>, Cow<str>)>) {
    let mut seen = HashSet::new();
    tokens.reverse();
    tokens.retain(|(name, _)| seen.insert(name.clone()));
    tokens.reverse();
}

fn begin_member(key: &str, out: &mut Vec<u8>) {
    if out.last() != Some(&b'{') {
        out.push(b',');
    }
    out.extend_from_slice(key.as_bytes());
}

/// Keeps every digit. A database can write `.5`, `5.` or `007`, which JSON does not allow.
fn write_number(text: &str, out: &mut Vec<u8>) {
    let digits = text.trim_start_matches(['+', '-']).trim_start_matches('0');
    if text.starts_with('-') {
        out.push(b'-');
    }
    if !digits.starts_with(|c: char| c.is_ascii_digit()) {
        out.push(b'0');
    }
    match digits.split_once('.') {
        Some((whole, rest)) if !rest.starts_with(|c: char| c.is_ascii_digit()) => {
            out.extend(whole.bytes().chain(rest.bytes()))
        }
        _ => out.extend_from_slice(digits.as_bytes()),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_token_that_is_repeated_is_one_member() {
        let mut tokens =
            [("R", "1"), ("L", "2"), ("R", "3")].map(|(name, value)| (name.into(), value.into())).into();
        super::keep_last_of_each_name(&mut tokens);
        assert_eq!(tokens, [("L".into(), "2".into()), ("R".into(), "3".into())]);
    }

    #[test]
    fn numbers_are_made_json_without_losing_a_digit() {
        let mut out = Vec::new();
        for text in ["-.50", "+5.", "007", "0", "0.0", "1.E5", "12345678901234567890123.000"] {
            super::write_number(text, &mut out);
            out.push(b' ');
        }
        assert_eq!(str::from_utf8(&out), Ok("-0.50 5 7 0 0.0 1E5 12345678901234567890123.000 "));
    }
}
