//! The projects and their topics, within a budget of memory.

use std::collections::BTreeMap;

use super::resource::{About, add, checked_name, denied};
use super::topic::Topic;
use crate::wire::datahub::{Refusal, code};

const MAX_PROJECTS: usize = 50;
const MAX_TOPICS: usize = 500;

pub struct Project {
    pub about: About,
    pub topics: BTreeMap<String, Topic>,
}

/// Names ignore letter case, and are kept in lower case.
pub struct Store {
    projects: BTreeMap<String, Project>,
    max_bytes: usize,
}

impl Store {
    pub fn new(max_bytes: usize) -> Self {
        Self { projects: BTreeMap::new(), max_bytes }
    }

    pub fn project_names(&self) -> Vec<&String> {
        self.projects.keys().collect()
    }

    pub fn project(&mut self, name: &str) -> Result<&mut Project, Refusal> {
        (self.projects.get_mut(&name.to_ascii_lowercase()))
            .ok_or_else(|| Refusal::new(code::NO_SUCH_PROJECT, "There is no such project."))
    }

    pub fn topic(&mut self, project: &str, name: &str) -> Result<&mut Topic, Refusal> {
        (self.project(project)?.topics.get_mut(&name.to_ascii_lowercase()))
            .ok_or_else(|| Refusal::new(code::NO_SUCH_TOPIC, "There is no such topic."))
    }

    pub fn topics(&mut self) -> impl Iterator<Item = &mut Topic> {
        self.projects.values_mut().flat_map(|project| project.topics.values_mut())
    }

    pub fn create_project(&mut self, name: &str, comment: String) -> Result<(), Refusal> {
        let project = Project { about: About::new(comment), topics: BTreeMap::new() };
        add(&mut self.projects, checked_name(name, 3..=32)?, project, MAX_PROJECTS, "Project")
    }

    pub fn create_topic(&mut self, project: &str, name: &str, topic: Topic) -> Result<(), Refusal> {
        add(&mut self.project(project)?.topics, checked_name(name, 1..=128)?, topic, MAX_TOPICS, "Topic")
    }

    pub fn delete_project(&mut self, name: &str) -> Result<(), Refusal> {
        if !self.project(name)?.topics.is_empty() {
            return Err(denied("The project still has topics."));
        }
        self.projects.remove(&name.to_ascii_lowercase());
        Ok(())
    }

    pub fn delete_topic(&mut self, project: &str, name: &str) -> Result<(), Refusal> {
        self.topic(project, name)?;
        self.project(project)?.topics.remove(&name.to_ascii_lowercase());
        Ok(())
    }

    /// Drops the oldest records until the rest fit, as the service does when their days are over.
    pub fn expire(&mut self) {
        let max_bytes = self.max_bytes;
        let mut shards: Vec<_> =
            self.topics().flat_map(|topic| &mut topic.shards).filter(|shard| shard.bytes() > 0).collect();
        let mut bytes: usize = shards.iter().map(|shard| shard.bytes()).sum();
        while bytes > max_bytes
            && let Some(shard) =
                shards.iter_mut().filter(|shard| shard.bytes() > 0).min_by_key(|shard| shard.oldest_time())
        {
            bytes -= shard.drop_oldest();
        }
    }
}
