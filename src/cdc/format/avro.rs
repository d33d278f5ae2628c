//! `avro_row` and `avro_op`. A message is one bare datum.

use std::sync::Arc;

use apache_avro::rabin::Rabin;
use apache_avro::types::Value;
use apache_avro::writer::datum::GenericDatumWriter;
use apache_avro::{AvroResult, BigDecimal, Decimal};

use super::meta::{Choice, Fact, FactType, Keyword, MetaColumn};
use super::pretty::{self, quote};
use super::style::as_utc;
use super::{Formatter, Operation, Schema, SharedFormatSettings, TableFormat};
use crate::cdc::{Cell, Column, ColumnType, Table};
use crate::config::{key, settings};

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

/// What the messages of one table are written with.
struct Schemas {
    types: Vec<FieldType>,
    table: apache_avro::Schema,
    /// With the field that identifies the table's schema.
    wrapper: Option<(apache_avro::Schema, (&'static str, Value))>,
}

impl Avro {
    pub(super) fn new(
        settings: Settings,
        is_row: bool,
        particular: &SharedFormatSettings,
        meta: &Choice,
    ) -> Self {
        let meta = meta.or_else(|columns| {
            columns.push(MetaColumn::new("primary_keys", Keyword::PrimaryKeys));
            columns
                .push(meta.tokens_column().unwrap_or_else(|| MetaColumn::new("tokens", Keyword::NoTokens)));
        });
        let line_end = particular.line_delimiter.clone().unwrap_or_default().0;
        Self { settings, is_row, all_strings: particular.all_strings, line_end, meta }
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
            let rest = match column.fact_type() {
                FactType::Text => r#""string""#,
                FactType::Number => r#""long""#,
                FactType::Flag => r#""boolean""#,
                FactType::Names => r#"{"type":"array","items":"string"}"#,
                FactType::Tokens => r#"{"type":"map","values":"string"},"default":{}"#,
            };
            field(&column.name, rest)
        }));
        let optional =
            |name: &str, schema: &str| field(name, &format!(r#"["null",{schema}],"default":null"#));
        let mut columns = Vec::new();
        for (Column { name, .. }, kind) in table.columns.iter().zip(types) {
            columns.push(optional(name, &kind.schema()));
            columns.extend(
                self.has_missing_fields().then(|| field(&format!("{name}_isMissing"), r#""boolean""#)),
            );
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

    fn write(&self, schemas: &Schemas, operation: &Operation, out: &mut Vec<u8>) -> Result<(), String> {
        let mut fields = Vec::from_iter(self.meta.iter().map(|column| {
            let value = match column.fact(operation) {
                Fact::Text(text) => Value::String(text.into()),
                Fact::Number(number) => Value::Long(number),
                Fact::Flag(flag) => Value::Boolean(flag),
                Fact::Names(names) => Value::Array(names.into_iter().map(Value::from).collect()),
                Fact::Tokens(all) => Value::Map(
                    all.into_iter().map(|(name, value)| (name.into(), Value::String(value.into()))).collect(),
                ),
            };
            (column.name.clone(), value)
        }));
        if self.is_row {
            fields.extend(self.columns(&schemas.types, operation, operation.row())?);
        } else {
            for (name, image) in [("before", operation.before), ("after", operation.after)] {
                let columns = image.map(|_| self.columns(&schemas.types, operation, image)).transpose()?;
                fields.push((name.into(), union(columns.map(Value::Record))));
            }
        }
        let mut datum = encode(&schemas.table, fields);
        if let Some((wrapper, identity)) = &schemas.wrapper {
            datum = datum.and_then(|payload| {
                let fields = [
                    ("table_name", operation.name.into()),
                    identity.clone(),
                    ("payload", Value::Bytes(payload)),
                ];
                encode(wrapper, fields.map(|(name, value)| (name.to_owned(), value)).into())
            });
        }
        out.extend(datum.map_err(|error| error.to_string())?);
        out.extend_from_slice(self.line_end.as_bytes());
        Ok(())
    }

    fn columns(
        &self,
        types: &[FieldType],
        operation: &Operation,
        image: Option<&[Cell]>,
    ) -> Result<Vec<(String, Value)>, String> {
        let mut fields = Vec::new();
        for (index, (Column { name, .. }, kind)) in operation.table.columns.iter().zip(types).enumerate() {
            let cell = image.map_or(&Cell::Missing, |cells| &cells[index]);
            let value = match (kind, cell) {
                (_, Cell::Missing | Cell::Null) => None,
                (FieldType::String, _) => operation.style.text(cell).map(|text| Value::String(text.into())),
                _ => Some(kind.value(cell).ok_or_else(|| {
                    let schema = kind.schema();
                    format!(
                        "the column {name} of {} has a value that Avro's {schema} cannot hold",
                        operation.name
                    )
                })?),
            };
            fields.push((name.clone(), union(value)));
            fields.extend(
                self.has_missing_fields()
                    .then(|| (format!("{name}_isMissing"), Value::Boolean(*cell == Cell::Missing))),
            );
        }
        Ok(fields)
    }
}

impl Formatter for Avro {
    fn layout(self: Arc<Self>, table: &Table) -> Result<TableFormat, String> {
        let types: Vec<_> = table.columns.iter().map(|column| self.field_type(column)).collect();
        let schema = self.schema(table, &types);
        let parse = |schema: &Schema| {
            apache_avro::Schema::parse_str(&schema.text).map_err(|error| {
                format!(
                    "{} has no Avro schema: {error}; `gg.schemareplaceregex` can change a name",
                    table.name
                )
            })
        };
        let parsed = parse(&schema)?;
        let identity = match self.settings.fingerprint {
            true => ("schema_fingerprint", Value::Long(fingerprint(&parsed))),
            false => ("schema_hash", Value::Int(hash_code(&schema.text))),
        };
        let wrapper =
            self.wrapper_schema().as_ref().map(parse).transpose()?.map(|wrapper| (wrapper, identity));
        let rounded = table
            .columns
            .iter()
            .zip(&types)
            .filter(|(column, kind)| **kind == FieldType::Double && is_large(column));
        let warnings = Vec::from_iter(rounded.map(|(Column { name, .. }, _)| {
            format!(
                "writes {name} of {} as a double, which keeps {DOUBLE_DIGITS} digits; `format.mapLargeNumbersAsStrings` keeps all",
                table.name
            )
        }));
        let schemas = Schemas { types, table: parsed, wrapper };
        Ok(TableFormat {
            schema: Some(schema),
            warnings,
            ..TableFormat::new(move |operation, out| self.write(&schemas, operation, out))
        })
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

    fn value(self, cell: &Cell) -> Option<Value> {
        Some(match (self, cell) {
            (Self::Long, Cell::Number(digits)) => Value::Long(digits.parse().ok()?),
            (Self::Double, Cell::Number(digits)) => Value::Double(digits.parse().ok()?),
            (Self::Decimal { scale, .. }, Cell::Number(digits)) => {
                let number: BigDecimal = digits.parse().ok()?;
                let scaled = Some(number.with_scale(scale.into())).filter(|scaled| *scaled == number)?;
                Value::Decimal(Decimal::new(scaled.into_bigint_and_exponent().0.to_signed_bytes_be()).ok()?)
            }
            (Self::Bytes, Cell::Bytes(bytes)) => Value::Bytes(bytes.to_vec()),
            (Self::Timestamp, Cell::DateTime(text)) => Value::TimestampMicros(as_utc(text)?.as_microsecond()),
            _ => return None,
        })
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

fn union(value: Option<Value>) -> Value {
    Value::Union(value.is_some().into(), Box::new(value.unwrap_or(Value::Null)))
}

fn encode(schema: &apache_avro::Schema, fields: Vec<(String, Value)>) -> AvroResult<Vec<u8>> {
    GenericDatumWriter::builder(schema).validate(false).build()?.write_value_to_vec(Value::Record(fields))
}
