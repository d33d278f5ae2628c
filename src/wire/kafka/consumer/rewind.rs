//! Resets the group's offsets, and keeps the old ones in the agent's state directory for an undo.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;
use rdkafka::Offset;
use rdkafka::consumer::{CommitMode, Consumer};
use serde::{Deserialize, Serialize};

use super::Shared;
use super::book::{Offsets, list_of, name};
use super::survey::{look_up, partitions};
use crate::fault::{Fault, FaultContext};
use crate::files;
use crate::status::{InputReset, Reset, ResetPreview, ResetTarget};
use crate::text::counted;
use crate::wire::kafka::broker_health::describe;

const VERSION: u32 = 1;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Journal {
    version: u32,
    brokers: String,
    group: String,
    /// The safe offsets before the last reset, by `topic-partition`.
    undo: BTreeMap<String, i64>,
}

impl Journal {
    fn parse(bytes: &[u8]) -> io::Result<Self> {
        Ok(files::parse_versioned(bytes, VERSION)??)
    }

    fn to_bytes(&self) -> Vec<u8> {
        format!("{}\n", serde_json::json!(self)).into()
    }
}

pub struct Rewind(pub Arc<Shared>);

#[async_trait]
impl Reset for Rewind {
    async fn preview(&self, target: ResetTarget) -> Result<ResetPreview, Fault> {
        self.off_thread(target, false).await
    }

    async fn apply(&self, target: ResetTarget) -> Result<ResetPreview, Fault> {
        self.off_thread(target, true).await
    }
}

impl Rewind {
    async fn off_thread(&self, target: ResetTarget, applies: bool) -> Result<ResetPreview, Fault> {
        let shared = self.0.clone();
        let done = tokio::task::spawn_blocking(move || shared.reset(target, applies)).await;
        done.unwrap_or_else(|error| Err(Fault::new("reset", self.0.probe.name(), error)))
    }
}

impl Shared {
    fn reset(&self, target: ResetTarget, applies: bool) -> Result<ResetPreview, Fault> {
        let joined = {
            let state = self.state.lock();
            state.client.clone().zip(state.subscription.clone())
        };
        let (client, subscription) =
            joined.ok_or_else(|| Fault::new("reset", self.probe.name(), "it is not in its group"))?;
        let subject = subscription.group();
        let brokers = subscription.client.brokers();
        let group = subscription.client.get("group.id");
        let refusal = |cause: String| Fault::new("reset", &subject, cause);
        let failed = |error| refusal(describe(&error));

        let _turn = applies.then(|| self.offsets_turn.lock());
        let keys = partitions(&client, &subscription.topics).map_err(failed)?;
        let held = self.book.safe_and_read();
        // A member reads on from where it is, whatever is committed, so the others would undo the reset.
        match keys.iter().filter(|key| !held.contains_key(key)).count() {
            _ if keys.is_empty() => return Err(refusal("it has no topic".into())),
            0 => {}
            missing => {
                let missing = counted(missing as u64, "partition");
                return Err(refusal(format!(
                    "this agent does not hold {missing}; stop the group's other members first"
                )));
            }
        }
        let [oldest, latest] =
            [Offset::Beginning, Offset::End].map(|place| look_up(&client, &keys, place).map_err(failed));
        let oldest = oldest?;
        let latest = latest?;
        let earlier =
            files::if_present(std::fs::read(&self.journal)).context("read", self.journal.display())?;
        let wanted = match target {
            ResetTarget::Oldest => oldest.clone(),
            ResetTarget::Latest => latest.clone(),
            ResetTarget::Time(time) if time > Timestamp::now() => {
                return Err(refusal(format!("{time} is in the future")));
            }
            ResetTarget::Time(time) => {
                look_up(&client, &keys, Offset::Offset(time.as_millisecond().max(0))).map_err(failed)?
            }
            ResetTarget::Place { .. } => return Err(refusal(format!("{target} is a place in a trail"))),
            ResetTarget::Undo => {
                let journal = earlier
                    .as_deref()
                    .map(Journal::parse)
                    .transpose()
                    .context("read", self.journal.display())?;
                let own = journal.filter(|journal| journal.brokers == brokers && journal.group == group);
                let undo = own.ok_or_else(|| refusal("this agent has made no reset of it".into()))?.undo;
                // A partition that is younger than the reset had not been read at all.
                keys.iter().map(|key| (key.clone(), undo.get(&name(key)).copied().unwrap_or(0))).collect()
            }
        };

        let (mut offsets, mut inputs) = (Offsets::new(), Vec::new());
        for key in keys {
            let (Some(&first), Some(&end)) = (oldest.get(&key), latest.get(&key)) else {
                return Err(refusal(format!("{} has no leader", name(&key))));
            };
            // Records that have expired can be neither skipped nor replayed.
            let from = held[&key][1].max(first);
            let to = wanted.get(&key).map_or(end, |to| *to.min(&end)).max(first);
            inputs.push(InputReset { input: name(&key), from: from as u64, to: to as u64 });
            offsets.insert(key, to);
        }
        if applies {
            let undo = held.iter().map(|(key, [safe, _])| (name(key), *safe)).collect();
            let journal =
                Journal { version: VERSION, brokers: brokers.to_owned(), group: group.to_owned(), undo };
            // Written first, so that no kill can leave a reset that cannot be undone.
            files::replace(&self.journal, &journal.to_bytes()).context("write", self.journal.display())?;
            client.commit(&list_of(&offsets), CommitMode::Sync).map_err(failed)?;
            self.begin_epoch(|_| self.book.clear());
        }
        Ok(ResetPreview { target, subject, inputs })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_journal_is_the_frozen_sample_and_a_newer_one_is_refused() {
        let frozen = include_str!("../../../../tests/frozen/kafka-reset-v1.json");
        let undo = [("logs-0".to_owned(), 42), ("logs-1".to_owned(), 0)].into();
        let journal = Journal { version: 1, brokers: "kafka1:9092".into(), group: "flume".into(), undo };
        assert_eq!(Journal::parse(frozen.as_bytes()).unwrap(), journal);
        assert_eq!(journal.to_bytes(), frozen.as_bytes());
        let newer = frozen.replace("\"version\":1", "\"version\":2");
        assert!(Journal::parse(newer.as_bytes()).unwrap_err().to_string().contains("newer"));
    }
}
