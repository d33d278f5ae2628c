//! One connection, and the inserts over it.
//!
//! Each INSERT commits by itself and takes all of its rows or none. One that is refused for a row is
//! halved until that row stands alone, so the others land once and in order.

use std::ops::Range;
use std::sync::Arc;

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Error, from_row_opt};

use super::plan::Plan;
use crate::event::Batch;
use crate::fault::{Fault, Reason};
use crate::sink::{Outcome, Rejection, SinkPlan, count_connection};
use crate::status::Probe;
use crate::text;
use crate::wire::mysql::{blames_a_row, fault, is_connection_lost, put_literal, quote};

/// For the packet's own header, and whatever a proxy adds.
const PACKET_MARGIN: usize = 128;

pub struct Session {
    plan: Arc<Plan>,
    probe: Arc<Probe>,
    connection: Conn,
    /// What goes before the rows, and after.
    head: String,
    tail: String,
    /// `max_allowed_packet`.
    packet_bytes: usize,
    /// One, for a table that keeps the first rows of a statement that fails.
    max_rows: usize,
}

/// An event that is to be inserted.
struct Row {
    /// Its place in the batch.
    index: usize,
    /// Where it is in the text of all rows.
    span: Range<usize>,
}

impl Session {
    /// Fails if no row could ever be inserted, so that this shows before any event is taken.
    pub async fn open(plan: Arc<Plan>, probe: Arc<Probe>) -> Result<Self, Fault> {
        let names: Vec<_> = plan.mapping.columns.iter().map(|(name, _)| quote(name)).collect();
        let into = format!("INSERT INTO {} ({})", plan.table, names.join(","));
        let updates: Vec<_> = names.iter().map(|name| format!("{name}=VALUES({name})")).collect();
        let tail = if plan.upsert {
            format!(" ON DUPLICATE KEY UPDATE {}", updates.join(","))
        } else {
            String::new()
        };
        let connected = plan.server.connect().await;
        count_connection(&probe, &connected);
        let connection = connected.map_err(|fault| Fault { target: plan.target(), ..fault })?;
        let mut session = Self {
            plan,
            probe,
            connection,
            head: format!("{into} VALUES "),
            tail,
            packet_bytes: 0,
            max_rows: usize::MAX,
        };
        let no_row = format!(
            "{into} SELECT {} FROM DUAL WHERE 1=0{}",
            vec!["NULL"; names.len()].join(","),
            session.tail
        );
        session.set_up(no_row).await.map_err(|error| session.fault(&error))?;
        Ok(session)
    }

    async fn set_up(&mut self, no_row: String) -> Result<(), Error> {
        let asked = self.connection.query_first("SELECT @@max_allowed_packet, @@sql_mode, @@version").await?;
        let Some(Ok((packet_bytes, modes, version))) = asked.map(from_row_opt::<(usize, String, String)>)
        else {
            return Err(Error::Other("the server does not tell its max_allowed_packet".into()));
        };
        self.packet_bytes = packet_bytes;
        // Strict, as JDBC makes it, or a value that does not fit would be cut without a word.
        let kept =
            modes.split(',').filter(|mode| !["", "EMPTY_STRING_IS_NULL", "STRICT_ALL_TABLES"].contains(mode));
        let mut set = b"SET autocommit = 1, sql_mode = ".to_vec();
        put_literal(&mut set, Vec::from_iter(kept.chain(["STRICT_ALL_TABLES"])).join(",").as_bytes());
        self.connection.query_drop(set).await?;
        self.connection.query_drop(no_row).await?;
        if !version.contains("OceanBase") && !self.is_transactional().await {
            self.max_rows = 1;
            self.probe.warn("inserts rows one by one, because the table's engine has no transactions");
        }
        Ok(())
    }

    async fn is_transactional(&mut self) -> bool {
        let Plan { table, server, .. } = &*self.plan;
        let database = table.database.as_ref().or(server.database.as_ref());
        let mut query =
            b"SELECT 'no' FROM information_schema.tables JOIN information_schema.engines USING (engine) \
                          WHERE transactions = 'NO' AND table_schema = "
                .to_vec();
        put_literal(&mut query, database.map_or(b"", String::as_bytes));
        query.extend_from_slice(b" AND table_name = ");
        put_literal(&mut query, table.table.as_bytes());
        !matches!(self.connection.query_first::<mysql_async::Row, _>(query).await, Ok(Some(_)))
    }

