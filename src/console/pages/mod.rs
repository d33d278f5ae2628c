//! One file for each page.

mod detail;
mod detail_rows;
mod dirty;
mod event;
mod flows;
mod help;
mod hosts;
mod lab;
mod system;
mod tap;
mod timeline;

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Line;

use super::header;
use super::screen::Scene;
use super::view::{Page, Row};
use super::widgets::{
    Text, chart, escaped_span, line, paint, paint_chosen, paint_scrolled, panel, plain, wrap,
};
use crate::status::Metric;

/// Tells how far the page can be scrolled.
pub fn draw(buffer: &mut Buffer, area: Rect, scene: &Scene) -> usize {
    match (scene.view.page, scene.view.selected_row(scene.snapshot)) {
        (Page::Flows, _) => flows::draw(buffer, area, scene),
        (Page::Hosts, _) => hosts::draw(buffer, area, scene),
        (Page::System, _) => system::draw(buffer, area, scene),
        (Page::Lab, _) => lab::draw(buffer, area, scene),
        (Page::Timeline, _) => return timeline::draw_timeline(buffer, area, scene),
        (Page::Log, _) => return timeline::draw_log(buffer, area, scene),
        (Page::Dirty, _) => return dirty::draw(buffer, area, scene),
        (Page::Verdict, _) => return draw_verdict(buffer, area, scene),
        (Page::Help, _) => return help::draw(buffer, area, scene),
        (Page::Detail, Some(row)) => return detail::draw(buffer, area, scene, row),
        (Page::Tap, Some(row)) => return tap::draw(buffer, area, scene, row),
        (Page::Detail | Page::Tap, None) => {
            let inner = scene.panel(buffer, area, "Gone", "");
            scene.draw_empty_notice(buffer, inner, "That component no longer runs.");
        }
    }
    0
}

fn draw_verdict(buffer: &mut Buffer, area: Rect, scene: &Scene) -> usize {
    let inner = scene.panel(buffer, area, "Verdict", "worst first");
    let (width, mut lines) = (inner.width.into(), Vec::new());
    for diagnosis in &scene.snapshot.verdict.diagnoses {
        lines.extend(header::cause(scene, diagnosis, width));
        lines.extend(wrap(plain(format!("  {}", diagnosis.next_step)).into(), width, 2));
        lines.push(Line::default());
    }
    if lines.pop().is_none() {
        scene.draw_empty_notice(buffer, inner, "Nothing is wrong.");
    }
    paint_scrolled(buffer, inner, lines, scene.view.scroll, scene.theme)
}

/// The first `height` rows, and the rest.
fn split(area: Rect, height: usize) -> [Rect; 2] {
    Layout::vertical([Constraint::Length(height.min(area.height.into()) as u16), Constraint::Fill(1)])
        .areas(area)
}

impl Scene<'_> {
    fn panel(&self, buffer: &mut Buffer, area: Rect, title: &str, note: &str) -> Rect {
        panel(buffer, area, title, line(note, self.theme.dim), self.theme)
    }

    /// Why a panel is empty, in its middle.
    fn draw_empty_notice(&self, buffer: &mut Buffer, area: Rect, text: &str) {
        let lines = wrap(line(text, self.theme.dim), area.width.into(), 0);
        let [_, lower] = split(area, usize::from(area.height).saturating_sub(lines.len()) / 2);
        paint(buffer, lower, lines.into_iter().map(Line::centered));
    }

    fn list(
        &self,
        buffer: &mut Buffer,
        area: Rect,
        (heading, lines): (Text, Vec<Text>),
        chosen: Option<usize>,
    ) {
        let [top, rest] = split(area, usize::from(area.height > 1));
        paint(buffer, top, [heading]);
        paint_chosen(buffer, rest, lines, chosen, self.theme);
    }

    /// Side by side, with the first a little wider.
    fn charts(&self, buffer: &mut Buffer, area: Rect, charts: &[(&str, &[Metric])]) {
        let shares = (0..charts.len()).map(|index| Constraint::Fill(if index == 0 { 3 } else { 2 }));
        for (area, (title, metrics)) in Layout::horizontal(shares).split(area).iter().zip(charts) {
            chart::draw(
                buffer,
                *area,
                title,
                metrics,
                (&self.view.fetched.history, self.view.is_zoomed),
                self.theme,
            );
        }
    }

    fn state(&self, row: &Row) -> Text {
        let (word, grade) = self.snapshot.state_of(row.kind, row.reading);
        line(word, self.theme.grade(grade))
    }

    /// What is being left out, for a panel's note.
    fn narrowing(&self) -> Option<Text> {
        let filter = (!self.view.filter.is_empty()).then(|| format!("/{}", self.view.filter));
        let parts: Vec<_> =
            filter.into_iter().chain(self.view.faults_only.then(|| "faults only".into())).collect();
        (!parts.is_empty()).then(|| escaped_span(parts.join(", "), self.theme.warning).into())
    }
}
