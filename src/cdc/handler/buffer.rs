//! Gathers messages into events, and events into the next batch.
//!
//! Messages are first held in an open piece, which is one operation, or a transaction where an event is a group
//! of them. Only a whole piece moves on, so that a batch always ends at a position and a fault drops no more than
//! what will be read again.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;

use crate::cdc::{Kind, Position};
use crate::event::{Batch, BatchBuilder, Headers};
use crate::status::TableCounts;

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
    counts: HashMap<Arc<str>, TableCounts>,
    end: Option<Position>,
}

impl Piece {
    /// Moves the counts and the position on, and leaves this piece empty.
    fn close_into(&mut self, next: &mut Self) {
        for (table, counts) in self.counts.drain() {
            next.counts.entry(table).or_default().add(&counts);
        }
        next.end = self.end.take().or(next.end);
        next.operations += std::mem::take(&mut self.operations);
        next.messages += std::mem::take(&mut self.messages);
        self.body.clear();
        self.events.clear();
    }
}

/// Events, and the position that is reached once they are safe.
pub struct Output {
    pub batch: Batch,
    pub end: Position,
    pub counts: HashMap<Arc<str>, TableCounts>,
}

#[derive(Default)]
pub struct OutputBuffer {
    pub open: Piece,
    group: Piece,
    /// Only its counts and position are used.
    gathered: Piece,
    batch: BatchBuilder,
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
    pub fn count(&mut self, table: &Arc<str>, kind: Option<Kind>, time: Timestamp) {
        // A piece of one operation is whole by now, so its count need not pass through it.
        let piece = if self.is_grouping { &mut self.open } else { &mut self.gathered };
        let counts = piece.counts.entry(table.clone()).or_default();
        counts.last_at = Some(time);
        *match kind {
            Some(Kind::Insert) => &mut counts.inserts,
            Some(Kind::Update) => &mut counts.updates,
            Some(Kind::Delete) => &mut counts.deletes,
            Some(Kind::Truncate) => &mut counts.truncates,
            None => &mut counts.skipped,
        } += 1;
        piece.operations += 1;
    }

    /// Makes an event of each message in the open piece.
    pub fn end_operation(&mut self, end: Position) {
        self.open.end = Some(end);
        self.batch_bytes += emit(&mut self.open, &mut self.batch);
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
        self.batch_bytes += emit(&mut self.group, &mut self.batch);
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
        Some(Output { end: end?, counts, batch: std::mem::take(&mut self.batch).finish() })
    }
}

/// Returns the bytes that it added.
fn emit(piece: &mut Piece, batch: &mut BatchBuilder) -> usize {
    for schema in piece.schemas.drain(..) {
        batch.push(&schema.headers, &schema.body);
    }
    piece.events.iter().fold(0, |start, (end, headers)| {
        batch.push(headers, &piece.body[start..*end]);
        *end
    })
}
