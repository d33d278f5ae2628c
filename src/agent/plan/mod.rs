//! Checks a whole agent's configuration, and yields the plan that the agent runs.
//!
//! A component with an error is left out of the plan, and the rest stays, as in Flume.

mod component;
mod configuration;
mod groups;
mod guarantees;
mod location;
mod lone_sink;
mod planner;
mod replicat;
mod rows;
mod stray;
mod topic_loops;
mod wiring;

#[cfg(test)]
mod scale_tests;
#[cfg(test)]
mod tests;

pub use self::component::Component;
pub use self::configuration::{Configuration, Dialect};
pub use self::groups::{GroupPlan, GroupSettings, Member};
pub use self::guarantees::Observed;
pub use self::location::Location;
pub use self::lone_sink::LoneSink;
pub use self::planner::{Planner, agent_names};
pub use self::replicat::TrailOptions;
pub use self::wiring::{SinkWiring, SourceWiring};
use super::selector::Selector;
use crate::channel::ChannelPlan;
use crate::config::Findings;
use crate::intercept::Chain;
use crate::source::Source;
use crate::status::Expectations;

#[derive(Clone, Default)]
pub struct Plan {
    pub agent: String,
    pub channels: Vec<Component<dyn ChannelPlan>>,
    pub sources: Vec<SourcePlan>,
    /// A sink in no group is a group of its own.
    pub groups: Vec<GroupPlan>,
    pub findings: Findings,
}

#[derive(Clone)]
pub struct SourcePlan {
    pub component: Component<dyn Source>,
    pub interceptors: Chain,
    pub channels: Vec<String>,
    pub selector: Selector,
    pub expectations: Expectations,
}

impl SourcePlan {
    /// Whether an interceptor or the selector is a Java class.
    pub fn passes_through_java(&self) -> bool {
        self.interceptors.has_java() || matches!(self.selector, Selector::Java(_))
    }

    /// A source that feeds one channel, with no interceptors.
    pub fn plain(component: Component<dyn Source>, channel: &str) -> Self {
        let channels = vec![channel.to_owned()];
        Self {
            component,
            interceptors: Chain::default(),
            channels,
            selector: Selector::single(),
            expectations: Expectations::default(),
        }
    }
}

impl Plan {
    pub fn has_nothing_to_run(&self) -> bool {
        self.sources.is_empty() && self.groups.is_empty()
    }

    pub fn channel(&self, name: &str) -> Option<&Component<dyn ChannelPlan>> {
        self.channels.iter().find(|channel| channel.name == name)
    }

    pub fn source(&self, name: &str) -> Option<&SourcePlan> {
        self.sources.iter().find(|source| source.component.name == name)
    }

    pub fn group_of(&self, sink: &str) -> Option<&GroupPlan> {
        self.groups.iter().find(|group| group.members.iter().any(|member| member.component.name == sink))
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.groups.iter().flat_map(|group| &group.members)
    }
}
