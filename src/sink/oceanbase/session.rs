//! The inserts over one connection.
//!
//! Each script commits by itself and takes all of its rows or none. One that is refused for a row is
//! halved until that row stands alone, so the others land once and in order.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mysql_async::{Error, ServerError};
use parking_lot::Mutex;

use super::connection::Connection;
use super::plan::Plan;
use super::row::RowWriter;
use super::script::{Rows, Target, Update};
use super::table::Table;
use super::trial::Trial;
use crate::event::Batch;
use crate::fault::{Fault, Reason};
use crate::sink::{Outcome, Rejection, SinkPlan, count_connection};
use crate::status::Probe;
use crate::wire::mysql::{Blame, blame, fault, is_connection_lost};

/// A server does not tell when a table changes, so it is read again before a batch. Under load that
/// waits until it takes only this part of the time.
const TIME_PER_READING: u32 = 20;
const MAX_TABLE_AGE: Duration = Duration::from_secs(1);

/// The insert of a row that the server has taken. It outlasts a connection.
pub type GoodRow = Arc<Mutex<Option<Vec<u8>>>>;

pub struct Session {
    plan: Arc<Plan>,
    probe: Arc<Probe>,
    good_row: GoodRow,
    connection: Connection,
    table: Table,
    read_at: Instant,
    /// The shortest time that reading the table has taken.
    reading_time: Option<Duration>,
}

/// How far a batch has got.
struct Progress {
    rows: Rows,
    /// Places among the rows.
    unsent: Range<usize>,
}

impl Session {
    /// Fails if no row could ever be inserted, so that this shows before any event is taken.
    pub async fn open(plan: Arc<Plan>, probe: Arc<Probe>, good_row: GoodRow) -> Result<Self, Fault> {
        let connected = plan.server.connect().await;
        count_connection(&probe, &connected);
        let connected = connected.map_err(|fault| Fault { target: plan.target(), ..fault })?;
        let setting_up = async {
            let mut connection = Connection::set_up(connected, &plan).await?;
            let table = connection.read_table(&plan).await?;
            connection.try_out(&target(&plan, &table, &connection).no_row()).await?;
            Ok((connection, table))
        };
        let (connection, table) = setting_up.await.map_err(|error: Error| {
            probe.count(|counters| counters.connections_closed += 1);
            fault("insert into", plan.target(), &error)
        })?;
        if connection.has_transactions == Some(false) {
            probe.warn("inserts rows one by one, because the table's engine has no transactions");
        }
        Ok(Self { plan, probe, good_row, connection, table, read_at: Instant::now(), reading_time: None })
    }

    pub async fn insert(&mut self, batch: &Batch) -> Outcome {
        let mut may_reconnect = true;
        loop {
            let (progress, result) = match self.encode(batch).await {
                Ok(rows) => {
                    let mut progress = Progress { unsent: 0..rows.list.len(), rows };
                    let result = self.store(&mut progress).await;
                    (Some(progress), result)
                }
                Err(error) => (None, Err(error)),
            };
            // A server drops a connection that has been idle, which only the next statement finds out.
            let is_untouched = progress.as_ref().is_none_or(|progress| progress.unsent.start == 0);
            if may_reconnect && is_untouched && result.as_ref().is_err_and(is_connection_lost) {
                match Self::open(self.plan.clone(), self.probe.clone(), self.good_row.clone()).await {
                    Ok(fresh) => *self = fresh,
                    Err(fault) => return Err(fault).into(),
                }
                may_reconnect = false;
                continue;
            }
            let result = result.map_err(|error| fault("insert into", self.plan.target(), &error));
            let Some(Progress { rows, unsent }) = progress else { return result.into() };
            return Outcome::partial(
                rows.rejected,
                rows.list[unsent].iter().map(|row| row.index),
                result.err(),
            );
        }
    }

