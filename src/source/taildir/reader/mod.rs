//! Takes turns among the files that have something to read.

mod reconcile;
mod stop;

use std::collections::{HashMap, HashSet, VecDeque};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::checkpoint::{Checkpoint, CheckpointStore, ClaimRequest, StateKind};
use crate::dirty::DirtyEvent;
use crate::event::{Batch, Event};
use crate::fault::{Fault, FaultContext};
use crate::source::Context;
use crate::source::directories::PathFaults;
use crate::source::mark::Mark;
use crate::source::outlet::Admitted;
use crate::source::taildir::file::{FileId, Found, TailedFile};
use crate::source::taildir::missed;
use crate::source::taildir::plan::Plan;
use crate::source::taildir::positions::{Positions, Saved};
use crate::source::watch::DirectoryWatch;
use crate::{sys, text};

/// How long one file is read while others wait.
const TURN: Duration = Duration::from_millis(250);
/// The least time between two looks at the directories while a put waits.
const CHECK_INTERVAL: Duration = Duration::from_millis(20);
/// How long a rotated or deleted file must be quiet before it can be finished.
const ROTATION_GRACE: Duration = Duration::from_secs(5);

pub fn run(plan: &Plan, context: &Context) -> Result<(), Fault> {
    let Context { probe, checkpoints, .. } = context;
    let path = &plan.position_file;
    let is_default = plan.settings.position_file.is_none();
    let request = ClaimRequest { path, kind: StateKind::File, is_default, target: plan.patterns() };
    let claim = checkpoints.owners.claim(probe, request)?;
    let mut is_first_start = false;
    let positions = checkpoints.open(probe, format!("TAILDIR {}", claim.identity()), |inputs| {
        is_first_start = true;
        Positions::load(claim, path, &checkpoints.owners, inputs, probe)
    })?;
    *positions.save_interval.lock() = plan.settings.save_interval.0;
    if is_first_start && !plan.settings.skip_to_end {
        missed::add_to_saved(plan, &mut positions.saved.lock(), probe);
    }
    let mut files = positions.files.lock();
    // A file that new patterns leave out is put aside here, or it would be taken for a rotated one.
    for (id, file) in files.extract_if(|_, file| plan.group_of(&file.name()).is_none()) {
        let mut saved = positions.saved.lock();
        saved.entry(id.inode).or_default().push(Saved::of(&file.input));
        positions.inputs().forget(&id);
    }
    for file in files.values_mut() {
        file.is_queued = false;
        file.stamp.1 = None;
        file.fault = probe.fault_handle();
        file.headers = plan.headers_of(&file.name());
    }
    context.started(format_args!("following {}", plan.patterns()));
    let open = files.iter().filter(|(_, file)| file.handle.is_some()).map(|(&id, _)| id).collect();
    let mut reader = Reader {
        plan,
        context,
        positions: &positions,
        files: &mut files,
        by_path: HashMap::new(),
        ready: VecDeque::new(),
        open,
        max_open: max_open_files(),
        watch: DirectoryWatch::new(context.probe.clone()),
        wakeups: positions.inputs().wakeups(),
        list_faults: PathFaults::default(),
        open_faults: PathFaults::default(),
        watched: HashMap::new(),
        holding: HashMap::new(),
        skip_to_end: is_first_start && plan.settings.skip_to_end,
        poll_interval: Duration::ZERO,
        next_listing: Instant::now(),
        earliest_listing: Instant::now(),
    };
    while !context.stop.is_cancelled() {
        reader.step();
    }
    reader.finish_gone_files();
    Ok(())
}

/// A quarter of the process's handles, which leaves the rest to sockets and other sources.
fn max_open_files() -> usize {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    limit.map_or(usize::MAX, |limit| limit as usize / 4).clamp(1, 4096)
}

