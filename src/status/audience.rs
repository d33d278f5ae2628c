//! Snapshots for readers who need less than the owner's console, or may see less.

use super::{Reading, Snapshot};

/// The types of component whose target says which agent sends to which.
const TIER_TYPES: [&str; 4] = ["avro", "thrift", "kafka", "datahub"];

impl Snapshot {
    /// Enough for one row among many agents.
    pub fn brief(mut self) -> Self {
        self.timeline.clear();
        self.drills.clear();
        for source in &mut self.sources {
            source.positions.clear();
            source.tables.clear();
        }
        for log in self.channels.iter_mut().filter_map(|channel| channel.shared.as_mut()) {
            log.positions.clear();
        }
        for reading in self.readings_mut() {
            reading.settings = Default::default();
            reading.last_fault = None;
            reading.last_incident = None;
            if let Some(hang) = reading.java.as_mut().and_then(|java| java.hang.as_mut()) {
                hang.stack.clear();
            }
        }
        if let Some(jvm) = &mut self.jvm {
            jvm.beans = Default::default();
        }
        self
    }

    /// For someone who is not the owner: no settings, and nothing that quotes an event.
    pub fn for_watch_group(mut self) -> Self {
        self.read_only = true;
        self.verdict = self.verdict.without_details();
        for fault in self.state_dir_fault.iter_mut().chain(&mut self.alert_faults) {
            fault.detail = None;
        }
        for reading in self.readings_mut() {
            reading.settings = Default::default();
            let Reading { faults, last_fault, last_incident, last_loss, .. } = reading;
            for record in faults.iter_mut().chain(last_fault).chain(last_incident).chain(last_loss) {
                record.fault.detail = None;
            }
        }
        self
    }

    /// For anyone who can reach the monitoring port. Paths and commands are left out too.
    pub fn for_monitoring_port(self) -> Self {
        let mut public = self.brief().for_watch_group();
        public.addresses.clear();
        public.credentials.clear();
        public.dirty.disk.path.clear();
        for disk in public.channels.iter_mut().flat_map(|channel| &mut channel.disks) {
            disk.path.clear();
        }
        for reading in public.readings_mut() {
            if !TIER_TYPES.contains(&reading.type_name.as_str()) {
                reading.target.clear();
            }
        }
        public
    }

    fn readings_mut(&mut self) -> impl Iterator<Item = &mut Reading> {
        self.components_mut().map(|(_, reading)| reading)
    }
}

#[cfg(test)]
mod tests {
    use crate::status::{Position, SharedLog};
    use crate::testing::flowing_snapshot;

    #[test]
    fn the_monitoring_port_has_no_position_of_a_source_or_a_channel() {
        let mut snapshot = flowing_snapshot();
        let positions = vec![Position { input: "private".into(), ..Position::default() }];
        snapshot.sources[0].positions = positions.clone();
        snapshot.channels[0].shared = Some(SharedLog { lag: None, positions });
        assert!(!serde_json::to_string(&snapshot.for_monitoring_port()).unwrap().contains("private"));
    }
}
