//! Checks each listed component, and how they are wired to each other.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::planner::{Planner, agent_names};
use super::rows::Destinations;
use super::stray::warn_of_stray_keys;
use super::{Component, GroupPlan, Plan, SourcePlan, topic_loops};
use crate::agent::selector::WrittenSelector;
use crate::channel::{self, ChannelPlan};
use crate::config::{
    Checked, Checker, Filters, Findings, Invalid, Names, Parts, Properties, Seconds, Section,
    SystemProperties, key, nearest, nested, settings,
};
use crate::intercept::Chain;
use crate::jvm::{ExtensionPoint, Runtime};
use crate::sink::{self, SinkPlan};
use crate::source::{self, JavaSource, Source};
use crate::status::Expectations;

settings! {
    pub struct SourceWiring {
        /// The channels that the source feeds.
        channels: Names = key("channels"),
        /// `java` runs Flume's own class in place of a built-in type. Without it, or with `native`, such a type needs no JVM.
        runtime: Option<Runtime> = key("runtime"),
        selector: WrittenSelector = nested(),
        /// Names for [interceptors](#interceptors), which each event passes in this order.
        _interceptors: Option<Names> = key("interceptors"),
        /// Their settings.
        _interceptor_settings: Parts = key("interceptors.*"),
        /// Seconds without an event after which the source is [a finding](alerts.md#a-silent-source), or 0 for never.
        max_silence: Seconds = key("maxSilence").default("0"),
        /// Most events in a row that a filter or the selector may [leave out](alerts.md#a-filter-that-passes-nothing) before that is a finding, or 0 for any number. Without it, the filter's own past decides.
        max_left_out: Option<u64> = key("maxLeftOut"),
    }
}

settings! {
    pub struct SinkWiring {
        /// The channel that the sink drains.
        channel: String = key("channel"),
        /// `java` runs Flume's own class in place of a built-in type. Without it, or with `native`, such a type needs no JVM.
        runtime: Option<Runtime> = key("runtime"),
    }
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
            warn_of_stray_keys(&[agent], properties, &mut findings);
            Planner { agent, checker: Checker::new(properties, system, &mut findings) }.check_all(&mut plan);
        } else {
            let cause = match defined.as_slice() {
                [] => "the file defines no agent: there is no key such as `a1.sources`".to_owned(),
                _ => format!("there is no agent named `{agent}`; the file defines: {}", defined.join(", ")),
            };
            findings.error(properties.origin(), cause);
        }
        Self { findings, ..plan }
    }

    /// Adds the findings of all these agents, which the files define, and gives the plans that could be made. The work
    /// on the files as a whole is done once.
    pub fn check_each(
        agents: &[String],
        properties: &mut Properties,
        filters: Filters,
        system: &SystemProperties,
        findings: &mut Findings,
    ) -> Vec<Self> {
        let is_readable = findings.errors().next().is_none();
        let mut checked = Vec::new();
        for agent in agents {
            let mut own = Findings::default();
            properties.filter(agent, filters, system, &mut own);
            if is_readable && own.errors().next().is_none() {
                let mut plan = Self { agent: agent.clone(), ..Self::default() };
                Planner { agent, checker: Checker::new(properties, system, &mut own) }.check_all(&mut plan);
                checked.push(plan);
            }
            findings.absorb(own);
        }
        if !checked.is_empty() {
            let names = Vec::from_iter(checked.iter().map(|plan| plan.agent.as_str()));
            warn_of_stray_keys(&names, properties, findings);
        }
        checked
    }

    /// The agent's channels that have no error, whether or not anything that uses them could run.
    pub fn channels_of(
        agent: &str,
        properties: &Properties,
        system: &SystemProperties,
    ) -> Vec<Component<dyn ChannelPlan>> {
        Planner { agent, checker: Checker::new(properties, system, &mut Findings::default()) }
            .check_channels()
    }
}

