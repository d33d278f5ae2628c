//! What the server says of the columns that the sink fills.

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Error, Row};

use super::column::ColumnType;
use super::plan::Plan;
use crate::wire::mysql::{Engine, TableName, put_literal, quote};

#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    /// In the order of the mapping.
    pub columns: Vec<Column>,
    /// For an upsert: the columns' places, for each primary or unique key that the sink fills.
    pub keys: Vec<Vec<usize>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub name: String,
    /// The name as SQL.
    pub quoted: String,
    /// The type in the server's words.
    pub declared: String,
    pub kind: ColumnType,
    pub is_nullable: bool,
    pub default: DefaultValue,
}

/// What a new row has in a column for which it gives no value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DefaultValue {
    /// There is none, so such a row is refused.
    Missing,
    Null,
    NextId,
    Other,
}

impl Table {
    pub async fn read(connection: &mut Conn, plan: &Plan, engine: Engine) -> Result<Self, Error> {
        // MariaDB writes a default as SQL.
        let default =
            if engine == Engine::MariaDb { "NULLIF(column_default, 'NULL')" } else { "column_default" };
        let select = format!(
            "SELECT column_name AS `Field`, column_type AS `Type`, collation_name AS `Collation`, \
             is_nullable AS `Null`, {default} AS `Default`, extra AS `Extra` FROM information_schema.columns"
        );
        let mut listed: Vec<Row> =
            connection.query(about_the_table(&select, &plan.in_database(&plan.table))).await?;
        let is_hidden = listed.is_empty();
        if is_hidden {
            // OceanBase lists nothing there for privileges on single columns. This needs those, or `SELECT`.
            listed = connection.query(format!("SHOW FULL COLUMNS FROM {}", plan.table)).await?;
        }
        let listed = Vec::from_iter(listed.iter().map(|row| (text(row, "Field").to_lowercase(), row)));
        let mut columns = Vec::new();
        for (name, _) in &plan.mapping.columns {
            let wanted = name.to_lowercase();
            columns.push(match listed.iter().find(|(field, _)| *field == wanted) {
                Some((_, row)) => Column::listed(name, row, engine),
                // The insert will have the server's own words for that.
                None => Column::unknown(name),
            });
        }
        for column in &mut columns {
            // `SHOW` does not tell the defaults of a view.
            if is_hidden && column.default == DefaultValue::Null {
                column.default = DefaultValue::Other;
            }
        }
        Ok(Self { columns, keys: Vec::new() })
    }

    pub async fn read_keys(&mut self, connection: &mut Conn, table: &TableName) -> Result<(), Error> {
        let listed: Vec<Row> = connection.query(format!("SHOW INDEX FROM {table}")).await?;
        let place = |part: &Row| {
            let name = text(part, "Column_name").to_lowercase();
            self.columns.iter().position(|column| column.name.to_lowercase() == name)
        };
        let indexes = listed.chunk_by(|one, next| text(one, "Key_name") == text(next, "Key_name"));
        let unique = indexes.filter(|parts| text(&parts[0], "Non_unique") == "0");
        self.keys = unique.filter_map(|parts| parts.iter().map(place).collect()).collect();
        Ok(())
    }
}

impl Column {
    fn unknown(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            quoted: quote(name),
            declared: String::new(),
            kind: ColumnType::Other,
            is_nullable: true,
            default: DefaultValue::Other,
        }
    }

    fn listed(name: &str, row: &Row, engine: Engine) -> Self {
        let declared = text(row, "Type");
        let is_nullable = text(row, "Null") == "YES";
        let default = match text(row, "Extra").to_lowercase() {
            extra if extra.contains("auto_increment") => DefaultValue::NextId,
            _ if cell(row, "Default").is_some() => DefaultValue::Other,
            // An upsert that named such a column to keep it would hold up its clock.
            extra if is_nullable && extra.contains("on update") => DefaultValue::Other,
            _ if is_nullable => DefaultValue::Null,
            _ => DefaultValue::Missing,
        };
        let kind = ColumnType::parse(&declared, &text(row, "Collation"), engine);
        Self { declared, kind, is_nullable, default, ..Self::unknown(name) }
    }
}

/// Narrows a query of `information_schema` down to one table, whose name has its database.
pub fn about_the_table(select: &str, table: &TableName) -> Vec<u8> {
    let mut query = format!("{select} WHERE table_schema = ").into_bytes();
    put_literal(&mut query, table.database.as_ref().map_or(b"", String::as_bytes));
    query.extend_from_slice(b" AND table_name = ");
    put_literal(&mut query, table.table.as_bytes());
    query
}

fn cell(row: &Row, name: &str) -> Option<Vec<u8>> {
    row.get_opt(name)?.ok()
}

/// Empty for a null.
pub fn text(row: &Row, name: &str) -> String {
    String::from_utf8_lossy(&cell(row, name).unwrap_or_default()).into_owned()
}
