//! The agent's copy of the events that a Java interceptor keeps for a later call.

use std::sync::{Arc, Weak};

use crate::dirty::DirtyEvent;
use crate::event::Batch;
use crate::jvm::Instance;
use crate::status::Probe;

#[derive(Default)]
pub struct HeldEvents {
    events: Batch,
    holder: Weak<Instance>,
    abandoned: Vec<Abandoned>,
}

/// Held events that the class will never return.
struct Abandoned {
    events: Batch,
    when: &'static str,
}

impl HeldEvents {
    /// Takes what an instance reports after a call: what it holds, and what a throw has made it drop.
    pub fn update(&mut self, instance: &Arc<Instance>, held: Batch, dropped: Batch) {
        if self.holder.as_ptr() != Arc::as_ptr(instance) {
            self.abandon("the JVM ended");
            self.holder = Arc::downgrade(instance);
        }
        self.events = dropped;
        self.abandon("it threw on another event");
        self.events = held;
    }

    pub fn abandon(&mut self, when: &'static str) {
        if !self.events.is_empty() {
            self.abandoned.push(Abandoned { events: std::mem::take(&mut self.events), when });
        }
    }

    pub fn take_abandoned(&mut self, interceptor: &str, source: &Probe) -> Vec<DirtyEvent> {
        let mut dirty = Vec::new();
        for Abandoned { events, when } in self.abandoned.drain(..) {
            let reason = format!("the interceptor {interceptor} still held it when {when}");
            dirty.extend(events.iter().map(|event| DirtyEvent::new(source, event, reason.clone())));
        }
        dirty
    }
}
