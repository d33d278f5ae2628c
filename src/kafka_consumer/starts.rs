//! Where the partitions of an assignment are read from.
//!
//! `latest` is for the group's first start on a topic that is there already. The ends of all its
//! partitions are then committed together, whoever holds them. So a partition that has no offset
//! afterwards has appeared since, or could not be asked, and is read from its beginning.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::error::KafkaError;

use super::client::{Key, Offsets};
use super::connection::{Committed, Connection, Layout, is_overtaken};
use super::label::Numbering;
use super::migration::Migration;
use super::partitions::{Start, Starts};
use super::shared::Shared;
use crate::fault::Fault;
use crate::retry::Backoff;
use crate::text::counted;
use crate::wire::kafka::ClientSettings;
use crate::wire::kafka::broker_health::describe;

/// How long a first start tries a leader that fails. The cluster needs 9 seconds to replace a dead one.
const FIRST_START_TIMEOUT: Duration = Duration::from_secs(15);

pub struct Finder<'a> {
    pub shared: &'a Shared,
    pub connection: &'a Connection,
    pub settings: &'a ClientSettings,
}

impl Finder<'_> {
    /// Returns `None` if the group has moved on before its first start was committed.
    pub fn find(&self, keys: &[Key]) -> Result<Option<Starts>, Fault> {
        let policy = self.settings.get("auto.offset.reset");
        let mut unstarted = self.shared.history.lock().unstarted();
        // Under `none`, a group starts on a topic only once it has offsets.
        if policy == "error" {
            unstarted.extend(keys.iter().map(|key| key.topic.clone()));
        }
        let migration = Migration::find(self.shared, self.connection, self.settings, &unstarted)?;
        let unstarted = &unstarted - &migration.topics;
        let starts_at_ends = policy == "latest" && !unstarted.is_empty();
        let started = if starts_at_ends { self.start_at_ends(&unstarted) } else { Ok(()) };
        match started.and_then(|()| migration.commit(self.shared, self.connection)) {
            Err(error) if is_overtaken(&error) => return Ok(None),
            started => started.map_err(|error| self.fault(&error))?,
        }
        self.shared.update_history(|history| history.mark_started());

        let inputs = self.shared.partitions.all();
        let names = keys.iter().chain(inputs.iter().map(|input| &input.key)).map(|key| key.topic.clone());
        let layout = self.connection.layout(&names.collect()).map_err(|error| self.fault(&error))?;
        self.shared.forget_deleted(&inputs, &layout);
        let mut starts = Starts::new();
        for (key, committed) in self.connection.committed(keys).map_err(|error| self.fault(&error))? {
            if let Some(start) = self.resume(&layout, &key, committed) {
                starts.insert(key, start);
            }
        }

        let new: Vec<_> = keys.iter().filter(|key| !starts.contains_key(key)).cloned().collect();
        if let Some(first) = new.first().filter(|_| policy == "error") {
            let cause = format!("it has no offset for {first}, and `auto.offset.reset` is none");
            return Err(Fault::new("read for", &self.shared.group, cause));
        }
        let beginnings = self.connection.look_up(&layout, &new, Offset::Beginning).offsets;
        for key in new {
            let start = Start {
                offset: beginnings.get(&key).copied(),
                topic_id: layout.topic_id(&key.topic).cloned(),
                ..Start::default()
            };
            starts.insert(key, start);
        }
        Ok(Some(starts))
    }

    /// Returns `None` for an offset in an earlier topic of the same name.
    fn resume(&self, layout: &Layout, key: &Key, Committed { offset, label }: Committed) -> Option<Start> {
        let labelled_id = label.as_ref().and_then(|label| label.topic_id.as_ref());
        let topic_id = layout.topic_id(&key.topic).or(labelled_id).cloned();
        if labelled_id.is_some() && labelled_id != topic_id.as_ref() {
            return None;
        }
        let reading = label.as_ref().and_then(|label| label.reading);
        let is_labelled = label == Some(self.connection.label(topic_id.clone()).with_reading(reading));
        Some(Start { offset: Some(offset), topic_id, reading, is_committed: true, is_labelled })
    }

    /// Commits the ends of those of these topics that no other member has started on.
    fn start_at_ends(&self, unstarted: &BTreeSet<String>) -> Result<(), KafkaError> {
        let layout = self.connection.layout(&self.connection.list_topics()?.into_keys().collect())?;
        let all = layout.partitions();
        let without_start = || {
            let committed = self.connection.committed(&all)?;
            let mut keys = if self.has_started_on_all(&committed) { Vec::new() } else { all.clone() };
            let started: BTreeSet<_> = committed.keys().map(|key| &key.topic).collect();
            keys.retain(|key| unstarted.contains(&key.topic) && !started.contains(&key.topic));
            Ok::<_, KafkaError>(keys)
        };
        let keys = without_start()?;
        if keys.is_empty() {
            return Ok(());
        }
        let mut ends = self.ends(&layout, keys)?;
        // Another member may have started meanwhile, and later ends would skip what it has yet to deliver.
        let keys = without_start()?;
        ends.retain(|key, _| keys.binary_search(key).is_ok());
        if !ends.is_empty() {
            self.connection
                .commit(&ends, |key| Numbering::with_new_reading(layout.topic_id(&key.topic).cloned()))?;
        }
        if let Some(first) = keys.iter().find(|key| !ends.contains_key(key)) {
            let count = counted((keys.len() - ends.len()) as u64, "partition");
            self.shared.probe.warn(&format!(
                "cannot find the end of {count}, such as {first}, and will read from the beginning there"
            ));
        }
        Ok(())
    }

    /// Whether the group's offsets show that it has read with this very list or pattern. Those of other
    /// clients do not say, so with no history of our own we take it that it has, which skips nothing.
    fn has_started_on_all(&self, committed: &BTreeMap<Key, Committed>) -> bool {
        let labels: Vec<_> = committed.values().filter_map(|one| one.label.as_ref()).collect();
        if labels.is_empty() {
            return !committed.is_empty() && self.shared.history.lock().is_new;
        }
        let topics = self.connection.topics.checksum();
        labels.iter().any(|label| label.topics == topics)
    }

    /// Leaves out the partitions that have no leader, or one that goes on failing.
    fn ends(&self, layout: &Layout, mut keys: Vec<Key>) -> Result<Offsets, KafkaError> {
        let began = Instant::now();
        let mut backoff = Backoff::default();
        let mut ends = self.connection.look_up(layout, &keys, Offset::End).offsets;
        keys.retain(|key| !ends.contains_key(key) && layout.leader(key).is_some());
        while !keys.is_empty() && began.elapsed() < FIRST_START_TIMEOUT && self.shared.state.lock().is_wanted
        {
            std::thread::sleep(backoff.next_delay());
            let layout = self.connection.layout(&keys.iter().map(|key| key.topic.clone()).collect())?;
            ends.extend(self.connection.look_up(&layout, &keys, Offset::End).offsets);
            keys.retain(|key| !ends.contains_key(key) && layout.leader(key).is_some());
        }
        Ok(ends)
    }

    fn fault(&self, error: &KafkaError) -> Fault {
        Fault::new("find the offsets of", &self.shared.group, describe(error))
    }
}
