//! Picks the files that are ready, and reads them one after the other.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::content::Deserializer;
use super::file::{Name, SpoolFile};
use super::marker::Done;
use super::origins;
use super::settings::{DeletePolicy, Plan, Spooldir};
use super::store::{SpoolStore, grew_when_done};
use super::writers::{LastSeen, Writers};
use crate::checkpoint::{CheckpointStore, ClaimRequest, Input, StateKind};
use crate::event::Batch;
use crate::fault::{Fault, FaultContext};
use crate::files::{self, Stamp};
use crate::format::records::{Cut, Rest};
use crate::retry::Backoff;
use crate::source::Context;
use crate::source::directories::PathFaults;
use crate::source::gone_files::Overdraft;
use crate::source::mark::Mark;
use crate::source::outlet::Admitted;
use crate::status::FaultHandle;
use crate::sys;

const MIN_POLL_DELAY: Duration = Duration::from_millis(10);
/// Between looks for deleted files while a put waits.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// A file that was seen written and not closed gets so many times `closeTimeout`. Setting its time looks like a write too.
const PATIENCE_WITH_WRITERS: u32 = 20;

pub fn run(plan: &Plan, context: &Context) -> Result<(), Fault> {
    let settings = &plan.settings;
    let Context { probe, checkpoints, .. } = context;
    // Before the tracker directory, which would otherwise bring a missing spool directory into being.
    settings.list(false)?;
    let target = settings.directories.to_string();
    let request = ClaimRequest {
        path: &settings.tracker_directory,
        kind: StateKind::Directory,
        is_default: false,
        target,
    };
    let claim = checkpoints.owners.claim(probe, request)?;
    let directory = std::path::absolute(settings.directory()).context("list", &settings.directories)?;
    let identity = format!("spooldir {} {}", directory.display(), claim.identity());
    let store = checkpoints
        .open(probe, identity, |inputs| SpoolStore::load(claim, inputs, settings.clone(), probe))?;
    let _reading = store.reading.lock();
    *store.settings.lock() = settings.clone();
    let writers = Writers::in_directory(settings.directory());
    context.started(format_args!("reading {}", settings.directories));
    let mut reader = Reader {
        plan,
        settings,
        context,
        store: &store,
        waiting: HashMap::new(),
        list_faults: PathFaults::default(),
        follow_faults: PathFaults::default(),
        writers,
    };
    loop {
        let pause = reader.pass()?;
        if context.block_on(async { tokio::time::sleep(pause).await }).is_none() {
            return Ok(());
        }
    }
}

struct Reader<'a> {
    plan: &'a Plan,
    settings: &'a Spooldir,
    context: &'a Context,
    store: &'a SpoolStore,
    list_faults: PathFaults,
    follow_faults: PathFaults,
    writers: Writers,
    waiting: HashMap<PathBuf, Waiting>,
}

struct Waiting {
    stamp: Stamp,
    /// When it will have settled, or may be tried again.
    ready_at: Instant,
    /// For how long it had been unchanged at `seen_at`.
    age: Duration,
    seen_at: Instant,
    /// All is put but its last line, which may not be whole.
    waits_for_close: bool,
    fault: FaultHandle,
    backoff: Backoff,
}

/// What is known of a file's writers.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Closing {
    Open,
    /// The system will not say, and the file has changed lately.
    Unknown,
    /// The system will not say, but it is time to finish the file.
    Presumed,
    Closed,
}

