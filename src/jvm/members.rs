//! The instances in one JVM, as far as showing their hangs needs them.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::fault::Fault;
use crate::status::{FaultHandle, Hang, Probe};

pub struct Members {
    started_at: Timestamp,
    by_instance: Mutex<HashMap<u32, Member>>,
}

struct Member {
    probe: Arc<Probe>,
    class: String,
    fault: FaultHandle,
    hang: Option<Hang>,
}

/// What keeps one instance from working.
pub struct Trouble {
    /// The fault is raised anew when this changes. The cause also changes as a thread moves about.
    pub is_interrupted: bool,
    pub cause: String,
    pub stack: Vec<String>,
}

impl Members {
    pub fn new() -> Self {
        Self { started_at: Timestamp::now(), by_instance: Mutex::default() }
    }

    pub fn add(&self, instance: u32, probe: &Arc<Probe>, class: &str) {
        let member =
            Member { probe: probe.clone(), class: class.to_owned(), fault: probe.fault_handle(), hang: None };
        self.by_instance.lock().insert(instance, member);
    }

    pub fn remove(&self, instance: u32) {
        self.by_instance.lock().remove(&instance);
    }

    pub fn is_empty(&self) -> bool {
        self.by_instance.lock().is_empty()
    }

    /// Withdraws their faults, which the cause of the JVM's end replaces.
    pub fn clear(&self) {
        self.by_instance.lock().clear();
    }

    /// Raises and clears the fault of each instance. Tells which were raised.
    pub fn show(&self, trouble_of: impl Fn(u32) -> Option<Trouble>) -> Vec<u32> {
        let mut raised = Vec::new();
        for (&instance, member) in self.by_instance.lock().iter_mut() {
            let Some(Trouble { is_interrupted, cause, stack }) = trouble_of(instance) else {
                member.hang = None;
                member.fault.clear();
                continue;
            };
            match &mut member.hang {
                Some(hang) if hang.is_interrupted == is_interrupted => hang.stack = stack,
                _ => {
                    let fault = Fault::new("run", &member.class, cause).masked();
                    member.fault.raise(fault.clone());
                    member.hang = Some(Hang { fault, is_interrupted, stack });
                    raised.push(instance);
                }
            }
        }
        raised
    }

    pub fn hang_of(&self, probe: &Arc<Probe>) -> Option<Hang> {
        let members = self.by_instance.lock();
        members
            .values()
            .filter(|member| Arc::ptr_eq(&member.probe, probe))
            .find_map(|member| member.hang.clone())
    }

    /// Whether a component has moved events in this JVM's time.
    pub fn have_worked(&self) -> bool {
        self.by_instance
            .lock()
            .values()
            .any(|member| member.probe.read().last_success > Some(self.started_at))
    }
}
