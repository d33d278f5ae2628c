//! Checks each listed component, and how they are wired to each other.

use super::{Component, Member, Plan, SourcePlan};
use crate::agent::selector::SelectorSettings;
use crate::channel;
use crate::config::{
    Checked, Checker, Invalid, Names, Parts, Properties, Section, Type, Value, key, nearest, nested, settings,
};
use crate::intercept::Chain;
use crate::sink::{self, SinkPlan};
use crate::source;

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

pub struct Planner<'a> {
    pub agent: &'a str,
    pub checker: Checker<'a>,
    pub plan: &'a mut Plan,
}

impl Planner<'_> {
    pub fn check_all(&mut self) {
        let agent = self.agent;
        self.check_channels();
        let (mut sinks, mut invalid_sinks) = (Vec::new(), Vec::new());
        for name in self.listed("sinks") {
            match self.component("sinks", &name, check_sink) {
                Ok(sink) => sinks.push(sink),
                Err(Invalid) => {
                    invalid_sinks.push(self.checker.properties.get(&format!("{agent}.sinks.{name}.channel")))
                }
            }
        }
        let all_sinks = sinks.clone();
        self.plan.groups = self.check_groups(sinks);
        let declared = self.listed("channels");
        let has_lost_a_sink = |channel: &str| {
            // A sink that names no real channel may have been meant for any.
            invalid_sinks.iter().any(|named| {
                named.is_none_or(|named| named.value == channel || !declared.contains(&named.value))
            }) || all_sinks.iter().any(|sink| sink.channel == channel)
        };
        for name in self.listed("sources") {
            let checked = self.component("sources", &name, |known, section| {
                let source = check_source(known, section)?;
                let is_dead_end = |name: &String| {
                    let is_durable =
                        known.plan.channel(name).is_some_and(|channel| channel.plan.is_durable());
                    !is_durable
                        && has_lost_a_sink(name)
                        && known.plan.members().all(|sink| sink.channel != *name)
                };
                if source.channels.iter().all(is_dead_end) {
                    section.warn(
                        "channels",
                        "names only memory that no working sink drains, so the source is not started",
                    );
                    return Err(Invalid);
                }
                warn_of_topic_loops(known.plan, &source, section);
                Ok(source)
            });
            self.plan.sources.extend(checked);
        }
        self.check_loose_ends();
    }

    pub fn check_channels(&mut self) {
        for name in self.listed("channels") {
            let checked =
                self.component("channels", &name, |_, section| typed(channel::TYPES, "channel", section));
            self.plan.channels.extend(checked);
        }
    }

    fn check_loose_ends(&mut self) {
        let has_errors = self.checker.findings.errors().next().is_some();
        for channel in std::mem::take(&mut self.plan.channels) {
            let name = &channel.name;
            let is_fed = self.plan.sources.iter().any(|source| source.channels.contains(name));
            let is_drained = self.plan.members().any(|sink| sink.channel == *name);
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
                self.plan.channels.push(channel);
            }
        }
        if self.plan.has_nothing_to_run() && !has_errors {
            self.agent_section().error("sources", "and `sinks` list nothing, so there is nothing to run");
        }
    }

    fn agent_section(&mut self) -> Section<'_> {
        self.checker.section(self.agent, format!("{}.", self.agent))
    }

    pub fn listed(&self, list: &str) -> Vec<String> {
        listed(self.checker.properties, self.agent, list)
    }

    /// Checks one listed component. Its unknown keys are reported once its type is known.
    pub fn component<T>(
        &mut self,
        list: &str,
        name: &str,
        check: impl FnOnce(&CheckedSoFar, &mut Section) -> Checked<T>,
    ) -> Checked<T> {
        let (agent, properties) = (self.agent, self.checker.properties);
        let prefix = format!("{agent}.{list}.{name}.");
        if properties.under(&prefix).next().is_none() {
            let hint = match name {
                _ if name.contains(',') => "; names are separated by blanks, not by commas",
                _ if name.contains(['"', '\'']) => "; quotes are part of a value, so leave them out",
                _ if properties
                    .under(&format!("{agent}.{list}.{}.", name.to_lowercase()))
                    .next()
                    .is_some() =>
                {
                    "; names are case-sensitive"
                }
                _ if name.starts_with('#') => "; a comment must have its own line",
                _ => "",
            };
            let cause = format!("lists `{name}`, but there is no `{prefix}type`{hint}");
            return Err(self.agent_section().error(list, cause));
        }
        let known = CheckedSoFar {
            plan: self.plan,
            properties,
            declared_channels: listed(properties, agent, "channels"),
        };
        check(&known, &mut self.checker.section(name, prefix))
    }
}

