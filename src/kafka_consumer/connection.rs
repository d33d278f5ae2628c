//! The questions that are put to the brokers. A partition that cannot answer holds up no other.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};

use super::client::{CALL_TIMEOUT, Client, Key, Offsets, list, offsets_in};
use super::label::{Label, Numbering};
use super::topics::Topics;
use crate::sys::kafka::describe_topics;
use crate::wire::kafka::broker_health::describe;

/// How long the broker that answered last may take, before another is sought.
const FIRST_TRY_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Connection {
    pub client: Client,
    /// Empty if the cluster has none.
    pub cluster_id: String,
    pub topics: Topics,
    /// How long an answer may queue behind a fetch that waits for records.
    fetch_wait: Duration,
    /// The broker that last listed the topics.
    broker: AtomicI32,
}

/// The number of partitions, by topic.
pub type Listing = BTreeMap<String, usize>;

/// Some topics, as a broker has described them.
#[derive(Default)]
pub struct Layout {
    pub topics: BTreeMap<String, Topic>,
    /// The topics that do not exist. One that may not be seen is in neither list.
    pub missing: BTreeSet<String>,
}

pub struct Topic {
    pub id: Option<String>,
    /// By partition.
    leaders: BTreeMap<i32, Option<i32>>,
}

impl Layout {
    pub fn topic_id(&self, topic: &str) -> Option<&String> {
        self.topics.get(topic)?.id.as_ref()
    }

    pub fn leader(&self, key: &Key) -> Option<i32> {
        *self.topics.get(&key.topic)?.leaders.get(&key.partition)?
    }

    pub fn partitions(&self) -> Vec<Key> {
        let topics = self.topics.iter();
        topics.flat_map(|(name, topic)| topic.leaders.keys().map(|number| Key::new(name, *number))).collect()
    }

    pub fn listing(&self) -> Listing {
        self.topics.iter().map(|(name, topic)| (name.clone(), topic.leaders.len())).collect()
    }
}

/// What partitions have answered.
#[derive(Default)]
pub struct Answers {
    /// Asked for a time, it lacks a partition with nothing from then on.
    pub offsets: Offsets,
    /// Why the others have not.
    pub failures: BTreeMap<Key, String>,
}

pub struct Committed {
    pub offset: i64,
    /// Only one that was written on this cluster.
    pub label: Option<Label>,
}

impl Connection {
    /// The client must have reached a broker.
    pub fn new(client: Client, topics: Topics, fetch_wait: Duration) -> Self {
        let cluster_id = client.client().fetch_cluster_id(FIRST_TRY_TIMEOUT).unwrap_or_default();
        Self { client, cluster_id, topics, fetch_wait, broker: AtomicI32::new(0) }
    }

    fn time_limit(&self) -> Duration {
        CALL_TIMEOUT + self.fetch_wait
    }

    /// Those of the component's topics that exist. librdkafka sees the answer too, and joins the group
    /// again if topics or partitions have come or gone.
    pub fn list_topics(&self) -> KafkaResult<Listing> {
        let metadata = self.client.fetch_metadata(None, self.time_limit())?;
        // A connection to one of the configured addresses has no broker's id.
        let mut brokers = metadata.brokers().iter().map(|broker| broker.id());
        let answering = brokers.clone().find(|id| *id == metadata.orig_broker_id());
        self.broker.store(answering.or_else(|| brokers.next()).unwrap_or(0), Relaxed);
        let mut listing = Listing::new();
        for topic in metadata.topics() {
            if self.topics.includes(topic.name()) && topic.error().is_none() && !topic.partitions().is_empty()
            {
                listing.insert(topic.name().to_owned(), topic.partitions().len());
            }
        }
        Ok(listing)
    }

