//! What the state directory keeps of a checkpoint. The positions themselves are with its store.

use std::collections::BTreeMap;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::fault::{Fault, FaultContext};
use crate::files;
use crate::status::Probe;

const VERSION: u32 = 1;

/// Both maps are by an input's id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record<P> {
    version: u32,
    pub epochs: BTreeMap<String, u64>,
    /// The safe positions before the last reset.
    pub undo: Option<BTreeMap<String, P>>,
}

impl<P: Serialize + DeserializeOwned> Record<P> {
    pub fn empty() -> Self {
        Self { version: VERSION, epochs: BTreeMap::new(), undo: None }
    }

    /// A damaged record counts as absent. That loses the undo and begins new epochs, which is safe.
    pub fn load(path: &Path, probe: &Probe) -> Result<Option<Self>, Fault> {
        let stored = files::read_versioned(path, VERSION).context("read", path.display())?;
        let warn = |damage| {
            probe.warn(&format!("found {} damaged ({damage}); no reset can be undone", path.display()))
        };
        Ok(stored.and_then(|stored| stored.map_err(warn).ok()))
    }

    pub fn save(&self, path: &Path) -> Result<(), Fault> {
        files::replace_json(path, self).context("write", path.display())
    }
}
