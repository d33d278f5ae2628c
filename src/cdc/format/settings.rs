//! The settings that several formats share.

use std::path::PathBuf;

use super::meta::{Keyword, MetaColumn, MetaColumns};
use super::style::Verbatim;
use crate::config::{Section, choice, key, settings};
use crate::java::Charset;

settings! {
    pub struct Common {
        /// `delimitedtext`, `json`, `json_row`, `xml`, `avro_row` or `avro_op`.
        pub name: Name = key("format").default("delimitedtext"),
        /// Adds the trail's tokens to each operation.
        tokens: bool = key("includeTokens").default("false"),
        /// Stands for an insert.
        pub insert: Verbatim = key("format.insertOpKey").default("I"),
        /// Stands for an update.
        pub update: Verbatim = key("format.updateOpKey").default("U"),
        /// Stands for a delete.
        pub delete: Verbatim = key("format.deleteOpKey").default("D"),
        /// Stands for a truncate.
        pub truncate: Verbatim = key("format.truncateOpKey").default("T"),
        /// Puts a `T` between the date and the time of `current_ts`.
        iso_8601: bool = key("format.iso8601Format").default("true"),
        /// The metadata fields, as `${keyword}` or `${keyword[fieldName]}` separated by commas.
        pub meta: Option<MetaColumns> = key("format.metaColumnsTemplate"),
        /// The charset of a text format, or of an Avro schema.
        pub encoding: Charset = key("format.encoding").default("UTF-8"),
        /// For `delimitedtext`, `json_row` and `avro_row`: `abend` stops at an update of a key; or `update`, or `delete-insert`.
        pub key_updates: KeyUpdates = key("format.pkUpdateHandling").default("abend"),
        /// For all but Avro: `abend` stops at text that would be read as something else, and at two fields of one name; `write` writes them all the same. The default is `abend`, but for text with a `format.fieldDelimiter` that is set.
        pub ambiguous_text: Option<AmbiguousText> = key("format.ambiguousTextHandling"),
        /// `abend` stops at a value that the format would change: a number in an Avro double, a time in microseconds, or a character that `format.encoding` lacks. `write` writes the nearest, or `?`.
        pub inexact_values: InexactValues = key("format.inexactValueHandling").default("abend"),
        /// Follows each operation. The default is a newline for `delimitedtext` and nothing for Avro.
        pub line_delimiter: Option<Verbatim> = key("format.lineDelimiter"),
        /// For JSON and Avro: every column is a string.
        pub all_strings: bool = key("format.treatAllColumnsAsStrings").default("false"),
        /// For JSON and Avro: where each table's schema is written.
        pub schema_directory: PathBuf = key("format.schemaDirectory").default("./dirdef"),
        /// Keeps a schema that has been replaced, under `history` in that directory.
        pub version_schemas: bool = key("format.versionSchemas").default("false"),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Name {
    Delimited,
    Json,
    JsonRow,
    Xml,
    AvroRow,
    AvroOp,
}

choice!(Name {
    "delimitedtext" => Self::Delimited,
    "json" => Self::Json,
    "json_row" => Self::JsonRow,
    "xml" => Self::Xml,
    "avro_row" => Self::AvroRow,
    "avro_op" => Self::AvroOp,
});

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyUpdates {
    Stop,
    Update,
    DeleteInsert,
}

choice!(KeyUpdates { "abend" => Self::Stop, "update" => Self::Update, "delete-insert" => Self::DeleteInsert });

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AmbiguousText {
    Stop,
    Write,
}

choice!(AmbiguousText { "abend" => Self::Stop, "write" => Self::Write });

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InexactValues {
    Stop,
    Write,
}

choice!(InexactValues { "abend" => Self::Stop, "write" => Self::Write });

impl Common {
    /// Whether a message has one image, and not both.
    pub fn is_row(&self) -> bool {
        matches!(self.name, Name::Delimited | Name::JsonRow | Name::AvroRow)
    }

    pub fn line_end(&self, default: &str) -> String {
        self.line_delimiter.as_ref().map_or(default, |text| &text.0).to_owned()
    }

    /// Those of the template. Without one, what `adapt` makes of the usual five, and then the tokens.
    pub fn meta_columns(&self, adapt: impl FnOnce(&mut Vec<MetaColumn>)) -> Vec<MetaColumn> {
        if let Some(template) = &self.meta {
            return template.0.clone();
        }
        let mut columns = vec![
            MetaColumn::new("table", Keyword::FullName),
            MetaColumn::new("op_type", Keyword::OpKey),
            MetaColumn::new("op_ts", Keyword::Time),
            MetaColumn::new("current_ts", Keyword::Now(if self.iso_8601 { 'T' } else { ' ' })),
            MetaColumn::new("pos", Keyword::Position),
        ];
        adapt(&mut columns);
        if self.tokens {
            columns.push(MetaColumn::new("tokens", Keyword::Tokens));
        } else if matches!(self.name, Name::AvroRow | Name::AvroOp) {
            columns.push(MetaColumn::new("tokens", Keyword::NoTokens));
        }
        columns
    }

    /// Warns of the keys that belong to another format, or that a template replaces.
    pub fn warn_of_unused_keys(&self, section: &mut Section) {
        use Name::*;
        let of_others = match self.name {
            Delimited => "treatAllColumnsAsStrings schemaDirectory versionSchemas",
            Json => "pkUpdateHandling lineDelimiter",
            JsonRow => "lineDelimiter flatten flattenDelimiter beforeObjectName afterObjectName",
            Xml => "pkUpdateHandling lineDelimiter treatAllColumnsAsStrings schemaDirectory versionSchemas",
            AvroRow => "",
            AvroOp => "pkUpdateHandling includeIsMissingFields",
        };
        for key in of_others.split_whitespace() {
            section.warn_if_set(&format!("format.{key}"), "has no effect with this `format`");
        }
        if matches!(self.name, AvroRow | AvroOp) {
            section.warn_if_set("format.ambiguousTextHandling", "has no effect with this `format`");
        }
        if self.meta.is_none() {
            return;
        }
        let of_metadata = match self.name {
            Delimited => {
                "includeOpType includeTableName includeOpTimestamp includeCurrentTimestamp includePosition"
            }
            Json | JsonRow => "includePrimaryKeys",
            Xml | AvroRow | AvroOp => "",
        };
        for key in of_metadata.split_whitespace().chain(["iso8601Format"]) {
            let cause = "has no effect where `format.metaColumnsTemplate` chooses the metadata";
            section.warn_if_set(&format!("format.{key}"), cause);
        }
    }
}
