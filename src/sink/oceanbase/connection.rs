//! One connection, set up so that the server changes no value unasked.

use jiff::tz::Offset;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Error, from_row_opt};

use super::column::{ColumnType, Zone, offset_text};
use super::plan::Plan;
use super::script::Script;
use super::table::{Table, about_the_table};
use crate::wire::mysql::{Engine, TableName, put_literal};

pub struct Connection {
    pub inner: Conn,
    /// `max_allowed_packet`.
    pub packet_bytes: usize,
    pub engine: Engine,
    /// Whether the table has transactions. Of a view that is not known.
    pub has_transactions: Option<bool>,
    pub zone: Zone,
    /// What the session's zone has been set to.
    session_offset: Option<Offset>,
}

impl Connection {
    pub async fn set_up(mut inner: Conn, plan: &Plan) -> Result<Self, Error> {
        let query = "SELECT @@max_allowed_packet, @@sql_mode, @@version, @@time_zone, @@system_time_zone";
        let answer =
            inner.query_first(query).await?.map(from_row_opt::<(usize, String, String, String, String)>);
        let Some(Ok((packet_bytes, modes, version, zone, system_zone))) = answer else {
            return Err(Error::Other("the server does not tell its max_allowed_packet".into()));
        };
        let engine = Engine::of(&version);
        let mut set = b"SET autocommit = 1, sql_mode = ".to_vec();
        put_literal(&mut set, session_modes(&modes, plan.mapping.is_exact).as_bytes());
        if engine != Engine::OceanBase {
            // Or a commit could begin a transaction that nothing ends.
            set.extend_from_slice(b", completion_type = 0");
        }
        inner.query_drop(set).await?;
        let zone = Zone::new(&zone, &system_zone);
        let mut connection =
            Self { inner, packet_bytes, engine, has_transactions: None, zone, session_offset: None };
        connection.has_transactions = connection.ask_for_transactions(plan, &plan.table).await?;
        Ok(connection)
    }

    /// Whether a table has transactions. Of a view that is not known.
    pub async fn ask_for_transactions(
        &mut self,
        plan: &Plan,
        table: &TableName,
    ) -> Result<Option<bool>, Error> {
        if self.engine == Engine::OceanBase {
            return Ok(Some(true));
        }
        let select = "SELECT transactions = 'YES' \
                      FROM information_schema.tables JOIN information_schema.engines USING (engine)";
        match self.inner.query_first(about_the_table(select, &plan.in_database(table))).await {
            Ok(row) => Ok(row.and_then(|row| from_row_opt(row).ok())),
            Err(Error::Server(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Also makes the session's zone right for that table.
    pub async fn read_table(&mut self, plan: &Plan) -> Result<Table, Error> {
        let mut table = Table::read(&mut self.inner, plan, self.engine).await?;
        if plan.upsert {
            table.read_keys(&mut self.inner, &plan.table).await?;
        }
        if !plan.mapping.is_exact {
            for column in &mut table.columns {
                column.kind = ColumnType::Other;
            }
        }
        let fills_timestamp =
            table.columns.iter().any(|column| matches!(column.kind, ColumnType::Timestamp(_)));
        if fills_timestamp || self.session_offset.is_some() {
            self.follow_zone().await?;
        }
        Ok(table)
    }

    /// Gives the session the offset that the server's zone has now, so that `NOW()` in a default stays as it was.
    async fn follow_zone(&mut self) -> Result<(), Error> {
        let Some(name) = &self.zone.name else { return Ok(()) };
        let mut query =
            b"SELECT TIMESTAMPDIFF(SECOND, UTC_TIMESTAMP(), CONVERT_TZ(UTC_TIMESTAMP(), '+00:00', ".to_vec();
        put_literal(&mut query, name.as_bytes());
        query.extend_from_slice(b"))");
        let answer = self.inner.query_first(query).await?.map(from_row_opt::<i32>);
        let Some(Ok(offset)) = answer.and_then(Result::ok).map(Offset::from_seconds) else {
            return Err(Error::Other(
                format!("the server does not tell the offset of its zone {name}").into(),
            ));
        };
        if self.session_offset != Some(offset) {
            self.inner.query_drop(format!("SET time_zone = '{}'", offset_text(offset))).await?;
            self.session_offset = Some(offset);
            self.zone.offset = offset;
        }
        Ok(())
    }

    /// A script that the server refuses leaves nothing, and no transaction open. Gives the number of rows that each of its statements found.
    pub async fn run(&mut self, script: &Script) -> Result<Vec<u64>, Error> {
        let running = async {
            let mut results = self.inner.query_iter(&script.sql[..]).await?;
            let mut found = vec![results.affected_rows()];
            for _ in 1..script.statements {
                results.next().await?;
                found.push(results.affected_rows());
            }
            results.drop_result().await.map(|()| found)
        };
        let found = running.await;
        if matches!(found, Err(Error::Server(_))) && script.statements > 1 {
            self.control("ROLLBACK").await?;
        }
        found
    }

    /// Runs one statement. It is taken back, if the table has transactions.
    pub async fn try_out(&mut self, statement: &[u8]) -> Result<(), Error> {
        self.control("BEGIN").await?;
        let result = self.inner.query_drop(statement).await;
        if matches!(result, Ok(()) | Err(Error::Server(_))) {
            self.control("ROLLBACK").await?;
        }
        result
    }

    /// A failure of this is never a row's fault, and leaves the connection unfit for more.
    async fn control(&mut self, statement: &str) -> Result<(), Error> {
        self.inner.query_drop(statement).await.map_err(|error| match error {
            Error::Server(refusal) => Error::Other(format!("{statement} failed: {refusal}").into()),
            other => other,
        })
    }
}

/// Strict, as JDBC makes it, or a value that does not fit would be cut without a word.
fn session_modes(usual: &str, is_exact: bool) -> String {
    let mut added = vec!["STRICT_ALL_TABLES"];
    if is_exact {
        added.push("NO_AUTO_VALUE_ON_ZERO");
    }
    // OceanBase cannot read its own `information_schema` with ANSI's quotes.
    let dropped = ["", "EMPTY_STRING_IS_NULL", "ANSI", "ANSI_QUOTES"];
    let is_kept = |mode: &&str| !dropped.contains(mode) && !added.contains(mode);
    Vec::from_iter(usual.split(',').filter(is_kept).chain(added.clone())).join(",")
}
