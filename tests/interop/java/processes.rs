//! Finds an agent's child JVM.

use std::fs;

use rustix::process::{Pid, kill_process};

use crate::support::*;

/// The id of the agent's JVM, if it has one that is alive.
pub fn child_jvm(agent: &Process) -> Option<u32> {
    let entries = fs::read_dir("/proc").unwrap().flatten();
    let mut ids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    ids.find(|&id| parent_of_jvm(id) == Some(agent.pid()))
}

/// Waits until the agent has a JVM, and gives its id.
#[track_caller]
pub fn expect_jvm(agent: &Process) -> u32 {
    wait_for(|| child_jvm(agent).ok_or_else(|| "the agent has no JVM".to_owned()))
}

/// Kills the agent's JVM as `kill -9` does, and waits until it is dead.
#[track_caller]
pub fn kill_jvm(agent: &Process) {
    let id = expect_jvm(agent);
    kill_process(Pid::from_raw(id as i32).unwrap(), Signal::KILL).unwrap();
    wait_until("the JVM is dead", || !is_live_jvm(id));
}

pub fn is_live_jvm(id: u32) -> bool {
    parent_of_jvm(id).is_some()
}

/// None for another program, and for a JVM that has ended but is not yet waited for.
fn parent_of_jvm(id: u32) -> Option<u32> {
    let stat = fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
    let mut fields = stat.strip_prefix(&format!("{id} (java) "))?.split(' ');
    fields.next().filter(|&state| state != "Z")?;
    fields.next()?.parse().ok()
}
