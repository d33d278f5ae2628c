//! From files to a plan.

use std::path::{Path, PathBuf};

use super::{Location, LoneSink, Plan, TrailOptions};
use crate::config::{Filters, Findings, Properties, SystemProperties};

/// Where a plan comes from, so that it can be made again.
#[derive(Clone)]
pub struct Configuration {
    pub agent: String,
    pub files: Vec<Location>,
    pub system: SystemProperties,
    pub dialect: Dialect,
}

/// What the files describe.
#[derive(Clone)]
pub enum Dialect {
    Agent,
    LoneSink(LoneSink),
    /// The parameter file, which names the others.
    Replicat(PathBuf, TrailOptions),
    #[cfg(test)]
    Given(std::sync::Arc<parking_lot::Mutex<Plan>>),
}

impl Configuration {
    /// Of those of its files that are local.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().filter_map(|file| match file {
            Location::File(path) => Some(path.as_path()),
            Location::Web(_) => None,
        })
    }

    /// Blocks while it reads the files and runs their config filters.
    pub fn load(&self) -> Plan {
        let Self { agent, files, system, dialect } = self;
        let mut findings = Findings::default();
        let mut read = || {
            let contents = files.iter().map(|file| (file.name(), file.read(system))).collect();
            let mut properties = Properties::of_contents(contents, system, &mut findings);
            properties.filter(agent, Filters::Run, system, &mut findings);
            properties
        };
        match dialect {
            Dialect::Agent => Plan::check(agent, &read(), system, findings),
            Dialect::LoneSink(sink) => sink.plan(agent, read(), system, findings),
            Dialect::Replicat(parameters, trail) => Plan::of_replicat(parameters, trail, system),
            #[cfg(test)]
            Dialect::Given(plan) => plan.lock().clone(),
        }
    }
}
