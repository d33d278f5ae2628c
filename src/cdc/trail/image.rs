//! The columns of a row, before or after a change.

use super::bytes::Cursor;
use super::record::{NOT_COLUMNS, Record};
use crate::cdc::digits::push_padded;
use crate::cdc::{Cell, ColumnType, Table};
use crate::java::{Charset, OnBadBytes};

pub const NULL: u16 = 0xffff;

impl Record<'_> {
    /// Returns a cell for each column of the table. `charset` overrides the table's.
    pub fn decode<'a>(
        &self,
        image: &'a [u8],
        table: &Table,
        charset: Option<Charset>,
    ) -> Result<Vec<Cell<'a>>, String> {
        let charset = charset.or(table.charset).unwrap_or(Charset::UTF_8);
        let mut image = self.order.read(image);
        let mut cells = vec![Cell::Missing; table.columns.len()];
        while !image.rest.is_empty() {
            let (index, mut value) = image.u16().map(usize::from).zip(image.sized()).ok_or(NOT_COLUMNS)?;
            let indicator =
                value.u16().filter(|indicator| [0, NULL].contains(indicator)).ok_or(NOT_COLUMNS)?;
            let Some(column) = table.columns.get(index) else {
                return Err(format!(
                    "the row has a column {index}, which the definition of {} lacks",
                    table.name
                ));
            };
            cells[index] = match indicator {
                NULL => Cell::Null,
                _ => cell(column.kind, value, charset)
                    .map_err(|cause| format!("the column {} of {} {cause}", column.name, table.name))?,
            };
        }
        Ok(cells)
    }
}

fn cell(kind: ColumnType, mut value: Cursor, charset: Charset) -> Result<Cell, String> {
    const MISFIT: &str = "has a value that does not fit its definition";
    let bytes = match kind {
        ColumnType::Text { varying: true } | ColumnType::Binary { varying: true } | ColumnType::Number(_) => {
            value.sized().ok_or(MISFIT)?.rest
        }
        _ => value.rest,
    };
    let ascii = |is_valid: fn(&str) -> bool| {
        str::from_utf8(bytes).ok().map(str::trim_ascii).filter(|text| is_valid(text))
    };
    Ok(match kind {
        ColumnType::Text { .. } => Cell::Text(charset.decode(bytes, OnBadBytes::Fail).map_err(|_| {
            format!(
                "holds text that is not {}; name the source's character set with SOURCECHARSET",
                charset.name()
            )
        })?),
        ColumnType::Binary { .. } => Cell::Bytes(bytes),
        ColumnType::Number(_) => Cell::Number(ascii(is_number).ok_or(MISFIT)?.into()),
        ColumnType::DateTime => Cell::DateTime(
            ascii(|text| text.bytes().all(|byte| (b' '..=b'~').contains(&byte))).ok_or(MISFIT)?,
        ),
        // These are big-endian whatever the trail is.
        ColumnType::Integer { bytes: width, signed, scale } if bytes.len() == usize::from(width) => {
            let sign = if signed && bytes[0] >= 0x80 { -1 } else { 0 };
            let number = bytes.iter().fold(sign, |number, &byte| number << 8 | i64::from(byte));
            Cell::Number(scaled(number, scale.into()).into())
        }
        ColumnType::Integer { .. } => return Err(MISFIT.into()),
        ColumnType::Unknown { code, sub_type } => {
            return Err(format!("has the data type {code} with the sub-type {sub_type}, which is not known"));
        }
    })
}

fn is_number(text: &str) -> bool {
    fn unsigned(text: &str) -> &str {
        text.strip_prefix(['+', '-']).unwrap_or(text)
    }
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let mantissa = unsigned(mantissa);
    let exponent = unsigned(exponent);
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    [whole, fraction, exponent].iter().all(|part| part.bytes().all(|byte| byte.is_ascii_digit()))
        && whole.len() + fraction.len() > 0
        && (1..=3).contains(&exponent.len())
}

fn scaled(number: i64, scale: usize) -> String {
    // Room for a sign, a point and the 19 digits of any such number.
    let mut text = String::with_capacity(scale + 21);
    if number < 0 {
        text.push('-');
    }
    push_padded(&mut text, number.unsigned_abs(), scale + 1);
    if scale > 0 {
        text.insert(text.len() - scale, '.');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scaled_numbers_keep_every_digit() {
        let texts = [(1250, 2), (-5, 3), (0, 1), (i64::MIN, 2)].map(|(number, scale)| scaled(number, scale));
        assert_eq!(texts, ["12.50", "-0.005", "0.0", "-92233720368547758.08"]);
        assert_eq!([0, -7, 120].map(|number| scaled(number, 0)), ["0", "-7", "120"]);
    }

    #[test]
    fn only_decimal_text_is_a_number() {
        assert!(["1", "-.5", "+5.", "1.5E+130"].into_iter().all(is_number));
        assert!(!["", "-", ".", "1e", "1,5", "NaN", "1e9999", "1}"].into_iter().any(is_number));
    }
}
