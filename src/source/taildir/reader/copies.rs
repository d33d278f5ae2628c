//! Follows a file's content to a copy, once the file itself is truncated, replaced or deleted.
//!
//! Equal bytes alone prove nothing, since logs often begin alike. So a copy must also have the file's
//! own name or a rotated form of it, or have appeared just before a truncation.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::transfer::FoundCopy;
use super::{MAX_DOUBT, MAX_STRANGERS, RECHECK_INTERVAL, ROTATION_GRACE, Reader, SETTLE_TIME};
use crate::file_clocks::FileClocks;
use crate::file_metadata::{FileId, modified};
use crate::files::{self, if_present};
use crate::source::mark::{Mark, ReadAt};
use crate::source::taildir::content::Content;
use crate::source::taildir::directory::Listing;
use crate::source::taildir::file::{Identity, TailedFile, changed_at};
use crate::source::taildir::names::{self, RotatedNames};
use crate::sys;

/// How much older than its original a copy can be. The original is written to until it is truncated.
const COPY_AGE: Duration = Duration::from_secs(60);
/// How long after its last read a copier can make its last write.
const COPY_LAG: Duration = Duration::from_secs(1);

/// In the order in which they are tried.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Relation {
    /// It has a rotated name, and is new.
    Rotated,
    /// It has a rotated name, and is outside the patterns.
    RotatedEarlier,
    SameName,
    Stranger,
}

/// What one listing knows of possible copies.
struct Search<'a> {
    listing: &'a Listing,
    rotated: &'a RotatedNames,
    /// The new files that have changed last, after those that have gone again.
    newest: &'a [FileId],
}

struct Candidate {
    id: FileId,
    /// Absent if it has gone, and only its handle is left.
    path: Option<PathBuf>,
    relation: Relation,
    size: u64,
    modified: u64,
    changed_at: Instant,
}

enum Likeness {
    /// It has all that is known of the original.
    Whole(Content),
    /// It was made before the last lines were read, and ends here.
    Part(Content, Mark),
    /// It is still being written.
    Undecided,
    Other,
}

