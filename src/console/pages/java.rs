//! What the detail of a Java component, and the System page, say of the JVM.

use ratatui::text::Line;

use crate::console::view::Row;
use crate::console::widgets::{Scene, Text, clip_start, escaped_span, line, plain, wrap};
use crate::status::JvmStatus;

/// Of the call that hangs. The end of a frame says the most.
pub fn stack(row: &Row, width: usize) -> Vec<Text> {
    let frames = row.reading.hang().into_iter().flat_map(|hang| &hang.stack);
    frames.map(|frame| plain(clip_start(frame, width)).into()).collect()
}

/// The component's classes, and the JVM that they run in.
pub fn classes_and_jvm(scene: &Scene, row: &Row, width: usize) -> Vec<Text> {
    let Some((java, jvm)) = row.reading.java.as_ref().zip(scene.snapshot.jvm.as_ref()) else {
        return Vec::new();
    };
    let classes = java.classes.iter().map(|(name, class)| named(scene, name, class, 0));
    let figures = [jvm.describe(scene.snapshot)].into_iter().chain(jvm.describe_memory());
    let lines = classes.chain(figures.map(|text| plain(text).into()));
    lines.flat_map(|line| wrap(line, width, 2)).chain(last_end(scene, jvm, width)).collect()
}

pub fn last_end(scene: &Scene, jvm: &JvmStatus, width: usize) -> Vec<Text> {
    let style = if jvm.process.is_some() { scene.theme.dim } else { scene.theme.bad };
    jvm.describe_last_end(scene.snapshot).map(|text| wrap(line(text, style), width, 2)).unwrap_or_default()
}

/// Those that the class keeps itself.
pub fn counters(scene: &Scene, row: &Row) -> Vec<Text> {
    let jvm = scene.snapshot.jvm.as_ref().filter(|_| row.reading.java.is_some());
    let counters = jvm.map(|jvm| jvm.counters_of(row.kind.word(), row.reading)).unwrap_or_default();
    let widest = counters.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    counters.into_iter().map(|(name, value)| named(scene, name, value, widest)).collect()
}

fn named(scene: &Scene, name: &str, value: &str, name_width: usize) -> Text {
    Line::from(vec![escaped_span(format!("{name:name_width$}  "), scene.theme.dim), plain(value)])
}
