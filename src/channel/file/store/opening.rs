//! From locked directories to a queue that knows its backlog. It is tried for as long as it fails.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::shared::Shared;
use crate::channel::file::import;
use crate::channel::file::lock::Locks;
use crate::channel::file::log::{Log, RealDisk};
use crate::fault::Fault;
use crate::retry::Backoff;
use crate::status::Phase;
use crate::text::counted;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);

/// Returns `None` if the channel is closed first.
pub fn open(shared: &Shared) -> Option<(Log, Locks)> {
    let fault = shared.probe.fault_handle();
    let mut backoff = Backoff::default();
    loop {
        let started = Instant::now();
        let opened = try_open(shared);
        if opened.is_err() && shared.inbox.lock().is_closing {
            return None;
        }
        if let Some(opened) = fault.set(opened) {
            return Some(opened);
        }
        // An import that fails late, as on a full disk, must not keep the disk busy for good.
        if !shared.sleep(backoff.next_delay().max(started.elapsed() * 4)) {
            return None;
        }
    }
}

fn try_open(shared: &Shared) -> Result<(Log, Locks), Fault> {
    let Shared { layout, queue, probe, .. } = shared;
    let locks = Locks::take(layout)?;
    import::undo_unfinished(layout)?;
    let (log, findings) = Log::open(Arc::new(RealDisk), layout.clone())?;
    for warning in &findings.warnings {
        probe.warn(warning);
    }
    if let Some(tail) = &findings.torn_tail {
        probe.warn(&tail.to_string());
    }

    let limits = shared.inbox.lock().tuning.segments;
    let mut reported = None::<Instant>;
    let imported = import::run(&log, layout, limits, &mut |done, total| {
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
        for damage in &imported.damage {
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
