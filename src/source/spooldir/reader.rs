//! Picks the files that are ready, and reads them one after the other.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::listing::Stamp;
use super::tracker::{Progress, SpoolTracker};
use super::{Spooldir, TrackingPolicy};
use crate::event::Headers;
use crate::fault::Fault;
use crate::source::Context;
use crate::source::mark::Mark;
use crate::source::tracker::Tracker;
use crate::{files, sys};

/// A file that failed is tried again when it changes, and otherwise after this long.
const RETRY_PAUSE: Duration = Duration::from_secs(5);
const MIN_POLL_DELAY: Duration = Duration::from_millis(10);

pub fn run(settings: &Arc<Spooldir>, context: &Context) -> Result<(), Fault> {
    // Before the tracker, whose directory would otherwise bring a missing one into being.
    settings.list()?;
    let key = format!("spooldir {} {}", settings.directory().display(), settings.tracker_directory.display());
    let tracker =
        context.trackers.resume(key, &context.probe, || SpoolTracker::load(settings, &context.probe))?;
    let _reading = tracker.reading.lock();
    *tracker.settings.lock() = settings.clone();
    context.started(format_args!("reading {}", settings.directories));
    let mut reader = Reader { settings, context, tracker: &tracker, waiting: HashMap::new() };
    loop {
        let pause = reader.pass()?;
        if context.block_on(async { tokio::time::sleep(pause).await }).is_none() {
            return Ok(());
        }
    }
}

struct Reader<'a> {
    settings: &'a Spooldir,
    context: &'a Context,
    tracker: &'a SpoolTracker,
    waiting: HashMap<PathBuf, Waiting>,
}

struct Waiting {
    stamp: Stamp,
    /// When it will have settled, or may be tried again.
    ready_at: Instant,
}

impl Reader<'_> {
    /// Lists the directory and reads what is ready. Tells how long to wait before the next pass.
    fn pass(&mut self) -> Result<Duration, Fault> {
        let (started, probe) = (Instant::now(), &self.context.probe);
        let mut listing = self.settings.list()?;
        let poll_delay = self.settings.poll_delay.0.max(MIN_POLL_DELAY).max(started.elapsed() * 9);
        probe.clear(|fault| fault.operation == "list" && !listing.faults.contains(fault));
        let is_complete = listing.faults.is_empty();
        for fault in listing.faults.drain(..) {
            probe.raise(fault);
        }

        let present: HashSet<&Path> = listing.files.iter().map(|(name, _)| name.as_path()).collect();
        self.waiting.retain(|name, _| present.contains(name.as_path()));
        let is_gone = |path: &Path| {
            path.strip_prefix(self.settings.directory()).is_ok_and(|name| !present.contains(name))
        };
        probe.clear(|fault| fault.operation == "read" && is_gone(Path::new(&fault.target)));
        let mut under_way = self.tracker.files.lock();
        if is_complete && under_way.extract_if(.., |name, _| !present.contains(name.as_path())).count() > 0 {
            self.tracker.changed().notify_one();
        }
        listing.files.sort_by_key(|(name, _)| !under_way.contains_key(name));
        drop(under_way);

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
        if self.waiting.get(name).is_none_or(|waiting| waiting.stamp != stamp) {
            // A time in the future, as another host's clock can give, counts as now.
            let unchanged_for = stamp.modified.elapsed().unwrap_or_default();
            let ready_at = Instant::now() + self.settings.settle_time.0.saturating_sub(unchanged_for);
            self.waiting.insert(name.to_owned(), Waiting { stamp, ready_at });
        }
        self.waiting[name].ready_at <= Instant::now()
    }

    /// Tells whether the file was read.
    fn attempt(&mut self, name: &Path, stamp: Stamp) -> bool {
        let path = self.settings.directory().join(name);
        match self.read_file(name, &path, stamp) {
            Ok(was_read) => {
                self.context
                    .probe
                    .clear(|fault| fault.operation == "read" && Path::new(&fault.target) == path);
                was_read
            }
            Err(error) => {
                self.context.probe.raise(Fault::io("read", path.display(), &error));
                self.waiting
                    .insert(name.to_owned(), Waiting { stamp, ready_at: Instant::now() + RETRY_PAUSE });
                false
            }
        }
    }

    fn read_file(&self, name: &Path, path: &Path, stamp: Stamp) -> io::Result<bool> {
        let known = self.tracker.files.lock().get(name).cloned();
        if known.as_ref().is_some_and(|progress| progress.lock().read_whole == Some(stamp))
            || self.is_done(name, path, stamp)?
        {
            return Ok(false);
        }
        let Some(file) = files::if_present(File::open(path))? else { return Ok(false) };
        if Stamp::of(&file.metadata()?) != stamp || sys::is_open_for_writing(&file) {
            return Ok(false);
        }
        let progress = known.unwrap_or_else(|| Progress::at(Mark::default()));
        let mut mark = progress.lock().read;
        let end = (!self.settings.unpacks(&file)?).then_some(stamp.size);
        if end.is_some_and(|end| mark.offset > end) || !mark.holds(&file)? {
            self.context
                .probe
                .warn(&format!("found other content in {}, and reads it from the start", path.display()));
            mark = Mark::default();
            progress.lock().frontier.reset(mark);
        }
        {
            let mut progress = progress.lock();
            progress.read = mark;
            progress.end = end;
            progress.read_whole = None;
        }
        self.tracker.files.lock().insert(name.to_owned(), progress.clone());

        let mut events = self.settings.deserializer(&file, self.headers_of(path)?, mark, stamp.size)?;
        while let Some((batch, end)) = events.next_batch()? {
            let Some(admitted) = self.context.block_on(self.context.outlet.admit(batch)) else {
                return Ok(true);
            };
            admitted.commit(Some(self.tracker.receipt(&progress, end)));
            progress.lock().read = end;
        }
        if let Some(remark) = events.remark() {
            self.context.probe.warn(&remark);
        }
        progress.lock().read_whole = Some(stamp);
        self.tracker.changed().notify_one();
        Ok(true)
    }

    /// Fails for a name that is used a second time, since reading it could not be told from a repeat.
    fn is_done(&self, name: &Path, path: &Path, stamp: Stamp) -> io::Result<bool> {
        let Some(marker) = self.settings.done_marker(name) else { return Ok(false) };
        let Some(marked) = files::if_present(fs::metadata(&marker))? else { return Ok(false) };
        let is_same_file = match self.settings.tracking {
            TrackingPolicy::TrackerDir => {
                marked.modified()? >= stamp.modified || stamp.modified.elapsed().is_err()
            }
            // It was renamed after the listing.
            TrackingPolicy::Rename => !path.exists(),
        };
        let cause = format!(
            "its name was used before, so it waits at offset 0; rename it, or remove {}",
            marker.display()
        );
        if is_same_file { Ok(true) } else { Err(io::Error::other(cause)) }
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
