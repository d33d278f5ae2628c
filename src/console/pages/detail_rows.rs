//! What there is to say about one component, as cards of lines.

use std::time::Duration;

use ratatui::style::Style;
use ratatui::text::Line;

use super::{senders, times};
use crate::console::view::Row;
use crate::console::widgets::table::{Column, figure, rest, table};
use crate::console::widgets::{Scene, Text, clip_start, escaped_span, line, plain, wrap};
use crate::status::{Counters, EventAccounts, Kind, SourceStatus, report::or_unknown};
use crate::text::{self, counted, grouped};

pub struct Card {
    pub title: &'static str,
    /// Each with its name.
    figures: Vec<(&'static str, String)>,
    total: Option<u64>,
}

impl Card {
    fn new(title: &'static str, figures: impl Into<Vec<(&'static str, String)>>) -> Self {
        Self { title, figures: figures.into(), total: None }
    }

    pub fn height(&self) -> usize {
        self.figures.len() + usize::from(self.total.is_some())
    }

    pub fn lines(&self, scene: &Scene, width: usize) -> Vec<Text> {
        let row = |name: &str, figure: &str, style: Style| {
            let figure = format!("{figure:>0$}", width.saturating_sub(name.len()));
            Line::from(vec![escaped_span(name, scene.theme.dim), escaped_span(figure, style)])
        };
        let total = self.total.map(|total| row("= total", &grouped(total), Style::new().bold()));
        self.figures.iter().map(|(name, figure)| row(name, figure, Style::new())).chain(total).collect()
    }
}

/// Where it stands now, and its faults.
pub fn status_rows(scene: &Scene, row: &Row, width: usize) -> Vec<Text> {
    let (Scene { snapshot, theme, .. }, reading) = (scene, row.reading);
    let mut first = scene.state(row);
    for span in &mut first.spans {
        span.style = span.style.bold();
    }
    let last_success =
        reading.last_success.map_or("never".into(), |at| format!("{} ago", text::duration(snapshot.age(at))));
    let remarks = match row.kind {
        Kind::Channel => {
            let oldest =
                row.channel.oldest_event_at.map(|at| format!("oldest {}", text::duration(snapshot.age(at))));
            let depth = row.channel.depth(|count| count.to_string());
            let held = match row.channel.shared {
                Some(_) => depth,
                None => format!("{:.0}% full, {depth}", row.channel.fill * 100.0),
            };
            [reading.target.clone(), held, row.channel.kill_outcome()].into_iter().chain(oldest).collect()
        }
        _ => vec![reading.target.clone(), format!("last success {last_success}")],
    };
    let place = scene.membership(row).map(|place| {
        let priority = place.priority.map(|priority| format!(", priority {priority}")).unwrap_or_default();
        format!("in {} ({}{priority})", place.group, place.policy)
    });
    let last_age = reading.counters.event_ages.last_millis.map(Duration::from_millis);
    let last_age = last_age.map(|age| format!("last event's age {}", times::short(age)));
    let remarks = remarks.into_iter().chain(last_age).chain(place).filter(|remark| !remark.is_empty());
    first.extend(remarks.flat_map(|remark| [escaped_span(" · ", theme.dim), plain(remark)]));
    let mut lines = vec![first];
    if let Some(guarantee) = &row.channel.guarantee
        && (row.kind == Kind::Channel || guarantee.limited_by.as_ref() == Some(&reading.name))
    {
        lines.push(line(guarantee.sentence(), theme.dim));
    }
    let (records, what, style) = match &reading.faults[..] {
        [] => (reading.last_fault.as_slice(), "last fault", theme.dim),
        standing => (standing, "fault", theme.bad),
    };
    for record in records {
        let times = counted(record.count, "time");
        let since = snapshot.clock(record.since);
        lines.push(line(format!("{what}: {} ({times} since {since})", record.fault.in_detail()), style));
    }
    let Counters { files_closed, unstamped, .. } = &reading.counters;
    if !files_closed.is_empty() {
        let reasons = files_closed.iter().map(|(reason, count)| format!("{} by {reason}", grouped(*count)));
        lines.push(line(format!("files closed: {}", Vec::from_iter(reasons).join(", ")), theme.dim));
    }
    if *unstamped > 0 {
        let events = counted(*unstamped, "event");
        lines.push(line(format!("filed by the clock, having no timestamp: {events}"), theme.dim));
    }
    lines.into_iter().flat_map(|line| wrap(line, width, 2)).collect()
}

