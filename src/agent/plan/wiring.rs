//! Checks each listed component, and how they are wired to each other.

use std::any::Any;

use super::planner::{Planner, agent_names, listed};
use super::stray::warn_of_stray_keys;
use super::{Component, GroupPlan, Plan, SourcePlan};
use crate::agent::selector::SelectorSettings;
use crate::channel::{self, ChannelPlan};
use crate::config::{
    Checked, Checker, Findings, Invalid, Names, Parts, Properties, Section, SystemProperties, key, nearest,
    nested, settings,
};
use crate::intercept::Chain;
use crate::sink::{self, KafkaSinkPlan};
use crate::source::{self, KafkaSourcePlan};

settings! {
    pub struct SourceWiring {
        /// The channels that the source feeds.
        channels: Names = key("channels"),
        selector: SelectorSettings = nested(),
        /// Names for [interceptors](#interceptors), which each event passes in this order.
        _interceptors: Option<Names> = key("interceptors"),
        /// Their settings.
        _interceptor_settings: Parts = key("interceptors.*"),
    }
}

settings! {
    pub struct SinkWiring {
        /// The channel that the sink drains.
        channel: String = key("channel"),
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
            warn_of_stray_keys(agent, properties, &mut findings);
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
        let mut sinks = Vec::new();
        let mut invalid_sinks = Vec::new();
        for name in self.listed("sinks") {
            match self.component("sinks", &name, |properties, section| {
                check_sink(&CheckedSoFar { plan, properties }, section)
            }) {
                Ok(sink) => sinks.push(sink),
                Err(Invalid) => {
                    invalid_sinks.push(self.checker.properties.get(&format!("{agent}.sinks.{name}.channel")))
                }
            }
        }
        let all_sinks = Vec::from_iter(sinks.iter().flat_map(|sink| sink.members.clone()));
        plan.groups = self.check_groups(sinks);
        let declared = self.listed("channels");
        let has_lost_a_sink = |channel: &str| {
            // A sink that names no real channel may have been meant for any.
            invalid_sinks.iter().any(|named| {
                named.is_none_or(|named| named.value == channel || !declared.contains(&named.value))
            }) || all_sinks.iter().any(|sink| sink.channel == channel)
        };
        for name in self.listed("sources") {
            let checked = self.component("sources", &name, |properties, section| {
                let source = check_source(&CheckedSoFar { plan, properties }, section)?;
                let is_dead_end = |name: &String| {
                    let is_durable = plan.channel(name).is_some_and(|channel| channel.plan.is_durable());
                    !is_durable && has_lost_a_sink(name) && plan.members().all(|sink| sink.channel != *name)
                };
                if source.channels.iter().all(is_dead_end) {
                    section.warn(
                        "channels",
                        "names only memory that no working sink drains, so the source is not started",
                    );
                    return Err(Invalid);
                }
                warn_of_topic_loops(plan, &source, section);
                Ok(source)
            });
            plan.sources.extend(checked);
        }
        self.check_loose_ends(plan);
    }

    fn check_channels(&mut self) -> Vec<Component<dyn ChannelPlan>> {
        let names = self.listed("channels");
        let check = |name| {
            self.component("channels", name, |_, section| {
                Component::check(channel::TYPES, "channel", section)
            })
        };
        names.iter().map(String::as_str).flat_map(check).collect()
    }

    fn check_loose_ends(&mut self, plan: &mut Plan) {
        let has_errors = self.checker.findings.errors().next().is_some();
        for channel in std::mem::take(&mut plan.channels) {
            let name = &channel.name;
            let is_fed = plan.sources.iter().any(|source| source.channels.contains(name));
            let is_drained = plan.members().any(|sink| sink.channel == *name);
            match (is_fed, is_drained) {
                _ if has_errors => {}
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

/// What has been checked before a component that refers to it.
pub struct CheckedSoFar<'a> {
    plan: &'a Plan,
    properties: &'a Properties,
}

impl CheckedSoFar<'_> {
    /// Ties a component to a channel, whose `transactionCapacity` then limits its batches.
    fn attach(&self, section: &mut Section, name: &str) -> Result<(), String> {
        let agent = &self.plan.agent;
        let Some(channel) = self.plan.channel(name) else {
            let declared = listed(self.properties, agent, "channels");
            if declared.iter().any(|other| other == name) {
                return Err(format!("names `{name}`, which has an error"));
            }
            let hint = match nearest(name, declared.iter().map(String::as_str)) {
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
        section.limit_batches(channel.plan.transaction_capacity(), key);
        Ok(())
    }
}

fn check_sink(known: &CheckedSoFar, section: &mut Section) -> Checked<GroupPlan> {
    let channel = section.read::<SinkWiring>().and_then(|SinkWiring { channel }| {
        known.attach(section, &channel).map_err(|cause| section.error("channel", cause))?;
        Ok(channel)
    });
    let component = Component::check(sink::TYPES, "sink", section);
    Ok(GroupPlan::of(&component?, &channel?))
}

fn check_source(known: &CheckedSoFar, section: &mut Section) -> Checked<SourcePlan> {
    let wiring = section.read::<SourceWiring>().and_then(|wiring| {
        let mut channels = Vec::new();
        let mut refused = Vec::new();
        for name in wiring.channels.0 {
            match known.attach(section, &name) {
                Ok(()) => channels.push(name),
                Err(cause) => refused.push((name, cause)),
            }
        }
        for (name, cause) in refused {
            if channels.is_empty() {
                section.item_error("channels", &name, cause);
            } else {
                section.warn("channels", format!("{cause} (the source feeds the others)"));
            }
        }
        if channels.is_empty() {
            return Err(Invalid);
        }
        Ok((wiring.selector.check(section, &channels)?, channels))
    });
    let interceptors = Chain::check(section);
    let component = Component::check(source::TYPES, "source", section);
    let (selector, channels) = wiring?;
    Ok(SourcePlan { component: component?, interceptors: interceptors?, channels, selector })
}

/// By Flume's defaults, a Kafka sink obeys the very header in which a Kafka source names its topic.
fn warn_of_topic_loops(plan: &Plan, source: &SourcePlan, section: &mut Section) {
    let Some(reader) = (&*source.component.plan as &dyn Any).downcast_ref::<KafkaSourcePlan>() else {
        return;
    };
    let Some(header) = &reader.subscription.decoder.topic_header else { return };
    // The usual cure is an interceptor that replaces or removes the header.
    if section.entries().iter().any(|(key, value)| key.starts_with("interceptors.") && value == header) {
        return;
    }
    let is_read_from = |broker: &str| {
        reader.subscription.client.brokers().split(',').any(|one| one.eq_ignore_ascii_case(broker))
    };
    for sink in
        plan.members().filter(|sink| source.channels.contains(&sink.channel)).map(|sink| &sink.component)
    {
        if let Some(writer) = (&*sink.plan as &dyn Any).downcast_ref::<KafkaSinkPlan>()
            && writer.encoder.topic_header.as_ref() == Some(header)
            && writer.client.brokers().split(',').any(is_read_from)
        {
            let name = &sink.name;
            let cause = format!(
                "is true, so the sink {name} obeys the header `{header}` and writes each event back to the topic that \
                 it came from, for ever; set it to false, or set `allowTopicOverride = false` on {name}"
            );
            section.warn("setTopicHeader", cause);
        }
    }
}
