//! Gives the events of a trail their origins.
//!
//! A stretch reaches to where one file ended when it was reserved, and a transaction belongs to the stretch in
//! which it commits. A group of transactions is a repeat only if a later reading makes the same group. So a group
//! is closed where a stretch ends, and those ends are kept. That covers the groups which were closed because the
//! trail had no more.

use std::time::Duration;

use super::plan::TrailSource;
use super::position_file::PositionFile;
use crate::cdc::Position;
use crate::cdc::handler::Label;
use crate::cdc::trail::Records;
use crate::checkpoint::{CheckpointStore, Coverage};
use crate::event::{Batch, Origin, Place};
use crate::fault::Fault;

/// Before each new stretch, once the journal has many. Its room then lasts until a sink has synced, which frees some.
const STRETCH_PAUSE: Duration = Duration::from_millis(250);

pub struct OriginAssigner<'a> {
    source: &'a TrailSource,
    positions: &'a PositionFile,
    /// Of the stretch that the handler's events are from.
    end: Option<Position>,
}

impl<'a> OriginAssigner<'a> {
    pub fn new(source: &'a TrailSource, positions: &'a PositionFile) -> Self {
        Self { source, positions, end: None }
    }

    /// Whether the transaction at whose end `records` stand is in the present stretch.
    pub fn reaches(&self, records: &Records) -> bool {
        self.end.is_some_and(|end| records.position().place <= end.place)
    }

    /// How long to wait before [`Self::advance`], so that the journal need not drop the end of a group.
    pub fn pause(&self, records: &Records) -> Option<Duration> {
        let input = &self.positions.input;
        let is_new = input.end_of_stretch(Some(records.position())).is_none();
        (is_new && self.source.handler.is_grouping() && input.has_many_stretches()).then_some(STRETCH_PAUSE)
    }

    /// Goes on to the stretch of that transaction. All earlier events must have been put. Blocks.
    pub fn advance(&mut self, records: &Records) -> Result<(), Fault> {
        let input = &self.positions.input;
        let commit = records.position();
        let end = match input.end_of_stretch(Some(commit)).flatten() {
            Some(end) => end,
            None => {
                let end = records.end_of_file()?;
                // Each file has a checksum of its own.
                let is_same_file = self.end.is_some_and(|last| last.place.file == end.place.file);
                if is_same_file && !self.source.handler.is_grouping() {
                    input.reserve(Some(Some(end)));
                } else {
                    input.reserve_apart(Some(end));
                }
                end
            }
        };
        // A file that has just been cut ends before the commit.
        self.end = Some(end).filter(|end| commit.place <= end.place);
        if input.coverage(Some(end)) == Coverage::Unsynced {
            self.positions.inputs().sync_journal();
        }
        Ok(())
    }

    pub fn assign(&self, batch: &mut Batch, labels: &[Label]) {
        let coverage = self.end.map(|end| self.positions.input.coverage(Some(end)));
        if let Some(Coverage::Covered { stream, floor }) = coverage {
            let stream = stream.branch(&self.source.handler_digest);
            let origin =
                |label: &Label| Some(Origin { stream, floor, place: Place::of(label.offsets.clone()?) });
            batch.set_origins(labels.iter().map(origin));
        }
    }
}
