//! The offsets that a group still has in ZooKeeper, for the topics on which it has none in Kafka.

use std::collections::BTreeSet;

use rdkafka::error::{KafkaError, KafkaResult};

use super::client::Offsets;
use super::connection::{Connection, Layout};
use super::label::Numbering;
use super::shared::Shared;
use crate::fault::Fault;
use crate::text::counted;
use crate::wire::kafka::broker_health::describe;
use crate::wire::kafka::{ClientSettings, OldOffsets};

#[derive(Default)]
pub struct Migration {
    /// Those that have offsets in ZooKeeper, or may have. They must not start at their ends.
    pub topics: BTreeSet<String>,
    /// Of all their partitions, whoever holds them.
    offsets: Offsets,
    layout: Layout,
}

impl Migration {
    pub fn find(
        shared: &Shared,
        connection: &Connection,
        settings: &ClientSettings,
        topics: &BTreeSet<String>,
    ) -> Result<Self, Fault> {
        let Some(zookeeper) = &settings.offsets_in else { return Ok(Self::default()) };
        let failed = |error: KafkaError| Fault::new("find the offsets of", &shared.group, describe(&error));
        let layout = connection.layout(topics).map_err(failed)?;
        let mut keys = layout.partitions();
        let committed = connection.committed(&keys).map_err(failed)?;
        let started: BTreeSet<_> = committed.keys().map(|key| &key.topic).collect();
        keys.retain(|key| !started.contains(&key.topic));
        if keys.is_empty() {
            return Ok(Self::default());
        }

        let partitions = Vec::from_iter(keys.iter().map(|key| (key.topic.as_str(), key.partition)));
        let mut migration = Self { layout, ..Self::default() };
        match zookeeper.offsets(settings.get("group.id"), &partitions)? {
            OldOffsets::Known(found) => {
                for (key, offset) in keys.into_iter().zip(found) {
                    if let Some(offset) = offset {
                        migration.topics.insert(key.topic.clone());
                        migration.offsets.insert(key, offset);
                    }
                }
            }
            OldOffsets::Unknown(fault) if settings.get("auto.offset.reset") == "error" => return Err(fault),
            OldOffsets::Unknown(fault) => {
                shared.probe.warn(&format!(
                    "{fault}. It reads from the beginning, in case the group has offsets there. \
                     Remove `zookeeperConnect` if ZooKeeper is gone"
                ));
                migration.topics.extend(keys.into_iter().map(|key| key.topic));
            }
        }
        Ok(migration)
    }

    pub fn commit(&self, shared: &Shared, connection: &Connection) -> KafkaResult<()> {
        if !self.offsets.is_empty() {
            connection.commit(&self.offsets, |key| {
                Numbering::with_new_reading(self.layout.topic_id(&key.topic).cloned())
            })?;
            let count = counted(self.offsets.len() as u64, "offset");
            shared.probe.announce(format_args!("took over {count} of {} from ZooKeeper", shared.group));
        }
        Ok(())
    }
}
