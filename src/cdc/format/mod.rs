//! The formatters, which turn an operation into the bytes of a message.

mod avro;
mod delimited;
mod json;
mod meta;
mod pretty;
mod schema_file;
mod style;
mod xml;

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;

pub use self::meta::{MetaColumn, MetaColumns};
pub use self::schema_file::SchemaFile;
pub use self::style::{Style, StyleSettings, is_date_pattern, replace_all};
use super::{Cell, Change, Kind, Table, TrailOffset};
use crate::config::{Checked, Section, Spec, Value, choice, key, nested, settings};
use crate::java::Charset;

pub const SPECS: &[Spec] = &[
    nested().of::<Common>(""),
    nested().of::<SharedFormatSettings>(""),
    nested().of::<delimited::Settings>(""),
    nested().of::<json::Settings>(""),
    nested().of::<xml::Settings>(""),
    nested().of::<avro::Settings>(""),
];

settings! {
    struct Common {
        /// `delimitedtext`, `json`, `json_row`, `xml`, `avro_row` or `avro_op`.
        name: Name = key("format").default("delimitedtext"),
        /// Adds the trail's tokens to each operation.
        tokens: bool = key("includeTokens").default("false"),
        /// Stands for an insert.
        insert: Verbatim = key("format.insertOpKey").default("I"),
        /// Stands for an update.
        update: Verbatim = key("format.updateOpKey").default("U"),
        /// Stands for a delete.
        delete: Verbatim = key("format.deleteOpKey").default("D"),
        /// Stands for a truncate.
        truncate: Verbatim = key("format.truncateOpKey").default("T"),
        /// Puts a `T` between the date and the time of `current_ts`.
        iso_8601: bool = key("format.iso8601Format").default("true"),
        /// The metadata fields, as `${keyword}` or `${keyword[fieldName]}` separated by commas.
        meta: Option<MetaColumns> = key("format.metaColumnsTemplate"),
        /// The charset of a text format, or of an Avro schema.
        encoding: Charset = key("format.encoding").default("UTF-8"),
    }
}

settings! {
    /// What several formats have, but not all.
    struct SharedFormatSettings {
        /// For `delimitedtext`, `json_row` and `avro_row`: `abend` stops at an update of a key; or `update`, or `delete-insert`.
        key_updates: KeyUpdates = key("format.pkUpdateHandling").default("abend"),
        /// Follows each operation. The default is a newline for `delimitedtext` and nothing for Avro.
        line_delimiter: Option<Verbatim> = key("format.lineDelimiter"),
        /// For JSON and Avro: every column is a string.
        all_strings: bool = key("format.treatAllColumnsAsStrings").default("false"),
        /// For JSON and Avro: where each table's schema is written.
        schema_directory: PathBuf = key("format.schemaDirectory").default("./dirdef"),
        /// Keeps a schema that has been replaced, under `history` in that directory.
        version_schemas: bool = key("format.versionSchemas").default("false"),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Name {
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

/// Text that `CDATA[...]` can protect from being trimmed.
#[derive(Clone, Debug, Default)]
pub struct Verbatim(pub String);

impl Value for Verbatim {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(Self(
            text.strip_prefix("CDATA[").and_then(|rest| rest.strip_suffix(']')).unwrap_or(text).to_owned(),
        ))
    }
}

/// A change as one `MAP` delivers it.
pub struct Operation<'a> {
    pub change: &'a Change<'a>,
    pub table: &'a Table,
    /// The table's full name.
    pub name: &'a str,
    pub kind: Kind,
    pub before: Option<&'a [Cell<'a>]>,
    pub after: Option<&'a [Cell<'a>]>,
    /// Never the same for two operations.
    pub now: Timestamp,
    /// The first since the table's definition changed.
    pub follows_new_definition: bool,
    pub style: &'a Style,
}

impl<'a> Operation<'a> {
    /// The one image of a row format.
    pub fn row(&self) -> Option<&'a [Cell<'a>]> {
        if self.kind == Kind::Delete { self.before } else { self.after }
    }

    pub fn place(&self) -> TrailOffset {
        self.change.record.position.place
    }

    pub fn token(&self, name: &str) -> Option<Cow<'a, str>> {
        self.change.record.tokens().into_iter().find(|(own, _)| own == name).map(|(_, value)| value)
    }
}