    fn fault(&self, error: &Error) -> Fault {
        fault("insert into", self.plan.target(), error)
    }

    pub async fn insert(&mut self, batch: &Batch) -> Outcome {
        let (text, rows, mut rejected) = self.encode_rows(batch);
        let mut unsent = &rows[..];
        let mut rows_per_statement = self.max_rows;
        let mut may_reconnect = true;
        let mut failure = None;
        while let (Some(first), None) = (unsent.first(), &failure) {
            let fits = |row: &&Row| row.span.end - first.span.start <= self.room();
            let count = unsent.iter().take(rows_per_statement).take_while(fits).count().max(1);
            let values = &text[first.span.start..unsent[count - 1].span.end];
            let statement = [self.head.as_bytes(), values, self.tail.as_bytes()].concat();
            let inserted = self.connection.query_drop(statement).await;
            match inserted.as_ref().map_err(|error| (error, blames_a_row(error))) {
                Ok(()) => {
                    unsent = &unsent[count..];
                    rows_per_statement = rows_per_statement.saturating_mul(2).min(self.max_rows);
                }
                Err((_, Some(_))) if count > 1 => rows_per_statement = count / 2,
                Err((_, Some(refusal))) => {
                    rejected.push(self.rejection(first.index, &refusal.message, refusal.code));
                    unsent = &unsent[1..];
                }
                // A server drops a connection that has been idle, which only the next statement finds out.
                Err((error, None)) if may_reconnect && is_connection_lost(error) => {
                    match Self::open(self.plan.clone(), self.probe.clone()).await {
                        Ok(fresh) => *self = fresh,
                        Err(fault) => failure = Some(fault),
                    }
                }
                Err((error, None)) => failure = Some(self.fault(error)),
            }
            may_reconnect = false;
        }
        Outcome::partial(rejected, unsent.iter().map(|row| row.index), failure)
    }

    /// For the rows of one statement.
    fn room(&self) -> usize {
        self.packet_bytes.saturating_sub(self.head.len() + self.tail.len() + PACKET_MARGIN)
    }

    /// The rows of a batch with commas between them, where each lies, and the events that make none.
    fn encode_rows(&self, batch: &Batch) -> (Vec<u8>, Vec<Row>, Vec<Rejection>) {
        let mapping = &self.plan.mapping;
        let clock = mapping.clock();
        let mut text = Vec::with_capacity(batch.weight() * 2);
        let mut rows = Vec::with_capacity(batch.len());
        let mut rejected = Vec::new();
        for (index, event) in batch.iter().enumerate() {
            let start = text.len();
            let reason = match mapping.put_row(&mut text, event, &clock) {
                Ok(()) if text.len() - start <= self.room() => {
                    rows.push(Row { index, span: start..text.len() });
                    text.push(b',');
                    continue;
                }
                Ok(()) => {
                    let size = text::bytes((text.len() - start) as u64);
                    let limit = text::bytes(self.packet_bytes as u64);
                    format!("a row of {size} does not fit the server's max_allowed_packet of {limit}").into()
                }
                Err(reason) => reason,
            };
            text.truncate(start);
            rejected.push(Rejection::new(index, reason));
        }
        (text, rows, rejected)
    }

    fn rejection(&self, index: usize, message: &str, code: u16) -> Rejection {
        let is_named = |name: &&String| {
            [format!("olumn '{name}'"), format!(".`{name}` at row")]
                .iter()
                .any(|words| message.contains(words))
        };
        let field = self.plan.mapping.columns.iter().map(|(name, _)| name).find(is_named).cloned();
        let public = match &field {
            Some(column) => format!("the server refused the value for the column {column}"),
            None => "the server refused the row".to_owned(),
        };
        let reason = Reason::with_detail(public, message.trim_end_matches(" at row 1").to_owned());
        Rejection {
            index,
            reason: reason.map(|reason| format!("{reason} (error {code})")),
            field,
            value: None,
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.probe.count(|counters| counters.connections_closed += 1);
    }
}
