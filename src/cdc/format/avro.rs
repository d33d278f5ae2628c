//! `avro_row` and `avro_op`. A message is one bare datum.

use std::collections::BTreeMap;
use std::sync::Arc;

use apache_avro::rabin::Rabin;

use super::avro_field::{Field, FieldType, Mapping, is_large};
use super::exact::DOUBLE_DIGITS;
use super::formatter::{Formatter, Operation, Schema, TableFormat};
use super::meta::{Keyword, MetaColumn, MetaType, MetaValue};
use super::pretty::{self, quote};
use super::settings::{Common, InexactValues};
use crate::cdc::{Cell, Column, Table};
use crate::config::{key, settings};
use crate::format::avro::{put_blocks, put_bytes, put_long};

settings! {
    pub struct Settings {
        /// For Avro, as is the rest of `format`: wraps each datum in a record that names its table and schema.
        wrap: bool = key("format.wrapMessageInGenericAvroMessage").default("false"),
        /// The wrapper has the schema's fingerprint, and not its hash code.
        fingerprint: bool = key("format.genericWrapperUseFingerprint").default("true"),
        /// Gives `avro_row` the `_isMissing` fields that `avro_op` has.
        is_missing: bool = key("format.includeIsMissingFields").default("false"),
    }
}

pub struct Avro {
    settings: Settings,
    is_row: bool,
    mapping: Mapping,
    all_strings: bool,
    inexact_values: InexactValues,
    line_end: String,
    meta: Vec<MetaColumn>,
}

impl Avro {
    pub fn new(settings: Settings, mapping: Mapping, common: &Common) -> Self {
        let meta = common.meta_columns(|all| all.push(MetaColumn::new("primary_keys", Keyword::PrimaryKeys)));
        let line_end = common.line_end("");
        let Common { all_strings, inexact_values, .. } = *common;
        Self { settings, is_row: common.is_row(), mapping, all_strings, inexact_values, line_end, meta }
    }

