//! What a section knows of the Java classes that it names.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Section;
use crate::config::{Loadable, NamedClass, conceal_if_secret};

impl Section<'_> {
    /// The settings of a Java class: all keys that begin with `prefix`, by the rest of their names. Which of
    /// them the class reads cannot be known, so none is unknown, and each counts at a reload.
    pub fn class_settings(&mut self, prefix: &str) -> BTreeMap<String, String> {
        let mut settings = BTreeMap::new();
        for (key, entry) in self.properties.under(&self.prefix) {
            let Some(name) = key.strip_prefix(prefix) else { continue };
            // A source's interceptors, for one, are shown and compared by what has read them.
            let is_read_by_flumen = prefix.is_empty() && self.spec_of(key).is_some();
            if !is_read_by_flumen {
                self.class_keys.insert(key, conceal_if_secret(name, &entry.value));
                self.resolved.set(key, entry.value.clone(), self.is_secret(key));
            }
            settings.insert(name.to_owned(), entry.value.clone());
        }
        settings
    }

    /// Notes a Java class that `key` names.
    pub fn note_class(&mut self, key: &str, class: impl Loadable + 'static) {
        let origin = self.origin(key).clone();
        let key = format!("{}{key}", self.prefix);
        self.findings.classes.push(NamedClass { origin, key, class: Arc::new(class) });
    }

    /// What to add to an error about something that only Flume's own class can do. Only sources and sinks have
    /// a `runtime`.
    pub fn java_hint(&self) -> &'static str {
        match self.prefix.split('.').collect::<Vec<_>>()[..] {
            [_, "sources" | "sinks", _, ""] => {
                "; for what only Flume's own class can do, set `runtime = java`"
            }
            _ => "",
        }
    }
}
