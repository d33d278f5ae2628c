//! The file that keeps the position in a trail.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::seek::{locate, operations_between};
use crate::cdc::trail::{Records, Trail, TrailFile};
use crate::cdc::{Position, TrailOffset};
use crate::checkpoint::{CheckpointStore, Claim, Input, InputKind, Inputs, Move, StartFrom, Undo};
use crate::fault::{Fault, FaultContext};
use crate::files;
use crate::status::{self, InputReset, ResetTarget};

const VERSION: u32 = 1;
/// A trail is one input, however many files it has.
const ID: &str = "trail";

#[derive(Serialize, Deserialize)]
struct Saved {
    version: u32,
    position: Option<Position>,
    /// Only the first release wrote it.
    #[serde(skip_serializing)]
    undo: Option<Position>,
}

#[derive(Default)]
pub struct TrailInput {
    /// Where to begin while there is no position.
    pub start: Option<TrailOffset>,
    /// The reader waits until all that it has put is safe.
    pub is_awaited: bool,
    pub files: Vec<TrailFile>,
}

impl InputKind for TrailInput {
    type Key = &'static str;
    /// Absent before anything has been read.
    type Position = Option<Position>;

    fn offset(position: Option<Position>) -> u64 {
        position.unwrap_or_default().place.offset
    }

    fn order(position: Option<Position>) -> u128 {
        let Position { place, operations_done, .. } = position.unwrap_or_default();
        u128::from(place.file) << 96 | u128::from(place.offset) << 48 | u128::from(operations_done)
    }

    fn place(position: Option<Position>) -> u64 {
        position.and_then(|position| position.place.linear()).unwrap_or(0)
    }

    /// Its positions and stretches name their files.
    fn content_id(&self) -> Option<String> {
        Some(ID.into())
    }

    fn is_awaited(&self) -> bool {
        self.is_awaited
    }
}

pub struct PositionFile {
    pub trail: Trail,
    pub path: PathBuf,
    pub input: Arc<Input<TrailInput>>,
    inputs: Arc<Inputs<TrailInput>>,
    /// What the file holds, if there is one. The lock keeps saves in order.
    on_disk: Mutex<Option<Saved>>,
    _claim: Option<Claim>,
}

impl PositionFile {
    pub fn load(
        trail: Trail,
        path: PathBuf,
        claim: Option<Claim>,
        inputs: Arc<Inputs<TrailInput>>,
    ) -> Result<Self, Fault> {
        let saved: Option<Saved> =
            match files::read_versioned(&path, VERSION).context("read", path.display())? {
                None => None,
                Some(Ok(saved)) => Some(saved),
                Some(Err(damage)) => {
                    let cause = format!("{damage}; remove it to read the trail from its start");
                    return Err(Fault::new("read", path.display(), cause));
                }
            };
        if saved.is_none() {
            inputs.forget(&ID);
        }
        let position = saved.as_ref().and_then(|saved| saved.position);
        let input = inputs.add(ID, position, StartFrom::Saved, TrailInput::default());
        let file = Self { trail, path, input, inputs, on_disk: saved.into(), _claim: claim };
        if !file.do_stretches_hold() {
            // How far the journal says that it is safe is of another trail too.
            file.input.restart(position);
        }
        Ok(file)
    }

    pub fn is_missing(&self) -> bool {
        self.on_disk.lock().is_none()
    }

    /// Gives the events other origins from now on, if the trail has been replaced or cut.
    pub fn check_stretches(&self) {
        if !self.do_stretches_hold() {
            self.inputs.begin_epoch(&ID);
        }
    }

    fn do_stretches_hold(&self) -> bool {
        let read = self.input.lock().read();
        let check = |end: Option<Position>| {
            let end = end.unwrap_or_default();
            let holds = match Records::open(&self.trail, end.place.file) {
                Ok(records) => records.still_has(end),
                // A file that has been read may be purged.
                Err(_) => end.place.file < read.unwrap_or_default().place.file,
            };
            if holds { Ok(true) } else { Err(()) }
        };
        self.input.check_stretches(read, check).is_ok()
    }

