//! Stands between a channel and a sink that cuts rows at delimiters, and keeps other lines from being stored.

use std::sync::Arc;

use super::line_context::LineContext;
use crate::event::{Batch, BatchBuilder, OriginList};
use crate::fault::Fault;
use crate::format::fields::{FieldParser, Judgement, LineJudge, LineState, Mark};
use crate::sink::{Outcome, SinkPlan};

pub struct Screen {
    judge: LineJudge,
    target: String,
    context: Arc<LineContext>,
    /// Of the replay that is under way.
    replay: LineState,
}

impl Screen {
    /// Most sinks need none.
    pub fn of(plan: &dyn SinkPlan, context: &Arc<LineContext>) -> Option<Self> {
        let FieldParser::Delimited(parser) = plan.field_parser()? else { return None };
        let judge = LineJudge::new(parser);
        Some(Self { judge, target: plan.target(), context: context.clone(), replay: LineState::default() })
    }

    pub fn leased(&self, batch: &Batch) -> Screened {
        let Judgement { marks, stall } = self.context.judge(&self.judge, batch);
        let stall = stall.map(|reason| Fault::because("write to", &self.target, reason));
        Screened { batch: batch.clone(), marks, stall, context: Some(self.context.clone()) }
    }

    pub fn replayed(&mut self, batch: &Batch, is_first: bool) -> Screened {
        if is_first {
            self.replay = self.context.for_replay();
        }
        let marks = self.judge.judge(&mut self.replay, &Vec::from_iter(batch.iter()), false).marks;
        Screened { batch: batch.clone(), marks, stall: None, context: None }
    }
}

/// A batch with the marks of its lines. Dropping it means that all of them go back to their channel.
pub struct Screened {
    batch: Batch,
    /// They end at a header that stalls the sink.
    marks: Vec<Mark>,
    stall: Option<Fault>,
    /// Present until it is known which lines go back.
    context: Option<Arc<LineContext>>,
}

impl Screened {
    fn is_all_rows(&self) -> bool {
        self.stall.is_none() && self.marks.iter().all(|mark| *mark == Mark::Row)
    }

    pub fn left_out(&self) -> impl Iterator<Item = usize> {
        (0..self.marks.len()).filter(|&index| self.marks[index] == Mark::LeftOut)
    }

    /// What the sink is given. It may be nothing.
    pub fn for_sink(&self) -> Batch {
        if self.is_all_rows() {
            return self.batch.clone();
        }
        let mut builder = BatchBuilder::default();
        let mut origins = OriginList::default();
        for ((event, origin), mark) in self.batch.iter().zip(self.batch.origins()).zip(&self.marks) {
            match mark {
                Mark::Row => builder.push(event.headers, event.body),
                Mark::Doubtful(doubt) => builder.push(&doubt.added_to(event.headers), event.body),
                Mark::LeftOut => continue,
            }
            origins.push(origin);
        }
        let mut batch = builder.finish();
        batch.set_origin_list(origins);
        batch
    }

    /// From the outcome of [`Self::for_sink`] to that of the whole batch.
    pub fn widen(&self, mut outcome: Outcome) -> Outcome {
        if self.is_all_rows() {
            return outcome;
        }
        let sent = Vec::from_iter((0..self.marks.len()).filter(|&index| self.marks[index] != Mark::LeftOut));
        for rejection in &mut outcome.rejected {
            rejection.index = sent[rejection.index];
        }
        for index in &mut outcome.repeats {
            *index = sent[*index];
        }
        let (unsent, fault) = outcome.retry.unzip();
        let mut ranges = Vec::new();
        for range in unsent.into_iter().flatten() {
            ranges.extend(sent.iter().take(range.end).skip(range.start).map(|&index| index..index + 1));
        }
        ranges.push(self.marks.len()..self.batch.len());
        outcome.retry = fault.or_else(|| self.stall.clone()).map(|fault| (ranges, fault));
        outcome
    }

    /// Says which lines go back. It must come before the channel can serve them again.
    pub fn give_back(&mut self, goes_back: impl Fn(usize) -> bool) {
        if let Some(context) = self.context.take() {
            let lines = self.batch.iter().zip(self.marks.iter().copied()).enumerate();
            context.give_back(lines.filter(|(index, _)| goes_back(*index)).map(|(_, line)| line));
        }
    }
}

impl Drop for Screened {
    fn drop(&mut self) {
        self.give_back(|_| true);
    }
}