    pub fn layout(&self, names: &BTreeSet<String>) -> KafkaResult<Layout> {
        let mut layout = Layout::default();
        if names.is_empty() {
            return Ok(layout);
        }
        let ask = |time_limit| {
            let names = names.iter().map(String::as_str);
            describe_topics(self.client.client(), self.broker.load(Relaxed), names, time_limit)
        };
        let descriptions = ask(FIRST_TRY_TIMEOUT + self.fetch_wait).or_else(|_| {
            self.list_topics()?;
            ask(self.time_limit()).map_err(KafkaError::MetadataFetch)
        })?;
        for topic in descriptions {
            if topic.error == Some(Code::UnknownTopicOrPartition) {
                layout.missing.insert(topic.name);
            } else if !topic.leaders.is_empty() {
                let id = (topic.id != 0).then(|| format!("{:032x}", topic.id));
                layout.topics.insert(topic.name, Topic { id, leaders: topic.leaders.into_iter().collect() });
            }
        }
        Ok(layout)
    }

    /// The offsets at the beginning, at the end or at a time. librdkafka fails a whole call if one broker
    /// does, so each leader has a call of its own.
    pub fn look_up(&self, layout: &Layout, keys: &[Key], place: Offset) -> Answers {
        let mut by_leader = BTreeMap::<_, Vec<_>>::new();
        for key in keys {
            by_leader.entry(layout.leader(key)).or_default().push(key);
        }
        let mut answers = Answers::default();
        for key in by_leader.remove(&None).unwrap_or_default() {
            answers.failures.insert(key.clone(), "it has no leader".into());
        }
        std::thread::scope(|scope| {
            let mut calls = Vec::new();
            for (leader, keys) in &by_leader {
                let asked = list(keys.iter().map(|key| (*key, place)));
                let call = scope.spawn(move || self.client.offsets_for_times(asked, self.time_limit()));
                calls.push((leader.unwrap_or_default(), keys, call));
            }
            for (leader, keys, call) in calls {
                let found = call.join().unwrap_or(Err(KafkaError::Canceled));
                for &key in keys {
                    if let Err(error) = outcome_for(key, &found) {
                        let cause = format!("its leader, broker {leader}, fails: {}", describe(&error));
                        answers.failures.insert(key.clone(), cause);
                    }
                }
                answers.offsets.extend(found.iter().flat_map(offsets_in));
            }
        });
        answers
    }

    /// The group's offsets, for those of the partitions that have one.
    pub fn committed(&self, keys: &[Key]) -> KafkaResult<BTreeMap<Key, Committed>> {
        let mut committed = BTreeMap::new();
        if keys.is_empty() {
            return Ok(committed);
        }
        let asked = list(keys.iter().map(|key| (key, Offset::Invalid)));
        for one in self.client.committed_offsets(asked, CALL_TIMEOUT)?.elements() {
            one.error()?;
            if let Offset::Offset(offset) = one.offset() {
                let label = Label::of(&one).filter(|label| label.cluster == self.cluster_id);
                committed.insert(Key::new(one.topic(), one.partition()), Committed { offset, label });
            }
        }
        Ok(committed)
    }

    pub fn label(&self, topic_id: Option<String>) -> Label {
        Label::new(&self.cluster_id, topic_id, self.topics.checksum())
    }

    /// Waits for the answer.
    pub fn commit(&self, offsets: &Offsets, numbering: impl Fn(&Key) -> Numbering) -> KafkaResult<()> {
        let mut list = TopicPartitionList::new();
        for (key, offset) in offsets {
            let mut element = list.add_partition(&key.topic, key.partition);
            element.set_offset(Offset::Offset(*offset))?;
            let Numbering { topic_id, reading } = numbering(key);
            element.set_metadata(self.label(topic_id).with_reading(Some(reading)).text());
        }
        self.client.commit(&list, CommitMode::Sync)
    }
}

fn outcome_for(key: &Key, found: &KafkaResult<TopicPartitionList>) -> KafkaResult<()> {
    let found = found.as_ref().map_err(Clone::clone)?;
    found.find_partition(&key.topic, key.partition).map_or(Ok(()), |one| one.error())
}

/// Whether a commit failed only because the group or its topics have changed, so that a rebalance follows.
pub fn is_overtaken(error: &KafkaError) -> bool {
    matches!(
        error,
        KafkaError::ConsumerCommit(
            Code::RebalanceInProgress
                | Code::IllegalGeneration
                | Code::UnknownMemberId
                | Code::AssignmentLost
                | Code::UnknownTopicOrPartition
        )
    )
}
