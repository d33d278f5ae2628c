//! The settings of the Flume and Kafka handlers.

use std::collections::HashSet;
use std::sync::Arc;

use crate::cdc::format::{self, Format, MetaColumn, MetaColumns, Style};
use crate::cdc::params::Replicat;
use crate::cdc::template::Template;
use crate::config::{Checked, Count, Family, Section, Spec, choice, key, nested, settings};

pub const SPECS: &[Spec] = &[
    nested().of::<Common>(""),
    nested().of::<Flume>(""),
    nested().of::<Kafka>(""),
    Spec { nested: format::SPECS, ..nested() },
];

const FLUME_EVENT_BYTES: usize = 8 << 20;
/// Kafka's default `max.request.size`.
const KAFKA_REQUEST_BYTES: usize = 1 << 20;
/// What a request needs besides its one message's value.
const KAFKA_OVERHEAD: usize = 1024;

settings! {
    struct Common {
        /// `op` or `tx`. The default is `op` for the Flume handler and `tx` for Kafka's, where `tx` is a message for each group of transactions.
        mode: Option<Unit> = key("mode"),
        /// The size at which an event of transactions is closed early. The default is 8 MiB, or for Kafka what fits `max.request.size`.
        max_event_bytes: Option<Count<{ 1 << 30 }>> = key("maxEventBytes"),
        /// Further headers. Their values are templates.
        headers: Family<Template> = key("headers.*"),
    }
}

settings! {
    struct Flume {
        /// For the Flume handler with `mode = tx`: whether an event is an operation, `op`, or a group of transactions, `tx`.
        unit: Unit = key("EventMapsTo").default("op"),
        /// For the Flume handler with an Avro format: sends each table's schema ahead of its operations.
        schemas: bool = key("PropagateSchema").default("false"),
        /// Only `DefaultFlumeEventHeader`; `headers.*` stands in for any other.
        header_class: Option<String> = key("EventHeaderClass"),
    }
}

