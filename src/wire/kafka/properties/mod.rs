//! The Java client's properties, translated to librdkafka's.
//!
//! The defaults are Java's wherever a pipeline could tell the difference. Translating touches nothing on
//! the host: stores and JAAS files are read each time a client is made, so they can be renewed.

mod rules;
mod security;
mod translation;

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use openssl::x509::X509;
use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;

use self::rules::{COMMON, COMMON_DEFAULTS, CONSUMER, CONSUMER_DEFAULTS, PRODUCER, PRODUCER_DEFAULTS};
use self::translation::Translation;
use super::jaas::Login;
use crate::config::{Level, SystemProperties, nearest};
use crate::fault::{Fault, FaultContext};
use crate::wire::tls::StoreFile;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Producer,
    Consumer,
}

/// Something to say about a property. The message continues a sentence that begins with its name.
#[derive(Debug, PartialEq)]
pub struct PropertyFinding {
    pub key: String,
    pub level: Level,
    pub message: String,
}

/// All that is needed to make a client.
#[derive(Clone, PartialEq)]
pub struct ClientSettings {
    native: BTreeMap<&'static str, String>,
    /// `buffer.memory`.
    pub buffer_bytes: usize,
    keys: Option<StoreFile>,
    trust: Option<StoreFile>,
    jaas_file: Option<PathBuf>,
}

impl fmt::Debug for ClientSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ClientSettings({})", self.brokers())
    }
}

impl ClientSettings {
    /// Translates Java's properties, of which a later one replaces an earlier. There are settings unless
    /// one of the remarks is an error. No remark quotes a secret.
    pub fn translate<'a>(
        role: Role,
        properties: impl IntoIterator<Item = (&'a str, &'a str)>,
        system: &SystemProperties,
    ) -> (Option<Self>, Vec<PropertyFinding>) {
        let (rules, defaults) = match role {
            Role::Producer => (PRODUCER, PRODUCER_DEFAULTS),
            Role::Consumer => (CONSUMER, CONSUMER_DEFAULTS),
        };
        let native = COMMON_DEFAULTS.iter().chain(defaults).map(|(key, value)| (*key, (*value).to_owned()));
        let settings = Self {
            native: native.collect(),
            buffer_bytes: 32 << 20,
            keys: None,
            trust: None,
            jaas_file: None,
        };
        let java = properties.into_iter().map(|(key, value)| (key, value.trim())).collect();
        let mut translation = Translation { java, settings, remarks: Vec::new() };
        let rules = || COMMON.iter().chain(rules);
        for (key, value) in translation.java.clone() {
            match rules().find(|(name, _)| *name == key) {
                Some(&(name, rule)) => translation.translate(name, rule, value),
                None => {
                    let meant = nearest(key, rules().map(|(name, _)| *name))
                        .filter(|meant| strsim::damerau_levenshtein(key, meant) <= 2);
                    let hint = meant.map(|meant| format!("; did you mean `{meant}`?")).unwrap_or_default();
                    translation.warn(
                        key,
                        format!("has no equivalent in flumen's Kafka client, and is ignored{hint}"),
                    );
                }
            }
        }
        translation.reconcile();
        translation.secure(system);
        let Translation { settings, remarks, .. } = translation;
        (remarks.iter().all(|remark| remark.level != Level::Error).then_some(settings), remarks)
    }

    /// As `host:port`, separated by commas.
    pub fn brokers(&self) -> &str {
        self.get("bootstrap.servers")
    }

    /// By librdkafka's name. Empty if it is not set.
    pub(super) fn get(&self, key: &str) -> &str {
        self.native.get(key).map_or("", String::as_str)
    }

    pub(super) fn number(&self, key: &str) -> u64 {
        self.get(key).parse().unwrap_or(0)
    }

    /// Blocks while it reads the files that the settings name.
    pub(super) fn load(&self) -> Result<ClientConfig, Fault> {
        let mut config: ClientConfig =
            self.native.iter().map(|(key, value)| ((*key).to_owned(), value.clone())).collect();
        config.set_log_level(RDKafkaLogLevel::Warning);
        let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
        let pem = |certificates: Vec<X509>| {
            certificates.iter().map(|one| one.to_pem().map(text)).collect::<Result<String, _>>()
        };
        if let Some(file) = &self.trust {
            let anchors = file.anchors().and_then(|anchors| Ok(pem(anchors)?));
            config.set("ssl.ca.pem", anchors.context("use the truststore", file.path.display())?);
        }
        if let Some(file) = &self.keys {
            let identity =
                file.identity().and_then(|(key, chain)| Ok((key.private_key_to_pem_pkcs8()?, pem(chain)?)));
            let (key, chain) = identity.context("use the keystore", file.path.display())?;
            config.set("ssl.key.pem", text(key)).set("ssl.certificate.pem", chain);
        }
        if let Some(path) = &self.jaas_file {
            let login = Login::of_file(&text(std::fs::read(path).context("read", path.display())?));
            let Login { user, password } =
                login.map_err(|cause| Fault::new("log in with", path.display(), format!("it {cause}")))?;
            config.set("sasl.username", user).set("sasl.password", password.expose());
        }
        Ok(config)
    }
}
