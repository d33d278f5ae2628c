//! A snapshot in Prometheus's text format. A figure that is unknown has no sample.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::status::{ChannelStatus, Counters, EventAges, Health, Lag, Latency, Phase, Reading, Snapshot};
use crate::text::printable;

/// A name that ends in `_total` is a counter, and any other a gauge.
type Column<T> = (&'static str, &'static str, fn(&T) -> u64);
/// Labels, and what they stand for.
type Row<'a, T> = (String, &'a T);

const SOURCES: &[Column<Counters>] = &[
    ("source_received_events_total", "Events read or received.", |c| c.received),
    ("source_accepted_events_total", "Events put into channels.", |c| c.accepted),
    ("source_dropped_events_total", "Events that an optional channel had no room for.", |c| c.dropped),
    ("source_lost_datagrams_total", "Input that was lost: datagrams, lines or expired records.", |c| c.lost),
    ("source_filtered_events_total", "Events that were left out on purpose.", |c| c.filtered),
    ("source_unrouted_events_total", "Events that matched no mapping.", |c| c.unrouted),
    ("source_refused_puts_total", "Calls that were refused for want of room.", |c| c.puts_refused),
];

const CHANNELS: &[Column<ChannelStatus>] = &[
    ("channel_accepted_events_total", "Events stored.", |c| c.accounts.accepted),
    ("channel_recovered_events_total", "Events found on disk at the start, or read from Kafka.", |c| {
        c.accounts.recovered
    }),
    ("channel_delivered_events_total", "Events that left, delivered.", |c| c.accounts.delivered),
    ("channel_dirty_events_total", "Events that left for the dirty log.", |c| c.accounts.dirty),
    ("channel_lost_events_total", "Events lost to damage on disk, or gone from Kafka unread.", |c| {
        c.accounts.lost
    }),
    ("channel_withdrawn_events_total", "Events that exec-sink gave back to their sender.", |c| {
        c.accounts.withdrawn
    }),
    ("channel_repeated_events_total", "Repeats that were held back.", |c| c.accounts.repeats),
    ("channel_queued_events", "Events that wait for a sink.", |c| c.accounts.queued),
    ("channel_in_flight_events", "Events that are out with a sink.", |c| c.accounts.in_flight),
    ("channel_at_risk_events", "Acknowledged events that a kill would lose.", |c| c.at_risk),
    ("channel_capacity_events", "The most events that it holds.", |c| c.capacity),
    ("channel_memory_bytes", "Memory that its events keep alive.", |c| c.memory_bytes),
];

const SINKS: &[Column<Counters>] = &[
    ("sink_delivered_events_total", "Events delivered from the channel.", |c| c.delivered),
    ("sink_filtered_events_total", "Headers and empty rows that were left out.", |c| c.filtered),
    ("sink_retried_events_total", "Events given back to be tried again.", |c| c.retried),
    ("sink_replayed_events_total", "Events delivered from the dirty log.", |c| c.replayed),
    ("sink_complete_batches_total", "Batches of the full size.", |c| c.batches_complete),
    ("sink_underflow_batches_total", "Batches below the full size.", |c| c.batches_underflow),
    ("sink_empty_batches_total", "Times that it found the channel empty.", |c| c.batches_empty),
    ("sink_unstamped_events_total", "Events filed by the clock, having no timestamp.", |c| c.unstamped),
];

const COMPONENTS: &[Column<Reading>] = &[
    ("faults_total", "Failed operations.", |c| c.counters.faults),
    ("standing_faults", "Faults that are not over.", |c| c.faults.len() as u64),
    ("dirty_events_total", "Events put in the dirty log.", |c| c.counters.dirty),
    ("paused", "1 while it is paused.", |c| (c.phase == Phase::Paused).into()),
];

struct Page {
    text: String,
    agent: String,
}

impl Page {
    fn declare(&mut self, name: &str, help: &str, kind: &str) {
        self.text += &format!("# HELP flumen_{name} {help}\n# TYPE flumen_{name} {kind}\n");
    }

    fn sample(&mut self, name: &str, labels: &str, value: f64) {
        self.text += &format!("flumen_{name}{{{}{labels}}} {value}\n", &self.agent[1..]);
    }

    fn family(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = (String, f64)>) {
        self.declare(name, help, if name.ends_with("_total") { "counter" } else { "gauge" });
        for (labels, value) in samples {
            self.sample(name, &labels, value);
        }
    }

    /// One sample for each row that has the figure.
    fn column<T>(&mut self, name: &str, help: &str, rows: &[Row<T>], figure: impl Fn(&T) -> Option<f64>) {
        self.family(name, help, rows.iter().filter_map(|(labels, row)| Some((labels.clone(), figure(row)?))));
    }

