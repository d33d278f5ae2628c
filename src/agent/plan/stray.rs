//! Keys that no component will ever read. Flume ignores most of them in silence.

use std::collections::{HashMap, HashSet};

use super::planner::{agent_names, listed};
use crate::config::{Code, Findings, Properties, nearest};

const LISTS: [&str; 5] = ["sources", "channels", "sinks", "sinkgroups", "configfilters"];

/// Goes through the file once, for all of the agents that are `checked`.
pub fn warn_of_stray_keys(checked: &[&str], properties: &Properties, findings: &mut Findings) {
    let agents: HashSet<String> = agent_names(properties).into_iter().collect();
    let mut declared = HashSet::new();
    for agent in &agents {
        for list in LISTS {
            declared
                .extend(listed(properties, agent, list).into_iter().map(|name| (agent.as_str(), list, name)));
        }
    }
    // The first of the checked agents that lists each component.
    let mut listers = HashMap::new();
    for &agent in checked {
        for list in LISTS {
            for name in listed(properties, agent, list) {
                listers.entry((list, name)).or_insert(agent);
            }
        }
    }
    let checked: HashSet<&str> = checked.iter().copied().collect();
    let mut entries: Vec<_> = properties.under("").collect();
    entries.sort_by_key(|(_, entry)| &entry.origin);
    let mut reported = HashSet::new();

    for (key, entry) in entries {
        let parts: Vec<&str> = key.splitn(4, '.').collect();
        let is_ours = checked.contains(parts[0]);
        if let [owner, list, name, _] = parts[..] {
            if declared.contains(&(owner, list, name.to_owned())) {
                continue;
            }
            if let Some(agent) = listers.get(&(list, name.to_owned())) {
                let meant = format!("{agent}{}", &key[owner.len()..]);
                let message = format!(
                    "`{key}` is under another agent's name, and `{agent}` ignores it; did you mean `{meant}`?"
                );
                findings.warn_as(Code::UnknownSetting, &entry.origin, message);
                if !is_ours {
                    continue;
                }
            }
        }
        let message = match parts[..] {
            [owner, list] if LISTS.contains(&list) && agents.contains(owner) => continue,
            // Another agent's mistakes are reported when that agent is checked.
            [owner, _, ..] if !is_ours && agents.contains(owner) => continue,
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
        findings.warn_as(Code::UnknownSetting, &entry.origin, message);
    }
}
