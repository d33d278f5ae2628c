//! Translates one property after another, and gathers the findings.

use std::collections::BTreeMap;

use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;

use super::rules::{
    COMMON, COMMON_DEFAULTS, CONSUMER, CONSUMER_DEFAULTS, PRODUCER, PRODUCER_DEFAULTS, Rule, TRANSACTIONAL,
};
use super::{ClientSettings, Role};
use crate::config::{Level, SystemProperties, nearest};
use crate::text::excerpt;

const NO_CLASS: &str = "is a Java class, which flumen's Kafka client cannot run";
const MAX_ID_BYTES: usize = 1000;

/// Something to say about a property. The message continues a sentence that begins with its name.
#[derive(Debug, PartialEq)]
pub struct PropertyFinding {
    pub key: String,
    pub level: Level,
    pub message: String,
    /// Kafka's Java client would take the value.
    pub needs_java: bool,
}

impl ClientSettings {
    /// Translates Java's properties, of which a later one replaces an earlier. There are settings unless
    /// one of the findings is an error. No finding quotes a secret.
    pub fn translate<'a>(
        role: Role,
        properties: impl IntoIterator<Item = (&'a str, &'a str)>,
        system: &SystemProperties,
    ) -> (Option<Self>, Vec<PropertyFinding>) {
        let (rules, defaults) = match role {
            Role::Producer | Role::TransactionalProducer => (PRODUCER, PRODUCER_DEFAULTS),
            Role::Consumer => (CONSUMER, CONSUMER_DEFAULTS),
        };
        let native = COMMON_DEFAULTS.iter().chain(defaults).map(|(key, value)| (*key, (*value).to_owned()));
        let settings = Self { native: native.collect(), buffer_bytes: 32 << 20, ..Self::default() };
        let java = properties.into_iter().map(|(key, value)| (key, value.trim())).collect();
        let mut translation = Translation { java, settings, findings: Vec::new() };
        let first_rules = if role == Role::TransactionalProducer { TRANSACTIONAL } else { &[] };
        let rules = || first_rules.iter().chain(COMMON).chain(rules);
        for (key, value) in translation.java.clone() {
            match rules().find(|(name, _)| *name == key) {
                Some(&(name, rule)) => translation.translate(name, rule, value),
                None => {
                    let meant = nearest(key, rules().map(|(name, _)| *name))
                        .filter(|meant| strsim::damerau_levenshtein(key, meant) <= 2);
                    let hint = meant.map(|meant| format!("; did you mean `{meant}`?")).unwrap_or_default();
                    let message = format!("has no equivalent in flumen's Kafka client, and is ignored{hint}");
                    translation.warn(key, message);
                }
            }
        }
        translation.reconcile();
        if role != Role::Consumer {
            translation.settle_delivery();
        }
        translation.secure(system);
        let Translation { settings, findings, .. } = translation;
        (findings.iter().all(|finding| finding.level != Level::Error).then_some(settings), findings)
    }
}

pub struct Translation<'a> {
    pub java: BTreeMap<&'a str, &'a str>,
    pub settings: ClientSettings,
    pub findings: Vec<PropertyFinding>,
}

