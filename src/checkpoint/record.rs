//! What the state directory keeps of a checkpoint. The positions themselves are with its store.
//!
//! The journal has the history of each input. The undo has a file of its own, since it changes only at a
//! reset, and can list every file of a large directory.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::histories::Histories;
use super::history::{History, SavedPosition};
use super::kind::InputKind;
use crate::fault::{Fault, FaultContext};
use crate::files;
use crate::status::Probe;

const VERSION: u32 = 1;

/// The part of an input whose events a stop has saved in the state directory.
#[derive(Deserialize)]
struct Span<P> {
    from: P,
    to: P,
}

/// Release 0.1.0 wrote this file and the next. The journal takes their content over.
#[derive(Deserialize)]
struct SpansFile<P> {
    spans: BTreeMap<String, Span<P>>,
}

#[derive(Deserialize)]
struct EpochsFile {
    epochs: BTreeMap<String, u64>,
}

#[derive(Serialize, Deserialize)]
struct UndoFile<U> {
    version: u32,
    undo: Option<U>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    only: Option<String>,
}

/// What an undo goes back to.
#[derive(Clone)]
pub struct LastReset<U> {
    /// For each input, from before the last reset that moved it.
    pub positions: U,
    /// The id of the input, if the last reset moved just one.
    pub only: Option<String>,
}

pub struct Record {
    journal_path: PathBuf,
    undo_path: PathBuf,
    epochs_path: PathBuf,
    spans_path: PathBuf,
}

impl Record {
    /// `identity` says where the positions are saved. If they pass to whoever has that identity, so does the
    /// journal, and renaming a source repeats no event.
    pub fn new(state_dir: &Path, probe: &Probe, identity: &str, is_transferable: bool) -> Self {
        let directory = state_dir.join("checkpoints");
        let checksum = crc32c::crc32c(format!("{probe} {identity}").as_bytes());
        let name = format!("{}-{}-{checksum:08x}", probe.kind().word(), files::safe_name(probe.name()));
        let stem = &directory.join(name);
        let nameless = crc32c::crc32c(identity.as_bytes());
        Self {
            journal_path: match is_transferable {
                true => directory.join(format!("inputs-{nameless:08x}.journal")),
                false => files::with_suffix(stem, ".journal"),
            },
            undo_path: files::with_suffix(stem, ".undo.json"),
            epochs_path: files::with_suffix(stem, ".json"),
            spans_path: directory.join(format!("saved-{nameless:08x}.json")),
        }
    }

    pub fn histories<I: InputKind>(&self) -> Result<Histories<I>, Fault> {
        let histories = Histories::load(&self.journal_path)?;
        let epochs = read::<EpochsFile>(&self.epochs_path)?;
        let spans = read::<SpansFile<I::Position>>(&self.spans_path)?;
        if epochs.is_none() && spans.is_none() {
            return Ok(histories);
        }
        let mut table = histories.table.lock();
        for (id, epoch) in epochs.into_iter().flat_map(|file| file.epochs) {
            let mut history = History::in_new_epoch(None, SavedPosition::Nothing);
            history.epoch = epoch;
            table.insert(&id, history);
        }
        for (id, Span { from, to }) in spans.into_iter().flat_map(|file| file.spans) {
            let mut history = History::in_new_epoch(None, SavedPosition::At(from));
            history.epoch = table.get(&id).map_or(history.epoch, |entry| entry.history.epoch);
            history.safe = Some(to);
            table.insert(&id, history);
        }
        drop(table);
        // If this fails, the first save shows why, and the next start takes the files over again.
        if histories.sync().is_ok() {
            for path in [&self.epochs_path, &self.spans_path] {
                files::if_present(fs::remove_file(path)).context("remove", path.display())?;
            }
        }
        Ok(histories)
    }

    pub fn has_undo_file(&self) -> bool {
        self.undo_path.exists()
    }

    pub fn undo<U: DeserializeOwned>(&self) -> Result<Option<LastReset<U>>, Fault> {
        let file = read::<UndoFile<U>>(&self.undo_path)?;
        Ok(file.and_then(|file| Some(LastReset { positions: file.undo?, only: file.only })))
    }

    pub fn save_undo(&self, last: Option<LastReset<impl Serialize>>) -> Result<(), Fault> {
        let (undo, only) = last.map_or((None, None), |last| (Some(last.positions), last.only));
        files::replace_json(&self.undo_path, &UndoFile { version: VERSION, undo, only })
            .context("write", self.undo_path.display())
    }
}

/// A damaged file counts as absent. That begins new epochs, loses the undo or repeats events, and loses no event.
fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, Fault> {
    let stored = files::read_versioned(path, VERSION).context("read", path.display())?;
    let warn = |damage| tracing::warn!("{} is damaged ({damage}), and is ignored", path.display());
    Ok(stored.and_then(|stored| stored.map_err(warn).ok()))
}
