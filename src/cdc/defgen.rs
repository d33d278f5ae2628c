//! DEFGEN files, which define the tables of a trail that does not do so itself.

use std::fmt::Write;
use std::sync::{Arc, LazyLock};

use regex::Regex;

use super::table::{quoted, unquoted};
use super::{Column, ColumnType, Table, TableName};
use crate::config::{Findings, Origin};
use crate::java::Charset;

pub fn parse(file: &str, bytes: &[u8], findings: &mut Findings) -> Vec<Table> {
    let file = Arc::<str>::from(file);
    let text = String::from_utf8_lossy(bytes);
    let origin = |line| Origin { file: file.clone(), line };
    let mut tables = Vec::new();
    let mut charset = None;
    let mut open: Option<Table> = None;
    // How many columns the open definition says that it has.
    let mut announced: Option<usize> = None;
    for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim)) {
        let after = |label: &str| line.strip_prefix(label).map(str::trim);
        let mut error = |cause: &str| findings.error(&origin(Some(number)), cause);
        if let Some(name) = after("Definition for table ") {
            if let Some(table) = &open {
                error(&format!("the definition of {} has not ended", table.name));
            }
            open = Some(Table { name: TableName::parse(name), columns: Vec::new(), charset });
            announced = None;
        } else if let Some(table) = &mut open {
            if line == "End of definition" {
                if let Some(count) = announced.filter(|count| *count != table.columns.len()) {
                    error(&format!("there are {} columns, and not {count}", table.columns.len()));
                }
                tables.extend(open.take());
            } else if let Some(count) = after("Columns:") {
                announced = count.parse().ok();
            } else if announced.is_some() && !line.is_empty() && !line.starts_with('*') {
                match column(line) {
                    Ok(column) => table.columns.push(column),
                    Err(cause) => _ = error(cause),
                }
            }
        } else if let Some(name) = after("Character set ID:") {
            charset = Charset::named(name);
        }
    }
    if let Some(table) = open {
        findings.error(&origin(None), format!("the file ends within the definition of {}", table.name));
    } else if tables.is_empty() {
        findings.error(&origin(None), "the file has no line `Definition for table`, as DEFGEN writes");
    }
    tables
}

fn column(line: &str) -> Result<Column, &'static str> {
    static FIELD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?:"[^"]*")+|\S+"#).expect("a valid pattern"));
    let fields: Vec<_> = FIELD.find_iter(line).map(|field| field.as_str()).collect();
    let numbers: Result<Vec<i64>, _> = fields.iter().skip(1).map(|field| field.parse()).collect();
    let numbers = numbers.ok().filter(|numbers| numbers.len() >= 18);
    let numbers = numbers.ok_or("a column must have a name and at least 18 numbers")?;
    // As the file's own legend counts them.
    let field = |number: usize| numbers[number - 2];
    if field(17) > 1 || field(16) == 0 {
        return Err("this is a nested or repeated NonStop field, which is not supported");
    }
    let code = |number| u16::try_from(field(number)).unwrap_or(u16::MAX);
    Ok(Column {
        name: unquoted(fields[0]).unwrap_or_else(|| fields[0].to_owned()),
        kind: ColumnType::from_codes(code(2), code(19), code(5)),
        length: u32::try_from(field(3)).unwrap_or(0),
        is_key: field(18) != 0,
    })
}

pub fn write<'a>(tables: impl IntoIterator<Item = &'a Table>) -> String {
    let mut text = "*+- Defgen version 2.0, Encoding UTF-8\n*\nCharacter set ID: UTF-8\n".to_owned();
    for Table { name, columns, .. } in tables {
        let _ = writeln!(text, "*\nDefinition for table {}\nColumns: {}", name.quoted(), columns.len());
        for Column { name, kind, length, is_key } in columns {
            let (code, sub_type, scale) = kind.codes();
            let name = quoted(name);
            let key = u8::from(*is_key);
            let _ = writeln!(
                text,
                "{name} {code} {length} 0 {scale} 0 1 0 {length} {length} 0 0 0 0 0 1 0 {key} {sub_type}"
            );
        }
        text += "End of definition\n";
    }
    text
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn sample() -> Table {
        let kinds = [(64, 0, 0), (0, 1, 0), (64, 2, 0), (134, 3, 2), (131, 3, 0), (192, 0, 0), (141, 0, 0)];
        let columns = kinds.into_iter().zip(0..).map(|((code, sub_type, scale), length)| Column {
            name: format!("a \"{length}\""),
            kind: ColumnType::from_codes(code, sub_type, scale),
            length,
            is_key: length == 1,
        });
        Table {
            name: TableName::parse("shop.\"a.b\""),
            columns: columns.collect(),
            charset: Charset::named("UTF-8"),
        }
    }

    #[test]
    fn what_is_written_is_read_back_also_with_a_bom_and_crlf() {
        let text = format!("\u{feff}{}", write([&sample()]).replace('\n', " \r\n"));
        let mut findings = Findings::default();
        assert_eq!(parse("f", text.as_bytes(), &mut findings), [sample()]);
        assert_eq!(findings.iter().count(), 0);
    }

    #[test]
    fn a_lost_column_is_an_error_with_its_line() {
        let mut findings = Findings::default();
        parse("f", write([&sample()]).replace("Columns: 7", "Columns: 8").as_bytes(), &mut findings);
        assert_eq!(
            findings.errors().next().unwrap().to_string(),
            "f:14: error: there are 7 columns, and not 8"
        );
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(64))]

        #[test]
        fn a_damaged_file_gives_its_table_or_an_error(seed: u64) {
            let mut findings = Findings::default();
            let tables = parse("f", &crate::testing::damaged(write([&sample()]).as_bytes(), seed), &mut findings);
            prop_assert!(tables.len() == 1 || findings.errors().next().is_some());
        }
    }
}
