//! What there is to say about one component, as cards of lines.

use std::time::Duration;

use ratatui::style::Stylize;
use ratatui::text::Line;

use super::hosts::membership;
use crate::console::screen::Scene;
use crate::console::view::Row;
use crate::console::widgets::table::{figure, table, words};
use crate::console::widgets::{Text, clip_start, escaped_span, line, plain, wrap};
use crate::status::{Counters, EventAccounts, Kind, Latency, report::or_unknown};
use crate::text::{self, counted};

/// A title, and pairs of a name and a figure.
pub type Card = (&'static str, Vec<(&'static str, String)>);

/// Where it stands now, and its faults.
pub fn status_rows(scene: &Scene, row: &Row, width: usize) -> Vec<Text> {
    let (Scene { snapshot, theme, .. }, reading) = (scene, row.reading);
    let mut first = scene.state(row);
    for span in first.spans.iter_mut() {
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
    let place = membership(snapshot, row).map(|place| {
        let priority = place.priority.map(|priority| format!(", priority {priority}")).unwrap_or_default();
        format!("in {} ({}{priority})", place.group, place.policy)
    });
    let remarks = remarks.into_iter().chain(place).filter(|remark| !remark.is_empty());
    first.extend(remarks.flat_map(|remark| [escaped_span(" · ", theme.dim), plain(remark)]));
    let timeline = reading
        .last_fault
        .iter()
        .filter(|_| reading.faults.is_empty())
        .map(|record| (record, "last fault", theme.dim));
    let faults = reading.faults.iter().map(|record| (record, "fault", theme.bad)).chain(timeline).map(
        |(record, what, style)| {
            let (times, since) = (counted(record.count, "time"), snapshot.clock(record.since));
            line(format!("{what}: {} ({times} since {since})", record.fault), style)
        },
    );
    let files = files(&reading.counters).map(|text| line(text, theme.dim));
    [first].into_iter().chain(faults).chain(files).flat_map(|line| wrap(line, width, 2)).collect()
}

/// What only a sink that writes files has to tell.
fn files(counters: &Counters) -> impl Iterator<Item = String> {
    let reasons: Vec<_> = counters
        .files_closed
        .iter()
        .map(|(reason, count)| format!("{} by {reason}", grouped(*count)))
        .collect();
    let closed = (!reasons.is_empty()).then(|| format!("files closed: {}", reasons.join(", ")));
    let unstamped = (counters.unstamped > 0).then(|| {
        format!("filed by the clock, having no timestamp: {}", counted(counters.unstamped, "event"))
    });
    closed.into_iter().chain(unstamped)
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
        Kind::Source => vec![
            (
                "Events",
                vec![
                    count("received", |c| c.received),
                    count("accepted", |c| c.accepted),
                    count("dirty", |c| c.dirty),
                    count("filtered", |c| c.filtered),
                    count("unrouted", |c| c.unrouted),
                    count("dropped", |c| c.dropped),
                    count("lost", |c| c.lost),
                ],
            ),
            (
                "Batches",
                vec![
                    count("received", |c| c.batches_received),
                    count("accepted", |c| c.batches_accepted),
                    count("refused", |c| c.puts_refused),
                    count("faults", |c| c.faults),
                    count("connections", |c| c.connections_opened),
                ],
            ),
        ],
        Kind::Sink => vec![
            (
                "Events",
                vec![
                    count("attempted", |c| c.attempted),
                    count("delivered", |c| c.delivered),
                    count("retried", |c| c.retried),
                    count("dirty", |c| c.dirty),
                    count("replayed", |c| c.replayed),
                ],
            ),
            (
                "Batches",
                vec![
                    count("complete", |c| c.batches_complete),
                    count("underflow", |c| c.batches_underflow),
                    count("empty", |c| c.batches_empty),
                    count("retried", |c| c.batches_retried),
                    count("faults", |c| c.faults),
                ],
            ),
            ("Latency", latency(&now.latency.since(&before.latency))),
        ],
        Kind::Channel => {
            let earlier = opening
                .channels
                .iter()
                .find(|channel| earlier.is_some_and(|one| one.name == channel.reading.name));
            accounts(
                row.channel.accounts,
                row.channel.shared.is_some(),
                earlier.map(|channel| channel.accounts),
            )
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
    came.extend(earlier.map(|earlier| ("held before", earlier.held())));
    let mut went = vec![
        ("delivered", since(|b| b.delivered)),
        ("queued", now.queued),
        ("in flight", now.in_flight),
        ("dirty", since(|b| b.dirty)),
        if is_shared { ("written to topic", since(|b| b.sent)) } else { ("lost", since(|b| b.lost)) },
    ];
    if now.withdrawn > 0 {
        went.push(("withdrawn", since(|b| b.withdrawn)));
    }
    let rows = went.len();
    let card = |title, side: Vec<(&'static str, u64)>| {
        let total = grouped(side.iter().map(|(_, count)| count).sum());
        let mut figures: Vec<_> = side.into_iter().map(|(name, count)| (name, grouped(count))).collect();
        figures.resize(rows, ("", String::new()));
        figures.push(("= total", total));
        (title, figures)
    };
    vec![card("Books: in", came), card("Books: out", went)]
}

fn latency(latency: &Latency) -> Vec<(&'static str, String)> {
    let short = |took: Duration| match took.as_micros() {
        micros @ ..10_000 => format!("{:.1} ms", micros as f64 / 1e3),
        micros @ ..1_000_000 => format!("{} ms", micros / 1000),
        _ => format!("{:.1} s", took.as_secs_f64()),
    };
    let within = |name, share| {
        (
            name,
            or_unknown(latency.quantile(share), |bound| {
                if bound == Duration::MAX { "> 50 s".into() } else { format!("< {}", short(bound)) }
            }),
        )
    };
    vec![
        ("mean", or_unknown(latency.mean(), short)),
        within("50%", 0.5),
        within("90%", 0.9),
        within("99%", 0.99),
        within("all", 1.0),
    ]
}

/// How far each file, shard or partition is behind.
pub fn lag(scene: &Scene, row: &Row, width: usize) -> Vec<Text> {
    let source = scene.snapshot.sources.iter().find(|source| std::ptr::eq(&source.reading, row.reading));
    let shared = row.channel.shared.as_ref().filter(|_| row.kind == Kind::Channel);
    let positions = source.map(|source| &source.positions).or(shared.map(|shared| &shared.positions));
    let rows = positions.into_iter().flatten().map(|position| {
        let [saved, read, end, lag] =
            [Some(position.saved), Some(position.read), position.end, position.lag()]
                .map(|count| or_unknown(count, grouped));
        [clip_start(&position.input, width.saturating_sub(52).max(12)), saved, read, end, lag]
            .map(|cell| plain(cell).into())
    });
    let columns = [
        words("INPUT", 0, usize::MAX),
        figure("SAVED", 11),
        figure("READ", 11),
        figure("END", 11),
        figure("LAG", 9),
    ];
    let (heading, lines) = table(columns, rows.collect(), 2, scene.theme);
    if lines.is_empty() { lines } else { [vec![heading], lines].concat() }
}

/// What a source of change data has read of each table.
pub fn tables(scene: &Scene, row: &Row, width: usize) -> Vec<Text> {
    let source = scene.snapshot.sources.iter().find(|source| std::ptr::eq(&source.reading, row.reading));
    let rows = source.into_iter().flat_map(|source| &source.tables).map(|(name, counts)| {
        let [inserts, updates, deletes, truncates, skipped] =
            counts.by_kind().map(|(_, count)| grouped(count));
        let lag = or_unknown(counts.lag_millis, |millis| text::duration(Duration::from_millis(millis)));
        [
            clip_start(name, width.saturating_sub(56).max(12)),
            inserts,
            updates,
            deletes,
            truncates,
            skipped,
            lag,
        ]
        .map(|cell| plain(cell).into())
    });
    let columns = [
        words("TABLE", 0, usize::MAX),
        figure("INSERT", 0),
        figure("UPDATE", 0),
        figure("DELETE", 0),
        figure("TRUNC", 0),
        figure("SKIPPED", 0),
        figure("LAG", 0),
    ];
    let (heading, lines) = table(columns, rows.collect(), 2, scene.theme);
    if lines.is_empty() { lines } else { [vec![heading], lines].concat() }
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

pub fn figures(scene: &Scene, figures: &[(&'static str, String)], width: usize) -> Vec<Text> {
    let row = |(name, figure): &(&str, String)| {
        let figure = plain(format!("{figure:>0$}", width.saturating_sub(name.len())));
        Line::from(vec![
            escaped_span(name, scene.theme.dim),
            if name.starts_with('=') { figure.bold() } else { figure },
        ])
    };
    figures.iter().map(row).collect()
}

/// `1,234,567`.
pub fn grouped(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", grouped(count / 1000), count % 1000),
    }
}
