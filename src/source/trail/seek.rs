//! Finds positions in a trail. It reads records only as far as their headers, so that it can also lead past
//! one that stops the reader.

use jiff::Timestamp;

use crate::cdc::trail::{Content, Record, Records, Trail};
use crate::cdc::{Position, TrailOffset};
use crate::fault::Fault;
use crate::status::ResetTarget;

pub fn locate(trail: &Trail, target: ResetTarget, undo: Option<Position>) -> Result<Position, Fault> {
    let refuse = |cause: String| Fault::new("reset", trail, cause);
    match target {
        ResetTarget::Oldest => trail.oldest().map(Position::start_of),
        ResetTarget::Undo => undo.ok_or_else(|| refuse("it has not been reset".into())),
        ResetTarget::Latest => first_transaction(trail, Timestamp::MAX),
        ResetTarget::Time(time) => first_transaction(trail, time),
        ResetTarget::Place { file, offset } => {
            let wanted = TrailOffset { file, offset };
            let mut records = Records::open(trail, file)?;
            while records.position().place < wanted && records.next()?.is_some() {}
            match records.position() {
                found if found.place == wanted || offset == 0 => Ok(found),
                found => Err(refuse(format!("no record begins at {wanted}; one does at {}", found.place))),
            }
        }
    }
}

fn is_operation(record: &Record) -> bool {
    matches!(record.content(), Ok(Content::Change(_)) | Err(_))
}

/// The start of the first transaction at or after a time, or else the end of the last that has committed.
fn first_transaction(trail: &Trail, time: Timestamp) -> Result<Position, Fault> {
    let is_change =
        |record: &Record| is_operation(record) || matches!(record.content(), Ok(Content::BeforeImage(_)));
    let is_late = |record: &Record| record.time().is_ok_and(|own| own >= time);
    let mut start = trail.oldest()?;
    // The newest file in which an earlier transaction begins, so that older ones need not be read.
    'files: for file in trail.files()?.iter().rev() {
        let mut records = Records::open(trail, file.number)?;
        while let Some(record) = records.next()? {
            if is_change(&record) && record.begins_transaction() {
                if is_late(&record) || record.position.place.file != file.number {
                    break;
                }
                start = file.number;
                break 'files;
            }
        }
    }
    let mut records = Records::open(trail, start)?;
    let mut open = None;
    while let Some(record) = records.next()? {
        if is_change(&record) {
            if record.begins_transaction() && is_late(&record) {
                return Ok(record.position);
            }
            open = if record.begins_transaction() { Some(record.position) } else { open };
            if record.ends_transaction() {
                open = None;
            }
        }
    }
    Ok(open.unwrap_or(records.position()))
}

/// The operations from one position up to another, as far as they can be read. None if that is backwards.
pub fn operations_between(trail: &Trail, start: Position, end: Position) -> Result<u64, Fault> {
    let (from, to) = (start.place, end.place);
    if to < from {
        return Ok(0);
    }
    let mut operations = end.operations_done;
    for file in trail.files()?.iter().filter(|file| (from.file..=to.file).contains(&file.number)) {
        let Ok(mut records) = Records::open(trail, file.number) else { continue };
        while let Ok(Some(record)) = records.next()
            && let place = record.position.place
            && place.file == file.number
            && place < to
        {
            operations += u64::from(place >= from && is_operation(&record));
        }
    }
    Ok(operations.saturating_sub(start.operations_done))
}
