//! Checks a whole agent's configuration, and yields the plan that the agent runs.
//!
//! A component with an error is left out of the plan, and the rest stays, as in Flume.

mod groups;
mod location;
mod lone_sink;
mod planner;
mod replicat;
mod stray;

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

pub use self::groups::{GroupPlan, GroupSettings, Member};
pub use self::location::Location;
pub use self::lone_sink::LoneSink;
use self::planner::Planner;
pub use self::planner::{SinkWiring, SourceWiring};
pub use self::replicat::TrailOptions;
use super::selector::Selector;
use crate::channel::ChannelPlan;
use crate::config::{Checker, Filters, Findings, Properties, Resource, SystemProperties};
use crate::intercept::Chain;
use crate::source::Source;

/// Where a plan comes from, so that it can be made again.
#[derive(Clone, Debug)]
pub struct Configuration {
    pub agent: String,
    pub files: Vec<Location>,
    pub system: SystemProperties,
    pub dialect: Dialect,
}

/// What the files describe.
#[derive(Clone, Debug)]
pub enum Dialect {
    Agent,
    LoneSink(LoneSink),
    /// The parameter file, which names the others.
    Replicat(PathBuf, TrailOptions),
}

impl Configuration {
    /// Blocks while it reads the files and runs their config filters.
    pub fn load(&self) -> Plan {
        self.load_with_checksum().0
    }

    /// The checksum is that of the files as they were read.
    pub fn load_with_checksum(&self) -> (Plan, u32) {
        let contents: Vec<_> = self.files.iter().map(|file| (file.name(), file.read(&self.system))).collect();
        let checksum = contents
            .iter()
            .flat_map(|(_, read)| read)
            .fold(0, |sum, bytes| crc32c::crc32c_append(sum, bytes));
        let parse = || {
            let mut findings = Findings::default();
            let mut properties = Properties::of_contents(contents, &self.system, &mut findings);
            properties.filter(&self.agent, Filters::Run, &self.system, &mut findings);
            (properties, findings)
        };
        let plan = match &self.dialect {
            Dialect::Agent => {
                let (properties, findings) = parse();
                Plan::check(&self.agent, &properties, &self.system, findings)
            }
            Dialect::LoneSink(sink) => {
                let (properties, findings) = parse();
                sink.plan(&self.agent, properties, &self.system, findings)
            }
            Dialect::Replicat(parameters, trail) => Plan::of_replicat(parameters, trail, &self.system),
        };
        (plan, checksum)
    }
}

#[derive(Clone, Default)]
pub struct Plan {
    pub agent: String,
    pub channels: Vec<Component<dyn ChannelPlan>>,
    pub sources: Vec<SourcePlan>,
    /// A sink in no group is a group of its own.
    pub groups: Vec<GroupPlan>,
    pub findings: Findings,
}

pub struct Component<P: ?Sized> {
    pub name: String,
    pub type_name: &'static str,
    pub plan: Arc<P>,
    /// The settings with secrets masked.
    pub shown: Arc<BTreeMap<String, String>>,
    pub resources: Arc<[Resource]>,
    written: Arc<BTreeMap<String, String>>,
}

impl<P: ?Sized> Component<P> {
    /// A component that no configuration file describes.
    pub fn built_in(name: &str, type_name: &'static str, plan: Arc<P>) -> Self {
        Self {
            name: name.to_owned(),
            type_name,
            plan,
            shown: Arc::default(),
            resources: Arc::default(),
            written: Arc::default(),
        }
    }
}

impl<P: ?Sized> Clone for Component<P> {
    fn clone(&self) -> Self {
        let Self { name, plan, shown, written, .. } = self;
        Self {
            name: name.clone(),
            plan: plan.clone(),
            shown: shown.clone(),
            resources: self.resources.clone(),
            written: written.clone(),
            ..*self
        }
    }
}

/// Components that are written alike behave alike, and a reload leaves them running.
impl<P: ?Sized> PartialEq for Component<P> {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.written == other.written
    }
}

#[derive(Clone)]
pub struct SourcePlan {
    pub component: Component<dyn Source>,
    pub interceptors: Chain,
    pub channels: Vec<String>,
    pub selector: Selector,
}

impl PartialEq for SourcePlan {
    fn eq(&self, other: &Self) -> bool {
        self.component == other.component && self.channels == other.channels
    }
}

/// The agents that a file defines: those with a list of components.
pub fn agent_names(properties: &Properties) -> Vec<String> {
    let lists = properties.under("").filter_map(|(key, _)| key.split_once('.'));
    let names = lists
        .filter(|(_, rest)| ["sources", "channels", "sinks"].contains(rest))
        .map(|(name, _)| name.to_owned());
    names.collect::<BTreeSet<_>>().into_iter().collect()
}

impl Plan {
    /// Adds to the `findings` that reading the files gave.
    pub fn check(
        agent: &str,
        properties: &Properties,
        system: &SystemProperties,
        mut findings: Findings,
    ) -> Self {
        let mut plan = Self { agent: agent.to_owned(), ..Self::default() };
        let defined = agent_names(properties);
        // With a line that could not be read, any default might be standing in for a lost setting.
        if findings.errors().next().is_some() {
            return Self { findings, ..plan };
        }
        if defined.iter().any(|name| name == agent) {
            stray::warn_of_stray_keys(agent, properties, &mut findings);
            Planner { agent, checker: Checker::new(properties, system, &mut findings), plan: &mut plan }
                .check_all();
        } else {
            let cause = match defined.as_slice() {
                [] => "the file defines no agent: there is no key such as `a1.sources`".to_owned(),
                _ => format!("there is no agent named `{agent}`; the file defines: {}", defined.join(", ")),
            };
            findings.error(properties.origin(), cause);
        }
        Self { findings, ..plan }
    }

    /// The agent's channels that have no error, whether or not anything that uses them could run.
    pub fn channels_of(
        agent: &str,
        properties: &Properties,
        system: &SystemProperties,
    ) -> Vec<Component<dyn ChannelPlan>> {
        let (mut plan, mut findings) = (Self::default(), Findings::default());
        Planner { agent, checker: Checker::new(properties, system, &mut findings), plan: &mut plan }
            .check_channels();
        plan.channels
    }

    pub fn has_nothing_to_run(&self) -> bool {
        self.sources.is_empty() && self.groups.is_empty()
    }

    pub fn channel(&self, name: &str) -> Option<&Component<dyn ChannelPlan>> {
        self.channels.iter().find(|channel| channel.name == name)
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.groups.iter().flat_map(|group| &group.members)
    }
}
