//! The operations of committed transactions.
//!
//! One cursor reads ahead to each commit and keeps only a count. A second then reads the same records again, so a
//! transaction of any size takes no memory.

use std::ops::Range;
use std::sync::Arc;

use jiff::Timestamp;

use super::record::{DEFINITION, Images};
use super::{Content, Definitions, Record, Records, SourceDefinitions, Trail};
use crate::cdc::{Kind, Position, Table, TrailOffset};
use crate::fault::Fault;

/// What only a transaction's first record tells. Either can be empty.
#[derive(Clone, Debug, Default)]
pub struct Transaction {
    pub id: String,
    pub commit_number: String,
}

/// One operation of a committed transaction.
pub struct Change<'a> {
    pub record: Record<'a>,
    pub table: &'a Arc<Table>,
    pub time: Timestamp,
    pub images: Images<'a>,
    /// The before image that came as a record of its own.
    pub separate_before: Option<&'a [u8]>,
    pub transaction: &'a Transaction,
    /// Within the transaction.
    pub index: u64,
    pub is_last: bool,
    pub next: Position,
    /// Its own record, with those that lie between it and the operation before it in its transaction.
    pub offsets: Range<TrailOffset>,
    /// The cursor that reads ahead, which is at the end of this transaction.
    pub lookahead: &'a Records,
}

#[allow(clippy::large_enum_variant, reason = "nearly every step is a change, and none is kept")]
pub enum Step<'a> {
    Change(Change<'a>),
    Ddl,
    /// The writer crashed within the transaction at this place, and has written it again.
    Abandoned(TrailOffset),
    /// A record that yields nothing by itself.
    Passed,
    /// There is no more for now. Unless a transaction is open, all before this position has been yielded.
    End(Option<Position>),
}

/// A transaction, or one record outside any.
#[derive(Clone, Copy, Default)]
struct TransactionSpan {
    start: Position,
    records: u64,
    is_abandoned: bool,
}

pub struct Reader {
    trail: Trail,
    lookahead: Records,
    /// What the lookahead has seen of a transaction that has not ended.
    open: Option<TransactionSpan>,
    stream: Records,
    /// What is left for the stream.
    current: TransactionSpan,
    definitions: Definitions,
    transaction: Transaction,
    index: u64,
    /// Where the last operation of the current transaction ended, or else where that began.
    operation_start: TrailOffset,
    /// Of the first transaction, the operations that an earlier run has delivered.
    resume: Position,
    before_image: Vec<u8>,
    has_before_image: bool,
}

impl Reader {
    pub fn open(trail: &Trail, from: Position, given: Arc<SourceDefinitions>) -> Result<Self, Fault> {
        let mut stream = Records::open(trail, from.place.file)?;
        let mut definitions = Definitions::new(given);
        let mismatch = || {
            trail.fault(
                from.place,
                "no record of the expected file begins; the position is wrong, or the file was replaced",
            )
        };
        if from.file_created.is_some() && from.file_created != stream.position().file_created {
            return Err(mismatch());
        }
        // The definitions that later records need lie anywhere before them.
        while stream.position().place < from.place {
            let record = stream.next()?.ok_or_else(mismatch)?;
            if record.type_code() == DEFINITION {
                definitions.learn(&record).map_err(|cause| trail.fault(record.position.place, cause))?;
            }
        }
        if from.place.offset != 0 && stream.position().place != from.place {
            return Err(mismatch());
        }
        Ok(Self {
            trail: trail.clone(),
            lookahead: stream.clone(),
            open: None,
            stream,
            current: TransactionSpan::default(),
            definitions,
            transaction: Transaction::default(),
            index: 0,
            operation_start: from.place,
            resume: from,
            before_image: Vec::new(),
            has_before_image: false,
        })
    }

    /// The records as far as they have been read ahead.
    pub fn ahead(&self) -> &Records {
        &self.lookahead
    }

