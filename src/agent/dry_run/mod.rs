//! Runs events through a source's interceptors, its selector and its sinks' parsing, and delivers none.

mod journey;
mod recent;
mod selector;
mod sink;

use std::sync::Arc;

pub use self::journey::{Fate, Journey, Loss};
pub use self::recent::compare_on_recent_events;
use self::selector::DrySelector;
use self::sink::DrySink;
use super::plan::{Plan, SourcePlan};
use crate::event::{Batch, Event};
use crate::intercept::{Arrival, RunningChain};
use crate::status::{Kind, Probe};

pub struct DryRun {
    /// Stands in for the source's own, so that nothing is counted or logged.
    probe: Arc<Probe>,
    interceptors: RunningChain,
    arrival: Arrival,
    selector: DrySelector,
    sinks: Vec<DrySink>,
}

impl DryRun {
    pub fn new(plan: &Plan, source: &SourcePlan) -> Self {
        let probe = Probe::silent(Kind::Source, &source.component.name);
        Self {
            interceptors: RunningChain::for_dry_run(source.interceptors.clone(), probe.clone()),
            arrival: source.component.plan.arrival(),
            selector: DrySelector::new(source, &probe),
            probe,
            sinks: DrySink::all_of(plan, &source.channels),
        }
    }

    /// Each sink that leaves something to its target, with what that is.
    pub fn left_to_targets(&self) -> impl Iterator<Item = (&str, &'static str)> {
        self.sinks.iter().filter_map(|sink| Some((sink.name.as_str(), sink.plan.left_to_target()?)))
    }

    /// The next batch does not follow the last, so a quote or a header of that means nothing for it.
    pub fn forget_lines(&mut self) {
        for sink in &mut self.sinks {
            sink.forget_lines();
        }
    }

    /// One journey for each event, in order.
    pub async fn run(&mut self, batch: &Batch) -> Vec<Journey> {
        let mut journeys = Vec::new();
        for event in batch.iter() {
            self.intercept(event, &mut journeys).await;
        }
        for journey in journeys.iter_mut().filter(|journey| journey.loss.is_none()) {
            self.selector.select(journey).await;
        }
        for sink in &mut self.sinks {
            sink.predict(&mut journeys);
        }
        journeys
    }

    /// Alone in its batch, so that whatever happens there has happened to this event.
    async fn intercept(&self, event: Event<'_>, journeys: &mut Vec<Journey>) {
        let intercepted =
            self.interceptors.apply(Batch::from_iter([event]), self.arrival, std::future::ready(())).await;
        let first = journeys.len();
        journeys.extend(intercepted.passed.iter().map(Journey::of));
        for rejected in &intercepted.rejected {
            journeys.push(Journey::ended(event, Loss::Dirty(rejected.reason().to_owned())));
        }
        if journeys.len() == first {
            let why = match intercepted.filtered.iter().find(|filter| filter.left_out > 0) {
                Some(filter) => format!("by the interceptor {}", filter.interceptor),
                None => "by an interceptor".into(),
            };
            journeys.push(Journey::ended(event, Loss::LeftOut(why)));
        }
        journeys[first].warnings = self.probe.take_warnings();
    }
}