/// A format with its settings.
trait Formatter: Send + Sync {
    fn layout(self: Arc<Self>, table: &Table) -> Result<TableFormat, String>;
}

type Write = Box<dyn Fn(&Operation, &mut Vec<u8>) -> Result<(), String> + Send>;

/// How one table is written.
pub struct TableFormat {
    write: Write,
    pub schema: Option<Schema>,
    pub warnings: Vec<String>,
}

impl TableFormat {
    fn new(write: impl Fn(&Operation, &mut Vec<u8>) -> Result<(), String> + Send + 'static) -> Self {
        Self { write: Box::new(write), schema: None, warnings: Vec::new() }
    }
}

#[derive(Clone, Debug)]
pub struct Schema {
    pub text: String,
    /// Of its file.
    pub extension: &'static str,
    /// Java's hash code of the text, for Avro.
    pub hash: Option<i32>,
}

pub struct Format {
    formatter: Arc<dyn Formatter>,
    common: Common,
    particular: SharedFormatSettings,
    /// The schema of the generic wrapper, if messages are wrapped.
    pub wrapper: Option<Schema>,
}

impl Format {
    pub fn check(section: &mut Section, style: &Style) -> Checked<Self> {
        use Name::*;
        let (common, particular) = (section.read::<Common>(), section.read::<SharedFormatSettings>());
        let common = common?;
        let mut particular = particular?;
        let mut wrapper = None;
        let meta = meta::Choice::new(&common, style.release());
        warn_of_idle_keys(section, common.name, meta.is_by_template());
        if matches!(common.name, Json | Xml | AvroOp) {
            // These hold both images, so a key update is like any other.
            particular.key_updates = KeyUpdates::Update;
        }
        let formatter: Arc<dyn Formatter> = match common.name {
            Delimited => Arc::new(delimited::Delimited::new(section.read()?, &particular, &meta)),
            Json | JsonRow => {
                Arc::new(json::Json::new(section.read()?, common.name == JsonRow, &particular, &meta))
            }
            Xml => Arc::new(xml::Xml::new(section.read()?, common.encoding, &meta)),
            AvroRow | AvroOp => {
                let avro = avro::Avro::new(section.read()?, common.name == AvroRow, &particular, &meta);
                wrapper = avro.wrapper_schema();
                Arc::new(avro)
            }
        };
        Ok(Self { formatter, common, particular, wrapper })
    }

    pub fn is_avro(&self) -> bool {
        matches!(self.common.name, Name::AvroRow | Name::AvroOp)
    }

    pub fn key_updates(&self) -> KeyUpdates {
        self.particular.key_updates
    }

    /// By [`Kind`].
    pub fn operation_keys(&self) -> [String; 4] {
        let Common { insert, update, delete, truncate, .. } = &self.common;
        [insert, update, delete, truncate].map(|key| key.0.clone())
    }

    pub fn layout(&self, table: &Table) -> Result<TableFormat, String> {
        self.formatter.clone().layout(table)
    }

    /// Adds the message to `out`.
    pub fn write(
        &self,
        layout: &TableFormat,
        operation: &Operation,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let start = out.len();
        (layout.write)(operation, out)?;
        if !self.is_avro() && self.common.encoding != Charset::Other(encoding_rs::UTF_8) {
            let text = out.split_off(start);
            out.extend_from_slice(&self.common.encoding.encode(&String::from_utf8_lossy(&text)));
        }
        Ok(())
    }

    pub fn schema_bytes(&self, schema: &Schema) -> Vec<u8> {
        self.common.encoding.encode(&schema.text).into_owned()
    }

    pub fn schema_file(&self, table: &str, schema: &Schema) -> SchemaFile {
        let name = format!("{}.{}", table.replace(['/', '\0'], "_"), schema.extension);
        let SharedFormatSettings { schema_directory, version_schemas, .. } = &self.particular;
        SchemaFile {
            path: schema_directory.join(name),
            content: self.schema_bytes(schema),
            keeps_history: *version_schemas,
        }
    }
}

/// The keys that a format reads along with its relatives', or that a template replaces.
fn warn_of_idle_keys(section: &mut Section, name: Name, has_template: bool) {
    use Name::*;
    let of_others = match name {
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
    if !has_template {
        return;
    }
    let of_metadata = match name {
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
