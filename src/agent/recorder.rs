//! Keeps the history of every component and of the whole agent.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::status::{History, Kind, Metric, Series, Snapshot, Subject};

const TREND_POINTS: usize = 40;

pub struct Recorder {
    span: Duration,
    next_step: Instant,
    /// The agent's own is under no subject.
    histories: HashMap<Option<Subject>, History>,
}

impl Recorder {
    pub fn new(span: Duration) -> Self {
        Self { span, next_step: Instant::now() + Series::STEP, histories: HashMap::new() }
    }

    pub fn history(&self, subject: Option<Subject>) -> History {
        self.histories.get(&subject).cloned().unwrap_or_default()
    }

    /// Records the steps that are due, and gives each component of the snapshot its trend.
    pub fn record(&mut self, snapshot: &mut Snapshot, now: Instant) {
        if now >= self.next_step {
            let missed = (now - self.next_step).as_secs() / Series::STEP.as_secs();
            self.next_step += Series::STEP * (missed as u32 + 1);
            self.step(snapshot, missed.min(self.span.as_secs()));
        }
        let sources = snapshot.sources.iter_mut().map(|one| (Kind::Source, Metric::In, &mut one.reading));
        let channels = snapshot.channels.iter_mut().map(|one| (Kind::Channel, Metric::In, &mut one.reading));
        let sinks = snapshot.sinks.iter_mut().map(|one| (Kind::Sink, Metric::Out, &mut one.reading));
        for (kind, metric, reading) in sources.chain(channels).chain(sinks) {
            let history = self.histories.get(&Some(Subject::new(kind, &reading.name)));
            if let Some(Series { recent, .. }) = history.and_then(|history| history.get(&metric)) {
                let last = recent.iter().skip(recent.len().saturating_sub(TREND_POINTS));
                reading.trend = last.flatten().copied().collect();
            }
        }
    }

    /// Steps that were `missed`, as by a stopped process, stay unknown. What no longer runs is forgotten.
    fn step(&mut self, snapshot: &Snapshot, missed: u64) {
        let mut earlier = std::mem::take(&mut self.histories);
        let mut add = |subject: Option<Subject>, figures: &[(Metric, Option<f64>)]| {
            let mut history = earlier.remove(&subject).unwrap_or_default();
            for (metric, value) in figures {
                let series = history.entry(*metric).or_default();
                for _ in 0..missed {
                    series.push(None, self.span);
                }
                series.push(value.map(|value| value as f32), self.span);
            }
            self.histories.insert(subject, history);
        };
        for reading in snapshot.sources.iter().map(|source| &source.reading) {
            add(Some(Subject::new(Kind::Source, &reading.name)), &[(Metric::In, Some(reading.rate))]);
        }
        for channel in &snapshot.channels {
            let figures = [
                (Metric::In, Some(channel.reading.rate)),
                (Metric::Out, Some(channel.out_rate)),
                (Metric::FillPercent, Some(channel.fill * 100.0)),
            ];
            add(Some(Subject::new(Kind::Channel, &channel.reading.name)), &figures);
        }
        for reading in snapshot.sinks.iter().map(|sink| &sink.reading) {
            add(Some(Subject::new(Kind::Sink, &reading.name)), &[(Metric::Out, Some(reading.rate))]);
        }
        let totals = snapshot.totals();
        let process = &snapshot.process;
        let fullest = snapshot.channels.iter().map(|channel| channel.fill * 100.0).reduce(f64::max);
        let figures = [
            (Metric::In, Some(totals.rate_in)),
            (Metric::Out, Some(totals.rate_out)),
            (Metric::FillPercent, fullest),
            (Metric::CpuPercent, process.cpu_percent.map(f64::from)),
            (Metric::ResidentBytes, process.resident_bytes.map(|bytes| bytes as f64)),
        ];
        add(None, &figures);
    }
}
