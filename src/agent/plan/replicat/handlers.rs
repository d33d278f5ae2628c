//! One handler, and the file of its client, as a trail source and a sink.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::other_keys::is_security_key;
use crate::agent::plan::Component;
use crate::cdc::TrailOffset;
use crate::cdc::handler::{self, HandlerContext, HandlerPlan, HandlerType, Style};
use crate::cdc::params::Replicat;
use crate::cdc::trail::Trail;
use crate::config::{
    Checked, Checker, Entry, Findings, NoEffect, Origin, Properties, Resolved, Section, Spec,
    SystemProperties, key, nested, settings,
};
use crate::sink::{self, Sinks};
use crate::source::{Doubt, Source, TrailSource};

const BATCH_EVENTS: usize = 1000;
/// The only one that Amazon MSK has.
const DEFAULT_SCRAM: &str = "SCRAM-SHA-512";
const TRANSACTIONS: &str = "transactionsEnabled";
const TRANSACTIONAL_ID: &str = "transactional.id";

settings! {
    struct Typed {
        /// `flume` or `kafka`.
        kind: HandlerType = key("type"),
    }
}

settings! {
    struct FlumeClient {
        /// Holds the settings of an avro or thrift sink.
        file: PathBuf = key("RpcClientPropertiesFile").default("default-flume-rpc.properties"),
    }
}

settings! {
    struct KafkaClient {
        /// Holds the producer's settings.
        file: PathBuf = key("kafkaProducerConfigFile").default("kafka-producer-default.properties"),
        /// The position moves only past messages that the broker has acknowledged.
        _blocking: NoEffect = key("blockingSend"),
        /// The console counts them, and can tap them.
        _logging: NoEffect = key("logSuccessfullySentMessages"),
        /// Whether messages are written [exactly once](goldengate.md#kafka), in Kafka's transactions. Unless it is set, they are if the producer's file has a `transactional.id`.
        has_transactions: Option<bool> = key(TRANSACTIONS),
        /// Not supported.
        schema_class: Option<String> = key("schemaPrClassName"),
        /// Only `none`.
        partitioning: Option<String> = key("topicPartitioning"),
    }
}

pub const HANDLER_SPECS: &[Spec] = &[
    nested().of::<Typed>(""),
    nested().of::<FlumeClient>(""),
    nested().of::<KafkaClient>(""),
    Spec { nested: handler::SPECS, ..nested() },
];

/// What the command line adds to a Replicat's files.
#[derive(Clone, Debug, Default)]
pub struct TrailOptions {
    pub prefix: PathBuf,
    pub start: Option<TrailOffset>,
    pub until_end: bool,
}

/// What the handlers of one file share.
pub struct Files<'a> {
    pub replicat: Arc<Replicat>,
    pub properties: &'a Properties,
    /// Where a client's file is looked for, in order.
    pub directories: Vec<PathBuf>,
    pub style: Style,
    pub shown: BTreeMap<String, String>,
    pub resolved: Resolved,
    pub options: &'a TrailOptions,
    pub system: &'a SystemProperties,
}

