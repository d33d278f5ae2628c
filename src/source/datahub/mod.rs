//! Reads a topic of Alibaba Cloud DataHub under a subscription, in place of Alibaba's plug-in.
//!
//! `coordinator` decides which shards are held, a `reader` for each of them puts its records as
//! `output` renders them, `subscription` commits how far each is safe, and `seek` finds where a reset goes.

mod coordinator;
mod output;
mod plan;
mod reader;
mod seek;
mod subscription;

#[cfg(test)]
mod tests;

use std::sync::Arc;

use async_trait::async_trait;

use self::coordinator::Coordinator;
use self::plan::{Datahub, Plan};
use super::{Context, Source};
use crate::config::{Settings, Type};
use crate::fault::Fault;
use crate::task::blocking;

pub const TYPE: Type<dyn Source> = Type {
    name: "datahub",
    classes: &["com.aliyun.datahub.flume.sink.DatahubSource"],
    about: "Reads a topic of Alibaba Cloud DataHub under a subscription. See [DataHub](datahub.md).",
    settings: Datahub::SPECS,
    check: |section| Ok(Arc::new(plan::check(section)?)),
};

#[async_trait]
impl Source for Plan {
    fn can_read_again(&self) -> bool {
        true
    }

    fn target(&self) -> String {
        Plan::target(self)
    }

    async fn run(self: Arc<Self>, context: Context) -> Result<(), Fault> {
        blocking(|| Coordinator::new(self, context)).await?.run().await
    }
}