impl Reader<'_> {
    /// Lists the directory and reads what is ready. Tells how long to wait before the next pass.
    fn pass(&mut self) -> Result<Duration, Fault> {
        let started = Instant::now();
        let probe = &self.context.probe;
        self.follow_faults.set(probe, "follow", &self.store.bring_back_grown(self.settings, probe));
        self.writers.catch_up();
        let mut listing = self.settings.list(false)?;
        let poll_delay = self.settings.poll_delay.0.max(MIN_POLL_DELAY).max(started.elapsed() * 9);
        self.list_faults.set(probe, "list", &listing.errors);
        let mut clocks = self.store.clocks.lock();
        for directory in &listing.directories {
            clocks.observe(directory);
        }
        clocks.forget_before(started);
        drop(clocks);

        let present: HashSet<&Path> = listing.files.iter().map(|(name, _)| name.as_path()).collect();
        self.waiting.retain(|name, _| present.contains(name.as_path()));
        self.writers.retain(|name| present.contains(name));
        let inputs = self.store.inputs();
        for key in inputs.keys(|_| listing.errors.is_empty()) {
            // A reset may have brought the file back since the listing.
            let is_back = || {
                inputs.get(&key).is_some_and(|input| input.lock().has_moved())
                    && self.settings.directory().join(&key.0).exists()
            };
            if !present.contains(key.0.as_path()) && !is_back() {
                inputs.forget(&key);
            }
        }
        if listing.errors.is_empty() {
            self.store.forget_absent(&listing.files);
        }
        self.store.count_backlog(self.settings, &listing.files);
        let under_way = inputs.keys(|progress| progress.read().offset > 0);
        listing
            .files
            .sort_by_cached_key(|(name, _)| under_way.binary_search_by(|key| key.0.cmp(name)).is_err());

        let mut has_read = false;
        for (index, (name, stamp)) in listing.files.iter().enumerate() {
            // A long backlog must not hide a newcomer that should go first.
            if self.context.stop.is_cancelled() || (has_read && started.elapsed() >= poll_delay) {
                return Ok(Duration::ZERO);
            }
            if self.is_ready(name, *stamp) {
                has_read |= self.attempt(name, *stamp, &listing.files[index + 1..]);
            }
        }
        Ok(poll_delay)
    }

    fn is_ready(&mut self, name: &Path, stamp: Stamp) -> bool {
        let unchanged_for = self.store.age_of(stamp);
        let ready_at = Instant::now() + self.settings.settle_time.0.saturating_sub(unchanged_for);
        let waiting = self.waiting.entry(name.to_owned()).or_insert_with(|| Waiting {
            stamp,
            ready_at,
            age: unchanged_for,
            seen_at: Instant::now(),
            waits_for_close: false,
            fault: self.context.probe.fault_handle(),
            backoff: Backoff::default(),
        });
        if waiting.stamp != stamp {
            waiting.stamp = stamp;
            waiting.ready_at = ready_at;
            waiting.age = unchanged_for;
            waiting.seen_at = Instant::now();
            waiting.waits_for_close = false;
        }
        waiting.ready_at <= Instant::now()
    }

    /// Tells whether the file was read. `later` are those that are listed behind it.
    fn attempt(&mut self, name: &Path, stamp: Stamp, later: &[(PathBuf, Stamp)]) -> bool {
        let path = self.settings.directory().join(name);
        let read = self.read_file(Name(name.to_owned()), &path, stamp, later).context("read", path.display());
        let Some(waiting) = self.waiting.get_mut(name) else { return false };
        if read.is_err() {
            waiting.ready_at = Instant::now() + waiting.backoff.next_delay();
        }
        waiting.fault.set(read).unwrap_or(false)
    }

    fn read_file(
        &mut self,
        name: Name,
        path: &Path,
        stamp: Stamp,
        later: &[(PathBuf, Stamp)],
    ) -> io::Result<bool> {
        let store = self.store;
        let inputs = store.inputs();
        let is_read = inputs.get(&name).is_some_and(|input| {
            let progress = input.lock();
            progress.detail.read_whole == Some(stamp) && !progress.has_moved()
        });
        if is_read {
            return Ok(false);
        }
        store.await_finishing(&name);
        match self.store.how_far_done(self.settings, &name.0)? {
            Done::No => {}
            Done::Wholly => return Ok(false),
            Done::UpTo(mark) => {
                self.store.read_on(self.settings, &name, mark)?;
                self.context.probe.warn(&grew_when_done(path));
            }
        }
        let Some(file) = files::if_present(File::open(path))? else { return Ok(false) };
        let closing = self.closing_of(&name.0, &file);
        let metadata = file.metadata()?;
        if closing == Closing::Open || Stamp::of(&metadata) != stamp {
            return Ok(false);
        }
        let rest = if closing == Closing::Unknown { Rest::Paused } else { Rest::Finished };
        if closing == Closing::Unknown {
            let has_put_lines = self.waiting.get(&name.0).is_some_and(|waiting| waiting.waits_for_close)
                && inputs.get(&name).is_some_and(|input| !input.lock().has_moved());
            if has_put_lines || !self.settings.can_read_unfinished(&file)? {
                return Ok(false);
            }
        }
        // The offsets of a gzip file count unpacked bytes, so its end is unknown.
        let end = (!self.settings.unpacks(&file)?).then_some(stamp.size);
        let input = store.take_up(name, &metadata);
        origins::verify_start(self.settings, &input, &file, stamp.size)?;
        let mark = loop {
            let mut progress = input.lock();
            progress.end = end;
            progress.detail.read_whole = None;
            let mark = progress.resume();
            drop(progress);
            if end.is_none_or(|end| mark.offset <= end) && mark.holds(&file)? {
                break mark;
            }
            let warning = format!("found other content in {}, and reads it from the start", path.display());
            self.context.probe.warn(&warning);
            input.restart(Mark::default());
        };

        store.reserve(self.settings, &input, &file, mark, stamp.size, later)?;

        let plan = self.plan;
        let mut events = plan.deserializer(&file, self.settings.headers_of(path)?, mark, stamp.size, rest)?;
        while let Some((cut, end)) = events.next_cut()? {
            let Some(admitted) = self.admit(origins::events_of(plan, &input, &cut, end)) else {
                if file.metadata()?.nlink() == 0 {
                    self.keep_rest(&input, path, cut, end, &mut *events)?;
                }
                return Ok(true);
            };
            let Some(receipt) = input.receipt(end, cut.batch.len()) else { return Ok(true) };
            if !self.context.account_for(path, &cut) {
                return Ok(true);
            }
            admitted.commit(Some(receipt));
        }
        if let Some(remark) = events.remark() {
            self.context.probe.warn(&remark);
        }
        if let Some(waiting) = self.waiting.get_mut(&input.key.0) {
            waiting.waits_for_close = closing == Closing::Unknown;
        }
        if closing != Closing::Unknown {
            let mut progress = input.lock();
            progress.detail.read_whole = Some(stamp);
            progress.detail.may_have_writer = closing == Closing::Presumed;
            inputs.request_save();
        }
        Ok(true)
    }

    fn closing_of(&mut self, name: &Path, file: &File) -> Closing {
        if let Some(has_writer) = sys::has_writer(file) {
            return if has_writer { Closing::Open } else { Closing::Closed };
        }
        let timeout = self.settings.close_timeout.0;
        let enough = match self.writers.last_seen(name) {
            // There could be a second writer, but that is too rare to keep files from being deleted.
            LastSeen::Close if self.settings.delete == DeletePolicy::Immediate => return Closing::Closed,
            LastSeen::Close => Duration::ZERO,
            LastSeen::Write => timeout.saturating_mul(PATIENCE_WITH_WRITERS),
            LastSeen::Nothing => timeout,
        };
        let unchanged_for = self.waiting.get(name).map(|waiting| waiting.age + waiting.seen_at.elapsed());
        if unchanged_for.unwrap_or_default() >= enough { Closing::Presumed } else { Closing::Unknown }
    }

    /// Meanwhile it notes the files that are deleted, whose queued events a kill would lose, and those that
    /// arrive. Returns `None` if told to stop.
    fn admit(&self, batch: Batch) -> Option<Admitted<'_>> {
        let mut admitting = std::pin::pin!(self.context.outlet.admit(batch));
        let mut next_listing = Instant::now();
        loop {
            let waiting = async { tokio::time::timeout(CHECK_INTERVAL, &mut admitting).await };
            if let Ok(admitted) = self.context.block_on(waiting)? {
                return Some(admitted);
            }
            for input in self.store.inputs().all() {
                let is_gone = !self.settings.directory().join(&input.key.0).exists();
                input.lock().set_gone(is_gone);
            }
            let started = Instant::now();
            if started >= next_listing
                && let Ok(listing) = self.settings.list(false)
            {
                self.store.count_backlog(self.settings, &listing.files);
                next_listing = started + started.elapsed() * 10;
            }
        }
    }

    /// Puts `cut`, which ends at `mark`, and all that follows it in a deleted file.
    fn keep_rest(
        &self,
        input: &Input<SpoolFile>,
        path: &Path,
        cut: Cut,
        mut mark: Mark,
        events: &mut dyn Deserializer,
    ) -> io::Result<()> {
        let mut overdraft = Overdraft::new(self.context);
        self.context.account_for(path, &cut);
        overdraft.put(origins::events_of(self.plan, input, &cut, mark), path, 0);
        while let Some((cut, end)) = events.next_cut()? {
            self.context.account_for(path, &cut);
            overdraft.put(origins::events_of(self.plan, input, &cut, end), path, end.offset - mark.offset);
            mark = end;
        }
        Ok(())
    }
}
