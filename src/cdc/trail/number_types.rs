//! The token in which a load states what its columns of numbers are declared as. GoldenGate's definitions have no
//! known place for that, and a reader skips a token that it does not know.

use super::bytes::Cursor;
use crate::cdc::{Column, ColumnType, NumberType};

/// Among the tokens of a table's definition.
pub const TOKEN: u8 = b'f';
/// Tells it from any token of that id in GoldenGate's own trails.
const SIGNATURE: &[u8] = b"flumen";
const VERSION: u8 = 1;

/// The token's value: the signature, the version, and three bytes for each column of numbers held as text.
pub fn write(columns: &[Column]) -> Vec<u8> {
    let mut value = [SIGNATURE, &[VERSION]].concat();
    for column in columns {
        if let ColumnType::Number(declared) = column.kind {
            value.extend(match declared {
                NumberType::Any => [0, 0, 0],
                NumberType::Decimal { precision, scale } => [1, precision, scale],
                NumberType::Long => [2, 0, 0],
                NumberType::Float => [3, 0, 0],
            });
        }
    }
    value
}

/// Fills in what the definition's token states, if it has one. An error continues "the definition ...".
pub fn read(definition: Cursor, columns: &mut [Column]) -> Result<(), String> {
    const DAMAGED: &str = "has damaged types of numbers";
    let Some(value) = definition.find(TOKEN).and_then(|value| value.rest.strip_prefix(SIGNATURE)) else {
        return Ok(());
    };
    let mut entries = match value.split_first().ok_or(DAMAGED)? {
        (&VERSION, entries) => entries.chunks(3),
        (version, _) => return Err(format!("is of version {version}, which a newer flumen wrote")),
    };
    for column in columns {
        if let ColumnType::Number(declared) = &mut column.kind {
            *declared = match entries.next() {
                Some([0, 0, 0]) => NumberType::Any,
                Some(&[1, precision, scale]) if precision >= scale.max(1) => {
                    NumberType::Decimal { precision, scale }
                }
                Some([2, 0, 0]) => NumberType::Long,
                Some([3, 0, 0]) => NumberType::Float,
                _ => return Err(DAMAGED.into()),
            };
        }
    }
    if entries.next().is_some() { Err(DAMAGED.into()) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::bytes::ByteOrder;
    use super::*;

    const DECLARED: [NumberType; 4] = [
        NumberType::Float,
        NumberType::Any,
        NumberType::Decimal { precision: 12, scale: 2 },
        NumberType::Long,
    ];

    fn columns(types: [NumberType; 4]) -> Vec<Column> {
        let kinds = [ColumnType::DateTime].into_iter().chain(types.map(ColumnType::Number));
        kinds.map(|kind| Column { name: String::new(), kind, length: 0, is_key: false }).collect()
    }

    fn read_back(value: &[u8]) -> Result<Vec<Column>, String> {
        let token = [&[TOKEN, 0], &(value.len() as u16).to_be_bytes(), value].concat();
        let mut read_columns = columns([NumberType::Any; 4]);
        read(ByteOrder::Big.read(&token), &mut read_columns).map(|()| read_columns)
    }

    #[test]
    fn a_newer_version_is_refused_and_anothers_token_is_passed_over() {
        assert_eq!(read_back(&write(&columns(DECLARED))), Ok(columns(DECLARED)));
        assert!(read_back(b"flumen\x02").unwrap_err().contains("version 2"));
        assert!(read_back(b"flumen\x01").unwrap_err().contains("damaged"));
        assert_eq!(read_back(b"other"), Ok(columns([NumberType::Any; 4])));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(128))]

        #[test]
        fn damage_is_no_panic(seed: u64) {
            let _ = read_back(&crate::testing::damaged(&write(&columns(DECLARED)), seed));
        }
    }
}
