//! A snapshot as plain text: the summary that `ctl status` prints, and the incident report.
//!
//! A report holds no secret and no part of an event, so that it can be pasted into a ticket.

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use super::summary::summary_with;
pub use super::summary::{component_lines, summary, verdict_lines};
use super::{ChannelStatus, EventAccounts, LogLine, Moment, Reading, Snapshot};
use crate::fault::FaultContext;
pub use crate::text::or_unknown;
use crate::text::{self, printable};

const MOMENTS: usize = 500;
const LOG_LINES: usize = 100;

pub fn incident(snapshot: &Snapshot, log: &[LogLine]) -> String {
    let process = &snapshot.process;
    let version = env!("CARGO_PKG_VERSION");
    let taken_at = snapshot.local(snapshot.taken_at, "%Y-%m-%d %H:%M:%S %:z");
    let mut lines = vec![format!("Incident report of flumen {version}, {taken_at}")];
    let mut section = |title: &str, body: Vec<String>| {
        lines.extend([String::new(), format!("== {title}")]);
        lines.extend(body);
    };
    section("Verdict", summary_with(snapshot, &snapshot.verdict.without_details()));
    section("Books", snapshot.channels.iter().map(equation).collect());
    let guarantees = snapshot.channels.iter().filter_map(|channel| {
        Some(format!("{}: {}", channel.reading.name, channel.guarantee.as_ref()?.sentence()))
    });
    section("Guarantees", guarantees.collect());
    let faults = snapshot.readings().filter_map(|reading| {
        let last = reading.last_fault.as_ref()?;
        let since = snapshot.dated(last.since);
        let until = snapshot.dated(last.last_seen);
        let times = text::counted(last.count, "time");
        Some(format!("{since} to {until} {} {} ({times})", reading.name, last.fault))
    });
    section("Last faults", faults.collect());
    let mut host = vec![format!(
        "pid {}, up {}, cpu {}, memory {}, handles {}",
        process.pid,
        text::duration(snapshot.uptime()),
        or_unknown(process.cpu_percent, |percent| format!("{percent:.0}%")),
        or_unknown(process.resident_bytes, text::bytes),
        or_unknown(process.handles, |handles| handles.to_string()),
    )];
    host.extend(snapshot.disks().map(|(user, disk)| {
        format!("{user}: {} free at {}", or_unknown(disk.free_bytes, text::bytes), disk.path.display())
    }));
    section("Process", host);
    let settings = snapshot.components().flat_map(|(kind, Reading { name, settings, .. })| {
        settings.iter().map(move |(key, value)| format!("{}s.{name}.{key} = {value}", kind.word()))
    });
    section("Settings", settings.collect());
    let moments = &snapshot.timeline[snapshot.timeline.len().saturating_sub(MOMENTS)..];
    section("Timeline", moments.iter().map(|moment| timeline_line(snapshot, moment)).collect());
    let own: Vec<_> = log.iter().filter(|line| !line.is_event).collect();
    let last = own[own.len().saturating_sub(LOG_LINES)..].iter();
    section("Log", last.map(|line| log_line(snapshot, line)).collect());
    lines.iter().map(|line| format!("{}\n", printable(line.trim_end()))).collect()
}

fn equation(channel: &ChannelStatus) -> String {
    let EventAccounts {
        accepted,
        recovered,
        delivered,
        queued,
        in_flight,
        dirty,
        lost,
        sent,
        withdrawn,
        repeats,
    } = channel.accounts;
    let sent = if channel.shared.is_some() { format!(" + {sent} sent") } else { String::new() };
    let withdrawn = if withdrawn > 0 { format!(" + {withdrawn} withdrawn") } else { String::new() };
    let repeats = if repeats > 0 { format!(" + {repeats} repeats held back") } else { String::new() };
    format!(
        "{}: {accepted} accepted + {recovered} recovered = {delivered} delivered + {queued} queued + \
         {in_flight} in flight + {dirty} dirty + {lost} lost{sent}{withdrawn}{repeats}",
        channel.reading.name
    )
}

pub fn timeline_line(snapshot: &Snapshot, moment: &Moment) -> String {
    let repeats = moment.repeats(|time| snapshot.dated(time));
    format!("{} {} {}{}{repeats}", snapshot.dated(moment.at), moment.component, moment.text, moment.actor())
}

pub fn log_line(snapshot: &Snapshot, line: &LogLine) -> String {
    format!("{} {:5} {}", snapshot.dated(line.at), line.severity.word(), line.text)
}

/// A name in the working directory, such as `flumen-report-20260305-024512.txt`.
pub fn file_name(snapshot: &Snapshot, what: &str, extension: &str) -> String {
    format!("flumen-{what}-{}.{extension}", snapshot.local(snapshot.taken_at, "%Y%m%d-%H%M%S"))
}

/// Never over another file. Either way it returns a sentence for the operator.
pub fn save(path: &Path, report: &str) -> Result<String, String> {
    let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path);
    let saved = file.and_then(|mut file| file.write_all(report.as_bytes())).context("save", path.display());
    saved.map(|()| format!("the report is saved as {}", path.display())).map_err(|fault| fault.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::status::{RecentLog, Severity};

    #[test]
    fn a_report_leaves_out_events_however_they_are_worded() {
        let snapshot = Snapshot::default();
        let log = RecentLog::default();
        log.record(snapshot.taken_at, Severity::Info, "a secret", true);
        log.record(snapshot.taken_at, Severity::Info, "Event: { is only quoted", false);
        let report = incident(&snapshot, &log.lines());
        assert!(!report.contains("secret") && report.contains("is only quoted"), "{report}");
    }
}