impl Planner<'_> {
    fn check_all(&mut self, plan: &mut Plan) {
        let agent = self.agent;
        plan.channels = self.check_channels();
        let declared = self.listed("channels");
        let channels = Channels::new(agent, self.checker.properties, &declared, &plan.channels);
        let mut sinks = Vec::new();
        // The channels that any sink names, whether or not that sink can run.
        let mut meant_to_be_drained = HashSet::new();
        let mut has_unplaced_sink = false;
        for name in self.listed("sinks") {
            sinks.extend(self.component("sinks", &name, |section| check_sink(&channels, section)));
            match self.checker.properties.get(&format!("{agent}.sinks.{name}.channel")) {
                Some(named) if channels.by_name.contains_key(named.value.as_str()) => {
                    meant_to_be_drained.insert(named.value.as_str());
                }
                // A sink that names no real channel may have been meant for any.
                _ => has_unplaced_sink = true,
            }
        }
        plan.groups = self.check_groups(sinks);
        let mut sinks_by_channel = SinksByChannel::new();
        for sink in plan.groups.iter().flat_map(|group| &group.members) {
            sinks_by_channel.entry(&sink.channel).or_default().push(&sink.component);
        }
        let is_dead_end = |name: &String| {
            let is_durable = channels.working(name).is_some_and(|channel| channel.is_durable());
            let has_lost_a_sink = has_unplaced_sink || meant_to_be_drained.contains(name.as_str());
            !is_durable && has_lost_a_sink && !sinks_by_channel.contains_key(name.as_str())
        };
        for name in self.listed("sources") {
            let checked = self.component("sources", &name, |section| {
                let source = check_source(&channels, &sinks_by_channel, &meant_to_be_drained, section)?;
                if source.channels.iter().all(is_dead_end) {
                    section.warn(
                        "channels",
                        "names only memory that no working sink drains, so the source is not started",
                    );
                    return Err(Invalid);
                }
                Ok(source)
            });
            plan.sources.extend(checked);
        }
        self.check_loose_ends(plan);
    }

    fn check_channels(&mut self) -> Vec<Component<dyn ChannelPlan>> {
        let names = self.listed("channels");
        let check = |name| {
            self.component("channels", name, |section| Component::check(channel::TYPES, "channel", section))
        };
        names.iter().map(String::as_str).flat_map(check).collect()
    }

    fn check_loose_ends(&mut self, plan: &mut Plan) {
        let has_errors = self.checker.findings.errors().next().is_some();
        let fed: HashSet<_> = plan.sources.iter().flat_map(|source| source.channels.clone()).collect();
        let drained: HashSet<_> = plan.members().map(|sink| sink.channel.clone()).collect();
        for channel in std::mem::take(&mut plan.channels) {
            let name = &channel.name;
            let is_fed = fed.contains(name);
            let is_drained = drained.contains(name);
            match (is_fed, is_drained) {
                _ if has_errors => {}
                (true, false) if channel.plan.is_shared() => {}
                (true, false) => self
                    .agent_section()
                    .warn("channels", format!("lists `{name}`, which no sink drains, so it will fill up")),
                (false, false) => {
                    self.agent_section().warn("channels", format!("lists `{name}`, which nothing uses"))
                }
                _ => {}
            }
            if is_fed || is_drained {
                plan.channels.push(channel);
            }
        }
        if plan.has_nothing_to_run() && !has_errors {
            self.agent_section().error("sources", "and `sinks` list nothing, so there is nothing to run");
        }
    }
}

type SinksByChannel<'a> = HashMap<&'a str, Vec<&'a Component<dyn SinkPlan>>>;

/// An agent's channels, for the sources and sinks that name them.
struct Channels<'a> {
    agent: &'a str,
    properties: &'a Properties,
    /// As they are listed.
    declared: &'a [String],
    /// Every listed channel, with its plan unless it has an error.
    by_name: HashMap<&'a str, Option<&'a Component<dyn ChannelPlan>>>,
}

impl<'a> Channels<'a> {
    fn new(
        agent: &'a str,
        properties: &'a Properties,
        declared: &'a [String],
        working: &'a [Component<dyn ChannelPlan>],
    ) -> Self {
        let mut by_name: HashMap<_, _> = declared.iter().map(|name| (name.as_str(), None)).collect();
        by_name.extend(working.iter().map(|channel| (channel.name.as_str(), Some(channel))));
        Self { agent, properties, declared, by_name }
    }

