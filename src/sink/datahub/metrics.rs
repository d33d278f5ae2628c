//! The metrics to which the plug-in gave other meanings than Flume's sinks do.

use crate::status::Probe;

#[derive(Default)]
pub struct PluginMetrics {
    /// Rows that became records.
    pub attempted: u64,
    /// Batches that were stored at the first try.
    pub complete: u64,
    /// Batches in which a record or a request failed.
    pub failed: u64,
    /// Timeouts that passed without a batch.
    pub empty: u64,
}

impl PluginMetrics {
    pub fn add_to(self, probe: &Probe) {
        let counts = [
            ("EventDrainAttemptCount", self.attempted),
            ("BatchCompleteCount", self.complete),
            ("BatchUnderflowCount", self.failed),
            ("BatchEmptyCount", self.empty),
        ];
        probe.count(|counters| {
            for (key, count) in counts {
                *counters.plugin_metrics.entry(key.to_owned()).or_default() += count;
            }
        });
    }
}
