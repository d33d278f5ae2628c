//! Rules for a component whose Java class hangs, or whose JVM is down.

use std::time::Duration;

use super::{Diagnosis, Health};
use crate::status::{FaultRecord, Kind, Phase, Reading, Snapshot};
use crate::text;

/// A JVM with Hadoop's jars takes seconds to start, and a class that hangs has a fault well before this.
const USUAL_START: Duration = Duration::from_secs(30);

pub fn is_starting(snapshot: &Snapshot, sink: &Reading) -> bool {
    sink.java.is_some() && sink.phase == Phase::Connecting && snapshot.age(sink.phase_since) < USUAL_START
}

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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fault::Fault;
    use crate::status::verdict::judge;
    use crate::status::{Hang, JavaReading, JvmStatus, Verdict};
    use crate::testing::{ago, flowing_snapshot, standing};

    #[test]
    fn a_java_sink_gets_time_to_start_and_its_hang_is_not_blamed_on_a_peer() {
        let mut snapshot = Snapshot { jvm: Some(JvmStatus::default()), ..flowing_snapshot() };
        let sink = &mut snapshot.sinks[0].reading;
        sink.java = Some(JavaReading::default());
        sink.phase = Phase::Connecting;
        sink.phase_since = ago(12);
        assert!(judge(&snapshot, &Verdict::default()).diagnoses.iter().all(|found| found.component != "k1"));

        let fault = Fault::new("run", "a.Sink", "process has hung");
        let hang = Hang { fault: fault.clone(), is_interrupted: false, stack: Vec::new() };
        let sink = &mut snapshot.sinks[0].reading;
        sink.phase = Phase::Writing;
        sink.faults = vec![standing(fault, 1), standing(Fault::new("do", "more", "later"), 1)];
        sink.java = Some(JavaReading { hang: Some(hang), ..JavaReading::default() });
        let worst = judge(&snapshot, &Verdict::default()).diagnoses.remove(0);
        assert_eq!(
            (worst.health, &*worst.cause),
            (Health::Stalled, "k1 cannot run a.Sink: process has hung")
        );
    }
}
