//! The process, its JVM and its disks.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Direction, Layout, Rect};
use ratatui::text::Line;

use super::java;
use crate::console::widgets::table::{figure, names, paint_table, rest, table};
use crate::console::widgets::{
    Scene, Text, chart, clip_start, escaped_span, gauge, line, paint, plain, split,
};
use crate::status::{Metric, report::or_unknown};
use crate::text;

pub fn draw(buffer: &mut Buffer, area: Rect, scene: &Scene) {
    let Scene { snapshot, theme, .. } = scene;
    let (process, dirty) = (&snapshot.process, &snapshot.dirty);
    let disks_height = (snapshot.disks().count() + 3).min(usize::from(area.height) / 3 + 1);
    let jvm_lines = jvm_lines(scene, usize::from(area.width).saturating_sub(4));
    let jvm_height = if snapshot.jvm.is_some() { jvm_lines.len() + 2 } else { 0 };
    let [charts, below] = split(area, usize::from(area.height).saturating_sub(jvm_height + disks_height + 4));
    let direction = if charts.height >= 20 { Direction::Vertical } else { Direction::Horizontal };
    let [cpu, memory] = Layout::new(direction, [Constraint::Fill(1); 2]).areas(charts);
    chart::draw(buffer, cpu, scene, "CPU, of one core", &[Metric::CpuPercent]);
    chart::draw(buffer, memory, scene, "Memory", &[Metric::ResidentBytes]);

    let [place, below] = split(below, jvm_height);
    if let Some(jvm) = &snapshot.jvm {
        let inner = scene.panel(buffer, place, "JVM", &jvm.describe(snapshot));
        paint(buffer, inner, jvm_lines);
    }

    let [limits, disks] = split(below, 4);
    let up = text::duration(snapshot.uptime());
    let state = if snapshot.ended.is_some() { "was up" } else { "up" };
    let inner = scene.panel(buffer, limits, "Limits", &format!("pid {}  {state} {up}", process.pid));
    let handles = usage(scene, "handles", process.handles, process.handle_limit, text::grouped);
    paint(
        buffer,
        inner,
        [handles, usage(scene, "dirty log", dirty.bytes, Some(dirty.max_bytes), text::bytes)],
    );

    let inner = scene.panel(buffer, disks, "Disks", "");
    let rows = snapshot.disks().map(|(user, disk)| {
        let is_short = disk.headroom() == Some(0);
        let path = clip_start(&disk.path.to_string_lossy(), usize::from(inner.width).saturating_sub(38));
        let free = or_unknown(disk.free_bytes, text::bytes);
        [
            plain(user).into(),
            if is_short { line(format!("FULL {free}"), theme.bad) } else { plain(free).into() },
            plain(text::bytes(disk.reserved_bytes)).into(),
            line(path, theme.dim),
        ]
    });
    let columns = [names("USED BY", 12), figure("FREE", 8), figure("RESERVED", 0), rest("PATH")];
    paint_table(buffer, inner, table(columns, rows.collect(), 2, theme), None, theme);
}

fn jvm_lines(scene: &Scene, width: usize) -> Vec<Text> {
    let Some(jvm) = &scene.snapshot.jvm else { return Vec::new() };
    let memory = jvm.process.map(|process| {
        let mut heap = usage(scene, "heap", process.heap_bytes, process.heap_limit_bytes, text::bytes);
        heap.push_span(escaped_span("  resident ", scene.theme.dim));
        heap.push_span(plain(or_unknown(process.resident_bytes, text::bytes)));
        heap
    });
    memory.into_iter().chain(java::last_end(scene, jvm, width)).collect()
}

fn usage(scene: &Scene, name: &str, used: Option<u64>, most: Option<u64>, show: fn(u64) -> String) -> Text {
    let share = used.zip(most).map(|(used, most)| used as f64 / most.max(1) as f64);
    let bar = share.map_or(vec![plain(" ".repeat(20))], |share| gauge(share, 20, scene.theme));
    let figures = plain(format!("  {} of {}", or_unknown(used, show), or_unknown(most, show)));
    Line::from([vec![escaped_span(format!("{name:11}"), scene.theme.dim)], bar, vec![figures]].concat())
}