    /// Where the transaction begins whose commit has not been written.
    pub fn uncommitted(&self) -> Option<TrailOffset> {
        self.open.map(|open| open.start.place)
    }

    /// Takes one record. After a fault the reader is of no further use.
    pub fn step(&mut self) -> Result<Step<'_>, Fault> {
        if self.current.records == 0 {
            let Some(span) = self.scan_next_transaction()? else {
                return Ok(Step::End(self.open.is_none().then(|| self.lookahead.position())));
            };
            self.current = span;
            self.index = 0;
            self.operation_start = span.start.place;
            self.has_before_image = false;
        }
        self.current.records -= 1;
        let (TransactionSpan { start, records: left, is_abandoned }, trail) = (self.current, &self.trail);
        let record = self
            .stream
            .next()?
            .ok_or_else(|| trail.fault(start.place, "the file was cut short while it was being read"))?;
        let Position { place, file_created, .. } = record.position;
        let fault = |cause: String| trail.fault(place, cause);
        let content = record.content().map_err(fault)?;
        if place == start.place {
            self.transaction = Transaction {
                id: record.system_token(b'6').into(),
                commit_number: record.system_token(b'L').into(),
            };
        }
        let images = match content {
            Content::Definition => {
                return self.definitions.learn(&record).map(|_| Step::Passed).map_err(fault);
            }
            Content::Restart { .. } if is_abandoned && left == 0 => return Ok(Step::Abandoned(start.place)),
            _ if is_abandoned => return Ok(Step::Passed),
            Content::Restart { .. } => return Ok(Step::Passed),
            Content::Ddl(_) => return Ok(Step::Ddl),
            Content::BeforeImage(image) if left > 0 && !self.has_before_image => {
                image.clone_into(&mut self.before_image);
                self.has_before_image = true;
                return Ok(Step::Passed);
            }
            Content::Change(images) if images.kind == Kind::Update || !self.has_before_image => images,
            _ => return Err(fault("a before image is not followed by its update".into())),
        };
        let separate_before = std::mem::take(&mut self.has_before_image).then_some(&self.before_image[..]);
        self.index += 1;
        let end = TrailOffset { offset: place.offset + record.length as u64, ..place };
        let offsets = std::mem::replace(&mut self.operation_start, end)..end;
        if start.place == self.resume.place && self.index <= self.resume.operations_done {
            return Ok(Step::Passed);
        }
        Ok(Step::Change(Change {
            table: self.definitions.table(&record).map_err(fault)?,
            time: record.time().map_err(|cause| fault(cause.into()))?,
            record,
            images,
            separate_before,
            transaction: &self.transaction,
            index: self.index - 1,
            is_last: left == 0,
            next: match left {
                0 => Position { place: end, operations_done: 0, file_created, checksum: None },
                _ => Position { operations_done: self.index, ..start },
            },
            offsets,
            lookahead: &self.lookahead,
        }))
    }

    fn scan_next_transaction(&mut self) -> Result<Option<TransactionSpan>, Fault> {
        while let Some(record) = self.lookahead.next()? {
            let fault = |cause| self.trail.fault(record.position.place, cause);
            let was_open = self.open.is_some();
            let span = self
                .open
                .get_or_insert(TransactionSpan { start: record.position, ..TransactionSpan::default() });
            span.records += 1;
            let has_ended = match record.content().map_err(fault)? {
                Content::Change(_) | Content::BeforeImage(_) if was_open && record.begins_transaction() => {
                    return Err(fault(format!(
                        "a transaction begins, but the one at {} has not ended",
                        span.start.place
                    )));
                }
                // Where older files have been purged, the first transaction may lack its beginning.
                Content::Change(_) | Content::BeforeImage(_) => record.ends_transaction(),
                Content::Restart { after_crash: true } => {
                    span.is_abandoned = was_open;
                    true
                }
                Content::Definition | Content::Ddl(_) | Content::Restart { .. } => !was_open,
            };
            if has_ended {
                return Ok(self.open.take());
            }
        }
        Ok(None)
    }
}
