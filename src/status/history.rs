//! The past of each figure, in fixed memory: the last two minutes closely, and the rest as means.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    /// Events a second.
    In,
    Out,
    FillPercent,
    CpuPercent,
    ResidentBytes,
}

pub type History = BTreeMap<Metric, Series>;

/// Oldest first, and ending now. A point is absent where the figure was unknown.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Series {
    /// A point for each [`Self::STEP`].
    pub recent: VecDeque<Option<f32>>,
    /// A point for each [`Self::LONG_STEP`].
    pub long: VecDeque<Option<f32>>,
    #[serde(skip)]
    steps: u64,
}

impl Series {
    pub const STEP: Duration = Duration::from_secs(1);
    pub const LONG_STEP: Duration = Duration::from_secs(10);
    pub const RECENT_POINTS: usize = 120;

    /// Adds the point of one step, and forgets what is older than `span`.
    pub fn push(&mut self, value: Option<f32>, span: Duration) {
        let append = |points: &mut VecDeque<_>, point, most: usize| {
            if points.len() >= most {
                points.pop_front();
            }
            points.push_back(point);
        };
        append(&mut self.recent, value, Self::RECENT_POINTS);
        self.steps += 1;
        let per_point = Self::LONG_STEP.as_secs() / Self::STEP.as_secs();
        if self.steps.is_multiple_of(per_point) {
            let known: Vec<f32> =
                self.recent.iter().rev().take(per_point as usize).flatten().copied().collect();
            let mean = (!known.is_empty()).then(|| known.iter().sum::<f32>() / known.len() as f32);
            append(&mut self.long, mean, (span.as_secs() / Self::LONG_STEP.as_secs()) as usize);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_hour_is_kept_as_means_and_then_nothing_grows() {
        let mut series = Series::default();
        let hour = Duration::from_secs(3600);
        for second in 0..4000 {
            series.push(Some(second as f32), hour);
        }
        let room = (series.recent.capacity(), series.long.capacity());
        assert_eq!((series.long.len(), series.long[0], series.long[359]), (360, Some(404.5), Some(3994.5)));
        for _ in 0..40_000 {
            series.push(None, hour);
        }
        assert_eq!((series.recent.capacity(), series.long.capacity()), room);
        assert!(series.long.iter().all(Option::is_none), "unknown is not 0");
    }
}
