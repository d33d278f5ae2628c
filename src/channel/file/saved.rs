//! What a channel has in memory at a stop: it is saved in the state directory, and served first at the next start.
//!
//! Each channel gets a file channel's log under `saved/`, which is deleted once all of it is delivered.
//!
//! The events keep their origins, since a source may read them again and a sink may have stored them. The source's
//! floor moves past them, so the channel clears all floors for as long as it may serve them.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;
use std::{fs, io};

use parking_lot::{Condvar, Mutex};

use super::lock::Locks;
use super::log::{Appended, Log, LogDirectories, OriginPolicy, Read, Reader, RealDisk, SegmentLimits};
use super::saved_channels::SavedChannels;
use super::store::SAVE_AFTER_EVENTS;
use crate::channel::Queue;
use crate::channel::entry::{Backing, Entry};
use crate::fault::{Fault, FaultContext};
use crate::files::{if_present, make_private_directory};
use crate::retry::Backoff;
use crate::status::Probe;
use crate::text::counted;

const SEGMENTS: SegmentLimits = SegmentLimits { segment_bytes: 64 << 20, reserved_bytes: 0 };
/// How much is written with one sync.
const APPEND_BYTES: usize = 4 << 20;
/// A kill repeats what was delivered within about this long.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(10);
/// Between looks at whether the files are still there.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// The saved events of one channel.
pub struct SavedEvents {
    shared: Arc<Shared>,
    follower: Mutex<Follower>,
}

struct Shared {
    channels: Arc<SavedChannels>,
    path: PathBuf,
    queue: Arc<Queue>,
    probe: Arc<Probe>,
    inbox: Mutex<Inbox>,
    wake: Condvar,
}

#[derive(Default)]
struct Inbox {
    settled: Vec<Range<u64>>,
    is_closing: bool,
}

impl Inbox {
    fn settled_events(&self) -> u64 {
        self.settled.iter().map(|range| range.end - range.start).sum()
    }
}

impl SavedEvents {
    /// If the last run left events, the queue takes and serves nothing until it has them.
    pub fn open(channels: Arc<SavedChannels>, queue: Arc<Queue>, probe: Arc<Probe>) -> Self {
        let path = channels.path_of(probe.name());
        let has_events = channels.found.lock().contains(&path);
        let shared =
            Arc::new(Shared { channels, path, queue, probe, inbox: Mutex::default(), wake: Condvar::new() });
        let mut follower = Follower::default();
        if has_events {
            shared.queue.begin_restoring();
            follower.start(&shared);
        }
        Self { shared, follower: Mutex::new(follower) }
    }

    /// The events at these positions are delivered or dirty.
    pub fn settled(&self, positions: Vec<Range<u64>>) {
        if !positions.is_empty() {
            self.shared.inbox.lock().settled.extend(positions);
            self.shared.wake.notify_one();
        }
    }

    /// Saves the queued events that a kill would lose, while sinks go on draining. Blocks.
    pub fn save_at_risk(&self) {
        let shared = &self.shared;
        let mut follower = self.follower.lock();
        if follower.is_closed || shared.queue.is_restoring() {
            return;
        }
        shared.queue.save_ready(Entry::is_at_risk, |entries| {
            follower.stop(shared);
            // The last save tries again, and reports a failure.
            let _ = shared.write(entries);
            follower.start(shared);
        });
    }

    /// Blocks until the progress is saved.
    pub fn close(&self) {
        let mut follower = self.follower.lock();
        follower.is_closed = true;
        follower.stop(&self.shared);
    }

    /// Saves all that a closed channel has in memory alone. What cannot be saved stays at risk. Blocks.
    pub fn save(&self) {
        let Shared { queue, probe, path, .. } = &*self.shared;
        queue.close();
        queue.save_ready(Entry::must_be_saved, |entries| match self.shared.write(entries) {
            Ok(()) => {
                let events = counted(entries.iter().map(Entry::events).sum(), "event");
                probe.announce(format_args!("saved {events} in {}", path.display()));
            }
            Err(fault) => tracing::error!("{probe} {fault}"),
        });
    }
}

