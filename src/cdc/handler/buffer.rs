//! Gathers messages into events, and events into the next batch.
//!
//! Messages are first held in an open piece, which is one operation, or a transaction where an event is a group
//! of them. Only a whole piece moves on, so that a batch always ends at a position and a fault drops no more than
//! what will be read again.

use std::ops::Range;
use std::sync::Arc;

use super::label::{Content, Counts, Label, one_operation};
use crate::cdc::{Change, Kind, Position, TrailOffset};
use crate::event::{Batch, BatchBuilder, Headers};

/// So that the channel's memory is shared among many batches, whatever the size of a row.
const MAX_BATCH_BYTES: usize = 256 << 10;
/// Keeps the position moving while nothing is mapped.
const MAX_BATCH_OPERATIONS: u64 = 100_000;

pub struct Message {
    pub headers: Headers,
    pub body: Vec<u8>,
}

#[derive(Default)]
pub struct Piece {
    /// To be sent ahead of the rest.
    pub schemas: Vec<Message>,
    pub body: Vec<u8>,
    /// Where each event ends in the body, and its headers. A group has one entry.
    pub events: Vec<(usize, Headers)>,
    pub messages: u64,
    pub operations: u64,
    counts: Counts,
    /// Where an event is one operation: the one that its events are made from.
    operation: Option<Content>,
    /// Of its first operation.
    place: Option<TrailOffset>,
    end: Option<Position>,
    /// From its first operation to its last.
    offsets: Option<Range<TrailOffset>>,
}

impl Piece {
    fn extend_over(&mut self, later: Range<TrailOffset>) {
        let start = self.offsets.as_ref().map_or(later.start, |earlier| earlier.start);
        self.offsets = Some(start..later.end);
    }

    /// Each event but the last has one of the piece's offsets, and the last has the rest.
    fn offsets_of_event(&self, index: usize) -> Option<Range<u64>> {
        let whole = self.offsets.as_ref()?;
        let (start, end) = (whole.start.linear()? + index as u64, whole.end.linear()?);
        let is_last = index + 1 == self.events.len();
        (start < end).then(|| start..if is_last { end } else { start + 1 })
    }

    /// Moves the counts and the position on, and leaves this piece empty.
    fn close_into(&mut self, next: &mut Self) {
        for (table, counts) in self.counts.drain() {
            next.counts.entry(table).or_default().add(&counts);
        }
        next.place = next.place.or(self.place.take());
        next.end = self.end.take().or(next.end);
        if let Some(offsets) = self.offsets.take() {
            next.extend_over(offsets);
        }
        next.operations += std::mem::take(&mut self.operations);
        next.messages += std::mem::take(&mut self.messages);
        self.body.clear();
        self.events.clear();
    }
}

/// Events, and the position that is reached once they are safe.
pub struct Output {
    pub batch: Batch,
    /// One for each event.
    pub labels: Vec<Label>,
    pub end: Position,
    /// The operations that are in no label.
    pub skipped: Counts,
}

#[derive(Default)]
pub struct OutputBuffer {
    pub open: Piece,
    group: Piece,
    /// Only its counts and position are used.
    gathered: Piece,
    batch: BatchBuilder,
    labels: Vec<Label>,
    batch_bytes: usize,
    /// Flume's events of transactions tell how many operations they hold.
    has_count_header: bool,
    /// An event is a group of transactions.
    is_grouping: bool,
}

impl OutputBuffer {
    pub fn new(has_count_header: bool, is_grouping: bool) -> Self {
        Self { has_count_header, is_grouping, ..Self::default() }
    }

    /// Counts an operation whose messages are in the open piece. `kind` is absent if it is not delivered.
    pub fn count(&mut self, table: &Arc<str>, kind: Option<Kind>, change: &Change) {
        let (table, time) = (table.clone(), change.time);
        self.open.operations += 1;
        self.open.place.get_or_insert(change.record.position.place);
        self.open.extend_over(change.offsets.clone());
        // A piece of one operation is whole by now, so its count need not pass through it.
        let piece = match kind {
            _ if self.is_grouping => &mut self.open,
            Some(kind) => return self.open.operation = Some(Content::Operation { table, kind, time }),
            None => &mut self.gathered,
        };
        piece.counts.entry(table).or_default().add(&one_operation(kind, time));
    }

    /// Makes an event of each message in the open piece.
    pub fn end_operation(&mut self, end: Position) {
        self.open.end = Some(end);
        self.batch_bytes += emit(&mut self.open, &mut self.batch, &mut self.labels);
        self.open.close_into(&mut self.gathered);
    }

    /// Adds the open piece to the group, after closing the group if both would exceed `max_bytes`.
    /// Returns the number of messages in the group.
    pub fn end_transaction(&mut self, end: Position, max_bytes: usize) -> u64 {
        if self.group.body.len() + self.open.body.len() > max_bytes {
            self.close_group();
        }
        self.open.end = Some(end);
        self.group.schemas.append(&mut self.open.schemas);
        self.group.body.append(&mut self.open.body);
        if self.group.events.is_empty() {
            self.group.events.append(&mut self.open.events);
        }
        self.open.close_into(&mut self.group);
        let messages = self.group.messages;
        if messages == 0 {
            self.close_group();
        }
        messages
    }

    pub fn close_group(&mut self) {
        if let Some((end, headers)) = self.group.events.first_mut() {
            *end = self.group.body.len();
            if self.has_count_header {
                *headers = headers.with("OP_COUNT", &self.group.messages.to_string());
            }
        }
        self.batch_bytes += emit(&mut self.group, &mut self.batch, &mut self.labels);
        self.group.close_into(&mut self.gathered);
    }

    pub fn is_full(&self, events: usize) -> bool {
        self.batch.len() >= events
            || self.batch_bytes >= MAX_BATCH_BYTES
            || self.gathered.operations >= MAX_BATCH_OPERATIONS
    }

    /// Returns `None` if no piece has been gathered since the last time.
    pub fn take(&mut self) -> Option<Output> {
        let Piece { end, counts, .. } = std::mem::take(&mut self.gathered);
        self.batch_bytes = 0;
        let labels = std::mem::take(&mut self.labels);
        Some(Output { end: end?, skipped: counts, labels, batch: std::mem::take(&mut self.batch).finish() })
    }
}

/// Returns the bytes that it added.
fn emit(piece: &mut Piece, batch: &mut BatchBuilder, labels: &mut Vec<Label>) -> usize {
    let place = piece.place.unwrap_or_default();
    for schema in piece.schemas.drain(..) {
        batch.push(&schema.headers, &schema.body);
        labels.push(Label { place, content: Content::Schema, end: None, offsets: None });
    }
    if let Some(before_last) = piece.events.len().checked_sub(1) {
        let content = piece.operation.take();
        let content = content.unwrap_or_else(|| Content::Transactions(std::mem::take(&mut piece.counts)));
        for index in 0..before_last {
            let offsets = piece.offsets_of_event(index);
            labels.push(Label { place, content: content.clone(), end: None, offsets });
        }
        labels.push(Label { place, content, end: piece.end, offsets: piece.offsets_of_event(before_last) });
    }
    piece.events.iter().fold(0, |start, (end, headers)| {
        batch.push(headers, &piece.body[start..*end]);
        *end
    })
}
