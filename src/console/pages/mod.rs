//! One file for each page.

mod copied;
mod detail;
mod detail_rows;
mod dirty;
mod entries;
mod event;
mod flow_lines;
mod flows;
mod help;
mod hosts;
mod java;
mod lab;
mod log;
mod senders;
mod system;
mod tap;
mod timeline;
mod times;
mod verdict;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

pub use self::copied::copied;
use super::view::Page;
use super::widgets::Scene;

/// Returns how far the page can be scrolled.
pub fn draw(buffer: &mut Buffer, area: Rect, scene: &Scene) -> usize {
    match (scene.view.page, scene.view.selected_row(scene.snapshot)) {
        (Page::Flows, _) => flows::draw(buffer, area, scene),
        (Page::Hosts, _) => hosts::draw(buffer, area, scene),
        (Page::System, _) => system::draw(buffer, area, scene),
        (Page::Lab, _) => lab::draw(buffer, area, scene),
        (Page::Senders, _) => return senders::draw(buffer, area, scene),
        (Page::Timeline, _) => return timeline::draw(buffer, area, scene),
        (Page::Log, _) => return log::draw(buffer, area, scene),
        (Page::Dirty, _) => return dirty::draw(buffer, area, scene),
        (Page::Verdict, _) => return verdict::draw(buffer, area, scene),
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
