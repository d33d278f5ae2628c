//! The agent of `exec-sink`: one sink as NiFi's ExecuteFlumeSink describes it, behind a memory channel.

use std::collections::BTreeSet;
use std::sync::Arc;

use regex::Regex;

use super::{Component, Plan, SourcePlan};
use crate::config::{Findings, Properties, Resolved, SystemProperties, Value};
use crate::format::Template;
use crate::source::Source;
use crate::source::flowfile::{FlowFileOptions, Posts};
use crate::wire::rpc::MAX_EVENTS_PER_CALL;
use crate::wire::stream::Endpoint;

const CHANNEL: &str = "waiting";
const SOURCE: &str = "nifi";
/// The settings whose whole value is the name of a header.
const KEYS_OF_HEADERS: [&str; 3] = ["topicHeader", "timestampHeader", "partitionIdHeader"];

/// What the command line adds to the sink's settings.
#[derive(Clone, Debug)]
pub struct LoneSink {
    pub sink_type: String,
    pub sink_name: String,
    pub intake: FlowFileOptions,
    /// Without it the plan has no source until [`Plan::fed_by`] gives it one.
    pub listen: Option<Endpoint>,
}

impl LoneSink {
    /// With any error there is nothing to run.
    pub fn plan(
        &self,
        agent: &str,
        mut properties: Properties,
        system: &SystemProperties,
        mut findings: Findings,
    ) -> Plan {
        if properties.origin().file.is_empty() {
            // With no file, a finding is about the option that would have named one.
            properties = Properties::parse([("--flume-configuration", &b""[..])], system, &mut findings);
        }
        let prefix = format!("{agent}.sinks.{}.", self.sink_name);
        refuse_pasted_keys(&properties, &mut findings);
        keep_only(&prefix, &mut properties, &mut findings);
        if let Some(entry) = properties
            .get(&format!("{prefix}type"))
            .filter(|entry| !entry.value.eq_ignore_ascii_case(&self.sink_type))
        {
            findings
                .warn(&entry.origin, format!("`{prefix}type` is ignored; --sink-type is {}", self.sink_type));
        }
        let spellings = self.spellings(&prefix, &properties, &mut findings);

        let events = MAX_EVENTS_PER_CALL.to_string();
        for (key, value) in [("type", self.sink_type.as_str()), ("channel", CHANNEL)] {
            properties.set(&format!("{prefix}{key}"), value);
        }
        properties.set(&format!("{agent}.sinks"), &self.sink_name);
        properties.set(&format!("{agent}.channels"), CHANNEL);
        for (key, value) in [
            ("type", "memory"),
            ("capacity", &events),
            ("transactionCapacity", &events),
            ("byteCapacity", &self.intake.max_total_bytes.to_string()),
            ("byteCapacityBufferPercentage", "0"),
            // For so long a stop waits to answer the requests that are under way.
            ("keep-alive", &self.intake.timeout.as_secs().to_string()),
        ] {
            properties.set(&format!("{agent}.channels.{CHANNEL}.{key}"), value);
        }
        let plan = Plan::check(agent, &properties, system, findings);
        match self.listen.clone().filter(|_| !plan.has_nothing_to_run()) {
            Some(endpoint) => {
                let mut resolved = Resolved::default();
                resolved.set("headers", format!("{spellings:?}"), false);
                let posts = Posts {
                    endpoint,
                    intake: self.intake.clone(),
                    spellings: spellings.into_iter().collect(),
                };
                plan.fed_by(Arc::new(posts), resolved)
            }
            None => plan,
        }
    }

    /// The headers that the sink's settings name. It warns of those that a plain post cannot give.
    fn spellings(&self, prefix: &str, properties: &Properties, findings: &mut Findings) -> BTreeSet<String> {
        let mut spellings = BTreeSet::new();
        for (key, entry) in properties.under(prefix) {
            for name in headers_named_by(key, &entry.value) {
                if self.listen.is_some()
                    && !Posts::can_carry(&name)
                    && self.intake.attributes.get(&name).is_none()
                {
                    let cause = format!("`{prefix}{key}` uses `{name}`, which is a header of HTTP itself");
                    findings
                        .warn(&entry.origin, cause + "; only a FlowFile v3 stream can carry that attribute");
                }
                spellings.insert(name);
            }
        }
        spellings
    }
}

fn headers_named_by(key: &str, value: &str) -> Vec<String> {
    match key.strip_prefix("header.") {
        Some(name) => vec![name.to_owned()],
        None if KEYS_OF_HEADERS.contains(&key) => vec![value.to_owned()],
        None => Template::parse(value).iter().flat_map(Template::header_names).map(String::from).collect(),
    }
}

impl Plan {
    /// Gives the plan of a [`LoneSink`] its source.
    pub fn fed_by(mut self, source: Arc<dyn Source>, resolved: Resolved) -> Self {
        let source =
            Component { resolved: resolved.into(), ..Component::built_in(SOURCE, "flowfile", source) };
        self.sources.push(SourcePlan::plain(source, CHANNEL));
        self
    }
}

/// NiFi's guide prints its example's keys on one line, which makes all but the first part of a value.
fn refuse_pasted_keys(properties: &Properties, findings: &mut Findings) {
    let another_key = Regex::new(r"\s([\w-]+\.sinks\.[\w-]+\.[\w.-]+)\s*[=:]").expect("a valid pattern");
    for (key, entry) in properties.under("") {
        if let Some(found) = another_key.captures(&entry.value) {
            let cause =
                format!("`{key}` has `{}` in its value; put each key on a line of its own", &found[1]);
            findings.error(&entry.origin, cause);
        }
    }
}

/// A whole agent's file will do, but one with no key for this sink was meant for another name.
fn keep_only(prefix: &str, properties: &mut Properties, findings: &mut Findings) {
    let is_other = |key: &str| !key.starts_with(prefix);
    let others: Vec<_> = properties.under("").filter(|(key, _)| is_other(key)).collect();
    let is_used = |key: &str| properties.is_referred_to(key) || key.contains(".configfilters");
    let mut unused: Vec<_> = others.iter().filter(|(key, _)| !is_used(key)).collect();
    unused.sort_by_key(|(_, entry)| &entry.origin);
    let other_sink =
        unused.iter().find_map(|(key, entry)| match key.splitn(4, '.').collect::<Vec<_>>()[..] {
            [agent, "sinks", sink, _] => Some((agent, sink, entry)),
            _ => None,
        });
    if let Some((agent, sink, entry)) = other_sink.filter(|_| properties.under(prefix).next().is_none()) {
        let hint = format!("for the keys that it has, give --agent-name {agent} --sink-name {sink}");
        findings.error(&entry.origin, format!("no key begins with `{prefix}`; {hint}"));
    } else if let Some((key, entry)) = unused.first() {
        findings.warn(
            &entry.origin,
            format!("`{key}` is ignored, as is every key that does not begin with `{prefix}`"),
        );
    }
    let keys: Vec<String> = others.iter().map(|(key, _)| (*key).to_owned()).collect();
    for key in keys.iter() {
        properties.remove(key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_names_headers_in_its_escapes_its_value_or_its_key() {
        assert_eq!(headers_named_by("hdfs.path", "/%{appName}/%Y/%{Zone}"), ["appName", "Zone"]);
        assert_eq!(headers_named_by("topicHeader", "kafkaTopic"), ["kafkaTopic"]);
        assert_eq!(headers_named_by("header.traceId", "trace"), ["traceId"]);
        assert!(headers_named_by("contentTypeHeader", "text/plain").is_empty());
    }
}