    /// No value is refused for a type that its column has had only in the past.
    async fn encode(&mut self, batch: &Batch) -> Result<Rows, Error> {
        let max_age = MAX_TABLE_AGE.min(self.reading_time.unwrap_or_default() * TIME_PER_READING);
        if self.read_at.elapsed() < max_age {
            let rows = self.rows_of(batch);
            if rows.rejected.iter().all(|rejection| rejection.field.is_none()) {
                return Ok(rows);
            }
        }
        let started = Instant::now();
        self.table = self.connection.read_table(&self.plan).await?;
        self.read_at = Instant::now();
        self.reading_time = Some(started.elapsed().min(self.reading_time.unwrap_or(Duration::MAX)));
        Ok(self.rows_of(batch))
    }

    fn rows_of(&self, batch: &Batch) -> Rows {
        let writer = RowWriter::new(&self.plan.mapping, &self.table, &self.connection.zone);
        target(&self.plan, &self.table, &self.connection).encode(batch, &writer)
    }

    async fn store(&mut self, Progress { rows, unsent }: &mut Progress) -> Result<(), Error> {
        let target = target(&self.plan, &self.table, &self.connection);
        // A table without transactions keeps the first rows of a statement that fails.
        let max_rows = if self.connection.has_transactions == Some(false) { 1 } else { unsent.len() };
        let mut wanted = max_rows;
        while unsent.start < unsent.end {
            let first = unsent.start;
            let script = target.script(rows, first..unsent.end.min(first + wanted));
            let error = match self.connection.run(&script).await {
                Ok(found) => {
                    let missed = script.updates.iter().filter(|update| found[update.statement] == 0);
                    rows.rejected.extend(missed.map(no_row_to_update));
                    if script.updates.is_empty() {
                        *self.good_row.lock() = Some(target.script(rows, first..first + 1).sql);
                    }
                    unsent.start += script.rows;
                    wanted = max_rows.min(wanted * 2);
                    continue;
                }
                Err(error) => error,
            };
            let refusal = match blame(&error, self.connection.engine) {
                Blame::Server => return Err(error),
                _ if script.rows > 1 => {
                    wanted = script.rows / 2;
                    continue;
                }
                Blame::Row(refusal) => refusal,
                Blame::Unknown(refusal) => {
                    let mut good_row = self.good_row.lock().clone();
                    let mut trial =
                        Trial { connection: &mut self.connection, target, good_row: &mut good_row };
                    if !trial.is_at_fault(rows, unsent.clone(), refusal.code).await? {
                        return Err(error);
                    }
                    *self.good_row.lock() = good_row;
                    refusal
                }
            };
            rows.rejected.push(refused(&self.table, rows.list[first].index, refusal));
            unsent.start += 1;
        }
        Ok(())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.probe.count(|counters| counters.connections_closed += 1);
    }
}

fn target<'a>(plan: &'a Plan, table: &'a Table, connection: &Connection) -> Target<'a> {
    Target { name: &plan.table, table, upsert: plan.upsert, packet_bytes: connection.packet_bytes }
}

fn no_row_to_update(Update { index, lacks, .. }: &Update) -> Rejection {
    let reason = format!("the row is new, and has no value for the column {lacks}, which has no default");
    Rejection { field: Some(lacks.clone()), ..Rejection::new(*index, reason) }
}

fn refused(table: &Table, index: usize, ServerError { code, message, .. }: &ServerError) -> Rejection {
    let is_named = |name: &&String| {
        [format!("olumn '{name}'"), format!(".`{name}` at row")].iter().any(|words| message.contains(words))
    };
    let field = table.columns.iter().map(|column| &column.name).find(is_named).cloned();
    let public = match &field {
        Some(column) => format!("the server refused the value for the column {column}"),
        None => "the server refused the row".to_owned(),
    };
    let reason = Reason::with_detail(public, message.trim_end_matches(" at row 1").to_owned());
    Rejection { index, reason: reason.map(|reason| format!("{reason} (error {code})")), field, value: None }
}
