//! What an agent is started with, besides its plan.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::plan::Configuration;
use crate::dirty::DirtyLog;
use crate::status::{Drills, RecentLog};

pub struct Options {
    /// Without it there is nothing to reload from.
    pub configuration: Option<Configuration>,
    /// How often the files are looked at for a change, if at all.
    pub poll_interval: Option<Duration>,
    /// The deadline of a drain, and of a reload.
    pub drain_timeout: Duration,
    pub dirty: Arc<DirtyLog>,
    pub state_dir: PathBuf,
    pub console: ConsoleOptions,
}

#[derive(Clone, Default)]
pub struct ConsoleOptions {
    pub recent_log: Arc<RecentLog>,
    /// How far back the history goes.
    pub history: Duration,
    pub drills: Option<Arc<dyn Drills>>,
}
