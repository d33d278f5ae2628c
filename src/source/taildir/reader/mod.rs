//! Watches the files, and queues those that have something to read.

mod copies;
mod examine;
mod origins;
mod reconcile;
mod retire;
mod rotations;
mod stop;
mod transfer;
mod turn;

use std::collections::{HashMap, HashSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::checkpoint::{Checkpoint, CheckpointStore, ClaimRequest, StateKind};
use crate::event::Batch;
use crate::fault::Fault;
use crate::file_clocks::FileClocks;
use crate::file_metadata::FileId;
use crate::source::Context;
use crate::source::directories::PathFaults;
use crate::source::outlet::Admitted;
use crate::source::taildir::cursor::Piece;
use crate::source::taildir::file::{Identity, TailedFile};
use crate::source::taildir::plan::Plan;
use crate::source::taildir::positions::Positions;
use crate::source::taildir::saved::Saved;
use crate::source::taildir::unmatched::UnmatchedGroups;
use crate::source::watch::DirectoryWatch;

/// The least time between two looks at the directories while a put waits.
const CHECK_INTERVAL: Duration = Duration::from_millis(20);
/// How long a rotated or deleted file must be quiet before it can be finished.
const ROTATION_GRACE: Duration = Duration::from_secs(5);
/// How long a file must be quiet before what it holds is taken for all that a copy or a rewrite puts there.
const SETTLE_TIME: Duration = Duration::from_secs(1);
/// The longest wait for a file to settle.
const MAX_DOUBT: Duration = Duration::from_secs(30);
/// The time between two listings during such a wait.
const RECHECK_INTERVAL: Duration = Duration::from_millis(200);
/// How many files with unrelated names are compared with one that is new or truncated.
const MAX_STRANGERS: usize = 16;

pub fn run(plan: &Arc<Plan>, context: &Context) -> Result<(), Fault> {
    let Context { probe, checkpoints, .. } = context;
    let path = &plan.position_file;
    let is_default = plan.settings.position_file.is_none();
    let request = ClaimRequest { path, kind: StateKind::File, is_default, target: plan.patterns() };
    let claim = checkpoints.owners.claim(probe, request)?;
    let mut is_first_start = false;
    let positions = checkpoints.open(probe, format!("TAILDIR {}", claim.identity()), |inputs| {
        is_first_start = true;
        Positions::load(claim, plan.clone(), &checkpoints.owners, inputs, probe)
    })?;
    *positions.plan.lock() = plan.clone();
    let mut files = positions.files.lock();
    // A file that new patterns leave out is put aside here, or it would be taken for a rotated one.
    for (id, file) in files.extract_if(|_, file| plan.group_of(&file.name()).is_none()) {
        let mut saved = positions.saved.lock();
        saved.entry(id.inode).or_default().extend(Saved::of(&file.input));
        positions.inputs().forget(&id);
    }
    for file in files.values_mut() {
        file.is_queued = false;
        file.awaits_sync = false;
        file.stamp = None;
        file.fault = probe.fault_handle();
        file.cursor.set_headers(plan.headers_of(&file.name()));
    }
    context.started(format_args!("following {}", plan.patterns()));
    let open = files.iter().filter(|(_, file)| file.handle.is_some()).map(|(&id, _)| id).collect();
    let mut reader = Reader {
        plan,
        context,
        positions: &positions,
        files: &mut files,
        by_path: HashMap::new(),
        link_targets: HashSet::new(),
        ready: VecDeque::new(),
        open,
        max_open: max_open_files(),
        watch: DirectoryWatch::new(context.probe.clone()),
        wakeups: positions.inputs().wakeups(),
        list_faults: PathFaults::default(),
        open_faults: PathFaults::default(),
        watched: HashMap::new(),
        wake_times: HashMap::new(),
        current: None,
        detached: VecDeque::new(),
        rotations: HashMap::new(),
        clocks: FileClocks::default(),
        unmatched: UnmatchedGroups::new(plan, probe),
        skip_to_end: is_first_start && plan.settings.skip_to_end,
        needs_save: false,
        has_absent_histories: true,
        sync_round: SyncRound::default(),
        poll_interval: Duration::ZERO,
        next_listing: Instant::now(),
        earliest_listing: Instant::now(),
    };
    for home in reader.vacated_homes() {
        reader.note_rotation(home, u64::MAX);
    }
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

/// A time after a name was seen to rotate. One listing is not enough, since files are renamed under it.
struct Rotation {
    /// A missed file was last changed no later than this.
    before: u64,
    until: Instant,
}

/// What has waited since the last sync of the journal.
#[derive(Default)]
struct SyncRound {
    files: u32,
    bytes: usize,
    earliest_sync: Option<Instant>,
}

struct Reader<'a> {
    plan: &'a Plan,
    context: &'a Context,
    positions: &'a Checkpoint<Positions>,
    files: &'a mut HashMap<FileId, TailedFile>,
    by_path: HashMap<PathBuf, FileId>,
    /// Where matching links lead, whether or not a file is there.
    link_targets: HashSet<PathBuf>,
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
    /// When files will have more to read without a notice, as when they have been quiet for long enough.
    wake_times: HashMap<FileId, Instant>,
    /// The file whose turn it is. Its content can pass to a copy while a put waits.
    current: Option<FileId>,
    /// What was read from content that is now gone, with the file's name.
    detached: VecDeque<(PathBuf, Piece)>,
    /// By the path that has rotated.
    rotations: HashMap<PathBuf, Rotation>,
    clocks: FileClocks,
    unmatched: UnmatchedGroups,
    skip_to_end: bool,
    /// The position file lacks a file's content, or has it under another file.
    needs_save: bool,
    /// Those of files that went away while the agent was stopped.
    has_absent_histories: bool,
    sync_round: SyncRound,
    poll_interval: Duration,
    next_listing: Instant,
    /// Keeps a storm of renames from spending more than a tenth of the time on listing.
    earliest_listing: Instant,
}

impl<'a> Reader<'a> {
    fn step(&mut self) {
        self.check_for_changes();
        self.put_detached();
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
            self.list_soon();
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
        let due: Vec<_> = self.wake_times.extract_if(|_, until| *until <= now).collect();
        for (id, _) in due {
            self.enqueue(id);
        }
    }

    fn list_soon(&mut self) {
        self.next_listing = self.next_listing.min(self.earliest_listing);
    }

    /// Resolves when it is time to look around.
    async fn next_change(&self) {
        let deadline = self.wake_times.values().copied().fold(self.next_listing, Instant::min);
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

    /// These have no receipt, since nothing can read them again.
    fn put_detached(&mut self) {
        while let Some((name, Piece { cut, .. })) = self.detached.pop_front() {
            self.context.account_for(&name, &cut);
            if cut.batch.is_empty() {
                continue;
            }
            match self.admit(cut.batch.clone()) {
                Some(admitted) => admitted.commit(None),
                None => Handle::current().block_on(self.context.put_or_overdraw(cut.batch, None)),
            }
        }
    }

    /// False if only a listing can tell what happened.
    fn notice_write(&mut self, path: &Path) -> bool {
        let Some(&known) = self.by_path.get(path) else {
            let is_new_directory = self.plan.has_wildcards() && path.is_dir();
            return !is_new_directory
                && !self.link_targets.contains(path)
                && (self.plan.group_of(path).is_none() || self.positions.is_own_file(path));
        };
        self.enqueue(known);
        self.files.get(&known).is_some_and(|file| file.identity == Identity::Known)
            && fs::metadata(path).is_ok_and(|metadata| FileId::of(&metadata) == known)
    }

    fn enqueue(&mut self, id: FileId) {
        if self.open.len() >= self.max_open && self.ready.is_empty() {
            self.close_waiting_files();
        }
        self.keep_within_reach(id);
        let Some(file) = self.files.get_mut(&id) else { return };
        let is_draining = file.is_draining();
        if std::mem::replace(&mut file.is_queued, true) {
            return;
        }
        let first_not_draining =
            || self.ready.iter().position(|id| self.files.get(id).is_none_or(|file| !file.is_draining()));
        let place = if is_draining { first_not_draining() } else { None };
        self.ready.insert(place.unwrap_or(self.ready.len()), id);
    }

    /// For content that has passed from one file to another.
    fn requeue_as(&mut self, old: FileId, new: FileId) {
        self.ready.retain(|id| ![old, new].contains(id));
        let is_current = self.current == Some(old);
        if is_current {
            self.current = Some(new);
        }
        if let Some(file) = self.files.get_mut(&new) {
            file.is_queued = is_current;
        }
        self.enqueue(new);
    }

    /// An early handle keeps the file within reach if it is deleted before its turn.
    fn keep_within_reach(&mut self, id: FileId) {
        let Some(file) = self.files.get_mut(&id) else { return };
        if self.open.len() < self.max_open {
            if !file.is_unpacked_to_its_end() && file.open().is_ok() {
                self.open.insert(id);
            }
        } else if !self.open.contains(&id) && file.location.is_some() && self.current != Some(id) {
            file.handle = None;
        }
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
}
