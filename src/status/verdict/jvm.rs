//! Rules for a component whose Java class hangs, or whose JVM is down.

use std::time::Duration;

use super::{Diagnosis, Health};
use crate::status::{FaultRecord, Kind, Reading, Snapshot};
use crate::text;

/// The fault that tells of it.
pub fn fault_of<'a>(snapshot: &Snapshot, reading: &'a Reading) -> Option<&'a FaultRecord> {
    if let Some(hang) = &reading.java.as_ref()?.hang {
        return reading.faults.iter().find(|record| record.fault == hang.fault);
    }
    let jvm = snapshot.jvm.as_ref()?;
    let is_down = jvm.process.is_none() && jvm.last_end.is_some();
    reading.faults.iter().max_by_key(|record| record.last_seen).filter(|_| is_down)
}

pub fn jvm_trouble(snapshot: &Snapshot, kind: Kind, reading: &Reading) -> Option<Diagnosis> {
    let record = fault_of(snapshot, reading)?;
    let limit = text::duration(Duration::from_secs(snapshot.jvm.as_ref()?.hang_limit_seconds));
    let next_step = match reading.hang() {
        None => "The JVM is started again by itself. Flows without Java go on.".to_owned(),
        Some(hang) if hang.stack.is_empty() || hang.is_interrupted => {
            "If that lasts, the JVM is killed and started again.".to_owned()
        }
        Some(_) => format!("Its detail has the Java stack. The call is interrupted after {limit}."),
    };
    Some(Diagnosis { next_step, ..Diagnosis::of_fault(Health::Stalled, kind, &reading.name, record) })
}
