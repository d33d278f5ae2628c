//! The lines of the flows: one for each component, and more for what does not fit beside it.

use std::collections::HashMap;

use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use crate::console::drawn::Target;
use crate::console::order::fault_rank;
use crate::console::view::Row;
use crate::console::widgets::table::{figure, rest, table, words};
use crate::console::widgets::{Scene, Text, clip_start, escaped_span, gauge, line, plain, sparkline};
use crate::status::{ChannelStatus, Counters, Delivery, DiskStatus, Kind, Reading, Snapshot};
use crate::text::{self, or_unknown};

/// From this width on, a channel needs no second row.
const WIDE: u16 = 150;
/// The room that all three counts of batches need.
const FULL_WORDING: usize = 40;

pub struct Diagram {
    pub heading: Text,
    pub lines: Vec<FlowLine>,
    pub chosen: Option<usize>,
}

#[derive(Default)]
pub struct FlowLine {
    pub text: Text,
    pub target: Option<Target>,
    /// Only on a component's first line.
    pub fault_rank: Option<usize>,
}

impl Diagram {
    pub fn new(scene: &Scene, rows: &[Row], area: Rect) -> Self {
        let Scene { view, snapshot, theme } = scene;
        let is_wide = area.width >= WIDE;
        let mut joined = component_lines(scene, rows, area.width).into_iter();
        let flows = rows.chunk_by(Row::is_in_flow_of).count();
        let has_spacing = rows.len() + flows * (2 - usize::from(is_wide)) + 12 <= area.height.into();
        let selected = view.selected_row(snapshot);
        let mut diagram =
            Self { heading: joined.next().unwrap_or_default(), lines: Vec::new(), chosen: None };
        for (index, (row, text)) in rows.iter().zip(joined).enumerate() {
            if selected.is_some_and(|selected| selected.is(row)) {
                diagram.chosen = Some(diagram.lines.len());
            }
            let target = Some(row.target());
            let fault_rank = fault_rank(snapshot, row.reading);
            diagram.lines.push(FlowLine { text, target: target.clone(), fault_rank });
            let is_collapsed = view.is_collapsed(row.channel);
            let further = match row.kind {
                Kind::Channel => (!is_wide && !is_collapsed).then(|| durability(scene, row.channel)),
                kind => {
                    row.reading.counters.left_out(kind, amount).map(|left_out| line(left_out, theme.second))
                }
            };
            if let Some(further) = further {
                let stem = escaped_span(if goes_on(rows, index) { "│  " } else { "   " }, theme.accent);
                let text = [stem].into_iter().chain(further.spans).collect();
                diagram.lines.push(FlowLine { text, target, fault_rank: None });
            }
            if has_spacing && !is_collapsed && !goes_on(rows, index) && index + 1 < rows.len() {
                diagram.lines.push(FlowLine::default());
            }
        }
        diagram
    }
}

/// Whether the next row is of the same flow.
fn goes_on(rows: &[Row], index: usize) -> bool {
    rows.get(index + 1).is_some_and(|next| next.is_in_flow_of(&rows[index]))
}

fn amount(count: u64) -> String {
    text::amount(count as f64)
}

/// The heading, and then one line for each row.
fn component_lines(scene: &Scene, rows: &[Row], width: u16) -> Vec<Text> {
    let (theme, is_wide) = (scene.theme, width >= WIDE);
    // A long name takes the room of the trend.
    let longest = scene.snapshot.readings().map(|reading| plain(&reading.name).width()).max().unwrap_or(0);
    let (name_width, trend_width) = match (width, longest) {
        (WIDE.., ..=25) => (25, 20),
        (WIDE.., _) => (41, 8),
        (100.., ..=17) => (17, 12),
        (100.., _) => (usize::from(width) - 72, 0),
        (76.., ..=11) => (11, 6),
        (76.., _) => (usize::from(width) - 58, 0),
        _ => (11, 0),
    };
    let names = short_names(scene.snapshot, name_width);
    let columns = [
        rest("COMPONENT"),
        words("TYPE", 0, 9),
        figure("RATE", 6),
        words("TREND", trend_width, trend_width),
        words("STATE", 13, 17),
        rest(""),
    ];
    let mut cells = Vec::new();
    for (index, row) in rows.iter().enumerate() {
        let branch = match row.kind {
            Kind::Source if index > 0 && goes_on(rows, index - 1) => "├─ ",
            Kind::Source => "╭─ ",
            Kind::Channel if scene.view.is_collapsed(row.channel) => "+  ",
            Kind::Channel => "■  ",
            Kind::Sink if goes_on(rows, index) => "├▸ ",
            Kind::Sink => "╰▸ ",
        };
        let name = plain(&names[row.reading.name.as_str()]);
        let name = if row.kind == Kind::Channel { name.bold() } else { name };
        let marked = |span: Span<'static>| scene.highlight(vec![span]);
        cells.push([
            [escaped_span(branch, theme.accent)].into_iter().chain(marked(name)).collect(),
            marked(escaped_span(row.reading.type_name.to_lowercase(), theme.dim)).into(),
            plain(text::rate(row.reading.rate)).into(),
            sparkline(&row.reading.trend, trend_width, theme),
            state(scene, row, if is_wide { 10 } else { 8 }),
            plain("|").into(),
        ]);
    }
    // The last column holds a placeholder until it is known how much the others leave for it.
    let gap = if width >= 100 { 2 } else { 1 };
    let taken = table(columns, cells.clone(), gap, theme).get(1).map_or(0, Line::width);
    let room = usize::from(width).saturating_sub(taken + 3);
    for (cells, row) in cells.iter_mut().zip(rows) {
        cells[5] = remark(scene, row, room, is_wide);
    }
    table(columns, cells, gap, theme)
}

