//! What the state directory remembers of the topics that a component was last given.
//!
//! The group's offsets cannot say that it has started: a topic that does not exist has none, and the
//! brokers drop them when a topic is deleted or the group has long been away.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::topics::Topics;
use crate::fault::{Fault, FaultContext};
use crate::files;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct TopicsFile {
    version: u32,
    cluster: String,
    group: String,
    topics: Topics,
    /// The topics that already existed when they were first given, until the group has started on them.
    unstarted: BTreeSet<String>,
}

pub struct History {
    path: PathBuf,
    file: Option<TopicsFile>,
    is_saved: bool,
    /// Nothing is known of what the group read before this run.
    pub is_new: bool,
}

impl History {
    /// A damaged file counts as absent.
    pub fn load(path: PathBuf) -> Result<Self, Fault> {
        let stored = files::read_versioned(&path, VERSION).context("read", path.display())?;
        let warn = |damage| tracing::warn!("{} is damaged ({damage}), and is ignored", path.display());
        let file = stored.and_then(|stored| stored.map_err(warn).ok());
        Ok(Self { path, file, is_saved: true, is_new: false })
    }

    /// Notes the topics that are read from now on, of which `existing` are there already.
    pub fn subscribe<'a>(
        &mut self,
        cluster: &str,
        group: &str,
        topics: &Topics,
        existing: impl IntoIterator<Item = &'a String>,
    ) {
        let earlier = self.file.take().filter(|file| file.cluster == cluster && file.group == group);
        self.is_new |= earlier.is_none();
        let is_unstarted = |topic: &&String| {
            earlier
                .as_ref()
                .is_none_or(|file| !file.topics.includes(topic) || file.unstarted.contains(*topic))
        };
        let unstarted: BTreeSet<_> = existing.into_iter().filter(is_unstarted).cloned().collect();
        self.is_saved &= earlier
            .is_some_and(|file| file.topics.checksum() == topics.checksum() && file.unstarted == unstarted);
        self.file = Some(TopicsFile {
            version: VERSION,
            cluster: cluster.to_owned(),
            group: group.to_owned(),
            topics: topics.clone(),
            unstarted,
        });
    }

    pub fn unstarted(&self) -> BTreeSet<String> {
        self.file.as_ref().map(|file| file.unstarted.clone()).unwrap_or_default()
    }

    pub fn mark_started(&mut self) {
        self.is_new = false;
        if let Some(file) = &mut self.file {
            self.is_saved &= file.unstarted.is_empty();
            file.unstarted.clear();
        }
    }

    /// Writes only if something has changed.
    pub fn save(&mut self) -> Result<(), Fault> {
        if !self.is_saved {
            files::replace_json(&self.path, &self.file).context("write", self.path.display())?;
            self.is_saved = true;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLUSTER: &str = "AAAAAAAAAAAAAAAAAAAAAw";

    #[test]
    fn the_frozen_file_tells_which_topics_are_new_to_the_group() {
        let names = ["logs-new", "logs-old", "other"].map(String::from);
        let cases = [(CLUSTER, "flume", &names[1..]), ("mirror", "flume", &names), (CLUSTER, "b", &names)];
        for (cluster, group, unstarted) in cases {
            let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/frozen/kafka-topics-v1.json");
            let mut history = History::load(path.into()).unwrap();
            history.subscribe(cluster, group, &Topics::Named(names.to_vec()), &names);
            assert_eq!(Vec::from_iter(history.unstarted()), unstarted);
        }
    }
}
