//! The agent's recent past, in fixed memory.

use std::collections::VecDeque;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Grade;
use crate::secrets;

const LENGTH: usize = 200;
/// A repeat is folded across this many moments, so that a few that take turns do not fill the timeline.
const FOLD_REACH: usize = 4;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Moment {
    pub at: Timestamp,
    pub component: String,
    pub text: String,
    /// How often it happened; `at` is the latest time.
    pub count: u64,
    /// Absent if it is neither good nor bad.
    pub grade: Option<Grade>,
}

impl Moment {
    pub fn repeats(&self) -> String {
        if self.count > 1 { format!(" ({} times)", self.count) } else { String::new() }
    }
}

#[derive(Debug, Default)]
pub struct Timeline(Mutex<VecDeque<Arc<Moment>>>);

impl Timeline {
    pub fn record(&self, component: &str, text: &str) {
        self.record_graded(component, text, None);
    }

    pub fn record_graded(&self, component: &str, text: &str, grade: Option<Grade>) {
        let text = &*secrets::mask(text);
        let mut moments = self.0.lock();
        let mut near = moments.len().saturating_sub(FOLD_REACH)..moments.len();
        let earlier =
            near.find(|&index| moments[index].component == component && moments[index].text == text);
        let repeated = earlier.and_then(|index| moments.remove(index));
        if moments.len() == LENGTH {
            moments.pop_front();
        }
        moments.push_back(Arc::new(Moment {
            at: Timestamp::now(),
            component: component.to_owned(),
            text: text.to_owned(),
            count: repeated.map_or(1, |last| last.count + 1),
            grade,
        }));
    }

    pub fn moments(&self) -> Vec<Arc<Moment>> {
        self.0.lock().iter().cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_fold_and_the_length_is_fixed() {
        let timeline = Timeline::default();
        for text in &["down", "up", "down", "up", "down"] {
            timeline.record("k1", text);
        }
        let told: Vec<_> = timeline.moments().iter().map(|one| one.text.clone() + &one.repeats()).collect();
        assert_eq!(told, ["up (2 times)", "down (3 times)"]);
        for number in 0..1000 {
            timeline.record("k1", &number.to_string());
        }
        assert_eq!(timeline.moments().len(), LENGTH);
    }
}