pub fn cards(scene: &Scene, row: &Row) -> Vec<Card> {
    let (now, opening) = (&row.reading.counters, &scene.view.at_opening);
    // A component that has started since then began at nothing.
    let earlier = opening
        .find(&row.subject())
        .map(|(_, reading)| reading)
        .filter(|earlier| scene.view.counts_since_opening && earlier.started_at == row.reading.started_at);
    let before = earlier.map(|reading| reading.counters.clone()).unwrap_or_default();
    let count = |name, pick: fn(&Counters) -> u64| (name, grouped(pick(now).saturating_sub(pick(&before))));
    match row.kind {
        Kind::Source => {
            let events = [
                count("received", |c| c.received),
                count("accepted", |c| c.accepted),
                count("dirty", |c| c.dirty),
                count("filtered", |c| c.filtered),
                count("unrouted", |c| c.unrouted),
                count("dropped", |c| c.dropped),
                count("lost", |c| c.lost),
            ];
            let batches = [
                count("received", |c| c.batches_received),
                count("accepted", |c| c.batches_accepted),
                count("refused", |c| c.puts_refused),
                count("faults", |c| c.faults),
                count("connections", |c| c.connections_opened),
            ];
            vec![Card::new("Events", events), Card::new("Batches", batches)]
        }
        Kind::Sink => {
            let mut events = vec![
                count("attempted", |c| c.attempted),
                count("delivered", |c| c.delivered),
                count("retried", |c| c.retried),
                count("dirty", |c| c.dirty),
                count("replayed", |c| c.replayed),
            ];
            // Few sinks leave anything out.
            if now.filtered > 0 {
                events.push(count("filtered", |c| c.filtered));
            }
            let batches = [
                count("complete", |c| c.batches_complete),
                count("underflow", |c| c.batches_underflow),
                count("empty", |c| c.batches_empty),
                count("retried", |c| c.batches_retried),
                count("faults", |c| c.faults),
            ];
            let took = now.latency.since(&before.latency);
            let ages = now.event_ages.since(&before.event_ages);
            vec![
                Card::new("Events", events),
                Card::new("Batches", batches),
                Card::new("Latency · event age", times::figures(&took, &ages)),
            ]
        }
        Kind::Channel => {
            let then =
                opening.channels.iter().find(|one| earlier.is_some_and(|it| it.name == one.reading.name));
            accounts(row.channel.accounts, row.channel.shared.is_some(), then.map(|channel| channel.accounts))
        }
    }
}

/// Both sides, each with its sum. Since the opening, what was held then is carried over.
fn accounts(now: EventAccounts, is_shared: bool, earlier: Option<EventAccounts>) -> Vec<Card> {
    let since = |pick: fn(&EventAccounts) -> u64| pick(&now).saturating_sub(earlier.as_ref().map_or(0, pick));
    let mut came = vec![
        ("accepted", since(|b| b.accepted)),
        (if is_shared { "read from topic" } else { "recovered" }, since(|b| b.recovered)),
    ];
    if let Some(earlier) = earlier {
        came.push(("held before", earlier.held()));
    }
    let mut went = vec![
        ("delivered", since(|b| b.delivered)),
        ("queued", now.queued),
        ("in flight", now.in_flight),
        ("dirty", since(|b| b.dirty)),
        if is_shared { ("written to topic", since(|b| b.sent)) } else { ("lost", since(|b| b.lost)) },
    ];
    if is_shared && now.lost > 0 {
        went.push(("lost", since(|b| b.lost)));
    }
    if now.withdrawn > 0 {
        went.push(("withdrawn", since(|b| b.withdrawn)));
    }
    if now.repeats > 0 {
        went.push(("repeats held back", since(|b| b.repeats)));
    }
    let rows = went.len();
    let card = |title, side: Vec<(&'static str, u64)>| {
        let total = Some(side.iter().map(|(_, count)| count).sum());
        let mut figures: Vec<_> = side.into_iter().map(|(name, count)| (name, grouped(count))).collect();
        figures.resize(rows, ("", String::new()));
        Card { title, figures, total }
    };
    vec![card("Books: in", came), card("Books: out", went)]
}

