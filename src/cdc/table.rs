//! The definition of a table, without which its rows cannot be decoded.

use std::fmt;

use crate::java::Charset;

/// `SCHEMA.TABLE`, or `CATALOG.SCHEMA.TABLE`. Never empty.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TableName(Vec<String>);

impl TableName {
    /// With no part, the name is one empty part.
    pub fn new(parts: impl IntoIterator<Item = String>) -> Self {
        let parts = Vec::from_iter(parts);
        Self(if parts.is_empty() { vec![String::new()] } else { parts })
    }

    pub fn parse(text: &str) -> Self {
        Self(split_name(text).map(|part| unquoted(part).unwrap_or_else(|| part.to_owned())).collect())
    }

    pub fn parts(&self) -> &[String] {
        &self.0
    }

    pub fn table(&self) -> &str {
        self.part_from_end(0)
    }

    pub fn schema(&self) -> &str {
        self.part_from_end(1)
    }

    /// Empty if the name has no such part.
    pub fn part_from_end(&self, index: usize) -> &str {
        self.0.iter().rev().nth(index).map_or("", String::as_str)
    }

    /// All but the last part.
    pub fn namespace(&self) -> String {
        self.0[..self.0.len() - 1].join(".")
    }

    /// As [`Self::parse`] reads it back.
    pub fn quoted(&self) -> String {
        self.0.iter().map(|part| quoted(part)).collect::<Vec<_>>().join(".")
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("."))
    }
}

/// Splits at the dots that are outside double quotes.
pub fn split_name(text: &str) -> impl Iterator<Item = &str> {
    let mut is_quoted = false;
    text.split(move |c| {
        is_quoted ^= c == '"';
        c == '.' && !is_quoted
    })
}

/// Returns `None` unless the name is in double quotes.
pub fn unquoted(name: &str) -> Option<String> {
    Some(name.strip_prefix('"')?.strip_suffix('"')?.replace("\"\"", "\""))
}

/// In double quotes only where that is needed.
pub fn quoted(name: &str) -> String {
    match name.contains(|c: char| c.is_whitespace() || ".\"*".contains(c)) {
        true => format!("\"{}\"", name.replace('"', "\"\"")),
        false => name.to_owned(),
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Table {
    pub name: TableName,
    pub columns: Vec<Column>,
    /// Of its text, if the definition tells.
    pub charset: Option<Charset>,
}

impl Table {
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().filter(|column| column.is_key).map(|column| column.name.as_str())
    }

    /// By the exact name first, and then without regard to case.
    pub fn column(&self, name: &str) -> Option<usize> {
        let exact = self.columns.iter().position(|column| column.name == name);
        exact.or_else(|| self.columns.iter().position(|column| column.name.eq_ignore_ascii_case(name)))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    pub kind: ColumnType,
    /// The most characters or digits.
    pub length: u32,
    pub is_key: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnType {
    /// A value that is `varying` begins with its own length.
    Text {
        varying: bool,
    },
    Binary {
        varying: bool,
    },
    /// A decimal number held as text.
    Number(NumberType),
    /// Stands for its value divided by ten to the power of `scale`.
    Integer {
        bytes: u8,
        signed: bool,
        scale: u8,
    },
    DateTime,
    /// Only a value of it that must be delivered stops the reader.
    Unknown {
        code: u16,
        sub_type: u16,
    },
}

/// What a column of numbers is declared as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NumberType {
    /// Oracle's unconstrained `NUMBER`. Only flumen's own loads tell more than this.
    Any,
    Decimal {
        precision: u8,
        scale: u8,
    },
    /// A whole number that 64 bits with a sign hold.
    Long,
    /// Binary floating point, with the fewest digits that tell it from its neighbours.
    Float,
}

const MAX_SCALE: u16 = 127;

impl ColumnType {
    /// From the codes that a trail and a DEFGEN file share.
    pub fn from_codes(code: u16, sub_type: u16, scale: u16) -> Self {
        let integer = |bytes, signed| Self::Integer { bytes, signed, scale: scale as u8 };
        match (code, sub_type, scale) {
            (0 | 1 | 64 | 65, 0 | 4 | 5, _) => Self::Text { varying: code >= 64 },
            (0 | 64, 1, _) => Self::Binary { varying: code == 64 },
            (64, 2, _) => Self::Number(NumberType::Any),
            (130 | 131, _, ..=MAX_SCALE) => integer(2, code == 130),
            (132 | 133, _, ..=MAX_SCALE) => integer(4, code == 132),
            (134, _, ..=MAX_SCALE) => integer(8, true),
            (192, ..) => Self::DateTime,
            _ => Self::Unknown { code, sub_type },
        }
    }

    /// The data type, the sub-type and the scale.
    pub fn codes(self) -> (u16, u16, u16) {
        match self {
            Self::Text { varying } => (64 * u16::from(varying), 0, 0),
            Self::Binary { varying } => (64 * u16::from(varying), 1, 0),
            Self::Number(_) => (64, 2, 0),
            Self::Integer { bytes, signed, scale } => {
                (128 + 2 * bytes.ilog2() as u16 + u16::from(!signed), 3, scale.into())
            }
            Self::DateTime => (192, 0, 0),
            Self::Unknown { code, sub_type } => (code, sub_type, 0),
        }
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text { .. } => f.write_str("text"),
            Self::Binary { .. } => f.write_str("binary"),
            Self::Number(NumberType::Any) => f.write_str("number"),
            Self::Number(NumberType::Decimal { precision, scale }) => {
                write!(f, "decimal({precision},{scale})")
            }
            Self::Number(NumberType::Float) => f.write_str("floating point"),
            Self::Number(NumberType::Long) | Self::Integer { scale: 0, .. } => f.write_str("integer"),
            Self::Integer { scale, .. } => write!(f, "number of scale {scale}"),
            Self::DateTime => f.write_str("date and time"),
            Self::Unknown { code, sub_type } => write!(f, "unknown type {code}, sub-type {sub_type}"),
        }
    }
}