    pub fn wrapper_schema(&self) -> Option<Schema> {
        let identity = if self.settings.fingerprint {
            field("schema_fingerprint", r#""long""#)
        } else {
            field("schema_hash", r#""int""#)
        };
        let fields = [field("table_name", r#""string""#), identity, field("payload", r#""bytes""#)];
        self.settings.wrap.then(|| published(&record("generic_wrapper", "oracle.goldengate", &fields)))
    }

    fn has_missing_fields(&self) -> bool {
        !self.is_row || self.settings.is_missing
    }

    fn schema(&self, table: &Table, types: &[Field]) -> Schema {
        let mut fields = Vec::from_iter(self.meta.iter().map(|column| {
            let rest = match column.keyword.value_type() {
                MetaType::Text => r#""string""#,
                MetaType::Number => r#""long""#,
                MetaType::Flag => r#""boolean""#,
                MetaType::Names => r#"{"type":"array","items":"string"}"#,
                MetaType::Tokens => r#"{"type":"map","values":"string"},"default":{}"#,
            };
            field(&column.name, rest)
        }));
        let optional =
            |name: &str, schema: &str| field(name, &format!(r#"["null",{schema}],"default":null"#));
        let mut columns = Vec::new();
        for (Column { name, .. }, Field { kind, .. }) in table.columns.iter().zip(types) {
            columns.push(optional(name, &kind.schema()));
            if self.has_missing_fields() {
                columns.push(field(&format!("{name}_isMissing"), r#""boolean""#));
            }
        }
        match self.is_row {
            true => fields.extend(columns),
            false => fields.extend([
                optional("before", &record("columns", "", &columns)),
                optional("after", r#""columns""#),
            ]),
        }
        published(&record(table.name.table(), &table.name.namespace(), &fields))
    }

    /// The fields go in the order in which [`Self::schema`] lists them.
    fn write(&self, types: &[Field], operation: &Operation, out: &mut Vec<u8>) -> Result<(), String> {
        for column in &self.meta {
            put_meta(out, column.keyword.value(operation));
        }
        if self.is_row {
            return self.write_image(types, operation, operation.row(), out);
        }
        for image in [operation.before, operation.after] {
            put_long(out, image.is_some().into());
            if image.is_some() {
                self.write_image(types, operation, image, out)?;
            }
        }
        Ok(())
    }

    fn write_image(
        &self,
        types: &[Field],
        operation: &Operation,
        image: Option<&[Cell]>,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        for (index, field) in types.iter().enumerate() {
            let cell = image.map_or(&Cell::Missing, |cells| &cells[index]);
            let has_value = !matches!(cell, Cell::Missing | Cell::Null);
            put_long(out, has_value.into());
            if has_value && let Err(refusal) = field.put(out, cell, operation.style) {
                let column = &operation.table.columns[index];
                let cause = field.explain(refusal, column);
                return Err(format!(
                    "the column {} of {} has a value that {cause}",
                    column.name, operation.name
                ));
            }
            if self.has_missing_fields() {
                out.push((*cell == Cell::Missing).into());
            }
        }
        Ok(())
    }
}

impl Formatter for Avro {
    fn layout(self: Arc<Self>, table: &Table) -> Result<TableFormat, String> {
        let name = &table.name;
        let types = Vec::from_iter(table.columns.iter().map(|column| {
            let kind = if self.all_strings { FieldType::String } else { self.mapping.field_type(column) };
            Field::new(kind, column, self.inexact_values)
        }));
        let schema = self.schema(table, &types);
        let parsed = apache_avro::Schema::parse_str(&schema.text).map_err(|error| {
            format!("{name} has no Avro schema: {error}; `gg.schemareplaceregex` can change a name")
        })?;
        // An `int` is encoded as a `long` is.
        let identity =
            if self.settings.fingerprint { fingerprint(&parsed) } else { hash_code(&schema.text).into() };
        let mut warnings = Vec::new();
        for (column, field) in table.columns.iter().zip(&types) {
            if field.kind == FieldType::Double
                && self.inexact_values == InexactValues::Write
                && is_large(column)
            {
                warnings.push(format!(
                    "writes {} of {name} as a double, which keeps {DOUBLE_DIGITS} digits; `format.mapLargeNumbersAsStrings` keeps all",
                    column.name
                ));
            }
        }
        let write = move |operation: &Operation, out: &mut Vec<u8>| -> Result<(), String> {
            let start = out.len();
            self.write(&types, operation, out)?;
            if self.settings.wrap {
                let payload = out.split_off(start);
                put_bytes(out, operation.name.as_bytes());
                put_long(out, identity);
                put_bytes(out, &payload);
            }
            out.extend_from_slice(self.line_end.as_bytes());
            Ok(())
        };
        Ok(TableFormat { schema: Some(schema), warnings, ..TableFormat::new(write) })
    }

    /// None, since no schema can have a name twice.
    fn field_names(&self, _: &Table) -> Vec<String> {
        Vec::new()
    }
}

fn put_meta(out: &mut Vec<u8>, value: MetaValue) {
    match value {
        MetaValue::Text(text) => put_bytes(out, text.as_bytes()),
        MetaValue::Number(number) => put_long(out, number),
        MetaValue::Flag(flag) => out.push(flag.into()),
        MetaValue::Names(names) => put_blocks(out, names.len(), |out| {
            for name in &names {
                put_bytes(out, name.as_bytes());
            }
        }),
        MetaValue::Tokens(tokens) => {
            // A trail can repeat a token's name, and a map cannot.
            let tokens = BTreeMap::from_iter(tokens);
            put_blocks(out, tokens.len(), |out| {
                for (name, value) in &tokens {
                    put_bytes(out, name.as_bytes());
                    put_bytes(out, value.as_bytes());
                }
            });
        }
    }
}

/// `rest` is the type, and whatever follows it.
fn field(name: &str, rest: &str) -> String {
    format!(r#"{{"name":{},"type":{rest}}}"#, quote(name))
}

fn record(name: &str, namespace: &str, fields: &[String]) -> String {
    let namespace =
        if namespace.is_empty() { String::new() } else { format!(r#","namespace":{}"#, quote(namespace)) };
    format!(r#"{{"type":"record","name":{}{namespace},"fields":[{}]}}"#, quote(name), fields.join(","))
}

fn published(compact: &str) -> Schema {
    let text = pretty::as_avro(compact);
    Schema { hash: Some(hash_code(&text)), text, extension: "avsc" }
}

/// Java's `String.hashCode`.
fn hash_code(text: &str) -> i32 {
    text.encode_utf16().fold(0, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()))
}

fn fingerprint(schema: &apache_avro::Schema) -> i64 {
    schema.fingerprint::<Rabin>().bytes.try_into().map_or(0, i64::from_le_bytes)
}
