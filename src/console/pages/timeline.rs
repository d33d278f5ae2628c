//! The timeline and the log. Both end with the newest, and scroll back from there.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Line;

use crate::console::screen::Scene;
use crate::console::view::Page;
use crate::console::widgets::{Text, clip, escaped_span, line, paint_scrolled, panel, plain, wrap};
use crate::status::{Health, Severity};

pub fn draw_timeline(buffer: &mut Buffer, area: Rect, scene: &Scene) -> usize {
    let Scene { view, snapshot, theme } = scene;
    let moments: Vec<_> =
        snapshot.timeline.iter().filter(|one| view.matches(&[&one.component, &one.text])).collect();
    let widest = moments.iter().map(|moment| plain(&moment.component).width()).max().unwrap_or(0).min(16);
    let entries = moments.iter().map(|moment| {
        let health = Health::ALL.into_iter().find(|health| {
            moment.text.strip_prefix("is ").is_some_and(|rest| rest.starts_with(health.word()))
        });
        let style = match health {
            Some(health) => theme.grade(health.grade()),
            None if moment.text.starts_with("cannot ") => theme.bad,
            None => Style::new(),
        };
        let name = clip(line(&moment.component, theme.accent), widest);
        let mut entry = line(format!("{}  ", snapshot.clock(moment.at)), theme.dim);
        let gap = plain(" ".repeat(widest - name.width().min(widest) + 2));
        entry.extend(name.spans.into_iter().chain([gap]));
        let hang = entry.width();
        entry.extend([escaped_span(&moment.text, style), escaped_span(moment.repeats(), theme.warning)]);
        (entry, hang)
    });
    draw_entries(buffer, area, scene, "Timeline", entries)
}

pub fn draw_log(buffer: &mut Buffer, area: Rect, scene: &Scene) -> usize {
    let Scene { view, snapshot, theme } = scene;
    let least = if view.faults_only { Severity::Warning } else { Severity::Debug };
    let shown = view.fetched.log.iter().filter(|line| line.severity >= least && view.matches(&[&line.text]));
    let entries = shown.map(|logged| {
        let (level, text) = match logged.severity {
            Severity::Debug => (theme.dim, theme.dim),
            Severity::Info => (theme.good, Style::new()),
            Severity::Warning => (theme.warning, theme.warning),
            Severity::Error => (theme.bad, theme.bad),
        };
        let mut entry = Line::from(vec![
            escaped_span(snapshot.clock(logged.at), theme.dim),
            escaped_span(format!(" {:5} ", logged.severity.word()), level),
        ]);
        let hang = entry.width();
        entry.push_span(escaped_span(&logged.text, text));
        (entry, hang)
    });
    draw_entries(buffer, area, scene, "Log", entries)
}

fn draw_entries(
    buffer: &mut Buffer,
    area: Rect,
    scene: &Scene,
    title: &str,
    entries: impl DoubleEndedIterator<Item = (Text, usize)>,
) -> usize {
    let (scroll, is_inset) = (scene.view.scroll, scene.view.page == Page::Flows);
    let note = line(if scroll > 0 { "scrolled back" } else { "" }, scene.theme.warning);
    let inner =
        panel(buffer, area, title, scene.narrowing().filter(|_| !is_inset).unwrap_or(note), scene.theme);
    let width = usize::from(inner.width);
    let lines: Vec<_> = match is_inset {
        true => entries
            .rev()
            .take(inner.height.into())
            .map(|(entry, _)| entry)
            .collect::<Vec<_>>()
            .into_iter()
            .rev()
            .collect(),
        false => entries.flat_map(|(entry, hang)| wrap(entry, width, hang.min(width / 2))).collect(),
    };
    if lines.is_empty() {
        scene.draw_empty_notice(
            buffer,
            inner,
            scene.view.fetched.error.as_deref().unwrap_or("Nothing to show."),
        );
    }
    let from_top = lines.len().saturating_sub(usize::from(inner.height) + scroll);
    paint_scrolled(buffer, inner, lines, from_top, scene.theme)
}
