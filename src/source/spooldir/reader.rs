//! Picks the files that are ready, and reads them one after the other.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::content::Deserializer;
use super::listing::Stamp;
use super::settings::{Plan, Spooldir};
use super::store::{Name, SpoolFile, SpoolStore};
use crate::checkpoint::{CheckpointStore, ClaimRequest, StartFrom, StateKind};
use crate::event::{Batch, Headers};
use crate::fault::{Fault, FaultContext};
use crate::format::records::Cut;
use crate::retry::Backoff;
use crate::source::Context;
use crate::source::directories::PathFaults;
use crate::source::gone_files::Overdraft;
use crate::source::mark::Mark;
use crate::source::outlet::Admitted;
use crate::status::FaultHandle;
use crate::{files, sys};

const MIN_POLL_DELAY: Duration = Duration::from_millis(10);
/// Between looks for deleted files while a put waits.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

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
    context.started(format_args!("reading {}", settings.directories));
    let mut reader = Reader {
        plan,
        settings,
        context,
        store: &store,
        waiting: HashMap::new(),
        list_faults: PathFaults::default(),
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
    waiting: HashMap<PathBuf, Waiting>,
}

struct Waiting {
    stamp: Stamp,
    /// When it will have settled, or may be tried again.
    ready_at: Instant,
    fault: FaultHandle,
    backoff: Backoff,
}

impl Reader<'_> {
    /// Lists the directory and reads what is ready. Tells how long to wait before the next pass.
    fn pass(&mut self) -> Result<Duration, Fault> {
        let started = Instant::now();
        let probe = &self.context.probe;
        let mut listing = self.settings.list(false)?;
        let poll_delay = self.settings.poll_delay.0.max(MIN_POLL_DELAY).max(started.elapsed() * 9);
        self.list_faults.set(probe, "list", &listing.errors);

        let present: HashSet<&Path> = listing.files.iter().map(|(name, _)| name.as_path()).collect();
        self.waiting.retain(|name, _| present.contains(name.as_path()));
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
        let under_way = inputs.keys(|progress| progress.read().offset > 0);
        listing
            .files
            .sort_by_cached_key(|(name, _)| under_way.binary_search_by(|key| key.0.cmp(name)).is_err());

        let mut has_read = false;
        for (name, stamp) in listing.files {
            // A long backlog must not hide a newcomer that should go first.
            if self.context.stop.is_cancelled() || (has_read && started.elapsed() >= poll_delay) {
                return Ok(Duration::ZERO);
            }
            if self.is_ready(&name, stamp) {
                has_read |= self.attempt(&name, stamp);
            }
        }
        Ok(poll_delay)
    }

    fn is_ready(&mut self, name: &Path, stamp: Stamp) -> bool {
        // A time in the future, as another host's clock can give, counts as now.
        let unchanged_for = stamp.modified.elapsed().unwrap_or_default();
        let ready_at = Instant::now() + self.settings.settle_time.0.saturating_sub(unchanged_for);
        let waiting = self.waiting.entry(name.to_owned()).or_insert_with(|| Waiting {
            stamp,
            ready_at,
            fault: self.context.probe.fault_handle(),
            backoff: Backoff::default(),
        });
        if waiting.stamp != stamp {
            waiting.stamp = stamp;
            waiting.ready_at = ready_at;
        }
        waiting.ready_at <= Instant::now()
    }

    /// Tells whether the file was read.
    fn attempt(&mut self, name: &Path, stamp: Stamp) -> bool {
        let path = self.settings.directory().join(name);
        let read = self.read_file(Name(name.to_owned()), &path, stamp).context("read", path.display());
        let Some(waiting) = self.waiting.get_mut(name) else { return false };
        if read.is_err() {
            waiting.ready_at = Instant::now() + waiting.backoff.next_delay();
        }
        waiting.fault.set(read).unwrap_or(false)
    }

    fn read_file(&self, name: Name, path: &Path, stamp: Stamp) -> io::Result<bool> {
        let inputs = self.store.inputs();
        let is_read = inputs.get(&name).is_some_and(|input| {
            let progress = input.lock();
            progress.detail.read_whole == Some(stamp) && !progress.has_moved()
        });
        if is_read || self.store.is_done(self.settings, &name.0, stamp)? {
            return Ok(false);
        }
        let Some(file) = files::if_present(File::open(path))? else { return Ok(false) };
        if Stamp::of(&file.metadata()?) != stamp || sys::is_open_for_writing(&file) {
            return Ok(false);
        }
        // The offsets of a gzip file count unpacked bytes, so its end is unknown.
        let end = (!self.settings.unpacks(&file)?).then_some(stamp.size);
        let input = inputs.add(name, Mark::default(), StartFrom::New, SpoolFile::default());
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
            inputs.restart(&input, Mark::default());
        };

        let mut events = self.plan.deserializer(&file, self.headers_of(path)?, mark, stamp.size)?;
        while let Some((cut, end)) = events.next_cut()? {
            let Some(admitted) = self.admit(cut.batch.clone()) else {
                if file.metadata()?.nlink() == 0 {
                    self.keep_rest(path, cut, end, &mut *events)?;
                }
                return Ok(true);
            };
            let Some(receipt) = input.receipt(end) else { return Ok(true) };
            if !self.context.account_for(path, &cut) {
                return Ok(true);
            }
            admitted.commit(Some(receipt));
        }
        if let Some(remark) = events.remark() {
            self.context.probe.warn(&remark);
        }
        input.lock().detail.read_whole = Some(stamp);
        inputs.request_save();
        Ok(true)
    }

    /// Meanwhile it notes the files that are deleted, whose queued events a kill would lose. Returns `None`
    /// if told to stop.
    fn admit(&self, batch: Batch) -> Option<Admitted<'_>> {
        let mut admitting = std::pin::pin!(self.context.outlet.admit(batch));
        loop {
            let waiting = async { tokio::time::timeout(CHECK_INTERVAL, &mut admitting).await };
            if let Ok(admitted) = self.context.block_on(waiting)? {
                return Some(admitted);
            }
            for input in self.store.inputs().all() {
                let is_gone = !self.settings.directory().join(&input.key.0).exists();
                input.lock().set_gone(is_gone);
            }
        }
    }

    /// Puts `cut`, which ends at `mark`, and all that follows it in a deleted file.
    fn keep_rest(
        &self,
        path: &Path,
        cut: Cut,
        mut mark: Mark,
        events: &mut dyn Deserializer,
    ) -> io::Result<()> {
        let mut overdraft = Overdraft::new(self.context);
        self.context.account_for(path, &cut);
        overdraft.put(cut.batch, path, 0);
        while let Some((cut, end)) = events.next_cut()? {
            self.context.account_for(path, &cut);
            overdraft.put(cut.batch, path, end.offset - mark.offset);
            mark = end;
        }
        Ok(())
    }

    fn headers_of(&self, path: &Path) -> io::Result<Headers> {
        let Spooldir { file_header, file_header_key, basename_header, basename_header_key, .. } =
            self.settings;
        let absolute = std::path::absolute(path)?;
        let headers = [
            file_header.then(|| (file_header_key.as_str(), absolute.to_string_lossy())),
            basename_header.then(|| {
                (basename_header_key.as_str(), path.file_name().unwrap_or_default().to_string_lossy())
            }),
        ];
        Ok(headers.into_iter().flatten().collect())
    }
}
