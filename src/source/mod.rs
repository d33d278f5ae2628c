//! Sources read or receive events, and put them through an [`Outlet`].

mod awaited_channel;
mod datagrams;
mod datahub;
mod directories;
mod exec;
pub mod flowfile;
mod gone_files;
mod handover;
mod hold_up;
mod http;
mod java;
mod kafka;
mod lines;
mod listener;
mod loss;
mod mark;
mod netcat;
mod netcat_udp;
mod outlet;
mod route;
mod rpc;
mod sample;
mod senders;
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
use std::io;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
pub use handover::{Handover, PortClaim, Sockets};
pub use java::JavaSource;
pub use kafka::Plan as KafkaSourcePlan;
pub use outlet::{Outlet, RoutedReplay};
pub use route::{Route, Shares};
pub use sample::{SampleInput, TakeCut};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::task_tracker::TaskTrackerToken;
pub use trail::{Doubt, TrailSource};
pub use types::TYPES;

use self::awaited_channel::AwaitedChannel;
use self::loss::InHand;
use self::outlet::Admitted;
use crate::checkpoint::{Checkpoints, Receipt};
use crate::config::{Checked, Section};
use crate::dirty::{DirtyEvent, DirtyLog};
use crate::event::{Batch, Event, Headers};
use crate::fault::Fault;
use crate::format::records::Cut;
use crate::intercept::Arrival;
use crate::java::Charset;
use crate::retry::Backoff;
use crate::status::{Phase, Probe};
use crate::task::blocking;
use crate::wire::budget::Share;

/// A source's checked settings, which are all that it needs to run.
#[async_trait]
pub trait Source: Any + Send + Sync {
    /// What it reads, for the screen.
    fn target(&self) -> String;

    /// Whether it reads again what a kill has taken from memory, and gives its events origins.
    fn can_read_again(&self) -> bool {
        false
    }

    /// Whether a flumen can send it events with their origins.
    fn takes_origins(&self) -> bool {
        false
    }

    /// For a source that has both ways, that of its batch calls.
    fn arrival(&self) -> Arrival {
        Arrival::AsList
    }

    /// Makes of a sample what it would make of the same input, and touches nothing else. Blocks.
    fn read_sample(&self, input: SampleInput, take: TakeCut) -> io::Result<()> {
        input.read_bodies(take)
    }

    /// Follows the source's name, if what it makes of a sample is only a guess.
    fn sample_remark(&self) -> Option<&'static str> {
        None
    }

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
    pub sockets: Arc<Sockets>,
    /// Tells a stop that some task or thread of the source may still put events.
    pub _alive: TaskTrackerToken,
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
        self.put_or_overdraw_after(batch, receipt, self.stop.cancelled()).await;
    }

    async fn put_or_overdraw_after(
        &self,
        batch: Batch,
        receipt: Option<Receipt>,
        wait: impl Future<Output = ()>,
    ) {
        let in_hand = InHand::new(&self.probe, batch.len());
        self.outlet.admit_or_overdraw(batch, wait).await.commit(receipt);
        in_hand.pass_on();
        // Nothing else makes a stopping source wait, and its connections would starve the timers and the sinks.
        if self.stop.is_cancelled() {
            tokio::task::yield_now().await;
        }
    }

    /// For a peer that waits for an answer: waits for room for up to `keep-alive`. Meanwhile the memory
    /// of the events counts against the peer's share.
    async fn admit_within(
        &self,
        batch: Batch,
        arrival: Arrival,
        share: &mut Share,
        awaited: &AwaitedChannel,
    ) -> Option<Admitted<'_>> {
        if !share.grow_to(batch.weight()) {
            self.probe.warn("refuses events, since other requests hold too much of maxUnfinishedBytes");
            return None;
        }
        let admitting =
            self.outlet.admit_with(batch, arrival, std::future::pending(), |channel| awaited.set(channel));
        tokio::time::timeout(self.outlet.keep_alive(), admitting).await.ok()
    }

    /// Keeps input that is no event in the dirty log, and waits for as long as that cannot take it.
    async fn set_aside(&self, body: &[u8], is_part: bool, reason: String) {
        let event = Event { headers: &Headers::default(), body };
        self.set_aside_all(vec![DirtyEvent::new(&self.probe, event, reason).part(is_part)]).await;
    }

    async fn set_aside_all(&self, events: Vec<DirtyEvent>) {
        let in_hand = InHand::new(&self.probe, events.len());
        if self.keep_dirty(events).await {
            in_hand.pass_on();
        }
    }

    /// Sets aside the bad records of a cut of `file`, and counts what it left out. Blocks. False if a stop came
    /// first, and then the position must not pass the cut.
    fn account_for(&self, file: &Path, cut: &Cut) -> bool {
        let mut events = Vec::new();
        for record in &cut.bad {
            let event = Event { headers: &record.headers, body: &record.body };
            let reason = record.reason.clone().map(|reason| format!("in {}, {reason}", file.display()));
            events.push(DirtyEvent::new(&self.probe, event, reason).part(record.is_part));
        }
        if !events.is_empty() && !Handle::current().block_on(self.keep_dirty(events)) {
            return false;
        }
        if cut.left_out > 0 {
            self.probe.count(|counters| counters.filtered += cut.left_out);
        }
        true
    }

    /// Tries until the dirty log has taken the events, or until a stop.
    async fn keep_dirty(&self, events: Vec<DirtyEvent>) -> bool {
        let Self { probe, dirty, stop, .. } = self;
        let mut backoff = Backoff::default();
        let fault = probe.fault_handle();
        // A stop ends only the waiting, since a write that it cut short might be made twice.
        while fault.set(dirty.keep(probe, events.clone()).await).is_none() {
            if stop.is_cancelled() {
                return false;
            }
            stop.run_until_cancelled(tokio::time::sleep(backoff.next_delay())).await;
        }
        true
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
        _ => {
            let cause = format!("is {}, which this source does not support", charset.name());
            Err(section.error(key, cause + section.java_hint()))
        }
    }
}
