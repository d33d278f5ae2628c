//! The table that has the origins of the stored rows. `schema` makes it, and `pages` is what its rows mean.
//!
//! Nothing of it is kept in memory. Each transaction locks and reads the rows for its own events before it commits, so
//! it sees what any other sink, agent or earlier connection has stored, and waits for a commit that is under way.

mod pages;
mod schema;

use std::sync::Arc;

use mysql_async::prelude::Queryable;
use mysql_async::{Error, Row, from_row_opt};

pub use self::pages::Pages;
use self::pages::{Key, Obsolete, PageRow, VERSION};
use super::connection::Connection;
use super::plan::Plan;
use crate::event::{Batch, Origin};
use crate::fault::Fault;
use crate::status::Probe;
use crate::wire::mysql::{TableName, put_hex};

/// Begins a transaction that waits for further requests. If its agent's host dies, the server would otherwise keep its
/// locks for hours.
pub const BEGIN: [&str; 2] = ["SET wait_timeout=20", "BEGIN"];
const COMMIT: &str = "COMMIT;SET wait_timeout=DEFAULT";
const ROLLBACK: &str = "ROLLBACK;SET wait_timeout=DEFAULT";

/// Beyond these, the rows that were used longest ago are deleted.
const MAX_ROWS: usize = 200_000;
/// That takes a scan of the table, so it is done once for a connection, and after this many new rows.
const NEW_ROWS_PER_SWEEP: usize = 5_000;
/// These two keep a request within the smallest usual `max_allowed_packet`.
const KEYS_PER_REQUEST: usize = 500;
const BYTES_PER_REQUEST: usize = 256 << 10;

pub struct Checkpoint {
    table: TableName,
    /// The table of the events. Sinks for different ones may share a checkpoint table.
    scope: String,
    probe: Arc<Probe>,
    new_rows: usize,
}

impl Checkpoint {
    pub async fn open(
        connection: &mut Connection,
        plan: &Plan,
        probe: &Arc<Probe>,
    ) -> Result<Option<Self>, Fault> {
        let Some(table) = plan.checkpoint_table.clone() else { return Ok(None) };
        schema::set_up(connection, plan, &table, probe).await?;
        let scope = plan.in_database(&plan.table).to_string();
        Ok(Some(Self { table, scope, probe: probe.clone(), new_rows: NEW_ROWS_PER_SWEEP }))
    }

    /// One for each event, as the table names them.
    pub fn origins_of(&self, batch: &Batch) -> Vec<Option<Origin>> {
        let mut batch = batch.clone();
        batch.branch_origins(&self.scope);
        batch.origins().collect()
    }

    /// Reads what the table has of these origins, in a transaction of its own.
    pub async fn look_up(&mut self, connection: &mut Connection, origins: &[Origin]) -> Result<Pages, Error> {
        connection.inner.query_drop(BEGIN.join(";")).await?;
        let pages = self.lock(connection, origins).await?;
        roll_back(connection).await.map(|()| pages)
    }

    /// Reads what the table has of these origins. Nobody can change that until the open transaction ends.
    pub async fn lock(&mut self, connection: &mut Connection, origins: &[Origin]) -> Result<Pages, Error> {
        let mut rows = Vec::new();
        for keys in Key::all_for(origins).chunks(KEYS_PER_REQUEST) {
            let blanks =
                Vec::from_iter(keys.iter().map(|&key| PageRow { key, floor: 0, ledger: Vec::new() }));
            // A transaction sees the latest of a row that it has changed, at any isolation level. `FOR UPDATE` would
            // also lock the rows of other streams that a scan passes.
            let mut sql = self.upsert(&blanks, "`locks`=`locks`+1,`used_at`=VALUES(`used_at`)");
            let select = "SELECT `stream`,`page`,`version`,`floor`,`ledger`,`locks`";
            sql.extend_from_slice(format!("{select} FROM {} WHERE {}", self.table, any_of(keys)).as_bytes());
            let mut results = connection.inner.query_iter(sql).await?;
            results.collect::<Row>().await?;
            let found: Vec<Row> = results.collect().await?;
            results.drop_result().await?;
            if found.len() != keys.len() {
                return Err(self.unreadable("it does not keep the rows that are written to it"));
            }
            for row in found {
                rows.push(self.read_row(row)?);
            }
        }
        let pages = Pages::read(rows, origins).map_err(|error| self.unreadable(&error.to_string()))?;
        if pages.has_damage {
            self.probe.warn(&format!(
                "found a damaged row in the checkpoint table {}, so events may repeat",
                self.table
            ));
        }
        Ok(pages)
    }