    fn working(&self, name: &str) -> Option<&'a dyn ChannelPlan> {
        Some(&*self.by_name.get(name).copied().flatten()?.plan)
    }

    fn destinations(&self, names: &[String], sinks: &SinksByChannel<'a>) -> Destinations<'a> {
        let mut destinations = Destinations::default();
        for name in names.iter().map(String::as_str) {
            destinations
                .channels
                .extend(self.by_name.get(name).copied().flatten().map(|channel| &*channel.resolved));
            match sinks.get(name) {
                Some(sinks) => destinations.sinks.extend(sinks.iter().map(|sink| &*sink.resolved)),
                None => destinations.has_channel_without_sink = true,
            }
        }
        destinations
    }

    /// Ties a component to a channel, whose `transactionCapacity` then limits its batches.
    fn attach(&self, section: &mut Section, name: &str) -> Result<(), String> {
        let agent = self.agent;
        let Some(channel) = self.working(name) else {
            if self.by_name.contains_key(name) {
                return Err(format!("names `{name}`, which has an error"));
            }
            let hint = match nearest(name, self.declared.iter().map(String::as_str)) {
                _ if name.contains([' ', ',']) => {
                    "; a sink drains one channel, and a list is separated by blanks".to_owned()
                }
                _ if self.properties.get(&format!("{agent}.channels.{name}.type")).is_some() => {
                    "; add it there".to_owned()
                }
                Some(meant) => format!("; did you mean `{meant}`?"),
                None => String::new(),
            };
            return Err(format!("names `{name}`, which `{agent}.channels` does not list{hint}"));
        };
        let key = format!("{agent}.channels.{name}.transactionCapacity");
        section.limit_batches(channel.transaction_capacity(), key);
        Ok(())
    }
}

fn check_sink(known: &Channels, section: &mut Section) -> Checked<GroupPlan> {
    let wiring = section.read::<SinkWiring>();
    let runtime = wiring.as_ref().ok().and_then(|wiring| wiring.runtime);
    let channel = wiring.and_then(|SinkWiring { channel, .. }| {
        known.attach(section, &channel).map_err(|cause| section.error("channel", cause))?;
        Ok(channel)
    });
    let component = match Runtime::class_for(runtime, section, ExtensionPoint::Sink, sink::TYPES)? {
        Some(class) => Component::checked(section, "java", sink::java::plan(class)),
        None => Component::check(sink::TYPES, "sink", section)?,
    };
    Ok(GroupPlan::of(&component, &channel?))
}

fn check_source<'a>(
    known: &Channels<'a>,
    sinks: &SinksByChannel<'a>,
    meant_to_be_drained: &HashSet<&str>,
    section: &mut Section,
) -> Checked<SourcePlan> {
    let wiring = section.read::<SourceWiring>();
    let runtime = wiring.as_ref().ok().and_then(|wiring| wiring.runtime);
    let wiring = wiring.and_then(|wiring| {
        let mut channels = Vec::new();
        let mut refused = Vec::new();
        for name in wiring.channels.0 {
            match known.attach(section, &name) {
                Ok(()) => channels.push(name),
                Err(cause) => refused.push((name, cause)),
            }
        }
        // The source would let its input go, and that channel's sinks would never get their copies.
        let is_held_back = wiring.selector.may_replicate()
            && refused.iter().any(|(name, _)| meant_to_be_drained.contains(name.as_str()));
        for (name, cause) in refused {
            if channels.is_empty() {
                section.item_error("channels", &name, cause);
            } else if is_held_back {
                section.warn("channels", format!("{cause}, so the source is not started"));
            } else {
                section.warn("channels", format!("{cause} (the source feeds the others)"));
            }
        }
        if channels.is_empty() || is_held_back {
            return Err(Invalid);
        }
        let expectations = Expectations {
            max_silence_seconds: wiring.max_silence.unless_zero().map(|longest| longest.as_secs()),
            max_left_out: wiring.max_left_out,
        };
        Ok((wiring.selector.check(section, &channels)?, channels, expectations))
    });
    let interceptors = Chain::check(section);
    let mut reached = Vec::new();
    if let Ok((_, channels, _)) = &wiring {
        known.destinations(channels, sinks).imply_deserializer(section);
        reached.extend(channels.iter().filter_map(|channel| sinks.get(channel.as_str())).flatten());
        topic_loops::imply_read_from(&reached, section);
    }
    let component = check_source_type(runtime, section);
    let (selector, channels, expectations) = wiring?;
    let component = component?;
    topic_loops::warn(&component, &reached, section);
    let interceptors = interceptors?;
    if !interceptors.has_filter() && !selector.may_leave_out() {
        section.warn_if_set("maxLeftOut", "has no effect without a filter or a multiplexing selector");
    }
    Ok(SourcePlan { component, interceptors, channels, selector, expectations })
}

fn check_source_type(runtime: Option<Runtime>, section: &mut Section) -> Checked<Component<dyn Source>> {
    match Runtime::class_for(runtime, section, ExtensionPoint::Source, source::TYPES)? {
        Some(class) => Ok(Component::checked(section, "java", Arc::new(JavaSource(class)))),
        None => Component::check(source::TYPES, "source", section),
    }
}
