//! A class that a configuration names, with its settings.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::installation::Installation;
use super::supervisor::Supervisor;
use crate::config::{Checked, Family, Hidden, Section, Type, key, settings};

/// The contract that a class has with Flume.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExtensionPoint {
    Interceptor,
    Source,
    Sink,
    Serializer,
    HttpHandler,
    Selector,
}

impl ExtensionPoint {
    /// For people, and for the host.
    pub fn word(self) -> &'static str {
        match self {
            Self::Interceptor => "interceptor",
            Self::Source => "source",
            Self::Sink => "sink",
            Self::Serializer => "serializer",
            Self::HttpHandler => "handler",
            Self::Selector => "selector",
        }
    }
}

/// All that is needed to make an instance. Checking it starts nothing.
#[derive(Clone)]
pub struct JavaClass {
    pub(super) extension_point: ExtensionPoint,
    /// The component's name in the configuration.
    pub(super) component: String,
    pub(super) name: String,
    pub(super) settings: Arc<BTreeMap<String, String>>,
    pub(super) installation: Arc<Installation>,
    pub(super) supervisor: Arc<Supervisor>,
}

settings! {
    struct Everything {
        /// Whatever the class reads.
        _settings: Family<Hidden> = key("*"),
    }
}

impl JavaClass {
    /// Whether a name that is not built in stands for a class: it is a class's name, or one of Flume's short names.
    pub fn is_named_by(_extension_point: ExtensionPoint, written: &str) -> bool {
        written.contains(['.', '$'])
    }

    /// The section's `type`, if it stands for a class and for no row of the table.
    pub fn named_in<'a, P: ?Sized>(
        section: &Section<'a>,
        extension_point: ExtensionPoint,
        table: &'static [Type<P>],
    ) -> Option<&'a str> {
        let written = section.text("type")?.split_whitespace().next()?;
        (Type::named(table, written).is_none() && Self::is_named_by(extension_point, written))
            .then_some(written)
    }

    /// `type_key` has the name `written`. If that key is `type`, the class gets all keys of the section. If it is
    /// `X` or `X.type`, the class gets those under `X.`.
    pub fn check(
        section: &mut Section,
        extension_point: ExtensionPoint,
        type_key: &str,
        written: &str,
    ) -> Checked<Self> {
        let Some(installation) = Installation::find(section.system()) else {
            return Err(section.error(type_key, format!("is `{written}`, and FLUME_HOME is not set")));
        };
        let prefix = match type_key {
            "type" => String::new(),
            _ => format!("{}.", type_key.trim_end_matches(".type")),
        };
        if prefix.is_empty() {
            section.read::<Everything>()?;
        }
        let own = |(key, value): (String, String)| Some((key.strip_prefix(&prefix)?.to_owned(), value));
        Ok(Self {
            extension_point,
            component: section.name().to_owned(),
            name: written.to_owned(),
            settings: Arc::new(section.entries().into_iter().filter_map(own).collect()),
            installation: Arc::new(installation),
            supervisor: Supervisor::shared(),
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }
}