impl Reader<'_> {
    /// The files that may yet turn out to be copies go to `awaited`.
    pub(super) fn find_copies(
        &mut self,
        listing: &Listing,
        rotated: &RotatedNames,
        awaited: &mut HashSet<FileId>,
    ) {
        let mut originals: Vec<_> = self.files.values().filter(|file| file.needs_copy()).collect();
        // An old copy that was overwritten is free to hold the new one.
        originals.sort_by_cached_key(|file| (!self.is_beside_its_origin(file), file.began));
        let originals: Vec<_> = originals.iter().map(|file| file.input.key).collect();
        let new = self.files.values().filter(|file| file.identity == Identity::Unknown);
        let mut new: Vec<_> = new.filter(|file| file.size() > 0 || file.location.is_none()).collect();
        new.sort_by_key(|file| (file.location.is_some(), Reverse(file.changed_at)));
        let newest: Vec<_> = new.iter().take(MAX_STRANGERS).map(|file| file.input.key).collect();
        let search = Search { listing, rotated, newest: &newest };
        for id in originals {
            let was_overwritten =
                self.files.get(&id).is_some_and(|file| file.identity == Identity::Overwritten);
            self.find_copy(id, &search, awaited);
            // It may have been written again in place, and then replaced.
            if was_overwritten
                && self.files.get(&id).is_some_and(|it| it.identity == Identity::Known && it.needs_copy())
            {
                self.find_copy(id, &search, awaited);
            }
        }
    }

    /// The possible copies of the files that have gone before they were known, and cannot claim them yet.
    pub(super) fn unclaimed_copies(&self, listing: &Listing, rotated: &RotatedNames) -> HashSet<FileId> {
        let mut gone = Vec::new();
        for (&id, file) in self.files.iter() {
            let is_overdue = file.in_doubt_since.is_some_and(|since| since.elapsed() >= MAX_DOUBT);
            if file.is_gone_unknown() && file.handle.is_some() && !is_overdue {
                gone.push(id);
            }
        }
        // Among themselves, only a later one can be the copy of another.
        gone.sort_by_key(|id| (id.born, self.files[id].stamp.map(|(_, modified)| modified), *id));
        let mut copies = HashSet::new();
        for (index, id) in gone.iter().enumerate() {
            let later = &gone[index + 1..];
            let search = Search { listing, rotated, newest: &later[..later.len().min(MAX_STRANGERS)] };
            copies.extend(self.candidates(&self.files[id], &search).iter().map(|copy| copy.id));
        }
        copies
    }

    fn find_copy(&mut self, id: FileId, search: &Search, awaited: &mut HashSet<FileId>) {
        let Some(file) = self.files.get_mut(&id) else { return };
        file.follow_move();
        let waited = file.in_doubt_since.get_or_insert_with(Instant::now).elapsed();
        let file = &self.files[&id];
        let known = self.end_by_handle(file).unwrap_or_else(|| file.known_mark());
        let mut is_undecided = false;
        let mut part = None;
        // Of a compressed file that is unread, only the first bytes are known.
        let is_unknown =
            known.is_blank() || (file.input.lock().detail.is_packed && file.cursor.taken().is_blank());
        let is_searched = self.plan.settings.follows_copies && !is_unknown;
        let candidates = if is_searched { self.candidates(file, search) } else { Vec::new() };
        let rotated_ids: Vec<_> =
            candidates.iter().filter(|it| it.relation == Relation::Rotated).map(|it| it.id).collect();
        for candidate in candidates {
            match self.compare(file, known, &candidate) {
                Ok(Likeness::Whole(content)) => {
                    return self.pass_on(id, known, candidate.found(content, None), search, awaited);
                }
                Ok(Likeness::Part(content, end)) if part.is_none() => {
                    part = Some(candidate.found(content, Some(end)))
                }
                Ok(Likeness::Undecided) if waited < MAX_DOUBT => {
                    is_undecided = true;
                    awaited.insert(candidate.id);
                }
                Ok(_) => {}
                Err(error) => {
                    let (path, name) = (candidate.path.unwrap_or_default(), file.name());
                    let (path, name) = (path.display(), name.display());
                    self.context
                        .probe
                        .warn(&format!("cannot tell whether {path} is a copy of {name}: {error}"));
                }
            }
        }
        // The copy may have been renamed under this listing, so the next one has a look too.
        let is_outdated = file.home().is_some_and(|home| search.listing.is_outdated_around(&home));
        let wait = if is_outdated { ROTATION_GRACE } else { RECHECK_INTERVAL };
        let is_early = waited < wait && !self.is_beside_its_origin(file);
        if let Some(copy) = part.filter(|_| !is_early && !is_undecided) {
            return self.pass_on(id, known, copy, search, awaited);
        }
        if file.identity == Identity::Overwritten && (is_undecided || is_early) {
            // One of them may be the copy of what the file holds now.
            awaited.extend(rotated_ids);
        } else if file.identity == Identity::Overwritten {
            self.start_over(id);
        } else if is_undecided && let Some(file) = self.files.get_mut(&id) {
            file.last_activity = Instant::now();
        }
    }

    /// A copy that has gone already must claim its own copy at once, before that is taken for a new file.
    fn pass_on(
        &mut self,
        id: FileId,
        known: Mark,
        copy: FoundCopy,
        search: &Search,
        awaited: &mut HashSet<FileId>,
    ) {
        let gone = (copy.path.is_none() && copy.id != id).then_some(copy.id);
        self.pass_to_copy(id, known, copy);
        if let Some(gone) = gone {
            self.find_copy(gone, search, awaited);
        }
    }

    fn is_beside_its_origin(&self, file: &TailedFile) -> bool {
        let origins = file.home().as_deref().map(names::origins).unwrap_or_default();
        origins.iter().any(|origin| self.by_path.contains_key(&origin.path))
    }

    /// A file that is still within reach must not pass to a copy that lacks any of it.
    fn end_by_handle(&self, file: &TailedFile) -> Option<Mark> {
        let content =
            file.handle.as_ref().filter(|it| file.identity == Identity::Known && !it.is_packed())?;
        content.end(self.plan.unit()).ok()
    }

    fn candidates(&self, file: &TailedFile, search: &Search) -> Vec<Candidate> {
        let Search { rotated, newest, .. } = search;
        let detail = file.input.lock().detail.clone();
        let Some(home) = &detail.home else { return Vec::new() };
        let is_overwritten = file.identity == Identity::Overwritten;
        let new = |id: &FileId| self.files.get(id).filter(|other| other.identity == Identity::Unknown);
        let mut found = Vec::new();

        let mut paths: Vec<_> = rotated.of(home).iter().map(|name| &name.path).collect();
        // A rotated file gets another number as it is compressed.
        for origin in names::origins(home) {
            let others = rotated.of(&origin.path).iter().map(|name| &name.path);
            paths.extend(others.filter(|path| names::unpacked(path).is_some()));
        }
        let oldest = detail.modified.unwrap_or(0).saturating_sub(COPY_AGE.as_nanos() as u64);
        for path in paths.into_iter().collect::<HashSet<_>>() {
            match self.by_path.get(path) {
                Some(id) => found.extend(new(id).map(|other| Candidate::tracked(other, Relation::Rotated))),
                None => found.extend(
                    Candidate::untracked(path, &self.clocks)
                        .filter(|other| other.modified >= oldest && !self.is_tracked(other.id)),
                ),
            }
        }

        // One that was moved elsewhere has been rotated, and its successor is a new log.
        let is_moved = file.location.is_none() && file.handle.is_some() && !file.is_deleted;
        if !is_moved && file.location.as_ref() != Some(&detail.name) {
            let successor = self.by_path.get(&detail.name).or(self.by_path.get(home)).and_then(new);
            found.extend(successor.map(|other| Candidate::tracked(other, Relation::SameName)));
        }

        for other in newest.iter().filter_map(new) {
            let Some(place) = other.home() else { continue };
            let is_rotated = || names::origins(&place).iter().any(|origin| origin.path == *home);
            let relation = match other.location {
                None if is_rotated() || (place == *home && is_overwritten) => Relation::Rotated,
                None if place == *home && !is_moved => Relation::SameName,
                Some(_) if is_overwritten && files::parent(&place) == files::parent(home) => {
                    Relation::Stranger
                }
                _ => continue,
            };
            found.push(Candidate::tracked(other, relation));
        }

        // The content goes the way that it was copied: to a file that has gone, to a plain one, and on to
        // the compressed one. Of two new copies that begin alike, the older is the one that was being read.
        found.sort_by_key(|other| {
            let is_packed = other.path.as_deref().is_some_and(|path| names::unpacked(path).is_some());
            let age = if other.relation == Relation::RotatedEarlier {
                u64::MAX - other.modified
            } else {
                other.modified
            };
            (other.path.is_some(), other.relation, is_packed, age)
        });
        if is_overwritten {
            found.insert(0, Candidate::tracked(file, Relation::SameName));
        }
        found
    }

    fn compare(&self, file: &TailedFile, known: Mark, candidate: &Candidate) -> io::Result<Likeness> {
        let content = match (self.files.get(&candidate.id), &candidate.path) {
            (Some(tracked), _) => tracked.view()?,
            (None, Some(path)) => candidate.id.open(path)?,
            (None, None) => None,
        };
        // It was renamed or deleted after it was listed.
        let Some(content) = content else { return Ok(Likeness::Undecided) };
        if content.unsupported_compression().is_some() {
            return Ok(Likeness::Other);
        }
        if content.is_packed() && is_being_written(&content.file, candidate.changed_at) {
            return Ok(Likeness::Undecided);
        }
        if candidate.relation == Relation::RotatedEarlier && sys::has_writer(&content.file) == Some(true) {
            return Ok(Likeness::Other);
        }
        let unit = self.plan.unit();
        if candidate.relation == Relation::SameName {
            return compare_rewritten(content, known, candidate.changed_at, unit);
        }
        if known.holds(&content)? {
            return Ok(Likeness::Whole(content));
        }
        let is_shorter_than_head =
            || io::Result::Ok(content.read_at(known.head_end() - 1, 1)?.iter().all(|&byte| byte == 0));
        if candidate.relation == Relation::Rotated && (known.head_holds(&content)? || is_shorter_than_head()?)
        {
            let end = content.end(unit)?;
            if end.offset < known.offset && is_earlier_copy(file, candidate, &content, end)? {
                return Ok(Likeness::Part(content, end));
            }
        }
        Ok(Likeness::Other)
    }
}

