//! How a file is marked as done: by its deletion, its new name, or a marker in the tracker directory.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::SpoolStore;
use crate::checkpoint::StartFrom;
use crate::files;
use crate::source::mark::Mark;
use crate::source::spooldir::file::{Name, SpoolFile};
use crate::source::spooldir::marker::{self, Done};
use crate::source::spooldir::settings::{DeletePolicy, Spooldir, TrackingPolicy};

/// A file as it was when all of it had been read.
pub struct Ending {
    pub metadata: fs::Metadata,
    pub end: Mark,
    /// Where it goes in place of being deleted.
    pub hiding_place: Option<PathBuf>,
}

impl SpoolStore {
    /// Fails for a name that is used a second time, since reading it could not be told from a repeat.
    pub fn how_far_done(&self, settings: &Spooldir, name: &Path) -> io::Result<Done> {
        let Some(marker) = self.done_marker(settings, name) else { return Ok(Done::No) };
        let path = settings.directory().join(name);
        match settings.tracking {
            TrackingPolicy::TrackerDir => {
                // Or a marker that is just being written would be taken for one of Flume's.
                let _marking = self.marking.lock();
                marker::judge(&marker, &path)
            }
            TrackingPolicy::Rename if files::if_present(fs::metadata(&marker))?.is_none() => Ok(Done::No),
            TrackingPolicy::Rename if path.exists() => Err(marker::used_name(&marker)),
            // It was renamed after the listing.
            TrackingPolicy::Rename => Ok(Done::Wholly),
        }
    }

    /// The file whose presence says that `name` is done, unless files that are done are deleted.
    pub(super) fn done_marker(&self, settings: &Spooldir, name: &Path) -> Option<PathBuf> {
        let directory = match (settings.delete, settings.tracking) {
            (DeletePolicy::Immediate, _) => return None,
            (_, TrackingPolicy::Rename) => settings.directory(),
            // Agents that share a tracker directory share its markers, as they do in Flume.
            _ if self.claim.is_beside_other_agent => &settings.tracker_directory,
            (_, TrackingPolicy::TrackerDir) => &self.claim.path,
        };
        Some(files::with_suffix(&directory.join(name), &settings.suffix))
    }

    pub(super) fn mark_as_done(&self, settings: &Spooldir, name: &Name, ending: &Ending) -> io::Result<()> {
        let path = settings.directory().join(&name.0);
        match self.done_marker(settings, &name.0) {
            None => match &ending.hiding_place {
                Some(place) => fs::rename(path, place)?,
                None => fs::remove_file(path)?,
            },
            Some(marker) if settings.tracking == TrackingPolicy::TrackerDir => {
                let _marking = self.marking.lock();
                marker::write(&marker, &ending.metadata, ending.end)?;
            }
            Some(marker) if marker.exists() => {
                return Err(io::Error::other(format!("{} exists already", marker.display())));
            }
            Some(marker) => fs::rename(path, marker)?,
        }
        self.inputs.remove(name);
        Ok(())
    }

    pub(super) fn mark_as_waiting(&self, settings: &Spooldir, name: &Name, mark: Mark) -> io::Result<()> {
        let path = settings.directory().join(&name.0);
        match self.done_marker(settings, &name.0).filter(|marker| marker.exists()) {
            Some(marker) if settings.tracking == TrackingPolicy::TrackerDir => fs::remove_file(marker)?,
            Some(marker) if !path.exists() => fs::rename(marker, path)?,
            _ => {}
        }
        self.inputs.add(name.clone(), mark, StartFrom::New, SpoolFile::default()).restart(mark);
        Ok(())
    }
}