impl Translation<'_> {
    fn report(&mut self, level: Level, key: &str, message: String) {
        self.findings.push(PropertyFinding { key: key.to_owned(), level, message, needs_java: false });
    }

    pub fn warn(&mut self, key: &str, message: impl Into<String>) {
        self.report(Level::Warning, key, message.into());
    }

    pub fn refuse(&mut self, key: &str, message: impl Into<String>) {
        self.report(Level::Error, key, message.into());
    }

    pub fn refuse_value(&mut self, key: &str, value: &str, cause: &str) {
        self.refuse(key, format!("is `{}`, which {cause}", excerpt(value)));
    }

    /// Refuses a value that only Kafka's Java client takes.
    pub fn refuse_javas(&mut self, key: &str, value: &str, cause: &str) {
        self.refuse_value(key, value, cause);
        if let Some(finding) = self.findings.last_mut() {
            finding.needs_java = true;
        }
    }

    pub fn put(&mut self, name: &'static str, value: impl ToString) {
        self.settings.native.insert(name, value.to_string());
    }

    /// Lets librdkafka judge the value.
    fn pass(&mut self, key: &str, name: &'static str, value: &str) {
        match ClientConfig::new().set(name, value).create_native_config() {
            Ok(_) => self.put(name, value),
            Err(KafkaError::ClientConfig(_, cause, ..)) => {
                self.refuse_value(key, value, &format!("the client refuses: {}", excerpt(cause.trim())));
            }
            Err(_) => self.refuse_value(key, value, "the client refuses"),
        }
    }

    fn translate(&mut self, key: &'static str, rule: Rule, value: &str) {
        match rule {
            Rule::Same => self.pass(key, key, value),
            Rule::Renamed(name) => self.pass(key, name, value),
            Rule::Within(name, least, most) => match value.parse::<i64>() {
                Ok(number) => self.put(name, (number.max(0) as u64).clamp(least, most)),
                Err(_) => self.refuse_value(key, value, "is not a whole number"),
            },
            Rule::Special => self.translate_special(key, value),
            Rule::Security => {}
            Rule::NoEffect(why) => self.warn(key, format!("has no effect: {why}")),
        }
    }

    fn translate_special(&mut self, key: &'static str, value: &str) {
        let kafkas_own = |class: &str| {
            let path = class.trim().strip_prefix("org.apache.kafka.").unwrap_or_default();
            path.rsplit('.').next().unwrap_or_default().to_owned()
        };
        match (key, value.to_ascii_lowercase().as_str()) {
            ("bootstrap.servers", _) => match addresses(value) {
                Ok(list) => self.put(key, list),
                Err(cause) => self.refuse_value(key, value, &cause),
            },
            ("client.dns.lookup", "default") | ("enable.auto.commit", "false") => {}
            ("client.dns.lookup", _) => self.pass(key, key, value),
            ("enable.auto.commit", _) => {
                self.warn(key, "has no effect: an offset is committed once its events are safe")
            }
            ("enable.idempotence", choice @ ("true" | "false")) => self.put(key, choice),
            ("enable.idempotence", _) => self.refuse_value(key, value, "is neither true nor false"),
            ("transactional.id", _) if value.len() > MAX_ID_BYTES || value.contains(char::is_control) => {
                self.refuse(key, format!("must have at most {MAX_ID_BYTES} bytes, and no control character"))
            }
            ("transactional.id", _) => self.settings.transactional_id = Some(value.to_owned()),
            ("buffer.memory", _) => match value.parse() {
                Ok(bytes) => self.settings.buffer_bytes = bytes,
                Err(_) => self.refuse_value(key, value, "is not a number of bytes"),
            },
            ("auto.offset.reset", "earliest" | "smallest") => self.put(key, "earliest"),
            ("auto.offset.reset", "latest" | "largest") => self.put(key, "latest"),
            ("auto.offset.reset", "none") => self.put(key, "error"),
            ("auto.offset.reset", _) => self.refuse_value(key, value, "is not one of earliest, latest, none"),
            ("partitioner.class", _) if kafkas_own(value) == "DefaultPartitioner" => {}
            ("partitioner.class", _)
                if ["RoundRobinPartitioner", "UniformStickyPartitioner"].contains(&&*kafkas_own(value)) =>
            {
                self.put("partitioner", "random");
            }
            ("partitioner.class", _) => {
                self.refuse_javas(
                    key,
                    value,
                    &format!("{NO_CLASS}; without it a key would change its partition"),
                );
            }
            ("partition.assignment.strategy", _) => {
                let strategy = |class| match &*kafkas_own(class) {
                    "RangeAssignor" => Some("range"),
                    "RoundRobinAssignor" => Some("roundrobin"),
                    "CooperativeStickyAssignor" => Some("cooperative-sticky"),
                    _ => None,
                };
                let mut known: Vec<_> = value.split(',').filter_map(strategy).collect();
                // As in Java, a group is cooperative only if no other strategy is listed.
                if known.len() > 1 {
                    known.retain(|name| *name != "cooperative-sticky");
                }
                match known.as_slice() {
                    [] => {
                        self.warn(key, "names no assignor that flumen has, so range or round robin is used")
                    }
                    _ => self.put(key, known.join(",")),
                }
            }
            // What is left are the four serializers and deserializers.
            _ if ["ByteArray", "String", "Bytes"]
                .iter()
                .any(|plain| kafkas_own(value).starts_with(plain)) => {}
            _ => self.refuse_javas(key, value, &format!("{NO_CLASS}; keys and values are plain bytes")),
        }
    }

    /// Rules between properties, which librdkafka would otherwise enforce only when a client is made.
    fn reconcile(&mut self) {
        // Java takes each pair in either order.
        let pairs = [
            ("reconnect.backoff.ms", "reconnect.backoff.max.ms"),
            ("retry.backoff.ms", "retry.backoff.max.ms"),
            ("session.timeout.ms", "max.poll.interval.ms"),
        ];
        for (lower, upper) in pairs {
            let least = self.settings.number(lower);
            if self.settings.number(upper) < least {
                self.put(upper, least);
            }
        }
    }
}

/// Java ignores a listener's name before an address, where librdkafka would take it for a protocol.
fn addresses(list: &str) -> Result<String, String> {
    let address = |written: &str| {
        let address = written.rsplit("://").next().unwrap_or(written);
        match address.rsplit_once(':') {
            Some((host, port)) if !host.is_empty() && !host.contains('\0') && port.parse::<u16>().is_ok() => {
                Ok(address.to_owned())
            }
            _ => Err(format!("has `{}` in place of a host and a port", excerpt(written))),
        }
    };
    let all = list.split(',').map(str::trim).filter(|one| !one.is_empty()).map(address);
    let all = all.collect::<Result<Vec<_>, _>>()?;
    if all.is_empty() { Err("names no broker".into()) } else { Ok(all.join(",")) }
}