struct Reader<'a> {
    plan: &'a Plan,
    context: &'a Context,
    positions: &'a Checkpoint<Positions>,
    files: &'a mut HashMap<FileId, TailedFile>,
    by_path: HashMap<PathBuf, FileId>,
    ready: VecDeque<FileId>,
    /// The files that may have a handle.
    open: HashSet<FileId>,
    max_open: usize,
    watch: DirectoryWatch,
    /// Changes when a reset or a dropped receipt has moved a file.
    wakeups: watch::Receiver<()>,
    list_faults: PathFaults,
    /// Of the files that could not be examined yet.
    open_faults: PathFaults,
    /// A directory that is deleted and made again needs a new watch.
    watched: HashMap<PathBuf, FileId>,
    /// When the files that hold back a joined event will have been quiet for long enough.
    holding: HashMap<FileId, Instant>,
    skip_to_end: bool,
    poll_interval: Duration,
    next_listing: Instant,
    /// Keeps a storm of renames from spending more than a tenth of the time on listing.
    earliest_listing: Instant,
}

impl<'a> Reader<'a> {
    fn step(&mut self) {
        self.check_for_changes();
        match self.ready.pop_front() {
            Some(id) => self.take_turn(id),
            None => drop(self.context.block_on(self.next_change())),
        }
    }

    fn check_for_changes(&mut self) {
        let changes = self.watch.take();
        // Every path must be looked at, so this cannot stop at the first that needs a listing.
        let unknown = changes.written.iter().filter(|path| !self.notice_write(path)).count();
        if changes.needs_listing || unknown > 0 {
            self.next_listing = self.next_listing.min(self.earliest_listing);
        }
        if self.wakeups.has_changed().unwrap_or(false) {
            self.wakeups.mark_unchanged();
            for id in self.positions.inputs().keys(|progress| progress.has_moved()) {
                self.enqueue(id);
            }
        }
        let now = Instant::now();
        if now >= self.next_listing {
            self.list();
        }
        let due: Vec<_> = self.holding.extract_if(|_, until| *until <= now).collect();
        for (id, _) in due {
            self.enqueue(id);
        }
    }

    /// Resolves when it is time to look around.
    async fn next_change(&self) {
        let deadline = self.holding.values().copied().fold(self.next_listing, Instant::min);
        let mut wakeups = self.wakeups.clone();
        tokio::select! {
            _ = tokio::time::timeout_at(deadline.into(), self.watch.changed()) => {}
            _ = wakeups.changed() => {}
        }
    }

