//! The verdict and one row for each component, as `ctl status` prints them.

use unicode_width::UnicodeWidthStr;

use super::{Kind, Reading, Snapshot, Verdict};
use crate::text::{self, or_unknown, padded, printable};

/// Of a Java call that hangs. The console and the log have all.
const MAX_FRAMES: usize = 20;

pub fn summary(snapshot: &Snapshot) -> Vec<String> {
    summary_with(snapshot, &snapshot.verdict)
}

pub(super) fn summary_with(snapshot: &Snapshot, verdict: &Verdict) -> Vec<String> {
    let mut lines = verdict_lines(snapshot, verdict);
    lines.push(String::new());
    for (kind, reading) in snapshot.components() {
        lines.extend(component_lines(snapshot, kind, reading));
    }
    lines.extend(super::jvm_lines::jvm_lines(snapshot));
    lines.extend(super::sender_lines::sender_lines(snapshot));
    lines
}

pub fn verdict_lines(snapshot: &Snapshot, verdict: &Verdict) -> Vec<String> {
    let totals = snapshot.totals();
    let (word, since) =
        snapshot.ended.map_or((verdict.health.word(), verdict.since), |ended| ("DOWN", ended.at));
    let mut lines = vec![format!(
        "{} {} {}  in {}  out {}  lost {}  dirty {}",
        snapshot.agent,
        word,
        text::duration(snapshot.age(since)),
        text::rate(totals.rate_in),
        text::rate(totals.rate_out),
        totals.lost,
        or_unknown(snapshot.dirty.events, |events| events.to_string()),
    )];
    if let Some(notice) = snapshot.down_notice() {
        lines.push(format!("! {notice}"));
        lines.extend(verdict.diagnoses.first().map(|_| "Its last findings were:".to_owned()));
    }
    for diagnosis in &verdict.diagnoses {
        lines.extend([format!("! {}", diagnosis.in_detail()), format!("  {}", diagnosis.next_step)]);
    }
    lines.extend(snapshot.crash_notice());
    lines.extend(snapshot.dirty.unreadable.describe().map(|kept| format!("The dirty log {kept}.")));
    lines
}

/// In columns that suit all of the agent's components.
pub fn component_lines(snapshot: &Snapshot, kind: Kind, reading: &Reading) -> Vec<String> {
    let column = |least: usize, of: fn(&Reading) -> &str| {
        let widest =
            snapshot.readings().map(|reading| printable(of(reading)).width()).fold(least, usize::max);
        padded(of(reading), widest)
    };
    let name = column(0, |reading| &reading.name);
    let type_name = column(9, |reading| &reading.type_name).to_lowercase();
    let rate = text::rate(reading.rate);
    let state = snapshot.state_of(kind, reading).0;
    let rest = match snapshot.channels.iter().find(|channel| std::ptr::eq(&channel.reading, reading)) {
        Some(channel) => {
            let guarantee = channel.guarantee.as_ref().map(|guarantee| format!(", {}", guarantee.short()));
            let depth = channel.depth(|count| count.to_string());
            format!("{depth}, {}{}", channel.kill_outcome(), guarantee.unwrap_or_default())
        }
        None => reading.target.clone(),
    };
    let mut lines = vec![format!("{:7} {name} {type_name} {rate:>7}  {state:14} {rest}", kind.word())];
    if let Some(left_out) = reading.counters.left_out(kind, |count| count.to_string()) {
        lines.push(format!("{:9} {left_out}", ""));
    }
    let frames = reading.hang().into_iter().flat_map(|hang| &hang.stack);
    lines.extend(frames.take(MAX_FRAMES).map(|frame| format!("{:9} at {frame}", "")));
    lines
}
