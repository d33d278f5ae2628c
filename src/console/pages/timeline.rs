//! What has happened to the agent and its components.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::entries::{self, Entry};
use crate::console::widgets::{Scene, clip, escaped_span, line, plain};

pub fn draw(buffer: &mut Buffer, area: Rect, scene: &Scene) -> usize {
    let Scene { view, snapshot, theme } = scene;
    let moments: Vec<_> =
        snapshot.timeline.iter().filter(|one| view.matches(&[&one.component, &one.text])).collect();
    let widest = moments.iter().map(|moment| plain(&moment.component).width()).max().unwrap_or(0).min(16);
    let rows = moments.iter().map(|moment| {
        let style = moment.grade.map_or(Style::new(), |grade| theme.grade(grade));
        let name = clip(line(&moment.component, theme.accent), widest);
        let mut prefix = line(format!("{}  ", snapshot.clock(moment.at)), theme.dim);
        let gap = plain(" ".repeat(widest - name.width().min(widest) + 2));
        prefix.extend(name.spans.into_iter().chain([gap]));
        let text = vec![escaped_span(&moment.text, style), escaped_span(moment.repeats(), theme.warning)];
        Entry { prefix, text }
    });
    entries::draw(buffer, area, scene, "Timeline", rows.collect())
}