    /// Files come and go while a full channel is waited for, and each needs its handle and position in
    /// time. Returns `None` if told to stop.
    fn admit(&mut self, batch: Batch) -> Option<Admitted<'a>> {
        let context = self.context;
        let mut admitting = std::pin::pin!(context.outlet.admit(batch));
        loop {
            let admitted = context.block_on(async {
                tokio::select! {
                    biased;
                    admitted = &mut admitting => Some(admitted),
                    () = async { tokio::time::sleep(CHECK_INTERVAL).await; self.next_change().await } => None,
                }
            });
            match admitted? {
                Some(admitted) => return Some(admitted),
                None => self.check_for_changes(),
            }
        }
    }

    /// False if only a listing can tell what happened.
    fn notice_write(&mut self, path: &Path) -> bool {
        let Some(&known) = self.by_path.get(path) else {
            let is_new_directory = self.plan.has_wildcards() && path.is_dir();
            return !is_new_directory
                && (self.plan.group_of(path).is_none() || self.positions.is_own_file(path));
        };
        self.enqueue(known);
        fs::metadata(path).is_ok_and(|metadata| FileId::of(&metadata) == known)
    }

    fn enqueue(&mut self, id: FileId) {
        if self.open.len() >= self.max_open && self.ready.is_empty() {
            self.close_waiting_files();
        }
        let Some(file) = self.files.get_mut(&id) else { return };
        // An early handle keeps the file within reach if it is deleted before its turn.
        if self.open.len() < self.max_open && file.open().is_ok() {
            self.open.insert(id);
        }
        let is_draining = file.mark.offset < file.drain_until;
        if std::mem::replace(&mut file.is_queued, true) {
            return;
        }
        let first_not_draining = || {
            self.ready
                .iter()
                .position(|id| self.files.get(id).is_none_or(|file| file.mark.offset >= file.drain_until))
        };
        let place = if is_draining { first_not_draining() } else { None };
        self.ready.insert(place.unwrap_or(self.ready.len()), id);
    }

    /// Closes the files that have nothing to read and can be opened again.
    fn close_waiting_files(&mut self) {
        self.open.retain(|id| {
            self.files.get_mut(id).is_some_and(|file| {
                if file.location.is_some() && !file.is_queued {
                    file.handle = None;
                }
                file.handle.is_some()
            })
        });
    }

    fn take_turn(&mut self, id: FileId) {
        if self.open.len() >= self.max_open && !self.open.contains(&id) {
            self.close_waiting_files();
        }
        // It counts as queued during its turn, which keeps its handle open.
        let Some(name) = self.files.get(&id).map(TailedFile::name) else { return };
        let read = self.read_turn(id, &name);
        let Some(file) = self.files.get_mut(&id) else { return };
        file.is_queued = false;
        let has_more = file.fault.set(read.context("read", name.display())).unwrap_or(false);
        if self.open.len() < self.max_open {
            self.open.insert(id);
        } else if !self.open.contains(&id) && file.location.is_some() {
            file.handle = None;
        }
        if has_more {
            self.enqueue(id);
        }
    }

    /// Tells whether the file may have more to read.
    fn read_turn(&mut self, id: FileId, name: &Path) -> io::Result<bool> {
        let plan = self.plan;
        let context = self.context;
        let started = Instant::now();
        for _ in 0..plan.settings.max_batch_count.0 {
            let Some(file) = self.files.get_mut(&id) else { return Ok(false) };
            file.follow_move();
            file.open()?;
            let is_finished = file.departed
                && file.last_activity + ROTATION_GRACE <= started
                && !may_have_writer(plan, file);
            match file.read(plan, false).and_then(|found| match found {
                Found::Nothing if is_finished => file.read(plan, true),
                found => Ok(found),
            })? {
                Found::Lines { batch, end } => {
                    let Some(admitted) = self.admit(batch) else { break };
                    let Some(file) = self.files.get_mut(&id) else { return Ok(false) };
                    if let Some(receipt) = file.input.receipt(end) {
                        admitted.commit(Some(receipt));
                        file.advance(end, false);
                    }
                }
                Found::Overlong { piece, end, is_last } => {
                    set_aside(plan, context, file, name, &piece)?;
                    if is_last {
                        file.input.skip_to(end);
                    }
                    file.advance(end, !is_last);
                }
                Found::OtherContent => {
                    context.probe.inform(&format!(
                        "found {} truncated or rewritten, and reads it from the start",
                        name.display()
                    ));
                    let held = file.held.take();
                    self.positions.inputs().restart(&file.input, Mark::default());
                    file.drain_until = 0;
                    file.was_truncated = true;
                    if let Some(held) = held {
                        // The file no longer has it.
                        Handle::current().block_on(context.put_or_overdraw(held.event, None));
                    }
                }
                Found::Nothing => {
                    // Without a handle a deadline that has passed would be due again and again.
                    let held = file.held.as_ref().filter(|_| file.handle.is_some());
                    self.holding.extend(held.map(|held| (id, held.until)));
                    if is_finished {
                        // Bytes that are left now are a hole, and nothing to report as unread.
                        file.input.lock().end = Some(file.mark.offset);
                        file.handle = None;
                    }
                    return Ok(false);
                }
            }
            if started.elapsed() >= TURN {
                break;
            }
        }
        Ok(true)
    }
}

fn may_have_writer(plan: &Plan, file: &TailedFile) -> bool {
    let Some(handle) = &file.handle else { return false };
    // A file that still has a name in our directories is opened again if it grows.
    let is_worth_waiting =
        || file.location.is_none() && file.last_activity.elapsed() < plan.settings.idle_timeout.0;
    sys::has_writer(handle).unwrap_or_else(is_worth_waiting)
}

fn set_aside(plan: &Plan, context: &Context, file: &TailedFile, name: &Path, piece: &[u8]) -> io::Result<()> {
    let Context { probe, dirty, .. } = context;
    let cause = if file.is_in_cut_line {
        "was gone and in the middle of a line when its source stopped".to_owned()
    } else {
        let limit = text::bytes(plan.settings.max_line_bytes.0 as u64);
        format!("has a line past the limit of {limit} (maxLineBytes)")
    };
    let reason = format!("{} {cause}; this part is at offset {}", name.display(), file.mark.offset);
    let event = DirtyEvent::new(probe, Event { headers: &file.headers, body: piece }, reason);
    Handle::current().block_on(dirty.keep(probe, vec![event])).map_err(io::Error::other)
}