    fn read_row(&mut self, row: Row) -> Result<PageRow, Error> {
        let damaged = || self.unreadable("a row's key or numbers are damaged");
        let (stream, page, version, floor, ledger, locks): (String, _, u32, _, _, i64) =
            from_row_opt(row).map_err(|_| damaged())?;
        if version > VERSION {
            return Err(
                self.unreadable(&format!("a row has format version {version}, which needs a newer flumen"))
            );
        }
        let key = Key { stream: stream.parse().map_err(|_| damaged())?, page };
        self.new_rows += usize::from(locks == 1);
        Ok(PageRow { key, floor, ledger })
    }

    fn unreadable(&self, cause: &str) -> Error {
        Error::Other(format!("the checkpoint table {} cannot be used: {cause}", self.table).into())
    }

    /// Writes the pages that [`Self::lock`] gave, and commits the open transaction.
    pub async fn commit(&self, connection: &mut Connection, pages: &Pages) -> Result<(), Error> {
        let deletes = pages.obsolete().map(|Obsolete { stream, pages }| {
            let (table, start, end) = (&self.table, pages.start, pages.end);
            format!("DELETE FROM {table} WHERE `stream`='{stream}' AND `page`>={start} AND `page`<{end};")
                .into_bytes()
        });
        let mut statements = Vec::from_iter(deletes);
        let rows = pages.rows();
        let mut rest = &rows[..];
        while !rest.is_empty() {
            let (some, later) = rest.split_at(count_for_one_request(rest));
            statements.push(self.upsert(some, "`floor`=VALUES(`floor`),`ledger`=VALUES(`ledger`)"));
            rest = later;
        }
        let mut sql = Vec::new();
        for statement in statements {
            if !sql.is_empty() && sql.len() + statement.len() > BYTES_PER_REQUEST {
                sql.pop();
                connection.inner.query_drop(std::mem::take(&mut sql)).await?;
            }
            sql.extend(statement);
        }
        sql.extend_from_slice(COMMIT.as_bytes());
        connection.inner.query_drop(sql).await
    }

    /// Keeps the table within its bound. No transaction may be open.
    pub async fn sweep_if_due(&mut self, connection: &mut Connection) -> Result<(), Error> {
        if self.new_rows < NEW_ROWS_PER_SWEEP {
            return Ok(());
        }
        // A head row is used whenever one of its pages is, and comes before them.
        let (table, most) = (&self.table, NEW_ROWS_PER_SWEEP * 4);
        let query = format!(
            "SELECT `stream`,`page` FROM {table} ORDER BY `used_at` DESC,`page` LIMIT {most} OFFSET {MAX_ROWS}"
        );
        let found: Vec<Row> = connection.inner.query(query).await?;
        let key = |row| {
            let (stream, page): (String, i64) = from_row_opt(row).ok()?;
            Some(Key { stream: stream.parse().ok()?, page })
        };
        let mut keys = Vec::from_iter(found.into_iter().filter_map(key));
        keys.sort_unstable();
        for keys in keys.chunks(KEYS_PER_REQUEST) {
            connection.inner.query_drop(format!("DELETE FROM {table} WHERE {}", any_of(keys))).await?;
        }
        if keys.len() < most {
            self.new_rows = 0;
        }
        Ok(())
    }

    /// The statement ends in a semicolon.
    fn upsert(&self, rows: &[PageRow], changes: &str) -> Vec<u8> {
        let mut sql = format!("INSERT INTO {} ({}) VALUES ", self.table, schema::column_names()).into_bytes();
        for PageRow { key: Key { stream, page }, floor, ledger } in rows {
            sql.extend_from_slice(format!("('{stream}',{page},{VERSION},{floor},x'").as_bytes());
            put_hex(&mut sql, ledger);
            sql.extend_from_slice(b"',1,UTC_TIMESTAMP()),");
        }
        sql.pop();
        sql.extend_from_slice(format!(" ON DUPLICATE KEY UPDATE {changes};").as_bytes());
        sql
    }
}

pub async fn roll_back(connection: &mut Connection) -> Result<(), Error> {
    connection.inner.query_drop(ROLLBACK).await
}

/// One at least.
fn count_for_one_request(rows: &[PageRow]) -> usize {
    let mut bytes = 0;
    let fits = |row: &&PageRow| {
        bytes += row.ledger.len() * 2;
        bytes <= BYTES_PER_REQUEST
    };
    rows.iter().take(KEYS_PER_REQUEST).take_while(fits).count().max(1)
}

/// The condition for keys that are sorted.
fn any_of(keys: &[Key]) -> String {
    let of_one_stream = keys.chunk_by(|one, next| one.stream == next.stream).map(|keys| {
        let pages = Vec::from_iter(keys.iter().map(|key| key.page.to_string()));
        format!("(`stream`='{}' AND `page` IN ({}))", keys[0].stream, pages.join(","))
    });
    Vec::from_iter(of_one_stream).join(" OR ")
}
