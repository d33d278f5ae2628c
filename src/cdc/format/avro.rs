//! `avro_row` and `avro_op`. A message is one bare datum.

use std::collections::BTreeMap;
use std::sync::Arc;

use apache_avro::BigDecimal;
use apache_avro::rabin::Rabin;

use super::formatter::{Formatter, Operation, Schema, TableFormat};
use super::meta::{Keyword, MetaColumn, MetaType, MetaValue};
use super::pretty::{self, quote};
use super::settings::Common;
use super::style::{Style, as_utc};
use crate::cdc::{Cell, Column, ColumnType, Table};
use crate::config::{key, settings};
use crate::format::avro::{put_blocks, put_bytes, put_long};

/// The digits that a double always keeps.
const DOUBLE_DIGITS: u32 = 15;
/// The digits before the point that Oracle's `NUMBER` can have.
const NUMBER_DIGITS: u16 = 126;
const LONG_DIGITS: u16 = 19;

settings! {
    pub struct Settings {
        /// For Avro, as is the rest of `format`: wraps each datum in a record that names its table and schema.
        wrap: bool = key("format.wrapMessageInGenericAvroMessage").default("false"),
        /// The wrapper has the schema's fingerprint, and not its hash code.
        fingerprint: bool = key("format.genericWrapperUseFingerprint").default("true"),
        /// Gives `avro_row` the `_isMissing` fields that `avro_op` has.
        is_missing: bool = key("format.includeIsMissingFields").default("false"),
        /// A number that a double could round is a string.
        large_as_strings: bool = key("format.mapLargeNumbersAsStrings").default("false"),
        /// A number that is not a `long` is a `decimal`.
        decimals: bool = key("format.enableDecimalLogicalType").default("false"),
        /// The scale of such a decimal, if its column has none.
        number_scale: u16 = key("format.oracleNumberScale").default("38"),
        /// With decimals, a column that has no scale is a string.
        numbers_as_strings: bool = key("format.mapOracleNumbersAsStrings").default("false"),
        /// Dates and times are `timestamp-micros`, read as UTC.
        timestamps: bool = key("format.enableTimestampLogicalType").default("false"),
    }
}

pub struct Avro {
    settings: Settings,
    is_row: bool,
    all_strings: bool,
    line_end: String,
    meta: Vec<MetaColumn>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum FieldType {
    String,
    Long,
    Double,
    Bytes,
    Decimal { precision: u32, scale: u16 },
    Timestamp,
}

impl Avro {
    pub fn new(settings: Settings, common: &Common) -> Self {
        let meta = common.meta_columns(|all| all.push(MetaColumn::new("primary_keys", Keyword::PrimaryKeys)));
        let line_end = common.line_end("");
        Self { settings, is_row: common.is_row(), all_strings: common.all_strings, line_end, meta }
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

    fn field_type(&self, column: &Column) -> FieldType {
        let Settings { decimals, number_scale, numbers_as_strings, .. } = self.settings;
        match column.kind {
            _ if self.all_strings => FieldType::String,
            ColumnType::Integer { scale: 0, .. } => FieldType::Long,
            ColumnType::Integer { scale, .. } if decimals => {
                FieldType::Decimal { precision: LONG_DIGITS.max(scale.into()).into(), scale: scale.into() }
            }
            ColumnType::Number if decimals && numbers_as_strings => FieldType::String,
            ColumnType::Number if decimals => FieldType::Decimal {
                precision: u32::from(NUMBER_DIGITS) + u32::from(number_scale),
                scale: number_scale,
            },
            _ if self.settings.large_as_strings && is_large(column) => FieldType::String,
            ColumnType::Integer { .. } | ColumnType::Number => FieldType::Double,
            ColumnType::Binary { .. } => FieldType::Bytes,
            ColumnType::DateTime if self.settings.timestamps => FieldType::Timestamp,
            _ => FieldType::String,
        }
    }

    fn schema(&self, table: &Table, types: &[FieldType]) -> Schema {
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
        for (Column { name, .. }, kind) in table.columns.iter().zip(types) {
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
    fn write(&self, types: &[FieldType], operation: &Operation, out: &mut Vec<u8>) -> Result<(), String> {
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
        types: &[FieldType],
        operation: &Operation,
        image: Option<&[Cell]>,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        for (index, kind) in types.iter().enumerate() {
            let cell = image.map_or(&Cell::Missing, |cells| &cells[index]);
            let has_value = !matches!(cell, Cell::Missing | Cell::Null);
            put_long(out, has_value.into());
            if has_value && kind.put(out, cell, operation.style).is_none() {
                let name = &operation.table.columns[index].name;
                let schema = kind.schema();
                let table = operation.name;
                return Err(format!(
                    "the column {name} of {table} has a value that Avro's {schema} cannot hold"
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
        let types: Vec<_> = table.columns.iter().map(|column| self.field_type(column)).collect();
        let schema = self.schema(table, &types);
        let parsed = apache_avro::Schema::parse_str(&schema.text).map_err(|error| {
            format!("{name} has no Avro schema: {error}; `gg.schemareplaceregex` can change a name")
        })?;
        // An `int` is encoded as a `long` is.
        let identity =
            if self.settings.fingerprint { fingerprint(&parsed) } else { hash_code(&schema.text).into() };
        let mut warnings = Vec::new();
        for (column, kind) in table.columns.iter().zip(&types) {
            if *kind == FieldType::Double && is_large(column) {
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
}

impl FieldType {
    fn schema(self) -> String {
        match self {
            Self::String => quote("string"),
            Self::Long => quote("long"),
            Self::Double => quote("double"),
            Self::Bytes => quote("bytes"),
            Self::Decimal { precision, scale } => {
                format!(
                    r#"{{"type":"bytes","logicalType":"decimal","precision":{precision},"scale":{scale}}}"#
                )
            }
            Self::Timestamp => r#"{"type":"long","logicalType":"timestamp-micros"}"#.into(),
        }
    }

    /// Returns `None` if the type cannot hold the value.
    fn put(self, out: &mut Vec<u8>, cell: &Cell, style: &Style) -> Option<()> {
        match (self, cell) {
            (Self::String, _) => put_bytes(out, style.text(cell)?.as_bytes()),
            (Self::Long, Cell::Number(digits)) => put_long(out, digits.parse().ok()?),
            (Self::Double, Cell::Number(digits)) => out.extend(digits.parse::<f64>().ok()?.to_le_bytes()),
            (Self::Decimal { scale, .. }, Cell::Number(digits)) => {
                let number: BigDecimal = digits.parse().ok()?;
                let scaled = Some(number.with_scale(scale.into())).filter(|scaled| *scaled == number)?;
                put_bytes(out, &scaled.into_bigint_and_exponent().0.to_signed_bytes_be());
            }
            (Self::Bytes, Cell::Bytes(bytes)) => put_bytes(out, bytes),
            (Self::Timestamp, Cell::DateTime(text)) => put_long(out, as_utc(text)?.as_microsecond()),
            _ => return None,
        }
        Some(())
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

/// Whether a double could round its values. The length counts a sign and a point.
fn is_large(column: &Column) -> bool {
    matches!(column.kind, ColumnType::Number | ColumnType::Integer { .. })
        && column.length > DOUBLE_DIGITS + 2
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