settings! {
    struct Kafka {
        /// For the Kafka handler, which needs it: the template of the `topic` header.
        topic: Option<Template> = key("topicMappingTemplate").also(&["topicName"]),
        /// The template of the `key` header.
        key: Option<Template> = key("keyMappingTemplate"),
        /// The topic that gets each table's schema ahead of its operations.
        schema_topic: Option<String> = key("schemaTopicName"),
        /// Metadata as headers, written as for `format.metaColumnsTemplate`.
        meta_headers: Option<MetaColumns> = key("metaHeadersTemplate"),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Unit {
    Operation,
    Transaction,
}

choice!(Unit { "op" | "operation" => Self::Operation, "tx" | "transaction" => Self::Transaction });

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HandlerType {
    Flume,
    Kafka,
}

choice!(HandlerType {
    "flume" | "oracle.goldengate.handler.flume.FlumeHandler" => Self::Flume,
    "kafka" | "oracle.goldengate.handler.kafka.KafkaHandler" => Self::Kafka,
});

/// Where schemas go.
pub(super) enum Schemas {
    Nowhere,
    FlumeEvents,
    Topic(String),
}

pub struct HandlerPlan {
    pub replicat: Arc<Replicat>,
    pub(super) kind: HandlerType,
    pub(super) format: Format,
    pub(super) style: Style,
    /// Present if an event is a group of transactions.
    pub(super) max_group_bytes: Option<usize>,
    pub(super) templates: Vec<(String, Template)>,
    pub(super) meta_headers: Vec<MetaColumn>,
    pub(super) schemas: Schemas,
}

/// What a handler's own settings do not tell.
pub struct HandlerContext {
    pub kind: HandlerType,
    pub replicat: Arc<Replicat>,
    pub style: Style,
    /// The producer's `max.request.size`, if it is set.
    pub max_request_bytes: Option<usize>,
}

impl HandlerPlan {
    pub fn check(section: &mut Section, handler_context: HandlerContext) -> Checked<Self> {
        let HandlerContext { kind, replicat, mut style, max_request_bytes } = handler_context;
        let common = section.read::<Common>();
        let format = Format::check(section, &style);
        let (flume, kafka) = match kind {
            HandlerType::Flume => (Some(section.read::<Flume>()?), None),
            HandlerType::Kafka => (None, Some(section.read::<Kafka>()?)),
        };
        let common = common?;
        let format = format?;
        style.local_zone = replicat.zone.clone().unwrap_or(style.local_zone);
        style.group = replicat.group.clone();
        style.operation_keys = format.operation_keys();
        let templates = common.headers.0.into_iter().collect();
        let mut plan = Self {
            replicat,
            kind,
            format,
            style,
            max_group_bytes: None,
            templates,
            meta_headers: Vec::new(),
            schemas: Schemas::Nowhere,
        };
        if let Some(flume) = flume {
            plan.add_flume(section, flume, common.mode)?;
        }
        if let Some(kafka) = kafka {
            plan.add_kafka(section, kafka, common.mode, max_request_bytes.unwrap_or(KAFKA_REQUEST_BYTES))?;
        }
        let Some(default) = plan.max_group_bytes else {
            section.warn_if_set("maxEventBytes", "has no effect where an event is one operation");
            return Ok(plan);
        };
        plan.max_group_bytes = Some(common.max_event_bytes.map_or(default, |Count(bytes)| bytes));
        if let Some((name, _)) = plan.templates.iter().find(|(_, template)| !template.suits_transactions()) {
            let key = if kind == HandlerType::Kafka && name == "topic" {
                "topicMappingTemplate".into()
            } else {
                format!("headers.{name}")
            };
            let cause = "needs a single operation, but an event is a whole transaction; set `mode` to `op`";
            return Err(section.error(&key, cause));
        }
        Ok(plan)
    }

    /// Whether an event is a group of transactions.
    pub fn is_grouping(&self) -> bool {
        self.max_group_bytes.is_some()
    }

    /// The headers that a Kafka message is to carry.
    pub fn record_headers(&self) -> impl Iterator<Item = &str> {
        let meta = self.meta_headers.iter().map(|column| &column.name);
        let names = self.templates.iter().map(|(name, _)| name).chain(meta);
        names.map(String::as_str).filter(|name| !["topic", "key"].contains(name))
    }

    fn add_flume(&mut self, section: &mut Section, flume: Flume, mode: Option<Unit>) -> Checked<()> {
        if flume.header_class.is_some_and(|class| class.rsplit('.').next() != Some("DefaultFlumeEventHeader"))
        {
            let cause = "names a Java class, which flumen cannot run; give each extra header as `headers.NAME = template`";
            return Err(section.error("EventHeaderClass", cause));
        }
        match (mode, flume.unit) {
            (Some(Unit::Transaction), Unit::Transaction) => self.max_group_bytes = Some(FLUME_EVENT_BYTES),
            (_, Unit::Transaction) => section.warn("EventMapsTo", "has no effect unless `mode` is `tx`"),
            _ => {}
        }
        match (flume.schemas, self.format.is_avro()) {
            (true, true) => self.schemas = Schemas::FlumeEvents,
            (true, false) => section.warn("PropagateSchema", "has no effect without an Avro format"),
            _ => {}
        }
        Ok(())
    }

    fn add_kafka(
        &mut self,
        section: &mut Section,
        kafka: Kafka,
        mode: Option<Unit>,
        request_bytes: usize,
    ) -> Checked<()> {
        self.templates
            .push(("topic".into(), kafka.topic.ok_or_else(|| section.missing("topicMappingTemplate"))?));
        if mode == Some(Unit::Operation) {
            self.templates.extend(kafka.key.map(|key| ("key".into(), key)));
        } else {
            section.warn_if_set("keyMappingTemplate", "has no effect unless `mode` is `op`");
            self.max_group_bytes = Some(request_bytes - KAFKA_OVERHEAD.min(request_bytes / 2));
        }
        self.schemas = kafka.schema_topic.map_or(Schemas::Nowhere, Schemas::Topic);
        self.meta_headers = kafka.meta_headers.unwrap_or_default().0;
        let mut names = HashSet::<&str>::from_iter(["topic", "key"]);
        names.extend(self.templates.iter().map(|(name, _)| name.as_str()));
        if let Some(column) = self.meta_headers.iter().find(|column| !names.insert(&column.name)) {
            let cause =
                format!("has the name `{}`, which is taken, so one of the two is not sent", column.name);
            section.warn("metaHeadersTemplate", cause);
        }
        Ok(())
    }
}
