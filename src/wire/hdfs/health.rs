//! What is known about the nodes of one cluster. It outlives files and connections.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::proto::Node;
use crate::text;

/// A node that is wanted back early first rests for this many times as long as its failure took.
const REST_FACTOR: u32 = 20;
/// A failure that took less than this is cheap to meet again, and needs no rest.
const QUICK_FAILURE: Duration = Duration::from_secs(1);

pub struct Health {
    active_name_node: Mutex<Option<String>>,
    /// By address.
    failed: Mutex<HashMap<String, FailedNode>>,
    warn: Box<dyn Fn(&str) + Send + Sync>,
}

struct FailedNode {
    node: Node,
    at: Instant,
    wait: Wait,
    excluded_for: Duration,
}

/// How long a node kept us waiting before it failed.
#[derive(Clone, Copy)]
pub struct Wait {
    pub length: Duration,
    pub is_silence: bool,
}

/// Which DataNodes are to be left out, besides those that have failed in the work at hand.
#[derive(Clone, Copy)]
pub enum Exclude {
    All,
    /// Those that it is too soon to try again, even when replicas are scarce.
    Resting,
    NoOthers,
}

impl Health {
    pub fn new(warn: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { active_name_node: Mutex::default(), failed: Mutex::default(), warn: Box::new(warn) }
    }

    pub(super) fn active_name_node(&self) -> Option<String> {
        self.active_name_node.lock().clone()
    }

    pub(super) fn name_node_answered(&self, address: &str) {
        let earlier = self.active_name_node.lock().replace(address.to_owned());
        if let Some(earlier) = earlier.filter(|earlier| earlier != address) {
            (self.warn)(&format!("fails over from the NameNode {earlier} to {address}"));
        }
    }

    pub(super) fn exclude(&self, node: &Node, cause: &str, wait: Wait, excluded_for: Duration) {
        let address = node.id.address();
        let failed = FailedNode { node: node.clone(), at: Instant::now(), wait, excluded_for };
        if self.failed.lock().insert(address.clone(), failed).is_none() {
            (self.warn)(&format!(
                "leaves out the DataNode {address} for {}: {cause}",
                text::duration(excluded_for)
            ));
        }
    }

    /// For a node that has joined a pipeline which was begun at `since`.
    pub(super) fn readmit(&self, node: &Node, since: Instant) {
        let address = node.id.address();
        self.failed.lock().retain(|other, failed| *other != address || failed.at > since);
    }

    /// `started` is when the work at hand began.
    pub(super) fn excluded(&self, which: Exclude, started: Instant) -> Vec<Node> {
        let mut failed = self.failed.lock();
        failed.retain(|_, failed| failed.at >= started || failed.at.elapsed() < failed.excluded_for);
        let is_meant = |failed: &&FailedNode| match which {
            _ if failed.at >= started => true,
            Exclude::All => true,
            Exclude::Resting => {
                failed.wait.length >= QUICK_FAILURE && failed.at.elapsed() < failed.wait.length * REST_FACTOR
            }
            Exclude::NoOthers => false,
        };
        failed.values().filter(is_meant).map(|failed| failed.node.clone()).collect()
    }

    /// Lets the other open files skip the wait that one of them has had.
    pub(super) fn fell_silent(&self, node: &Node, since: Instant) -> bool {
        let failed = self.failed.lock();
        failed.get(&node.id.address()).is_some_and(|failed| failed.wait.is_silence && failed.at > since)
    }
}
