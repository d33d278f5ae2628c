//! Decides where a file is read from, once it has its first bytes: it may be new, a copy, or one that has come back.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::io;
use std::time::Instant;

use super::copies::is_being_written;
use super::{MAX_DOUBT, MAX_STRANGERS, ROTATION_GRACE, Reader, SETTLE_TIME};
use crate::fault::Fault;
use crate::file_metadata::{FileId, modified};
use crate::files;
use crate::source::mark::{HEAD_BYTES, Mark, ReadAt};
use crate::source::taildir::content::Content;
use crate::source::taildir::directory::Listing;
use crate::source::taildir::file::{Identity, TailedFile};
use crate::source::taildir::names::{self, NameChange, RotatedNames};
use crate::source::taildir::positions::Absent;
use crate::sys;

enum Decision {
    /// A look in a moment will tell.
    WaitBriefly,
    Wait,
    ReadFromStart,
    GoOnFrom(Mark),
    /// It is compressed in a way that cannot be unpacked.
    PassOver,
}

impl Reader<'_> {
    /// Settles which content each file holds. Tells whether a short wait will settle more.
    pub(super) fn identify(&mut self, listing: &Listing, rotated: &RotatedNames) -> bool {
        let overwritten = self.files.values().filter(|file| file.identity == Identity::Overwritten);
        for home in Vec::from_iter(overwritten.filter_map(|file| file.home())) {
            self.note_rotation(home, u64::MAX);
        }
        let mut awaited = HashSet::new();
        if !self.rotations.is_empty() || self.files.values().any(|file| file.needs_copy()) {
            if self.plan.settings.follows_copies {
                self.adopt_missed_files(listing, rotated);
            }
            self.find_copies(listing, rotated, &mut awaited);
            self.identify_gone_files(listing, rotated, &mut awaited);
        }
        let is_waiting = self.examine_files(listing, |file| !awaited.contains(&file.input.key));
        is_waiting
            || !awaited.is_empty()
            || self.files.values().any(|file| file.identity == Identity::Overwritten)
    }

    /// A file that came and went since the last listing may be a copy, and may have one. So each round
    /// takes those that are no other's possible copy.
    fn identify_gone_files(
        &mut self,
        listing: &Listing,
        rotated: &RotatedNames,
        awaited: &mut HashSet<FileId>,
    ) {
        let mut tried = HashSet::new();
        loop {
            let unclaimed = self.unclaimed_copies(listing, rotated);
            let mut round = HashSet::new();
            for (&id, file) in self.files.iter() {
                let is_free = !awaited.contains(&id) && !unclaimed.contains(&id);
                if file.is_gone_unknown() && is_free && tried.insert(id) {
                    round.insert(id);
                }
            }
            if round.is_empty() {
                return awaited.extend(unclaimed);
            }
            self.examine_files(listing, |file| round.contains(&file.input.key));
            self.find_copies(listing, rotated, awaited);
        }
    }

    /// Tells whether a short wait will decide more.
    fn examine_files(&mut self, listing: &Listing, is_wanted: impl Fn(&TailedFile) -> bool) -> bool {
        let unknown =
            self.files.values().filter(|file| file.identity == Identity::Unknown && is_wanted(file));
        let mut unknown: Vec<_> = unknown.filter(|file| file.size() > 0 || file.location.is_none()).collect();
        // Rotated files go before their successors.
        unknown.sort_by_key(|file| (!file.departed, file.stamp.map(|(_, modified)| modified), file.name()));
        let unknown: Vec<_> = unknown.iter().map(|file| file.input.key).collect();
        let mut strangers = Vec::new();
        if (1..=MAX_STRANGERS).contains(&unknown.len()) {
            let mut known: Vec<_> =
                self.files.values().filter(|file| file.identity == Identity::Known).collect();
            known.sort_by_key(|file| Reverse(file.changed_at));
            strangers.extend(known.iter().take(MAX_STRANGERS).map(|file| file.input.key));
        }
        let mut is_waiting = false;
        for id in unknown {
            if self.is_amid_rotation(id, listing) {
                is_waiting = true;
                continue;
            }
            match self.examine(id, &strangers) {
                Ok(is_undecided) => is_waiting |= is_undecided,
                Err(error) => self.fail(id, &error),
            }
        }
        is_waiting
    }

    /// A listing that a rotation has overtaken can lack the file that this one is a copy of.
    fn is_amid_rotation(&mut self, id: FileId, listing: &Listing) -> bool {
        let Some(file) = self.files.get_mut(&id) else { return false };
        let waited = file.in_doubt_since.get_or_insert_with(Instant::now).elapsed();
        let Some(home) = file.home().filter(|_| !file.is_deleted && waited < SETTLE_TIME) else {
            return false;
        };
        (self.rotations.contains_key(&home) || !names::origins(&home).is_empty())
            && listing.is_outdated_around(&home)
    }

    fn examine(&mut self, id: FileId, strangers: &[FileId]) -> io::Result<bool> {
        let Some(file) = self.files.get_mut(&id) else { return Ok(false) };
        let Some(content) = file.view()? else { return Ok(file.location.is_some()) };
        file.follow_move();
        let is_packed = content.is_packed();
        let metadata = content.file.metadata()?;
        let end = if is_packed {
            None
        } else {
            Some(file.cursor.padding.data_end(&content.file, &metadata, 0, self.plan.unit())?)
        };
        let decision = match end {
            Some(0) if file.cursor.padding.has_gap() => Decision::WaitBriefly,
            Some(0) if file.location.is_some() => Decision::Wait,
            _ => self.decide(id, &content, strangers)?,
        };
        let opening = match decision {
            Decision::WaitBriefly => return Ok(true),
            Decision::Wait => return Ok(false),
            Decision::PassOver => Mark::default(),
            _ if is_packed => Mark::default().after(&content.read_at(0, HEAD_BYTES as usize)?),
            _ => Mark::at(&content, end.unwrap_or(0))?,
        };
        let now = content.file.metadata()?;
        if now.len() < metadata.len() || !opening.holds(&content)? {
            return Ok(true);
        }
        // It may have been copied, emptied and filled again since it was listed.
        if let Some(file) = self.files.get(&id).filter(|file| file.stamp != Some((now.len(), modified(&now))))
            && let Some(home) = file.home()
        {
            self.note_rotation(home, modified(&now));
        }
        let Some(file) = self.files.get_mut(&id) else { return Ok(false) };
        if let Decision::GoOnFrom(mark) = decision {
            file.input.restart(mark);
            file.follow_move();
        }
        let mut progress = file.input.lock();
        progress.detail.opening = Some(opening);
        progress.detail.is_packed = is_packed;
        progress.detail.modified = Some(modified(&metadata));
        progress.end = if matches!(decision, Decision::PassOver) { Some(0) } else { end };
        drop(progress);
        if file.departed {
            file.drain_until = end.unwrap_or(u64::MAX);
        }
        if file.handle.is_some() {
            file.handle = Some(content);
        }
        file.set_identity(Identity::Known);
        self.needs_save = true;
        self.enqueue(id);
        Ok(false)
    }

    fn decide(&mut self, id: FileId, content: &Content, strangers: &[FileId]) -> io::Result<Decision> {
        let file = &self.files[&id];
        let probe = &self.context.probe;
        let path = file.location.clone().unwrap_or_else(|| file.name());
        if let Some(compression) = content.unsupported_compression() {
            let cause =
                format!("it is compressed as {compression}, and only gzip, bzip2, xz and zstd are unpacked");
            probe.incident(Fault::new("read", path.display(), cause));
            return Ok(Decision::PassOver);
        }
        if content.is_packed() && is_being_written(&content.file, file.changed_at) {
            return Ok(Decision::WaitBriefly);
        }
        if let Some(mark) = self.take_absent(file, content)? {
            return Ok(Decision::GoOnFrom(mark));
        }
        if !self.plan.settings.follows_copies {
            return Ok(Decision::ReadFromStart);
        }
        self.compare_with_originals(id, content, strangers)
    }

    /// A copy is held back while its original may yet be truncated.
    fn compare_with_originals(
        &mut self,
        id: FileId,
        content: &Content,
        strangers: &[FileId],
    ) -> io::Result<Decision> {
        let file = &self.files[&id];
        let probe = &self.context.probe;
        let path = file.location.clone().unwrap_or_else(|| file.name());
        let quiet = file.changed_at.elapsed();
        let is_settling =
            quiet < SETTLE_TIME && file.in_doubt_since.is_some_and(|it| it.elapsed() < MAX_DOUBT);
        let made = id.born.or(file.stamp.map(|(_, modified)| modified)).unwrap_or(0);
        let real_path = if file.departed { path.clone() } else { file.home().unwrap_or(path.clone()) };
        let mut originals = Vec::new();
        for origin in names::origins(&real_path) {
            let original = self.by_path.get(&origin.path).and_then(|id| self.files.get(id));
            originals.extend(
                original.map(|it| (it.input.key, origin.change == NameChange::Suffix && made >= it.began)),
            );
        }
        for stranger in strangers.iter().filter_map(|id| self.files.get(id)).filter(|_| is_settling) {
            if stranger.home().is_some_and(|home| files::parent(&home) == files::parent(&real_path)) {
                originals.push((stranger.input.key, false));
            }
        }

        for (original_id, is_surely_copy) in
            originals.into_iter().filter(|(_, is_sure)| *is_sure || is_settling)
        {
            let Some(original) = self.files.get_mut(&original_id) else { continue };
            let view = match original.view() {
                Ok(Some(view)) => view,
                Ok(None) => return Ok(Decision::WaitBriefly),
                // Its own fault names the cause.
                Err(_) => continue,
            };
            let Some(end) = end_if_copied(&view, content, self.plan.unit())? else {
                // Had it been truncated during the comparison, this file could be its copy all the same.
                if original.identity == Identity::Known
                    && original.look(self.plan).is_ok()
                    && original.identity == Identity::Overwritten
                {
                    return Ok(Decision::WaitBriefly);
                }
                continue;
            };
            // Until the original's lines are safe, a truncation would leave them only in this copy.
            let is_spare = original.input.lock().safe().offset >= end.offset
                && quiet >= ROTATION_GRACE
                && sys::has_writer(&content.file) != Some(true);
            if !is_surely_copy {
                return Ok(Decision::WaitBriefly);
            } else if !is_spare {
                return Ok(Decision::Wait);
            }
            let original = original.name();
            probe.inform(&format!(
                "passes over {}, which is a copy of {}",
                path.display(),
                original.display()
            ));
            return Ok(Decision::GoOnFrom(end));
        }
        Ok(Decision::ReadFromStart)
    }

    /// The position of a file that has left, if this is the same again or its compressed form.
    fn take_absent(&self, file: &TailedFile, content: &Content) -> io::Result<Option<Mark>> {
        let (id, home) = (file.input.key, file.home().unwrap_or_default());
        let origins = if content.is_packed() { names::origins(&home) } else { Vec::new() };
        let mut absent = self.positions.absent.lock();
        for (index, Absent { check, .. }) in absent.iter().enumerate().rev() {
            let mark = check.mark;
            let has_its_name = check.home() == home && !file.departed;
            // Some file systems number their inodes anew when they are mounted.
            let is_old = id.born.map_or(mark.offset > HEAD_BYTES, |born| Some(born) == check.born);
            let is_same =
                check.fits_inode(id) && (id.born.is_some() || has_its_name) || (has_its_name && is_old);
            let is_packed_form = content.is_packed()
                && (check.home() == home || origins.iter().any(|origin| origin.path == check.home()));
            if (is_same || is_packed_form)
                && !mark.is_blank()
                && mark.holds(content)?
                && (is_same || content.read_data(mark.offset, 1, self.plan.unit())?.is_empty())
            {
                absent.remove(index);
                return Ok(Some(mark));
            }
        }
        Ok(None)
    }
}

/// The end of `copy`, if `original` begins with it.
fn end_if_copied(original: &Content, copy: &Content, unit: usize) -> io::Result<Option<Mark>> {
    let mut head = copy.read_at(0, HEAD_BYTES as usize)?;
    // The original may have filled in its padding since.
    head.truncate(memchr::memchr(0, &head).unwrap_or(head.len()));
    let head = Mark::default().after(&head);
    if original.is_packed() || !head.holds(original)? {
        return Ok(None);
    }
    let end = copy.end(unit)?;
    Ok(end.holds(original)?.then_some(end))
}
