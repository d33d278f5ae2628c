//! The formatters, which turn an operation into the bytes of a message.

mod avro;
mod avro_field;
mod delimited;
mod exact;
mod formatter;
mod json;
mod meta;
mod pretty;
mod schema_file;
mod settings;
mod style;
mod xml;

use std::collections::HashSet;
use std::sync::Arc;

use self::formatter::Formatter;
pub use self::formatter::{Operation, Schema, TableFormat};
pub use self::meta::{Keyword, MetaColumn, MetaColumns, arguments, outside_brackets};
pub use self::schema_file::SchemaFile;
pub use self::settings::KeyUpdates;
use self::settings::{AmbiguousText, Common, InexactValues, Name};
use self::style::Release;
pub use self::style::{Style, StyleSettings, is_date_pattern, replace_all};
use super::{Cell, Table};
use crate::config::{Checked, Section, Spec, nested};
use crate::java::{Charset, OnBadBytes};

pub const SPECS: &[Spec] = &[
    nested().of::<Common>(""),
    nested().of::<delimited::Settings>(""),
    nested().of::<json::Settings>(""),
    nested().of::<xml::Settings>(""),
    nested().of::<avro::Settings>(""),
    nested().of::<avro_field::Mapping>(""),
];

pub struct Format {
    formatter: Arc<dyn Formatter>,
    common: Common,
    /// The schema of the generic wrapper, if messages are wrapped.
    pub wrapper: Option<Schema>,
}

impl Format {
    pub fn check(section: &mut Section, style: &Style) -> Checked<Self> {
        let mut common = section.read::<Common>()?;
        if style.release() == Release::V21 {
            // This release has no metadata of its own.
            common.meta.get_or_insert_default();
        }
        common.warn_of_unused_keys(section);
        let mut wrapper = None;
        let formatter: Arc<dyn Formatter> = match common.name {
            Name::Delimited => Arc::new(delimited::Delimited::new(section.read()?, &common)),
            Name::Json | Name::JsonRow => Arc::new(json::Json::new(section.read()?, &common)),
            Name::Xml => Arc::new(xml::Xml::new(section.read()?, &common)),
            Name::AvroRow | Name::AvroOp => {
                let avro = avro::Avro::new(section.read()?, section.read()?, &common);
                wrapper = avro.wrapper_schema();
                Arc::new(avro)
            }
        };
        Ok(Self { formatter, common, wrapper })
    }

    pub fn is_avro(&self) -> bool {
        matches!(self.common.name, Name::AvroRow | Name::AvroOp)
    }

    pub fn key_updates(&self) -> KeyUpdates {
        // With both images, a key update is like any other.
        if self.common.is_row() { self.common.key_updates } else { KeyUpdates::Update }
    }

    /// By the kind of operation.
    pub fn operation_keys(&self) -> [String; 4] {
        let Common { insert, update, delete, truncate, .. } = &self.common;
        [insert, update, delete, truncate].map(|key| key.0.clone())
    }

    pub fn layout(&self, table: &Table) -> Result<TableFormat, String> {
        let mut seen = HashSet::new();
        if self.common.ambiguous_text != Some(AmbiguousText::Write)
            && let Some(name) =
                self.formatter.field_names(table).iter().find(|name| !seen.insert(name.as_str()))
        {
            return Err(format!(
                "a message of {} would have two fields named {name}; rename the metadata with \
                 `format.metaColumnsTemplate`, or the column with `gg.schemareplaceregex`",
                table.name
            ));
        }
        self.formatter.clone().layout(table)
    }

    /// Adds the message to `out`.
    pub fn write(&self, table: &TableFormat, operation: &Operation, out: &mut Vec<u8>) -> Result<(), String> {
        let start = out.len();
        (table.write)(operation, out)?;
        if !self.is_avro() && self.common.encoding != Charset::UTF_8 {
            let text = out.split_off(start);
            let text = String::from_utf8_lossy(&text);
            let encoded = self.common.encoding.encode(&text);
            if self.common.inexact_values == InexactValues::Stop && !self.reads_back(&encoded, &text) {
                return Err(self.lacking_character(operation));
            }
            out.extend_from_slice(&encoded);
        }
        Ok(())
    }

    fn reads_back(&self, encoded: &[u8], text: &str) -> bool {
        self.common.encoding.decode(encoded, OnBadBytes::Fail).is_ok_and(|decoded| decoded == text)
    }

    /// Says where the character is that the encoding lacks.
    fn lacking_character(&self, operation: &Operation) -> String {
        let encoding = self.common.encoding;
        let mut place = "a name or the metadata".to_owned();
        for image in [operation.before, operation.after].into_iter().flatten() {
            for (cell, column) in image.iter().zip(&operation.table.columns) {
                if matches!(cell, Cell::Text(text) if !self.reads_back(&encoding.encode(text), text)) {
                    place = format!("the column {}", column.name);
                }
            }
        }
        format!(
            "{place} of {} holds a character that {} lacks; choose another `format.encoding`, \
             or set `format.inexactValueHandling` to `write`",
            operation.name,
            encoding.name()
        )
    }

    pub fn schema_bytes(&self, schema: &Schema) -> Vec<u8> {
        self.common.encoding.encode(&schema.text).into_owned()
    }

    pub fn schema_file(&self, table: &str, schema: &Schema) -> SchemaFile {
        let name = format!("{}.{}", table.replace(['/', '\0'], "_"), schema.extension);
        SchemaFile {
            path: self.common.schema_directory.join(name),
            content: self.schema_bytes(schema),
            keeps_history: self.common.version_schemas,
        }
    }
}
