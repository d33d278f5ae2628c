//! The Avro type of a column, and its values in that type.

use jiff::civil::{DateTime, date};

use super::exact::{DOUBLE_DIGITS, put_decimal, survives_as_double};
use super::pretty::quote;
use super::settings::InexactValues;
use super::style::{Style, civil_time};
use crate::cdc::{Cell, Column, ColumnType, NumberType};
use crate::config::{key, settings};
use crate::format::avro::{put_bytes, put_long};

/// The digits before the point that Oracle's `NUMBER` can have.
const NUMBER_DIGITS: u32 = 126;
const LONG_DIGITS: u8 = 19;
const EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);

settings! {
    pub struct Mapping {
        /// A number that a double could round is a string.
        large_as_strings: bool = key("format.mapLargeNumbersAsStrings").default("false"),
        /// A number that is not a `long` is a `decimal`. The default is true for flumen's own loads, and false for other trails.
        decimals: Option<bool> = key("format.enableDecimalLogicalType"),
        /// The scale of such a decimal, if its column has none.
        number_scale: u16 = key("format.oracleNumberScale").default("38"),
        /// With `format.enableDecimalLogicalType` set, a number that the trail holds as text is a string.
        numbers_as_strings: bool = key("format.mapOracleNumbersAsStrings").default("false"),
        /// A load's numbers keep the precision and scale of their columns. With `false` they count as Oracle's `NUMBER`.
        uses_declared_types: bool = key("format.useDeclaredNumberTypes").default("true"),
        /// Dates and times are `timestamp-micros`, read as UTC.
        timestamps: bool = key("format.enableTimestampLogicalType").default("false"),
    }
}

impl Mapping {
    pub fn field_type(&self, column: &Column) -> FieldType {
        let asks_for_decimals = self.decimals == Some(true);
        let number = match column.kind {
            ColumnType::Integer { scale: 0, .. } => return FieldType::Long,
            ColumnType::Integer { scale, .. } if asks_for_decimals => {
                return FieldType::Decimal { precision: LONG_DIGITS.max(scale).into(), scale: scale.into() };
            }
            ColumnType::Number(declared) if self.uses_declared_types => declared,
            ColumnType::Integer { .. } | ColumnType::Number(_) => NumberType::Any,
            ColumnType::Binary { .. } => return FieldType::Bytes,
            ColumnType::DateTime if self.timestamps => return FieldType::Timestamp,
            _ => return FieldType::String,
        };
        let is_string = if asks_for_decimals {
            self.numbers_as_strings
        } else {
            self.large_as_strings && is_large(column)
        };
        match number {
            _ if is_string => FieldType::String,
            NumberType::Long => FieldType::Long,
            NumberType::Decimal { precision, scale } if self.decimals != Some(false) => {
                FieldType::Decimal { precision: precision.into(), scale: scale.into() }
            }
            NumberType::Any if asks_for_decimals => FieldType::Decimal {
                precision: NUMBER_DIGITS + u32::from(self.number_scale),
                scale: self.number_scale,
            },
            _ => FieldType::Double,
        }
    }
}

/// Whether a double could round its values. The length counts a sign and a point.
pub fn is_large(column: &Column) -> bool {
    matches!(column.kind, ColumnType::Number(_) | ColumnType::Integer { .. })
        && column.length > DOUBLE_DIGITS + 2
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FieldType {
    String,
    Long,
    Double,
    Bytes,
    Decimal { precision: u32, scale: u16 },
    Timestamp,
}

impl FieldType {
    pub fn schema(self) -> String {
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
}

pub struct Field {
    pub kind: FieldType,
    refuses_inexact: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Refusal {
    /// The type has no such value.
    Misfit,
    /// It has one that is near.
    Inexact,
}

impl Field {
    pub fn new(kind: FieldType, column: &Column, inexact_values: InexactValues) -> Self {
        let was_a_double = column.kind == ColumnType::Number(NumberType::Float);
        Self { kind, refuses_inexact: inexact_values == InexactValues::Stop && !was_a_double }
    }

    pub fn put(&self, out: &mut Vec<u8>, cell: &Cell, style: &Style) -> Result<(), Refusal> {
        use Refusal::*;
        match (self.kind, cell) {
            (FieldType::String, _) => put_bytes(out, style.text(cell).ok_or(Misfit)?.as_bytes()),
            (FieldType::Long, Cell::Number(digits)) => put_long(out, digits.parse().map_err(|_| Misfit)?),
            (FieldType::Double, Cell::Number(digits)) => {
                let double: f64 = digits.parse().map_err(|_| Misfit)?;
                if self.refuses_inexact && !survives_as_double(digits, double) {
                    return Err(Inexact);
                }
                out.extend(double.to_le_bytes());
            }
            (FieldType::Decimal { precision, scale }, Cell::Number(digits)) => {
                put_decimal(out, digits, precision, scale).ok_or(Misfit)?
            }
            (FieldType::Bytes, Cell::Bytes(bytes)) => put_bytes(out, bytes),
            (FieldType::Timestamp, Cell::DateTime(text)) => {
                // Not by way of an instant, which cannot be 9999-12-31, the usual date for "never".
                let time = civil_time(text).ok_or(Misfit)?;
                if self.refuses_inexact && time.nanosecond() != 0 {
                    return Err(Inexact);
                }
                put_long(out, time.duration_since(EPOCH).as_nanos().div_euclid(1000) as i64);
            }
            _ => return Err(Misfit),
        }
        Ok(())
    }

    /// Continues "a value that ...".
    pub fn explain(&self, refusal: Refusal, column: &Column) -> String {
        let remedy = match self.kind {
            FieldType::Double if is_large(column) => {
                "set `format.enableDecimalLogicalType` or `format.mapLargeNumbersAsStrings` to `true`"
            }
            FieldType::Double => "set `format.enableDecimalLogicalType` to `true`",
            FieldType::Decimal { .. } if column.kind == ColumnType::Number(NumberType::Any) => {
                "raise `format.oracleNumberScale`, or set `format.mapOracleNumbersAsStrings` to `true`"
            }
            FieldType::Timestamp => "set `format.enableTimestampLogicalType` to `false`",
            _ => "set `format.treatAllColumnsAsStrings` to `true`",
        };
        let schema = self.kind.schema();
        match refusal {
            Refusal::Misfit => format!("Avro's {schema} cannot hold; {remedy}"),
            Refusal::Inexact => format!(
                "Avro's {schema} would change; {remedy} to keep it, or `format.inexactValueHandling` to `write` to round it"
            ),
        }
    }
}
