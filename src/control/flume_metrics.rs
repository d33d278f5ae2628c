//! A snapshot as Flume's `/metrics`: its keys, and every value a string.

use std::collections::BTreeMap;

use crate::java::double_to_string;
use crate::status::{ChannelStatus, Counters, Reading, Snapshot};
use crate::text::printable_json;

type Entry<'a> = BTreeMap<&'a str, String>;

pub fn render(snapshot: &Snapshot) -> String {
    let mut entries = BTreeMap::new();
    for source in &snapshot.sources {
        let reading = &source.reading;
        entries.insert(
            format!("SOURCE.{}", reading.name),
            entry("SOURCE", reading, source_counts(&reading.counters)),
        );
    }
    for channel in &snapshot.channels {
        entries.insert(format!("CHANNEL.{}", channel.reading.name), channel_entry(channel));
    }
    // The hosts of an RPC client are one sink to Flume. Their names are the sink's, a dot and the host's.
    let sink_name = |reading: &Reading| reading.name.split('.').next().unwrap_or_default().to_owned();
    for hosts in snapshot.sinks.chunk_by(|a, b| sink_name(&a.reading) == sink_name(&b.reading)) {
        let mut totals = BTreeMap::new();
        for counters in hosts.iter().map(|host| &host.reading.counters) {
            for (key, count) in sink_counts(counters) {
                *totals.entry(key).or_default() += counters.plugin_metrics.get(key).unwrap_or(&count);
            }
        }
        let first = &hosts[0].reading;
        entries.insert(format!("SINK.{}", sink_name(first)), entry("SINK", first, totals));
    }
    // Where both count the same thing, ours is right: a plug-in's counter starts over with each instance.
    for (bean, attributes) in snapshot.jvm.iter().flat_map(|jvm| jvm.beans.iter()) {
        let entry = entries.entry(bean.clone()).or_default();
        for (key, value) in attributes {
            entry.entry(key).or_insert_with(|| value.clone());
        }
    }
    printable_json(serde_json::json!(entries))
}

fn entry(
    kind: &str,
    reading: &Reading,
    counts: impl IntoIterator<Item = (&'static str, u64)>,
) -> Entry<'static> {
    let common = [
        ("Type", kind.to_owned()),
        ("StartTime", reading.started_at.as_millisecond().to_string()),
        ("StopTime", "0".into()),
    ];
    let of_kafka =
        if reading.type_name == "kafka" { kafka_counts(kind, &reading.counters) } else { Vec::new() };
    counts.into_iter().chain(of_kafka).map(|(key, count)| (key, count.to_string())).chain(common).collect()
}

fn kafka_counts(kind: &str, counters: &Counters) -> Vec<(&'static str, u64)> {
    let get = ("KafkaEventGetTimer", counters.fetch_micros / 1000);
    let commit = ("KafkaCommitTimer", counters.commit_micros / 1000);
    let send = ("KafkaEventSendTimer", counters.latency.total_micros / 1000);
    match kind {
        "SOURCE" => vec![get, commit, ("KafkaEmptyCount", counters.batches_empty)],
        "SINK" => vec![send, ("RollbackCount", counters.batches_retried)],
        _ => vec![get, commit, send, ("RollbackCount", counters.retried)],
    }
}

fn source_counts(counters: &Counters) -> [(&'static str, u64); 10] {
    [
        ("EventReceivedCount", counters.received),
        ("EventAcceptedCount", counters.accepted),
        ("AppendReceivedCount", counters.appends_received),
        ("AppendAcceptedCount", counters.appends_accepted),
        ("AppendBatchReceivedCount", counters.batches_received.saturating_sub(counters.appends_received)),
        ("AppendBatchAcceptedCount", counters.batches_accepted.saturating_sub(counters.appends_accepted)),
        ("OpenConnectionCount", counters.connections_opened.saturating_sub(counters.connections_closed)),
        ("EventReadFail", counters.faults),
        ("ChannelWriteFail", counters.puts_refused),
        ("GenericProcessingFail", counters.dirty),
    ]
}

fn sink_counts(counters: &Counters) -> [(&'static str, u64); 10] {
    [
        ("EventDrainAttemptCount", counters.attempted),
        ("EventDrainSuccessCount", counters.delivered),
        ("BatchCompleteCount", counters.batches_complete),
        ("BatchUnderflowCount", counters.batches_underflow),
        ("BatchEmptyCount", counters.batches_empty),
        ("ConnectionCreatedCount", counters.connections_opened),
        ("ConnectionClosedCount", counters.connections_closed),
        ("ConnectionFailedCount", counters.connections_failed),
        ("EventWriteFail", counters.faults),
        // A take cannot fail: what a channel cannot read is that channel's fault.
        ("ChannelReadFail", 0),
    ]
}

fn channel_entry(channel: &ChannelStatus) -> Entry<'static> {
    let ChannelStatus { reading, accounts, .. } = channel;
    let counts = [
        ("ChannelSize", channel.shared.as_ref().map_or(channel.size(), |shared| shared.lag.unwrap_or(0))),
        ("ChannelCapacity", channel.capacity),
        ("EventPutAttemptCount", channel.put_attempts),
        ("EventPutSuccessCount", accounts.accepted),
        ("EventTakeAttemptCount", channel.take_attempts),
        ("EventTakeSuccessCount", accounts.taken()),
    ];
    let mut entry = entry("CHANNEL", reading, counts);
    let fill = match channel.capacity {
        0 => f64::MAX,
        capacity => channel.size() as f64 / capacity as f64 * 100.0,
    };
    entry.insert("ChannelFillPercentage", double_to_string(fill));
    if channel.synced {
        let counts: [(_, u64); 6] = [
            ("Closed", (!channel.accepting).into()),
            ("Unhealthy", (!reading.faults.is_empty()).into()),
            ("EventPutErrorCount", reading.counters.put_errors),
            ("EventTakeErrorCount", reading.counters.take_errors),
            ("CheckpointWriteErrorCount", reading.counters.checkpoint_errors),
            ("CheckpointBackupWriteErrorCount", 0),
        ];
        entry.extend(counts.map(|(key, count)| (key, count.to_string())));
        entry.insert("Open", channel.accepting.to_string());
    }
    entry
}
