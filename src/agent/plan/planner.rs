//! Walks the lists of an agent's components.

use std::collections::BTreeSet;

use crate::config::{Checked, Checker, Names, Properties, Section, Value};

pub struct Planner<'a> {
    pub agent: &'a str,
    pub checker: Checker<'a>,
}

impl Planner<'_> {
    pub fn agent_section(&mut self) -> Section<'_> {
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
        check: impl FnOnce(&mut Section) -> Checked<T>,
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
            return Err(self.agent_section().item_error(list, name, cause));
        }
        check(&mut self.checker.section(name, prefix))
    }
}

pub fn listed(properties: &Properties, agent: &str, list: &str) -> Vec<String> {
    let names = properties.get(&format!("{agent}.{list}")).and_then(|entry| Names::parse(&entry.value).ok());
    names.unwrap_or_default().0
}

/// The agents that a file defines: those with a list of components.
pub fn agent_names(properties: &Properties) -> Vec<String> {
    let lists = properties.under("").filter_map(|(key, _)| key.split_once('.'));
    let names = lists
        .filter(|(_, rest)| ["sources", "channels", "sinks"].contains(rest))
        .map(|(name, _)| name.to_owned());
    names.collect::<BTreeSet<_>>().into_iter().collect()
}
