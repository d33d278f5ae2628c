//! Finds the channels of each event in a dry run.

use std::sync::Arc;

use super::journey::{Journey, Loss};
use crate::agent::plan::SourcePlan;
use crate::agent::selector::{Choice, JavaSelector, Rule, Selector};
use crate::event::{Batch, Event};
use crate::status::Probe;

pub struct DrySelector {
    chooser: Chooser,
    channels: Vec<String>,
    /// How many events have reached it.
    selected: usize,
}

enum Chooser {
    BuiltIn(Rule),
    Java(Box<JavaSelector>),
}

impl DrySelector {
    pub fn new(source: &SourcePlan, probe: &Arc<Probe>) -> Self {
        let chooser = match &source.selector {
            Selector::BuiltIn(rule) => Chooser::BuiltIn(rule.clone()),
            Selector::Java(class) => {
                Chooser::Java(Box::new(JavaSelector::new(class, &source.channels, probe)))
            }
        };
        Self { chooser, channels: source.channels.clone(), selected: 0 }
    }

    pub async fn select(&mut self, journey: &mut Journey) {
        let choice = match &self.chooser {
            Chooser::BuiltIn(rule) => rule
                .targets_of(&journey.headers, self.selected, self.channels.len())
                .map_or_else(Choice::LeaveOut, Choice::Send),
            Chooser::Java(selector) => ask(selector, journey).await,
        };
        self.selected += 1;
        let names =
            |places: &[usize]| Vec::from_iter(places.iter().map(|place| self.channels[*place].clone()));
        match choice {
            Choice::Send(targets) => {
                journey.optional_channels = names(&targets.optional);
                journey.channels = [names(&targets.required), names(&targets.optional)].concat();
            }
            Choice::LeaveOut(why) => {
                journey.loss =
                    Some(Loss::LeftOut(format!("by the selector, which has no mapping for it: {why}")));
            }
            Choice::Reject(reason) => journey.loss = Some(Loss::Dirty(reason.to_string())),
        }
    }
}

/// The journey goes on with the event as the class has left it.
async fn ask(selector: &JavaSelector, journey: &mut Journey) -> Choice {
    let batch = Batch::from_iter([Event { headers: &journey.headers, body: &journey.body }]);
    match selector.select(&batch).await {
        Ok((events, mut choices)) => {
            if let Some(Event { headers, body }) = events.iter().next() {
                journey.headers = headers.clone();
                journey.body = body.to_vec();
            }
            choices.remove(0)
        }
        Err(fault) => Choice::Reject(format!("the selector failed: {fault}").into()),
    }
}