    /// `buckets` has a count for each bound and one for the rest, but for zeros at its end.
    fn histogram(
        &mut self,
        name: &str,
        labels: &str,
        bounds: impl Iterator<Item = Duration>,
        buckets: &[u64],
        sum: f64,
    ) {
        let bounds = bounds.map(|bound| bound.as_secs_f64().to_string()).chain(["+Inf".into()]);
        for (index, bound) in bounds.enumerate() {
            let within: u64 = buckets.iter().take(index + 1).sum();
            self.sample(
                &format!("{name}_bucket"),
                &(labels.to_owned() + &label("le", &bound)),
                within as f64,
            );
        }
        self.sample(&format!("{name}_sum"), labels, sum);
        self.sample(&format!("{name}_count"), labels, buckets.iter().sum::<u64>() as f64);
    }

    fn table<T>(&mut self, columns: &[Column<T>], rows: &[Row<T>]) {
        for (name, help, figure) in columns {
            self.column(name, help, rows, |row| Some(figure(row) as f64));
        }
    }
}

/// With the comma that goes before it.
fn label(name: &str, value: &str) -> String {
    // The format has escapes only for these three characters, so those of others become part of the value.
    let lines = value.split('\n').map(|line| printable(line).replace('\\', r"\\").replace('"', "\\\""));
    format!(",{name}=\"{}\"", Vec::from_iter(lines).join(r"\n"))
}

pub fn render(snapshot: &Snapshot) -> String {
    let mut page = Page { text: String::new(), agent: label("agent", &snapshot.agent) };
    let is = |health: Health| {
        (label("state", &health.word().to_lowercase()), f64::from(health == snapshot.verdict.health))
    };
    page.family("health", "1 for the state that the verdict gives.", Health::ALL.map(is));

    let sources =
        snapshot.sources.iter().map(|one| (label("name", &one.reading.name), &one.reading.counters));
    page.table(SOURCES, &sources.collect::<Vec<_>>());
    lag_and_senders(&mut page, snapshot);
    let tables = Vec::from_iter(snapshot.sources.iter().flat_map(|source| {
        let name = label("name", &source.reading.name);
        source.tables.iter().map(move |(table, counts)| (name.clone() + &label("table", table), counts))
    }));
    let operations = tables.iter().flat_map(|(labels, counts)| {
        counts.by_kind().map(|(kind, count)| (labels.clone() + &label("kind", kind), count as f64))
    });
    page.family("table_operations_total", "A trail's operations, once they are safe.", operations);
    let help = "The age of a table's latest operation when it became safe.";
    page.column("table_lag_seconds", help, &tables, |counts| Some(counts.lag_millis? as f64 / 1e3));
    let channels: Vec<_> =
        snapshot.channels.iter().map(|one| (label("name", &one.reading.name), one)).collect();
    page.table(CHANNELS, &channels);
    page.column("channel_fill_ratio", "Room taken, by events or by bytes.", &channels, |one| Some(one.fill));
    let help = "Records behind, in the Kafka partitions that it holds.";
    page.column("channel_lag_events", help, &channels, |one| Some(one.shared.as_ref()?.lag? as f64));
    page.column("channel_oldest_event_seconds", "How long its oldest event has waited.", &channels, |one| {
        Some(one.oldest_event_at.map_or(0.0, |at| snapshot.age(at).as_secs_f64()))
    });
    let sinks: Vec<_> =
        snapshot.sinks.iter().map(|one| (label("name", &one.reading.name), &one.reading.counters)).collect();
    page.table(SINKS, &sinks);
    let closed = sinks.iter().flat_map(|(labels, counters)| {
        let counts = counters.files_closed.iter();
        counts.map(move |(reason, count)| (labels.clone() + &label("reason", reason), *count as f64))
    });
    page.family("sink_closed_files_total", "Files finished, by the reason.", closed);
    page.declare("sink_delivery_seconds", "From handing a batch to the sink until its answer.", "histogram");
    for (labels, Counters { latency, .. }) in &sinks {
        let sum = latency.total_micros as f64 / 1e6;
        page.histogram("sink_delivery_seconds", labels, Latency::bounds(), &latency.buckets, sum);
    }
    let help = "From when the first flumen took an event until its delivery.";
    page.declare("sink_event_age_seconds", help, "histogram");
    for (labels, Counters { event_ages: ages, .. }) in &sinks {
        page.histogram(
            "sink_event_age_seconds",
            labels,
            EventAges::bounds(),
            &ages.buckets,
            ages.total_seconds,
        );
    }

    let all = snapshot
        .components()
        .map(|(kind, one)| (label("kind", kind.word()) + &label("name", &one.name), one));
    page.table(COMPONENTS, &all.collect::<Vec<_>>());
    let free = snapshot.disks().filter_map(|(user, disk)| {
        Some((label("name", user) + &label("path", &disk.path.to_string_lossy()), disk.free_bytes? as f64))
    });
    page.family("disk_free_bytes", "Free space where it keeps its files.", free);
    let findings = BTreeSet::from_iter(snapshot.verdict.diagnoses.iter().map(|found| {
        let topic = serde_json::json!(found.topic);
        label("name", &found.component) + &label("topic", topic.as_str().unwrap_or_default())
    }));
    let help = "1 for each component and topic that the verdict has a finding on.";
    page.family("finding", help, findings.into_iter().map(|labels| (labels, 1.0)));
    let ends = BTreeMap::from_iter(snapshot.credentials.iter().filter_map(|one| {
        Some((
            label("name", &one.component) + &label("subject", &one.subject),
            one.expires_at?.as_second() as f64,
        ))
    }));
    page.family("credential_end_time_seconds", "When a certificate or a keytab's principal expires.", ends);
    let process = &snapshot.process;
    let figure = |count: Option<u64>| count.map(|count| count as f64);
    for (name, help, value) in [
        ("dirty_log_events", "Events that the dirty log holds.", figure(snapshot.dirty.events)),
        ("resident_memory_bytes", "Memory of the process.", figure(process.resident_bytes)),
        ("open_handles", "Open files and sockets.", figure(process.handles)),
        ("cpu_ratio", "Use of one core.", process.cpu_percent.map(|percent| f64::from(percent) / 100.0)),
        ("start_time_seconds", "When the agent started.", Some(snapshot.started_at.as_second() as f64)),
    ] {
        page.family(name, help, value.map(|value| (String::new(), value)));
    }
    jvm(&mut page, snapshot);
    page.text
}

