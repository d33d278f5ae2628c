//! The Java client's properties, translated to librdkafka's.
//!
//! The defaults are Java's wherever a pipeline could tell the difference. Translating touches nothing on
//! the host: stores and JAAS files are read each time a client is made, so they can be renewed. ZooKeeper
//! and the KDC are asked then too.

mod delivery;
mod rules;
mod security;
mod translation;

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;

use openssl::x509::X509;
use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;

use super::sasl::Sasl;
use super::zookeeper::ZooKeeper;
use crate::config::Section;
use crate::fault::Fault;
use crate::wire::keytab::Keytab;
use crate::wire::tls::{InlinePem, StoreFile, watch_stores};
use crate::wire::zookeeper::Ensemble;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Producer,
    /// A producer whose properties have a `transactional.id`, and that obeys it.
    TransactionalProducer,
    Consumer,
}

/// All that is needed to make a client.
#[derive(Clone, Default, PartialEq)]
pub struct ClientSettings {
    native: BTreeMap<&'static str, String>,
    /// `buffer.memory`.
    pub buffer_bytes: usize,
    /// `enable.idempotence` is written as true, so a producer may not do without.
    pub requires_idempotence: bool,
    /// Kept apart from the other properties, because only one of a producer's clients may have it.
    pub transactional_id: Option<String>,
    keys: Option<StoreFile>,
    trust: Option<StoreFile>,
    sasl: Option<Sasl>,
    brokers_in: Option<ZooKeeper>,
    /// Where the group may have offsets to take over.
    pub offsets_in: Option<ZooKeeper>,
}

impl fmt::Debug for ClientSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ClientSettings({})", self.brokers())
    }
}

impl ClientSettings {
    /// As `host:port`, separated by commas, or else the ZooKeeper that lists them as a URL.
    pub fn brokers(&self) -> &str {
        self.get("bootstrap.servers")
    }

    /// By librdkafka's name. Empty if it is not set.
    pub fn get(&self, key: &str) -> &str {
        self.native.get(key).map_or("", String::as_str)
    }

    pub fn number(&self, key: &str) -> u64 {
        self.get(key).parse().unwrap_or(0)
    }

    pub fn is_idempotent(&self) -> bool {
        self.get("enable.idempotence") == "true"
    }

    pub(super) fn find_brokers_in(&mut self, ensemble: Ensemble) {
        self.native.insert("bootstrap.servers", format!("zookeeper://{ensemble}"));
        self.brokers_in = Some(ZooKeeper::new(ensemble));
    }

    /// Has the agent watch its certificates and its keytab. The keys of its properties begin with `prefix`.
    pub(super) fn watch(&self, section: &mut Section, prefix: &str) {
        let key = |property| format!("{prefix}{property}");
        let keys = (&*key("ssl.keystore.location"), self.keys.as_ref());
        watch_stores(section, keys, (&key("ssl.truststore.location"), self.trust.as_ref()));
        let inline = [
            ("ssl.keystore.certificate.chain", self.get("ssl.certificate.pem"), self.get("ssl.key.pem")),
            ("ssl.truststore.certificates", self.get("ssl.ca.pem"), ""),
        ];
        for (property, certificates, private_key) in inline.into_iter().filter(|(_, pem, _)| !pem.is_empty())
        {
            let inline = InlinePem {
                setting: key(property),
                pem: [certificates, private_key].concat(),
                password: self.native.get("ssl.key.password").cloned().map(Into::into),
                has_key: !private_key.is_empty(),
            };
            section.watch(&key(property), inline);
        }
        if let Some(sasl) = self.sasl.clone().filter(|_| self.get("sasl.mechanism") == "GSSAPI") {
            section.watch(&key("sasl.jaas.config"), Keytab::found_by(move || sasl.keytab()));
        }
    }

    /// Blocks while it reads the files that the settings name, logs in to Kerberos, and asks ZooKeeper.
    pub fn load(&self) -> Result<ClientConfig, Fault> {
        let mut config: ClientConfig =
            self.native.iter().map(|(key, value)| ((*key).to_owned(), value.clone())).collect();
        config.set_log_level(RDKafkaLogLevel::Warning);
        let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
        let pem = |certificates: Vec<X509>| {
            certificates.iter().map(|one| one.to_pem().map(text)).collect::<Result<String, _>>()
        };
        if let Some(file) = &self.trust {
            config.set("ssl.ca.pem", file.with_anchors(|anchors| Ok(pem(anchors)?))?);
        }
        if let Some(file) = &self.keys {
            let (key, chain) =
                file.with_identity(|key, chain| Ok((key.private_key_to_pem_pkcs8()?, pem(chain)?)))?;
            config.set("ssl.key.pem", text(key)).set("ssl.certificate.pem", chain);
        }
        if let Some(sasl) = &self.sasl {
            sasl.apply(&mut config)?;
        }
        if let Some(zookeeper) = &self.brokers_in {
            let protocol = config.get("security.protocol").unwrap_or("PLAINTEXT").to_ascii_uppercase();
            config.set("bootstrap.servers", zookeeper.brokers(&protocol)?);
        }
        Ok(config)
    }
}