impl Candidate {
    fn found(self, content: Content, short_end: Option<Mark>) -> FoundCopy {
        let Self { id, path, relation, size, modified, .. } = self;
        FoundCopy { id, path, content, size, modified, is_rotated: relation != Relation::SameName, short_end }
    }

    fn tracked(file: &TailedFile, relation: Relation) -> Self {
        let (size, modified) = file.stamp.unwrap_or_default();
        let path = file.location.clone();
        Self { id: file.input.key, path, relation, size, modified, changed_at: file.changed_at }
    }

    fn untracked(path: &Path, clocks: &FileClocks) -> Option<Self> {
        let metadata = if_present(fs::metadata(path)).ok()?.filter(Metadata::is_file)?;
        Some(Self {
            id: FileId::of(&metadata),
            path: Some(path.to_owned()),
            relation: Relation::RotatedEarlier,
            size: metadata.len(),
            modified: modified(&metadata),
            changed_at: changed_at(&metadata, clocks),
        })
    }
}

/// The file that has the original's name may be in the middle of being written again.
fn compare_rewritten(
    content: Content,
    known: Mark,
    changed_at: Instant,
    unit: usize,
) -> io::Result<Likeness> {
    let has_writer = sys::has_writer(&content.file) != Some(false);
    // Measured on both sides of the comparison, during which a rewrite can end or begin.
    let end_before = content.end(unit)?.offset;
    if known.holds(&content)? {
        return Ok(Likeness::Whole(content));
    }
    let is_head_alike = known.head_holds(&content)?;
    let end_after = content.end(unit)?.offset;
    let end = end_before.min(end_after);
    let may_match = end < known.offset && (is_head_alike || end < known.head_end());
    let may_grow = (end == 0 || has_writer) && changed_at.elapsed() < SETTLE_TIME || end_before != end_after;
    Ok(if may_match && may_grow { Likeness::Undecided } else { Likeness::Other })
}

/// Whether a file that lacks the last lines was copied before them, and is not another that begins alike.
fn is_earlier_copy(file: &TailedFile, copy: &Candidate, content: &Content, end: Mark) -> io::Result<bool> {
    let progress = file.input.lock();
    let latest = progress.detail.modified.unwrap_or(0) + COPY_LAG.as_nanos() as u64;
    let (opening, safe) = (progress.detail.opening, progress.safe());
    drop(progress);
    let Some(opening) = opening.filter(|opening| opening.offset <= end.offset) else { return Ok(false) };
    for mark in [opening, safe, file.cursor.mark] {
        if mark.offset <= end.offset && !mark.holds(content)? {
            return Ok(false);
        }
    }
    Ok(file.identity == Identity::Overwritten && copy.modified <= latest)
}

/// Where the system does not say, as for another user's file, a recent change counts.
pub(super) fn is_being_written(file: &File, changed_at: Instant) -> bool {
    sys::has_writer(file).unwrap_or_else(|| changed_at.elapsed() < SETTLE_TIME)
}