/// How far each file, shard or partition is behind.
pub fn lag(scene: &Scene, row: &Row, width: usize) -> Vec<Text> {
    let shared = row.channel.shared.as_ref().filter(|_| row.kind == Kind::Channel);
    let positions = source(scene, row).map(|source| &source.positions).or(shared.map(|log| &log.positions));
    let rows = positions.into_iter().flatten().map(|position| {
        let input = clip_start(&position.input, width.saturating_sub(52).max(12));
        let [end, lag] = [position.end, position.lag()].map(|count| or_unknown(count, grouped));
        [input, grouped(position.saved), grouped(position.read), end, lag]
    });
    let columns =
        [rest("INPUT"), figure("SAVED", 11), figure("READ", 11), figure("END", 11), figure("LAG", 9)];
    table_unless_empty(scene, columns, rows)
}

pub fn senders(scene: &Scene, row: &Row, width: usize) -> Vec<Text> {
    let Some(source) = source(scene, row).filter(|source| !source.senders.is_empty()) else {
        return Vec::new();
    };
    senders::lines(scene, source.senders.iter().map(|sender| (source, sender)).collect(), width)
}

/// What a source of change data has read of each table.
pub fn tables(scene: &Scene, row: &Row, width: usize) -> Vec<Text> {
    let rows = source(scene, row).into_iter().flat_map(|source| &source.tables).map(|(name, counts)| {
        let name = clip_start(name, width.saturating_sub(56).max(12));
        let [inserts, updates, deletes, truncates, skipped, _dirty] =
            counts.by_kind().map(|(_, count)| grouped(count));
        let lag = or_unknown(counts.lag_millis, |millis| text::duration(Duration::from_millis(millis)));
        [name, inserts, updates, deletes, truncates, skipped, lag]
    });
    let mut columns =
        ["", "INSERT", "UPDATE", "DELETE", "TRUNC", "SKIPPED", "LAG"].map(|title| figure(title, 0));
    columns[0] = rest("TABLE");
    table_unless_empty(scene, columns, rows)
}

fn source<'a>(scene: &Scene<'a>, row: &Row) -> Option<&'a SourceStatus> {
    scene.snapshot.sources.iter().find(|source| std::ptr::eq(&source.reading, row.reading))
}

fn table_unless_empty<const N: usize>(
    scene: &Scene,
    columns: [Column; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Vec<Text> {
    let rows = Vec::from_iter(rows.map(|row| row.map(|cell| plain(cell).into())));
    if rows.is_empty() { Vec::new() } else { table(columns, rows, 2, scene.theme) }
}

pub fn settings(scene: &Scene, row: &Row, width: usize) -> Vec<Text> {
    let settings = &row.reading.settings;
    let widest = settings.keys().map(|key| plain(key).width()).max().unwrap_or(0).min(width / 2);
    let lines = settings.iter().map(|(key, value)| {
        let key = escaped_span(key, scene.theme.accent);
        let gap = plain(" ".repeat(widest.saturating_sub(key.width()) + 2));
        Line::from(vec![key, gap, plain(value)])
    });
    lines.flat_map(|line| wrap(line, width, widest + 2)).collect()
}
