//! What each event of a handler stands for.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use jiff::Timestamp;

use crate::cdc::{Kind, Position, TrailOffset};
use crate::status::TableCounts;
use crate::text::counted;

/// By table.
pub type Counts = HashMap<Arc<str>, TableCounts>;

#[derive(Clone)]
pub struct Label {
    /// Of the first operation that it is made from.
    pub place: TrailOffset,
    pub content: Content,
    /// Where reading goes on after it. Absent if a later event is made from the same operation.
    pub end: Option<Position>,
    /// The [linear](TrailOffset::linear) offsets that stand for it and for no other event of its handler.
    /// A schema has none, because each reading sends it ahead of whichever operation comes first.
    pub offsets: Option<Range<u64>>,
}

#[derive(Clone)]
pub enum Content {
    Schema,
    Operation { table: Arc<str>, kind: Kind, time: Timestamp },
    Transactions(Counts),
}

impl Label {
    /// Adds its operations to `counts`.
    pub fn count(&self, counts: &mut Counts, is_dirty: bool) {
        let mut add = |table: &Arc<str>, own: &TableCounts| {
            let total = counts.entry(table.clone()).or_default();
            if is_dirty { total.add(&own.as_dirty()) } else { total.add(own) }
        };
        match &self.content {
            Content::Schema => {}
            Content::Operation { table, kind, time } => add(table, &one_operation(Some(*kind), *time)),
            Content::Transactions(tables) => {
                for (table, own) in tables {
                    add(table, own);
                }
            }
        }
    }
}

/// `kind` is absent if it is not delivered.
pub fn one_operation(kind: Option<Kind>, time: Timestamp) -> TableCounts {
    let mut counts = TableCounts { last_at: Some(time), ..TableCounts::default() };
    *match kind {
        Some(Kind::Insert) => &mut counts.inserts,
        Some(Kind::Update) => &mut counts.updates,
        Some(Kind::Delete) => &mut counts.deletes,
        Some(Kind::Truncate) => &mut counts.truncates,
        None => &mut counts.skipped,
    } = 1;
    counts
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = self.place;
        match &self.content {
            Content::Schema => write!(f, "the schema for the operation at {place}"),
            Content::Operation { table, kind, .. } => write!(f, "the {} on {table} at {place}", kind.word()),
            Content::Transactions(tables) => {
                let operations = tables.values().map(|counts| counts.total() - counts.skipped).sum();
                write!(f, "the group of {} at {place}", counted(operations, "operation"))
            }
        }
    }
}
