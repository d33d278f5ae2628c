//! The inserts over one connection.
//!
//! Each script is a transaction, which takes all of its rows or none. One that is refused for a row is
//! halved until that row stands alone, so the others land once and in order.
//!
//! With a checkpoint table, the transaction also stores its rows' origins. Their lock is taken after the inserts, so
//! that several sinks wait for each other only to commit. If a row proves to be a repeat, all is taken back.

use std::sync::Arc;
use std::time::{Duration, Instant};

use mysql_async::{Error, ServerError};
use parking_lot::Mutex;

use super::checkpoint::{self, Checkpoint};
use super::connection::Connection;
use super::plan::Plan;
use super::progress::Progress;
use super::row::RowWriter;
use super::script::{Rows, Script, Target, Update};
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
    checkpoint: Option<Checkpoint>,
    /// Then the checkpoint table is asked before a batch is inserted, which is cheaper than taking it back.
    expects_repeats: bool,
    table: Table,
    read_at: Instant,
    /// The shortest time that reading the table has taken.
    reading_time: Option<Duration>,
}

/// What became of a script.
enum Attempt {
    /// With the statements that found no row to update.
    Stored {
        missed: Vec<Update>,
    },
    Refused(Error),
    /// It was taken back, and the repeats are no longer among the unsent rows.
    HadRepeats,
    /// It was taken back, because the row after so many is one of them again. It is a repeat only once they are stored.
    HadCopyAfter(usize),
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
        let count_as_closed = |_: &Fault| probe.count(|counters| counters.connections_closed += 1);
        let set_up = setting_up.await.map_err(|error: Error| fault("insert into", plan.target(), &error));
        let (mut connection, table) = set_up.inspect_err(count_as_closed)?;
        let checkpoint =
            Checkpoint::open(&mut connection, &plan, &probe).await.inspect_err(count_as_closed)?;
        if connection.has_transactions == Some(false) {
            probe.warn("inserts rows one by one, because the table's engine has no transactions");
        }
        Ok(Self {
            plan,
            probe,
            good_row,
            connection,
            checkpoint,
            expects_repeats: true,
            table,
            read_at: Instant::now(),
            reading_time: None,
        })
    }

    pub async fn insert(&mut self, batch: &Batch) -> Outcome {
        let mut may_reconnect = true;
        loop {
            let (progress, result) = match self.encode(batch).await {
                Ok(rows) => {
                    let origins = self.checkpoint.as_ref().map(|checkpoint| checkpoint.origins_of(batch));
                    let mut progress = Progress::new(rows, origins.unwrap_or_default());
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
            let Some(progress) = progress else { return result.into() };
            return progress.into_outcome(result.err());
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

    async fn store(&mut self, progress: &mut Progress) -> Result<(), Error> {
        if let Some(checkpoint) = &mut self.checkpoint {
            checkpoint.sweep_if_due(&mut self.connection).await?;
        }
        if self.expects_repeats {
            self.remove_repeats(progress).await?;
        }
        // A table without transactions keeps the first rows of a statement that fails.
        let max_rows =
            if self.connection.has_transactions == Some(false) { 1 } else { progress.unsent.len() };
        let mut wanted = max_rows;
        while !progress.unsent.is_empty() {
            let first = progress.unsent.start;
            let script = self.script(&progress.rows, first, wanted);
            let (count, is_all_inserts) = (script.rows, script.updates.is_empty());
            match self.attempt(script, progress).await? {
                Attempt::Stored { missed } => {
                    progress.rows.rejected.extend(missed.iter().map(no_row_to_update));
                    if is_all_inserts {
                        *self.good_row.lock() = Some(self.script(&progress.rows, first, 1).sql);
                    }
                    progress.unsent.start += count;
                    wanted = max_rows.min(wanted * 2);
                }
                Attempt::Refused(error) if blame(&error, self.connection.engine) == Blame::Server => {
                    return Err(error);
                }
                Attempt::Refused(_) if count > 1 => wanted = count / 2,
                Attempt::Refused(error) => {
                    // A repeat is refused for its own key.
                    if !self.remove_repeats(progress).await? {
                        self.reject_first(progress, error).await?;
                    }
                }
                Attempt::HadRepeats => self.expects_repeats = true,
                Attempt::HadCopyAfter(count) => wanted = count,
            }
        }
        Ok(())
    }

    fn script(&self, rows: &Rows, first: usize, most_rows: usize) -> Script {
        target(&self.plan, &self.table, &self.connection)
            .script(rows, first..rows.list.len().min(first + most_rows))
    }

    /// The script is for the first unsent rows. An error is never a row's fault.
    async fn attempt(&mut self, script: Script, progress: &mut Progress) -> Result<Attempt, Error> {
        let origins = progress.next_origins(script.rows);
        let script = if origins.is_empty() { script.committed() } else { script.after(&checkpoint::BEGIN) };
        let found = match self.connection.run(&script).await {
            Ok(found) => found,
            Err(error) => return Ok(Attempt::Refused(error)),
        };
        let missed = Vec::from_iter(script.updates.into_iter().filter(|update| found[update.statement] == 0));
        let Some(checkpoint) = self.checkpoint.as_mut().filter(|_| !origins.is_empty()) else {
            return Ok(Attempt::Stored { missed });
        };
        let mut pages = checkpoint.lock(&mut self.connection, &origins).await?;
        if progress.remove_repeats(&pages) {
            return checkpoint::roll_back(&mut self.connection).await.map(|()| Attempt::HadRepeats);
        }
        for (before, row) in progress.rows.list[progress.unsent.start..][..script.rows].iter().enumerate() {
            // Until such an event is in the dirty log, a kill must not pass it over.
            let is_missed = missed.binary_search_by_key(&row.index, |update| update.index).is_ok();
            let Some(origin) = progress.origin_of(row.index).filter(|_| !is_missed) else { continue };
            if pages.has(origin) {
                return checkpoint::roll_back(&mut self.connection)
                    .await
                    .map(|()| Attempt::HadCopyAfter(before));
            }
            pages.add(origin);
        }
        checkpoint.commit(&mut self.connection, &pages).await.map(|()| Attempt::Stored { missed })
    }

    /// Tells whether the checkpoint table has any of the unsent rows.
    async fn remove_repeats(&mut self, progress: &mut Progress) -> Result<bool, Error> {
        let origins = progress.next_origins(progress.unsent.len());
        let Some(checkpoint) = self.checkpoint.as_mut().filter(|_| !origins.is_empty()) else {
            return Ok(false);
        };
        let pages = checkpoint.look_up(&mut self.connection, &origins).await?;
        self.expects_repeats = progress.remove_repeats(&pages);
        Ok(self.expects_repeats)
    }

    /// The first unsent row has failed alone. The error comes back if that is not the row's fault.
    async fn reject_first(
        &mut self,
        Progress { rows, unsent, .. }: &mut Progress,
        error: Error,
    ) -> Result<(), Error> {
        let refusal = match blame(&error, self.connection.engine) {
            Blame::Server => return Err(error),
            Blame::Row(refusal) => refusal,
            Blame::Unknown(refusal) => {
                let target = target(&self.plan, &self.table, &self.connection);
                let mut good_row = self.good_row.lock().clone();
                let mut trial = Trial { connection: &mut self.connection, target, good_row: &mut good_row };
                if !trial.is_at_fault(rows, unsent.clone(), refusal.code).await? {
                    return Err(error);
                }
                *self.good_row.lock() = good_row;
                refusal
            }
        };
        rows.rejected.push(refused(&self.table, rows.list[unsent.start].index, refusal));
        unsent.start += 1;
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
