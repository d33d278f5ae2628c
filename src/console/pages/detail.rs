//! One component: where it stands, its history, its counters, its lag and its settings.
//!
//! The cards are drawn on a sheet of their own, which scrolls as a whole.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};

use super::{detail_rows, java};
use crate::console::view::Row;
use crate::console::widgets::{Scene, Text, chart, paint, scroll_bar, split};
use crate::status::{Kind, Metric};

const LEAST_CHART: usize = 6;
/// Keeps the sheet small, whatever a configuration holds.
const MOST_LINES: usize = 500;

pub fn draw(buffer: &mut Buffer, area: Rect, scene: &Scene, row: Row) -> usize {
    let width = usize::from(area.width).saturating_sub(4);
    let status_rows = detail_rows::status_rows(scene, &row, width);
    let cards = detail_rows::cards(scene, &row);
    let stack = java::stack(&row, width);
    let lists = [
        ("Java", java::classes_and_jvm(scene, &row, width)),
        ("Its own counters", java::counters(scene, &row)),
        ("Lag", detail_rows::lag(scene, &row, width)),
        ("Senders", detail_rows::senders(scene, &row, width)),
        ("Tables", detail_rows::tables(scene, &row, width)),
        ("Settings", detail_rows::settings(scene, &row, width)),
    ];
    let boxed = |lines: &[Text]| if lines.is_empty() { 0 } else { lines.len().min(MOST_LINES) + 2 };
    let cards_height = cards.iter().map(|card| card.height() + 2).max().unwrap_or(0);
    let room = usize::from(area.height);
    let above = boxed(&status_rows) + boxed(&stack) + cards_height;
    let fixed = above + lists.iter().map(|(_, lines)| boxed(lines)).sum::<usize>();
    // If not everything fits, the first screen ends with the counters.
    let chart_height = match room.saturating_sub(fixed) {
        left @ LEAST_CHART.. => left,
        _ => room.saturating_sub(above).clamp(LEAST_CHART, 12),
    };

    let mut sheet = Buffer::empty(Rect::new(0, 0, area.width, (fixed + chart_height) as u16));
    sheet.set_style(sheet.area, scene.theme.base);
    let [top, below] = split(sheet.area, boxed(&status_rows));
    let title =
        format!("{} {} ({})", row.kind.word(), row.reading.name, row.reading.type_name.to_lowercase());
    let since = match scene.view.counts_since_opening {
        true => format!("counts since opening, {}", scene.snapshot.clock(scene.view.at_opening.taken_at)),
        false => format!("counts since the start, {}", scene.snapshot.clock(row.reading.started_at)),
    };
    let inner = scene.panel(&mut sheet, top, &title, &since);
    paint(&mut sheet, inner, status_rows);

    let [hang, below] = split(below, boxed(&stack));
    if !stack.is_empty() {
        let inner = scene.panel(&mut sheet, hang, "Where it hangs", "");
        paint(&mut sheet, inner, stack);
    }

    let [charts, below] = split(below, chart_height);
    let metrics: &[(_, &[_])] = match row.kind {
        Kind::Source => &[("Accepted", &[Metric::In])],
        Kind::Sink => &[("Delivered", &[Metric::Out])],
        Kind::Channel => &[("Events", &[Metric::In, Metric::Out]), ("Fill", &[Metric::FillPercent])],
    };
    chart::draw_row(&mut sheet, charts, scene, metrics);
    let [counters, mut below] = split(below, cards_height);
    let places = Layout::horizontal(cards.iter().map(|_| Constraint::Fill(1))).split(counters);
    for (place, card) in places.iter().zip(&cards) {
        let inner = scene.panel(&mut sheet, *place, card.title, "");
        paint(&mut sheet, inner, card.lines(scene, inner.width.into()));
    }
    for (title, lines) in lists.into_iter().filter(|(_, lines)| !lines.is_empty()) {
        let place;
        [place, below] = split(below, boxed(&lines));
        let inner = scene.panel(&mut sheet, place, title, "");
        paint(&mut sheet, inner, lines);
    }

    let limit = usize::from(sheet.area.height).saturating_sub(room);
    let shown = sheet.content.iter().skip(scene.view.scroll.min(limit) * usize::from(area.width));
    for (position, cell) in area.positions().zip(shown) {
        buffer[position] = cell.clone();
    }
    let edge = Rect { x: area.right() - 1, y: area.y + 1, height: area.height - 2, ..area };
    scroll_bar(buffer, edge, scene.view.scroll, limit, scene.theme);
    limit
}
