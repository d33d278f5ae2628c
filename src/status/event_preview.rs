//! What a reload would do to the recent events of one source.

use serde::{Deserialize, Serialize};

use crate::text::counted;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct EventPreview {
    pub source: String,
    pub tried: u64,
    /// Further events of the sample, which were too large to keep.
    pub too_large: u64,
    /// Then no event is tried.
    #[serde(default)]
    pub has_java: bool,
    pub tallies: Vec<Tally>,
    /// Says that most of the events would be dropped, and by whom.
    pub alarm: Option<String>,
    /// The only part that holds the content of events.
    pub event_examples: Vec<EventExample>,
}

/// How many events have some fate, or reach some channel, under each plan.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub what: String,
    pub old: u64,
    pub new: u64,
}

/// An event, and what only one plan does with it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct EventExample {
    pub body: String,
    pub old: Vec<String>,
    pub new: Vec<String>,
}

impl EventPreview {
    pub fn lines(&self) -> Vec<String> {
        let Self { source, tried, too_large, .. } = self;
        if self.has_java {
            return vec![format!(
                "The events of {source} pass a Java class, which a preview does not run. `flumen try` does."
            )];
        }
        let skipped =
            if *too_large > 0 { format!(" ({too_large} too large to keep)") } else { String::new() };
        if *tried == 0 {
            return vec![format!("{source} has no recent event to try this on{skipped}.")];
        }
        let events = counted(*tried, "recent event");
        let tallies = self.tallies.iter().map(|Tally { what, old, new }| format!("{what} {old} -> {new}"));
        let mut lines = vec![
            format!("On {events}, as {source} has read them{skipped}:"),
            format!("  {}", Vec::from_iter(tallies).join(", ")),
        ];
        if self.event_examples.is_empty() {
            lines.push("  Each comes out as it does now.".into());
        }
        for EventExample { body, old, new } in &self.event_examples {
            lines.push(format!("  for example: {body}"));
            lines.extend(old.iter().map(|line| format!("    now  {line}")));
            lines.extend(new.iter().map(|line| format!("    new  {line}")));
        }
        lines
    }
}