fn jvm(page: &mut Page, snapshot: &Snapshot) {
    let Some(jvm) = &snapshot.jvm else { return };
    let process = jvm.process.unwrap_or_default();
    for (name, help, value) in [
        ("jvm_up", "1 while the JVM of the Java components runs.", Some(jvm.process.is_some().into())),
        ("jvm_restarts_total", "Times that it was started again.", Some(jvm.restarts)),
        ("jvm_heap_bytes", "Its heap in use, with the garbage.", process.heap_bytes),
        ("jvm_heap_limit_bytes", "The most that its heap may hold.", process.heap_limit_bytes),
        ("jvm_resident_memory_bytes", "Memory of its process.", process.resident_bytes),
    ] {
        page.family(name, help, value.map(|value| (String::new(), value as f64)));
    }
}

fn lag_and_senders(page: &mut Page, snapshot: &Snapshot) {
    let sources = Vec::from_iter(snapshot.sources.iter().map(|one| (label("name", &one.reading.name), one)));
    page.column("source_lag_bytes", "Bytes past the saved positions, in all files.", &sources, |one| {
        if let Lag::Bytes(bytes) = one.lag? { Some(bytes as f64) } else { None }
    });
    let help = "Records past the saved positions, in all partitions or shards that it holds.";
    page.column("source_lag_records", help, &sources, |one| {
        if let Lag::Records(records) = one.lag? { Some(records as f64) } else { None }
    });
    page.column("source_senders", "Senders that it knows.", &sources, |one| {
        Some(one.sender_counts?.known as f64)
    });
    page.column("source_silent_senders", "Senders that were steady and have gone silent.", &sources, |one| {
        Some(one.sender_counts?.silent as f64)
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::flowing_snapshot;

    #[test]
    fn labels_are_escaped_buckets_add_up_and_the_unknown_is_left_out() {
        let mut snapshot = flowing_snapshot();
        snapshot.channels[0].reading.name = "c\"\\\n".into();
        let latency = &mut snapshot.sinks[0].reading.counters.latency;
        for millis in [1, 30] {
            latency.record(Duration::from_millis(millis));
        }
        let page = render(&snapshot);
        for line in [
            r#"flumen_channel_queued_events{agent="a1",name="c\"\\\n"} 41000"#,
            r#"flumen_sink_delivery_seconds_bucket{agent="a1",name="k1",le="0.02"} 1"#,
            r#"flumen_sink_delivery_seconds_bucket{agent="a1",name="k1",le="+Inf"} 2"#,
            "# TYPE flumen_faults_total counter",
        ] {
            assert!(page.lines().any(|other| other == line), "{line} is not in\n{page}");
        }
        assert!(!page.contains("flumen_resident_memory_bytes{"));
    }
}
