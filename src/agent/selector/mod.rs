//! Which of a source's channels get which of its events.

mod java;
mod rule;
mod targets;

use std::collections::HashSet;
use std::sync::Arc;

use self::java::JavaRouter;
pub use self::java::{Choice, JavaSelector};
pub use self::rule::Rule;
use self::rule::{RuleRouter, SelectorSettings};
pub use self::targets::Targets;
use crate::channel::Channel;
use crate::config::{Checked, Section, Setting, Spec, Type};
use crate::jvm::{ExtensionPoint, JavaClass};
use crate::source::Route;
use crate::status::Probe;

/// The `selector.` keys, before the source's channels are known.
#[derive(Clone, Debug)]
pub enum WrittenSelector {
    BuiltIn(SelectorSettings),
    /// The name of a class, which may give any meaning to the other keys.
    Java(String),
}

impl Setting for WrittenSelector {
    const NESTED: &'static [Spec] = SelectorSettings::NESTED;

    fn read(section: &mut Section, spec: &Spec) -> Checked<Self> {
        let no_types: &[Type<()>] = &[];
        let class = match section.text("selector.type") {
            Some(name) if !SelectorSettings::is_type(name) => section.part("selector", |part| {
                JavaClass::named_in(part, ExtensionPoint::Selector, no_types).map(String::from)
            }),
            _ => None,
        };
        match class {
            Some(class) => Ok(Self::Java(class)),
            None => SelectorSettings::read(section, spec).map(Self::BuiltIn),
        }
    }
}

impl WrittenSelector {
    pub fn may_replicate(&self) -> bool {
        match self {
            Self::BuiltIn(settings) => settings.replicates(),
            Self::Java(_) => true,
        }
    }

    pub fn check(self, section: &mut Section, channels: &[String]) -> Checked<Selector> {
        match self {
            Self::BuiltIn(settings) => settings.check(section, channels).map(Selector::BuiltIn),
            Self::Java(name) => JavaClass::check(section, ExtensionPoint::Selector, "selector.type", &name)
                .map(Selector::Java),
        }
    }
}

#[derive(Clone)]
pub enum Selector {
    BuiltIn(Rule),
    Java(JavaClass),
}

impl Selector {
    /// Every event to the source's one channel.
    pub fn single() -> Self {
        Self::BuiltIn(Rule::Replicating(Targets { required: vec![0], optional: Vec::new() }))
    }

    pub fn may_leave_out(&self) -> bool {
        matches!(self, Self::BuiltIn(Rule::Multiplexing(_)) | Self::Java(_))
    }

    /// Whether the source may have to wait for the channel at this place in its list.
    pub fn may_require(&self, place: usize) -> bool {
        match self {
            Self::BuiltIn(rule) => rule.may_require(place),
            Self::Java(_) => true,
        }
    }

    /// Of the channels that are optional for any event, in the source's list.
    pub fn optional_places(&self) -> HashSet<usize> {
        match self {
            Self::BuiltIn(rule) => rule.optional_places(),
            Self::Java(_) => HashSet::new(),
        }
    }

    /// Starts nothing. The channels are in the order of the source's list.
    pub fn route(&self, channels: Vec<Arc<Channel>>, source: &Arc<Probe>) -> Box<dyn Route> {
        match self {
            Self::BuiltIn(rule) => Box::new(RuleRouter::new(rule.clone(), channels)),
            Self::Java(class) => Box::new(JavaRouter::new(class, channels, source)),
        }
    }
}
