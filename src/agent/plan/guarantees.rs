//! What each flow of a plan guarantees, and which component keeps it from more.

use std::collections::{HashMap, HashSet};

use super::{Component, Member, Plan, SourcePlan};
use crate::agent::selector::Selector;
use crate::channel::ChannelPlan;
use crate::sink::OriginStore;
use crate::status::{Delivery, Guarantee};

const JOURNAL_FAILS: &str = "cannot write its journal in the state directory";

/// What only a running agent knows, by the names of its components.
#[derive(Default)]
pub struct Observed<'a> {
    /// For each sink whose next tier has answered.
    pub peer_keeps_origins: HashMap<&'a str, bool>,
    pub sources_without_journal: HashSet<&'a str>,
    pub sinks_without_journal: HashSet<&'a str>,
}

impl Plan {
    /// By channel, in the plan's order.
    pub fn guarantees(&self, observed: &Observed) -> Vec<(&str, Guarantee)> {
        let mut sources: HashMap<&str, Vec<(&SourcePlan, bool)>> = HashMap::new();
        for source in &self.sources {
            let optional = source.selector.optional_places();
            for (place, channel) in source.channels.iter().enumerate() {
                sources.entry(channel).or_default().push((source, optional.contains(&place)));
            }
        }
        let mut sinks: HashMap<&str, Vec<&Member>> = HashMap::new();
        for sink in self.members() {
            sinks.entry(&sink.channel).or_default().push(sink);
        }
        let mut guarantees = Vec::new();
        for channel in &self.channels {
            let name = channel.name.as_str();
            let mut limits = limits_of_sinks(&sinks.remove(name).unwrap_or_default(), observed);
            for (source, is_optional) in sources.remove(name).unwrap_or_default() {
                limits.extend(limit_of_source(source, channel, is_optional, observed));
            }
            let weakest = limits.into_iter().min_by_key(|limit| limit.delivery);
            guarantees.push((name, weakest.unwrap_or(Guarantee::EXACTLY_ONCE)));
        }
        guarantees
    }
}

fn limit_of_source(
    source: &SourcePlan,
    channel: &Component<dyn ChannelPlan>,
    is_optional: bool,
    observed: &Observed,
) -> Option<Guarantee> {
    let name = &source.component.name;
    let can_read_again = source.component.plan.can_read_again();
    let store = &*channel.plan;
    let is_in_memory = !store.is_durable() && !store.is_shared();
    if is_optional {
        let cause = format!("is optional for {name}, so it also misses events while it is full");
        return Some(Guarantee::limited(Delivery::AtLeastOnceUnlessKilled, &channel.name, cause));
    }
    if is_in_memory && !can_read_again {
        let cause = format!("keeps events in memory, and {name} cannot read them again");
        return Some(Guarantee::limited(Delivery::AtLeastOnceUnlessKilled, &channel.name, cause));
    }
    let delivery = if is_in_memory { Delivery::AtLeastOnce } else { Delivery::ExactlyOnceFromChannel };
    let (component, cause) = if store.is_shared() {
        (&channel.name, "cannot tell a repeat when it writes to its topic")
    } else if store.may_spill() {
        (&channel.name, "has only some of its events on disk, and cannot tell a repeat of those")
    } else if source.interceptors.has_java() {
        (name, "has a Java interceptor, which may make events that have no origin")
    } else if matches!(source.selector, Selector::Java(_)) {
        (name, "has a Java selector, which may send a repeat to another channel")
    } else if source.component.plan.takes_origins() {
        (name, "can tell a repeat only if a flumen sends it")
    } else if !can_read_again {
        (name, "cannot tell whether an event has come before")
    } else if observed.sources_without_journal.contains(name.as_str()) {
        (name, JOURNAL_FAILS)
    } else {
        return None;
    };
    Some(Guarantee::limited(delivery, component, cause))
}

fn limits_of_sinks(sinks: &[&Member], observed: &Observed) -> Vec<Guarantee> {
    let mut limits = Vec::new();
    let store_of = |sink: &Member| sink.component.plan.origin_store();
    for sink in sinks {
        let name = &sink.component.name;
        let repeats = |cause: &str| Guarantee::limited(Delivery::AtLeastOnce, name, cause);
        limits.push(match (store_of(sink), observed.peer_keeps_origins.get(name.as_str())) {
            (OriginStore::None, _) => repeats("cannot tell what its target has already"),
            (OriginStore::NeedsSetting(key), _) => {
                repeats(&format!("cannot tell what its target has already, unless you set `{key}`"))
            }
            (store, _) if store != store_of(sinks[0]) => {
                repeats(&format!("cannot tell what {} has delivered", sinks[0].component.name))
            }
            (OriginStore::Peer(_), Some(false)) => repeats("sends to a peer that does not hold repeats back"),
            (OriginStore::Peer(_), None) => Guarantee::limited(
                Delivery::DependsOnPeer,
                name,
                "needs a flumen with a file channel at the other end",
            ),
            _ if observed.sinks_without_journal.contains(name.as_str()) => repeats(JOURNAL_FAILS),
            _ => continue,
        });
    }
    limits
}
