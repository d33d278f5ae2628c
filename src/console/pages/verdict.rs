//! Everything that is wrong, with the next step for each.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use crate::console::header;
use crate::console::widgets::{Scene, paint_scrolled, plain, wrap};

pub fn draw(buffer: &mut Buffer, area: Rect, scene: &Scene) -> usize {
    let inner = scene.panel(buffer, area, "Verdict", "worst first");
    let width = inner.width.into();
    let mut lines = Vec::new();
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