impl Files<'_> {
    pub fn check_handler(
        &self,
        name: &str,
        source_name: String,
        findings: &mut Findings,
    ) -> Checked<(Component<dyn Source>, Component<Sinks>)> {
        let mut checker = Checker::new(self.properties, self.system, findings);
        let section = &mut checker.section(name, format!("gg.handler.{name}."));
        let Typed { kind } = section.read()?;
        let client = match kind {
            HandlerType::Flume => section
                .read()
                .and_then(|FlumeClient { file }| self.find(section, "RpcClientPropertiesFile", &file)),
            HandlerType::Kafka => section.read().and_then(|client| self.producer(section, name, client)),
        };
        let max_request_bytes =
            client.as_ref().ok().and_then(|client| client.get("max.request.size")?.value.parse().ok());
        let handler_context = HandlerContext {
            kind,
            replicat: self.replicat.clone(),
            style: self.style.clone(),
            max_request_bytes,
        };
        let handler = Arc::new(HandlerPlan::check(section, handler_context)?);
        section.warn_of_unknown_keys();
        let shown =
            Arc::new(BTreeMap::from_iter(section.masked_entries().into_iter().chain(self.shown.clone())));

        // Of its client's file the source depends on this alone.
        let mut resolved = self.resolved.clone();
        if let Some(bytes) = max_request_bytes {
            resolved.set("max.request.size", format!("{bytes}"), false);
        }
        resolved.settings.extend(section.resolved().settings.clone());

        let sink = match kind {
            HandlerType::Flume => self.rpc_sink(name, &client?, findings),
            HandlerType::Kafka => {
                let settings = self.kafka_settings(&client?, &handler, findings)?;
                let mut checker = Checker::new(&settings, self.system, findings);
                Component::check(sink::TYPES, "sink", &mut checker.section(name, String::new()))
            }
        }?;
        let doubt = match kind {
            _ if self.replicat.discards_refused => Doubt::Never,
            HandlerType::Flume => Doubt::Over(batch_bytes(&sink.plan)),
            HandlerType::Kafka => Doubt::UnlikeTheirTopic,
        };
        let TrailOptions { prefix, start, until_end } = self.options;
        let source = TrailSource {
            trail: Trail::new(prefix),
            handler,
            handler_digest: resolved.digest(&[]),
            name: name.to_owned(),
            position_file: None,
            start: *start,
            until_end: *until_end,
            batch_size: BATCH_EVENTS,
            is_direct: true,
            doubt,
        };
        let source = Component::built_in(&source_name, "trail", Arc::new(source) as Arc<dyn Source>);
        Ok((Component { shown, resolved: resolved.into(), ..source }, sink))
    }

    fn find(&self, section: &mut Section, key: &str, file: &Path) -> Checked<Properties> {
        let mut places: Vec<PathBuf> = Vec::new();
        for place in self.directories.iter().map(|directory| directory.join(file)) {
            if !places.contains(&place) {
                places.push(place);
            }
        }
        match places.iter().find(|place| place.is_file()) {
            Some(found) => section.read_other(|findings| Properties::load_verbatim(found, findings))?,
            None => {
                let places =
                    Vec::from_iter(places.iter().map(|place| place.display().to_string())).join(", ");
                Err(section.error(
                    key,
                    format!("names {}, which is at none of these places: {places}", file.display()),
                ))
            }
        }
    }

    fn producer(&self, section: &mut Section, name: &str, client: KafkaClient) -> Checked<Properties> {
        if client.schema_class.is_some_and(|class| !class.ends_with(".DefaultProducerRecord")) {
            section.error("schemaPrClassName", "names a Java class, which flumen cannot run");
        }
        if client.partitioning.is_some_and(|way| !way.eq_ignore_ascii_case("none")) {
            section.error(
                "topicPartitioning",
                "is not supported; write `topicMappingTemplate = ${fullyQualifiedTableName}`",
            );
        }
        let mut producer = self.find(section, "kafkaProducerConfigFile", &client.file)?;
        let has_id = producer.get(TRANSACTIONAL_ID).is_some_and(|id| !id.value.trim().is_empty());
        match client.has_transactions {
            Some(true) if !has_id => {
                producer
                    .set(TRANSACTIONAL_ID, &format!("flumen-{}-{name}", self.replicat.group.to_lowercase()));
                // The sample file that most producers' files were copied from has `acks=1`.
                if producer.remove("acks").is_some_and(|acks| ["0", "1"].contains(&acks.trim())) {
                    section.warn(TRANSACTIONS, "needs `acks = all`, so the producer's `acks` is ignored");
                }
            }
            Some(false) if has_id => {
                producer.remove(TRANSACTIONAL_ID);
                section.warn(TRANSACTIONS, "is false, so the producer's `transactional.id` is ignored");
            }
            _ => {}
        }
        Ok(producer)
    }

    /// The producer's file as the settings of a kafka sink. Each keeps its file and line.
    fn kafka_settings(
        &self,
        producer: &Properties,
        handler: &HandlerPlan,
        findings: &mut Findings,
    ) -> Checked<Properties> {
        let mut sink = producer.blank();
        sink.set("type", "kafka");
        sink.set("flumeBatchSize", &BATCH_EVENTS.to_string());
        for name in handler.record_headers() {
            sink.set(&format!("header.{name}"), name);
        }
        let mut entries = Vec::from_iter(producer.under(""));
        for (key, entry) in self.properties.under("").filter(|(key, _)| is_security_key(key)) {
            let belongs = format!("`{key}` belongs in {}", producer.origin());
            match producer.get(key) {
                Some(_) => findings.warn(&entry.origin, format!("{belongs}, which has it too and wins")),
                None => {
                    findings.warn(&entry.origin, format!("{belongs}; it is applied all the same"));
                    entries.push((key, entry));
                }
            }
        }
        let login = entries.iter().find(|(key, _)| *key == "sasl.jaas.config").map(|(_, entry)| *entry);
        if let Some(login) = login.filter(|login| login.value.contains("ScramLoginModule"))
            && !entries.iter().any(|(key, _)| *key == "sasl.mechanism")
        {
            findings.warn(&login.origin, format!("`sasl.mechanism` is not set; {DEFAULT_SCRAM} is used"));
            sink.set("kafka.producer.sasl.mechanism", DEFAULT_SCRAM);
        }
        if let Some(line) = login.and_then(curly_quote) {
            return Err(
                findings.error(&line, "`sasl.jaas.config` has a curly quote; write a straight one, `\"`")
            );
        }
        for (key, entry) in entries {
            match key {
                "bootstrap.servers" => sink.insert("kafka.bootstrap.servers", entry.clone()),
                _ if key.contains(".converter") => {
                    findings.warn(&entry.origin, format!("`{key}` is Kafka Connect's, and has no effect"))
                }
                _ => sink.insert(&format!("kafka.producer.{key}"), entry.clone()),
            }
        }
        match producer.get("bootstrap.servers") {
            Some(_) => Ok(sink),
            None => Err(findings.error(producer.origin(), "`bootstrap.servers` is required")),
        }
    }

    fn rpc_sink(
        &self,
        name: &str,
        client: &Properties,
        findings: &mut Findings,
    ) -> Checked<Component<Sinks>> {
        let mut checker = Checker::new(client, self.system, findings);
        let section = &mut checker.section(name, String::new());
        let plan = sink::check_client(section);
        section.warn_of_unknown_keys();
        let is_thrift =
            section.text("client.type").is_some_and(|text| text.to_lowercase().contains("thrift"));
        Ok(Component::checked(section, if is_thrift { "thrift" } else { "avro" }, plan?))
    }
}

/// An RPC sink's batch fits a frame, so an event that fits a batch is not refused.
fn batch_bytes(sinks: &Sinks) -> usize {
    match sinks {
        Sinks::Single(plan) => plan.batch_limits().bytes,
        Sinks::Group { hosts, .. } => {
            hosts.iter().map(|(_, plan)| plan.batch_limits().bytes).min().unwrap_or(0)
        }
    }
}

/// The line on which an option's value begins with a curly quote, as text from a web page does.
fn curly_quote(login: &Entry) -> Option<Origin> {
    let is_curly = |text: &str| {
        text.split('=').skip(1).any(|value| value.trim_start().starts_with(['“', '”', '‘', '’']))
    };
    let Origin { file, line: first } = Some(&login.origin).filter(|_| is_curly(&login.value))?;
    let text = std::fs::read_to_string(&**file).unwrap_or_default();
    let found = (1..).zip(text.lines()).find(|(number, line)| Some(*number) >= *first && is_curly(line));
    Some(Origin { file: file.clone(), line: found.map(|(number, _)| number).or(*first) })
}
