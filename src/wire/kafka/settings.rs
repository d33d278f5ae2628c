//! Flume's keys for the Kafka client, which its source, sink and channel share.

use super::{ClientSettings, Role};
use crate::config::{Checked, Invalid, Level, NoEffect, Section, key, settings};

settings! {
    pub struct Brokers {
        /// The brokers to ask first, as `host:port` separated by commas. Required.
        servers: Option<String> = key("kafka.bootstrap.servers").also(&["brokerList"]),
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
        const SERVERS: &str = "kafka.bootstrap.servers";
        let servers = match (&self.servers, section.text("zookeeperConnect")) {
            (Some(servers), _) => servers.as_str(),
            (None, Some(_)) => {
                let cause = format!(
                    "cannot lead to the brokers, because flumen does not ask ZooKeeper; add `{SERVERS}`"
                );
                return Err(section.error("zookeeperConnect", cause));
            }
            (None, None) => return Err(section.missing(SERVERS)),
        };
        let prefix = if role == Role::Producer { "kafka.producer." } else { "kafka.consumer." };
        let entries = section.entries();
        let written =
            entries.iter().filter_map(|(key, value)| Some((key.strip_prefix(prefix)?, value.as_str())));
        let properties = own
            .iter()
            .map(|(key, value, _)| (*key, *value))
            .chain(written)
            .chain([("bootstrap.servers", servers)]);
        let (client, findings) = ClientSettings::translate(role, properties, section.system());
        for finding in findings {
            let full_name = format!("{prefix}{}", finding.key);
            let names = match own.iter().find(|(key, ..)| *key == finding.key) {
                _ if finding.key == "bootstrap.servers" => [SERVERS, "brokerList"],
                Some((.., old_name)) => [&*full_name, old_name],
                None => [&*full_name; 2],
            };
            let name = names.into_iter().find(|name| entries.contains_key(*name)).unwrap_or(names[0]);
            match finding.level {
                Level::Error => _ = section.error(name, finding.message),
                Level::Warning => section.warn(name, finding.message),
            }
        }
        client.ok_or(Invalid)
    }
}

settings! {
    pub struct Group {
        /// The consumer group. Its members share the partitions, and it keeps the offsets.
        id: String = key("kafka.consumer.group.id").also(&["groupId"]).default("flume"),
        /// flumen never asks ZooKeeper.
        _zookeeper: NoEffect = key("zookeeperConnect"),
        /// Offsets that are still in ZooKeeper must be moved by Flume first.
        _migrates: NoEffect = key("migrateZookeeperOffsets"),
    }
}

impl Group {
    /// As [`Brokers::client`] takes it.
    pub fn property(&self) -> (&str, &str, &str) {
        ("group.id", &self.id, "groupId")
    }
}
