//! Which tables are loaded, and how each column is read. Whatever cannot be carried is found here, before any
//! file is touched.

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Error};

use crate::cdc::params::{Extract, Selection};
use crate::cdc::trail::{Row, Writer};
use crate::cdc::{Column, ColumnType, NumberType, Table, TableName};
use crate::config::Findings;
use crate::wire::mysql::{self, quote};

const SYSTEM_SCHEMAS: &str = "information_schema mysql performance_schema sys oceanbase ocs sys_external_tbs \
    __public __recyclebin lbacsys oraauditor";
/// Engines whose tables a snapshot does not hold still.
const WITHOUT_SNAPSHOTS: &str = "myisam aria memory csv archive mrg_myisam federated";
/// The longest text of a number, a date or a time.
const SMALL_VALUE_BYTES: u64 = 70;

pub struct TableQuery {
    pub table: Table,
    pub select: String,
    /// Of its rows, by the server's statistics.
    pub estimate: u64,
}

/// A column, and how it is read.
struct ColumnQuery {
    column: Column,
    expression: String,
    most_bytes: u64,
}

/// A table that is refused, or a statement that matches none, is an error among the findings.
pub async fn choose(
    connection: &mut Conn,
    extract: &Extract,
    findings: &mut Findings,
) -> mysql_async::Result<Vec<TableQuery>> {
    let listing = "SELECT TABLE_SCHEMA, TABLE_NAME, COALESCE(ENGINE, ''), COALESCE(TABLE_ROWS, 0) \
                   FROM information_schema.TABLES \
                   WHERE TABLE_TYPE IN ('BASE TABLE', 'SYSTEM VERSIONED') ORDER BY 1, 2";
    let is_among = |list: &str, name: &str| list.split(' ').any(|one| one.eq_ignore_ascii_case(name));
    let mut tables = Vec::new();
    let mut unmatched = Vec::from_iter(&extract.selections);
    let listed: Vec<(String, String, String, u64)> = connection.query(listing).await?;
    for (schema, table, engine, estimate) in listed {
        if is_among(SYSTEM_SCHEMAS, &schema) {
            continue;
        }
        let name = TableName::new([schema, table]);
        unmatched.retain(|selection| !selection.pattern.matches(&name));
        let Some(selection) = extract.selection(&name) else { continue };
        let refusal = match describe(connection, &name, selection).await {
            Ok(Ok((table, select))) => {
                if is_among(WITHOUT_SNAPSHOTS, &engine) {
                    let note =
                        format!("{name} is kept by {engine}, so it is read as it is, outside the snapshot");
                    findings.warn(&selection.origin, note);
                }
                tables.push(TableQuery { table, select, estimate });
                continue;
            }
            Ok(Err(cause)) => cause,
            Err(error @ Error::Server(_)) => mysql::fault("read", &name, &error).cause,
            Err(error) => return Err(error),
        };
        findings.error(&selection.origin, format!("{name} cannot be loaded: {refusal}"));
    }
    for selection in unmatched {
        findings.error(&selection.origin, "`TABLE` matches no table that this user can see");
    }
    Ok(tables)
}

/// The table and the query for its rows, or why it is refused.
async fn describe(
    connection: &mut Conn,
    name: &TableName,
    selection: &Selection,
) -> mysql_async::Result<Result<(Table, String), String>> {
    let listing = "SELECT COLUMN_NAME, LOWER(DATA_TYPE), LOWER(COLUMN_TYPE), COLUMN_KEY, \
                   CAST(COALESCE(CHARACTER_MAXIMUM_LENGTH, NUMERIC_PRECISION, 0) AS CHAR), \
                   CAST(COALESCE(NUMERIC_SCALE, 0) AS CHAR) \
                   FROM information_schema.COLUMNS \
                   WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ? ORDER BY ORDINAL_POSITION";
    let rows: Vec<(String, String, String, String, String, String)> =
        connection.exec(listing, (name.schema(), name.table())).await?;
    // As in GoldenGate, all columns are the key of a table that has none.
    let has_key = rows.iter().any(|row| row.3 == "PRI");
    let mut queries = Vec::from_iter(rows.iter().map(|(name, type_name, whole_type, key, length, scale)| {
        let is_key = key == "PRI" || !has_key;
        let declared = Declared {
            type_name,
            is_unsigned: whole_type.contains("unsigned"),
            length: length.parse().unwrap_or(0),
            scale: scale.parse().unwrap_or(0),
        };
        column_query(name, declared, is_key)
    }));
    let columns = queries.iter().map(|query| query.column.clone()).collect();
    let table = match selection.apply(Table { name: name.clone(), columns, charset: None }) {
        Ok(table) => table,
        Err(cause) => return Ok(Err(cause)),
    };
    if !Writer::can_define(&table) {
        return Ok(Err("it has more columns than a trail can define; leave some out with COLSEXCEPT".into()));
    }
    queries.retain(|query| table.columns.iter().any(|column| column.name == query.column.name));
    if let Some(unknown) =
        queries.iter().find(|query| matches!(query.column.kind, ColumnType::Unknown { .. }))
    {
        let (name, type_name) =
            rows.iter().find(|row| row.0 == unknown.column.name).map_or(("", ""), |row| (&row.0, &row.2));
        return Ok(Err(format!(
            "its column {name} is of the type {type_name}, which is not known; leave it out with COLSEXCEPT"
        )));
    }

    let from = format!("FROM {}.{} {}", quote(name.schema()), quote(name.table()), selection.predicate);
    let expressions = Vec::from_iter(queries.iter().map(|query| &*query.expression));
    let select = format!("SELECT {} {from}", expressions.join(", "));
    connection.prep(&select).await?;
    if let Some(bytes) = oversized_row(connection, &queries, &from).await? {
        return Ok(Err(format!(
            "a row takes {bytes} bytes, and a trail's record holds {}; \
             leave large columns out with COLSEXCEPT, or rows with SQLPREDICATE",
            Row::MAX_BYTES
        )));
    }
    Ok(Ok((table, select)))
}

