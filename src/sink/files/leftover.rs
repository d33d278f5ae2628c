//! Finishes one file that a fault or a kill left open: recovers the lease, cuts off a torn write, saves the origins
//! of the rest, and gives the file its final name. Each step can be taken again after another kill.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use rustix::io::Errno;

use super::entry::{Entry, OpenFileRecord, given_up_mark, in_state};
use super::file_system::{FileSystem, Leftover, Scheme};
use super::inspection::{Assessment, Repair, inspect};
use super::notes::{Note, SyncFailure};
use super::plan::Shared;
use crate::event::Ledger;
use crate::files::{if_present, parent, read_at, replace, sync_directory_if_possible};
use crate::text;

const MAY_BE_TORN: &str = ", whose last write may be torn";
/// Of the copy of what was cut off after a power cut, which lies where the file's entry was.
const COPY_EXTENSION: &str = "cut-off";

/// Tells whether the file is finished and its entry removed, or still waits for its lease.
pub fn finish(shared: &Shared, entry: &mut Entry, is_request_due: bool) -> io::Result<bool> {
    // What is proved from notes must not look like an unknown tail after a power cut.
    entry.syncing()()?;
    match if_present(finish_file(shared, entry, is_request_due))? {
        Some(false) => return Ok(false),
        Some(true) => {}
        // It was renamed just before a kill, deleted, or never made. It proves nothing, and origins are saved before a
        // rename. A power cut must not undo that once the entry is gone, or the file would keep its temporary name.
        None => {
            sync_name(&entry.record, &entry.record.in_use)?;
            if !shared.origins.has_saved(&entry.contents.durable_origins) {
                let record = &entry.record;
                let name = shared.plan.public_name(format_args!("{}{}", record.file_system, record.in_use));
                shared.probe.warn(&format!(
                    "left {name} open, and it is gone; its events are written anew only if they come again"
                ));
            }
        }
    }
    entry.remove_durably()?;
    shared.origins.doubts.settle(&entry.path);
    let _ = fs::remove_file(given_up_mark(&entry.path));
    Ok(true)
}

fn finish_file(shared: &Shared, entry: &mut Entry, is_request_due: bool) -> io::Result<bool> {
    let (scheme, _) = Scheme::split(&entry.record.file_system).map_err(io::Error::other)?;
    let file_system = &*shared.file_systems.get(&scheme)?;
    if !is_request_due && !file_system.is_closed(&entry.record.in_use)? {
        return Ok(false);
    }
    let Some(leftover) = take_over(file_system, entry)? else {
        // The cluster has the file, so what it has acknowledged need not wait for the lease.
        shared.origins.add(&entry.contents.durable_origins);
        shared.origins.doubts.narrow(&entry.path, entry.contents.pending_origins());
        return Ok(false);
    };
    let Assessment { origins, repair } = inspect(entry, &leftover)?;
    let record = &entry.record;
    let mut remark = match repair {
        Repair::None | Repair::Cut(_) => String::new(),
        Repair::NotOurs => return Ok(true),
        Repair::Leave => MAY_BE_TORN.into(),
        Repair::CutUnknown(length) => copy_tail(entry, &leftover, length)?,
    };
    if let Repair::Cut(length) | Repair::CutUnknown(length) = repair {
        if length == 0 {
            file_system.delete(&record.in_use)?;
            sync_name(record, &record.in_use)?;
            keep(shared, &origins);
            return Ok(true);
        }
        remark.insert_str(0, &cut(file_system, record, leftover.length, length)?);
    }
    keep(shared, &origins);
    if !record.is_series {
        // The sink need not wait for a rename.
        shared.origins.doubts.settle(&entry.path);
    }
    let name = publish(record, file_system)?;
    sync_name(record, &name)?;
    let name = shared.plan.public_name(format_args!("{scheme}{name}"));
    shared.probe.closed_file(format_args!("{name}{remark}"), "recovery");
    Ok(true)
}

fn take_over(file_system: &dyn FileSystem, entry: &mut Entry) -> io::Result<Option<Leftover>> {
    let id = entry.contents.created.as_ref().map(|created| created.file);
    let taken = file_system.take_over(&entry.record.in_use, id);
    let errno = taken.as_ref().err().and_then(Errno::from_io_error);
    // The next sync would succeed, whatever this one has lost.
    if entry.record.is_local() && matches!(errno, Some(Errno::IO | Errno::NOSPC | Errno::DQUOT)) {
        let note = Note::SyncFailed(SyncFailure { is_served_again: false });
        entry.append(&note).or_else(|_| entry.drop_notes())?;
    }
    taken
}

/// Gives what the log says of it.
fn cut(file_system: &dyn FileSystem, record: &OpenFileRecord, from: u64, to: u64) -> io::Result<String> {
    match file_system.cut(&record.in_use, to, &record.trailer) {
        Ok(()) if from == to => Ok(String::new()),
        Ok(()) => Ok(format!(", less {} that had not been acknowledged", text::bytes(from - to))),
        // Hadoop before 2.7.
        Err(error) if error.kind() == ErrorKind::Unsupported => Ok(MAY_BE_TORN.into()),
        Err(error) => Err(error),
    }
}

/// Gives what the log says of it.
fn copy_tail(entry: &Entry, leftover: &Leftover, start: u64) -> io::Result<String> {
    let Some(file) = &leftover.content else { return Ok(String::new()) };
    let path = entry.path.with_extension(COPY_EXTENSION);
    let tail = read_at(file, start, (leftover.length - start) as usize)?;
    replace(&path, &tail).map_err(|error| in_state(&path, &error))?;
    Ok(format!(", of which {} is a copy", path.display()))
}

fn keep(shared: &Shared, origins: &Ledger) {
    shared.origins.add(origins);
    shared.origins.save(origins, &shared.probe);
}

fn sync_name(record: &OpenFileRecord, name: &str) -> io::Result<()> {
    if record.is_local() { sync_directory_if_possible(parent(Path::new(name))) } else { Ok(()) }
}

/// Gives a closed file its final name, under a higher number if another writer has taken that.
pub fn publish(record: &OpenFileRecord, file_system: &dyn FileSystem) -> io::Result<String> {
    let mut number = record.number;
    loop {
        let name = record.final_name(number);
        if record.is_series || name == record.in_use {
            return Ok(record.in_use.clone());
        }
        match file_system.rename(&record.in_use, &name) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
            renamed => return renamed.map(|()| name),
        }
    }
}
