//! The keys in the handlers' file that belong to no handler.

use crate::cdc::handler::StyleSettings;
use crate::config::{Entry, Findings, Properties, Settings, Spec, SystemProperties, key, settings};

/// Keys that only steer the JVM or its logging. Nearly every file has them, so they share one warning.
const JAVA_KEYS: [&str; 6] =
    ["gg.log", "gg.report.time", "javawriter.", "jvm.", "goldengate.userexit.writers", "goldengate.log."];
/// The `-D` options in `bootoptions` that change messages or connections, by how their names begin.
const BOOT_PROPERTIES: [&str; 3] = ["user.timezone", "javax.net.ssl.", "java.security.auth.login.config"];
const SECURITY_KEYS: [&str; 3] = ["security.protocol", "sasl.", "ssl."];

settings! {
    pub struct Adapter {
        /// The names of the handlers, separated by commas.
        pub handlers: String = key("gg.handlerlist"),
        /// Its directories are searched for the files that handlers name.
        pub class_path: Option<String> = key("gg.classpath"),
    }
}

pub fn is_security_key(key: &str) -> bool {
    SECURITY_KEYS.iter().any(|prefix| key.starts_with(prefix))
}

/// The names and values that a `bootoptions` entry sets, as far as they are applied.
fn boot_properties<'a>(key: &str, entry: &'a Entry) -> Vec<(&'a str, &'a str)> {
    if !["javawriter.bootoptions", "jvm.bootoptions"].iter().any(|known| known.eq_ignore_ascii_case(key)) {
        return Vec::new();
    }
    let defined =
        entry.value.split_whitespace().filter_map(|option| option.strip_prefix("-D")?.split_once('='));
    defined.filter(|(name, _)| BOOT_PROPERTIES.iter().any(|start| name.starts_with(start))).collect()
}

/// The command line wins.
pub fn with_boot_properties(system: &SystemProperties, properties: &Properties) -> SystemProperties {
    let mut system = system.clone();
    for (name, value) in properties.under("").flat_map(|(key, entry)| boot_properties(key, entry)) {
        system.set_default(name, value.to_owned());
    }
    system
}

/// Those that belong to no handler.
pub fn check_other_keys(properties: &Properties, findings: &mut Findings) {
    let known = [Spec::flatten(Adapter::SPECS), Spec::flatten(StyleSettings::SPECS)].concat();
    let has_kafka = properties
        .under("gg.handler.")
        .any(|(key, entry)| key.ends_with(".type") && entry.value.to_lowercase().contains("kafka"));
    let mut for_java = Vec::new();
    for (key, entry) in properties.under("") {
        let lower = key.to_lowercase();
        let applied = Vec::from_iter(boot_properties(key, entry).into_iter().map(|(name, _)| name));
        if !applied.is_empty() {
            findings.warn(&entry.origin, format!("`{key}` has no effect except for {}", applied.join(", ")));
        } else if JAVA_KEYS.iter().any(|prefix| lower.starts_with(prefix)) {
            for_java.push((&entry.origin, key));
        } else if lower.starts_with("gg.mdp.") {
            findings.error(
                &entry.origin,
                format!("`{key}` sets up a metadata provider, which changes the data and is not supported"),
            );
        } else if !(lower.starts_with("gg.handler.")
            || known.iter().any(|spec| spec.covers(key))
            || has_kafka && is_security_key(key))
        {
            // The second line of a login that lacks its backslash looks like a key, so no value is shown.
            findings.warn(
                &entry.origin,
                format!("`{}` is not a setting and is ignored", crate::text::excerpt(key)),
            );
        }
    }
    for_java.sort();
    if let Some((origin, _)) = for_java.first() {
        let keys = Vec::from_iter(for_java.iter().map(|(_, key)| *key)).join(", ");
        findings.warn(origin, format!("these keys only tune Java or its logs, and have no effect: {keys}"));
    }
}
