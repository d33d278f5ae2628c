//! From locked directories to a queue that knows its backlog. It is tried for as long as it fails.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Shared;
use crate::channel::file::import;
use crate::channel::file::lock::Locks;
use crate::channel::file::log::{Log, RealDisk};
use crate::fault::Fault;
use crate::status::Phase;
use crate::text::counted;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);

/// Returns `None` if the channel is closed first.
pub fn open(shared: &Shared) -> Option<(Log, Locks)> {
    let mut standing = None;
    loop {
        let started = Instant::now();
        match try_open(shared) {
            Ok(opened) => {
                shared.report(&mut standing, Ok(()));
                return Some(opened);
            }
            Err(_) if shared.inbox.lock().is_closing => return None,
            Err(fault) => shared.report(&mut standing, Err(fault)),
        }
        // An import that fails late, as on a full disk, must not keep the disk busy for good.
        let next_try = Instant::now() + started.elapsed() * 4;
        while shared.pause().then(Instant::now)? < next_try {}
    }
}

fn try_open(shared: &Shared) -> Result<(Log, Locks), Fault> {
    let Shared { layout, queue, probe, .. } = shared;
    let locks = Locks::take(layout)?;
    import::undo_unfinished(layout)?;
    let (log, findings) = Log::open(Arc::new(RealDisk), layout.clone())?;
    for warning in findings.warnings.iter() {
        probe.warn(warning);
    }
    if let Some(tail) = &findings.torn_tail {
        probe.warn(&tail.to_string());
    }

    let room = shared.inbox.lock().tuning.room();
    let mut reported = None::<Instant>;
    let imported = import::run(&log, layout, room, &mut |done, total| {
        if reported.is_none_or(|at| at.elapsed() >= PROGRESS_INTERVAL) {
            if reported.replace(Instant::now()).is_none() {
                probe.enter(Phase::Importing);
            }
            probe.announce(format_args!("is importing Flume's backlog: {}%", done * 100 / total.max(1)));
        }
        !shared.inbox.lock().is_closing
    })?;
    let mut lost = 0;
    if let Some(imported) = imported {
        for damage in imported.damage.iter() {
            tracing::error!("{probe} {damage}");
        }
        probe.announce(&imported);
        lost = imported.lost;
    }

    let backlog = log.backlog();
    queue.recover(backlog + lost);
    queue.lose(lost);
    probe.enter(Phase::Running);
    probe.announce(format_args!("started, with {} on disk", counted(backlog, "event")));
    Ok((log, locks))
}
