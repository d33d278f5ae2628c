//! Sources read or receive events, and put them through an [`Outlet`].

mod datagrams;
mod datahub;
mod directories;
mod exec;
pub mod flowfile;
mod http;
mod kafka;
mod listener;
mod mark;
mod netcat;
mod netcat_udp;
mod outlet;
mod rpc;
mod seq;
mod spooldir;
mod stress;
mod syslog;
mod taildir;
mod trail;
mod types;
mod watch;

#[cfg(test)]
mod contract;

use std::any::Any;
use std::sync::Arc;

use async_trait::async_trait;
pub use kafka::Plan as KafkaSourcePlan;
pub use outlet::{Outlet, Route, Shares};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
pub use trail::TrailSource;
pub use types::TYPES;

use crate::checkpoint::{Checkpoints, Receipt};
use crate::config::{Checked, Section};
use crate::dirty::DirtyLog;
use crate::event::Batch;
use crate::fault::Fault;
use crate::java::Charset;
use crate::status::{Phase, Probe};
use crate::task::blocking;

/// A source's checked settings, which are all that it needs to run.
#[async_trait]
pub trait Source: Any + Send + Sync {
    /// What it reads, for the screen.
    fn target(&self) -> String;

    /// Runs until `context.stop` is cancelled or the input ends. After a fault the agent backs off
    /// and calls it again.
    async fn run(self: Arc<Self>, context: Context) -> Result<(), Fault>;
}

#[derive(Clone)]
pub struct Context {
    pub probe: Arc<Probe>,
    pub outlet: Arc<Outlet>,
    pub stop: CancellationToken,
    pub dirty: Arc<DirtyLog>,
    pub checkpoints: Arc<Checkpoints>,
}

impl Context {
    /// The source is up, so whatever kept it from starting is over.
    fn started(&self, activity: impl std::fmt::Display) {
        self.probe.run_fault().clear();
        self.probe.enter(Phase::Running);
        self.probe.announce(format_args!("started, {activity}"));
    }

    /// Puts events that cannot be read again: it waits for room, but once told to stop takes it.
    async fn put_or_overdraw(&self, batch: Batch, receipt: Option<Receipt>) {
        self.outlet.admit_or_overdraw(batch, self.stop.cancelled()).await.commit(receipt);
    }

    /// For a source on a thread of its own: waits for `future`, or returns `None` if told to stop.
    fn block_on<T>(&self, future: impl Future<Output = T>) -> Option<T> {
        Handle::current().block_on(self.stop.run_until_cancelled(future))
    }

    /// Runs a reader of files, whose every call may block, on a thread of its own.
    async fn on_thread(
        self,
        read: impl FnOnce(Self) -> Result<(), Fault> + Send + 'static,
    ) -> Result<(), Fault> {
        blocking(|| read(self)).await
    }
}

/// Streams are cut into lines before they are decoded.
fn require_single_byte_newline(section: &mut Section, key: &str, charset: Charset) -> Checked<()> {
    match charset.newline() {
        b"\n" => Ok(()),
        _ => Err(section.error(key, format!("is {}, which this source does not support", charset.name()))),
    }
}
