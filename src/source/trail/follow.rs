//! Reads the trail on a thread of its own, and puts what the handler makes of it.

use std::time::Duration;

use tokio::sync::watch;

use super::manifest::{Labels, PutManifest};
use super::origins::OriginAssigner;
use super::plan::TrailSource;
use super::position_file::PositionFile;
use super::trials::{Doubt, Trials};
use crate::cdc::Position;
use crate::cdc::handler::{Counts, Handler, HandlerNotice, Output};
use crate::cdc::trail::{Reader, Records, Step};
use crate::checkpoint::CheckpointStore;
use crate::event::Batch;
use crate::fault::{Fault, FaultContext};
use crate::source::Context;
use crate::source::watch::DirectoryWatch;

/// How long the end of the trail goes unchecked if no change is reported, as on a network file system.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

pub fn run(source: &TrailSource, positions: &PositionFile, context: &Context) -> Result<(), Fault> {
    let mut watch = DirectoryWatch::new(context.probe.clone());
    while !context.stop.is_cancelled() {
        let handler = Handler::new(source.handler.clone());
        let wakeups = positions.inputs().wakeups();
        let trials = Trials::new(source.doubt);
        let origins = OriginAssigner::new(source, positions);
        let mut pass =
            Pass { source, positions, context, wakeups, handler, trials, origins, is_started: false };
        match pass.read(&mut watch) {
            Ok(()) => {}
            Err(Halt::Interrupted) => continue,
            Err(Halt::Fault(fault)) => {
                // What lies before a fault is delivered.
                pass.handler.flush(None);
                let _ = pass.put();
                if !source.until_end {
                    return Err(fault);
                }
                context.probe.run_fault().raise(fault);
            }
        }
        if pass.wait_until_safe().is_ok() {
            break;
        }
    }
    Ok(())
}

/// Why a pass has ended before the trail did.
enum Halt {
    /// The source was stopped, or its position was moved.
    Interrupted,
    Fault(Fault),
}

impl From<Fault> for Halt {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

/// Reading from one position on.
struct Pass<'a> {
    source: &'a TrailSource,
    positions: &'a PositionFile,
    context: &'a Context,
    wakeups: watch::Receiver<()>,
    handler: Handler,
    trials: Trials,
    origins: OriginAssigner<'a>,
    is_started: bool,
}

