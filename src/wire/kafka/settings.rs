//! Flume's keys for the Kafka client, which its source, sink and channel share.

use super::zookeeper::ZooKeeper;
use super::{ClientSettings, Role};
use crate::config::{Checked, Invalid, Level, Section, key, settings};
use crate::wire::zookeeper::Ensemble;

const SERVERS: &str = "kafka.bootstrap.servers";
const ZOOKEEPER: &str = "zookeeperConnect";
const MIGRATES: &str = "migrateZookeeperOffsets";

settings! {
    pub struct Brokers {
        /// The brokers to ask first, as `host:port` separated by commas. Required, unless a source or channel has `zookeeperConnect`.
        servers: Option<String> = key(SERVERS).also(&["brokerList"]),
    }
}

impl Brokers {
    /// Translates the keys under `kafka.producer.` or `kafka.consumer.`. Each of `own` is a Java
    /// property, the value that the component gives it, and the old key that may have set that.
    pub fn client(
        &self,
        section: &mut Section,
        role: Role,
        own: &[(&str, &str, &str)],
    ) -> Checked<ClientSettings> {
        if self.servers.is_none() {
            return Err(section.missing(SERVERS));
        }
        self.translate(section, role, own)
    }

    fn translate(
        &self,
        section: &mut Section,
        role: Role,
        own: &[(&str, &str, &str)],
    ) -> Checked<ClientSettings> {
        let prefix = if role == Role::Consumer { "kafka.consumer." } else { "kafka.producer." };
        let entries = section.entries();
        let written =
            entries.iter().filter_map(|(key, value)| Some((key.strip_prefix(prefix)?, value.as_str())));
        let properties = own
            .iter()
            .map(|(key, value, _)| (*key, *value))
            .chain(written.filter(|(key, _)| *key != "bootstrap.servers"))
            .chain(self.servers.as_deref().map(|servers| ("bootstrap.servers", servers)));
        let (client, findings) = ClientSettings::translate(role, properties, section.system());
        for finding in findings {
            let full_name = format!("{prefix}{}", finding.key);
            let names = match own.iter().find(|(key, ..)| *key == finding.key) {
                _ if finding.key == "bootstrap.servers" => [SERVERS, "brokerList"],
                Some((.., old_name)) => [&*full_name, old_name],
                None => [&*full_name; 2],
            };
            let name = names.into_iter().find(|name| entries.contains_key(*name)).unwrap_or(names[0]);
            let hint = if finding.needs_java { section.java_hint() } else { "" };
            match finding.level {
                Level::Error => _ = section.error(name, finding.message + hint),
                Level::Warning => section.warn(name, finding.message),
            }
        }
        client.inspect(|client| client.watch(section, prefix)).ok_or(Invalid)
    }
}

settings! {
    pub struct Group {
        /// The consumer group. Its members share the partitions, and it keeps the offsets.
        id: String = key("kafka.consumer.group.id").also(&["groupId"]).default("flume"),
        /// The [ZooKeeper](kafka.md#zookeeper) of an older cluster, as `host:port,host:port/path`.
        zookeeper: Option<String> = key(ZOOKEEPER),
        /// Whether the group takes over its offsets from ZooKeeper, for a topic on which it has none in Kafka.
        migrates: bool = key(MIGRATES).default("true"),
    }
}

impl Group {
    /// As [`Brokers::client`] takes it.
    pub fn property(&self) -> (&str, &str, &str) {
        ("group.id", &self.id, "groupId")
    }

    /// As [`Brokers::client`], for a component that may find its brokers and offsets in ZooKeeper.
    pub fn client(
        &self,
        brokers: &Brokers,
        section: &mut Section,
        role: Role,
        own: &[(&str, &str, &str)],
    ) -> Checked<ClientSettings> {
        let finds_brokers = brokers.servers.is_none();
        let migrates = self.migrates && role == Role::Consumer;
        // A channel has a client of each role, and one finding is enough.
        if role == Role::Consumer {
            self.check_zookeeper(section, finds_brokers);
        }
        let ensemble = match self.zookeeper.as_deref().map(Ensemble::parse) {
            Some(Ok(ensemble)) => ensemble,
            Some(Err(_)) if finds_brokers => return Err(Invalid),
            _ => return brokers.client(section, role, own),
        };
        let mut client = brokers.translate(section, role, own)?;
        if finds_brokers {
            client.find_brokers_in(ensemble.clone());
        }
        if migrates {
            client.offsets_in = Some(ZooKeeper::new(ensemble));
        }
        Ok(client)
    }

    fn check_zookeeper(&self, section: &mut Section, finds_brokers: bool) {
        match self.zookeeper.as_deref().map(Ensemble::parse) {
            None if self.migrates => {
                section.warn_if_set(MIGRATES, format_args!("has no effect without `{ZOOKEEPER}`"));
            }
            Some(Err(cause)) if finds_brokers => _ = section.error(ZOOKEEPER, cause),
            Some(_) if !finds_brokers && !self.migrates => {
                section.warn(
                    ZOOKEEPER,
                    format_args!("has no effect: the brokers are set, and `{MIGRATES}` is false"),
                );
            }
            Some(Err(cause)) => section.warn(ZOOKEEPER, format_args!("is ignored, because it {cause}")),
            _ => {}
        }
    }
}
