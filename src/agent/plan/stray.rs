//! Keys that no component will ever read. Flume ignores most of them in silence.

use std::collections::HashSet;

use super::planner::{agent_names, listed};
use crate::config::{Findings, Properties, nearest};

const LISTS: [&str; 5] = ["sources", "channels", "sinks", "sinkgroups", "configfilters"];

pub fn warn_of_stray_keys(agent: &str, properties: &Properties, findings: &mut Findings) {
    let agents = agent_names(properties);
    let declared: HashSet<(&str, &str, String)> = (agents.iter())
        .flat_map(|agent| LISTS.map(|list| (agent.as_str(), list)))
        .flat_map(|(agent, list)| {
            listed(properties, agent, list).into_iter().map(move |name| (agent, list, name))
        })
        .collect();
    let is_declared =
        |agent: &str, list: &str, name: &str| declared.contains(&(agent, list, name.to_owned()));
    let mut entries: Vec<_> = properties.under("").collect();
    entries.sort_by_key(|(_, entry)| &entry.origin);
    let mut reported = HashSet::new();

    for (key, entry) in entries {
        let parts: Vec<&str> = key.splitn(4, '.').collect();
        let is_ours = parts[0] == agent;
        let message = match parts[..] {
            [_, list]
                if LISTS.contains(&list) && (is_ours || agents.iter().any(|other| other == parts[0])) =>
            {
                continue;
            }
            [owner, list, name, _] if is_declared(owner, list, name) => continue,
            [_, list, name, _] if !is_ours && is_declared(agent, list, name) => {
                format!(
                    "`{key}` is under another agent's name, and `{agent}` ignores it; did you mean `{agent}{}`?",
                    &key[parts[0].len()..]
                )
            }
            // Another agent's mistakes are reported when that agent is checked.
            [owner, _, ..] if !is_ours && agents.iter().any(|other| other == owner) => continue,
            [_, list, name, _] if LISTS.contains(&list) => {
                if !reported.insert((parts[0], list, name)) {
                    continue;
                }
                format!("`{}.{list}` does not list `{name}`, so its keys are ignored", parts[0])
            }
            _ if properties.is_referred_to(key) => continue,
            [_, list, ..] if is_ours && !LISTS.contains(&list) => match nearest(list, LISTS) {
                Some(meant) => format!(
                    "`{key}` is ignored; did you mean `{}`?",
                    key.replacen(&format!(".{list}"), &format!(".{meant}"), 1)
                ),
                None => format!("`{key}` is not a key of an agent, and is ignored"),
            },
            _ => format!("`{}` is not a key of an agent, and is ignored", crate::text::excerpt(key)),
        };
        findings.warn(&entry.origin, message);
    }
}
