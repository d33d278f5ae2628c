//! Java's system properties.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::JavaOptions;
use crate::java::Charset;

/// What `-Dkey=value` set, over the few properties that a JVM always has.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SystemProperties {
    defined: BTreeMap<String, String>,
    unrun_script: Option<String>,
    /// The rest of what a JVM would be started with.
    pub java: Arc<JavaOptions>,
}

impl SystemProperties {
    pub fn new<'a>(defines: impl IntoIterator<Item = &'a str>) -> Self {
        let pairs = defines.into_iter().map(|define| define.split_once('=').unwrap_or((define, "")));
        let defined = pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
        Self { defined, ..Self::default() }
    }

    pub fn get(&self, key: &str) -> Option<String> {
        let path = |path: PathBuf| path.display().to_string();
        self.defined.get(key).cloned().or_else(|| match key {
            "user.home" => std::env::home_dir().map(path),
            "user.dir" => std::env::current_dir().ok().map(path),
            "user.name" => std::env::var("USER").ok(),
            "java.io.tmpdir" => Some(path(std::env::temp_dir())),
            _ => None,
        })
    }

    /// Sets a property that `-D` has not.
    pub fn set_default(&mut self, key: &str, value: String) {
        self.defined.entry(key.to_owned()).or_insert(value);
    }

    /// Notes that there is a `flume-env.sh` whose properties and variables this process lacks.
    pub fn set_unrun_script(&mut self, path: String) {
        self.unrun_script = Some(path);
    }

    pub fn unrun_script(&self) -> Option<&str> {
        self.unrun_script.as_deref()
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.defined.keys().map(String::as_str)
    }

    /// The zone of `user.timezone`, else the host's.
    pub fn time_zone(&self) -> jiff::tz::TimeZone {
        let named = self.defined.get("user.timezone").and_then(|name| crate::java::time_zone(name));
        named.unwrap_or_else(jiff::tz::TimeZone::system)
    }

    /// What Java calls the platform charset.
    pub fn charset(&self) -> Charset {
        self.defined.get("file.encoding").and_then(|name| Charset::named(name)).unwrap_or(Charset::UTF_8)
    }

    pub(super) fn load_time(&self) -> jiff::ZonedDateTime {
        jiff::Timestamp::now().to_zoned_datetime(self.time_zone())
    }

    pub(super) fn bare_names_read_environment(&self) -> bool {
        self.defined
            .get("propertiesImplementation")
            .is_some_and(|class| class.ends_with("EnvVarResolverProperties"))
    }
}