/// The bytes of the largest row, if a record cannot hold it. The server is asked only if the types allow such a row.
async fn oversized_row(
    connection: &mut Conn,
    queries: &[ColumnQuery],
    from: &str,
) -> mysql_async::Result<Option<u64>> {
    let (small, large): (Vec<_>, Vec<_>) =
        queries.iter().partition(|query| query.most_bytes <= SMALL_VALUE_BYTES);
    let sum = |queries: &[&ColumnQuery]| queries.iter().map(|query| query.most_bytes).sum::<u64>();
    let fixed = sum(&small) + (queries.len() * Row::COLUMN_OVERHEAD) as u64;
    if fixed + sum(&large) <= Row::MAX_BYTES as u64 {
        return Ok(None);
    }
    let lengths = large.iter().map(|ColumnQuery { column, expression, .. }| match column.kind {
        // In UTF-8, text can be longer than it is stored. Beyond the largest packet it cannot be converted.
        ColumnType::Text { .. } => {
            format!(" + COALESCE(LENGTH(CAST({expression} AS CHAR)), LENGTH({expression}), 0)")
        }
        _ => format!(" + COALESCE(LENGTH({expression}), 0)"),
    });
    let measure = format!("SELECT COALESCE(MAX({fixed}{}), 0) {from}", lengths.collect::<String>());
    let largest = connection.query_first::<u64, _>(measure).await?;
    Ok(largest.filter(|&bytes| bytes > Row::MAX_BYTES as u64))
}

/// A column's type, as the server lists it.
struct Declared<'a> {
    type_name: &'a str,
    is_unsigned: bool,
    /// In characters, bytes, digits or bits.
    length: u64,
    scale: u8,
}

fn column_query(name: &str, declared: Declared, is_key: bool) -> ColumnQuery {
    const UNSIGNED_64: ColumnType = ColumnType::Number(NumberType::Decimal { precision: 20, scale: 0 });
    const TEXT: ColumnType = ColumnType::Text { varying: true };
    const BINARY: ColumnType = ColumnType::Binary { varying: true };
    const UNBOUNDED: u64 = u32::MAX as u64;
    let Declared { type_name, is_unsigned, length, scale } = declared;
    let plain = quote(name);
    let integer = ColumnType::Integer { bytes: 8, signed: true, scale: 0 };
    let as_text = format!("CAST({plain} AS CHAR)");
    let (kind, expression, most_bytes, length) = match type_name {
        "bigint" if is_unsigned => (UNSIGNED_64, as_text, SMALL_VALUE_BYTES, length),
        "tinyint" | "smallint" | "mediumint" | "int" | "bigint" | "year" => {
            (integer, format!("CAST({plain} AS SIGNED)"), 8, length)
        }
        "bit" => {
            let kind =
                if (1..64).contains(&length) { ColumnType::Number(NumberType::Long) } else { UNSIGNED_64 };
            (kind, format!("CAST(CAST({plain} AS UNSIGNED) AS CHAR)"), 20, length / 3 + 1)
        }
        "decimal" => {
            let declared = match u8::try_from(length) {
                Ok(precision @ 1..) if scale <= precision => NumberType::Decimal { precision, scale },
                _ => NumberType::Any,
            };
            (ColumnType::Number(declared), as_text, length + 3, length + 2)
        }
        "float" | "double" => (ColumnType::Number(NumberType::Float), plain, 24, 17),
        "date" | "datetime" | "timestamp" => (ColumnType::DateTime, as_text, 26, 26),
        "time" | "uuid" | "inet4" | "inet6" => (TEXT, as_text, 45, 45),
        "char" | "varchar" | "tinytext" | "text" | "mediumtext" | "longtext" | "enum" | "set" => {
            (TEXT, plain, length * 4, length)
        }
        "json" => (TEXT, plain, UNBOUNDED, UNBOUNDED),
        "binary" | "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob" => {
            (BINARY, plain, length, length)
        }
        "geometry" | "point" | "linestring" | "polygon" | "multipoint" | "multilinestring"
        | "multipolygon" | "geometrycollection" | "geomcollection" => (BINARY, plain, UNBOUNDED, UNBOUNDED),
        _ => (ColumnType::Unknown { code: 0, sub_type: 0 }, plain, 0, 0),
    };
    let column = Column { name: name.to_owned(), kind, length: length.min(UNBOUNDED) as u32, is_key };
    ColumnQuery { column, expression, most_bytes }
}
