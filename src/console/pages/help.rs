//! Every key that this console offers, from the keymap.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use crate::console::keymap::{Action, BINDINGS};
use crate::console::widgets::table::{rest, table, words};
use crate::console::widgets::{Scene, Text, escaped_span, line, paint_scrolled, plain};

const COLUMN_WIDTH: usize = 62;

pub fn draw(buffer: &mut Buffer, area: Rect, scene: &Scene) -> usize {
    let Scene { view, snapshot, theme } = scene;
    let inner = scene.panel(buffer, area, "Help", concat!("flumen ", env!("CARGO_PKG_VERSION")));
    let is_offered =
        |action| view.key(action).is_some() && (action != Action::Lab || !snapshot.drills.is_empty());
    let offered: Vec<_> = BINDINGS.iter().filter(|binding| is_offered(binding.action)).collect();
    let topics = offered.chunk_by(|one, other| one.topic == other.topic).map(|bindings| {
        let rows = bindings.iter().map(|binding| {
            let keys: Vec<_> = view.keymap.keys(binding.action).map(|key| key.to_string()).collect();
            let keys = escaped_span(format!("  {:10} ", keys.join(" ")), theme.accent.bold());
            Line::from(vec![keys, plain(binding.help)])
        });
        let title = line(format!("{:?}", bindings[0].topic), theme.title);
        [title].into_iter().chain(rows).chain([Line::default()]).collect::<Vec<Text>>()
    });
    let topics: Vec<_> = topics.collect();
    let is_wide = usize::from(inner.width) >= 2 * COLUMN_WIDTH;
    let (left, right) =
        topics.split_at(if is_wide { topics.len().saturating_sub(1).min(3) } else { topics.len() });
    let left = left.concat();
    let right = right.concat();
    let rows = (0..left.len().max(right.len()).saturating_sub(1))
        .map(|index| [&left, &right].map(|side| side.get(index).cloned().unwrap_or_default()));
    let lines = table([words("", COLUMN_WIDTH, usize::MAX), rest("")], rows.collect(), 2, theme).split_off(1);
    paint_scrolled(buffer, inner, lines, view.scroll, theme)
}
