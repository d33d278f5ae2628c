//! Inserts events into a table of OceanBase, MySQL or MariaDB, in place of the class that OceanBase's
//! guide has its readers write.
//!
//! `plan` has the settings, `mapping` turns an event into a row, and `session` inserts rows over one
//! connection.

mod mapping;
mod plan;
mod session;

#[cfg(test)]
mod tests;

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
pub use plan::TYPE;
use tokio::sync::Mutex;

use self::plan::Plan;
use self::session::Session;
use super::{Outcome, Sink, SinkPlan};
use crate::event::Batch;
use crate::fault::Fault;
use crate::status::Probe;

struct OceanBaseSink {
    plan: Arc<Plan>,
    probe: Arc<Probe>,
    /// Locked for as long as a batch is in flight.
    session: Arc<Mutex<Option<Session>>>,
}

#[async_trait]
impl Sink for OceanBaseSink {
    async fn prepare(&mut self) -> Result<(), Fault> {
        let session = &mut *self.session.lock().await;
        if session.is_none() {
            *session = Some(Session::open(self.plan.clone(), self.probe.clone()).await?);
            self.probe.inform(&format!("connected to {}", self.plan.target()));
        }
        Ok(())
    }

    fn deliver(&mut self, batch: Batch) -> BoxFuture<'static, Outcome> {
        let (session, plan) = (self.session.clone(), self.plan.clone());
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