/// The thread that has the log open for as long as any of its events is left.
#[derive(Default)]
struct Follower {
    thread: Option<JoinHandle<()>>,
    is_closed: bool,
}

impl Follower {
    fn start(&mut self, shared: &Arc<Shared>) {
        shared.inbox.lock().is_closing = false;
        shared.queue.begin_saved_events();
        let shared = shared.clone();
        self.thread = Some(std::thread::spawn(move || shared.follow()));
    }

    fn stop(&mut self, shared: &Shared) {
        shared.inbox.lock().is_closing = true;
        shared.wake.notify_one();
        // After a panic there the log is as it was, which can only cause repeats.
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Shared {
    /// Makes the directory that holds it.
    fn layout(&self) -> Result<LogDirectories, Fault> {
        let directory = &self.channels.directory;
        make_private_directory(directory).context("make", directory.display())?;
        Ok(LogDirectories::new([self.path.clone()], [self.path.clone()]))
    }

    fn open_log(&self) -> Result<(Log, Locks), Fault> {
        let layout = self.layout()?;
        let locks = Locks::take(&layout)?;
        let (log, findings) = Log::open(Arc::new(RealDisk), layout)?;
        for warning in &findings.warnings {
            self.probe.warn(warning);
        }
        Ok((log, locks))
    }

    fn write(&self, entries: &mut [Entry]) -> Result<(), Fault> {
        let (log, _locks) = self.open_log()?;
        Self::append(&log, entries)
    }

    /// Events that were saved before are written again, in case their files were deleted meanwhile.
    fn append(log: &Log, mut entries: &mut [Entry]) -> Result<(), Fault> {
        // A log that was begun anew gives the old positions to other events.
        let earlier_end = log.end().position;
        while !entries.is_empty() {
            let mut bytes = 0;
            let is_past_limit = |entry: &Entry| {
                bytes += entry.weight;
                bytes >= APPEND_BYTES
            };
            let count = entries.iter().position(is_past_limit).map_or(entries.len(), |last| last + 1);
            let (part, rest) = entries.split_at_mut(count);
            for entry in part.iter_mut() {
                entry.batch.clear_floors();
            }
            let batches = part.iter().map(|entry| &entry.batch);
            let Appended { stream, mut position } =
                log.append(batches, part[0].since, SEGMENTS, OriginPolicy::Keep)?;
            for entry in part {
                entry.batch.fill_origins(stream, 0, position);
                log.settle(entry.saved_positions().filter(|old| old.end <= earlier_end).as_slice());
                entry.mark_saved(position);
                position += entry.events();
            }
            log.save_progress()?;
            entries = rest;
        }
        log.save_checkpoint()?;
        log.reclaim(None)
    }

    /// Restores the events if that is due, and follows their delivery until none is left or the channel closes.
    fn follow(&self) {
        let fault = self.probe.fault_handle();
        let mut backoff = Backoff::default();
        let (log, mut locks) = loop {
            let opened = if self.queue.is_restoring() { self.restore() } else { self.open_log() };
            if let Some(opened) = fault.set(opened) {
                break opened;
            }
            if self.is_closing_within(backoff.next_delay()) {
                return;
            }
        };
        let mut gone = 0..0;
        while log.backlog() > 0 {
            let mut inbox = self.inbox.lock();
            let is_idle = |inbox: &mut Inbox| inbox.settled.is_empty() && !inbox.is_closing;
            self.wake.wait_while_for(&mut inbox, is_idle, CHECK_INTERVAL);
            log.settle(&std::mem::take(&mut inbox.settled));
            let is_closing = inbox.is_closing;
            drop(inbox);
            if give_up_missing_files(&log) || locks.first_lost().is_some() {
                gone.end = log.end().position;
            }
            if log.unsettled(&gone) > 0 {
                self.save_again(&log, &mut locks, &gone);
            }
            if is_closing && log.backlog() > 0 {
                fault.set(log.save_checkpoint());
                return;
            }
            fault.set(log.save_progress());
            let can_wait =
                |inbox: &mut Inbox| !inbox.is_closing && inbox.settled_events() < SAVE_AFTER_EVENTS;
            self.wake.wait_while_for(&mut self.inbox.lock(), can_wait, PROGRESS_INTERVAL);
        }
        // The checkpoint first, so that a crash in between repeats nothing.
        let _ = log.save_checkpoint();
        self.queue.end_saved_events();
        if let Err(error) = if_present(self.delete_log()) {
            self.probe.incident(Fault::io("delete", self.path.display(), &error));
        }
        self.channels.found.lock().remove(&self.path);
    }

    /// For events whose files were taken away. Those that are out with a sink are left for a later call.
    fn save_again(&self, log: &Log, locks: &mut Locks, gone: &Range<u64>) {
        let is_gone = |entry: &Entry| entry.saved_positions().is_some_and(|own| gone.contains(&own.start));
        self.queue.save_ready(is_gone, |entries| {
            for entry in entries.iter_mut() {
                log.settle(entry.saved_positions().as_slice());
                entry.mark_at_risk();
            }
            log.drop_stale_progress();
            let events = counted(entries.iter().map(Entry::events).sum(), "event");
            let renewed = self.layout().and_then(|layout| locks.renew(&layout));
            match renewed.and_then(|()| Self::append(log, entries)) {
                Ok(()) => {
                    self.probe.warn(&format!("found {} gone, and saved {events} again", self.path.display()))
                }
                Err(fault) => self.probe.incident(fault),
            }
        });
    }

    /// Damaged bytes are moved out first, since they may be all that is left of events.
    fn delete_log(&self) -> io::Result<()> {
        for file in fs::read_dir(&self.path)? {
            let file = file?;
            if file.path().extension().is_some_and(|extension| extension == "damaged") {
                let kept = self.channels.directory.join(file.file_name());
                fs::rename(file.path(), &kept)?;
                self.probe.announce(format_args!("moved the damaged bytes to {}", kept.display()));
            }
        }
        fs::remove_dir_all(&self.path)
    }

    /// All of it was in memory before, so it is read in one go.
    fn restore(&self) -> Result<(Log, Locks), Fault> {
        let (log, locks) = self.open_log()?;
        let mut reader = Reader::default();
        let mut entries = Vec::new();
        let mut lost = 0;
        while let Some(read) = reader.next(&log)? {
            match read {
                Read::Events { position, mut batch, time } => {
                    batch.clear_floors();
                    entries.push(Entry::new(position, Backing::Saved(position), batch, None, time));
                }
                Read::Damage(mut damage) => {
                    log.keep_aside(&mut damage)?;
                    tracing::error!("{} {damage}", self.probe);
                    lost += damage.lost;
                }
            }
        }
        self.queue.restore(entries, lost);
        let events = counted(log.backlog(), "event");
        self.probe.announce(format_args!("has {events} from the last stop, and delivers them first"));
        Ok((log, locks))
    }

    fn is_closing_within(&self, delay: Duration) -> bool {
        let mut inbox = self.inbox.lock();
        self.wake.wait_while_for(&mut inbox, |inbox| !inbox.is_closing, delay);
        inbox.is_closing
    }
}

/// Tells whether there were any. No event is lost by it, since all of them are in memory.
fn give_up_missing_files(log: &Log) -> bool {
    let mut missing = log.missing_segments();
    missing.extend(log.end_broken_segment());
    let mut reader = Reader::default();
    reader.skip_to(log.end());
    for segment in &missing {
        log.give_up(segment, &mut reader);
    }
    !missing.is_empty()
}
