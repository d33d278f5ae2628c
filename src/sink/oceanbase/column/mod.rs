//! What a column can hold, and a value as SQL that stores just that value.
//!
//! Even a strict server rounds numbers and times, guesses at dates, and cuts blanks. Those values are
//! refused here. What a strict server does refuse, such as text that is too long, is left to it.

mod json;
mod labels;
mod number;
mod time;
mod zone;

#[cfg(test)]
mod tests;

use jiff::ZonedDateTime;

use self::labels::Labels;
use self::number::{Digits, Float};
pub use self::zone::{Zone, offset_text};
use crate::wire::mysql::{Engine, put_literal};

/// Why a column cannot hold a value, in words that follow "the value".
pub type Misfit = String;

#[derive(Clone, Debug, PartialEq)]
pub enum ColumnType {
    Integer {
        bits: u32,
        is_signed: bool,
    },
    Bit(u32),
    Decimal(Digits),
    /// The digits are those of `FLOAT(M,D)`.
    Float(Float, Option<Digits>),
    Year,
    Date,
    /// Each of these three has the digits that it keeps of a second's fraction.
    Time(u32),
    DateTime(u32),
    Timestamp(u32),
    Enum(Labels),
    Set(Labels),
    Char {
        chars: usize,
    },
    Varchar {
        chars: usize,
    },
    Text {
        bytes: usize,
        /// Whether its charset may take more bytes than UTF-8 does.
        is_wide: bool,
    },
    Binary {
        bytes: usize,
    },
    Blob,
    Json,
    /// What becomes of a value is up to the server.
    Other,
}

impl ColumnType {
    /// Takes a type in the server's words, such as `decimal(10,2) unsigned`.
    pub fn parse(declared: &str, collation: &str, engine: Engine) -> Self {
        let name = declared.split(['(', ' ']).next().unwrap_or_default().to_ascii_lowercase();
        let inside = declared.split_once('(').and_then(|(_, rest)| rest.rsplit_once(')'));
        let inside = inside.map_or("", |(inside, _)| inside);
        let mut sizes = inside.split(',').map(|size| size.trim().parse::<u32>().ok());
        let (size, scale) = (sizes.next().flatten(), sizes.next().flatten());
        let integer = |bits| Self::Integer { bits, is_signed: !declared.contains("unsigned") };
        let float_digits = size.zip(scale).map(|(precision, scale)| Digits { precision, scale });
        let is_wide = ["utf16", "utf32", "ucs2", "gb18030"].iter().any(|wide| collation.starts_with(wide));
        let fraction = size.unwrap_or(0).min(9);
        match name.as_str() {
            "tinyint" => integer(8),
            "smallint" => integer(16),
            "mediumint" => integer(24),
            "int" | "integer" => integer(32),
            "bigint" => integer(64),
            "bit" => Self::Bit(size.unwrap_or(1).min(64)),
            "decimal" | "numeric" | "number" => {
                Self::Decimal(Digits { precision: size.unwrap_or(10), scale: scale.unwrap_or(0) })
            }
            "float" => Self::Float(Float::Single, float_digits),
            "double" => Self::Float(Float::Double, float_digits),
            "year" => Self::Year,
            "date" => Self::Date,
            "time" => Self::Time(fraction),
            "datetime" => Self::DateTime(fraction),
            "timestamp" => Self::Timestamp(fraction),
            "enum" => Self::Enum(Labels::parse(inside, engine)),
            "set" => Self::Set(Labels::parse(inside, engine)),
            "char" => Self::Char { chars: size.unwrap_or(1) as usize },
            "varchar" => Self::Varchar { chars: size.unwrap_or(u32::MAX) as usize },
            "tinytext" => Self::Text { bytes: 0xff, is_wide },
            "text" => Self::Text { bytes: 0xffff, is_wide },
            "mediumtext" => Self::Text { bytes: 0xff_ffff, is_wide },
            "longtext" => Self::Text { bytes: 0xffff_ffff, is_wide },
            "binary" => Self::Binary { bytes: size.unwrap_or(1) as usize },
            "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob" => Self::Blob,
            "json" => Self::Json,
            _ => Self::Other,
        }
    }

    fn is_number(&self) -> bool {
        matches!(self, Self::Integer { .. } | Self::Bit(_) | Self::Decimal(_) | Self::Float(..))
    }

