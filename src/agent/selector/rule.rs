//! The built-in selectors.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;

use super::targets::{Sorter, Targets};
use crate::channel::{BalanceOrder, Channel};
use crate::config::{Checked, Family, Names, Section, Value, choice, key, settings};
use crate::event::{Batch, Headers};
use crate::fault::Fault;
use crate::source::{Route, Shares};

settings! {
    pub struct SelectorSettings {
        /// `replicating`, `multiplexing`, `load_balancing`, or the name of a Java class, which gets all other `selector.` keys.
        kind: Kind = key("selector.type").default("replicating"),
        /// For replicating: channels that never make the source wait. What they have no room for is dropped and counted.
        optional: Option<Names> = key("selector.optional"),
        /// For multiplexing: the header whose value picks the channels.
        header: String = key("selector.header").default("flume.selector.header"),
        /// For multiplexing: the channels for each value.
        mappings: Family<Names> = key("selector.mapping.*"),
        /// For multiplexing: the channels for any other value. Without them such events are dropped and counted.
        default: Option<Names> = key("selector.default"),
        /// For multiplexing: further, optional channels for each value.
        optional_mappings: Family<Names> = key("selector.optional.*"),
        /// For load balancing: `round_robin` or `random`, event by event.
        policy: BalanceOrder = key("selector.policy").default("round_robin"),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Replicating,
    Multiplexing,
    LoadBalancing,
}

choice!(Kind {
    "replicating" | "org.apache.flume.channel.ReplicatingChannelSelector" => Self::Replicating,
    "multiplexing" | "org.apache.flume.channel.MultiplexingChannelSelector" => Self::Multiplexing,
    "load_balancing" | "org.apache.flume.channel.LoadBalancingChannelSelector" => Self::LoadBalancing,
});

#[derive(Clone, Debug)]
pub enum Rule {
    Replicating(Targets),
    Multiplexing(Mappings),
    LoadBalancing(BalanceOrder),
}

impl SelectorSettings {
    pub fn is_type(name: &str) -> bool {
        Kind::parse(name).is_ok()
    }

    pub fn replicates(&self) -> bool {
        self.kind == Kind::Replicating
    }

    pub fn check(self, section: &mut Section, channels: &[String]) -> Checked<Rule> {
        let owners = [("optional", Kind::Replicating), ("policy", Kind::LoadBalancing)];
        for key in section.entries().into_keys() {
            let Some(rest) = key.strip_prefix("selector.").filter(|rest| *rest != "type") else { continue };
            if owners.iter().find(|(own, _)| *own == rest).map_or(Kind::Multiplexing, |(_, kind)| *kind)
                != self.kind
            {
                section.warn(&key, "has no effect with this `selector.type`");
            }
        }
        let by_name: HashMap<_, _> = channels.iter().zip(0..).collect();
        let mut places = |key: &str, names: Option<&Names>| -> Checked<Vec<usize>> {
            let place = |name: &String| {
                by_name.get(name).copied().ok_or_else(|| {
                    section.error(
                        &format!("selector.{key}"),
                        format!("names `{name}`, which the source does not feed"),
                    )
                })
            };
            names.iter().flat_map(|names| &names.0).map(place).collect()
        };
        Ok(match self.kind {
            Kind::Replicating => {
                let optional = places("optional", self.optional.as_ref())?;
                let required = (0..channels.len()).filter(|place| !optional.contains(place)).collect();
                Rule::Replicating(Targets { required, optional })
            }
            Kind::Multiplexing => {
                let default = places("default", self.default.as_ref())?;
                let mut mappings = HashMap::new();
                for value in self.mappings.0.keys().chain(self.optional_mappings.0.keys()) {
                    let mapped = places(&format!("mapping.{value}"), self.mappings.0.get(value))?;
                    let required = if mapped.is_empty() { default.clone() } else { mapped };
                    let mut optional =
                        places(&format!("optional.{value}"), self.optional_mappings.0.get(value))?;
                    optional.retain(|place| !required.contains(place));
                    mappings.insert(value.clone(), Targets { required, optional });
                }
                let default = Targets { required: default, optional: Vec::new() };
                Rule::Multiplexing(Mappings { header: self.header, by_value: mappings, default })
            }
            Kind::LoadBalancing => Rule::LoadBalancing(self.policy),
        })
    }
}

impl Rule {
    pub fn may_require(&self, place: usize) -> bool {
        match self {
            Self::Replicating(targets) => targets.required.contains(&place),
            Self::Multiplexing(Mappings { by_value, default, .. }) => {
                by_value.values().chain([default]).any(|targets| targets.required.contains(&place))
            }
            Self::LoadBalancing(_) => true,
        }
    }

    pub(super) fn optional_places(&self) -> HashSet<usize> {
        let targets = match self {
            Self::Replicating(targets) => vec![targets],
            Self::Multiplexing(mappings) => mappings.by_value.values().collect(),
            Self::LoadBalancing(_) => Vec::new(),
        };
        targets.iter().flat_map(|targets| &targets.optional).copied().collect()
    }

    /// Of one event, which is the source's event number `turn`. The error says why it has none.
    pub fn targets_of(&self, headers: &Headers, turn: usize, channels: usize) -> Result<Targets, String> {
        match self {
            Self::Replicating(targets) => Ok(targets.clone()),
            Self::Multiplexing(mappings) => {
                mappings.targets_of(headers).cloned().ok_or_else(|| mappings.miss(headers))
            }
            Self::LoadBalancing(order) => {
                Ok(Targets { required: vec![order.pick(turn, channels)], optional: Vec::new() })
            }
        }
    }
}

#[derive(Clone, Debug)]
pub struct Mappings {
    header: String,
    by_value: HashMap<String, Targets>,
    default: Targets,
}

impl Mappings {
    fn targets_of(&self, headers: &Headers) -> Option<&Targets> {
        let targets =
            headers.get(&self.header).and_then(|value| self.by_value.get(value)).unwrap_or(&self.default);
        Some(targets).filter(|targets| !targets.is_empty())
    }

    /// Why an event has no targets.
    fn miss(&self, headers: &Headers) -> String {
        match headers.get(&self.header) {
            Some(_) => format!("its header `{}` has another value", self.header),
            None => format!("it has no header `{}`", self.header),
        }
    }
}

pub struct RuleRouter {
    rule: Rule,
    channels: Vec<Arc<Channel>>,
    next_in_turn: AtomicUsize,
}

impl RuleRouter {
    pub fn new(rule: Rule, channels: Vec<Arc<Channel>>) -> Self {
        Self { rule, channels, next_in_turn: AtomicUsize::new(0) }
    }
}

#[async_trait]
impl Route for RuleRouter {
    fn header(&self) -> Option<&str> {
        if let Rule::Multiplexing(Mappings { header, .. }) = &self.rule { Some(header) } else { None }
    }

    async fn split(&self, batch: &Batch) -> Result<Shares, Fault> {
        Ok(match &self.rule {
            Rule::Replicating(Targets { required, optional }) => {
                let copies = |places: &[usize]| {
                    places.iter().map(|&place| (self.channels[place].clone(), batch.clone())).collect()
                };
                Shares { required: copies(required), optional: copies(optional), ..Shares::default() }
            }
            Rule::Multiplexing(mappings) => {
                let mut sorter = Sorter::new(&self.channels);
                for (event, origin) in batch.iter().zip(batch.origins()) {
                    match mappings.targets_of(event.headers) {
                        Some(targets) => sorter.send(event, origin, targets),
                        None => sorter.leave_out(|| mappings.miss(event.headers)),
                    }
                }
                sorter.finish()
            }
            Rule::LoadBalancing(order) => {
                let mut sorter = Sorter::new(&self.channels);
                let first = self.next_in_turn.fetch_add(batch.len(), Ordering::Relaxed);
                for (index, (event, origin)) in batch.iter().zip(batch.origins()).enumerate() {
                    let place = match origin {
                        Some(origin) => order.pick_by_origin(origin, self.channels.len()),
                        None => order.pick(first.wrapping_add(index), self.channels.len()),
                    };
                    sorter.require(event, origin, place);
                }
                sorter.finish()
            }
        })
    }
}
