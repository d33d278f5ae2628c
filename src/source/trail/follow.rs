//! Reads the trail on a thread of its own, and puts what the handler makes of it.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use super::TrailSource;
use super::checkpoint::Checkpoint;
use crate::cdc::handler::{Handler, HandlerNotice, Output};
use crate::cdc::trail::{Reader, Step};
use crate::channel::Receipt;
use crate::fault::{Fault, FaultContext};
use crate::source::Context;
use crate::source::watch::DirectoryWatch;

/// How long the end of the trail goes unchecked if no change is reported, as on a network file system.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
const SETTLE_INTERVAL: Duration = Duration::from_millis(20);

pub fn run(source: &TrailSource, checkpoint: &Arc<Checkpoint>, context: &Context) -> Result<(), Fault> {
    let mut watch = DirectoryWatch::new(context.probe.clone());
    while !context.stop.is_cancelled() {
        let resets = checkpoint.epoch.subscribe();
        let (epoch, handler) = (*resets.borrow(), Handler::new(source.handler.clone()));
        let mut pass = Pass { source, checkpoint, context, resets, epoch, handler, is_started: false };
        let read = pass.read(&mut watch);
        // What lies before a fault is delivered.
        if read.is_err() {
            pass.handler.flush(None);
            pass.put();
        }
        match read {
            Ok(None) => continue,
            Ok(Some(())) => {}
            Err(fault) if source.until_end => context.probe.raise(fault),
            Err(fault) => return Err(fault),
        }
        if pass.settle().is_some() {
            break;
        }
    }
    Ok(())
}

/// Reading from one position on. A method returns `None` once the source is stopped or reset.
struct Pass<'a> {
    source: &'a TrailSource,
    checkpoint: &'a Arc<Checkpoint>,
    context: &'a Context,
    resets: watch::Receiver<u64>,
    epoch: u64,
    handler: Handler,
    is_started: bool,
}

impl Pass<'_> {
    fn read(&mut self, watch: &mut DirectoryWatch) -> Result<Option<()>, Fault> {
        let TrailSource { trail, handler, batch_size, until_end, .. } = self.source;
        let probe = &self.context.probe;
        let from = self.checkpoint.position()?;
        let mut reader =
            Reader::open(trail, from, handler.replicat.definitions.clone()).map_err(|mut fault| {
                if from.file_created.is_some() {
                    fault.cause += &format!(
                        "; reset the source, or remove {} to read all anew",
                        self.checkpoint.path.display()
                    );
                }
                fault
            })?;
        watch.add(trail.directory());
        let (mut has_reported_maps, mut last_end, mut complete_at) = (false, None, None);
        loop {
            let end = match reader.step()? {
                Step::Change(change) => {
                    self.handler
                        .handle(&change)
                        .map_err(|cause| trail.fault(change.record.position.place, cause))?;
                    if self.handler.is_full(*batch_size) && self.put().is_none() {
                        return Ok(None);
                    }
                    continue;
                }
                Step::Ddl => {
                    probe.inform("passes over DDL; a table's new definition follows in the trail");
                    continue;
                }
                Step::Abandoned(place) => {
                    probe.warn(&format!(
                        "passes over the transaction at {place}, which the writer began anew after a crash"
                    ));
                    continue;
                }
                Step::Passed => continue,
                Step::End(position) => position,
            };
            self.handler.flush(end.filter(|end| !self.checkpoint.is_at(*end)));
            if self.put().is_none() {
                return Ok(None);
            }
            let reached = reader.ahead().position();
            // The check lists the directory, so it is left out for as long as the trail grows.
            if last_end.replace(reached).is_none_or(|last| last == reached) {
                reader.ahead().check_end()?;
            }
            self.start();
            if complete_at == Some(reached) {
                self.report_maps();
                self.report_remainder(&reader);
                trail.check_finished()?;
                return Ok(Some(()));
            }
            // One more look follows, since a load may have added its last rows just before it let go of the file.
            if *until_end && !reader.ahead().is_being_written() {
                complete_at = Some(reached);
                continue;
            }
            has_reported_maps = has_reported_maps || *until_end || self.report_maps();
            if self.wait_for(tokio::time::timeout(POLL_INTERVAL, watch.changed())).is_none() {
                return Ok(None);
            }
            watch.take();
        }
    }

    /// Not at once, so that a fault which is met again stands throughout.
    fn start(&mut self) {
        if !std::mem::replace(&mut self.is_started, true) {
            self.context.started(format_args!("reading {}", self.source.trail));
        }
    }

    fn put(&mut self) -> Option<()> {
        let Context { probe, outlet, .. } = self.context;
        for notices in self.handler.take_notices() {
            match notices {
                HandlerNotice::Warning(warning) => probe.warn(&warning),
                HandlerNotice::Schema(file) => file
                    .save()
                    .context("write", file.path.display())
                    .unwrap_or_else(|fault| probe.incident(fault)),
            }
        }
        let Some(Output { batch, end, counts }) = self.handler.take() else { return self.wait_for(async {}) };
        self.start();
        if batch.is_empty() {
            self.wait_for(probe.unpaused())?;
            return self.checkpoint.advance(self.epoch, end, counts).map(Receipt::resolve);
        }
        let admitted = self.wait_for(outlet.admit(batch))?;
        admitted.commit(Some(self.checkpoint.advance(self.epoch, end, counts)?));
        Some(())
    }

    fn settle(&self) -> Option<()> {
        self.wait_for(async {
            while !self.checkpoint.is_settled() {
                tokio::time::sleep(SETTLE_INTERVAL).await;
            }
        })
    }

    fn wait_for<T>(&self, future: impl Future<Output = T>) -> Option<T> {
        let mut resets = self.resets.clone();
        self.context.block_on(async {
            tokio::select! {
                biased;
                _ = resets.wait_for(|epoch| *epoch != self.epoch) => None,
                value = future => Some(value),
            }
        })?
    }

    /// Gives whether there was one to report.
    fn report_maps(&self) -> bool {
        let idle: Vec<_> = self.handler.idle_maps().map(|map| map.label.as_str()).collect();
        if !idle.is_empty() {
            self.context
                .probe
                .warn(&format!("has read to the end, and no operation has matched {}", idle.join(", ")));
        }
        !idle.is_empty()
    }

    fn report_remainder(&self, reader: &Reader) {
        let (probe, ahead) = (&self.context.probe, reader.ahead());
        if let Some(place) = reader.uncommitted() {
            probe.warn(&format!(
                "leaves the transaction at {place} for the next run, since its commit is not in the trail"
            ));
        }
        if ahead.unread() > 0 {
            probe.warn(&format!(
                "leaves the record at {} for the next run, since it is not whole",
                ahead.position().place
            ));
        }
    }
}
