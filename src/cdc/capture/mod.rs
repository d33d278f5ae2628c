//! Reads a database into a trail: the rows of one consistent snapshot, as an initial load.

mod catalog;

use std::fs;

use anyhow::{anyhow, bail};
use jiff::Timestamp;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Value};

use self::catalog::TableQuery;
use super::params::{Existing, Extract};
use super::trail::{Row, Trail, TrailFile, Writer};
use super::{ColumnType, defgen};
use crate::config::Findings;
use crate::fault::{Fault, FaultContext};
use crate::files;
use crate::wire::mysql::{self, Server};

/// Each server knows only some of these limits, any of which would cut a long load short.
const SESSION_TIMEOUTS: [&str; 6] = [
    "sql_select_limit = 9223372036854775807",
    "net_write_timeout = 86400",
    "max_execution_time = 0",
    "max_statement_time = 0",
    "ob_query_timeout = 3216672000000000",
    "ob_trx_timeout = 3216672000000000",
];

pub enum LoadProgress<'a> {
    /// What is to be loaded, and what was found wrong with it. Any error ends the load before a file is touched.
    Checked(&'a [TableQuery], &'a Findings),
    TableBegun(&'a TableQuery),
    Row,
    /// With the number of its rows.
    TableDone(&'a TableQuery, u64),
}

/// Returns once every row is synced. It writes files as it goes, so it needs a thread of its own.
pub async fn load(
    server: &Server,
    extract: &Extract,
    mut report: impl FnMut(LoadProgress),
) -> anyhow::Result<()> {
    let trail = Trail::new(&extract.prefix);
    let earlier = trail.files()?;
    match (earlier.first(), extract.existing) {
        (Some(file), Existing::Refuse) => bail!(
            "{} is there already; add PURGE to the statement to replace that load, or APPEND to add to it",
            file.path.display()
        ),
        (Some(_), Existing::Append) => trail.check_finished()?,
        _ => {}
    }
    let mut connection = server.connect().await?;
    let fault = |error| mysql::fault("read", &server.endpoint, &error);
    let time = begin_snapshot(&mut connection).await.map_err(fault)?;
    let mut findings = Findings::default();
    let tables = catalog::choose(&mut connection, extract, &mut findings).await.map_err(fault)?;
    report(LoadProgress::Checked(&tables, &findings));
    if tables.is_empty() || findings.errors().next().is_some() {
        bail!("nothing was loaded");
    }

    let mark = trail.unfinished_mark();
    let definitions = files::with_suffix(&extract.prefix, ".def");
    files::replace(&mark, b"").context("write", mark.display())?;
    let first = purge_or_append(&earlier, extract.existing)?;
    files::replace(&definitions, defgen::write(tables.iter().map(|query| &query.table)).as_bytes())
        .context("write", definitions.display())?;
    let mut writer = Writer::create(&trail, first, extract.max_file_bytes, time)?;
    let incomplete = |fault: Fault| anyhow!(fault).context("the load is incomplete");
    for query in &tables {
        copy(&mut connection, query, &mut writer, &mut report).await.map_err(incomplete)?;
    }
    writer.sync().map_err(incomplete)?;
    // While the writer still holds its lock, since a reader looks for the mark once that is gone.
    fs::remove_file(&mark).context("remove", mark.display())?;
    drop(writer);
    let _ = connection.disconnect().await;
    Ok(())
}

/// Returns the number of the load's first file.
fn purge_or_append(earlier: &[TrailFile], existing: Existing) -> Result<u32, Fault> {
    if existing == Existing::Append {
        return Ok(earlier.last().map_or(0, |last| last.number + 1));
    }
    for file in earlier {
        fs::remove_file(&file.path).context("remove", file.path.display())?;
    }
    Ok(0)
}

async fn begin_snapshot(connection: &mut Conn) -> mysql_async::Result<Timestamp> {
    for setting in SESSION_TIMEOUTS {
        match connection.query_drop(format!("SET SESSION {setting}")).await {
            Err(mysql_async::Error::Server(_)) => {}
            other => other?,
        }
    }
    connection.query_drop("SET SESSION time_zone = '+00:00'").await?;
    connection.query_drop("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ").await?;
    connection.query_drop("START TRANSACTION WITH CONSISTENT SNAPSHOT").await?;
    Ok(Timestamp::now())
}

async fn copy(
    connection: &mut Conn,
    query: &TableQuery,
    writer: &mut Writer,
    report: &mut impl FnMut(LoadProgress),
) -> Result<(), Fault> {
    let table = &query.table;
    let fault = |error| mysql::fault("read", &table.name, &error);
    report(LoadProgress::TableBegun(query));
    writer.begin_table(table)?;
    // A prepared statement, because as text a FLOAT is rounded to six digits.
    let mut rows = connection.exec_iter(&query.select, ()).await.map_err(fault)?;
    let mut image = Row::default();
    let mut count = 0;
    while let Some(row) = rows.next().await.map_err(fault)? {
        for (column, value) in table.columns.iter().zip(row.unwrap()) {
            if add(&mut image, column.kind, value).is_none() {
                let cause = format!("{} has a value that is not of its type", column.name);
                return Err(Fault::new("read", &table.name, cause));
            }
        }
        writer.insert(&mut image)?;
        count += 1;
        report(LoadProgress::Row);
    }
    report(LoadProgress::TableDone(query, count));
    Ok(())
}

fn add(image: &mut Row, kind: ColumnType, value: Value) -> Option<()> {
    match (kind, value) {
        (_, Value::NULL) => image.null(),
        (ColumnType::Integer { .. }, value) => {
            image.fixed(&mysql_async::from_value_opt::<i64>(value).ok()?.to_be_bytes())
        }
        (ColumnType::DateTime, Value::Bytes(mut text)) => {
            for byte in text.iter_mut().filter(|byte| **byte == b' ') {
                *byte = b':';
            }
            image.fixed(&text);
        }
        (_, Value::Bytes(bytes)) => image.varying(&bytes),
        (_, Value::Float(number)) => image.varying(format!("{number:?}").as_bytes()),
        (_, Value::Double(number)) => image.varying(format!("{number:?}").as_bytes()),
        _ => return None,
    }
    Some(())
}