/// What has been checked before a component that refers to it.
pub struct CheckedSoFar<'a> {
    plan: &'a Plan,
    properties: &'a Properties,
    declared_channels: Vec<String>,
}

impl CheckedSoFar<'_> {
    /// Ties a component to a channel, whose `transactionCapacity` then limits its batches.
    fn attach(&self, section: &mut Section, name: &str) -> Result<(), String> {
        let agent = &self.plan.agent;
        let Some(channel) = self.plan.channel(name) else {
            if self.declared_channels.iter().any(|declared| declared == name) {
                return Err(format!("names `{name}`, which has an error"));
            }
            let hint = match nearest(name, self.declared_channels.iter().map(String::as_str)) {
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

pub fn listed(properties: &Properties, agent: &str, list: &str) -> Vec<String> {
    let names = properties.get(&format!("{agent}.{list}")).and_then(|entry| Names::parse(&entry.value).ok());
    names.unwrap_or_default().0
}

fn typed<P: ?Sized>(table: &'static [Type<P>], kind: &str, section: &mut Section) -> Checked<Component<P>> {
    let (row, plan) = Type::check_any(table, kind, section)?;
    Ok(Component {
        name: section.name().to_owned(),
        type_name: row.name,
        plan,
        shown: section.masked_entries().into(),
        resources: section.resources().into(),
        written: section.entries().into(),
    })
}

fn check_sink(known: &CheckedSoFar, section: &mut Section) -> Checked<Member> {
    let channel = section.read::<SinkWiring>().and_then(|SinkWiring { channel }| {
        known.attach(section, &channel).map_err(|cause| section.error("channel", cause))?;
        Ok(channel)
    });
    let component: Checked<Component<dyn SinkPlan>> = typed(sink::TYPES, "sink", section);
    Ok(Member { component: component?, channel: channel?, priority: None })
}

fn check_source(known: &CheckedSoFar, section: &mut Section) -> Checked<SourcePlan> {
    let wiring = section.read::<SourceWiring>().and_then(|wiring| {
        let attached: Vec<_> =
            wiring.channels.0.into_iter().map(|name| known.attach(section, &name).map(|()| name)).collect();
        let channels: Vec<String> = attached.iter().flatten().cloned().collect();
        for cause in attached.into_iter().filter_map(Result::err) {
            if channels.is_empty() {
                section.error("channels", cause);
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
    let component = typed(source::TYPES, "source", section);
    let (selector, channels) = wiring?;
    Ok(SourcePlan { component: component?, interceptors: interceptors?, channels, selector })
}

/// By Flume's defaults, a Kafka sink obeys the very header in which a Kafka source names its topic.
fn warn_of_topic_loops(plan: &Plan, source: &SourcePlan, section: &mut Section) {
    let Some(header) = source.component.plan.topic_header() else { return };
    // The usual cure is an interceptor that replaces or removes the header.
    if section.entries().iter().any(|(key, value)| key.starts_with("interceptors.") && value == header.name) {
        return;
    }
    for sink in
        plan.members().filter(|sink| source.channels.contains(&sink.channel)).map(|sink| &sink.component)
    {
        if sink.plan.topic_header().is_some_and(|obeyed| obeyed.loops_with(&header)) {
            let (name, header) = (&sink.name, header.name);
            let cause = format!(
                "is true, so the sink {name} obeys the header `{header}` and writes each event back to the topic that \
                 it came from, for ever; set it to false, or set `allowTopicOverride = false` on {name}"
            );
            section.warn("setTopicHeader", cause);
        }
    }
}