    /// Where reading goes on from `position`, which is absent if nothing has been read.
    pub fn or_start(&self, position: Option<Position>) -> Result<Position, Fault> {
        let start = self.input.lock().detail.start.map(|place| Position { place, ..Position::default() });
        position.or(start).map_or_else(|| self.trail.oldest().map(Position::start_of), Ok)
    }
}

impl CheckpointStore for PositionFile {
    type Input = TrailInput;

    fn inputs(&self) -> &Inputs<TrailInput> {
        &self.inputs
    }

    fn subject(&self) -> String {
        format!("the position in {}", self.trail)
    }

    fn save_interval(&self) -> Duration {
        Duration::from_millis(200)
    }

    fn save(&self) -> Result<(), Fault> {
        let mut on_disk = self.on_disk.lock();
        let saved = Saved { version: VERSION, position: self.input.lock().safe(), undo: None };
        if on_disk.as_ref().is_none_or(|old| old.position != saved.position) {
            files::replace_json(&self.path, &saved).context("save", self.path.display())?;
            *on_disk = Some(saved);
        }
        Ok(())
    }

    fn seek(&self, target: ResetTarget, undo: &Undo<TrailInput>) -> Result<Vec<Move<TrailInput>>, Fault> {
        let progress = self.input.lock();
        let safe = progress.safe();
        let read = progress.read();
        drop(progress);
        let from = self.or_start(read)?;
        let to = locate(&self.trail, target, undo.get(ID).copied().flatten())?;
        let input = format!("{} to {}, in operations", from.place, to.place);
        let shown = InputReset {
            input,
            from: operations_between(&self.trail, to, from)?,
            to: operations_between(&self.trail, from, to)?,
        };
        Ok(vec![Move { key: ID, safe: Some(self.or_start(safe)?), to: Some(to), shown }])
    }

    fn migrate_undo(&self) -> Result<Option<Undo<TrailInput>>, Fault> {
        let undo = self.on_disk.lock().as_ref().and_then(|saved| saved.undo);
        Ok(undo.map(|undo| [(ID.to_owned(), Some(undo))].into()))
    }

    fn total_lag(&self) -> Option<status::Lag> {
        let progress = self.input.lock();
        let saved = progress.safe().unwrap_or_default().place;
        let waiting = progress.detail.files.iter().filter(|file| file.number >= saved.file);
        let unread = |file: &TrailFile| {
            file.size.saturating_sub(if file.number == saved.file { saved.offset } else { 0 })
        };
        Some(status::Lag::Bytes(waiting.map(unread).sum()))
    }

    /// A row for each file that is not wholly safe.
    fn positions(&self) -> Vec<status::Position> {
        let whole = self.inputs.positions(|_| true).pop().unwrap_or_default();
        let progress = self.input.lock();
        let [saved, read] =
            [progress.safe(), progress.read()].map(|position| position.unwrap_or_default().place);
        let describe = |file: &TrailFile| {
            let [saved, read] = [saved, read].map(|place| match place.file.cmp(&file.number) {
                std::cmp::Ordering::Less => 0,
                std::cmp::Ordering::Equal => place.offset,
                std::cmp::Ordering::Greater => file.size,
            });
            let input = file.path.display().to_string();
            status::Position { input, saved, read, end: Some(file.size.max(read)), ..whole.clone() }
        };
        let waiting = progress.detail.files.iter().filter(|file| file.number >= saved.file);
        waiting.take(status::Position::MOST_SHOWN).map(describe).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn the_frozen_file_opens_with_its_undo_and_a_newer_one_is_refused() {
        let frozen =
            PathBuf::from(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/frozen/trail-position-v1.json"));
        let load =
            |path| PositionFile::load(Trail::new("tr".as_ref()), path, None, Inputs::new(Default::default()));
        let file = load(frozen.clone()).unwrap();
        let position = file.input.lock().read().unwrap();
        assert_eq!((position.place, position.operations_done), (TrailOffset { file: 3, offset: 2210 }, 7));
        assert_eq!(file.migrate_undo().unwrap().unwrap()[ID], Some(Position::start_of(4)));

        let newer = tempfile::NamedTempFile::new().unwrap();
        fs::write(&newer, fs::read_to_string(frozen).unwrap().replace(r#""version":1"#, r#""version":2"#))
            .unwrap();
        assert_eq!(load(newer.path().into()).err().unwrap().cause, "it has version 2, from a newer flumen");
    }
}
