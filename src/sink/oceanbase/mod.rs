//! Inserts events into a table of OceanBase, MySQL or MariaDB, in place of the class that OceanBase's
//! guide has its readers write.
//!
//! `plan` has the settings, and `mapping` says what fills each column. `table` reads the columns from the
//! server, and `column` knows what each type can hold. `row` turns an event into a row, and `script` rows
//! into SQL. `session` sends that over a `connection`, and holds a `trial` where an error does not say
//! whose fault it is. It keeps a batch's `progress`, and the rows' origins in the `checkpoint` table.

mod checkpoint;
mod column;
mod connection;
mod mapping;
mod plan;
mod progress;
mod row;
mod script;
mod session;
mod table;
mod trial;

#[cfg(test)]
mod tests;

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
pub use plan::TYPE;
use tokio::sync::Mutex;

use self::plan::Plan;
use self::session::{GoodRow, Session};
use super::{OriginStore, Outcome, Prediction, Sink, SinkContext, SinkPlan};
use crate::channel::BatchLimits;
use crate::event::{Batch, Event};
use crate::fault::Fault;
use crate::format::fields::FieldParser;
use crate::status::Probe;

impl SinkPlan for Plan {
    fn target(&self) -> String {
        self.address_of(&self.table)
    }

    fn batch_limits(&self) -> BatchLimits {
        BatchLimits::up_to(self.batch_size)
    }

    fn origin_store(&self) -> OriginStore {
        let Some(checkpoint) = &self.checkpoint_table else {
            return OriginStore::NeedsSetting("checkpointTable");
        };
        let [checkpoint, table] = [checkpoint, &self.table].map(|name| self.in_database(name));
        OriginStore::Target(format!("{checkpoint} for {table} at {}", self.all_hosts))
    }

    fn field_parser(&self) -> Option<&FieldParser> {
        self.mapping.parser.as_ref()
    }

    fn predict(&self, event: Event, _: &Probe) -> Prediction {
        row::predict(&self.mapping, event).unwrap_or_else(Prediction::Dirty)
    }

    fn left_to_target(&self) -> Option<&'static str> {
        Some("whether the columns exist, whether each value fits its column's type, and the table's keys")
    }

    fn build(&self, SinkContext { probe, .. }: SinkContext) -> Box<dyn Sink> {
        Box::new(OceanBaseSink {
            plan: Arc::new(self.clone()),
            probe,
            good_row: Arc::default(),
            session: Arc::default(),
        })
    }
}

struct OceanBaseSink {
    plan: Arc<Plan>,
    probe: Arc<Probe>,
    good_row: GoodRow,
    /// Locked for as long as a batch is in flight.
    session: Arc<Mutex<Option<Session>>>,
}

#[async_trait]
impl Sink for OceanBaseSink {
    async fn prepare(&mut self) -> Result<(), Fault> {
        let session = &mut *self.session.lock().await;
        if session.is_none() {
            *session =
                Some(Session::open(self.plan.clone(), self.probe.clone(), self.good_row.clone()).await?);
            self.probe.inform(&format!("connected to {}", self.plan.target()));
        }
        Ok(())
    }

    fn deliver(&mut self, batch: Batch) -> BoxFuture<'static, Outcome> {
        let session = self.session.clone();
        let plan = self.plan.clone();
        Box::pin(async move {
            match &mut *session.lock().await {
                Some(session) => session.insert(&batch).await,
                None => Err(Fault::new("insert into", plan.target(), "it is not connected")).into(),
            }
        })
    }

    async fn close(&mut self) {
        self.session = Arc::default();
    }
}