/// Against all components, so that a name reads the same under any filter.
fn short_names(snapshot: &Snapshot, width: usize) -> HashMap<&str, String> {
    let names = Vec::from_iter(snapshot.readings().map(|reading| reading.name.as_str()));
    let short = text::shorten(&names, width);
    names.into_iter().zip(short).collect()
}

fn state(scene: &Scene, row: &Row, gauge_width: usize) -> Text {
    let is_open = row.channel.accepting && row.reading.faults.is_empty();
    if row.kind != Kind::Channel || !is_open || row.channel.shared.is_some() {
        return scene.state(row);
    }
    let percent = plain(format!(" {:>3.0}%", (row.channel.fill * 100.0).min(999.0)));
    gauge(row.channel.fill, gauge_width, scene.theme).into_iter().chain([percent]).collect()
}

fn remark(scene: &Scene, row: &Row, room: usize, is_wide: bool) -> Text {
    let dim = scene.theme.dim;
    let Reading { target, counters, .. } = row.reading;
    let place = |room| Line::from(scene.highlight(vec![escaped_span(clip_start(target, room), dim)]));
    match row.kind {
        Kind::Source => place(room),
        Kind::Channel => {
            let mut remark = line(row.channel.depth(amount), dim);
            if is_wide {
                remark.push_span(escaped_span(" · ", dim));
                remark.extend(durability(scene, row.channel).spans);
            }
            remark
        }
        Kind::Sink => {
            let batches = batches(counters, room);
            match room.checked_sub(batches.len() + 3) {
                Some(left @ 16..) if !target.is_empty() && room >= FULL_WORDING => {
                    let mut remark = place(left);
                    remark.push_span(escaped_span(format!(" · {batches}"), dim));
                    remark
                }
                _ => line(batches, dim),
            }
        }
    }
}

/// The fullest wording that fits in `room`. Each names what it counts.
fn batches(counters: &Counters, room: usize) -> String {
    let (complete, underflow) = (counters.batches_complete, counters.batches_underflow);
    let [full, short, empty] = [complete, underflow, counters.batches_empty].map(amount);
    let all = match complete + underflow {
        1 => "1 batch".to_owned(),
        count => format!("{} batches", amount(count)),
    };
    match (room, (100 * complete).checked_div(complete + underflow)) {
        (FULL_WORDING.., _) => format!("batches {full} full {short} short {empty} empty"),
        (23.., Some(percent)) => format!("{all}, {percent}% full"),
        _ => all,
    }
}

/// What a kill would do, the flow's guarantee, the age of the oldest event, and the headroom of the fullest disk.
fn durability(Scene { snapshot, theme, .. }: &Scene, channel: &ChannelStatus) -> Text {
    let style = match channel.at_risk {
        _ if channel.synced || channel.shared.is_some() => theme.good,
        0 => theme.dim,
        _ => theme.warning,
    };
    let mut summary = line(channel.kill_outcome(), style);
    let mut add =
        |text: String, style| summary.extend([escaped_span(" · ", theme.dim), escaped_span(text, style)]);
    if let Some(guarantee) = &channel.guarantee {
        add(
            guarantee.short(),
            if guarantee.delivery == Delivery::ExactlyOnce { theme.good } else { theme.dim },
        );
    }
    if let Some(age) = channel.oldest_event_at.map(|since| snapshot.age(since)) {
        let style = if age.as_secs() >= 3 { Style::new() } else { theme.dim };
        add(format!("oldest {}", text::duration(age)), style);
    }
    if let Some(least) = channel.disks.iter().map(DiskStatus::headroom).min() {
        let style = if least == Some(0) { theme.bad } else { theme.dim };
        add(format!("disk headroom {}", or_unknown(least, text::bytes)), style);
    }
    summary
}
