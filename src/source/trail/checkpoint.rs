//! How far a trail has been read, how far that is safe, and the file that keeps it.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, watch};

use crate::cdc::trail::{Trail, TrailFile};
use crate::cdc::{Position, TrailOffset};
use crate::channel::Receipt;
use crate::fault::{Fault, FaultContext};
use crate::files;
use crate::source::frontier::Frontier;
use crate::source::tracker::{Tracker, furthest_behind};
use crate::status::{self, Reset, TableCounts};

const VERSION: u32 = 1;
/// A snapshot shows the busiest so many.
const SHOWN_TABLES: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Saved {
    version: u32,
    /// Absent before anything has been read.
    position: Option<Position>,
    /// Where it stood before the last reset.
    undo: Option<Position>,
}

pub struct Checkpoint {
    pub trail: Trail,
    pub path: PathBuf,
    state: Mutex<State>,
    /// What the file holds. The lock keeps saves in order.
    on_disk: Mutex<Saved>,
    changed: Notify,
    /// Counts the resets.
    pub epoch: watch::Sender<u64>,
}

struct State {
    frontier: Frontier<Option<Position>>,
    start: Option<TrailOffset>,
    read: Option<Position>,
    undo: Option<Position>,
    files: Vec<TrailFile>,
    tables: BTreeMap<Arc<str>, TableCounts>,
}

impl Checkpoint {
    pub fn load(trail: Trail, path: PathBuf) -> Result<Self, Fault> {
        let read = files::if_present(fs::read(&path)).context("read", path.display())?;
        let parsed = read.map(|bytes| files::parse_versioned(&bytes, VERSION)).transpose();
        let saved = match parsed.context("read", path.display())? {
            None => Saved { version: VERSION, position: None, undo: None },
            Some(Ok(saved)) => saved,
            Some(Err(damage)) => {
                let cause = format!("{damage}; remove it to read the trail from its start");
                return Err(Fault::new("read", path.display(), cause));
            }
        };
        let Saved { position, undo, .. } = saved;
        let state = State {
            frontier: Frontier::new(position),
            start: None,
            read: position,
            undo,
            files: Vec::new(),
            tables: BTreeMap::new(),
        };
        Ok(Self {
            trail,
            path,
            state: state.into(),
            on_disk: saved.into(),
            changed: Notify::new(),
            epoch: watch::Sender::new(0),
        })
    }

    /// Has no effect once anything has been read.
    pub fn begin_at(&self, place: Option<TrailOffset>) {
        self.state.lock().start = place;
    }

    /// Where reading goes on.
    pub fn position(&self) -> Result<Position, Fault> {
        let state = self.state.lock();
        let read = state.read.or(state.start.map(|place| Position { place, ..Position::default() }));
        drop(state);
        read.map_or_else(|| self.trail.oldest().map(Position::start_of), Ok)
    }

    pub fn undo(&self) -> Option<Position> {
        self.state.lock().undo
    }

    pub fn move_to(&self, position: Position, undo: Position) {
        let mut state = self.state.lock();
        state.read = Some(position);
        state.undo = Some(undo);
        state.frontier.reset(Some(position));
        self.epoch.send_modify(|epoch| *epoch += 1);
    }

    /// Records that the trail has been read up to `end`. Returns `None` if it was reset since `epoch`.
    pub fn advance(
        self: &Arc<Self>,
        epoch: u64,
        end: Position,
        counts: HashMap<Arc<str>, TableCounts>,
    ) -> Option<Receipt> {
        let mut state = self.state.lock();
        if *self.epoch.borrow() != epoch {
            return None;
        }
        let now = Timestamp::now();
        for (table, counts) in counts {
            let lag_millis =
                counts.last_at.and_then(|at| u64::try_from(now.as_millisecond() - at.as_millisecond()).ok());
            state.tables.entry(table).or_default().add(&TableCounts { lag_millis, ..counts });
        }
        state.read = Some(end);
        let (checkpoint, ticket) = (self.clone(), state.frontier.issue());
        Some(Receipt::until_safe(move |is_safe| {
            if !is_safe {
                return;
            }
            checkpoint.state.lock().frontier.resolve(ticket, Some(end));
            checkpoint.changed.notify_one();
        }))
    }

    pub fn is_at(&self, position: Position) -> bool {
        self.state.lock().read == Some(position)
    }

    pub fn is_settled(&self) -> bool {
        self.state.lock().frontier.is_settled()
    }

    /// Since the agent started.
    pub fn operations(&self) -> u64 {
        self.state.lock().tables.values().map(TableCounts::total).sum()
    }

    /// Blocks. The reader reports a directory that cannot be listed.
    pub fn survey(&self) {
        let files = self.trail.files().unwrap_or_default();
        self.state.lock().files = files;
    }
}

impl Tracker for Checkpoint {
    fn changed(&self) -> &Notify {
        &self.changed
    }

    fn save_interval(&self) -> Duration {
        Duration::from_millis(200)
    }

    fn save(&self) -> Result<(), Fault> {
        let mut on_disk = self.on_disk.lock();
        let state = self.state.lock();
        let saved = Saved { version: VERSION, position: *state.frontier.safe(), undo: state.undo };
        drop(state);
        if saved != *on_disk {
            let text = serde_json::to_vec(&saved).context("save", self.path.display())?;
            files::replace(&self.path, &text).context("save", self.path.display())?;
            *on_disk = saved;
        }
        Ok(())
    }

    fn positions(&self) -> Vec<status::Position> {
        let state = self.state.lock();
        let [saved, read] =
            [*state.frontier.safe(), state.read].map(|position| position.unwrap_or_default().place);
        let waiting = state.files.iter().filter(|file| file.number >= saved.file);
        furthest_behind(waiting.map(|file| (u64::MAX - u64::from(file.number), file)), |file| {
            let [saved, read] = [saved, read].map(|place| match place.file.cmp(&file.number) {
                std::cmp::Ordering::Less => 0,
                std::cmp::Ordering::Equal => place.offset,
                std::cmp::Ordering::Greater => file.size,
            });
            status::Position {
                input: file.path.display().to_string(),
                saved,
                read,
                end: Some(file.size.max(read)),
            }
        })
    }

    fn tables(&self) -> Vec<(String, TableCounts)> {
        let state = self.state.lock();
        let mut tables: Vec<_> = state.tables.iter().collect();
        tables.sort_by_key(|(_, counts)| std::cmp::Reverse(counts.total()));
        tables
            .into_iter()
            .take(SHOWN_TABLES)
            .map(|(name, counts)| (name.to_string(), counts.clone()))
            .collect()
    }

    fn reset(self: Arc<Self>) -> Option<Arc<dyn Reset>> {
        Some(Arc::new(super::rewind::Rewind(self)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_frozen_file_opens_and_a_newer_one_is_refused() {
        let frozen =
            PathBuf::from(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/frozen/trail-position-v1.json"));
        let load = |path| Checkpoint::load(Trail::new("tr".as_ref()), path);
        let position = load(frozen.clone()).unwrap().position().unwrap();
        assert_eq!((position.place, position.operations_done), (TrailOffset { file: 3, offset: 2210 }, 7));

        let newer = tempfile::NamedTempFile::new().unwrap();
        fs::write(&newer, fs::read_to_string(frozen).unwrap().replace(r#""version":1"#, r#""version":2"#))
            .unwrap();
        assert_eq!(load(newer.path().into()).err().unwrap().cause, "it has version 2, from a newer flumen");
    }
}
