//! An operator's drain: every source is paused, and the sinks empty the channels while the agent stays up.
//!
//! A pause, unlike a stop, loses no line of a command and closes no connection, so it can be undone without a trace.

use std::sync::Arc;

use futures_util::future::join_all;
use jiff::Timestamp;
use tokio_util::task::AbortOnDropHandle;

use super::roster::WatchedSource;
use super::shared::Shared;
use crate::status::{DrainStatus, Probe, Reply};
use crate::task::blocking;

pub struct Drain {
    shared: Arc<Shared>,
    /// The sources that it has paused. Any that was paused before stays so at its end.
    paused: Vec<String>,
    /// Present from its beginning to its end.
    emptying: Option<AbortOnDropHandle<()>>,
}

impl Drain {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { shared, paused: Vec::new(), emptying: None }
    }

    pub fn begin(&mut self) -> Reply {
        for WatchedSource { probe: source, .. } in &self.shared.running().roster.sources {
            self.pause(source);
        }
        self.empty_channels();
        Ok(self.shared.note(&self.shared.agent, "is draining: its sources are paused"))
    }

    pub fn end(&mut self) -> Reply {
        if self.emptying.is_none() {
            return Err("no drain has paused the sources".into());
        }
        for WatchedSource { probe: source, .. } in &self.shared.running().roster.sources {
            if self.paused.iter().any(|name| name == source.name()) {
                source.set_paused(false);
            }
        }
        self.forget();
        Ok(self.shared.note(&self.shared.agent, "has ended its drain, and reads on"))
    }

    /// Ends the drain, if there is one, and leaves the sources as they are.
    pub fn forget(&mut self) {
        self.emptying = None;
        self.paused.clear();
        self.shared.running.lock().drain = None;
    }

    /// Pauses a source during a drain. One that a reload adds must get this before it starts.
    pub fn cover(&mut self, source: &Probe) {
        if self.emptying.is_some() {
            self.pause(source);
        }
    }

    fn pause(&mut self, source: &Probe) {
        if !source.is_paused() {
            source.set_paused(true);
            self.paused.push(source.name().to_owned());
        }
    }

    /// For after a reload, which may have brought other channels.
    pub fn renew(&mut self) {
        if self.emptying.is_some() {
            self.empty_channels();
        }
    }

    fn empty_channels(&mut self) {
        let mut running = self.shared.running.lock();
        let since = running.drain.map_or_else(Timestamp::now, |drain| drain.since);
        running.drain = Some(DrainStatus { since, is_done: false });
        self.emptying = Some(AbortOnDropHandle::new(tokio::spawn(empty_and_save(self.shared.clone()))));
    }
}

async fn empty_and_save(shared: Arc<Shared>) {
    let roster = shared.running().roster;
    join_all(roster.channels.iter().map(|channel| channel.quiet())).await;
    // A position that cannot be saved is a fault of its source, and can only repeat events.
    let checkpoints = roster.probes().filter_map(|probe| shared.checkpoints.of(probe));
    join_all(checkpoints.map(|checkpoint| blocking(move || checkpoint.save_now()))).await;
    shared.options.dirty.recount().await;
    if let Some(drain) = &mut shared.running.lock().drain {
        drain.is_done = true;
    }
}