    pub fn is_number_or_time(&self) -> bool {
        self.is_number()
            || matches!(
                self,
                Self::Year | Self::Date | Self::Time(_) | Self::DateTime(_) | Self::Timestamp(_)
            )
    }

    /// Whether empty text can only mean that there is no value.
    pub fn has_no_empty_value(&self) -> bool {
        match self {
            Self::Enum(labels) => !labels.has(""),
            Self::Json => true,
            other => other.is_number_or_time(),
        }
    }

    /// Appends the value as SQL. After a failure, part of it may be there.
    pub fn put(&self, sql: &mut Vec<u8>, value: &[u8], zone: &Zone) -> Result<(), Misfit> {
        let text = || str::from_utf8(value).map_err(|_| "is not UTF-8; set serializer.charset");
        let trimmed = || match text()?.trim_ascii() {
            "" => Err("is empty"),
            trimmed => Ok(trimmed),
        };
        match self {
            Self::Integer { bits, is_signed } => {
                return number::put_integer(sql, trimmed()?, *bits, *is_signed);
            }
            Self::Bit(bits) => return number::put_bits(sql, trimmed()?, *bits),
            Self::Decimal(digits) => return number::put_decimal(sql, trimmed()?, *digits),
            Self::Float(float, digits) => return number::put_float(sql, trimmed()?, *float, *digits),
            Self::Year => return time::put_year(sql, trimmed()?),
            Self::Date => return time::put_date(sql, trimmed()?),
            Self::Time(digits) => return time::put_time(sql, trimmed()?, *digits),
            Self::DateTime(digits) => return time::put_datetime(sql, trimmed()?, *digits, zone),
            Self::Timestamp(digits) => return time::put_timestamp(sql, trimmed()?, *digits, zone),
            Self::Enum(labels) if !labels.has(text()?) => return Err("is not one of the labels".into()),
            Self::Set(labels) if !value.is_empty() && !text()?.split(',').all(|part| labels.has(part)) => {
                return Err("has a part that is not one of the labels".into());
            }
            Self::Char { .. } if text()?.ends_with(' ') => {
                return Err("ends in a blank, which CHAR does not keep".into());
            }
            Self::Char { chars } | Self::Varchar { chars } => {
                check_end(text()?, |text| text.chars().count() <= *chars)?
            }
            Self::Text { bytes, is_wide: false } => check_end(text()?, |text| text.len() <= *bytes)?,
            Self::Text { bytes, .. } => check_end(text()?, |text| text.chars().count() * 4 <= *bytes)?,
            Self::Binary { bytes } if value.len() < *bytes => {
                return Err(format!("is shorter than {bytes} bytes, and would be filled up with zeros"));
            }
            Self::Json => json::check(text()?)?,
            _ => {}
        }
        put_literal(sql, value);
        Ok(())
    }

    /// Appends JSON's `true` or `false`.
    pub fn put_truth(&self, sql: &mut Vec<u8>, truth: bool, zone: &Zone) -> Result<(), Misfit> {
        let is_number = self.is_number() || *self == Self::Other;
        let text = match (is_number, truth) {
            (true, true) => "1",
            (true, false) => "0",
            (false, true) => "true",
            (false, false) => "false",
        };
        self.put(sql, text.as_bytes(), zone)
    }

    /// The agent's time, as text of which the column can hold all.
    pub fn time_text(&self, now: &ZonedDateTime) -> String {
        let pattern = match self {
            Self::Year => "%Y",
            Self::Date => "%Y-%m-%d",
            Self::Time(_) => "%H:%M:%S",
            Self::Timestamp(_) => "%Y-%m-%d %H:%M:%S%:z",
            _ => "%Y-%m-%d %H:%M:%S",
        };
        now.strftime(pattern).to_string()
    }

    /// SQL for some value that the column can hold.
    pub fn any_value(&self) -> &'static str {
        match self {
            Self::Year => "2000",
            Self::Date | Self::DateTime(_) | Self::Timestamp(_) => "'2000-01-01'",
            Self::Bit(_) | Self::Enum(_) | Self::Set(_) => "1",
            // A generated column can read it as a number or as JSON.
            _ => "'1'",
        }
    }
}

/// A server refuses text that is too long, unless all that it has to cut is white space.
fn check_end(text: &str, fits: impl Fn(&str) -> bool) -> Result<(), Misfit> {
    if text.ends_with(char::is_whitespace) && !fits(text) {
        return Err("is too long".into());
    }
    Ok(())
}