impl Pass<'_> {
    fn read(&mut self, watch: &mut DirectoryWatch) -> Result<(), Halt> {
        let TrailSource { trail, handler, batch_size, until_end, .. } = self.source;
        let probe = &self.context.probe;
        let read = self.positions.input.lock().resume();
        let from = self.positions.or_start(read)?;
        let opened = Reader::open(trail, from, handler.replicat.definitions.clone());
        let mut reader = opened.map_err(|mut fault| {
            if from.file_created.is_some() {
                let path = self.positions.path.display();
                fault.cause += &format!("; reset the source, or remove {path} to read all anew");
            }
            fault
        })?;
        if self.source.doubt != Doubt::Never {
            // Before a reload, the source may have put an event on trial.
            self.wait_until_safe()?;
        }
        self.positions.check_stretches();
        watch.add(trail.directory());
        let mut has_reported_maps = false;
        let mut last_end = None;
        let mut complete_at = None;
        loop {
            let end = match reader.step()? {
                Step::Change(change) => {
                    if !self.origins.reaches(change.lookahead) {
                        self.enter_stretch(change.lookahead)?;
                    }
                    self.handler
                        .handle(&change)
                        .map_err(|cause| trail.fault(change.record.position.place, cause))?;
                    if self.handler.is_full(*batch_size) {
                        self.put()?;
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
            self.handler.flush(end.filter(|end| self.positions.input.lock().read() != Some(*end)));
            self.put()?;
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
                return Ok(());
            }
            // One more look follows, since a load may have added its last rows just before it let go of the file.
            if *until_end && !reader.ahead().is_being_written() {
                complete_at = Some(reached);
                continue;
            }
            has_reported_maps = has_reported_maps || *until_end || self.report_maps();
            let _ = self.wait_for(tokio::time::timeout(POLL_INTERVAL, watch.changed()))?;
            watch.take();
        }
    }

    fn enter_stretch(&mut self, records: &Records) -> Result<(), Halt> {
        self.handler.flush(None);
        self.put()?;
        if let Some(pause) = self.origins.pause(records) {
            self.wait_for(async { tokio::time::sleep(pause).await })?;
        }
        Ok(self.origins.advance(records)?)
    }

    /// Not at once, so that a fault which is met again stands throughout.
    fn start(&mut self) {
        if !std::mem::replace(&mut self.is_started, true) {
            self.context.started(format_args!("reading {}", self.source.trail));
        }
    }

    fn put(&mut self) -> Result<(), Halt> {
        let probe = &self.context.probe;
        for notices in self.handler.take_notices() {
            match notices {
                HandlerNotice::Warning(warning) => probe.warn(&warning),
                HandlerNotice::Schema(file) => file
                    .save()
                    .context("write", file.path.display())
                    .unwrap_or_else(|fault| probe.incident(fault)),
            }
        }
        let Some(output) = self.handler.take() else { return self.wait_for(async {}) };
        self.start();
        self.put_in_parts(output)
    }

    /// An event on trial is a put of its own, so that a stall leaves the position right before it.
    fn put_in_parts(&mut self, Output { mut batch, labels, end, skipped }: Output) -> Result<(), Halt> {
        self.origins.assign(&mut batch, &labels);
        let labels = Labels::new(labels);
        let manifest = |events, skipped| PutManifest {
            labels: labels.clone(),
            events,
            skipped,
            is_direct: self.source.is_direct,
            probe: self.context.probe.clone(),
        };
        let mut done = 0;
        loop {
            let Some(before) = batch.iter().position(|event| self.trials.is_due(event)) else { break };
            let trial = done + before;
            let up_to_trial = batch.clone().split_front(before + 1);
            for events in [done..trial, trial..trial + 1] {
                if !events.is_empty() {
                    let reached = labels.all[events.clone()].iter().rev().find_map(|label| label.end);
                    self.put_part(batch.split_front(events.len()), reached, manifest(events, Counts::new()))?;
                }
                self.wait_until_safe()?;
            }
            if let Some(event) = up_to_trial.iter().last().filter(|_| !labels.is_dirty(trial)) {
                self.trials.note_passed(event);
            }
            done = trial + 1;
        }
        self.put_part(batch, Some(end), manifest(done..labels.all.len(), skipped))
    }

    /// Without an `end`, the position stays where it is.
    fn put_part(&self, batch: Batch, end: Option<Position>, manifest: PutManifest) -> Result<(), Halt> {
        let Context { probe, outlet, .. } = self.context;
        let input = &self.positions.input;
        let end = end.or_else(|| input.lock().read());
        let events = batch.len();
        let receipt = || {
            input.receipt(end, events).map(|receipt| receipt.with_manifest(manifest)).ok_or(Halt::Interrupted)
        };
        if batch.is_empty() {
            self.wait_for(probe.unpaused())?;
            receipt()?.resolve();
        } else {
            let admitted = self.wait_for(outlet.admit(batch))?;
            admitted.commit(Some(receipt()?));
        }
        Ok(())
    }

    fn wait_until_safe(&self) -> Result<(), Halt> {
        let input = &self.positions.input;
        input.lock().detail.is_awaited = true;
        let waited = self.wait_for(self.wakeups.clone().wait_for(|()| input.lock().is_settled())).map(drop);
        input.lock().detail.is_awaited = false;
        waited
    }

    fn wait_for<T>(&self, future: impl Future<Output = T>) -> Result<T, Halt> {
        let mut wakeups = self.wakeups.clone();
        let waited = self.context.block_on(async {
            tokio::select! {
                biased;
                _ = wakeups.wait_for(|()| self.positions.input.lock().has_moved()) => None,
                value = future => Some(value),
            }
        });
        waited.flatten().ok_or(Halt::Interrupted)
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
        let probe = &self.context.probe;
        let ahead = reader.ahead();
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
