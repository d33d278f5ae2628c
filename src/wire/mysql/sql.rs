//! Names and values as SQL text.

use std::fmt;
use std::sync::LazyLock;

use regex::Regex;

use crate::config::Value;

/// An identifier, whatever it holds.
pub fn quote(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// Appends a string literal, for a connection in `utf8mb4`. What a backslash means depends on
/// `sql_mode`, so a value with one is written in hex. Bytes that are not UTF-8 are a binary string.
pub fn put_literal(sql: &mut Vec<u8>, value: &[u8]) {
    let is_text = str::from_utf8(value).is_ok();
    if is_text && memchr::memchr2(b'\\', 0, value).is_none() {
        sql.push(b'\'');
        let mut from = 0;
        // Each quote ends one piece and begins the next, which doubles it.
        for at in memchr::memchr_iter(b'\'', value) {
            sql.extend_from_slice(&value[from..=at]);
            from = at;
        }
        sql.extend_from_slice(&value[from..]);
    } else {
        sql.extend_from_slice(if is_text { b"_utf8mb4 x'" } else { b"_binary x'" });
        put_hex(sql, value);
    }
    sql.push(b'\'');
}

/// Appends two digits for each byte.
pub fn put_hex(sql: &mut Vec<u8>, value: &[u8]) {
    const DIGITS: &[u8; 16] = b"0123456789abcdef";
    sql.extend(value.iter().flat_map(|byte| [byte >> 4, byte & 15]).map(|half| DIGITS[usize::from(half)]));
}

/// `table` or `database.table`, with or without backticks. Any other text is a table's name as it stands.
#[derive(Clone, Debug, PartialEq)]
pub struct TableName {
    pub database: Option<String>,
    pub table: String,
}

impl Value for TableName {
    fn parse(text: &str) -> Result<Self, String> {
        static PARTS: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^(?:([\w$]+|`(?:[^`]|``)+`)\.)?([\w$]+|`(?:[^`]|``)+`)$").expect("a valid pattern")
        });
        let bare = |part: regex::Match| {
            let quoted = part.as_str().strip_prefix('`').and_then(|rest| rest.strip_suffix('`'));
            quoted.unwrap_or(part.as_str()).replace("``", "`")
        };
        let [database, table] =
            PARTS.captures(text).map_or([None, None], |parts| [1, 2].map(|group| parts.get(group).map(bare)));
        Ok(Self { database, table: table.unwrap_or_else(|| text.to_owned()) })
    }
}

/// Prints as SQL.
impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.database.iter().try_for_each(|database| write!(f, "{}.", quote(database)))?;
        f.write_str(&quote(&self.table))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_stay_text() {
        let literal = |value: &[u8]| {
            let mut sql = Vec::new();
            put_literal(&mut sql, value);
            String::from_utf8(sql).unwrap()
        };
        let values: [&[u8]; 5] = [b"", "'it''s 中'".as_bytes(), b"\\'", b"a\0", b"\xbf'"];
        assert_eq!(
            values.map(literal),
            ["''", "'''it''''s 中'''", "_utf8mb4 x'5c27'", "_utf8mb4 x'6100'", "_binary x'bf27'"]
        );
    }

    #[test]
    fn table_names_stay_names() {
        let names = ["logs", "db.logs", "`a.b`", "`d``b`.`order`", "t` (a) VALUES (1); --"];
        assert_eq!(
            names.map(|name| TableName::parse(name).unwrap().to_string()),
            ["`logs`", "`db`.`logs`", "`a.b`", "`d``b`.`order`", "`t`` (a) VALUES (1); --`"]
        );
    }
}
